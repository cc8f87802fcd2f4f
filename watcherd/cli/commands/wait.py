"""Defines the `wait` command, for schedulers."""

from datetime import date, timedelta
from typing import Annotated, Literal

import typer

from watcherd.cli.arguments import date_argument, duration_argument
from watcherd.cli.context import AsJson, console, print_json, workspace_of
from watcherd.errors import WatcherdError
from watcherd.text.wording import listed

commands = typer.Typer()


@commands.command()
def wait(
    context: typer.Context,
    app: str,
    day: Annotated[
        date, typer.Option("--date", parser=date_argument, metavar="DATE", help="The suite's day.")
    ],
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
    from watcherd.operations.runs.readiness import wait_until

    workspace = workspace_of(context)
    answer = wait_until(workspace, app, day, until, timeout)
    if as_json:
        print_json(answer)
    elif answer.ready:
        verdict = f" The audit's verdict: {answer.audit}." if until == "audited" else ""
        skipped = f" Given up: {listed(answer.skipped)}." if answer.skipped else ""
        console.print(f"{app}: {day} is {until}.{skipped}{verdict}")
    if not answer.ready:
        hint = [] if workspace.daemon_is_up else ["The daemon is not running."]
        raise WatcherdError(" ".join([f"{app}: {day} is not {until}.", *answer.reasons, *hint]))
