"""Defines the `init` command."""

import asyncio
import shlex
from pathlib import Path
from typing import Annotated

import typer

from watcherd.cli.context import console, plain, print_table
from watcherd.errors import ConfigError, UsageError

commands = typer.Typer()


@commands.command()
def init(
    context: typer.Context,
    url: Annotated[
        str | None,
        typer.Argument(help="A folder, or an s3://, gs://, az://, sftp://, ftp:// or hdfs:// URL."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "--config", "-o", help="The file to write: watcherd.yaml."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    store: Annotated[str, typer.Option(help="Where the tables will live.")] = "lake",
    timezones: Annotated[
        list[str] | None,
        typer.Option("--timezone", metavar="[SUITE=]ZONE", help="In place of the inferred zone."),
    ] = None,
    currencies: Annotated[
        list[str] | None,
        typer.Option("--currency", metavar="[SUITE=]CODE", help="The suite's base currency."),
    ] = None,
    endpoint: Annotated[str | None, typer.Option(help="In place of the cloud's address.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of the connection. Repeatable."),
    ] = None,
    adobe: Annotated[
        bool, typer.Option("--adobe", help="List Adobe's suites and feeds, and link the watchers.")
    ] = False,
    adobe_settings: Annotated[
        list[str] | None,
        typer.Option("--adobe-set", metavar="KEY=VALUE", help="A setting of Adobe's connection."),
    ] = None,
    feeds: Annotated[
        list[int] | None,
        typer.Option("--feed", metavar="ID", help="Watch only this one of Adobe's. Repeatable."),
    ] = None,
) -> None:
    """Look at a feed's folder and write a config for it. With no URL, list Adobe's feeds."""
    from watcherd.operations.watchers.init.company import HEADINGS
    from watcherd.operations.watchers.init.config_text import (
        describe_backlog,
        describe_gaps,
        describe_history,
        describe_shape,
        describe_zone,
    )
    from watcherd.operations.watchers.init.initialising import InitRequest, initialise, open_account

    config_file = output or context.obj or Path("watcherd.yaml")
    account = None
    if adobe or adobe_settings or feeds or url is None:
        try:
            account = asyncio.run(open_account(context.obj or config_file, adobe_settings or ()))
        except ConfigError as error:
            hint = "" if url else " Or give the URL of a feed's folder, to do without Adobe's API."
            raise UsageError(f"Cannot list Adobe's feeds. {error}{hint}") from None
        print_table(HEADINGS, account.rows)
        console.print()
    if url is None:
        console.print(
            "To watch one, name the folder that it goes to: watcherctl init URL --feed ID"
        )
        return
    request = InitRequest(
        url,
        config_file,
        force,
        endpoint,
        settings or (),
        store,
        timezones or (),
        feeds or (),
        currencies or (),
    )
    findings, notes = asyncio.run(initialise(request, account))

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
        if history := finding.history:
            place = f"'{history.path}'" if history.path else "the top folder"
            lines.append(f"  History: daily files in {place}, {describe_history(history)}.")
        if finding.gaps and not finding.feed:
            lines.append(f"  {describe_gaps(finding)}")
        if names := ", ".join(finding.absent_columns):
            lines.append(f"  Columns to add in Adobe: {names}. `check` says what each costs.")
        if finding.feed:
            lines.append(f"  In Adobe it is feed {finding.feed}.")
        if not (finding.given_zone or finding.adobe_zone):
            lines.append(f"  Time zone: {describe_zone(finding)} Confirm it before the first run.")
        if not finding.currency:
            lines.append("  Currency: a feed does not tell it. Set `currency` to label amounts.")
    option = f"--config {shlex.quote(str(config_file))}"
    lines += [*notes, "", f"Wrote {config_file}. Next:"]
    lines += [f"  watcherctl {option} check", f"  watcherd {option} --once"]
    console.print(plain("\n".join(lines)))
