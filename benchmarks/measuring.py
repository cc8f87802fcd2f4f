"""Times a command and all the processes that it starts. Linux only."""

import os
import platform
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from statistics import median

import psutil

SAMPLE_SECONDS = 0.1
MB = 1_000_000
_SEARCH_SPACING = 1.03  # a new process is found within 3% of the time gone by
PROGRAMS = Path(sys.executable).parent

Command = Sequence[str | Path]
Figures = dict[str, float]
_ROUNDS = 11
_PYTHON_WORKERS = {"pyspark.daemon", "watcherd_jobs.spark.workers"}


class FailedError(Exception):
    """A contender failed, or its totals are wrong."""


def measure(command: Command, folder: Path, helpers: Sequence[psutil.Process] = ()) -> Figures:
    """Runs a command in the folder, and measures it with all that it and the `helpers` start.

    It samples, because Spark never waits for its workers and so their CPU reaches no parent.
    """
    sampler, ended = _Sampler(), threading.Event()

    def sample() -> None:
        processes, search_at = [process], 0.0
        while not ended.wait(SAMPLE_SECONDS):
            if (elapsed := time.perf_counter() - began) >= search_at:
                # A search reads all of /proc, on a core that the contender could use.
                search_at = elapsed * _SEARCH_SPACING
                with suppress(psutil.NoSuchProcess):
                    started = (one.children(recursive=True) for one in (process, *helpers))
                    processes = [process, *chain.from_iterable(started)]
            sampler.sample(processes)

    began = time.perf_counter()
    with _log_in(folder).open("ab") as output, ThreadPoolExecutor(1) as thread:
        child = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder)
        process = psutil.Process(child.pid)
        sampling = thread.submit(sample)
        try:
            child.wait()
            wall = time.perf_counter() - began
        finally:
            ended.set()
    sampling.result()
    _check_exit(command, child.returncode, folder)
    return {
        "wall": wall,  # seconds
        "cpu": sum(sampler.cpu.values()),  # seconds, of every process
        "task_memory": sampler.task_peak / MB,  # the peak of the largest Python task, or 0
        "total_memory": sampler.peak / MB,  # the peak of all processes at once
    }


def run_untimed(command: Command, folder: Path) -> None:
    with _log_in(folder).open("ab") as output:
        _check_exit(command, subprocess.call(command, stdout=output, stderr=output), folder)


def median_walls(**commands: Command) -> Figures:
    """Runs short commands in turn, several times, and gives the median wall time of each."""

    def wall(command: Command) -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    rounds = [list(map(wall, commands.values())) for _ in range(_ROUNDS)]
    return dict(zip(commands, map(median, zip(*rounds, strict=True)), strict=True))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def describe_machine() -> str:
    return (
        f"{len(os.sched_getaffinity(0))} {platform.machine()} cores, "
        f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}"
    )


def _log_in(folder: Path) -> Path:
    return folder / "output.log"


def _check_exit(command: Command, code: int, folder: Path) -> None:
    if code:
        raise FailedError(f"{command[0]} exited with {code}. Its output is in {_log_in(folder)}.")


class _Sampler:
    def __init__(self) -> None:
        self.cpu: dict[psutil.Process, float] = {}
        self.task_peak = 0
        self.peak = 0

    def sample(self, processes: Sequence[psutil.Process]) -> None:
        memory = 0
        for process in processes:
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                times = process.cpu_times()
                self.cpu[process] = times.user + times.system
                memory += process.memory_info().rss
                if _PYTHON_WORKERS.intersection(process.cmdline()):
                    self.task_peak = max(self.task_peak, _high_water_mark(process.pid))
        self.peak = max(self.peak, memory)


def _high_water_mark(pid: int) -> int:
    """Reads the kernel's record of peak memory, which no gap between samples can miss."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0
