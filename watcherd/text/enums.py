"""Holds the base class of the enums that are stored and shown as their text."""

from enum import StrEnum


class TextEnum(StrEnum):
    """Prints as its text does, even through `repr`, which logs and containers use."""

    def __repr__(self) -> str:
        return repr(self.value)
