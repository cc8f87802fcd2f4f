"""Turns typed functions into API endpoints.

Each takes the workspace and a model of its arguments, and its type hints give its OpenAPI
description.
"""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

from aiohttp import web
from pydantic_core import from_json

from watcherd.errors import UsageError
from watcherd.operations.access.actions import recording_async
from watcherd.operations.workspace import Workspace
from watcherd.web.context import WORKSPACE, Arguments, json_response, parse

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

    async def handle(self, request: web.Request) -> web.Response:
        given = parse(self.arguments, request, _object_in(await request.read()))
        return json_response(await self.call(request.app[WORKSPACE], given))

    async def call(self, workspace: Workspace, given: Arguments) -> Any:
        """Calls the function. An action is recorded, with its reply's `message` and `runs`."""
        if not self.is_action:
            return await self._call(workspace, given)
        name = self.function.__name__.replace("_", " ")
        about = {key: getattr(given, key, None) for key in _SUBJECT}
        subject = " ".join(str(value) for value in about.values() if value is not None)
        async with recording_async(workspace, name, subject) as outcome:
            reply = await self._call(workspace, given)
            outcome.message = getattr(reply, "message", "")
            outcome.runs = [about["id"]] if about["id"] else getattr(reply, "runs", ())
        return reply

    async def _call(self, workspace: Workspace, given: Arguments) -> Any:
        if inspect.iscoroutinefunction(self.function):
            return await self.function(workspace, given)
        return await asyncio.to_thread(self.function, workspace, given)


class Api(list[Endpoint]):
    def get(self, path: str) -> Callable[[F], F]:
        return self._adder("GET", path, is_action=False)

    def post(self, path: str, *, is_action: bool = True) -> Callable[[F], F]:
        return self._adder("POST", path, is_action)

    def put(self, path: str) -> Callable[[F], F]:
        return self._adder("PUT", path, is_action=True)

    def _adder(self, method: str, path: str, is_action: bool) -> Callable[[F], F]:
        def add(function: F) -> F:
            self.append(Endpoint(method, f"/api{path}", function, is_action))
            return function

        return add


def _object_in(body: bytes) -> dict[str, Any]:
    try:
        value = from_json(body.strip() or b"{}")
    except ValueError as error:
        raise UsageError(f"The body is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise UsageError("The body must be a JSON object.")
    return value
