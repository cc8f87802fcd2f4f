"""Detects that the clock has gone back, and moves the due times in the state back with it."""

from datetime import datetime, timedelta

import structlog
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from watcherd.state.tables import (
    AuditRow,
    HeartbeatRow,
    OutboxRow,
    RunRow,
    ScheduleRow,
    StepRow,
    WatcherRow,
)

SMALLEST_JUMP = timedelta(minutes=1)
# As in cron: after a smaller jump, a job waits rather than run twice for one time.
SMALLEST_FOR_CRON = timedelta(hours=3)
_WAITS = (
    RunRow.due_at,
    StepRow.due_at,
    OutboxRow.due_at,
    AuditRow.due_at,
    AuditRow.second_look_at,
    WatcherRow.poll_requested_at,
)

log = structlog.get_logger(__name__)


def note_time(session: Session, now: datetime) -> bool:
    """Saves the time as a heartbeat, and says whether the clock has gone back since the last.

    If it has, each due time is moved so that its wait keeps the length that it had left.
    """
    last = session.scalar(select(HeartbeatRow.at))
    session.merge(HeartbeatRow(id=1, at=now))
    if last is None or last - now < SMALLEST_JUMP:
        return False
    log.warning("the clock went back", from_time=f"{last:%FT%TZ}")
    for column in _WAITS:
        for row in session.scalars(select(column.class_).where(column > now)).all():
            setattr(row, column.key, max(now, getattr(row, column.key) - (last - now)))
    if last - now >= SMALLEST_FOR_CRON:
        session.execute(delete(ScheduleRow))
    return True
