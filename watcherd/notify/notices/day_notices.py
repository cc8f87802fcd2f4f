"""Reports days that time out, and ends a day's faults when its periods come or are given up."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.clock import show_time
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.feeds.completeness import QUIET_PERIODS, DayStatus, can_be_silent, latest_day
from watcherd.feeds.period import Period
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import MOST_ROWS_SHOWN, Block, Notice, Paragraph, Table, Verbatim
from watcherd.notify.notices.late_notices import (
    adobe_says,
    how_to_resend,
    late_key,
    late_resends,
    newly_late,
    unfinished_resends,
)
from watcherd.notify.notices.periods import given_up, periods_text, times_text
from watcherd.state.inquiries import inquiries
from watcherd.state.tables import DayRow, DeliveryRow
from watcherd.text.wording import listed

_OVERDUE = (DayStatus.TIMED_OUT, DayStatus.PARTIAL)
# Only sweeps look at the resends of older days, so that a long history does not slow every poll.
_RECENT = timedelta(days=7)


def days_judged(
    session: Session,
    news: Bulletin,
    name: str,
    watcher: WatcherConfig,
    days: Collection[date],
    changes: Sequence[tuple[DayRow, str | None]],
    listed_at: datetime,
) -> None:
    """Opens and ends the timeout and lateness faults of `days`, after a successful listing."""
    since = min([latest_day(watcher.policy, listed_at) - _RECENT, *days])
    resends = unfinished_resends(session, name, since)
    late_resends(news, name, watcher, resends, listed_at)
    if not days:
        return
    in_span = select(DayRow).where(DayRow.watcher == name, DayRow.day.between(min(days), max(days)))
    rows = {row.day: row for row in session.scalars(in_span.order_by(DayRow.day))}
    if not rows:
        return
    # New faults are opened before old ones are ended, so that an outage that moves on to the next
    # day keeps its incident.
    if overdue := [row for row, was in changes if row.status in _OVERDUE and was not in _OVERDUE]:
        first = overdue[0]
        news.alarm(
            _timed_out(session, name, watcher, overdue),
            *(Fault(_key(name, row.day), "timed out", _title(name, [row])) for row in overdue),
            follows=None if first.received else _key(name, first.day - timedelta(days=1)),
        )
    newly_late(session, news, name, watcher, list(rows.values()), listed_at)
    _recover(session, news, name, watcher, rows, resends)


def jobs_failed(
    session: Session, news: Bulletin, name: str, watcher: WatcherConfig, periods: Sequence[Period]
) -> None:
    """Tells that Adobe's job has failed, for periods already reported as late or timed out.

    The others have Adobe's error in that report, when it comes.
    """
    faults: dict[Period, Fault] = {}
    for period in periods:
        title = f"{name}: Adobe's job for {period} failed"
        if news.open_keys(key := late_key(name, period.key)):
            faults[period] = Fault(key, "job failed", title)
        elif news.open_keys(key := _key(name, period.day)):
            title = _title(name, [session.get_one(DayRow, (name, period.day))])
            faults[period] = Fault(key, "job failed", title)
    if not (told := sorted(period for period in faults if news.unreported([faults[period]]))):
        return
    notice = Notice(
        event="late" if faults[told[0]].key.startswith("late/") else "timed_out",
        tone="bad",
        title=f"{name}: Adobe's job failed for {periods_text(told)}",
        blocks=(*adobe_says(session, name, told), *how_to_resend(name, watcher, told[0])),
        path=_path(name, told[0].day),
    )
    news.alarm(notice, *dict.fromkeys(faults[period] for period in told))


def periods_skipped(news: Bulletin, name: str, row: DayRow, periods: Sequence[Period]) -> None:
    title = f"{name}: {periods_text(periods)} skipped"
    notice = Notice(event="late", tone="good", title=title, path=_path(name, row.day))
    news.dismiss(notice, *(late_key(name, period.key) for period in periods))
    if row.status not in _OVERDUE:
        news.dismiss(notice.model_copy(update={"event": "timed_out"}), _key(name, row.day))


def days_forgotten(
    news: Bulletin, name: str, apps: Iterable[str], tracked: Collection[date]
) -> None:
    """Ends the faults of days that are no longer tracked, after a sweep.

    A later `start_date` or a reset leaves such faults, and no arrival would end them.
    """
    for event, owner in (("late", name), ("timed_out", name), *(("delivery", app) for app in apps)):
        keys = [
            key for key in news.open_keys(f"{event}/{owner}/") if _period(key).day not in tracked
        ]
        title = f"{name}: the days in question are no longer tracked"
        news.dismiss(Notice(event=event, tone="good", title=title, path="/"), *keys)


def _recover(
    session: Session,
    news: Bulletin,
    name: str,
    watcher: WatcherConfig,
    rows: dict[date, DayRow],
    resends: Collection[Period],
) -> None:
    """Ends the faults of days that are no longer overdue, and of late periods that have come."""

    def open_periods(event: str) -> list[Period]:
        keys = news.open_keys(*(f"{event}/{name}/{day}" for day in (min(rows), max(rows))))
        return sorted((p for p in map(_period, keys) if p.day in rows), key=str)

    ended = [p.day for p in open_periods("timed_out") if rows[p.day].status not in _OVERDUE]
    complete = [day for day in ended if rows[day].status == DayStatus.COMPLETE]
    if ended:
        days = complete or ended
        how = "whole at last" if complete else "waiting again"
        if complete and all(rows[day].cover == [day.isoformat()] for day in complete):
            how += f", from {'its daily file' if len(complete) == 1 else 'their daily files'}"
        if skipped := _count_skipped(session, name, complete):
            how = f"no longer waiting, with {given_up(skipped, watcher.frequency)}"
        title = f"{name}: {listed(days, 3)} {'is' if len(days) == 1 else 'are'} {how}"
        notice = Notice(event="timed_out", tone="good", title=title, path=_path(name, days[-1]))
        end = news.all_clear if complete else news.dismiss
        end(notice, *(_key(name, day) for day in ended))
    late = [period for period in open_periods("late") if period not in resends]
    if come := [period for period in late if period.key not in rows[period.day].missing]:
        said = inquiries(session, name, come[0].day, come[-1].day)
        has_empty = any(row.is_empty and Period.from_key(row.period) in come for row in said)
        is_excused = has_empty or any(rows[period.day].cover for period in come)
        one, many = ("is", "are") if is_excused else ("has", "have")
        how = "no longer missing" if is_excused else "arrived"
        title = f"{name}: {periods_text(come)} {one if len(come) == 1 else many} {how}"
        notice = Notice(event="late", tone="good", title=title, path=_path(name, come[-1].day))
        # Tell people only when the incident ends: in a feed that lags, a late hour arrives every
        # hour.
        news.all_clear(notice, *(late_key(name, period.key) for period in come), only_at_end=True)


def _count_skipped(session: Session, name: str, days: Collection[date]) -> int:
    query = select(func.count(DeliveryRow.skip_reason)).filter_by(watcher=name, is_spare=False)
    return session.scalar(query.where(DeliveryRow.day.in_(days))) or 0


def _key(name: str, day: date) -> str:
    return f"timed_out/{name}/{day}"


def _period(key: str) -> Period:
    return Period.from_key(key.rpartition("/")[2])


def _path(name: str, day: date) -> str:
    return f"/watchers/{name}/days/{day}"


def _title(name: str, days: Sequence[DayRow]) -> str:
    if len(days) == 1:
        return f"{name}: {days[0].day} timed out, missing {times_text(days[0].missing)}"
    return f"{name}: {len(days):,} days timed out, {days[0].day} to {days[-1].day}"


def _timed_out(session: Session, name: str, watcher: WatcherConfig, days: list[DayRow]) -> Notice:
    deadline = show_time(days[-1].deadline, watcher.zone)
    blocks: list[Block] = [
        Table(
            headings=("Day", "Arrived", "Missing", "What happens"),
            rows=tuple(_day_lines(days)[-MOST_ROWS_SHOWN:]),
        ),
        Paragraph(text=f"{'Its' if len(days) == 1 else 'The last'} deadline was {deadline}."),
    ]
    if begun := _begun(session, name, days):
        rows = tuple((str(Period.from_key(key)), listed(lacks)) for key, lacks in begun.items())
        blocks.append(Table(caption="Begun but not finished", rows=rows[-MOST_ROWS_SHOWN:]))
    blocks += [
        *adobe_says(session, name, [Period.from_key(key) for row in days for key in row.missing]),
        *how_to_resend(name, watcher, Period.from_key(days[-1].missing[0])),
        Paragraph(text="If none will come:"),
        Verbatim(text=f"watcherctl skip {name} {days[-1].missing[0]} --reason '...'"),
    ]
    is_guessing = watcher.empty_periods == "manifest" and not watcher.adobe
    if is_guessing and any(
        can_be_silent(watcher.frequency, row.received > 0) and set(row.missing) - begun.keys()
        for row in days
    ):
        blocks.append(Paragraph(text=QUIET_PERIODS))
    return Notice(
        event="timed_out",
        tone="bad",
        title=_title(name, days),
        blocks=tuple(blocks),
        path=_path(name, days[-1].day),
    )


def _day_lines(days: list[DayRow]) -> list[tuple[str, ...]]:
    """Gives a table row for each timed-out day. Consecutive days with no delivery share one."""
    stretches: list[list[DayRow]] = []
    for row in days:
        last = stretches[-1][-1] if stretches else None
        if last and not (last.received or row.received) and (row.day - last.day).days == 1:
            stretches[-1].append(row)
        else:
            stretches.append([row])
    return [
        (
            f"{first.day} to {rest[-1].day}" if rest else str(first.day),
            f"{first.received} of {first.expected}" if first.received else "nothing",
            times_text(first.missing) if first.received else "everything",
            "Goes on with what has come" if first.fired else "Waits until it is whole",
        )
        for first, *rest in stretches
    ]


def _begun(session: Session, name: str, days: list[DayRow]) -> dict[str, list[str]]:
    missing = {period for row in days for period in row.missing}
    rows = session.scalars(
        select(DeliveryRow)
        .where(DeliveryRow.watcher == name, DeliveryRow.fingerprint.is_(None))
        .where(DeliveryRow.day.between(days[0].day, days[-1].day))
        .order_by(DeliveryRow.period)
    )
    return {
        row.period: row.waiting_for for row in rows if row.period in missing and row.waiting_for
    }
