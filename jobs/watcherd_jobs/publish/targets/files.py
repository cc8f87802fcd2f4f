"""Publishes tables as files, in a store or on HDFS.

A date or an hour is one file with a fixed name, so replacing it cannot double a row.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.access import Credentials
from watcherd.contract.places import DELTA_LOG, Place
from watcherd.contract.publish import FilesTarget, Layout
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.publish.sql import SPARK, own_views, sql_type, without_unlike_nests
from watcherd_jobs.publish.tables import Days, Rows, size_of
from watcherd_jobs.publish.targets import formats
from watcherd_jobs.publish.targets.folders import Folder, open_folder
from watcherd_jobs.reading.views import View
from watcherd_jobs.spark.scratch import task_folder
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

HOUR = "event_hour"
COLUMNS_FILE, VIEWS_FILE = "_columns.json", "_views.sql"
VIEWS_FOLDER = "_views"  # of those across apps
VERSION = "version-"  # starts the name of each folder that a Glue target writes
_NO_HOUR = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def opened(spark: "SparkSession", lake: Lake, target: FilesTarget) -> Iterator["Files"]:
    yield Files(spark, lake, target)


class Files:
    def __init__(self, spark: "SparkSession", lake: Lake, target: FilesTarget) -> None:
        self._spark, self._target = spark, target
        self._folder = open_folder(target.place, lake.credentials)

    def holds(self, rows: Rows) -> bool:
        names = self._folder.names(rows.table)
        if f"{DELTA_LOG}/" in names:
            place = (self._target.place / rows.table).uri
            raise JobError(f"{place} is a Delta table. Give the target another `path`.")
        return COLUMNS_FILE in names

    def replace(self, table: Table, rows: Rows, days: Days, views: Sequence[View]) -> None:
        top = self._folder.names(rows.table)
        work = partial(_replace_day, self._folder, self._target.layout, rows, top)
        run_tasks(self._spark, work, list(days.items()), size=lambda d: size_of(d[1]))
        # If this target was Glue's before, its rows would be read twice and escape erasures.
        for version in (name for name in top if name.startswith(VERSION)):
            for path in list(_walk(self._folder, rows.table, version)):
                self._folder.remove(f"{rows.table}/{path}")
        self._describe(table, rows)

    def has_table(self, name: str) -> bool:
        return COLUMNS_FILE in self._folder.names(name)

    def mark_on(self, view: str) -> str | None:
        """Reads the mark from the first line of the view's file."""
        if f"{view}.sql" not in self._folder.names(VIEWS_FOLDER):
            return None
        text = self._folder.read(f"{VIEWS_FOLDER}/{view}.sql").decode(errors="replace")
        return text.partition("\n")[0].removeprefix("-- ")

    def replace_view_across(self, view: View, mark: str) -> None:
        statement = _statement(without_unlike_nests(view))
        self._put(f"{VIEWS_FOLDER}/{view.name}.sql", f"-- {mark}\n{statement}")

    def _describe(self, table: Table, rows: Rows) -> None:
        labels = table.info.labels if table.info else {}
        keys = partition_keys(rows, self._target.layout)
        columns = [
            {"name": name, "type": SPARK.sql(sql_type(kind)), "label": labels.get(name)}
            for name, kind in rows.types.items()
        ]
        views = "".join(map(_statement, own_views(table)))
        description = json.dumps({"partitioned_by": keys, "columns": columns}, indent=1)
        for name, text in ((VIEWS_FILE, views), (COLUMNS_FILE, description)):
            if text:
                self._put(f"{rows.table}/{name}", text)

    def _put(self, path: str, text: str) -> None:
        with task_folder() as scratch:
            Path(scratch, "text").write_text(text, encoding="utf-8")
            self._folder.put(Path(scratch, "text"), path)


def _statement(view: View) -> str:
    return f"CREATE OR REPLACE VIEW {SPARK.quoted(view.name)} AS {SPARK.sql(SPARK.query(view))};\n"


def partition_keys(rows: Rows, layout: Layout) -> list[str]:
    """Returns the columns that the folders are named for. The files leave them out."""
    if layout.partition_scheme == "none" or not rows.date_column:
        return []
    has_hours = HOUR in rows.types and pa.types.is_integer(rows.types[HOUR])
    return [
        rows.date_column,
        *([HOUR] if has_hours and layout.partition_scheme == "hourly" else []),
    ]


def write_day(
    folder: Folder,
    layout: Layout,
    rows: Rows,
    item: tuple[date, Sequence[DataFile]],
    under: str = "",
) -> list[str]:
    """Writes one date's files, and returns their paths from the table's folder."""
    day, files = item
    keys, written = partition_keys(rows, layout), []
    schema = pa.schema(column for column in rows.schema if column.name not in keys)
    with task_folder() as scratch:
        spool = Path(scratch, "spool")
        for inner, parts in _contents(Path(scratch), keys, rows, day, files):
            formats.write_file(spool, schema, layout, (part.drop_columns(keys) for part in parts))
            written.append(f"{under}{inner}{_stem(rows, day)}{formats.ending(layout)}")
            folder.put(spool, f"{rows.table}/{written[-1]}")
    return written


def _replace_day(
    folder: Folder,
    layout: Layout,
    rows: Rows,
    top: Sequence[str],
    item: tuple[date, Sequence[DataFile]],
) -> None:
    day, written = item[0], write_day(folder, layout, rows, item)
    # Under any layout, since the target's settings may have changed, and a crash's drafts too.
    for path in [*top, *_walk(folder, rows.table, f"{rows.date_column}={day}/")]:
        if f"{_stem(rows, day)}." in path.rpartition("/")[2] and path not in written:
            folder.remove(f"{rows.table}/{path}")


def _stem(rows: Rows, day: date) -> str:
    return f"part-{day if rows.date_column else 'all'}"


def _walk(folder: Folder, table: str, path: str) -> Iterator[str]:
    for name in folder.names(f"{table}/{path}".rstrip("/")):
        yield from _walk(folder, table, path + name) if name.endswith("/") else [path + name]


def _contents(
    scratch: Path, keys: Sequence[str], rows: Rows, day: date, files: Sequence[DataFile]
) -> Iterator[tuple[str, Iterable[pa.Table]]]:
    """Yields each of a date's folders with its rows.

    They come one after another because a wide table's writer takes much memory.
    """
    folder = f"{rows.date_column}={day}/" if keys else ""
    if HOUR not in keys:
        yield from [(folder, rows.read(files))] if files else []
        return
    local = Lake(Place.local(scratch), Credentials())
    pieces = defaultdict(list)
    for file in files:
        (whole,) = rows.read([file], sorted({*rows.filled(file), HOUR}))
        for hour in pc.unique(whole[HOUR]).to_pylist():
            is_own = pc.is_null(whole[HOUR]) if hour is None else pc.equal(whole[HOUR], hour)
            pieces[hour].append(local.write("hours", {}, whole.filter(is_own)))
    for hour, own in pieces.items():
        parts = (local.read(piece, rows.schema) for piece in own)
        yield f"{folder}{HOUR}={_NO_HOUR if hour is None else hour}/", parts
