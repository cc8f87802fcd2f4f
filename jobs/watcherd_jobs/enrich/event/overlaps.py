"""Compares the hits of several deliveries: the hours that they cover, and rows with one key."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from watcherd_jobs.building.sources import RawFile
from watcherd_jobs.hits.hits import Hits
from watcherd_jobs.hits.stored import Record
from watcherd_jobs.hits.values import COUNT, Numbers, buckets_of, numbers, split_by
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

    def parcels_of(share: list[tuple[int, RawFile]]) -> Iterator[Parcel]:
        for index, raw in share:
            rows = rows_of(raw)
            rows = rows.filter(rows["key"].is_valid())
            rows = rows.append_column("file", pa.array(np.full(len(rows), index, np.int32)))
            for bucket, own in split_by(rows, buckets_of(rows["key"], buckets)).items():
                yield bucket, "hits", own

    tasks = min(len(files), max(buckets, spark.sparkContext.defaultParallelism))
    numbered = list(enumerate(files))
    shares = [numbered[task::tasks] for task in range(tasks)]
    return shuffled(spark, shares, parcels_of, buckets).flatMap(compare).collect()
