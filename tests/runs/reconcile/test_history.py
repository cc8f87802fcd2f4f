"""A watcher's daily history, beside its hourly feed. Each hit of `Days` is an order of 10."""

import asyncio
import shutil
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import count
from unittest import mock

import polars as pl
import pytest

from tests.crashes.figures import only_in_full
from tests.support.auditing import events_only, verdicts
from tests.support.privacy import VISITOR, her_hit, hit
from watcherd.demo.packing import write_delivery
from watcherd.demo.shop import Shop as Generator
from watcherd.feeds.period import Period
from watcherd.operations.check import parts
from watcherd.operations.overview.status import status
from watcherd.operations.watchers.day_details import day_details
from watcherd.runs.spark.submit import Submit
from watcherd.watching.polling import poll

FIRST, DAY = date(2026, 3, 2), date(2026, 3, 3)
HOURS = [Period(DAY, hour) for hour in range(24)]
_minutes = count()


def table(shop, name):
    return pl.read_delta(shop.lake / f"aa_{name}")


def test_thirty_days_load_behind_a_live_feed_and_every_total_is_the_generators(shop, mailbox):
    """The history has days 1 to 30 and the feed days 30 and 31. Day 8 has only 23 hours."""
    hourly = Generator(date(2026, 3, 1), days=31, hits_per_day=40, late_share=0.2)
    daily = replace(hourly, frequency="daily")
    *_, before, both, _ = hourly.dates
    # Only the daily file of the day that is in both carries these.
    assert any(one.day == before for one in daily.hits_in(Period(both)))
    daily.write(shop.feed / "history", daily.periods[:30], lookups={})
    *early, fresh = [period for period in hourly.periods if period.day >= both]
    hourly.write(shop.feed, early, lookups={})
    shop.watcher |= {"frequency": "hourly", "history": {"path": "history"}, "start_date": both}
    shop.app["batch_days"] = 10
    workspace, submit, order, progress = shop.workspace, Submit.run, [], []

    async def noting(self, spec, *arguments):
        days = sorted({one.period.day.day for one in spec.deliveries})
        order.append((days[0], days[-1]))
        progress.append(status(workspace).watchers[0].history[0])
        if len(order) == 2:  # the last hour comes while the first batch of history runs
            hourly.write(shop.feed, [fresh], lookups={})
            await poll(workspace.state, workspace.config, "shop")
        return await submit(self, spec, *arguments)

    with mock.patch.object(Submit, "run", noting):
        assert shop.once(), shop.do("runs")

    assert order == [(30, 30), (20, 29), (31, 31), (10, 19), (1, 9)]
    assert [(one.built, one.days) for one in progress] == [(n, 30) for n in (0, 1, 11, 11, 21)]
    assert [one.seconds_left is None for one in progress] == [True, True, False, False, False]
    assert "History in web: 30 of 30 days built." in shop.do("status")
    events, products = table(shop, "tb_event"), table(shop, "tb_product")
    sessions, visitors = table(shop, "tb_session"), table(shop, "tb_visitor")
    of_visits = hourly.totals_by(lambda one: one.is_traffic and one.day)  # not the uploads
    for day, books in hourly.totals_by_day().items():
        own, sold, visits, people = (
            rows.filter(event_date=day) for rows in (events, products, sessions, visitors)
        )
        sales = [rows["revenue"].sum() for rows in (own, sold, visits, people)]
        assert sales == [books.revenue] * 2 + [of_visits[day].revenue] * 2, day
        assert (own["page_views"].sum(), own["orders"].sum(), own["units"].sum()) == (
            (books.page_views, books.orders, books.units)
        ), day
        assert (len(visits), len(people)) == (books.visits, books.visitors), day
    assert table(shop, "tb_raw").filter(period=str(both), hit_date=both).is_empty()
    assert not any(shop.why_not(number) for number in (0, 7, 28, 29, 30))
    built = [one["Subject"] for one in mailbox.messages if "built" in one["Subject"]]
    assert len(built) == 3 and "29 days are built" in built[-1]
    assert set(table(shop, "tb_loads").filter(event_date=both)["coverage"]) == {"whole"}
    checked = [
        asyncio.run(part(workspace.config, "shop")) for part in (parts.watcher, parts.history)
    ]
    assert [one.message.partition(", ")[2] for one in checked] == ["0 refused, 0 ignored"] * 2


class Days:
    """An hourly feed whose hours 00, 09 and 23 have a hit each, and its daily history."""

    LATE = hit(Period(FIRST, 23), 50)  # of the day before

    def __init__(self, shop):
        self.shop, self.history = shop, shop.feed / "history"
        self.history.mkdir()
        shop.watcher |= {"frequency": "hourly", "history": {"path": "history"}}
        shop.app |= {"product": False, "visitor": False}

    def send(self, folder, period, hits):
        sent_at = datetime(2026, 4, 1, tzinfo=UTC) + timedelta(minutes=next(_minutes))
        columns = list(hit(period, 0))
        return write_delivery(folder, "shop", period, hits, columns=columns, sent_at=sent_at)

    def hours(self, periods, *late, page="hours"):
        for period in periods:
            own = [hit(period, period.hour, post_pagename=page)] * (period.hour in (0, 9, 23))
            self.send(self.shop.feed, period, own + [*late] * (period.hour == 0))

    def daily(self, *late, page="daily", hours=(0, 9, 23)):
        own = [hit(Period(DAY, hour), hour, post_pagename=page) for hour in hours]
        return self.send(self.history, Period(DAY), [*own, *late])

    def found(self):
        """The page names of the day's hits, and the number of late hits. All tables agree."""
        raw, events, sessions = (table(self.shop, f"tb_{n}") for n in ("raw", "event", "session"))
        pages = Counter(events.filter(event_date=DAY)["page_name"])
        assert pages == Counter(raw.filter(hit_date=DAY)["post_pagename"])
        assert sessions["revenue"].sum() == Decimal(10) * len(events)
        return dict(pages), len(events.filter(event_date=FIRST))

    def after_a_run(self):
        assert self.shop.once(), self.shop.do("runs")
        assert not self.shop.why_not(2)
        return self.found()


@pytest.fixture
def days(shop):
    return Days(shop)


def test_a_daily_file_mends_a_day_until_its_hours_are_whole(shop, days):
    shop.watcher["complete_day"] = False
    shop.settings["stores"]["exports"] = {"location": "exports"}
    shop.app["publish"] = {"partner": {"store": "exports", "tables": ["tb_event"]}}
    other = hit(Period(FIRST, 22), 51)
    days.hours(HOURS[:23], days.LATE)
    shop.once()
    assert days.found() == ({"hours": 2}, 1) and "lacks 2026-03-03T23" in shop.why_not(2)

    for file in shop.feed.glob("*.*"):  # the swap needs no file of the hours
        shutil.move(file, shop.folder / file.name)
    days.daily(other)
    assert days.after_a_run() == ({"daily": 3}, 2)
    assert shop.day(DAY)["periods"] == {"2026-03-03": "arrived"} and not shop.incidents()
    account = day_details(shop.workspace, "shop", DAY).accounts["web"]
    assert (account.delivered, account.unused, account.raw, account.events) == (7, 2, 5, 5)

    for file in shop.folder.glob("*shop_*"):
        shutil.move(file, shop.feed)
    days.daily(other, days.LATE, page="resent")
    assert days.after_a_run() == ({"resent": 3}, 2)

    days.hours(HOURS[23:])
    assert days.after_a_run() == ({"hours": 3}, 2)
    published = pl.read_parquet(
        list(shop.folder.glob("exports/**/event_date=2026-03-03/*.parquet"))
    )
    assert published["page_name"].to_list() == ["hours"] * 3

    runs = len(shop.json("runs"))
    assert shop.once() and len(shop.json("runs")) == runs
    shutil.rmtree(shop.workspace.config.state_dir)
    commits = len(list(shop.lake.glob("aa_tb_[res]*/_delta_log/*.json")))
    assert days.after_a_run() == ({"hours": 3}, 2)
    assert len(list(shop.lake.glob("aa_tb_[res]*/_delta_log/*.json"))) == commits


def test_damage_turns_a_day_to_its_other_source(shop, days):
    days.hours(HOURS, days.LATE)
    (part,) = shop.feed.glob("01-*-090000.tsv.gz")
    part.write_bytes(bytes(part.stat().st_size))
    (broken,) = (one for one in days.daily().files if one.name.startswith("01-"))
    content = broken.read_bytes()
    broken.write_bytes(bytes(len(content)))
    assert not shop.once() and "Set aside" in shop.why_not(2)

    broken.write_bytes(content)
    assert days.after_a_run() == ({"daily": 3}, 1)
    shop.do("skip", "shop", "2026-03-03T09", "--reason", "mended")
    assert not shop.incidents() and not shop.day(DAY)["skipped"]

    days.hours([HOURS[9]], page="again")
    assert days.after_a_run() == ({"hours": 2, "again": 1}, 1)


def test_a_daily_file_that_would_halve_a_day_is_held_even_past_retention(shop, days, mailbox):
    shop.app["retention"] = {"tb_raw": "1d"}
    days.hours([HOURS[0], HOURS[9], HOURS[23]], days.LATE)
    shop.once()
    shop.do("skip", "shop", DAY, "--reason", "lost")
    assert days.after_a_run() == ({"hours": 3}, 1)
    shop.keep_up()
    assert not shop.column("tb_raw", "period")

    days.daily(hours=[9])
    shop.once()
    assert days.found() == ({"hours": 3}, 1) and "Set aside" in shop.why_not(2)
    assert mailbox.saying("with 1 row, under half of the 4 that are there")
    shop.do("accept", "web", DAY)
    assert days.after_a_run() == ({"daily": 1}, 1) and not shop.incidents()


@only_in_full
def test_a_day_that_retention_keeps_from_the_connector_is_not_counted_as_built(shop, days):
    shop.app |= {"retention": {"tb_raw": "1d"}, "connector": {}}
    days.hours(HOURS, days.LATE)
    assert shop.once()
    shop.keep_up()
    days.send(days.history, Period(FIRST), [hit(Period(FIRST, 3), 1), days.LATE])
    shop.once()
    assert "Cannot be built by connector" in shop.why_not(1)
    assert "0 of 1 day built; 1 in no run" in shop.do("status")

    shop.do("run", "web", "--from", FIRST, "--to", DAY, "--yes")
    assert not shop.why_not(1) and "1 of 1 day built" in shop.do("status")
    assert len(table(shop, "tb_xdm")) == len(table(shop, "tb_event")) == 5


def test_history_elsewhere_is_private_and_no_gap_is_missing(shop, days, mailbox):
    shop.settings["connections"]["archive"] = {"type": "local", "root": "archive"}
    shop.watcher |= {"history": {"connection": "archive"}, "start_date": date(2026, 3, 3)}
    shop.hash_addresses()
    days.hours(HOURS)
    assert not shop.once() and days.found() == ({"hours": 3}, 0)
    assert shop.incidents() == ["connection/shop/history"]

    shop.do("erase", VISITOR, "--yes")
    days.history = shop.folder / "archive"
    old = [Period(date(2025, 1, day)) for day in (1, 3, 4)]
    for period in old:
        written = days.send(days.history, period, [hit(period, 1), her_hit(period, 2)])
    next(one for one in written.files if one.name.startswith("01-")).unlink()
    early = Period(date(2026, 4, 2))  # `send` dates it the day before
    days.send(days.history, early, [hit(early, 1)])
    days.daily(days.LATE)
    days.hours([HOURS[9]], page="again")  # so that one run reads both connections
    assert days.after_a_run() == ({"hours": 2, "again": 1}, 1)

    raw = table(shop, "tb_raw").filter(pl.col("hit_date") < FIRST)
    assert raw["post_visid_high"].to_list() == ["1000"] * 2 and "." not in raw["ip"][0]
    tracked = [day["date"] for day in shop.json("days", "shop", "--to", DAY)]
    assert tracked == ["2025-01-01", "2025-01-03", "2026-03-03"]
    assert "3 of 3 days built; 1 more arriving, 423 in between" in shop.do("status")
    assert shop.incidents() == ["file/shop/shop_2026-04-02.txt"]
    assert mailbox.saying("written before its day had ended")
    assert not mailbox.saying("2025-01-02")


def test_a_feed_changes_its_frequency_with_no_reset(shop, days):
    del shop.watcher["history"]
    last = DAY + timedelta(days=1)
    quarters = [Period(last, hour, minute) for hour in (22, 23) for minute in (0, 15, 30, 45)]

    def deliver(frequency, periods):
        shop.watcher["frequency"] = frequency
        for period in periods:
            own = [hit(period, period.minute or 0)] * (period.hour in (None, 9, 22))
            days.send(shop.feed, period, own)
        assert shop.once() and not shop.incidents()

    deliver("daily", [Period(FIRST)])
    deliver("hourly", [*(Period(last, hour) for hour in range(22)), *HOURS[20:]])
    deliver("15m", quarters)
    deliver("daily", [Period(DAY)])
    deliver("hourly", [])

    events = Counter(table(shop, "tb_event")["event_date"])
    assert events == {FIRST: 1, DAY: 1, last: 5}
    assert not any(shop.why_not(number) for number in (1, 2, 3))
    assert len(shop.day(last)["periods"]) == 22 + 8 and not shop.day(last)["spare"]
    assert asyncio.run(parts.watcher(shop.workspace.config, "shop")).status == "ok"
    days.send(shop.feed, Period(last), [])
    assert "1 refused" in asyncio.run(parts.watcher(shop.workspace.config, "shop")).message


def test_old_history_is_audited_only_when_asked_and_its_damage_is_told_once(
    shop, mailbox, quick_adobe
):
    books = Generator(FIRST, days=4, frequency="daily", hits_per_day=60, late_share=0)
    written = books.write(shop.feed / "history", lookups={})
    for period in books.periods[:2]:
        (part,) = (one for one in written[period].files if one.name.startswith("01-"))
        part.write_bytes(bytes(part.stat().st_size))
    adobe = quick_adobe(books)
    shop.settings["connections"]["adobe"] = adobe.connection
    shop.watcher |= {"frequency": "hourly", "history": {"path": "history"}}
    shop.app |= {"batch_days": 1, "audit": {"connection": "adobe", "breakdowns": {}}}
    events_only(shop)
    assert not shop.once()
    assert not adobe.exchanges and verdicts(shop) == {}
    assert len(mailbox.saying("damaged delivery")) == len(shop.incidents()) == 1
    assert "2 of 4 days built; 2 set aside." in shop.do("status")

    reply = shop.ctl("wait", "web", "--date", "2026-03-04", "--until", "audited", "--timeout", "0")
    assert "audited only on request" in reply.err
    assert shop.run(3, "--process", "audit").code == 0
    assert verdicts(shop) == {"2026-03-04": "passed"}
