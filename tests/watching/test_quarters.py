"""15-minute feeds, from their calendar to their tables."""

import asyncio
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.crashes.stand_in import StandIn
from tests.support.in_process import in_process
from watcherd.demo.packing import write_delivery
from watcherd.demo.shop import Shop
from watcherd.feeds.calendar import expected_periods, period_end, period_spans
from watcherd.feeds.period import Period
from watcherd.feeds.volume import Rhythm
from watcherd.watching import polling
from watcherd_jobs.audit import wording
from watcherd_jobs.audit.evidence import Evidence

NEW_YORK = ZoneInfo("America/New_York")
SPRING, AUTUMN = date(2026, 3, 8), date(2025, 11, 2)
SHOP = Shop(date(2026, 3, 2), frequency="15m", hits_per_day=300, late_share=0.1)
DAY = SHOP.first_day


@pytest.fixture
def site(site):
    site.watcher["frequency"] = "15m"
    return site


def poll(site):
    workspace = site.workspace
    assert not asyncio.run(polling.poll(workspace.state, workspace.config, "shop"))


@pytest.mark.parametrize(
    ("day", "zone", "count", "hours"),
    [
        (DAY, NEW_YORK, 96, 24),
        (SPRING, NEW_YORK, 92, 23),
        (AUTUMN, NEW_YORK, 96, 25),
        (date(2025, 10, 5), ZoneInfo("Australia/Lord_Howe"), 94, 23.5),
        (DAY, ZoneInfo("Asia/Kathmandu"), 96, 24),
    ],
)
def test_a_days_quarters_cover_it_once(day, zone, count, hours):
    quarters = expected_periods(day, "15m", zone)
    spans = sorted(span for one in quarters for span in period_spans(one, zone))
    assert len(quarters) == count
    assert [end for _, end in spans[:-1]] == [start for start, _ in spans[1:]]
    assert spans[-1][1] - spans[0][0] == timedelta(hours=hours)
    assert [Period.from_key(key) for key in sorted(one.key for one in quarters)] == list(quarters)


def test_a_feed_in_quarters_is_polled_every_five_minutes_unless_it_says_otherwise(site):
    assert site.workspace.config.watchers["shop"].poll_interval == timedelta(minutes=5)
    site.watcher["poll_interval"] = "30m"
    assert site.workspace.config.watchers["shop"].poll_interval == timedelta(minutes=30)


def test_the_audit_names_the_quarters_that_an_hour_lacks():
    evidence = Evidence(absent_hours={9, 14}, absent_quarters={14: [15, 45]})
    assert wording.missing_in_day(evidence).startswith(
        "Hour not delivered, or not loaded: 09:00."
        " Quarter-hour not delivered, or not loaded: 14:15, 14:45."
    )


def test_a_repeated_quarter_ends_with_its_second_time_and_is_expected_twice_as_large():
    repeated = Period(AUTUMN, 1, 15)
    assert period_end(repeated, NEW_YORK) == datetime(2025, 11, 2, 6, 30, tzinfo=UTC)
    days = (AUTUMN - timedelta(days=back) for back in range(36))
    hits = {
        one: 1000 + 10 * one.minute
        for day in days
        for one in expected_periods(day, "15m", NEW_YORK)
    }
    rhythm = Rhythm(hits | {Period(AUTUMN, 9, 30): 100}, NEW_YORK)
    judged = map(rhythm.judge, (repeated, Period(AUTUMN, 9, 30), Period(AUTUMN, 9, 45)))
    assert [(one.expected, one.verdict) for one in judged] == [
        (2300, "fewer"),
        (1300, "fewer"),
        (1450, "usual"),
    ]


def test_a_day_in_quarters_gives_the_tables_of_its_hourly_twin(site, link_adobe):
    link_adobe(SHOP)
    site.app["audit"] = {"connection": "adobe", "granularity": "hourly", "breakdowns": {}}
    site.settings["watchers"]["twin"] = {**site.watcher, "frequency": "hourly", "path": "hours"}
    site.settings["apps"]["twin"] = {"watcher": "twin", "store": "lake", "prefix": "twin"}
    del site.settings["watchers"]["twin"]["adobe"]
    site.watcher["path"] = "quarters"
    SHOP.write(site.feed / "quarters", SHOP.periods[:1])
    SHOP.write(site.feed / "quarters", SHOP.periods[1:], send_lookups=False)
    for hour in replace(SHOP, frequency="hourly").periods:
        rows = [row for one in SHOP.periods if one.overlaps(hour) for row in SHOP.rows(one)]
        packing = {"columns": SHOP.columns, "lookups": SHOP.lookups}
        write_delivery(site.feed / "hours", "shop", hour, rows, **packing)

    with in_process(StandIn()):
        assert site.once(), site.do("runs")

    def table(name):
        places = ("period", "raw_row", "hit_period", "hit_row")  # where a hit is in its delivery
        rows = pl.read_delta(site.folder / "lake" / name).drop(places, strict=False)
        flat = [column for column, kind in rows.schema.items() if not kind.is_nested()]
        return rows.sort(flat)

    for name in ("raw", "event", "product", "session", "visitor"):
        assert_frame_equal(table(f"aa_tb_{name}"), table(f"twin_tb_{name}"))
    assert table("aa_tb_raw").height == len(SHOP.hits)
    assert table("aa_tb_session").height == SHOP.totals().visits
    assert table("aa_tb_product")["revenue"].sum() == SHOP.totals().revenue > 0
    assert site.json("wait", "web", "--date", DAY, "--until", "audited")["audit"] == "passed"


def test_a_repeated_quarter_that_comes_twice_is_no_resend_and_its_day_is_not_ready(site):
    for process in ("product", "session", "visitor"):
        site.app[process] = False
    repeated, sent = Period(AUTUMN, 1, 15), datetime(2025, 11, 2, 5, 50, tzinfo=UTC)
    others = [one for one in expected_periods(AUTUMN, "15m", NEW_YORK) if one != repeated]
    site.deliver(*others, count=0, sent_at=sent)
    site.deliver(repeated, count=3, sent_at=sent)
    with in_process(StandIn()):
        assert site.once()
        site.deliver(repeated, count=4, sent_at=sent + timedelta(hours=1))
        site.once()
        assert site.value("select count(*) from aa_tb_raw") == 3
        reply = site.ctl("wait", "web", "--date", AUTUMN, "--timeout", "0")
        assert reply.code == 1
        assert "came twice under one name" in site.day(AUTUMN)["waiting_for"][0]

        site.deliver(repeated, count=7, sent_at=sent + timedelta(days=1))
        assert site.once()
        assert site.value("select count(*) from aa_tb_raw") == 7
        site.do("wait", "web", "--date", AUTUMN, "--timeout", "0")


def test_adobes_report_proves_a_quarter_empty_only_if_its_hour_is(site, link_adobe):
    adobe = link_adobe(SHOP)
    adobe.books.counts = lambda hit: hit.wall_clock.hour != 9
    site.settings["apps"] = {}
    site.watcher["start_date"] = DAY
    quiet, busy = Period(DAY, 9, 15), Period(DAY, 19, 15)
    site.deliver(*(one for one in SHOP.periods if one not in (quiet, busy)), count=0)
    poll(site)
    workspace = site.workspace
    asyncio.run(polling.ask_adobe(workspace.state, workspace.config, "shop", thorough=True))
    day = site.day(DAY)
    assert (day["periods"][quiet.key], day["periods"][busy.key]) == ("empty", "missing")
    assert "may all be in other quarters" in day["adobe"][busy.key]
