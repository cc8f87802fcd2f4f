"""Defines the `init` command."""

import asyncio
import shlex
from pathlib import Path
from typing import Annotated

import typer

from watcherd.cli.context import console, plain

commands = typer.Typer()


@commands.command()
def init(
    context: typer.Context,
    url: Annotated[
        str,
        typer.Argument(help="A folder, or an s3://, gs://, az://, sftp://, ftp:// or hdfs:// URL."),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "--config", "-o", help="The file to write: watcherd.yaml."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    store: Annotated[str, typer.Option(help="Where the tables will live.")] = "lake",
    timezone: Annotated[str | None, typer.Option(help="In place of the inferred zone.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="In place of the cloud's address.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of the connection. Repeatable."),
    ] = None,
) -> None:
    """Look at a feed's folder and write a config for it."""
    from watcherd.operations.watchers.init.config_text import (
        describe_backlog,
        describe_gaps,
        describe_shape,
        describe_zone,
    )
    from watcherd.operations.watchers.init.initialising import InitRequest, initialise

    config_file = output or context.obj or Path("watcherd.yaml")
    request = InitRequest(url, config_file, force, endpoint, settings or (), store, timezone)
    findings, notes = asyncio.run(initialise(request))

    lines = []
    for finding in findings:
        lines += [
            f"{finding.suite}: {finding.frequency}, {describe_shape(finding)}",
            f"  Backlog: {describe_backlog(finding)}.",
        ]
        if finding.start_date:
            lines.append(
                f"  That is large, so start_date is {finding.start_date}: only the last week "
                "of deliveries is loaded. Remove it to load them all."
            )
        if finding.gaps:
            lines.append(f"  {describe_gaps(finding)}")
        if names := ", ".join(finding.absent_columns):
            lines.append(f"  Columns to add in Adobe: {names}. `check` says what each costs.")
        if timezone is None:
            lines.append(f"  Time zone: {describe_zone(finding)} Confirm it before the first run.")
    option = f"--config {shlex.quote(str(config_file))}"
    lines += [*notes, "", f"Wrote {config_file}. Next:"]
    lines += [f"  watcherctl {option} check", f"  watcherd {option} --once"]
    console.print(plain("\n".join(lines)))
