"""Keeps a visit whole when `visit_start_time_gmt` is added to the feed or removed during it.

A session id holds the visit's start. So a hit whose delivery lacks that column borrows the start
from its visit's hits in the deliveries that have it. Where there is none, nothing changes.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.building.sources import RawFile, Reader, raw_files
from watcherd_jobs.enrich.event.overlaps import compared_by_key, hours_of, rows_in_hours
from watcherd_jobs.hits.filters import FILTER_COLUMNS, counted_rows
from watcherd_jobs.hits.hits import TIME_COLUMNS, VISIT_COLUMNS, VISIT_START
from watcherd_jobs.hits.stored import Record, Stored, own_path
from watcherd_jobs.hits.values import (
    COUNT,
    TEXT,
    numbers,
    split_by,
    spread,
    whole,
)
from watcherd_jobs.spark.shuffle import Bucket, packed, unpacked

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_REACH = 13  # hours: Adobe ends a visit after twelve, and the clocks may change meanwhile
_IDLE = 30 * 60  # seconds without a hit that end a visit

Borrowed = list[bytes]  # packed tables of one raw file's `row` and `start`


class VisitStarts:
    """Finds the visit starts that hits must borrow from other deliveries.

    It works on the driver, and has hits read only near a change of the feed's columns.
    """

    def __init__(self, spark: "SparkSession", reader: Reader, stored: Stored) -> None:
        self._spark, self._reader, self._stored = spark, reader, stored
        self._searched: set[str] = set()
        self.borrowed: dict[str, Borrowed] = defaultdict(list)  # by raw file
        self.lenders: dict[str, set[str]] = defaultdict(set)  # by period: those it depends on

    def find_near(self, periods: Collection[str]) -> None:
        """Fills `borrowed` and `lenders` for deliveries that may share a visit with `periods`."""
        if periods and self._has_both_kinds:
            self._search(self._near(self._records(periods)))

    def find(self, periods: Collection[str]) -> None:
        """Fills `borrowed` and `lenders` for the periods."""
        if periods and self._has_both_kinds:
            self._search(self._records(periods))

    @cached_property
    def _has_both_kinds(self) -> bool:
        """Says whether some stored deliveries have the visit's start and others lack it.

        It reads only the few stored headers, so a steady feed never reads its neighbours' records.
        """
        if VISIT_START not in self._stored.feed_columns:
            return False
        lake, folder = self._stored.lake, own_path(self._stored.prefix, "headers")
        return any(
            VISIT_START.encode() not in header.split(b"\t")
            for home in filter(None, (lake, lake.production))
            for info in home.listing(folder)
            if (header := home.read_bytes(f"{folder}/{info.base_name}"))
        )

    def _records(self, periods: Collection[str]) -> list[Record]:
        return list(filter(None, map(self._stored.record, periods)))

    def _near(self, records: Collection[Record]) -> list[Record]:
        hours = _around(records)
        days = {day + timedelta(days=n) for r in records for day in r.dates for n in (-1, 0, 1)}
        on_days = self._records(self._stored.periods_with_hits_on(days))
        return [record for record in on_days if hours_of(record) & hours]

    def _has_start(self, record: Record) -> set[bool]:
        """Says whether a delivery has the visit's start, as a set of answers.

        The set has both where the delivery's own hits and its kept late hits differ.
        """
        headers = [self._stored.columns(record), *([record.kept_columns] if record.kept else [])]
        return {VISIT_START in columns for columns in headers}

    def _search(self, records: Collection[Record]) -> None:
        new = [record for record in records if record.period not in self._searched]
        self._searched.update(record.period for record in new)
        lacking = [record for record in new if False in self._has_start(record)]
        lent_hours = _around([r for r in self._near(lacking) if True in self._has_start(r)])
        borrowers = {r.period: r for r in lacking if hours_of(r) & lent_hours}
        if not borrowers:
            return
        hours = _around(borrowers.values()) & lent_hours
        near = [r.period for r in self._near(borrowers.values()) if hours_of(r) & hours]
        files = raw_files(self._stored, near)
        periods = [raw.record.period for raw in files]
        rows_of = _Steps(self._reader, sorted(hours))
        for index, others, starts in compared_by_key(self._spark, files, rows_of, _borrow):
            if periods[index] in borrowers:
                self.borrowed[files[index].file.path].append(starts)
                self.lenders[periods[index]] |= {periods[n] for n in others} - {periods[index]}


def borrowed_starts(borrowed: Borrowed, rows: int) -> pa.Array:
    """Gives a raw file's column of starts, null where a hit has borrowed none."""
    found = pa.concat_tables(map(unpacked, borrowed))
    return spread(found["start"], numbers(found["row"]), rows)


def _around(records: Collection[Record]) -> set[int]:
    own = set().union(*map(hours_of, records))
    return {hour + step for hour in own for step in range(-_REACH, _REACH + 1)}


@dataclass(frozen=True)
class _Steps:
    """Reads a file's counted hits in some hours, each as a step of its numbered visit."""

    reader: Reader
    hours: list[int]

    def __call__(self, raw: RawFile) -> pa.Table:
        columns = (*FILTER_COLUMNS, *VISIT_COLUMNS, *TIME_COLUMNS, "visit_page_num")
        hits = self.reader.hits(raw, columns)
        turned_off = self.reader.app.enrich["event"].default_filters_off
        counted, _ = counted_rows(hits, np.zeros(hits.count, bool), turned_off)
        rows = np.intersect1d(counted, rows_in_hours(hits, self.hours))
        hits = hits.take(rows)
        # With no zone, only the wall clock is common to deliveries with other time columns.
        clock = hits.wall_clock.cast(COUNT)
        time = pc.coalesce(hits.seconds, clock) if hits.origin.timezone else clock
        elapsed = pc.subtract(hits.seconds, hits.epoch(VISIT_START))
        steps = {
            "key": hits.numbered_visit,
            "row": rows.astype(np.int32),
            "time": time,
            "page": hits.integers("visit_page_num").fill_null(0),
            "lacks": np.full(len(rows), VISIT_START not in raw.columns),
            "start": hits.text(VISIT_START).cast(TEXT),
            "began": pc.subtract(time, elapsed),
        }
        return pa.table(steps)


def _borrow(bucket: Bucket) -> Iterator[tuple[int, list[int], bytes]]:
    """Works out the visit starts that the hits in one bucket borrow.

    For each file with hits that lack a start, it yields the file's index, the indexes of the files
    that share its visits, and its rows' borrowed starts.
    """
    hits = bucket[1]["hits"]
    visits = numbers(whole(hits["key"]).dictionary_encode().indices)
    lacks = numbers(hits["lacks"])
    is_mixed = np.isin(visits, visits[lacks]) & np.isin(visits, visits[~lacks])
    hits = hits.append_column("visit", pa.array(visits)).filter(is_mixed)
    if not len(hits):
        return
    hits = hits.sort_by(
        [(name, "ascending") for name in ("visit", "time", "page", "lacks", "start")]
    )
    visits, files = numbers(hits["visit"]), numbers(hits["file"])
    found = pa.table(
        {
            "visit": visits,
            "file": files,
            "row": hits["row"],
            "start": hits["start"].take(_lending_rows(hits)),
        }
    ).filter(hits["lacks"])
    for index, own in split_by(found, numbers(found["file"])).items():
        others = np.unique(files[np.isin(visits, numbers(own["visit"]))]).tolist()
        yield index, others, packed(own.select(["row", "start"]).drop_null())


def _lending_rows(hits: pa.Table) -> pa.Array:
    """Gives, for hits in order, the nearest hit of the same visit that has a start, or null.

    Adobe can reuse a visit's number, so an equal number is not enough. A hit is of the visit that
    had begun and was still to have a hit, or else of the one that it follows without a break.
    """
    visit, time, page, lacks = (numbers(hits[name]) for name in ("visit", "time", "page", "lacks"))
    places, last = np.arange(len(hits)), len(hits) - 1
    before = np.maximum.accumulate(np.where(lacks, 0, places))
    after = np.minimum.accumulate(np.where(lacks, last, places)[::-1])[::-1]

    pause, jump = np.diff(time), np.diff(page)
    is_copy = (pause == 0) & (jump == 0)
    # Each hit that is filtered or not yet delivered may have kept the visit alive.
    is_alive = (page[1:] != 1) & (pause <= _IDLE * np.maximum(jump, 1))
    follows = (np.diff(visit) == 0) & (is_copy | is_alive | ((jump == 1) & (page[:-1] > 0)))
    stretch = np.concatenate([[0], np.cumsum(~follows)])

    began = whole(hits["began"]).take(after)
    had_begun = np.where(
        numbers(began.is_valid()), numbers(began.fill_null(0)) <= time, stretch[after] == stretch
    )
    is_within = ~lacks[after] & (visit[after] == visit) & had_begun
    goes_on = ~lacks[before] & (stretch[before] == stretch)
    return pa.array(np.where(is_within, after, before), mask=~(is_within | goes_on))
