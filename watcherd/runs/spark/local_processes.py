"""Starts a submit's processes, and finds them again by a token in their environment.

Spark's Python workers leave their process group, and a daemon can die before it has saved a
process id. The token is saved before anything starts, and every descendant inherits it.
"""

import asyncio
import os
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from watcherd.errors import WatcherdError

TOKEN_VARIABLE = "WATCHERD_SUBMIT"
RUNS_VARIABLE = "WATCHERD_RUNS"
GRACE_SECONDS = 5


async def spawn(
    command: Sequence[str], environment: Mapping[str, str], token: str, log: Path
) -> asyncio.subprocess.Process:
    inherited = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    marks = {TOKEN_VARIABLE: token, RUNS_VARIABLE: str(log.parents[1].resolve())}
    with log.open("ab") as output:
        return await asyncio.create_subprocess_exec(
            *command,
            env={**inherited, **environment, **marks},
            cwd=log.parent,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # so that Ctrl-C reaches only us, and we stop it in order
        )


async def output_of(command: Sequence[str], environment: Mapping[str, str], seconds: float) -> str:
    """Runs a short command and returns all that it prints. Raises if it fails or times out."""
    process = await asyncio.create_subprocess_exec(
        *command,
        env=environment,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), seconds)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    text = output.decode(errors="backslashreplace")
    if process.returncode:
        said = [line for line in text.splitlines() if line[:1].strip()]  # not a Java trace's frames
        name = Path(command[0]).name
        raise WatcherdError(f"{name} exited with code {process.returncode}. {' '.join(said[-1:])}")
    return text


def end_processes(token: str) -> None:
    """Ends a submit's processes. It waits until none is left, so that the next writer is alone."""
    _end_marked(TOKEN_VARIABLE, token)


def end_processes_under(runs_folder: Path) -> None:
    """Ends the processes of every submit under the folder, even if the state has lost its token."""
    _end_marked(RUNS_VARIABLE, str(runs_folder.resolve()))


def _end_marked(variable: str, value: str) -> None:
    force_at, asked = time.monotonic() + GRACE_SECONDS, set()
    while processes := _marked_with(variable, value):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if time.monotonic() > force_at:
                    process.kill()
                elif process not in asked:
                    process.terminate()
        asked.update(processes)
        time.sleep(0.05)


def _marked_with(variable: str, value: str) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.environ().get(variable) == value and pid != os.getpid():
                found.append(process)
    return found
