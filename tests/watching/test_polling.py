"""Polls of a real folder into a real state. Runs are queued, and none is started."""

import asyncio
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from watcherd.feeds.period import Period
from watcherd.notify.outbox import send_outbox
from watcherd.runs.steps.erasures import queue_rewrite
from watcherd.watching import polling

DAY = date(2026, 3, 2)
HOURS = [Period(DAY, hour) for hour in range(24)]
DEADLINE = datetime(2026, 3, 3, 17, tzinfo=UTC)  # noon of the next day in New York
IN_TIME = DEADLINE - timedelta(seconds=1)


@pytest.fixture
def poll_at(site, mailbox, monkeypatch):
    def poll_at(now):
        monkeypatch.setattr(polling, "utc_now", lambda: now)
        workspace = site.workspace
        error = asyncio.run(polling.poll(workspace.state, workspace.config, "shop"))
        asyncio.run(send_outbox(workspace.state, workspace.config, early=True))
        return error

    return poll_at


def queued_periods(site, app="web"):
    return [run["periods"] for run in reversed(site.json("runs", "--app", app))]


def test_a_day_fires_once_when_its_last_hour_comes(site, poll_at, mailbox):
    site.deliver(*HOURS[:5], *HOURS[6:])
    poll_at(IN_TIME)
    assert {key: site.day(DAY)[key] for key in ("status", "expected", "received", "missing")} == {
        "status": "waiting",
        "expected": 24,
        "received": 23,
        "missing": [5],
    }
    assert queued_periods(site) == []
    site.deliver(HOURS[5])
    poll_at(IN_TIME)
    site.do("cancel", 1)
    poll_at(DEADLINE)
    assert queued_periods(site) == [[period.key for period in HOURS]]
    assert [message["Subject"][-23:] for message in mailbox.messages] == ["web: 1 day left unbuilt"]


def test_each_hour_fires_and_waiting_hours_share_a_run(site, poll_at):
    site.watcher["complete_day"] = False
    for period in HOURS[:2]:
        site.deliver(period)
        poll_at(IN_TIME)
    assert queued_periods(site) == [["2026-03-02T00", "2026-03-02T01"]]


def test_an_hour_that_has_begun_is_not_called_quiet(site, poll_at, mailbox):
    site.deliver(*HOURS)[3].data_files[0].unlink()
    poll_at(DEADLINE)
    [text] = mailbox.texts
    assert "missing 03:00" in text and "empty_periods" not in text


def test_under_ignore_a_timed_out_day_is_mailed_once_and_fires_when_whole(site, poll_at, mailbox):
    written = site.deliver(*HOURS[:14], *HOURS[15:])
    part = written[3].data_files[0]
    content = part.read_bytes()
    part.write_bytes(content[:10])
    poll_at(IN_TIME)
    assert mailbox.messages == []
    poll_at(DEADLINE)
    poll_at(DEADLINE + timedelta(hours=1))
    [text] = mailbox.texts
    assert "2026-03-02 timed out, missing 03:00, 14:00" in text
    assert f"{part.name} is 10 of" in text
    assert "empty_periods: silent" in text and "Send manifest even when no data" in text
    assert (site.day(DAY)["status"], queued_periods(site)) == ("timed_out", [])
    part.write_bytes(content)
    site.deliver(HOURS[14])
    poll_at(DEADLINE + timedelta(hours=2))
    assert (site.day(DAY)["status"], len(queued_periods(site)[0])) == ("complete", 24)
    assert len(mailbox.saying("2026-03-02 is whole at last")) == 1


def test_under_process_partial_a_day_fires_with_what_it_has_and_again(site, poll_at):
    site.watcher["on_timeout"] = "process_partial"
    site.deliver(HOURS[0])
    poll_at(DEADLINE)
    site.do("cancel", 1)
    site.deliver(HOURS[1])
    poll_at(DEADLINE + timedelta(days=1))
    assert queued_periods(site) == [["2026-03-02T00"], ["2026-03-02T01"]]
    assert [day["status"] for day in site.json("days", "shop")] == [
        "partial",
        "timed_out",
        "waiting",
    ]


def test_years_of_silence_make_one_short_email_even_with_no_app(site, poll_at, mailbox):
    del site.settings["apps"]
    site.watcher["start_date"] = "2024-01-01"
    poll_at(IN_TIME)
    [text] = mailbox.texts
    assert "791 days timed out, 2024-01-01 to 2026-03-01" in text
    assert len(text.splitlines()) < 20


def test_no_day_times_out_while_the_folder_cannot_be_listed(site, poll_at, mailbox):
    site.deliver(*HOURS[:23])
    poll_at(IN_TIME)
    away = site.feed.rename(site.folder / "away")
    assert poll_at(DEADLINE) and poll_at(DEADLINE + timedelta(hours=1))
    assert site.day(DAY)["status"] == "waiting"
    away.rename(site.feed)
    site.deliver(HOURS[23])
    poll_at(DEADLINE + timedelta(hours=2))
    assert [message["Subject"] for message in mailbox.messages] == [
        "[watcherd] shop: the connection 'drop' is down",
        "[watcherd] shop: the connection is back",
    ]
    assert site.day(DAY)["status"] == "complete"


def test_an_unparsable_manifest_is_reported_once_and_stops_nothing(site, poll_at, mailbox):
    site.deliver(*HOURS)
    (site.feed / "shop_20260303-000000.txt").write_text("<html>Access denied</html>")
    assert poll_at(IN_TIME - timedelta(hours=1)) is None
    poll_at(IN_TIME)
    assert len(mailbox.saying("shop_20260303-000000.txt")) == len(mailbox.messages) == 1
    assert site.day(DAY)["status"] == "complete"


def test_files_that_vanish_change_nothing(site, poll_at):
    site.deliver(*HOURS)
    poll_at(IN_TIME)
    shutil.rmtree(site.feed)
    site.feed.mkdir()
    poll_at(IN_TIME + timedelta(days=2))
    assert (site.day(DAY)["status"], len(queued_periods(site))) == ("complete", 1)


def test_a_backlog_is_cut_into_batches_and_a_later_app_catches_up(site, poll_at):
    site.watcher["frequency"] = "daily"
    site.deliver(*(Period(DAY - timedelta(days=n)) for n in range(16)))
    poll_at(IN_TIME)
    site.settings["apps"]["later"] = site.app | {"prefix": "bb"}
    poll_at(IN_TIME)
    assert [len(periods) for periods in queued_periods(site)] == [7, 7, 2]
    assert queued_periods(site, "later") == queued_periods(site)


def test_an_old_resend_is_found_by_the_daily_sweep(site, poll_at):
    site.watcher["frequency"] = "daily"
    old = Period(DAY - timedelta(days=30))
    site.deliver(old, Period(DAY), Period(DAY + timedelta(days=1)))
    poll_at(IN_TIME)
    site.do("cancel", 1)
    site.deliver(old, count=4)
    poll_at(IN_TIME + timedelta(hours=24))
    assert queued_periods(site)[1:] == [[old.key]]


def test_a_skipped_hour_lets_its_day_fire_and_loads_if_it_comes(site, poll_at):
    site.deliver(*HOURS[1:])
    poll_at(DEADLINE)
    assert site.ctl("skip", "shop", "2026-03-02T01", "--reason", "x").code == 1
    site.do("skip", "shop", "2026-03-02 00:00", "--reason", "Adobe lost it")
    assert site.day(DAY)["status"] == "complete"
    assert "Adobe lost it" in site.do("days", "shop")
    assert len(queued_periods(site)[0]) == 23
    site.deliver(HOURS[0])
    poll_at(DEADLINE)
    assert len(queued_periods(site)[0]) == 24


def test_the_zone_cannot_change_under_a_ledger_without_a_reset(site, poll_at):
    site.deliver(*HOURS)
    poll_at(IN_TIME)
    site.watcher["timezone"] = "Asia/Kolkata"
    refused = site.program("watcherd", "--once")
    assert refused.returncode == 2
    assert "watcherctl reset shop" in refused.stderr
    site.do("reset", "shop", "--yes")
    assert poll_at(IN_TIME) is None
    assert site.run_statuses() == ["cancelled", "queued"]


def test_a_reset_leaves_an_erasure_in_the_queue(site):
    workspace = site.workspace
    with workspace.state.writing() as session:
        queue_rewrite(session, workspace.config, "web", "erase", IN_TIME)
    site.do("reset", "shop", "--yes")
    assert site.run_statuses() == ["queued"]


def test_a_cancelled_backfill_keeps_no_day_from_its_watcher(site, poll_at):
    site.watcher["frequency"] = "daily"
    site.deliver(Period(DAY))
    site.do("run", "web", "--period", DAY, "--no-wait")
    site.do("cancel", 1)
    poll_at(IN_TIME)
    assert queued_periods(site) == [["2026-03-02"]] * 2


def test_a_store_that_cannot_be_looked_up_has_not_moved(site, poll_at, monkeypatch):
    site.settings["stores"]["lake"]["location"] = "${LAKE}"
    monkeypatch.setenv("LAKE", "lake")
    site.deliver(*HOURS)
    poll_at(IN_TIME)
    site.do("cancel", 1)
    monkeypatch.delenv("LAKE")
    assert poll_at(IN_TIME) is None
    monkeypatch.setenv("LAKE", "lake")
    poll_at(IN_TIME)
    assert site.run_statuses() == ["cancelled"]


def test_upkeep_that_waits_is_not_queued_again(site, poll_at):
    site.app["retention"] = {"tb_raw": "90d"}
    for days in range(4):
        poll_at(IN_TIME + timedelta(days=days))
    assert [run["trigger"] for run in site.json("runs")] == ["upkeep"]


@pytest.mark.parametrize(
    "name", ["shop_99991231-230000.txt", "01-shop_00010101-000000.tsv.gz", "shop_2026\udcff.txt"]
)
def test_a_misnamed_file_stops_no_day(site, poll_at, name):
    site.deliver(*HOURS)
    (site.feed / name).write_text("x")
    assert [poll_at(IN_TIME), poll_at(IN_TIME)] == [None, None]
    assert site.day(DAY)["status"] == "complete"
