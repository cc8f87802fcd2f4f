"""Reads an app, a watcher or a job as the config file has it, in a form that JSON can carry."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from watcherd.config.file.editing import Draft, is_read_only
from watcherd.config.file.loading import read_config_file
from watcherd.config.file.splicing import counterparts, is_same
from watcherd.config.file.templates import Templates, Written, entries
from watcherd.config.model import EditedConfig
from watcherd.config.problems import Fault
from watcherd.operations.editing.refusals import SettingFault

Kind = Literal["app", "watcher", "job"]
Settings = dict[str, Any]

_LARGEST_EXACT = 2**53  # a browser rounds any larger number


@dataclass(frozen=True)
class Lock:
    """Says why a definition cannot be saved, and what to do instead."""

    cause: Literal["auto", "read_only", "script"]
    text: str


@dataclass(frozen=True)
class Definition:
    definition: Settings  # as it is written
    key: str  # changes with it, and with what it inherits
    inherited: Settings  # its templates, merged
    resolved: Settings  # both together
    locked: Lock | None


@dataclass(frozen=True)
class Entry:
    """Holds one app, watcher or job of a config file, as it is or as it is proposed."""

    file: Draft
    kind: Kind
    name: str
    own: Any  # None if the file does not have it

    @classmethod
    def read(cls, path: Path, kind: Kind, name: str) -> "Entry":
        file = _parsed(path, read_config_file(path))
        return cls(file, kind, name, file.value((f"{kind}s", name)))

    @property
    def keys(self) -> tuple[str, str]:
        return f"{self.kind}s", self.name

    @cached_property
    def inherited(self) -> Settings:
        if self.kind != "app":
            return {}
        return dict(Templates(self.file.data).inherited(self.keys, self.own).plain())

    @cached_property
    def resolved(self) -> Written:
        if self.kind != "app":
            return Written.at(self.keys, self.own or {})
        return Templates(self.file.data).resolve(self.keys, self.own)

    @property
    def key(self) -> str | None:
        """Digests the entry alone, so that an edit of another one is no conflict."""
        text = json.dumps([as_json(_shown(self.own)), as_json(self.inherited)], sort_keys=True)
        return None if self.own is None else sha256(text.encode()).hexdigest()[:20]

    def redefined(self, definition: Settings) -> "Entry":
        return Entry(self.file, self.kind, self.name, _from_json(definition, self.own))

    def pointed(self, faults: Iterable[Fault]) -> list[SettingFault]:
        """Gives each fault of the resolved config its path in this entry's own settings."""
        pointed = []
        for where, message in faults:
            # A top-level setting is mended in the entry, even if it is inherited or left out now.
            if where[:2] == self.keys and len(where) > 3:
                where = self.resolved.origin(where[2:])
            if where[:2] != self.keys:
                pointed.append(SettingFault((), f"{'.'.join(map(str, where))}: {message}"))
            elif message.endswith("' is required."):
                pointed.append(SettingFault((*where[2:], message.split("'")[1]), message))
            else:
                pointed.append(SettingFault(where[2:], message))
        return pointed


def read_definition(path: Path, kind: Kind, name: str) -> Definition | None:
    """Returns the entry as the file has it now, or None if it has none of that name."""
    entry = Entry.read(path, kind, name)
    config = entry.file.config()
    if entry.key is None:
        return None
    own, resolved = as_json(_shown(entry.own)), as_json(_shown(entry.resolved.plain()))
    return Definition(own, entry.key, as_json(entry.inherited), resolved, lock_of(config, entry))


def list_templates(path: Path) -> dict[str, Settings]:
    """Gives what each template holds, with all that it inherits."""
    file = _parsed(path, read_config_file(path))
    file.config()  # only a valid file is known to have no secret there
    templates = Templates(file.data)
    return {
        name: as_json(templates.inherited((), {"extends": name}).plain())
        for name in map(str, entries(file.data, "templates"))
    }


def lock_of(config: EditedConfig, entry: Entry) -> Lock | None:
    path, name = config.path, entry.name
    if entry.kind == "job" and name in config.jobs and config.jobs[name].script:
        return Lock("script", f"'{name}' runs a script, so it is changed only in {path}.")
    if entry.kind == "app" and name in config.apps and config.apps[name].deploy == "auto":
        return Lock(
            "auto",
            f"'{name}' has `deploy: auto`, so it lives in git. Apply the diff there:"
            f" patch {path.name} < change.diff",
        )
    return read_only_lock(path) if is_read_only(path) else None


def read_only_lock(path: Path) -> Lock:
    return Lock(
        "read_only",
        f"The daemon may not write {path}. Apply the diff: patch {path} < change.diff."
        " To allow editing, let the daemon's user own and write the file and its folder. Under"
        f" systemd, also add ReadWritePaths={path.resolve().parent} with: systemctl edit watcherd",
    )


def as_json(value: Any) -> Any:
    """Converts YAML's data to JSON's. What JSON would distort, such as a date, becomes text."""
    if isinstance(value, dict):
        return {str(key): as_json(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(as_json, value))
    if isinstance(value, int | float) and not abs(value) < _LARGEST_EXACT:
        return str(value)
    return str(value) if isinstance(value, date | bytes | set) else value


def _from_json(value: Any, written: Any) -> Any:
    """Undoes `as_json` for all that has not changed, so that its text is left alone."""
    if is_same(value, as_json(written)):
        return written
    if isinstance(value, dict):
        old = written if isinstance(written, dict) else {}
        keys = {str(key): key for key in old}
        names = (keys.get(key, _as_key(key)) for key in value)
        return {
            n: _from_json(one, old.get(n)) for n, one in zip(names, value.values(), strict=True)
        }
    if isinstance(value, list):
        items = written if isinstance(written, list) else []
        matches = zip(value, counterparts(as_json(items), value), strict=True)
        return [_from_json(item, None if at is None else items[at]) for item, at in matches]
    return value


def _as_key(key: str) -> str | int:
    is_number = key.isascii() and key.isdigit() and len(key) < 10 and str(int(key)) == key
    return int(key) if is_number else key


def _shown(settings: Any) -> Any:
    """Leaves out a script's arguments, which may hold a password."""
    if isinstance(settings, dict) and isinstance(script := settings.get("script"), dict):
        return settings | {"script": {"path": script.get("path")}}
    return settings


@lru_cache(maxsize=1)
def _parsed(path: Path, content: bytes) -> Draft:
    return Draft(path, content.decode("utf-8-sig"), content)
