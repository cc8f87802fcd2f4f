"""Builds the phrases that messages in both planes share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from itertools import groupby
from typing import TypeVar

T = TypeVar("T")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Suggests the closest known name, in a sentence with a leading space, or returns ""."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Sequence[object], most: int = 8) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def said_of(by_name: Mapping[str, Sequence[str]]) -> list[str]:
    """Merges sentences about several things. One that is not about all starts with their names."""
    names: dict[str, dict[str, None]] = {}
    for name, sentences in by_name.items():
        for sentence in sentences:
            names.setdefault(sentence, {})[name] = None
    return [
        sentence if len(own) == len(by_name) else f"{listed(list(own))}: {sentence}"
        for sentence, own in names.items()
    ]


def stretches(items: Iterable[T], number: Callable[[T], int]) -> list[list[T]]:
    """Splits sorted items into stretches whose numbers follow each other without a gap."""
    groups = groupby(enumerate(items), lambda pair: number(pair[1]) - pair[0])
    return [[item for _, item in group] for _, group in groups]
