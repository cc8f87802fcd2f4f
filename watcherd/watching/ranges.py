"""Works out which ranges of names hold a few days' files, from where earlier files were."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from os.path import commonprefix

from watcherd.feeds.catalogue import path_below

Days = tuple[date, date]

_DAY = timedelta(days=1)
_YEAR, _MONTH = "\0Y", "\0M"  # placeholders in a template; no path holds a NUL
_YEAR_FIRST = re.compile(
    r"(?<!\d)(?=((?:19|20)\d\d)(?:(\d\d)(\d\d)|(\D{1,8})(\d\d)(\D{1,8})(\d\d)(?!\d)))", re.ASCII
)
_COUNTER = re.compile(r"(?<![A-Za-z0-9])\d")


@dataclass(frozen=True)
class Range:
    """Selects the files below a folder whose paths start with `prefix`, from `start` on."""

    folder: str
    prefix: str = ""
    start: str = ""

    def holds(self, path: str) -> bool:
        below = path_below(self.folder, path)
        return below is not None and below.startswith(self.prefix) and below >= self.start

    def includes(self, other: "Range") -> bool:
        return (
            self.folder == other.folder
            and other.prefix.startswith(self.prefix)
            and max(other.start, other.prefix) >= self.start
        )


def ranges_like(folder: str, path: str, day: date, days: Days) -> list[Range]:
    """Returns the ranges that hold the files of `days`, going by `path`, a file of `day`."""
    head, separators = _split_at_date(path, day)
    template, is_whole = _template(head, day)
    if separators is None and is_whole:  # a date that does not sort, such as dd-MM-yyyy
        folders, slash, name = template.rpartition("/")
        template = folders + slash + re.split(r"\d", name)[0]
    return list(_ranges(folder, template, separators if is_whole else None, days))


@lru_cache(maxsize=256)
def _ranges(
    folder: str, template: str, separators: tuple[str, str] | None, days: Days
) -> tuple[Range, ...]:
    starts: dict[str, list[str]] = defaultdict(list)
    # One day more, for folders that are dated by the upload.
    for offset in range((days[1] - days[0]).days + 2):
        each = days[0] + offset * _DAY
        rendered = template.replace(_YEAR, f"{each:%Y}").replace(_MONTH, f"{each:%m}")
        dated = f"{each:%Y}{separators[0]}{each:%m}{separators[1]}{each:%d}" if separators else ""
        starts[rendered].append(rendered + dated)
    return tuple(Range(folder, shared_start(names), names[0]) for names in starts.values())


def _split_at_date(path: str, day: date) -> tuple[str, tuple[str, str] | None]:
    """Splits a path at its first year-month-day date.

    It returns the text before the date and the two separators inside it, or the whole path and None
    if it has no such date.
    """
    for match in _YEAR_FIRST.finditer(path):
        try:
            found = date(int(match[1]), int(match[2] or match[5]), int(match[3] or match[7]))
        except ValueError:
            continue
        # In 2026/03/01-shop, the 01 is a part number and not the day.
        runs_into_name = match.start() < path.rfind("/") < max(match.end(3), match.end(7))
        if found >= day - _DAY and not runs_into_name:
            return path[: match.start()], (match[4] or "", match[6] or "")
    return path, None


def _template(head: str, day: date) -> tuple[str, bool]:
    """Replaces the year and month in folder names with placeholders.

    The template is cut at any other number in a folder's name, since that may change. The flag says
    whether it is uncut.
    """
    folders, slash, name = head.rpartition("/")
    folders = re.sub(rf"(?<!\d){day:%Y}(\D{{0,8}}){day:%m}(?!\d)", rf"{_YEAR}\1{_MONTH}", folders)
    folders = re.sub(rf"(?<!\d){day:%Y}(?!\d)", _YEAR, folders)
    if counter := _COUNTER.search(folders):
        return folders[: counter.start()], False
    return folders + slash + name, True


def shared_start(names: list[str]) -> str:
    return commonprefix(names)  # noqa: RUF071 - a bucket's prefixes do end inside a name


def distinct(ranges: Iterable[Range]) -> list[Range]:
    """Drops each range that another includes, and keeps the order of the rest."""
    unique = list(dict.fromkeys(ranges))
    kept: list[Range] = []
    for candidate in unique:
        if not any(other.includes(candidate) for other in kept):
            kept = [other for other in kept if not candidate.includes(other)] + [candidate]
    return kept
