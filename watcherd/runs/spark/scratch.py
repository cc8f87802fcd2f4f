"""Temporary folders for hit data, which are cleared even after their owner was killed.

A folder is in use while its owner holds its lock, or a process has it in its environment. Any
other is deleted when a submit ends, and when the next folder is made beside it.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp

import psutil

SPARKS_FOLDERS = "SPARK_LOCAL_DIRS"
_PREFIX = "watcherd-scratch-"
_LOCK = ".lock"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a private folder in the temporary folder, and deletes it afterwards."""
    with held_folder(Path(gettempdir())) as folder:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def held_folder(parent: Path) -> Iterator[Path]:
    """Yields a private folder, and leaves it to `clear_abandoned`, since processes may linger."""
    parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(parent)
    while True:  # another process may clear a new folder before it is locked
        folder = Path(mkdtemp(prefix=_PREFIX, dir=parent))
        try:
            lock = (folder / _LOCK).open("ab")
        except FileNotFoundError:
            continue
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (folder / _LOCK).exists():
                yield folder
                return


def scratch_environment(folder: Path, *for_spark: Path) -> dict[str, str]:
    """Sends a process's temporary files to the folder. Spark's may have folders of their own."""
    return {"TMPDIR": str(folder), SPARKS_FOLDERS: ",".join(map(str, for_spark or [folder]))}


def clear_abandoned(parent: Path) -> None:
    """Deletes this user's scratch folders in `parent` that nothing uses."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # locked, or gone
            if folder.is_symlink() or folder.stat().st_uid != os.geteuid():
                continue
            with (folder / _LOCK).open("ab") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not _is_used(folder):
                    shutil.rmtree(folder, ignore_errors=True)


def _is_used(folder: Path) -> bool:
    for pid in psutil.pids():
        with suppress(psutil.Error):
            environment = psutil.Process(pid).environ()
            if any(folder.name in environment.get(name, "") for name in ("TMPDIR", SPARKS_FOLDERS)):
                return True
    return False
