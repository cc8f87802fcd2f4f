"""Each default metric of a generated week, broken down, against a computation from the files."""

import ast
import json
import sys
from dataclasses import replace
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.crashes.stand_in import StandIn
from tests.support import oracle
from tests.support.steps import App
from watcherd.demo.catalogue import SITE
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period
from watcherd_jobs.reading.catalog import Catalog
from watcherd_jobs.reading.database import run_query
from watcherd_jobs.reading.json_rows import json_array

# It takes in the spring change of clocks.
SHOP = Shop(date(2026, 3, 4), days=7, frequency="daily", hits_per_day=1200, late_share=0.03)
EVENTS = (1, 2, 3, 4, 5, 6, 7, 101, 450)
SALES = ("units", "revenue")


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    SHOP.write(folder := tmp_path_factory.mktemp("feed"))
    return folder


@pytest.fixture(scope="module")
def rows(feed):
    return oracle.read_feed(feed)


def without(*names):
    return tuple(column for column in SHOP.columns if column not in names)


def usual_feed(app, folder):
    SHOP.write(folder)
    app.run(folder)


def feed_ordered_otherwise(app, folder):
    columns = without("visit_ref_type", "customer_perspective")
    replace(SHOP, columns=columns, renumbers_events=True).write(folder)
    app.run(folder)


def columns_added_at_noon(app, folder):
    """The first day is hourly, and is later exported again. The rest is quicker to load by day."""
    first = without("visit_start_time_gmt", "hitid_high", "hitid_low")
    noon = Period(SHOP.first_day, 12)
    shop = replace(SHOP, frequency="hourly", columns=first, later_columns=(noon, SHOP.columns))
    shop.write(folder / "first", shop.periods[:24])
    for day in shop.dates[1:]:
        shop.export_again(folder / "first", day)
    app.run(folder / "first")
    shop.export_again(folder / "again", shop.first_day)
    app.run(folder / "again")


@pytest.fixture(scope="module", params=[usual_feed, feed_ordered_otherwise, columns_added_at_noon])
def ask(request, tmp_path_factory):
    """Queries the week's tables. However the same hits are delivered, the figures are the same."""
    folder = tmp_path_factory.mktemp("week")
    frequency = "hourly" if request.param is columns_added_at_noon else "daily"
    app = App(StandIn(), folder / "lake", frequency=frequency)
    request.param(app, folder / "feed")

    def by_item(sql):
        with run_query(Catalog({"lake": app.lake.place}, app.credentials), sql) as answer:
            found = json.loads(
                "".join(json_array(answer.names, answer.batches)), parse_float=Decimal
            )
        return {row.pop("item"): {name: n for name, n in row.items() if n} for row in found}

    return by_item


def sums(*columns):
    return ", ".join(f"sum({column}) AS {column.split('.')[-1]}" for column in columns)


def only(metrics, figures):
    return {item: {m: n for m, n in own.items() if m in metrics} for item, own in figures.items()}


REACH = "count(DISTINCT session_id) AS visits, count(DISTINCT visitor_id) AS visitors"
EVENT_SUMS = ", ".join(f"sum(cust_metric{n}) AS event{n}" for n in EVENTS)


def test_the_oracle_shares_no_code_with_the_product():
    nodes = list(ast.walk(ast.parse(Path(oracle.__file__).read_text(encoding="utf-8"))))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {one.name for node in nodes if isinstance(node, ast.Import) for one in node.names}
    assert imported <= sys.stdlib_module_names


def repeats_product(row, field):
    pairs = {(line.product, getattr(line, field)) for line in row.lines}
    return len(pairs) > len({line.product for line in row.lines})


def is_named_by_some(row, event):
    return {event in line.events for line in row.lines} == {True, False}


HITS = {
    **{
        f"a product in two colours, with {event}": (
            lambda row, event=event: event in row.events and repeats_product(row, "colour")
        )
        for event in ("Purchase", "Product View", "Cart Add", "Cart View", "Checkout")
    },
    "a product under two categories": lambda row: repeats_product(row, "category"),
    "an event for all products": lambda row: "Custom Event 4" in row.events and row.lines[1:],
    "a value for all products": lambda row: row.events.get("Custom Event 3") and row.lines[1:],
    "a value on some products": lambda row: is_named_by_some(row, "Custom Event 5"),
    "a counter on some products": lambda row: is_named_by_some(row, "Custom Event 6"),
    "products with no event": lambda row: row.is_implied_view,
    "a cart add dropped": lambda row: row["duplicate_events"] == "12" and not row.events,
    "a duplicate purchase": lambda row: row.is_hidden,
    "an escaped comma in a list": lambda row: "^," in row.columns["post_mvvar1"],
    "an escaped caret in a list": lambda row: "^^" in row.columns["post_mvvar1"],
    "a placeholder in a list": lambda row: "--**--::hash::0" in row.columns["post_mvvar1"],
    "a repeat in a list": lambda row: row.columns["post_mvvar1"].count("cooking") > 1,
    "two channels": lambda row: row["va_finder_id"] != row["va_closer_id"],
    "two details": lambda row: row["va_finder_detail"] != row["va_closer_detail"],
    "background only as sent": lambda row: row["customer_perspective"] == "1",
    "an uploaded purchase": lambda row: row["hit_source"] == "7" and "Purchase" in row.events,
    "an uploaded event": lambda row: row["hit_source"] == "5" and "Custom Event 7" in row.events,
    "a page with no name": lambda row: row["post_pagename"] and not row["post_pagename_no_url"],
}
VISITS = {
    "no referrer, then the site's own": lambda hits: (
        not hits[0]["visit_referrer"]
        and any(hit.columns["post_referrer"].startswith(SITE) for hit in hits)
    ),
    "channel 0, then 4": lambda hits: (
        (hits[0]["va_closer_id"], hits[-1]["va_closer_id"]) == ("0", "4")
    ),
    "no channel": lambda hits: hits[-1]["va_closer_id"] == "0",
    "the cart only after midnight": lambda hits: (
        {hit.day > hits[0].day for hit in hits if hit["post_pagename"] == "cart"} == {True}
    ),
    "across the first noon": lambda hits: (
        hits[0]["date_time"] < f"{SHOP.first_day} 12" < hits[-1]["date_time"]
    ),
}


@pytest.mark.parametrize("situation", HITS)
def test_the_week_has_a_counted_hit_with(rows, situation):
    assert any(HITS[situation](row) for row in rows if row.is_counted)


@pytest.mark.parametrize("situation", VISITS)
def test_the_week_has_a_visit_with(rows, situation):
    assert any(map(VISITS[situation], oracle.grouped(rows, lambda row: row.visit)))


def test_the_week_has_a_hit_that_only_processing_calls_background(rows):
    perspectives = {(row["customer_perspective"], row["post_customer_perspective"]) for row in rows}
    assert ("0", "1") in perspectives


def test_the_week_has_every_metric_and_no_other(rows):
    traffic = ("hits", "page_views", "visits", "visitors")
    expected = {*traffic, *SALES, *oracle.HIT_COUNTS, *(f"event{n}" for n in EVENTS)}
    assert oracle.by_hit(rows, lambda _: ["all"])["all"].keys() == expected


BY_HIT = {
    "event_date": lambda row: [row.day],
    "unnest(list_var1)": lambda row: row.list_values,
    "referrer": lambda row: [row["post_referrer"]],
    "referrer_type": lambda row: [row.referrer_types[row["ref_type"]]],
    "visit_referrer": lambda row: [row["visit_referrer"]],
    "marketing_channel_id": lambda row: [row.channel("va_closer_id")],
    "marketing_channel_detail": lambda row: [row["va_closer_detail"]],
    "first_touch_channel_id": lambda row: [row.channel("va_finder_id")],
    "first_touch_channel_detail": lambda row: [row["va_finder_detail"]],
}


@pytest.mark.parametrize("dimension", BY_HIT)
def test_events_by(ask, rows, dimension):
    metrics = sums("page_views", *SALES, *oracle.HIT_COUNTS)
    assert ask(f"""
        SELECT item, count(*) AS hits, {REACH}, {metrics}, {EVENT_SUMS}
        FROM (SELECT {dimension} AS item, * FROM aa_tb_event) GROUP BY item
    """) == oracle.by_hit(rows, BY_HIT[dimension])


def test_plain_sums_by_product(ask, rows):
    metrics = (*SALES, *oracle.HIT_COUNTS)
    found = ask(f"""
        SELECT product AS item, {REACH}, {sums(*metrics)},
               {", ".join(f"sum(cust_metric{n}) AS event{n}" for n in EVENTS if n <= 400)}
        FROM aa_tb_product GROUP BY item
    """)
    compared = {"visits", "visitors", *metrics, *(f"event{n}" for n in EVENTS)}
    assert found == only(compared, oracle.by_line(rows, "product"))


@pytest.mark.parametrize(
    ("column", "field"),
    [("product", "product"), ("category", "category"), ("cust_field7", "colour")],
)
def test_the_manuals_query_for_lines_by(ask, rows, column, field):
    events = [n for n in EVENTS if n <= 400]  # no product has the others, so they have no column
    of_lines = ", ".join(
        f"sum(cust_metric{n}) AS own{n}, bool_or(array_contains(hit_events, {n})) AS is_hits{n}"
        for n in events
    )
    of_items = ", ".join(
        f"sum(CASE WHEN is_hits{n} THEN hit.cust_metric{n} ELSE own{n} END) AS event{n}"
        for n in events
    )
    of_hits = sums(*(f"hit.{metric}" for metric in ("page_views", *oracle.HIT_COUNTS)))
    assert ask(f"""
        WITH lines AS (
          SELECT {column} AS item, event_date, hit_period, hit_row, {sums(*SALES)}, {of_lines}
          FROM aa_tb_product GROUP BY ALL
        )
        SELECT item, count(*) AS hits, {REACH}, {of_hits}, {of_items},
               {sums("lines.units", "lines.revenue")}
        FROM lines JOIN aa_tb_event AS hit
          ON hit.event_date = lines.event_date AND hit.period = hit_period AND hit.raw_row = hit_row
        GROUP BY item
    """) == oracle.by_line(rows, field)


BY_VISIT = {
    "referrer": lambda hits: hits[0]["visit_referrer"],
    "referrer_type": lambda hits: hits[0].referrer_types[hits[0]["visit_ref_type"]],
    "marketing_channel_id": lambda hits: next(
        filter(None, (hit.channel("va_closer_id") for hit in hits)), None
    ),
}
ACTIVITY = ("hits", "page_views", "orders", *SALES)


@pytest.mark.parametrize("dimension", BY_VISIT)
@pytest.mark.parametrize(
    ("table", "key"),
    [("vw_visit", lambda row: row.visit), ("tb_session", lambda row: (row.day, row.visit))],
    ids=["whole", "daily"],
)
def test_visits_by(ask, rows, table, key, dimension):
    found = ask(f"""
        SELECT {dimension} AS item, {REACH}, {sums(*ACTIVITY)},
               sum(bounce) AS bounces, sum(duration_seconds) AS seconds
        FROM aa_{table} GROUP BY item
    """)
    compared = (*ACTIVITY, "visits", "visitors", "bounces", "seconds")
    assert found == only(compared, oracle.by_group(rows, key, BY_VISIT[dimension]))


def test_visitors_by_day_and_first_referrer(ask, rows):
    def item_of(hits):
        referrers = (hit["visit_referrer"] for hit in hits)
        return f"{hits[0].day} {next(filter(None, referrers), 'none')}"

    found = ask(f"""
        SELECT event_date || ' ' || coalesce(referrer, 'none') AS item,
               count(*) AS visitors, sum(sessions) AS visits, {sums(*ACTIVITY)}
        FROM aa_tb_visitor GROUP BY item
    """)
    expected = oracle.by_group(rows, lambda row: (row.day, row.visitor), item_of)
    assert found == only((*ACTIVITY, "visits", "visitors"), expected)
