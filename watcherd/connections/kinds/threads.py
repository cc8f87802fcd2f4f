"""Runs blocking calls that may never return, such as those on a dead mount.

A shared pool would fill up with them and stop every other watcher, and the interpreter would wait
for them at exit. So each call has a thread of its own that can be left behind.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

from watcherd.connections.base import SourceError

T = TypeVar("T")

MAX_LEFT_BEHIND = 16
_left_behind: defaultdict[str, set[Thread]] = defaultdict(set)


async def in_thread(place: str, call: Callable[[], T]) -> T:
    _left_behind[place] = {thread for thread in _left_behind[place] if thread.is_alive()}
    if len(_left_behind[place]) >= MAX_LEFT_BEHIND:
        raise SourceError("no answer has come to earlier calls yet")
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    thread = Thread(target=run, name=place, daemon=True)
    thread.start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        _left_behind[place].add(thread)
        raise


async def each_in_thread(place: str, items: Iterator[T]) -> AsyncGenerator[T, None]:
    while (item := await in_thread(place, lambda: next(items, None))) is not None:
        yield item
