"""Writes the connector's rejects to tb_rejects."""

from collections.abc import Callable, Collection
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.connector import XDM
from watcherd.contract.spec import AppSpec
from watcherd_jobs.building.output import Sums
from watcherd_jobs.building.sources import EventFile, Reader
from watcherd_jobs.hits.rejects import replace_rejects, write_rejects
from watcherd_jobs.hits.stored import REJECTS
from watcherd_jobs.hits.values import Numbers
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.files import EVENT_DATE, date_of
from watcherd_jobs.lake.slices import by_period

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def write_rejected(
    reader: Reader, source: EventFile, ids: pa.Array, raw_rows: Numbers, reasons: pa.Array
) -> tuple[DataFile, Sums]:
    """Writes the rejected events to a file, and returns it with a count for each reason.

    The hit itself stays in tb_raw and tb_event, so only its position and `_id` are stored.
    """
    rows = pa.table(
        {
            "file": pa.repeat(reader.app.table(XDM), len(ids)),
            "row_number": raw_rows + 1,
            "reason": reasons,
            "row_text": ids,
            EVENT_DATE: pa.repeat(date_of(source.file), len(ids)),
        }
    ).filter(reasons.is_valid())
    counts = pc.value_counts(rows["reason"]).to_pylist()
    file = write_rejects(reader.lake, reader.app.prefix, source.file.period, rows)
    return file, {one["values"]: one["counts"] for one in counts}


def commit_rejected(
    spark: "SparkSession",
    lake: Lake,
    app: AppSpec,
    new: Collection[DataFile],
    is_rebuilt: Callable[[date, str], bool],
) -> None:
    """Commits the new rejects in place of those of each date and period that was rebuilt."""
    table = lake.table(app.table(REJECTS))
    held = by_period(table.slices(table.files())) if table else []
    old = [
        one
        for one in held
        if one.is_of_xdm and is_rebuilt(date.fromisoformat(one.shares[0].event_date), one.period)
    ]
    if old or new:
        replace_rejects(spark, lake, app, old, new)
