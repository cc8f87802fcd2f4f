"""Defines the `tables` command."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from rich.cells import cell_len, set_cell_size
from rich.filesize import decimal as size_text

from watcherd.cli.commands.query import Dev, Store, chosen_stores
from watcherd.cli.context import AsJson, console, plain, print_json, print_table
from watcherd.cli.display import folded
from watcherd.runs.spark.tools import started_ahead
from watcherd.text.wording import counted, listed

if TYPE_CHECKING:
    from watcherd.contract.reading import TableReply, TableSummary

commands = typer.Typer()

_LONGEST_CELL = 40
_PIPE_WIDTH = 160
_GAP = 2


@commands.command()
def tables(
    context: typer.Context,
    table: Annotated[str | None, typer.Argument(help="A table, or its view.")] = None,
    as_json: AsJson = False,
    store: Store = None,
    dev: Dev = False,
    every_column: Annotated[
        bool, typer.Option("--all", help="List each numbered column in the schema.")
    ] = False,
) -> None:
    """List the tables, or show one: its schema, state and rows."""

    async def show() -> None:
        async with started_ahead("list_tables" if table is None else "describe_table"):
            from watcherd.operations.data.query import describe_table, list_tables

            stores = await chosen_stores(context, store, dev)
            if table is None:
                found = await list_tables(stores)
                return print_json(found) if as_json else _print_list(found)
            reply = await describe_table(table, stores)
        if as_json:
            return print_json(reply)
        _print_details(reply.details)
        _print_schema(reply, every_column)
        _print_state(reply)
        return _print_preview(reply)

    asyncio.run(show())


def _dates(table: "TableSummary") -> str:
    return " to ".join(dict.fromkeys(filter(None, (table.first_date, table.last_date))))


def _print_list(found: Sequence["TableSummary"]) -> None:
    if not found:
        console.print("No table has been built yet.")
        return
    print_table(
        ["TABLE", "APP", "ROWS", "SIZE", "DATES", "VIEWS"],
        (
            [t.name, t.app, f"{t.rows:,}", size_text(t.size), _dates(t), ", ".join(t.views)]
            for t in found
        ),
    )


def _print_details(table: "TableSummary") -> None:
    details = {
        "Display name": table.display_name,
        "App": table.app and f"{table.app}, process {table.process}",
        "Report suite": table.report_suite,
        "Location": table.location,
        "Views": ", ".join(table.views),
        "Rows": f"{table.rows:,} in {counted(table.files, 'file')} of {size_text(table.size)}",
        "Dates": _dates(table),
        "Version": f"{table.version}, of {table.updated_at:%Y-%m-%d %H:%M:%S} UTC",
    }
    print_table(["Table", table.name], (pair for pair in details.items() if pair[1]))


def _print_schema(reply: "TableReply", every_column: bool) -> None:
    console.print(f"\nSchema: {counted(len(reply.columns), 'column')}", style="bold")
    rows = [[c.name, c.type, c.label or "", c.function or ""] for c in reply.columns]
    print_table(["COLUMN", "TYPE", "LABEL", "FUNCTION"], rows if every_column else folded(rows))


def _print_state(reply: "TableReply") -> None:
    console.print("\nState", style="bold")
    print_table(
        ["DATE", "ROWS", "FILES", "SIZE", "RUNS"],
        ([s.date, f"{s.rows:,}", s.files, size_text(s.size), listed(s.runs)] for s in reply.state),
    )


def _print_preview(reply: "TableReply") -> None:
    """Prints a table's sample rows, in groups of columns that fit the screen.

    Empty columns are left out, and those with the same value in every row are listed once.
    """
    values = {
        column.label or column.name: [row.get(column.name, "") for row in reply.preview]
        for column in reply.columns
    }
    filled = {heading: cells for heading, cells in values.items() if any(cells)}
    console.print(
        f"\nPreview: {counted(len(reply.preview), 'row')}, newest files first", style="bold"
    )
    if filled and (empty := len(values) - len(filled)):
        console.print(f"Not shown: {counted(empty, 'column')} with no value in these rows.")
    if same := {heading: cells[0] for heading, cells in filled.items() if len(set(cells)) == 1}:
        print_table(["IN EVERY ROW", ""], ([h, _cut(value)] for h, value in same.items()))
    numbers = ["#", *map(str, range(1, len(reply.preview) + 1))]
    columns = [list(map(_cut, [h, *cells])) for h, cells in filled.items() if h not in same]
    room = (console.width if console.is_terminal else _PIPE_WIDTH) - len(numbers[-1])
    for band in _bands(columns, room):
        heading, *lines = map("  ".join, zip(*map(_padded, [numbers, *band]), strict=True))
        console.print(plain("\n" + heading.rstrip()), style="bold")
        console.print(plain("\n".join(map(str.rstrip, lines))))


def _cut(text: str) -> str:
    return text if cell_len(text) <= _LONGEST_CELL else set_cell_size(text, _LONGEST_CELL - 1) + "…"


def _padded(column: list[str]) -> list[str]:
    width = max(map(cell_len, column))
    return [set_cell_size(cell, width) for cell in column]


def _bands(columns: list[list[str]], room: int) -> Iterator[list[list[str]]]:
    band: list[list[str]] = []
    used = 0
    for column in columns:
        width = _GAP + max(map(cell_len, column))
        if band and used + width > room:
            yield band
            band, used = [], 0
        band.append(column)
        used += width
    if band:
        yield band
