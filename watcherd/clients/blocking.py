"""Lets the data plane, which is synchronous, call an asynchronous client."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(call: Coroutine[Any, Any, T]) -> T:
    """Runs the coroutine in a new thread, since the caller's may already have an event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, call).result()
