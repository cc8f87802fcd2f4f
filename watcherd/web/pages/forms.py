"""Serves the forms that create an app, and that create or edit a watcher or a job."""

import asyncio

from aiohttp import web
from pydantic_core import to_jsonable_python

from watcherd.config.problems import no_such
from watcherd.operations.editing.choices import form_choices
from watcherd.operations.editing.entries import Kind
from watcherd.web.api.arguments import Arguments, NotFoundError
from watcherd.web.api.endpoints import edited
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

routes = web.RouteTableDef()


class Form(Arguments):
    kind: Kind
    name: str | None = None


@routes.get("/new/{kind:app|watcher|job}")
async def new(request: web.Request) -> web.Response:
    return await _form(request, parse(Form, request).kind, None)


@routes.get("/{kind:watcher|job}s/{name}/edit")
async def edit(request: web.Request) -> web.Response:
    given = parse(Form, request)
    return await _form(request, given.kind, given.name)


async def _form(request: web.Request, kind: Kind, name: str | None) -> web.Response:
    config = (await edited(request.app[WORKSPACE])).config
    if name and name not in (known := getattr(config, f"{kind}s")):
        raise NotFoundError(no_such(kind, name, known))
    choices = to_jsonable_python(await asyncio.to_thread(form_choices, config, kind, name))
    return await page(request, "form", kind=kind, name=name, choices=choices)
