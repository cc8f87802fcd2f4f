"""Defines what can be wrong with one file of a delivery."""

from dataclasses import dataclass
from typing import Literal

FaultKind = Literal["damaged", "gone", "replaced", "retryable"]


class DamageError(Exception):
    """Reports that a file's content cannot be read.

    The message is worded to follow the file's name: `has a row of over 8 MiB`.
    """


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    cause: str  # a sentence that names the file


class FaultError(Exception):
    """Carries a `Fault` out of the code that reads a file.

    It is not an OSError, so that gzip, tar and zip pass it on and do not take it for bad content.
    """

    def __init__(self, kind: FaultKind, cause: str) -> None:
        super().__init__(kind, cause)
        self.fault = Fault(kind, cause)
