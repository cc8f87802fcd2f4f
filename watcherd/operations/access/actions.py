"""Records who took each action, and lists the records."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.operations.access.callers import caller
from watcherd.operations.workspace import Workspace
from watcherd.state.database import StateError
from watcherd.state.tables import ActionRow, ActionRunRow, RunRow

LONGEST_TEXT = 500


@dataclass
class Outcome:
    """Takes what an action came to, from the code that takes it."""

    message: str = ""
    runs: Sequence[int] = ()  # those that it queued, retried or cancelled


@dataclass(frozen=True)
class Action:
    id: int
    at: datetime
    who: str
    via: str
    name: str
    subject: str
    status: str  # done or failed; begun if it is under way, or its process died
    message: str
    runs: list[int]

    @property
    def outcome(self) -> str:
        others = {"begun": "not finished", "failed": "refused or failed"}
        return others.get(self.status) or self.message or "Done."


@contextmanager
def recording(workspace: Workspace, name: str, subject: str = "") -> Iterator[Outcome]:
    """Records that the caller takes an action. Give it no secret, and nothing of a hit.

    The record is written first, so that no crash can leave an action without one. An error's text
    is never kept, as it may quote either.
    """
    outcome = Outcome()
    with workspace.state.writing() as session:
        action_id = _begin(session, name, subject)
    status: _Ending = "failed"
    try:
        yield outcome
        status = "done"
    finally:
        with suppress(StateError), workspace.state.writing() as session:
            _end(session, action_id, status, outcome)


@asynccontextmanager
async def recording_async(workspace: Workspace, name: str, subject: str) -> AsyncIterator[Outcome]:
    """Does what `recording` does, without blocking the event loop."""
    outcome, action_id = Outcome(), await workspace.state.write(_begin, name, subject)
    status: _Ending = "failed"
    try:
        yield outcome
        status = "done"
    finally:
        with suppress(StateError):
            await workspace.state.write(_end, action_id, status, outcome)


def list_actions(
    workspace: Workspace,
    *,
    who: str | None = None,
    run: int | None = None,
    before: int | None = None,
    limit: int | None = None,
) -> list[Action]:
    """Lists actions, the newest first."""
    query = select(ActionRow).order_by(ActionRow.id.desc()).limit(limit)
    if who:
        query = query.filter_by(who=who)
    if run:
        query = query.where(ActionRow.runs.any(run_id=run))
    if before:
        query = query.where(ActionRow.id < before)
    with workspace.state.reading() as session:
        return [_action(row) for row in session.scalars(query)]


_Ending = Literal["done", "failed"]


def _begin(session: Session, name: str, subject: str) -> int:
    who = caller()
    row = ActionRow(at=utc_now(), who=who.name, via=who.via, name=name, subject=_kept(subject))
    session.add(row)
    session.flush()
    return row.id


def _end(session: Session, action_id: int, status: _Ending, outcome: Outcome) -> None:
    if row := session.get(ActionRow, action_id):
        row.status, row.message = status, _kept(outcome.message)
        runs = session.scalars(select(RunRow.id).where(RunRow.id.in_(outcome.runs)))
        row.runs = [ActionRunRow(run_id=run_id) for run_id in runs]


def _kept(text: str) -> str:
    return text[:LONGEST_TEXT].encode(errors="backslashreplace").decode()


def _action(row: ActionRow) -> Action:
    runs = sorted(one.run_id for one in row.runs)
    return Action(
        row.id, row.at, row.who, row.via, row.name, row.subject, row.status, row.message, runs
    )
