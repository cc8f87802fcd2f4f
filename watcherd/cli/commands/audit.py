"""Defines the `audit` command."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from watcherd.cli.arguments import FirstDate, LastDate, date_option
from watcherd.cli.choosing import AppNames, Every, Tags, apps_of, choice_of
from watcherd.cli.context import (
    AsJson,
    console,
    plain,
    print_json,
)
from watcherd.cli.state import found_workspace, transport_of
from watcherd.clock import show_time
from watcherd.errors import UsageError, WatcherdError
from watcherd.text.wording import counted

if TYPE_CHECKING:
    from watcherd.contract.audit import DayAudit
    from watcherd.notify.notice import Chart
    from watcherd.operations.apps.audit import AuditInfo

commands = typer.Typer()

LATEST_DAYS = 7
_BARS = "▁▂▃▄▅▆▇█"


@commands.command()
def audit(
    context: typer.Context,
    names: AppNames = None,
    tags: Tags = None,
    every: Every = False,
    day: Annotated[date | None, date_option("--date", "Only this date.")] = None,
    first: FirstDate = None,
    last: LastDate = None,
    as_json: AsJson = False,
    bundle: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            help="Save requests, replies' shapes and differences, for a bug report.",
        ),
    ] = None,
) -> None:
    """Show where days differ from Adobe's reports, and why."""
    from watcherd.web.api.audits import bundle_audits, list_audits

    choice = choice_of(names, tags, every)
    if day and (first or last):
        raise UsageError("Give either --date, or --from and --to.")
    if bundle and not choice.is_one:
        raise UsageError("A bundle is of one app. Name it.")
    transport = transport_of(context, found_workspace)
    apps, limit = apps_of(transport, choice, "audit"), 0 if day or first or as_json else LATEST_DAYS
    span = {"first": day or first, "last": day or last, "limit": limit}
    if bundle:
        _save_bundle(transport.ask(bundle_audits, app=apps[0], **span), bundle)
        return
    audits = {app: transport.ask(list_audits, app=app, **span) for app in apps}
    if as_json and choice.is_one:
        print_json(audits[apps[0]])
    elif as_json:
        print_json([{"app": app} | asdict(one) for app, days in audits.items() for one in days])
    else:
        for app, days in audits.items():
            if not choice.is_one:
                console.print(app if app == apps[0] else f"\n{app}", style="bold")
            _print_days(app, days)


def _print_days(app: str, days: Sequence["AuditInfo"]) -> None:
    if reports := [one.report for one in days if one.report]:
        _print_audit(app, reports)
    else:
        console.print(
            "Nothing has been audited there yet. A day is audited once it has fired and Adobe's"
            f" figures have settled, or by: watcherctl run {app} --process audit --from D --to D"
        )
    for one in days:
        if one.due_at:
            console.print(f"{one.date} is looked at again from {show_time(one.due_at)}.")


def _save_bundle(bundle: dict[str, Any], file: Path) -> None:
    try:
        file.write_text(json.dumps(bundle, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise WatcherdError(f"Cannot write {file}: {error.strerror}.") from None
    held = (
        f"{counted(len(bundle['days']), 'day')} and {counted(len(bundle['exchanges']), 'request')}"
    )
    console.print(plain(f"Saved {held} in {file}."))
    console.print("It has no secret and no item's text. It does have the suite's id and figures.")
    for failure in bundle["failures"]:
        console.print(plain(f"It records this failure: {failure}"))


def _print_audit(app: str, reports: Sequence["DayAudit"]) -> None:
    from watcherd.notify.channels.plain_text import as_text
    from watcherd.notify.notice import Chart, Verbatim
    from watcherd.notify.notices.audit_notices import audit_notice

    notice = audit_notice(app, reports)
    blocks = tuple(
        Verbatim(caption=one.caption, text=_drawn(one)) if isinstance(one, Chart) else one
        for one in notice.blocks
    )
    console.print(plain(as_text(notice.model_copy(update={"blocks": blocks}))))


def _drawn(chart: "Chart") -> str:
    top = max((value or 0 for series in chart.series for value in series.values), default=0)

    def bar(value: float | None) -> str:
        return "  " if not value or value < 0 else _BARS[int(value / top * (len(_BARS) - 1))] * 2

    lines = [(series.name, list(map(bar, series.values))) for series in chart.series]
    labels = [label + "*" * (at in chart.marked) for at, label in enumerate(chart.labels)]
    return "\n".join(
        f"{name:6}{''.join(f'{cell:3}' for cell in cells)}".rstrip()
        for name, cells in (*lines, ("", labels))
    )
