"""Running an app or a job over dates that a user names."""

from dataclasses import dataclass, replace
from datetime import date
from hashlib import sha256

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.config.problems import no_such
from watcherd.config.sections.jobs import MAX_DAYS
from watcherd.contract.processes import process_of, traits_of
from watcherd.contract.spec import Mode
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.calendar import days_between
from watcherd.feeds.period import Period
from watcherd.operations.apps.deploying import follow_config, impact_on_tables
from watcherd.operations.watchers.periods import periods_meant
from watcherd.operations.workspace import Workspace
from watcherd.runs import lifecycle
from watcherd.runs.deployments import development, production
from watcherd.runs.queue.batches import (
    Order,
    batch_size,
    deliveries_for,
    order_for,
    order_for_app,
    queue_dates,
    seconds_per_day,
)
from watcherd.runs.queue.triggers import job_days
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import RunRow
from watcherd.watching.polling import refresh_ledger


@dataclass(frozen=True)
class Request:
    name: str  # an app or a job
    first: date | None = None
    last: date | None = None
    period: Period | None = None
    processes: tuple[str, ...] = ()
    mode: Mode | None = None
    dev: bool = False
    sample: float | None = None  # the share of visitors to keep, in development


@dataclass(frozen=True)
class BackfillPlan:
    request: Request
    config: DeployedConfig  # with the version of the app that will run
    order: Order
    days: list[date]
    batches: int
    deliveries: int
    undelivered: list[date]  # days of which its loader has nothing to take
    records: int  # as far as manifests say
    estimated_seconds: float | None
    dropped: dict[str, int]  # by table: the dates that it would lose

    @property
    def key(self) -> str:
        """Identifies the request, so that one that is made again resumes its runs."""
        definition = self.config.apps[self.order.app].definition if self.order.app else ""
        what = (self.order, self.days[0], self.days[-1], self.request.period, self.request.sample)
        return sha256(f"{what}{definition if self.order.dev else ''}".encode()).hexdigest()


async def plan_runs(workspace: Workspace, request: Request, *, dry: bool = False) -> BackfillPlan:
    state, edited = workspace.state, workspace.config
    if not (request.dev or dry):
        await follow_config(workspace)
    config = development(edited) if request.dev else await state.read(production, edited)
    order, days = _order(config, request), _days(config, request)
    dropped = {}
    if order.app and "loader" in order.processes:
        await refresh_ledger(state, config, config.apps[order.app].watcher)
    if order.app and order.mode == "drop_and_replace" and not order.dev:
        impact = await impact_on_tables(config, order.app)
        chosen = set(order.processes) - {"loader"}
        tables = [table for table in impact.tables if table.process in chosen]
        dropped = {table.table: len(set(table.dates) - set(days)) for table in tables}
    taken = await state.read(deliveries_for, config, order, days, _only_periods(config, request))
    same = RunRow.app == order.app if order.app else RunRow.job == order.job
    seconds = await state.read(seconds_per_day, same)
    return BackfillPlan(
        request=request,
        config=config,
        order=order,
        days=days,
        batches=-(-len(days) // batch_size(config, order, len(days))),
        deliveries=len(taken),
        undelivered=sorted(set(days) - {row.day for row in taken})
        if "loader" in order.processes
        else [],
        records=sum(row.records or 0 for row in taken),
        estimated_seconds=seconds and seconds * len(days),
        dropped=dropped,
    )


def queue_plan(session: Session, plan: BackfillPlan) -> list[int]:
    """Queues a run for each batch of the plan, and returns the runs' ids.

    If the same request is still unfinished, it returns that request's runs instead, and retries
    those that failed or were cancelled.
    """
    now, request, order = utc_now(), plan.request, plan.order
    unfinished = session.scalar(
        select(RunRow)
        .where(RunRow.status.in_(lifecycle.ACTIVE), RunRow.request == plan.key)
        # One that only waits for Adobe's figures has built its tables, so it is done again.
        .where(RunRow.due_at.is_(None) | (RunRow.due_at <= now) | RunRow.error.is_not(None))
    )
    if unfinished:
        same = select(RunRow).filter_by(request=plan.key, created_at=unfinished.created_at)
        runs = list(session.scalars(same.order_by(RunRow.id)))
        for run in runs:
            if run.status in (RunStatus.FAILED, RunStatus.CANCELLED):
                lifecycle.retry(run, now)
    else:
        runs = queue_dates(
            session, plan.config, order, plan.days, now, _only_periods(plan.config, request)
        )
        for run in runs:
            run.request, run.sample = plan.key, request.sample
            if order.app and order.dev:
                run.definition = plan.config.apps[order.app].definition
        session.flush()
    return [run.id for run in runs]


def _order(config: DeployedConfig, request: Request) -> Order:
    name = request.name
    if name in config.apps:
        order = order_for_app(config, name, "user", config.apps[name].processes)
    elif name in config.jobs:
        order = order_for(config, name, "user")
    else:
        raise UsageError(no_such("app or job", name, {**config.apps, **config.jobs}))
    if order.app is None and (request.dev or request.processes or request.mode):
        raise UsageError(f"'{name}' runs a script, which has no development, processes or mode.")
    if request.sample is not None and not request.dev:
        raise UsageError("A sample is only for development. Add --dev.")
    available = [p for p in order.processes if not (request.dev and traits_of(p).is_external)]
    for process in request.processes:
        if process not in (*available, *map(process_of, available)):
            raise UsageError(no_such("process to run called", process, dict.fromkeys(available)))
    processes = tuple(
        p for p in available if {p, process_of(p)}.intersection(request.processes or available)
    )
    if not processes:
        raise WatcherdError(f"'{name}' has no process that can run here.")
    mode = request.mode or order.mode
    if order.app and mode == "drop_and_replace":  # no table may keep a date that tb_event drops
        following = config.apps[order.app].builders if "event" in processes else ()
        processes = tuple(dict.fromkeys((*processes, *following)))
    return replace(order, processes=processes, mode=mode, dev=request.dev)


def _days(config: DeployedConfig, request: Request) -> list[date]:
    first, last = request.first, request.last
    if request.period:
        if first or last:
            raise UsageError("Give either --period, or --from and --to.")
        return [request.period.day]
    if first and last:
        if first > last:
            raise UsageError(f"--from {first} is after --to {last}.")
        if (last - first).days > MAX_DAYS:
            raise UsageError(f"{first} to {last} is more than 20 years.")
        return days_between(first, last)
    is_job = request.name in config.jobs and not (first or last)
    if is_job and (days := job_days(config, request.name, utc_now())):
        return days
    raise UsageError("Say which dates to run, with --from and --to, or with --period.")


def _only_periods(config: DeployedConfig, request: Request) -> list[str]:
    """Lists the keys of the periods that the request is kept to. A whole date needs none."""
    if request.period is None or request.period.hour is None:
        return []
    app = request.name if request.name in config.apps else config.job(request.name).app
    watcher = app and config.audited_watcher(app)
    meant = periods_meant(config.watchers[watcher], request.period) if watcher else [request.period]
    return [period.key for period in meant]
