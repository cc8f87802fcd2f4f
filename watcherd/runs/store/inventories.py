"""Keeps the state's copy of what a store holds, and finds out cheaply whether it is still true."""

import asyncio
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import Config, DeployedConfig
from watcherd.config.sections.apps import AppConfig
from watcherd.connections.base import Storage, read_file
from watcherd.connections.stores import credentials_for
from watcherd.contract.audit import AuditStatus
from watcherd.contract.inventory import MARKED_BYTES, Inventory, Mark, StoredDay
from watcherd.contract.places import commit_path, log_folder
from watcherd.contract.spec import AppSpec, InventoryRequest
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.notices import store_notices
from watcherd.runs.loads import SET_ASIDE
from watcherd.runs.spark.tools import call_tool
from watcherd.state.loads import mark_found, mark_lost, record_role
from watcherd.state.queries import watcher_row
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import (
    AppRow,
    AuditRow,
    DeliveryRow,
    LoadRow,
    RunRow,
    StoredDayRow,
)

_DATE = re.compile(rb"\d{4}-\d\d-\d\d")
_MOST_COMMITS = 20  # that one submit adds to a table


@dataclass(frozen=True)
class Drift:
    """How an app's tables differ from the state's marks."""

    ahead: tuple[str, ...] = ()  # with commits after the marked one
    replaced: tuple[str, ...] = ()  # without the marked commit
    unmarked: tuple[str, ...] = ()  # that the state has never asked about
    gone: tuple[str, ...] = ()  # those of the replaced ones that are not there at all
    is_empty: bool = False  # none of them is there

    def __bool__(self) -> bool:
        return bool(self.ahead or self.replaced or self.unmarked)


def marked_tables(app: AppConfig) -> list[str]:
    """Lists the tables whose newest commits the state follows: the loader's and the builders'."""
    followed = ("loader", *app.builders)
    return [table for process, table in app.tables() if process in followed]


async def find_drift(store: Storage, app: AppConfig, marks: Mapping[str, Any] | None) -> Drift:
    """Finds the app's tables that are ahead of `marks`, replaced, unmarked or gone.

    It takes two small reads for each table, however long its history is.
    """

    async def compare(table: str) -> tuple[str, bool]:
        if not (marks and marks.get(table)):
            is_there = await _has_log(store, table)
            kind = "unmarked" if table not in (marks or ()) else "ahead" if is_there else ""
            return kind, is_there
        mark = Mark.model_validate(marks[table])
        commit = await read_file(store, commit_path(table, mark.version), MARKED_BYTES)
        if commit is None or Mark.of(mark.version, commit) != mark:
            return "replaced", await _has_log(store, table)
        following = await read_file(store, commit_path(table, mark.version + 1), 1)
        return "" if following is None else "ahead", True

    tables = marked_tables(app)
    found = dict(zip(tables, await asyncio.gather(*map(compare, tables)), strict=True))
    ahead, replaced, unmarked = (
        tuple(table for table, (kind, _) in found.items() if kind == wanted)
        for wanted in ("ahead", "replaced", "unmarked")
    )
    gone = tuple(table for table in replaced if not found[table][1])
    return Drift(
        ahead, replaced, unmarked, gone, not any(is_there for _, is_there in found.values())
    )


async def is_touched(
    store: Storage, tables: Collection[str], marks: Mapping[str, Any], day: date
) -> bool:
    """Says whether any commit to `tables` since `marks` names `day`.

    It also says yes if there are too many commits to read.
    """
    for table in tables:
        first = marks[table]["version"] + 1 if marks.get(table) else 0
        for version in range(first, first + _MOST_COMMITS):
            if (commit := await read_file(store, commit_path(table, version))) is None:
                break
            if str(day).encode() in _DATE.findall(commit):
                return True
        else:
            return True
    return False


async def without_files(store: Storage, stored: StoredDay) -> list[str]:
    """Names the tables whose sample data file for the day `stored` has gone from the store."""
    found = await asyncio.gather(*(read_file(store, path, 1) for path in stored.samples))
    samples = zip(stored.samples, found, strict=True)
    return [path.partition("/")[0] for path, content in samples if content is None]


def stored_day(session: Session, app: str, day: date) -> StoredDay:
    row = session.get(StoredDayRow, (app, day))
    return StoredDay.model_validate(row.stored if row else {})


def days_behind(session: Session, app: str) -> list[date]:
    return list(session.scalars(select(StoredDayRow.day).filter_by(is_behind=True, app=app)))


async def ask_inventory(
    config: Config, app: AppSpec, known_months: Mapping[str, str], limit: timedelta | None = None
) -> Inventory:
    request = InventoryRequest(app=app, known_months=dict(known_months))
    credentials = await credentials_for(config, [app.store.connection])
    return await call_tool("inventory", request, Inventory, credentials, time_limit=limit)


def empty_inventory(app: AppConfig) -> Inventory:
    return Inventory(marks=dict.fromkeys(marked_tables(app)), months={}, days={})


def record_inventory(
    session: Session,
    config: DeployedConfig,
    news: Bulletin,
    row: AppRow,
    inventory: Inventory,
    now: datetime,
    *,
    is_restored: bool = False,
) -> list[str]:
    """Updates the state's copy of the store with the months that differ in `inventory`.

    Returns the periods that the store has lost, which are marked to be loaded again.
    """
    app, known, lost, found = row.name, row.months or {}, [], []
    months = {m for m in {*known, *inventory.months} if known.get(m) != inventory.months.get(m)}
    if row.marks is None:  # what it has loaded may be in no month of the store
        loaded = select(LoadRow.day).filter_by(app=app).distinct()
        months |= {day.isoformat()[:7] for day in session.scalars(loaded)}
    for month in sorted(months):
        days = {day: one for day, one in inventory.days.items() if str(day).startswith(month)}
        before = _replace_month(session, config, app, month, days)
        _outdate_audits(session, config, app, before, days, now)
        loads = select(LoadRow).filter_by(app=app).where(LoadRow.day.between(*_span(month)))
        for load in session.scalars(loads).all():
            stored = days.get(load.day, StoredDay())
            load_id = before.get(load.day, stored).loads.get(load.period)
            if load.lost and _holds(stored, load.period, load.lost["stored"], load.lost["load_id"]):
                _find_again(session, config, load)
                found.append(load)
            # A restore may have undone a second reading of the same files, under other settings.
            elif load.stored and not _is_held(stored, load, load_id if is_restored else None):
                _lose(session, config, load, load_id)
                lost.append(load.period)
            if load.stored and load.period in stored.fingerprints:
                _follow_role(session, config, load, is_spare=load.period in stored.spare)
    if found:
        _unqueue(session, app, [load.period for load in found if load.status != LoadStatus.QUEUED])
        watcher = config.apps[app].watcher
        settled = [load.period for load in found if not _is_set_aside(session, watcher, load)]
        store_notices.found_again(news, app, settled)
    row.marks = {table: mark and mark.model_dump() for table, mark in inventory.marks.items()}
    row.months = dict(inventory.months)
    return lost


def _span(month: str) -> tuple[date, date]:
    first = date.fromisoformat(f"{month}-01")
    return first, (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)


def _replace_month(
    session: Session, config: DeployedConfig, app: str, month: str, days: Mapping[date, StoredDay]
) -> dict[date, StoredDay]:
    """Replaces the state's copy of `month` with `days`, and returns the days that it had before."""
    prompt = config.prompt_processes(app)
    query = select(StoredDayRow).filter_by(app=app).where(StoredDayRow.day.between(*_span(month)))
    rows = {row.day: row for row in session.scalars(query)}
    before = {day: StoredDay.model_validate(row.stored) for day, row in rows.items()}
    for day in rows.keys() - days.keys():
        session.delete(rows[day])
    for day, stored in days.items():
        if stored != before.get(day):
            row = rows.get(day) or StoredDayRow(app=app, day=day)
            row.stored = stored.model_dump(mode="json", exclude_defaults=True)
            row.recipes = json.dumps(stored.recipes, sort_keys=True)
            row.is_behind = not prompt.isdisjoint(stored.behind)
            session.add(row)
    return before


def _outdate_audits(
    session: Session,
    config: DeployedConfig,
    app: str,
    before: Mapping[date, StoredDay],
    days: Mapping[date, StoredDay],
    now: datetime,
) -> None:
    """Takes back the verdicts of the dates that now have other deliveries."""
    changed = [d for d in days.keys() & before if before[d].deliveries != days[d].deliveries]
    if not changed:
        return
    auditors = config.auditors_of(app)
    audits = select(AuditRow).where(AuditRow.app.in_(auditors), AuditRow.day.in_(changed))
    for audit in session.scalars(audits):
        stored = days[audit.day]
        if not (stored.expired or stored.lacks_source):  # events outlive their raw rows
            audit.status = AuditStatus.WAITING
            # The event process asks for a new audit itself, once it has built the date.
            audit.due_at = None if "event" in stored.behind else now


def _holds(stored: StoredDay, period: str, stored_as: str, load_id: str | None) -> bool:
    """Says whether the store has the version `stored_as` of a period, or has let it expire."""
    is_there = stored.holds(period, stored_as.rpartition(" ")[0])
    return period in stored.expired or (is_there and load_id in (None, stored.loads[period]))


def _is_held(stored: StoredDay, load: LoadRow, load_id: str | None) -> bool:
    # A submit that died may have loaded the resend that is still queued.
    is_ahead = load.status != LoadStatus.LOADED and stored.holds(load.period, load.fingerprint)
    return is_ahead or _holds(stored, load.period, load.stored or "", load_id)


def _follow_role(
    session: Session, config: DeployedConfig, load: LoadRow, *, is_spare: bool
) -> None:
    key = config.apps[load.app].watcher, load.period
    delivery = session.get(DeliveryRow, key) if is_spare else None
    record_role(load, is_spare=is_spare, is_wanted=bool(delivery and not delivery.is_spare))


def _lose(session: Session, config: DeployedConfig, load: LoadRow, load_id: str | None) -> None:
    """Marks a load as lost, and lifts its delivery's skip.

    A resend that was skipped in favour of the lost rows needs a new decision.
    """
    watcher = config.apps[load.app].watcher
    delivery = session.get(DeliveryRow, (watcher, load.period))
    skip_reason = delivery.skip_reason if delivery else None
    mark_lost(load, load_id, skip_reason)
    if delivery and skip_reason:
        delivery.skip_reason = watcher_row(session, watcher).swept_at = None


def _find_again(session: Session, config: DeployedConfig, load: LoadRow) -> None:
    """Undoes `_lose`, for a load whose rows are back in the store."""
    skip_reason = mark_found(load)
    watcher = config.apps[load.app].watcher
    delivery = session.get(DeliveryRow, (watcher, load.period))
    if delivery and skip_reason and delivery.fingerprint == load.fingerprint:
        delivery.skip_reason = skip_reason
        watcher_row(session, watcher).swept_at = None


def _is_set_aside(session: Session, watcher: str, load: LoadRow) -> bool:
    """Says whether a period's resend still waits for a person."""
    delivery = session.get(DeliveryRow, (watcher, load.period))
    return load.status in SET_ASIDE and not (delivery and delivery.skip_reason)


def _unqueue(session: Session, app: str, periods: Collection[str]) -> None:
    """Takes periods out of the waiting runs that were to load them again."""
    spared = set(periods)
    waiting = select(RunRow).filter_by(lane=app).where(RunRow.due_at.is_not(None))
    for run in session.scalars(waiting.where(RunRow.trigger.in_(("watcher", "history", "repair")))):
        run.periods = [period for period in run.periods if period not in spared]


async def _has_log(store: Storage, table: str) -> bool:
    """Says whether a table exists. An old one has lost its first commit, and has a checkpoint."""
    paths = (commit_path(table, 0), f"{log_folder(table)}/_last_checkpoint")
    return any([await read_file(store, path, 1) is not None for path in paths])
