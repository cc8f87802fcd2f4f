"""Reports the late periods of days that have not timed out yet, and resends that have stalled."""

from collections.abc import Sequence
from datetime import date, datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.clock import show_time
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.config.values import format_duration
from watcherd.feeds.completeness import QUIET_PERIODS, DayStatus
from watcherd.feeds.lateness import late_periods, stretches
from watcherd.feeds.period import Period
from watcherd.feeds.sighting import Sighting
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import MOST_ROWS_SHOWN, Block, Notice, Paragraph, Table, Verbatim
from watcherd.notify.notices.periods import by_text, periods_text
from watcherd.state.inquiries import inquiries, remarks
from watcherd.state.sightings import decode
from watcherd.state.tables import DayRow, DeliveryRow
from watcherd.text.wording import listed


def late_key(name: str, period: str) -> str:
    return f"late/{name}/{period}"


def newly_late(
    session: Session,
    news: Bulletin,
    name: str,
    watcher: WatcherConfig,
    days: Sequence[DayRow],
    listed_at: datetime,
) -> None:
    """Reports the periods that have become late since the last poll.

    One that directly follows a late period joins its incident silently, so a feed that stops causes
    only one message. With `adobe`, a period is reported once Adobe has been asked about it.
    """
    waiting = {row.day: row for row in days if row.status == DayStatus.WAITING}
    if watcher.late_after is None or not waiting:
        return
    known = news.open_keys(late_key(name, str(min(waiting))), late_key(name, str(max(waiting))))
    missing = [key for row in waiting.values() for key in row.missing]
    unknown = [Period.from_key(key) for key in missing if late_key(name, key) not in known]
    begun = _begun(session, name, list(waiting.values()))
    asked = {
        Period.from_key(row.period): row
        for row in inquiries(session, name, min(waiting), max(waiting))
        if row.asked_at
    }
    owed = begun.keys() | {period for period, row in asked.items() if row.is_owed}
    unknown = [period for period in unknown if period in asked or not watcher.adobe]
    late = late_periods(unknown, owed, watcher.policy, watcher.late_after, listed_at)
    fresh: list[Period] = []
    for before, stretch in stretches(late, watcher.policy):
        if not news.extend(late_key(name, before.key), *(_fault(name, one) for one in stretch)):
            fresh += stretch
    if not fresh:
        return
    first = waiting[fresh[0].day]
    may_be_quiet = watcher.empty_periods == "manifest" and any(one not in owed for one in fresh)
    rows = [
        (str(one), listed(begun.get(one) or ["Nothing has come"]))
        for one in fresh[:MOST_ROWS_SHOWN]
    ]
    notice = Notice(
        event="late",
        tone="warning",
        title=f"{name}: {periods_text(fresh)} {'is' if len(fresh) == 1 else 'are'} late",
        blocks=(
            Paragraph(
                text=f"Due over {format_duration(watcher.late_after)} ago, and still missing:"
            ),
            Table(headings=("Period", "So far"), rows=tuple(rows)),
            *adobe_says(session, name, fresh),
            Paragraph(text=f"{first.day} times out at {show_time(first.deadline, watcher.zone)}."),
            *how_to_resend(name, watcher, next((p for p in fresh if p in owed), fresh[0])),
            *([Paragraph(text=QUIET_PERIODS)] if may_be_quiet and not watcher.adobe else []),
        ),
        path=f"/watchers/{name}/days/{first.day}",
    )
    news.alarm(notice, *(_fault(name, one) for one in fresh))


def adobe_says(session: Session, name: str, periods: Sequence[Period]) -> list[Block]:
    """Gives a table of what Adobe says of sorted periods, or nothing if it has not been asked."""
    said = remarks(session, name, periods[0].day, periods[-1].day)
    grouped = by_text({period: said[period.key] for period in periods if period.key in said})
    rows = tuple((periods_text(own), text) for text, own in grouped.items())
    return [Table(caption="What Adobe says", rows=rows[:MOST_ROWS_SHOWN])] if rows else []


def how_to_resend(name: str, watcher: WatcherConfig, period: Period) -> list[Block]:
    if watcher.adobe is None:
        advice = "Look at the feed's jobs in Adobe Analytics, and resend any that failed."
        return [Paragraph(text=f"{advice} A resend is picked up by itself.")]
    unasked = "watcherd asks Adobe by itself, at most twice, for a lost or damaged period. "
    return [
        Paragraph(text=f"{unasked * (watcher.adobe.resend == 'auto')}To have one sent again:"),
        Verbatim(text=f"watcherctl resend {name} {period.key}"),
    ]


def unfinished_resends(session: Session, name: str, since: date) -> dict[Period, Sighting]:
    """Finds the periods from `since` on whose resend has only partly arrived."""
    query = select(DeliveryRow.sighting).where(
        DeliveryRow.watcher == name,
        DeliveryRow.day >= since,
        DeliveryRow.fingerprint.is_not(None),
        DeliveryRow.skip_reason.is_(None),
        ~DeliveryRow.is_spare,
        func.json_array_length(DeliveryRow.waiting_for) > 0,
    )
    found = (decode(text) for text in session.scalars(query.order_by(DeliveryRow.day)) if text)
    return {sighting.period: sighting for sighting in found}


def late_resends(
    news: Bulletin,
    name: str,
    watcher: WatcherConfig,
    resends: dict[Period, Sighting],
    listed_at: datetime,
) -> None:
    """Tells of resends whose files have stopped coming. They keep their days from being ready."""
    # No day's deadline covers a resend, so it is late at some time even with `late_after: null`.
    patience = watcher.patience
    stalled = {
        Fault(late_key(name, period.key), "resend", f"{name}: the resend of {period} is late"): one
        for period, one in resends.items()
        if one.unchanged_since and one.unchanged_since + patience <= listed_at
    }
    fresh = news.unreported(list(stalled))
    if not fresh:
        return
    periods = sorted((stalled[fault].period for fault in fresh), key=str)
    rows = [(str(one), listed(resends[one].waiting_for)) for one in periods[:MOST_ROWS_SHOWN]]
    notice = Notice(
        event="late",
        tone="warning",
        title=f"{name}: the resend of {periods_text(periods)} is late",
        blocks=(
            Paragraph(text=f"It began, but no file has come for {format_duration(patience)}:"),
            Table(headings=("Period", "So far"), rows=tuple(rows)),
            Paragraph(
                text="Rows loaded earlier stay, but the day is not ready meanwhile. Ask Adobe to"
                " send it again, or give the resend up:"
            ),
            Verbatim(text=f"watcherctl skip {name} {periods[0].key} --reason '...'"),
        ),
        path=f"/watchers/{name}/days/{periods[0].day}",
    )
    news.alarm(notice, *fresh)


def _fault(name: str, period: Period) -> Fault:
    return Fault(late_key(name, period.key), "late", f"{name}: {period} is late")


def _begun(session: Session, name: str, days: Sequence[DayRow]) -> dict[Period, list[str]]:
    rows = select(DeliveryRow.period, DeliveryRow.waiting_for).where(
        DeliveryRow.watcher == name,
        DeliveryRow.day.between(days[0].day, days[-1].day),
        DeliveryRow.fingerprint.is_(None),
    )
    return {Period.from_key(key): waiting_for for key, waiting_for in session.execute(rows)}
