"""Opens the state for a command, or the way to a daemon. Only these need SQLAlchemy."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import typer

from watcherd.cli.context import config_of, print_bytes
from watcherd.cli.terminal import inert
from watcherd.cli.transports.base import Transport
from watcherd.cli.transports.local import Local, Opening
from watcherd.config.model import EditedConfig
from watcherd.errors import WatcherdError
from watcherd.operations.access.actions import Outcome, recording
from watcherd.operations.workspace import Workspace
from watcherd.state.database import StateError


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
