"""Commits the deliveries that loaded: their records first, then tb_rejects, then tb_raw.

A delivery counts as loaded only once tb_raw has it, so a crash before that has it read again.
"""

from collections.abc import Sequence
from itertools import chain

import pyarrow as pa

from watcherd.contract.spec import AppSpec, FeedSpec
from watcherd_jobs.hits.stored import (
    PERIOD,
    RAW,
    REJECTS,
    Reading,
    Record,
    Stored,
    header_path,
    record_path,
    replace_periods,
)
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.files import HIT_DATE
from watcherd_jobs.loader.files.chunks import REJECTS_SCHEMA, LoadAddress
from watcherd_jobs.loader.files.lookups import content_hash
from watcherd_jobs.loader.judging import Load


def save(lake: Lake, app: AppSpec, stored: Stored, loads: Sequence[Load]) -> None:
    headers = {columns: _save_header(lake, app, columns) for columns in {x.columns for x in loads}}
    files = [file for load in loads for file in load.files]
    for load in loads:
        record = _record(load, app.feed, headers[load.columns])
        path = record_path(app.prefix, load.period, load.load_id)
        lake.write_bytes(path, record.model_dump_json().encode())
        if not load.rows:
            files.append(
                LoadAddress(lake, app.prefix, load.period, load.load_id).write_placeholder()
            )

    periods = [load.period for load in loads]
    # tb_raw goes last: once it holds a fingerprint, that delivery is not read again.
    replace_periods(lake, app, REJECTS, REJECTS_SCHEMA, periods, files)
    replace_periods(lake, app, RAW, _raw_schema(stored, loads), periods, files)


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
