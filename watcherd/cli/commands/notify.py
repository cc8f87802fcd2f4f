"""Defines the `notify` command."""

from typing import Annotated

import typer
from rich.text import Text

from watcherd.cli.context import AsJson, config_of, print_json, print_table
from watcherd.cli.state import recording_if_possible
from watcherd.cli.terminal import run_until_stopped
from watcherd.errors import UsageError

commands = typer.Typer()


@commands.command()
def notify(
    context: typer.Context,
    channel: Annotated[str | None, typer.Argument(help="Only this one, such as email.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Send a test. It may page someone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Try email, Slack, PagerDuty and webhooks."""
    from watcherd.operations.check.channels import try_channels

    if not test:
        raise UsageError("Pass --test to send a test through every channel.")
    config = config_of(context)
    with recording_if_possible(config, "notify test", channel or "") as outcome:
        trials = run_until_stopped(try_channels(config, channel))
        outcome.message = " ".join(f"{one.channel}: {one.status}." for one in trials)
    if as_json:
        print_json(trials)
    else:
        styles = {"ok": "green", "failed": "red"}
        rows = [(one.channel, Text(one.status, styles[one.status]), one.message) for one in trials]
        print_table(("Channel", "Status", "Result"), rows)
    raise typer.Exit(int(any(one.status == "failed" for one in trials)))
