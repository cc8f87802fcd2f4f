"""Sends narrow rows through the user's Spark SQL, and hands the results to the writing tasks."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from watcherd_jobs.building.bundles import BUNDLE_IDS, PART, ROW, bundled, unbundled
from watcherd_jobs.building.output import NO_COLUMNS, Written
from watcherd_jobs.dictionaries import encoded_schema, is_encoded
from watcherd_jobs.expressions import Inputs, RowFilter
from watcherd_jobs.hits.values import Numbers, numbers, split_by
from watcherd_jobs.spark.shuffle import dealt_out
from watcherd_jobs.spark.tasks import Progress, run_tasks

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from watcherd_jobs.expressions import ExpressionPlan

# A task holds the narrow results of this many rows, and the wide rows of one part.
_ROWS_PER_TASK = 500_000
WIDE_ROWS = 100_000

Item = TypeVar("Item")


@dataclass(frozen=True)
class Mapped:
    """The rows of a part that the user's filters and joins leave, with their mapped columns."""

    rows: Numbers  # positions in the part's narrow rows, repeated where a join multiplies
    columns: pa.Table  # their text may be encoded
    earlier: "Mapped | None" = None  # where a part is written in pieces, the rows before these

    def piece(self, start: int, count: int) -> "Mapped":
        earlier = Mapped(self.rows[:start], self.columns.slice(0, start))
        return Mapped(self.rows[start : start + count], self.columns.slice(start, count), earlier)


class Part(Protocol):
    """A share of a table's rows that is small enough for one task."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int: ...

    def narrow(self, inputs: Inputs) -> pa.Table: ...

    def write(self, mapped: Mapped | None) -> Written: ...


def build(
    spark: "SparkSession", parts: Sequence[Part], plan: "ExpressionPlan | None", progress: Progress
) -> tuple[list[Written], pa.Schema]:
    """Writes the parts in tasks. Returns what each wrote, and the types of the mapped columns."""
    if plan is None:
        return _run(spark, parts, None, progress), NO_COLUMNS
    from watcherd_jobs.spark.arrow import streamed

    inputs, row_filter, strands = plan.inputs, plan.row_filter, plan.strands()
    tasks = task_count(spark, len(parts), sum(part.rows for part in parts))
    # Parts are dealt to the tasks like cards, largest first, so that none ends the job alone.
    order = sorted(range(len(parts)), key=lambda index: -parts[index].rows)
    parts = [parts[index] for index in order]
    shared = spark.sparkContext.broadcast(parts)

    def narrow(task: int) -> Iterator[pa.Table]:
        own = range(task, len(shared.value), tasks)
        return bundled(((index, shared.value[index].narrow(inputs)) for index in own), strands)

    def write(_: int, results: pa.Table) -> dict[int, Written]:
        return {
            index: write_kept_rows(shared.value[index].write, own, row_filter, schema)
            for index, own in unbundled(results, strands)
        }

    def mapped() -> "DataFrame":
        columns = pa.schema([*BUNDLE_IDS, *inputs.schema])
        rows = streamed(spark.range(0, tasks, 1, tasks), narrow, columns)
        return plan.map_rows(rows, BUNDLE_IDS.names)

    results = mapped()
    if (analysed := plan.strands()) != strands:  # Spark has found that one is random
        strands = analysed
        results = mapped()
    schema = plan.output_schema(results)
    with plan.explaining_failures():
        bundles = by_part(results, tasks, write)
    written = {index: one for bundle in bundles.values() for index, one in bundle.items()}
    # A part whose rows all fell to the default filters has no results, but has counts.
    rest = [index for index in range(len(parts)) if index not in written]
    nothing = Mapped(np.zeros(0, np.int64), schema.empty_table())
    written |= zip(rest, _run(spark, [parts[i] for i in rest], nothing, progress), strict=True)
    return [written[index] for index in np.argsort(order).tolist()], schema


def narrow_rows(columns: Mapping[str, pa.Array], schema: pa.Schema, count: int) -> pa.Table:
    """Builds a table of the schema's columns and ROW, which keeps the count if there are none."""
    arrays = {c.name: columns.get(c.name, pa.nulls(count, c.type)) for c in schema}
    return pa.table({ROW: np.arange(count), **arrays})


def with_row_ids(rows: pa.Table, part: int) -> pa.Table:
    numbered = rows.set_column(0, ROW, pa.array(np.arange(rows.num_rows)))
    return numbered.add_column(0, PART, pa.array(np.full(rows.num_rows, part, np.int32)))


def write_kept_rows(
    write: Callable[[Mapped], Written], results: pa.Table, row_filter: RowFilter, schema: pa.Schema
) -> Written:
    """Writes the rows of a part that filters and joins keep. `results` are in the order of ROW."""
    kept, tally = row_filter.split(results)
    plain = [column.name for column in kept.schema if not is_encoded(column)]
    mapped = Mapped(
        numbers(kept[ROW]), kept.select(schema.names).cast(encoded_schema(schema, plain))
    )
    # A join that multiplies can give more wide rows than a task can hold at once.
    written, *more = (
        write(mapped.piece(start, WIDE_ROWS))
        for start in range(0, max(len(mapped.rows), 1), WIDE_ROWS)
    )
    for part in more:
        written.files += part.files
        written.malformed += part.malformed
        written.optional_columns |= part.optional_columns
    written.tally = tally
    written.multiplied = int((np.diff(numbers(results[ROW])) == 0).sum())
    return written


def task_count(spark: "SparkSession", parts: int, rows: int) -> int:
    return max(1, min(parts, max(spark.sparkContext.defaultParallelism, rows // _ROWS_PER_TASK)))


def frame(
    spark: "SparkSession",
    read: Callable[[int], pa.Table],
    count: int,
    tasks: int,
    schema: pa.Schema,
) -> "DataFrame":
    """Makes a frame of the rows of `read(0)` to `read(count - 1)`, which run in tasks."""
    from watcherd_jobs.spark.arrow import expanded

    return expanded(spark.range(0, count, 1, tasks), read, schema)


def by_part(
    results: "DataFrame", tasks: int, work: Callable[[int, pa.Table], Item]
) -> dict[int, Item]:
    """Calls `work(part, its results)` in tasks, and returns the outcomes by part.

    The rows are shuffled first, since joins and windows may have moved them anywhere.
    """

    def outcomes(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if held := list(batches):
            rows = pa.Table.from_batches(held)
            for part, own in split_by(rows, numbers(rows[PART])).items():
                yield pa.record_batch({"outcome": [pickle.dumps((part, work(part, own)))]})

    gathered = dealt_out(results, PART, tasks)
    collected = gathered.mapInArrow(outcomes, "outcome binary").collect()
    return dict(pickle.loads(row.outcome) for row in collected)


def _run(
    spark: "SparkSession", parts: Sequence[Part], mapped: Mapped | None, progress: Progress
) -> list[Written]:
    return run_tasks(
        spark, lambda part: part.write(mapped), parts, size=lambda p: p.size, progress=progress
    )
