"""Works out what the console shows of a report: its rows, their total, and their trend."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import pyarrow.compute as pc

from watcherd.contract.reports import (
    Interval,
    NamesReply,
    PanelReply,
    PanelRow,
    Report,
    Series,
    Trend,
)
from watcherd.feeds.calendar import days_between
from watcherd_jobs.reading.json_rows import json_value
from watcherd_jobs.reports.metrics import Metric
from watcherd_jobs.reports.reporter import Reporter

TOP_ITEMS = 5

Items = tuple[str | None, ...]
Figures = tuple[Decimal | None, ...]


def panel(reporter: Reporter, report: Report, interval: Interval) -> PanelReply:
    names, rows = reporter.names(report.first, report.last), _rows(reporter, report)
    calculated = tuple(
        name
        for name in report.metrics
        if name in report.formulas or not isinstance(names.metric(name), Metric)
    )
    # With no hit in a period, a count is 0, but a ratio has no value.
    blank = tuple(None if name in calculated else Decimal(0) for name in report.metrics)
    dimensions, metrics = names.offered()
    return PanelReply(
        rows=rows if report.by else (),
        total=_figures(reporter.total(report).values()) if report.by else rows[0].figures,
        trend=_trend(reporter, report, interval, rows, blank),
        calculated=calculated,
        currency=reporter.currency,
        has_converted=reporter.has_converted,
        names=NamesReply(dimensions=dimensions, metrics=metrics, faults={}),
        notices=tuple(reporter.notices),
    )


def _rows(reporter: Reporter, report: Report) -> tuple[PanelRow, ...]:
    split = len(report.by)
    return tuple(
        PanelRow(items=_items(row[:split]), figures=_figures(row[split:]))
        for batch in reporter.stream(report).batches
        for row in batch
    )


def _trend(
    reporter: Reporter, report: Report, interval: Interval, rows: Sequence[PanelRow], blank: Figures
) -> Trend:
    """Follows the total through time, and the top items of the dimensions that are no dates."""
    names = reporter.names(report.first, report.last)
    by = tuple(name for name in report.by if not names.dimension(name).is_calendar)
    timeless = report.model_copy(update={"by": by, "limit": None})
    totals = {
        _text(period): _figures(figures)
        for period, *figures in reporter.over_time(timeless, interval, is_total=True)
        if period is not None
    }
    periods = _periods(report, interval, list(totals))

    def series(items: Items, found: Mapping[str, Figures]) -> Series:
        by_period = (found.get(period, blank) for period in periods)
        return Series(items=items, figures=tuple(zip(*by_period, strict=True)))

    if by and by != report.by:
        rows = _rows(reporter, timeless.model_copy(update={"limit": TOP_ITEMS}))
    # SQL cannot name an item that has a NUL.
    top = [row.items for row in rows[:TOP_ITEMS] if by and "\0" not in "".join(map(str, row.items))]
    found: dict[Items, dict[str, Figures]] = {_folded(items): {} for items in top}
    if top:
        only = dict(zip(by, zip(*top, strict=True), strict=True))
        chosen = timeless.model_copy(update={"items": report.items | only})
        for period, *row in reporter.over_time(chosen, interval, is_total=False):
            if (key := _folded(_items(row[: len(by)]))) in found:
                found[key][_text(period)] = _figures(row[len(by) :])
    return Trend(
        interval=interval,
        periods=periods,
        total=series((), totals),
        top=tuple(series(items, found[_folded(items)]) for items in top),
    )


def _periods(report: Report, interval: Interval, found: Sequence[str]) -> tuple[str, ...]:
    """Lists the periods that the report's dates touch, those without a hit too."""
    days = days_between(report.first, report.last)
    if interval == "hour":
        return tuple(f"{day}T{hour:02}" for day in days for hour in range(24))
    if interval == "month":
        days = [day.replace(day=1) for day in days]
    if interval == "week":  # only the tables say on which day a week starts
        starts = {date.fromisoformat(one).weekday() for one in found} or {0}
        days = [day - timedelta((day.weekday() - start) % 7) for day in days for start in starts]
    return tuple(sorted(set(map(str, days))))


def _text(item: Any) -> str:
    return item if isinstance(item, str) else json_value(item).strip('"')


def _items(values: Iterable[Any]) -> Items:
    return tuple(None if value is None else _text(value) for value in values)


def _folded(items: Items) -> Items:
    """Folds letter case as DuckDB does. Python's rule differs for a final sigma, among others."""
    return tuple(item and pc.utf8_lower(item).as_py() for item in items)


def _figures(values: Iterable[Any]) -> Figures:
    """Makes figures exact. An infinity or NaN, which a mapped column can hold, has no value."""
    numbers = (None if value is None else Decimal(str(value)) for value in values)
    return tuple(one if one is not None and one.is_finite() else None for one in numbers)
