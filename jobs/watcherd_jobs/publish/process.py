"""The publish process: sends one target the dates whose files have changed since it got them."""

import logging
from collections.abc import Collection, Sequence
from datetime import date
from typing import TYPE_CHECKING

from watcherd.contract.base import Message
from watcherd.contract.copies import Destination
from watcherd.contract.places import own_folder
from watcherd.contract.platform import PlatformFigures
from watcherd.contract.publish import (
    LOADS,
    FilesTarget,
    PlatformTarget,
    PublishedTable,
    PublishFigures,
    PublishSpec,
)
from watcherd.contract.spec import Spec
from watcherd_jobs.errors import JobError, QuotingJobError, describe
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.publish.across import replace_views_across
from watcherd_jobs.publish.copies import CopyNote
from watcherd_jobs.publish.digests import files_digest, privacy_digest, shape_digest, target_digest
from watcherd_jobs.publish.marks import may_replace
from watcherd_jobs.publish.opening import open_publisher
from watcherd_jobs.publish.sql import own_views
from watcherd_jobs.publish.tables import (
    WHOLE,
    KeepsViews,
    Publisher,
    Rows,
    Versioned,
    Warehouse,
    files_by_day,
)
from watcherd_jobs.reading.views import View
from watcherd_jobs.spark.tasks import Progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

DATES_PER_TRANSACTION = 31  # so that a long catch-up keeps what it has done
_UNKNOWN = ""


class Sent(Message):
    """Records, as digests, what a target was last sent of one table."""

    target: str = _UNKNOWN
    shape: str = _UNKNOWN
    dates: dict[date, str] = {}  # noqa: RUF012
    privacy: str = _UNKNOWN  # the store's erasures and scrubs that the target's table has had
    has_marks: bool = False  # on its views. Release 0.1.0 marked none in BigQuery and Redshift


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> PublishFigures | PlatformFigures:
    """Sends each table's changed dates to the target, and returns the dates and rows sent.

    If the target refuses a table, the others are still sent and the step fails at the end. Only
    tb_loads is held back, since it would describe rows that the target lacks.
    """
    publish = spec.publish[step]
    if isinstance(publish.target, PlatformTarget):  # it cannot replace a date, as the others do
        from watcherd_jobs.publish.targets.adobe_platform.sending import send

        return send(spark, lake, spec.app, publish)
    published, refusals = {}, list[JobError]()
    prefix, loads = spec.app.prefix, spec.app.table(LOADS)
    with open_publisher(spark, lake, publish) as publisher:
        keeps_old_rows = isinstance(publisher, Warehouse | Versioned)
        privacy = privacy_digest(lake, prefix) if keeps_old_rows else _UNKNOWN

        def copy_of(name: str) -> _Copy | None:
            table = lake.table(name) if name in publish.tables else None
            return _Copy(publisher, lake, table, publish, prefix) if table else None

        for done, name in enumerate(publish.tables):
            progress(done / len(publish.tables))
            if (name == loads and refusals) or not (copy := copy_of(name)):
                continue
            try:
                if sent := copy.send(privacy):
                    log.info("%s: dates sent: %s; rows: %s", name, len(sent.dates), sent.rows)
                    published[name] = sent
            except JobError as error:
                refusals.append(error)
                try:
                    if days := copy.forbidden_dates(privacy):
                        if name != loads and (told := copy_of(loads)):
                            told.clear(days, privacy)
                        copy.clear(days, privacy)
                        log.info("%s: dates deleted: %s", name, len(days))
                except JobError as second:
                    refusals.append(second)
        try:
            replace_views_across(publisher, lake, publish, prefix)
        except JobError as error:
            refusals.append(error)
    if refusals:
        raise _joined(refusals)
    return PublishFigures(tables=published)


def _joined(errors: Sequence[JobError]) -> JobError:
    causes = dict.fromkeys(map(describe, errors))
    return QuotingJobError(
        "\n".join(cause.text for cause in causes), "\n".join(cause.redacted for cause in causes)
    )


class _Copy:
    """Keeps one table up to date in one target, and records in the store what was sent."""

    def __init__(
        self, publisher: Publisher, lake: Lake, table: Table, publish: PublishSpec, prefix: str
    ) -> None:
        self._publisher, self._lake, self._table = publisher, lake, table
        self._rows, self._files = Rows.of(lake, table), files_by_day(table)
        self._current = {day: files_digest(own) for day, own in self._files.items()}
        self._again = self._current.keys() & set(publish.again)
        self._path = f"{own_folder(prefix)}/published/{publish.name}/{table.name}.json"
        where = Destination.of(publish.target, lake.credentials.targets)
        self._note = CopyNote(lake, prefix, publish.name, table.name, where)

        access = lake.credentials.targets.get(getattr(publish.target, "connection", ""))
        target = target_digest(publish.target, access)
        sent = Sent.model_validate_json(lake.read_bytes(self._path) or b"{}")
        self._is_held = publisher.holds(self._rows)
        # A folder holds a table only if watcherd wrote it, but a schema may have anyone's.
        self._is_foreign = (
            isinstance(publisher, KeepsViews)
            and not isinstance(publish.target, FilesTarget)
            and not self._note.is_ours(is_in_runs=table.name in publish.sent_before)
            and publisher.has_table(table.name)
        )
        if not self._is_held or sent.target != target:
            has_marks = sent.has_marks or sent.target != target
            dates = dict.fromkeys(sent.dates, _UNKNOWN)
            sent = Sent(target=target, dates=dates, has_marks=has_marks)
        # A date that was sent here under another name, or before a move, may have to be emptied.
        there = dict.fromkeys(self._note.dates, _UNKNOWN) | sent.dates
        self._sent = sent.model_copy(update={"dates": there})

    def send(self, privacy: str) -> PublishedTable | None:
        if self._is_foreign:
            raise JobError(
                f"The target has a table {self._table.name} that this installation has no record"
                " of sending, so it is left as it is. Give the target another `schema`, or rename"
                " that table and `watcherctl retry` this run."
            )
        current, files = self._current, self._files
        shape = shape_digest(self._rows, self._table.info)
        self._note.save({*current, *self._sent.dates})
        due = sorted(self._changed() | self._again, reverse=True)
        is_due = bool(due) or self._sent.shape != shape
        if is_due:
            # Saved first: a crash may leave a date in the target that the table then loses.
            self._save(shape=_UNKNOWN, dates=self._sent.dates | dict.fromkeys(due, _UNKNOWN))
            views = self._own_views()
            for start in range(0, max(len(due), 1), DATES_PER_TRANSACTION):
                batch = sorted(due[start : start + DATES_PER_TRANSACTION])
                days = {day: self._table.slices(files.get(day, [])) for day in batch}
                self._publisher.replace(self._table, self._rows, days, views)
                dates = self._without(batch) | {d: current[d] for d in batch if d in current}
                self._save(shape=shape, dates=dates, has_marks=True)
            self._note.save(current)
        if isinstance(self._publisher, Versioned):
            self._publisher.sweep(self._rows, at_once=self._sent.privacy != privacy)
        if self._sent.privacy != privacy:
            self._save(privacy=privacy)
        count = sum(file.rows for day in due for file in files.get(day, []))
        return PublishedTable(dates=tuple(sorted({*due} - {WHOLE})), rows=count) if is_due else None

    def forbidden_dates(self, privacy: str) -> set[date]:
        """Returns the dates to delete from a warehouse's table that has refused new rows.

        Those are the dates that the store has dropped and, after an erasure or a scrub, all that
        have changed: the store no longer has their old rows, so nothing tells whom they hold.
        """
        if self._is_foreign or not (self._is_held and isinstance(self._publisher, Warehouse)):
            return set()
        is_erased = self._sent.privacy != privacy
        return self._changed() if is_erased else self._changed() - self._current.keys()

    def clear(self, days: Collection[date], privacy: str) -> None:
        assert isinstance(self._publisher, Warehouse)
        if self._is_foreign:
            return
        self._save(dates=self._sent.dates | dict.fromkeys(days, _UNKNOWN))
        if self._is_held:
            self._publisher.clear(self._rows, sorted(days))
        self._save(dates=self._without(days), privacy=privacy)
        self._note.save({*self._current, *self._sent.dates})

    def _own_views(self) -> list[View]:
        """Lists the table's views, without those whose names someone else has taken."""
        publisher, views = self._publisher, own_views(self._table)
        if not (isinstance(publisher, KeepsViews) and self._sent.has_marks):
            return views
        return [one for one in views if may_replace(one.name, publisher.mark_on(one.name))]

    def _changed(self) -> set[date]:
        current, there = self._current, self._sent.dates
        return {day for day in {*current, *there} if current.get(day) != there.get(day)}

    def _without(self, days: Collection[date]) -> dict[date, str]:
        return {day: digest for day, digest in self._sent.dates.items() if day not in days}

    def _save(self, **changes: object) -> None:
        self._sent = self._sent.model_copy(update=changes)
        self._lake.write_bytes(self._path, self._sent.model_dump_json().encode())
