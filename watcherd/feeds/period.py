"""Defines a period: the hour or day that a delivery is named for."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

Frequency = Literal["hourly", "daily"]


@dataclass(frozen=True, order=True)
class Period:
    """Names an hour or a day on the report suite's wall clock. A daily period has no hour."""

    day: date
    hour: int | None = None

    @property
    def key(self) -> str:
        """Gives `2026-03-01` or `2026-03-01T13`, which sorts by time and is safe in a path."""
        return self.day.isoformat() + ("" if self.hour is None else f"T{self.hour:02}")

    @classmethod
    def from_key(cls, key: str) -> Self:
        day, _, hour = key.partition("T")
        return cls(date.fromisoformat(day), int(hour) if hour else None)

    def __str__(self) -> str:
        return self.day.isoformat() + ("" if self.hour is None else f" {self.hour:02}:00")
