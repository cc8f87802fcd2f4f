"""Summarises hits in a form that merges in any order, so no task needs all a visitor's hits.

A summary is a row with a place in hit order, and a column for each measure. Arrow's own first and
last are slow on text, so it is asked for the least or greatest place that has a value.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.hits.values import COUNT, Numbers, numbers, spread, whole

# Hit order. Adobe numbers the hits of a visit, whose clocks may disagree or tie.
ORDER_COLUMNS = ("visit_start_time", "visit_number", "visit_page_number", "hit_time", "hit_id")
HITS = "hits"

Merge = Literal["sum", "min", "max", "first", "last"]  # the last two skip nulls

_PLACE = "_place"
_ENDS = {"first": "min", "last": "max"}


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


def condense(summaries: pa.Table, keys: Sequence[str], measures: Collection[Measure]) -> pa.Table:
    """Shrinks summaries before a shuffle, keeping only rows that hold a first or last value.

    Each key's earliest row is kept too, and takes the key's totals.
    """
    order, merged = _by_key(summaries, keys, measures, {_PLACE: "min"})
    ends = [measure.name for measure in measures if measure.kind in _ENDS]
    is_kept = np.zeros(len(summaries), bool)
    for name in (_PLACE, *ends):
        is_kept[order[numbers(merged[name].drop_null())]] = True
    kept = summaries.select([*keys, *ORDER_COLUMNS, *ends]).filter(is_kept)
    earliest = np.cumsum(is_kept)[order[numbers(merged[_PLACE])]] - 1
    for name in merged.drop_columns([*keys, _PLACE, *ends]).column_names:
        kept = kept.append_column(name, spread(merged[name], earliest, len(kept)))
    return kept


def merge(
    summaries: pa.Table, key: str, measures: Collection[Measure], counting: Collection[str] = ()
) -> pa.Table:
    """Merges summaries into one row for each key.

    Each column of `counting` becomes the number of its distinct values.
    """
    order, merged = _by_key(summaries, [key], measures, dict.fromkeys(counting, "count_distinct"))
    rows = pa.array(order)
    columns = dict(zip(merged.column_names, merged.columns, strict=True))
    for name in (measure.name for measure in measures if measure.kind in _ENDS):
        columns[name] = summaries[name].take(rows.take(merged[name]))
    return pa.table(columns)


def _by_key(
    summaries: pa.Table, keys: Sequence[str], measures: Collection[Measure], more: dict[str, str]
) -> tuple[Numbers, pa.Table]:
    """Returns the rows' indices in hit order, and each key's merged measures.

    A first or last measure holds its value's place in that order, not the value.
    """
    ends = [measure.name for measure in measures if measure.kind in _ENDS]
    # Values settle ties, so that the order of files never shows.
    sort_keys = [(name, "ascending") for name in (*ORDER_COLUMNS, *ends)]
    order = numbers(pc.sort_indices(summaries, sort_keys))
    places = pc.inverse_permutation(pa.array(order.astype(np.int32)))
    columns = dict(zip(summaries.column_names, summaries.columns, strict=True))
    columns |= {name: pc.if_else(columns[name].is_valid(), places, None) for name in ends}
    merges = {HITS: "sum"} | {m.name: _ENDS.get(m.kind, m.kind) for m in measures} | more
    groups = pa.table(columns | {_PLACE: places}).group_by(list(keys), use_threads=False)
    merged = groups.aggregate(list(merges.items()))
    names = {f"{name}_{function}": name for name, function in merges.items()}
    return order, merged.rename_columns(names)
