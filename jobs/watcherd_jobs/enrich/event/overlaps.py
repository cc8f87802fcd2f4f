"""Compares the hits of several deliveries: the hours that they cover, and rows with one key."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from itertools import starmap
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from watcherd_jobs.building.sources import RawFile
from watcherd_jobs.hits.hits import Hits
from watcherd_jobs.hits.stored import Record
from watcherd_jobs.hits.values import COUNT, Numbers, buckets_of, numbers
from watcherd_jobs.spark.shuffle import Bucket, Parcel, shuffled

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Outcome = TypeVar("Outcome")

_ROWS_PER_TASK = 1_000_000
_FIRST_DAY = date(1970, 1, 1)


def hours_of(record: Record) -> set[int]:
    """Gives the hours in which a delivery has hits, as wall-clock hours since 1970."""
    days = record.hours.items()
    return {(day - _FIRST_DAY).days * 24 + hour for day, hours in days for hour in hours}


def rows_in_hours(hits: Hits, hours: Sequence[int]) -> Numbers:
    return np.flatnonzero(np.isin(numbers(hits.wall_clock.cast(COUNT)) // 3600, hours))


def compared_by_key(
    spark: "SparkSession",
    files: Sequence[RawFile],
    rows_of: Callable[[RawFile], pa.Table],
    compare: Callable[[Bucket], Iterable[Outcome]],
) -> list[Outcome]:
    """Brings the files' rows with an equal `key` to one call of `compare`, as its `hits`.

    Each row gains `file`, its file's index. A row with no key is left out.
    """
    buckets = 1 + sum(raw.file.rows for raw in files) // _ROWS_PER_TASK

    def keyed_rows(index: int, raw: RawFile) -> pa.Table:
        rows = rows_of(raw)
        rows = rows.filter(rows["key"].is_valid())
        return rows.append_column("file", pa.array(np.full(len(rows), index, np.int32)))

    def parcel_of(share: list[tuple[int, RawFile]]) -> Parcel:
        rows = pa.concat_tables(starmap(keyed_rows, share))
        return Parcel("hits", rows, buckets_of(rows["key"], buckets))

    tasks = min(len(files), max(buckets, spark.sparkContext.defaultParallelism))
    numbered = list(enumerate(files))
    shares = [numbered[task::tasks] for task in range(tasks)]
    return shuffled(spark, {range(buckets): shares}, parcel_of).flatMap(compare).collect()
