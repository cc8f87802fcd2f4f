"""Says whether a watcher's days have arrived, been built and passed their audits.

The cost grows with the days asked for, not with the history.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import Config, DeployedConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.contract.audit import AuditStatus
from watcherd.contract.breakdowns import BreakdownAudit
from watcherd.feeds.completeness import DayStatus, latest_day
from watcherd.feeds.lateness import due_at
from watcherd.feeds.period import QUARTERS, Period
from watcherd.operations.watchers.days import DayInfo, PeriodState, list_days, skipped_days
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import usable_production
from watcherd.runs.store.readiness import Judged, Key, judge_days
from watcherd.state.tables import AuditRow, DayRow

# A period that has not come is `upcoming` until it ends, then `awaited` until it is late.
Cell = PeriodState | Literal["upcoming", "awaited"]
Tables = Literal["built", "unbuilt", "set_aside"]


@dataclass(frozen=True)
class Standing:
    day: DayInfo
    cells: dict[str, Cell]  # by period
    tables: dict[str, Tables]  # by app, once it has taken any of the day
    audits: dict[str, str]  # by app
    reasons: dict[str, tuple[str, ...]]  # by app: why its tables are not built

    @property
    def lacking(self) -> list[str]:
        overdue = ("missing",) if self.day.status == DayStatus.WAITING else ("missing", "arriving")
        return [period for period, cell in self.cells.items() if cell in overdue]

    @property
    def grid(self) -> list[Period]:
        """Lays the day's periods out in rows of 24 hours. A 15-minute feed has four such rows."""
        in_quarters = any(Period.from_key(key).frequency == "15m" for key in self.cells)
        minutes = QUARTERS if in_quarters else [None]
        return [Period(self.day.date, hour, minute) for minute in minutes for hour in range(24)]


@dataclass(frozen=True)
class Yesterday:
    date: date
    status: DayStatus | None  # None if the day is not tracked
    skipped: int  # periods that were given up
    tables: dict[str, Tables]
    audits: dict[str, str]


def today_of(watcher: WatcherConfig) -> date:
    return latest_day(watcher.policy, utc_now())


def last_ended_day(config: Config) -> date:
    """Returns the latest day that has ended in every watcher's zone."""
    todays = map(today_of, config.watchers.values())
    return min(todays, default=utc_now().date()) - timedelta(days=1)


def standings(
    workspace: Workspace, config: DeployedConfig, name: str, first: date, last: date
) -> list[Standing]:
    """Returns how each of a watcher's days stands, newest first. `config` is production's."""
    days, now = list_days(workspace, name, first, last), utc_now()
    with workspace.state.reading() as session:
        span = [day.date for day in days]
        judged = judge_days(session, config, config.apps_of(name), span)
        tables, audits = _tables(config, judged), _audits(session, config, span, judged)
    return [
        Standing(
            day,
            _cells(day, config.watchers[name], now),
            tables[name, day.date],
            audits[name, day.date],
            {app: judged[app, day.date].lacks for app in tables[name, day.date]},
        )
        for day in reversed(days)
    ]


def yesterdays(workspace: Workspace, config: DeployedConfig) -> dict[str, Yesterday]:
    """Returns how yesterday stands for each watcher, in that watcher's zone."""
    days = {name: today_of(one) - timedelta(days=1) for name, one in config.watchers.items()}
    span = sorted(set(days.values()))
    with workspace.state.reading() as session:
        query = select(DayRow.watcher, DayRow.day, DayRow.status)
        rows = session.execute(query.where(DayRow.watcher.in_(days), DayRow.day.in_(span)))
        statuses = {(name, day): status for name, day, status in rows}
        found = skipped_days(session, days, min(span, default=date.max))
        skipped = Counter({(one.watcher, one.date): len(one.periods) for one in found})
        apps = [name for name, app in config.apps.items() if app.watcher]
        judged = judge_days(session, config, apps, span)
        tables, audits = _tables(config, judged), _audits(session, config, span, judged)
    return {
        name: Yesterday(
            day, statuses.get((name, day)), skipped[name, day], tables[name, day], audits[name, day]
        )
        for name, day in days.items()
    }


def yesterday_is_ready(workspace: Workspace) -> dict[str, bool]:
    """Says for each app that loads a feed whether the day before today, in its zone, is ready."""
    with workspace.state.reading() as session:
        config = usable_production(session, workspace.config)
        days = {
            name: today_of(config.watchers[app.watcher]) - timedelta(days=1)
            for name, app in config.apps.items()
            if app.watcher
        }
        judged = judge_days(session, config, days, set(days.values()))
    return {app: not judged[app, day].reasons for app, day in days.items()}


def _cells(day: DayInfo, watcher: WatcherConfig, now: datetime) -> dict[str, Cell]:
    cells: dict[str, Cell] = dict(day.periods)
    for key, state in day.periods.items():
        if state == "missing" and day.status == DayStatus.WAITING:
            overdue = now - due_at(Period.from_key(key), watcher.policy)
            if overdue < timedelta():
                cells[key] = "upcoming"
            elif watcher.late_after is None or overdue < watcher.late_after:
                cells[key] = "awaited"
    return cells


def _tables(config: DeployedConfig, judged: dict[Key, Judged]) -> dict[Key, dict[str, Tables]]:
    found: dict[Key, dict[str, Tables]] = defaultdict(dict)
    for (app, day), one in judged.items():
        if one.is_taken:
            state: Tables = "built" if one.is_built else "set_aside" if one.set_aside else "unbuilt"
            found[config.apps[app].watcher, day][app] = state
    return found


def _audits(
    session: Session, config: DeployedConfig, days: list[date], judged: dict[Key, Judged]
) -> dict[tuple[str | None, date], dict[str, str]]:
    """Returns each app's audit status, by watcher and day.

    A pass shows as waiting while it covers only some hours, or the day's tables are not built. It
    shows as `totals_match` if a breakdown differs, or a chosen one could not be compared.
    """
    apps = [name for name, app in config.apps.items() if app.audit]
    by_item = AuditRow.report["breakdowns"]
    query = select(AuditRow.app, AuditRow.day, AuditRow.status, AuditRow.is_whole, by_item)
    found: dict[tuple[str | None, date], dict[str, str]] = defaultdict(dict)
    for app, day, status, is_whole, breakdowns in session.execute(
        query.where(AuditRow.app.in_(apps), AuditRow.day.in_(days))
    ):
        tables = judged.get((config.audited_app(app) or "", day))
        is_early = status == AuditStatus.PASSED and (
            not is_whole or bool(tables and not tables.is_built)
        )
        doubts = (BreakdownAudit.model_validate(one).is_in_doubt for one in breakdowns or ())
        shown = "totals_match" if status == AuditStatus.PASSED and any(doubts) else status
        found[config.audited_watcher(app), day][app] = AuditStatus.WAITING if is_early else shown
    return found
