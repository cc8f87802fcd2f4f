"""Finds what the stored deliveries lack of the columns that an app's figures need."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, timedelta

from watcherd.contract.result import DayTotals, EnrichFigures
from watcherd.contract.spec import AppSpec
from watcherd.feeds.needs import Gap, unknown_metrics
from watcherd.feeds.period import Period
from watcherd_jobs.hits.stored import Record, Stored

DAYS_LOST = 7  # a column that has been gone for longer was taken out on purpose


class Gaps:
    """Finds missing columns on the driver, from the deliveries' headers alone."""

    def __init__(self, stored: Stored, app: AppSpec) -> None:
        self._stored, self._spec = stored, app.enrich["event"]
        self._known: dict[tuple[tuple[str, ...], ...], list[Gap]] = {}

    def added_to(self, figures: EnrichFigures) -> EnrichFigures:
        """Adds the gaps, and takes out each total that only some of a date's hits could give."""
        by_date = {day: own for day in figures.days if (own := tuple(self._on(day)))}
        days = {
            day: _without(totals, unknown_metrics(by_date.get(day, ())))
            for day, totals in figures.days.items()
        }
        every = (gap for own in by_date.values() for gap in own)
        return figures.model_copy(
            update={
                "days": days,
                "gaps": by_date,
                "newest_gaps": self._of_newest(),
                "unavailable_metrics": unknown_metrics(every),
            }
        )

    def _on(self, day: date) -> Iterator[Gap]:
        periods = self._stored.periods_with_hits_on([day])
        having = defaultdict(list)
        for record in filter(None, map(self._stored.record, periods)):
            for gap in self._of(record, day):
                having[gap].append(record.period)
        for gap, own in having.items():
            yield gap if own == periods else replace(gap, periods=tuple(own))

    def _of_newest(self) -> tuple[Gap, ...] | None:
        periods = sorted(period for period, held in self._stored.index.items() if held.rows)
        if not periods or not (newest := self._stored.record(periods[-1])):
            return None
        return tuple(
            replace(gap, is_lost=self._is_lost(gap, periods), periods=(newest.period,))
            for gap in self._of(newest)
        )

    def _is_lost(self, gap: Gap, periods: list[str]) -> bool:
        # tb_raw keeps the name of every column that it has had, even in a replaced delivery.
        never = self._spec.usage().gaps(self._stored.feed_columns)
        if gap.cause != "absent" or gap in never:
            return False
        last_of_day = {Period.from_key(period).day: period for period in periods}
        since = max(last_of_day) - timedelta(days=DAYS_LOST)
        first = max((day for day in last_of_day if day <= since), default=None)
        if first is None:
            return True
        records = (self._stored.record(key) for day, key in last_of_day.items() if day >= first)
        return not all(gap in self._of(record) for record in filter(None, records))

    def _of(self, record: Record, day: date | None = None) -> list[Gap]:
        """Lists the gaps in a delivery that change figures, for its hits on `day`.

        Late hits that were kept from an earlier version have that version's columns.
        """
        is_kept = record.kept and day and day < Period.from_key(record.period).day
        columns = record.kept_columns if is_kept else self._stored.columns(record)
        key = (columns, record.reading.dropped_columns)
        if key not in self._known:
            gaps = self._spec.usage(record.reading.dropped_columns).gaps(columns)
            self._known[key] = [gap for gap in gaps if gap.changes_figures]
        return self._known[key]


def _without(totals: DayTotals, metrics: Collection[str]) -> DayTotals:
    return totals.model_copy(update=dict.fromkeys(DayTotals.model_fields.keys() & metrics))
