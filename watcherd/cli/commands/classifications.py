"""Defines the `classifications` command."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from watcherd.cli.arguments import FirstDate, LastDate
from watcherd.cli.commands.mapping import App
from watcherd.cli.commands.runs import follow
from watcherd.cli.context import AsJson, console, plain, print_json, print_table
from watcherd.cli.state import found_workspace_of, local_transport, workspace_of
from watcherd.cli.terminal import inert, run_until_stopped
from watcherd.clock import show_time
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.access.actions import recording
from watcherd.text.wording import listed

if TYPE_CHECKING:
    from watcherd.contract.classifications import Match
    from watcherd.operations.apps.classifications import ClassificationInfo, Measurement

commands = typer.Typer()


@commands.command()
def classifications(
    context: typer.Context,
    app: App,
    first: FirstDate = None,
    last: LastDate = None,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="First read the files and export again.")
    ] = False,
    accept: Annotated[
        bool, typer.Option("--accept", help="Refresh, and load one that lost most of its keys.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show an app's classifications, and how many hits match."""
    from watcherd.operations.apps import classifications as operations

    loads = refresh or accept
    if loads and as_json:
        raise UsageError("--json only shows. Run it after --refresh or --accept.")
    workspace = workspace_of(context) if loads else found_workspace_of(context)
    if loads:
        name = f"{'accept' if accept else 'refresh'} classifications"
        with recording(workspace, name, app) as outcome:
            run = run_until_stopped(operations.refresh(workspace, app, accept=accept))
            outcome.runs = [run] if run else []
        if run:
            follow(local_transport(workspace), [run])
    found = operations.list_classifications(workspace, app)
    measured = None
    try:
        measured = run_until_stopped(operations.measure(workspace, app, first, last))
    except UsageError:
        raise
    except WatcherdError as error:
        print(f"The hits that found a key were not counted. {inert(str(error))}", file=sys.stderr)
    if as_json:
        print_json([asdict(one) | _figures(measured, one.dimension) for one in found])
    elif found:
        _print(found, measured)
    else:
        console.print(f"{app} has no classifications. The app's `classifications` gives it some.")
    if loads and any(one.status == "failed" for one in found):
        raise WatcherdError("Not every classification was loaded.")


def _figures(measured: "Measurement | None", dimension: str) -> dict[str, object]:
    if not (measured and (match := measured.matches.get(dimension))):
        return dict.fromkeys(("first", "last", "share", "hits", "found", "missing"))
    share = match.found / match.hits if match.hits else None
    return {"first": measured.first, "last": measured.last, "share": share} | match.model_dump()


def _print(found: Sequence["ClassificationInfo"], measured: "Measurement | None") -> None:
    matches, faults = (measured.matches, measured.faults) if measured else ({}, {})
    print_table(
        ["DIMENSION", "STATUS", "KEYS", "FOUND A KEY", "COLUMNS", "LOADED"],
        (
            [
                one.dimension,
                one.status,
                f"{one.keys:,}",
                (match := matches.get(one.dimension)) and _share(match),
                listed(one.columns, 5),
                one.loaded_at and show_time(one.loaded_at),
            ]
            for one in found
        ),
    )
    if measured:
        console.print(f"\nOf the hits with a value from {measured.first} to {measured.last}.")
    for dimension, match in matches.items():
        if missing := [f"{item} ({hits:,})" for item, hits in match.missing.items()]:
            console.print(plain(f"Commonest in {dimension} with no key: {', '.join(missing)}"))
    for one in found:
        if fault := one.fault or faults.get(one.dimension):
            console.print(plain(f"{one.dimension}: {fault}"), style="yellow")


def _share(match: "Match") -> str:
    return match.per_cent + (f" of {match.hits:,}" if match.hits else "")
