"""Tracks whether the daemon can work. A late feed or a source that is down does not count."""

import time
from collections.abc import Callable

from watcherd.clock import utc_now
from watcherd.daemon.clock_jumps import note_time
from watcherd.state.database import State, StateError

BEAT_SECONDS = 5
STALLED_SECONDS = 20


class Health:
    def __init__(self, state: State) -> None:
        self._state = state
        self._beat_at = time.monotonic()
        self._write_error: str | None = None

    async def beat(self, on_clock_gone_back: Callable[[], None]) -> None:
        """Notes that the main loop is alive, by a write to the state every `BEAT_SECONDS`."""
        if time.monotonic() - self._beat_at < BEAT_SECONDS:
            return
        try:
            if await self._state.write(note_time, utc_now()):
                on_clock_gone_back()
        except StateError as error:
            self._write_error = str(error)
        else:
            self._beat_at, self._write_error = time.monotonic(), None

    def fault(self) -> str | None:
        """Says what keeps the daemon from working, or returns None if it is healthy."""
        silence = time.monotonic() - self._beat_at
        if self._write_error is None and silence > STALLED_SECONDS:
            return f"The main loop has made no progress for {silence:.0f}s."
        return self._write_error
