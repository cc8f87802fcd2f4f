"""Defines what the audit knows of a date besides its counts, and the source of a date's hits."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Protocol

from watcherd_jobs.audit.tally import FILTER_GROUPS, IN_TABLE, Tally


@dataclass
class Evidence:
    absent_hours: set[int] = field(default_factory=set)  # whose delivery is not loaded
    # Of those hours, the ones that lack only some quarters, with the minutes at which these start.
    absent_quarters: dict[int, list[int]] = field(default_factory=dict)
    rejects: Counter[int] = field(default_factory=Counter)  # by hour
    # By hour and metric: the column that it cannot be counted without.
    lacking: dict[int, dict[str, str]] = field(default_factory=dict)
    filters: tuple[str, ...] = ()  # the user's, and inner joins
    app: str = ""  # whose table it is
    turned_off: frozenset[str] = frozenset()  # its default filters that remove nothing
    notes: list[str] = field(default_factory=list)

    @property
    def in_table(self) -> int:
        """Returns the groups that the audited table counts, as a bit mask."""
        kept = (int(group) for name, group in FILTER_GROUPS.items() if name in self.turned_off)
        return int(IN_TABLE) | sum(kept)


class DaySource(Protocol):
    """Supplies one date's hits. It is small when pickled, so a task can carry it."""

    @property
    def size(self) -> int: ...

    def count(self, tally: Tally) -> Evidence:
        """Adds the hits that the audited table has."""

    def investigate(self, tally: Tally, evidence: Evidence) -> None:
        """Adds what might explain a difference. It reads more, so it runs only if there is one."""
