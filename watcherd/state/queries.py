"""Holds the conditions and small queries on deliveries, runs and watchers that many share."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.state.statuses import RunStatus
from watcherd.state.tables import DayRow, DeliveryRow, RunRow, WatcherRow

IS_LOADABLE = DeliveryRow.fingerprint.is_not(None) & DeliveryRow.skip_reason.is_(None)
ON_ITS_DAY = (DayRow.watcher == DeliveryRow.watcher) & (DayRow.day == DeliveryRow.day)
IS_UNFINISHED = RunRow.due_at.is_not(None) | (RunRow.status == RunStatus.RUNNING)


def watcher_row(session: Session, name: str) -> WatcherRow:
    return session.get(WatcherRow, name) or session.merge(WatcherRow(name=name, paused=False))


def is_paused(session: Session, name: str) -> bool:
    return bool(session.scalar(select(WatcherRow.paused).filter_by(name=name)))


def requested_polls(session: Session) -> list[str]:
    requested = select(WatcherRow.name).where(WatcherRow.poll_requested_at.is_not(None))
    return list(session.scalars(requested))
