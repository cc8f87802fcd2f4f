"""Turns typed functions into API endpoints.

Each takes the workspace and a model of its arguments, and its type hints give its OpenAPI
description.
"""

import asyncio
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from watcherd.config.file.loading import load_config
from watcherd.config.model import EditedConfig
from watcherd.errors import ConfigError
from watcherd.operations.access.actions import recording_async
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments

F = TypeVar("F", bound=Callable[..., Any])

# The arguments that say what an action is about. No other is recorded, as it could hold anything.
_SUBJECT = ("watcher", "app", "name", "id", "period", "first", "last")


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
        about = {key: getattr(given, key, None) for key in _SUBJECT}
        if about["last"]:
            about["last"] = None if about["last"] == about["first"] else f"to {about['last']}"
        words = (", ".join(v) if isinstance(v, tuple) else v for v in about.values())
        subject = " ".join(str(word) for word in words if word is not None)
        async with recording_async(workspace, name, subject) as outcome:
            reply = await self._call(workspace, given)
            outcome.message = getattr(reply, "message", "")
            outcome.runs = [about["id"]] if about["id"] else getattr(reply, "runs", ())
        return reply

    async def _call(self, workspace: Workspace, given: Arguments) -> Any:
        if inspect.iscoroutinefunction(self.function):
            return await self.function(workspace, given)
        return await asyncio.to_thread(self.function, workspace, given)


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


def _read_config(path: Path) -> EditedConfig:
    try:
        found = path.stat()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    return _load_once(path, found.st_mtime_ns, found.st_size)


@lru_cache(maxsize=1)
def _load_once(path: Path, *version: int) -> EditedConfig:
    return load_config(path)
