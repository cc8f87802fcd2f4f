"""Serves an app's pages: its graph and versions, a deploy or rollback to confirm, its mapping."""

import asyncio
from itertools import groupby, zip_longest
from typing import Any

from aiohttp import web

from watcherd.config.model import Config
from watcherd.errors import UsageError
from watcherd.operations.access.callers import caller
from watcherd.operations.apps import deploying, mapping
from watcherd.operations.apps.classifications import list_classifications
from watcherd.operations.apps.processes import stages
from watcherd.operations.overview.standings import last_ended_day
from watcherd.operations.runs.control import list_runs
from watcherd.operations.runs.jobs import list_jobs
from watcherd.operations.workspace import Workspace
from watcherd.web.api import apps as api
from watcherd.web.api import deploys
from watcherd.web.api.arguments import OfApp
from watcherd.web.api.endpoints import edited
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.key_matches import KEY_MATCHES
from watcherd.web.rendering import page

routes = web.RouteTableDef()


@routes.get("/apps")
async def index(request: web.Request) -> web.Response:
    workspace = request.app[WORKSPACE]
    rows = await asyncio.to_thread(_index, workspace, (await _edited_or_loaded(workspace))[0])
    config = await asyncio.to_thread(workspace.production)
    jobs = [job for job in await asyncio.to_thread(list_jobs, config) if job.name in config.jobs]
    return await page(request, "apps", rows=rows, jobs=jobs, editable=_editable_jobs(config))


@routes.get("/apps/{app}")
async def app(request: web.Request) -> web.Response:
    workspace, name = request.app[WORKSPACE], parse(OfApp, request).app
    development, fault = await _edited_or_loaded(workspace)
    if name not in development.config.apps:
        development, fault = workspace, f"The file no longer has '{name}'."
    values = await asyncio.to_thread(_app, workspace, development, name)
    if values["classifications"] and caller().is_full:
        values["measured"] = await request.app[KEY_MATCHES].of(workspace, name)
    return await page(request, "app", config_fault=fault, **values)


@routes.get("/apps/{app}/deploy")
async def deploy(request: web.Request) -> web.Response:
    given = parse(OfApp, request)
    return await _offer(request, "deploy", await deploys.plan_deploy(request.app[WORKSPACE], given))


@routes.get("/apps/{app}/rollback")
async def rollback(request: web.Request) -> web.Response:
    given = parse(OfApp, request)
    return await _offer(
        request, "rollback", await deploys.plan_rollback(request.app[WORKSPACE], given)
    )


@routes.get("/apps/{app}/mapping")
async def show_mapping(request: web.Request) -> web.Response:
    given = parse(api.OfProcess, request)
    config = await api.config_with(request.app[WORKSPACE], given)
    columns = await mapping.show_mapping(config, given.app, given.process)
    values = {"name": given.app, "app": config.apps[given.app], "process": given.process}
    return await page(request, "mapping", columns=columns, **values)


@routes.get("/apps/{app}/mapping.csv")
async def export_mapping(request: web.Request) -> web.Response:
    given = parse(api.OfProcess, request)
    config = await api.config_with(request.app[WORKSPACE], given)
    return web.Response(
        body=await mapping.export_mapping(config, given.app, given.process),
        content_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{given.app}-{given.process}.csv"'},
    )


async def _edited_or_loaded(workspace: Workspace) -> tuple[Workspace, str | None]:
    """Returns the edited workspace or, if the file is invalid, the loaded one and the error.

    A half-made edit must not hide how production is doing.
    """
    try:
        return await edited(workspace), None
    except UsageError as error:
        return workspace, str(error)


def _index(workspace: Workspace, development: Workspace) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "app": app,
            "version": _live(deploying.versions(workspace, name)),
            "is_edited": not app.is_same_as(development.config.apps.get(name, app)),
            "run": next(iter(list_runs(workspace, app=name, limit=1)), None),
        }
        for name, app in workspace.production().apps.items()
    ]


def _app(workspace: Workspace, development: Workspace, name: str) -> dict[str, Any]:
    config, versions = workspace.production(), deploying.versions(workspace, name)
    difference = deploying.undeployed_difference(development, name)
    in_development = stages(development, name, development.config.apps[name], dev=True)
    has_run = any(process.status for stage in in_development for process in stage)
    return {
        "name": name,
        "app": config.apps[name],
        "stages": stages(workspace, name, config.apps[name]),
        "dev_stages": in_development if has_run or difference else [],
        "version": _live(versions),
        "versions": versions[::-1],
        "difference": side_by_side(difference),
        "classifications": list_classifications(workspace, name),
        "measured": None,
        "jobs": [job for job in list_jobs(config) if job.app == name],
        "editable": _editable_jobs(config),
        "runs": list_runs(workspace, app=name, limit=10),
        "yesterday": last_ended_day(config),
    }


def _editable_jobs(config: Config) -> set[str]:
    return {name for name, job in config.jobs.items() if not job.script}


def _live(versions: list[deploying.Version]) -> deploying.Version | None:
    return next((version for version in versions if version.live), None)


async def _offer(request: web.Request, action: str, plan: deploys.Plan | None) -> web.Response:
    name = request.match_info["app"]
    return await page(
        request,
        "deploy",
        name=name,
        app=request.app[WORKSPACE].config.apps[name],
        action=action,
        plan=plan,
        difference=side_by_side(plan.difference) if plan else [],
    )


def side_by_side(unified: list[str]) -> list[tuple[str | None, str | None]]:
    """Turns a unified diff into pairs of old and new lines, each with its sign.

    A pair of Nones stands for the lines between two hunks.
    """
    pairs: list[tuple[str | None, str | None]] = []
    for is_change, group in groupby(unified[3:], lambda line: line[0] in "+-"):
        lines = list(group)
        if is_change:
            old, new = ([line for line in lines if line[0] == sign] for sign in "-+")
            pairs += zip_longest(old, new)
        else:
            pairs += [(None, None) if line[0] == "@" else (line, line) for line in lines]
    return pairs
