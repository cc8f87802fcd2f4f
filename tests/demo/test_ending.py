"""Each way in which the demo's daemon ends. With no delivery, it starts no Spark."""

import asyncio
import fcntl
import os
import signal
import subprocess

import pytest
from ruamel.yaml import YAML

from tests.support.site import BIN, eventually
from watcherd.config.file.loading import load_config
from watcherd.demo import keeper
from watcherd.demo.tour import Tour
from watcherd.state.locks import Lock


@pytest.fixture
def leave_running(tmp_path):
    async def leave(**options):
        tour = Tour(tmp_path)
        async with tour.daemon():  # which frees the port of the tour's stand-in
            pass
        await keeper.leave_running(tour.workspace, tour.shop.first_day, **options)
        assert tour.workspace.daemon_is_up
        return tour.workspace

    yield lambda **options: asyncio.run(leave(**options))
    keeper.stop(tmp_path)


def test_it_ends_when_its_time_is_up(leave_running, tmp_path):
    workspace = leave_running(hours=6 / 3600)
    eventually(lambda: "Off, now that" in workspace.config.path.read_text(), 60)
    assert not workspace.daemon_is_up


def test_a_second_demo_stops_the_first(leave_running, tmp_path):
    leave_running()
    with (tmp_path / "state/daemon.lock").open() as lock:  # the second demo deletes the folder
        second = Tour(tmp_path)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert not keeper.stop(tmp_path)
    assert load_config(second.workspace.config.path).apps["web"].audit


def test_closing_the_terminal_during_the_tour_leaves_no_daemon(tmp_path):
    (java := tmp_path / "bin/java").parent.mkdir()
    java.write_text("#!/bin/sh\nexec sleep 60\n")
    java.chmod(0o755)
    with subprocess.Popen(
        [BIN / "watcherctl", "demo", "--dir", tmp_path / "demo"],
        env=os.environ | {"JAVA_HOME": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as demo:
        lock = Lock(tmp_path / "demo/state", "daemon")
        eventually(lambda: (tmp_path / "demo/state").is_dir() and lock.is_taken(), 60)
        demo.send_signal(signal.SIGHUP)
    assert not lock.is_taken()


def test_the_audit_ends_with_the_demo_unless_its_lines_were_rewritten(tmp_path):
    workspace = Tour(tmp_path).workspace
    path = workspace.config.path
    settings = YAML().load(path)
    keeper.turn_audit_off(workspace)
    assert load_config(path).apps["web"].audit is None

    YAML().dump(settings, path)  # which wraps long lines
    keeper.turn_audit_off(workspace)
    assert load_config(path).apps["web"].audit
