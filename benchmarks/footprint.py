"""Measures how fast `watcherctl list` starts, and the memory of the idle daemon."""

import json
import logging
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import boto3
import psutil
from moto.server import ThreadedMotoServer

from benchmarks.measuring import (
    MB,
    PROGRAMS,
    Command,
    FailedError,
    Figures,
    free_port,
    median_walls,
)
from watcherd.demo.shop import Shop

IMPORTS_ALONE = [sys.executable, "-c", "import sqlalchemy.orm, pydantic"]
SHOP = Shop(date.today() - timedelta(days=8), days=7, hits_per_day=500)
CATCH_UP_SECONDS = 120
IDLE_SECONDS = 15


def write_config(folder: Path, connection: Mapping[str, str]) -> Path:
    """Writes a config with a watcher but no app, so that the daemon starts no Spark."""
    feed = {"report_suite": SHOP.suite, "frequency": SHOP.frequency, "timezone": SHOP.timezone}
    config = {
        "state_dir": "state",
        "http": {"listen": f"127.0.0.1:{free_port()}"},
        "connections": {"drop": connection},
        "watchers": {"shop": {"connection": "drop", "path": "feed", "poll_interval": "5s", **feed}},
    }
    folder.mkdir()
    (folder / "watcherd.yaml").write_text(json.dumps(config))
    return folder / "watcherd.yaml"


@contextmanager
def s3_copy(feed: Path) -> Iterator[dict[str, str]]:
    """Copies the feed to an S3 emulator, and yields a connection's settings for it."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        client = boto3.Session("dummy", "dummy", region_name="us-east-1").client(
            "s3", endpoint_url=endpoint
        )
        client.create_bucket(Bucket="feeds")
        for path in feed.iterdir():
            client.put_object(Bucket="feeds", Key=f"feed/{path.name}", Body=path.read_bytes())
        keys = {"access_key_id": "dummy", "secret_access_key": "dummy"}
        yield {"type": "s3", "bucket": "feeds", "region": "us-east-1", "endpoint": endpoint, **keys}
    finally:
        server.stop()


def idle_memory(config: Path) -> float:
    """Returns resident MB, after the daemon has judged the whole week and polled for a while."""
    log = config.with_name("daemon.log")
    with log.open("wb") as output:
        daemon = psutil.Popen(
            [PROGRAMS / "watcherd", "--config", config], stderr=output, stdout=output
        )
    try:
        deadline = time.monotonic() + CATCH_UP_SECONDS
        # watcherctl waits its turn, so that it is always the daemon that creates the state.
        while not (_is_listening(daemon) and _complete_days(config) >= SHOP.days):
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise FailedError(f"The daemon did not catch up:\n{log.read_text()}")
            time.sleep(0.5)
        time.sleep(IDLE_SECONDS)
        processes = [daemon, *daemon.children(recursive=True)]
        return sum(process.memory_info().rss for process in processes) / MB
    finally:
        if daemon.poll() is None:
            daemon.terminate()
        daemon.wait()


def _is_listening(daemon: psutil.Process) -> bool:
    return any(one.status == psutil.CONN_LISTEN for one in daemon.net_connections())


def _complete_days(config: Path) -> int:
    command: Command = [PROGRAMS / "watcherctl", "--config", config, "days", "shop", "--json"]
    days = json.loads(subprocess.check_output(command))
    return sum(day["status"] == "complete" for day in days)


def figures(folder: Path) -> Figures:
    SHOP.write(folder / "feed")
    config = write_config(folder / "local", {"type": "local", "root": str(folder)})
    local_memory = idle_memory(config)
    listing: Command = [PROGRAMS / "watcherctl", "--config", config, "list"]
    walls = median_walls(list=listing, imports=IMPORTS_ALONE)
    with s3_copy(folder / "feed") as connection:
        s3_memory = idle_memory(write_config(folder / "s3", connection))
    return walls | {"local_memory": local_memory, "s3_memory": s3_memory}
