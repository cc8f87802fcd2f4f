"""Sends each distinct input of users' expressions through Spark once, and spreads the results.

Spark takes microseconds for each function and row, and most of a feed's values repeat. So a task
gathers its parts' narrow rows into a *bundle*, which holds the distinct rows of each strand of
expressions, side by side. It ends with one extra row for each part, a *passenger*, which says for
each of the part's rows and each strand which row of the bundle has its result.
"""

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.dictionaries import decoded
from watcherd_jobs.expressions import PASSENGER, Strand
from watcherd_jobs.expressions.accounting import BOOKKEEPING
from watcherd_jobs.hits.values import TEXT, Numbers, numbers, whole
from watcherd_jobs.spark.shuffle import packed, unpacked

PART = "_part"  # of a bundle, the number of its first part
ROW = "_row"
BUNDLE_IDS = pa.schema({PART: pa.int32(), ROW: pa.int64(), PASSENGER: pa.binary()})

_BUNDLE_BYTES = 80_000_000  # of narrow rows, which a task holds about three times over


def bundled(parts: Iterable[tuple[int, pa.Table]], strands: Sequence[Strand]) -> Iterator[pa.Table]:
    """Gathers numbered parts' narrow rows into bundles. A part with no rows is left out."""
    held: dict[int, pa.Table] = {}
    size = 0
    for number, rows in parts:
        if rows.num_rows:
            held[number] = pa.table(list(map(decoded, rows.columns)), rows.column_names)
            size += held[number].nbytes
        if size >= _BUNDLE_BYTES:
            yield _bundle(held, strands)
            held, size = {}, 0
    if held:
        yield _bundle(held, strands)


def unbundled(results: pa.Table, strands: Sequence[Strand]) -> Iterator[tuple[int, pa.Table]]:
    """Yields the number of each part of a bundle, and the results for every row of that part.

    Mapped text is encoded, so that it is never copied or hashed row by row.
    """
    order = np.argsort(numbers(results[ROW]), kind="stable")
    matches = np.bincount(numbers(results[ROW]))  # more than one where a join multiplies
    firsts = np.cumsum(matches) - matches
    columns = {}
    for name in results.drop_columns(BUNDLE_IDS.names).column_names:
        is_text = results[name].type == TEXT and not name.startswith(BOOKKEEPING)
        columns[name] = (
            whole(results[name]).dictionary_encode() if is_text else whole(results[name])
        )
    names = [[name for name in columns if strand.gives(name)] for strand in strands]
    for passenger in results[PASSENGER].drop_null():
        number, content = pickle.loads(passenger.as_py())
        places = list(map(numbers, unpacked(content).columns))
        # If a join may multiply, there is one strand. If it may not, and does, the step fails.
        counts = matches[places[0]] if len(strands) == 1 else np.ones(len(places[0]), np.int64)
        rows = np.repeat(np.arange(len(counts)), counts)
        match = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        part = {ROW: pa.array(rows)}
        for own, given in zip(places, names, strict=True):
            at = pa.array(order[firsts[own[rows]] + match])
            part |= {name: columns[name].take(at) for name in given}
        yield number, pa.table(part)


def _bundle(parts: Mapping[int, pa.Table], strands: Sequence[Strand]) -> pa.Table:
    rows = pa.concat_tables(parts.values(), promote_options="permissive")
    places = [_places(rows, strand) for strand in strands]
    count = max(int(own.max()) for own in places) + 1
    total = count + len(parts)
    columns: dict[str, pa.Array | pa.ChunkedArray] = {}
    for strand, own in zip(strands, places, strict=True):
        inputs = rows.select(strand.inputs)
        chosen = np.full(total, _emptiest(inputs))
        chosen[own] = np.arange(len(own))
        columns |= {name: inputs[name].take(chosen) for name in strand.inputs}

    by_strand = pa.table({str(index): own for index, own in enumerate(places)})
    passengers, start = [], 0
    for number, part in parts.items():
        passengers.append(pickle.dumps((number, packed(by_strand.slice(start, part.num_rows)))))
        start += part.num_rows
    return pa.table(
        {name: pa.nulls(total, rows[name].type) for name in rows.column_names}  # in no strand
        | columns
        | {
            PART: np.full(total, next(iter(parts)), np.int32),
            ROW: np.arange(total),
            PASSENGER: pa.concat_arrays([pa.nulls(count, pa.binary()), pa.array(passengers)]),
        }
    )


def _places(rows: pa.Table, strand: Strand) -> Numbers:
    """Numbers the rows from 0, so that those with the same inputs to the strand share a number."""
    columns = rows.select(strand.inputs).columns
    # Arrow cannot hash nested values, and may take -0.0 for 0.0.
    kinds = (pa.types.is_nested(c.type) or pa.types.is_floating(c.type) for c in columns)
    if strand.is_random or any(kinds):
        return np.arange(rows.num_rows, dtype=np.int32)
    places = np.zeros(rows.num_rows, np.int32)
    for column in columns:
        own = _numbered(column)
        if places.any():  # numbers the pairs of this column's value and the earlier columns'
            own = _numbered(pa.chunked_array([places.astype(np.int64) * rows.num_rows + own]))
        places = own
    return places.astype(np.min_scalar_type(places.max()))


def _numbered(column: pa.ChunkedArray) -> Numbers:
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return np.concatenate([numbers(chunk.indices) for chunk in encoded.chunks])


def _emptiest(inputs: pa.Table) -> int:
    """Finds a row with the most nulls, to fill a strand up to the length of the longest.

    It costs Spark least. A row that was made up might raise an error that no real one does.
    """
    nulls = np.zeros(inputs.num_rows, np.int32)
    for column in inputs.columns:
        nulls += numbers(column.is_null())
    return int(nulls.argmax())
