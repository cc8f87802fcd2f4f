"""Defines the `query` command."""

import asyncio
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from watcherd.cli.context import AsCsv, AsJson, config_of, console, print_bytes
from watcherd.contract.reading import RowFormat
from watcherd.errors import UsageError
from watcherd.runs.spark.tools import started_ahead

if TYPE_CHECKING:
    from watcherd.operations.data.query import Stores

commands = typer.Typer()

Store = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Read this store, and no config. A folder or a bucket's URL."),
]
Dev = Annotated[bool, typer.Option("--dev", help="The tables that `run --dev` built.")]


async def chosen_stores(context: typer.Context, store: str | None, dev: bool) -> "Stores":
    from watcherd.operations.data.query import store_at, stores_of

    stores = await stores_of(config_of(context)) if store is None else store_at(store)
    return replace(stores, dev=dev)


# SQL may start with a `--` comment, which must not be taken for an option.
@commands.command(context_settings={"ignore_unknown_options": True})
def query(
    context: typer.Context,
    sql: Annotated[str, typer.Argument(help="One DuckDB statement, or - to read it from stdin.")],
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    store: Store = None,
    dev: Dev = False,
) -> None:
    """Run SQL over the tables and views. It cannot change them."""
    if as_json and as_csv:
        raise UsageError("Choose one of --json and --csv.")
    text = sys.stdin.read().removeprefix("\ufeff") if sql == "-" else sql
    width = console.width if console.is_terminal else None
    form: RowFormat = "json" if as_json else "csv" if as_csv else "text"

    async def print_rows() -> None:
        async with started_ahead("query", prints=True):
            from watcherd.operations.data.query import stream_query

            stores = await chosen_stores(context, store, dev)
            await stream_query(text, stores, print_bytes, form, width)

    asyncio.run(print_rows())
