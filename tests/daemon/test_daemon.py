"""The real daemon, as a process."""

import json
import os
import shutil
import signal
import socket
from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from tests.support.site import eventually
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period

TODAY = datetime.now(UTC).date()


def test_days_from_waiting_to_built_through_pause_restart_and_resume(site, mailbox):
    """Real spark-submit and SMTP. One watcher still waits; the other two are past deadline."""
    shop = Shop(TODAY - timedelta(days=3), timezone="UTC", hits_per_day=400)
    day, on_time, last = shop.dates[0], shop.periods[:23], shop.periods[23]
    site.watcher |= {"timezone": "UTC", "poll_interval": "0.5s", "path": "shop", "timeout": "9d"}
    for name, policy in {"strict": "ignore", "lenient": "process_partial"}.items():
        overdue = {"path": "short", "timeout": "1h", "on_timeout": policy}
        site.settings["watchers"][name] = site.watcher | overdue
        site.settings["apps"][name] = {"watcher": name, "store": "lake", "prefix": name}
    for folder in ("shop", "short"):
        shop.write(site.feed / folder, on_time)

    daemon = site.start_daemon()
    eventually(lambda: mailbox.saying(f"lenient: {day} is built, without 23:00"))
    verdicts = {name: site.day(day, name)["status"] for name in site.settings["watchers"]}
    assert verdicts == {"shop": "waiting", "strict": "timed_out", "lenient": "partial"}
    assert site.day(day)["missing"] == [23]
    assert [run["app"] for run in site.json("runs")] == ["lenient"]
    assert (
        site.value("select count(*) from lenient_tb_event") == shop.totals(day, day, on_time).hits
    )
    assert [text for text in mailbox.saying("strict: ") if "timed out" in text and "23:00" in text]

    site.do("pause", "shop")
    daemon.terminate()
    assert daemon.wait() == 0
    shop.write(site.feed / "shop", [last])
    daemon = site.start_daemon()
    site.do("poll", "strict")
    assert site.day(day)["status"] == "waiting"
    states = {one["name"]: one["state"] for one in json.loads(site.get("/status")[1])["watchers"]}
    assert states == {"shop": "paused", "strict": "active", "lenient": "active"}

    site.do("resume", "shop")
    [text] = eventually(lambda: mailbox.saying(f"web: {day} is built"))
    assert f"{shop.totals(day, day).revenue:,.2f}" in text
    assert site.value("select sum(revenue) from aa_tb_event") == shop.totals(day, day).revenue

    daemon.terminate()
    daemon.wait()
    assert site.program("watcherd", "--once").returncode == 0
    assert site.run_statuses() == ["succeeded", "succeeded"]
    assert len(mailbox.messages) == 4  # two timeouts, two built days


def test_reload_systemd_metrics_and_health(site):
    del site.settings["apps"]
    site.watcher["start_date"] = TODAY - timedelta(days=4)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = f"watcherd-test-{site.port}"
        systemd.bind(f"\0{address}")
        systemd.settimeout(30)
        daemon = site.start_daemon(env=os.environ | {"NOTIFY_SOCKET": f"@{address}"})
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
    second = site.program("watcherd")
    assert (second.returncode, "Another watcherd" in second.stderr) == (1, True)

    def watchers():
        return {one["name"] for one in json.loads(site.get("/status")[1])["watchers"]}

    site.config_file.write_text("watchers: [")
    daemon.send_signal(signal.SIGHUP)
    eventually(lambda: "config refused" in site.daemon_log)
    assert watchers() == {"shop"}
    site.settings["watchers"]["broken"] = site.watcher | {"path": "nowhere"}
    site.save()
    daemon.send_signal(signal.SIGHUP)
    eventually(lambda: "poll failed" in site.daemon_log and watchers() == {"shop", "broken"})

    def failing():
        families = {
            one.name: one for one in text_string_to_metric_families(site.get("/metrics")[1])
        }
        return {s.labels["watcher"]: s.value for s in families["watcherd_poll_failing"].samples}

    eventually(lambda: failing() == {"shop": 0, "broken": 1})
    assert site.get("/health")[0] == 200  # neither a late feed nor a missing folder counts
    shutil.rmtree(site.folder / "state")
    eventually(lambda: site.get("/health")[0] == 503)


def test_a_server_that_hangs_delays_no_other_watcher(site):
    del site.settings["apps"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        host, port = silent.getsockname()
        stuck = {"type": "ftp", "host": host, "port": port, "username": "u", "password": "p"}
        site.settings["connections"]["stuck"] = stuck
        site.watcher |= {"poll_interval": "0.5s", "frequency": "daily"}
        site.settings["watchers"]["a_stuck"] = site.watcher | {"connection": "stuck"}
        daemon = site.start_daemon()
        site.deliver(Period(TODAY - timedelta(days=1)))
        eventually(lambda: site.day(TODAY - timedelta(days=1)))
        assert {one["name"]: bool(one["last_poll"]) for one in site.json("list")} == {
            "shop": True,
            "a_stuck": False,
        }
        daemon.terminate()
        assert daemon.wait(20) == 0
