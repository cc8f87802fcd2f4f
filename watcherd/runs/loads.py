"""Keeps each app's record of what it has loaded and built, from a step's figures."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from datetime import date, datetime, timedelta

from sqlalchemy import and_, delete, or_, select
from sqlalchemy.orm import Session

from watcherd.config.model import Config, DeployedConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.stores import store_place
from watcherd.contract.privacy import PrivacyFigures
from watcherd.contract.processes import traits_of
from watcherd.contract.result import DeliveryOutcome, EnrichFigures, LoaderFigures
from watcherd.contract.spec import AppSpec, Spec
from watcherd.errors import WatcherdError
from watcherd.feeds.calendar import expected_periods
from watcherd.feeds.completeness import latest_day
from watcherd.feeds.period import Period
from watcherd.state import loads
from watcherd.state.queries import IS_LOADABLE, ON_ITS_DAY
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import (
    AppRow,
    AuditRow,
    DayRow,
    DeliveryRow,
    LoadRow,
    RunRow,
    StoredDayRow,
    TableDayRow,
)

SET_ASIDE = (LoadStatus.DAMAGED, LoadStatus.HELD_BACK, LoadStatus.SHRUNK)
# These wait for another delivery, or for a new listing, rather than for a person.
TRIED_AT_EACH_POLL = (LoadStatus.HELD_BACK, LoadStatus.REPLACED, LoadStatus.ACCEPTED)
RECENT_HISTORY = timedelta(days=7)


def binding_of(config: Config, app: str) -> str:
    settings = config.apps[app]
    return f"{settings.watcher} {store_place(config, settings.store).uri} {settings.prefix}"


def known_binding(config: Config, app: str) -> str:
    """Returns the app's watcher, store and prefix, or "" if the store cannot be looked up.

    In that case the app's runs fail, and say why.
    """
    try:
        return binding_of(config, app)
    except WatcherdError:
        return ""


def follow_binding(session: Session, config: DeployedConfig, app: str, now: datetime) -> AppRow:
    """Returns the app's row, reset if the app has moved to another watcher, store or prefix.

    An app that has moved starts again from nothing. Only its erasures and scrubs go with it.
    """
    binding = known_binding(config, app)
    row = session.get(AppRow, app)
    if row is None or (binding and row.binding != binding):
        forget_loads(session, app)
        session.execute(delete(StoredDayRow).filter_by(app=app))
        moved = AppRow(name=app, binding=binding, maintained_at=now, marks=None, months=None)
        row = session.merge(moved)
        session.flush()
    return row


def forget_loads(session: Session, app: str) -> None:
    session.execute(delete(LoadRow).where(LoadRow.app == app))
    session.execute(delete(AuditRow).where(AuditRow.app == app))
    session.execute(delete(TableDayRow).where(TableDayRow.app == app))


def untaken(
    session: Session, config: DeployedConfig, app: str, days: Collection[date] | None
) -> dict[date, list[DeliveryRow]]:
    """Finds, by day, the fired deliveries that the app has yet to queue a load for.

    That includes loads that are tried again at each poll. `days` limits the search, and None means
    all.
    """
    is_untaken = or_(
        LoadRow.fingerprint.is_distinct_from(DeliveryRow.fingerprint),
        LoadRow.status.in_(TRIED_AT_EACH_POLL),
        and_(LoadRow.status == LoadStatus.LOADED, LoadRow.is_spare, ~DeliveryRow.is_spare),
        # The cure for a wrong MD5 is a new copy of the file, under the same manifest.
        and_(
            LoadRow.status.in_((LoadStatus.DAMAGED, LoadStatus.QUEUED)),
            LoadRow.files_version != DeliveryRow.files_version,
        ),
    )
    query = (
        select(DeliveryRow)
        .join(DayRow, ON_ITS_DAY)
        .outerjoin(LoadRow, and_(LoadRow.app == app, LoadRow.period == DeliveryRow.period))
        .where(DeliveryRow.watcher == config.apps[app].watcher, DayRow.fired)
        .where(IS_LOADABLE, is_untaken)
    )
    if config.watchers[config.apps[app].watcher].history is None:  # its folder is not known
        query = query.where(~DeliveryRow.in_history)
    if days is not None:
        query = query.where(DeliveryRow.day.in_(days))
    by_day = defaultdict(list)
    for delivery in session.scalars(query):
        by_day[delivery.day].append(delivery)
    return by_day


def cover_of(row: DayRow, watcher: WatcherConfig) -> tuple[Period, ...]:
    """Lists the periods that a judged day comes from."""
    if row.cover:
        return tuple(map(Period.from_key, row.cover))
    return expected_periods(row.day, watcher.frequency, watcher.zone)


def is_old(day: date, watcher: WatcherConfig, now: datetime) -> bool:
    """Says whether a day's history is a backlog. A later day's mends a day that people wait for."""
    return day < latest_day(watcher.policy, now) - RECENT_HISTORY


def old_history_days(
    session: Session, name: str, watcher: WatcherConfig, days: Collection[date], now: datetime
) -> set[date]:
    """Picks the days that come from the watcher's history, and are over a week old."""
    old = [day for day in days if is_old(day, watcher, now)]
    query = select(DeliveryRow.day).filter_by(watcher=name, in_history=True, is_spare=False)
    return set(session.scalars(query.where(DeliveryRow.day.in_(old)))) if old else set()


def take(session: Session, app: str, deliveries: Collection[DeliveryRow]) -> None:
    """Marks the app's loads of `deliveries` as queued, so that no poll queues them again."""
    of_days = select(LoadRow).filter_by(app=app).where(LoadRow.day.in_({d.day for d in deliveries}))
    known = {load.period: load for load in session.scalars(of_days)}
    for delivery in deliveries:
        load = known.get(delivery.period)
        if load is None:
            load = LoadRow(app=app, period=delivery.period, day=delivery.day)
        loads.queue(load, delivery)
        session.add(load)


def give_back(session: Session, cancelled: RunRow) -> None:
    """Returns the periods of a user's cancelled run to the watcher, for its next poll.

    The watcher would have loaded them, had the user never asked for them.
    """
    if cancelled.trigger == "user" and not cancelled.dev:
        periods = set(cancelled.periods)
        for load in session.scalars(
            select(LoadRow).filter_by(status=LoadStatus.QUEUED, app=cancelled.app)
        ):
            if load.period in periods:
                loads.release(load)


def days_in_doubt(session: Session, run: RunRow, steps: Collection[str]) -> set[date]:
    """Finds the dates that a second try must build again, though they may not be stale.

    A step that committed and then died has left nothing stale, but its figures are lost.
    """
    if run.started_at is None or run.dev or run.mode != "replace_range":
        return set()
    if run.trigger == "upgrade":
        return set(map(date.fromisoformat, run.dates))
    if run.trigger == "privacy":
        return set(PrivacyFigures.model_validate(run.steps[0].figures or {}).dates)
    days, periods = set(), set(run.periods)
    is_building = any(traits_of(step).is_builder for step in steps)
    is_open = ~LoadRow.reported | (LoadRow.status == LoadStatus.QUEUED)
    for load in session.scalars(select(LoadRow).where(LoadRow.app == run.app, is_open)):
        if load.status == LoadStatus.QUEUED and "loader" in steps and load.period in periods:
            days.add(load.day)
        elif load.run_id == run.id and load.status == LoadStatus.LOADED and is_building:
            days.update([load.day, *DeliveryOutcome.model_validate(load.outcome).dates])
    return days


def record_deliveries(
    session: Session,
    run: RunRow,
    spec: Spec,
    figures: LoaderFigures,
    not_landed: Collection[str],
) -> list[DeliveryOutcome]:
    """Records the loader's outcome for each delivery, and returns the outcomes that are news.

    A load for which a newer version has been queued since stays queued.
    """
    news = []
    for outcome in _with_lost_swaps(session, run, figures):
        load = session.get(LoadRow, (run.app, outcome.period))
        if load is None:  # its app has moved meanwhile
            continue
        stored = stored_as(outcome.fingerprint, spec.app)
        is_landed = outcome.period not in not_landed
        if recorded := loads.record_outcome(load, outcome, run.id, stored, is_landed=is_landed):
            news.append(recorded)
    return news


def _with_lost_swaps(
    session: Session, run: RunRow, figures: LoaderFigures
) -> list[DeliveryOutcome]:
    """Lists the loader's outcomes, with any swap by a submit that died before it could report."""
    lost = [
        one
        for one in figures.already_spare
        if (load := session.get(LoadRow, (run.app, one.period)))
        if load.status == LoadStatus.LOADED and load.outcome and not load.outcome.get("is_spare")
    ]
    outcomes = {one.period: one for one in (*figures.deliveries, *lost)}
    for one in figures.deliveries if lost else ():
        period = Period.from_key(one.period)
        displaced = tuple(x.period for x in lost if Period.from_key(x.period).overlaps(period))
        if displaced and not one.is_spare:
            outcomes[one.period] = one.model_copy(update={"displaces": displaced})
    return list(outcomes.values())


def record_table(session: Session, run: RunRow, process: str, figures: EnrichFigures) -> None:
    for day, totals in figures.days.items():
        row = TableDayRow(app=run.app, day=day, process=process, run_id=run.id)
        row.totals = totals.model_dump(mode="json")
        session.merge(row)
    for period, counts in figures.periods.items():
        if load := session.get(LoadRow, (run.app, period)):
            loads.record_event_counts(load, counts.model_dump(mode="json"))


def stored_as(fingerprint: str, app: AppSpec) -> str:
    """Returns the name of a delivery's stored rows: its fingerprint and a digest of settings.

    The digest covers the app's settings for reading the feed, since others would give other rows.
    """
    settings = app.feed.model_dump_json(exclude={"timezone", "currency", "max_rejects"})
    return f"{fingerprint} {hashlib.sha256(settings.encode()).hexdigest()[:12]}"
