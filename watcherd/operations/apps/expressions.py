"""Checks an app's joins, mappings and filters, and tries an expression on real rows."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from pathlib import Path, PurePosixPath

from watcherd.config.model import Config
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.base import Connection, SourceError
from watcherd.connections.opening import open_connection
from watcherd.contract.connector import ConnectorSpec
from watcherd.contract.enrich import MAX_EXPRESSION_LENGTH, EnrichSpec
from watcherd.contract.expressions import ExpressionCheck, ExpressionRequest, Trial, TrialResult
from watcherd.contract.places import file_uri
from watcherd.contract.spec import AppSpec
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.delivery import DeliveredFile, Delivery
from watcherd.operations.apps.syntax import syntax_problem, syntax_problems
from watcherd.runs.spark.command import find_java, spark_environment
from watcherd.runs.spark.scratch import scratch_folder
from watcherd.runs.spark.specs import app_credentials, app_spec
from watcherd.runs.spark.tools import call_tool
from watcherd.watching.survey import survey

_TIME_LIMIT = timedelta(minutes=10)
_LARGEST_HEADER_FILE = 100_000_000
_RECENT = timedelta(days=7)


async def check_expressions(config: Config, app_name: str) -> ExpressionCheck:
    """Compiles each expression against the feed's columns, or parses it while they are unknown."""
    app = app_spec(config, app_name)
    if not (app.connector or any(process.has_entries for process in app.enrich.values())):
        return ExpressionCheck()
    check = await _ask(config, ExpressionRequest(app=app))
    if check.knows_feed:
        return check
    problems = await syntax_problems({app_name: config.app(app_name)})
    return check.model_copy(update={"problems": problems})


async def try_expression(
    config: Config,
    app_name: str,
    process: str,
    expression: str,
    limit: int,
    column: str | None = None,
) -> TrialResult:
    """Evaluates an expression on real rows, as the mapping's entry `column` or a new last one."""
    app = app_spec(config, app_name)
    if process not in app.builders:
        raise UsageError(f"The {process} process of app '{app_name}' is turned off.")
    if column:
        app = _with_entries_before(app, process, column.lower())
    if len(expression) > MAX_EXPRESSION_LENGTH or not _is_text(expression):
        raise UsageError(
            f"An expression is UTF-8 text of up to {MAX_EXPRESSION_LENGTH:,} characters."
        )
    trial = Trial(process=process, expression=expression, limit=limit)
    check = await _ask(config, ExpressionRequest(app=app, trial=trial))
    if check.trial is None:
        problem = await syntax_problem(expression)
        raise WatcherdError(problem or " ".join(["Its syntax is right.", *check.unchecked]))
    return check.trial


def _with_entries_before(app: AppSpec, process: str, column: str) -> AppSpec:
    """Cuts a mapping short, since an entry sees neither itself nor those after it."""
    if process == "connector" and app.connector:
        targets = takewhile(lambda one: one.target.lower() != column, app.connector.mapping)
        connector = app.connector.model_copy(update={"mapping": tuple(targets)})
        return app.model_copy(update={"connector": connector})
    entries = takewhile(lambda one: one.name != column, app.enrich[process].mapping)
    own = app.enrich[process].model_copy(update={"mapping": tuple(entries)})
    return app.model_copy(update={"enrich": {**app.enrich, process: own}})


def _sections(app: AppSpec) -> list[EnrichSpec | ConnectorSpec]:
    return [*app.enrich.values(), *([app.connector] if app.connector else [])]


def _is_text(argument: str) -> bool:
    """Says whether an argument was valid UTF-8. Python keeps undecodable bytes as surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in argument)


async def _ask(config: Config, request: ExpressionRequest) -> ExpressionCheck:
    check = await _call(config, request)
    if check.knows_feed:
        return check
    watcher = config.watchers[config.app(request.app.name).watcher]
    with scratch_folder() as folder:
        try:
            files = await _fetch_header_files(config, watcher, folder)
        except SourceError as error:
            return check.model_copy(update={"unchecked": (*check.unchecked, str(error))})
        if not files:
            return check
        return await _call(config, request.model_copy(update={"header_files": files}))


async def _call(config: Config, request: ExpressionRequest) -> ExpressionCheck:
    if request.trial or any(process.has_expressions for process in _sections(request.app)):
        find_java()
    return await call_tool(
        "expressions",
        request,
        ExpressionCheck,
        await app_credentials(config, request.app),
        time_limit=_TIME_LIMIT,
        environment=spark_environment(),
    )


async def _fetch_header_files(
    config: Config, watcher: WatcherConfig, folder: Path
) -> tuple[DeliveredFile, ...]:
    """Copies those files of the newest delivery that may hold column_headers.tsv."""
    async with open_connection(config.source(watcher.connection)) as connection:
        delivery = await newest_delivery(connection, watcher)
        copies = []
        for file in (delivery.lookup_files or delivery.data_files[:1]) if delivery else ():
            if file.size <= _LARGEST_HEADER_FILE:
                copy = folder / PurePosixPath(file.path).name
                with copy.open("wb") as sink:
                    async for chunk in connection.read(file.path):
                        sink.write(chunk)
                copies.append(replace(file, path=file_uri(copy)))
    return tuple(copies)


async def newest_delivery(connection: Connection, watcher: WatcherConfig) -> Delivery | None:
    now = datetime.now(UTC)
    today = now.astimezone(watcher.zone).date()
    for days in ((today - _RECENT, today), None):
        found = await survey(connection, watcher, {}, days, now, once=True)
        for sighting in reversed(found.sightings):
            if sighting.delivery and sighting.delivery.data_files:
                return sighting.delivery
    return None
