"""Takes a consistent copy of the state, even while the daemon runs."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.workspace import Workspace
from watcherd.runs.reconcile.repairs import cancel_destructive
from watcherd.state.database import BUSY_SECONDS


def back_up(workspace: Workspace, target: Path) -> None:
    try:
        target.touch(mode=0o600, exist_ok=False)
    except FileExistsError:
        raise UsageError(f"{target} exists. Name a new file.") from None
    try:
        with closing(sqlite3.connect(workspace.state.path, timeout=BUSY_SECONDS)) as database:
            database.execute("VACUUM INTO ?", [str(target.absolute())])
        _cancel_destructive_work(target)
    except (sqlite3.Error, DatabaseError) as error:
        target.unlink()
        raise WatcherdError(f"Cannot write the backup {target}: {error}.") from None


def _cancel_destructive_work(backup: Path) -> None:
    """Cancels the destructive work that is queued in the backup.

    By the time that the backup is restored, that work may have run or been cancelled.
    """
    engine = create_engine(URL.create("sqlite", database=str(backup)), poolclass=NullPool)
    with Session(engine) as session, session.begin():
        cancel_destructive(session, None, utc_now())
