"""Decides which files an edit may name: those that apps already name, and those in a folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from watcherd.config.file.templates import Templates
from watcherd.config.model import Config
from watcherd.config.problems import Fault, Where
from watcherd.config.sections.apps import AppConfig
from watcherd.config.sections.xdm_schema import fetched_file

_SECTIONS_OF_DATA = ("apps", "templates")


class ForeignFileError(ValueError):
    """A setting names a file that an edit may not make the daemon read."""


class AllowedFiles:
    """Judges the files that an edit names, without opening any."""

    def __init__(self, config: Config, data: dict[str, Any]) -> None:
        self._config, self._data = config, data

    def check(self, path: Path) -> None:
        """Refuses a local file. A model calls this as it meets a path, before it reads there."""
        if path in self._named_paths:
            return
        if not self._is_in_join_folder(path):
            raise ForeignFileError(self._advice)
        if not path.exists():
            raise ValueError(f"there is no file {path}.")

    def remote_faults(self, app: AppConfig) -> Iterator[Fault]:
        """Yields a fault for each file on a connection that no app or template names."""
        settings = [self._config.apps[name].model_dump() for name in self._config.apps]
        known = {file for one in (*settings, *self._templates) for _, file in _remote_files(one)}
        for where, file in _remote_files(app.model_dump()):
            if file not in known:
                yield where, "a file on a connection can be named only in the config file."

    @cached_property
    def _templates(self) -> list[dict[str, Any]]:
        return list(self._config.templates.values())

    @cached_property
    def _named_paths(self) -> set[Path]:
        """Collects the paths that the models meet in the saved apps and templates."""
        found: set[Path] = set()
        context = {"folder": self._config.path.parent, "check_path": found.add}
        templates, apps = Templates(self._data), self._data.get("apps") or {}
        resolved = (templates.resolve(("apps", name), own).plain() for name, own in apps.items())
        for settings in (*resolved, *self._templates):
            with suppress(ValidationError):  # a template is only part of an app
                AppConfig.model_validate(settings, context=context)
        targets = (one for app in self._config.apps.values() for one in app.publish.values())
        datasets = (one for target in targets for one in (target.dataset, target.profile_dataset))
        return found | {fetched_file(self._config.path.parent, one) for one in datasets if one}

    def _is_in_join_folder(self, path: Path) -> bool:
        folder = self._config.http.join_folder
        if folder is None or not path.is_relative_to(folder) or re.search(r"[\0*?\[]", str(path)):
            return False
        # A dataset may be a folder of files, any of which could be a link.
        real_folder, members = _real(folder), [path]
        if _real(path).is_relative_to(real_folder) and path.is_dir():
            members += path.rglob("*")
        return all(
            (real := _real(one)).is_relative_to(real_folder)
            and not (one != path and one.is_symlink() and one.is_dir())
            and not real.is_relative_to(_real(self._config.state_dir))
            and real not in self._private_files
            for one in members
        )

    @cached_property
    def _private_files(self) -> set[Path]:
        """Finds the config file, and what its other sections may name, such as a key file."""
        others = {key: one for key, one in self._data.items() if key not in _SECTIONS_OF_DATA}
        names = [text for _, text in texts_in(others)]
        for _, text in texts_in(self._data):
            names += re.findall(r"\$\{file:([^}]+)\}", text)
        folder = self._config.path.parent
        paths = (folder / os.path.expanduser(name) for name in names if "\0" not in name)  # noqa: PTH111
        return {_real(path) for path in (self._config.path, *paths) if os.path.isfile(path)}  # noqa: PTH113

    @property
    def _advice(self) -> str:
        if folder := self._config.http.join_folder:
            return f"name a data file in {folder}, or one that an app already uses."
        return (
            "name a file that an app already uses. For others, set http.join_folder in the config"
            " file, and put them there."
        )


def texts_in(value: Any, where: Where = ()) -> Iterator[tuple[Where, str]]:
    """Yields every text in some settings, keys too, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from texts_in(key, (*where, key))
            yield from texts_in(inner, (*where, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from texts_in(item, (*where, index))
    elif isinstance(value, str):
        yield where, value


def _remote_files(value: Any, where: Where = ()) -> Iterator[tuple[Where, tuple[str, str]]]:
    """Yields each connection and path that an app reads. A target's is written, and is left out."""
    if isinstance(value, dict) and where != ("publish",):
        for key in ("dataset", "path"):
            # A classification's `dataset` is an id at Adobe.
            if value.get("connection") and value.get(key) and where[:1] != ("classifications",):
                yield (*where, key), (str(value["connection"]), str(value[key]))
        for key, inner in value.items():
            yield from _remote_files(inner, (*where, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _remote_files(item, (*where, index))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
