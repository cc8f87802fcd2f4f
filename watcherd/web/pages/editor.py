"""Serves the page that edits an app, and the Ace editor."""

import asyncio
from importlib.util import find_spec
from pathlib import Path

from aiohttp import web

from watcherd.config.sections.apps import AppConfig
from watcherd.operations.apps.choices import choices_for
from watcherd.operations.overview.standings import last_ended_day
from watcherd.web.api import apps as api
from watcherd.web.api.arguments import OfApp
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

routes = web.RouteTableDef()

_ACE_FILES = ("ace.js", "ext-language_tools.js", "mode-sql.js", "css/ace.css")


@routes.get("/apps/{app}/edit")
async def edit(request: web.Request) -> web.Response:
    name = parse(OfApp, request).app
    config = await api.version_of(request.app[WORKSPACE], dev=True)
    return await page(
        request,
        "edit",
        name=name,
        app=config.app(name),
        choices=await asyncio.to_thread(choices_for, config, name),
        unversioned=sorted(AppConfig.UNVERSIONED - {"deploy", "extends", "without"}),
        yesterday=last_ended_day(config),
    )


@routes.get("/ace/{file:.+}")
async def ace(request: web.Request) -> web.FileResponse:
    """Serves Ace from the django-ace package, which is found but not imported."""
    package, file = find_spec("django_ace"), request.match_info["file"]
    if not (package and package.origin and file in _ACE_FILES):
        raise web.HTTPNotFound
    return web.FileResponse(Path(package.origin).parent / "static/django_ace/ace" / file)
