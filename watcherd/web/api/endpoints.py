"""Turns typed functions into API endpoints.

Each takes the workspace and a model of its arguments, and its type hints give its OpenAPI
description.
"""

import asyncio
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Any, TypeVar, get_type_hints

from watcherd.config.file.loading import load_config
from watcherd.config.model import EditedConfig
from watcherd.operations.access.actions import recording_async
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments

F = TypeVar("F", bound=Callable[..., Any])

# The arguments that say what an action is about. No other is recorded, as it could hold anything.
_SUBJECT = ("watcher", "app", "name", "id", "period", "first", "last")
# The switches that make an action another thing, such as a run into development's tables.
_SWITCHES = ("dev", "rebuild", "reprocess", "force", "keep_late_hits")


@dataclass(frozen=True)
class Done:
    message: str
    runs: tuple[int, ...] = ()  # those that it queued


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    function: Callable[..., Any]
    is_action: bool = False  # it changes something, so each call is recorded

    @property
    def arguments(self) -> type[Arguments]:
        model: type[Arguments] = get_type_hints(self.function)["given"]
        return model

    @property
    def reply(self) -> Any:
        return get_type_hints(self.function)["return"]

    @property
    def in_path(self) -> list[str]:
        """Names the arguments that are part of the path."""
        return re.findall(r"{(\w+)}", self.path)

    async def call(self, workspace: Workspace, given: Arguments) -> Any:
        """Calls the function. An action is recorded, with its reply's `message` and `runs`."""
        if not self.is_action:
            return await self._call(workspace, given)
        name = self.function.__name__.removesuffix("_apps").replace("_", " ")
        async with recording_async(workspace, name, _subject(given)) as outcome:
            reply = await self._call(workspace, given)
            outcome.message = getattr(reply, "message", "")
            run_id = getattr(given, "id", None)
            outcome.runs = [run_id] if run_id else getattr(reply, "runs", ())
        return reply

    async def _call(self, workspace: Workspace, given: Arguments) -> Any:
        if inspect.iscoroutinefunction(self.function):
            return await self.function(workspace, given)
        return await asyncio.to_thread(self.function, workspace, given)


def _subject(given: Arguments) -> str:
    """Says what an action is about, like `web 2026-03-01 to 2026-03-07 (drop_and_replace)`."""
    about = {key: getattr(given, key, None) for key in _SUBJECT}
    if about["last"]:
        about["last"] = None if about["last"] == about["first"] else f"to {about['last']}"
    words = [", ".join(one) if isinstance(one, tuple) else one for one in about.values()]
    switches = (key for key in _SWITCHES if getattr(given, key, False))
    if terms := ", ".join(filter(None, (getattr(given, "mode", None), *switches))):
        words.append(f"({terms})")
    return " ".join(str(word) for word in words if word is not None)


_ENDPOINTS: dict[Callable[..., Any], Endpoint] = {}


class Api(list[Endpoint]):
    def get(self, path: str) -> Callable[[F], F]:
        return self._adder("GET", path, is_action=False)

    def post(self, path: str, *, is_action: bool = True) -> Callable[[F], F]:
        return self._adder("POST", path, is_action)

    def put(self, path: str) -> Callable[[F], F]:
        return self._adder("PUT", path, is_action=True)

    def _adder(self, method: str, path: str, is_action: bool) -> Callable[[F], F]:
        def add(function: F) -> F:
            _ENDPOINTS[function] = Endpoint(method, f"/api{path}", function, is_action)
            self.append(_ENDPOINTS[function])
            return function

        return add


def endpoint_of(function: Callable[..., Any]) -> Endpoint:
    return _ENDPOINTS[function]


@dataclass
class LocalWorkspace(Workspace):
    """Is the workspace of a command that calls endpoints itself, and has just read the config."""

    output: Callable[[bytes], object]  # takes what is too long to hold in a reply


async def edited(workspace: Workspace) -> Workspace:
    """Returns the workspace with the config file as it is now. The daemon's may be older."""
    if isinstance(workspace, LocalWorkspace):
        return workspace
    return Workspace(await asyncio.to_thread(_read_config, workspace.config.path), workspace.state)


_Stamp = tuple[int, int] | None
# By a config's path: what was last read there, and the stamps of the files that it came from.
_last_read: dict[Path, tuple[EditedConfig, dict[Path, _Stamp]]] = {}


def _read_config(path: Path) -> EditedConfig:
    """Reads the config again only if it has changed, or a file that it names, such as a schema."""
    if last := _last_read.get(path):
        config, stamps = last
        if all(_stamp(file) == stamp for file, stamp in stamps.items()):
            return config
    stamps = {path: _stamp(path)}
    config = load_config(path, lambda file: stamps.setdefault(file, _stamp(file)))
    _last_read[path] = config, stamps
    return config


def _stamp(path: Path) -> _Stamp:
    """Gives a file's time and size. A folder has none, since a store's changes with every run."""
    with suppress(OSError, ValueError):
        if S_ISREG((found := path.stat()).st_mode):
            return found.st_mtime_ns, found.st_size
    return None
