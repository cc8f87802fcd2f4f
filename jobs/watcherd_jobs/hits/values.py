"""Turns a feed's text into values. What cannot be read becomes null, and is counted."""

import re
import zlib
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.dictionaries import by_value, in_use, is_encoded, recoded, with_values

TEXT = pa.string()
COUNT = pa.int64()
TIME = pa.timestamp("us", "UTC")
# Converted currencies carry fractions of a cent, which must survive until they are summed.
AMOUNT = pa.decimal128(28, 8)

PLACEHOLDERS = ("::hash::0", "::empty::")  # Adobe's words for no value

Numbers = npt.NDArray[Any]

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
AMOUNT_LIMIT = Decimal(10**15)
_SMALLEST_STEP = Decimal(1).scaleb(-AMOUNT.scale)
_NO_LENGTH = pa.scalar(0, pa.int32())


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def text(column: pa.Array) -> pa.Array:
    """Replaces empty text and Adobe's placeholders with null."""
    if column.null_count == len(column):
        return column
    return recoded(column, _without_blanks)


def _without_blanks(column: pa.Array) -> pa.Array:
    column = without(column, pc.equal(pc.binary_length(column), _NO_LENGTH))
    return without(column, is_among(column, *PLACEHOLDERS)) if b"::" in content(column) else column


def content(column: pa.Array) -> bytes:
    """Returns the bytes behind plain text, which Python searches far faster than Arrow does."""
    data = column.buffers()[2]
    return b"" if data is None else bytes(data.to_pybytes())


def without(column: pa.Array, mask: pa.Array) -> pa.Array:
    """Returns the column with null wherever the mask is true."""
    if column.null_count == len(column) or not mask.true_count:
        return column
    if is_encoded(column):
        return with_values(without(column.indices, mask), column.dictionary)
    return pc.if_else(mask, pa.scalar(None, column.type), column)


def integers(column: pa.Array, digits: int = 18) -> pa.Array:
    def read(texts: pa.Array) -> pa.Array:
        fits = pc.and_(pc.ascii_is_decimal(texts), pc.less_equal(pc.binary_length(texts), digits))
        return without(texts, pc.invert(fits)).cast(COUNT)

    return by_value(column, read)


def amount(number: str) -> Decimal | None:
    if not NUMBER.fullmatch(number := number.strip()):
        return None
    value = Decimal(number)
    return value.quantize(_SMALLEST_STEP, ROUND_HALF_UP) if abs(value) < AMOUNT_LIMIT else None


def amounts(column: pa.Array) -> pa.Array:
    distinct = in_use(column.dictionary_encode())
    values = pa.array([amount(number) for number in distinct.dictionary.to_pylist()], AMOUNT)
    return values.take(distinct.indices)


def is_among(column: pa.Array, *values: str) -> pa.Array:
    found = by_value(column, lambda texts: pc.is_in(texts, pa.array(values, TEXT)))
    return found.fill_null(False) if found.null_count else found


def numbers(column: pa.Array | pa.ChunkedArray) -> Numbers:
    return np.asarray(whole(column).to_numpy(zero_copy_only=False))


def rows_at(table: pa.Table, rows: Numbers) -> pa.Table:
    """Takes those rows. Rows in ascending order are copied in runs, which is twice as fast."""
    if not table.num_columns:  # Arrow does not know how many rows it has
        return table
    if np.any(rows[1:] <= rows[:-1]):
        return table.take(rows)
    is_kept = np.zeros(table.num_rows, bool)
    is_kept[rows] = True
    return table.filter(is_kept)


def spread(values: pa.Array | pa.ChunkedArray, rows: Numbers, count: int) -> pa.Array:
    """Builds a column of `count` rows that has the values at `rows`, and null elsewhere."""
    positions = np.full(count, -1, np.int32)
    positions[rows] = np.arange(len(rows))
    return whole(values).take(pa.array(positions, mask=positions < 0))


def first_of_each(rows: Numbers, codes: Numbers) -> Numbers:
    """Returns the position of the first of each pair of row and code. No code may be negative."""
    pairs = rows.astype(np.int64) * (int(codes.max(initial=0)) + 1) + codes
    return np.sort(np.unique(pairs, return_index=True)[1])


def as_lists(items: pa.Array, rows: Numbers, count: int) -> pa.Array:
    """Gathers items into `count` lists, null where a row has no item. `rows` must be sorted."""
    counts = np.bincount(rows, minlength=count)
    offsets = pa.array(np.concatenate([[0], np.cumsum(counts)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(counts == 0))


def spread_by(
    keys: Numbers, values: pa.Array | pa.ChunkedArray, rows: Numbers, count: int
) -> dict[int, pa.Array]:
    """Builds a column for each key, by calling `spread` on that key's values and rows."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return {
        int(key): spread(values.take(positions), rows[positions], count)
        for key, positions in zip(distinct, np.split(order, starts)[1:], strict=True)
    }


def buckets_of(keys: pa.Array | pa.ChunkedArray, count: int) -> Numbers:
    """Assigns each key to a bucket, the same one in every process. Null goes to the first."""
    if count == 1:
        return np.zeros(len(keys), np.int64)

    def hashed(texts: pa.Array) -> pa.Array:
        hashes = map(zlib.crc32, numbers(texts.fill_null("").cast(pa.binary())))
        return pa.array(np.fromiter(hashes, np.int64, len(texts)) % count)

    return numbers(by_value(whole(keys), hashed).fill_null(0))


def split_by(rows: pa.Table, keys: Numbers) -> dict[int, pa.Table]:
    """Splits the rows into a table for each key, keeping their order."""
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) > 1:
        rows = rows.take(np.argsort(keys, kind="stable"))
    starts = np.cumsum(counts) - counts
    return {
        int(key): rows.slice(start, count)
        for key, start, count in zip(distinct, starts, counts, strict=True)
    }
