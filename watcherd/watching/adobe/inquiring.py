"""Asks Adobe about a watcher's missing and damaged periods, and acts on the answers.

An inquiry follows a poll and is no part of it, so an Adobe that is slow or down holds up no poll.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from math import ceil

import structlog
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.clock import show_time, utc_now
from watcherd.config.model import EditedConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.adobe.client import Adobe, AdobeError, open_adobe
from watcherd.connections.adobe.data_feeds import Feed
from watcherd.connections.adobe.reports import Question, fetch_report
from watcherd.contract.audit import Granularity
from watcherd.errors import WatcherdError, crash_text
from watcherd.feeds.adobe_jobs import UNSEEN_LATE_HITS, PeriodJobs
from watcherd.feeds.calendar import period_end, period_start
from watcherd.feeds.completeness import DayStatus, latest_day
from watcherd.feeds.lateness import due_at
from watcherd.feeds.period import Period
from watcherd.notify.bulletin import bulletin
from watcherd.notify.notices import day_notices
from watcherd.runs.deployments import usable_production
from watcherd.runs.queue.deliveries import queue_fired
from watcherd.runs.queue.triggers import after_firing
from watcherd.state.database import State, StateError
from watcherd.state.inquiries import damaged_periods, inquiry_row
from watcherd.state.tables import DayRow, DeliveryRow, InquiryRow, WatcherRow
from watcherd.text.wording import counted, stretches
from watcherd.watching import ledger
from watcherd.watching.adobe.feed import may_have_had_late_hits, read_jobs
from watcherd.watching.adobe.resending import resend_unasked
from watcherd.watching.ledger import RESEND_AWAITED, ROUTINE_DAYS

TIME_LIMIT = timedelta(minutes=2)
SHORTEST_INTERVAL = timedelta(minutes=5)  # between two routine inquiries about one day
MOST_DAYS = 14  # in one inquiry
_HITS = "occurrences"
_BLANK_REPORT = (
    "Whether it had hits is not known: Adobe's report has none all day, though the feed has rows."
)

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Answer:
    """Holds what Adobe has said of one period."""

    sentence: str
    has_failed: bool = False
    has_hits: bool = False
    is_empty: bool = False
    may_lack_late_hits: bool = False


async def inquire(state: State, config: EditedConfig, name: str, *, thorough: bool = False) -> None:
    """Asks about the periods that the watcher lacks, records the answers, and asks for resends.

    A thorough inquiry asks even about those that were asked about a moment ago. Adobe's failures
    are recorded beside the periods, and not raised.
    """
    watcher, began = config.watchers[name], utc_now()
    assert watcher.adobe
    periods, absent = await state.read(_plan, config, name, began, thorough)
    if not periods:
        return
    busy = await state.read(_days_with_rows, name, {period.day for period in absent})
    try:
        async with open_adobe(config.adobe(watcher.adobe.connection)) as adobe:
            async with asyncio.timeout(TIME_LIMIT.total_seconds()):
                feed, jobs = await read_jobs(adobe, watcher, periods)
                answers = await _answers(adobe, watcher, feed, jobs, absent, busy, began)
            await state.write(_record, config, name, periods, answers, None, utc_now())
            if watcher.adobe.resend == "auto":
                await resend_unasked(adobe, state, config, name, feed, jobs)
        return
    except StateError:
        raise
    except TimeoutError:
        fault = f"No answer came within {TIME_LIMIT.total_seconds():g} seconds."
    except WatcherdError as error:
        fault = str(error)
    except Exception as error:  # late periods are reported only once an inquiry is recorded
        log.exception("inquiry crashed", watcher=name)
        fault = crash_text(error)
    log.warning("Adobe could not be asked", watcher=name, cause=fault)
    await state.write(_record, config, name, periods, {}, fault, utc_now())


def _plan(
    session: Session, config: EditedConfig, name: str, now: datetime, thorough: bool
) -> tuple[list[Period], set[Period]]:
    """Returns the periods to ask about, and those of them of which no file has come.

    It takes whole days, those first that have waited longest. The old days of a feed that has
    stopped come last, since there may be years of them.
    """
    watcher, polled = config.watchers[name], session.get(WatcherRow, name)
    if polled is None or polled.listed_at is None or polled.error:
        return [], set()
    short = select(DayRow.missing).where(
        DayRow.watcher == name, DayRow.status != DayStatus.COMPLETE
    )
    keys = {key for missing in session.scalars(short) for key in missing}
    keys |= damaged_periods(session, name, config.apps_of(name), ~DeliveryRow.in_history)
    recent = latest_day(watcher.policy, now) - ROUTINE_DAYS
    by_day: dict[date, list[Period]] = defaultdict(list)
    # Adobe's feed has no job for a period of an earlier frequency.
    for period in (p for p in map(Period.from_key, keys) if p.frequency == watcher.frequency):
        if period.day < recent or due_at(period, watcher.policy) <= now:
            by_day[period.day].append(period)
    rows = select(InquiryRow.period, InquiryRow.asked_at, InquiryRow.day, InquiryRow.requested_at)
    waits, awaited = {}, set()
    for key, asked_at, day, requested_at in session.execute(rows.filter_by(watcher=name)):
        waits[key] = abs(now - asked_at) if asked_at else timedelta.max
        if requested_at and now - requested_at < RESEND_AWAITED:
            awaited.add(day)
    last_delivered = session.scalar(select(func.max(DeliveryRow.day)).filter_by(watcher=name))
    stopped = (last_delivered or date.min) + timedelta(days=1)
    ranked = []
    for day, own in by_day.items():
        waited = max(waits.get(period.key, timedelta.max) for period in own)
        is_live = day >= recent or day in awaited
        if thorough or waited >= (SHORTEST_INTERVAL if is_live else watcher.sweep_interval):
            ranked.append((is_live or day <= stopped, waited, day))
    days = [day for *_, day in sorted(ranked, reverse=True)[:MOST_DAYS]]
    periods = sorted(period for day in days for period in by_day[day])
    begun = select(DeliveryRow.period).filter_by(watcher=name).where(DeliveryRow.day.in_(days))
    return periods, set(periods) - set(map(Period.from_key, session.scalars(begun)))


def _days_with_rows(session: Session, name: str, days: Collection[date]) -> set[date]:
    """Picks the days for which a manifest has announced some rows."""
    query = select(DeliveryRow.day).filter_by(watcher=name).where(DeliveryRow.records > 0)
    return set(session.scalars(query.where(DeliveryRow.day.in_(days))))


async def _answers(
    adobe: Adobe,
    watcher: WatcherConfig,
    feed: Feed,
    jobs: Mapping[Period, PeriodJobs],
    absent: Collection[Period],
    busy: set[date],
    began: datetime,
) -> dict[Period, Answer]:
    """Gives each period's answer, with its hits if its job has completed and no file has come.

    A report that has no hits on a `busy` day, whose other files have rows, proves nothing.
    """
    answers = {p: Answer(one.sentence, one.state == "failed") for p, one in jobs.items()}
    quiet = sorted(period for period in absent if jobs[period].state == "completed")
    for days in stretches(sorted({period.day for period in quiet}), date.toordinal):
        own = [period for period in quiet if period.day in days]
        try:
            hits = await _count_hits(adobe, watcher, feed, days[0], days[-1])
        except AdobeError as error:
            unknown = f"Whether it had hits is not known: {error}"
            answers |= {period: Answer(f"{jobs[period].sentence} {unknown}") for period in own}
            continue
        blank = busy - {period.day for period, count in hits.items() if count}
        for one in own:
            answers[one] = (
                Answer(f"{jobs[one].sentence} {_BLANK_REPORT}")
                if one.day in blank
                else _judged(watcher, feed, one, jobs[one], hits.get(one.whole_hour, 0), began)
            )
    return answers


async def _count_hits(
    adobe: Adobe, watcher: WatcherConfig, feed: Feed, first: date, last: date
) -> dict[Period, int]:
    """Fetches each hour's or day's hits, with no segment. A period with none may be left out."""
    if feed.zone is None:
        raise AdobeError("Adobe names no known time zone for the feed.")
    by: Granularity = "daily" if watcher.frequency == "daily" else "hourly"
    report = await fetch_report(adobe, Question(feed.rsid, [_HITS], by), first, last)
    if report.failed:
        raise AdobeError(f"Adobe gave no figures ({report.failed[_HITS]}).")
    return {period: ceil(abs(values[_HITS])) for period, values in report.rows.items()}


def _judged(
    watcher: WatcherConfig,
    feed: Feed,
    period: Period,
    found: PeriodJobs,
    hits: int,
    asked_at: datetime,
) -> Answer:
    assert watcher.adobe
    if hits and period.frequency == "15m":
        in_hour = f"Its hour has {counted(hits, 'hit')}, which may all be in other quarters."
        return Answer(f"{found.sentence} {in_hour}")
    if hits:
        return Answer(f"{found.sentence} Its report has {counted(hits, 'hit')}.", has_hits=True)
    settles_at = period_end(period.whole_hour, watcher.zone) + watcher.adobe.lag
    if asked_at < settles_at:
        when = show_time(settles_at, watcher.zone)
        return Answer(f"{found.sentence} It has no hits so far. Its figures settle at {when}.")
    sentence = (
        f"It counts as empty. {found.sentence} At {show_time(asked_at, watcher.zone)} its settled"
        " report, with no segment, had no hits."
    )
    if is_in_doubt := may_have_had_late_hits(feed, period_start(period, watcher.zone)):
        sentence += f" {UNSEEN_LATE_HITS}"
    return Answer(sentence, is_empty=True, may_lack_late_hits=is_in_doubt)


def _record(
    session: Session,
    edited: EditedConfig,
    name: str,
    periods: Collection[Period],
    answers: Mapping[Period, Answer],
    fault: str | None,
    now: datetime,
) -> None:
    """Saves the answers, judges their days again, and queues the runs and notices that follow."""
    config = usable_production(session, edited)
    watcher, listed_at = config.watchers[name], session.get_one(WatcherRow, name).listed_at
    assert listed_at
    days = {period.day for period in periods} & ledger.judged_days(session, name)  # after a reset
    failed = []
    for period in (period for period in periods if period.day in days):
        row = inquiry_row(session, name, period)
        row.asked_at, row.fault = now, fault
        is_settled = row.is_empty and session.get(DeliveryRow, (name, period.key)) is None
        answer = answers.get(period)
        # Hits that Adobe has once reported are still owed if a later report lacks them.
        if answer and not is_settled and not (answer.is_empty and row.has_hits):
            if answer.has_failed and answer.sentence != row.answer:
                failed.append(period)
            row.answer, row.is_empty = answer.sentence, answer.is_empty
            row.may_lack_late_hits = answer.may_lack_late_hits
            row.has_hits |= answer.has_hits
            row.is_owed = not answer.is_empty and (
                row.is_owed or answer.has_failed or answer.has_hits
            )
    judgement = ledger.judge_days(session, config, name, days, listed_at)
    with bulletin(session, config, now) as news:
        day_notices.jobs_failed(session, news, name, watcher, failed)
        day_notices.days_judged(session, news, name, watcher, days, judgement.changed, listed_at)
        for app in config.apps_of(name):
            queue_fired(session, config, app, days, now)
        after_firing(session, config, name, judgement.fired, now)
