"""Queues the jobs whose cron time has come. Each next time is a row, so a restart misses none."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import Config, DeployedConfig, EditedConfig
from watcherd.feeds.calendar import days_between
from watcherd.runs.deployments import usable_production
from watcherd.runs.loads import untaken
from watcherd.runs.queue.triggers import queue_job
from watcherd.state.tables import RunRow, ScheduleRow

LONGEST_CATCH_UP = timedelta(days=366)  # more is a wrong clock, not a daemon that was down
_DAY_END = time.max.replace(fold=1)  # some zones repeat the hour before midnight


def cron_is_due(session: Session, config: Config, now: datetime) -> bool:
    known = {row.key: row.next_at for row in session.scalars(select(ScheduleRow))}
    return any(known.get(key, now) <= now for key in _schedules(config))


def queue_cron_jobs(session: Session, edited: EditedConfig, now: datetime) -> None:
    """Queues each job whose cron time has come, and saves its next time.

    Times that were missed while no daemon was up are queued together, over all the days that they
    stood for.
    """
    config, schedules = usable_production(session, edited), _schedules(edited)
    rows = {row.key: row for row in session.scalars(select(ScheduleRow))}
    for key in rows.keys() - schedules.keys():
        session.delete(rows[key])
    for key, (job, expression, zone) in schedules.items():
        row = rows.get(key)
        if row and row.next_at > now:
            continue
        if row:
            missed = _days_with_a_time(expression, row.next_at.astimezone(zone), now)
            days = _dates_meant(config, job, missed) | _left_unloaded(session, config, job)
            queue_job(session, config, job, "cron", days, now)
        # In autumn's repeated hour, the wall clock's next time may already have passed.
        upcoming = CronSim(expression, now.astimezone(zone))
        next_at = next(one for one in upcoming if one.timestamp() > now.timestamp())
        session.merge(ScheduleRow(key=key, next_at=next_at))


def _schedules(config: Config) -> dict[str, tuple[str, str, ZoneInfo]]:
    return {
        f"{name} {one.cron} {one.timezone}": (name, one.cron, ZoneInfo(one.timezone))
        for name, job in config.jobs.items()
        for one in job.triggers
        if one.cron and one.timezone
    }


def _days_with_a_time(expression: str, first: datetime, now: datetime) -> list[date]:
    days = [first.date()]
    while True:
        following = next(CronSim(expression, datetime.combine(days[-1], _DAY_END, first.tzinfo)))
        if following > now:
            return [day for day in days if days[-1] - day < LONGEST_CATCH_UP]
        days.append(following.date())


def _dates_meant(config: DeployedConfig, job: str, todays: list[date]) -> set[date]:
    if dates := config.jobs[job].dates:
        return {day for span in set(map(dates.span, todays)) for day in days_between(*span)}
    return {today - timedelta(days=1) for today in todays}


def _left_unloaded(session: Session, config: DeployedConfig, job: str) -> set[date]:
    """Finds the dates of the job's earlier cron runs that have deliveries still to load.

    Such dates fired, or were resent, after their cron time. There are none if a job loads the app's
    deliveries as they fire.
    """
    app = config.jobs[job].app
    if app is None or not config.jobs[job].runs("loader") or config.loading_job(app):
        return set()
    earlier = session.scalars(select(RunRow.dates).filter_by(app=app, job=job, trigger="cron"))
    days = {date.fromisoformat(day) for dates in earlier for day in dates}
    return set(untaken(session, config, app, days))
