"""Defines the `mapping` commands `show`, `export`, `import`, `try` and `autofill`."""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from watcherd.cli.context import (
    AsJson,
    Yes,
    config_of,
    confirm,
    console,
    plain,
    print_json,
    print_table,
)
from watcherd.cli.display import folded
from watcherd.cli.state import recording_if_possible
from watcherd.contract.spec import Weekday
from watcherd.errors import WatcherdError
from watcherd.text.wording import counted

if TYPE_CHECKING:
    from watcherd.config.model import EditedConfig
    from watcherd.operations.apps.mapping import Proposal


def try_expression(
    context: typer.Context,
    app: Annotated[str, typer.Argument(help="The app's name.")],
    expression: Annotated[str, typer.Argument(help="Spark SQL, as in a mapping entry.")],
    process: Annotated[
        Literal["event", "product", "session", "visitor", "connector"],
        typer.Option(case_sensitive=False, help="The process whose rows it is tried on."),
    ] = "event",
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most rows to show.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Check an expression and show its result on real rows. Changes nothing."""
    from watcherd.operations.apps import expressions

    config = config_of(context)
    result = asyncio.run(expressions.try_expression(config, app, process, expression, limit))
    if as_json:
        print(result.as_json, end="")
    elif not result.rows_tried:
        console.print(f"It is valid and gives {result.type}. There are no rows to try it on yet.")
    else:
        print_table(result.headings, ([_shown(value) for value in row] for row in result.rows))
        console.print(
            f"\nIt gives {result.type}. Tried on {counted(result.rows_tried, 'row')}:"
            f" {result.nulls:,} null, {counted(result.failed_casts, 'failed cast')}."
        )
        for example in result.failing_inputs:
            console.print(f"A cast failed for {example}")


def _shown(value: str | None) -> str:
    return "NULL" if value is None else value


commands = typer.Typer()
mapping = typer.Typer(help="Show, export, import and try an app's columns.", no_args_is_help=True)
commands.add_typer(mapping, name="mapping")

App = Annotated[str, typer.Argument(help="The app's name.")]
Owner = Annotated[str, typer.Argument(help="The app's name, or a template's.")]
Template = Annotated[
    str | None, typer.Option(metavar="NAME", help="Write the mapping to this template instead.")
]
Process = Annotated[
    Literal["event", "product", "session", "visitor"],
    typer.Option(case_sensitive=False, help="The process whose mapping it is."),
]


@mapping.command()
def show(
    context: typer.Context,
    app: Owner,
    process: Process = "event",
    as_json: AsJson = False,
    every_column: Annotated[bool, typer.Option("--all", help="List each numbered column.")] = False,
) -> None:
    """List your entries, then the default columns."""
    from watcherd.operations.apps.mapping import show_mapping

    columns = asyncio.run(show_mapping(config_of(context), app, process))
    if as_json:
        print_json(columns)
        return
    own = [[c.name, c.label, "config", c.function or c.default] for c in columns if c.in_config]
    rest = [[c.name, c.label or "", "default", c.default or ""] for c in columns if not c.in_config]
    print_table(
        ["NAME", "LABEL", "FROM", "VALUE"], [*own, *(rest if every_column else folded(rest))]
    )


@mapping.command()
def export(
    context: typer.Context,
    app: Owner,
    file: Annotated[Path | None, typer.Argument(help="By default, standard output.")] = None,
    process: Process = "event",
) -> None:
    """Write every column as CSV, to edit in a spreadsheet."""
    from watcherd.operations.apps.mapping import export_mapping

    content = asyncio.run(export_mapping(config_of(context), app, process))
    if file is None:
        sys.stdout.buffer.write(content)
        return
    try:
        file.write_bytes(content)
    except OSError as error:
        raise WatcherdError(f"Cannot write {file}: {error.strerror}.") from None
    console.print(f"Wrote {file}.")


@mapping.command("import")
def import_(
    context: typer.Context,
    app: Owner,
    file: Annotated[Path, typer.Argument(help="CSV or JSON with name, label and function.")],
    process: Process = "event",
    encoding: Annotated[str, typer.Option(help="The file's, such as cp1252.")] = "utf-8",
    replace: Annotated[
        bool, typer.Option("--replace", help="Remove the entries that the file does not name.")
    ] = False,
    template: Template = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and show only.")] = False,
    yes: Yes = False,
) -> None:
    """Put a file's labels and functions in the config, once checked."""
    from watcherd.operations.apps.mapping import propose_import

    config = config_of(context)
    proposal = asyncio.run(propose_import(config, app, process, file, encoding, replace, template))
    if not proposal.changes:
        console.print("Nothing changes.")
        return
    print_table(
        ["NAME", "FIELD", "WAS", "BECOMES"],
        ([c.name, c.field, c.old or "(not set)", c.new or "(not set)"] for c in proposal.changes),
    )
    for reason in proposal.notes:
        console.print(reason)
    if dry_run:
        console.print("Nothing was written.")
        return
    if replace:
        confirm("Replace the mapping?", yes)
    _save_proposal(config, proposal, "mapping import", f"{template or app} {process}")


mapping.command("try")(try_expression)


@mapping.command()
def autofill(
    context: typer.Context,
    app: App,
    week_start: Annotated[
        Weekday | None,
        typer.Option(case_sensitive=False, metavar="DAY", help="Also set the week's first day."),
    ] = None,
    process: Process = "event",
    connection: Annotated[
        str | None, typer.Option(help="By default, the audit's or the watcher's.")
    ] = None,
    template: Template = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show only.")] = False,
    yes: Yes = False,
) -> None:
    """Fill in labels and variables' settings from Adobe."""
    from watcherd.operations.apps.autofill import fetch_filling, propose_autofill

    config = config_of(context)
    filling = asyncio.run(fetch_filling(config, app, process, connection, week_start, template))
    proposal = asyncio.run(propose_autofill(config, app, process, filling, template))
    changes = proposal.changes
    if changes:
        rows = ([c.name, c.new, filling.functions.get(c.name)] for c in changes)
        print_table(["NAME", "BECOMES", "FUNCTION"], rows)
    for note in (*filling.remarks, *proposal.notes):
        console.print(plain(note))
    if not changes or dry_run:
        console.print("Nothing was written." if changes else "Nothing changes.")
        return
    confirm(f"Save {counted(len(changes), 'change')}?", yes)
    _save_proposal(config, proposal, "mapping autofill", f"{template or app} {process}")


def _save_proposal(config: "EditedConfig", proposal: "Proposal", action: str, subject: str) -> None:
    saved = f"Saved {counted(len(proposal.changes), 'change')}"
    with recording_if_possible(config, action, subject) as outcome:
        proposal.draft.save()
        outcome.message = f"{saved}."
    console.print(f"{saved} in {config.path}. {proposal.next_step}")
