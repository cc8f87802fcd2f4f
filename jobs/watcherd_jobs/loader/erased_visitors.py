"""Leaves out the whole visitor when a delivery has an erased person under an id that is new."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from watcherd.contract.privacy import VISITOR_ID
from watcherd_jobs.hits.additions import add_unlisted, save_addition
from watcherd_jobs.hits.erased import IN_REJECTS, Erased
from watcherd_jobs.hits.stored import REJECTS
from watcherd_jobs.hits.values import TEXT, whole
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.loader.judging import Load
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def list_visitors_met(
    spark: "SparkSession", lake: Lake, erased: Erased, loads: Sequence[Load]
) -> list[Load]:
    """Adds to the erasure list the visitor ids of the hits that the loads left out as erased.

    It returns the loads that still hold rows of those visitors. Their files are discarded, and the
    caller must read them again. A development run does not save its additions.
    """
    counts = [part.counts for load in loads for part in load.parts]
    additions = [
        *add_unlisted(erased, VISITOR_ID, {one for own in counts for one in own.erased_visitors}),
        *add_unlisted(erased, IN_REJECTS, {one for own in counts for one in own.erased_ecids}),
    ]
    if not additions:
        return []
    if not lake.production:  # development changes nothing outside its folder
        for erasure in additions:
            save_addition(lake, erasure)
    # Only the additions, since the files' hashed columns are no longer as they were delivered.
    search = partial(_holds_any, lake, Erased(additions))
    files = [file for load in loads for file in load.files]
    found = run_tasks(spark, search, files, size=lambda file: file.size)
    hers = {file.path for file, is_hers in zip(files, found, strict=True) if is_hers}
    again = [load for load in loads if any(file.path in hers for file in load.files)]
    lake.discard(file for load in again for file in load.files)
    return again


def _holds_any(lake: Lake, erased: Erased, file: DataFile) -> bool:
    if file.table.endswith(REJECTS):
        texts = lake.read(file, ["row_text"])["row_text"].to_pylist()
        return any(erased.is_in_reject(text or "") for text in texts)
    rows = lake.read(file, sorted(erased.feed_columns))
    feed = {name: whole(rows[name]).cast(TEXT) for name in rows.column_names}
    return bool(erased.hits(feed, file.rows).any())
