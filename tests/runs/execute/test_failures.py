"""Submits that go wrong. A shell script takes spark-submit's place."""

import os
import signal
from datetime import date

import psutil
import pytest

from tests.support.site import eventually
from watcherd.feeds.period import Period

# Its child leaves the process group, as Spark's Python workers do.
HANGS = "setsid sleep 600 & echo $! >> ../../../children; wait"


@pytest.fixture(autouse=True)
def one_delivery(site):
    site.watcher |= {"frequency": "daily", "timeout": "30000d"}
    site.deliver(Period(date(2026, 3, 2)))


def children(site):
    listed = site.folder / "children"
    return list(map(int, listed.read_text().split())) if listed.exists() else []


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_exit_code_0_without_a_result_is_a_failure_that_is_mailed_once(site, mailbox):
    site.use_script_as_spark_submit("echo 'last words'")
    assert not site.once()
    assert not site.once()
    [run] = site.json("runs")
    assert run["status"] == "failed"
    assert "exited with code 0 and left no result" in run["error"]
    assert site.do("logs", 1).count("last words") == 2
    [text] = mailbox.texts
    assert "left no result" in text
    assert "last words" not in text  # a log may quote a hit


def test_a_fault_that_can_pass_is_retried_quietly_before_it_is_mailed(site, mailbox):
    site.use_script_as_spark_submit("echo tried; exit 1")
    site.runtime |= {"retries": 2, "retry_delay": "0.5s"}
    site.start_daemon()
    eventually(lambda: mailbox.messages)
    assert site.do("logs", 1).splitlines().count("tried") >= 3


def test_a_run_past_its_time_limit_is_ended_with_all_its_processes(site):
    site.use_script_as_spark_submit(HANGS)
    site.runtime["time_limit"] = "1s"
    assert not site.once()
    [run] = site.json("runs")
    assert (run["status"], run["due_at"]) == ("failed", None)
    assert "time limit of 1s" in run["error"]
    assert [is_alive(pid) for pid in children(site)] == [False]


def test_sigterm_queues_the_run_again_and_cancel_ends_it(site):
    site.use_script_as_spark_submit(HANGS)
    daemon = site.start_daemon()
    eventually(lambda: children(site))
    daemon.terminate()
    assert daemon.wait() == 0
    assert site.run_statuses() == ["queued"]
    site.start_daemon()
    eventually(lambda: len(children(site)) == 2)
    site.do("cancel", 1)
    assert site.run_statuses() == ["cancelled"]
    assert not any(map(is_alive, children(site)))


def test_a_restart_kills_what_a_killed_daemon_left_before_it_runs_again(site):
    site.use_script_as_spark_submit(HANGS)
    daemon = site.start_daemon()
    [orphan] = eventually(lambda: children(site))
    daemon.send_signal(signal.SIGKILL)
    daemon.wait()
    assert is_alive(orphan)
    site.start_daemon()
    eventually(lambda: len(children(site)) == 2)
    assert not is_alive(orphan)
    assert site.run_statuses() == ["running"]


def test_a_missing_java_is_named(site, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(site.folder))
    assert not site.once()
    assert "has no bin/java" in site.json("runs")[0]["error"]


def test_spark_properties_reach_no_command_line_and_stay_in_no_file(site, monkeypatch):
    monkeypatch.setitem(os.environ, "TOKEN", "hunter2")
    site.runtime["conf"] = {"spark.token": "${TOKEN}"}
    site.use_script_as_spark_submit('echo "$@"; grep -c hunter2 private/spark.properties')
    site.once()
    assert "\n1\n" in site.do("logs")
    files = [path for path in (site.folder / "state").rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
