"""Describes one day of a watcher: its deliveries, and what each app made of their rows."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.contract.result import DayTotals, DeliveryOutcome, DeliveryStatus, RowCounts
from watcherd.feeds.delivery import DeliveredFile
from watcherd.feeds.lateness import due_at
from watcherd.feeds.period import Period
from watcherd.operations.workspace import Workspace
from watcherd.runs.steps.built_days import day_totals
from watcherd.state.sightings import decode
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import DeliveryRow, LoadRow, StoredDayRow


@dataclass(frozen=True)
class FileInfo:
    path: str
    role: str  # manifest, hits, lookups, or `seen` before the delivery has arrived
    size: int
    records: int | None = None


@dataclass(frozen=True)
class LoadInfo:
    status: str
    cause: str | None
    run_id: int | None


@dataclass(frozen=True)
class DeliveryInfo:
    period: str
    records: int | None  # by its manifest
    arrived_at: datetime | None
    resent_at: datetime | None
    skip_reason: str | None
    is_arriving: bool  # it, or a resend of it, still lacks files
    remarks: list[str]  # what it waits for, and what is wrong with it
    files: list[FileInfo]
    loads: dict[str, LoadInfo]  # by app


@dataclass(frozen=True)
class Account:
    """delivered + kept = not_loaded + rejects + erased + unused + raw, and
    raw + multiplied = not_built + filtered + events.
    """

    delivered: int  # by the manifests, or where there is none by the loader's count
    not_loaded: int
    rejects: int
    erased: int
    unused: int  # the hits of this day in spare deliveries, as the day comes from others
    kept: int  # raw rows of earlier deliveries, whose resends are not loaded; and kept late hits
    raw: int
    not_built: int
    filtered: dict[str, int]  # by reason, the largest first
    multiplied: int
    events: int
    totals: dict[str, DayTotals]  # by process; of the hits dated that day, whenever delivered


@dataclass(frozen=True)
class DayDetails:
    deliveries: list[DeliveryInfo]
    accounts: dict[str, Account]  # by app


@dataclass(frozen=True)
class Expectation:
    """Says what a period's delivery should be called, and when it should come."""

    pattern: str  # a glob for its files' names
    is_dated: bool  # the pattern has the period in it, which that of renamed files does not
    due_at: datetime
    late_at: datetime | None


def expectation(watcher: WatcherConfig, period: Period) -> Expectation:
    naming, due = watcher.naming, due_at(period, watcher.policy)
    late = None if watcher.late_after is None else due + watcher.late_after
    if watcher.new_catalogue().naming.renames_sources:
        return Expectation(naming.source_pattern or f"*{watcher.report_suite}*", False, due, late)
    stamp = period.day if period.hour is None else f"{period.start:%Y%m%d-%H%M%S}"
    return Expectation(f"*{watcher.report_suite}_{stamp}*", True, due, late)


def day_details(workspace: Workspace, name: str, day: date) -> DayDetails:
    config = workspace.production()
    config.watcher(name)
    of_day = select(DeliveryRow).filter_by(watcher=name, day=day).order_by(DeliveryRow.period)
    with workspace.state.reading() as session:
        rows = session.scalars(of_day.options(undefer(DeliveryRow.sighting))).all()
        loads = {app: _loads(session, app, day) for app in config.apps_of(name)}
        return DayDetails(
            [_delivery(row, loads) for row in rows],
            {
                app: _account(list(rows), own, _totals(session, app, day))
                for app, own in loads.items()
            },
        )


def _totals(session: Session, app: str, day: date) -> dict[str, DayTotals]:
    """Returns a date's totals by process, or none if the store has lost that date."""
    return day_totals(session, app, day) if session.get(StoredDayRow, (app, day)) else {}


def _loads(session: Session, app: str, day: date) -> dict[str, LoadRow]:
    return {row.period: row for row in session.scalars(select(LoadRow).filter_by(app=app, day=day))}


def _delivery(row: DeliveryRow, loads: dict[str, dict[str, LoadRow]]) -> DeliveryInfo:
    files, remarks = [], list(row.waiting_for)
    if sighting := decode(row.sighting) if row.sighting else None:
        remarks += [f"{problem.path}: {problem.cause}" for problem in sighting.problems]
        files = [FileInfo(file.path, "seen", file.size) for file in sighting.files]
    if sighting and (delivery := sighting.delivery):
        by_role: dict[str, tuple[DeliveredFile, ...]] = {
            "manifest": (delivery.marker,) if delivery.marker else (),
            "hits": delivery.data_files,
            "lookups": delivery.lookup_files,
        }
        files = [
            FileInfo(f.path, role, f.size, f.records) for role in by_role for f in by_role[role]
        ]
    return DeliveryInfo(
        period=row.period,
        records=row.records,
        arrived_at=row.arrived_at,
        resent_at=row.resent_at,
        skip_reason=row.skip_reason,
        is_arriving=bool(row.waiting_for),
        remarks=remarks,
        files=files,
        loads={
            app: LoadInfo(load.status, (load.outcome or {}).get("cause"), load.run_id)
            for app, own in loads.items()
            if (load := own.get(row.period))
        },
    )


def _event_counts(load: LoadRow) -> RowCounts | None:
    return RowCounts.model_validate(load.event_counts) if load.event_counts else None


def _stored_rows(load: LoadRow) -> int:
    """Counts the raw rows that the store holds of a load's period.

    If the last outcome is that of a resend set aside, those are the earlier delivery's rows.
    """
    if events := _event_counts(load):
        return events.rows_in
    outcome = DeliveryOutcome.model_validate(load.outcome)
    is_of_stored_rows = outcome.status in (DeliveryStatus.LOADED, DeliveryStatus.UNCHANGED)
    return (outcome.raw_rows if is_of_stored_rows else outcome.previous_rows or 0) + outcome.kept


def _account(
    deliveries: list[DeliveryRow], loads: dict[str, LoadRow], totals: dict[str, DayTotals]
) -> Account:
    not_loaded, kept, outcomes, counts = 0, 0, [], []
    for delivery in deliveries:
        load = loads.get(delivery.period)
        if load and load.status == LoadStatus.LOADED and load.fingerprint == delivery.fingerprint:
            outcomes.append(DeliveryOutcome.model_validate(load.outcome))
        else:
            not_loaded += delivery.records or 0
            if not (load and load.stored):
                continue
            kept += _stored_rows(load)
        if events := _event_counts(load):
            counts.append(events)
    raw, rejects = sum(one.raw_rows for one in outcomes), sum(one.rejects for one in outcomes)
    filtered = sum((Counter(one.filtered) for one in counts), Counter[str]())
    erased = sum(one.erased for one in outcomes)
    unused = sum(one.unused for one in outcomes)
    kept += sum(one.kept for one in outcomes)
    return Account(
        delivered=not_loaded + rejects + erased + unused + raw,
        not_loaded=not_loaded,
        rejects=rejects,
        erased=erased,
        unused=unused,
        kept=kept,
        raw=raw + kept,
        not_built=raw + kept - sum(one.rows_in for one in counts),
        filtered=dict(filtered.most_common()),
        multiplied=sum(one.multiplied for one in counts),
        events=sum(one.rows_out for one in counts),
        totals=totals,
    )
