"""Generates a made-up shop's Data Feed, and its true totals. Equal settings give equal bytes."""

import csv
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from watcherd.demo.catalogue import SEGMENTS, shop_lookups
from watcherd.demo.columns import NARROW_COLUMNS
from watcherd.demo.hits import Hit, Omission
from watcherd.demo.packing import Lookups, Row, WrittenDelivery, write_delivery
from watcherd.demo.spelling import spell_filler, spell_hit
from watcherd.demo.totals import Totals, bounced_visits, count_totals
from watcherd.demo.traffic import simulate, slots_of_day
from watcherd.feeds.period import Frequency, Period

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Shop:
    """Simulates a shop, which writes its own feed and knows the true totals.

    `hits_per_day` is the mean number of rows, including those that Adobe does not count.
    """

    first_day: date
    days: int = 1
    timezone: str = "America/New_York"
    frequency: Frequency = "hourly"
    hits_per_day: int = 1000
    late_share: float = 0.01
    seed: int = 1
    suite: str = "shop"
    columns: Sequence[str] = NARROW_COLUMNS
    later_columns: tuple[Period, Sequence[str]] | None = None  # the feed's, from that period on
    other_browsers: int = 0
    renumbers_events: bool = False  # event.tsv gives custom events other ids than the usual

    @cached_property
    def dates(self) -> list[date]:
        return [self.first_day + timedelta(days=number) for number in range(self.days)]

    @cached_property
    def hits(self) -> list[Hit]:
        """Lists every hit, visit by visit, and in order within each visit."""
        zone = ZoneInfo(self.timezone)
        return simulate(self.dates, zone, self.hits_per_day, self.late_share, self.seed)

    @cached_property
    def periods(self) -> list[Period]:
        return list(self._period_starts)

    @cached_property
    def lookups(self) -> Lookups:
        return shop_lookups(self.other_browsers, self.renumbers_events)

    def hits_in(self, period: Period) -> list[Hit]:
        """Returns the hits of a period's delivery in file order, which is not time order."""
        return self._deliveries[period]

    def rows(self, period: Period) -> Iterator[dict[str, str]]:
        """Yields the period's hits as feed columns, not yet escaped."""
        is_wide = not set(self._columns_of(period)) <= set(NARROW_COLUMNS)
        for hit in self.hits_in(period):
            received = max(hit.time, self._period_starts[period])
            row = spell_hit(hit, self.suite, received, self.renumbers_events)
            yield row | spell_filler(hit) if is_wide else row

    def write(
        self, folder: Path, periods: Iterable[Period] | None = None, **packing: Any
    ) -> dict[Period, WrittenDelivery]:
        """Delivers those periods, or all. `packing` goes to `write_delivery`."""
        return {
            period: self._deliver(folder, period, self.rows(period), packing)
            for period in (self.periods if periods is None else periods)
        }

    def reprocess(self, folder: Path, period: Period, **packing: Any) -> WrittenDelivery:
        """Delivers the period again without its late hits, as Adobe does after five days."""
        carried = zip(self.hits_in(period), self.rows(period), strict=True)
        rows = (row for hit, row in carried if self._period_of(hit.wall_clock) == period)
        return self._deliver(folder, period, rows, packing)

    def export_again(self, folder: Path, day: date, **packing: Any) -> WrittenDelivery:
        """Delivers the whole day as its first period, with the feed's newest columns.

        Adobe does that to an hourly export of a date that is over ten days old.
        """
        periods = [period for period in self.periods if period.day == day]
        rows = (row for period in periods for row in self.rows(period))
        newest = {"columns": self._columns_of(self.periods[-1])}
        return self._deliver(folder, periods[0], rows, newest | packing)

    def totals(
        self,
        first: date = date.min,
        last: date = date.max,
        delivered: Collection[Period] | None = None,
    ) -> Totals:
        """Totals the hits on those dates, both included, that the `delivered` periods carry."""
        hits = self._carried_by(delivered)
        return count_totals([hit for hit in hits if first <= hit.day <= last], bounced_visits(hits))

    def totals_by_day(self, delivered: Collection[Period] | None = None) -> dict[date, Totals]:
        return self.totals_by(lambda hit: hit.day, delivered)

    def totals_by_hour(self, delivered: Collection[Period] | None = None) -> dict[Period, Totals]:
        """Totals hits by their own wall-clock hour, whichever delivery carries them."""
        return self.totals_by(lambda hit: Period(hit.day, hit.wall_clock.hour), delivered)

    def totals_by(
        self,
        key: Callable[[Hit], Key],
        delivered: Collection[Period] | None = None,
        counted_too: Collection[Omission] = (),
    ) -> dict[Key, Totals]:
        hits = self._carried_by(delivered)
        groups = defaultdict(list)
        for hit in sorted(hits, key=lambda hit: hit.time):
            groups[key(hit)].append(hit)
        bounced = bounced_visits(hits)
        return {value: count_totals(own, bounced, counted_too) for value, own in groups.items()}

    @cached_property
    def segments(self) -> dict[str, str]:
        """Maps customer ids to the CRM's segments. The CRM lacks about one customer in ten."""
        visitors = (hit.visit.visitor for hit in self.hits)
        return {
            visitor.customer_id: SEGMENTS[visitor.id_high % len(SEGMENTS)]
            for visitor in visitors
            if visitor.customer_id and visitor.id_low % 10
        }

    def write_crm(self, path: Path) -> Path:
        """Writes the CRM as a CSV file of `id` and `segment`, which joins on `post_evar1`."""
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "segment"), *self.segments.items()])
        return path

    def _columns_of(self, period: Period) -> Sequence[str]:
        if self.later_columns and period >= self.later_columns[0]:
            return self.later_columns[1]
        return self.columns

    def _deliver(
        self, folder: Path, period: Period, rows: Iterable[Row], packing: dict[str, Any]
    ) -> WrittenDelivery:
        packing = {"columns": self._columns_of(period), "lookups": self.lookups} | packing
        return write_delivery(folder, self.suite, period, rows, **packing)

    def _carried_by(self, periods: Collection[Period] | None) -> list[Hit]:
        if periods is None:
            return self.hits
        return [hit for period in set(periods) for hit in self.hits_in(period)]

    def _period_of(self, wall_clock: datetime) -> Period:
        return Period.containing(wall_clock, self.frequency)

    @cached_property
    def _period_starts(self) -> dict[Period, datetime]:
        zone = ZoneInfo(self.timezone)
        starts: dict[Period, datetime] = {}
        for day in self.dates:
            for slot in slots_of_day(day, zone):
                starts.setdefault(self._period_of(slot.astimezone(zone)), slot)
        return starts

    @cached_property
    def _deliveries(self) -> dict[Period, list[Hit]]:
        following = dict(pairwise(self.periods))
        deliveries: dict[Period, list[Hit]] = {period: [] for period in self.periods}
        for hit in sorted(self.hits, key=lambda hit: hit.id_high):
            own = self._period_of(hit.wall_clock)
            deliveries[following.get(own, own) if hit.is_late else own].append(hit)
        return deliveries
