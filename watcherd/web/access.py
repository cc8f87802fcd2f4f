"""Decides which requests are allowed. A route needs the role `full` unless it is listed.

Those that need no token are listed here, and those for the role `read` in `readers.py`.
"""

import asyncio
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from watcherd.config.sections.http import HttpConfig
from watcherd.errors import ForbiddenError
from watcherd.operations.access import tokens
from watcherd.operations.access.callers import CALLER, Caller
from watcherd.web import readers
from watcherd.web.context import WORKSPACE

# These need no token and accept any host name, for monitors and schedulers.
OPEN_ROUTES = frozenset({"/health", "/status", "/metrics", "/ready/{app}/{date}"})
ENTRANCE_ROUTES = frozenset({"/sign-in", "/static"})

_NOBODY = Caller("", "read", "api")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    route = route_of(request)
    CALLER.set(_NOBODY)
    if route in OPEN_ROUTES:
        return await handler(request)
    http = request.app[WORKSPACE].config.http
    if not _is_our_host(request.host, http):
        raise web.HTTPForbidden(text="The console does not answer to this name. Set http.url.")
    if _is_cross_site(request, http):
        raise web.HTTPForbidden(text="Another site made this request, so it is refused.")
    if route in ENTRANCE_ROUTES:
        return await handler(request)
    if not (who := await asyncio.to_thread(_identify, request)):
        raise web.HTTPUnauthorized(
            text="Send 'Authorization: Bearer TOKEN', with a token that has not been revoked."
            " `watcherctl token create` makes one."
        )
    CALLER.set(who)
    # Without a route, the answer is 404 or 405.
    if route and not who.is_full and not _is_for_readers(request.method, route):
        raise ForbiddenError(f"This needs the role full, and the token '{who.name}' has read.")
    return await handler(request)


def _is_for_readers(method: str, route: str) -> bool:
    return route in readers.ROUTES if method in ("GET", "HEAD") else route == "/sign-out"


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    is_static = route_of(request) in ("/static", "/ace/{file}")
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = "no-cache" if is_static else "no-store"
    response.headers["Server"] = "watcherd"
    if "token" in request.query:
        response.headers["Referrer-Policy"] = "no-referrer"


def route_of(request: web.Request) -> str | None:
    resource = request.match_info.route.resource
    return resource.canonical if resource else None


async def sign_in(request: web.Request, token: str, response: web.StreamResponse) -> bool:
    """Sets the sign-in cookie, if the token is valid.

    It is SameSite=Lax, so that a link in an email opens its page.
    """
    workspace = request.app[WORKSPACE]
    if not (secret := await asyncio.to_thread(tokens.sign_in, workspace, token)):
        return False
    if earlier := _cookie(request):
        await asyncio.to_thread(tokens.sign_out, workspace, earlier)
    response.set_cookie(
        _cookie_name(request),
        secret,
        max_age=int(tokens.SIGNED_IN.total_seconds()),
        httponly=True,
        samesite="Lax",
        secure=workspace.config.http.url.startswith("https:") and not _is_direct(request.host),
    )
    return True


async def sign_out(request: web.Request, response: web.StreamResponse) -> None:
    await asyncio.to_thread(tokens.sign_out, request.app[WORKSPACE], _cookie(request))
    response.del_cookie(_cookie_name(request))


def sign_in_path(**query: str) -> str:
    return f"/sign-in?{urlencode(query)}"


def _identify(request: web.Request) -> Caller | None:
    """Finds who is asking. A proxy may add a header of its own, so the cookie counts after it."""
    workspace = request.app[WORKSPACE]
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (who := tokens.holder_of(workspace, token)):
        return who
    return tokens.signed_in(workspace, secret) if (secret := _cookie(request)) else None


def _cookie(request: web.Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def _cookie_name(request: web.Request) -> str:
    """Names the cookie after the port, since a browser shares a host's cookies among its ports."""
    return f"watcherd-{request.app[WORKSPACE].config.http.port}"


def _is_our_host(host: str, http: HttpConfig) -> bool:
    ours = (http.host.lower(), urlsplit(http.url).hostname)
    return _is_direct(host) or _name_in(host) in ours


def _is_direct(host: str) -> bool:
    """Says whether a host is localhost or an IP address, which no other site's DNS can rebind."""
    try:
        return _name_in(host) == "localhost" or bool(ip_address(_name_in(host)))
    except ValueError:
        return False


def _name_in(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower()


def _is_cross_site(request: web.Request, http: HttpConfig) -> bool:
    """Says whether another site made the request, other than by a link to a page.

    Another port of this host counts as another site.
    """
    headers = request.headers
    if headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        return not (request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document")
    # Over plain HTTP to another machine, browsers send Origin but no Sec-Fetch headers.
    origin = headers.get("Origin")
    return origin is not None and origin not in (http.url, f"http://{request.host}")
