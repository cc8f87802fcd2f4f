"""Queues the audits that no delivery sets off: a second look, a changed date, a day's end."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date, datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig, EditedConfig
from watcherd.contract.audit import AuditStatus, DayAudit
from watcherd.contract.processes import PUBLISH, process_of
from watcherd.contract.result import StepStatus
from watcherd.feeds.completeness import DayStatus
from watcherd.runs import lifecycle
from watcherd.runs.deployments import usable_production
from watcherd.runs.queue.batches import Order, queue_dates
from watcherd.runs.steps.audit.reporting import DIFFERENCE_FOLLOWED
from watcherd.runs.steps.audit.scope import scope_of
from watcherd.state.tables import AuditRow, DayRow, RunRow, StepRow

_WHILE_A_DAY_IS_OPEN = timedelta(minutes=10)


def audits_are_due(session: Session, now: datetime) -> bool:
    return session.scalar(select(AuditRow.app).where(AuditRow.due_at <= now).limit(1)) is not None


def queue_due_audits(session: Session, edited: EditedConfig, now: datetime) -> None:
    config, due = usable_production(session, edited), defaultdict(list)
    for row in session.scalars(select(AuditRow).where(AuditRow.due_at <= now)).all():
        row.due_at = None
        if row.app not in config.apps or not config.apps[row.app].audit:
            continue
        scope = scope_of(session, config, row.app, row.day, (), now)
        if scope and scope.is_whole:
            due[row.app].append(row.day)
        else:
            row.due_at = next_look(session, config, row.app, row.day, now)
    for app, days in due.items():
        processes = ("audit", *(p for p in config.apps[app].processes if process_of(p) == PUBLISH))
        order = Order(f"{app} audit", app, processes, config.apps[app].runtime, "audit")
        queue_dates(session, config, order, sorted(set(days) - _queued_days(session, app)), now)


def next_look(
    session: Session, config: DeployedConfig, app: str, day: date, now: datetime
) -> datetime | None:
    """Returns when to look again at a day that has not yet been audited whole.

    It is None for a day that has not fired, whose audit is queued when it does.
    """
    scope = scope_of(session, config, app, day, (), now)
    verdict = session.get(DayRow, (config.audited_watcher(app) or "", day))
    if (
        verdict and verdict.fired and verdict.status == DayStatus.WAITING
    ):  # it may time out, with no run
        return max(verdict.deadline, now + _WHILE_A_DAY_IS_OPEN)
    if scope and scope.settles_at > now:
        return scope.settles_at
    return now + _WHILE_A_DAY_IS_OPEN if scope or (verdict and verdict.fired) else None


def mark_changed(
    session: Session,
    config: DeployedConfig,
    run: RunRow,
    process: str,
    days: Collection[date],
    now: datetime,
) -> None:
    """Makes the audits of dates that a process has changed due again, as after a late hit.

    A date whose events the run has dropped loses its verdict.
    """
    auditors = config.auditors_of(run.lane)
    if process == "product":  # only breakdowns read it
        auditors = [one for one in auditors if config.audit_of(one).wanted_breakdowns]
    elif run.mode == "drop_and_replace":
        kept = lifecycle.days_of(run)
        is_dropped = ~AuditRow.day.between(kept[0], kept[-1])
        session.execute(delete(AuditRow).where(AuditRow.app.in_(auditors), is_dropped))
    changed = select(AuditRow).where(AuditRow.app.in_(auditors), AuditRow.day.in_(days))
    for row in session.scalars(changed):
        row.due_at = now
        if run.trigger in (
            "watcher",
            "history",
        ):  # a rerun also touches dates that it does not change
            row.status = AuditStatus.WAITING


def mark_reclassified(session: Session, config: DeployedConfig, app: str, now: datetime) -> None:
    """Makes due again each recent audit that a newly loaded classification may put right."""
    is_followed = AuditRow.second_look_at > now - DIFFERENCE_FOLLOWED
    recent = select(AuditRow).where(AuditRow.app.in_(config.auditors_of(app)), is_followed)
    for row in session.scalars(recent):
        breakdowns = DayAudit.model_validate(row.report).breakdowns if row.report else ()
        if any("." in one.dimension and (one.differs or one.retryable) for one in breakdowns):
            row.due_at = now


def _queued_days(session: Session, app: str) -> set[date]:
    """Finds the days of the app's audit steps that have yet to start."""
    waiting = (
        select(RunRow)
        .join(StepRow)
        .where(RunRow.app == app, RunRow.status.in_(lifecycle.ACTIVE))
        .where(StepRow.name == "audit", StepRow.status == StepStatus.QUEUED)
    )
    return {day for run in session.scalars(waiting) for day in lifecycle.days_of(run)}
