"""Serves the list of runs, and each run's page."""

import asyncio

from aiohttp import web

from watcherd.operations.access.actions import list_actions
from watcherd.operations.overview.standings import last_ended_day
from watcherd.state.statuses import RunStatus
from watcherd.web.api import runs as api
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

routes = web.RouteTableDef()


@routes.get("/runs")
async def index(request: web.Request) -> web.Response:
    workspace, given = request.app[WORKSPACE], parse(api.Filters, request)
    config = workspace.config
    tags = {tag for app in config.apps.values() for tag in app.tags}
    return await page(
        request,
        "runs",
        given=given,
        runs=await asyncio.to_thread(api.list_runs, workspace, given),
        choices={
            "status": tuple(RunStatus),
            "app": list(config.apps),
            "job": list(config.jobs),
            "tag": sorted(tags.union(*(job.tags for job in config.jobs.values()))),
        },
        names=list({**config.apps, **config.jobs}),
        yesterday=last_ended_day(config),
    )


@routes.get("/runs/{id}")
async def run(request: web.Request) -> web.Response:
    workspace = request.app[WORKSPACE]
    found = await asyncio.to_thread(api.get_run, workspace, parse(api.OfRun, request))
    app = workspace.config.apps.get(found.app or "")
    actions = await asyncio.to_thread(list_actions, workspace, run=found.id, limit=20)
    return await page(request, "run", run=found, app=app, actions=actions[::-1])
