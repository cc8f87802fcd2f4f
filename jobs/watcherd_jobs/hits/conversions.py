"""Applies Adobe's rules for events, orders, units and revenue, per hit and per product."""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.hits import event_ids, lists
from watcherd_jobs.hits.values import (
    AMOUNT,
    Numbers,
    amounts,
    as_lists,
    first_of_each,
    numbers,
    spread,
    spread_by,
    whole,
    without,
)

_ZERO = pa.scalar(Decimal(0), AMOUNT)
_ONE = pa.scalar(Decimal(1), AMOUNT)
_EVENT_NUMBERS = {key: number for number, key in event_ids.CUSTOM_EVENT_IDS.items()}
_CUSTOM_IDS = np.array(list(_EVENT_NUMBERS))
_INSTANCE_IDS = np.array(sorted(event_ids.INSTANCE_IDS.values()))
_MERCHANDISING_EVARS = {key: number for number, key in event_ids.MERCHANDISING_KEYS.items()}


class Conversions:
    """Reads some hits' event and product lists. An *entry* is one item of a product list."""

    def __init__(
        self,
        event_lists: pa.Array,
        product_lists: pa.Array,
        is_duplicate_purchase: pa.Array,
        usual_ids: Mapping[int, int],
    ) -> None:
        self.malformed: Counter[str] = Counter()
        self._count = len(event_lists)
        self._event_lists = without(event_lists, is_duplicate_purchase)
        self._product_lists = product_lists
        self._is_hidden = numbers(is_duplicate_purchase)
        self._usual_ids = usual_ids

    # Per hit.

    def has_event(self, event_id: int) -> Numbers:
        events = self._events
        return self._marks(numbers(events["row"])[numbers(events["id"]) == event_id])

    @cached_property
    def is_order(self) -> Numbers:
        return self.has_event(event_ids.PURCHASE)

    def is_product_view(self, duplicate_events: pa.Array) -> Numbers:
        """Marks the hits that have a product view, or that send products with no event.

        `duplicate_events` is the feed's column: an event that Adobe has removed was still sent.
        """
        ids, rows = numbers(self._events["id"]), numbers(self._events["row"])
        is_success = np.isin(ids, [event_ids.PURCHASE, *event_ids.SHOPPING_EVENTS.values()])
        has_event = self._marks(rows[is_success | np.isin(ids, _CUSTOM_IDS)])
        naming = numbers(self._entry_events["row"])[numbers(self._entry_events["id"]) != 0]
        has_event[self.entry_rows[naming]] = True
        has_event |= numbers(duplicate_events.is_valid())
        has_product = self._marks(self.entry_rows[numbers(self.entry_products.is_valid())])
        is_implied = has_product & ~has_event & ~self._is_hidden
        return np.asarray(self.has_event(event_ids.PRODUCT_VIEW) | is_implied)

    def sum_of_entries(self, values: pa.Array) -> pa.Array:
        """Adds up each order's `entry_units` or `entry_revenue`. Any other hit gets 0."""
        entries = pa.table({"row": self.entry_rows, "value": values})
        sums = _sums(entries.filter(self.is_order[self.entry_rows]), ["row"])
        return spread(sums["value"], numbers(sums["row"]), self._count).fill_null(_ZERO)

    @cached_property
    def metrics(self) -> dict[int, pa.Array]:
        """Returns each hit's value of each custom event, by event number.

        The value is the hit's own, or else the sum of its products', or else 1.
        """
        return _by_event_number(self._event_sums, self._count)

    @cached_property
    def unnamed_metrics(self) -> dict[int, pa.Array]:
        """Returns `metrics`, but only on the hits where no product entry names the event.

        Such a value goes to every product of the hit.
        """
        sums = self._event_sums
        return _by_event_number(sums.filter(sums["naming"].is_null()), self._count)

    @cached_property
    def overruling_metrics(self) -> dict[int, pa.Array]:
        """Returns `metrics` only where the hit's own value replaces those of its entries."""
        sums = self._event_sums
        is_on_both = pc.and_(sums["naming"].is_valid(), sums["own"].is_valid())
        return _by_event_number(sums.filter(is_on_both), self._count)

    @cached_property
    def evar_instances(self) -> pa.Array:
        """Lists the numbers of the eVars that each hit set, rather than inherited."""
        ids, rows = numbers(self._events["id"]), numbers(self._events["row"])
        is_instance = np.isin(ids, _INSTANCE_IDS)
        evars = np.searchsorted(_INSTANCE_IDS, ids[is_instance]) + 1
        firsts = first_of_each(rows[is_instance], evars)
        return as_lists(pa.array(evars[firsts], pa.int32()), rows[is_instance][firsts], self._count)

    # Per entry.

    @cached_property
    def entry_rows(self) -> Numbers:
        return numbers(self._entries["row"])

    @cached_property
    def entry_products(self) -> pa.Array:
        return self.entry_text("product")

    def entry_text(self, field: str) -> pa.Array:
        return lists.unmasked(whole(self._entries[field]))

    @cached_property
    def entry_units(self) -> pa.Array:
        return self._on_orders("quantity", "units")

    @cached_property
    def entry_revenue(self) -> pa.Array:
        """Returns each entry's price on an order, or else 0.

        The price is the line's total: it is never multiplied by the quantity.
        """
        return self._on_orders("price", "revenue")

    @cached_property
    def is_product(self) -> Numbers:
        """Marks the entries that count as products: those with a name, units or revenue.

        A nameless entry that was bought must count, or its money would vanish.
        """
        is_bought = pc.or_(
            pc.not_equal(self.entry_units, _ZERO), pc.not_equal(self.entry_revenue, _ZERO)
        )
        return numbers(pc.or_(self.entry_products.is_valid(), is_bought))

    @cached_property
    def entry_metrics(self) -> dict[int, pa.Array]:
        events = self._custom(self._entry_events)
        values = {"row": events["row"], "id": events["id"], "value": _value_or_one(events)}
        return _by_event_number(_sums(pa.table(values), ["row", "id"]), len(self._entries))

    @cached_property
    def entry_evars(self) -> dict[int, pa.Array]:
        evars = lists.split_evars(self._unless_hidden("evars"))
        keys, rows = numbers(evars["key"]), numbers(evars["row"])
        columns = spread_by(keys, evars["value"], rows, len(self._entries))
        known = columns.keys() & _MERCHANDISING_EVARS.keys()
        return {_MERCHANDISING_EVARS[key]: columns[key] for key in known}

    @cached_property
    def _event_sums(self) -> pa.Table:
        """Builds a row for each custom event of each hit, with its `value` and its sources."""
        own, of_entries = self._custom(self._events), self._custom(self._entry_events)
        ones = without(pa.repeat(_ONE, len(own)), whole(own["has_value"]))
        on_hits = {"row": own["row"], "id": own["id"], "own": own["value"], "bare": ones}
        on_entries = {
            "row": self.entry_rows[numbers(of_entries["row"])],
            "id": of_entries["id"],
            "entries": _value_or_one(of_entries),
            "naming": pa.repeat(_ONE, len(of_entries)),
        }
        both = [pa.table(on_hits), pa.table(on_entries)]
        sums = _sums(pa.concat_tables(both, promote_options="default"), ["row", "id"])
        with_bare = pc.add(sums["own"], sums["bare"].fill_null(_ZERO)).cast(AMOUNT)
        return sums.append_column("value", pc.coalesce(with_bare, sums["entries"], sums["bare"]))

    @cached_property
    def _events(self) -> pa.Table:
        return lists.split_events(lists.masked(self._event_lists), b",", self._usual_ids)

    @cached_property
    def _entries(self) -> pa.Table:
        return lists.split_products(lists.masked(self._product_lists))

    @cached_property
    def _entry_events(self) -> pa.Table:
        return lists.split_events(self._unless_hidden("events"), b"|", self._usual_ids)

    def _unless_hidden(self, field: str) -> pa.Array:
        return without(whole(self._entries[field]), pa.array(self._is_hidden[self.entry_rows]))

    def _on_orders(self, field: str, metric: str) -> pa.Array:
        """Returns each entry's quantity or price on a purchase hit, and 0 on any other hit."""
        sent = without(self.entry_text(field), pa.array(~self.is_order[self.entry_rows]))
        values = amounts(sent)
        self.malformed[metric] += values.null_count - sent.null_count
        return values.fill_null(_ZERO)

    def _custom(self, events: pa.Table) -> pa.Table:
        custom = events.filter(np.isin(numbers(events["id"]), _CUSTOM_IDS))
        unreadable = custom["id"].filter(pc.and_(custom["has_value"], custom["value"].is_null()))
        self.malformed.update(f"cust_metric{_EVENT_NUMBERS[k]}" for k in unreadable.to_pylist())
        return custom

    def _marks(self, rows: Numbers) -> Numbers:
        marks = np.zeros(self._count, bool)
        marks[rows] = True
        return marks


def _value_or_one(events: pa.Table) -> pa.ChunkedArray:
    return pc.if_else(events["has_value"], events["value"], _ONE)


def _sums(rows: pa.Table, keys: list[str]) -> pa.Table:
    names = [name for name in rows.column_names if name not in keys]
    sums = rows.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in names])
    totals = {name: sums[f"{name}_sum"].cast(AMOUNT) for name in names}
    return pa.table({key: sums[key] for key in keys} | totals)


def _by_event_number(sums: pa.Table, count: int) -> dict[int, pa.Array]:
    columns = spread_by(numbers(sums["id"]), sums["value"], numbers(sums["row"]), count)
    return {_EVENT_NUMBERS[key]: column for key, column in columns.items()}
