"""Keeps each day's verdict, sets when it is looked at again, and marks what is news."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig
from watcherd.contract.audit import AuditFigures, AuditStatus, DayAudit
from watcherd.contract.processes import CLASSIFY
from watcherd.contract.result import EnrichFigures, StepResult, StepStatus
from watcherd.notify.notices.audit_notices import end_faults, failure_key, tell_not_audited
from watcherd.runs.queue.stranded import is_still_failing
from watcherd.runs.steps.audit.queue import mark_changed, mark_reclassified, next_look
from watcherd.runs.steps.audit.reporting import tell_audits
from watcherd.runs.steps.audit.scope import days_to_audit
from watcherd.runs.steps.hooks import Settling
from watcherd.state.tables import AuditRow, RunRow

SECOND_LOOK = timedelta(days=1)


def with_failed_columns(step: StepResult) -> StepResult:
    """Turns an audit's result into a retryable failure if Adobe left out a metric."""
    days = step.figures.days if isinstance(step.figures, AuditFigures) else ()
    causes = dict.fromkeys(cause for day in days if day.comparisons for cause in day.failures)
    error = f"Not audited: {' '.join(causes)}"
    failure = {
        "status": StepStatus.FAILED,
        "error": error,
        "redacted_error": error,
        "retryable": True,
    }
    return step.model_copy(update=failure) if causes else step


def record_audit(settling: Settling) -> bool:
    """Keeps and tells a run's verdicts. Says whether it had any, a failure to audit included."""
    session, config, news, run = settling.session, settling.config, settling.news, settling.run
    app, outcomes, now = settling.production_app, settling.reported, settling.now
    if app is None or run.trigger == "upgrade":
        return False
    for process in ("event", "product"):
        if (built := outcomes.get(process)) and isinstance(built.figures, EnrichFigures):
            mark_changed(session, config, run, process, built.figures.days.keys(), now)
    if CLASSIFY in outcomes:
        mark_reclassified(session, config, app, now)
    outcome, audit = outcomes.get("audit"), config.apps[app].audit
    reports: Sequence[DayAudit] = ()
    if outcome and outcome.status != StepStatus.RUNNING and audit:
        reports = _reports(outcome, settling.notes.get("audit", ()))
        step = next(step for step in run.steps if step.name == "audit")
        _keep_days(session, config, run, reports, now, is_told=step.status == StepStatus.SUCCEEDED)
        if step.status == StepStatus.FAILED:
            tell_not_audited(news, run, step, reports, audit.recipients)
        elif reports and not is_still_failing(session, run.lane, "audit"):
            end_faults(news, app, "audited anew", [failure_key(app)])
    tell_audits(session, news, app, audit, now)
    return bool(reports)


def _keep_days(
    session: Session,
    config: DeployedConfig,
    run: RunRow,
    reports: Sequence[DayAudit],
    now: datetime,
    *,
    is_told: bool,
) -> None:
    app, by_day = run.app, {report.day: report for report in reports}
    assert app
    for day in sorted({*by_day, *days_to_audit(session, config, run, now)}):
        row, report = session.get(AuditRow, (app, day)), by_day.get(day)
        look_at = None if report and report.is_whole else next_look(session, config, app, day, now)
        if row is None and (report or look_at):
            row = AuditRow(app=app, day=day, status=AuditStatus.WAITING, is_whole=False)
            session.add(row)
        if row:
            row.due_at = look_at
        if row and report:
            report = _with_open_differences(report, row)
            is_news = _is_news(row, report) or run.trigger == "user"
            row.untold = (row.untold or (run.trigger if is_news else None)) if is_told else None
            _keep(row, report, now)


def _reports(outcome: StepResult, tried: Sequence[date]) -> Sequence[DayAudit]:
    if isinstance(outcome.figures, AuditFigures):
        return outcome.figures.days
    if outcome.error is None:
        return ()
    cause = outcome.cause_to_tell.removeprefix("Not audited: ")
    return [DayAudit(day=day, is_whole=True, failures=(cause,)) for day in tried]


def _with_open_differences(report: DayAudit, row: AuditRow) -> DayAudit:
    """Keeps the differences of a chosen breakdown that could not be compared this time.

    Otherwise a failed request would end their incident.
    """
    earlier = DayAudit.model_validate(row.report).differing_breakdowns if row.report else ()
    if report.failures and not report.breakdowns:  # not even the totals were compared
        return report.model_copy(update={"breakdowns": tuple(earlier)})
    before = {one.dimension: one for one in earlier}
    breakdowns = (
        before[one.dimension].model_copy(
            update={"failure": f"{one.failure} Its earlier differences stand.", "retryable": True}
        )
        if one.is_chosen and one.retryable and not one.differs and one.dimension in before
        else one
        for one in report.breakdowns
    )
    return report.model_copy(update={"breakdowns": tuple(breakdowns)})


def _is_news(row: AuditRow, report: DayAudit) -> bool:
    """Says whether a verdict is worth telling: a whole day's first, or a change in what differs."""
    before = DayAudit.model_validate(row.report) if row.report else None
    if not report.is_whole:
        known = {(one.hour, one.metric) for one in before.differences} if before else set()
        return any((one.hour, one.metric) not in known for one in report.differences)
    if before is None or not before.is_whole or before.status != report.status:
        return True
    return _differences(before) != _differences(report)


def _differences(report: DayAudit) -> set[object]:
    by_item = {
        (
            one.dimension,
            one.metrics,
            *sorted(one.causes.items()),
            *(r.difference for r in one.largest),
        )
        for one in report.breakdowns
        if one.differs or (one.is_chosen and one.failure)
    }
    return {*by_item, *((one.hour, one.metric, one.difference) for one in report.differences)}


def _keep(row: AuditRow, report: DayAudit, now: datetime) -> None:
    row.status, row.is_whole, row.audited_at = report.status, report.is_whole, now
    row.report = report.model_dump(mode="json")
    is_unfinished = any(one.is_chosen and one.retryable for one in report.breakdowns)
    if report.status == AuditStatus.PASSED and not is_unfinished:
        row.second_look_at = None
    elif report.status != AuditStatus.NOT_AUDITED and report.is_whole:
        row.second_look_at = row.second_look_at or now + SECOND_LOOK
        row.due_at = row.second_look_at if row.second_look_at > now else None
