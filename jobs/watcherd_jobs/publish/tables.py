"""Reads a table's rows by date for the targets, and defines what a publisher must do."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import pyarrow as pa

from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.lake.files import PERIOD, PERIOD_DATE, date_of

if TYPE_CHECKING:
    from watcherd_jobs.reading.views import View  # sqlglot would slow the start of every run

# A table without dates, such as tb_channel, is sent whole, as if all its rows were of this date.
WHOLE = date.min

Days = Mapping[date, Sequence[DataFile]]  # slices; a date with none is to be emptied


@dataclass(frozen=True)
class Rows:
    """Reads one table's files. Tasks can carry it."""

    lake: Lake
    table: str
    schema: pa.Schema
    date_column: str | None  # None in a table without dates

    @classmethod
    def of(cls, lake: Lake, table: Table) -> Self:
        if not table.partition_by:
            return cls(lake, table.name, table.schema, None)
        if table.partition_by[0] != PERIOD:
            return cls(lake, table.name, table.schema, table.partition_by[0])
        schema = table.schema.insert(0, pa.field(PERIOD_DATE, pa.date32()))
        return cls(lake, table.name, schema, PERIOD_DATE)

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        return {column.name: column.type for column in self.schema}

    def read(
        self, files: Sequence[DataFile], names: Sequence[str] | None = None
    ) -> Iterator[pa.Table]:
        """Yields the rows one slice at a time, which bounds the memory."""
        schema = pa.schema((name, self.types[name]) for name in names) if names else self.schema
        position = schema.get_field_index(self.date_column) if self.date_column else -1
        for file in files:
            rows = self.lake.read(file, schema)
            if position >= 0:
                dates = pa.repeat(day_of(file), rows.num_rows)
                rows = rows.set_column(position, self.date_column, dates)
            yield rows

    def filled(self, file: DataFile) -> set[str]:
        """Returns the columns that have a value in the slice's file, which stores no others."""
        held = self.lake.columns_in(file)
        return self.types.keys() & {*held, *file.partition, self.date_column}

    def where(self, days: Collection[date]) -> str:
        """Returns the SQL clause that limits a statement to `days`, if the table has dates."""
        dates = ", ".join(f"'{day}'" for day in days)
        return f" WHERE {self.date_column} IN ({dates})" if self.date_column else ""


class Publisher(Protocol):
    def holds(self, rows: Rows) -> bool:
        """Says whether the target has the table. If not, it is sent every date."""

    def replace(self, table: Table, rows: Rows, days: Days, views: Sequence["View"]) -> None:
        """Replaces each date in `days` with its files' rows, and updates columns and `views`."""


@runtime_checkable
class Warehouse(Publisher, Protocol):
    def clear(self, rows: Rows, days: Collection[date]) -> None:
        """Deletes `days` from the target's table, even if its columns no longer fit the rows."""


@runtime_checkable
class Versioned(Publisher, Protocol):
    """A target that keeps replaced files for a while, since a running query may still read them."""

    def sweep(self, rows: Rows, *, at_once: bool) -> None:
        """Deletes the replaced files whose time is up, or with `at_once` all of them."""


@runtime_checkable
class KeepsViews(Publisher, Protocol):
    def has_table(self, name: str) -> bool:
        """Says whether a view could read a table of that name, whichever app has sent it."""

    def mark_on(self, view: str) -> str | None:
        """Returns the mark on whatever has a view's name: "" for none, or None if nothing has."""

    def replace_view_across(self, view: "View", mark: str) -> None:
        """Creates or updates a view of several apps' tables, all of which the target has.

        Another app may not have sent its newest columns yet, and the view must do without those.
        """


def day_of(file: DataFile) -> date:
    return date_of(file) if file.partition else WHOLE


def files_by_day(table: Table) -> dict[date, list[DataFile]]:
    days = defaultdict(list)
    for file in table.files():
        if file.rows:
            days[day_of(file)].append(file)
    return dict(days)


def size_of(files: Sequence[DataFile]) -> int:
    return sum(file.size for file in files)


def refuse_retyped(
    table: str, there: Mapping[str, object], here: Mapping[str, object], drop: str
) -> None:
    """Raises if a column's type differs at the target. `drop` is the SQL that the user is to run.

    A table that others query is never dropped or rewritten unasked.
    """
    changes = [
        f"{name} from {there[name]} to {kind}"
        for name, kind in here.items()
        if there.get(name, kind) != kind
    ]
    if changes:
        raise JobError(
            f"The target's {table} gets no rows, because a column's type has changed:"
            f" {listed(changes)}. Run `{drop}` there, then `watcherctl retry` this run. The table"
            " is made anew from the store, so grant its readers their rights again."
        )


def refuse_too_wide(table: str, columns: int, service: str, most: int) -> None:
    if columns > most:
        raise JobError(
            f"{table} has {columns:,} columns, and {service} takes {most:,}."
            " Leave it out of the target's `tables`, or publish it as files."
        )
