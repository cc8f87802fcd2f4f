"""Says how far each app has come with its watcher's history, and how long the rest may take."""

from dataclasses import dataclass
from datetime import date
from statistics import median

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.runs import lifecycle
from watcherd.runs.loads import SET_ASIDE
from watcherd.runs.store.inventories import days_behind
from watcherd.state.queries import IS_UNFINISHED
from watcherd.state.statuses import LoadStatus, RunStatus
from watcherd.state.tables import DayRow, DeliveryRow, LoadRow, RunRow, StoredDayRow
from watcherd.text.wording import counted

_BATCHES_TIMED = 10


@dataclass(frozen=True)
class HistoryProgress:
    """Counts the days of a watcher's history by how far one app has come with them."""

    app: str
    days: int  # that have arrived
    built: int
    queued: int  # in a run that has yet to end
    set_aside: int
    skipped: int
    arriving: int  # beyond `days`: some of their files have come
    absent: int  # between its first day and its last, with no delivery of any kind
    seconds_left: int | None  # for the queued ones, at the pace of its last batches

    @property
    def summary(self) -> str:
        """Gives the progress in a few short sentences."""
        text = f"{self.built:,} of {counted(self.days, 'day')} built"
        if self.seconds_left is not None:
            text += f", about {_roughly(self.seconds_left)} left"
        idle = self.days - self.built - self.queued - self.set_aside - self.skipped
        others = {
            "set aside": self.set_aside,
            "skipped": self.skipped,
            "in no run": idle,
            "more arriving": self.arriving,
            "in between with no file": self.absent,
        }
        rest = ", ".join(f"{count:,} {how}" for how, count in others.items() if count)
        return f"{text}; {rest}." if rest else f"{text}."


def history_progress(session: Session, config: Config, name: str) -> list[HistoryProgress]:
    """Returns the progress of each of a watcher's apps, or nothing if it has no `history`."""
    if config.watchers[name].history is None:
        return []
    query = select(DeliveryRow).filter_by(watcher=name, in_history=True).order_by(DeliveryRow.day)
    rows = session.scalars(query).all()
    absent = 0
    if rows:
        first, last = rows[0].day, rows[-1].day
        delivered = select(DayRow.day).where(DayRow.watcher == name, DayRow.received > 0)
        have = {row.day for row in rows}
        have.update(session.scalars(delivered.where(DayRow.day.between(first, last))))
        absent = (last - first).days + 1 - len(have)
    arrived = [row for row in rows if row.fingerprint]
    return [
        _of_app(session, app, arrived, len(rows) - len(arrived), absent)
        for app in config.apps_of(name)
    ]


def _of_app(
    session: Session, app: str, arrived: list[DeliveryRow], arriving: int, absent: int
) -> HistoryProgress:
    own = select(LoadRow.period, LoadRow.fingerprint, LoadRow.status).filter_by(app=app)
    found = session.execute(own.where(LoadRow.period.in_([row.period for row in arrived])))
    loads = {(period, fingerprint): status for period, fingerprint, status in found}
    statuses = {
        r.day: loads.get((r.period, r.fingerprint or "")) for r in arrived if not r.skip_reason
    }
    loaded = {day for day, status in statuses.items() if status == LoadStatus.LOADED}
    built = loaded.difference(days_behind(session, app), _days_stuck(session, app))
    set_aside = {day for day, status in statuses.items() if status in SET_ASIDE}
    queued = _days_in_runs(session, app) & (statuses.keys() - built - set_aside)
    pace = _pace(session, app) if queued else None
    return HistoryProgress(
        app=app,
        days=len(arrived),
        built=len(built),
        queued=len(queued),
        set_aside=len(set_aside),
        skipped=len(arrived) - len(statuses),
        arriving=arriving,
        absent=absent,
        seconds_left=None if pace is None else round(pace * len(queued)),
    )


def _days_stuck(session: Session, app: str) -> list[date]:
    """Lists the days that some process cannot build, since rows that it needs have gone."""
    is_stuck = StoredDayRow.stored["stuck"][0].as_string().is_not(None)
    return list(session.scalars(select(StoredDayRow.day).filter_by(app=app).where(is_stuck)))


def _days_in_runs(session: Session, app: str) -> set[date]:
    runs = session.scalars(select(RunRow).where(RunRow.lane == app, IS_UNFINISHED))
    return {day for run in runs for day in lifecycle.days_of(run)}


def _pace(session: Session, app: str) -> float | None:
    """Gives the seconds that a day of history has taken, from each batch's start to its end.

    Spark's start is a large part of a batch, so the steps' own times would promise too much.
    """
    done = select(RunRow).filter_by(app=app, trigger="history", status=RunStatus.SUCCEEDED)
    rates = [
        (run.ended_at - run.started_at).total_seconds() / len(days)
        for run in session.scalars(done.order_by(RunRow.id.desc()).limit(_BATCHES_TIMED))
        if run.started_at and run.ended_at and (days := lifecycle.days_of(run))
    ]
    return median(rates) if rates else None


def _roughly(seconds: int) -> str:
    minutes = max(1, round(seconds / 60))
    return counted(minutes, "minute") if minutes < 120 else counted(round(minutes / 60), "hour")
