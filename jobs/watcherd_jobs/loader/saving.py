"""Commits the deliveries that loaded: their records first, then tb_rejects, then tb_raw.

A delivery counts as loaded only once tb_raw has it, so a crash before that has it read again.
"""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.spec import AppSpec, FeedSpec
from watcherd_jobs.hits.rejects import replace_rejects
from watcherd_jobs.hits.stored import (
    RAW,
    REJECTS,
    Reading,
    Record,
    Stored,
    header_path,
    record_path,
)
from watcherd_jobs.lake import Lake, TableInfo
from watcherd_jobs.lake.files import HIT_DATE, PERIOD
from watcherd_jobs.loader.files.chunks import LoadAddress
from watcherd_jobs.loader.files.lookups import content_hash
from watcherd_jobs.loader.judging import Load
from watcherd_jobs.loader.swapping import Version

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def versions_of(lake: Lake, app: AppSpec, loads: Sequence[Load]) -> dict[str, Version]:
    """Gives each load's record and files of tb_raw, by period. It saves their headers."""
    headers = {columns: _save_header(lake, app, columns) for columns in {x.columns for x in loads}}
    return {
        load.period: Version(
            _record(load, app.feed, headers[load.columns]),
            [file for file in load.files if file.table == app.table(RAW)],
        )
        for load in loads
    }


def save(
    spark: "SparkSession",
    lake: Lake,
    app: AppSpec,
    stored: Stored,
    loads: Sequence[Load],
    versions: Collection[Version],
) -> None:
    """Commits the rejects of `loads`, and then `versions` as the rows of their periods."""
    files = [file for version in versions for file in version.files]
    for record in (version.record for version in versions):
        path = record_path(app.prefix, record.period, record.load_id)
        lake.write_bytes(path, record.model_dump_json().encode())
        if record.rows == record.kept:
            address = LoadAddress(lake, app.prefix, record.period, record.load_id)
            files.append(address.write_placeholder())

    rejects = lake.table(app.table(REJECTS))
    old = rejects.slices_of([load.period for load in loads]) if rejects else []
    new = [file for load in loads for file in load.files if file.table == app.table(REJECTS)]
    replace_rejects(spark, lake, app, old, new)
    # tb_raw goes last: once it holds a fingerprint, that delivery is not read again.
    lake.replace(
        app.table(RAW),
        schema=_raw_schema(stored, loads),
        info=TableInfo(app=app.name, report_suite=app.feed.report_suite, process="loader"),
        partition_by=[PERIOD],
        partitions=[{PERIOD: version.record.period} for version in versions],
        files=files,
    )


def _save_header(lake: Lake, app: AppSpec, columns: tuple[str, ...]) -> str | None:
    if not columns:
        return None
    content = "\t".join(columns).encode()
    lake.write_bytes(header_path(app.prefix, content_hash(content)), content)
    return content_hash(content)


def _record(load: Load, feed: FeedSpec, header: str | None) -> Record:
    return Record(
        load_id=load.load_id,
        period=load.period,
        fingerprint=load.delivery.fingerprint,
        sent_at=load.delivery.sent_at,
        reading=Reading.of(feed),
        header=header,
        lookups=load.lookups,
        rows=load.rows + load.kept,
        rejects=load.rejects,
        erased=load.erased,
        kept=load.kept,
        kept_columns=tuple(sorted({name for one in load.kept_files for name in one.columns})),
        undecodable_values=load.undecodable_values,
        hours=load.hours,
        timezone=feed.timezone,
    )


def _raw_schema(stored: Stored, loads: Sequence[Load]) -> pa.Schema:
    names = chain([PERIOD, HIT_DATE], stored.schema.names, *(load.columns for load in loads))
    return pa.schema(
        (name, pa.date32() if name == HIT_DATE else pa.string()) for name in dict.fromkeys(names)
    )
