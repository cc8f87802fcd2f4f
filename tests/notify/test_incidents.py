"""Incidents that polls open and resolve, seen by a webhook."""

from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import Engine, event, select

from tests.support.alerts import news_of, poll_at, send
from tests.support.site import eventually
from watcherd.contract.result import DeliveryOutcome
from watcherd.feeds.period import Period
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import Notice
from watcherd.notify.notices import run_notices
from watcherd.state.tables import DeliveryRow, LoadRow, RunRow

DAY = date(2026, 3, 2)
HOURS = [Period(DAY, hour) for hour in range(24)]
LATE = "late/shop/2026-03-02T02"
TIMED_OUT = "timed_out/shop/2026-03-02"


def at(hours):
    """Counted from the start of DAY."""
    return datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=hours)


@pytest.fixture
def hook(site, channel):
    site.watcher.pop("late_after", None)
    site.watcher["timezone"], site.settings["apps"] = "UTC", {}
    return channel("webhook")


def test_a_late_hour_is_one_incident_across_a_500_and_restarts(site, hook):
    now = datetime.now(UTC)
    since = datetime.combine((now - timedelta(hours=8)).date(), datetime.min.time(), UTC)
    moments = [since + timedelta(hours=n) for n in range(33)]
    periods = [Period(one.date(), one.hour) for one in moments if one <= now]
    late = periods.pop(-9)
    site.watcher |= {"poll_interval": "0.2s", "timeout": "2d"}
    site.deliver(*periods)

    hook.status = 500
    daemon = site.start_daemon()
    eventually(lambda: "not sent" in site.daemon_log)
    daemon.kill()
    daemon.wait()
    hook.status = 200
    site.start_daemon()
    site.deliver(late)
    eventually(lambda: len(hook.accepted) == 2)
    key = f"late/shop/{late.key}"
    assert hook.events == [("late.trigger", key), ("late.resolve", key)]
    assert site.json("status")["incidents"] == []


def test_an_hour_is_late_six_hours_after_its_end_and_told_once(site, hook, mailbox):
    site.deliver(*HOURS[:2], *HOURS[3:9])
    poll_at(site, at(8.99))
    assert hook.events == []
    poll_at(site, at(9))
    poll_at(site, at(9.5))
    site.deliver(HOURS[2])
    poll_at(site, at(10))
    assert hook.events == [("late.trigger", LATE), ("late.resolve", LATE)]
    assert [message["Subject"] for message in mailbox.messages] == [
        "[watcherd] shop: 2026-03-02 02:00 is late",
        "[watcherd] shop: 2026-03-02 02:00 has arrived",
    ]


def test_a_feed_that_stops_is_one_incident_until_its_last_gap_is_filled(site, hook):
    site.deliver(*HOURS[:2])
    for hours in (9, 10, 12):
        poll_at(site, at(hours))
    [incident] = site.json("status")["incidents"]
    assert incident["title"] == "shop: 2026-03-02 02:00 is late (and 3 more)"
    site.deliver(*HOURS[2:5])
    poll_at(site, at(12.1))
    site.deliver(HOURS[5])
    poll_at(site, at(12.2))
    assert hook.events == [("late.trigger", LATE), ("late.resolve", LATE)]


def test_nothing_is_late_while_the_folder_cannot_be_listed(site, hook):
    site.deliver(*HOURS[:2])
    poll_at(site, at(3))
    away = site.feed.rename(site.folder / "away")
    poll_at(site, at(9))
    away.rename(site.feed)
    site.deliver(HOURS[2])
    poll_at(site, at(9.5))
    assert [kind for kind, _ in hook.events] == ["connection.trigger", "connection.resolve"]


def test_an_offset_moves_lateness_and_a_skip_resolves_it(site, hook):
    site.watcher["date_offset"] = 2
    site.deliver(*HOURS[:2])
    poll_at(site, at(48 + 8.9))
    assert hook.events == []
    poll_at(site, at(48 + 9))
    site.do("skip", "shop", "2026-03-02T02", "--reason", "lost", "--yes")
    poll_at(site, at(48 + 9.5))
    assert hook.events == [("late.trigger", LATE), ("late.resolve", LATE)]


def test_where_empty_hours_are_silent_only_a_begun_one_is_late(site, hook):
    site.watcher["empty_periods"] = "silent"
    _, begun = site.deliver(HOURS[0], HOURS[2])
    begun.data_files[0].unlink()
    poll_at(site, at(12))
    assert hook.events == [("late.trigger", LATE)]
    assert hook.accepted[0]["data"]["title"] == "shop: 2026-03-02 02:00 is late"


@pytest.mark.parametrize("end", ["arrival", "skip", "start_date"])
def test_a_timed_out_day_resolves(site, hook, end):
    site.watcher |= {"frequency": "daily"}
    site.deliver(Period(DAY - timedelta(days=1)), Period(DAY + timedelta(days=1)))
    poll_at(site, at(49))
    if end == "arrival":
        site.deliver(Period(DAY))
    elif end == "skip":
        site.do("skip", "shop", DAY, "--reason", "lost", "--yes")
        send(site)
        assert len(hook.events) == 2
    else:
        site.watcher["start_date"] = "2026-03-03"
    poll_at(site, at(50))
    assert hook.events == [("timed_out.trigger", TIMED_OUT), ("timed_out.resolve", TIMED_OUT)]


def test_years_of_silence_are_two_incidents_and_no_more_come(site, hook, mailbox):
    site.deliver(HOURS[0])
    years = 3 * 365 * 24
    poll_at(site, at(years + 9))
    assert len(mailbox.messages) == 1
    for days in (1, 2):
        poll_at(site, at(years + 9 + 24 * days))
    assert {key for _, key in hook.events} == {TIMED_OUT, "late/shop/2029-02-28T00"}
    assert len(site.json("status")["incidents"]) == 2


def test_unusable_files_are_one_incident_that_ends_when_they_are_mended(site, hook):
    for written in site.deliver(*HOURS[:3]):
        written.marker.write_text("not a manifest")
    for hours in (3, 4):
        poll_at(site, at(hours))
    site.deliver(*HOURS[:3])
    poll_at(site, at(5))
    [(first, key), last] = hook.events
    assert (first, last) == ("file.trigger", ("file.resolve", key))


def daily_weeks(site, **packing):
    """Five weeks before DAY, with 150 hits a day and 220 on Mondays, which DAY is."""
    site.watcher["frequency"] = "daily"
    for back in range(1, 36):
        count = 220 if back % 7 == 0 else 150
        site.deliver(
            Period(DAY - timedelta(days=back)), count=20 if back == 4 else count, **packing
        )


def test_only_a_fresh_delivery_s_volume_is_told_and_its_resend_resolves_it(site, hook):
    daily_weeks(site)
    poll_at(site, at(1))
    assert hook.events == []
    site.deliver(Period(DAY), count=110)
    for hours in (25, 26):
        poll_at(site, at(hours))
    site.deliver(Period(DAY), count=215)
    poll_at(site, at(27))
    key = "volume/shop/2026-03-02"
    assert hook.events == [("volume.trigger", key), ("volume.resolve", key)]
    assert "2026-03-02   110    220    -50%" in hook.accepted[0]["data"]["text"]


def test_without_manifests_the_volume_is_that_of_the_loaded_rows(site, hook):
    site.settings["apps"] = {"web": site.app}
    daily_weeks(site, marker="fin")
    site.deliver(Period(DAY), count=110, marker="fin")
    poll_at(site, at(25))
    assert hook.events == []
    with site.workspace.state.writing() as session:
        for load in session.scalars(select(LoadRow)):
            rows = 110 if load.day == DAY else 220
            loaded = outcome(load.period, "loaded", fingerprint=load.fingerprint, raw_rows=rows)
            load.status, load.outcome = "loaded", loaded.model_dump(mode="json")
    poll_at(site, at(26))
    assert hook.events == [("volume.trigger", "volume/shop/2026-03-02")]


def test_a_routine_poll_s_work_does_not_grow_with_history(site, hook):
    steps = []

    def count_steps(connection, _):
        connection.set_progress_handler(lambda: steps.append(1), 100)

    def work_of_a_poll_that_finds(period):
        site.deliver(period)
        steps.clear()
        event.listen(Engine, "connect", count_steps)
        poll_at(site, at(period.hour + 1))
        event.remove(Engine, "connect", count_steps)
        return len(steps)

    def remember(days_back):
        with site.workspace.state.writing() as session:
            for day in (DAY - timedelta(days=back) for back in days_back):
                arrived = {"watcher": "shop", "day": day, "fingerprint": "f", "records": 3}
                session.add_all(
                    DeliveryRow(period=Period(day, h).key, **arrived) for h in range(24)
                )

    remember(range(1, 60))
    work_of_a_poll_that_finds(HOURS[0])  # a sweep
    young = work_of_a_poll_that_finds(HOURS[1])
    remember(range(60, 400))
    assert 0 < work_of_a_poll_that_finds(HOURS[2]) < young * 1.1


def outcome(period, status, **figures):
    return DeliveryOutcome(**{"period": period, "status": status, "fingerprint": "f"} | figures)


def test_a_later_start_date_resolves_a_delivery_that_was_set_aside(site):
    site.watcher |= {"frequency": "daily", "start_date": "2026-03-02"}
    with news_of(site) as news:
        for day in ("2026-03-01", "2026-03-02"):
            notice = Notice(event="delivery", tone="bad", title="damaged")
            news.alarm(notice, Fault(f"delivery/web/{day}", "", "damaged"))
    poll_at(site, datetime(2026, 3, 2, 12, tzinfo=UTC))
    assert [one["key"] for one in site.json("status")["incidents"]] == ["delivery/web/2026-03-02"]


def test_deliveries_set_aside_together_resolve_with_the_last_of_them(site, hook):
    run, first, second = RunRow(id=1, app="web"), "2026-03-02T00", "2026-03-02T01"
    damaged = [outcome(period, "damaged", cause="Its MD5 differs.") for period in (first, second)]
    for outcomes in (damaged, damaged, [outcome(first, "loaded")], [outcome(second, "loaded")]):
        with news_of(site) as news:
            run_notices.deliveries_settled(news, run, "shop", outcomes)
    send(site)
    assert hook.events == [
        ("delivery.trigger", f"delivery/web/{first}"),
        ("delivery.inform", None),
        ("delivery.resolve", f"delivery/web/{first}"),
    ]
