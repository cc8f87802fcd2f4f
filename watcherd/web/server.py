"""Builds and runs the HTTP server, and answers `/health`, `/status` and `/metrics`."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST

from watcherd.errors import WatcherdError
from watcherd.operations.overview.status import status
from watcherd.operations.workspace import Workspace
from watcherd.runs.spark.tools import LIMITS, Limits
from watcherd.web import access, api_routes, errors, pages, ready
from watcherd.web.context import HEALTH, WORKSPACE, HealthCheck, json_response
from watcherd.web.key_matches import KEY_MATCHES, KeyMatches
from watcherd.web.metrics import render_metrics


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keeps malformed requests out of the log: their errors quote them, perhaps with the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


log = logging.getLogger(__name__)
log.addFilter(_is_our_fault)


LARGEST_BODY = 256 * 1024
PREVIEWS_AT_ONCE = 2
SLOTS = web.AppKey("slots", asyncio.Semaphore)


def build_app(workspace: Workspace, health: HealthCheck) -> web.Application:
    app = web.Application(
        middlewares=[errors.explain, access.guard, _limit_previews], client_max_size=LARGEST_BODY
    )
    app[WORKSPACE], app[HEALTH] = workspace, health
    app[SLOTS] = asyncio.Semaphore(PREVIEWS_AT_ONCE)
    app[KEY_MATCHES] = KeyMatches()
    app.on_response_prepare.append(access.add_headers)
    app.add_routes(
        [
            web.get("/health", _health),
            web.get("/status", _status),
            web.get("/metrics", _metrics),
            web.get("/ready/{app}/{date}", ready.ready),
            web.static("/static", Path(__file__).parent / "static"),
            *pages.ROUTES,
            *api_routes.ROUTES,
        ]
    )
    return app


@asynccontextmanager
async def serving(workspace: Workspace, health: HealthCheck) -> AsyncIterator[None]:
    http = workspace.config.http
    runner = web.AppRunner(
        build_app(workspace, health), access_log=None, logger=log, shutdown_timeout=2
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, http.port).start()
        except OSError as error:
            raise WatcherdError(
                f"Cannot listen on {http.listen}: {error.strerror}. Change http.listen."
            ) from None
        yield
    finally:
        await runner.cleanup()


@web.middleware
async def _limit_previews(request: web.Request, handler: Handler) -> web.StreamResponse:
    http = request.app[WORKSPACE].config.http
    LIMITS.set(Limits(http.preview_timeout, http.preview_memory_mb, request.app[SLOTS]))
    return await handler(request)


async def _health(request: web.Request) -> web.Response:
    if fault := request.app[HEALTH]():
        return json_response({"status": "failing", "cause": fault}, 503)
    return json_response({"status": "ok"})


async def _status(request: web.Request) -> web.Response:
    return json_response(await asyncio.to_thread(status, request.app[WORKSPACE]))


async def _metrics(request: web.Request) -> web.Response:
    is_healthy = request.app[HEALTH]() is None
    body = await asyncio.to_thread(render_metrics, request.app[WORKSPACE], is_healthy)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
