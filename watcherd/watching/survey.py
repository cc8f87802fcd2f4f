"""Surveys a watcher's folder: lists it, reads manifests, and finds what has arrived."""

import asyncio
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import cast
from zoneinfo import ZoneInfo

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.base import Connection
from watcherd.feeds.arrival import SETTLING, Patience, sight
from watcherd.feeds.calendar import period_spans
from watcherd.feeds.candidates import PeriodFiles
from watcherd.feeds.catalogue import NamedFile
from watcherd.feeds.delivery import Delivery, ListedFile
from watcherd.feeds.file_names import beside
from watcherd.feeds.markers import MarkerHabit
from watcherd.feeds.period import QUARTERS, Period
from watcherd.feeds.sighting import Problem, Reading, Sighting
from watcherd.watching.listing import Listing, next_part
from watcherd.watching.manifests import Manifests
from watcherd.watching.ranges import Days

__all__ = ["Problem", "Sighting", "Survey", "survey"]

MOMENT = timedelta(seconds=2)  # between two listings in one survey
_PERIODS_PER_TURN = 200
_SPLIT_HOUR = "it is named like a quarter of a 15-minute feed, but the watcher is hourly"
_SECOND_PASS = (
    "the clocks repeated this quarter, and it came twice under one name, so each version may hold"
    " only half of its hits. The day's daily file, in the watcher's `history`, mends that"
)
_RESENT_OR_QUARTER = (
    "This hour came whole while the watcher was hourly, and the file has changed since. It could be"
    " that hour again or only its first quarter, so it is not loaded."
)
_PASSES_APART = timedelta(hours=3)  # one hour, and room for Adobe's delays


@dataclass(frozen=True)
class Survey:
    sightings: tuple[Sighting, ...]  # the new and the changed, in time order
    problems: tuple[Problem, ...]  # all that the listing shows, new or not


async def survey(
    connection: Connection,
    watcher: WatcherConfig,
    known: Mapping[str, Sighting],
    days: Days | None,
    now: datetime,
    once: bool = False,
) -> Survey:
    """Lists a watcher's folder, and returns the sightings that differ from those in `known`.

    `days=None` lists the whole folder. Files with no marker must be seen unchanged twice, so the
    folder may be listed again after a moment. `once` says that no later poll will follow: such
    files then wait no longer than that, unless the watcher sets `settle_time`.
    """
    settling = timedelta() if once and watcher.settle_time is None else watcher.settling
    first = await _Pass(connection, watcher, known, days, settling).take(now)
    if not any(_could_settle(sighting, settling, now) for sighting in first.sightings):
        return first
    await asyncio.sleep(min(MOMENT, watcher.settling).total_seconds())
    sightings = {sighting.period.key: sighting for sighting in first.sightings}
    so_far = ChainMap(sightings, cast(MutableMapping[str, Sighting], known))
    second = await _Pass(connection, watcher, so_far, days, settling).take(now)
    sightings |= {sighting.period.key: sighting for sighting in second.sightings}
    return Survey(tuple(sightings[key] for key in sorted(sightings)), second.problems)


def _could_settle(sighting: Sighting, settling: timedelta, now: datetime) -> bool:
    if SETTLING not in sighting.waiting_for:
        return False
    return not settling or all(now - file.modified >= settling for file in sighting.files)


class _Pass:
    """Makes one pass over the folder: lists it, reads manifests, and judges changed periods."""

    def __init__(
        self,
        connection: Connection,
        watcher: WatcherConfig,
        known: Mapping[str, Sighting],
        days: Days | None,
        settling: timedelta,
    ) -> None:
        self._watcher = watcher
        self._known = known
        self._keys = {key for key in known if Period.from_key(key).frequency == watcher.frequency}
        self._settling = settling
        self._recent = [known[key] for key in _recent_keys(self._keys, days)]
        self._listing = Listing(connection, watcher, days)
        self._manifests = Manifests(connection)

    async def take(self, now: datetime) -> Survey:
        await self._listing.begin(self._recent)
        while True:
            unsettled, problems = await self._find_unsettled()
            await self._manifests.read(
                (named.file, old.readings) for old in unsettled for named in self._manifests_of(old)
            )
            if not await self._list_more(unsettled):
                break
        habit = self._marker_habit()
        sightings = []
        for number, old in enumerate(unsettled, start=1):
            sighting = self._sight(old, habit, now)
            problems += sighting.problems
            if sighting != old:
                sightings.append(sighting)
            if not number % _PERIODS_PER_TURN:
                await asyncio.sleep(0)
        return Survey(tuple(sightings), (*self._listing.catalogue.problems, *problems))

    async def _find_unsettled(self) -> tuple[list[Sighting], list[Problem]]:
        """Returns the periods that have changed or are waiting, and the problems of the others."""
        unsettled: list[Sighting] = []
        problems: list[Problem] = []
        catalogue = self._listing.catalogue
        for period in sorted(catalogue.refused):
            if self._came_earlier(period, catalogue.refused[period]):
                catalogue.excuse(period)
            await asyncio.sleep(0)
        periods = set(catalogue.by_period) | {old.period for old in self._recent}
        for number, period in enumerate(sorted(periods, key=lambda p: p.key), start=1):
            old = self._known.get(period.key) or Sighting(period)
            problems += catalogue.mistaken_hour(old.delivery)
            if not old.files and (left := self._left_to_namesake(period)) is not None:
                problems += left
            elif old.waiting_for or self._has_changed(old):
                unsettled.append(old)
            else:
                problems += old.problems
            if not number % _PERIODS_PER_TURN:
                await asyncio.sleep(0)
        return unsettled, problems

    def _came_earlier(self, period: Period, files: list[NamedFile]) -> bool:
        """Says whether the ledger has these very files, from before `frequency` was changed."""
        known = (self._known.get(one.key) for one in filter(None, (period, _namesake(period))))
        return {named.file for named in files} <= {f for old in known if old for f in old.files}

    def _left_to_namesake(self, period: Period) -> list[Problem] | None:
        """Finds out whether a new period's files are the ledger's, under the other meaning.

        An hour is named like its first quarter, so a change between `hourly` and `15m` would have
        every old file taken for a new one. It returns None for a period that is really new, and
        otherwise its problems.
        """
        namesake, by_period = _namesake(period), self._listing.catalogue.by_period
        if not (namesake and (old := self._known.get(namesake.key)) and old.delivery):
            return None
        if any(replace(period, minute=minute) in by_period for minute in QUARTERS[1:]):
            return None  # the hour's file was a first quarter all along
        if self._came_earlier(period, files := by_period.get(period, [])):
            return []
        return None if period.minute is None else [Problem(files[0].file.path, _RESENT_OR_QUARTER)]

    def _has_changed(self, old: Sighting) -> bool:
        own = self._own_files(old)
        files = self._files(old, own, old.readings, self._borrowed_lookups(old, own))
        return set(files.values()) != set(old.files)

    def _own_files(self, old: Sighting) -> list[NamedFile]:
        """Returns the period's own files. Any outside the listed ranges are taken as unchanged."""
        catalogue = self._listing.catalogue
        unlisted = catalogue.named(f for f in old.files if not self._is_listed(f.path))
        own = catalogue.by_period.get(old.period, []) + [
            named for named in unlisted if named.name.period == old.period
        ]
        return sorted(own, key=lambda named: named.file.path)

    def _is_listed(self, path: str) -> bool:
        return path in self._listing.catalogue.files or self._listing.holds(path)

    def _manifests_of(self, old: Sighting) -> list[NamedFile]:
        return [
            n for n in self._own_files(old) if n.name.role == "manifest" and not n.name.is_uploading
        ]

    def _readings(self, old: Sighting) -> tuple[Reading, ...]:
        return tuple(self._manifests[named.file] for named in self._manifests_of(old))

    def _borrowed_lookups(self, old: Sighting, own: list[NamedFile]) -> list[ListedFile]:
        if not _has_no_lookups(own):
            return []
        paths = {named.file.path for named in own}
        before = {file.path for file in old.delivery.lookup_files} if old.delivery else set()
        kept = [f for f in old.files if f.path in before - paths and not self._is_listed(f.path)]
        data = [named for named in own if named.name.role == "data"]
        return kept or self._listing.catalogue.lookups_to_borrow(old.period, data)

    def _files(
        self,
        old: Sighting,
        own: list[NamedFile],
        readings: tuple[Reading, ...],
        borrowed: list[ListedFile],
    ) -> dict[str, ListedFile]:
        files = {file.path: file for file in (*(named.file for named in own), *borrowed)}
        remembered = {file.path: file for file in old.files}
        for path, _ in _listed_by(readings):
            source = self._listing.catalogue.files if self._is_listed(path) else remembered
            if path in source:
                files[path] = source[path]
        return files

    async def _list_more(self, unsettled: list[Sighting]) -> bool:
        paths = [(path, old.period.day) for old in unsettled for path in self._paths_to_list(old)]
        lacks_lookups = any(
            _has_no_lookups(self._own_files(old))
            and (old.delivery is None or self._has_changed(old))
            for old in unsettled
        )
        return await self._listing.extend(paths, self._listing.lookup_folder * lacks_lookups)

    def _paths_to_list(self, old: Sighting) -> Iterator[str]:
        """Yields the paths that must be listed afresh to judge a period.

        An unchanged period that still waits yields at most one, so a stuck delivery costs one list
        call.
        """
        has_changed = self._has_changed(old)
        own, readings = self._own_files(old), self._readings(old)
        if has_changed or SETTLING in old.waiting_for:
            yield from (file.path for file in old.files)
            yield from (path for path, _ in _listed_by(readings))
            if not readings:
                yield from (next_part(named) for named in own if named.name.part)
            return
        sizes = {file.path: file.size for file in old.files}
        stuck = [path for path, size in _listed_by(readings) if sizes.get(path) != size]
        if not readings and not old.awaits_marker:
            ends = [next_part(named) for named in own if named.name.part]
            stuck = [named.file.path for named in own if named.name.is_uploading]
            stuck += [path for path in ends if path not in sizes]
        yield from stuck[:1]

    def _marker_habit(self) -> MarkerHabit:
        habit, catalogue = MarkerHabit(), self._listing.catalogue
        for period, files in catalogue.by_period.items():
            if any(named.name.is_marker for named in files):
                habit.learn(period.day, files)
        for old in self._recent:
            if old.awaits_marker or old.readings or (old.delivery and old.delivery.marker):
                habit.learn(old.period.day, catalogue.named(old.files))
        return habit

    def _sight(self, old: Sighting, habit: MarkerHabit, now: datetime) -> Sighting:
        catalogue, period = self._listing.catalogue, old.period
        own, readings = self._own_files(old), self._readings(old)
        borrowed = self._borrowed_lookups(old, own)
        files = self._files(old, own, readings, borrowed)
        if catalogue.is_split(period):
            listed = tuple(sorted(files.values(), key=lambda file: file.path))
            return replace(old, waiting_for=(_SPLIT_HOUR,), readings=readings, files=listed)
        has_first = any(named.name.is_marker for named in catalogue.first_of_day(period))
        naming, folder = catalogue.naming, self._watcher.path
        view = PeriodFiles(period, naming, files, own, borrowed, readings, has_first, folder)
        is_hasty = self._are_first_parts(view) and old.unchanged_since in (None, now)
        settling = self._watcher.settling if is_hasty else self._settling
        new = sight(view, old, Patience(self._marked_shapes(old, view, habit), settling), now)
        if _is_second_pass(old.delivery, new.delivery, self._watcher.zone):
            kept = replace(new, delivery=old.delivery, files_version=old.files_version)
            return replace(kept, waiting_for=(_SECOND_PASS,))
        return new

    def _are_first_parts(self, view: PeriodFiles) -> bool:
        """Says whether these are numbered parts of the only period that the watcher has seen.

        With no other period to learn from, Adobe's default is assumed: more parts and a manifest
        may follow.
        """
        periods = self._listing.catalogue.by_period
        is_alone = periods.keys() <= {view.period} and self._keys <= {view.period.key}
        return is_alone and self._watcher.marker == "auto" and any(n.name.part for n in view.own)

    def _marked_shapes(
        self, old: Sighting, view: PeriodFiles, habit: MarkerHabit
    ) -> frozenset[str] | None:
        if self._watcher.marker == "none":
            return frozenset()
        had_marker = old.awaits_marker or (old.delivery and old.delivery.marker)
        if self._watcher.marker == "required" or had_marker or view.has_marker:
            return None
        return habit.marked_shapes(old.period.day)


def _recent_keys(keys: set[str], days: Days | None) -> list[str]:
    """Returns the keys of the periods in `days`, newest first.

    If there are none, it gives those of the last earlier day that has any. A sweep gets that day
    and the week before it.
    """
    until = (days[1] + timedelta(days=1) if days else date.max).isoformat()
    last = max((key for key in keys if key < until), default=None)
    if last is None:
        return []
    last_day = Period.from_key(last).day
    since = (min(days[0], last_day) if days else last_day - timedelta(days=7)).isoformat()
    return sorted((key for key in keys if since <= key <= last), reverse=True)


def _namesake(period: Period) -> Period | None:
    """Gives an hour's first quarter, or a first quarter's hour. Their files are named alike."""
    if period.hour is None or period.minute:
        return None
    return replace(period, minute=0 if period.minute is None else None)


def _has_no_lookups(own: list[NamedFile]) -> bool:
    roles = {named.name.role for named in own}
    return "data" in roles and "lookup" not in roles


def _listed_by(readings: tuple[Reading, ...]) -> Iterator[tuple[str, int]]:
    for reading in readings:
        if reading.manifest:
            for entry in (*reading.manifest.data_files, *reading.manifest.lookup_files):
                yield beside(reading.path, entry.name), entry.size


def _is_second_pass(old: Delivery | None, new: Delivery | None, zone: ZoneInfo) -> bool:
    """Says whether a seeming resend may be the second time of a quarter that the clocks repeat.

    Adobe merges a repeated hour into one delivery, but does not say what it does with quarters.
    """
    return (
        old is not None
        and new is not None
        and new.fingerprint != old.fingerprint
        and len(period_spans(new.period, zone)) > 1
        and new.sent_at - old.sent_at < _PASSES_APART
    )
