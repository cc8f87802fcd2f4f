"""An installation in a temporary folder: a feed, a config, and both programs."""

import asyncio
import contextlib
import io
import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from unittest import mock

from ruamel.yaml import YAML

from watcherd.config.file.loading import load_config
from watcherd.demo.packing import write_delivery
from watcherd.operations.workspace import Workspace

BIN = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=120):
    """Returns the condition's first true value."""
    give_up_at = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never came true"
        time.sleep(0.1)
    return value


def page_views(period, count=3, **columns):
    """Each by a visitor of its own."""
    return [
        {
            "date_time": f"{period.day} {period.hour or 0:02}:00:{n % 60:02}",
            "post_visid_high": f"{period.day:%Y%m%d}{period.hour or 0:02}",
            "post_visid_low": str(n),
            "visit_num": "1",
            "visit_page_num": "1",
            "visit_start_time_gmt": "1",
            "post_pagename": "home",
        }
        | columns
        for n in range(count)
    ]


def _outside_any_loop(function):
    """Calls it in a thread if this is an async test, since a command runs a loop of its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()
    return function()


@dataclass
class Reply:
    code: int
    out: str
    err: str


class Site:
    """Edit `settings`; each command saves them first."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.feed = folder / "feeds"
        self.feed.mkdir(parents=True)
        self.config_file = folder / "watcherd.yaml"
        self.port = free_port()
        self.watcher = {
            "connection": "drop",
            "report_suite": "shop",
            "frequency": "hourly",
            "timezone": "America/New_York",
            "late_after": None,  # tests deliver days long past, so today would always be late
        }
        self.app = {"watcher": "shop", "store": "lake"}
        self.runtime = {"master": "local[2]"}
        self.settings = {
            "http": {"listen": f"127.0.0.1:{self.port}"},
            "connections": {"drop": {"type": "local", "root": "feeds"}},
            "stores": {"lake": {"location": "lake"}},
            "runtimes": {"default": self.runtime},
            "watchers": {"shop": self.watcher},
            "apps": {"web": self.app},
        }
        self._daemons = []

    def save(self):
        draft = self.config_file.with_suffix(".draft")  # another process may be reading it
        YAML(typ="safe").dump(self.settings, draft)
        draft.replace(self.config_file)

    @property
    def workspace(self):
        self.save()
        return Workspace.open(load_config(self.config_file))

    def deliver(self, *periods, count=3, **options):
        return [
            write_delivery(self.feed, "shop", period, page_views(period, count), **options)
            for period in periods
        ]

    def use_script_as_spark_submit(self, body):
        script = self.folder / "spark-submit"
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)
        self.runtime["spark_submit"] = str(script)

    def ctl(self, *arguments) -> Reply:
        """watcherctl, in this process."""
        from watcherd.cli.app import main

        self.save()
        argv = ["watcherctl", "--config", str(self.config_file), *map(str, arguments)]
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            mock.patch.object(sys, "argv", argv),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                _outside_any_loop(main)
            except SystemExit as ended:
                code = ended.code
        return Reply(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

    def do(self, *arguments) -> str:
        reply = self.ctl(*arguments)
        assert reply.code == 0, reply
        return reply.out

    def json(self, *arguments):
        return json.loads(self.do(*arguments, "--json"), parse_float=Decimal)

    def value(self, sql, *options):
        [row] = self.json("query", sql, *options)
        [value] = row.values()
        return value

    def day(self, day, watcher="shop"):
        return next(iter(self.json("days", watcher, "--from", day, "--to", day)), None)

    def run_statuses(self):
        """Oldest first."""
        return [run["status"] for run in reversed(self.json("runs"))]

    def once(self) -> bool:
        """What `watcherd --once` does, in this process."""
        from watcherd.daemon.once import run_once

        return asyncio.run(run_once(self.workspace))

    def program(self, name, *arguments, **options):
        self.save()
        command = [BIN / name, "--config", self.config_file, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    def start_daemon(self, **options):
        self.save()
        with (self.folder / "daemon.log").open("ab") as log:
            command = [BIN / "watcherd", "--config", self.config_file]
            daemon = subprocess.Popen(command, stderr=log, **options)
        self._daemons.append(daemon)
        eventually(lambda: daemon.poll() is not None or self.get("/health"))
        assert daemon.poll() is None, self.daemon_log
        return daemon

    @property
    def daemon_log(self):
        return (self.folder / "daemon.log").read_text()

    def get(self, path):
        """The status and the body, or None if nothing listens."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}") as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode()
        except OSError:
            return None

    def close(self):
        for daemon in self._daemons:
            daemon.terminate()
            daemon.wait()
