"""Assembles the watcherctl program from its commands."""

import logging
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from watcherd.cli.commands import (
    access,
    audit,
    backfill,
    backup,
    check,
    classifications,
    console,
    dataflows,
    days,
    ddl,
    demo,
    deploy,
    environment,
    erase,
    init,
    load,
    mapping,
    notify,
    profile,
    query,
    report,
    runs,
    status,
    tables,
    wait,
    watchers,
)
from watcherd.cli.terminal import Version, program, run_program
from watcherd.errors import UsageError
from watcherd.logs import configure_logging

# These reach the state only through `transport_of`.
REMOTE_COMMANDS = (
    *("status", "list", "pause", "resume", "poll", "reset", "days", "skip", "resend", "accept"),
    *("jobs", "run", "runs", "logs", "retry", "cancel", "rebuild", "wait"),
    *("deploy", "rollback", "versions", "adopt", "audit", "report", "dataflows", "actions"),
)
_SHARED_OPTIONS = ("--config", "-c", "--url", "--ca-file")

app = program()
for module in (
    *(demo, init, load, check, environment, notify, status, console, access, backup),
    *(watchers, days, backfill, runs, wait, deploy, erase),
    *(report, query, tables, ddl, mapping, classifications, audit, dataflows, profile),
):
    app.add_typer(module.commands)


@app.callback()
def watcherctl(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", envvar="WATCHERD_CONFIG", help="The config file."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Ask this daemon, with WATCHERD_TOKEN."),
    ] = None,
    ca_file: Annotated[
        Path | None,
        typer.Option(envvar="WATCHERD_CA_FILE", metavar="FILE", help="A private CA, for --url."),
    ] = None,
    _: Version = False,
) -> None:
    """Look at and steer watcherd. It works on the state, with the daemon up or down."""
    context.obj = config
    configure_logging(logging.WARNING)
    if url is None:
        return
    if context.invoked_subcommand not in REMOTE_COMMANDS:
        raise UsageError(
            f"`{context.invoked_subcommand}` needs the daemon's machine, so it does not work with"
            f" --url. These do: {', '.join(REMOTE_COMMANDS)}."
        )
    from watcherd.cli.transports.remote import Remote

    context.meta["remote"] = partial(Remote, url, os.environ.get("WATCHERD_TOKEN"), ca_file)


def _shared_options_first(arguments: list[str]) -> list[str]:
    """Moves `--config` and `--url` to the front, since people as often write them last."""
    shared, rest, words = [], [], iter(arguments)
    for word in words:
        if word == "--":
            rest += [word, *words]
        elif word in _SHARED_OPTIONS:
            shared += [word, next(words, "")]
        elif word.startswith("--") and word.partition("=")[0] in _SHARED_OPTIONS:
            shared.append(word)
        else:
            rest.append(word)
    return shared + rest


def main() -> None:
    run_program(app, _shared_options_first(sys.argv[1:]))
