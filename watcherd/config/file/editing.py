"""Changes one setting in the config file, and leaves the rest as its owner wrote it."""

import errno
import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from stat import S_IMODE
from tempfile import NamedTemporaryFile
from typing import Any

from ruamel.yaml.nodes import Node

from watcherd.config.file.loading import MAX_BYTES, parse_config, read_config_file
from watcherd.config.file.splicing import SharedError, is_same, splice
from watcherd.config.model import EditedConfig
from watcherd.config.yaml_text import parse_yaml, yaml_reader
from watcherd.errors import ConfigError, WatcherdError

_BYTE_ORDER_MARK = "\ufeff"
_NOT_PERMITTED = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)  # EBUSY: mounted alone


class ReadOnlyError(WatcherdError):
    """The config file cannot be replaced by this user."""


class SharedValueError(WatcherdError):
    """A setting cannot be changed without changing another, through a YAML anchor."""


@dataclass(frozen=True)
class Draft:
    """Holds the config file's text, with edits that are not saved yet."""

    path: Path
    text: str
    saved: bytes

    @classmethod
    def of(cls, path: Path) -> "Draft":
        saved = read_config_file(path)
        return cls(path, saved.decode("utf-8-sig"), saved)

    @cached_property
    def data(self) -> dict[str, Any]:
        """Gives the file's settings as they are written. They must not be changed in place."""
        data: dict[str, Any] = parse_yaml(self.text, self.path)
        return data

    @cached_property
    def root(self) -> Node:
        root: Node = yaml_reader().compose(self.text)
        return root

    @property
    def mark(self) -> str:
        """Gives the byte order mark that the file starts with, if it has one."""
        return _BYTE_ORDER_MARK if self.saved.startswith(_BYTE_ORDER_MARK.encode()) else ""

    def config(self) -> EditedConfig:
        return parse_config(self.text, self.path, self.data)

    def value(self, keys: Sequence[str]) -> Any:
        """Returns the setting at those keys as it is written, or None if it is absent."""
        data: Any = self.data
        for key in keys:
            data = _section(data).get(_as_written(key, data))
        return data

    def data_with(self, keys: Sequence[str], value: Any) -> dict[str, Any]:
        return dict(_with_value(self.data, keys, value))

    def with_value(self, keys: Sequence[str], value: Any) -> "Draft":
        new = self.data_with(keys, value)
        with suppress(SharedError, ConfigError):
            draft = Draft(self.path, splice(self.text, self.root, self.data, new), self.saved)
            if is_same(draft.data, new):
                return draft
        raise SharedValueError(
            f"{self.path}: {'.'.join(keys)} cannot be changed alone. If it is shared through a "
            "YAML anchor (&name, *name), write it out in full, or share it through `templates`."
            " Nothing was changed."
        )

    def save(self) -> None:
        """Replaces the file in one step, unless it has changed. A link to it stays a link."""
        real_path = self.path.resolve()
        if len(content := (self.mark + self.text).encode()) > MAX_BYTES:
            raise ConfigError(f"{self.path} would grow past {MAX_BYTES:,} bytes, so it is left so.")
        try:
            with _locked(real_path.parent):
                if real_path.read_bytes() != self.saved:
                    raise WatcherdError(
                        f"{self.path} was edited meanwhile, so it is left so. Try again."
                    )
                _replace(real_path, content)
        except OSError as error:
            kind = ReadOnlyError if error.errno in _NOT_PERMITTED else WatcherdError
            raise kind(
                f"Cannot replace {real_path}: {error.strerror}. Run this as the file's owner, "
                "with the right to write in its folder."
            ) from None


def is_read_only(path: Path) -> bool:
    """Says whether this process cannot, or should not, replace the file.

    Root could replace a file that has no write permission, but its owner meant it to stay.
    """
    real_path = path.resolve()
    status = real_path.stat()
    return not (
        all(one.stat().st_mode & 0o222 for one in (real_path, real_path.parent))
        and all(os.access(one, os.W_OK) for one in (real_path, real_path.parent))
        and os.geteuid() in (0, status.st_uid)  # only they can keep its owner
    )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Makes other savers wait. The lock is on the folder, since the file itself is replaced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _replace(real_path: Path, content: bytes) -> None:
    status = real_path.stat()
    with NamedTemporaryFile(
        dir=real_path.parent, prefix=f".{real_path.name}.", delete=False
    ) as file:
        temporary = Path(file.name)
        try:
            file.write(content)
            file.flush()
            os.fchown(file.fileno(), status.st_uid, status.st_gid)  # the daemon must still read it
            os.fchmod(file.fileno(), S_IMODE(status.st_mode))
            os.fsync(file.fileno())
            temporary.replace(real_path)
        finally:
            temporary.unlink(missing_ok=True)


def _section(data: Any) -> dict[Any, Any]:
    return data if isinstance(data, dict) else {}


def _as_written(key: str, data: Any) -> Any:
    """Finds a key that YAML has read as a number, such as the name of an app `2026`."""
    return next((one for one in _section(data) if str(one) == key), key)


def _with_value(data: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    section, key = _section(data), _as_written(keys[0], data)
    return {**section, key: _with_value(section.get(key), keys[1:], value)}
