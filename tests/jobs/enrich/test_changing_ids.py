"""The hit ids and the visit's start come and go, and each visit and hit still counts once."""

import random
from collections import defaultdict
from datetime import date, datetime, timedelta

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.enriching import Feed, hit

START, IDS = ("visit_start_time_gmt",), ("hitid_high", "hitid_low")


@pytest.fixture
def feed(tmp_path):
    return Feed(StandIn(), tmp_path, steps=("event", "session"))


def visit(*times, **columns):
    """The hits of one visit, as a feed with all its columns has them."""
    times = [time if len(time) > 5 else f"2026-03-02 {time}:00" for time in times]
    start = hit(times[0])["post_cust_hit_time_gmt"]
    return [
        hit(time, position=n, visit_start_time_gmt=start, post_pagename=f"p{n}", **columns)
        for n, time in enumerate(times, 1)
    ]


def lacking(columns, hits):
    return [{name: value for name, value in one.items() if name not in columns} for one in hits]


def test_a_visit_across_the_change_is_one_and_a_second_export_adds_no_hit(feed):
    hits = visit("11:50", "11:55", "12:05")
    early = visit("09:00", visitor=2)
    feed.deliver(
        {
            "2026-03-02T09": lacking(START + IDS, early),
            "2026-03-02T11": lacking(START + IDS, hits[:2]),
        }
    )
    figures = feed.deliver({"2026-03-02T12": hits[2:]})
    assert list(figures["event"].periods) == ["2026-03-02T11", "2026-03-02T12"]
    whole = (f"9-1-1-{hits[0]['visit_start_time_gmt']}", 3, "p1", "p3")
    columns = ("session_id", "hits", "entry_page", "exit_page")
    assert feed.rows("session", *columns) == [whole, ("9-2-1", 1, "p1", "p1")]

    figures = feed.deliver({"2026-03-02T00": early + hits})
    assert figures["event"].counts.filtered == {"duplicate_hits": 4}
    assert feed.rows("event", "period") == [("2026-03-02T00",)] * 4
    assert feed.rows("session", *columns)[0] == whole


def test_the_start_is_given_back_when_its_delivery_is_withdrawn(feed):
    hits = visit("2026-03-01 23:55:00", "2026-03-02 00:05:00")
    feed.deliver({"2026-03-01T23": lacking(START, hits[:1]), "2026-03-02T00": hits[1:]})
    assert feed.rows("session", "bounce") == [(0,), (0,)]
    feed.deliver({"2026-03-02T00": []})
    assert feed.rows("session", "session_id", "bounce") == [("9-1-1", 1)]


@pytest.mark.parametrize("without", ["2026-03-02T11", "2026-03-02T12"])
@pytest.mark.parametrize("also", [(), ("visit_page_num",)], ids=["numbered", "unnumbered"])
def test_a_reused_number_is_another_visit(feed, without, also):
    hours = {"2026-03-02T11": visit("11:10", "11:20"), "2026-03-02T12": visit("12:10", "12:11")}
    hours[without] = lacking(START, hours[without])
    feed.deliver({period: lacking(also, hits) for period, hits in hours.items()})
    assert feed.rows("session", "hits") == [(2,), (2,)]


def test_a_steady_feed_keeps_its_ids(feed):
    hits = lacking(START + IDS, visit("11:50", "12:05"))
    feed.deliver({"2026-03-02T11": hits[:1], "2026-03-02T12": hits[1:]})
    assert feed.rows("event", "session_id", "hit_id") == [
        ("9-1-1", "9-1-1-1"),
        ("9-1-1", "9-1-1-2"),
    ]


def test_an_upload_and_an_unnumbered_hit_count_once_and_their_likes_stay(feed):
    def sale(price, **columns):
        return hit(post_event_list=1, post_product_list=f";pen;1;{price}", **columns)

    old = [sale(5, hit_source=7), sale(6, hit_source=7), sale(20, hit_source=1)]
    feed.deliver({"2026-03-02T10": lacking((*IDS, "visit_page_num"), old)})
    feed.deliver({"2026-03-02T00": [old[0], old[2]]})
    assert sorted(feed.rows("event", "revenue")) == [(5,), (6,), (20,)]


def test_a_late_hit_with_a_reused_number_is_no_duplicate(feed):
    feed.deliver({"2026-03-02T10": lacking(START + IDS, visit("10:00"))})
    feed.deliver({"2026-03-02T12": visit("10:45")})
    assert feed.rows("session", "hits") == [(1,), (1,)]


def test_an_export_that_lacks_the_start_keeps_the_visits_ids(feed):
    hits = visit("10:00") + visit("10:45")
    feed.deliver({"2026-03-02T10": hits})
    before = feed.rows("session", "session_id")
    feed.deliver({"2026-03-02T00": lacking(START + IDS, hits)})
    assert feed.rows("event", "period") == [("2026-03-02T00",)] * 2
    assert feed.rows("session", "session_id") == before


@pytest.mark.parametrize("seed", range(4))
def test_any_changes_in_any_order_give_the_true_visits(feed, seed):
    chance, evening = random.Random(seed), datetime(2026, 3, 1, 21)
    by_hour, visits = defaultdict(list), []
    for visitor in range(40):
        when = evening + timedelta(minutes=chance.randrange(200))
        for number in (1, chance.choice([1, 2])):
            times = []
            for _ in range(chance.randint(1, 6)):
                times.append(str(when))
                when += timedelta(seconds=chance.choice([0, 40, 900, 1700]))
            when += timedelta(minutes=chance.randint(31, 60))
            visits.append(visit(*times, visitor=visitor, visit=number))
            for one in visits[-1]:
                one["post_prop1"] = one["hitid_low"]  # names the hit, whatever else is taken out
                by_hour[one["date_time"][:13].replace(" ", "T")].append(one)
    absent = {period: chance.choice([(), START, IDS, START + IDS]) for period in by_hour}
    sendings = [(period, absent[period], hits) for period, hits in by_hour.items()]
    if seed % 2:
        again = [one for key, hits in by_hour.items() if key < "2026-03-02" for one in hits]
        sendings.append(("2026-03-01T00", chance.choice([(), START + IDS]), again))
    chance.shuffle(sendings)
    for period, columns, hits in sendings:
        feed.deliver({period: lacking(columns, hits)})

    # Only visits with one number, of which no hit ever came with a start, cannot be told apart.
    started = {h["post_prop1"] for _, gone, own in sendings if START[0] not in gone for h in own}
    expected, found = defaultdict(list), defaultdict(list)
    for hits in visits:
        key = [hits[0][name] for name in ("post_visid_high", "post_visid_low", "visit_num")]
        if any(one["post_prop1"] in started for one in hits):
            key.append(hits[0]["visit_start_time_gmt"])
        expected["-".join(key)] += [one["post_prop1"] for one in hits]
    for session, name in feed.rows("event", "session_id", "cust_field251"):
        found[session].append(name)
    assert {k: sorted(v) for k, v in found.items()} == {k: sorted(v) for k, v in expected.items()}
    days = {h["post_prop1"]: date.fromisoformat(h["date_time"][:10]) for v in visits for h in v}
    rows = {(key, days[name]) for key, names in expected.items() for name in names}
    assert feed.rows("session", "session_id", "event_date") == sorted(rows, key=repr)


def test_starts_are_borrowed_under_spark_and_reach_a_mapping(spark, tmp_path):
    mapping = [{"name": "cust_field326", "function": "session_id"}]
    feed = Feed(spark, tmp_path, steps=("event",), event={"mapping": mapping})
    hits = visit("11:50", "12:05")
    feed.deliver({"2026-03-02T11": hits[:1], "2026-03-02T12": lacking(START + IDS, hits[1:])})
    feed.deliver({"2026-03-02T00": lacking(IDS, hits[:1])})
    whole = f"9-1-1-{hits[0]['visit_start_time_gmt']}"
    assert feed.rows("event", "session_id", "cust_field326") == [(whole, whole)] * 2
