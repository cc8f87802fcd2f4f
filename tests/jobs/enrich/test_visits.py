"""The default columns of tb_session and tb_visitor, by Adobe's rules."""

from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.enriching import ZONE, Feed, hit, rows_of
from tests.support.shared import REAL_DELIVERY, needs_real_feeds
from tests.support.steps import App
from watcherd.contract.enrich import UPLOAD_FILTERS

GOOGLE, OWN_PAGE = "https://google.example/?q=hat", "https://shop.example/home"
INSIDE, SEARCH, TYPED = "Inside Your Site", "Search Engines", "Typed/Bookmarked"
LOOKUPS = {"referrer_type.tsv": {"1": INSIDE, "3": SEARCH, "6": TYPED}}
LANDINGS = {
    1: {"post_referrer": "", "ref_type": 6},
    2: {"post_referrer": GOOGLE, "ref_type": 3},
}
EVENING, MORNING = "2026-03-02 23:59:00", "2026-03-03 00:01:00"


@pytest.fixture
def feed(tmp_path):
    return Feed(StandIn(), tmp_path, steps=("event", "session", "visitor"))


def deliver(feed, hits):
    periods = {}
    for one in hits:
        periods.setdefault(one["date_time"][:13].replace(" ", "T"), []).append(one)
    feed.deliver(periods, lookups=LOOKUPS)


def typed_and_searched(first="2026-03-02 10:00:00", second="2026-03-02 10:01:00", lacking=()):
    """Two visits. The second hit of each comes from the site's own page."""
    start = int(datetime.fromisoformat(first).replace(tzinfo=ZoneInfo(ZONE)).timestamp())
    hits = []
    for visitor, landing in LANDINGS.items():
        visit = {
            "visit_referrer": landing["post_referrer"],
            "visit_ref_type": landing["ref_type"],
            "visit_start_time_gmt": start,
        }
        hits.append(hit(first, visitor, **landing, **visit))
        hits.append(hit(second, visitor, position=2, post_referrer=OWN_PAGE, ref_type=1, **visit))
    return [{name: one[name] for name in one if name not in lacking} for one in hits]


VISIT_LEVEL = ("visit_referrer", "visit_ref_type")
NO_POSITIONS = ("visit_page_num", "visit_start_time_gmt")
LACKING = [(), VISIT_LEVEL, NO_POSITIONS, (*VISIT_LEVEL, "visit_page_num")]
SOURCES = ("visitor_id", "referrer", "referrer_type")


@pytest.mark.parametrize("lacking", [*LACKING, VISIT_LEVEL + NO_POSITIONS])
def test_a_visit_s_referrer_and_its_type_are_those_of_its_first_hit(feed, lacking):
    deliver(feed, typed_and_searched(lacking=lacking))
    assert feed.rows("session", *SOURCES) == [("9-1", None, TYPED), ("9-2", GOOGLE, SEARCH)]
    assert feed.rows("visitor", "visitor_id", "referrer") == [("9-1", None), ("9-2", GOOGLE)]


@pytest.mark.parametrize("order", [1, -1], ids=["evening first", "morning first"])
@pytest.mark.parametrize("lacking", LACKING)
def test_both_rows_of_a_cut_visit_have_its_first_hit_s_referrer(feed, lacking, order):
    hits = typed_and_searched(EVENING, MORNING, lacking)
    for time in (EVENING, MORNING)[::order]:
        deliver(feed, [one for one in hits if one["date_time"] == time])
    rows = feed.rows("session", "began_day_before", *SOURCES)
    assert [row[1:] for row in rows] == [("9-1", None, TYPED), ("9-2", GOOGLE, SEARCH)] * 2


@pytest.mark.parametrize("lacking", [(), ("visit_page_num",), VISIT_LEVEL])
def test_a_later_hit_never_stands_in_for_a_first_hit_that_is_filtered_out(feed, lacking):
    hits = typed_and_searched(lacking=lacking)
    deliver(feed, [one | {"exclude_hit": str(int(one["ref_type"] != "1"))} for one in hits])
    referrer, types = (None, [None] * 2) if lacking == VISIT_LEVEL else (GOOGLE, [TYPED, SEARCH])
    assert feed.rows("session", *SOURCES) == [("9-1", None, types[0]), ("9-2", referrer, types[1])]
    assert feed.rows("visitor", "visitor_id", "referrer") == [("9-1", None), ("9-2", referrer)]


def test_the_site_s_own_page_is_no_referrer_on_a_first_hit_either(feed):
    deliver(feed, [hit(post_referrer=OWN_PAGE, ref_type=1, visit_referrer="")])
    assert feed.rows("session", "referrer", "referrer_type") == [(None, INSIDE)]


def test_a_visitor_s_referrer_is_that_of_her_first_visit_that_has_one(feed):
    hits = typed_and_searched(lacking=VISIT_LEVEL)
    deliver(feed, [h | {"post_visid_low": "1", "visit_num": h["post_visid_low"]} for h in hits])
    assert feed.rows("visitor", "sessions", "referrer") == [(2, GOOGLE)]


def test_channel_0_is_no_channel(feed):
    channels = {1: (0, 4, 5), 2: (0, 0)}
    deliver(
        feed,
        [
            hit(visitor=visitor, position=position, va_closer_id=channel)
            for visitor, own in channels.items()
            for position, channel in enumerate(own, 1)
        ],
    )
    assert feed.rows("session", "visitor_id", "marketing_channel_id") == [
        ("9-1", "4"),
        ("9-2", None),
    ]


@needs_real_feeds
def test_the_referrers_of_a_real_delivery(tmp_path):
    """It has ref_type and no visit_ref_type. The figures come from a separate parser."""
    app = App(StandIn(), tmp_path / "lake", report_suite="zwitchdev", frequency="daily")
    app.run(REAL_DELIVERY, ("loader", "event", "session"))
    visits = rows_of(app.table("tb_session"), "referrer_type", "referrer")
    assert Counter((kind, referrer is not None) for kind, referrer in visits) == {
        (SEARCH, True): 228,
        (TYPED, False): 81,
        ("Other Web Sites", True): 39,
        (INSIDE, True): 6,
        ("Social Networks", True): 3,
    }


def test_entries_exits_and_bounces(feed):
    link = {"post_page_event": 102, "post_pagename": ""}
    pages = {1: [link, {"post_pagename": "a"}, {"post_pagename": "b"}, link], 2: [{}], 3: [link]}
    pages[4] = [{}, link]
    deliver(
        feed,
        [
            hit(f"2026-03-02 10:00:{10 * position}", visitor, position=position, **columns)
            for visitor, own in pages.items()
            for position, columns in enumerate(own, 1)
        ],
    )
    columns = ("entry_page", "exit_page", "page_views", "duration_seconds", "bounce")
    assert [row[1:] for row in feed.rows("session", "visitor_id", *columns)] == [
        ("a", "b", 2, 30, 0),
        ("home", "home", 1, 0, 1),
        (None, None, 0, 0, 1),
        ("home", "home", 1, 10, 0),
    ]


def test_an_upload_is_in_no_visit_and_ends_no_bounce(feed):
    feed.configure(event={"default_filters_off": list(UPLOAD_FILTERS)})
    sale = {"hit_source": 7, "post_event_list": 1, "post_product_list": ";hat;1;500"}
    deliver(feed, [hit(), hit(position=2, **sale), hit(MORNING, position=3, **sale)])
    assert sum(revenue for (revenue,) in feed.rows("event", "revenue")) == 1000
    assert feed.rows("session", "hits", "revenue", "bounce") == [(1, 0, 1)]
    assert feed.rows("visitor", "hits", "revenue", "sessions") == [(1, 0, 1)]


def test_a_feed_without_visit_numbers_does_not_say_that_there_were_no_visits(feed):
    deliver(feed, [hit(visit=None)])
    assert feed.rows("visitor", "hits", "sessions") == [(1, None)]
