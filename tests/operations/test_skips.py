"""Giving periods and resends up, and taking that back."""

import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.crashes.stand_in import use_stand_in
from tests.support.alerts import poll_at
from tests.support.site import page_views
from watcherd.clock import utc_now
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.operations.watchers import periods

DAY = date(2026, 3, 2)
WHOLE_DAY = Period(DAY)
HOURS = [Period(DAY, hour) for hour in range(24)]
EVENTS = "select count(*) from aa_tb_event"


def at(hours):
    return datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=hours)


def incidents(site):
    """Those of DAY. The days since then have timed out."""
    keys = (one["key"] for one in site.json("status")["incidents"])
    return [key for key in keys if str(DAY) in key]


def is_ready(site):
    return site.ctl("wait", "web", "--date", DAY, "--timeout", "0").code == 0


@pytest.fixture(autouse=True)
def quick(site):
    site.watcher["timezone"] = "UTC"
    site.app |= dict.fromkeys(("product", "session", "visitor"), False)
    use_stand_in(site)


@pytest.fixture
def daily(site):
    site.watcher["frequency"] = "daily"
    return site


def begin_resend(site, period=WHOLE_DAY):
    """Sends the manifest and the first of two parts. Returns what sends the second."""
    [resend] = site.deliver(period, count=8, parts=2)
    part = resend.data_files[1]
    content = part.read_bytes()
    part.unlink()
    return lambda: part.write_bytes(content)


@pytest.mark.parametrize(("offset", "now"), [(0, at(1.1)), (1, at(25.1))])
def test_only_periods_that_have_ended_are_skipped(site, monkeypatch, offset, now):
    site.watcher |= {"start_date": str(DAY), "date_offset": offset}
    monkeypatch.setattr(periods, "utc_now", lambda: now)
    poll_at(site, now)
    refused = site.ctl("skip", "shop", HOURS[1].key, "--reason", "lost")
    assert (refused.code, "is not over until" in refused.err) == (1, True)
    site.do("skip", "shop", DAY, "--reason", "lost")
    day = site.day(DAY)
    assert (day["status"], day["skipped"]) == ("waiting", {HOURS[0].key: "lost"})
    assert day["missing"] == list(range(1, 24))
    assert not is_ready(site)


def test_an_earlier_reason_stays(site):
    site.deliver(*HOURS[2:])
    poll_at(site, at(40))
    assert site.ctl("skip", "shop", DAY).code == 2
    site.do("skip", "shop", HOURS[0].key, "--reason", "first")
    site.do("skip", "shop", DAY, "--reason", "second")
    assert "Nothing more" in site.do("skip", "shop", HOURS[0].key, "--reason", "third")
    assert site.day(DAY)["skipped"] == {HOURS[0].key: "first", HOURS[1].key: "second"}


def test_an_undone_skip_leaves_the_day_as_it_was(site):
    site.deliver(*HOURS[2:])
    assert site.once()
    before = site.day(DAY)
    site.do("skip", "shop", DAY, "--reason", "lost")
    assert site.once()
    assert is_ready(site)
    site.do("skip", "shop", HOURS[0].key, "--undo")
    assert (site.day(DAY)["missing"], is_ready(site)) == ([0], False)
    site.do("skip", "shop", DAY, "--undo")
    assert site.day(DAY) == before
    assert any("2026-03-02 timed out" in one["title"] for one in site.json("status")["incidents"])
    assert site.ctl("skip", "shop", DAY, "--undo").code == 1
    site.deliver(*HOURS[:2])
    assert site.once()
    assert (is_ready(site), site.value(EVENTS)) == (True, 24 * 3)


def test_a_skipped_resend_is_accepted_only_once_the_skip_is_undone(daily):
    for count in (9, 2):
        daily.deliver(WHOLE_DAY, count=count)
        assert daily.once()
    held = incidents(daily)
    assert held == [f"delivery/web/{DAY}"]
    daily.do("skip", "shop", DAY, "--reason", "too small")
    refused = daily.ctl("accept", "shop", DAY)
    assert (refused.code, f"watcherctl skip shop {DAY} --undo" in refused.err) == (1, True)
    assert (len(daily.run_statuses()), incidents(daily)) == (2, [])
    daily.do("skip", "shop", DAY, "--undo")
    assert (incidents(daily), is_ready(daily)) == (held, False)
    daily.do("accept", "shop", DAY)
    assert (daily.value(EVENTS), incidents(daily), is_ready(daily)) == (2, [], True)


@pytest.mark.parametrize(("late_after", "hours"), [("6h", 6), (None, 12)])
def test_a_stalled_resend_is_told_once_when_it_is_late(daily, mailbox, late_after, hours):
    daily.watcher["late_after"] = late_after
    daily.deliver(WHOLE_DAY)
    poll_at(daily, at(25))
    finish = begin_resend(daily)
    for now in (26, 26 + hours - 0.1):
        poll_at(daily, at(now))
    assert mailbox.messages == []
    for now in (26 + hours, 27 + hours):
        poll_at(daily, at(now))
    [text] = mailbox.texts
    assert f"the resend of {DAY} is late" in text
    assert f"02-shop_{DAY}.tsv.gz has not come" in text
    assert incidents(daily) == [f"late/shop/{DAY}"]
    finish()
    poll_at(daily, at(28 + hours))
    assert (incidents(daily), len(mailbox.saying("has arrived"))) == ([], 1)


def test_a_skip_clears_a_stalled_resend_which_still_loads_if_it_ends(daily):
    daily.watcher["late_after"] = "0"
    daily.deliver(WHOLE_DAY)
    assert daily.once()
    finish = begin_resend(daily)
    assert daily.once()
    assert (incidents(daily), is_ready(daily)) == ([f"late/shop/{DAY}"], False)
    daily.do("skip", "shop", DAY, "--reason", "abandoned")
    assert daily.once()
    assert (incidents(daily), is_ready(daily), daily.value(EVENTS)) == ([], True, 3)
    day = daily.day(DAY)
    assert (day["received"], day["skipped_resends"]) == (1, {str(DAY): "abandoned"})
    daily.do("skip", "shop", DAY, "--undo")
    assert (incidents(daily), is_ready(daily)) == ([f"late/shop/{DAY}"], False)
    daily.do("skip", "shop", DAY, "--reason", "abandoned")
    finish()
    assert daily.once()
    assert (daily.value(EVENTS), daily.day(DAY)["skipped_resends"]) == (8, {})


@pytest.mark.parametrize(("folder", "events"), [("again", 24 * 3), ("", 23 * 3)])
def test_an_unloaded_hour_outlives_its_skipped_resend_unless_overwritten(site, folder, events):
    site.deliver(*HOURS[:23])
    assert site.once()
    resend = write_delivery(site.feed / folder, "shop", HOURS[5], page_views(HOURS[5], 8), parts=2)
    resend.data_files[1].unlink()
    site.do("poll")
    site.do("skip", "shop", HOURS[5].key, "--reason", "abandoned")
    site.deliver(HOURS[23])
    assert site.once()
    assert (is_ready(site), site.value(EVENTS)) == (True, events)


@pytest.mark.parametrize("marker", ["manifest", "none"])
def test_older_files_under_a_new_path_are_held(daily, mailbox, marker):
    for folder, count, age in (("new", 3, 1), ("old", 4, 9)):
        hits, sent_at = page_views(WHOLE_DAY, count), utc_now() - timedelta(days=age)
        options = {"marker": marker, "shape": "single-zip", "sent_at": sent_at}
        write_delivery(daily.feed / folder, "shop", WHOLE_DAY, hits, **options)
    for daily.watcher["path"] in ("new", "old"):
        assert daily.once()
    assert len(mailbox.saying("1 resend held for being older")) == 1
    assert (daily.value(EVENTS), is_ready(daily)) == (3, False)
    daily.do("accept", "shop", DAY)
    assert (daily.value(EVENTS), is_ready(daily)) == (4, True)


def test_the_same_files_under_a_new_path_change_nothing(daily):
    write_delivery(daily.feed / "a", "shop", WHOLE_DAY, page_views(WHOLE_DAY))
    shutil.copytree(daily.feed / "a", daily.feed / "b")
    for daily.watcher["path"] in ("a", "b"):
        assert daily.once()
    assert (daily.run_statuses(), is_ready(daily)) == (["succeeded"], True)
