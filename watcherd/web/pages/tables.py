"""Serves a table's page, with its Details, Schema, State and Preview tabs."""

import asyncio
from typing import Literal

from aiohttp import web
from pydantic import Field

from watcherd.contract.reading import TableColumn, TableReply
from watcherd.errors import WatcherdError
from watcherd.operations.runs.control import list_runs
from watcherd.operations.workspace import Workspace
from watcherd.web.api.apps import OfTable, describe_table, version_of
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

COLUMNS_SHOWN = 60
KEPT_SECONDS = 60

routes = web.RouteTableDef()
_kept: dict[str, TableReply] = {}  # the last reply, so that changing tabs starts no process


class View(OfTable):
    tab: Literal["details", "schema", "state", "preview"] = "details"
    q: str = ""  # words, any of which picks a column
    empty: bool = False  # show columns with no value in the preview
    page: int = Field(1, ge=1)
    row: int | None = Field(None, ge=1)


@routes.get("/apps/{app}/tables/{table}")
async def table(request: web.Request) -> web.Response:
    workspace, given = request.app[WORKSPACE], parse(View, request)
    values = {"given": given, "name": given.app, "app": workspace.config.apps[given.app]}
    app = (await version_of(workspace, dev=given.dev)).app(given.app)
    process = {table: writer for writer, table in app.tables()}.get(given.table)
    is_only_in_production = process not in (None, "loader", *app.builders)
    values |= {"process": process, "is_absent": given.dev and is_only_in_production}
    if values["is_absent"]:
        return await page(request, "table", reply=None, **values)
    try:
        reply = await _describe(workspace, given)
    except WatcherdError as error:
        if type(error) is not WatcherdError:  # the middleware answers for its subclasses
            raise
        return await page(request, "table", 409, reply=None, fault=str(error), **values)
    columns = _chosen(reply, given)
    pages = max(1, -(-len(columns) // COLUMNS_SHOWN))
    number = min(given.page, pages)
    return await page(
        request,
        "table",
        reply=reply,
        columns=columns,
        shown=columns[(number - 1) * COLUMNS_SHOWN :][:COLUMNS_SHOWN],
        number=number,
        pages=pages,
        **values,
    )


async def _describe(workspace: Workspace, given: View) -> TableReply:
    runs = await asyncio.to_thread(list_runs, workspace, app=given.app, limit=3)
    key = repr((workspace.state.folder, given.app, given.table, given.dev, runs))
    if (reply := _kept.get(key)) is None:
        reply = await describe_table(workspace, given)
        _kept.clear()
        _kept[key] = reply
        asyncio.get_running_loop().call_later(KEPT_SECONDS, _kept.pop, key, None)
    return reply


def _chosen(reply: TableReply, given: View) -> list[TableColumn]:
    if words := given.q.casefold().replace(",", " ").split():
        return [
            column
            for column in reply.columns
            if any(word in f"{column.name} {column.label or ''}".casefold() for word in words)
        ]
    filled = {name for row in reply.preview for name in row}
    return [column for column in reply.columns if given.empty or column.name in filled]
