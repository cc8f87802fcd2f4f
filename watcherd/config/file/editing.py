"""Changes one setting in the config file, and leaves the rest as its owner wrote it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_IMODE
from tempfile import NamedTemporaryFile
from typing import Any

from ruamel.yaml.error import YAMLError

from watcherd.config.file.loading import parse_config
from watcherd.config.file.splicing import splice
from watcherd.config.model import Config
from watcherd.config.yaml_text import yaml_reader
from watcherd.errors import WatcherdError

_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class Draft:
    """Holds the config file's text, with edits that are not saved yet."""

    path: Path
    text: str
    saved: bytes

    @classmethod
    def of(cls, path: Path) -> "Draft":
        saved = path.read_bytes()
        return cls(path, saved.decode("utf-8-sig"), saved)

    def config(self) -> Config:
        return parse_config(self.text, self.path)

    def value(self, keys: Sequence[str]) -> Any:
        """Returns the setting at those keys as it is written, or None if it is absent."""
        data = _load(self.text)
        for key in keys:
            data = _section(data).get(key)
        return data

    def with_value(self, keys: Sequence[str], value: Any) -> "Draft":
        old = _load(self.text)
        new = _with_value(old, keys, value)
        text = splice(self.text, old, new)
        with suppress(YAMLError):
            if _load(text) == new:
                return Draft(self.path, text, self.saved)
        raise WatcherdError(
            f"{self.path}: {'.'.join(keys)} cannot be changed alone. If it is shared through a "
            "YAML anchor (&name, *name), write it out in full. Nothing was changed."
        )

    def save(self) -> None:
        """Replaces the file in one step. A link to it stays a link."""
        real_path = self.path.resolve()
        if real_path.read_bytes() != self.saved:
            raise WatcherdError(f"{self.path} was edited meanwhile, so it is left so. Try again.")
        mark = _BYTE_ORDER_MARK if self.saved.startswith(_BYTE_ORDER_MARK.encode()) else ""
        try:
            _replace(real_path, (mark + self.text).encode())
        except OSError as error:
            raise WatcherdError(
                f"Cannot replace {real_path}: {error.strerror}. Run this as the file's owner, "
                "with the right to write in its folder."
            ) from None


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


def _load(text: str) -> Any:
    return yaml_reader().load(text)


def _section(data: Any) -> dict[str, Any]:
    return data if isinstance(data, dict) else {}


def _with_value(data: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    section = _section(data)
    return {**section, keys[0]: _with_value(section.get(keys[0]), keys[1:], value)}
