"""Helps a store on a local disk to survive a power cut or a full disk. A bucket needs neither."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_FIRST_COMMIT = f"{0:020}.json"
_IS_FULL = ("No space left on device", "Disk quota exceeded")


def sync(root: Path, files: Iterable[Path]) -> None:
    """Flushes to disk those of the files that exist, and their folders up to the root."""
    files = list(files)
    folders = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    for path in files:
        with suppress(FileNotFoundError):
            _sync(path)
    for folder in folders:
        with suppress(OSError):  # some network file systems sync no folder
            _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_whole(root: Path, draft: Path, target: Path, content: bytes) -> None:
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    sync(root, [target])


def drop_empty_log_files(log: Path) -> bool:
    """Deletes the empty files that stop a Delta log from opening, and says if there were any.

    deltalake syncs nothing, so a power cut just after a commit can leave its files empty. It passes
    over an empty commit, but cannot open a table whose first one or checkpoint is empty.
    """
    suspects = [*log.glob(_FIRST_COMMIT), *log.glob("*checkpoint*")]
    empty = [path for path in suspects if not path.stat().st_size]
    if any("checkpoint" in path.name for path in empty):
        empty.append(log / "_last_checkpoint")
    for path in empty:
        path.unlink(missing_ok=True)
    return bool(empty)


def is_full(error: BaseException) -> bool:
    """Says whether an error means a full disk. Only an error's text comes back from a task."""
    return any(cause in str(error) for cause in _IS_FULL)
