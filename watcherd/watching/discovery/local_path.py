"""Finds the deliveries at a path on this machine, with no config."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from watcherd.config.sections.connections import LocalConfig
from watcherd.config.values import from_home
from watcherd.connections.base import Connection
from watcherd.connections.opening import open_connection
from watcherd.contract.places import file_uri
from watcherd.errors import UsageError
from watcherd.feeds import file_names
from watcherd.feeds.arrival import NO_MARKER
from watcherd.feeds.delivery import DeliveredFile, Delivery, ListedFile
from watcherd.feeds.extraction import Extraction
from watcherd.feeds.file_names import BadNameError, base_name, folder_of
from watcherd.feeds.fingerprints import files_fingerprint
from watcherd.feeds.period import Frequency, Period
from watcherd.feeds.sighting import Problem, Sighting
from watcherd.watching.discovery.feeds import FoundFeed, feeds_among, survey_files
from watcherd.watching.discovery.sample import first_hits

UNNAMED_SUITE = "feed"
_HIT_FILES = ("hit_data.tsv", "hit_data.tsv.gz")
_LOOKUP_ARCHIVE = re.compile(r"(.*[-_])?lookup_data\.(tar\.gz|tgz|zip)")


class FeedAtPath(NamedTuple):
    suite: str
    frequency: Frequency
    deliveries: list[Delivery]  # their paths are file:// URIs


@dataclass
class FoundAtPath:
    feeds: list[FeedAtPath] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # including incomplete deliveries

    def add(self, suite: str, delivery: Delivery) -> None:
        frequency = delivery.period.frequency
        for feed in self.feeds:
            if (feed.suite, feed.frequency) == (suite, frequency):
                feed.deliveries.append(delivery)
                return
        self.feeds.append(FeedAtPath(suite, frequency, [delivery]))

    def covers(self, suite: str, period: Period) -> bool:
        return any(
            delivery.period.overlaps(period)
            for feed in self.feeds
            if suite in (feed.suite, UNNAMED_SUITE)
            for delivery in feed.deliveries
        )


async def deliveries_at(path: Path) -> FoundAtPath:
    """Finds the deliveries in a folder, or the one that a file belongs to.

    The file may be any file of a delivery, or an unpacked hit_data.tsv.
    """
    path = from_home(path).absolute()
    if not path.exists():
        raise UsageError(f"There is no file or folder {path}.")
    root = path if path.is_dir() else path.parent
    async with open_connection(LocalConfig.model_validate({"type": "local", "root": root})) as disk:
        if path.is_dir():
            found = await _in_folder(disk, root, [file async for file in disk.list("")])
        else:
            found = await _at_file(disk, root, path.name)
    if not found.feeds and not found.problems:
        raise UsageError(
            f"There is no delivery at {path}. Give a folder of files named as Adobe names them "
            "(suite_2026-03-01.tar.gz, 01-suite_20260301-130000.tsv.gz), one archive, "
            "or a hit_data.tsv beside its column_headers.tsv."
        )
    return FoundAtPath(
        [f._replace(deliveries=[_with_uris(d, root) for d in f.deliveries]) for f in found.feeds],
        [replace(problem, path=str(root / problem.path)) for problem in found.problems],
    )


async def _in_folder(disk: Connection, root: Path, files: list[ListedFile]) -> FoundAtPath:
    found = FoundAtPath()
    feeds = feeds_among(files)
    for feed in feeds:
        others = {n.file for other in feeds if other is not feed for n in other.files}
        await _add_feed(found, disk, [file for file in files if file not in others], feed, "auto")
    for file in sorted(files, key=lambda file: file.path):
        if base_name(file.path).lower() in _HIT_FILES:
            await _add_unnamed(found, disk, root, file, files)
    return found


async def _at_file(disk: Connection, root: Path, name: str) -> FoundAtPath:
    """Finds the delivery that one file belongs to.

    Sub-folders are not listed, since the file may lie at the top of a whole home folder.
    """
    files = [_listed(each) for each in root.iterdir() if each.is_file()]
    found = FoundAtPath()
    if not (given := [file for file in files if file.path == name]):
        return found
    if not feeds_among(given):
        if not _is_lookup(name):
            await _add_unnamed(found, disk, root, given[0], files)
        return found
    # The other files tell whether a name at minute 00 is an hour's or a quarter's.
    feed, own = next(
        (feed, named.name)
        for feed in feeds_among(files)
        for named in feed.files
        if named.file == given[0]
    )
    # Keep the whole day's files, except data in another shape: they hold the period's marker and
    # parts, and lookups to borrow.
    unrelated = {
        named.file
        for named in feed.files
        if named.name.period.day != own.period.day
        or (own.role == "data" and named.name.role == "data" and named.name.shape != own.shape)
    }
    await _add_feed(found, disk, [f for f in files if f not in unrelated], feed, "none", own.period)
    return found


async def _add_feed(
    found: FoundAtPath,
    disk: Connection,
    files: list[ListedFile],
    feed: FoundFeed,
    marker: str,
    only: Period | None = None,
) -> None:
    seen = await survey_files(disk, files, feed, marker)
    found.problems += [problem for problem in seen.problems if only in (None, problem.period)]
    explained = {problem.period for problem in seen.problems}
    for sighting in seen.sightings:
        if only not in (None, sighting.period):
            continue
        if sighting.delivery:
            found.add(feed.suite, sighting.delivery)
        elif sighting.period not in explained:
            found.problems.append(_incomplete(sighting))


def _incomplete(sighting: Sighting) -> Problem:
    lacks = "; ".join(sighting.waiting_for).replace(
        NO_MARKER, "it has no manifest, unlike the others (to load it anyway, name its file)"
    )
    cause = f"The delivery for {sighting.period} is incomplete: {lacks}."
    return Problem(sighting.files[0].path, cause, sighting.period)


async def _add_unnamed(
    found: FoundAtPath, disk: Connection, root: Path, hits: ListedFile, files: list[ListedFile]
) -> None:
    """Adds a file of hits, or an archive, whose name is not one of Adobe's.

    Its period comes from a date in its name (its folder's, for hit_data.tsv), or else from its
    first hits.
    """
    data = _delivered(hits)
    neighbours = [file for file in files if folder_of(file.path) == folder_of(hits.path)]
    is_archive = data.packing in ("zip", "tar.gz")
    lookups = [] if is_archive else _lookups_among(neighbours)
    delivery = Delivery(
        period=Period(date.min),
        fingerprint=files_fingerprint([hits, *lookups]),
        sent_at=hits.modified,
        data_files=(data,),
        lookup_files=tuple(map(_delivered, lookups)),
        records=None,
    )
    is_unpacked = base_name(hits.path).lower() in _HIT_FILES
    label = (root / hits.path).parent.name if is_unpacked else base_name(hits.path)
    try:
        suite, period = _named_by(label)
        period = period or await _day_of_hits(disk, delivery)
    except BadNameError as error:
        found.problems.append(Problem(hits.path, str(error)))
        return
    if found.covers(suite, period):
        cause = (
            f"It is left out, since another delivery here is also for {period}. If it holds other "
            "hits, name its folder as Adobe named its archive, such as suite_20260301-130000."
        )
        found.problems.append(Problem(hits.path, cause, period))
    else:
        found.add(suite, replace(delivery, period=period))


def _lookups_among(files: list[ListedFile]) -> list[ListedFile]:
    lookups = [file for file in files if _is_lookup(base_name(file.path))]
    loose = [file for file in lookups if not _LOOKUP_ARCHIVE.fullmatch(base_name(file.path))]
    # Of several archives, nothing says which is this delivery's.
    return loose or (lookups if len(lookups) == 1 else [])


def _is_lookup(name: str) -> bool:
    return name.lower() in file_names.LOOKUP_NAMES or bool(_LOOKUP_ARCHIVE.fullmatch(name))


def _named_by(label: str) -> tuple[str, Period | None]:
    if (name := file_names.parse_name(f"{label}.zip")) and name.suite:
        return name.suite.lower(), name.period
    with suppress(BadNameError):
        period = Extraction("hourly").search(label)
        # A time with minutes is when it was downloaded.
        return UNNAMED_SUITE, None if period.minute else period
    return UNNAMED_SUITE, None


async def _day_of_hits(disk: Connection, delivery: Delivery) -> Period:
    """Returns the commonest date among the first hits, since the very first may be a late hit."""
    days: Counter[date] = Counter()
    for hit in await first_hits(disk, delivery):
        with suppress(ValueError):
            days[date.fromisoformat(hit.get("date_time", "")[:10])] += 1
    if not days:
        raise BadNameError(
            "Its day is unknown: its name holds no date, and no hit with a date_time could be "
            f"read. Check that {file_names.HEADER_FILE} is in it or beside it, or name it like "
            "suite_2026-03-01.tsv."
        )
    return Period(days.most_common(1)[0][0])


def _listed(path: Path) -> ListedFile:
    status = path.stat()
    version = f"{status.st_mtime_ns}-{status.st_size}"
    return ListedFile(
        path.name, status.st_size, version, datetime.fromtimestamp(status.st_mtime, UTC)
    )


def _delivered(file: ListedFile) -> DeliveredFile:
    return DeliveredFile(file.path, file.size, file_names.packing_of(file.path))


def _with_uris(delivery: Delivery, root: Path) -> Delivery:
    def placed(file: DeliveredFile) -> DeliveredFile:
        return replace(file, path=file_uri(root / file.path))

    return replace(
        delivery,
        data_files=tuple(map(placed, delivery.data_files)),
        lookup_files=tuple(map(placed, delivery.lookup_files)),
        marker=delivery.marker and placed(delivery.marker),
    )
