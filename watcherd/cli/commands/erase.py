"""Defines the `erase` and `scrub` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watcherd.cli.commands.deploy import DryRun
from watcherd.cli.commands.runs import Wait, follow
from watcherd.cli.context import Yes, confirm, console, plain, print_table
from watcherd.cli.state import local_transport, workspace_of
from watcherd.cli.terminal import run_until_stopped
from watcherd.operations.access.actions import recording
from watcherd.text.wording import counted, listed

if TYPE_CHECKING:
    from watcherd.operations.data.erasing import ErasurePlan

commands = typer.Typer()


@commands.command()
def erase(
    context: typer.Context,
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VALUE]...", help="Visitor ids or ECIDs, or values of --column."),
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="Erase the visitors with a hit that has a value in it.")
    ] = None,
    file: Annotated[
        list[Path] | None, typer.Option(help="CSV with the values, or one on each line.")
    ] = None,
    heading: Annotated[
        str | None, typer.Option(help="Of the file's column with the values.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of the file.")] = "utf-8",
    app: Annotated[list[str] | None, typer.Option(help="Only these apps, not all.")] = None,
    dry_run: DryRun = False,
    wait: Wait = True,
    yes: Yes = False,
) -> None:
    """Remove visitors from every table and old version. They stay out of later loads."""
    from watcherd.operations.data.erasing import plan_erasure, queue_erasure
    from watcherd.operations.data.erasing_input import read_values

    workspace = workspace_of(context)
    given = [(f"Value {number}", text) for number, text in enumerate(values or (), 1)]
    given += [one for path in file or () for one in read_values(path, column, heading, encoding)]
    plan = run_until_stopped(plan_erasure(workspace, given, column, app or ()))
    _describe(plan)
    if not dry_run:
        confirm("Erase these, and delete the tables' old versions? It cannot be undone.", yes)
        apps = [name for store in plan.stores for name in store.apps]
        with recording(workspace, "erase", ", ".join(apps)) as outcome:
            outcome.runs = run_until_stopped(queue_erasure(workspace, plan))
        follow(local_transport(workspace), outcome.runs, wait=wait)


@commands.command()
def scrub(context: typer.Context, app: str, wait: Wait = True, yes: Yes = False) -> None:
    """Apply privacy.drop and privacy.hash to stored rows."""
    from watcherd.operations.data.erasing import private_columns, queue_scrub

    workspace = workspace_of(context)
    for verb, columns in zip(("Drops", "Hashes"), private_columns(workspace, app), strict=True):
        if columns:
            console.print(plain(f"{verb} {', '.join(columns)}."))
    console.print("Rejects lose their text, development's tables their rows, and old versions go.")
    confirm(f"Rewrite the tables of {app}? It cannot be undone.", yes)
    with recording(workspace, "scrub", app) as outcome:
        outcome.runs = [queue_scrub(workspace, app)]
    follow(local_transport(workspace), outcome.runs, wait=wait)


_CLASSIFICATIONS = (
    "A classification loses a key only if it is an erased value of its variable, or a visitor's id."
    " To erase a customer's own key, give it with --column. Its file and Adobe's copy keep it."
)


def _describe(plan: "ErasurePlan") -> None:
    rows: list[tuple[object, ...]] = []
    notes, targets = [], []
    for store in plan.stores:
        for one in store.found.tables:
            name = f"{one.table} (development)" if one.is_development else one.table
            dates = " to ".join(dict.fromkeys(str(day) for day in (one.first, one.last) if day))
            if one.app in store.apps:
                rows.append((one.app, name, f"{one.rows:,}", dates))
            else:
                notes.append(
                    f"App {one.app} holds them too, and keeps its rows. Add --app {one.app}."
                )
        notes += store.found.unerased_copies
        if any(plan.config.apps[app].classifications for app in store.apps):
            notes.append(_CLASSIFICATIONS)
        targets += [target for app in store.apps for target in plan.config.apps[app].publish]
    if rows:
        console.print(f"Found {counted(plan.visitors, 'visitor')}.")
        print_table(["App", "Table", "Rows", "Dates"], rows)
    if plan.unmatched:
        notes.insert(0, f"In no table now, but kept out of later loads: {listed(plan.unmatched)}.")
    if rows and targets:
        notes.append(f"Those dates are published again to {', '.join(dict.fromkeys(targets))}.")
    notes += plan.unreached
    notes.append(
        "Not reached: the delivered files, joined files, backups, a bucket's old versions, and"
        " a warehouse's time travel."
    )
    for note in dict.fromkeys(notes):
        console.print(plain(note))
