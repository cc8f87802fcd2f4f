"""Lists a watcher's days, each with its verdict and the state of every period."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.feeds.period import Period
from watcherd.operations.workspace import Workspace
from watcherd.runs.loads import cover_of
from watcherd.state.inquiries import damaged_periods, remarks
from watcherd.state.queries import IS_GIVEN_UP, ON_ITS_DAY
from watcherd.state.tables import DayRow, DeliveryRow

PeriodState = Literal["arrived", "empty", "late", "resent", "arriving", "skipped", "missing"]


@dataclass(frozen=True)
class DayInfo:
    date: date
    status: str
    expected: int
    received: int
    missing: list[int]  # the hours that lack a delivery
    fired: bool
    deadline: datetime
    periods: dict[str, PeriodState]
    spare: dict[str, PeriodState]  # its deliveries that overlap `periods`, for their late hits
    waiting_for: list[str]
    skipped: dict[str, str]  # period: reason
    skipped_resends: dict[str, str]  # the same, where a delivery stands and its resend stalled
    adobe: dict[str, str]  # by period that is missing, damaged or counts as empty: what Adobe says


@dataclass(frozen=True)
class SkippedDay:
    watcher: str
    date: date
    periods: list[str]


def list_days(
    workspace: Workspace, name: str, first: date | None = None, last: date | None = None
) -> list[DayInfo]:
    """Lists the days that a watcher tracks between two dates, oldest first."""
    watcher, span = workspace.config.watcher(name), (first or date.min, last or date.max)
    with workspace.state.reading() as session:
        days = session.scalars(
            select(DayRow).filter_by(watcher=name).where(DayRow.day.between(*span)).order_by("day")
        ).all()
        deliveries = defaultdict(list)
        resends: dict[date, dict[str, str]] = defaultdict(dict)
        query = select(DeliveryRow, func.json_extract(DeliveryRow.sighting, "$.resend_skip_reason"))
        for row, reason in session.execute(
            query.where(DeliveryRow.watcher == name, DeliveryRow.day.between(*span))
        ):
            deliveries[row.day].append(row)
            if reason and not row.skip_reason:
                resends[row.day][row.period] = reason
        said: dict[date, dict[str, str]] = defaultdict(dict)
        damaged = damaged_periods(session, name, workspace.config.apps_of(name))
        for key, text in remarks(session, name, *span, damaged).items():
            said[Period.from_key(key).day][key] = text
    return [_day_info(watcher, d, deliveries[d.day], resends[d.day], said[d.day]) for d in days]


def last_tracked_day(workspace: Workspace, name: str, until: date) -> date | None:
    """Finds the newest tracked day up to `until`. History may end long before the feed begins."""
    query = select(func.max(DayRow.day)).where(DayRow.watcher == name, DayRow.day <= until)
    with workspace.state.reading() as session:
        return session.scalar(query)


def skipped_days(session: Session, watchers: Collection[str], since: date) -> list[SkippedDay]:
    """Finds the days from `since` on that have periods which were given up, oldest first."""
    query = (
        select(DayRow.watcher, DayRow.day, DeliveryRow.period)
        .join(DeliveryRow, ON_ITS_DAY)
        .where(DayRow.watcher.in_(watchers), DayRow.day >= since, DayRow.received < DayRow.expected)
        .where(IS_GIVEN_UP)
    )
    found = defaultdict(list)
    for name, day, period in session.execute(query):
        found[name, day].append(period)
    return [SkippedDay(name, day, sorted(keys)) for (name, day), keys in sorted(found.items())]


def _day_info(
    watcher: WatcherConfig,
    day: DayRow,
    deliveries: list[DeliveryRow],
    resends: dict[str, str],
    said: dict[str, str],
) -> DayInfo:
    periods: dict[str, PeriodState] = {
        period.key: "missing" if period.key in day.missing else "empty"
        for period in cover_of(day, watcher)
    }
    spare = {row.period: _state(row, day.deadline) for row in deliveries if row.is_spare}
    deliveries = [row for row in deliveries if not row.is_spare]
    return DayInfo(
        date=day.day,
        status=day.status,
        expected=day.expected,
        received=day.received,
        missing=sorted({p.hour for p in map(Period.from_key, day.missing) if p.hour is not None}),
        fired=day.fired,
        deadline=day.deadline,
        periods=periods | {row.period: _state(row, day.deadline) for row in deliveries},
        spare=spare,
        waiting_for=[one for row in deliveries if not row.skip_reason for one in row.waiting_for],
        skipped={row.period: row.skip_reason for row in deliveries if row.skip_reason},
        skipped_resends=resends,
        adobe={key: text for key, text in said.items() if key in periods or key in spare},
    )


def _state(delivery: DeliveryRow, deadline: datetime) -> PeriodState:
    if delivery.skip_reason:
        return "skipped"
    if delivery.arrived_at is None:
        return "arriving"
    if delivery.resent_at:
        return "resent"
    if delivery.records == 0:
        return "empty"
    return "late" if delivery.arrived_at > deadline and not delivery.in_history else "arrived"
