"""Works on dictionary-encoded text: each distinct value once, and a number for each row.

Parquet stores most text in the same way, so a column that stays encoded from the read to the write
is never copied or hashed row by row. Most functions here take plain columns too.

Taking rows or making them null leaves their values in the dictionary. Whatever stores rows must
call `compacted` first, or a filtered or hidden value would be stored with them.
"""

from collections.abc import Callable, Collection

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

ENCODED = pa.dictionary(pa.int32(), pa.string())

Change = Callable[[pa.Array], pa.Array]


def is_encoded(column: pa.Array | pa.ChunkedArray | pa.Field) -> bool:
    return isinstance(column.type, pa.DictionaryType)


def encoded_schema(schema: pa.Schema, except_for: Collection[str]) -> pa.Schema:
    """Returns the schema with its text encoded, apart from the columns in `except_for`."""
    return pa.schema(
        one.with_type(ENCODED) if one.type == pa.string() and one.name not in except_for else one
        for one in schema
    )


def repeated(value: str, count: int) -> pa.Array:
    """Builds an encoded column with one value in every row."""
    return with_values(pa.repeat(pa.scalar(0, pa.int32()), count), pa.array([value], pa.string()))


def with_values(codes: pa.Array, values: pa.Array) -> pa.Array:
    """Builds an encoded column from each row's place in `values`, which are distinct."""
    return pa.DictionaryArray.from_arrays(codes, values, safe=False)


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return column.cast(column.type.value_type) if is_encoded(column) else column


def by_value(column: pa.Array, change: Change) -> pa.Array:
    """Returns `change(column)`, worked out once for each distinct value. Null must give null."""
    return change(column.dictionary).take(column.indices) if is_encoded(column) else change(column)


def by_pair(
    first: pa.Array, second: pa.Array, change: Callable[[pa.Array, pa.Array], pa.Array]
) -> pa.Array:
    """Returns `change(first, second)` of the plain columns, worked out once for each pair."""
    pairs = pa.array(codes_of(first).astype(np.int64) << 32 | codes_of(second)).dictionary_encode()
    rows = pc.inverse_permutation(pairs.indices, max_index=len(pairs.dictionary) - 1)
    return change(decoded(first.take(rows)), decoded(second.take(rows))).take(pairs.indices)


def codes_of(column: pa.Array) -> npt.NDArray[np.int32]:
    """Numbers the rows from 0, so that equal values have equal numbers. Null counts as a value."""
    distinct = column.dictionary_encode()
    return np.asarray(distinct.indices.fill_null(len(distinct.dictionary)))


def recoded(column: pa.Array, change: Change) -> pa.Array:
    """Applies a change from text to text once for each distinct value. Encoded text stays so."""
    if not is_encoded(column):
        return change(column)
    held = column.dictionary
    values = change(held)
    return column if values is held else values.dictionary_encode().take(column.indices)


def coalesced(*columns: pa.Array) -> pa.Array:
    """Returns each row's first value that is not null, as an encoded column."""
    filled = [one for one in columns if one.null_count < len(one)]
    if len(filled) < 2:
        return (filled or columns)[0].dictionary_encode()
    unified = pa.chunked_array([one.dictionary_encode() for one in filled]).unify_dictionaries()
    codes = pc.coalesce(*(one.indices for one in unified.chunks))
    return with_values(codes, unified.chunk(0).dictionary)


def compacted(rows: pa.Table, over: int = 0) -> pa.Table:
    """Drops the values that no row has from each dictionary of more than `over` values."""
    if not any(map(is_encoded, rows.schema)):
        return rows
    columns = [in_use(one, over) if is_encoded(one) else one for one in rows.columns]
    return pa.Table.from_arrays(columns, schema=rows.schema)


def trimmed(rows: pa.Table) -> pa.Table:
    """Compacts only the dictionaries that are long enough for it to save time and memory.

    The short ones keep their unused values, so this is no substitute for `compacted`.
    """
    return compacted(rows, len(rows) // 10)


def in_use(column: pa.Array | pa.ChunkedArray, over: int = 0) -> pa.Array:
    """Drops the values that no row has from one dictionary, if it has more than `over` values."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    values, codes = column.dictionary, column.indices
    if len(values) <= over:
        return column
    held = np.asarray(codes.drop_null() if codes.null_count else codes)
    is_used = np.bincount(held, minlength=len(values)) > 0
    if is_used.all():
        return column
    # NumPy renumbers the codes twice as fast as Arrow. A null's code is arbitrary, hence `clip`.
    validity, content = codes.buffers()
    places = np.maximum(np.cumsum(is_used, dtype=np.int32) - 1, 0)
    places = places.take(np.frombuffer(content, np.int32, codes.offset + len(codes)), mode="clip")
    buffers = [validity, pa.py_buffer(places)]
    codes = pa.Array.from_buffers(pa.int32(), len(codes), buffers, codes.null_count, codes.offset)
    return with_values(codes, values.take(np.flatnonzero(is_used)))
