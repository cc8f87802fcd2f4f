"""Renders the console's templates, and formats their times and numbers. All output is escaped."""

import asyncio
from datetime import datetime, timedelta, tzinfo
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from aiohttp import web

from watcherd.clock import show_time, utc_now
from watcherd.feeds.period import Period
from watcherd.notify.notices.periods import given_up, times_text
from watcherd.operations.access.callers import caller
from watcherd.text.wording import counted, listed
from watcherd.web.context import HEALTH
from watcherd.web.readers import page_for_caller

if TYPE_CHECKING:
    from jinja2 import Environment

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


async def page(
    request: web.Request, template: str, code: int = 200, /, **values: Any
) -> web.Response:
    def here(**changes: object) -> str:
        """Returns this page's address with some query parameters changed."""
        query = {key: value for key, value in {**request.query, **changes}.items() if value}
        return f"{request.rel_url.raw_path}?{urlencode(query)}"

    def render() -> bytes:
        found = _templates().get_template(f"{template}.html")
        shown = page_for_caller(template, values)
        text = found.render(shown, path=request.path, here=here, health_fault=health_fault)
        return text.encode(errors="backslashreplace")

    health_fault = request.app[HEALTH]()
    body = await asyncio.to_thread(render)
    return web.Response(body=body, status=code, content_type="text/html", charset="utf-8")


class _Who:
    """Stands for the request's caller. It is a global, so that imported macros see it too."""

    def __getattr__(self, name: str) -> object:
        return getattr(caller(), name)


@cache
def _templates() -> "Environment":
    # Imported here so that a daemon whose console no one opens does not hold it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("watcherd.web"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    templates.globals["who"] = _Who()
    templates.filters |= {
        "relative": relative,
        "moment": show_time,
        "clock": _clock,
        "duration": duration,
        "number": _number,
        "size": _size,
        "words": lambda name: name.replace("_", " "),
        "counted": counted,
        "given_up": given_up,
        "listed": listed,
        "times": times_text,
        "period": Period.from_key,
    }
    return templates


def relative(moment: datetime) -> str:
    seconds = (moment - utc_now()).total_seconds()
    if abs(seconds) < 60:
        return "just now" if seconds <= 0 else "in under a minute"
    unit, size = next((unit, size) for unit, size in _UNITS if abs(seconds) >= size)
    span = f"{int(abs(seconds) // size)} {unit}"
    return f"in {span}" if seconds > 0 else f"{span} ago"


def duration(span: float | timedelta) -> str:
    """Formats a duration in its two largest units."""
    rest = span.total_seconds() if isinstance(span, timedelta) else span
    if rest < 10:
        return f"{rest:.1f} s"
    parts: list[str] = []
    for unit, size in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count:.0f} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def _clock(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%b %-d, %H:%M %Z}"


def _number(value: Any, decimals: int = 0) -> str:
    return "–" if value is None else f"{value:,.{decimals}f}".replace("-", "−")


def _size(count: int) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} B"
