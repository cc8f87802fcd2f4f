"""Writes and counts the rows of tb_rejects, which the loader and the connector share.

The connector's rows are those with an `event_date`. The loader replaces all of a resent delivery's
rows, and the connector's run then follows.
"""

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.spec import AppSpec
from watcherd_jobs.hits.stored import REJECTS
from watcherd_jobs.lake import DataFile, Lake, TableInfo
from watcherd_jobs.lake.development import readable_table
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD, PERIOD_DATE, date_of
from watcherd_jobs.lake.merging import Merger
from watcherd_jobs.lake.slices import by_period

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

REJECTS_SCHEMA = pa.schema(
    {
        PERIOD_DATE: pa.date32(),
        "file": pa.string(),
        "row_number": pa.int64(),
        "reason": pa.string(),
        "row_text": pa.string(),
        PERIOD: pa.string(),
        EVENT_DATE: pa.date32(),
    }
)


def write_rejects(lake: Lake, prefix: str, period: str, rows: pa.Table) -> DataFile:
    rows = rows.append_column(PERIOD, pa.repeat(period, rows.num_rows))
    return lake.write(f"{prefix}_{REJECTS}", {PERIOD_DATE: period[:10]}, rows, period=period)


def replace_rejects(
    spark: "SparkSession",
    lake: Lake,
    app: AppSpec,
    old: Collection[DataFile],
    new: Collection[DataFile],
) -> None:
    """Commits the files `new` in place of the slices `old`.

    A file that their dates have lost cannot be merged, so it leaves the table. The deliveries whose
    rejects it had are then loaded again.
    """
    table, days = lake.table(app.table(REJECTS)), {str(date_of(file)) for file in (*old, *new)}
    lost = lake.missing(table.files(period_date=days)) if table and table.is_by_date else []
    paths = {file.path for file in lost}
    Merger(spark, lake, app.feed.timezone).replace(
        app.table(REJECTS),
        schema=REJECTS_SCHEMA,
        info=TableInfo(app=app.name, report_suite=app.feed.report_suite, process="loader"),
        partition_by=[PERIOD_DATE],
        slices=[*lost, *(one for one in old if one.path not in paths)],
        files=new,
    )


def rejects_by_period(lake: Lake, prefix: str, periods: Collection[str]) -> Counter[str]:
    """Counts the loader's rejects in each period, leaving out the connector's."""
    table = readable_table(lake, f"{prefix}_{REJECTS}") if periods else None
    counts, wanted = Counter[str](), set(periods)
    for one in by_period(table.slices(table.files())) if table else ():
        if one.period in wanted and not one.is_of_xdm:
            counts[one.period] += one.rows
    return counts
