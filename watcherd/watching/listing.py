"""Lists as little of a watcher's folder as a survey needs."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.base import Connection
from watcherd.feeds.catalogue import Catalogue, NamedFile, path_below
from watcherd.feeds.file_names import base_name, beside, folder_of, split_part
from watcherd.feeds.sighting import Sighting
from watcherd.watching.ranges import Days, Range, distinct, ranges_like, shared_start

ROUTINE_RANGES = 4  # a routine poll aims at five list calls; one is kept for a stuck delivery
_PROBED_FILES = 2000
_FILES_PER_TURN = 1000


class Listing:
    """Fills a catalogue range by range, and remembers which ranges it has listed."""

    def __init__(self, connection: Connection, watcher: WatcherConfig, days: Days | None) -> None:
        self.catalogue: Catalogue = watcher.new_catalogue()
        self._connection = connection
        self._watcher = watcher
        self._days = days if connection.lists_by_prefix else None
        self._listed: list[Range] = []

    async def begin(self, recent: Sequence[Sighting]) -> None:
        whole = Range(self._watcher.path)
        if self._days is None:
            await self._list([whole, *self.lookup_folder])
        elif recent:
            await self._list(self._routine_ranges(recent, self._days))
        elif not await self._probe(whole):
            await self._list(self._first_ranges(self._days))

    def holds(self, path: str) -> bool:
        """Says whether a path lies in a range that has been listed, whether or not it exists."""
        return any(listed.holds(path) for listed in self._listed)

    @property
    def lookup_folder(self) -> list[Range]:
        folder = self._watcher.naming.lookup_path
        return [] if folder is None or self.holds(f"{folder}/") else [Range(folder)]

    async def extend(self, paths: Iterable[tuple[str, date]], ranges: Iterable[Range]) -> bool:
        """Lists these ranges and paths too. Returns False if there was nothing more to list."""
        before = len(self._listed)
        await self._list(ranges)
        for path, day in paths:
            if not self.holds(path):
                first, last = self._days or (day, day)
                near = self._ranges_like(
                    path, day, (first, last) if first <= day <= last else (day, day)
                )
                await self._list([r for r in near if r.holds(path)] or self._exact_range(path))
        return len(self._listed) > before

    async def _list(self, ranges: Iterable[Range]) -> None:
        for wanted in distinct(ranges):
            if not any(listed.includes(wanted) for listed in self._listed):
                await self._read_range(wanted)

    async def _read_range(self, wanted: Range, most: int | None = None) -> bool:
        start = [wanted.start] if wanted.start > wanted.prefix else []
        count = 0
        async for file in self._connection.list(wanted.folder, wanted.prefix, *start):
            self.catalogue.add(file)
            count += 1
            if count == most:
                return False
            if not count % _FILES_PER_TURN:
                await asyncio.sleep(0)
        self._listed.append(wanted)
        return True

    async def _probe(self, whole: Range) -> bool:
        """Lists the whole folder if it is small, and says whether it was.

        This is for a watcher with no delivery yet from which to learn the folder's layout.
        """
        if await self._read_range(whole, most=_PROBED_FILES):
            return True
        self.catalogue = self._watcher.new_catalogue()
        return False

    def _first_ranges(self, days: Days) -> list[Range]:
        watcher, day = self._watcher, days[0]
        if self.catalogue.naming.renames_sources:
            return [Range(watcher.path)]
        stamp = f"{day}" if watcher.frequency == "daily" else f"{day:%Y%m%d}"
        names = (f"{part}{watcher.report_suite}_{stamp}" for part in ("", "01-"))
        return [each for name in names for each in ranges_like(watcher.path, name, day, days)]

    def _routine_ranges(self, recent: Sequence[Sighting], days: Days) -> list[Range]:
        """Chooses the ranges that a routine poll lists, from where recent deliveries were.

        The ranges of markers and first parts, which announce a delivery, are always listed. Others
        are added up to `ROUTINE_RANGES`.
        """
        examples = sorted(self._examples(recent), key=lambda example: example[0])
        ranges = [(rank, self._ranges_like(path, day, days)) for rank, path, day in examples]
        needed = distinct(each for rank, like in ranges if rank <= 1 for each in like)
        if len(needed) > 2 * ROUTINE_RANGES:
            return [Range(self._watcher.path, shared_start([each.prefix for each in needed]))]
        wanted = distinct([*needed, *(each for _, like in ranges for each in like)])
        spare = [each for each in wanted if each not in needed]
        chosen = distinct([*needed, *spare[: max(0, ROUTINE_RANGES - len(needed))]])
        return chosen or self._first_ranges(days)

    def _examples(self, recent: Sequence[Sighting]) -> Iterator[tuple[int, str, date]]:
        lookup_path = self._watcher.naming.lookup_path
        for sighting in recent:
            day = sighting.period.day
            named = self.catalogue.named(sighting.files)
            for each in named:
                yield from ((rank, path, day) for rank, path in self._related_paths(each))
            dated = {each.file.path for each in named}
            # Undated lookups in their own folder are listed only when a delivery needs them.
            for file in sighting.files:
                if file.path not in dated and folder_of(file.path) != lookup_path:
                    yield 1, file.path, day

    def _related_paths(self, named: NamedFile) -> Iterator[tuple[int, str]]:
        """Yields the file's path, and those to expect if the feed changed shape or gained a part.

        Each comes with a rank: the lower it is, the more it matters to list that path.
        """
        path, name = named.file.path, named.name
        yield (2 if name.role == "lookup" else name.part or 0), path
        if name.role == "lookup" or self.catalogue.naming.renames_sources:
            return
        stem = base_name(path) if name.part is None else split_part(base_name(path))[1]
        yield (0 if name.role == "data" else 1), beside(path, stem)
        yield (1 if name.role == "data" else 3), beside(path, f"01-{stem}")
        if name.part:
            yield name.part + 1, next_part(named)

    def _ranges_like(self, path: str, day: date, days: Days) -> list[Range]:
        folder, below = self._split(path)
        return [] if below is None else ranges_like(folder, below, day, days)

    def _exact_range(self, path: str) -> list[Range]:
        folder, below = self._split(path)
        return [] if below is None else [Range(folder, below)]

    def _split(self, path: str) -> tuple[str, str | None]:
        for folder in (self._watcher.path, self._watcher.naming.lookup_path):
            if folder is not None and (below := path_below(folder, path)) is not None:
                return folder, below
        return "", None


def next_part(named: NamedFile) -> str:
    part, stem = split_part(base_name(named.file.path))
    return beside(named.file.path, f"{(part or 0) + 1:02}-{stem}")
