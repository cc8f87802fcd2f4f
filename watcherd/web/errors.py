"""Turns a refusal or a failure into JSON for programs, and into a page for people."""

from aiohttp import web
from aiohttp.typedefs import Handler

from watcherd.errors import ForbiddenError, UsageError, WatcherdError
from watcherd.operations.access.callers import caller
from watcherd.operations.editing.refusals import RefusedEditError
from watcherd.runs.spark.tools import BusyError
from watcherd.state.database import StateError
from watcherd.web import access
from watcherd.web.api.arguments import NotFoundError
from watcherd.web.context import json_response
from watcherd.web.rendering import page

_CODES = (
    (ForbiddenError, 403),
    (NotFoundError, 404),
    (UsageError, 400),
    (BusyError, 429),
    (StateError, 503),
)
_TEXTS = {
    404: "There is nothing at this address.",
    405: "This address takes another method.",
    413: "The request is too large.",
}


@web.middleware
async def explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RefusedEditError as error:
        details = {"error": str(error), "faults": error.faults, "diff": error.diff}
        return json_response(details, code_of(error))
    except WatcherdError as error:
        code, text = code_of(error), str(error)
    except web.HTTPClientError as error:
        code, text = error.status, _TEXTS.get(error.status) or error.text or error.reason
    response = await _answer(request, code, text)
    if code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def code_of(error: WatcherdError) -> int:
    return next((code for kind, code in _CODES if isinstance(error, kind)), 409)


async def _answer(request: web.Request, code: int, text: str) -> web.Response:
    is_for_program = (
        request.path.startswith("/api/") or access.route_of(request) in access.OPEN_ROUTES
    )
    is_foreign = code == 403 and not caller().name  # another host or site gets none of our pages
    if is_for_program or is_foreign or "text/html" not in request.headers.get("Accept", ""):
        return json_response({"error": text}, code)
    if code == 401:
        return await page(request, "sign_in", code, next=request.raw_path, has_failed=False)
    return await page(request, "fault", code, text=text, is_missing=code == 404)
