"""Faults in users' expressions, and the words that say where they are."""

from collections.abc import Iterator
from contextlib import contextmanager

from watcherd.contract.enrich import FilterSpec, JoinSpec, MappingSpec
from watcherd_jobs.errors import JobError

EntrySpec = JoinSpec | MappingSpec | FilterSpec

_LONGEST_QUOTE = 200


class ExpressionError(Exception):
    """Says what is wrong with an expression, but not where it is. `blaming` adds that."""


class EntryError(JobError):
    """A fault in one join, mapping entry or filter. `entry` is None if only its text was given."""

    def __init__(self, where: str, cause: str, entry: EntrySpec | None = None) -> None:
        super().__init__(f"{where}: {cause}")
        self.where, self.cause, self.entry = where, cause, entry


@contextmanager
def blaming(where: str, entry: EntrySpec | None = None) -> Iterator[None]:
    """Turns an ExpressionError into an EntryError, whose message starts with `where`."""
    try:
        yield
    except ExpressionError as error:
        raise EntryError(where, str(error), entry) from None
    except RecursionError:
        raise EntryError(where, "it is nested too deeply. Split it into entries.", entry) from None


def shortened(text: str, most: int = _LONGEST_QUOTE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}..."
