"""Holds the conditions and small queries on deliveries, runs and watchers that many share."""

from collections.abc import Collection
from datetime import date

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.state.statuses import RunStatus
from watcherd.state.tables import DayRow, DeliveryRow, RunRow, WatcherRow

IS_LOADABLE = DeliveryRow.fingerprint.is_not(None) & DeliveryRow.skip_reason.is_(None)
IS_CHOSEN = IS_LOADABLE & ~DeliveryRow.is_spare  # its day's hits come from it
IS_GIVEN_UP = DeliveryRow.skip_reason.is_not(None) & ~DeliveryRow.is_spare  # its day lacks it
ON_ITS_DAY = (DayRow.watcher == DeliveryRow.watcher) & (DayRow.day == DeliveryRow.day)
IS_UNFINISHED = RunRow.due_at.is_not(None) | (RunRow.status == RunStatus.RUNNING)


def watcher_row(session: Session, name: str) -> WatcherRow:
    return session.get(WatcherRow, name) or session.merge(WatcherRow(name=name, paused=False))


def spare_periods(session: Session, watcher: str, days: Collection[date]) -> set[str]:
    query = select(DeliveryRow.period).filter_by(watcher=watcher, is_spare=True)
    return set(session.scalars(query.where(DeliveryRow.day.in_(days))))


def is_paused(session: Session, name: str) -> bool:
    return bool(session.scalar(select(WatcherRow.paused).filter_by(name=name)))


def requested_polls(session: Session) -> list[str]:
    requested = select(WatcherRow.name).where(WatcherRow.poll_requested_at.is_not(None))
    return list(session.scalars(requested))
