"""Brings rows with the same key to one task: Arrow rows with no Spark SQL, or else a frame's.

If each task sent a piece to each bucket, the pieces would grow with the square of the rows. So a
task sends at most FAN_OUT pieces, each for a span of buckets. Each span has a task for each of its
buckets, and those tasks split what they get again, until every span is one bucket. Every task thus
holds about one bucket's worth of rows, and two rounds reach 1,024 buckets.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from watcherd_jobs.dictionaries import trimmed

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame, SparkSession

FAN_OUT = 32  # a round costs a task about as much as a hundred pieces do

Item = TypeVar("Item")
Bucket = tuple[int, dict[str, pa.Table]]  # its number, and its rows by kind
# The bucket whose task gets the piece, then the span that its rows are for, their kind and bytes.
Piece = tuple[int, tuple[range, str, bytes]]

_BUCKET = "_bucket"


class Parcel(NamedTuple):
    """Holds rows of some kind, and the bucket that each is for."""

    kind: str
    rows: pa.Table
    buckets: npt.NDArray[np.int64]


def shuffled(
    spark: "SparkSession",
    items: Mapping[range, Sequence[Item]],
    parcel_of: Callable[[Item], Parcel],
) -> "RDD[Bucket]":
    """Makes each item's parcel in a task, and gathers each bucket's rows in another.

    `items` are listed under the buckets that their rows are for. A bucket with no row is left out.
    """
    rounds = next(n for n in count(1) if all(len(span) <= FAN_OUT**n for span in items))
    tasks = {bucket: task for task, bucket in enumerate(chain(*items))}

    def send(sender: tuple[range, int, Item]) -> Iterator[Piece]:
        span, turn, item = sender
        kind, rows, buckets = parcel_of(item)
        rows = rows.append_column(_BUCKET, pa.array(buckets, pa.int32()))
        return _pieces(kind, rows, span, turn, rounds)

    def delivered(pieces: "RDD[Piece]") -> "RDD[Piece]":
        return pieces.partitionBy(len(tasks), lambda bucket: tasks[bucket])

    senders = [(span, turn, item) for span, own in items.items() for turn, item in enumerate(own)]
    pieces = delivered(spark.sparkContext.parallelize(senders, len(senders)).flatMap(send))
    for left in reversed(range(1, rounds)):
        pieces = delivered(pieces.mapPartitions(partial(_passed_on, left)))
    return pieces.mapPartitions(_buckets)


def by_kind(tables: Iterable[tuple[str, pa.Table]]) -> dict[str, pa.Table]:
    """Joins the tables of each kind."""
    kinds = defaultdict(list)
    for kind, rows in tables:
        kinds[kind].append(rows)
    return {kind: joined(own) for kind, own in kinds.items()}


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """Joins tables by their columns' names. Sums may be of a wider type than their parts."""
    return pa.concat_tables(tables, promote_options="permissive")


def spans_of(buckets: range, parts: int) -> list[range]:
    """Cuts the buckets into spans of nearly equal length."""
    edges = (len(buckets) * part // parts for part in range(parts + 1))
    return [buckets[start:stop] for start, stop in pairwise(edges)]


def _pieces(kind: str, rows: pa.Table, span: range, turn: int, rounds: int) -> Iterator[Piece]:
    """Cuts a span into shorter ones, and yields a piece with the rows of each.

    It makes the fewest cuts that, repeated for `rounds`, end in single buckets. `turn` picks the
    task within each shorter span. It differs between senders, so those tasks get equal shares.
    """
    spans = spans_of(span, next(n for n in count(1) if n**rounds >= len(span)))
    buckets = rows[_BUCKET].to_numpy()
    order = np.argsort(buckets, kind="stable")
    rows, buckets = rows.take(order), buckets[order]
    for own in spans:
        start, end = np.searchsorted(buckets, (own.start, own.stop))
        if end > start:
            yield own[turn % len(own)], (own, kind, packed(rows[start:end]))


def _received(pieces: Iterable[Piece]) -> Iterator[tuple[int, range, dict[str, pa.Table]]]:
    tables = defaultdict(list)
    for bucket, (span, kind, content) in pieces:
        tables[bucket, span].append((kind, unpacked(content)))
    for (bucket, span), own in tables.items():
        yield bucket, span, by_kind(own)


def _passed_on(rounds: int, pieces: Iterable[Piece]) -> Iterator[Piece]:
    for bucket, span, kinds in _received(pieces):
        for kind, rows in kinds.items():
            yield from _pieces(kind, rows, span, bucket, rounds)


def _buckets(pieces: Iterable[Piece]) -> Iterator[Bucket]:
    for bucket, _, kinds in _received(pieces):
        yield bucket, {kind: rows.drop_columns(_BUCKET) for kind, rows in kinds.items()}


def dealt_out(frame: "DataFrame", column: str, tasks: int) -> "DataFrame":
    """Sends each row to the task whose number is the column's value, modulo `tasks`.

    Before 4.1, Spark places rows only by a key's hash, which would leave some tasks with nothing.
    So each task gets a key that hashes to it. Were the hash to change, only that balance would go.
    """
    from pyspark.sql.functions import expr

    keys: dict[int, int] = {}
    numbers = count()
    while len(keys) < tasks:
        key = next(numbers)
        keys.setdefault(_sparks_hash(key) % tasks, key)
    in_order = ", ".join(str(keys[task]) for task in range(tasks))
    return frame.repartition(tasks, expr(f"array({in_order})[{column} % {tasks}]"))


def _sparks_hash(number: int) -> int:
    """Returns what Spark SQL's hash() gives for an int: 32-bit MurmurHash3, with the seed 42."""
    mask = 0xFFFFFFFF

    def rotated(value: int, bits: int) -> int:
        return (value << bits | value >> 32 - bits) & mask

    block = rotated(number * 0xCC9E2D51 & mask, 15) * 0x1B873593 & mask
    value = (rotated(42 ^ block, 13) * 5 + 0xE6546B64 & mask) ^ 4
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        value = (value ^ value >> shift) * factor & mask
    return value - (value >> 31 << 32)


def packed(rows: pa.Table) -> bytes:
    """Serialises rows. Unlike pickle, it leaves out the rest of a table that they slice.

    Only a short dictionary keeps values of the other rows.
    """
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_table(trimmed(rows))
    return bytes(sink.getvalue())


def unpacked(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()
