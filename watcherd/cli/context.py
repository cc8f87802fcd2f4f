"""Holds what every watcherctl command shares: the config, output and confirmation."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

from watcherd.cli.terminal import inert
from watcherd.errors import UsageError, WatcherdError

if TYPE_CHECKING:
    from watcherd.config.model import EditedConfig

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe in a spreadsheet.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]

# Markup is off because file names, labels and hit values are printed.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def config_path(context: typer.Context) -> Path:
    path: Path | None = context.obj
    if path is None:
        raise UsageError("Name the config file with --config FILE or WATCHERD_CONFIG.")
    return path


def config_of(context: typer.Context) -> "EditedConfig":
    from watcherd.config.file.loading import load_config  # slow: `query` starts its tool first

    return load_config(config_path(context))


def plain(value: object) -> Text:
    """Turns a value into printable text, with terminal control codes made harmless."""
    if isinstance(value, Text):
        return value
    return Text("" if value is None else inert(str(value)))


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2))


def print_bytes(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], figures: int = 0
) -> None:
    """Prints a table whose last `figures` columns are aligned on the right."""
    table = Table(box=None, pad_edge=False)
    for place, heading in enumerate(headings, -len(headings)):
        is_figure = place >= -figures
        table.add_column(plain(heading), overflow="fold", justify="right" if is_figure else "left")
    for row in rows:
        table.add_row(*map(plain, row))
    # A pipe has no width, so nothing should wrap in one.
    Console(width=None if console.is_terminal else 1_000_000).print(table)


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise UsageError(f"{question} Pass --yes to agree.")
    if not typer.confirm(question):
        raise WatcherdError("Nothing was changed.")
