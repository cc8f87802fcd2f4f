"""Polls of a feed and its history. Runs are queued, and none is started."""

import asyncio
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.site import page_views
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.notify.outbox import send_outbox
from watcherd.operations.watchers.day_details import day_details
from watcherd.watching import polling

DAY = date(2026, 3, 2)
NEXT_MORNING = datetime(2026, 3, 3, 14, tzinfo=UTC)  # 09:00 in New York
OLD = [Period(DAY - timedelta(days=days)) for days in range(20, 30)]


@pytest.fixture
def poll_at(site, mailbox, monkeypatch):
    site.watcher["history"] = {"path": "history"}
    (site.feed / "history").mkdir()

    def poll_at(now):
        monkeypatch.setattr(polling, "utc_now", lambda: now)
        workspace = site.workspace
        assert not asyncio.run(polling.poll(workspace.state, workspace.config, "shop"))
        asyncio.run(send_outbox(workspace.state, workspace.config, early=True))

    return poll_at


def deliver_history(site, *periods, count=3):
    for period in periods:
        write_delivery(site.feed / "history", "shop", period, page_views(period, count))


def queued(site):
    runs = reversed(site.json("runs", "--status", "queued"))
    return [(run["job"], run["trigger"], len(run["periods"])) for run in runs]


def test_yesterday_is_mended_as_a_fresh_day_and_old_days_set_off_no_job(site, poll_at, mailbox):
    (site.folder / "export.py").touch()
    site.settings["jobs"] = {
        "export": {"script": {"path": "export.py"}, "triggers": {"watcher": "shop"}}
    }
    site.watcher["late_after"] = "10h"
    site.deliver(*(Period(DAY, hour) for hour in range(24) if hour != 5))
    deliver_history(site, *OLD)
    poll_at(NEXT_MORNING - timedelta(minutes=30))
    assert queued(site) == [("web", "history", 7), ("web", "history", 3)]

    deliver_history(site, Period(DAY))
    poll_at(NEXT_MORNING)
    assert site.day(DAY)["status"] == "waiting"  # the history is listed once an hour
    poll_at(NEXT_MORNING + timedelta(minutes=30))
    assert queued(site)[2:] == [("web", "watcher", 24), ("export", "watcher", 0)]
    assert [one["Subject"].partition("shop: ")[2] for one in mailbox.messages] == [
        "2026-03-02 05:00 is late",
        "2026-03-02 05:00 is no longer missing",
    ]


def test_history_alone_tracks_only_its_days_and_stops_when_it_is_removed(site, poll_at, mailbox):
    deliver_history(site, *OLD)
    for minutes in (0, 90):
        poll_at(NEXT_MORNING + timedelta(minutes=minutes))
    assert len(site.json("days", "shop")) == len(OLD) and len(queued(site)) == 2

    history = site.watcher.pop("history")
    site.watcher["path"] = "live"
    (site.feed / "live").mkdir()
    poll_at(NEXT_MORNING + timedelta(hours=2))
    assert (site.json("days", "shop"), queued(site), mailbox.messages) == ([], [], [])

    site.watcher["history"] = history
    poll_at(NEXT_MORNING + timedelta(hours=3))
    assert queued(site) == [("web", "history", 7), ("web", "history", 3)]


def test_a_daily_feeds_own_file_wins_over_its_history(site, poll_at):
    site.watcher["frequency"] = "daily"
    days = [Period(DAY - timedelta(days=n)) for n in (2, 1, 0)]
    site.deliver(days[0], count=5)
    deliver_history(site, *days)
    poll_at(NEXT_MORNING)
    site.deliver(days[2], count=5)
    poll_at(NEXT_MORNING + timedelta(hours=2))

    records = [day_details(site.workspace, "shop", one.day).deliveries[0].records for one in days]
    assert records == [5, 3, 5]
    site.watcher["history"] = {"path": ""}
    assert "names this daily feed's own folder" in " ".join(site.ctl("status").err.split())
