"""Asks for a panel, which is a report's first rows together with their total and their trend."""

from dataclasses import dataclass, replace
from datetime import date

from watcherd.contract.reports import (
    Figure,
    Interval,
    NamesReply,
    PanelReply,
    PanelRequest,
    PanelRow,
    Report,
    Trend,
)
from watcherd.errors import UsageError
from watcherd.operations.apps.choosing import Choice
from watcherd.operations.reports.asking import Question, ask
from watcherd.operations.workspace import Workspace
from watcherd.runs.spark.tools import call_tool

MAX_PERIODS = 750

_DAYS: dict[Interval, float] = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30}
_USUAL_PERIODS = 70  # so two days are shown by hour, and ten weeks by day


@dataclass(frozen=True)
class Panel:
    """Holds a report. Each list of items follows `by`, and each list of figures `metrics`."""

    apps: tuple[str, ...]
    first: date
    last: date
    by: tuple[str, ...]
    metrics: tuple[str, ...]
    calculated: tuple[str, ...]  # the metrics that are formulas
    currency: str | None  # of its amounts, if it has any and they have a known one
    rows: tuple[PanelRow, ...]
    has_more: bool  # rows past the limit
    total: tuple[Figure | None, ...]
    trend: Trend
    notices: tuple[str, ...]


async def panel(
    workspace: Workspace,
    apps: str | Choice,
    question: Question,
    rows: int,
    interval: Interval | None,
) -> tuple[Panel, NamesReply]:
    """Runs a report for its first `rows`. The first app's names come too, which saves a process."""
    asked = await ask(workspace, apps, replace(question, limit=rows + 1))
    own, report = asked.request, asked.request.report
    if both := [name for name in report.by if name in report.items]:
        raise UsageError(f"An item of {both[0]} is broken down by another dimension, not by that.")
    request = PanelRequest(
        store=own.store,
        source=own.source,
        report=report,
        others=own.others,
        interval=_interval(report, interval),
        memory_mb=own.memory_mb,
    )
    reply = await call_tool("report_panel", request, PanelReply, asked.credentials)
    found = Panel(
        apps=asked.apps,
        first=report.first,
        last=report.last,
        by=report.by,
        metrics=report.metrics,
        calculated=reply.calculated,
        currency=reply.currency,
        rows=reply.rows[:rows],
        has_more=len(reply.rows) > rows,
        total=reply.total,
        trend=reply.trend,
        notices=asked.notices_with(reply),
    )
    return found, reply.names


def intervals(first: date, last: date, most: int = MAX_PERIODS) -> list[Interval]:
    """Lists the intervals that cut some dates into at most `most` periods, the shortest first."""
    return [one for one, days in _DAYS.items() if (last - first).days + 1 <= most * days]


def _interval(report: Report, wanted: Interval | None) -> Interval:
    """Chooses the interval that was asked for, or else the table's own, or one that suits."""
    fitting = intervals(report.first, report.last)
    if wanted and wanted not in fitting:
        raise UsageError(
            f"A trend has at most {MAX_PERIODS} periods. On these dates, chart it by {fitting[0]}."
        )
    own = [one for one in fitting if one in map(str.lower, report.by)]
    usual = intervals(report.first, report.last, _USUAL_PERIODS)
    return wanted or next(iter([*own, *usual]), "month")
