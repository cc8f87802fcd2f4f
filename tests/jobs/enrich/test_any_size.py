"""A day gives the same tables whichever way its size has it read and grouped. No JVM is used."""

from datetime import date

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.enriching import Feed, contents, hit, rows_of
from tests.support.steps import App
from watcherd.demo.shop import Shop
from watcherd_jobs.building import sources
from watcherd_jobs.enrich.rollups import groups, planning
from watcherd_jobs.enrich.rollups import process as rollups
from watcherd_jobs.spark import shuffle

ROLLUPS = ("session", "visitor")
DAY = date(2026, 3, 2)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    Shop(DAY, days=2, hits_per_day=500, frequency="daily", late_share=0.03).write(folder)
    app = App(StandIn(), folder / "lake", frequency="daily")
    app.run(folder)
    return app


def test_text_that_stays_encoded_gives_the_same_events_and_products(shop, monkeypatch):
    before = {process: contents(shop, process) for process in ("event", "product")}
    monkeypatch.setattr(sources, "FEW_ROWS", 0)
    figures = shop.run(steps=tuple(before), dates=[DAY])
    assert figures["event"].counts.filtered
    assert {process: contents(shop, process) for process in before} == before


@pytest.mark.parametrize(("reads", "rounds"), [(3, 0), (0, 2)])
def test_many_buckets_give_the_same_sessions_and_visitors(shop, monkeypatch, reads, rounds):
    before = {process: contents(shop, process) for process in ROLLUPS}
    monkeypatch.setattr(planning, "HITS_PER_BUCKET", 100)
    monkeypatch.setattr(rollups, "MOST_READS", reads)
    monkeypatch.setattr(shuffle, "FAN_OUT", 3)
    shop.spark.shuffles.clear()
    shop.run(steps=ROLLUPS, dates=[DAY])
    assert len(shop.spark.shuffles) == rounds * len(ROLLUPS)
    assert {process: contents(shop, process) for process in ROLLUPS} == before


@pytest.mark.parametrize(("room", "most"), [(1, 1), (60_000, 2), (1 << 20, 3)])
def test_a_task_holds_only_the_buckets_that_fit_its_memory(shop, monkeypatch, room, most):
    before, at_once, gathered = contents(shop, "session"), [], groups.Grouper._gathered

    def counted(*arguments):
        held = gathered(*arguments)
        at_once.append(len(held))
        assert len(held) == 1 or sum(own.size for own in held.values()) <= room
        return held

    monkeypatch.setattr(groups.Grouper, "_gathered", counted)
    monkeypatch.setattr(groups, "_HELD_BYTES", room)
    monkeypatch.setattr(planning, "HITS_PER_BUCKET", 100)
    shop.run(steps=["session"], dates=[DAY])
    assert max(at_once) == most
    assert contents(shop, "session") == before


@pytest.mark.parametrize("reads", [5, 0])
def test_no_bucket_holds_all_the_hits_of_a_heavy_visitor(tmp_path, monkeypatch, reads):
    monkeypatch.setattr(planning, "HITS_PER_BUCKET", 200)
    monkeypatch.setattr(rollups, "MOST_READS", reads)
    held, finish = [], groups.Grouper.finish

    def counted(grouper, day, tables):
        held.append(len(tables.get(groups.OWN, ())))
        return finish(grouper, day, tables)

    def is_session(grouper):  # as with a filter, for which the next day's hits are read too
        return grouper.process == "session"

    monkeypatch.setattr(groups.Grouper, "finish", counted)
    monkeypatch.setattr(groups.Grouper, "judges_whole_visits", property(is_session))
    heavy = [hit(visit=1 + n // 200, position=n, post_pagename=f"p{n}") for n in range(600)]
    feed = Feed(StandIn(), tmp_path, steps=("event", *ROLLUPS))
    evening, night = (
        [hit(time, visitor=n, position=position) for n in range(2, 302)]
        for position, time in enumerate(("2026-03-02 23:59:00", "2026-03-03 00:01:00"), 1)
    )
    feed.deliver({"2026-03-02T10": heavy, "2026-03-02T23": evening, "2026-03-03T00": night})

    assert 0 < max(held) < 200
    visitors = feed.app.table("tb_visitor", ["hits", "sessions", "entry_page", "exit_page"])
    expected = [(1, 1, "home", "home")] * 600 + [(600, 3, "p0", "p599")]
    assert sorted(rows_of(visitors, *visitors.column_names)) == expected
    assert feed.rows("session", "hits") == [(1,)] * 600 + [(200,)] * 3


def test_small_deliveries_that_are_built_at_once_keep_their_own_times_and_counts(tmp_path):
    undated = {"date_time": None, "post_cust_hit_time_gmt": None}
    hours = {"2026-03-02T22": (0, 0), "2026-03-02T23": (1, 1), "2026-03-03T00": (1, 0)}
    feed = Feed(StandIn(), tmp_path, steps=["event"])
    figures = feed.deliver(
        {key: [hit(exclude_hit=flag, **undated) for flag in flags] for key, flags in hours.items()}
    )

    # With no time of its own, a hit has the start of its delivery.
    assert feed.rows("event", "period", "raw_row", "event_date", "event_hour") == [
        ("2026-03-02T22", 0, DAY, 22),
        ("2026-03-02T22", 1, DAY, 22),
        ("2026-03-03T00", 1, date(2026, 3, 3), 0),
    ]
    counts = [figures["event"].periods[key] for key in hours]
    assert [(one.rows_out, sum(one.filtered.values())) for one in counts] == [
        (2, 0),
        (0, 2),
        (1, 1),
    ]
