"""Writes a roll-up's buckets, with or without the results of the user's expressions."""

import pickle
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.building import user_columns
from watcherd_jobs.building.bundles import PART, ROW
from watcherd_jobs.building.output import Output, Written, with_mapped
from watcherd_jobs.building.user_columns import Mapped
from watcherd_jobs.enrich.rollups.groups import (
    GROUP_IDS,
    HIT_ORDER,
    ID,
    OWN,
    SESSION_ID,
    Batch,
    Grouped,
    Grouper,
)
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.hits.values import TEXT
from watcherd_jobs.lake.files import EVENT_DATE

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import SparkSession

    from watcherd_jobs.expressions import ExpressionPlan

_DEFAULTS = "_defaults"
# A session that midnight has cut goes through the user's expressions twice. The day's hits give
# its mapped columns. All its hits, marked with this, say whether it stays.
_IS_WHOLE = "_is_whole"
_IDS = pa.schema([*GROUP_IDS, pa.field(_IS_WHOLE, pa.bool_())])


def write_grouped(grouper: Grouper, grouped: Grouped, mapped: Mapped | None = None) -> Written:
    rows = grouped.rows
    written = Written(rows_in=len(rows) + grouped.hits_without_id, outdated=grouped.outdated)
    written.filtered[f"hits_without_{grouper.key}"] = grouped.hits_without_id
    if mapped:
        rows = rows.take(mapped.rows)
        rows = with_mapped({name: rows[name] for name in rows.column_names}, mapped.columns)
    output = Output(grouper.reader.lake, grouper.reader.app, grouper.process)
    output.write(written, {EVENT_DATE: grouped.day.isoformat()}, rows)
    return written


def pickled_bucket(bucket: int, grouped: Grouped) -> tuple[int, bytes]:
    return bucket, pickle.dumps((bucket, grouped))


def write_mapped(
    spark: "SparkSession",
    grouper: Grouper,
    plan: "ExpressionPlan",
    buckets: "RDD[tuple[int, bytes]]",
    batches: Sequence[Batch],
    count: int,
    hits: int,
) -> tuple[list[tuple[int, Written]], pa.Schema]:
    """Runs the user's expressions over the buckets in Spark SQL, and writes the rows.

    Each bucket's default rows pass through the JVM as one opaque value, beside its results.
    """
    from pyspark import StorageLevel

    from watcherd_jobs.spark.arrow import expanded

    inputs, row_filter = plan.inputs, plan.row_filter
    pickled = buckets.persist(StorageLevel.DISK_ONLY)
    cut = _cut_sessions(pickled) if grouper.judges_whole_visits else {}
    batches = [batch for batch in batches if batch.purpose == OWN or batch.day.date in cut]
    shared = spark.sparkContext.broadcast((batches, cut))

    def narrow_groups(content: bytes) -> pa.Table:
        bucket, grouped = pickle.loads(content)
        rows = _marked(narrow_grouped(grouper, bucket, grouped, inputs), False)
        if grouped.whole_visits is None:
            return rows
        visits = narrow_grouped(
            grouper, bucket, replace(grouped, rows=grouped.whole_visits), inputs
        )
        return pa.concat_tables([rows, _marked(visits, True)])

    def narrow_hits(index: int) -> pa.Table:
        batch, cut = shared.value[0][index], shared.value[1]
        return _narrow_hits(grouper, batch, pa.array(cut.get(batch.day.date, ()), TEXT), inputs)

    def write(_: int, rows: pa.Table) -> tuple[int, Written]:
        _, grouped = pickle.loads(rows[_DEFAULTS].drop_null()[0].as_py())
        results = rows.filter(rows[_DEFAULTS].is_null())
        is_whole = results[_IS_WHOLE]
        results = row_filter.with_group_verdicts(
            results.filter(pc.invert(is_whole)), results.filter(is_whole), ID
        )
        results = results.append_column(ROW, pc.index_in(results[ID], grouped.rows[grouper.key]))
        written = user_columns.write_kept_rows(
            lambda m: write_grouped(grouper, grouped, m), results.sort_by(ROW), row_filter, schema
        )
        return grouped.hits, written

    defaults = spark.createDataFrame(pickled, f"{PART} int, {_DEFAULTS} binary", verifySchema=False)
    groups = expanded(
        defaults.select(_DEFAULTS), narrow_groups, pa.schema([*_IDS, *inputs.column_schema])
    )
    hit_rows = user_columns.frame(
        spark,
        narrow_hits,
        len(batches),
        user_columns.task_count(spark, len(batches), hits),
        _hit_schema(inputs),
    )
    results = plan.map_groups(groups, hit_rows, _IDS.names, HIT_ORDER.names)
    schema = plan.output_schema(results)
    both = results.unionByName(defaults, allowMissingColumns=True)
    with plan.explaining_failures():
        outcomes = user_columns.by_part(both, user_columns.task_count(spark, count, hits), write)
    pickled.unpersist()
    return list(outcomes.values()), schema


def narrow_grouped(grouper: Grouper, bucket: int, grouped: Grouped, inputs: Inputs) -> pa.Table:
    """Selects GROUP_IDS, and the default columns that the user's expressions name."""
    rows = grouped.rows
    columns = {name: rows[name] for name in rows.column_names}
    narrow = user_columns.narrow_rows(columns, inputs.column_schema, len(rows))
    return user_columns.with_row_ids(narrow, bucket).set_column(1, ID, rows[grouper.key])


def _cut_sessions(buckets: "RDD[tuple[int, bytes]]") -> dict[date, list[str]]:
    """Gives the ids of each date's sessions that have hits on a neighbouring date too."""

    def of_bucket(item: tuple[int, bytes]) -> list[tuple[date, list[str]]]:
        _, grouped = pickle.loads(item[1])
        visits = grouped.whole_visits
        return [] if visits is None else [(grouped.day, visits[SESSION_ID].to_pylist())]

    cut: dict[date, list[str]] = defaultdict(list)
    for day, ids in buckets.flatMap(of_bucket).collect():
        cut[day] += ids
    return dict(cut)


def _narrow_hits(grouper: Grouper, batch: Batch, cut: pa.Array, inputs: Inputs) -> pa.Table:
    """Returns a batch's hits as narrow rows for the user's aggregates.

    `cut` has the ids of the sessions that cross midnight. Their hits are added, marked, from any
    date, so those on the date itself appear twice.
    """
    if batch.purpose != OWN:
        batch = grouper.with_hits_of(batch, cut)
    if not batch.sources:
        return _hit_schema(inputs).empty_table()
    hits = grouper.narrow_hits(batch, inputs)
    of_cut = _marked(hits.filter(pc.is_in(hits[ID], cut)), True)
    return pa.concat_tables([_marked(hits, False), of_cut]) if batch.purpose == OWN else of_cut


def _hit_schema(inputs: Inputs) -> pa.Schema:
    return pa.schema([*_IDS, *HIT_ORDER, *inputs.hit_schema])


def _marked(rows: pa.Table, is_whole: bool) -> pa.Table:
    return rows.append_column(_IS_WHOLE, pa.repeat(is_whole, len(rows)))
