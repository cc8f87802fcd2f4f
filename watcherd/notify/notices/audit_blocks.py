"""Renders a day's audit as a notice's blocks: causes, then a chart and table for each metric."""

from collections.abc import Sequence
from decimal import Decimal

from watcherd.contract.audit import DISTINCT_METRICS, AuditStatus, CauseTotal, Comparison, DayAudit
from watcherd.notify.notice import Block, Chart, Series, Table
from watcherd.notify.notices.audit_items import breakdowns_text, by_what, item_findings, reservation
from watcherd.text.wording import counted, listed

_CAUSE_NAMES = {
    "missing_hour": "an hour not delivered in full",
    "user_filter": "a user filter",
    "data_source_hits": "uploaded rows",
    "time_zone_shift": "a time-zone shift",
    "currency_factor": "a currency factor",
    "missing_column": "a missing column",
}


def verdict_text(report: DayAudit) -> str:
    if report.status == AuditStatus.NOT_AUDITED:
        return "not audited"
    if report.status == AuditStatus.PASSED:
        return "matches Adobe" + (reservation(report.breakdowns) if report.is_whole else " so far")
    if not report.differences:
        return f"differs from Adobe {by_what(report.differing_breakdowns)}"
    kinds = dict.fromkeys(cause.kind for cause in report.causes())
    hours = sorted({one.hour for one in report.differences if one.hour is not None})
    when = f" at {_hours(hours, 3)}" if 0 < len(hours) <= 3 else ""
    names = [_CAUSE_NAMES.get(kind, kind.replace("_", " ")) for kind in kinds]
    return f"differs from Adobe{when} ({listed(names, 3)})"


def compared_text(report: DayAudit) -> str:
    """Says what a verdict rests on. It is empty if nothing was compared."""
    known = [one for one in report.comparisons if one.status != AuditStatus.NOT_AUDITED]
    metrics = listed([_name(m).lower() for m in dict.fromkeys(one.metric for one in known)], 20)
    totals = f"{'each hour' if report.is_hourly else 'the day'}'s {metrics}"
    items = breakdowns_text(report.breakdowns) or "no items"
    has_amounts = report.currency and any(one.metric == "revenue" for one in known)
    unit = f" Revenue is in {report.currency}." if has_amounts else ""
    return f"Compared: {totals}; {items}.{unit}" if known else ""


def findings(report: DayAudit) -> list[str]:
    of_totals = [*report.failures, *map(_cause_text, report.causes()), *report.remedies]
    return [*of_totals, *item_findings(report), *report.notes]


def hour_blocks(report: DayAudit) -> list[Block]:
    blocks: list[Block] = []
    for metric, comparisons in report.series().items():
        labels = [f"{one.hour:02}" for one in comparisons]
        blocks.append(_chart(metric, "hour", labels, comparisons, report.currency))
        blocks.append(_hourly_table(metric, comparisons))
    return blocks


def series_blocks(reports: Sequence[DayAudit]) -> list[Block]:
    """Gives a chart and a table for each metric of daily audits, over their days."""
    blocks: list[Block] = []
    for metric in dict.fromkeys(one.metric for day in reports for one in day.comparisons):
        own = {day.day: one for day in reports for one in day.series().get(metric, ())}
        comparisons = list(own.values())
        labels = [f"{day:%d}" for day in own]
        blocks.append(_chart(metric, "day", labels, comparisons, reports[-1].currency))
        rows = [(str(day), *figures(one)) for day, one in own.items()]
        blocks.append(_table("Day", rows, comparisons))
    return blocks


def _chart(
    metric: str,
    unit: str,
    labels: Sequence[str],
    comparisons: Sequence[Comparison],
    currency: str | None,
) -> Chart:
    def series(name: str, values: list[Decimal | None]) -> Series:
        return Series(name=name, values=tuple(v if v is None else float(v) for v in values))

    name = f"Revenue in {currency}" if currency and metric == "revenue" else _name(metric)
    return Chart(
        caption=f"{name} by {unit} (threshold {comparisons[-1].threshold})",
        labels=tuple(labels),
        series=(
            series("Adobe", [one.adobe for one in comparisons]),
            series("Feed", [one.feed for one in comparisons]),
        ),
        marked=_marks(comparisons),
        decimals=2 if metric == "revenue" else 0,
    )


def figures(one: Comparison) -> tuple[str, str, str]:
    difference = ""
    if one.difference is not None:
        share = f" ({one.difference / one.adobe:+.1%})" if one.adobe else ""
        difference = _number(one.metric, one.difference, "+") + share if one.difference else "0"
    return (
        "not audited" if one.adobe is None else _number(one.metric, one.adobe),
        "no column" if one.feed is None else _number(one.metric, one.feed),
        difference,
    )


def _table(unit: str, rows: Sequence[tuple[str, ...]], comparisons: Sequence[Comparison]) -> Table:
    headings = (unit, "Adobe", "Feed", "Difference")
    return Table(headings=headings, rows=tuple(rows), numbers_from=1, marked=_marks(comparisons))


def _hourly_table(metric: str, comparisons: Sequence[Comparison]) -> Table:
    """Tabulates a metric by hour.

    The hours that match share one row, so that the rest stand out.
    """
    unequal = [one for one in comparisons if one.difference or one.adobe is None]
    rows = [(f"{one.hour:02}:00", *figures(one)) for one in unequal]
    if equal := [one.adobe or Decimal(0) for one in comparisons if one not in unequal]:
        total = "" if metric in DISTINCT_METRICS else _number(metric, sum(equal, Decimal(0)))
        rows.append((counted(len(equal), "equal hour"), total, total, "0"))
    return _table("Hour", rows, unequal)


def _cause_text(cause: CauseTotal) -> str:
    amounts = [f"{_name(m).lower()} {_number(m, n, '+')}" for m, n in cause.amounts.items()]
    where = f"At {_hours(cause.hours, 4)}" if cause.hours else "For the day"
    return f"{cause.text} {where}: {', '.join(amounts)}."


def _marks(comparisons: Sequence[Comparison]) -> tuple[int, ...]:
    return tuple(
        index for index, one in enumerate(comparisons) if one.status == AuditStatus.DIFFERS
    )


def _hours(hours: Sequence[int], most: int) -> str:
    return listed([f"{hour:02}:00" for hour in hours], most)


def _name(metric: str) -> str:
    return metric.replace("_", " ").capitalize()


def _number(metric: str, value: Decimal, sign: str = "") -> str:
    decimals = 2 if metric == "revenue" or value % 1 else 0
    return f"{value:{sign},.{decimals}f}"
