"""Defines the `token` commands `create`, `list` and `revoke`, and `actions`."""

import sys
from typing import Annotated

import typer

from watcherd.cli.context import AsJson, console, plain, print_json, print_table
from watcherd.cli.state import (
    found_workspace,
    found_workspace_of,
    transport_of,
    unused_state,
    workspace_of,
)
from watcherd.clock import show_time
from watcherd.operations.access import tokens
from watcherd.operations.access.actions import Action
from watcherd.operations.access.callers import Role
from watcherd.text.wording import listed
from watcherd.web.api import actions as api

commands = typer.Typer()
token = typer.Typer(help="Create, list and revoke named tokens.", no_args_is_help=True)
commands.add_typer(token, name="token")
Name = Annotated[str, typer.Argument(help="Whose it is. Actions are recorded under this name.")]


@token.command()
def create(
    context: typer.Context,
    name: Name,
    role: Annotated[
        Role,
        typer.Option(case_sensitive=False, help="`read` sees no hit or log, and changes nothing."),
    ],
) -> None:
    """Print a new token. It cannot be shown again."""
    workspace = workspace_of(context)
    print(tokens.create_token(workspace, name, role))
    if not workspace.is_used:
        print(unused_state(workspace.config), file=sys.stderr)


@token.command("list")
def list_tokens(context: typer.Context, as_json: AsJson = False) -> None:
    """List the named tokens and their roles."""
    found = tokens.list_tokens(found_workspace_of(context))
    if as_json:
        print_json(found)
    elif found:
        rows = ((one.name, one.role, show_time(one.created_at), one.created_by) for one in found)
        print_table(["Token", "Role", "Created", "By"], rows)
    else:
        console.print("No named tokens. To make one: watcherctl token create NAME --role read")


@token.command()
def revoke(context: typer.Context, name: Name) -> None:
    """End a token, and its sign-ins, at once."""
    console.print(plain(f"Revoked {tokens.revoke_token(found_workspace_of(context), name)}."))


@commands.command()
def actions(
    context: typer.Context,
    who: Annotated[str | None, typer.Option(help="Only this token's or user's.")] = None,
    run: Annotated[int | None, typer.Option(min=1, help="Only those on this run.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List who did what, newest first."""
    transport = transport_of(context, found_workspace)
    found = transport.ask_pages(api.list_actions, limit, who=who, run=run)
    if as_json:
        print_json(found)
    elif found:
        print_table(["When", "Who", "Via", "Action", "Outcome", "Runs"], map(_row, found))
    else:
        console.print("No actions.")


def _row(action: Action) -> tuple[str, ...]:
    name, runs = f"{action.name} {action.subject}", listed(action.runs) if action.runs else ""
    return show_time(action.at), action.who, action.via, name, action.outcome, runs
