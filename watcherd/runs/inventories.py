"""Keeps the state's copy of what a store holds, and finds out cheaply whether it is still true."""

import asyncio
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from watcherd.config.apps import AppConfig
from watcherd.config.model import Config
from watcherd.connections.base import Storage
from watcherd.connections.stores import credentials_for
from watcherd.contract.inventory import MARKED_BYTES, Inventory, Mark, StoredDay, commit_path
from watcherd.contract.spec import AppSpec, InventoryRequest
from watcherd.runs.data_plane import call_tool
from watcherd.runs.loads import SET_ASIDE
from watcherd.runs.ownership import read_file
from watcherd.state.tables import AppRow, AuditRow, DeliveryRow, LoadRow, StoredDayRow, TableDayRow
from watcherd.state.watchers import watcher_row

_DATE = re.compile(rb"\d{4}-\d\d-\d\d")
_MOST_COMMITS = 20  # that one submit adds to a table


@dataclass(frozen=True)
class Drift:
    """How an app's tables differ from the state's marks."""

    ahead: tuple[str, ...] = ()  # with commits after the marked one
    replaced: tuple[str, ...] = ()  # without the marked commit
    unmarked: tuple[str, ...] = ()  # that the state has never asked about
    is_empty: bool = False  # none of them is there

    def __bool__(self) -> bool:
        return bool(self.ahead or self.replaced or self.unmarked)


def marked_tables(app: AppConfig) -> list[str]:
    return [table for process, table in app.tables() if process != "audit"]


async def find_drift(store: Storage, app: AppConfig, marks: Mapping[str, Any] | None) -> Drift:
    """Takes two small reads for each table, however long its history is."""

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
    return Drift(ahead, replaced, unmarked, not any(is_there for _, is_there in found.values()))


async def is_touched(
    store: Storage, tables: Collection[str], marks: Mapping[str, Any], day: date
) -> bool:
    """Says whether any commit since the marks names the date."""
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
    """Names the tables whose log is as it was, and whose file of that day has gone."""
    found = await asyncio.gather(*(read_file(store, path, 1) for path in stored.samples))
    samples = zip(stored.samples, found, strict=True)
    return [path.partition("/")[0] for path, content in samples if content is None]


def stored_day(session: Session, app: str, day: date) -> StoredDay:
    row = session.get(StoredDayRow, (app, day))
    return StoredDay.model_validate(row.stored if row else {})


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
    config: Config,
    row: AppRow,
    inventory: Inventory,
    now: datetime,
    *,
    went_back: bool = False,
) -> list[str]:
    """Copies the changed months. Gives the periods that the store has lost, which load again."""
    known, lost = row.months or {}, []
    months = {m for m in {*known, *inventory.months} if known.get(m) != inventory.months.get(m)}
    if row.marks is None:  # what it has loaded may be in no month of the store
        loaded = select(LoadRow.day).filter_by(app=row.name).distinct()
        months |= {day.isoformat()[:7] for day in session.scalars(loaded)}
    for month in sorted(months):
        days = {day: one for day, one in inventory.days.items() if str(day).startswith(month)}
        before = _replace_month(session, row.name, month, days)
        _outdate_figures(session, config, row.name, before, days, now)
        lost += _lost_loads(session, row.name, month, before if went_back else {}, days)
    if lost:
        _undo_skips(session, config.apps[row.name].watcher, lost)
    row.marks = {table: mark and mark.model_dump() for table, mark in inventory.marks.items()}
    row.months = dict(inventory.months)
    return lost


def _span(month: str) -> tuple[date, date]:
    first = date.fromisoformat(f"{month}-01")
    return first, (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)


def _replace_month(
    session: Session, app: str, month: str, days: Mapping[date, StoredDay]
) -> dict[date, StoredDay]:
    """Gives what the copy had."""
    query = select(StoredDayRow).filter_by(app=app).where(StoredDayRow.day.between(*_span(month)))
    rows = {row.day: row for row in session.scalars(query)}
    before = {day: StoredDay.model_validate(row.stored) for day, row in rows.items()}
    for day in rows.keys() - days.keys():
        session.delete(rows[day])
    for day, stored in days.items():
        if stored != before.get(day):
            row = rows.get(day) or StoredDayRow(app=app, day=day)
            row.stored = stored.model_dump(mode="json", exclude_defaults=True)
            row.is_behind = bool(stored.behind)
            session.add(row)
    return before


def _outdate_figures(
    session: Session,
    config: Config,
    app: str,
    before: Mapping[date, StoredDay],
    days: Mapping[date, StoredDay],
    now: datetime,
) -> None:
    """Takes back the verdicts of dates whose deliveries have changed, and totals that have gone."""
    changed = [
        d for d, old in before.items() if old.deliveries != days.get(d, StoredDay()).deliveries
    ]
    if not changed:
        return
    auditors = [n for n, one in config.apps.items() if one.audit and config.audited_app(n) == app]
    audits = select(AuditRow).where(AuditRow.app.in_(auditors), AuditRow.day.in_(changed))
    for audit in session.scalars(audits):
        stored = days.get(audit.day)
        if stored and stored.expired:  # retention has changed no event
            continue
        # The event process asks for a new audit once it has built the date.
        audit.status = "waiting"
        audit.due_at = now if stored and "event" not in stored.behind else None
    gone = TableDayRow.day.in_(before.keys() - days.keys())
    session.execute(delete(TableDayRow).where(TableDayRow.app == app, gone))


def _lost_loads(
    session: Session,
    app: str,
    month: str,
    before: Mapping[date, StoredDay],
    days: Mapping[date, StoredDay],
) -> list[str]:
    """Marks them to load again. Where a load in `before` was undone, its settings may have been."""
    query = select(LoadRow).filter_by(app=app).where(LoadRow.day.between(*_span(month)))
    lost = []
    for load in session.scalars(query):
        stored, period = days.get(load.day, StoredDay()), load.period
        if load.stored is None:
            # Its files were missed while the store was away. The loader will find it unchanged.
            if load.status in SET_ASIDE and stored.holds(period, load.fingerprint):
                load.status = "replaced"
            continue
        earlier = before.get(load.day, stored).loads.get(period)
        fingerprints = (load.fingerprint, load.stored.rpartition(" ")[0])
        is_held = any(stored.holds(period, one) for one in fingerprints)
        if period in stored.expired or (is_held and earlier in (None, stored.loads[period])):
            continue
        lost.append(period)
        load.stored, load.reported = None, True
        if load.status != "queued":
            load.status = "replaced"
    return lost


def _undo_skips(session: Session, watcher: str, periods: Collection[str]) -> None:
    """A resend was given up for rows that have now gone, so it needs a new decision."""
    skipped = select(DeliveryRow).filter_by(watcher=watcher)
    for delivery in session.scalars(skipped.where(DeliveryRow.skip_reason.is_not(None))):
        if delivery.period in periods:
            delivery.skip_reason = None
            watcher_row(session, watcher).swept_at = None


async def _has_log(store: Storage, table: str) -> bool:
    """An old table has lost its first commit, and has a checkpoint."""
    paths = (commit_path(table, 0), f"{table}/_delta_log/_last_checkpoint")
    return any([await read_file(store, path, 1) is not None for path in paths])
