"""Defines the `days`, `skip`, `resend` and `accept` commands, and prints the calendar."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated

import typer
from rich.text import Text

from watcherd.cli.arguments import FirstDate, LastDate, period_argument
from watcherd.cli.commands.runs import follow
from watcherd.cli.commands.watchers import WatcherName
from watcherd.cli.context import AsJson, Yes, console, plain, print_json
from watcherd.cli.state import found_workspace, transport_of
from watcherd.feeds.completeness import DayStatus
from watcherd.feeds.period import QUARTERS, Period
from watcherd.notify.notices.periods import remark_lines
from watcherd.operations.watchers.days import DayInfo, PeriodState
from watcherd.web.api import watchers as api

commands = typer.Typer()
PeriodArgument = Annotated[
    Period,
    typer.Argument(parser=period_argument, metavar="PERIOD", help="2026-03-01T14, or a whole day."),
]

DAYS_SHOWN = 31
# Each state has its own mark, so that the calendar reads without colour.
_MARKS: dict[PeriodState, tuple[str, str]] = {
    "arrived": ("#", "green"),
    "late": ("L", "cyan"),
    "resent": ("R", "cyan"),
    "empty": ("0", "green"),
    "arriving": ("~", "yellow"),
    "skipped": ("s", "magenta"),
    "missing": (".", "bold red"),
}
_STATUS_STYLES: dict[str, str] = {
    DayStatus.COMPLETE: "green",
    DayStatus.PARTIAL: "yellow",
    DayStatus.TIMED_OUT: "red",
    DayStatus.WAITING: "",
}


@commands.command()
def days(
    context: typer.Context,
    name: WatcherName,
    first: FirstDate = None,
    last: LastDate = None,
    as_json: AsJson = False,
) -> None:
    """Show each day's verdict, as a calendar of hours."""
    transport = transport_of(context, found_workspace)
    found = transport.ask(api.list_days, watcher=name, first=first, last=last)
    if as_json:
        print_json(found)
    elif not found:
        console.print(f"No day is tracked yet. Look for deliveries with: watcherctl poll {name}")
    else:
        print_calendar(found, most=len(found) if first else DAYS_SHOWN)


@commands.command()
def skip(
    context: typer.Context,
    name: WatcherName,
    period: PeriodArgument,
    reason: Annotated[str, typer.Option(help="Why it will never come.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Wait for it again.")] = False,
    yes: Yes = False,
) -> None:
    """Declare a missing or damaged period lost. Then its day can fire."""
    from watcherd.web.api import periods

    transport = transport_of(context, found_workspace)
    if undo:
        done = transport.ask(periods.unskip, watcher=name, **_parts(period))
    else:
        done = transport.ask(periods.skip, watcher=name, reason=reason, **_parts(period))
    console.print(done.message)


@commands.command()
def resend(
    context: typer.Context,
    name: WatcherName,
    period: PeriodArgument,
    reprocess: Annotated[
        bool, typer.Option("--reprocess", help="Have Adobe build the files anew.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Even if it has arrived whole.")] = False,
    yes: Yes = False,
) -> None:
    """Ask Adobe to send a missing or damaged period again."""
    from watcherd.web.api import periods

    done = transport_of(context, found_workspace).ask(
        periods.resend, watcher=name, reprocess=reprocess, force=force, **_parts(period)
    )
    console.print(plain(done.message))


@commands.command()
def accept(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="WATCHER_OR_APP")],
    period: PeriodArgument,
    keep_late_hits: Annotated[
        bool, typer.Option("--keep-late-hits", help="Keep the late hits that the resend lacks.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Let a held resend replace its period's rows."""
    from watcherd.web.api import periods

    transport = transport_of(context, found_workspace)
    done = transport.ask(periods.accept, name=name, keep_late_hits=keep_late_hits, **_parts(period))
    follow(transport, done.runs)


def _parts(period: Period) -> dict[str, object]:
    return {"date": period.day, "hour": period.hour, "minute": period.minute}


def print_calendar(days: Sequence[DayInfo], most: int = DAYS_SHOWN) -> None:
    is_hourly = any(Period.from_key(key).hour is not None for day in days for key in day.periods)
    lines = _lines(days, range(24 if is_hourly else 1))
    if len(lines) > most:
        console.print(f"Earlier days: add --from {days[0].date}", style="dim")
    if is_hourly:
        console.print(" " * 16 + "".join(f"{hour:02}".ljust(6) for hour in range(0, 24, 3)))
    for line in lines[-most:]:
        console.print(line)
    legend = (Text.assemble((mark, style), f" {state}") for state, (mark, style) in _MARKS.items())
    console.print(Text("  ").join(legend))


def _lines(days: Sequence[DayInfo], hours: range) -> list[Text]:
    """Returns the calendar's lines, one for each day.

    More than three days in a row that timed out with no delivery share one line.
    """
    lines = []
    for is_silent, group in groupby(
        days, lambda d: d.status == DayStatus.TIMED_OUT and not d.received
    ):
        stretch = list(group)
        if is_silent and len(stretch) > 3:
            span = f"{stretch[0].date} to {stretch[-1].date}: nothing came on {len(stretch):,} days"
            lines.append(Text.assemble(span, ("  timed_out", "red")))
        else:
            lines += (_line(day, hours) for day in stretch)
    return lines


def _line(day: DayInfo, hours: range) -> Text:
    first, *later = _rows_of_marks(day, hours)
    line = Text.assemble(
        f"{day.date} {day.date:%a}  ", first[1], f"  {day.received:>2}/{day.expected} "
    )
    verdict = [Text(day.status, _STATUS_STYLES[day.status])]
    if day.skipped:  # a day with skipped periods is never called complete
        given_up = Text(f"{len(day.skipped)} given up", "magenta")
        verdict = [given_up] if day.status == DayStatus.COMPLETE else [*verdict, given_up]
    if len(hours) > 1 and str(day.date) in day.periods:
        verdict.append(Text("daily", "dim"))
    line += Text(", ").join(verdict)
    for minute, marks in later:
        line += Text.assemble(f"\n{f':{minute}':>14}  ", marks)
    notes = [*day.waiting_for[:3], *(f"{key} skipped: {why}" for key, why in day.skipped.items())]
    notes += [f"{key} resend skipped: {why}" for key, why in day.skipped_resends.items()]
    notes += remark_lines(day.adobe)
    for note in notes:
        line += plain(f"\n{' ' * 16}{note}")
    return line


def _rows_of_marks(day: DayInfo, hours: range) -> list[tuple[int | None, Text]]:
    """Returns a day's marks by hour, in one row for each minute at which its periods start.

    The four rows of a 15-minute feed become one where they are all the same.
    """
    rows: dict[int | None, dict[int | None, tuple[str, str]]] = defaultdict(dict)
    in_quarters = any(Period.from_key(key).frequency == "15m" for key in day.periods)
    for key, state in sorted(day.periods.items()):
        period = Period.from_key(key)
        is_whole_hour = in_quarters and period.minute is None  # on the day of a switch
        for minute in QUARTERS if is_whole_hour else [period.minute]:
            rows[minute][period.hour] = _MARKS[state]
    drawn = [(minute, _marks_by_hour(marks, hours)) for minute, marks in rows.items()]
    return drawn[:1] if all(marks == drawn[0][1] for _, marks in drawn) else drawn


def _marks_by_hour(marks: dict[int | None, tuple[str, str]], hours: range) -> Text:
    """Draws a row of marks. In a calendar of hours, a whole day's mark fills its row."""
    return Text(" ").join(Text(*marks.get(hour, marks.get(None, (" ", "")))) for hour in hours)
