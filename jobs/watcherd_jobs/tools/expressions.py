"""Checks an app's expressions, or tries one. Spark starts only once there is SQL to compile."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from watcherd.contract.access import Credentials
from watcherd.contract.expressions import ExpressionCheck, ExpressionRequest
from watcherd.feeds.delivery import DeliveredFile
from watcherd_jobs.building.checking import AppCheck
from watcherd_jobs.building.scopes import Unloaded
from watcherd_jobs.connector.checking import ConnectorCheck
from watcherd_jobs.enrich.trial import try_on_rows
from watcherd_jobs.errors import JobError
from watcherd_jobs.expressions.jvm.analysis import noting_analyses
from watcherd_jobs.hits.stored import Stored
from watcherd_jobs.lake import Lake
from watcherd_jobs.loader.files.archives import members, read_whole
from watcherd_jobs.loader.files.damage import FaultError
from watcherd_jobs.loader.files.download import Downloader
from watcherd_jobs.loader.files.header import HEADER_FILE, parse_header
from watcherd_jobs.tools.local_spark import start_local_spark

_NO_FEED = (
    "Columns, types and joined files are not checked: nothing is loaded yet, and no delivery has"
    f" arrived whose {HEADER_FILE} could be read."
)
_spark = cache(start_local_spark)


def answer(request: ExpressionRequest, credentials: Credentials) -> ExpressionCheck:
    app, unloaded = request.app, None
    lake = Lake(app.store, credentials)
    if not Stored(lake, app.prefix).feed_columns:
        unloaded = _described_by(request.header_files)
        if unloaded is None:
            return ExpressionCheck(knows_feed=False, unchecked=(_NO_FEED,))
    check = AppCheck(_spark, lake, app, unloaded)
    if request.trial and request.trial.process == "connector":
        check.compile("event", app.enrich["event"])
        return ExpressionCheck(trial=ConnectorCheck(check).try_on_rows(request.trial))
    if request.trial:
        return ExpressionCheck(trial=try_on_rows(check, request.trial))
    leaves: tuple[str, ...] = ()
    with noting_analyses() as analyses:
        check.check_all()
        if app.connector:
            try:
                connector = ConnectorCheck(check)
                check.types["connector"], leaves = connector.types(), connector.standard_leaves()
            except JobError as error:
                check.problems.append(str(error))
    return ExpressionCheck(
        problems=tuple(check.problems),
        unchecked=tuple(check.unchecked),
        types=check.types,
        standard_leaves=leaves,
        analyses=tuple(dict.fromkeys(analyses)),
    )


def _described_by(files: Sequence[DeliveredFile]) -> Unloaded | None:
    columns: Sequence[str] = ()
    lookups = set()
    for file in files:
        with (
            suppress(FaultError),
            Downloader(None, Credentials()).open(file, verify=False) as source,
        ):
            for member in members(source):
                if member.name.lower() == HEADER_FILE:
                    columns = parse_header(read_whole(member)).columns
                else:
                    lookups.add(member.name.lower().removesuffix(".tsv"))
    return Unloaded(columns, lookups) if columns else None
