"""Gets the SQL, or dbt's sources file, with which another engine reads apps' tables in place."""

from collections.abc import Sequence
from datetime import timedelta

from watcherd.config.model import Config
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract.publish import (
    DEFAULT_VOLUME,
    DdlReply,
    DdlRequest,
    DdlRequests,
    Engine,
    Freshness,
)
from watcherd.errors import UsageError
from watcherd.operations.apps.choosing import Choice, chosen_apps
from watcherd.runs.spark.tools import call_tool
from watcherd.text.wording import listed


async def registration(
    config: Config,
    choice: Choice,
    engine: Engine,
    *,
    schema: str | None = None,
    with_raw: bool = False,
    read_as: str | None = None,
    volume: str | None = None,
) -> tuple[str, list[str]]:
    """Returns the text, and notices of the apps that it or its views across apps leave out."""
    apps = [choice.names[0]] if choice.is_one else chosen_apps(config, choice)
    if engine == "bigquery" and not schema:
        raise UsageError("BigQuery has no current dataset. Name one with --schema.")
    if read_as and engine not in ("bigquery", "snowflake"):
        raise UsageError("--read-as is only for bigquery and snowflake.")
    if volume and not (engine == "snowflake" and volume.isascii() and volume.isidentifier()):
        raise UsageError("--volume is only for snowflake, and takes letters, digits and _.")

    def request_of(app: str) -> DdlRequest:
        settings = config.app(app)
        raw = [table for process, table in settings.tables() if process == "loader"]
        return DdlRequest(
            app=app,
            store=store_place(config, settings.store),
            tables=tuple(one for one in settings.table_names if with_raw or one not in raw),
            engine=engine,
            schema_name=schema,
            read_as=read_as,
            volume=volume or DEFAULT_VOLUME,
            freshness=_freshness(config.watchers[settings.watcher]) if settings.watcher else None,
        )

    requests = tuple(map(request_of, apps))
    _refuse_clashes(requests, engine)
    # For one app they are not printed, as they would replace those over all the others.
    has_views_across = not choice.is_one and engine != "dbt"
    builders = [app for app in apps if has_views_across and config.apps[app].enrich]
    united = config.in_totals(builders)
    credentials = await credentials_for(config, [one.store.connection for one in requests])
    asked = DdlRequests(apps=requests, united=tuple(united))
    reply = await call_tool("ddl", asked, DdlReply, credentials)
    notices = [f"{app} has built no table yet, so it is left out." for app in reply.unbuilt]
    if apart := [app for app in builders if app not in united]:
        notices.append(
            f"The views across apps leave out {listed(apart)}, so that each report suite counts"
            " once. An app's `in_totals` changes that."
        )
    return reply.text, notices


def _refuse_clashes(requests: Sequence[DdlRequest], engine: Engine) -> None:
    if engine == "snowflake" and len({one.store.uri for one in requests}) > 1:
        raise UsageError(
            "These apps are in several stores, and Snowflake needs a volume for each. Ask for one"
            " store's apps at a time, each with its own --volume and --schema."
        )
    owners: dict[str, str] = {}
    for request in requests if engine != "dbt" else ():
        for table in request.tables:
            if (owner := owners.setdefault(table, request.app)) != request.app:
                raise UsageError(
                    f"{owner} and {request.app} both have a table {table}, so one schema cannot"
                    " hold them. Ask for each with its own --schema, or give each its own `prefix`."
                )


def _freshness(watcher: WatcherConfig) -> Freshness:
    """Has dbt warn when the watcher would call the next load late, and fail when it times out."""
    by_day = watcher.complete_day or watcher.frequency == "daily"
    due = timedelta(days=watcher.date_offset, hours=24 if by_day else 1)
    late_after = watcher.timeout if watcher.late_after is None else watcher.late_after
    return Freshness(
        warn_after=due + late_after, error_after=due + max(late_after, watcher.timeout)
    )
