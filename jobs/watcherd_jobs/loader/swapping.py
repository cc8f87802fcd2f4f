"""Swaps a date's stored deliveries for others that overlap them, such as its hours for its day.

The deliveries that make way stay in tb_raw as spare ones, with only their hits of other dates. To
every later table that is an ordinary resend, and it is part of the commit that adds the new rows.
"""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import pyarrow.compute as pc

from watcherd.contract.result import DeliveryStatus
from watcherd.contract.spec import Spec
from watcherd.feeds.covering import uncovered
from watcherd.feeds.period import Period
from watcherd.text.wording import counted, listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.stored import RAW, Record, Stored, is_kept, retagged
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.files import HIT_DATE, PERIOD
from watcherd_jobs.loader.judging import Load
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class Version:
    """Holds a period's record and its files in tb_raw, which the commit makes current."""

    record: Record
    files: Sequence[DataFile]


class Swaps:
    """Decides which stored periods make way for a run's deliveries, and which loads are spare."""

    def __init__(self, stored: Stored, spec: Spec, expired_rows: dict[str, int]) -> None:
        self._stored, self._spec, self._expired_rows = stored, spec, expired_rows
        self._wanted: dict[date, list[Period]] = defaultdict(list)
        for period in (one.period for one in spec.deliveries if one.period.key not in spec.spare):
            self._wanted[period.day].append(period)
        for periods in self._wanted.values():
            for one, other in combinations(periods, 2):
                if one.overlaps(other):
                    raise JobError(f"{one} and {other} overlap, so they cannot both be loaded.")
        self._in_full = self._stored_in_full({one.period.day for one in spec.deliveries})

    def judge(self, loads: Sequence[Load]) -> None:
        """Sets aside each swap that cannot be made whole. The loads must have been judged."""
        rereads = {load.period for load in loads if load.status == DeliveryStatus.LOADED}
        by_day = defaultdict(list)
        for load in loads:
            if load.displaces:
                by_day[load.delivery.period.day].append(load)
        for group in by_day.values():
            if verdict := self._objection(group, rereads):
                for load in group:
                    if load.status == DeliveryStatus.LOADED:
                        load.status, load.cause = verdict

    def assign_roles(self, loads: Sequence[Load]) -> None:
        """Marks the loads that are to be spare, and names the periods that the others displace."""
        for load in loads:
            period = load.delivery.period
            rivals = [one for one in self._in_full[period.day] if one != period]
            rivals = list(filter(period.overlaps, rivals))
            # Development reads production's raw rows, and cannot change them.
            is_outranked = any(f.in_production for f in self._stored.files([p.key for p in rivals]))
            load.is_spare = load.period in self._spec.spare or is_outranked
            load.displaces = () if load.is_spare else tuple(one.key for one in rivals)

    def leaving(self, sound: Sequence[Load]) -> set[str]:
        """Names the periods that are spare after the commit, of those that it writes.

        A stored period stays in full until its replacement loads, though the spec calls it spare.
        """
        displaced = {key for load in sound for key in load.displaces}
        return displaced | {
            load.period
            for load in sound
            if load.is_spare and load.delivery.period not in self._in_full[load.delivery.period.day]
        }

    def _stored_in_full(self, days: set[date]) -> dict[date, list[Period]]:
        """Finds, by date, the periods that the tables take that date's hits from.

        Retention may have dropped one from tb_raw and kept its events.
        """
        stored, event = self._stored, self._spec.app.enrich.get("event")
        events = stored.lake.table(event.table) if event and days else None
        in_raw, found = set(stored.periods()), {}
        for day in days:
            built = events.periods_on(day) if events else set()
            start = day.isoformat()
            own = sorted(key for key in in_raw | built if key.startswith(start))
            found[day] = [
                Period.from_key(key)
                for key in own
                if key not in in_raw or not stored.index[key].is_spare
            ]
        return found

    def _objection(self, group: list[Load], rereads: set[str]) -> tuple[DeliveryStatus, str] | None:
        """Says why a day's loads may not displace what is stored, and with which status."""
        rivals = sorted({key for load in group for key in load.displaces})
        old = f"the day's stored {_described([Period.from_key(key) for key in rivals])}"
        if unsound := [load for load in group if load.status != DeliveryStatus.LOADED]:
            is_held = all(load.status == DeliveryStatus.SHRUNK for load in unsound)
            status = DeliveryStatus.SHRUNK if is_held else DeliveryStatus.HELD_BACK
            return status, f"It replaces {old} only together with {unsound[0].delivery.period}."
        records = {key: self._stored.record(key) for key in rivals}
        if any(record is None and key not in rereads for key, record in records.items()):
            return DeliveryStatus.DAMAGED, (
                f"It cannot replace {old}, which retention has dropped from tb_raw and which could"
                " not be read again. The events that were built from that stay."
            )
        if any(load.period in self._spec.accepted for load in group):
            return None
        periods = [load.delivery.period for load in group]
        covered = [*periods, *map(Period.from_key, self._spec.empty_periods)]
        zone = ZoneInfo(self._spec.app.feed.timezone or "UTC")
        if gaps := [
            gap for key in rivals for gap in uncovered(Period.from_key(key), covered, zone)
        ]:
            hours = listed(sorted({f"{gap.hour:02}" for gap in gaps}))
            return DeliveryStatus.SHRUNK, (
                f"The {_described(periods)} of {periods[0].day} would replace {old}, and leave"
                f" gaps in these hours: {hours}."
            )
        rows = sum(load.rows + load.erased for load in group)
        old_rows = sum(
            record.delivered_rows if record else self._expired_rows.get(key, 0)
            for key, record in records.items()
        )
        if rows * 2 < old_rows:
            return DeliveryStatus.SHRUNK, (
                f"The {_described(periods)} of {periods[0].day} would replace {old} with"
                f" {counted(rows, 'row')}, under half of the {old_rows:,} that are there."
            )
        return None


def _described(periods: Sequence[Period]) -> str:
    return "daily file" if periods[0].hour is None else counted(len(periods), "period")


def as_spare(spark: "SparkSession", lake: Lake, versions: Sequence[Version]) -> list[Version]:
    """Writes each version again under a new load id, without the hits of its own date."""
    load_ids = {one.record.period: secrets.token_hex(6) for one in versions}
    files = [file for one in versions for file in one.files if file.table.endswith(RAW)]
    copy = partial(_other_dates, lake, load_ids)
    left = defaultdict(list)
    for file in filter(None, run_tasks(spark, copy, files, size=lambda file: file.size)):
        left[file.partition[PERIOD]].append(file)
    return [_spare(one.record, load_ids, left[one.record.period]) for one in versions]


def _other_dates(lake: Lake, load_ids: dict[str, str], file: DataFile) -> DataFile | None:
    period = file.partition[PERIOD]
    day = Period.from_key(period).day
    if file.hit_dates == (day, day):
        return None
    rows = lake.read(file)
    rows = rows.filter(pc.not_equal(rows[HIT_DATE], day))
    tag = retagged(file, load_ids[period])
    return lake.write(file.table, file.partition, rows, tag=tag) if rows.num_rows else None


def _spare(old: Record, load_ids: dict[str, str], files: list[DataFile]) -> Version:
    rows, kept = sum(f.rows for f in files), sum(f.rows for f in files if is_kept(f))
    own_day = Period.from_key(old.period).day
    changes = {
        "load_id": load_ids[old.period],
        "is_spare": True,
        "rows": rows,
        "kept": kept,
        "unused": old.unused + (old.rows - old.kept) - (rows - kept),
        "hours": {day: hours for day, hours in old.hours.items() if day != own_day},
    }
    return Version(old.model_copy(update=changes), files)
