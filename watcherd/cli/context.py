"""Holds what every watcherctl command shares: the config, the state, output and confirmation."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

from watcherd.cli.terminal import inert
from watcherd.cli.transports.base import Transport
from watcherd.cli.transports.local import Local, Opening
from watcherd.config.file.loading import load_config
from watcherd.config.model import EditedConfig
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.access.actions import Outcome, recording
from watcherd.operations.workspace import Workspace
from watcherd.state.database import StateError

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


def config_of(context: typer.Context) -> EditedConfig:
    return load_config(config_path(context))


def workspace_of(context: typer.Context) -> Workspace:
    """Opens the state, and creates it if there is none."""
    return Workspace.open(config_of(context))


def transport_of(context: typer.Context, opening: Opening) -> Transport:
    """Returns the way to the daemon at `--url`, or else to the state, which `opening` opens."""
    remote: Callable[[], Transport] | None = context.meta.get("remote")
    return remote() if remote else Local(config_of(context), opening, print_bytes)


def local_transport(workspace: Workspace) -> Transport:
    return Local(workspace.config, lambda _: workspace, print_bytes)


def found_workspace_of(context: typer.Context) -> Workspace:
    return found_workspace(config_of(context))


def found_workspace(config: EditedConfig) -> Workspace:
    """Opens the state without creating one, and warns if no daemon has used it."""
    workspace = Workspace.find(config)
    if not workspace.is_used:
        print(unused_state(workspace.config), file=sys.stderr)
    return workspace


def used_workspace(config: EditedConfig, advice: str = "") -> Workspace:
    """Opens the state, and refuses one that no daemon has used.

    It is for commands such as `pause`, which would mislead if they changed a state that nothing
    reads.
    """
    workspace = Workspace.find(config)
    if not workspace.is_used:
        raise WatcherdError(f"{unused_state(config)} Nothing was changed. {advice}".strip())
    return workspace


@contextmanager
def recording_if_possible(config: EditedConfig, name: str, subject: str = "") -> Iterator[Outcome]:
    """Records an action that needs no state, if there is a state that this user may write.

    Whoever edits the config need not be the daemon's user, so the action goes on without it.
    """
    outcome = Outcome()
    with ExitStack() as stack:
        try:
            if Workspace.has_state(config):
                outcome = stack.enter_context(recording(Workspace.open(config), name, subject))
        except (StateError, OSError) as error:
            print(f"This is not recorded as an action. {inert(str(error))}", file=sys.stderr)
        yield outcome


def unused_state(config: EditedConfig) -> str:
    return (
        f"No daemon has used this state, {inert(str(config.state_dir))}. If one runs elsewhere,"
        " use watcherctl on its machine, or with --url."
    )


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
