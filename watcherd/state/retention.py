"""Removes old runs and their logs. The ledger is kept: it is what stops a day firing twice."""

import shutil
from datetime import datetime

from sqlalchemy import delete, select

from watcherd.state.database import State
from watcherd.state.tables import ActionRow, ListCallsRow, OutboxRow, RunRow

RUNS_PER_TRANSACTION = 500


def forget_before(state: State, cutoff: datetime) -> None:
    """Deletes the runs, actions, listing counts and refused messages from before the cutoff.

    A run that will still be tried again stays, however old it is, and so do its actions.
    """
    is_over = (RunRow.ended_at < cutoff) & RunRow.due_at.is_(None) & ~RunRow.left_running
    while True:
        with state.writing() as session:
            run_ids = session.scalars(
                select(RunRow.id).where(is_over).order_by(RunRow.id).limit(RUNS_PER_TRANSACTION)
            ).all()
            # Folders go first: a row without one is harmless, but an orphaned folder would stay.
            for run_id in run_ids:
                shutil.rmtree(state.run_folder(run_id), ignore_errors=True)
            session.execute(delete(RunRow).where(RunRow.id.in_(run_ids)))
        if len(run_ids) < RUNS_PER_TRANSACTION:
            break
    with state.writing() as session:
        session.execute(delete(ListCallsRow).where(ListCallsRow.day < cutoff.date()))
        session.execute(delete(ActionRow).where(ActionRow.at < cutoff, ~ActionRow.runs.any()))
        is_refused = OutboxRow.due_at.is_(None) & (OutboxRow.created_at < cutoff)
        session.execute(delete(OutboxRow).where(is_refused))
