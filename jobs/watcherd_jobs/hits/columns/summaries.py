"""Summarises hits in a form that merges in any order, so no task needs all a visitor's hits.

A summary is a row with a place in hit order, and a column for each measure. Arrow's own first and
last are slow on text, so the rows that hold those are found by their numbers alone.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.dictionaries import codes_of, decoded
from watcherd_jobs.hits.values import (
    COUNT,
    Numbers,
    first_of_each,
    numbers,
    spread,
    whole,
)

# Hit order. Adobe numbers the hits of a visit, whose clocks may disagree or tie.
ORDER_COLUMNS = ("visit_start_time", "visit_number", "visit_page_number", "hit_time", "hit_id")
HITS = "hits"

Merge = Literal["sum", "min", "max", "first", "last"]  # the last two skip nulls

_GROUP = "_group"
_ENDS = ("first", "last")


@dataclass(frozen=True)
class Measure:
    kind: Merge
    column: str

    @classmethod
    def named(cls, name: str) -> "Measure":
        kind, column = name.split()
        return cls(cast(Merge, kind), column)

    @property
    def name(self) -> str:
        return f"{self.kind} {self.column}"


def hit_order(hits: pa.Table) -> dict[str, pa.Array]:
    """Returns the hits' ORDER_COLUMNS, with zero or empty text in place of null."""
    *counts, hit_id = ORDER_COLUMNS
    order = {name: whole(hits[name].cast(COUNT).fill_null(0)) for name in counts}
    return order | {hit_id: whole(hits[hit_id]).fill_null("")}


def summarise(hits: pa.Table, keys: Sequence[str], measures: Collection[Measure]) -> pa.Table:
    """Turns each hit into a summary of that one hit."""
    columns = {key: hits[key] for key in keys} | {HITS: np.ones(len(hits), np.int64)}
    return pa.table(columns | hit_order(hits) | {m.name: hits[m.column] for m in measures})


def condense(
    summaries: pa.Table, key: str, measures: Collection[Measure], counting: Collection[str] = ()
) -> pa.Table:
    """Shrinks summaries, keeping only the rows that hold a first or last value.

    Each key's earliest row is kept too, and takes the key's totals. For each column of `counting`,
    one row is kept for each of the key's distinct values.
    """
    runs = _Runs(summaries, key, measures)
    is_kept = np.zeros(len(summaries), bool)
    is_kept[runs.earliest] = True
    for measure in runs.ends:
        is_kept[numbers(runs.holders(measure).drop_null())] = True
    for name in counting:
        is_kept[runs.distinct(name)] = True
    ends = [measure.name for measure in runs.ends]
    kept = summaries.select([key, *counting, *ORDER_COLUMNS, *ends]).filter(is_kept)
    earliest = np.cumsum(is_kept)[runs.earliest] - 1
    for name, values in runs.totals().items():
        kept = kept.append_column(name, spread(values, earliest, len(kept)))
    return kept


def merge(
    summaries: pa.Table, key: str, measures: Collection[Measure], counting: Collection[str] = ()
) -> pa.Table:
    """Merges summaries into one row for each key, in the order of the keys.

    Each column of `counting` becomes the number of its distinct values.
    """
    runs = _Runs(summaries, key, measures)
    keys = decoded(runs.column(key).take(runs.earliest))
    order = pc.sort_indices(keys)
    columns = {name: values.take(order) for name, values in ({key: keys} | runs.totals()).items()}
    for name in counting:
        counts = np.bincount(runs.groups[runs.distinct(name)], minlength=len(keys))
        columns[name] = pa.array(counts).take(order)
    for measure in runs.ends:
        rows = runs.holders(measure).take(order)
        columns[measure.name] = decoded(runs.column(measure.name).take(rows))
    return pa.table(columns)


class _Runs:
    """Orders summaries so that each key's rows form a run, which is in hit order."""

    def __init__(self, summaries: pa.Table, key: str, measures: Collection[Measure]) -> None:
        self.ends = [measure for measure in measures if measure.kind in _ENDS]
        self.column = cache(lambda name: whole(summaries[name]))
        self._sums = {HITS: "sum"} | {m.name: m.kind for m in measures if m.kind not in _ENDS}
        codes = codes_of(self.column(key))
        self._order = self._sorted(codes)
        is_start = np.diff(codes[self._order], prepend=-1) != 0
        self._starts = np.flatnonzero(is_start)
        self.earliest = self._order[self._starts]  # each run's first row
        self.groups = np.empty(len(codes), np.int32)  # each row's run
        self.groups[self._order] = np.cumsum(is_start) - 1

    def holders(self, measure: Measure) -> pa.Array:
        """Gives each run's first or last row that has a value of the measure, or else null."""
        values, starts = self.column(measure.name), self._starts
        if values.null_count == len(values):
            return pa.nulls(len(starts), pa.int64())
        edges, rows = np.append(starts, len(values)), self._order
        if values.null_count:
            has_value = numbers(values.is_valid())[rows]
            edges, rows = np.append(0, np.cumsum(has_value))[edges], rows[has_value]
        places = edges[:-1] if measure.kind == "first" else edges[1:] - 1
        return pa.array(rows.take(places, mode="clip"), mask=edges[:-1] == edges[1:])

    def distinct(self, name: str) -> Numbers:
        """Gives a row for each value that a run has in a column. Null is no value."""
        values = self.column(name)
        rows = self._order[numbers(values.is_valid())[self._order]]
        return rows[first_of_each(self.groups[rows], codes_of(values)[rows])]

    def totals(self) -> dict[str, pa.Array]:
        """Gives each run's sums, least values and greatest values."""
        rows = pa.table({_GROUP: self.groups} | {name: self.column(name) for name in self._sums})
        merged = rows.group_by(_GROUP, use_threads=False).aggregate(list(self._sums.items()))
        order = pc.inverse_permutation(whole(merged[_GROUP]))
        return {name: whole(merged[f"{name}_{f}"]).take(order) for name, f in self._sums.items()}

    def _sorted(self, codes: Numbers) -> Numbers:
        """Sorts the rows by key and hit order. Text is slow to compare, so it only settles ties."""
        *counts, hit_id = ORDER_COLUMNS
        keys = {_GROUP: codes} | {name: numbers(self.column(name)) for name in counts}
        order = _sort_order(keys)
        pairs = np.arange(len(order) - 1)
        for values in reversed(keys.values()):
            pairs = pairs[values[order[pairs]] == values[order[pairs + 1]]]
        if len(pairs):
            tied = np.union1d(pairs, pairs + 1)
            rows = order[tied]
            keys = {name: values[rows] for name, values in keys.items()}
            # The values come last, so that the order of files never shows.
            for name in (hit_id, *(measure.name for measure in self.ends)):
                keys[name] = decoded(self.column(name).take(rows))
            order[tied] = rows[_sort_order(keys)]
        return order


def _sort_order(keys: Mapping[str, Numbers | pa.Array]) -> Numbers:
    order = pc.sort_indices(pa.record_batch(keys), [(name, "ascending") for name in keys])
    return numbers(order).astype(np.int64)
