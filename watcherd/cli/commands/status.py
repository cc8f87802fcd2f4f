"""Defines the `status` and `rebuild` commands."""

from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from watcherd.cli.context import AsJson, console, plain, print_json
from watcherd.cli.state import found_workspace, transport_of, used_workspace
from watcherd.cli.terminal import inert
from watcherd.clock import show_time
from watcherd.feeds.completeness import DayStatus
from watcherd.notify.notices.periods import given_up, remark_lines, times_text
from watcherd.operations.overview.status import OpenDay
from watcherd.operations.runs import rebuilding
from watcherd.text.wording import counted
from watcherd.web.api import overview, runs

commands = typer.Typer()


@commands.command()
def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Say what needs attention, and what each watcher awaits."""
    now = transport_of(context, found_workspace).ask(overview.get_status)
    if as_json:
        print_json(now)
        return
    daemon = "The daemon is up." if now.daemon_is_up else "The daemon is not running."
    console.print(f"{daemon} Runs: {now.runs['running']} running, {now.runs['queued']} queued.")
    if now.unsent_messages:
        unsent = counted(now.unsent_messages, "message")
        console.print(plain(f"{unsent} unsent. {now.send_error or ''}"), style="yellow")
    for incident in now.incidents:
        console.print(plain(f"! {incident.title} (since {show_time(incident.since)})"), style="red")
    for app, fault in now.store_faults.items():
        console.print(plain(f"{app}: {' '.join(fault.splitlines())}"), style="red")
    for app in now.undeployed_apps:
        console.print(f"{app} has undeployed edits. See: watcherctl deploy {app}", style="yellow")
    for rebuild in now.rebuilds:
        _show(rebuild)
    for watcher in now.watchers:
        console.print(f"\n{watcher.name}: {watcher.state}", style="bold")
        lines = [f"Last poll: {show_time(watcher.last_poll) or 'never'}"]
        if watcher.next_poll and now.daemon_is_up:
            lines[0] += f"; next: {show_time(watcher.next_poll)}"
        if watcher.error:
            lines.append(f"It failed: {watcher.error}")
        if calls := now.list_calls.get(watcher.name):
            per_day = ", ".join(f"{day:%m-%d}: {count:,}" for day, count in calls.items())
            lines.append(f"List calls per day: {per_day}")
        lines += [f"History in {one.app}: {one.summary}" for one in watcher.history]
        zone = ZoneInfo(watcher.timezone)
        lines += [_explain(day, zone) for day in now.open_days if day.watcher == watcher.name]
        lines += [
            f"{day.date} has {given_up(len(day.periods), watcher.frequency)}:"
            f" {times_text(day.periods)}."
            for day in now.skipped_days
            if day.watcher == watcher.name
        ]
        for line in lines:
            console.print(plain(f"  {line}"))


@commands.command()
def rebuild(
    context: typer.Context,
    app: str,
    pause: Annotated[
        bool | None, typer.Option("--pause/--resume", help="Stop after this batch, or go on.")
    ] = None,
) -> None:
    """Show or pause the rebuild of history after an upgrade."""
    transport = transport_of(context, used_workspace)
    if pause is not None:
        transport.ask(runs.pause_rebuild if pause else runs.resume_rebuild, app=app)
    if found := transport.ask(runs.get_rebuild, app=app):
        _show(found)
    else:
        paused = " A rebuild will wait for --resume." if pause else ""
        console.print(f"No date of {app} is known to be under older rules.{paused}")


def _show(rebuild: rebuilding.Rebuild) -> None:
    if rebuild.progress:
        style = "red" if rebuild.state == "failed" else None
        console.print(plain(f"{rebuild.app}: {rebuild.progress}"), style=style)
    for sentence, own in rebuild.left_alone:
        console.print(plain(f"{rebuild.app}: {sentence}"), style="yellow")
        for command in own:
            console.print(f"  {command}")


def _explain(day: OpenDay, zone: ZoneInfo) -> str:
    lacking = f"lacks {times_text(day.overdue)}" if day.overdue else "is not over"
    deadline = show_time(day.deadline, zone)
    verdict = {
        DayStatus.WAITING: f"Waiting until {deadline}.",
        DayStatus.PARTIAL: "It fired with what had come.",
        DayStatus.TIMED_OUT: f"It timed out at {deadline}.",
    }[day.status]
    said = "".join(f" {inert(line)}" for line in remark_lines(day.adobe)[:3])
    return f"{day.date} has {day.received} of {day.expected} and {lacking}. {verdict}{said}"
