"""Java's archive of parsed classes (AppCDS), with which Spark starts in half the time.

The second run on a machine writes it as it exits, so a container that runs once never pays for it.
Java ignores an archive that does not fit. Whatever goes wrong here costs only time.
"""

import hashlib
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.errors import WatcherdError
from watcherd.runs.spark.command import SUBMIT_OPTIONS, find_java, has_own_java_setup, spark_submit

_KEPT_SECONDS = 30 * 86400  # so that a failed try is repeated, and an old Java's archive goes


@dataclass(frozen=True)
class ClassArchive:
    """What one submit does with the archive: reads it, writes it, or neither."""

    path: Path | None = None
    is_writer: bool = False

    @property
    def environment(self) -> dict[str, str]:
        if self.path is None:
            return {}
        option = f"-XX:SharedArchiveFile={self.path}"
        if self.is_writer:
            option = f"-XX:ArchiveClassesAtExit={self.path.with_suffix('.draft')}"
        quoted = option.replace("\\", "\\\\").replace('"', '\\"')
        return {SUBMIT_OPTIONS: f'-Xlog:cds*=off "{quoted}"'}

    def finish(self, exit_code: int | None) -> None:
        """Puts a newly written archive in place, if the run succeeded.

        A run that failed or was stopped may leave too few classes, or half a file.
        """
        if not (self.path and self.is_writer):
            return
        draft = self.path.with_suffix(".draft")
        with suppress(OSError):
            if exit_code == 0:
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(self.path)
            elif exit_code != 1 or draft.exists():  # or else Java could not write it
                draft.unlink(missing_ok=True)
                self.path.with_suffix(".tried").unlink()


def class_archive(runtime: RuntimeConfig, *, has_sql: bool) -> ClassArchive:
    """Decides whether this submit reads an archive, writes one, or does neither.

    Runs with Spark SQL load far more classes, so they have their own.
    """
    if has_own_java_setup(runtime) or runtime.manager not in ("local", "standalone"):
        return ClassArchive()
    try:
        path = _private_folder() / f"{_identity(runtime)}-{'sql' if has_sql else 'tasks'}.jsa"
        if path.exists():
            return ClassArchive(path)
        is_second_run = not _create(path.with_suffix(".seen"))
        if is_second_run and _create(path.with_suffix(".tried")) and _java_can_write(runtime):
            return ClassArchive(path, is_writer=True)
    except (OSError, RuntimeError, WatcherdError):  # such as no home folder, or no Java
        pass
    return ClassArchive()


def _private_folder() -> Path:
    """Returns the archives' folder, cleared of old files.

    Java runs what is in an archive, so it raises if anybody else may write there.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = cache / "watcherd" / "classes"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022 or ":" in str(folder):
        raise PermissionError(folder)
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()
    return folder


def _identity(runtime: RuntimeConfig) -> str:
    """Returns a digest that changes with the driver's memory, or a new Java or pyspark."""
    java, jars = find_java().resolve(), spark_submit(runtime).parents[1] / "jars"
    stamps = [(str(path), path.stat().st_mtime_ns) for path in (java, jars)]
    return hashlib.sha256(repr((stamps, runtime.driver_memory)).encode()).hexdigest()[:16]


def _create(marker: Path) -> bool:
    """Creates a marker file. Of the processes that try, only one gets True."""
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        return True
    return False


def _java_can_write(runtime: RuntimeConfig) -> bool:
    """Says whether Java has its own base archive, which some builds and heap sizes lack."""
    probe = [str(find_java()), f"-Xmx{runtime.driver_memory or '1g'}", "-Xshare:on", "-version"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0
