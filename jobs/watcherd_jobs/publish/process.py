"""A publish step: sends one target the dates whose files are not those that it last got."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from importlib import import_module
from typing import TYPE_CHECKING

from watcherd.contract.base import Message
from watcherd.contract.copies import Destination
from watcherd.contract.publish import PublishedTable, PublishFigures, PublishSpec
from watcherd.contract.spec import Spec
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.lake.store import own_folder
from watcherd_jobs.publish.copies import CopyNote
from watcherd_jobs.publish.digests import files_digest, shape_digest, target_digest
from watcherd_jobs.publish.tables import Publisher, Rows, files_by_day
from watcherd_jobs.tasks import Progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

DATES_PER_TRANSACTION = 31  # so that a long catch-up keeps what it has done
_UNKNOWN = ""
_EXTRAS = ("redshift", "bigquery", "glue")


class Sent(Message):
    """Digests of what a target has of one table."""

    target: str = _UNKNOWN
    shape: str = _UNKNOWN
    dates: dict[date, str] = {}  # noqa: RUF012


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, publish: PublishSpec
) -> PublishFigures:
    published = {}
    with open_publisher(spark, lake, publish) as publisher:
        for done, name in enumerate(publish.tables):
            progress(done / len(publish.tables))
            table = lake.table(name)
            if table and (sent := _send(publisher, lake, table, publish, spec.app.prefix)):
                log.info("%s: dates sent: %s; rows: %s", name, len(sent.dates), sent.rows)
                published[name] = sent
    return PublishFigures(tables=published)


def _send(
    publisher: Publisher, lake: Lake, table: Table, publish: PublishSpec, prefix: str
) -> PublishedTable | None:
    rows, files = Rows.of(lake, table), files_by_day(table)
    current = {day: files_digest(own) for day, own in files.items()}
    access = lake.credentials.targets.get(getattr(publish.target, "connection", ""))
    target, shape = target_digest(publish.target, access), shape_digest(rows, table.info)

    path = f"{own_folder(prefix)}/published/{publish.name}/{table.name}.json"
    where = Destination.of(publish.target, lake.credentials.targets)
    note = CopyNote(lake, prefix, publish.name, table.name, where)

    sent = Sent.model_validate_json(lake.read_bytes(path) or b"{}")
    if not publisher.holds(rows) or sent.target != target:
        sent = Sent(target=target, dates=dict.fromkeys(sent.dates, _UNKNOWN))
    # A date that was sent here under another name, or before a move away, may have to be emptied.
    there = dict.fromkeys(note.dates, _UNKNOWN) | sent.dates
    note.save({*current, *there})
    changed = {day for day in {*current, *there} if current.get(day) != there.get(day)}
    due = sorted(changed | current.keys() & set(publish.again), reverse=True)
    if not due and sent.shape == shape:
        return None

    # Saved first: a crash may leave a date in the target that the table then loses.
    dates = there | dict.fromkeys(due, _UNKNOWN)
    lake.write_bytes(path, Sent(target=target, dates=dates).model_dump_json().encode())
    for start in range(0, max(len(due), 1), DATES_PER_TRANSACTION):
        batch = sorted(due[start : start + DATES_PER_TRANSACTION])
        publisher.replace(table, rows, {day: files.get(day, []) for day in batch})
        dates = {day: digest for day, digest in dates.items() if day not in batch}
        dates |= {day: current[day] for day in batch if day in current}
        done = Sent(target=target, shape=shape, dates=dates)
        lake.write_bytes(path, done.model_dump_json().encode())
    note.save(current)
    count = sum(file.rows for day in due for file in files.get(day, []))
    return PublishedTable(dates=tuple(sorted(due)), rows=count)


@contextmanager
def open_publisher(spark: "SparkSession", lake: Lake, publish: PublishSpec) -> Iterator[Publisher]:
    kind = publish.target.type
    try:
        module = import_module(f"watcherd_jobs.publish.{kind}")
    except ImportError as error:
        package = f"'watcherd[{kind}]'" if kind in _EXTRAS else "watcherd"
        raise JobError(
            f"Publishing to {kind} needs a package that Spark's Python lacks ({error})."
            f" Run: pip install {package}"
        ) from None
    with module.opened(spark, lake, publish.target) as publisher:
        yield publisher
