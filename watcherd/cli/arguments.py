"""Parses dates, periods, durations and shares as people type them."""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import Annotated, Any

import typer

from watcherd.config.values import likely_day, parse_duration
from watcherd.feeds.period import Period

_PERIOD = re.compile(
    r"(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)(?:[T _-]?(\d\d?)(?:[:-]?(00|15|30|45)(?::?00)?)?)?", re.I
)


def period_argument(text: str) -> Period:
    period = _period(text)
    try:
        likely_day(period.day)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    return period


def _period(text: str) -> Period:
    match = _PERIOD.fullmatch(text.strip())
    try:
        if match and int(match[4] or 0) < 24:
            day = date(*map(int, match.groups()[:3]))
            return Period(day, *(int(part) for part in match.group(4, 5) if part))
    except ValueError:
        pass
    raise typer.BadParameter(
        f"'{text}' is not like 2026-03-01, 2026-03-01T14 for an hour, or 2026-03-01T14:15 for a"
        " quarter of one."
    )


def date_argument(text: str) -> date:
    period = period_argument(text)
    if period.hour is not None:
        raise typer.BadParameter(f"'{text}' has an hour. Give a date, like 2026-03-01.")
    return period.day


def duration_argument(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def share_argument(text: str) -> float:
    with suppress(ValueError):
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < share <= 1:
            return share
    raise typer.BadParameter(f"'{text}' is not a share, like 10% or 0.1.")


def date_option(name: str, text: str) -> Any:
    return typer.Option(name, parser=date_argument, metavar="DATE", help=text)


FirstDate = Annotated[date | None, date_option("--from", "The first date.")]
LastDate = Annotated[date | None, date_option("--to", "The last date, included.")]
