"""Serves the pages on connectors' batches and records over time, and the last batch's events."""

import asyncio
import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from aiohttp import web

from watcherd.clock import utc_now
from watcherd.operations.runs.dataflows import Batch
from watcherd.web.api.dataflows import OfPreview, Window, list_dataflows, preview_batch
from watcherd.web.charts import Chart, chart
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.rendering import page

routes = web.RouteTableDef()


@dataclass(frozen=True)
class Bars:
    chart: Chart  # two series: ingested, and ingested plus failed
    rows: list[tuple[str, int, int]]  # a label, ingested, failed


@routes.get("/dataflows")
async def index(request: web.Request) -> web.Response:
    given = parse(Window, request)
    found = await asyncio.to_thread(list_dataflows, request.app[WORKSPACE], given)
    flows = [(flow, _over_time(flow.batches, given.days, utc_now())) for flow in found]
    return await page(request, "dataflows", given=given, flows=flows)


@routes.get("/dataflows/{app}/preview")
async def preview(request: web.Request) -> web.Response:
    given = parse(OfPreview, request)
    events = await preview_batch(request.app[WORKSPACE], given)
    texts = [json.dumps(event, indent=2, ensure_ascii=False, default=str) for event in events]
    return await page(request, "batch", name=given.app, events=texts)


def _over_time(batches: list[Batch], days: int, now: datetime) -> dict[str, Bars]:
    """Charts records and batches over time in UTC: by the hour for one day, else by the day."""
    step, form = (timedelta(hours=1), "%H:00") if days == 1 else (timedelta(days=1), "%b %-d")
    last = now.replace(hour=now.hour if days == 1 else 0, minute=0, second=0, microsecond=0)
    first = last - timedelta(days=days)
    slots: list[list[Batch]] = [[] for _ in range((last - first) // step + 1)]
    for batch in batches:
        slots[max(0, min((batch.ended_at - first) // step, len(slots) - 1))].append(batch)
    labels = [f"{first + n * step:{form}}" for n in range(len(slots))]

    def bars(good: list[int], bad: list[int]) -> Bars:
        rows = list(zip(labels, good, bad, strict=True))
        return Bars(chart(labels, [good, [one + other for _, one, other in rows]]), rows)

    return {
        "Records": bars(
            [sum(batch.records_ingested for batch in slot) for slot in slots],
            [sum(batch.records_failed for batch in slot) for slot in slots],
        ),
        "Batches": bars(
            [sum(batch.status == "ingested" for batch in slot) for slot in slots],
            [sum(batch.status == "failed" for batch in slot) for slot in slots],
        ),
    }
