"""Defines the endpoints that run a report, print its SQL, and list what it can show."""

from dataclasses import dataclass, replace

from pydantic import Field

from watcherd.config.model import Config
from watcherd.contract.reports import Interval, NamesReply, SqlEngine
from watcherd.definitions.resolving import BUILT_IN
from watcherd.operations.access.callers import caller
from watcherd.operations.reports.asking import (
    Question,
    ask,
    parse_items,
    report_names,
    usable_definitions,
)
from watcherd.operations.reports.panels import Panel, panel
from watcherd.operations.workspace import Workspace
from watcherd.web.api.apps import AppSpan, OfApp, version_of
from watcherd.web.api.endpoints import Api

MAX_ROWS = 1000

api = Api()


class OfReport(AppSpan):
    metric: tuple[str, ...] = Field((), description="The first ranks the rows.")
    by: tuple[str, ...] = Field((), description="Up to three dimensions.")
    segment: tuple[str, ...] = Field((), description="Only hits that are in each of these.")
    item: tuple[str, ...] = Field((), description="Break down only this: page=home, or page=.")
    attribution: str | None = Field(None, description="A model, such as first_touch or linear.")
    lookback: str | None = Field(None, description="visit, visitor, or days. By default, 30d.")
    repeats: bool = Field(True, description="Count repeat instances.")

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
        )


class OfPanel(OfReport):
    limit: int = Field(50, ge=1, le=MAX_ROWS, description="The most rows.")
    interval: Interval | None = Field(None, description="The trend's. By default, one that suits.")


class OfSql(OfReport):
    engine: SqlEngine
    schema_name: str | None = Field(None, alias="schema", description="Where the tables are.")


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
    asked, text = await ask(workspace, given.app, given.question), bytearray()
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
