"""Serves the endpoints of `api/` over HTTP."""

import asyncio
from functools import cache, partial
from typing import Any

from aiohttp import web
from pydantic_core import from_json

from watcherd.errors import UsageError
from watcherd.web.api import (
    actions,
    apps,
    audits,
    backfills,
    comparisons,
    dataflows,
    definitions,
    deploys,
    drafts,
    overview,
    periods,
    readiness,
    reports,
    runs,
    watchers,
)
from watcherd.web.api.endpoints import Endpoint
from watcherd.web.api.openapi import Schema, document
from watcherd.web.context import WORKSPACE, json_response, parse

LARGEST_EDIT = 8 * 2**20  # a body with a long mapping, and perhaps a mapping file in Base64
ENDPOINTS = [
    *(*overview.api, *watchers.api, *periods.api, *runs.api, *backfills.api, *readiness.api),
    *(*deploys.api, *apps.api, *audits.api, *reports.api, *dataflows.api, *actions.api),
    *(*definitions.api, *drafts.api, *comparisons.api),
]


async def _handle(endpoint: Endpoint, request: web.Request) -> web.Response:
    if "definition" in endpoint.arguments.model_fields:
        request = request.clone(client_max_size=LARGEST_EDIT)
    given = parse(endpoint.arguments, request, _object_in(await request.read()))
    return json_response(await endpoint.call(request.app[WORKSPACE], given))


def _object_in(body: bytes) -> dict[str, Any]:
    try:
        value = from_json(body.strip() or b"{}")
    except ValueError as error:
        raise UsageError(f"The body is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise UsageError("The body must be a JSON object.")
    return value


@cache
def _description() -> Schema:
    return document(ENDPOINTS)


async def _openapi(_: web.Request) -> web.Response:
    return json_response(await asyncio.to_thread(_description))


ROUTES = [
    web.get("/api/openapi.json", _openapi),
    *(web.route(one.method, one.path, partial(_handle, one)) for one in ENDPOINTS),
]
