"""Removes from tb_audit_items the items that may be an erased visitor's.

An item names no visitor. So a date on which a visitor had hits loses all its items, and its next
audit gives it those that are left.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from watcherd.contract.privacy import VISITOR_ID
from watcherd_jobs.hits.erased import Erased
from watcherd_jobs.hits.values import whole
from watcherd_jobs.lake.files import EVENT_DATE, HIT_DATE
from watcherd_jobs.privacy.finding import Positions
from watcherd_jobs.privacy.holdings import Holding
from watcherd_jobs.privacy.searching import Found


def add_audited_items(found: Found, erased: Erased, held: Sequence[Holding]) -> None:
    """Adds to what a search has found the rows to remove from each table of audited items."""
    events_held = [one for one in held if one.process == "event" and not one.is_development]
    touched = {file.partition[EVENT_DATE] for one in events_held for file, _ in found.files_in(one)}
    touched |= set(_dates_of_raw_rows(found, held))
    for holding in filter(has_items, held):
        # Without its events, nothing says who was on a date.
        events = (one for one in events_held if _app_of(one) == _app_of(holding))
        searched = {day for one in events for day in one.table.partition_values(EVENT_DATE)}
        if rows := dict(_rows(holding, erased, searched - touched)):
            found.rows[holding.name] = rows


def _dates_of_raw_rows(found: Found, held: Sequence[Holding]) -> Iterator[str]:
    """Yields the dates of the rows found in tb_raw. Adobe may count hits that a filter left out."""
    for raw in (one for one in held if one.is_raw and not one.is_development):
        for file, rows in found.files_in(raw):
            dates = raw.lake.read(file, [HIT_DATE])[HIT_DATE].take(rows)
            yield from map(str, dates.unique().to_pylist())


def has_items(holding: Holding) -> bool:
    return holding.process == "audit" and "item" in holding.table.schema.names


def _app_of(holding: Holding) -> str | None:
    return holding.table.info.app if holding.table.info else None


def _rows(items: Holding, erased: Erased, clear: set[str]) -> Iterator[tuple[str, Positions]]:
    """Yields each file's rows to remove. On the `clear` dates, those are only listed values."""
    for file in items.slices:
        goes = np.ones(file.rows, bool)
        if file.partition[EVENT_DATE] in clear:
            texts = whole(items.lake.read(file, ["item"])["item"])
            goes = np.any([erased.among(c, texts) for c in (VISITOR_ID, *erased.columns)], axis=0)
        if goes.any():
            yield file.address, np.flatnonzero(goes)
