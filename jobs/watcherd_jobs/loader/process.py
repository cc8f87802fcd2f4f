"""The loader process: reads the spec's deliveries in one Spark job, and commits the sound ones."""

import logging
import secrets
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

from watcherd.contract.result import DeliveryOutcome, DeliveryStatus, LoaderFigures
from watcherd.contract.spec import Spec
from watcherd.feeds.delivery import DeliveredFile
from watcherd.feeds.period import Period
from watcherd.text.wording import counted
from watcherd_jobs.errors import RetryableError
from watcherd_jobs.hits.rejects import rejects_by_period
from watcherd_jobs.hits.screen import Screen, warn_of_absent
from watcherd_jobs.hits.stored import Expired, Record, Stored
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.files import PERIOD
from watcherd_jobs.loader import late_hits
from watcherd_jobs.loader.erased_visitors import list_visitors_met
from watcherd_jobs.loader.files.chunks import LoadAddress
from watcherd_jobs.loader.files.download import Downloader
from watcherd_jobs.loader.files.reading import Headers, LookupJob, PartJob, run_in_order
from watcherd_jobs.loader.judging import Load, already_spare, judge, outcomes
from watcherd_jobs.loader.saving import save, versions_of
from watcherd_jobs.loader.swapping import Swaps, Version, as_spare
from watcherd_jobs.spark.tasks import Progress, run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> LoaderFigures:
    stored = Stored(lake, spec.app.prefix)
    if stored.table:
        stored.table.refuse_other_suite(spec.app.feed.report_suite)
    expired = Expired.read(lake, spec.app.prefix).raw_rows
    swaps = Swaps(stored, spec, expired)

    loads = [Load(d, secrets.token_hex(6), stored.record(d.period.key)) for d in spec.deliveries]
    swaps.assign_roles(loads)
    rejects = rejects_by_period(lake, spec.app.prefix, [x.period for x in loads if x.previous])
    held = stored.files([load.period for load in loads])
    cut = {f.partition[PERIOD] for f in lake.missing([f for f in held if not f.in_production])}
    for load in loads:
        load.earlier_rows = expired.get(load.period, spec.earlier_records.get(load.period))
        is_held = load.previous and stored.was_read_as(load.previous, spec.app.feed)
        # A load that died between its two commits has left its own rejects.
        is_whole = load.previous and load.previous.rejects == rejects[load.period]
        if (
            is_held
            and is_whole
            and not (load.is_resend or load.lacks_stored_rows or load.period in cut)
        ):
            load.status = DeliveryStatus.UNCHANGED
    due = [load for load in loads if load.status != DeliveryStatus.UNCHANGED]

    screen, unread = Screen.of(lake, spec.app), due
    while unread:  # again where an erased hit's visitor has others
        _read(spark, lake, spec, screen, unread, progress)
        unread = list_visitors_met(spark, lake, screen.erased, due)
    if passing := [x.fault.cause for x in due if x.fault and x.fault.kind == "retryable"]:
        lake.discard(file for load in due for file in load.files)
        raise RetryableError(passing[0])
    judge(due, spec)
    swaps.judge(due)
    # Again after each hold, since a held resend cannot carry the hits that another one drops.
    while late_hits.count_dropped(spark, stored, spec, screen, due):
        judge(due, spec)
        swaps.judge(due)
    warn_of_absent(spec.app.feed, {name for load in due for name in load.columns})
    lake.discard(
        file for load in due if load.status != DeliveryStatus.LOADED for file in load.files
    )

    sound = [load for load in due if load.status == DeliveryStatus.LOADED]
    late_hits.keep(spark, stored, spec, screen, sound)
    if not stored.feed_columns:
        _check_first_deliveries(spark, lake, spec, sound)
    versions = versions_of(lake, spec.app, sound)
    spare = _make_spare(spark, stored, versions, swaps.leaving(sound))
    figures = LoaderFigures(
        deliveries=tuple(outcomes(loads, stored, spare)), already_spare=already_spare(loads, stored)
    )
    if sound or not stored.table:
        save(spark, lake, spec.app, stored, sound, versions.values())
    for outcome in figures.deliveries:
        _log(outcome)
    return figures


def _check_first_deliveries(
    spark: "SparkSession", lake: Lake, spec: Spec, loads: Sequence[Load]
) -> None:
    """Refuses an app's first deliveries if its expressions do not fit their columns.

    A first version deploys itself unchecked, before anyone knows the feed's columns.
    """
    columns = list(dict.fromkeys(name for load in loads for name in load.columns))
    has_entries = any(one.has_entries for one in spec.app.enrich.values())
    if not (columns and has_entries and "event" in spec.steps):
        return
    from watcherd_jobs.building.checking import AppCheck
    from watcherd_jobs.building.scopes import Unloaded

    feed = Unloaded(columns, {name for load in loads for name in load.lookups})
    try:
        AppCheck(lambda: spark, lake, spec.app, feed).raise_if_wrong()
    except Exception:
        lake.discard(file for load in loads for file in load.files)
        raise


def _make_spare(
    spark: "SparkSession", stored: Stored, versions: dict[str, Version], periods: set[str]
) -> list[Record]:
    """Puts a spare version of each of `periods` in `versions`, and returns their records.

    It is made from the version that is there, or else from the stored one.
    """
    fresh = [versions[key] for key in sorted(periods & versions.keys())]
    records = filter(None, map(stored.record, sorted(periods - versions.keys())))
    old = [Version(record, stored.readable_files([record.period])) for record in records]
    spare = as_spare(spark, stored.lake, [*fresh, *old])
    stored.lake.discard(file for version in fresh for file in version.files)
    versions |= {version.record.period: version for version in spare}
    return [version.record for version in spare]


def _read(
    spark: "SparkSession",
    lake: Lake,
    spec: Spec,
    screen: Screen,
    loads: Sequence[Load],
    progress: Progress,
) -> None:
    app = spec.app
    headers: Headers = {}
    lookups: dict[DeliveredFile, LookupJob] = {}  # by file, as a day's hours may share one
    batches: list[list[LookupJob | PartJob]] = []
    for load in loads:
        delivery = load.delivery
        sources = Downloader(spec.source_connection, lake.credentials, delivery.marker)
        address = LoadAddress(lake, app.prefix, load.period, load.load_id)
        parts = [
            PartJob(delivery, part, sources, address, app.feed, screen, headers)
            for part in range(len(delivery.data_files))
        ]
        unread = {
            file: LookupJob(file, sources, lake, app.prefix, app.feed, headers)
            for file in delivery.lookup_files
            if file not in lookups
        }
        lookups |= unread
        # After its lookups, in the same task, a part need not inflate them again for the header.
        batches += [[*unread.values(), *parts[:1]]] if unread or parts else []
        batches += [[part] for part in parts[1:]]

    results = run_tasks(spark, run_in_order, batches, size=_size_of, progress=progress)
    done = list(zip(chain(*batches), chain(*results), strict=True))
    by_file = {job.file: result for job, result in done if isinstance(job, LookupJob)}
    of_parts = (result for job, result in done if isinstance(job, PartJob))
    for load in loads:
        load.lookup_files = [by_file[file] for file in load.delivery.lookup_files]
        load.parts = [next(of_parts) for _ in load.delivery.data_files]


def _size_of(jobs: Sequence[LookupJob | PartJob]) -> int:
    return sum(job.file.size for job in jobs)


def _log(outcome: DeliveryOutcome) -> None:
    period, status = Period.from_key(outcome.period), outcome.status.replace("_", " ")
    if outcome.cause:
        log.warning("loader: %s %s. %s", period, status, outcome.cause)
    else:
        rows, rejects = counted(outcome.raw_rows, "row"), counted(outcome.rejects, "reject")
        erased = f", {outcome.erased:,} erased" if outcome.erased else ""
        kept = f", {counted(outcome.kept, 'late hit')} kept" if outcome.kept else ""
        unused = f", {outcome.unused:,} unused, as it is spare" if outcome.is_spare else ""
        log.info("loader: %s %s: %s, %s%s%s%s", period, status, rows, rejects, erased, kept, unused)
