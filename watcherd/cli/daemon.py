"""Defines the watcherd program's command line."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watcherd.cli.terminal import StoppedError, Version, program, run_program, run_until_stopped
from watcherd.contract.imports import quick_imports
from watcherd.errors import WatcherdError
from watcherd.logs import LogFormat, configure_logging

if TYPE_CHECKING:
    from watcherd.operations.workspace import Workspace

app = program()


@app.command()
def watcherd(
    config: Annotated[
        Path, typer.Option("--config", "-c", envvar="WATCHERD_CONFIG", help="The config file.")
    ],
    once: Annotated[
        bool, typer.Option("--once", help="Poll, finish the runs and emails that follow, and exit.")
    ] = False,
    log_format: Annotated[
        LogFormat, typer.Option(help="auto suits terminals and journald.")
    ] = "auto",
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log quiet polls too.")] = False,
    _: Version = False,
) -> None:
    """Watch Adobe Analytics Data Feeds, and build their tables as they arrive."""
    with quick_imports():
        from watcherd.config.file.loading import load_config
        from watcherd.operations.workspace import Workspace
        from watcherd.state.locks import Lock
        from watcherd.watching.ledger import refuse_changed_identities

    configure_logging(logging.DEBUG if verbose else logging.INFO, log_format)
    workspace = Workspace.open(load_config(config))
    lock = Lock(workspace.state.folder, "daemon")
    if not lock.acquire(patience=1):
        raise WatcherdError(f"Another watcherd is using {workspace.state.folder}. Stop it first.")
    with workspace.state.reading() as session:
        refuse_changed_identities(session, workspace.config)
    if once:
        with quick_imports():
            from watcherd.daemon.once import run_once

        raise typer.Exit(0 if run_until_stopped(run_once(workspace)) else 1)
    with suppress(StoppedError):
        run_until_stopped(_serve(workspace))


async def _serve(workspace: "Workspace") -> None:
    from watcherd.daemon.service import Service

    await Service(workspace).run()


def main() -> None:
    run_program(app)
