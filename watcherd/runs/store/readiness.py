"""The one answer to whether an app's day is ready: the ledger, compared with what the store holds.

Emails, triggers, `wait`, `/ready`, the console and the metrics all ask here. Its cost follows the
days that are asked for.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import DeployedConfig
from watcherd.contract.inventory import StoredDay
from watcherd.contract.result import StepStatus
from watcherd.feeds.completeness import DayStatus
from watcherd.runs import lifecycle
from watcherd.runs.loads import SET_ASIDE, known_binding
from watcherd.runs.store.inventories import marked_tables
from watcherd.state.queries import IS_CHOSEN
from watcherd.state.statuses import LoadStatus, RunStatus
from watcherd.state.tables import AppRow, DayRow, DeliveryRow, LoadRow, RunRow, StoredDayRow
from watcherd.text.wording import listed

Key = tuple[str, date]  # an app, or a watcher, and a day
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)
UNASKED = "The store has not been asked about these tables yet."


@dataclass(frozen=True)
class Judged:
    """The reasons why an app's day is not ready. Each is a sentence that holds no hit data."""

    short: tuple[str, ...]  # its deliveries are not all in
    set_aside: tuple[str, ...]  # some wait for a person, or for the rest of a resend
    unbuilt: tuple[str, ...]  # the tables lack some of the others
    store: tuple[str, ...]  # nothing can be said of the tables
    is_behind: bool  # a run would give the tables more
    is_taken: bool  # the app has begun on it

    @property
    def reasons(self) -> tuple[str, ...]:
        return self.short or self.lacks

    @property
    def lacks(self) -> tuple[str, ...]:
        return self.store or (*self.set_aside, *self.unbuilt)

    @property
    def is_built(self) -> bool:
        """Says whether the tables hold all that has come, though more may be to come."""
        return not self.lacks


@dataclass
class _Delivered:
    fingerprints: dict[str, str] = field(default_factory=dict)
    arriving: set[str] = field(default_factory=set)


def judge_days(
    session: Session,
    config: DeployedConfig,
    apps: Collection[str],
    days: Collection[date],
    found: Mapping[Key, StoredDay] | None = None,
) -> dict[Key, Judged]:
    """Returns, for each app and day, the reasons why the day is not ready.

    It goes by the state's copy of the store, or by `found`, which has just been read from it.
    """
    watchers, span = {config.apps[app].watcher for app in apps}, sorted(days)
    short = _short(session, watchers, span)
    delivered, loads = _delivered(session, watchers, span), _loads(session, apps, span)
    rows = {row.name: row for row in session.scalars(select(AppRow).where(AppRow.name.in_(apps)))}
    stored = {**_stored(session, apps, span), **(found or {})}
    pending, judged = pending_steps(session, config, apps), {}
    for app in apps:
        watcher, building = config.apps[app].watcher, config.building_processes(app)
        doubts = () if found is not None else tuple(_doubts(config, app, rows.get(app)))
        for day in span:
            came, held = delivered[watcher, day], stored.get((app, day), StoredDay())
            aside, wanted = _split_off_set_aside(came, loads[app, day], held)
            waits = [
                f"Run {run_id} has yet to finish {listed(steps)}."
                for run_id, steps, own in pending.get(app, ())
                if day in own
            ]
            is_loaded = all(held.holds_in_full(*one) for one in wanted.items())
            judged[app, day] = Judged(
                short=short.get(
                    (watcher, day), (f"Watcher '{watcher}' has seen nothing of this day.",)
                ),
                set_aside=tuple(f"{why}: {listed(sorted(own))}." for why, own in aside.items()),
                unbuilt=tuple(held.lacks(wanted, building)) or tuple(waits),
                store=doubts,
                is_behind=not is_loaded or not building.isdisjoint(held.behind),
                is_taken=bool(loads[app, day] or held.fingerprints),
            )
    return judged


def pending_steps(
    session: Session, config: DeployedConfig, apps: Collection[str]
) -> dict[str, list[tuple[int, list[str], set[date]]]]:
    """Lists by app the runs that have yet to build: each one's id, building steps and days.

    An upgrade's rebuild is left out, since its days are whole before and after each commit.
    """
    # Each by its own index, where one query would read every run.
    waiting = session.scalars(select(RunRow).where(RunRow.due_at > _LONG_AGO)).all()
    running = session.scalars(select(RunRow).filter_by(status=RunStatus.RUNNING)).all()
    pending = defaultdict(list)
    for run in (
        one for one in (*running, *waiting) if one.lane in apps and one.trigger != "upgrade"
    ):
        building = config.building_processes(run.lane)
        to_come = (step for step in run.steps if step.due_at or step.status == StepStatus.RUNNING)
        if steps := [step.name for step in to_come if step.name in building]:
            pending[run.lane].append((run.id, steps, set(lifecycle.days_of(run))))
    return dict(pending)


def owed_rewrites(steps: list[str]) -> Iterator[str]:
    if steps:
        yield f"The tables may hold private values until they have had their {listed(steps)} step."


def _doubts(config: DeployedConfig, app: str, row: AppRow | None) -> Iterator[str]:
    is_there = row and known_binding(config, app) in ("", row.binding)
    if row and row.store_fault:
        yield row.store_fault
    elif not (row and is_there and {*(row.marks or ())} >= {*marked_tables(config.apps[app])}):
        yield UNASKED
    else:
        yield from owed_rewrites(row.rewrites)


def _split_off_set_aside(
    came: _Delivered, loads: Mapping[str, tuple[str, str]], held: StoredDay
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Gives the periods that are set aside, by reason, and the fingerprints that tb_raw needs."""
    aside, wanted = defaultdict(list), {}
    for period, fingerprint in came.fingerprints.items():
        loaded, status = loads.get(period, ("", ""))
        status = status if loaded == fingerprint else ""
        if period in came.arriving:
            aside["A resend is still arriving"].append(period)
        elif status in SET_ASIDE:
            aside[f"Set aside ({status.replace('_', ' ')})"].append(period)
        elif not (status == LoadStatus.LOADED and period in held.expired):
            wanted[period] = fingerprint
    return aside, wanted


def _short(
    session: Session, watchers: Collection[str], days: list[date]
) -> dict[Key, tuple[str, ...]]:
    query = select(DayRow.watcher, DayRow.day, DayRow.status, DayRow.missing)
    rows = session.execute(query.where(DayRow.watcher.in_(watchers), DayRow.day.in_(days)))
    text = "The day is not whole ({}): it lacks {}."
    return {
        (name, day): ()
        if status == DayStatus.COMPLETE
        else (text.format(status.replace("_", " "), listed(missing)),)
        for name, day, status, missing in rows
    }


def _delivered(
    session: Session, watchers: Collection[str], days: list[date]
) -> dict[Key, _Delivered]:
    row = DeliveryRow
    query = select(row.watcher, row.day, row.period, row.fingerprint, row.waiting_for)
    delivered: dict[Key, _Delivered] = defaultdict(_Delivered)
    for watcher, day, period, fingerprint, waiting_for in session.execute(
        query.where(row.watcher.in_(watchers), row.day.in_(days), IS_CHOSEN)
    ):
        delivered[watcher, day].fingerprints[period] = fingerprint or ""
        if waiting_for:
            delivered[watcher, day].arriving.add(period)
    return delivered


def _loads(
    session: Session, apps: Collection[str], days: list[date]
) -> dict[Key, dict[str, tuple[str, str]]]:
    """Gives each period's fingerprint and status."""
    query = select(LoadRow.app, LoadRow.day, LoadRow.period, LoadRow.fingerprint, LoadRow.status)
    loads: dict[Key, dict[str, tuple[str, str]]] = defaultdict(dict)
    for app, day, period, fingerprint, status in session.execute(
        query.where(LoadRow.app.in_(apps), LoadRow.day.in_(days))
    ):
        loads[app, day][period] = fingerprint, status
    return loads


def _stored(session: Session, apps: Collection[str], days: list[date]) -> dict[Key, StoredDay]:
    query = select(StoredDayRow.app, StoredDayRow.day, StoredDayRow.stored)
    rows = session.execute(query.where(StoredDayRow.app.in_(apps), StoredDayRow.day.in_(days)))
    return {(app, day): StoredDay.model_validate(stored) for app, day, stored in rows}
