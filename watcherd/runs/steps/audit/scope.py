"""Works out which hours of a day may be audited, and from when."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig
from watcherd.feeds.calendar import expected_periods, period_end
from watcherd.feeds.completeness import DayStatus
from watcherd.feeds.period import Period
from watcherd.runs.lifecycle import days_of
from watcherd.runs.loads import cover_of, old_history_days
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import AuditRow, DayRow, LoadRow, RunRow


@dataclass(frozen=True)
class Scope:
    day: date
    hours: tuple[int, ...]  # that have fired and settled
    is_whole: bool
    settles_at: datetime  # for the last of the periods that were asked about


def days_to_audit(
    session: Session, config: DeployedConfig, run: RunRow, now: datetime
) -> list[date]:
    """Lists a run's days, less the old days of history that nobody has asked to audit.

    Years of those would use up Adobe's rate limit, which all of a company's tools share.
    """
    days, name = days_of(run), config.audited_watcher(run.app or "")
    if name is None or run.trigger == "user":
        return days
    old = old_history_days(session, name, config.watchers[name], days, now)
    old -= set(
        session.scalars(select(AuditRow.day).filter_by(app=run.app).where(AuditRow.day.in_(old)))
    )
    return [day for day in days if day not in old]


def scope_of(
    session: Session,
    config: DeployedConfig,
    app: str,
    day: date,
    periods: Collection[str],
    now: datetime,
) -> Scope | None:
    """Returns what can be audited of a day, or None while nothing comparable has fired.

    `periods` are those of the run.
    """
    audit, zone = config.audit_of(app), config.audit_zone(app)
    every = expected_periods(day, "hourly", zone)
    fired = _fired(session, config, app, every, periods) if every else ()
    if not fired or (audit.granularity == "daily" and fired != every):
        return None
    settles = {period: period_end(period, zone) + audit.lag for period in fired}
    own = [Period.from_key(key) for key in periods if key.startswith(day.isoformat())]
    asked = fired if fired == every else [p for p in fired if any(map(p.overlaps, own))] or fired
    hours = tuple(period.hour or 0 for period in fired if settles[period] <= now)
    return Scope(day, hours, len(hours) == len(every), max(settles[period] for period in asked))


def _fired(
    session: Session,
    config: DeployedConfig,
    app: str,
    every: tuple[Period, ...],
    periods: Collection[str],
) -> tuple[Period, ...]:
    """Lists the hours of a day that the audited app has loaded, or is loading in this run.

    An hour of a 15-minute feed needs all its quarters. Once no more is awaited of the day, it lists
    all the hours, even one that never came.
    """
    watcher, day = config.audited_watcher(app), every[0].day
    if watcher is None:
        return every
    verdict = session.get(DayRow, (watcher, day))
    if verdict is None or not verdict.fired:
        return ()
    loads = session.scalars(select(LoadRow).filter_by(app=config.audited_app(app), day=day)).all()
    in_other_runs = any(
        one.status == LoadStatus.QUEUED and one.period not in periods for one in loads
    )
    if verdict.status != DayStatus.WAITING and not in_other_runs:
        return every
    held = {
        one.period for one in loads if (one.stored and not one.is_spare) or one.period in periods
    }
    cover = cover_of(verdict, config.watchers[watcher])
    lacking = [period for period in cover if period.key not in held]
    return tuple(hour for hour in every if not any(map(hour.overlaps, lacking)))
