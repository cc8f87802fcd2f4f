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
from watcherd.web.context import WORKSPACE, Arguments, json_response, parse

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Done:
    message: str
    runs: tuple[int, ...] = ()  # those that it queued


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    function: Callable[..., Any]

    @property
    def arguments(self) -> type[Arguments]:
        model: type[Arguments] = get_type_hints(self.function)["given"]
        return model

    @property
    def reply(self) -> Any:
        return get_type_hints(self.function)["return"]

    async def handle(self, request: web.Request) -> web.Response:
        workspace = request.app[WORKSPACE]
        given = parse(self.arguments, request, _object_in(await request.read()))
        if inspect.iscoroutinefunction(self.function):
            return json_response(await self.function(workspace, given))
        return json_response(await asyncio.to_thread(self.function, workspace, given))


class Api(list[Endpoint]):
    def get(self, path: str) -> Callable[[F], F]:
        return self._adder("GET", path)

    def post(self, path: str) -> Callable[[F], F]:
        return self._adder("POST", path)

    def _adder(self, method: str, path: str) -> Callable[[F], F]:
        def add(function: F) -> F:
            self.append(Endpoint(method, f"/api{path}", function))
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
