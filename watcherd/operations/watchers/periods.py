"""Applies a person's decision on a period: skip it, undo the skip, or accept its held resend."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import show_time, utc_now
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.contract.result import DeliveryOutcome
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.calendar import expected_periods, period_end
from watcherd.feeds.lateness import due_at
from watcherd.feeds.period import Period
from watcherd.feeds.sighting import Sighting
from watcherd.notify.bulletin import bulletin
from watcherd.notify.notices.day_notices import days_judged, periods_skipped
from watcherd.notify.notices.run_notices import deliveries_skipped, deliveries_unskipped
from watcherd.operations.workspace import Workspace
from watcherd.runs.loads import cover_of
from watcherd.runs.queue.batches import order_for_app, queue_dates
from watcherd.runs.queue.deliveries import queue_fired
from watcherd.runs.queue.triggers import after_firing
from watcherd.state.inquiries import inquiries
from watcherd.state.loads import accept_resend, release
from watcherd.state.queries import watcher_row
from watcherd.state.sightings import decode
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import DayRow, DeliveryRow, LoadRow
from watcherd.watching.ledger import judge_days, keep_sighting

_AWAITING_A_PERSON = (LoadStatus.DAMAGED, LoadStatus.SHRUNK)


def skip(workspace: Workspace, name: str, period: Period, reason: str) -> list[Period]:
    """Gives up waiting for `period` or, if it has no hour, for all that its day lacks so far.

    Rows loaded earlier stay. The day is judged again, and may fire. Returns the periods that it
    gave up, which are none if that had been done before.
    """
    config, now = workspace.production(), utc_now()
    watcher, apps = config.watcher(name), config.apps_of(name)
    if not reason.strip():
        raise UsageError("Give a reason for the skip. It is kept beside the day's verdict.")
    with workspace.state.writing() as session, bulletin(session, config, now) as news:
        listed_at, rows = _last_listing(session, name, period.day), _rows(session, name, period.day)
        meant, skipped = _tracked_periods(session, name, watcher, period), []
        ends = {one: _skippable_from(watcher, one, rows.get(one)) for one in meant}
        empty = {r.period for r in inquiries(session, name, period.day, period.day) if r.is_empty}
        for one in (one for one in meant if one in rows or one.key not in empty):
            row = rows.get(one) or DeliveryRow(watcher=name, period=one.key, day=one.day)
            if ends[one] <= now and _give_up(session, row, apps, reason):
                skipped.append(one)
        if not skipped:
            if any(_is_skipped(rows[one]) for one in meant if one in rows):
                return []
            raise WatcherdError(_why_not(period, watcher, ends.values(), now))
        judgement = judge_days(session, config, name, [period.day], listed_at)
        for app in apps:
            queue_fired(session, config, app, [period.day], now)
            deliveries_skipped(news, app, skipped)
        periods_skipped(news, name, session.get_one(DayRow, (name, period.day)), skipped)
        after_firing(session, config, name, judgement.fired, now)
    return skipped


def undo_skip(workspace: Workspace, name: str, period: Period) -> list[Period]:
    """Makes a day wait again for the skipped `period` or, if it has no hour, for all skipped ones.

    Loaded rows stay. Returns those periods, and raises if there are none.
    """
    config, now = workspace.production(), utc_now()
    watcher = config.watcher(name)
    with workspace.state.writing() as session, bulletin(session, config, now) as news:
        listed_at, rows = _last_listing(session, name, period.day), _rows(session, name, period.day)
        meant = _tracked_periods(session, name, watcher, period)
        undone = [one for one in meant if one in rows and _is_skipped(rows[one])]
        if not undone:
            raise WatcherdError(f"Nothing of {period} is skipped. See: watcherctl days {name}")
        withheld = [one.key for one in undone if rows[one].skip_reason]
        for one in undone:
            _take_back(session, rows[one])
        judgement = judge_days(session, config, name, [period.day], listed_at)
        days_judged(session, news, name, watcher, [period.day], judgement.changed, listed_at)
        for app in config.apps_of(name):
            deliveries_unskipped(news, app, name, _resume_loads(session, app, withheld))
            queue_fired(session, config, app, [period.day], now)
    return undone


def accept(
    workspace: Workspace, name: str, period: Period, *, keep_late_hits: bool = False
) -> list[int]:
    """Lets a held resend replace its period, and returns the ids of the runs that load it.

    `name` is an app, or a watcher, which stands for all its apps. The late hits that the resend
    lacks are withdrawn, unless `keep_late_hits` is set.
    """
    config, now = workspace.production(), utc_now()
    apps = list(config.apps_of(name)) if name in config.watchers else [name]
    run_ids = []
    refusal = f"No resend of {period} is held. `watcherctl status` lists them."
    with workspace.state.writing() as session:
        for app in apps:
            if not (watcher := config.app(app).watcher):
                raise UsageError(f"'{app}' only audits, so it has no resend to accept.")
            meant = _tracked_periods(session, watcher, config.watchers[watcher], period)
            keys = [one.key for one in meant]
            held = select(LoadRow).filter_by(app=app, status=LoadStatus.SHRUNK)
            is_accepted = False
            for load in session.scalars(held.where(LoadRow.period.in_(keys))).all():
                delivery = session.get(DeliveryRow, (watcher, load.period))
                if delivery and delivery.skip_reason:
                    refusal = (
                        f"The resend of {Period.from_key(load.period)} was skipped. To accept it,"
                        f" first run: watcherctl skip {watcher} {load.period} --undo"
                    )
                else:
                    accept_resend(load, keep_late_hits=keep_late_hits)
                    is_accepted = True
            if not is_accepted:
                continue
            runs = queue_fired(session, config, app, [period.day], now)
            if not runs:  # no watcher's job loads this day
                order = order_for_app(config, app, "user", config.apps[app].processes)
                runs = queue_dates(session, config, order, [period.day], now)
            session.flush()
            run_ids += [run.id for run in runs]
        if not run_ids:
            raise WatcherdError(refusal)
    return run_ids


def periods_meant(watcher: WatcherConfig, period: Period) -> tuple[Period, ...]:
    """Lists the watcher's periods that a user's date or time stands for.

    In a 15-minute feed `14` is four quarters and `14:00` the first. In an hourly one they are the
    same.
    """
    expected = expected_periods(period.day, watcher.frequency, watcher.zone)
    meant = tuple(one for one in expected if one.overlaps(period) and one.start >= period.start)
    if period.hour is not None and (not meant or watcher.frequency == "daily"):
        raise UsageError(f"A {watcher.frequency} feed in {watcher.timezone} has no {period}.")
    return meant


def _tracked_periods(
    session: Session, name: str, watcher: WatcherConfig, period: Period
) -> tuple[Period, ...]:
    """Lists what a date or time stands for, on a day that may have deliveries of any frequency."""
    verdict, rows = session.get(DayRow, (name, period.day)), _rows(session, name, period.day)
    own = sorted({*rows, *(cover_of(verdict, watcher) if verdict else ())})
    within = (one for one in own if one.overlaps(period) and one.start >= period.start)
    meant = tuple(one for one in within if one.hour is not None or period.hour is None)
    return meant or periods_meant(watcher, period)


def _last_listing(session: Session, name: str, day: date) -> datetime:
    listed_at = watcher_row(session, name).listed_at
    if listed_at is None or session.get(DayRow, (name, day)) is None:
        raise WatcherdError(f"'{name}' does not track {day}. See: watcherctl days {name}")
    return listed_at


def _rows(session: Session, name: str, day: date) -> dict[Period, DeliveryRow]:
    rows = session.scalars(select(DeliveryRow).filter_by(watcher=name, day=day))
    return {Period.from_key(row.period): row for row in rows}


def _sighting(row: DeliveryRow) -> Sighting:
    return decode(row.sighting) if row.sighting else Sighting(Period.from_key(row.period))


def _skippable_from(watcher: WatcherConfig, period: Period, row: DeliveryRow | None) -> datetime:
    """Returns the time from which a period may be skipped.

    That is its end if it has arrived. Otherwise it is when it is due, since a feed may run behind.
    """
    has_come = row is not None and row.fingerprint is not None
    return period_end(period, watcher.zone) if has_come else due_at(period, watcher.policy)


def _why_not(
    period: Period, watcher: WatcherConfig, ends: Iterable[datetime], now: datetime
) -> str:
    if (end := max(ends)) <= now:
        return f"{period} has arrived or counts as empty, so there is nothing to skip."
    return (
        f"{period} is not over until {show_time(end, watcher.zone)}, and nothing of it is missing"
        " yet. Only a period that has ended can be skipped."
    )


def _is_skipped(row: DeliveryRow) -> bool:
    return bool(row.skip_reason or _sighting(row).resend_skip_reason)


def _give_up(session: Session, row: DeliveryRow, apps: Iterable[str], reason: str) -> bool:
    """Skips the period if it is lost, and its resend if that is unfinished. Says if it did either.

    A sound delivery goes on counting when only its resend is given up.
    """
    if row.skip_reason:
        return False
    loads, sighting = [session.get(LoadRow, (app, row.period)) for app in apps], _sighting(row)
    is_lost = row.fingerprint is None or any(
        load and load.status in _AWAITING_A_PERSON for load in loads
    )
    has_resend = bool(row.fingerprint and row.waiting_for)
    if has_resend:
        keep_sighting(row, replace(sighting, resend_skip_reason=reason))
    if sighting.waiting_for and not sighting.is_intact:
        # The resend has overwritten files, so an app that has not loaded them never can.
        is_lost |= not all(
            load and load.status == LoadStatus.LOADED and load.fingerprint == row.fingerprint
            for load in loads
        )
    if is_lost:
        row.skip_reason = reason
        session.add(row)
    return is_lost or has_resend


def _take_back(session: Session, row: DeliveryRow) -> None:
    row.skip_reason = None
    if row.sighting:
        keep_sighting(row, replace(decode(row.sighting), resend_skip_reason=None))
    elif row.fingerprint is None:  # only the skip made this row, which would read as begun
        session.delete(row)


def _resume_loads(session: Session, app: str, periods: list[str]) -> list[DeliveryOutcome]:
    """Marks for loading the periods that the app's runs left out while they were skipped.

    Returns the outcomes of those that are set aside until a person decides.
    """
    own = select(LoadRow).filter_by(app=app).where(LoadRow.period.in_(periods))
    loads = session.scalars(own.order_by(LoadRow.period)).all()
    for load in loads:
        release(load)
    set_aside = (load for load in loads if load.status in _AWAITING_A_PERSON)
    return [DeliveryOutcome.model_validate(load.outcome) for load in set_aside]
