"""The shop's true totals must be what Adobe's rules give for the bytes that it writes."""

import csv
import gzip
import re
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.support import oracle
from watcherd.demo.columns import WIDE_COLUMNS
from watcherd.demo.shop import Shop
from watcherd.demo.totals import Totals
from watcherd.feeds.period import Period

SHOP = Shop(date(2026, 3, 7), days=3)


def read_rows(deliveries, columns):
    rows = []
    for period, delivery in deliveries.items():
        for part in delivery.data_files:
            text = gzip.decompress(part.read_bytes()).decode()
            values = [
                re.sub(r"(?s)\\(.)", r"\1", value)
                for value in re.findall(r"(?s)((?:[^\\\t\n]|\\.)*)[\t\n]", text)
            ]
            for start in range(0, len(values), len(columns)):
                fields = values[start : start + len(columns)]
                rows.append(dict(zip(columns, fields, strict=True), period=period))
    return rows


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return read_rows(SHOP.write(tmp_path_factory.mktemp("feed"), parts=2), SHOP.columns)


def is_counted(row):
    is_heartbeat = row["post_page_event"] in ("53", "63")
    return row["exclude_hit"] == row["post_customer_perspective"] == "0" and not is_heartbeat


def is_traffic(row):
    return is_counted(row) and row["hit_source"] not in ("5", "7", "8", "9")


def visit_of(row):
    key = ("post_visid_high", "post_visid_low", "visit_num", "visit_start_time_gmt")
    return tuple(row[column] for column in key)


def products_of(row):
    entries = re.sub(r"\^.", "_", row["post_product_list"]).split(",")
    return [fields for entry in entries if any((fields := entry.split(";"))[1:2])]


def events_in(text, separator):
    items = (item.partition(":")[0].partition("=") for item in text.split(separator) if item)
    return {int(key): Decimal(value) if value else None for key, _, value in items}


def custom_events_of(row):
    on_products = [events_in(product[4], "|") for product in products_of(row)]
    for key, value in events_in(row["post_event_list"], ",").items():
        if 200 <= key <= 299 or key >= 20100:
            from_products = sum(events[key] or 1 for events in on_products if key in events)
            yield key - (199 if key < 300 else 19999), value or from_products or 1


def adobe_totals(rows, all_rows):
    sizes = Counter(visit_of(row) for row in all_rows if is_traffic(row))
    hits = [row for row in rows if is_counted(row)]
    firsts = [row for row in hits if row["duplicate_purchase"] == "0"]
    orders = [row for row in firsts if 1 in events_in(row["post_event_list"], ",")]
    sold = [product for row in orders for product in products_of(row)]
    traffic = list(filter(is_traffic, rows))
    visits = set(map(visit_of, traffic))
    custom_events = defaultdict(Decimal)
    for row in firsts:
        for number, value in custom_events_of(row):
            custom_events[number] += value
    return Totals(
        rows=len(rows),
        hits=len(hits),
        page_views=sum(bool(row["post_pagename"] or row["post_page_url"]) for row in traffic),
        visits=len(visits),
        visitors=len({visit[:2] for visit in visits}),
        bounces=sum(sizes[visit] == 1 for visit in visits),
        orders=len(orders),
        units=sum(int(product[2]) for product in sold),
        revenue=sum(Decimal(product[3]) for product in sold),
        custom_events=dict(custom_events),
    )


def hour_of(row):
    wall_clock = datetime.fromisoformat(row["date_time"])
    return Period(wall_clock.date(), wall_clock.hour)


def grouped_totals(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return {value: adobe_totals(group, rows) for value, group in groups.items()}


def test_totals_over_all_and_over_a_range(rows):
    assert SHOP.totals() == adobe_totals(rows, rows)
    assert SHOP.totals().rows == 3000
    later = [row for row in rows if row["date_time"] >= "2026-03-08"]
    assert SHOP.totals(date(2026, 3, 8), date(2026, 3, 9)) == adobe_totals(later, rows)


def test_totals_by_day_and_by_hour(rows):
    assert SHOP.totals_by_day() == grouped_totals(rows, lambda row: hour_of(row).day)
    assert SHOP.totals_by_hour() == grouped_totals(rows, hour_of)


def test_totals_when_some_deliveries_are_missing(rows):
    delivered = SHOP.periods[::2]
    received = [row for row in rows if row["period"] in delivered]
    assert SHOP.totals(delivered=delivered) == adobe_totals(received, received)


AWKWARD = {
    "id beyond a signed long": lambda row: int(row["post_visid_high"]) >= 2**63,
    "returning visitor": lambda row: int(row["visit_num"]) > 1,
    "several products": lambda row: row["post_purchaseid"] and len(products_of(row)) > 1,
    "caret escape": lambda row: "^," in row["post_product_list"],
    "placeholder": lambda row: row["post_product_list"] == ";;;;",
    "duplicate purchase": lambda row: row["duplicate_purchase"] == "1",
    "download link": lambda row: row["post_page_event"] == "101",
    "heartbeat": lambda row: row["post_page_event"] == "53",
    "excluded": lambda row: row["exclude_hit"] != "0",
    "background": lambda row: row["post_customer_perspective"] != "0",
    "data source": lambda row: row["hit_source"] == "7",
    "list variable": lambda row: "--**--" in row["post_mvvar1"],
    "tab": lambda row: "\t" in row["post_evar3"],
    "line feed": lambda row: "\n" in row["post_evar3"],
    "final backslash": lambda row: row["post_evar3"].endswith("\\"),
    "not ASCII": lambda row: not row["post_pagename"].isascii(),
    "late": lambda row: row["period"] > hour_of(row),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_the_feed_holds_awkward_hits(rows, kind):
    assert any(map(AWKWARD[kind], rows))


def test_a_visit_crosses_each_midnight_however_small_the_feed():
    shop = Shop(date(2026, 5, 4), days=3, hits_per_day=5)
    assert sum(day.visits for day in shop.totals_by_day().values()) >= shop.totals().visits + 2


def test_a_visitors_visits_are_over_30_minutes_apart(rows):
    by_visitor = defaultdict(list)
    for row in rows:
        by_visitor[row["mcvisid"]].append((int(row["post_cust_hit_time_gmt"]), row["visit_num"]))
    for hits in by_visitor.values():
        for (before, visit), (after, next_visit) in pairwise(sorted(hits)):
            assert (after - before > 1800) == (visit != next_visit)


def test_rows_are_not_in_time_order(rows):
    times = [row["date_time"] for row in rows if row["period"] == SHOP.periods[20]]
    assert times != sorted(times)


@pytest.mark.parametrize(
    ("zone", "day", "hours", "real_hours"),
    [
        ("America/New_York", date(2026, 3, 8), [0, 1, *range(3, 24)], 23),
        ("America/New_York", date(2026, 11, 1), list(range(24)), 25),
        ("Asia/Kolkata", date(2026, 3, 8), list(range(24)), 24),
    ],
)
def test_hours_follow_the_wall_clock(zone, day, hours, real_hours):
    shop = Shop(day, timezone=zone, hits_per_day=2000, late_share=0)
    assert [period.hour for period in shop.periods] == hours
    seen = set()
    for period in shop.periods:
        for row in shop.rows(period):
            local = datetime.fromtimestamp(int(row["post_cust_hit_time_gmt"]), ZoneInfo(zone))
            assert row["date_time"] == f"{local:%Y-%m-%d %H:%M:%S}"
            assert Period(local.date(), local.hour) == period
            seen.add((local.hour, local.fold))
    assert len(seen) == real_hours


def test_evenings_and_sundays_are_busy():
    week = Shop(date(2026, 5, 4), days=7)
    days = week.totals_by_day()
    assert days[date(2026, 5, 10)].rows > 1.2 * days[date(2026, 5, 9)].rows
    hours = Counter(hit.wall_clock.hour for hit in week.hits)
    assert hours[20] > 2 * hours[3]


def test_the_seed_alone_decides_the_bytes(tmp_path):
    def content(name, seed):
        shop = Shop(date(2026, 5, 4), frequency="daily", hits_per_day=100, seed=seed)
        shop.write(tmp_path / name)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    assert content("a", 1) == content("b", 1) != content("c", 2)


def test_a_daily_feed_has_the_hourly_feeds_totals():
    daily = replace(SHOP, frequency="daily")
    assert daily.periods == [Period(day) for day in SHOP.dates]
    assert daily.totals_by_hour() == SHOP.totals_by_hour()


def test_the_wide_feed_is_as_wide_and_empty_as_a_real_one(tmp_path):
    shop = Shop(date(2026, 5, 4), frequency="daily", hits_per_day=200, columns=WIDE_COLUMNS)
    rows = read_rows(shop.write(tmp_path), shop.columns)
    values = [row[column] for row in rows for column in shop.columns]
    assert len(set(shop.columns)) == 1100
    assert values.count("") / len(values) == pytest.approx(0.88, abs=0.01)
    assert sum(len(value) + 1 for value in values) / 200 == pytest.approx(2800, rel=0.07)
    assert shop.totals() == adobe_totals(rows, rows)


def test_the_columns_can_change_at_noon(tmp_path):
    fewer = tuple(column for column in SHOP.columns if column != "post_product_list")
    eleven, noon = Period(SHOP.first_day, 11), Period(SHOP.first_day, 12)
    written = replace(SHOP, later_columns=(noon, fewer)).write(tmp_path, [eleven, noon])
    for period, columns in ((eleven, SHOP.columns), (noon, fewer)):
        expected = [{name: row.get(name, "") for name in columns} for row in SHOP.rows(period)]
        assert read_rows({period: written[period]}, columns) == [
            row | {"period": period} for row in expected
        ]


def test_a_reprocessed_delivery_lacks_its_late_hits(rows, tmp_path):
    period = next(row["period"] for row in rows if row["period"] > hour_of(row))
    again = read_rows({period: SHOP.reprocess(tmp_path, period)}, SHOP.columns)
    assert again == [row for row in rows if row["period"] == hour_of(row) == period]


def test_a_day_exported_again_is_all_in_its_first_hour(rows, tmp_path):
    delivery = SHOP.export_again(tmp_path, SHOP.first_day)
    assert delivery.marker.name == "shop_20260307-000000.txt"
    assert read_rows({None: delivery}, SHOP.columns) == [
        row | {"period": None} for row in rows if row["period"].day == SHOP.first_day
    ]


def test_renumbered_events_have_other_ids_and_the_same_meanings(tmp_path):
    shop = Shop(date(2026, 5, 4), frequency="daily", hits_per_day=300)
    shop.write(tmp_path / "usual")
    replace(shop, renumbers_events=True).write(tmp_path / "other")
    usual, other = (oracle.read_feed(tmp_path / name) for name in ("usual", "other"))
    for column in ("post_event_list", "post_product_list"):
        assert [row[column] for row in usual] != [row[column] for row in other]
    assert oracle.by_line(usual, "product") == oracle.by_line(other, "product")


def test_the_crm_knows_most_customers_once(rows, tmp_path):
    with SHOP.write_crm(tmp_path / "crm.csv").open(newline="") as file:
        known = [line["id"] for line in csv.DictReader(file)]
    customers = {row["post_evar1"] for row in rows} - {""}
    assert len(known) == len(set(known)) > len(customers) / 2
    assert set(known) < customers
