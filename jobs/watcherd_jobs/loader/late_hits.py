"""Counts the late hits that a resend would withdraw, and carries over those that are to be kept.

A late hit happened before the period that delivered it. Adobe leaves such hits out of a file that
is reprocessed after five days, so tb_raw may have the only copy.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from operator import methodcaller
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.result import DeliveryStatus, LateHits
from watcherd.contract.spec import Spec
from watcherd.feeds.period import Period
from watcherd_jobs.building.sources import RawFile, Reader, raw_files
from watcherd_jobs.hits.columns.declaring import filled
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.filters import FILTER_COLUMNS, counted_rows
from watcherd_jobs.hits.hits import HIT_ID_COLUMNS, TIME_COLUMNS, Hits
from watcherd_jobs.hits.screen import Screen
from watcherd_jobs.hits.stored import KEPT_PART, RAW, Stored, is_kept
from watcherd_jobs.hits.values import Numbers, numbers, whole
from watcherd_jobs.lake import DataFile
from watcherd_jobs.lake.files import HIT_DATE
from watcherd_jobs.loader.files.chunks import LoadAddress
from watcherd_jobs.loader.judging import KeptFile, Load
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SALES = [column for column in EVENT_COLUMNS if column.name in ("orders", "revenue")]


@dataclass(frozen=True)
class _Carrier:
    """Names a file of tb_raw, stored or just written, that may hold the same late hit."""

    file: DataFile
    columns: frozenset[str]


def count_dropped(
    spark: "SparkSession", stored: Stored, spec: Spec, screen: Screen, loads: Sequence[Load]
) -> bool:
    """Sets `late_hits` on each resend to the stored late hits that the tables would lose by it.

    The loads must have been judged. Returns whether any has a loss that was not known before.
    """
    reader = Reader(stored.lake, spec.app)
    jobs: list[_Count] = []
    for load in loads:
        if load.period in spec.accepted or load.late_hits or not (before := _dropped_before(load)):
            continue
        carriers = _written(spec, load) + _other_carriers(stored, spec, load, before, loads)
        own = (raw for raw in _readable(stored, [load.period]) if not is_kept(raw.file))
        jobs += [_Count(reader, raw, before, carriers, screen) for raw in own]
    by_period: dict[str, dict[date, LateHits]] = defaultdict(dict)
    results = run_tasks(spark, methodcaller("run"), jobs, size=lambda job: job.raw.file.size)
    for job, found in zip(jobs, results, strict=True):
        days = by_period[job.raw.record.period]
        days |= {day: one + days.get(day, LateHits()) for day, one in found.items()}
    for load in loads:
        load.late_hits |= dict(sorted(by_period[load.period].items()))
    return any(by_period.values())


def keep(
    spark: "SparkSession", stored: Stored, spec: Spec, screen: Screen, loads: Sequence[Load]
) -> None:
    """Copies late hits from each delivery's stored version into its new load's `kept_files`.

    It copies those that were kept before and, for the periods in `spec.keeps_late_hits`, those that
    the resend would withdraw.
    """
    reader = Reader(stored.lake, spec.app)
    jobs: list[_Copy] = []
    owners = []
    for load in loads:
        before = _dropped_before(load) if load.period in spec.keeps_late_hits else None
        has_kept = load.previous and load.previous.kept
        for raw in _readable(stored, [load.period]) if before or has_kept else ():
            if cutoff := datetime.max if is_kept(raw.file) else before:
                address = LoadAddress(stored.lake, spec.app.prefix, load.period, load.load_id)
                resent = _written(spec, load)
                jobs.append(_Copy(reader, raw, cutoff, resent, screen, address, len(jobs)))
                owners.append(load)
    results = run_tasks(spark, methodcaller("run"), jobs, size=lambda job: job.raw.file.size)
    for load, kept in zip(owners, results, strict=True):
        load.kept_files += [kept] if kept else []


def _dropped_before(load: Load) -> datetime | None:
    """Returns the time before which a resend seems to have lost its late hits, or None.

    The stored version has hits before that time, and the resend has no late ones. Any file may have
    the last hits of the hour before its period, so those do not count for the resend. An hour's
    resend may also have late hits of its own day, and none of earlier days.
    """
    if not (load.previous and load.is_resend) or load.fault:
        return None
    period = load.delivery.period
    old, new = _first_hour(load.previous.hours), _first_hour(load.hours)
    start, midnight = period.start, Period(period.day).start
    if old < start and new >= start.replace(minute=0) - timedelta(hours=1):
        return start
    return midnight if old < midnight <= new else None


def _first_hour(hours: dict[date, tuple[int, ...]]) -> datetime:
    firsts = (datetime.combine(day, time(min(own))) for day, own in hours.items())
    return min(firsts, default=datetime.max)


def _written(spec: Spec, load: Load) -> list[_Carrier]:
    columns = frozenset(load.columns)
    return [_Carrier(file, columns) for file in load.files if file.table == spec.app.table(RAW)]


def _other_carriers(
    stored: Stored, spec: Spec, load: Load, before: datetime, loads: Sequence[Load]
) -> list[_Carrier]:
    """Lists the files that other periods will have after this run, on the late hits' dates."""
    hours = load.previous.hours if load.previous else {}
    dates = {day for day in hours if datetime.combine(day, time(min(hours[day]))) < before}
    loading = {
        one.period: one for one in loads if one.status == DeliveryStatus.LOADED and one is not load
    }
    periods = set(stored.periods_with_hits_on(dates)) - {load.period}
    staying = [
        _Carrier(raw.file, raw.columns)
        for raw in _readable(stored, periods)
        if raw.record.period not in loading or is_kept(raw.file)
    ]
    coming = (one for one in loading.values() if dates.intersection(one.hours))
    return staying + [carrier for one in coming for carrier in _written(spec, one)]


def _readable(stored: Stored, periods: Collection[str]) -> list[RawFile]:
    there = {file.path for file in stored.readable_files(periods)}
    return [raw for raw in raw_files(stored, periods) if raw.file.path in there]


def _hits_before(reader: Reader, raw: RawFile, before: datetime, columns: Collection[str]) -> Hits:
    hits = reader.hits(raw, {*columns, *TIME_COLUMNS})
    return hits.take(np.flatnonzero(numbers(pc.less(hits.wall_clock, before))))


@dataclass(frozen=True)
class _Late:
    """Looks for the late hits of one stored file in other files. Two kinds of task extend it."""

    reader: Reader
    raw: RawFile
    before: datetime
    carriers: list[_Carrier]
    screen: Screen

    def _rows(self, hits: Hits) -> pa.Table:
        rows = self.reader.lake.read(self.raw.file).take(hits.raw_rows - self.raw.first_row)
        columns = self._scrubbed({name: whole(rows[name]) for name in rows.column_names})
        return pa.table(columns | {HIT_DATE: hits.event_date})

    def _scrubbed(self, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """Drops and hashes the kept hits' columns by today's privacy settings, hashing none twice.

        A hash cannot be undone, so a variable that is no longer hashed is left empty.
        """
        screen, done = self.screen, self.raw.record.reading
        given_up = set(done.hashed_columns) - screen.hashed
        given_up_evars = set(done.hashed_on_products) - screen.hashed_on_products
        return replace(
            screen.still_due(done),
            dropped=screen.dropped | given_up,
            dropped_on_products=screen.dropped_on_products | given_up_evars,
        ).scrubbed(columns)

    def _is_carried(self, rows: pa.Table, hits: Hits) -> Numbers:
        """Marks the hits that one of `carriers` has too, comparing the columns that both have."""
        found = np.zeros(hits.count, bool)
        for other in self.carriers:
            if found.all():
                break
            first, last = pc.min_max(hits.event_date.filter(pa.array(~found))).as_py().values()
            dates = other.file.hit_dates
            shared = sorted(self.raw.columns & other.columns)
            if shared and dates and dates[0] <= last and first <= dates[1]:
                if not _hits_in(rows, shared, hits).identity.null_count:
                    shared = [name for name in shared if name in HIT_ID_COLUMNS]
                theirs = self.reader.lake.read(other.file, shared)
                keys = _keys(rows, shared, hits), _keys(theirs, shared, hits)
                found |= numbers(pc.is_in(*keys))
        return found


@dataclass(frozen=True)
class _Count(_Late):
    def run(self) -> dict[date, LateHits]:
        """Counts, by date, the late hits that no other file has, with their orders and revenue.

        Those follow the default rules, without the app's mappings and filters.
        """
        columns = {*FILTER_COLUMNS, *(name for column in _SALES for name in column.reads)}
        hits = _hits_before(self.reader, self.raw, self.before, columns)
        if hits.count:
            hits = hits.take(np.flatnonzero(~self._is_carried(self._rows(hits), hits)))
        event = self.reader.app.enrich.get("event")
        filters_off = event.default_filters_off if event else ()
        found = {}
        for day in pc.unique(hits.event_date).to_pylist():
            own = hits.take(np.flatnonzero(numbers(pc.equal(hits.event_date, day))))
            counted = own.take(counted_rows(own, np.zeros(own.count, bool), filters_off)[0])
            sums = {
                name: pc.sum(values).as_py() for name, values in filled(_SALES, counted).items()
            }
            found[day] = LateHits(hits=own.count, **sums)
        return found


@dataclass(frozen=True)
class _Copy(_Late):
    address: LoadAddress
    number: int

    def run(self) -> KeptFile | None:
        hits = _hits_before(self.reader, self.raw, self.before, ())
        if not hits.count:
            return None
        rows = self._rows(hits)
        is_wanted = pa.array(~self._is_carried(rows, hits))
        if not is_wanted.true_count:
            return None
        file = self.address.write_raw(rows.filter(is_wanted), KEPT_PART, self.number)
        hours = pc.unique(pc.floor_temporal(hits.wall_clock.filter(is_wanted), unit="hour"))
        return KeptFile(file, self.raw.columns, set(hours.to_pylist()))


def _hits_in(rows: pa.Table, columns: Sequence[str], like: Hits) -> Hits:
    held = [name for name in columns if name in rows.column_names]
    return Hits(rows.select(held), np.arange(rows.num_rows), like.origin)


def _keys(rows: pa.Table, columns: Sequence[str], like: Hits) -> pa.Array:
    """Gives each hit's identity, or all its values where it has none."""
    hits = _hits_in(rows, columns, like)
    if not hits.identity.null_count:
        return hits.identity
    values = (hits.text(name).fill_null("") for name in columns)
    return pc.coalesce(hits.identity, pc.binary_join_element_wise(*values, "\t"))
