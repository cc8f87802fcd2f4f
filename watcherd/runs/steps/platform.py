"""The control plane's half of a step that sends to Experience Platform.

Ingestion takes many minutes. So the step goes back to the queue while batches are on their way,
which frees its app's lane, and a tool follows them. It succeeds once Platform has ingested them.
"""

from datetime import date, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.contract.platform import PlatformBatch, PlatformFigures, PlatformOrder
from watcherd.contract.processes import PUBLISH, process_of, traits_of
from watcherd.contract.publish import PlatformTarget, PublishSpec
from watcherd.contract.result import StepResult, StepStatus
from watcherd.contract.spec import PlatformRequest
from watcherd.errors import ConfigError, WatcherdError
from watcherd.feeds.completeness import DayStatus
from watcherd.notify.notices.platform_notices import batches_settled
from watcherd.runs import lifecycle
from watcherd.runs.deployments import live_version, with_definition
from watcherd.runs.spark.specs import app_credentials
from watcherd.runs.spark.targets import target_credentials
from watcherd.runs.spark.tools import call_tool
from watcherd.runs.steps.hooks import Preparing, Settling, decided
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import DayRow, DeploymentRow, LoadRow, PlatformBatchRow, RunRow, StepRow

_TIME_LIMIT = timedelta(minutes=10)
_MOST_FAULTS_TOLD = 5


def with_order(
    session: Session, config: DeployedConfig, run: RunRow, spec: PublishSpec
) -> PublishSpec:
    """Adds to a target's spec what the state knows of its deploy, its days and its batches."""
    assert run.app and isinstance(spec.target, PlatformTarget)
    app, datasets = run.app, [one.id for one in spec.target.datasets]
    watcher = config.apps[app].watcher
    deploys = {one: _deploy_of(session, config, app, one) for one in datasets}
    days, is_waiting = (
        select(DayRow.day).filter_by(watcher=watcher),
        DayRow.status == DayStatus.WAITING,
    )
    to_load = select(LoadRow.day).filter_by(status=LoadStatus.QUEUED, app=app)
    newest = select(func.max(PlatformBatchRow.updated_at)).filter_by(app=app)
    known = {one: session.scalar(newest.filter_by(dataset=one)) for one in datasets}
    order = PlatformOrder(
        queued_at=run.created_at,
        deployed={
            one: (row or run).created_at.astimezone(config.watchers[watcher].zone).date()
            for one, row in deploys.items()
        },
        maybe_deployed_earlier=frozenset(
            one for one, row in deploys.items() if not (row and row.replaces)
        ),
        whole_until=session.scalar(days.where(~is_waiting).order_by(DayRow.day.desc()).limit(1)),
        open_days=frozenset[date](session.scalars(days.where(is_waiting))).union(
            session.scalars(to_load.where(LoadRow.period.not_in(run.periods)))
        ),
        known_until={one: time for one, time in known.items() if time},
    )
    # A run that also builds its dates asks for no more than what that changes.
    only_sends = all(process_of(step.name) == PUBLISH for step in run.steps)
    return spec.model_copy(update={"order": order, "again": spec.again if only_sends else ()})


def _deploy_of(
    session: Session, config: DeployedConfig, app: str, dataset: str
) -> DeploymentRow | None:
    """Finds the version from which on the app has sent to a dataset without a break."""
    row = live_version(session, app)
    while row and row.replaces:
        earlier = session.get_one(DeploymentRow, (app, row.replaces))
        try:
            targets = with_definition(config, app, earlier.definition).apps[app].publish.values()
        except ConfigError:
            break
        if not any(dataset in (one.dataset, one.profile_dataset) for one in targets):
            break
        row = earlier
    return row


async def look(preparing: Preparing, step: str, spec: PublishSpec) -> StepResult | None:
    """Does a step without Spark, or returns None if it has events to read."""
    claim, app, started_at = preparing.claim, preparing.app, utc_now()
    if any(not traits_of(one).is_external for one in claim.steps):
        return None  # its tables are about to change, and Spark starts anyway
    credentials = await app_credentials(claim.config, app)
    credentials |= await target_credentials(claim.config, [spec])
    request = PlatformRequest(app=app, run_id=claim.run.id, publish=spec)
    try:
        figures = await call_tool(
            "platform_batches", request, PlatformFigures, credentials, time_limit=_TIME_LIMIT
        )
    except WatcherdError as error:
        return decided(step, str(error), retryable=True)
    if figures.needs_spark:
        return None
    return with_faults(
        decided(step).model_copy(update={"started_at": started_at, "figures": figures})
    )


def with_faults(outcome: StepResult) -> StepResult:
    """Fails a step that has left a date which needs a person. The retries follow the others."""
    if not (isinstance(outcome.figures, PlatformFigures) and (faults := outcome.figures.faults)):
        return outcome
    rest = len(faults) - _MOST_FAULTS_TOLD
    error = "\n".join([*faults[:_MOST_FAULTS_TOLD], *([f"And {rest:,} more."] if rest > 0 else [])])
    failure = {"status": StepStatus.FAILED, "error": error, "redacted_error": error}
    return outcome.model_copy(update=failure | {"retryable": True})


def settle(settling: Settling, step: StepRow, figures: PlatformFigures) -> None:
    """Records a step's batches, and queues it again while some of its own are on their way."""
    # Every listing of runs shows a step's figures, and a batch's errors may quote a hit.
    step.figures = figures.model_dump(mode="json", exclude={"batches"})
    _record(settling, step.name.partition(":")[2], figures.batches)
    is_waiting = step.status == StepStatus.SUCCEEDED and not _is_handed_on(settling, step, figures)
    if is_waiting and figures.look_again_at:
        lifecycle.requeue(step, figures.look_again_at)


def _is_handed_on(settling: Settling, step: StepRow, figures: PlatformFigures) -> bool:
    """Says whether only later deliveries are on their way, which a later run will follow.

    Where deliveries come faster than Platform ingests them, no run would otherwise ever end.
    """
    run = settling.run
    later = select(RunRow.id).join(StepRow).where(RunRow.lane == run.lane, RunRow.id > run.id)
    later = later.where(StepRow.name == step.name, StepRow.due_at.is_not(None))
    is_own_done = bool(run.periods and figures.awaited and figures.awaited > max(run.periods))
    return is_own_done and settling.session.scalar(later.limit(1)) is not None


def _record(settling: Settling, target: str, batches: tuple[PlatformBatch, ...]) -> None:
    session, app, changed = settling.session, settling.run.app or "", []
    for batch in batches:
        row = session.get(PlatformBatchRow, (app, batch.id))
        # A state that was lost is given every batch again, and the old ones are no news.
        if (
            row.batch["status"] != batch.status
            if row
            else batch.updated_at >= settling.run.created_at
        ):
            changed.append(batch)
        session.merge(
            PlatformBatchRow(
                app=app,
                id=batch.id,
                dataset=batch.dataset,
                day=batch.day,
                updated_at=batch.updated_at,
                batch=batch.model_copy(update={"pieces": {}}).model_dump(mode="json"),
            )
        )
    batches_settled(settling.news, app, target, changed)
