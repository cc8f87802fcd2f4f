"""A standalone cluster on loopback, whose workers are each held to one core."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import urllib3

from benchmarks.measuring import PROGRAMS, FailedError, free_port
from watcherd.contract.java import quick_java

_DAEMON_OPTIONS = f"{quick_java()} -Dspark.master.rest.enabled=false"
_START_SECONDS = 60


@contextmanager
def standalone(folder: Path, workers: int) -> Iterator[tuple[str, list[psutil.Process]]]:
    """Starts a cluster, and yields its URL and its workers.

    Each worker is pinned to a core, or its threads would spread over all of them.
    """
    port, page = free_port(), free_port()
    url, cores = f"spark://127.0.0.1:{port}", sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        master = ("master.Master", "--port", port, "--webui-port", page)
        stack.enter_context(_daemon(folder, cores, *master))
        _wait_for(page, 0)
        size = ("--cores", 1, "--memory", "1g", "--work-dir", folder / "work", "--webui-port", 0)
        started = [
            stack.enter_context(_daemon(folder, [core], "worker.Worker", *size, url))
            for core in cores[:workers]
        ]
        _wait_for(page, workers)
        yield url, started


@contextmanager
def _daemon(folder: Path, cores: list[int], name: str, *words: object) -> Iterator[psutil.Process]:
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    spark = [PROGRAMS / "spark-class", f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1"]
    environment = {"SPARK_DAEMON_JAVA_OPTS": _DAEMON_OPTIONS, "SPARK_LOCAL_DIRS": str(folder)}
    with (folder / "cluster.log").open("ab") as log:
        command = [str(word) for word in (*pinned, *spark, *words)]
        daemon = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
    try:
        yield psutil.Process(daemon.pid)
    finally:
        daemon.terminate()
        daemon.wait()


def _wait_for(page: int, workers: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        with suppress(urllib3.exceptions.HTTPError, ValueError):
            status = urllib3.request("GET", f"http://127.0.0.1:{page}/json/", retries=False).json()
            if status["aliveworkers"] == workers:
                return
        time.sleep(0.2)
    raise FailedError("The cluster did not start. See its cluster.log.")
