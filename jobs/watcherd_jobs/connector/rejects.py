"""Writes the connector's rejects to tb_rejects, which it shares with the loader.

A file's tag marks it as the connector's, and gives its date. The loader replaces a resent
delivery's whole partition, and the connector's run then follows.
"""

from collections.abc import Callable, Collection
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.connector import XDM
from watcherd.contract.spec import AppSpec
from watcherd_jobs.building.output import Sums
from watcherd_jobs.building.sources import EventFile, Reader
from watcherd_jobs.hits.stored import PERIOD, REJECTS, replace_periods
from watcherd_jobs.hits.values import Numbers
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.files import XDM_TAG, date_of
from watcherd_jobs.loader.files.chunks import REJECTS_SCHEMA


def write_rejects(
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
        }
    ).filter(reasons.is_valid())
    partition = {PERIOD: source.file.period}
    tag = f"{XDM_TAG}{date_of(source.file):%Y%m%d}"
    counts = pc.value_counts(rows["reason"]).to_pylist()
    file = reader.lake.write(reader.app.table(REJECTS), partition, rows, tag=tag)
    return file, {one["values"]: one["counts"] for one in counts}


def commit_rejects(
    lake: Lake, app: AppSpec, new: Collection[DataFile], is_rebuilt: Callable[[date, str], bool]
) -> None:
    def is_outdated(file: DataFile) -> bool:
        day = file.tag.removeprefix(XDM_TAG)
        return file.is_of_xdm and is_rebuilt(date.fromisoformat(day), file.partition[PERIOD])

    table = lake.table(app.table(REJECTS))
    held = table.files() if table else []
    periods = {file.partition[PERIOD] for file in (*filter(is_outdated, held), *new)}
    if periods:
        others = [f for f in held if f.partition[PERIOD] in periods and not is_outdated(f)]
        replace_periods(lake, app, REJECTS, REJECTS_SCHEMA, periods, [*others, *new])
