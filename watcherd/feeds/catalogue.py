"""Sorts the files of a listing by period and role, for one watcher."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from watcherd.feeds.delivery import Delivery, ListedFile
from watcherd.feeds.file_names import BadNameError, FileName, base_name, folder_of
from watcherd.feeds.matching import Naming
from watcherd.feeds.period import Frequency, Period
from watcherd.feeds.sighting import Problem

MAX_BAD_NAMES = 20  # a wrong setting spoils every name, so only this many are reported

_QUARTER_IN_HOURLY_FEED = (
    "It is named for a quarter of an hour, but the watcher is hourly. Nothing more is loaded for "
    "this hour or the next. A 15-minute feed needs `frequency: 15m`."
)
_TAKEN_FOR_AN_HOUR = (
    "It was taken for a whole hour before the hour's other quarters came. If it has been loaded, "
    "the tables hold only 15 minutes of that hour. Set `frequency: 15m`, or remove the "
    "quarters' files and have Adobe send this hour again from an hourly feed."
)


@dataclass(frozen=True, slots=True)
class NamedFile:
    file: ListedFile
    name: FileName


def path_below(folder: str, path: str) -> str | None:
    if not folder:
        return path
    return path[len(folder) + 1 :] if path.startswith(f"{folder}/") else None


class Catalogue:
    def __init__(
        self,
        naming: Naming,
        frequency: Frequency,
        folder: str = "",
        lookup_folder: str | None = None,
        start_date: date | None = None,
        neighbour_folder: str | None = None,
    ) -> None:
        """`neighbour_folder` is `folder` or below it, and has the suite's feed or its history."""
        self.naming = naming
        # Also those with unknown names, which a manifest may list.
        self.files: dict[str, ListedFile] = {}
        self.by_period: dict[Period, list[NamedFile]] = defaultdict(list)
        self._frequency = frequency
        self._folder = folder
        self._lookup_folder = lookup_folder
        self.start_date = start_date or date.min
        self._neighbour_folder = neighbour_folder
        self._dated_lookups: dict[date, list[NamedFile]] = defaultdict(list)
        self._undated_lookups: dict[str, list[ListedFile]] = defaultdict(list)
        self._split_hours: set[Period] = set()
        self._doubted_hours: set[Period] = set()  # split ones that cast doubt on the next
        self._bad_names: dict[str, Problem] = {}
        self.refused: dict[Period, list[NamedFile]] = defaultdict(list)  # of another frequency

    def add(self, file: ListedFile) -> None:
        if file.path in self.files or self.is_neighbours(file.path):
            return
        try:
            name = self.parse(file.path)
        except BadNameError as error:
            self._bad_names[file.path] = Problem(file.path, str(error))
            name = None
        if name is None and self.naming.is_another_suites(base_name(file.path)):
            return  # not kept: in a shared bucket these would take most of a sweep's memory
        self.files[file.path] = file
        if name is None:
            if self.naming.is_lookup(base_name(file.path)):
                self._undated_lookups[folder_of(file.path)].append(file)
        elif name.period.day >= self.start_date:
            self._file_under_period(NamedFile(file, name))

    def is_neighbours(self, path: str) -> bool:
        """Says whether a file is left to the other of a watcher's two folders: feed and history.

        Where they are one folder, the daily files are the history's.
        """
        if (folder := self._neighbour_folder) is None:
            return False
        if folder != self._folder:
            return path_below(folder, path) is not None
        with suppress(BadNameError):
            if (name := self.parse(path)) and not (
                name.role == "lookup" and name.period.hour is None
            ):
                return (name.frequency == "daily") != (self._frequency == "daily")
        return False

    def excuse(self, period: Period) -> None:
        """Takes back the refusal of a period's files, which came under an earlier `frequency`."""
        del self.refused[period]
        self._doubted_hours.discard(period.whole_hour)

    def parse(self, path: str) -> FileName | None:
        if (inside := path_below(self._folder, path)) is not None:
            return self.naming.parse(inside)
        if self._lookup_folder is None or not (inside := path_below(self._lookup_folder, path)):
            return None
        with suppress(BadNameError):
            name = self.naming.parse(inside)
            return name if name and name.role == "lookup" else None
        return None

    def named(self, files: Iterable[ListedFile]) -> list[NamedFile]:
        found = []
        for file in files:
            with suppress(BadNameError):
                if name := self.parse(file.path):
                    found.append(NamedFile(file, name))
        return found

    def refusal(self, name: FileName) -> str | None:
        """Says why a file's period does not suit the watcher's frequency, or returns None."""
        if (name.frequency, self._frequency) == ("15m", "hourly"):
            return _QUARTER_IN_HOURLY_FEED
        is_lookup_for_the_day = name.role == "lookup" and name.period.hour is None
        if name.frequency == self._frequency or is_lookup_for_the_day:
            return None
        span = {"15m": "a quarter of an hour", "hourly": "an hour", "daily": "a whole day"}
        return (
            f"It is named for {span[name.frequency]}, but the watcher is {self._frequency}, so this"
            f" day's {name.frequency} files are not loaded. They need"
            f" `frequency: {name.frequency}`{', or `history`' * (name.frequency == 'daily')}."
        )

    def is_split(self, period: Period) -> bool:
        """Says whether an hourly watcher's hour belongs to a 15-minute feed.

        An hour's first quarter is named like a whole hour, so the sign is another quarter of this
        hour or of the one before.
        """
        if period.hour is None or not self._split_hours:
            return False
        before = (
            Period(period.day, period.hour - 1)
            if period.hour
            else Period(period.day - timedelta(days=1), 23)
        )
        return period in self._split_hours or before in self._doubted_hours

    def mistaken_hour(self, delivery: Delivery | None) -> list[Problem]:
        """Reports a delivery that arrived as a whole hour but has turned out to be a quarter.

        That happens to a 15-minute feed's very first file, before any other quarter shows what it
        is.
        """
        if delivery is None or delivery.period not in self._split_hours:
            return []
        return [Problem((delivery.marker or delivery.data_files[0]).path, _TAKEN_FOR_AN_HOUR)]

    def lookups_to_borrow(self, period: Period, data: list[NamedFile]) -> list[ListedFile]:
        """Finds lookups for data files that came with none.

        It tries undated lookups beside them, the nearest of the same day, the lookup folder, and
        then an archive of the day's first period.
        """
        folder = folder_of(data[0].file.path)
        if beside_them := self._undated_lookups.get(folder):
            return beside_them
        # Columns can change overnight, so another day's header is never used.
        if of_the_day := self._dated_lookups.get(period.day):
            nearest = min(of_the_day, key=lambda other: _distance(other, period, folder))
            place = (nearest.name.period, folder_of(nearest.file.path))
            return [o.file for o in of_the_day if (o.name.period, folder_of(o.file.path)) == place]
        if self._lookup_folder is not None and self._lookup_folder in self._undated_lookups:
            return self._undated_lookups[self._lookup_folder]
        archives = [other for other in self.first_of_day(period) if may_hold_lookups(other.name)]
        archives.sort(key=lambda other: _distance(other, period, folder))
        return [other.file for other in archives[:1]]

    def first_of_day(self, period: Period) -> list[NamedFile]:
        """Lists the files of the day's first period, or none if `period` is that one."""
        first = Period.containing(Period(period.day).start, period.frequency)
        return [] if period == first else self.by_period.get(first, [])

    @property
    def problems(self) -> list[Problem]:
        bad_names = sorted(self._bad_names.values(), key=lambda problem: problem.path)
        # Only one file a day is reported, or each hour would bring an email.
        refused: dict[tuple[date, str], Problem] = {}
        every = (named for own in self.refused.values() for named in own)
        for named in sorted(every, key=lambda named: base_name(named.file.path)):
            cause = self.refusal(named.name) or ""
            refused.setdefault((named.name.period.day, cause), Problem(named.file.path, cause))
        return [*bad_names[:MAX_BAD_NAMES], *(refused[key] for key in sorted(refused))]

    def _file_under_period(self, named: NamedFile) -> None:
        name = named.name
        if cause := self.refusal(name):
            if cause == _QUARTER_IN_HOURLY_FEED:
                self._split_hours.add(name.period.whole_hour)
                self._doubted_hours.add(name.period.whole_hour)
            self.refused[name.period].append(named)
            return
        if name.role == "lookup" and not name.is_uploading:
            self._dated_lookups[name.period.day].append(named)
        if name.frequency == self._frequency:
            self.by_period[name.period].append(named)


def may_hold_lookups(name: FileName) -> bool:
    return name.role == "data" and name.packing in ("zip", "tar.gz") and not name.is_uploading


def _distance(other: NamedFile, period: Period, folder: str) -> tuple[bool, timedelta, bool, str]:
    """Gives the sort key by which the nearest lookups come first.

    Earlier periods beat later ones, since a header applies from its own period on.
    """
    start, path = other.name.period.start, other.file.path
    return start > period.start, abs(period.start - start), folder_of(path) != folder, path
