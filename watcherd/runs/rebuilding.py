"""Rebuilds the dates that an upgrade has outdated, a batch at a time and the newest first.

No list of them is kept: each batch is chosen from what the store's tables say of themselves.
"""

from collections.abc import Collection
from datetime import date, datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.contract.audit import DEFAULT_METRICS, DayAudit
from watcherd.contract.builds import RULES
from watcherd.contract.result import DayTotals, EnrichFigures
from watcherd.contract.spec import PUBLISH, process_of
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.rebuild_notice import rebuild_notice
from watcherd.runs import lifecycle
from watcherd.runs.audit.scope import auditors_of
from watcherd.runs.batches import order_outside_jobs, seconds_per_day
from watcherd.runs.outdated import Outdated, outdated_dates
from watcherd.state.tables import AppRow, AuditRow, RunRow, StepRow, StoredDayRow, TableDayRow


def go_on(
    session: Session,
    config: Config,
    news: Bulletin,
    app: str,
    now: datetime,
    last_dates: Collection[date] = (),
) -> None:
    """Tells once of an app's outdated dates, and queues the next batch. `config` is deployed.

    A batch that has left its `last_dates` as they were is not repeated before the next poll.
    """
    row = session.get(AppRow, app)
    if row is None or row.store_fault or row.rewrites:
        return
    if not (outdated := outdated_dates(session, config, app)):
        return
    _tell_once(session, config, news, row, outdated)
    if row.rebuild_paused or open_batch(session, app):
        return
    behind = session.scalars(select(StoredDayRow.day).filter_by(is_behind=True, app=app))
    days = sorted(set(outdated.due).difference(behind))[-config.apps[app].batch_days :]
    if days and days != sorted(last_dates):
        # A target that waits for a cron time gets these dates then.
        targets = [one for one in config.prompt_processes(app) if process_of(one) == PUBLISH]
        steps = [*config.apps[app].builders, *sorted(targets)]
        run = order_outside_jobs(config, app, "upgrade", steps).new_run(now)
        run.dates = [str(day) for day in days]
        session.add(run)


def open_batch(session: Session, app: str) -> RunRow | None:
    """Finds the batch that has yet to build its tables. It may have failed."""
    unfinished = (
        select(RunRow)
        .join(StepRow)
        .where(RunRow.status.in_((*lifecycle.ACTIVE, "failed")), RunRow.app == app)
        .where(RunRow.trigger == "upgrade", StepRow.status.in_((*lifecycle.ACTIVE, "failed")))
        .where(~StepRow.name.startswith(PUBLISH))
    )
    return session.scalar(unfinished.limit(1))


def still_due(session: Session, config: Config, run: RunRow) -> tuple[date, ...]:
    """Gives those of a batch's dates that no deploy or loss has ruled out since it was queued."""
    due = outdated_dates(session, config, run.lane).due
    return tuple(sorted(set(due).intersection(lifecycle.days_of(run))))


def after_batch(
    session: Session, config: Config, news: Bulletin, run: RunRow, now: datetime
) -> None:
    """Follows a batch with the next, or pauses the rebuild if a person has cancelled it."""
    if run.trigger != "upgrade" or run.lane not in config.apps:
        return
    if run.status == "cancelled":
        session.get_one(AppRow, run.lane).rebuild_paused = True
    else:
        go_on(session, config, news, run.lane, now, lifecycle.days_of(run))


def withdraw_verdicts(
    session: Session, config: Config, app: str, process: str, figures: EnrichFigures
) -> None:
    """Takes back each audit of a figure that the rebuild has changed. Adobe is not asked again."""
    for day, totals in figures.days.items():
        row = session.get(TableDayRow, (app, day, process))
        before = DayTotals.model_validate(row.totals if row else {})
        audits = select(AuditRow).where(AuditRow.app.in_(auditors_of(config, app)))
        for audit in session.scalars(audits.filter_by(day=day)):
            if audit.report and _has_changed(process, before, totals, audit):
                audit.status = "waiting"


def _has_changed(process: str, before: DayTotals, now: DayTotals, audit: AuditRow) -> bool:
    if process != "event":
        return process in ("session", "visitor") and before.rows != now.rows
    compared = {one.metric for one in DayAudit.model_validate(audit.report).comparisons}
    # More rows show in the default metrics only through these sums, and through the roll-ups.
    ignored = {"rows"} if compared <= {*DEFAULT_METRICS} else set()
    return before.model_dump(exclude=ignored) != now.model_dump(exclude=ignored)


def _tell_once(
    session: Session, config: Config, news: Bulletin, row: AppRow, outdated: Outdated
) -> None:
    if (row.rebuild or {}).get("rules") == RULES:
        return
    row.rebuild = {"rules": RULES, "dates": len(outdated)}
    of_dates = select(func.sum(TableDayRow.totals["rows"].as_integer())).filter_by(
        app=row.name, process="event"
    )
    hits = session.scalar(of_dates.where(TableDayRow.day.in_(outdated.due)))
    pace = seconds_per_day(session, RunRow.app == row.name)
    duration = timedelta(seconds=round(pace * len(outdated.due))) if pace else None
    news.tell(
        rebuild_notice(
            row.name,
            dates=len(outdated.due),
            hits=hits,
            batch_days=config.apps[row.name].batch_days,
            duration=duration,
            others=outdated.left_alone(row.name),
        )
    )
