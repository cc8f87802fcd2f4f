"""Decides which requests are allowed. A route needs the token unless it is listed here."""

import hmac
import time
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from watcherd.config.sections.http import HttpConfig
from watcherd.operations.overview.console import read_token
from watcherd.web.context import WORKSPACE

# These need no token and accept any host name, for monitors and schedulers.
OPEN_ROUTES = frozenset({"/health", "/status", "/metrics", "/ready/{app}/{date}"})
ENTRANCE_ROUTES = frozenset({"/sign-in", "/static"})
SIGNED_IN_SECONDS = 30 * 86400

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
    if route in OPEN_ROUTES:
        return await handler(request)
    http = request.app[WORKSPACE].config.http
    if not _is_our_host(request.host, http):
        raise web.HTTPForbidden(text="The console does not answer to this name. Set http.url.")
    if _is_cross_site(request, http):
        raise web.HTTPForbidden(text="Another site made this request, so it is refused.")
    if route not in ENTRANCE_ROUTES and not _has_token(request):
        raise web.HTTPUnauthorized(
            text="Send 'Authorization: Bearer TOKEN'. `watcherctl console --token` prints it."
        )
    return await handler(request)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = "no-cache" if route_of(request) == "/static" else "no-store"
    response.headers["Server"] = "watcherd"
    if "token" in request.query:
        response.headers["Referrer-Policy"] = "no-referrer"


def route_of(request: web.Request) -> str | None:
    resource = request.match_info.route.resource
    return resource.canonical if resource else None


def is_token(request: web.Request, given: str) -> bool:
    return _equal(given.strip(), read_token(request.app[WORKSPACE]))


def sign_in(request: web.Request, response: web.StreamResponse) -> None:
    """Sets the sign-in cookie. It is SameSite=Lax, so that a link in an email opens its page."""
    url = request.app[WORKSPACE].config.http.url
    response.set_cookie(
        _cookie_name(request),
        _cookie(request, str(int(time.time()) + SIGNED_IN_SECONDS)),
        max_age=SIGNED_IN_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=url.startswith("https:") and not _is_direct(request.host),
    )


def sign_out(request: web.Request, response: web.StreamResponse) -> None:
    response.del_cookie(_cookie_name(request))


def sign_in_path(**query: str) -> str:
    return f"/sign-in?{urlencode(query)}"


def _has_token(request: web.Request) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and is_token(request, given):
        return True
    cookie = request.cookies.get(_cookie_name(request), "")
    expiry = cookie.partition(".")[0]
    return _equal(cookie, _cookie(request, expiry)) and int(expiry) > time.time()


def _cookie(request: web.Request, expiry: str) -> str:
    """Builds the cookie's value: its expiry, signed with the token, which it does not reveal."""
    token = read_token(request.app[WORKSPACE])
    return f"{expiry}.{hmac.digest(_bytes(token), _bytes(expiry), 'sha256').hex()}"


def _cookie_name(request: web.Request) -> str:
    """Names the cookie after the port, since a browser shares a host's cookies among its ports."""
    return f"watcherd-{request.app[WORKSPACE].config.http.port}"


def _equal(one: str, other: str) -> bool:
    return hmac.compare_digest(_bytes(one), _bytes(other))


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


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
