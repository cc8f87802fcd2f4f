"""Queues the jobs that a watcher's firing or a success sets off."""

from collections.abc import Collection
from datetime import date, datetime
from zoneinfo import ZoneInfo

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig
from watcherd.config.sections.jobs import JobConfig, success_key
from watcherd.feeds.calendar import days_between
from watcherd.feeds.period import Period
from watcherd.runs import lifecycle
from watcherd.runs.queue.batches import add_deliveries, deliveries_for, order_for, queue_dates
from watcherd.runs.store.readiness import judge_days
from watcherd.state.queries import spare_periods
from watcherd.state.statuses import LoadStatus, RunStatus
from watcherd.state.tables import AppRow, LoadRow, RunRow

log = structlog.get_logger(__name__)


def after_firing(
    session: Session, config: DeployedConfig, watcher: str, days: Collection[date], now: datetime
) -> None:
    """Queues the jobs that a watcher's firing triggers.

    The job that loads an app's own watcher is left out: `deliveries.queue_fired` queues that.
    """
    for name, job in config.jobs.items():
        follows_ledger = job.app in config.apps_of(watcher) and job.runs("loader")
        if days and job.is_fired_by(watcher) and not follows_ledger:
            queue_job(session, config, name, "watcher", job_days(config, name, now) or days, now)


def after_success(session: Session, config: DeployedConfig, run: RunRow, now: datetime) -> None:
    """Queues the jobs that wait for this run's successes.

    Each success is announced once for each of the run's dates, however often the run is retried.
    """
    if run.dev or run.trigger in ("upkeep", "upgrade"):
        return
    jobs = config.all_jobs
    awaited = {trigger.success for job in jobs.values() for trigger in job.triggers}
    fresh = {
        key: days
        for key, done in _successes(session, config, run).items()
        if key in awaited and (days := {day for day in done if f"{key} {day}" not in run.announced})
    }
    run.announced = [*run.announced, *(f"{key} {d}" for key, days in fresh.items() for d in days)]
    if run.app and (row := session.get(AppRow, run.app)):
        days = fresh.pop(success_key("app", run.app), set())
        row.unannounced = sorted({*row.unannounced, *map(str, days)})
        fresh |= _built_days(session, config, row)
    _queue_awaiting(session, config, fresh, now)


def after_building(session: Session, config: DeployedConfig, app: AppRow, now: datetime) -> None:
    """Starts the jobs of the days that have become built since their runs ended."""
    _queue_awaiting(session, config, _built_days(session, config, app), now)


def _built_days(session: Session, config: DeployedConfig, app: AppRow) -> dict[str, set[date]]:
    """Removes the days that are now built from `app.unannounced`, and returns them.

    They are returned under the app's success key, which is what triggers wait for.
    """
    if not (app.unannounced and app.name in config.apps):
        return {}
    days = list(map(date.fromisoformat, app.unannounced))
    judged = judge_days(session, config, [app.name], days)
    taken = {day: one for (_, day), one in judged.items() if one.is_taken}
    app.unannounced = [str(day) for day, one in taken.items() if not one.is_built]
    return {success_key("app", app.name): {day for day, one in taken.items() if one.is_built}}


def _queue_awaiting(
    session: Session, config: DeployedConfig, successes: dict[str, set[date]], now: datetime
) -> None:
    for name, job in config.all_jobs.items() if successes else ():
        if days := {day for one in job.triggers for day in successes.get(one.success or "", ())}:
            queue_job(session, config, name, "success", job_days(config, name, now) or days, now)


def _successes(session: Session, config: DeployedConfig, run: RunRow) -> dict[str, set[date]]:
    days = set(lifecycle.days_of(run))
    keys = [success_key("job", run.job)] if lifecycle.is_done(run) else []
    if run.app is None:
        return dict.fromkeys(keys, days)
    loads = session.scalars(
        select(LoadRow).where(LoadRow.app == run.app, LoadRow.day.in_(days))
    ).all()
    set_aside = {load.period for load in loads if load.status != LoadStatus.LOADED}
    if set_aside and run.app in config.apps:
        set_aside -= spare_periods(session, config.apps[run.app].watcher, days)
    days -= {Period.from_key(period).day for period in set_aside.intersection(run.periods)}
    if run.trigger in ("watcher", "history") and not run.dates:
        # Another run may have got there first.
        days &= {load.day for load in loads if load.run_id == run.id}
    done = [step.name for step in run.steps if step.status in lifecycle.DONE]
    for process in done:
        keys += [success_key("job", run.job, process), success_key("app", run.app, process)]
    if run.app in config.apps and config.building_processes(run.app).intersection(done):
        keys.append(success_key("app", run.app))  # it waits until each day is built
    return dict.fromkeys(keys, days)


def job_days(config: DeployedConfig, name: str, now: datetime) -> list[date]:
    """Lists the dates that the job's `dates` setting stands for at `now`. It may have none."""
    job = config.job(name)
    if job.dates is None:
        return []
    return days_between(*job.dates.span(now.astimezone(_zone_of(config, job)).date()))


def _zone_of(config: DeployedConfig, job: JobConfig) -> ZoneInfo:
    """Returns a job's time zone, which is its app's or, for a script, its first trigger's."""
    if job.app:
        return config.audit_zone(job.app)
    for trigger in job.triggers:
        if trigger.timezone:
            return ZoneInfo(trigger.timezone)
        if trigger.watcher:
            return config.watchers[trigger.watcher].zone
        if trigger.app:
            return config.audit_zone(trigger.app)
        if trigger.job:
            return _zone_of(config, config.job(trigger.job))
    return ZoneInfo("UTC")


def queue_job(
    session: Session,
    config: DeployedConfig,
    name: str,
    trigger: lifecycle.Trigger,
    days: Collection[date],
    now: datetime,
) -> None:
    """Queues a job for `days`.

    A day that already waits in an unstarted run of the same job and trigger is not queued again.
    Its deliveries are added to that run.
    """
    order, wanted = order_for(config, name, trigger), set(days)
    unstarted = select(RunRow).filter_by(
        status=RunStatus.QUEUED, job=name, trigger=trigger, started_at=None
    )
    for run in session.scalars(unstarted).all():
        if waiting := wanted.intersection(lifecycle.days_of(run)):
            add_deliveries(session, run, deliveries_for(session, config, order, waiting))
            wanted -= waiting
    for run in queue_dates(session, config, order, sorted(wanted), now):
        session.flush()
        log.info("run queued", run=run.id, job=name, trigger=trigger)
