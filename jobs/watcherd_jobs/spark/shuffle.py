"""Brings Arrow rows with the same key to one task, with no Spark SQL to warm up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import SparkSession

Item = TypeVar("Item")
# Rows of some kind, on their way to the bucket of that number.
Parcel = tuple[int, str, pa.Table]
Bucket = tuple[int, dict[str, pa.Table]]


def shuffled(
    spark: "SparkSession",
    items: Sequence[Item],
    parcels_of: Callable[[Item], Iterable[Parcel]],
    buckets: int,
) -> "RDD[Bucket]":
    """Splits each item into parcels in one task, then gathers each bucket's parcels in another."""

    def send(item: Item) -> Iterator[tuple[int, tuple[str, bytes]]]:
        return ((bucket, (kind, packed(rows))) for bucket, kind, rows in parcels_of(item))

    def receive(sent: Iterable[tuple[int, tuple[str, bytes]]]) -> Iterator[Bucket]:
        return gathered((bucket, kind, unpacked(content)) for bucket, (kind, content) in sent)

    sending = spark.sparkContext.parallelize(items, len(items)).flatMap(send)
    return sending.partitionBy(buckets, int).mapPartitions(receive)


def gathered(parcels: Iterable[Parcel]) -> Iterator[Bucket]:
    tables: dict[int, dict[str, list[pa.Table]]] = defaultdict(lambda: defaultdict(list))
    for bucket, kind, rows in parcels:
        tables[bucket][kind].append(rows)
    for bucket, kinds in tables.items():
        yield bucket, {kind: pa.concat_tables(parts) for kind, parts in kinds.items()}


def packed(rows: pa.Table) -> bytes:
    """Serialises rows. Unlike pickle, it leaves out the rest of a table that they slice."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())


def unpacked(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()
