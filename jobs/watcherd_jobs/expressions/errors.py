"""Faults in users' expressions, and the words that say where they are."""

from collections.abc import Iterator
from contextlib import contextmanager

from watcherd_jobs.errors import JobError

_LONGEST_QUOTE = 200


class ExpressionError(Exception):
    """The cause alone. `blaming` adds the process and the entry."""


@contextmanager
def blaming(where: str) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        raise JobError(f"{where}: {error}") from None
    except RecursionError:
        raise JobError(f"{where}: it is nested too deeply. Split it into entries.") from None


def shortened(text: str, most: int = _LONGEST_QUOTE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}..."
