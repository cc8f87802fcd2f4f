"""The maintain process: drops expired dates, merges past dates' files, and deletes unused ones."""

import logging
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from watcherd.contract.places import own_folder
from watcherd.contract.publish import LOADS
from watcherd.contract.result import MaintenanceFigures
from watcherd.contract.spec import Spec
from watcherd_jobs.hits.stored import (
    RAW,
    REJECTS,
    Record,
    header_path,
    load_id_in,
    lookup_path,
    record_path,
)
from watcherd_jobs.lake import Lake, upkeep
from watcherd_jobs.lake.files import PERIOD, tag_in
from watcherd_jobs.lake.merging import Merger
from watcherd_jobs.privacy.retention import drop_old_dates, own_table
from watcherd_jobs.spark.tasks import Progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_FOLDERS = ("deliveries", "headers", "lookups")


def remove_unused(lake: Lake, prefix: str, keep: timedelta) -> int:
    """Deletes the records, headers and lookups that no file of tb_raw needs. Returns how many.

    Files younger than `keep` stay. Call it after tb_raw's vacuum, so that what a kept version needs
    stays with it.
    """
    in_use = _records_in_use(lake, prefix)
    for text in filter(None, lake.each(lake.read_bytes, in_use)):
        record = Record.model_validate_json(text)
        in_use.update(lookup_path(prefix, content) for content in record.lookups.values())
        if record.header:
            in_use.add(header_path(prefix, record.header))

    cutoff = datetime.now(UTC) - keep
    old = [
        f"{folder}/{info.base_name}"
        for folder in (f"{own_folder(prefix)}/{name}" for name in _FOLDERS)
        for info in lake.listing(folder)
        if info.is_file and info.mtime < cutoff
    ]
    return len(lake.each(lake.delete, set(old) - in_use))


def _records_in_use(lake: Lake, prefix: str) -> set[str]:
    paths = set()
    for info in lake.listing(f"{prefix}_{RAW}", recursive=True):
        *_, folder, name = info.path.split("/")
        column, _, period = folder.partition("=")
        if info.is_file and column == PERIOD:
            paths.add(record_path(prefix, period, load_id_in(tag_in(name))))
    return paths


log = logging.getLogger(__name__)


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> MaintenanceFigures:
    app = spec.app
    names = dict.fromkeys([*map(app.table, (RAW, LOADS, REJECTS)), *app.built_tables, *app.tables])
    dropped = drop_old_dates(lake, app)
    compacted = removed = 0
    for done, name in enumerate(names):
        progress(done / len(names))
        if table := own_table(lake, app, name):
            # tb_raw is never merged: its files are its rows' addresses, and name their deliveries.
            if table.is_by_date:
                merger = Merger(spark, lake, app.feed.timezone, app.compression_of(name))
                compacted += merger.compact(table)
            removed += upkeep.vacuum(lake.table(name) or table, app.keep_versions)
    removed += remove_unused(lake, app.prefix, app.keep_versions)
    log.info("maintain: files compacted: %s; removed: %s", compacted, removed)
    return MaintenanceFigures(
        files_compacted=compacted, files_removed=removed, dates_dropped=dropped
    )
