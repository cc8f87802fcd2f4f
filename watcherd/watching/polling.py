"""Runs one poll: lists the folder, then records, judges, fires and notifies in one transaction."""

import hashlib
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import Config, DeployedConfig, EditedConfig
from watcherd.connections.base import SourceError
from watcherd.connections.opening import open_connection
from watcherd.errors import WatcherdError, crash_text
from watcherd.feeds.completeness import deadline, latest_day
from watcherd.notify.bulletin import bulletin
from watcherd.notify.notices import day_notices, volume_notices, watcher_notices
from watcherd.runs.deployments import usable_production
from watcherd.runs.loads import known_binding
from watcherd.runs.queue.deliveries import queue_fired, queue_upkeep
from watcherd.runs.queue.triggers import after_firing
from watcherd.runs.reconcile import reconciling, repairs
from watcherd.runs.steps.built_days import report_built_days
from watcherd.state.database import State
from watcherd.state.queries import watcher_row
from watcherd.state.sightings import KnownSightings
from watcherd.state.tables import InquiryRow, ListCallsRow, WatcherRow
from watcherd.watching import ledger
from watcherd.watching.history import (
    LISTING_INTERVAL,
    HistorySurvey,
    abandon_history,
    survey_history,
)
from watcherd.watching.survey import Survey, survey

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class PollPlan:
    began: datetime
    days: tuple[date, date] | None  # None sweeps the whole folder
    known: KnownSightings
    known_history: KnownSightings | None = None  # None leaves the history unlisted


async def poll(
    state: State, config: EditedConfig, name: str, *, thorough: bool = False
) -> str | None:
    """Polls a watcher once, and returns the cause if the poll failed.

    A thorough poll lists the whole folder, and looks again at files with no marker rather than
    leave them to the next poll.
    """
    watcher, began, connection = config.watchers[name], utc_now(), None
    await reconciling.reconcile_apps(state, config, name)
    try:
        plan = await state.read(plan_poll, config, name, began, sweep=thorough)
        async with open_connection(config.source(watcher.connection)) as connection:
            seen = await survey(connection, watcher, plan.known, plan.days, began, thorough)
        history, calls = None, connection.list_calls
        if plan.known_history is not None:
            history = await survey_history(config, name, plan.known_history, began, once=thorough)
            calls += history.list_calls
        await state.write(record_poll, config, name, plan, seen, calls, utc_now(), history)
    except Exception as error:
        cause = str(error)
        if not isinstance(error, WatcherdError):
            log.exception("poll crashed", watcher=name)
            cause = crash_text(error)
        log.error("poll failed", watcher=name, cause=cause)
        calls = connection.list_calls if connection else 0
        await state.write(_record_failure, config, name, began, cause, calls)
        return cause
    (log.info if seen.sightings else log.debug)("polled", watcher=name, changed=len(seen.sightings))
    return f"Its history cannot be listed. {history.error}" if history and history.error else None


async def ask_adobe(state: State, config: EditedConfig, name: str, *, thorough: bool) -> None:
    """Follows a poll with an inquiry about what it lacks, if the watcher has `adobe`."""
    if config.watchers[name].adobe:
        from watcherd.watching.adobe.inquiring import inquire  # aiohttp is slow to import

        await inquire(state, config, name, thorough=thorough)


async def refresh_ledger(state: State, config: Config, name: str) -> None:
    """Records what has arrived, and fires nothing. The next poll sweeps, and judges the days."""
    watcher, now = config.watchers[name], utc_now()
    known = await state.read(KnownSightings, name)
    try:
        async with open_connection(config.source(watcher.connection)) as connection:
            seen = await survey(connection, watcher, known, None, now, once=True)
    except SourceError as error:
        if not known:
            raise
        log.warning("using the deliveries already known", watcher=name, cause=str(error))
        return
    history = None
    if watcher.history:
        known = await state.read(KnownSightings, name, in_history=True)
        history = await survey_history(config, name, known, now, once=True)

    def record(session: Session) -> None:
        if days := _record_surveys(session, config, name, seen, history, now):
            ledger.choose_covers(session, config, name, days, now)
            watcher_row(session, name).swept_at = None

    await state.write(record)


def plan_poll(
    session: Session, edited: EditedConfig, name: str, now: datetime, *, sweep: bool
) -> PollPlan:
    """Decides whether a poll sweeps the whole folder, or lists only recent and open days."""
    config = usable_production(session, edited)
    watcher, row = config.watchers[name], session.get(WatcherRow, name)
    undecided = ledger.open_days(session, name, watcher, now)

    def known_history() -> KnownSightings | None:
        return KnownSightings(session, name, in_history=True) if watcher.history else None

    if (
        sweep
        or row is None
        or row.swept_at is None
        or row.poll_requested_at is not None
        or not timedelta() <= now - row.swept_at < watcher.sweep_interval
        or row.swept_settings != _settings_digest(config, name)
        # Before a day times out, its files are looked for in the whole folder.
        or any(deadline(day, watcher.policy) <= now for day in undecided)
    ):
        return PollPlan(now, None, KnownSightings(session, name), known_history())
    is_awaited = InquiryRow.requested_at > now - ledger.RESEND_AWAITED
    resent = session.scalars(select(InquiryRow.day).filter_by(watcher=name).where(is_awaited))
    first = min([latest_day(watcher.policy, now) - ledger.ROUTINE_DAYS, *undecided, *resent])
    days = first, now.astimezone(watcher.zone).date()
    is_listed = row.history_listed_at and abs(now - row.history_listed_at) < LISTING_INTERVAL
    history = None if is_listed else known_history()
    return PollPlan(now, days, KnownSightings(session, name, days), history)


def record_poll(
    session: Session,
    edited: EditedConfig,
    name: str,
    plan: PollPlan,
    seen: Survey,
    calls: int,
    now: datetime,
    history: HistorySurvey | None = None,
) -> None:
    """Saves a survey, judges its days, and queues the runs and notices that follow."""
    config = usable_production(session, edited)
    watcher, is_sweep = config.watchers[name], plan.days is None
    row = _note_poll(session, name, plan.began, calls)
    if row.listed_at and plan.began < row.listed_at <= now:
        return  # a poll that began later has already been recorded
    row.listed_at, row.error = plan.began, None
    if history:
        row.history_listed_at = plan.began
    elif is_sweep and not watcher.history:
        abandon_history(session, name, config.apps_of(name), now)
    days = _record_surveys(session, config, name, seen, history, now)
    days |= ledger.days_to_mend(session, name, config.apps_of(name))
    if is_sweep:
        ledger.forget_days_to_come(session, name, watcher, plan.began)
    days |= ledger.open_days(session, name, watcher, plan.began)
    if is_sweep:
        row.swept_at, row.swept_settings = plan.began, _settings_digest(config, name)
        days |= ledger.tracked_days(session, name, watcher, plan.began)
    days = ledger.only_tracked(session, name, watcher, days)
    judgement = ledger.judge_days(session, config, name, days, plan.began)
    with bulletin(session, config, now) as news:
        watcher_notices.connection_back(news, name)
        if history or not watcher.history:
            watcher_notices.history_listed(news, name, history.error if history else None)
        surveys = [seen, history.seen] if history else [seen]
        is_whole = is_sweep and not (history and history.error)
        watcher_notices.problems(
            news,
            name,
            [problem for one in surveys for problem in one.problems],
            None if is_whole else [sighting for one in surveys for sighting in one.sightings],
        )
        day_notices.days_judged(session, news, name, watcher, days, judgement.changed, plan.began)
        if is_sweep:
            tracked = ledger.judged_days(session, name)
            day_notices.days_forgotten(news, name, config.apps_of(name), tracked)
        volume_notices.volumes_judged(session, config, news, name, plan.began)
        for app in config.apps_of(name):
            for run in queue_fired(session, config, app, None if is_sweep else days, now):
                session.flush()
                log.info("run queued", run=run.id, app=app, periods=len(run.periods))
            repairs.mend(session, config, news, app, now)
            queue_upkeep(session, config, app, now)
            report_built_days(session, config, news, app)
        after_firing(session, config, name, judgement.fired, now)


def _record_surveys(
    session: Session,
    config: Config,
    name: str,
    seen: Survey,
    history: HistorySurvey | None,
    now: datetime,
) -> set[date]:
    watcher, old = config.watchers[name], history.seen.sightings if history else ()
    days = ledger.record_sightings(session, name, watcher, seen.sightings, now)
    return days | ledger.record_sightings(session, name, watcher, old, now, in_history=True)


def _record_failure(
    session: Session, edited: EditedConfig, name: str, began: datetime, cause: str, calls: int
) -> None:
    _note_poll(session, name, began, calls).error = cause
    with bulletin(session, edited, utc_now()) as news:
        watcher_notices.connection_down(news, name, edited.watchers[name], cause)
        config = usable_production(session, edited)
        for app in config.apps_of(name):
            repairs.mend(session, config, news, app, utc_now())


def _note_poll(session: Session, name: str, began: datetime, calls: int) -> WatcherRow:
    row = watcher_row(session, name)
    row.polled_at = began
    if row.poll_requested_at and row.poll_requested_at <= began:
        row.poll_requested_at = None
    day = began.date()
    earlier = session.get(ListCallsRow, (day, name))
    session.merge(
        ListCallsRow(day=day, watcher=name, calls=calls + (earlier.calls if earlier else 0))
    )
    return row


def _settings_digest(config: DeployedConfig, name: str) -> str:
    """Digests the watcher's settings and its apps' bindings.

    A change forces a sweep, so that a new or moved app catches up.
    """
    apps = [
        (app, known_binding(config, app), config.loading_job(app)) for app in config.apps_of(name)
    ]
    return hashlib.sha256(f"{config.watchers[name].model_dump_json()}{apps}".encode()).hexdigest()
