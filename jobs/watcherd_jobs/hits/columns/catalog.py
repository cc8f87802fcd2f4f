"""Lists each process's default columns and their labels, without Spark."""

from collections.abc import Collection
from typing import Any

from watcherd.contract.enrich import EnrichSpec
from watcherd_jobs.hits.columns.declaring import Column
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.columns.product_columns import PRODUCT_COLUMNS
from watcherd_jobs.hits.columns.rollup_columns import SESSION_COLUMNS, VISITOR_COLUMNS

COLUMNS: dict[str, tuple[Column[Any], ...]] = {
    "event": EVENT_COLUMNS,
    "product": PRODUCT_COLUMNS,
    "session": SESSION_COLUMNS,
    "visitor": VISITOR_COLUMNS,
}


def default_columns(process: str) -> tuple[Column[Any], ...]:
    """Returns the columns that the process's table always has.

    A column's `label` is None where its name serves as one.
    """
    return tuple(column for column in COLUMNS[process] if not column.is_optional)


def labels_of(process: str, spec: EnrichSpec, columns: Collection[str]) -> dict[str, str]:
    """Gives the labels of a table with those columns: the user's, or else the defaults."""
    defaults = {c.name: c.label for c in COLUMNS[process] if c.label and c.name in columns}
    return defaults | {entry.name: entry.label for entry in spec.mapping if entry.label}
