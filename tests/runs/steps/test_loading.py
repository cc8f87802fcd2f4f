"""Damage, resends and reruns, from the poll to the tables and the email."""

import shutil
from datetime import date, timedelta

import pytest

from tests.support.site import page_views
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period

DAY = date(2026, 3, 2)
DAYS = [Period(DAY + timedelta(days=n)) for n in range(3)]
HOURS = [Period(DAY, hour) for hour in range(24)]
EVENTS = "select count(*) from aa_tb_event"


@pytest.fixture(autouse=True)
def no_timeouts(warm_site):
    warm_site.watcher |= {"frequency": "daily", "timeout": "30000d"}


def spoil(written):
    """Keeps the size, so the delivery still arrives. Returns the sound content."""
    part = written.data_files[0]
    content = part.read_bytes()
    part.write_bytes(content[:-12] + bytes(12))
    return content


def test_a_damaged_delivery_is_set_aside_until_its_file_is_sent_again(site, mailbox):
    written = site.deliver(*DAYS)
    sound, part = spoil(written[1]), written[1].data_files[0]
    assert not site.once()
    assert part.name in site.json("runs")[0]["error"]
    assert site.value(EVENTS) == 6
    assert site.once()
    assert site.ctl("retry", 1).code == 1
    assert site.run_statuses() == ["failed"]
    assert len(mailbox.messages) == len(mailbox.saying(part.name)) == 1
    part.write_bytes(sound)
    assert site.once()
    assert site.value(EVENTS) == 9
    assert "loaded at last: 2026-03-03" in mailbox.texts[1]
    assert site.json("status")["incidents"] == []


def test_a_day_with_a_damaged_hour_is_held_back_whole_until_the_hour_is_skipped(site, mailbox):
    site.watcher["frequency"] = "hourly"
    spoil(site.deliver(*HOURS)[7])
    assert not site.once()
    site.deliver(HOURS[8], count=4)
    assert site.once()
    assert site.value("select count(*) from aa_tb_raw") == 0
    site.do("skip", "shop", "2026-03-02T07", "--reason", "never resent")
    assert site.once()
    assert site.value(EVENTS) == 22 * 3 + 4
    assert mailbox.saying("2026-03-02 is built, without 07:00")


def test_a_resend_replaces_its_rows_and_a_much_smaller_one_waits_to_be_accepted(site, mailbox):
    site.deliver(DAYS[0], count=10)
    site.once()
    site.deliver(DAYS[0], count=8)
    site.once()
    assert "went from 10 rows to 8" in mailbox.texts[-1]
    site.deliver(DAYS[0], count=0)
    assert site.once()
    assert site.value(EVENTS) == 8
    assert "watcherctl accept web 2026-03-02" in mailbox.texts[-1]
    site.do("accept", "shop", "2026-03-02")
    counts = (f"(select count(*) from aa_tb_{name})" for name in ("raw", "event", "visitor"))
    assert site.value("select " + " + ".join(counts)) == 0
    assert site.ctl("accept", "shop", "2026-03-02").code == 1


def test_a_backlog_of_several_runs_makes_one_email_that_tells_what_changed(site, mailbox):
    site.app["batch_days"] = 2
    site.deliver(*DAYS[:2])
    hits = [*page_views(DAYS[2], 20, post_evar9=b"caf\xe9"), b"too\tshort"]
    write_delivery(site.feed, "shop", DAYS[2], hits)
    assert site.once()
    assert site.run_statuses() == ["succeeded", "succeeded"]
    [text] = mailbox.texts
    for phrase in (
        "3 days are built",
        "1 damaged row",
        "20 values",
        "`encoding`",
        "added post_evar9",
    ):
        assert phrase in text


def test_hours_that_fire_alone_are_mailed_when_their_day_is_finished(site, mailbox):
    site.watcher |= {"frequency": "hourly", "complete_day": False}
    site.deliver(*HOURS[:23])
    site.once()
    assert (site.value(EVENTS), mailbox.messages) == (69, [])
    site.deliver(HOURS[23])
    site.once()
    assert [message["Subject"] for message in mailbox.messages] == [
        "[watcherd] web: 2026-03-02 is built"
    ]


def test_run_needs_no_daemon_and_then_no_source(site):
    site.deliver(*DAYS)
    site.do("run", "web", "--from", "2026-03-02", "--to", "20260303")
    assert site.value(EVENTS) == 6
    shutil.rmtree(site.feed)
    shutil.rmtree(site.folder / "lake" / "aa_tb_event")
    site.do("run", "web", "--from", "2026-03-03", "--to", "2026-03-03")
    assert site.value(EVENTS) == 6


def test_a_lost_state_is_rebuilt_without_doubling_a_row(site):
    site.deliver(*DAYS)
    site.once()
    shutil.rmtree(site.folder / "state")
    assert site.once()
    assert site.value(EVENTS) == 9
