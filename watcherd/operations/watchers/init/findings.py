"""Examines each feed in a folder, for `watcherctl init`."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, timedelta
from posixpath import commonpath
from zoneinfo import ZoneInfo

from watcherd.connections.adobe.data_feeds import Feed
from watcherd.connections.base import Connection, SourceError
from watcherd.errors import WatcherdError
from watcherd.feeds.calendar import expected_periods
from watcherd.feeds.catalogue import NamedFile
from watcherd.feeds.completeness import can_be_silent
from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.file_names import LOOKUP_NAMES, base_name, folder_of
from watcherd.feeds.needs import Usage
from watcherd.feeds.period import Frequency, Period
from watcherd.operations.watchers.init.zone import ZoneGuess, guess_zone
from watcherd.text.wording import counted, listed
from watcherd.watching.discovery.feeds import FoundFeed, feeds_among, survey_files
from watcherd.watching.discovery.sample import Hit, first_hits

LARGE_BACKLOG_DAYS = 31
LARGE_BACKLOG_BYTES = 10 * 1000**3
_WEEK = timedelta(days=7)
_SAMPLED_DELIVERIES = 4


@dataclass(frozen=True)
class FoundHistory:
    """Describes the daily deliveries that lie beside a more frequent feed of the same suite."""

    path: str
    days: list[date]
    size: int


@dataclass(frozen=True)
class Finding:
    suite: str
    frequency: Frequency
    path: str
    shapes: tuple[str, ...]
    markers: tuple[str, ...]
    deliveries: int
    size: int
    first_day: date
    last_day: date
    start_date: date | None  # set where the backlog is large
    zone: ZoneGuess | None
    gaps: tuple[Period, ...]  # periods with no file, which may be ones with no hits
    absent_columns: tuple[str, ...]  # that the default filters and metrics need
    history: FoundHistory | None = None
    feed: Feed | None = None  # in Adobe, if that was asked
    given_zone: str | None = None  # by the user
    currency: str | None = None  # from the user or from Adobe. No feed tells it

    @property
    def adobe_zone(self) -> str | None:
        return self.feed.zone.key if self.feed and self.feed.zone else None


async def find_feeds(
    connection: Connection, path: str, timezone: str | None = None
) -> tuple[list[Finding], list[str]]:
    """Returns a finding for each report suite, and a sentence for each feed that is left out."""
    files = [file async for file in connection.list(path)]
    loose_lookups = [file for file in files if base_name(file.path) in LOOKUP_NAMES]
    by_suite: dict[str, list[FoundFeed]] = defaultdict(list)
    for feed in feeds_among(files):
        by_suite[feed.suite].append(feed)
    if not by_suite:
        raise WatcherdError(_nothing_found(files))
    findings, notes = [], []
    for feeds in by_suite.values():
        *others, live = sorted(feeds, key=_liveness)
        folder = _undated_folder(live, path) if others else path
        finding = await _examine(connection, live, loose_lookups, folder, timezone)
        if daily := next((feed for feed in others if feed.frequency == "daily"), None):
            size = sum(named.file.size for named in daily.files)
            history = FoundHistory(_undated_folder(daily, path), _days(daily), size)
            finding = replace(finding, history=history)
        findings.append(finding)
        notes += [
            f"{other.suite} also has {other.frequency} deliveries, up to {_days(other)[-1]}. "
            "They are left out. For those days, order daily files for the watcher's `history`."
            for other in others
            if other is not daily
        ]
    return findings, notes


def _liveness(feed: FoundFeed) -> tuple[date, bool, int]:
    """Gives the sort key by which a suite's live feed comes last."""
    return _days(feed)[-1], feed.frequency != "daily", len(feed.files)


def _days(feed: FoundFeed) -> list[date]:
    return sorted({named.name.period.day for named in feed.files if named.name.role != "lookup"})


def _nothing_found(files: list[ListedFile]) -> str:
    if not files:
        return "There are no files there. Check the URL, or wait for the first delivery."
    newest = sorted(files, key=lambda file: file.modified, reverse=True)[:3]
    return (
        f"Found {counted(len(files), 'file')}, but none named as Adobe names a delivery, such as "
        f"suite_2026-03-01.txt. The newest: {listed([file.path for file in newest])}. "
        "For renamed files, write a watcher with `naming` settings (docs/feeds.md)."
    )


async def _examine(
    connection: Connection,
    feed: FoundFeed,
    lookups: list[ListedFile],
    path: str,
    timezone: str | None,
) -> Finding:
    days = _days(feed)
    size = sum(named.file.size for named in feed.files)
    week_start = days[-1] - _WEEK + timedelta(days=1)
    is_large = len(days) > LARGE_BACKLOG_DAYS or size > LARGE_BACKLOG_BYTES
    last_week = [named.name for named in feed.files if named.name.period.day >= week_start]
    hits = await _sample(connection, feed, lookups)
    guess = guess_zone(hits)
    lacking = [gap for gap in Usage().gaps(hits[-1]) if gap.changes_figures] if hits else []
    return Finding(
        suite=feed.suite,
        frequency=feed.frequency,
        path=path,
        shapes=tuple(sorted({name.shape for name in last_week if name.role == "data"})),
        markers=tuple(sorted({name.role for name in last_week if name.is_marker})),
        deliveries=len({named.name.period for named in feed.files if named.name.role != "lookup"}),
        size=size,
        first_day=days[0],
        last_day=days[-1],
        start_date=week_start if is_large and days[0] < week_start else None,
        zone=guess,
        absent_columns=tuple(column for gap in lacking for column in gap.columns),
        gaps=_gaps(feed, ZoneInfo(timezone or (guess.zone if guess else "UTC"))),
    )


def _gaps(feed: FoundFeed, zone: ZoneInfo) -> tuple[Period, ...]:
    """Finds the periods between the first and the last delivery for which no file has come.

    Where some period has only a manifest, Adobe reports empty periods, and a gap is a loss.
    """
    sent = {named.name.period for named in feed.files if named.name.role != "lookup"}
    with_hits = {named.name.period for named in feed.files if named.name.role == "data"}
    first, last = min(sent), max(sent)
    if sent - with_hits - {last}:  # the last may still be on its way
        return ()
    days = {period.day for period in sent}
    span = (first.day + timedelta(days=n) for n in range((last.day - first.day).days + 1))
    return tuple(
        period
        for day in span
        if can_be_silent(feed.frequency, day in days)
        for period in expected_periods(day, feed.frequency, zone)
        if first < period < last and period not in sent
    )


def _undated_folder(feed: FoundFeed, path: str) -> str:
    """Returns the deepest folder that holds the feed and has no digit in its name below `path`.

    A digit may be part of a date, and later deliveries would then land elsewhere.
    """
    folder = commonpath({folder_of(named.file.path) for named in feed.files})
    while any(character.isdigit() for character in folder.removeprefix(path)):
        folder = folder_of(folder)
    return folder


async def _sample(connection: Connection, feed: FoundFeed, lookups: list[ListedFile]) -> list[Hit]:
    """Samples hits from a few days spread over the last year.

    Summer and winter together tell time zones apart.
    """
    by_day: dict[date, list[NamedFile]] = defaultdict(list)
    for named in feed.files:
        by_day[named.name.period.day].append(named)
    days = [day for day in sorted(by_day) if any(map(_is_readable_data, by_day[day]))][-365:]
    last = _SAMPLED_DELIVERIES - 1
    spread = {days[(len(days) - 1) * step // last] for step in range(last + 1) if days}
    hits = []
    for day in sorted(spread):
        periods = _first_and_last(by_day[day])
        files = [named.file for named in by_day[day] if named.name.period in periods]
        seen = await survey_files(connection, files + lookups, feed, "none")
        for delivery in (s.delivery for s in reversed(seen.sightings) if s.delivery):
            try:
                sample = await first_hits(connection, delivery)
            except SourceError as error:
                raise WatcherdError(f"The folder can be listed, but not read. {error}") from None
            if sample:
                hits += sample
                break
    return hits


def _is_readable_data(named: NamedFile) -> bool:
    return named.name.role == "data" and not named.file.archived and not named.name.is_uploading


def _first_and_last(files: list[NamedFile]) -> set[Period]:
    """Returns a day's first and last periods that have hits, to sample from.

    The first hour may hold the day's only lookups, and the last may still be on its way.
    """
    periods = [named.name.period for named in files if _is_readable_data(named)]
    return {min(periods), max(periods)}
