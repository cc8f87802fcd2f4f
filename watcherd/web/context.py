"""Holds what handlers share: the workspace, and the parsing of requests."""

from collections.abc import Callable, Mapping
from typing import Any, get_origin

from aiohttp import web
from pydantic_core import to_json

from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import A, refuse_unknown_names, validated
from watcherd.web.readers import reply_for_caller

HealthCheck = Callable[[], str | None]  # says what is wrong, if anything is
WORKSPACE = web.AppKey("workspace", Workspace)
HEALTH = web.AppKey[HealthCheck]("health")


def parse(model: type[A], request: web.Request, body: Mapping[str, Any] | None = None) -> A:
    """Validates a request's path, query and body as one model.

    An empty value means the default, since a form sends its blank fields too. A tuple takes
    every value of a parameter that is repeated.
    """
    path = request.match_info
    refuse_unknown_names(request.app[WORKSPACE].config, path)
    lists = {
        name: [value for value in request.query.getall(name) if value]
        for name, field in model.model_fields.items()
        if name in request.query and get_origin(field.annotation) is tuple
    }
    merged = {**request.query, **lists, **(body or {})}
    given = {key: value for key, value in merged.items() if value != ""}
    # Mail filters add parameters to links.
    if body is None and not request.path.startswith("/api/"):
        fields = {field.alias or name for name, field in model.model_fields.items()}
        given = {key: value for key, value in given.items() if key in fields}
    return validated(model, {**given, **path})


def json_response(value: object, code: int = 200) -> web.Response:
    body = to_json(reply_for_caller(value))
    return web.Response(body=body, status=code, content_type="application/json")
