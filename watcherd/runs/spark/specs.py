"""Resolves an app's config into what the data plane is given."""

from watcherd.config.model import Config
from watcherd.config.sections.privacy import days_by_table
from watcherd.connections.stores import credentials_for, file_place, store_place
from watcherd.contract.access import Credentials
from watcherd.contract.places import DEVELOPMENT_FOLDER, Place, own_folder
from watcherd.contract.processes import CLASSIFY
from watcherd.contract.spec import AppSpec, Development, FeedSpec


def app_spec(
    config: Config, name: str, *, dev: bool = False, sample: float | None = None
) -> AppSpec:
    app = config.app(name)
    production = store_place(config, app.store)

    own_tables = {table for process, table in app.tables() if process not in ("loader", CLASSIFY)}

    def place_of_table(store: str | None, table: str) -> Place:
        holder = store_place(config, store or app.store)
        is_developed = dev and holder == production and table in own_tables
        return (holder / DEVELOPMENT_FOLDER if is_developed else holder) / table

    def place_of_file(connection: str, path: str) -> Place:
        return file_place(config, connection, path)

    return AppSpec(
        name=name,
        prefix=app.prefix,
        store=production / DEVELOPMENT_FOLDER if dev else production,
        development=Development(production=production, sample=sample) if dev else None,
        feed=_feed_spec(config, name),
        enrich={
            process: settings.to_spec(process, app.prefix, place_of_table, place_of_file)
            for process, settings in app.enrich.items()
        },
        tables=() if dev else tuple(table for _, table in app.tables()),
        connector=app.connector.to_spec() if app.connector else None,
        plain_builders=app.plain_builders,
        in_totals=_in_totals(config, name),
        week_start=app.week_start,
        keep_versions=app.keep_versions,
        retention=days_by_table(app.retention, app.table_names, app.prefix),
    )


def _in_totals(config: Config, app: str) -> bool | None:
    settings = config.apps[app]
    in_store = [name for name, one in config.apps.items() if one.store == settings.store]
    return settings.in_totals if app in config.in_totals(in_store) else False


def _feed_spec(config: Config, app: str) -> FeedSpec:
    if watcher := config.audited_watcher(app):
        privacy = config.apps[app].privacy
        private = {
            "dropped_columns": privacy.dropped_columns,
            "hashed_columns": privacy.hashed_columns,
        }
        return config.watchers[watcher].feed_spec(watcher).model_copy(update=private)
    return FeedSpec(report_suite=config.audited_suite(app), frequency="daily", timezone=None)


def work_folder(app: AppSpec) -> str:
    """Returns the path of the app's own files, from the root of the store in the config."""
    return own_folder(app.prefix, development=bool(app.development))


async def app_credentials(config: Config, app: AppSpec, source: str | None = None) -> Credentials:
    datasets = [join.dataset for process in app.enrich.values() for join in process.joins]
    names = [source, *(place.connection for place in (app.store, *datasets))]
    key = config.apps[app.name].privacy.key if app.feed.hashed_columns else None
    return await credentials_for(config, names) | Credentials(
        hash_key=key.reveal() if key else None
    )
