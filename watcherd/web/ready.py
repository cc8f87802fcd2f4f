"""Answers `GET /ready/APP/DATE`, for schedulers. It needs no token."""

from datetime import date
from typing import cast, get_args

from aiohttp import web

from watcherd.errors import UsageError
from watcherd.operations.runs.readiness import Stage, daemons_readiness
from watcherd.web.api.arguments import NotFoundError
from watcherd.web.context import WORKSPACE, json_response


async def ready(request: web.Request) -> web.Response:
    workspace = request.app[WORKSPACE]
    app, until = request.match_info["app"], request.query.get("until", "built").lower()
    if app not in workspace.config.apps:
        raise NotFoundError("There is no such app.")
    if until not in get_args(Stage):
        raise UsageError(f"until is one of {', '.join(get_args(Stage))}.")
    try:
        day = date.fromisoformat(request.match_info["date"])
    except ValueError:
        raise UsageError("Write the date like 2026-03-01.") from None
    answer = await daemons_readiness(workspace, app, day, cast(Stage, until))
    return json_response(answer, 200 if answer.ready else 503)
