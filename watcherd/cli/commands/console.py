"""Defines the `console` command."""

import sys
from typing import Annotated

import typer

from watcherd.cli.state import unused_state, workspace_of
from watcherd.operations.access.actions import recording
from watcherd.operations.overview.console import read_token, rotate_token, sign_in_link

commands = typer.Typer()


@commands.command("console")
def print_link(
    context: typer.Context,
    token: Annotated[bool, typer.Option("--token", help="Print the API's token instead.")] = False,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Make a new token, and end the old one's sign-ins.")
    ] = False,
) -> None:
    """Print the web console's sign-in link. Keep it as you would a password."""
    workspace = workspace_of(context)
    if rotate:
        with recording(workspace, "token rotate", "console"):
            rotate_token(workspace)
    print(read_token(workspace) if token else sign_in_link(workspace))
    if not workspace.is_used:
        print(unused_state(workspace.config), file=sys.stderr)
    if not workspace.daemon_is_up:
        print("The daemon is not running. This works once it is.", file=sys.stderr)
