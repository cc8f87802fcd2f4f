"""Finds the hits that two deliveries carry. The later manifest wins, then the later period.

A hit has one time, so only deliveries with hits in the same hour are compared. Two deliveries
whose id columns differ are compared by the columns that both have. Events that can no longer be
rebuilt always win, whichever manifest is later.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.building.sources import RawFile, Reader, raw_files
from watcherd_jobs.enrich.event.overlaps import compared_by_key, hours_of, rows_in_hours
from watcherd_jobs.hits.columns.declaring import filled, schema_of
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.hits import HIT_ID_COLUMNS, TIME_COLUMNS, Hits
from watcherd_jobs.hits.stored import Record, Stored
from watcherd_jobs.hits.values import TEXT, Numbers, numbers, split_by, whole, without
from watcherd_jobs.lake import DataFile
from watcherd_jobs.lake.files import date_of
from watcherd_jobs.spark.shuffle import Bucket
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# These tell apart the hits of one second that have no id.
_CONTENT = ("post_pagename", "post_page_url", "post_event_list", "post_product_list")
_COMPARED = frozenset((*HIT_ID_COLUMNS, *TIME_COLUMNS, *_CONTENT))
# These find a hit in tb_event, among the events of its date.
_EVENT_KEY = [c for c in EVENT_COLUMNS if c.name in ("hit_id", "event_hour", "visit_page_number")]

Shape = frozenset[str]  # those of the compared columns that a delivery has
Winners = dict[str, set[str]]  # by period: those that took hits from it


@dataclass
class Duplicates:
    periods: set[str]  # to rebuild: the changed ones, and those whose losses they change
    winners: Winners = field(default_factory=lambda: defaultdict(set))
    lost: dict[str, bytes] = field(default_factory=dict)  # by raw file: a bit for each row
    frozen_winners: Winners = field(default_factory=lambda: defaultdict(set))

    def mark_lost(self, raw: RawFile, rows: Numbers) -> None:
        marks = is_lost(self.lost.get(raw.file.path), raw.file.rows)
        marks[rows] = True
        self.lost[raw.file.path] = np.packbits(marks).tobytes()


def find_duplicates(
    spark: "SparkSession",
    reader: Reader,
    stored: Stored,
    changed: Collection[str],
    rebuilt: set[str],
) -> Duplicates:
    """Finds the hits that lose to a copy in another delivery, and the periods to rebuild.

    `rebuilt` has the changed periods, and those that are already known to depend on them.
    """
    found = Duplicates(set(rebuilt))
    compared = _contested_hours(stored, found.periods)
    _compare(spark, reader, stored, compared, found)
    if losers := {p for p, w in found.winners.items() if w.intersection(changed)} - found.periods:
        found.periods |= losers
        further = _contested_hours(stored, losers)
        _compare(spark, reader, stored, {h: further[h] for h in further.keys() - compared}, found)
    return found


def find_in_frozen(
    spark: "SparkSession",
    reader: Reader,
    files: Sequence[RawFile],
    events: Sequence[DataFile],
    found: Duplicates,
) -> None:
    """Adds to `found` the hits of `files` that are already in `events`, which stay as they are.

    History may bring a second copy of a hit long after retention has dropped the first from tb_raw.
    """
    by_date = defaultdict(list)
    for file in events:
        by_date[date_of(file)].append(file)
    pairs = [
        (raw, rivals)
        for raw in files
        if (rivals := [file for day in raw.record.dates for file in by_date[day]])
    ]
    results = run_tasks(
        spark, partial(_rows_in_events, reader), pairs, size=lambda p: p[0].file.size
    )
    for (raw, _), losses in zip(pairs, results, strict=True):
        for winner, rows in losses:
            found.mark_lost(raw, rows)
            found.frozen_winners[raw.record.period].add(winner)


def _rows_in_events(
    reader: Reader, pair: tuple[RawFile, list[DataFile]]
) -> list[tuple[str, Numbers]]:
    """Lists the slices that have hits of a raw file: each one's period, and those raw rows."""
    raw, events = pair
    hits = reader.hits(raw, {name for column in _EVENT_KEY for name in column.reads})
    keys, losses = _event_keys(pa.table(filled(_EVENT_KEY, hits))), []
    for file in events:
        rows = np.flatnonzero(numbers(pc.equal(hits.event_date, date_of(file))))
        if len(rows):
            theirs = _event_keys(reader.lake.read(file, schema_of(_EVENT_KEY))).drop_null()
            if len(lost := rows[numbers(pc.is_in(keys.take(rows), theirs))]):
                losses.append((file.period, lost))
    return losses


def _event_keys(events: pa.Table) -> pa.Array:
    """Gives each event's key, which is null where it has no `hit_id`."""
    parts = (whole(events[column.name]).cast(TEXT) for column in _EVENT_KEY)
    keys = pc.binary_join_element_wise(*parts, "\t", null_handling="replace")
    return without(keys, whole(events["hit_id"]).is_null())


def is_lost(bits: bytes | None, rows: int) -> Numbers:
    if bits is None:
        return np.zeros(rows, bool)
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=rows).astype(bool)


def _contested_hours(stored: Stored, periods: Collection[str]) -> dict[int, set[str]]:
    """Maps each of the periods' hours in which several deliveries have hits to those deliveries."""
    records = list(filter(None, map(stored.record, periods)))
    own_hours = {hour for record in records for hour in hours_of(record)}
    rivals = stored.periods_with_hits_on({day for record in records for day in record.dates})
    carriers: dict[int, set[str]] = defaultdict(set)
    for rival in filter(None, map(stored.record, rivals)):
        for hour in hours_of(rival) & own_hours:
            carriers[hour].add(rival.period)
    return {hour: periods for hour, periods in carriers.items() if len(periods) > 1}


def _compare(
    spark: "SparkSession",
    reader: Reader,
    stored: Stored,
    contested: dict[int, set[str]],
    found: Duplicates,
) -> None:
    if not contested:
        return
    files = raw_files(stored, set().union(*contested.values()))
    records = sorted({f.record.period: f.record for f in files}.values(), key=_precedence)
    ranks = {record.period: rank for rank, record in enumerate(records)}
    shapes, hours = list({raw.columns & _COMPARED for raw in files}), list(contested)

    def keys_of(raw: RawFile) -> pa.Table:
        return _keys(reader, raw, hours, shapes, ranks[raw.record.period])

    for index, lost_rows, winners in compared_by_key(spark, files, keys_of, _losses):
        raw = files[index]
        found.mark_lost(raw, lost_rows)
        found.winners[raw.record.period] |= {records[rank].period for rank in winners}


def _precedence(record: Record) -> tuple[float, str]:
    return record.sent_at.timestamp(), record.period


def _keys(
    reader: Reader, raw: RawFile, hours: list[int], shapes: list[Shape], rank: int
) -> pa.Table:
    """Returns the keys by which a raw file's hits in `hours` are matched with other deliveries'.

    Each hit has a row keyed by its identity, and one more for each of `shapes` that has other id
    columns. A row is on a `side` of its key, and can lose only to rows on its `rival` side.
    """
    own = raw.columns & _COMPARED
    others = [shape for shape in shapes if not (shape ^ own).isdisjoint(HIT_ID_COLUMNS)]
    hits = reader.hits(raw, own if others else (*HIT_ID_COLUMNS, *TIME_COLUMNS))
    rows = rows_in_hours(hits, hours)
    hits = hits.take(rows)

    def keyed(keys: pa.Array, side: int, rival: int) -> pa.Table:
        same = {"rank": np.int32(rank), "side": np.int8(side), "rival": np.int8(rival)}
        columns = {name: np.full(len(rows), value) for name, value in same.items()}
        return pa.table({"key": keys, "row": rows.astype(np.int32)} | columns)

    tables = [keyed(hits.identity, 0, 0)]
    for shape in others:
        pair = sorted(map(shapes.index, (own, shape)))
        side = pair.index(shapes.index(own))
        keys = pc.binary_join_element_wise(str(pair), _shared_identity(hits, own & shape), "")
        tables.append(keyed(keys, side, 1 - side))
    return pa.concat_tables(tables)


def _shared_identity(hits: Hits, shared: Shape) -> pa.Array:
    """Builds a key for each hit from only the columns that two deliveries share.

    There are fewer ids than usual, so the hit's time is part of the key, and so is its content
    where it has no id.
    """
    has_no_id = hits.only(shared).hit_id.is_null()
    parts = [hits.text(column) for column in sorted(shared.difference(_CONTENT))]
    parts += [without(hits.text(c), pc.invert(has_no_id)) for c in _CONTENT if c in shared]
    if not parts:
        return pa.nulls(hits.count, pa.string())
    identity = pc.binary_join_element_wise(*parts, "\t", null_handling="replace")
    return without(identity, has_no_id) if shared.isdisjoint(TIME_COLUMNS) else identity


def _losses(bucket: Bucket) -> Iterator[tuple[int, Numbers, list[int]]]:
    """Yields a file's index, its rows that lose to another delivery, and the winners' ranks."""
    hits = bucket[1]["hits"]
    keys = numbers(whole(hits["key"]).dictionary_encode().indices)
    ranks = numbers(hits["rank"])
    best = np.zeros(2 * len(hits), np.int32)
    np.maximum.at(best, 2 * keys + numbers(hits["side"]), ranks)
    rivals = best[2 * keys + numbers(hits["rival"])]
    lost = hits.append_column("winner", pa.array(rivals)).filter(ranks < rivals)
    for index, own in split_by(lost, numbers(lost["file"])).items():
        yield index, numbers(own["row"]), pc.unique(own["winner"]).to_pylist()
