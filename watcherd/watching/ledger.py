"""Records sightings in the state's ledger of deliveries, and judges the days that they affect."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from hashlib import sha256
from itertools import groupby

from sqlalchemy import Select, delete, func, select, update
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.errors import ConfigError
from watcherd.feeds.calendar import days_between, period_spans
from watcherd.feeds.completeness import DayStatus, deadline, judge_day, latest_day
from watcherd.feeds.covering import choose_cover, is_spare
from watcherd.feeds.period import Period
from watcherd.feeds.sighting import Sighting
from watcherd.runs.loads import old_history_days
from watcherd.state import sightings
from watcherd.state.inquiries import damaged_periods, inquiries
from watcherd.state.queries import spare_periods, watcher_row
from watcherd.state.tables import DayRow, DeliveryRow, LoadRow, WatcherRow

# A misnamed file must not make thousands of years time out.
EARLIEST_DAY = date(2000, 1, 1)
ROUTINE_DAYS = timedelta(days=7)  # older days are looked at only by sweeps
RESEND_AWAITED = timedelta(days=1)  # or for this long after Adobe was asked to send one again


@dataclass
class Judgement:
    changed: list[tuple[DayRow, DayStatus | None]] = field(
        default_factory=list
    )  # with the old status
    # For the first time, or with changed deliveries. Old days of history are left out, as they
    # would set off a job for each.
    fired: list[date] = field(default_factory=list)


def identity_of(name: str, watcher: WatcherConfig) -> str:
    return f"suite {watcher.report_suite or name} in {watcher.timezone}"


def refuse_changed_identities(session: Session, config: Config) -> None:
    """Refuses a config that changes the suite or zone of a watcher with a ledger."""
    for name, watcher in config.watchers.items():
        _refuse_changed_identity(session, name, watcher)


def _refuse_changed_identity(session: Session, name: str, watcher: WatcherConfig) -> None:
    row, identity = session.get(WatcherRow, name), identity_of(name, watcher)
    if row and row.identity not in (None, identity):
        raise ConfigError(
            f"Watcher '{name}' has a ledger for {row.identity}, but the config now says"
            f" {identity}. Change it back, or start afresh with: watcherctl reset {name}"
        )


def record_sightings(
    session: Session,
    name: str,
    watcher: WatcherConfig,
    seen: Iterable[Sighting],
    now: datetime,
    *,
    in_history: bool = False,
) -> set[date]:
    """Saves sightings in the ledger, and returns the days that they are for.

    Where a daily feed and its history both have a day, the feed's delivery is used.
    """
    _refuse_changed_identity(session, name, watcher)
    days: set[date] = set()
    # A month at a time, or a backlog of years would be in memory twice.
    for _, of_month in groupby(seen, lambda sighting: sighting.period.key[:7]):
        by_period = {sighting.period.key: sighting for sighting in of_month}
        within = DeliveryRow.period.in_(by_period)
        known = session.scalars(select(DeliveryRow).filter_by(watcher=name).where(within))
        rows = {row.period: row for row in known}
        for key, sighting in by_period.items():
            day = sighting.period.day
            row = rows.get(key) or DeliveryRow(watcher=name, period=key, day=day)
            may_take_over = sighting.delivery and not (in_history and watcher.frequency == "daily")
            if row.fingerprint and row.in_history != in_history and not may_take_over:
                continue
            row.in_history = in_history
            _record(row, sighting, now)
            session.add(row)
            days.add(day)
    if days:
        watcher_row(session, name).identity = identity_of(name, watcher)
    return days


def keep_sighting(row: DeliveryRow, sighting: Sighting) -> None:
    """Saves a sighting in its row. Nothing waits for a resend that was given up."""
    row.sighting = sightings.encode(sighting)
    row.waiting_for = [] if sighting.resend_skip_reason else list(sighting.waiting_for)


def _record(row: DeliveryRow, sighting: Sighting, now: datetime) -> None:
    keep_sighting(row, sighting)
    if delivery := sighting.delivery:
        if (row.fingerprint, row.files_version) != (delivery.fingerprint, sighting.files_version):
            row.skip_reason = None
        if row.fingerprint not in (None, delivery.fingerprint):
            row.resent_at = now
            row.earlier_records = max(row.earlier_records or 0, row.records or 0)
        row.arrived_at = row.arrived_at or min(now, delivery.sent_at)
        row.fingerprint, row.files_version = delivery.fingerprint, sighting.files_version
        row.records = delivery.records


def open_days(session: Session, name: str, watcher: WatcherConfig, now: datetime) -> set[date]:
    """Returns the days that are still waiting, and those that have begun since the last poll."""
    waiting = set(
        session.scalars(select(DayRow.day).filter_by(status=DayStatus.WAITING, watcher=name))
    )
    today = latest_day(watcher.policy, now)
    last = session.scalar(
        select(func.max(DayRow.day)).where(DayRow.watcher == name, DayRow.day <= today)
    )
    first = _first_day(session, name, watcher)
    if last is None or first is None:
        return waiting
    return waiting | set(days_between(max(last + timedelta(days=1), first), today))


def days_to_mend(session: Session, name: str, apps: Collection[str]) -> set[date]:
    """Finds the days that come from a damaged delivery, and have a spare one to turn to."""
    damaged = damaged_periods(session, name, apps)
    days = {Period.from_key(key).day for key in damaged}
    spare = spare_periods(session, name, days) if days else set()
    short = {Period.from_key(key).day for key in damaged - spare}
    return short & {Period.from_key(key).day for key in spare}


def tracked_days(session: Session, name: str, watcher: WatcherConfig, now: datetime) -> set[date]:
    """Returns every day from `start_date`, or else the feed's first delivery, to today.

    Of earlier days it returns those that history has, and deletes the verdicts of the others.
    """
    first, history = _first_day(session, name, watcher) or date.max, _history_days(name)
    earlier = delete(DayRow).where(DayRow.watcher == name, DayRow.day < first)
    session.execute(earlier.where(DayRow.day.not_in(history)))
    live = days_between(max(first, EARLIEST_DAY), latest_day(watcher.policy, now))
    return {*session.scalars(history), *live}


def only_tracked(
    session: Session, name: str, watcher: WatcherConfig, days: Collection[date]
) -> set[date]:
    """Leaves out the days before the feed's first for which no history has arrived."""
    first = _first_day(session, name, watcher) or date.max
    earlier = {day for day in days if day < first}
    history = session.scalars(_history_days(name)) if earlier else ()
    return set(days) - earlier.difference(history)


def _first_day(session: Session, name: str, watcher: WatcherConfig) -> date | None:
    delivered = select(func.min(DeliveryRow.day)).filter_by(watcher=name, in_history=False)
    return watcher.start_date or session.scalar(delivered.where(DeliveryRow.day >= EARLIEST_DAY))


def _history_days(name: str) -> Select[date]:
    query = select(DeliveryRow.day).filter_by(watcher=name, in_history=True)
    return query.where(DeliveryRow.fingerprint.is_not(None), DeliveryRow.day >= EARLIEST_DAY)


def judged_days(session: Session, name: str) -> set[date]:
    return set(session.scalars(select(DayRow.day).filter_by(watcher=name)))


def forget_days_to_come(session: Session, name: str, watcher: WatcherConfig, now: datetime) -> None:
    """Deletes the future days that have no delivery. Only a wrong clock can have created them."""
    delivered = select(DeliveryRow.day).filter_by(watcher=name)
    is_to_come = (DayRow.day > latest_day(watcher.policy, now)) & DayRow.day.not_in(delivered)
    session.execute(delete(DayRow).where(DayRow.watcher == name, is_to_come))


def judge_days(
    session: Session, config: Config, name: str, days: Collection[date], listed_at: datetime
) -> Judgement:
    """Judges the days, saves their verdicts, and returns which changed and which fired.

    Deadlines are compared with `listed_at`, the time of the last good listing, so that no day times
    out while its folder cannot be seen.
    """
    judgement = Judgement()
    if not days:
        return judgement
    watcher, span = config.watchers[name], DayRow.day.between(min(days), max(days))
    rows = {
        row.day: row for row in session.scalars(select(DayRow).filter_by(watcher=name).where(span))
    }
    policy, found = watcher.policy, choose_covers(session, config, name, days, listed_at)
    old = old_history_days(session, name, watcher, days, listed_at)
    for day, own in found.items():
        arrived = {p: one for p, one in own.arrived.items() if not is_spare(p, own.cover)}
        verdict = judge_day(
            day, arrived.keys(), own.skipped, policy, listed_at, own.begun, own.empty, own.cover
        )
        row = rows.get(day) or DayRow(watcher=name, day=day)
        if row.status != verdict.status:
            judgement.changed.append((row, row.status))
        digest = sha256(" ".join(arrived.values()).encode()).hexdigest()[:16]
        if verdict.fires and row.fired_with != digest:
            row.fired_with = digest
            judgement.fired += [] if day in old else [day]
        row.status, row.fired, row.deadline = verdict.status, verdict.fires, deadline(day, policy)
        row.expected, row.received = len(verdict.expected), len(arrived.keys() & verdict.expected)
        row.missing = [period.key for period in verdict.missing]
        is_usual = all(period.frequency == watcher.frequency for period in own.cover)
        row.cover = [] if is_usual else [period.key for period in own.cover]
        session.add(row)
    return judgement


@dataclass
class DayPeriods:
    """Holds what the ledger knows of one day's periods, whatever their frequency."""

    arrived: dict[Period, str] = field(default_factory=dict)  # with their fingerprints
    skipped: set[Period] = field(default_factory=set)
    begun: set[Period] = field(default_factory=set)  # some file has come, or Adobe owes one
    empty: set[Period] = field(default_factory=set)  # on Adobe's word
    halved: set[Period] = field(default_factory=set)  # the clocks repeat it, and it came twice
    spare: set[Period] = field(default_factory=set)  # as the ledger has had them so far
    cover: tuple[Period, ...] = ()

    @property
    def known(self) -> set[Period]:
        return {*self.arrived, *self.skipped, *(self.empty - self.begun)}


def choose_covers(
    session: Session, config: Config, name: str, days: Collection[date], now: datetime
) -> dict[date, DayPeriods]:
    """Chooses the deliveries that each day comes from, and marks its others as spare."""
    watcher, found = (
        config.watchers[name],
        _periods_by_day(session, name, config.watchers[name], days),
    )
    for day, own in found.items():
        known = own.known
        is_mixed = len({period.frequency for period in known}) > 1
        sound = _sound(session, name, config.apps_of(name), day, own) if is_mixed else known
        is_overdue = now >= deadline(day, watcher.policy)
        own.cover = choose_cover(
            day, watcher.frequency, watcher.zone, known, sound, is_overdue=is_overdue
        )
        cover = set(own.cover)
        spare = {period for period in known | own.begun if is_spare(period, cover)}
        if spare != own.spare:
            keys = [period.key for period in spare]
            of_day = update(DeliveryRow).filter_by(watcher=name, day=day)
            session.execute(of_day.values(is_spare=DeliveryRow.period.in_(keys)))
    return found


def _sound(
    session: Session, name: str, apps: Collection[str], day: date, own: DayPeriods
) -> set[Period]:
    """Picks a day's periods whose hits can be had.

    A delivery that is damaged or skipped still counts while an app has an earlier version's rows.
    """
    in_full = select(LoadRow.period).where(LoadRow.stored.is_not(None), ~LoadRow.is_spare)
    stored = session.scalars(in_full.where(LoadRow.app.in_(apps), LoadRow.day == day))
    damaged = set(map(Period.from_key, damaged_periods(session, name, apps)))
    usable = own.known - own.skipped - damaged
    return (usable | own.known.intersection(map(Period.from_key, stored))) - own.halved


def _periods_by_day(
    session: Session, name: str, watcher: WatcherConfig, days: Collection[date]
) -> dict[date, DayPeriods]:
    found = {day: DayPeriods() for day in sorted(days)}
    row = DeliveryRow
    is_waiting = func.json_array_length(row.waiting_for) > 0
    query = select(row.period, row.fingerprint, row.skip_reason, row.is_spare, is_waiting)
    query = query.where(row.watcher == name, row.day.in_(found))
    # With an ORDER BY, SQLite would walk all the watcher's periods rather than use the days' index.
    for key, fingerprint, skip_reason, was_spare, waits in sorted(session.execute(query)):
        period = Period.from_key(key)
        own = found[period.day]
        if skip_reason:
            own.skipped.add(period)
        elif fingerprint:
            own.arrived[period] = fingerprint
        else:
            own.begun.add(period)
        if was_spare:
            own.spare.add(period)
        if waits and len(period_spans(period, watcher.zone)) > 1:
            own.halved.add(period)
    for said in inquiries(session, name, min(found), max(found)) if found else ():
        if said.day in found and (said.is_empty or said.is_owed):
            own = found[said.day]
            (own.empty if said.is_empty else own.begun).add(Period.from_key(said.period))
    return found
