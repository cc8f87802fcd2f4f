"""Asks the data plane for something short, in a process of its own."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import psutil

from watcherd.config.values import format_duration
from watcherd.contract.access import Credentials
from watcherd.contract.base import Message
from watcherd.contract.tools import FORBIDDEN, REFUSED
from watcherd.errors import ForbiddenError, WatcherdError
from watcherd.runs.spark.command import require_pyspark
from watcherd.runs.spark.local_processes import TOKEN_VARIABLE, end_processes
from watcherd.runs.spark.scratch import scratch_environment, scratch_folder

Reply = TypeVar("Reply", bound=Message)
Output = Callable[[bytes], object]

_CHUNK_BYTES = 1 << 16
_LOG_LINES = 15
_LOG_AFTER_CRASH = re.compile(r"( process ended with code -?\d+\.)\s.*", re.DOTALL)
_SLOT_SECONDS = 5
_WEIGH_SECONDS = 0.2


@dataclass(frozen=True)
class Limits:
    time: timedelta
    memory_mb: int  # of a tool and its children together
    slots: asyncio.Semaphore


@dataclass(frozen=True)
class _Started:
    """A tool's process, which waits for its request."""

    name: str
    process: asyncio.subprocess.Process
    reply: Path
    log: Path


class BusyError(WatcherdError):
    """Says that as many tools are running as the limit allows."""


# Set by a caller that shares the machine with runs. It binds every tool that its task calls.
LIMITS: ContextVar[Limits | None] = ContextVar("limits", default=None)
_AHEAD: ContextVar[_Started | None] = ContextVar("ahead", default=None)


async def call_tool(
    name: str,
    request: Message,
    reply_type: type[Reply],
    credentials: Credentials,
    *,
    time_limit: timedelta | None = None,
    environment: Mapping[str, str] | None = None,
    on_output: Output | None = None,
) -> Reply:
    """Runs `watcherd_jobs.tools.NAME`. What it prints reaches `on_output` as it comes."""
    async with _within_limits(name) as mark:
        environment = {**(environment or {}), **mark}
        return reply_type.model_validate_json(
            await _run(name, request, credentials, time_limit, environment, on_output)
        )


@asynccontextmanager
async def started_ahead(name: str, *, prints: bool = False) -> AsyncIterator[None]:
    """Starts a tool for the next call of it, so that it does its imports while the caller works.

    `prints` says whether that call will have an `on_output`.
    """
    async with _started(name, {}, prints) as tool:
        token = _AHEAD.set(tool)
        try:
            yield
        finally:
            _AHEAD.reset(token)


@asynccontextmanager
async def _within_limits(name: str) -> AsyncIterator[dict[str, str]]:
    """Holds a slot and applies the time limit while a tool runs, if limits are set.

    It yields the environment variables that mark the tool's processes, and ends those processes
    afterwards. It raises BusyError if no slot comes free.
    """
    limits, token = LIMITS.get(), uuid4().hex
    if limits is None:
        yield {}
        return
    try:
        await asyncio.wait_for(limits.slots.acquire(), _SLOT_SECONDS)
    except TimeoutError:
        raise BusyError(
            "Other previews or reports are running. Try again when one has ended."
        ) from None
    try:
        async with asyncio.timeout(limits.time.total_seconds()):
            yield {TOKEN_VARIABLE: token}
    except TimeoutError:
        raise WatcherdError(
            f"The {name} process was stopped at its limit of {format_duration(limits.time)}."
            " Raise http.preview_timeout, or use watcherctl on the daemon's machine."
        ) from None
    finally:
        limits.slots.release()
        await asyncio.to_thread(end_processes, token)


@asynccontextmanager
async def _started(
    name: str, environment: Mapping[str, str], prints: bool
) -> AsyncIterator[_Started]:
    """Starts a tool's process, and kills it afterwards if it has not ended."""
    with scratch_folder() as folder:
        reply, log = folder / "reply", folder / "log"
        with log.open("wb") as stderr:
            # -P keeps a user's own duckdb.py or csv.py in the working folder from being imported.
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "watcherd_jobs.tools", name, reply),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE if prints else stderr,
                stderr=stderr,
                env={**os.environ, **environment, **scratch_environment(folder)},
            )
        try:
            yield _Started(name, process, reply, log)
        finally:
            if process.returncode is None:
                _kill_with_children(process.pid)
                await process.communicate()


async def _run(
    name: str,
    request: Message,
    credentials: Credentials,
    time_limit: timedelta | None,
    environment: Mapping[str, str],
    on_output: Output | None,
) -> bytes:
    async with AsyncExitStack() as stack:
        tool = _AHEAD.get()
        if tool and tool.name == name and not environment:
            _AHEAD.set(None)
        else:
            tool = await stack.enter_async_context(_started(name, environment, bool(on_output)))
        process, reply, log = tool.process, tool.reply, tool.log
        assert process.stdin
        process.stdin.write(
            f"{credentials.model_dump_json()}\n{request.model_dump_json()}".encode()
        )
        process.stdin.close()
        await _finish(process, name, time_limit, on_output)
        if process.returncode in (REFUSED, FORBIDDEN) and reply.exists():
            kind = ForbiddenError if process.returncode == FORBIDDEN else WatcherdError
            raise kind(reply.read_text(encoding="utf-8"))
        if process.returncode or not reply.exists():
            end = "\n".join(log.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:])
            if end.endswith("No module named 'pyspark'"):
                require_pyspark()
            raise WatcherdError(f"The {name} process ended with code {process.returncode}.\n{end}")
        return reply.read_bytes()


def without_log(text: str) -> str:
    """Cuts a crashed tool's last lines from a message, as they may quote a hit."""
    return _LOG_AFTER_CRASH.sub(r"\1", text)


async def _finish(
    process: asyncio.subprocess.Process,
    name: str,
    time_limit: timedelta | None,
    on_output: Output | None,
) -> None:
    ending = asyncio.create_task(_read_to_end(process, on_output))
    try:
        async with asyncio.timeout(time_limit.total_seconds() if time_limit else None):
            if limits := LIMITS.get():
                await _watch_memory(process, name, limits.memory_mb, ending)
            await ending
    except TimeoutError:
        limit = format_duration(time_limit or timedelta())
        raise WatcherdError(f"The {name} process was stopped at its limit of {limit}.") from None
    finally:
        ending.cancel()
        await asyncio.gather(ending, return_exceptions=True)  # so that the pipe has one reader


async def _read_to_end(process: asyncio.subprocess.Process, on_output: Output | None) -> None:
    while on_output and process.stdout and (data := await process.stdout.read(_CHUNK_BYTES)):
        on_output(data)
    await process.wait()


async def _watch_memory(
    process: asyncio.subprocess.Process, name: str, most_mb: int, ending: asyncio.Task[None]
) -> None:
    """Raises if the tool's processes use too much memory before `ending` is done.

    It polls, since a JVM cannot start under a limit on its address space.
    """
    while not ending.done():
        if await asyncio.to_thread(_memory_mb, process.pid) > most_mb:
            raise WatcherdError(
                f"The {name} process was stopped at its limit of {most_mb:,} MB."
                " Raise http.preview_memory_mb, or use watcherctl on the daemon's machine."
            )
        await asyncio.wait([ending], timeout=_WEIGH_SECONDS)


def _memory_mb(pid: int) -> float:
    total = 0
    with suppress(psutil.NoSuchProcess):
        tool = psutil.Process(pid)
        for member in [tool, *tool.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += member.memory_info().rss
    return total / 1e6


def _kill_with_children(pid: int) -> None:
    """Kills a tool and its descendants, such as the JVM of one that starts Spark."""
    with suppress(psutil.NoSuchProcess):
        tool = psutil.Process(pid)
        for member in [tool, *tool.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
