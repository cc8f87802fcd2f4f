"""Puts changed files in the place of a table's own."""

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.spec import AppSpec
from watcherd_jobs.hits.stored import Record, Stored, is_kept, record_path, retagged
from watcherd_jobs.lake import DataFile, Lake, Partition, Table
from watcherd_jobs.lake.files import HIT_DATE, PERIOD
from watcherd_jobs.lake.merging import Merger
from watcherd_jobs.lake.slices import read_shares
from watcherd_jobs.lineage.comparing import Builds, Lineage
from watcherd_jobs.privacy.holdings import Holding
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Change = Callable[[pa.Table], pa.Table]
Changes = Mapping[str, Change]  # by a file's or slice's address


def replace_partitions(
    lake: Lake,
    table: Table,
    partitions: Collection[Partition],
    files: Collection[DataFile],
    built: Builds | None = None,
) -> None:
    assert table.info
    lake.replace(
        table.name,
        schema=table.schema,
        info=table.info,
        partition_by=table.partition_by,
        partitions=partitions,
        files=files,
        built=built,
    )


def rewrite_files(spark: "SparkSession", app: AppSpec, holding: Holding, changes: Changes) -> None:
    """Rewrites the changed slices of any table but tb_raw, and commits them.

    A new file and its shares still name the runs that built their rows.
    """
    lake, table, compression = holding.lake, holding.table, app.compression_of(holding.name)

    def rewritten(item: tuple[DataFile, Change]) -> DataFile | None:
        file, change = item
        if not (rows := change(lake.read(file))).num_rows:
            return None
        builder = replace(lake, run_id=file.run_id or 0)
        # In tb_classification, which has no partitions, the tag names the file's dimension.
        tag = "part" if file.partition else file.tag
        new = builder.write(file.table, file.partition, rows, compression=compression, tag=tag)
        if len(file.shares) < 2:
            return new
        runs, shares = {s.key: s.run_id for s in file.shares}, read_shares(lake, new, True).shares
        return replace(new, shares=tuple(one._replace(run_id=runs[one.key]) for one in shares))

    items = [(one, changes[one.address]) for one in holding.slices if one.address in changes]
    new = run_tasks(spark, rewritten, items, size=lambda item: item[0].size)
    if items:
        assert table.info
        Merger(spark, lake, app.feed.timezone, compression).replace(
            table.name,
            schema=table.schema,
            info=table.info,
            partition_by=table.partition_by,
            slices=[one for one, _ in items],
            files=list(filter(None, new)),
        )


@dataclass(frozen=True)
class _RawFile:
    file: DataFile
    load_id: str
    change: Change | None


def rewrite_raw(
    spark: "SparkSession", holding: Holding, changes: Changes, records: Sequence[Record]
) -> None:
    """Rewrites tb_raw's files for the periods of `records`, with `changes` applied, and commits.

    Each period gets a new load id. As in the loader, its record is saved before the commit.
    """
    if not records:
        return
    lake, prefix = holding.lake, holding.prefix
    load_ids = {record.period: secrets.token_hex(6) for record in records}
    items = [
        _RawFile(file, load_ids[file.partition[PERIOD]], changes.get(file.path))
        for file in holding.table.files(period=load_ids)
    ]
    files = run_tasks(spark, partial(_reloaded, lake), items, size=lambda item: item.file.size)
    rows, kept = Counter[str](), Counter[str]()
    for file in files:
        rows[file.partition[PERIOD]] += file.rows
        kept[file.partition[PERIOD]] += file.rows if is_kept(file) else 0
    for old in records:
        counts = {"rows": rows[old.period], "kept": kept[old.period]}
        new = old.model_copy(update={"load_id": load_ids[old.period], **counts})
        lake.write_bytes(
            record_path(prefix, new.period, new.load_id), new.model_dump_json().encode()
        )
    replace_partitions(lake, holding.table, [{PERIOD: period} for period in load_ids], files)


def records_of(holding: Holding, periods: Collection[str]) -> list[Record]:
    return list(filter(None, map(Stored(holding.lake, holding.prefix).record, sorted(periods))))


def stale_dates(lineage: Lineage) -> frozenset[date]:
    return frozenset(day for name in lineage.processes for day in lineage.due(name))


def _reloaded(lake: Lake, item: _RawFile) -> DataFile:
    """Writes a raw file again under its new load id, with its change if it has one.

    File names give a delivery's load and its order, so an unchanged file is copied too.
    """
    file = item.file
    tag = retagged(file, item.load_id)
    if item.change:
        rows = item.change(lake.read(file))
        rows = rows if rows.num_rows else rows.select([HIT_DATE])
        return lake.write(file.table, file.partition, rows, tag=tag)
    return lake.copy(file, tag)
