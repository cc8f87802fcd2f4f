"""Fills XDM's measures from the event list, and productListItems from the product list."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from watcherd.contract.xdm import PRODUCTS, evar_path, event_path
from watcherd_jobs.connector.fields import parsing
from watcherd_jobs.connector.fields.shapes import Fields, as_struct, lists_of_one, with_values
from watcherd_jobs.connector.fields.variables import Group, Variables
from watcherd_jobs.dictionaries import by_value, decoded
from watcherd_jobs.hits.columns.event_columns import DUPLICATE_EVENTS, is_product_view
from watcherd_jobs.hits.event_ids import EVARS, EVENTS, SHOPPING_EVENTS
from watcherd_jobs.hits.hits import CONVERSION_COLUMNS
from watcherd_jobs.hits.values import as_lists, without

_SHOPPING = {
    "commerce.productListOpens.value": SHOPPING_EVENTS["cart_opens"],
    "commerce.checkouts.value": SHOPPING_EVENTS["checkouts"],
    "commerce.productListAdds.value": SHOPPING_EVENTS["cart_adds"],
    "commerce.productListRemovals.value": SHOPPING_EVENTS["cart_removes"],
    "commerce.productListViews.value": SHOPPING_EVENTS["cart_views"],
}
_PURCHASES, _PRODUCT_VIEWS = "commerce.purchases.value", "commerce.productViews.value"
_EVENTS = tuple(map(event_path, range(1, EVENTS + 1)))
_ITEM = ("SKU", "quantity", "priceTotal", "productCategories[].categoryName")


def _measures(variables: Variables) -> Fields:
    conversions = variables.hits.conversions
    happened = {path: conversions.has_event(event) for path, event in _SHOPPING.items()}
    happened |= {_PURCHASES: conversions.is_order, _PRODUCT_VIEWS: is_product_view(variables.hits)}
    ones = {path: pa.array(np.ones(len(flags)), mask=~flags) for path, flags in happened.items()}
    return ones | _custom_events(conversions.metrics)


def _custom_events(amounts: Mapping[int, pa.Array]) -> Fields:
    return {event_path(n): parsing.nearest_number(values) for n, values in sorted(amounts.items())}


def _products(variables: Variables) -> Fields:
    conversions = variables.hits.conversions
    entries = np.flatnonzero(conversions.is_product)
    rows = conversions.entry_rows[entries]
    is_hidden = variables.hits.is_duplicate_purchase.take(rows)

    def of_entries(values: pa.Array) -> pa.Array:
        return decoded(values.take(entries))

    def amount(name: str, field: str, parse: parsing.Parse) -> pa.Array:
        given = without(conversions.entry_text(field).take(entries), is_hidden)
        return variables.count_lost(f"{PRODUCTS}[].{name}", given, by_value(given, parse))

    own = {evar_path(n): values for n, values in sorted(conversions.entry_evars.items())}
    own |= _custom_events(conversions.entry_metrics)
    categories = as_struct({"categoryName": of_entries(conversions.entry_text("category"))})
    items = as_struct(
        {
            "SKU": of_entries(conversions.entry_products),
            "quantity": amount("quantity", "quantity", parsing.integer),
            "priceTotal": amount("priceTotal", "price", parsing.number),
            "productCategories": lists_of_one(categories),
            **with_values({path: of_entries(values) for path, values in own.items()}),
        }
    )
    return {PRODUCTS: as_lists(items, rows, variables.hits.count)}


COMMERCE = (
    Group(
        (_PURCHASES, _PRODUCT_VIEWS, *_SHOPPING),
        ("post_event_list",),
        _measures,
        (*CONVERSION_COLUMNS, DUPLICATE_EVENTS),
        once_used=_EVENTS,
    ),
    Group(
        tuple(f"{PRODUCTS}[].{leaf}" for leaf in _ITEM),
        ("post_product_list",),
        _products,
        CONVERSION_COLUMNS,
        once_used=tuple(
            f"{PRODUCTS}[].{leaf}" for leaf in (*map(evar_path, range(1, EVARS + 1)), *_EVENTS)
        ),
    ),
)
