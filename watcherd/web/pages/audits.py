"""Serves the audit pages: each app's latest audits, and one app's in full."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from watcherd.config.values import Day
from watcherd.contract.audit import AuditStatus, Comparison
from watcherd.notify.notices import audit_items
from watcherd.notify.notices.audit_blocks import figures, verdict_text
from watcherd.operations.apps.audit import AuditInfo, list_audits
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import OfApp
from watcherd.web.charts import Chart, chart
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

DAYS_SHOWN = 14
Rows = list[tuple[str, Comparison]]  # each with its hour or day

routes = web.RouteTableDef()


class Choice(OfApp):
    date: Day | None = None


@dataclass(frozen=True)
class Metric:
    name: str
    chart: Chart
    rows: Rows
    own: Rows  # those of the chosen day


@routes.get("/audit")
async def index(request: web.Request) -> web.Response:
    def latest(workspace: Workspace) -> dict[str, list[AuditInfo]]:
        apps = workspace.production().apps.items()
        found = ((name, app, list_audits(workspace, name, limit=7)) for name, app in apps)
        return {name: days for name, app, days in found if days or app.audit}

    audits = await asyncio.to_thread(latest, request.app[WORKSPACE])
    return await page(request, "audits", audits=audits, verdict=verdict_text)


@routes.get("/apps/{app}/audit")
async def audit(request: web.Request) -> web.Response:
    values = await asyncio.to_thread(_audit, request.app[WORKSPACE], parse(Choice, request))
    return await page(
        request, "audit", figures=figures, verdict=verdict_text, items=audit_items, **values
    )


def _audit(workspace: Workspace, given: Choice) -> dict[str, Any]:
    days = list_audits(workspace, given.app, limit=DAYS_SHOWN)
    if given.date and all(day.date != given.date for day in days):
        days = list_audits(workspace, given.app, last=given.date, limit=DAYS_SHOWN)
    # Without a date: the newest day that needs a look, else the newest that has a report.
    by_interest = sorted(
        days, key=lambda day: (day.status == AuditStatus.DIFFERS, day.report is not None)
    )
    chosen = next((day for day in reversed(by_interest) if given.date in (None, day.date)), None)
    return {
        "name": given.app,
        "app": workspace.production().apps[given.app],
        "days": days,
        "chosen": chosen,
        "metrics": _metrics(chosen, days) if chosen else [],
    }


def _metrics(chosen: AuditInfo, days: list[AuditInfo]) -> list[Metric]:
    """Charts each metric: an hourly audit over its day's hours, and a daily one over the days."""
    hours = _series([chosen], hourly=True)
    own, charted = hours or _series([chosen], hourly=False), hours or _series(days, hourly=False)
    return [Metric(name, _chart(charted[name]), charted[name], rows) for name, rows in own.items()]


def _series(days: list[AuditInfo], *, hourly: bool) -> dict[str, Rows]:
    """Gives, by metric, the days' comparisons of hours or those of whole days."""
    series: dict[str, Rows] = defaultdict(list)
    for day in days:
        for one in day.report.comparisons if day.report else ():
            if (one.hour is not None) == hourly:
                label = f"{one.hour:02}:00" if hourly else f"{day.date:%b %-d}"
                series[one.metric].append((label, one))
    return series


def _chart(rows: Rows) -> Chart:
    figures = [[one.adobe for _, one in rows], [one.feed for _, one in rows]]
    return chart([label for label, _ in rows], figures)
