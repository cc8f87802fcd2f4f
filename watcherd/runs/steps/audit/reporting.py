"""Tells an app's new verdicts, a backlog's in one message, and ends the incidents that are over."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.sections.audit import AuditConfig
from watcherd.contract.audit import AuditStatus, DayAudit
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.notices.audit_notices import day_key, end_faults, tell_verdicts
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import AuditRow, RunRow, StepRow

# Some differences are for good, such as an hour that never came.
DIFFERENCE_FOLLOWED = timedelta(days=7)


def tell_audits(
    session: Session, news: Bulletin, app: str, audit: AuditConfig | None, now: datetime
) -> None:
    if audit is None:
        end_faults(news, app, "is no longer audited", news.open_keys(f"audit/{app}/"))
        return
    _end_differences(session, news, app, now)
    untold = session.scalars(
        select(AuditRow).where(AuditRow.app == app, AuditRow.untold.is_not(None)).order_by("day")
    ).all()
    awaited = _triggers_with_more(session, app, untold, now) if untold else set()
    rows = [row for row in untold if not (row.is_whole and row.untold in awaited)]
    for row in rows:
        row.untold = None
    if reports := [DayAudit.model_validate(row.report) for row in rows]:
        tell_verdicts(news, app, reports, audit.recipients, _week_before(session, app, reports))


def _end_differences(session: Session, news: Bulletin, app: str, now: datetime) -> None:
    prefix, passed, old = day_key(app, ""), [], []
    for key in news.open_keys(prefix):
        row = session.get(AuditRow, (app, date.fromisoformat(key.removeprefix(prefix))))
        if row and row.status == AuditStatus.PASSED:
            passed.append(key)
        elif not (row and row.audited_at) or row.audited_at + DIFFERENCE_FOLLOWED <= now:
            old.append(key)
    end_faults(news, app, "matches Adobe again", passed)
    end_faults(news, app, "an old difference from Adobe is no longer followed", old)


def _triggers_with_more(
    session: Session, app: str, untold: Sequence[AuditRow], now: datetime
) -> set[str]:
    """Finds the triggers that have another audit of the app about to run.

    Their verdicts wait, to be told with that audit's. They wait by trigger, so that a backfill
    holds up no fresh day's verdict.
    """
    about_to_run = (
        select(RunRow.trigger)
        .join(StepRow)
        .where(RunRow.status == RunStatus.QUEUED, RunRow.app == app, RunRow.due_at <= now)
        .where(StepRow.name == "audit", StepRow.due_at <= now, StepRow.failures == 0)
    )
    triggers = set(session.scalars(about_to_run))
    # A batch's late hits outdate the last verdict of the batch before it.
    if "audit" in triggers or any(row.due_at and row.due_at <= now for row in untold):
        triggers.add("watcher")
    return triggers


def _week_before(session: Session, app: str, fresh: Sequence[DayAudit]) -> list[DayAudit]:
    span = fresh[-1].day - timedelta(days=6), fresh[0].day - timedelta(days=1)
    query = select(AuditRow.report).where(AuditRow.app == app, AuditRow.day.between(*span))
    reports = session.scalars(query.order_by(AuditRow.day))
    return [DayAudit.model_validate(report) for report in reports if report]
