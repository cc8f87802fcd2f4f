"""Defines the endpoints that run a report, print its SQL, and list what it can show."""

import asyncio
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import Field

from watcherd.config.model import Config
from watcherd.contract.reports import Interval, NamesReply, SqlEngine
from watcherd.definitions.resolving import BUILT_IN
from watcherd.errors import WatcherdError
from watcherd.operations.access.callers import caller
from watcherd.operations.apps.choosing import Choice
from watcherd.operations.reports.asking import (
    Question,
    ask,
    parse_items,
    report_names,
    usable_definitions,
)
from watcherd.operations.reports.panels import Panel, panel
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments, OfApp, Span
from watcherd.web.api.endpoints import Api, LocalWorkspace

MAX_ROWS = 1000
# A reply is held in the daemon's memory. A local command has neither limit.
MAX_TABLE_ROWS = 100_000
MAX_TEXT_MB = 50

api = Api()


class Asking(Span):
    metric: tuple[str, ...] = Field((), description="The first ranks the rows.")
    by: tuple[str, ...] = Field((), description="Up to three dimensions.")
    segment: tuple[str, ...] = Field((), description="Only hits that are in each of these.")
    item: tuple[str, ...] = Field((), description="Break down only this: page=home, or page=.")
    attribution: str | None = Field(None, description="A model, such as first_touch or linear.")
    lookback: str | None = Field(None, description="visit, visitor, or days. By default, 30d.")
    repeats: bool = Field(True, description="Count repeat instances.")
    currency: str | None = Field(None, description="Convert amounts to this, by `rates`.")

    @property
    def question(self) -> Question:
        return Question(
            metrics=self.metric,
            by=self.by,
            first=self.first,
            last=self.last,
            segments=self.segment,
            items=parse_items(self.item),
            attribution=self.attribution,
            lookback=self.lookback,
            counts_repeats=self.repeats,
            currency=self.currency,
        )


class Paging(Asking):
    limit: int = Field(50, ge=1, le=MAX_ROWS, description="The most rows.")
    interval: Interval | None = Field(None, description="The trend's. By default, one that suits.")


class Limited(Asking):
    limit: int | None = Field(None, ge=1, description="The most rows. By default, all.")

    @property
    def question(self) -> Question:
        return replace(super().question, limit=self.limit)


class Printing(Asking):
    engine: SqlEngine
    schema_name: str | None = Field(None, alias="schema", description="Where the tables are.")


class OfApps(Arguments):
    app: tuple[str, ...] = Field((), description="Apps, by name.")
    tag: tuple[str, ...] = Field((), description="Each app with any of these tags.")
    every: bool = Field(False, alias="all", description="Every app.")

    @property
    def choice(self) -> Choice:
        return Choice(tuple(dict.fromkeys(self.app)), self.tag, self.every)


class OfReport(OfApp, Asking):
    pass


class OfPanel(OfApp, Paging):
    pass


class OfSql(OfApp, Printing):
    pass


class PanelAcross(OfApps, Paging):
    pass


class SqlAcross(OfApps, Printing):
    pass


class OfTable(OfApps, Limited):
    pass


class OfText(OfApps, Limited):
    form: Literal["json", "csv"] | SqlEngine = Field(description="For an engine, its query.")
    schema_name: str | None = Field(None, alias="schema", description="Where the tables are.")


@dataclass(frozen=True)
class ReportTable:
    """Holds a report. Each list of items follows `by`, and each list of figures `metrics`."""

    apps: tuple[str, ...]
    first: date
    last: date
    by: tuple[str, ...]
    metrics: tuple[str, ...]
    currency: str | None
    items: list[list[str | None]]  # by row. With no dimension, there is only the total.
    figures: list[list[Decimal | None]]  # by row
    total: list[Decimal | None]
    notices: tuple[str, ...]


@dataclass(frozen=True)
class ReportText:
    text: str
    notices: tuple[str, ...]


@dataclass(frozen=True)
class Sql:
    sql: str
    notices: tuple[str, ...]


@dataclass(frozen=True)
class ReportNames:
    """Lists what an app's reports can show, with a few words about each."""

    dimensions: dict[str, str]
    metrics: dict[str, str]
    segments: dict[str, str]


@api.get("/apps/{app}/report")
async def report(workspace: Workspace, given: OfPanel) -> Panel:
    """A report's first rows, its deduplicated total and its trend, from one snapshot."""
    return (await panel(workspace, given.app, given.question, given.limit, given.interval))[0]


@api.get("/apps/{app}/report/sql")
async def report_sql(workspace: Workspace, given: OfSql) -> Sql:
    """The query that gives all of a report's rows on an engine."""
    return await _sql(workspace, given.app, given)


@api.get("/report")
async def report_across_apps(workspace: Workspace, given: PanelAcross) -> Panel:
    """One report over several apps: its first rows, its total and its trend."""
    return (await panel(workspace, given.choice, given.question, given.limit, given.interval))[0]


@api.get("/report/sql")
async def report_sql_across_apps(workspace: Workspace, given: SqlAcross) -> Sql:
    """The query that gives all the rows of a report over several apps."""
    return await _sql(workspace, given.choice, given)


@api.get("/report/table")
async def report_table(workspace: Workspace, given: OfTable) -> ReportTable:
    """A report's rows and its total, with no trend."""
    question, too_many = given.question, MAX_TABLE_ROWS + 1
    if is_served := not isinstance(workspace, LocalWorkspace):
        question = replace(question, limit=min(given.limit or too_many, too_many))
    ranking = await (await ask(workspace, given.choice, question)).ranking()
    if is_served and len(ranking.rows) == too_many:
        raise _too_long(f"{MAX_TABLE_ROWS:,} rows")
    report, rows = ranking.report, ranking.rows if ranking.report.by else []
    return ReportTable(
        apps=ranking.apps,
        first=report.first,
        last=report.last,
        by=report.by,
        metrics=report.metrics,
        currency=ranking.currency,
        items=[[None if row[n] is None else str(row[n]) for n in report.by] for row in rows],
        figures=[[row[name] for name in report.metrics] for row in rows],
        total=[ranking.total[name] for name in report.metrics],
        notices=ranking.notices,
    )


@api.get("/report/text")
async def report_text(workspace: Workspace, given: OfText) -> ReportText:
    """A report as `watcherctl report` prints it with --json, --csv or --sql."""
    asked, text = await ask(workspace, given.choice, given.question), bytearray()

    def keep(chunk: bytes) -> None:
        text.extend(chunk)
        if len(text) > MAX_TEXT_MB * 10**6:
            raise _too_long(f"{MAX_TEXT_MB} MB")

    output = workspace.output if isinstance(workspace, LocalWorkspace) else keep
    notices = await asked.stream(output, given.form, given.schema_name)
    return ReportText(text.decode(), notices)


def _too_long(limit: str) -> WatcherdError:
    return WatcherdError(
        f"The report has over {limit}, which is more than the daemon sends. Use --limit or fewer"
        " dates, or run it on the daemon's machine."
    )


async def _sql(workspace: Workspace, apps: str | Choice, given: Printing) -> Sql:
    asked, text = await ask(workspace, apps, given.question), bytearray()
    notices = await asked.stream(text.extend, given.engine, given.schema_name)
    return Sql(text.decode(), notices)


@api.get("/apps/{app}/report/names")
async def list_report_names(workspace: Workspace, given: OfApp) -> ReportNames:
    """The dimensions, metrics and segments that an app's reports offer."""
    config = await asyncio.to_thread(workspace.production)
    if caller().is_full:
        return with_segments(await report_names(config, given.app), config, given.app)
    names, usable = await usable_definitions(config, given.app)
    every = with_segments(names, config, given.app)
    return replace(every, segments={name: every.segments[name] for name in usable})


def with_segments(names: NamesReply, config: Config, app: str) -> ReportNames:
    segments = dict.fromkeys(config.app(app).segments, "")
    segments |= {name: "built in" for name in BUILT_IN if name not in segments}
    return ReportNames(names.dimensions, names.metrics, segments)
