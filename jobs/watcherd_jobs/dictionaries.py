"""Works on dictionary-encoded text: each distinct value once, and a number for each row.

Parquet holds most text so. A column that stays encoded from the read to the write is never copied
or hashed row by row. Each function here takes plain columns too.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

ENCODED = pa.dictionary(pa.int32(), pa.string())

Change = Callable[[pa.Array], pa.Array]


def is_encoded(column: pa.Array | pa.ChunkedArray | pa.Field) -> bool:
    return isinstance(column.type, pa.DictionaryType)


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return column.cast(column.type.value_type) if is_encoded(column) else column


def by_value(column: pa.Array, change: Change) -> pa.Array:
    """Returns `change(column)`, worked out once for each distinct value. Null must give null."""
    return change(column.dictionary).take(column.indices) if is_encoded(column) else change(column)


def recoded(column: pa.Array, change: Change) -> pa.Array:
    """Does as `by_value` does for a change from text to text, but leaves the result encoded."""
    if not is_encoded(column):
        return change(column)
    held = column.dictionary
    values = change(held)
    return column if values is held else values.dictionary_encode().take(column.indices)


def compacted(rows: pa.Table) -> pa.Table:
    """Drops from each dictionary the values that no row has, such as those of filtered rows."""
    if not any(map(is_encoded, rows.schema)):
        return rows
    columns = [_compacted(one) if is_encoded(one) else one for one in rows.columns]
    return pa.Table.from_arrays(columns, schema=rows.schema)


def _compacted(chunks: pa.ChunkedArray) -> pa.Array:
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    values, codes = column.dictionary, column.indices
    if not len(values):
        return column
    holders = pc.inverse_permutation(codes, max_index=len(values) - 1)
    if not holders.null_count:
        return column
    used = pc.indices_nonzero(holders.is_valid()).cast(pa.int32())
    renumbered = pc.inverse_permutation(used, max_index=len(values) - 1).take(codes)
    return pa.DictionaryArray.from_arrays(renumbered, values.take(used), safe=False)
