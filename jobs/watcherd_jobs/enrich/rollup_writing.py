"""Writes a roll-up's buckets, with or without the results of the user's expressions."""

import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.enrich import zipping
from watcherd_jobs.enrich.groups import GROUP_IDS, HIT_ORDER, ID, Batch, Grouped, Grouper
from watcherd_jobs.enrich.output import Output, Written, with_mapped
from watcherd_jobs.enrich.zipping import PART, ROW, Mapped
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.lake.files import EVENT_DATE

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import SparkSession

    from watcherd_jobs.expressions import Plan

_DEFAULTS = "_defaults"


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
    plan: "Plan",
    buckets: "RDD[tuple[int, bytes]]",
    batches: Sequence[Batch],
    count: int,
    hits: int,
) -> tuple[list[tuple[int, Written]], pa.Schema]:
    """Each bucket's default rows pass through the JVM as one opaque value, beside its results."""
    from pyspark import StorageLevel

    inputs, sieve = plan.inputs, plan.sieve
    shared = spark.sparkContext.broadcast(batches)

    def narrow_groups(content: bytes) -> pa.Table:
        bucket, grouped = pickle.loads(content)
        return narrow_grouped(grouper, bucket, grouped, inputs)

    def write(_: int, rows: pa.Table) -> tuple[int, Written]:
        _, grouped = pickle.loads(rows[_DEFAULTS].drop_null()[0].as_py())
        results = rows.filter(rows[_DEFAULTS].is_null())
        results = results.append_column(ROW, pc.index_in(results[ID], grouped.rows[grouper.key]))
        written = zipping.write_zipped(
            lambda m: write_grouped(grouper, grouped, m), results, sieve, schema
        )
        return grouped.hits, written

    pickled = buckets.persist(StorageLevel.DISK_ONLY)
    defaults = spark.createDataFrame(pickled, f"{PART} int, {_DEFAULTS} binary", verifySchema=False)
    groups = zipping.expanded(
        defaults.select(_DEFAULTS), narrow_groups, pa.schema([*GROUP_IDS, *inputs.column_schema])
    )
    narrow_hits = zipping.frame(
        spark,
        lambda index: grouper.narrow_hits(shared.value[index], inputs),
        len(batches),
        zipping.task_count(spark, len(batches), hits),
        pa.schema([*GROUP_IDS, *HIT_ORDER, *inputs.hit_schema]),
    )
    results = plan.map_groups(groups, narrow_hits, GROUP_IDS.names, HIT_ORDER.names)
    schema = plan.output_schema(results)
    both = results.unionByName(defaults, allowMissingColumns=True)
    with plan.explaining_failures():
        outcomes = zipping.by_part(both, zipping.task_count(spark, count, hits), write)
    pickled.unpersist()
    return list(outcomes.values()), schema


def narrow_grouped(grouper: Grouper, bucket: int, grouped: Grouped, inputs: Inputs) -> pa.Table:
    """GROUP_IDS, and the default columns that the user's expressions name."""
    rows = grouped.rows
    columns = {name: rows[name] for name in rows.column_names}
    narrow = zipping.narrow_rows(columns, inputs.column_schema, len(rows))
    return zipping.with_row_ids(narrow, bucket).set_column(1, ID, rows[grouper.key])
