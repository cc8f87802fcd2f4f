"""Defines the `list`, `pause`, `resume`, `poll` and `reset` commands."""

from functools import partial
from typing import Annotated

import typer

from watcherd.cli.context import AsJson, Yes, confirm, console, print_json, print_table
from watcherd.cli.state import found_workspace, transport_of, used_workspace
from watcherd.cli.terminal import StoppedError
from watcherd.cli.transports.base import TransportError
from watcherd.clock import show_time
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.workspace import Workspace
from watcherd.web.api import watchers as api

commands = typer.Typer()
WatcherName = Annotated[str, typer.Argument(metavar="WATCHER")]


@commands.command("list")
def list_watchers(
    context: typer.Context,
    tag: Annotated[str | None, typer.Option(help="Only watchers with this tag.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the watchers."""
    every = transport_of(context, found_workspace).ask(api.list_watchers)
    found = [w for w in every if not tag or tag in w.tags]
    if as_json:
        print_json(found)
        return
    print_table(
        ["Watcher", "State", "Feed", "Apps", "Last poll", "Tags", "Description"],
        [
            (
                one.name,
                one.state,
                f"{one.frequency}, {one.timezone}",
                ", ".join(one.apps),
                (show_time(one.last_poll) or "never") + (" (failed)" if one.error else ""),
                ", ".join(one.tags),
                one.description,
            )
            for one in found
        ],
    )


@commands.command()
def pause(context: typer.Context, name: WatcherName, yes: Yes = False) -> None:
    """Stop polling a watcher, across restarts too."""
    advice = "To start a daemon with the watcher paused, give it `active: false`."
    transport = transport_of(context, partial(used_workspace, advice=advice))
    console.print(transport.ask(api.pause, watcher=name).message)


@commands.command()
def resume(context: typer.Context, name: WatcherName, yes: Yes = False) -> None:
    """Poll a paused watcher again. It catches up on what came meanwhile."""
    console.print(transport_of(context, used_workspace).ask(api.resume, watcher=name).message)


@commands.command()
def poll(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="[WATCHER]")] = None,
) -> None:
    """List a watcher's folder now, or every active watcher's."""
    transport, errors = transport_of(context, Workspace.open), []
    active = [one.name for one in transport.ask(api.list_watchers) if one.state == "active"]
    for one in [name] if name else active:
        try:
            transport.ask(api.poll, watcher=one, wait=True)
        except (UsageError, TransportError, StoppedError):
            raise
        except WatcherdError as error:
            errors.append(f"{one}: {error}" if one in active else str(error))
        else:
            console.print(f"{one}: polled. See its verdicts with: watcherctl days {one}")
    if errors:
        raise WatcherdError("\n".join(errors))
    if not transport.daemon_is_up:
        console.print("No daemon is up, so runs and emails wait for one, or for watcherd --once.")


@commands.command()
def reset(context: typer.Context, name: WatcherName, yes: Yes = False) -> None:
    """Forget a watcher's ledger. Then its suite or zone can change."""
    transport_of(context, Workspace.find).ask(api.get_watcher, watcher=name)
    confirm(f"Forget the deliveries and verdicts of '{name}'? Its tables stay as they are.", yes)
    console.print(transport_of(context, used_workspace).ask(api.reset, watcher=name).message)
