"""Defines how a default column is declared, and the calendar columns that all tables share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Generic, TypeVar, get_args

import pyarrow as pa

from watcherd.contract.spec import Weekday
from watcherd_jobs.dictionaries import ENCODED, decoded
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.values import AMOUNT, TEXT

Source = TypeVar("Source")

CUSTOM_COLUMNS = 400  # of each kind, in every table that has them
DATE = pa.date32()
_WEEKDAYS: tuple[str, ...] = get_args(Weekday)


@dataclass(frozen=True)
class Column(Generic[Source]):
    name: str
    type: pa.DataType
    description: str
    fill: Callable[[Source], pa.Array | None]  # None: null in every row
    reads: tuple[str, ...] = ()  # the columns upstream that `fill` uses
    label: str | None = None
    is_optional: bool = False  # a table has it only once it is used


def filled(columns: Iterable[Column[Source]], source: Source) -> dict[str, pa.Array]:
    """Computes the columns from `source`, leaving out those that are null in every row."""
    return {name: decoded(array) for name, array in encoded(columns, source).items()}


def encoded(columns: Iterable[Column[Source]], source: Source) -> dict[str, pa.Array]:
    """Computes the same columns as `filled`, but text may stay encoded, which writes faster."""
    return {c.name: array for c in columns if (array := _values(c, source)) is not None}


def _values(column: Column[Source], source: Source) -> pa.Array | None:
    try:
        array = column.fill(source)
        if array is None or array.null_count == len(array):
            return None
        if array.type == column.type or (array.type, column.type) == (ENCODED, TEXT):
            return array
        return array.cast(column.type)
    except pa.ArrowInvalid as error:
        if column.type != AMOUNT or "precision" not in str(error):
            raise
        raise JobError(
            f"A sum or share of {column.name} is 10^20 or more, which its column cannot hold."
            f" Correct the event mapping '{column.name}' if there is one, or else the feed."
        ) from None


def schema_of(columns: Iterable[Column[Source]]) -> pa.Schema:
    return pa.schema((column.name, column.type) for column in columns)


def calendar_columns(
    dates_of: Callable[[Source], tuple[pa.Array, Weekday]], reads: tuple[str, ...] = ()
) -> list[Column[Source]]:
    """Declares the date, week, month and weekday columns.

    `dates_of` gives each row's date, and the day that weeks start on.
    """

    def column(
        name: str, kind: pa.DataType, description: str, of: Callable[[date, Weekday], object]
    ) -> Column[Source]:
        def fill(source: Source) -> pa.Array:
            dates, week_start = dates_of(source)
            distinct = dates.dictionary_encode()
            values = pa.array(
                [of(day, week_start) for day in distinct.dictionary.to_pylist()], kind
            )
            return (values.dictionary_encode() if kind == TEXT else values).take(distinct.indices)

        return Column(name, kind, description, fill, reads)

    return [
        column("event_date", DATE, "the date of date_time", lambda day, _: day),
        column("week_start_date", DATE, "the first day of its week, by week_start", _week_start),
        column("month_start_date", DATE, "the first day of its month", _month_start),
        column("day_of_week", TEXT, "Monday to Sunday", _day_name),
    ]


def _week_start(day: date, week_start: Weekday) -> date:
    return day - timedelta(days=(day.weekday() - _WEEKDAYS.index(week_start)) % 7)


def _month_start(day: date, _: Weekday) -> date:
    return day.replace(day=1)


def _day_name(day: date, _: Weekday) -> str:
    return _WEEKDAYS[day.weekday()].title()
