"""Parses a feed's header, and gives its columns the names that they take in tb_raw."""

from dataclasses import dataclass

from watcherd_jobs.lake.files import HIT_DATE, PERIOD
from watcherd_jobs.loader.files.damage import DamageError

HEADER_FILE = "column_headers.tsv"
MAX_COLUMNS = 10_000  # Adobe offers about 1,200

_OURS = (PERIOD, HIT_DATE)
_IN_ANY_FEED = {
    "date_time",
    "hit_time_gmt",
    "post_cust_hit_time_gmt",
    "hitid_high",
    "post_visid_high",
    "visit_num",
    "post_pagename",
    "post_event_list",
}


@dataclass(frozen=True)
class Header:
    columns: tuple[str, ...]
    ends_in_tab: bool


def parse_header(content: bytes) -> Header:
    lines = [line for line in _text(content).split("\n") if line.strip()]
    if len(lines) != 1:
        raise DamageError(f"has a {HEADER_FILE} of {len(lines)} rows, where one is expected")
    names = _names(lines[0])
    if len(names) > MAX_COLUMNS:
        raise DamageError(f"has a header of over {MAX_COLUMNS:,} columns")
    return Header(_distinct(names), ends_in_tab=lines[0].rstrip("\r").endswith("\t"))


def as_header(first_line: bytes, known: Header | None) -> Header | None:
    """Returns the header in an exported file's first line, or None if that line is a hit."""
    names = _names(_text(first_line))
    is_known = known is not None and _distinct(names) == known.columns
    are_words = all(name[:1].isalpha() for name in names)
    if is_known or (are_words and not _IN_ANY_FEED.isdisjoint(names)):
        return parse_header(first_line)
    return None


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "backslashreplace")


def _names(line: str) -> list[str]:
    """Splits a header line into lower-case names, as Adobe writes them.

    Delta and SQL do not tell names apart by case.
    """
    return [name.strip().strip('"').lower() for name in line.rstrip().split("\t")]


def _distinct(names: list[str]) -> tuple[str, ...]:
    """Makes the names unique.

    A name that is taken, by an earlier column or by one of ours, gets `_2`, `_3` and so on.
    """
    sent, taken = set(names), set(_OURS)
    columns = []
    for position, name in enumerate(names, 1):
        base = column = name or f"column_{position}"
        number = 1
        while column in taken or (column != name and column in sent):
            number += 1
            column = f"{base}_{number}"
        taken.add(column)
        columns.append(column)
    return tuple(columns)
