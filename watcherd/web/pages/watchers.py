"""Serves the overview, a watcher's history, and the page of one day."""

import asyncio
from collections import Counter
from datetime import timedelta
from typing import Any

from aiohttp import web
from pydantic import Field

from watcherd.config.model import DeployedConfig
from watcherd.config.values import Day
from watcherd.feeds.completeness import DayStatus
from watcherd.operations.overview.attention import concerns
from watcherd.operations.overview.standings import standings, today_of, yesterdays
from watcherd.operations.overview.status import status
from watcherd.operations.runs.control import list_runs
from watcherd.operations.runs.readiness import refresh_stores
from watcherd.operations.watchers.control import WatcherInfo, list_watchers
from watcherd.operations.watchers.day_details import day_details, expectation
from watcherd.operations.watchers.days import last_tracked_day
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments
from watcherd.web.api.watchers import OfDay, OfWatcher
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

WATCHERS_SHOWN = 20
OVERVIEW_DAYS = timedelta(days=7)
HISTORY_DAYS = timedelta(days=35)
_DAY = timedelta(days=1)

routes = web.RouteTableDef()


class Search(Arguments):
    q: str = ""
    page: int = Field(1, ge=1)
    all: bool = False  # show every concern


class History(OfWatcher):
    to: Day | None = None


@routes.get("/")
async def overview(request: web.Request) -> web.Response:
    values = await asyncio.to_thread(_overview, request.app[WORKSPACE], parse(Search, request))
    return await page(request, "overview", **values)


@routes.get("/watchers/{watcher}")
async def history(request: web.Request) -> web.Response:
    values = await asyncio.to_thread(_history, request.app[WORKSPACE], parse(History, request))
    return await page(request, "watcher", **values)


@routes.get("/watchers/{watcher}/days/{date}")
async def day(request: web.Request) -> web.Response:
    workspace, given = request.app[WORKSPACE], parse(OfDay, request)
    await refresh_stores(workspace, given.watcher)
    values = await asyncio.to_thread(_day, workspace, given)
    return await page(request, "day", expectation=expectation, **values)


def _overview(workspace: Workspace, given: Search) -> dict[str, Any]:
    config, now = workspace.production(), status(workspace)
    found = concerns(workspace, config, now)
    rank = {one.watcher: position for position, one in reversed(list(enumerate(found)))}
    matching = sorted(
        (watcher for watcher in now.watchers if _matches(watcher, given.q)),
        key=lambda watcher: rank.get(watcher.name, len(found)),
    )
    pages = max(1, -(-len(matching) // WATCHERS_SHOWN))
    number = min(given.page, pages)
    cards = []
    for watcher in matching[(number - 1) * WATCHERS_SHOWN :][:WATCHERS_SHOWN]:
        settings = config.watchers[watcher.name]
        today = today_of(settings)
        days = standings(workspace, config, watcher.name, today - OVERVIEW_DAYS + _DAY, today)
        cards.append((watcher, settings, days))
    return {
        "given": given,
        "now": now,
        "concerns": found,
        "cards": cards,
        "matching": len(matching),
        "number": number,
        "pages": pages,
        "yesterday": _tally(workspace, config, now.watchers),
    }


def _tally(
    workspace: Workspace, config: DeployedConfig, watchers: list[WatcherInfo]
) -> dict[str, Any]:
    """Counts yesterday's day verdicts, skips, table states and audits, for the overview.

    A paused watcher counts too, as its data is no less missing.
    """
    days = yesterdays(workspace, config)
    own = {app: days[name] for app in config.apps if (name := config.audited_watcher(app))}
    skipped = Counter[str]()
    for name, day in days.items():
        skipped[config.watchers[name].frequency] += day.skipped
    return {
        "dates": sorted({day.date for day in days.values()}),
        "days": Counter(
            "given_up" if day.status == DayStatus.COMPLETE and day.skipped else day.status
            for day in days.values()
        ),
        "skipped": +skipped,
        "paused": sum(watcher.state == "paused" for watcher in watchers),
        "tables": Counter(d.tables.get(app) for app, d in own.items() if config.apps[app].watcher),
        "audits": Counter(d.audits.get(app) for app, d in own.items() if config.apps[app].audit),
    }


def _matches(watcher: WatcherInfo, search: str) -> bool:
    text = " ".join([watcher.name, *watcher.tags, *watcher.apps, watcher.report_suite or ""])
    return all(word in text.casefold() for word in search.casefold().split())


def _history(workspace: Workspace, given: History) -> dict[str, Any]:
    config = workspace.production()
    settings = config.watchers[given.watcher]
    last = given.to or today_of(settings)
    earlier = last - HISTORY_DAYS
    days = standings(workspace, config, given.watcher, earlier + _DAY, last)
    return {
        "watcher": next(one for one in list_watchers(workspace) if one.name == given.watcher),
        "settings": settings,
        "days": days,
        "earlier": last_tracked_day(workspace, given.watcher, earlier),
        "later": last + HISTORY_DAYS if last < today_of(settings) else None,
    }


def _day(workspace: Workspace, given: OfDay) -> dict[str, Any]:
    config, name, date = workspace.production(), given.watcher, given.date
    details = day_details(workspace, name, date)
    apps = [app for app in config.apps if config.audited_watcher(app) == name]
    runs = [run for app in apps for run in list_runs(workspace, app=app, day=date, limit=50)]
    return {
        "name": name,
        "date": date,
        "settings": config.watchers[name],
        "standing": next(iter(standings(workspace, config, name, date, date)), None),
        "deliveries": {delivery.period: delivery for delivery in details.deliveries},
        "accounts": details.accounts,
        "runs": sorted(runs, key=lambda run: -run.id),
        "before": date - _DAY,
        "after": date + _DAY if date < today_of(config.watchers[name]) else None,
    }
