"""Provides file locks in the state folder. The kernel frees them when their holder dies."""

import fcntl
import time
from pathlib import Path
from typing import IO, Literal


class Lock:
    """Locks one of the state folder's two roles for this process.

    `daemon` allows only one daemon. Whoever holds `queue` starts runs and sends messages.
    """

    def __init__(self, folder: Path, name: Literal["daemon", "queue"]) -> None:
        self._path = folder / f"{name}.lock"
        self._file: IO[bytes] | None = None

    @property
    def held(self) -> bool:
        return self._file is not None

    def acquire(self, patience: float = 0) -> bool:
        """Tries for up to `patience` seconds to take the lock, and says whether it is held.

        Waiting helps because another process's `is_taken` holds the lock for a moment.
        """
        give_up_at = time.monotonic() + patience
        while self._file is None:
            self._file = self._try(fcntl.LOCK_EX)
            if self._file or time.monotonic() >= give_up_at:
                break
            time.sleep(0.05)
        return self.held

    def release(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def is_taken(self) -> bool:
        probe = self._try(fcntl.LOCK_SH)
        if probe is not None:
            probe.close()
        return probe is None

    def _try(self, mode: int) -> IO[bytes] | None:
        file = self._path.open("ab")
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file
