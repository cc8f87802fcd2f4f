"""A listed value takes its whole visitor, whenever her hits come."""

import pytest

from tests.crashes.stand_in import StandIn, use_stand_in
from tests.support.privacy import (
    DAY,
    EMAIL,
    VISITOR,
    PrivateApp,
    cut_short,
    files_holding,
    her_hit,
    hit,
)
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd_jobs.hits.erased import Erased

NINE, TEN, ELEVEN = (Period(DAY, hour) for hour in (9, 10, 11))
FIRST, SECOND, THIRD = (Period(DAY.replace(day=day)) for day in (2, 3, 4))


@pytest.fixture
def app(tmp_path):
    app = PrivateApp(StandIn(), tmp_path / "store")
    app.list_as_erased("evar5", EMAIL)
    return app


def test_her_other_hits_in_the_same_load_and_in_later_ones_are_left_out(app):
    deliveries = [
        *app.send(NINE, [her_hit(NINE, 0), hit(NINE, 1)]),
        *app.send(TEN, [her_hit(TEN, 2), hit(TEN, 3), her_hit(TEN, 4, post_evar5=EMAIL)], parts=2),
        *app.send(ELEVEN, [hit(ELEVEN, 5), cut_short(her_hit(ELEVEN, 6))]),
    ]
    outcomes = app.run(deliveries, ("loader",))["loader"].deliveries
    counts = [(one.raw_rows, one.rejects, one.erased) for one in outcomes]
    assert counts == [(1, 0, 1), (1, 0, 2), (1, 0, 1)]
    app.run(app.send(Period(DAY, 12), [her_hit(Period(DAY, 12), 7)]), ("loader",))
    assert app.values("tb_raw", "post_pagename") == ["page1", "page3", "page5"]
    assert files_holding(app.store) == set()


def test_a_hit_without_a_visitor_lists_nobody(app):
    nobody = dict.fromkeys(("post_visid_high", "post_visid_low", "mcvisid"), "0")
    hits = [hit(NINE, 0, post_evar5=EMAIL, **nobody), hit(NINE, 1, **nobody)]
    assert not app.attempt(app.send(NINE, hits))["loader"].erasure_due
    assert app.values("tb_raw", "post_pagename") == ["page1"]


def test_an_erasure_stays_due_until_one_has_run(app):
    deliveries = app.send(NINE, [her_hit(NINE, 0, post_evar5=EMAIL), hit(NINE, 1)])
    assert app.attempt(deliveries)["loader"].erasure_due
    assert Erased.read(app.lake).has("visitor_id", VISITOR)
    assert app.attempt(deliveries)["loader"].erasure_due  # as after a crash that lost the result
    app.run(steps=("erase",))
    assert not app.attempt(deliveries)["loader"].erasure_due


def daily(site):
    site.watcher["frequency"] = "daily"
    site.app.update(product=False, session=False)
    site.app["publish"] = {"out": {}}
    write_delivery(site.feed, "shop", FIRST, [her_hit(FIRST, 0), hit(FIRST, 1)])
    return site.folder / "lake"


def test_hits_that_wait_for_their_days_last_hour_go_with_the_whole_visitor(site):
    use_stand_in(site)
    site.watcher["timeout"] = "36500d"
    write_delivery(site.feed, "shop", NINE, [her_hit(NINE, 0), hit(NINE, 1)])
    write_delivery(site.feed, "shop", TEN, [her_hit(TEN, 2, post_evar5=EMAIL)])
    assert site.once()
    assert "In no table now" in site.do("erase", "--column", "evar5", EMAIL, "--yes")
    site.deliver(*(Period(DAY, hour) for hour in range(24) if hour not in (9, 10)), count=1)
    assert site.once()
    assert site.value("select count(*) from aa_tb_event") == 23
    assert files_holding(site.folder / "lake") == set()


def test_her_stored_hits_go_from_every_app_when_a_later_one_has_the_value(site):
    use_stand_in(site)
    store = daily(site)
    site.settings["apps"]["other"] = {"watcher": "shop", "store": "lake", "prefix": "bb"}
    assert site.once()
    site.do("erase", "--column", "evar5", EMAIL, "--yes")
    assert files_holding(store / "published")

    write_delivery(
        site.feed, "shop", SECOND, [her_hit(SECOND, 2, post_evar5=EMAIL), hit(SECOND, 3)]
    )
    assert site.once()
    assert files_holding(store) == set()
    write_delivery(site.feed, "shop", THIRD, [her_hit(THIRD, 4, post_evar5=EMAIL), hit(THIRD, 5)])
    assert site.once()
    for table in ("aa_tb_event", "bb_tb_event"):
        pages = site.value(f"select list(page_name order by page_name) from {table}")
        assert pages == ["page1", "page3", "page5"]
    assert [run["trigger"] for run in site.json("runs")].count("privacy") == 4  # two for each app


def test_a_later_hit_is_known_by_a_mapped_column(warm_site):
    site = warm_site
    store = daily(site)
    site.app["event"] = {"mapping": [{"name": "email", "function": "substr(post_evar5, 8)"}]}
    assert site.once()
    site.do("erase", "--column", "email", EMAIL, "--yes")

    hits = [her_hit(SECOND, 2, post_evar5=f"mailto:{EMAIL}"), hit(SECOND, 3)]
    write_delivery(site.feed, "shop", SECOND, hits)
    assert site.once()
    assert files_holding(store) == set()
    assert site.value("select count(*) from aa_tb_event") == 2
