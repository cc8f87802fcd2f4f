"""Takes the next run off the queue. Its rows say `running` before any process exists."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby, product
from uuid import uuid4

from sqlalchemy import ColumnElement, and_, bindparam, case, select
from sqlalchemy.orm import Session, aliased

from watcherd.config.model import Config, DeployedConfig, EditedConfig
from watcherd.errors import ConfigError, WatcherdError
from watcherd.feeds.delivery import Delivery
from watcherd.feeds.period import Period
from watcherd.runs import lifecycle
from watcherd.runs.deployments import (
    development,
    differing_versions,
    live_version,
    usable_production,
    with_definition,
)
from watcherd.runs.loads import binding_of, days_in_doubt
from watcherd.runs.queue.batches import add_deliveries
from watcherd.runs.store.inventories import stored_day
from watcherd.state import sightings
from watcherd.state.inquiries import damaged_periods, inquiries
from watcherd.state.queries import IS_LOADABLE
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import AppRow, DeliveryRow, LoadRow, RunRow

# A table takes its new structure before more is added. Classifications take seconds, and are then
# published with what follows. Fresh deliveries go before a backfill and before history.
_PRIORITY = case(
    {"deploy": 0, "privacy": 0, "classify": 0, "user": 2, "upkeep": 3, "history": 4, "upgrade": 5},
    value=RunRow.trigger,
    else_=1,
)
_ANY_DUE = select(RunRow.id).where(RunRow.due_at <= bindparam("now")).limit(1)


@dataclass(frozen=True)
class Claim:
    run: RunRow  # a copy, as it was claimed
    config: DeployedConfig  # with the version of the app that this run uses
    refusal: str | None  # why that version cannot be read
    steps: tuple[str, ...]
    deliveries: tuple[Delivery, ...]
    in_history: frozenset[str]  # the periods whose files are in the folder of `history`
    spare: frozenset[str]
    empty: frozenset[str]  # the periods of those days that Adobe has shown to have no hits
    stored: dict[str, str]  # by period: what the store holds, as far as the state knows
    accepted: frozenset[str]
    keeps_late_hits: frozenset[str]
    earlier_records: dict[str, int]  # by period: the most that an earlier version had
    in_doubt: frozenset[date]  # to build again, since an earlier submit's figures may be lost


def next_run(
    session: Session,
    config: Config,
    now: datetime,
    lanes: Collection[str] | None,
    early: Collection[int],
    passed_over: Collection[int],
) -> RunRow | None:
    """Finds the due run to start next, of those whose lane is free and whose runtime has room.

    `lanes` limits the search, and None means all. Runs in `early` do not wait out their back-off. A
    run in `passed_over` is taken only while it is queued, for its steps that have not failed.
    """
    # It is asked every second, and building the whole query costs more than an idle daemon may.
    if not early and session.scalar(_ANY_DUE, {"now": now}) is None:
        return None
    running = session.execute(
        select(RunRow.lane, RunRow.runtime).filter_by(status=RunStatus.RUNNING)
    ).all()
    busy, in_use = {lane for lane, _ in running}, Counter(runtime for _, runtime in running)
    full = {name for name, one in config.runtimes.items() if in_use[name] >= one.max_runs}
    is_due = RunRow.due_at <= now
    if early:
        is_due |= RunRow.id.in_(early) & RunRow.due_at.is_not(None)
    query = select(RunRow).where(
        is_due,
        RunRow.lane.not_in(busy),
        RunRow.runtime.not_in(full),
        RunRow.id.not_in(passed_over) | (RunRow.status == RunStatus.QUEUED),
        ~_meets_an_erasure(now),
    )
    if lanes is not None:
        query = query.where(RunRow.lane.in_(lanes))
    return session.scalar(query.order_by(_PRIORITY, RunRow.id).limit(1))


def _meets_an_erasure(now: datetime) -> ColumnElement[bool]:
    """Builds the condition that a run must wait for an erasure, or an erasure for a run.

    An erasure writes development's tables too, so it has both of its app's lanes to itself. No run
    of its own lane overtakes it, even on a runtime that has room sooner.
    """
    other = aliased(RunRow)
    is_erasure = (RunRow.trigger == "privacy") | (other.trigger == "privacy")
    is_running = (other.status == RunStatus.RUNNING) & (other.app == RunRow.app) & is_erasure
    is_due = (
        (other.due_at <= now) & (other.lane == RunRow.lane) & (other.status == RunStatus.QUEUED)
    )
    goes_first = is_due & (other.trigger == "privacy") & (RunRow.trigger != "privacy")
    return select(other.id).where(is_running).exists() | select(other.id).where(goes_first).exists()


def claim(
    session: Session, edited: EditedConfig, run: RunRow, now: datetime, *, early: bool
) -> Claim:
    steps = lifecycle.ready_steps(run, now, early=early)
    in_doubt = days_in_doubt(session, run, [step.name for step in steps])
    lifecycle.start(run, steps, uuid4().hex, now)
    config, refusal = config_for(session, edited, run)
    if run.app and not run.dev and (version := live_version(session, run.app)):
        run.version = version.version
    names = tuple(step.name for step in steps)
    expired = _complete_swaps(session, config, run) if "loader" in names else set()
    arrived = _arrived(session, config, run) if "loader" in names else []
    rows = _deliveries_of(session, config, run) if arrived else []
    spare = frozenset(row.period for row in rows if row.is_spare)
    if run.dev:  # it reads production's raw rows where there are any
        is_shared = bool(arrived) and _has_productions_binding(session, config, run)
        arrived = [(one, None) for one, load in arrived if not (is_shared and load and load.stored)]
    loads = [(delivery, load) for delivery, load in arrived if load]
    accepted = [load for one, load in loads if load.accepted == one.fingerprint]
    return Claim(
        run=run,
        config=config,
        refusal=refusal,
        steps=names,
        in_doubt=frozenset(in_doubt),
        deliveries=tuple(delivery for delivery, _ in arrived),
        in_history=frozenset(row.period for row in rows if row.in_history),
        spare=spare,
        empty=_empty_periods(session, rows),
        stored={
            load.period: load.stored
            for _, load in loads
            if load.stored and load.period not in expired
            if load.period in spare or not load.is_spare
        },
        accepted=frozenset(load.period for load in accepted),
        keeps_late_hits=frozenset(load.period for load in accepted if load.keeps_late_hits),
        earlier_records={row.period: row.earlier_records for row in rows if row.earlier_records},
    )


def config_for(
    session: Session, edited: EditedConfig, run: RunRow
) -> tuple[DeployedConfig, str | None]:
    """Returns the config with the run's version of its app, and an error text or None.

    The error says why that version cannot be read. The config then lacks that version.
    """
    definition = run.definition or differing_versions(session, edited).get(run.app or "")
    config = development(edited) if run.definition else usable_production(session, edited)
    try:
        if run.app and definition:
            config = with_definition(config, run.app, definition)
    except ConfigError as error:
        return config, str(error)
    return config, None


def _has_productions_binding(session: Session, config: DeployedConfig, run: RunRow) -> bool:
    """Says whether the edited app still has production's watcher, store and prefix.

    If it does not, development has no raw rows of production to read.
    """
    row = session.get(AppRow, run.app)
    with suppress(KeyError, WatcherdError):  # the run itself reports a name that is unknown
        return row is not None and row.binding == binding_of(config, row.name)
    return False


def _deliveries_of(session: Session, config: DeployedConfig, run: RunRow) -> list[DeliveryRow]:
    query = select(DeliveryRow).filter_by(watcher=config.apps[run.app or ""].watcher)
    rows = session.scalars(query.where(DeliveryRow.period.between(run.periods[0], run.periods[-1])))
    wanted = set(run.periods)
    return [row for row in rows if row.period in wanted]


def _empty_periods(session: Session, rows: list[DeliveryRow]) -> frozenset[str]:
    days = [row.day for row in rows]
    said = inquiries(session, rows[0].watcher, min(days), max(days)) if rows else []
    return frozenset(row.period for row in said if row.is_empty)


def _complete_swaps(session: Session, config: DeployedConfig, run: RunRow) -> set[str]:
    """Adds to a run all that it needs to swap a day's stored periods for ones that overlap them.

    The new ones must load in one commit, though they may have been queued apart. The old ones are
    read again if retention has dropped them from tb_raw, and it returns those.
    """
    app, expired = config.apps.get(run.app or ""), set[str]()
    if app is None or run.dev:
        return expired
    periods = list(map(Period.from_key, run.periods))
    for day, own in groupby(periods, lambda period: period.day):
        stored = stored_day(session, run.lane, day)
        pairs = product(own, stored.cover)
        if not any(new.frequency != old.frequency and new.overlaps(old) for new, old in pairs):
            continue
        of_day = select(DeliveryRow).filter_by(watcher=app.watcher, day=day).where(IS_LOADABLE)
        damaged = damaged_periods(session, app.watcher, [run.lane])
        rows = [row for row in session.scalars(of_day) if row.period not in damaged]
        chosen = [row for row in rows if not row.is_spare]
        if not any(row.period in run.periods for row in chosen):
            continue
        lacking = [row for row in chosen if Period.from_key(row.period) not in stored.cover]
        gone = [row for row in rows if row.period in stored.expired] if lacking else []
        add_deliveries(session, run, [*lacking, *gone])
        expired.update(row.period for row in gone)
    return expired


def _arrived(
    session: Session, config: DeployedConfig, run: RunRow
) -> list[tuple[Delivery, LoadRow | None]]:
    """Looks up the newest delivery of each of a run's periods, with the app's load of it.

    This is done only as the run starts, so that none is stale. Skipped periods are left out.
    """
    app = config.apps.get(run.app or "")
    if app is None or not run.periods:
        return []
    rows = session.execute(
        select(DeliveryRow.period, DeliveryRow.sighting, LoadRow)
        .outerjoin(LoadRow, and_(LoadRow.app == run.app, LoadRow.period == DeliveryRow.period))
        .where(DeliveryRow.watcher == app.watcher, DeliveryRow.skip_reason.is_(None))
        .where(DeliveryRow.period.between(run.periods[0], run.periods[-1]))
        .order_by(DeliveryRow.period)
    )
    wanted = set(run.periods)
    return [
        (delivery, load)
        for period, text, load in rows
        if period in wanted and text and (delivery := sightings.decode(text).delivery)
    ]
