"""Queues again the runs that have failed for good, once the cause seems to have gone.

Ordinary retries with a back-off are in `lifecycle.fail`.
"""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.contract.result import StepStatus
from watcherd.runs import lifecycle
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import RunRow, StepRow, TableDayRow


def retry_stranded(session: Session, app: str, step: str, now: datetime) -> None:
    """Gives one more try to the app's runs that failed at `step`, now that the step works.

    It covers runs of a watcher, a cron time, a success or a repair, whose step has failed once and
    has no retry to come.
    """
    stranded = (
        select(RunRow, StepRow)
        .join(StepRow)
        .where(RunRow.status == RunStatus.FAILED, RunRow.app == app)
        .where(RunRow.trigger.in_(("watcher", "history", "cron", "success", "repair")))
        .where(StepRow.name == step, StepRow.status == StepStatus.FAILED)
        .where(StepRow.due_at.is_(None), StepRow.failures == 1)
    )
    for run, failed in session.execute(stranded).all():
        lifecycle.requeue(failed, now)
        lifecycle.refresh(run, now)


def is_still_failing(session: Session, lane: str, step: str) -> bool:
    """Says whether any run of the lane has failed at `step`, and waits to try it again."""
    failing = (
        select(RunRow.id)
        .join(StepRow)
        .where(RunRow.due_at.is_not(None), RunRow.lane == lane)
        .where(StepRow.name == step, StepRow.failures > 0, StepRow.due_at.is_not(None))
    )
    return session.scalar(failing.limit(1)) is not None


def is_stuck_at_its_start(session: Session, app: str) -> bool:
    """Says whether an app has failed, and never built anything.

    Such an app has no production to protect from an edit.
    """
    days = select(TableDayRow.run_id).filter_by(app=app)
    runs = (  # a reset forgets the days
        select(RunRow.id)
        .join(StepRow)
        .where(RunRow.app == app, ~RunRow.dev)
        .where(StepRow.name == "event", StepRow.status == StepStatus.SUCCEEDED)
    )
    has_built = any(session.scalar(query.limit(1)) for query in (days, runs))
    return not has_built and bool(_failed_builds(session, app))


def retry_first_runs(session: Session, app: str, now: datetime) -> None:
    if is_stuck_at_its_start(session, app):
        for run in _failed_builds(session, app):
            lifecycle.retry(run, now)


def _failed_builds(session: Session, app: str) -> list[RunRow]:
    query = (
        select(RunRow)
        .join(StepRow)
        .where(RunRow.status == RunStatus.FAILED, RunRow.app == app, ~RunRow.dev)
        .where(StepRow.name.in_(("loader", "event")), StepRow.status == StepStatus.FAILED)
    )
    return list(session.scalars(query.distinct()))
