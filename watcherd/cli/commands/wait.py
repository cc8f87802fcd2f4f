"""Defines the `wait` command, for schedulers."""

import time
from collections.abc import Sequence
from datetime import date, timedelta
from math import inf
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from watcherd.cli.arguments import date_argument, duration_argument
from watcherd.cli.choosing import AppNames, Every, Tags, apps_of, choice_of
from watcherd.cli.context import AsJson, console, print_json
from watcherd.cli.state import transport_of
from watcherd.cli.transports.base import Transport
from watcherd.errors import WatcherdError
from watcherd.operations.apps.choosing import naming
from watcherd.operations.workspace import Workspace
from watcherd.text.wording import listed

if TYPE_CHECKING:
    from watcherd.operations.runs.readiness import Readiness

commands = typer.Typer()


@commands.command()
def wait(
    context: typer.Context,
    day: Annotated[
        date, typer.Option("--date", parser=date_argument, metavar="DATE", help="The suite's day.")
    ],
    names: AppNames = None,
    tags: Tags = None,
    every: Every = False,
    until: Annotated[
        Literal["built", "audited", "published"],
        typer.Option(case_sensitive=False, help="What to wait for."),
    ] = "built",
    timeout: Annotated[
        timedelta | None,
        typer.Option(parser=duration_argument, metavar="TIME", help="Like 2h; 0 asks once."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Wait until a day is ready. It exits 1 at the timeout."""
    transport, choice = transport_of(context, Workspace.open), choice_of(names, tags, every)
    give_up_at = inf if timeout is None else time.monotonic() + timeout.total_seconds()
    with transport.patiently(give_up_at):
        answers = _await_all(transport, apps_of(transport, choice, "read"), day, until, give_up_at)
    if as_json:
        print_json(answers[0] if choice.is_one else answers)
    for answer in (one for one in answers if one.ready and not as_json):
        verdict = f" The audit's verdict: {answer.audit}." if until == "audited" else ""
        skipped = f" Given up: {listed(answer.skipped)}." if answer.skipped else ""
        left_out = "".join(f" {sentence}" for sentence in answer.left_out)
        console.print(f"{answer.app}: {day} is {until}.{skipped}{left_out}{verdict}")
    if unready := [
        " ".join([f"{one.app}: {day} is not {until}.", *one.reasons])
        for one in answers
        if not one.ready
    ]:
        hint = "" if transport.daemon_is_up else " The daemon is not running."
        raise WatcherdError("\n".join(unready) + hint)


def _await_all(
    transport: Transport, apps: Sequence[str], day: date, until: str, give_up_at: float
) -> list["Readiness"]:
    """Asks until one round finds every app ready, or the time is up. Returns that round.

    An app that was ready in an earlier round is asked again, since a resend may have come.
    """
    from watcherd.web.api.readiness import LONGEST_WAIT_SECONDS, wait_for_day

    def ask(app: str, seconds: float = 0) -> "Readiness":
        with naming(app, apps):
            return transport.ask(wait_for_day, app=app, date=day, until=until, seconds=seconds)

    answers = [ask(app) for app in apps]
    while (left := give_up_at - time.monotonic()) > 0 and not all(one.ready for one in answers):
        latest = ask(next(a.app for a in answers if not a.ready), min(left, LONGEST_WAIT_SECONDS))
        if latest.ready or time.monotonic() >= give_up_at:
            answers = [latest if app == latest.app else ask(app) for app in apps]
    return answers
