"""Defines the endpoints that run a report, print its SQL, and list what it can show."""

from dataclasses import dataclass, replace

from pydantic import Field

from watcherd.config.model import Config
from watcherd.contract.reports import Interval, NamesReply, SqlEngine
from watcherd.definitions.resolving import BUILT_IN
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
from watcherd.web.api.apps import OfApp, version_of
from watcherd.web.api.arguments import Arguments
from watcherd.web.api.endpoints import Api
from watcherd.web.api.watchers import Span

MAX_ROWS = 1000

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


async def _sql(workspace: Workspace, apps: str | Choice, given: Printing) -> Sql:
    asked, text = await ask(workspace, apps, given.question), bytearray()
    notices = await asked.stream(text.extend, given.engine, given.schema_name)
    return Sql(text.decode(), notices)


@api.get("/apps/{app}/report/names")
async def list_report_names(workspace: Workspace, given: OfApp) -> ReportNames:
    """The dimensions, metrics and segments that an app's reports offer."""
    config = await version_of(workspace, dev=False)
    if caller().is_full:
        return with_segments(await report_names(config, given.app), config, given.app)
    names, usable = await usable_definitions(config, given.app)
    every = with_segments(names, config, given.app)
    return replace(every, segments={name: every.segments[name] for name in usable})


def with_segments(names: NamesReply, config: Config, app: str) -> ReportNames:
    segments = dict.fromkeys(config.app(app).segments, "")
    segments |= {name: "built in" for name in BUILT_IN if name not in segments}
    return ReportNames(names.dimensions, names.metrics, segments)
