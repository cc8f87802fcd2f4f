"""Finds the hits that two deliveries carry. The later manifest wins, then the later period.

A hit has one time, so only deliveries with hits in the same hour are compared.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.enrich.builtin.hits import HIT_ID_COLUMNS, TIME_COLUMNS
from watcherd_jobs.enrich.builtin.values import COUNT, Numbers, buckets_of, numbers, split_by, whole
from watcherd_jobs.enrich.shuffling import Bucket, Parcel, shuffled
from watcherd_jobs.enrich.sources import RawFile, Reader, raw_files
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.loader.stored import Record, Stored

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_ROWS_PER_TASK = 1_000_000
_FIRST_DAY = date(1970, 1, 1)

Winners = dict[str, set[str]]  # by period: those that took hits from it


@dataclass
class Duplicates:
    periods: set[str]  # to rebuild: the changed ones, and those whose losses they change
    winners: Winners = field(default_factory=lambda: defaultdict(set))
    lost: dict[str, bytes] = field(default_factory=dict)  # by raw file: a bit for each row


def find_duplicates(
    spark: "SparkSession", reader: Reader, lineage: Lineage, changed: Collection[str]
) -> Duplicates:
    found, stored = Duplicates(set(changed)), lineage.stored
    found.periods |= {p for p, winners in lineage.winners.items() if winners.intersection(changed)}
    compared = _contested_hours(stored, found.periods)
    _compare(spark, reader, stored, compared, found)
    if losers := {p for p, w in found.winners.items() if w.intersection(changed)} - found.periods:
        found.periods |= losers
        further = _contested_hours(stored, losers)
        _compare(spark, reader, stored, {h: further[h] for h in further.keys() - compared}, found)
    return found


def is_lost(bits: bytes | None, rows: int) -> Numbers:
    if bits is None:
        return np.zeros(rows, bool)
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=rows).astype(bool)


def _hours(record: Record) -> set[int]:
    """Wall-clock hours since 1970."""
    days = record.hours.items()
    return {(day - _FIRST_DAY).days * 24 + hour for day, hours in days for hour in hours}


def _contested_hours(stored: Stored, periods: Collection[str]) -> dict[int, set[str]]:
    """Those of the periods' hours in which several deliveries have hits, with these deliveries."""
    records = list(filter(None, map(stored.record, periods)))
    own_hours = {hour for record in records for hour in _hours(record)}
    rivals = stored.periods_with_hits_on({day for record in records for day in record.dates})
    carriers: dict[int, set[str]] = defaultdict(set)
    for rival in filter(None, map(stored.record, rivals)):
        for hour in _hours(rival) & own_hours:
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
    rows = sum(raw.file.rows for raw in files)
    buckets, hours = 1 + rows // _ROWS_PER_TASK, list(contested)

    def parcels_of(share: list[tuple[int, RawFile]]) -> Iterator[Parcel]:
        for index, raw in share:
            keys = _identities(reader, raw, hours, index, ranks[raw.record.period])
            for bucket, own in split_by(keys, buckets_of(keys["identity"], buckets)).items():
                yield bucket, "hits", own

    tasks = min(len(files), max(buckets, spark.sparkContext.defaultParallelism))
    numbered = list(enumerate(files))
    shares = [numbered[task::tasks] for task in range(tasks)]
    losses = shuffled(spark, shares, parcels_of, buckets).flatMap(_losses).collect()
    for index, lost_rows, winners in losses:
        raw = files[index]
        marks = is_lost(found.lost.get(raw.file.path), raw.file.rows)
        marks[lost_rows] = True
        found.lost[raw.file.path] = np.packbits(marks).tobytes()
        found.winners[raw.record.period] |= {records[rank].period for rank in winners}


def _precedence(record: Record) -> tuple[float, str]:
    return record.sent_at.timestamp(), record.period


def _identities(reader: Reader, raw: RawFile, hours: list[int], index: int, rank: int) -> pa.Table:
    hits = reader.hits(raw, (*HIT_ID_COLUMNS, *TIME_COLUMNS))
    rows = np.flatnonzero(np.isin(numbers(hits.wall_clock.cast(COUNT)) // 3600, hours))
    columns = {
        "identity": hits.take(rows).identity,
        "rank": np.full(len(rows), rank, np.int32),
        "file": np.full(len(rows), index, np.int32),
        "row": rows.astype(np.int32),
    }
    return pa.table(columns).filter(columns["identity"].is_valid())


def _losses(bucket: Bucket) -> Iterator[tuple[int, Numbers, list[int]]]:
    """A file, its rows that another delivery wins, and the ranks of the winners."""
    hits = bucket[1]["hits"]
    identities = numbers(whole(hits["identity"]).dictionary_encode().indices)
    ranks = numbers(hits["rank"])
    best = np.zeros(len(hits), np.int32)
    np.maximum.at(best, identities, ranks)
    lost = hits.append_column("winner", pa.array(best[identities])).filter(ranks < best[identities])
    for index, own in split_by(lost, numbers(lost["file"])).items():
        yield index, numbers(own["row"]), pc.unique(own["winner"]).to_pylist()
