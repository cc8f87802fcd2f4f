"""What a later delivery changes, and what it leaves alone."""

from datetime import date

import pytest

from tests.support.enriching import Feed, hit
from tests.support.steps import ENRICH
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.sql import own_views

FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)


@pytest.fixture
def feed(spark, tmp_path):
    return Feed(spark, tmp_path)


@pytest.fixture
def events(spark, tmp_path):
    return Feed(spark, tmp_path, steps=("event",))


def test_a_late_hit_lands_on_its_own_day_and_leaves_with_a_resend(feed):
    feed.deliver({"2026-03-01T10": [hit("2026-03-01 10:00:00")]})
    (before,) = feed.table("event").files()
    on_time = hit("2026-03-02 10:00:00", visitor=3)
    figures = feed.deliver({"2026-03-02T10": [on_time, hit("2026-03-01 10:05:00", visitor=2)]})
    assert feed.rows("visitor", "event_date") == [(FIRST,), (FIRST,), (SECOND,)]
    (merged,) = feed.table("event").slices_on([FIRST])
    assert merged.periods == ("2026-03-02T10", "2026-03-01T10")
    assert [one.run_id for one in feed.table("event").slices_of(["2026-03-01T10"])] == [
        before.run_id
    ]
    assert {day: t.page_views for day, t in figures["event"].days.items()} == {FIRST: 2, SECOND: 1}

    feed.deliver({"2026-03-02T10": [on_time]})
    for process in ("event", "session", "visitor"):
        assert feed.rows(process, "event_date") == [(FIRST,), (SECOND,)]


def test_each_hit_has_its_own_deliverys_names(events):
    for hour, name in ((10, "Old"), (11, "New")):
        hits = [hit(f"2026-03-02 {hour}:00:00", browser=browser) for browser in (5, 6)]
        events.deliver({f"2026-03-02T{hour}": hits}, lookups={"browser.tsv": {"5": name}})
    found = events.rows("event", "event_hour", "browser")
    assert found == [(10, "Old"), (10, None), (11, "New"), (11, None)]


def test_a_hit_in_two_deliveries_counts_once_until_the_winner_is_withdrawn(events):
    ten, eleven = hit("2026-03-02 10:00:00"), hit("2026-03-02 11:00:00", position=2)
    midnight = hit("2026-03-02 00:00:00", visitor=2)
    events.deliver({"2026-03-02T10": [ten], "2026-03-02T11": [eleven]})
    figures = events.deliver({"2026-03-02T00": [midnight, ten, eleven]})["event"]
    assert events.rows("event", "period") == [("2026-03-02T00",)] * 3
    assert figures.counts.filtered == {"duplicate_hits": 2}
    assert figures.periods["2026-03-02T10"].rows_out == 0

    events.deliver({"2026-03-02T00": [midnight, eleven]})
    assert events.rows("event", "event_hour", "period") == [
        (0, "2026-03-02T00"),
        (10, "2026-03-02T10"),
        (11, "2026-03-02T00"),
    ]


def test_the_later_manifest_wins_whichever_is_loaded_first_and_then_the_later_period(events):
    shared = hit("2026-03-02 10:00:00")
    events.deliver({"2026-03-02T10": [shared], "2026-03-02T11": [shared]}, sent=2000)
    events.deliver({"2026-03-02T12": [shared]}, sent=1000)
    assert events.rows("event", "period") == [("2026-03-02T11",)]
    events.deliver({"2026-03-02T11": []})
    assert events.rows("event", "period") == [("2026-03-02T10",)]


def test_a_loser_that_is_rebuilt_still_loses_its_other_hits(events):
    ten, nine = hit("2026-03-02 10:00:00"), hit("2026-03-02 09:00:00")
    events.deliver({"2026-03-02T10": [ten, nine], "2026-03-02T11": [nine]})
    events.deliver({"2026-03-02T12": [ten]})
    assert events.rows("event", "period") == [("2026-03-02T11",), ("2026-03-02T12",)]


def test_only_the_whole_identity_in_another_delivery_makes_a_duplicate(events):
    one = hit("2026-03-02 10:00:00")
    others = [one | {column: "77"} for column in ("visit_page_num", "visit_num", "post_visid_low")]
    events.deliver({"2026-03-02T10": [one, one], "2026-03-02T11": others})
    assert len(events.rows("event", "hit_id")) == 5


def test_the_duplicate_filter_can_be_turned_off(events):
    events.configure(event={"default_filters_off": ["duplicate_hits"]})
    shared = hit()
    events.deliver({"2026-03-02T10": [shared], "2026-03-02T11": [shared]})
    assert len(events.rows("event", "hit_id")) == 2


def test_a_visit_cut_by_midnight_is_no_bounce_while_both_halves_are_there(spark, tmp_path):
    feed = Feed(spark, tmp_path, steps=("event", "session"))
    columns = ("event_date", "began_day_before", "continues_day_after", "bounce")
    feed.deliver({"2026-03-01T23": [hit("2026-03-01 23:59:00")]})
    assert feed.rows("session", *columns) == [(FIRST, False, False, 1)]
    feed.deliver({"2026-03-02T00": [hit("2026-03-02 00:01:00", position=2)]})
    assert feed.rows("session", *columns) == [(FIRST, False, True, 0), (SECOND, True, False, 0)]

    later = feed.deliver({"2026-03-02T09": [hit("2026-03-02 09:00:00", visitor=2)]})
    assert list(later["session"].days) == [SECOND]
    feed.deliver({"2026-03-02T00": []})
    assert feed.rows("session", *columns) == [(FIRST, False, False, 1), (SECOND, False, False, 1)]


def test_a_visit_whose_first_day_is_not_loaded_is_no_bounce(feed):
    start = hit("2026-03-01 23:59:00")["post_cust_hit_time_gmt"]
    feed.deliver(
        {"2026-03-02T00": [hit("2026-03-02 00:01:00", position=2, visit_start_time_gmt=start)]}
    )
    assert feed.rows("session", "began_day_before", "bounce") == [(True, 0)]


@pytest.mark.parametrize("hits", [[], [hit(exclude_hit=1)]], ids=["empty", "all excluded"])
def test_tables_exist_with_no_rows(feed, hits):
    feed.deliver({"2026-03-02T10": hits})
    for process in ENRICH:
        assert feed.rows(process, "report_suite", "currency", "event_date", "revenue") == []
    names = feed.table("event").schema.names
    assert {"cust_field400", "cust_metric400"} <= set(names)
    assert "cust_metric401" not in names


def test_a_feed_of_few_columns_names_what_it_cannot_give(feed):
    figures = feed.deliver({"2026-03-02T10": [{"post_pagename": "home"}]})
    assert feed.rows("event", "event_hour", "page_views", "revenue") == [(10, 1, None)]
    assert figures["event"].unavailable_metrics["visits"] == "post_visid_high"
    assert figures["event"].days[SECOND].revenue is None
    assert figures["session"].counts.filtered == {"hits_without_session_id": 1}


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_crash_at_the_event_commit_leaves_nothing_stale(feed, monkeypatch, is_committed):
    late = hit("2026-03-01 10:00:00", post_event_list=1, post_product_list=";pen;1;2")
    feed.deliver({"2026-03-02T10": [late]})
    replace = Lake.replace

    def crash(lake, table, **change):
        if table != "aa_tb_event" or is_committed:
            replace(lake, table, **change)
        if table == "aa_tb_event":
            raise OSError("lost power")

    with monkeypatch.context() as patch:
        patch.setattr(Lake, "replace", crash)
        resend = feed.write({"2026-03-02T10": [late | {"date_time": "2026-03-02 10:00:00"}]})
        results = feed.app.attempt(resend, ("loader", "event"), accepted={"2026-03-02T10"})
        assert results["event"].status == "failed"
    feed.app.run(steps=ENRICH)
    for process in ENRICH:
        assert feed.rows(process, "event_date", "revenue") == [(SECOND, 2)]


def test_a_date_rebuilds_the_deliveries_that_are_named_for_it_or_have_hits_on_it(events):
    events.deliver(
        {
            "2026-03-01T00": [hit("2026-02-28 23:00:00")],
            "2026-03-02T10": [hit("2026-03-01 10:00:00")],
            "2026-03-02T11": [hit("2026-03-02 11:00:00")],
        }
    )
    figures = events.app.run(steps=("event",), dates=[FIRST])["event"]
    assert list(figures.periods) == ["2026-03-01T00", "2026-03-02T10"]
    assert len(events.rows("event", "hit_id")) == 3


def test_a_mapped_currency_shows_in_the_views_of_the_later_tables(feed):
    feed.configure(event={"mapping": [{"name": "currency", "function": "'CHF'"}]})
    feed.deliver({"2026-03-02T10": [hit(post_product_list=";boots;1;5")]})
    for process in ("product", "session"):
        assert feed.rows(process, "currency") == [("CHF",)]
        view, *_ = own_views(feed.table(process))
        assert view.sources[0].value("currency").sql() == '"currency"'
