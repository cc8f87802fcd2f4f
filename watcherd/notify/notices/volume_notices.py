"""Judges the size of fresh deliveries, and tells of those that are far from usual."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.feeds.calendar import period_before
from watcherd.feeds.completeness import latest_day
from watcherd.feeds.period import Period
from watcherd.feeds.volume import HISTORY, Rhythm, Volume
from watcherd.notify.bulletin import Bulletin
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import MOST_ROWS_SHOWN, Chart, Notice, Paragraph, Series, Table
from watcherd.notify.notices.periods import periods_text
from watcherd.state.queries import IS_LOADABLE
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import DeliveryRow, LoadRow

FRESH = timedelta(days=2)  # before today
PERIODS_CHARTED = {"15m": 24, "hourly": 24, "daily": 14}


def volumes_judged(
    session: Session, config: Config, news: Bulletin, name: str, now: datetime
) -> None:
    """Judges the volume of recent deliveries, and opens and ends their faults.

    Each version of a delivery is judged once, and history is read only when there is one to judge.
    """
    watcher = config.watchers[name]
    today = latest_day(watcher.policy, now)
    fresh = (
        _take_unjudged(session, config, name, today - FRESH, today) if watcher.volume_check else []
    )
    if fresh:
        first = fresh[0].day - HISTORY
        hits = _hits(session, config, name, first, today)
        rhythm = Rhythm(hits, watcher.zone)
        if volumes := [volume for period in fresh if (volume := rhythm.judge(period))]:
            _recover(news, name, volumes)
            _alarm(news, config, name, volumes, rhythm, hits)
    aged = news.open_keys(_key(name, ""), _key(name, str(today - FRESH - timedelta(days=1))))
    title = f"{name}: the unusual volume is no longer recent"
    news.dismiss(Notice(event="volume", tone="good", title=title, path="/"), *aged)


def _key(name: str, period: str) -> str:
    return f"volume/{name}/{period}"


def _take_unjudged(
    session: Session, config: Config, name: str, first: date, last: date
) -> list[Period]:
    unjudged = session.scalars(
        select(DeliveryRow)
        .where(DeliveryRow.watcher == name, DeliveryRow.day.between(first, last))
        .where(DeliveryRow.volume_judged.is_distinct_from(DeliveryRow.fingerprint))
        .where(~DeliveryRow.in_history)
    ).all()
    if not unjudged:
        return []
    counted = _hits(session, config, name, first, last)
    rows = [row for row in unjudged if Period.from_key(row.period) in counted]
    for row in rows:
        row.volume_judged = row.fingerprint
    return sorted(Period.from_key(row.period) for row in rows)


def _hits(
    session: Session, config: Config, name: str, first: date, last: date
) -> dict[Period, int]:
    """Counts each period's hits: by its manifest, or else by an app's load of that delivery."""
    columns = select(DeliveryRow.period, DeliveryRow.fingerprint, DeliveryRow.records)
    arrived = session.execute(
        columns.filter_by(watcher=name).where(DeliveryRow.day.between(first, last), IS_LOADABLE)
    ).all()
    hits = {key: records for key, _, records in arrived if records is not None}
    if uncounted := {key: version for key, version, records in arrived if records is None}:
        loads = select(LoadRow.period, LoadRow.outcome).where(
            LoadRow.app.in_(config.apps_of(name)),
            LoadRow.day.between(first, last),
            LoadRow.status == LoadStatus.LOADED,
        )
        for key, outcome in session.execute(loads):
            if outcome and outcome["fingerprint"] == uncounted.get(key):
                hits[key] = (
                    outcome["raw_rows"]
                    + outcome["rejects"]
                    + outcome.get("erased", 0)
                    + outcome.get("unused", 0)
                )
    counts = {Period.from_key(key): count for key, count in hits.items()}
    frequency = config.watchers[name].frequency
    return {period: count for period, count in counts.items() if period.frequency == frequency}


def _recover(news: Bulletin, name: str, volumes: Sequence[Volume]) -> None:
    """Ends the volume faults of all periods up to the latest one with a usual volume."""
    if usual := [volume for volume in volumes if volume.verdict == "usual"]:
        last = usual[-1]
        notice = Notice(
            event="volume",
            tone="good",
            title=f"{name}: the volume is usual again with {last.period}",
            blocks=(Paragraph(text=f"It has {last.hits:,} hits; {last.expected:,.0f} is usual."),),
            path=f"/watchers/{name}/days/{last.period.day}",
        )
        news.all_clear(notice, *news.open_keys(_key(name, ""), _key(name, last.period.key)))


def _alarm(
    news: Bulletin,
    config: Config,
    name: str,
    volumes: Sequence[Volume],
    rhythm: Rhythm,
    hits: dict[Period, int],
) -> None:
    odd = [volume for volume in volumes if volume.verdict in ("fewer", "more")]
    if not odd:
        return
    found = [Fault(_key(name, one.period.key), one.verdict, _title(name, [one])) for one in odd]
    ongoing = max(news.open_keys(_key(name, "")), default=None)
    # While the volume stays off in the same direction, there is nothing new to say.
    if ongoing and not news.unreported([Fault(ongoing, one.verdict, "") for one in odd]):
        news.extend(ongoing, *found)
        return
    watcher, periods = config.watchers[name], [max(p for p in hits if p.day <= odd[-1].period.day)]
    while len(periods) < PERIODS_CHARTED[watcher.frequency]:
        periods.insert(0, period_before(periods[0], watcher.zone))
    charted = {period: rhythm.judge(period) if period in hits else None for period in periods}
    news.alarm(_notice(name, odd, charted), *found, follows=ongoing)


def _title(name: str, odd: Sequence[Volume]) -> str:
    how = " or ".join(sorted({one.verdict for one in odd}))
    periods = periods_text([one.period for one in odd])
    return f"{name}: {periods} {'has' if len(odd) == 1 else 'have'} far {how} hits than usual"


def _notice(name: str, odd: Sequence[Volume], charted: dict[Period, Volume | None]) -> Notice:
    rows = [
        (
            str(one.period),
            f"{one.hits:,}",
            f"{one.expected:,.0f}",
            f"{one.hits / one.expected - 1:+.0%}",
        )
        for one in odd[-MOST_ROWS_SHOWN:]
    ]
    periods, volumes = list(charted), list(charted.values())
    chart = Chart(
        caption=f"Hits up to {periods[-1]}",
        labels=tuple(f"{p.day:%m-%d}" if p.hour is None else p.time_text for p in periods),
        series=(
            Series(name="Usual", values=tuple(one.expected if one else None for one in volumes)),
            Series(name="Delivered", values=tuple(one.hits if one else None for one in volumes)),
        ),
        marked=tuple(at for at, one in enumerate(volumes) if one in odd),
    )
    advice = (
        "Usual is the same time in earlier weeks, allowing for trend. The hits are loaded as they"
        " came. If Adobe's reports show the same, look at the site and its tags; if not, ask for"
        " a resend."
    )
    return Notice(
        event="volume",
        tone="warning",
        title=_title(name, odd),
        blocks=(
            Table(headings=("Period", "Hits", "Usual", "Change"), rows=tuple(rows), numbers_from=1),
            chart,
            Paragraph(text=advice),
        ),
        path=f"/watchers/{name}/days/{odd[-1].period.day}",
    )
