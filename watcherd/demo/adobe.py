"""Serves a stand-in for Adobe's API on loopback.

It answers from the shop's own totals, never from a table.
"""

import asyncio
import json
import secrets
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread
from typing import Any

from aiohttp import web

from watcherd.demo.adobe_reports import Books, report

CLIENT_ID, CLIENT_SECRET, COMPANY = "demo-client", "demo-secret", "madeup0"
_NAMES = {
    "variables/evar1": "Customer ID",
    "variables/evar2": "Campaign Code",
    "variables/evar2.1": "Campaign Channel",
    "variables/evar3": "Search Term",
    "variables/evar4": "Custom Conversion 4",
    "variables/evar7": "Colour",
    "variables/prop1": "Path",
    "variables/prop2": "Search Term",
    "variables/page": "Page",
    "metrics/event1": "Sign-ups",
    "metrics/event3": "Shipping",
    "metrics/event5": "Discount",
    "metrics/event450": "Reviews",
    "metrics/revenue": "Revenue",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


@dataclass(frozen=True)
class Exchange:
    path: str
    request: Any
    status: int
    reply: Any


class StandIn:
    def __init__(self, books: Books, port: int = 0) -> None:
        self.books = books
        self.names = dict(_NAMES)
        self.companies = [COMPANY]
        self.tokens: set[str] = set()  # those that are valid
        # Faults for the next calls: a status, or "cut".
        self.mishaps: deque[int | str | None] = deque()
        self.exchanges: list[Exchange] = []
        self._calls: deque[float] = deque(maxlen=12)
        self._socket = socket.create_server(("127.0.0.1", port))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    @property
    def connection(self) -> dict[str, str]:
        """Gives the entry under `connections` by which a config reaches this stand-in."""
        return {
            "type": "adobe_api",
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "token_url": f"{self.url}/ims/token/v3",
            "api_url": self.url,
        }

    @contextmanager
    def serving(self) -> Iterator["StandIn"]:
        app = web.Application(middlewares=[self._gateway])
        app.router.add_post("/ims/token/v3", self._token)
        app.router.add_get("/discovery/me", self._discovery)
        app.router.add_post(f"/api/{COMPANY}/reports", self._report)
        app.router.add_get(f"/api/{COMPANY}/{{kind:dimensions|metrics}}", self._variables)
        app.router.add_get(f"/api/{COMPANY}/reportsuites/collections/suites/{{rsid}}", self._suite)
        loop, runner = asyncio.new_event_loop(), web.AppRunner(app, access_log=None)
        thread = Thread(target=loop.run_forever, daemon=True)
        thread.start()
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, self._socket).start(), loop).result()
        try:
            yield self
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    @web.middleware
    async def _gateway(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_call = request.path != "/ims/token/v3"
        mishap = self.mishaps.popleft() if is_call and self.mishaps else None
        reply = (is_call and self._refusal(request, mishap)) or await handler(request)
        assert isinstance(reply, web.Response) and reply.text
        asked = await request.json() if is_call and request.body_exists else dict(request.query)
        self.exchanges.append(Exchange(request.path, asked, reply.status, json.loads(reply.text)))
        if mishap != "cut":
            return reply
        cut = web.StreamResponse(headers={"Content-Length": str(len(reply.text))})
        cut.force_close()
        await cut.prepare(request)
        await cut.write(reply.text[: len(reply.text) // 2].encode())
        return cut

    def _refusal(self, request: web.Request, mishap: int | str | None) -> web.Response | None:
        now = time.monotonic()
        if request.headers.get("x-api-key") != CLIENT_ID:
            return _gateway_error(403, "403003", "Api Key is invalid")
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return _gateway_error(401, "401013", "Oauth token is not valid")
        if mishap == 429 or (len(self._calls) == self._calls.maxlen and now - self._calls[0] < 6):
            return _gateway_error(429, "429050", "Too many requests")
        self._calls.append(now)
        return _service_error(mishap, "planted_fault") if isinstance(mishap, int) else None

    async def _token(self, request: web.Request) -> web.Response:
        form = await request.post()
        given = [form.get(key) for key in ("grant_type", "client_id", "client_secret")]
        if given != ["client_credentials", CLIENT_ID, CLIENT_SECRET] or not form.get("scope"):
            return web.json_response({"error": "invalid_client"}, status=400)
        self.tokens.add(token := secrets.token_hex())
        return web.json_response(
            {"access_token": token, "token_type": "bearer", "expires_in": 86399}
        )

    async def _discovery(self, _: web.Request) -> web.Response:
        companies = [{"globalCompanyId": one, "companyName": "Made Up"} for one in self.companies]
        return web.json_response({"imsOrgs": [{"imsOrgId": "0@AdobeOrg", "companies": companies}]})

    async def _suite(self, request: web.Request) -> web.Response:
        shop = self.books.shop
        if request.match_info["rsid"] != shop.suite:
            return _service_error(404, "resource_not_found")
        known = {"name": "Made-up shop", "currency": "USD", "timezoneZoneinfo": shop.timezone}
        wanted = known.keys() & request.query.get("expansion", "").split(",")
        return web.json_response({"rsid": shop.suite} | {key: known[key] for key in wanted})

    async def _variables(self, request: web.Request) -> web.Response:
        if request.query.get("rsid") != self.books.shop.suite:
            return _service_error(401, "insufficient_access")
        is_metric = request.match_info["kind"] == "metrics"
        return web.json_response(
            [
                {"id": key, "name": name, "title": name, "type": "int" if is_metric else "string"}
                for key, name in self.names.items()
                if key.startswith("metrics/") == is_metric
            ]
        )

    async def _report(self, request: web.Request) -> web.Response:
        try:
            reply = report(self.books, await request.json())
        except (KeyError, ValueError):
            return _service_error(400, "invalid_request")
        except TimeoutError:
            return _gateway_error(504, "504000", "Gateway timeout")
        return web.json_response(reply, status=206 if "columnErrors" in reply["columns"] else 200)


def _gateway_error(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"error_code": code, "message": message}, status=status)


def _service_error(status: int, code: str) -> web.Response:
    error = {"errorCode": code, "errorDescription": code.replace("_", " "), "errorId": "0"}
    return web.json_response(error, status=status)
