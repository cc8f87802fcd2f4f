"""Parses the names that Adobe gives a feed's files, and the temporary names of uploads."""

import re
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal, Self

from watcherd.feeds.delivery import Packing
from watcherd.feeds.period import QUARTERS, Frequency, Period

Role = Literal["manifest", "fin", "data", "lookup"]

HEADER_FILE = "column_headers.tsv"
LOOKUP_NAMES = frozenset(
    {
        HEADER_FILE,
        "browser.tsv",
        "browser_type.tsv",
        "carrier.tsv",
        "color_depth.tsv",
        "connection_type.tsv",
        "country.tsv",
        "event.tsv",
        "javascript_version.tsv",
        "languages.tsv",
        "mobile_attributes.tsv",
        "operating_system_type.tsv",
        "operating_systems.tsv",
        "plugins.tsv",
        "referrer_type.tsv",
        "resolution.tsv",
        "search_engines.tsv",
    }
)

# These always mean an upload: the endings of Adobe, WinSCP, Hadoop, rclone and others, and `tmp_`.
_TEMPORARY = re.compile(
    r"(?:\.(?:part|filepart|_COPYING_|(?:[0-9a-f]+\.)?partial|te?mp|crdownload|uploading)|_\.gstmp)$"
    r"|(?<![^/])[._~]?te?mp[._-](?=\d\d+-[^/]*$)",
    re.IGNORECASE,
)
# Any other text around a file's name, as in rsync's `.NAME.Xy12Ab` or ProFTPD's `.in.NAME.`.
_WRAPPED = re.compile(
    r"(?:\.in\.|\.azDownload-[0-9a-f-]{36}-|[.~][a-z]+[.~](?=\d\d+-)|[.~]|_(?=\d\d+-))?"
    r"(?P<name>.+\.(?:tsv|csv|txt|fin|tgz|gz|zip))(?:[._~-].*)?",
    re.IGNORECASE,
)
# Checksums, copies and other forms of a file, which stay beside it or in its place.
_COMPANION = re.compile(
    r"\._.*|.*\.(?:md5|sha\d*|crc|sig|asc|gpg|pgp|bak|old|orig|done|ok|json|bz2|xz|zst|parquet)",
    re.IGNORECASE,
)
_ADOBE_NAME = re.compile(
    r"(?P<head>[^.].*)_(?P<year>(?:19|20)\d\d)-?(?P<month>\d\d)-?(?P<day>\d\d)"
    r"(?:-(?P<hour>\d\d)(?P<minute>\d\d)\d\d)?(?P<lookup>[-_]lookup_data)?"
    r"(?P<ending>\.(?:fin|tgz|tar\.gz|gz|zip|(?:tsv|csv|txt)(?:\.(?:tar\.gz|gz|zip))?))",
    re.IGNORECASE | re.ASCII,
)
_PART = re.compile(r"(\d{2,6})-(.+)", re.ASCII)
_PACKINGS: dict[str, Packing] = {
    ".tar.gz": "tar.gz",
    ".tgz": "tar.gz",
    ".gz": "gzip",
    ".zip": "zip",
}


class BadNameError(ValueError):
    """A file belongs to the feed, but its name gives no period. The text is whole sentences."""


@dataclass(frozen=True, slots=True)
class FileName:
    role: Role
    period: Period
    packing: Packing
    suite: str | None = None
    part: int | None = None
    is_uploading: bool = False

    @property
    def frequency(self) -> Frequency:
        return self.period.frequency

    @property
    def is_marker(self) -> bool:
        return self.role in ("manifest", "fin")

    @property
    def shape(self) -> str:
        return f"{'single' if self.part is None else 'multi-part'} {self.packing}"

    def in_quarters(self) -> Self:
        """Reads the name as a 15-minute feed means it: an hour's name is its first quarter's."""
        first_quarter = replace(self.period, minute=0)
        return replace(self, period=first_quarter) if self.frequency == "hourly" else self


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def beside(path: str, name: str) -> str:
    return path.removesuffix(base_name(path)) + name


def without_temporary_mark(path: str) -> str:
    return _TEMPORARY.sub("", path)


def finished_name(path: str) -> str:
    """Gives the name that a file will have when its upload ends, if it is an upload.

    Uploaders differ, so any text around a data file's name is taken for a temporary name.
    """
    name = without_temporary_mark(base_name(path))
    if name != base_name(path) and "." not in name and _PART.fullmatch(name):
        name += ".tsv.gz"  # the temporary ending has taken the place of the part's own
    wrapped = None if _COMPANION.fullmatch(name) else _WRAPPED.fullmatch(name)
    return beside(path, wrapped["name"] if wrapped else name)


def packing_of(name: str) -> Packing:
    name = name.lower()
    return next((kind for ending, kind in _PACKINGS.items() if name.endswith(ending)), "plain")


def split_part(name: str) -> tuple[int | None, str]:
    """Splits a name into its part number and the rest: `01-shop` is part 1 of `shop`."""
    match = _PART.fullmatch(name)
    return (int(match[1]), match[2]) if match else (None, name)


def period_from(year: str, month: str, day: str, hour: str | None, minute: str | None) -> Period:
    """Builds the period that a name's digits give.

    A name at minute 00 gives the whole hour, though in a 15-minute feed it means the first quarter.
    """
    try:
        named = date(int(year if len(year) == 4 else f"20{year}"), int(month), int(day))
    except ValueError:
        raise BadNameError(f"It is named for {year}-{month}-{day}, which is not a date.") from None
    if hour is not None and int(hour) > 23:
        raise BadNameError(f"It is named for hour {hour}, but hours run from 00 to 23.")
    if hour is None:
        return Period(named)
    if int(minute or 0) not in QUARTERS:
        raise BadNameError(
            f"It is named for minute {minute}, but periods start at 00, 15, 30 or 45."
        )
    return Period(named, int(hour), int(minute or 0) or None)


def is_adobes(name: str) -> bool:
    return _ADOBE_NAME.fullmatch(name) is not None


def parse_name(name: str, suite: str | None = None) -> FileName | None:
    """Parses one of Adobe's file names.

    It returns None for any other name and, if `suite` is given, for another suite's file.
    """
    finished = finished_name(name)
    match = _ADOBE_NAME.fullmatch(finished)
    if match is None:
        return None
    part, named_suite = split_part(match["head"])
    if suite is not None and match["head"].lower() == suite.lower():
        part, named_suite = None, match["head"]  # a suite's own id may look like a part's
    if suite is not None and named_suite.lower() != suite.lower():
        return None
    return FileName(
        role=_role(match["ending"].lower(), part, bool(match["lookup"])),
        period=period_from(*match.group("year", "month", "day", "hour", "minute")),
        packing=packing_of(finished),
        suite=named_suite,
        part=part,
        is_uploading=finished != name,
    )


def _role(ending: str, part: int | None, is_lookup: bool) -> Role:
    if is_lookup:
        return "lookup"
    if ending == ".fin":
        return "fin"
    return "manifest" if ending == ".txt" and part is None else "data"
