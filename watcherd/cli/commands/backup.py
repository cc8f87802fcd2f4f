"""Defines the `backup` command."""

from pathlib import Path

import typer

from watcherd.cli.context import config_of, console
from watcherd.cli.state import used_workspace

commands = typer.Typer()


@commands.command()
def backup(context: typer.Context, file: Path) -> None:
    """Copy the state database to a new file. The daemon may be up."""
    from watcherd.operations.data.backup import back_up

    workspace = used_workspace(config_of(context))
    back_up(workspace, file)
    console.print(f"To restore it, stop the daemon and copy {file} to {workspace.state.path}.")
