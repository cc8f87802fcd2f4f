"""Keeps to Adobe's rate limit: 12 requests of any kind in 6 seconds, for each user."""

import asyncio
import time
from collections import deque
from functools import cache

MOST_REQUESTS = 12
WINDOW_SECONDS = 6.2  # a margin, since Adobe counts them as they arrive


class Limiter:
    """Gives each request a time to start. It holds no lock, so it is tied to no event loop."""

    def __init__(self) -> None:
        self._turns: deque[float] = deque(maxlen=MOST_REQUESTS)

    def book(self, now: float) -> float:
        """Reserves the earliest time at which another request may start, and returns it."""
        is_full = len(self._turns) == MOST_REQUESTS
        self._turns.append(max(now, self._turns[0] + WINDOW_SECONDS) if is_full else now)
        return self._turns[-1]

    async def wait(self) -> None:
        now = time.monotonic()
        await asyncio.sleep(self.book(now) - now)


@cache
def limiter_of(api_url: str, client_id: str) -> Limiter:
    return Limiter()
