"""Metrics by product, category and merchandising eVar, through the manual's own queries."""

import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from tests.support.enriching import Built, Feed, hit, rows_of
from tests.support.manual import ROOT
from watcherd_jobs.building.user_columns import Mapped
from watcherd_jobs.hits.event_ids import SHOPPING_EVENTS

MANUAL = (ROOT / "docs/tables.md").read_text()
BY_PRODUCT, BY_ANYTHING = re.findall(r"```sql\n(.*?)```", MANUAL.split("### Breakdowns")[1], re.S)[
    :2
]
SHIRTS = ";SHIRT;1;10;;101=S,;SHIRT;1;10;;101=M"


def sold(products, events="1", **columns):
    return hit(post_event_list=events, post_product_list=products, **columns)


def breakdown(built, by=None):
    """Orders, revenue and event4 of each item."""
    with duckdb.connect() as database:
        database.register("aa_tb_event", built.events)
        database.register("aa_tb_product", built.product_table())
        query = BY_ANYTHING.replace("category AS", f"{by} AS") if by else BY_PRODUCT
        return {item: tuple(metrics) for item, *metrics in database.sql(query).fetchall()}


@pytest.mark.parametrize(
    ("column", "event"), [("orders", 1), ("product_views", 2), *SHOPPING_EVENTS.items()]
)
def test_a_hit_counts_once_for_a_product_on_several_lines(column, event):
    built = Built(sold(f"{SHIRTS},;HAT,;SHIRT", event), sold(";SHIRT", event))
    assert built.products(column) == [(1,), (0,), (1,), (0,), (1,)]


def test_each_line_keeps_its_own_money():
    assert Built(sold(SHIRTS)).products("units", "revenue") == [(1, 10), (1, 10)]


@pytest.mark.parametrize(
    ("events", "products", "values"),
    [
        ("203", ";HAT,;BOOT", [1, 1]),
        ("203=7.5", ";HAT,;BOOT,;HAT", [7.5, 7.5, None]),
        ("203", ";HAT;;;203=2,;BOOT", [2, None]),
        ("203", ";HAT;;;204=2,;BOOT", [1, 1]),
        ("203", ";HAT;;;203=2,;HAT;;;203=2,;HAT;;;203", [2, 2, 1]),
        ("203=7", ";HAT,;HAT;;;203=2,;BOOT,;HAT;;;203=3", [None, 7, None, None]),
        ("203", ";;;;203=5,;HAT", [None]),
        ("203", ";HAT;;;203=::hash::0,;BOOT", [1, 1]),
    ],
)
def test_which_products_have_a_custom_event(events, products, values):
    built = Built(sold(";PEN", ""), sold(products, events))
    assert built.products("cust_metric4") == [(value,) for value in (None, *values)]


def test_a_duplicate_purchase_gives_its_products_no_event():
    built = Built(sold(SHIRTS, "1,203", duplicate_purchase=1))
    assert built.products("orders", "cust_metric4", "hit_events") == [(0, None, None)] * 2


@pytest.mark.parametrize("ids", [{"hitid_low": 5}, {"hitid_low": None, "hit_source": 7}])
def test_the_manuals_queries_on_hits_with_the_same_id_or_none(ids):
    built = Built(
        sold("tops;SHIRT;1;10;;101=S,tops;SHIRT;1;10;;101=M,tops;VEST;1;5;;101=M", "1,203", **ids),
        sold("tops;VEST;1;5;203=2;101=S,sale;VEST;1;4;203=3;101=S,tops;CAP;1;1", "1,203", **ids),
        sold("sale;CAP;;;;101=S,tops;CAP;;;;101=S", "203=10", **ids),
    )
    by_product = {"SHIRT": (1, 20, 1), "VEST": (2, 14, 6), "CAP": (1, 1, 10)}
    assert breakdown(built) == breakdown(built, "product") == by_product
    assert breakdown(built, "category") == {"tops": (2, 31, 13), "sale": (1, 4, 13)}
    by_size = {"S": (2, 19, 16), "M": (1, 15, 1), None: (1, 1, None)}
    assert breakdown(built, "cust_field1") == by_size


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_hit_that_is_written_in_two_pieces_counts_once(size):
    built = Built(sold(";a,;b,;A", "1,203"), sold(";a,;A", "1,203"))
    lines = np.array([0, 0, 1, 2, 3, 4])  # a join has doubled the first
    mapped = Mapped(lines, pa.table({"product": list("aabaaa")}))
    pieces = [built.product_table(mapped.piece(start, size)) for start in range(0, 6, size)]
    first, repeat = (1, 1), (0, None)
    found = rows_of(pa.concat_tables(pieces), "orders", "cust_metric4")
    assert found == [first, repeat, first, repeat, first, repeat]


def test_the_rule_holds_after_the_users_mapping_and_filters(spark, tmp_path):
    feed = Feed(spark, tmp_path, steps=("event", "product"))
    mapping = [
        {"name": "product", "function": "lower(product)"},
        {"name": "cust_metric4", "function": "cust_metric4 * 2"},
        {"name": "cart_adds", "function": "units"},
    ]
    filters = [{"name": "mine", "condition": "orders = 1 and cust_field1 != 'XS'"}]
    feed.configure(product={"mapping": mapping, "filters": filters})
    lines = ";SHIRT;1;9;;101=XS,;SHIRT;1;10;;101=S,;Shirt;1;11;;101=M"
    feed.deliver({"2026-03-02": [sold(lines, "1,203")]})
    columns = ("revenue", "product", "orders", "cust_metric4", "cart_adds", "hit_period", "hit_row")
    assert feed.rows("product", *columns) == [
        (10, "shirt", 1, 2, 1, "2026-03-02", 0),
        (11, "shirt", 0, None, 1, "2026-03-02", 0),
    ]


def test_marketing_channels():
    touched = hit(va_closer_id=4, va_closer_detail="news", va_finder_id=2, va_finder_detail="ad")
    built = Built(hit(va_closer_id=0, va_finder_id=0), touched)
    names = [
        f"{k}_channel_{part}" for k in ("marketing", "first_touch") for part in ("id", "detail")
    ]
    assert rows_of(built.events, *names) == [(None,) * 4, ("4", "news", "2", "ad")]
