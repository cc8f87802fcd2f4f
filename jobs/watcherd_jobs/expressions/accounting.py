"""Reads the bookkeeping that comes back from Spark beside each row's values.

Values and counts travel together, so that one pass over the rows gives both.
"""

from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import reduce
from heapq import nsmallest
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.text.wording import listed
from watcherd_jobs.errors import QuotingJobError
from watcherd_jobs.expressions.errors import EntrySpec, blaming

BOOKKEEPING = "_note_"
_KEYS_SHOWN = 10


@dataclass(frozen=True)
class Entry:
    """A join, mapping entry or filter of the config, and the columns that report on it."""

    number: int
    where: str  # starts each message about it
    counted_as: str
    spec: EntrySpec = field(compare=False)

    def blamed(self) -> AbstractContextManager[None]:
        """Reports any ExpressionError in the block as a fault of this entry."""
        return blaming(self.where, self.spec)

    @property
    def notes(self) -> str:
        """How the name of each of its bookkeeping columns starts."""
        return f"{BOOKKEEPING}{self.number}_"

    @property
    def keeps(self) -> str:
        return f"{self.notes}keeps"

    @property
    def repeated_key(self) -> str:
        return f"{self.notes}repeated"

    @property
    def failed_in_dataset(self) -> str:
        return f"{self.notes}dataset"

    def failed(self, column: str = "") -> str:
        return f"{self.notes}failed_{column}"


@dataclass(frozen=True)
class Tally:
    """Counts what users' expressions did to some rows: removals, failed casts and repeated keys."""

    filtered: dict[str, int] = field(default_factory=dict)  # by reason
    failed_in_rows: dict[str, int] = field(default_factory=dict)
    failed_in_datasets: dict[str, int] = field(default_factory=dict)  # the same in every task
    repeated: dict[str, list[str]] = field(default_factory=dict)  # by join: its first few keys

    @property
    def failed_casts(self) -> dict[str, int]:
        return _sum(self.failed_in_rows, self.failed_in_datasets)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            _sum(self.filtered, other.filtered),
            _sum(self.failed_in_rows, other.failed_in_rows),
            self.failed_in_datasets | other.failed_in_datasets,
            {
                join: _first_keys(self.repeated.get(join, []) + other.repeated.get(join, []))
                for join in self.repeated | other.repeated
            },
        )

    def raise_if_multiplied(self) -> None:
        for where, keys in self.repeated.items():
            shown = listed([repr(key[:80]) for key in keys[:_KEYS_SHOWN]], _KEYS_SHOWN)
            shown += " and more" if len(keys) > _KEYS_SHOWN else ""
            raise QuotingJobError(_multiplies(where, shown), _multiplies(where, "a key"))


def _multiplies(where: str, keys: str) -> str:
    return (
        f"{where}: it would multiply rows, because the dataset has several matches for {keys}."
        " Remove the repeats from the dataset, or set may_multiply: true if each match should give"
        " a row."
    )


class Failures(NamedTuple):
    """Holds the number of failed casts, and the rows that they are in."""

    casts: int  # a group of hits may have several
    rows: pa.Table


@dataclass(frozen=True)
class RowFilter:
    """Applies the verdicts of joins and filters, which Spark returns as bookkeeping columns."""

    entries: tuple[Entry, ...]

    def split(self, results: pa.Table) -> tuple[pa.Table, Tally]:
        """Returns the rows that stay, without bookkeeping columns, and the counts.

        A removed row is counted under the first entry that removes it.
        """
        tally = Tally()
        notes = [name for name in results.column_names if name.startswith(BOOKKEEPING)]
        for entry in self.entries:
            own = [name for name in notes if name.startswith(entry.failed())]
            if failed := sum(pc.sum(results[name]).as_py() or 0 for name in own):
                tally += Tally(failed_in_rows={entry.counted_as: failed})
            if entry.failed_in_dataset in notes and results.num_rows:
                in_dataset = results[entry.failed_in_dataset][0].as_py()
                tally += Tally(failed_in_datasets={entry.counted_as: in_dataset})
            if entry.repeated_key in notes:
                keys = pc.unique(results[entry.repeated_key].drop_null()).to_pylist()
                tally += Tally(repeated={entry.where: keys} if keys else {})
        for entry in self.entries:
            if entry.keeps in notes:
                before, results = results.num_rows, results.filter(results[entry.keeps])
                tally += Tally(filtered={entry.counted_as: before - results.num_rows})
        return results.drop_columns(notes), tally

    def failures(self, results: pa.Table, counted_as: str | None = None) -> Failures:
        """Finds the failed casts that are counted under a name, or else all of them."""
        own = tuple(e.failed() for e in self.entries if counted_as in (None, e.counted_as))
        notes = (name for name in results.column_names if name.startswith(own))
        counts = [results[name].cast(pa.int64()).fill_null(0) for name in notes]
        by_row = reduce(pc.add, counts, pa.repeat(0, results.num_rows))
        return Failures(pc.sum(by_row).as_py() or 0, results.filter(pc.greater(by_row, 0)))

    def with_group_verdicts(self, results: pa.Table, wholes: pa.Table, key: str) -> pa.Table:
        """Gives each row the verdicts on the group of its key, such as a visit that spans midnight.

        `wholes` has the groups' results. A join that multiplies can give a group several rows. A
        filter that keeps only some of them is choosing among the matches, so there the row's own
        verdict stands.
        """
        if not wholes.num_rows:
            return results
        for name in (entry.keeps for entry in self.entries if entry.keeps in wholes.column_names):
            keeps = wholes[name].fill_null(False)
            passed = pc.is_in(results[key], wholes[key].filter(keeps))
            failed = pc.is_in(results[key], wholes[key].filter(pc.invert(keeps)))
            verdicts = pc.if_else(pc.equal(passed, failed), results[name], passed)
            results = results.set_column(results.schema.get_field_index(name), name, verdicts)
        return results


def _sum(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    total = Counter(first)
    total.update(second)
    return dict(total)


def _first_keys(keys: list[str]) -> list[str]:
    return nsmallest(_KEYS_SHOWN + 1, set(keys))
