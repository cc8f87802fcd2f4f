"""After a fault is mended, no period stays unloaded for want of a person who knows of it."""

import shutil
from datetime import date

import pytest

from watcherd.feeds.period import Period

FIRST, SECOND = Period(date(2026, 3, 2)), Period(date(2026, 3, 3))
EVENTS = "select count(*) from aa_tb_event"


@pytest.fixture
def daily(warm_site):
    warm_site.watcher["frequency"] = "daily"
    warm_site.app |= {name: {"enabled": False} for name in ("product", "session", "visitor")}
    return warm_site


def test_a_deleted_store_is_loaded_again_whole(daily, mailbox):
    daily.deliver(FIRST)
    assert daily.once()
    shutil.rmtree(daily.folder / "lake")
    daily.deliver(SECOND)
    assert daily.once()
    assert daily.value(EVENTS) == 6
    assert len(mailbox.saying("To load again: 1 delivery")) == 1


def test_runs_that_the_loader_failed_follow_its_recovery(daily):
    daily.runtime["time_limit"] = "1s"
    warm = daily.runtime["spark_submit"]
    daily.use_script_as_spark_submit("sleep 9")
    daily.deliver(FIRST)
    assert not daily.once()
    daily.runtime |= {"time_limit": "1h", "spark_submit": warm}
    daily.deliver(SECOND)
    assert daily.once()
    assert (daily.run_statuses(), daily.value(EVENTS)) == (["succeeded"] * 2, 6)


def test_a_skipped_period_loads_in_every_app_once_its_file_is_mended(daily):
    daily.watcher |= {"frequency": "hourly", "complete_day": False}
    daily.deliver(Period(FIRST.day, 0), Period(FIRST.day, 1))
    part = next(daily.feed.glob("01-*-010000*"))
    sound = part.read_bytes()
    part.write_bytes(sound[::-1])
    assert not daily.once()
    daily.do("skip", "shop", "2026-03-02T01", "--reason", "lost", "--yes")
    daily.settings["apps"]["later"] = daily.app | {"prefix": "later"}
    assert daily.once()
    part.write_bytes(sound)
    assert daily.once()
    assert daily.value("select count(*) from later_tb_event") == daily.value(EVENTS) == 6


def test_a_held_resend_can_be_given_up(daily):
    for count in (3, 0):
        daily.deliver(FIRST, count=count)
        assert daily.once()
    wait = ("wait", "web", "--date", FIRST.day, "--timeout", "0")
    assert daily.ctl(*wait).code == 1
    daily.do("skip", "shop", FIRST.day, "--reason", "Adobe lost its late hits", "--yes")
    assert (daily.ctl(*wait).code, daily.value(EVENTS)) == (0, 3)


def test_the_correction_of_a_first_version_deploys_itself(daily, monkeypatch):
    from watcherd.contract.impact import Impact
    from watcherd.operations.apps import deploying

    async def no_impact(*_):  # the real one starts a JVM
        return Impact()

    monkeypatch.setattr(deploying, "impact_on_tables", no_impact)
    entry = {"name": "page", "function": "upper(post_pagenam)"}
    daily.app["event"] = {"mapping": [entry]}
    daily.deliver(FIRST)
    assert not daily.once()
    entry["function"] = "upper(post_pagename)"
    assert daily.once()
    assert daily.value("select max(page) from aa_tb_event") == "HOME"


def test_run_fails_if_the_folder_has_never_been_listed(site):
    site.feed.rmdir()
    reply = site.ctl("run", "web", "--from", "2026-03-02", "--to", "2026-03-02")
    assert (reply.code, "feeds" in reply.err, site.run_statuses()) == (1, True, [])
