"""Finds a watcher's feed in Adobe, and reads its jobs."""

from collections.abc import Collection
from datetime import UTC, date, datetime

from watcherd.clock import same_clock
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.adobe.client import Adobe
from watcherd.connections.adobe.data_feeds import Feed, fetch_feeds, fetch_jobs, likely_feeds
from watcherd.errors import WatcherdError
from watcherd.feeds.adobe_jobs import HOURS_KEPT, LATE_HITS_KEPT, PeriodJobs, jobs_of
from watcherd.feeds.calendar import period_end, period_start
from watcherd.feeds.period import Period
from watcherd.text.wording import listed, stretches


async def find_feed(adobe: Adobe, watcher: WatcherConfig) -> Feed:
    """Returns the feed that `adobe.feed` names, or else the suite's only likely one."""
    assert watcher.adobe and watcher.report_suite
    suite, named = watcher.report_suite, watcher.adobe.feed
    feeds = await fetch_feeds(adobe, suite)
    if not feeds:
        raise WatcherdError(f"Adobe shows this credential no feed of report suite {suite}.")
    found = [f for f in feeds if f.id == named] if named else likely_feeds(feeds, watcher.frequency)
    if len(found) == 1:
        return found[0]
    fault = f"no feed {named}" if named else "several feeds"
    raise WatcherdError(
        f"Report suite {suite} has {fault}. Set the watcher's adobe.feed to one of:"
        f" {listed(found or feeds)}."
    )


def conflicts(feed: Feed, watcher: WatcherConfig) -> list[str]:
    """Gives a sentence for each setting by which the feed's periods are not the watcher's."""
    found = []
    if feed.frequency != watcher.frequency:
        found.append(
            f"The frequency of feed {feed} is {feed.frequency}, but the watcher's is"
            f" {watcher.frequency}."
        )
    if feed.zone and not same_clock(feed.zone, watcher.zone):
        found.append(
            f"Feed {feed} is in {feed.zone.key}, but the watcher's timezone is {watcher.timezone}."
        )
    return found


async def read_jobs(
    adobe: Adobe, watcher: WatcherConfig, periods: Collection[Period]
) -> tuple[Feed, dict[Period, PeriodJobs]]:
    """Returns the watcher's feed and each period's jobs. It raises if the feed does not fit."""
    feed, zone, jobs = await find_feed(adobe, watcher), watcher.zone, []
    if faults := conflicts(feed, watcher):
        raise WatcherdError(" ".join(faults))
    for days in stretches(sorted({period.day for period in periods}), date.toordinal):
        span = period_start(Period(days[0]), zone), period_end(Period(days[-1]), zone)
        jobs += await fetch_jobs(adobe, feed, *span)
    return feed, {period: jobs_of(period, jobs, zone) for period in periods}


def may_have_had_late_hits(feed: Feed, start: datetime) -> bool:
    """Says whether the file of the period that began at `start` could hold late hits.

    It cannot only if the feed has them off, and Adobe shows that it has not been edited since.
    """
    edited = feed.metadata.modification_date
    is_unedited = edited is not None and edited.replace(tzinfo=edited.tzinfo or UTC) <= start
    return not (feed.late_hits.enabled is False and is_unedited)


def harm_of_reprocess(feed: Feed, start: datetime, now: datetime) -> str | None:
    """Says how a reprocess could spoil the period that began at `start`, if it could."""
    if now - start > LATE_HITS_KEPT and may_have_had_late_hits(feed, start):
        return "A reprocess could lose its late hits, which Adobe keeps for five days."
    if now - start > HOURS_KEPT and feed.frequency != "daily":
        return "A reprocess after ten days could leave it empty, or give it other hours' hits."
    return None
