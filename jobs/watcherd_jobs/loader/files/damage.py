"""What can be wrong with one file of a delivery."""

from dataclasses import dataclass
from typing import Literal

FaultKind = Literal["damaged", "gone", "replaced", "retryable"]


class DamageError(Exception):
    """Its text follows the file's name: `has a row of over 8 MiB`."""


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    cause: str  # a sentence that names the file


class FaultError(Exception):
    """No OSError, so that gzip, tar and zip pass it on and do not take it for bad content."""

    def __init__(self, kind: FaultKind, cause: str) -> None:
        super().__init__(kind, cause)
        self.fault = Fault(kind, cause)
