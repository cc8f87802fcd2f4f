"""Defines the refusals of a definition. Each says which settings are at fault."""

from collections.abc import Iterable
from dataclasses import dataclass

from watcherd.config.problems import Where
from watcherd.errors import ForbiddenError, UsageError, WatcherdError

MAX_FAULTS = 100


@dataclass(frozen=True)
class SettingFault:
    path: Where  # in the definition; empty if the fault is in all of it, or elsewhere
    message: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.message}" if self.path else self.message


class RefusedEditError(WatcherdError):
    """A definition was not saved. `diff` has the change, if it may be applied by hand."""

    def __init__(self, faults: Iterable[SettingFault], diff: str | None = None) -> None:
        self.faults, self.diff = list(dict.fromkeys(faults))[:MAX_FAULTS], diff
        super().__init__("\n".join(map(str, self.faults)))


class WrongDefinitionError(RefusedEditError, UsageError):
    """The definition is not valid."""


class ForbiddenEditError(RefusedEditError, ForbiddenError):
    """The console may not make this change."""
