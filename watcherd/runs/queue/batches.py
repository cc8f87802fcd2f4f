"""Queues a job over dates, in bounded batches."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from statistics import median

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from watcherd.config.model import Config, DeployedConfig
from watcherd.contract.processes import traits_of
from watcherd.contract.spec import Mode
from watcherd.runs import lifecycle
from watcherd.runs.loads import follow_binding, take
from watcherd.state.queries import IS_LOADABLE, ON_ITS_DAY
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import DayRow, DeliveryRow, RunRow


@dataclass(frozen=True)
class Order:
    """A description of what to run, from which a run is made for each batch of dates."""

    job: str
    app: str | None
    processes: tuple[str, ...]
    runtime: str
    trigger: lifecycle.Trigger
    mode: Mode = "replace_range"
    dev: bool = False

    def new_run(self, now: datetime) -> RunRow:
        run = lifecycle.new_run(self.processes, now)
        run.job, run.app, run.runtime = self.job, self.app, self.runtime
        run.trigger, run.mode, run.dev = self.trigger, self.mode, self.dev
        run.lane = f"{self.app}{'/dev' if self.dev else ''}" if self.app else f"/{self.job}"
        return run


def order_for(config: Config, job_name: str, trigger: lifecycle.Trigger) -> Order:
    job = config.job(job_name)
    if job.app is None:
        return Order(job_name, None, ("script",), job.runtime or "default", trigger)
    app = config.apps[job.app]
    processes = tuple(process for process in app.processes if job.runs(process))
    return Order(job_name, job.app, processes, job.runtime or app.runtime, trigger, job.mode)


def order_for_app(
    config: Config, app: str, trigger: lifecycle.Trigger, processes: Sequence[str]
) -> Order:
    """Makes an order to run `processes` outside any job. The app's name stands as the job's."""
    return Order(app, app, tuple(processes), config.apps[app].runtime, trigger)


def order_outside_jobs(
    config: DeployedConfig, app: str, trigger: lifecycle.Trigger, steps: Collection[str]
) -> Order:
    """Makes an order to run `steps` outside any job, on the runtime where they usually run.

    That is the runtime of a job that runs any of them, if the job names one, or else the app's.
    """
    order = order_for_app(config, app, trigger, list(steps))
    jobs = (job for job in config.jobs_of(app).values() if any(map(job.runs, steps)))
    return replace(order, runtime=next((job.runtime for job in jobs if job.runtime), order.runtime))


def rebuilding_processes(config: DeployedConfig, app: str) -> list[str]:
    """Lists the app's steps that build or publish from tb_raw."""
    return [name for name in config.apps[app].processes if traits_of(name).follows_raw]


def batch_size(config: DeployedConfig, order: Order, days: int) -> int:
    """Returns the most days that one run may take.

    There is no limit for `drop_and_replace`, which replaces a table in one commit, or for a script,
    which gets all its dates at once.
    """
    if order.app is None or order.mode == "drop_and_replace":
        return max(days, 1)
    return config.apps[order.app].batch_days


def deliveries_for(
    session: Session,
    config: DeployedConfig,
    order: Order,
    days: Collection[date],
    only_periods: Collection[str] = (),
) -> list[DeliveryRow]:
    """Lists the deliveries of `days` that an order loads, or only those of `only_periods`.

    Days that have not fired are left out, unless a user gave the order.
    """
    if order.app is None or "loader" not in order.processes:
        return []
    query = select(DeliveryRow).where(
        DeliveryRow.watcher == config.apps[order.app].watcher,
        DeliveryRow.day.in_(days),
        IS_LOADABLE,
    )
    if only_periods:
        query = query.where(DeliveryRow.period.in_(only_periods))
    if order.trigger != "user":
        query = query.join(DayRow, ON_ITS_DAY).where(DayRow.fired)
    return list(session.scalars(query))


def add_deliveries(session: Session, run: RunRow, deliveries: Sequence[DeliveryRow]) -> None:
    if run.app and not run.dev:
        take(session, run.app, deliveries)
    run.periods = sorted({*run.periods, *(row.period for row in deliveries)})


def queue_dates(
    session: Session,
    config: DeployedConfig,
    order: Order,
    days: Sequence[date],
    now: datetime,
    only_periods: Collection[str] = (),
) -> list[RunRow]:
    if not order.processes:
        return []
    if order.app and not order.dev:
        follow_binding(session, config, order.app, now)
    runs, size = [], batch_size(config, order, len(days))
    for start in range(0, len(days), size):
        run, batch = order.new_run(now), days[start : start + size]
        run.dates = [str(day) for day in batch]
        add_deliveries(session, run, deliveries_for(session, config, order, batch, only_periods))
        runs.append(run)
    session.add_all(runs)
    return runs


def seconds_per_day(session: Session, same: ColumnElement[bool]) -> float | None:
    """Returns the median seconds per date of recent successful runs that match `same`.

    It returns None if there are no such runs.
    """
    recent = session.scalars(
        select(RunRow)
        .where(
            RunRow.status == RunStatus.SUCCEEDED,
            same,
            RunRow.trigger.not_in(("upkeep", "privacy", "classify")),
        )
        .order_by(RunRow.id.desc())
        .limit(20)
    )
    rates = [
        sum(lifecycle.seconds_of(step) or 0 for step in run.steps) / len(days)
        for run in recent
        if (days := lifecycle.days_of(run))
    ]
    return median(rates) if rates else None
