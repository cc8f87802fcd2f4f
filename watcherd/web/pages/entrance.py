"""Serves the pages that sign a user in and out."""

import re
from urllib.parse import parse_qsl

from aiohttp import web

from watcherd.web import access
from watcherd.web.rendering import page

routes = web.RouteTableDef()

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@routes.get("/sign-in")
async def follow_link(request: web.Request) -> web.Response:
    if "token" in request.query:  # for a client that runs no scripts, and older links
        return await _exchange(request, request.query["token"], "/")
    has_failed, to = "failed" in request.query, request.query.get("next", "/")
    return await page(
        request, "sign_in", 401 if has_failed else 200, next=to, has_failed=has_failed
    )


@routes.post("/sign-in")
async def submit_form(request: web.Request) -> web.Response:
    """Signs in with what was typed in the form: the token, or the whole sign-in link."""
    form = dict(parse_qsl((await request.read()).decode(errors="replace")))
    token = form.get("token", "").rpartition("token=")[2]
    return await _exchange(request, token, form.get("next", "/"))


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    response = _redirect("/sign-in")
    await access.sign_out(request, response)
    return response


async def _exchange(request: web.Request, token: str, to: str) -> web.Response:
    """Trades a token for a cookie. It always redirects, so no page has a token in its address."""
    to = to if _OWN_PATH.fullmatch(to) else "/"
    response = _redirect(to)
    if await access.sign_in(request, token, response):
        return response
    return _redirect(access.sign_in_path(failed="1", next=to))


def _redirect(path: str) -> web.Response:
    return web.Response(status=303, headers={"Location": path})
