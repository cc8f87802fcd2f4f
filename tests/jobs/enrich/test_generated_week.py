"""A week of the shop, against plain Python on what happened there."""

import random
from collections import Counter, defaultdict
from datetime import date, timedelta
from unittest.mock import Mock

import pytest

from tests.support.enriching import contents, rows_of
from tests.support.steps import ENRICH, App, deliveries_in
from watcherd.demo.shop import Shop
from watcherd_jobs.enrich.rollups import planning
from watcherd_jobs.enrich.rollups import process as rollups
from watcherd_jobs.spark import shuffle

DAY = timedelta(days=1)


@pytest.fixture(scope="module")
def shop():
    # It takes in the spring change of clocks.
    return Shop(date(2026, 3, 4), days=7, hits_per_day=1500, late_share=0.03)


@pytest.fixture(scope="module")
def counted(shop):
    hits = [hit for hit in shop.hits if hit.is_counted]
    return sorted(hits, key=lambda hit: (hit.visit.start, hit.visit.number, hit.position))


@pytest.fixture(scope="module")
def week(spark, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("week")
    shop.write(folder)
    app = App(spark, folder / "lake")
    app.figures = app.run(folder)
    return app


def table(app, process, *columns):
    return Counter(rows_of(app.table(f"tb_{process}", columns), *columns))


def hit_id(hit):
    return f"{hit.id_high}-{hit.id_low}"


def visitor_id(hit):
    return f"{hit.visit.visitor.id_high}-{hit.visit.visitor.id_low}" if hit.is_traffic else None


def session_id(hit):
    visitor = visitor_id(hit)
    return visitor and f"{visitor}-{hit.visit.number}-{hit.visit.start.timestamp():.0f}"


def by_day(hits, key):
    groups = defaultdict(list)
    for hit in hits:
        if hit.is_traffic:
            groups[hit.day, key(hit)].append(hit)
    return groups


ACTIVITY = ("hits", "page_views", "orders", "units", "revenue", "entry_page", "exit_page")


def activity(hits):
    pages = [hit.page_name for hit in hits if hit.page_name]
    sums = (sum(getattr(hit, name) for hit in hits) for name in ("is_order", "units", "revenue"))
    times = [hit.time for hit in hits]
    ends = (pages[0], pages[-1]) if pages else (None, None)
    return len(hits), len(pages), *sums, *ends, min(times), max(times)


# By Adobe's ids. Reports hide the events of a duplicate purchase.
SHOPPING = {"product_views": 2, "cart_opens": 10, "checkouts": 11}
SHOPPING |= {"cart_adds": 12, "cart_removes": 13, "cart_views": 14}


def shopping(hit):
    events = () if hit.action.is_duplicate_purchase else hit.action.standard_events
    action = hit.action
    if action.lines and not (
        action.standard_events or action.custom_events or action.repeated_events
    ):
        events = (SHOPPING["product_views"],)
    return (event in events for event in SHOPPING.values())


def test_the_week_has_the_hard_cases(counted):
    days = defaultdict(set)
    for hit in counted:
        days[hit.visit].add(hit.day)
    assert any(len(dates) > 1 for dates in days.values())
    assert any(hit.is_late for hit in counted)
    assert any(hit.action.is_duplicate_purchase for hit in counted)
    assert any("," in line.product.name for hit in counted for line in hit.action.lines)


def test_events(week, counted):
    events = (1, 2, 3, 4, 5, 6, 7, 101, 450)
    columns = ("hit_id", "session_id", "event_date", "event_hour", "hit_time", "page_name")
    metrics = ("page_views", "orders", "units", "revenue", *(f"cust_metric{n}" for n in events))
    assert table(week, "event", *columns, *metrics, *SHOPPING) == Counter(
        (
            *(hit_id(hit), session_id(hit), hit.day, hit.wall_clock.hour, hit.time, hit.page_name),
            *(hit.is_page_view, hit.is_order, hit.units, hit.revenue),
            *map(hit.custom_events.get, events),
            *shopping(hit),
        )
        for hit in counted
    )


def own_event(hit, line, number):
    is_set = number in line.custom_events and not hit.action.is_duplicate_purchase
    return (line.custom_events[number] or 1) if is_set else None


def test_products(week, counted):
    columns = ("event_date", "hit_id", "product", "category", "units", "revenue", "cust_field7")
    metrics = ("cust_metric5", "cust_metric6")
    assert table(week, "product", *columns, *metrics) == Counter(
        (
            *(hit.day, hit_id(hit), line.product.name, line.product.category or None),
            *((line.quantity, line.total) if hit.is_order else (0, 0)),
            None if hit.action.is_duplicate_purchase else line.colour,
            *(own_event(hit, line, number) for number in (5, 6)),
        )
        for hit in counted
        for line in hit.action.lines
    )


def test_sessions(week, counted):
    sessions, sizes = by_day(counted, session_id), Counter(map(session_id, counted))
    columns = ("event_date", "session_id", "visitor_id", *ACTIVITY, "start_time", "end_time")
    flags = ("duration_seconds", "began_day_before", "continues_day_after", "bounce")
    assert table(week, "session", *columns, *flags) == Counter(
        (
            *(day, session, visitor_id(hits[0]), *activity(hits)),
            (hits[-1].time - hits[0].time).total_seconds(),
            (day - DAY, session) in sessions,
            (day + DAY, session) in sessions,
            sizes[session] == 1,
        )
        for (day, session), hits in sessions.items()
    )


def test_visitors(week, counted):
    columns = ("event_date", "visitor_id", "sessions", *ACTIVITY, "first_hit_time", "last_hit_time")
    assert table(week, "visitor", *columns) == Counter(
        (day, visitor, len({hit.visit for hit in hits}), *activity(hits))
        for (day, visitor), hits in by_day(counted, visitor_id).items()
    )


def test_every_table_reports_each_days_revenue(week, shop):
    expected = {day: totals.revenue for day, totals in shop.totals_by_day().items()}
    of_visits = shop.totals_by(lambda hit: hit.is_traffic and hit.day)
    of_visits = {day: of_visits[day].revenue for day in shop.dates}
    assert of_visits != expected
    for process in ENRICH:
        found = {day: totals.revenue for day, totals in week.figures[process].days.items()}
        assert found == (expected if process in ("event", "product") else of_visits)
    counts = week.figures["event"].counts
    assert counts.rows_in == len(shop.hits)
    assert sum(counts.filtered.values()) == sum(not hit.is_counted for hit in shop.hits)


def test_the_hours_around_midnight_in_any_order_give_the_same_tables(spark, tmp_path):
    shop = Shop(date(2026, 3, 1), days=2, hits_per_day=6000, late_share=0.1)
    shop.write(tmp_path, shop.periods[21:27])
    deliveries = deliveries_in(tmp_path)
    at_once, by_hour = App(spark, tmp_path / "once"), App(spark, tmp_path / "hours")
    at_once.run(deliveries)
    random.Random(3).shuffle(deliveries)
    for delivery in deliveries:
        by_hour.run([delivery])
    assert (True,) in table(at_once, "session", "continues_day_after")
    for process in ENRICH:
        assert contents(by_hour, process) == contents(at_once, process)


def test_days_too_large_for_one_task_give_the_same_tables(week, shop, monkeypatch):
    before = {process: contents(week, process) for process in ("session", "visitor")}
    monkeypatch.setattr(planning, "HITS_PER_BUCKET", 600)
    monkeypatch.setattr(rollups, "MOST_READS", 0)
    monkeypatch.setattr(shuffle, "FAN_OUT", 2)  # two rounds
    monkeypatch.setattr(rollups, "shuffled", spy := Mock(wraps=shuffle.shuffled))
    figures = week.run(steps=tuple(before), dates=shop.dates[1:3])
    for process, expected in before.items():
        assert contents(week, process) == expected
        assert list(figures[process].days) == shop.dates[1:3]
    assert [len(day) for call in spy.call_args_list for day in call.args[1]] == [3] * 4
