"""Defines a period: the day, hour or quarter of an hour that a delivery is named for."""

from dataclasses import dataclass
from datetime import date, datetime, time
from functools import total_ordering
from typing import Literal, Self

Frequency = Literal["hourly", "daily", "15m"]

QUARTERS = (0, 15, 30, 45)
PERIOD_NOUNS: dict[Frequency, str] = {"daily": "day", "hourly": "hour", "15m": "quarter-hour"}


@total_ordering
@dataclass(frozen=True)
class Period:
    """Names a day, an hour or a quarter of an hour on the report suite's wall clock.

    Periods sort by their start, and a longer one comes before those that it contains.
    """

    day: date
    hour: int | None = None  # None for a whole day
    minute: int | None = None  # None for a whole hour

    @classmethod
    def containing(cls, clock: datetime, frequency: Frequency) -> Self:
        """Gives the period of that frequency in which a wall-clock time lies."""
        hour = None if frequency == "daily" else clock.hour
        return cls(clock.date(), hour, clock.minute // 15 * 15 if frequency == "15m" else None)

    @classmethod
    def from_key(cls, key: str) -> Self:
        day, _, clock = key.partition("T")
        return cls(date.fromisoformat(day), *(map(int, clock.split("-")) if clock else ()))

    @property
    def key(self) -> str:
        """Gives `2026-03-01`, `2026-03-01T13` or `2026-03-01T13-15`.

        Keys sort as periods do, and are safe in a path.
        """
        hour = "" if self.hour is None else f"T{self.hour:02}"
        return self.day.isoformat() + hour + ("" if self.minute is None else f"-{self.minute:02}")

    @property
    def frequency(self) -> Frequency:
        return "daily" if self.hour is None else "hourly" if self.minute is None else "15m"

    @property
    def start(self) -> datetime:
        """Gives the start on the wall clock, with no zone."""
        return datetime.combine(self.day, time(self.hour or 0, self.minute or 0))

    @property
    def whole_hour(self) -> "Period":
        """Gives the hour that a quarter is part of. An hour or a day gives itself."""
        return Period(self.day, self.hour)

    @property
    def time_text(self) -> str:
        return f"{self.hour or 0:02}:{self.minute or 0:02}"

    def overlaps(self, other: "Period") -> bool:
        """Says whether the two share any time, which means that one contains the other."""
        return (
            self.day == other.day
            and (self.hour == other.hour or None in (self.hour, other.hour))
            and (self.minute == other.minute or None in (self.minute, other.minute))
        )

    def __lt__(self, other: "Period") -> bool:
        return self.day < other.day if self.day != other.day else self.key < other.key

    def __str__(self) -> str:
        return self.day.isoformat() + ("" if self.hour is None else f" {self.time_text}")
