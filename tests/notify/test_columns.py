"""What `check`, `load`, the day's email and incidents say of the columns that a feed lacks."""

import shutil
from datetime import date

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.in_process import in_process
from tests.support.site import page_views
from watcherd.demo.packing import write_delivery
from watcherd.feeds.needs import NEEDS
from watcherd.feeds.period import Period

DAY = date(2026, 3, 2)
WHOLE = {column: "" for need in NEEDS for column in need.columns}
ORDER = {"post_event_list": "1", "post_product_list": ";pen;1;10"}
TWINS = {"event_list": "1", "product_list": ";pen;1;7"}


@pytest.fixture(autouse=True)
def no_jvm():
    with in_process(StandIn()):
        yield


def deliver(site, period, without=(), **columns):
    hits = [WHOLE | one for one in page_views(period, 1, **ORDER | columns)]
    names = [name for name in hits[0] if name not in without]
    write_delivery(site.feed, "shop", period, hits, columns=names)


def checked(site):
    [found] = [one for one in site.json("check") if one["subject"] == "columns web"]
    return found["status"], found["details"]


def test_check_lists_the_columns_to_add_before_any_load_and_after_the_files_have_gone(site):
    site.watcher["frequency"] = "daily"
    assert checked(site) == ("ok", [])
    deliver(site, Period(DAY), ["exclude_hit", "va_closer_id"])
    assert checked(site) == (
        "warning",
        [
            "The feed lacks exclude_hit: hits that Adobe excludes are counted.",
            "The feed lacks va_closer_id: marketing_channel_id is null.",
            "Add exclude_hit and va_closer_id to the feed in Adobe (docs/ordering-a-feed.md).",
        ],
    )
    site.app["event"] = {"default_filters_off": ["excluded_hits"]}
    assert checked(site)[0] == "ok"

    del site.app["event"]
    assert site.once()
    shutil.rmtree(site.feed)
    site.feed.mkdir()
    assert (
        checked(site)[1][0] == "The feed lacks exclude_hit: hits that Adobe excludes are counted."
    )


def test_a_lost_column_is_an_incident_until_it_is_back(site, mailbox, channel):
    hook = channel("webhook", events=["columns"])
    site.watcher["frequency"] = "daily"
    for day, without in enumerate([[], ["post_product_list"], ["post_product_list"], []], 2):
        deliver(site, Period(date(2026, 3, day)), ["duplicate_events", *without])
        assert site.once()
    key = "columns/web/post_product_list"
    assert hook.events == [("columns.trigger", key), ("columns.resolve", key)]
    assert len(mailbox.saying("the feed has lost post_product_list")) == 1
    assert len(mailbox.saying("The feed lacks duplicate_events")) == 4


def test_a_day_of_which_some_hours_lack_a_column_claims_no_whole_figure(site, mailbox):
    site.watcher["currency"] = "EUR"
    for hour in range(24):
        deliver(site, Period(DAY, hour), ["post_product_list", "visit_num"] * (12 <= hour < 18))
    assert site.once()
    [text] = mailbox.saying("2026-03-02 is built")
    assert (
        "The feed lacks post_product_list in 2026-03-02 12:00 to 17:00: units and revenue" in text
    )
    words = " ".join(text.split())
    assert "Visits n/a Visitors 24 Orders 24 Units n/a Revenue (EUR) n/a" in words


def test_unprocessed_twins_are_named_with_the_setting_that_reads_them(site, mailbox):
    site.watcher["frequency"] = "daily"
    deliver(site, Period(DAY), ORDER, **TWINS)
    assert site.once()
    [text] = mailbox.saying("2026-03-02 is built")
    told = (
        "Add post_event_list and post_product_list to the feed in Adobe (docs/ordering-a-feed.md)."
        " Meanwhile, `use_unprocessed_columns: true` under the app's `event` reads the unprocessed"
        " event_list and product_list instead."
    )
    assert told in " ".join(text.split())
    assert checked(site)[1][-1] == told

    site.app["event"] = {"use_unprocessed_columns": True}
    site.do("deploy", "web", "--yes")
    site.do("run", "web", "--from", str(DAY), "--to", str(DAY), "--wait")
    assert site.value("select sum(revenue) from aa_tb_product") == 7


def test_init_names_the_columns_to_add(site, tmp_path):
    deliver(site, Period(DAY), ["exclude_hit"])
    said = site.do("init", str(site.feed), "--output", str(tmp_path / "new.yaml"))
    assert "Columns to add in Adobe: exclude_hit." in said


def test_load_names_its_own_option_which_builds_the_stored_days_again(site, tmp_path):
    deliver(site, Period(DAY), ORDER, **TWINS)
    store = ("--store", str(tmp_path / "store"))
    assert "Meanwhile, --use-unprocessed-columns reads" in site.do("load", str(site.feed), *store)
    said = site.do("load", str(site.feed), *store, "--use-unprocessed-columns")
    assert "product_list stands in" in said
    assert site.value("select sum(revenue) from aa_tb_session", *store) == 7
