"""Writes the connector's rejects to tb_rejects."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.connector import XDM
from watcherd.contract.spec import AppSpec
from watcherd_jobs.building.output import Sums
from watcherd_jobs.building.sources import Reader
from watcherd_jobs.connector.fields.shapes import Fields
from watcherd_jobs.dictionaries import decoded
from watcherd_jobs.hits.rejects import replace_rejects, write_rejects
from watcherd_jobs.hits.stored import REJECTS
from watcherd_jobs.hits.values import Numbers
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD
from watcherd_jobs.lake.slices import by_period

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def write_rejected(
    reader: Reader, day: date, fields: Fields, raw_rows: Numbers, reasons: pa.Array
) -> Iterator[tuple[DataFile, Sums]]:
    """Writes each delivery's rejected events to a file, and yields it with its counts by reason.

    The hit itself stays in tb_raw and tb_event, so only its position and `_id` are stored.
    """
    rows = pa.table(
        {
            "file": pa.repeat(reader.app.table(XDM), len(reasons)),
            "row_number": raw_rows + 1,
            "reason": reasons,
            "row_text": fields["_id"],
            EVENT_DATE: pa.repeat(day, len(reasons)),
        }
    ).filter(reasons.is_valid())
    periods = decoded(fields[PERIOD]).filter(reasons.is_valid())
    for period in periods.unique().to_pylist():
        own = rows.filter(pc.equal(periods, period))
        file = write_rejects(reader.lake, reader.app.prefix, period, own)
        yield file, dict(Counter(own["reason"].to_pylist()))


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
