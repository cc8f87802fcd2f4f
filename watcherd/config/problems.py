"""Describes a fault in the config: the keys that lead to it, and what is wrong."""

from collections.abc import Iterator, Mapping

from watcherd.text.wording import did_you_mean, listed

Where = tuple[str | int, ...]
Fault = tuple[Where, str]


class FaultsError(Exception):
    """Carries faults to the code that knows how to show where they are."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__(faults)
        self.faults = faults


def no_such(kind: str, name: str, known: Mapping[str, object]) -> str:
    choices = f" The config has: {listed(list(known))}." if known else " The config has none."
    return f"There is no {kind} '{name}'.{did_you_mean(name, known) or choices}"


def missing_name(
    where: Where, name: str | None, known: Mapping[str, object], kind: str | None = None
) -> Iterator[Fault]:
    """Yields a fault if `name` is not among the known.

    `kind` defaults to the last key of `where`.
    """
    if name is not None and name not in known:
        yield where, no_such(kind or str(where[-1]), name, known)
