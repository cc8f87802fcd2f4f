"""Serves the Reports page, whose address holds the whole report, and that report as CSV."""

import asyncio
from collections.abc import Awaitable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from tempfile import TemporaryFile
from typing import Any, Self, TypeVar, get_args
from urllib.parse import urlencode

from aiohttp import web

from watcherd.config.problems import no_such
from watcherd.contract.reports import Interval, Model, Series, SqlEngine, Trend
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.access.callers import caller
from watcherd.operations.reports.asking import MAX_PARENTS, ask, item_text, parse_items
from watcherd.operations.reports.dates import chosen_dates
from watcherd.operations.reports.panels import Panel, intervals, panel
from watcherd.operations.workspace import Workspace
from watcherd.runs.spark.tools import BusyError
from watcherd.text.figures import NO_ITEM, column_of_figures
from watcherd.web.api import reports as api
from watcherd.web.api.apps import version_of
from watcherd.web.api.arguments import NotFoundError, OfApp
from watcherd.web.charts import Chart, chart
from watcherd.web.context import WORKSPACE, parse
from watcherd.web.errors import code_of
from watcherd.web.rendering import page

DEFAULT_REPORT = {"by": ["page"], "metric": ["page_views", "visits", "visitors"]}
LONGEST_ADDRESS = 7500  # the server reads a request's first line up to 8,190 bytes

_CHUNK_BYTES = 1 << 18
_HANG_UP_SECONDS = 0.2
_OF_REPORT = (
    "by",
    "metric",
    "from",
    "to",
    "segment",
    "item",
    "attribution",
    "lookback",
    "repeats",
    "currency",
)
_OF_VIEW = ("limit", "interval", "chart")
_MODELS = {"": "As Adobe set it"} | {
    model: model.replace("_", " ").capitalize().replace(" j", " J") for model in get_args(Model)
}

T = TypeVar("T")

routes = web.RouteTableDef()


@dataclass(frozen=True)
class Address:
    """Holds the page's parameters as they were given, so that the form keeps wrong ones too."""

    values: Mapping[str, Sequence[object]]

    @classmethod
    def of(cls, request: web.Request) -> Self:
        given = {key: request.query.getall(key, []) for key in ("app", *_OF_REPORT, *_OF_VIEW)}
        return cls({key: [value for value in own if value] for key, own in given.items()})

    def every(self, key: str) -> list[str]:
        return list(map(str, self.values[key]))

    def one(self, key: str) -> str:
        return next(iter(self.every(key)), "")

    def link(self, **changes: Sequence[object]) -> str:
        return f"/reports?{urlencode({**self.values, **changes}, doseq=True)}"

    @property
    def query(self) -> str:
        """Writes the report alone, without its app and how the page shows it."""
        return urlencode({key: self.values[key] for key in _OF_REPORT}, doseq=True)


@dataclass(frozen=True)
class Row:
    labels: Sequence[str | None]
    cells: Sequence[tuple[str, str]]  # each figure, and its share of the total
    breakdown: str | None = None  # its address, but for the dimension


@dataclass(frozen=True)
class Plot:
    chart: Chart
    names: list[str]
    figures: list[list[str]]  # by series, and then by period


@routes.get("/reports")
async def reports(request: web.Request) -> web.Response:
    workspace, address = request.app[WORKSPACE], Address.of(request)
    config = await version_of(workspace, dev=False)
    apps = {name: name for name, app in config.apps.items() if "event" in app.enrich}
    if not apps:
        return await page(request, "reports", apps=apps)
    if not address.one("app"):
        raise web.HTTPSeeOther(address.link(app=[await _first_with_days(workspace, apps)]))
    if not any(map(address.every, _OF_REPORT)):
        by = DEFAULT_REPORT["by"] if caller().is_full else ["day"]
        raise web.HTTPSeeOther(address.link(**DEFAULT_REPORT | {"by": by}))
    values: dict[str, Any] = {
        "apps": apps,
        "address": address,
        "parents": _parents(address),
        "models": _MODELS,
        "engines": get_args(SqlEngine),
    }
    try:
        if address.one("app") not in config.apps:
            raise NotFoundError(no_such("app", address.one("app"), apps))
        given = parse(api.OfPanel, request)
        if not (given.first and given.last):  # or a link would show other days tomorrow
            days = await workspace.state.read(chosen_dates, given.app, given.first, given.last)
            raise web.HTTPSeeOther(address.link(**{"from": days[:1], "to": days[1:]}))
        running = panel(workspace, given.app, given.question, given.limit, given.interval)
        found, offered = await _unless_abandoned(request, running)
    except WatcherdError as error:
        names = None if isinstance(error, BusyError) else await _names(workspace, address)
        values |= {"panel": None, "fault": str(error), "names": names}
        return await page(request, "reports", code_of(error), **values)
    values |= await asyncio.to_thread(_shown, found, address)
    is_full = caller().is_full
    names = (
        api.with_segments(offered, config, given.app)
        if is_full
        else await _names(workspace, address)
    )
    return await page(request, "reports", panel=found, names=names, **values)


@routes.get("/apps/{app}/report.csv")
async def download(request: web.Request) -> web.StreamResponse:
    """Sends all rows from a file, so that a report that fails midway is no short download."""
    given = parse(api.OfReport, request)
    asked = await ask(request.app[WORKSPACE], given.app, given.question)
    name = f"{given.app}-{asked.request.report.first}-{asked.request.report.last}.csv"
    response = web.StreamResponse(headers={"Content-Disposition": f'attachment; filename="{name}"'})
    with TemporaryFile() as rows:
        await _unless_abandoned(request, asked.stream(rows.write, "csv"))
        response.content_type, response.charset = "text/csv", "utf-8"
        response.content_length = rows.tell()
        rows.seek(0)
        with suppress(ConnectionError):
            await response.prepare(request)
            while request.method == "GET" and (
                chunk := await asyncio.to_thread(rows.read, _CHUNK_BYTES)
            ):
                await response.write(chunk)
    return response


async def _unless_abandoned(request: web.Request, work: Awaitable[T]) -> T:
    """Ends a report once the browser has gone elsewhere, which frees its slot for the next."""
    task = asyncio.ensure_future(work)
    try:
        while not (await asyncio.wait([task], timeout=_HANG_UP_SECONDS))[0]:
            if request.transport is None:
                raise web.HTTPRequestTimeout
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _first_with_days(workspace: Workspace, apps: Collection[str]) -> str:
    for app in apps:
        with suppress(UsageError):
            await workspace.state.read(chosen_dates, app, None, None)
            return app
    return next(iter(apps))


async def _names(workspace: Workspace, address: Address) -> api.ReportNames | None:
    """Fetches the form's names for a report that failed. They may fail for the same cause."""
    with suppress(WatcherdError):
        return await api.list_report_names(workspace, OfApp(app=address.one("app")))
    return None


def _parents(address: Address) -> list[tuple[str, str | None, str]]:
    """Lists the items being broken down: each one's dimension, name, and the way back to it."""
    texts, parents = address.every("item"), []
    for level, text in enumerate(texts):
        with suppress(UsageError):  # the page shows that as its fault
            [(dimension, (item,))] = parse_items([text]).items()
            parents.append((dimension, item, address.link(item=texts[:level], by=[dimension])))
    return parents


def _shown(found: Panel, address: Address) -> dict[str, Any]:
    """Lays out a panel's table and charts."""
    trend, wanted = found.trend, address.one("chart")
    metric = found.metrics.index(wanted) if wanted in found.metrics else 0
    periods = _labels(trend)
    *rows, total = _rows(found, address)
    return {
        "rows": rows,
        "total": total,
        "max_rows": api.MAX_ROWS,
        "charted": found.metrics[metric],
        "intervals": _intervals(found.first, found.last, trend.interval),
        "periods": periods,
        "plots": [_plot(periods, own, metric) for own in ([trend.total], trend.top) if own],
    }


def _labels(trend: Trend) -> list[str]:
    """Names a trend's periods. Days get their year only if they are not all in one."""
    starts = list(map(datetime.fromisoformat, trend.periods))
    day = "%b %-d" if starts[0].year == starts[-1].year else "%b %-d, %Y"
    pattern = {"hour": "%b %-d, %H:00", "month": "%b %Y"}.get(trend.interval, day)
    return [start.strftime(pattern) for start in starts]


def _intervals(first: date, last: date, chosen: Interval) -> list[Interval]:
    """Lists the intervals that give a line, which takes more than one period."""
    too_long = intervals(first, last, most=1)
    return [one for one in intervals(first, last) if one == chosen or one not in too_long]


def _rows(found: Panel, address: Address) -> list[Row]:
    """Writes out the table's rows, and last its total."""
    columns = []
    for place, (name, total) in enumerate(zip(found.metrics, found.total, strict=True)):
        figures = [row.figures[place] for row in found.rows]
        shares = ["" if name in found.calculated else _share(one, total) for one in figures]
        columns.append(zip(column_of_figures([*figures, total]), [*shares, ""], strict=True))
    *cells, totals = zip(*columns, strict=True)
    rows = (
        Row(row.items, own, _breakdown(address, zip(found.by, row.items, strict=True)))
        for row, own in zip(found.rows, cells, strict=True)
    )
    return [*rows, Row((), totals)]


def _share(figure: Decimal | None, total: Decimal | None) -> str:
    return f"{figure / total:.1%}" if figure and total and total > 0 else ""


def _breakdown(address: Address, items: Iterable[tuple[str, str | None]]) -> str | None:
    """Gives the address that breaks a row down, if an address can hold it."""
    pairs = list(items)
    texts = [*address.every("item"), *(item_text(*pair) for pair in pairs)]
    link = address.link(item=texts, by=[], limit=[])
    is_nameable = all(item is None or (item and "\0" not in item) for _, item in pairs)
    return (
        link if is_nameable and len(texts) <= MAX_PARENTS and len(link) <= LONGEST_ADDRESS else None
    )


def _plot(periods: Sequence[str], series: Sequence[Series], metric: int) -> Plot:
    lines = [one.figures[metric] for one in series]
    names = [" / ".join(NO_ITEM if item is None else item for item in one.items) for one in series]
    texts = iter(column_of_figures([figure for line in lines for figure in line]))
    return Plot(
        chart(periods, lines),
        names if series[0].items else ["Total"],
        [[next(texts) or "–" for _ in periods] for _ in lines],
    )
