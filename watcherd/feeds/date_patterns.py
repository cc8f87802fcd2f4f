"""Turns date patterns in Java's letters, such as `yyyy-MM-dd`, into regular expressions."""

import re
from dataclasses import dataclass
from functools import cache

_FIELDS = {
    "yyyy": r"(?P<year>(?:19|20)\d\d)",
    "yy": r"(?P<year>\d\d)",
    "MM": r"(?P<month>\d\d)",
    "dd": r"(?P<day>\d\d)",
    "HH": r"(?P<hour>\d\d)",
    "mm": r"(?P<minute>\d\d)",
    "ss": r"(?P<second>\d\d)",
}
_SAME_IN_A_NAME = {"YYYY": "yyyy", "uuuu": "yyyy", "YY": "yy", "DD": "dd"}
_TOKEN = re.compile(r"'(?P<quoted>[^']*)'|(?P<letters>([A-SU-Za-z])\3*)|.")


@dataclass(frozen=True)
class DatePattern:
    text: str
    regex: re.Pattern[str]
    width: int  # how many characters a matching date has


@cache
def date_pattern(text: str) -> DatePattern:
    """Compiles a date pattern. A bad one raises ValueError, with a text for users."""
    pieces, width = [], 0
    for token in _TOKEN.finditer(text):
        literal = token[0] if token["quoted"] is None else token["quoted"]
        pieces.append(_field(literal, text) if token["letters"] else re.escape(literal))
        width += len(literal)
    regex = "".join(pieces)
    fields = re.findall(r"\?P<(\w+)>", regex)
    if len(set(fields)) < len(fields) or not {"year", "month", "day"} <= set(fields):
        raise ValueError(
            f"'{text}' must hold yyyy, MM and dd once each, as yyyy-MM-dd does. "
            "MM is the month, and mm the minute."
        )
    return DatePattern(text, re.compile(regex, re.ASCII), width)


def _field(letters: str, text: str) -> str:
    try:
        return _FIELDS[_SAME_IN_A_NAME.get(letters, letters)]
    except KeyError:
        raise ValueError(
            f"'{letters}' in '{text}' is not one of {', '.join(_FIELDS)}. "
            "Put other letters in single quotes."
        ) from None
