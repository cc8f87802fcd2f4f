"""Declares the default columns of tb_product."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.dictionaries import codes_of
from watcherd_jobs.hits.columns.declaring import CUSTOM_COLUMNS, Column
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.columns.sharing import shares
from watcherd_jobs.hits.conversions import Conversions
from watcherd_jobs.hits.event_ids import EVARS, EVENTS, SHOPPING_EVENTS
from watcherd_jobs.hits.hits import UPLOADED_FOR
from watcherd_jobs.hits.values import (
    AMOUNT,
    COUNT,
    TEXT,
    Numbers,
    as_lists,
    numbers,
    whole,
    without,
)

LIST_COLUMNS = ("event_list", "product_list", "is_duplicate_purchase", "orders")
HIT_METRICS = ("orders", "product_views", *SHOPPING_EVENTS)
_EVENT_TYPES = {column.name: column.type for column in EVENT_COLUMNS}


class Products:
    """Expands some rows of tb_event into one line for each product, in their order.

    `shared` names the amounts that the user's event mapping has replaced. Each hit's is then shared
    among its products, and a hit that has an amount but no product gets a row for it.
    """

    def __init__(
        self, events: pa.Table, usual_ids: Mapping[int, int], shared: Collection[str] = ()
    ) -> None:
        self._events, self._shared = events, shared
        self.conversions = Conversions(
            whole(events["event_list"]),
            whole(events["product_list"]),
            whole(events["is_duplicate_purchase"]).fill_null(False),
            usual_ids,
        )
        entries = np.flatnonzero(self.conversions.is_product)
        rows = self.conversions.entry_rows[entries]
        for name in shared:
            has_amount = numbers(pc.not_equal(events[name], 0).fill_null(False))
            lacking = np.setdiff1d(np.flatnonzero(has_amount), rows)
            places = np.searchsorted(rows, lacking)
            entries, rows = np.insert(entries, places, -1), np.insert(rows, places, lacking)
        self._entries = pa.array(entries, mask=entries < 0)
        self.hit_rows = rows
        self.count = len(rows)

    def of_hit(self, column: str) -> pa.Array:
        return whole(self._events[column]).take(self.hit_rows)

    def of_entry(self, values: pa.Array | None) -> pa.Array | None:
        return None if values is None else values.take(self._entries)

    def amounts(self, name: str, of_entries: pa.Array) -> pa.Array:
        listed = of_entries.take(self._entries).fill_null(0)
        if name in self._shared:
            return shares(self.of_hit(name), listed, self.hit_rows)
        # A feed with no event list cannot say what was bought.
        is_unknown = pc.and_(self.of_hit("orders").is_null(), self.of_hit(name).is_null())
        return without(listed, is_unknown)

    def metric(self, number: int) -> pa.Array | None:
        """Returns a custom event's value on each line: the hit's if it applies, else its own."""
        of_hit, own = self._from_hit.get(number), self.conversions.entry_metrics.get(number)
        if own is None:
            return of_hit
        return self.of_entry(own) if of_hit is None else pc.coalesce(of_hit, self.of_entry(own))

    @cached_property
    def hit_events(self) -> pa.Array:
        """Lists, for each line, the numbers of the custom events that it takes from its hit."""
        events = sorted(self._from_hit)
        has = np.array([numbers(self._from_hit[number].is_valid()) for number in events], bool)
        lines, places = np.nonzero(has.reshape(len(events), self.count).T)
        return as_lists(pa.array(events, pa.int32()).take(places), lines, self.count)

    @cached_property
    def _from_hit(self) -> dict[int, pa.Array]:
        conversions = self.conversions
        taken = {n: values.take(self.hit_rows) for n, values in conversions.unnamed_metrics.items()}
        for number, values in conversions.overruling_metrics.items():
            is_other = conversions.entry_metrics[number].take(self._entries).is_null()
            overruled = without(values.take(self.hit_rows), is_other)
            taken[number] = pc.coalesce(overruled, taken.get(number, overruled))
        return taken

    @property
    def positions(self) -> Numbers:
        return np.arange(self.count) - np.searchsorted(self.hit_rows, self.hit_rows) + 1


def _of_hit(name: str, description: str = "the hit's", source: str = "") -> Column[Products]:
    source = source or name
    return Column(name, _EVENT_TYPES[source], description, lambda p: p.of_hit(source), (source,))


def _text(name: str) -> Column[Products]:
    description = f"the {name} in post_product_list"
    return Column(name, TEXT, description, lambda p: p.of_entry(p.conversions.entry_text(name)))


def _sales_column(name: str, field: str, of: Callable[[Conversions], pa.Array]) -> Column[Products]:
    def fill(products: Products) -> pa.Array:
        return products.amounts(name, of(products.conversions))

    return Column(name, AMOUNT, f"on an order, the product's {field}; else 0", fill, (name,))


def _merchandising_evar(number: int) -> Column[Products]:
    if number > EVARS:
        return Column(f"cust_field{number}", TEXT, "free for a mapping", lambda _: None)
    return Column(
        f"cust_field{number}",
        TEXT,
        f"the product's merchandising eVar{number}",
        lambda products: products.of_entry(products.conversions.entry_evars.get(number)),
        label=f"evar{number}",
    )


def _product_event(number: int) -> Column[Products]:
    return Column(
        f"cust_metric{number}",
        AMOUNT,
        f"event{number}: the line's own value, or the hit's, once for each product",
        lambda products: products.metric(number),
        label=f"event{number}",
        is_optional=number > CUSTOM_COLUMNS,
    )


_FROM_HIT = (
    *("report_suite", "currency", "event_date", "week_start_date", "month_start_date"),
    *("day_of_week", "event_hour", "hit_time", "hit_id", "visitor_id", "session_id"),
    *(UPLOADED_FOR, "page_name", "campaign", "purchase_id"),
)

PRODUCT_COLUMNS: tuple[Column[Products], ...] = (
    *map(_of_hit, _FROM_HIT),
    Column(
        "product_position",
        COUNT,
        "its place among the hit's products, from 1",
        lambda products: pa.array(products.positions),
    ),
    _text("product"),
    _text("category"),
    _sales_column("units", "quantity", lambda conversions: conversions.entry_units),
    _sales_column("revenue", "price", lambda conversions: conversions.entry_revenue),
    *(_of_hit(name, "the hit's, once for each of its products") for name in HIT_METRICS),
    Column(
        "hit_events",
        pa.list_(pa.int32()),
        "the numbers of the custom events whose value is the hit's, not the line's",
        lambda products: products.hit_events,
    ),
    # Not `period` and `raw_row`, which mark a table that is kept and rewritten by delivery.
    _of_hit("hit_period", "the hit's period in tb_event", "period"),
    _of_hit("hit_row", "the hit's raw_row in tb_event", "raw_row"),
    *map(_merchandising_evar, range(1, CUSTOM_COLUMNS + 1)),
    *map(_product_event, range(1, EVENTS + 1)),
)


def once_a_product(
    rows: pa.Table, hits: Numbers, hit_events: pa.Array, except_for: Collection[str] = ()
) -> pa.Table:
    """Leaves each of a hit's own metrics only on the first line of each product that has it.

    `hits` has a number for each row's hit, and `hit_events` the custom events that the row takes
    from its hit. The rows are final: a mapping may have merged products, or a filter removed lines.
    """
    if "product" in rows.column_names:
        groups = hits << 32 | codes_of(whole(rows["product"]))
    else:
        groups = hits
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    lines = np.flatnonzero(sizes[places] > 1)
    if not len(lines):
        return rows

    taken = hit_events.take(lines)
    events, holders = numbers(pc.list_flatten(taken)), numbers(pc.list_parent_indices(taken))
    suspects = dict.fromkeys(HIT_METRICS, lines)
    suspects |= {f"cust_metric{n}": lines[holders[events == n]] for n in np.unique(events)}
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for name in (suspects.keys() & columns.keys()) - set(except_for):
        values, own = columns[name], suspects[name]
        counted = own[numbers(pc.not_equal(values.take(own), 0).fill_null(False))]
        is_repeat = np.zeros(rows.num_rows, bool)
        is_repeat[np.delete(counted, np.unique(groups[counted], return_index=True)[1])] = True
        nothing = pa.scalar(0 if name in HIT_METRICS else None, values.type)
        columns[name] = pc.if_else(is_repeat, nothing, values)
    return pa.table(columns)
