"""Follows the config file between reloads, as far as that changes nothing that is running."""

import asyncio
from contextlib import suppress
from pathlib import Path

from watcherd.config.file.loading import load_config
from watcherd.config.model import Config
from watcherd.errors import WatcherdError

# An entry of these does nothing until a deployed app, or a run that a user asks for, names it.
_INERT = ("connections", "stores", "runtimes")


class Edits:
    def __init__(self, reloaded: Config) -> None:
        self.config = reloaded  # as the file last read without a fault
        self._reloaded = reloaded
        self._version = _version_of(reloaded.path)

    async def read(self) -> bool:
        """Says whether there are new ones. Cheap while the file stays as it is."""
        known, self._version = self._version, _version_of(self.config.path)
        if known != self._version:
            with suppress(WatcherdError):
                self.config = await asyncio.to_thread(load_config, self.config.path)
                return True
        return False

    def added_to(self, in_use: Config) -> Config:
        """Entries that the last reload had stay as they were."""
        sections = {
            name: getattr(in_use, name) | getattr(self.config, name) | getattr(self._reloaded, name)
            for name in _INERT
        }
        return in_use.model_copy(update=sections)


def _version_of(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
