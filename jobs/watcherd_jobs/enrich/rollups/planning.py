"""Decides, on the driver, which files each date of a roll-up needs, and how many buckets."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

from watcherd.feeds.period import Period
from watcherd_jobs.building.sources import EventFile, event_files, event_table, in_batches
from watcherd_jobs.enrich.rollups.groups import (
    AFTER,
    BEFORE,
    FLAGS,
    OWN,
    STEPS,
    Batch,
    Day,
    Grouper,
)
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.lake import DataFile, Table
from watcherd_jobs.lake.slices import by_period
from watcherd_jobs.lineage import Lineage

HITS_PER_BUCKET = 250_000
_HITS_PER_BATCH = 150_000
_LANDING_COLUMNS = {"post_referrer": "visit_referrer", "ref_type": "visit_ref_type"}


@dataclass(frozen=True)
class Planner:
    grouper: Grouper
    lineage: Lineage
    inputs: Inputs | None

    @property
    def events(self) -> Table:
        return event_table(self.lineage)

    def neighbours(self, dates: Collection[date]) -> set[date]:
        near = {day + STEPS[side] for day in dates for side in self._sides}
        return {day for day in near if _slices_on(self.events, day)}

    def batches(self, dates: Collection[date], checks_neighbours: bool) -> dict[Day, list[Batch]]:
        table = self.lineage.table(self.lineage.app.enrich[self.grouper.process].table)
        unbuilt = self.neighbours(dates).difference(dates) if checks_neighbours else set()
        planned, first_bucket = {}, 0
        for when in sorted(dates):
            day = self._day(when, first_bucket, unbuilt)
            first_bucket = day.buckets.stop
            own = _slices_on(self.events, when)
            sources: dict[str, Iterable[EventFile]] = {
                OWN: event_files(self.lineage, own, self.inputs) if self.inputs else _plain(own)
            }
            for side in self._sides:
                sources[side] = self._beside(_slices_on(self.events, when + STEPS[side]))
            for side in day.checked_sides:
                sources[FLAGS[side]] = _plain(_slices_on(table, when + STEPS[side]))
            planned[day] = [
                Batch(day, purpose, batch)
                for purpose, files in sources.items()
                for batch in in_batches(files, _HITS_PER_BATCH)
            ]
        return planned

    def hits_on(self, day: date) -> int:
        return sum(file.rows for file in _slices_on(self.events, day))

    @property
    def _sides(self) -> tuple[str, ...]:
        return tuple(STEPS) if self.grouper.process == "session" else ()

    def _beside(self, files: Sequence[DataFile]) -> Iterable[EventFile]:
        """Wraps a neighbouring date's files of tb_event for reading.

        Where the user's filters judge whole visits, each file is linked to its raw rows, if tb_raw
        still has them.
        """
        if not (self.inputs and self.grouper.judges_whole_visits):
            return _plain(files)
        frozen = self.lineage.frozen_periods
        lost = [one for one in by_period(files) if one.period in frozen]
        held = [one for one in by_period(files) if one.period not in frozen]
        return [*event_files(self.lineage, held, self.inputs), *_plain(lost)]

    def _day(self, when: date, first_bucket: int, unbuilt: Collection[date]) -> Day:
        near = (when, *(when + STEPS[side] for side in self._sides))
        buckets = 1 + max(map(self.hits_on, near)) // HITS_PER_BUCKET
        before = when + STEPS[BEFORE]
        periods = map(Period.from_key, self.events.periods_on(before))
        return Day(
            when,
            range(first_bucket, first_bucket + buckets),
            any(map(Period(before, 23).overlaps, periods)),
            tuple(side for side in self._sides if when + STEPS[side] in unbuilt),
            bool(self._sides) and any(map(self._lacks_landings, (when, when + STEPS[AFTER]))),
        )

    def _lacks_landings(self, day: date) -> bool:
        """Says whether a delivery with hits on `day` lacks a column for how the visit began.

        That is the visit's referrer or referrer type, where the delivery does have the hit's own.
        """
        stored = self.lineage.stored
        records = filter(None, map(stored.record, self.events.periods_on(day)))
        return any(
            of_hit in columns and of_visit not in columns
            for columns in set(map(stored.columns, records))
            for of_hit, of_visit in _LANDING_COLUMNS.items()
        )


def _slices_on(table: Table | None, day: date) -> list[DataFile]:
    return table.slices_on([day]) if table else []


def _plain(files: Sequence[DataFile]) -> Iterator[EventFile]:
    return map(EventFile, files)
