"""Serves the list of actions."""

import asyncio

from aiohttp import web

from watcherd.web.api import actions as api
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

routes = web.RouteTableDef()


@routes.get("/actions")
async def index(request: web.Request) -> web.Response:
    given = parse(api.Filters, request)
    actions = await asyncio.to_thread(api.list_actions, request.app[WORKSPACE], given)
    return await page(request, "actions", given=given, actions=actions)
