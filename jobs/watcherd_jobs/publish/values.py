"""Converts column names and values to what a target accepts."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

Column: TypeAlias = pa.Array | pa.ChunkedArray

_MOST_ROWS, _MOST_VALUES = 5_000, 2_000_000  # in a slice


def fitted(names: Iterable[str], limit: int, respell: Callable[[str], str] = str) -> dict[str, str]:
    """Maps each name to one of at most `limit` bytes that is unique in any letter case.

    A name that would be too long, or would clash once respelled, ends in a digest of the original.
    """
    spelled = {name: respell(name.replace("\0", " ")) for name in names}
    uses = Counter(one.casefold() for one in spelled.values())

    def fit(name: str, one: str) -> str:
        if len(one.encode()) <= limit and (one == name or uses[one.casefold()] == 1):
            return one
        digest = hashlib.sha256(name.encode()).hexdigest()[:6]
        return f"{one.encode()[: limit - 7].decode(errors='ignore')}_{digest}"

    return {name: fit(name, one) for name, one in spelled.items()}


def plain_name(name: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)


def flattened(column: Column) -> Column:
    """Turns nested values into JSON text, and bytes into hex digits after `\\x`."""
    if pa.types.is_binary(column.type):
        return _each(column, lambda value: f"\\x{value.hex()}")
    if pa.types.is_nested(column.type):
        return _each(
            column, lambda v: to_json(v, bytes_mode="hex", inf_nan_mode="strings").decode()
        )
    return column


def for_text(column: Column) -> Column:
    """Flattens a column for a text file, with decimals in plain digits.

    Arrow itself would write a decimal zero as 0E-8.
    """
    if not pa.types.is_decimal(column.type):
        return flattened(column)
    if column.null_count == len(column):
        return pa.nulls(len(column), pa.string())
    distinct = pc.unique(column)
    return _each(distinct, "{:f}".format).take(pc.index_in(column, distinct))


def without_nul(column: Column) -> Column:
    """Flattens a column and writes each NUL as `\\x00`, for databases that refuse NUL in text.

    The loader writes a byte that is not text in the same way.
    """
    if pa.types.is_nested(column.type):
        return _each(flattened(column), _json_without_nul)
    if pa.types.is_string(column.type) and column.null_count < len(column):
        return pc.replace_substring(column, "\0", "\\x00")
    return flattened(column)


def _json_without_nul(text: str) -> str:
    if "\\u0000" not in text:
        return text
    return re.sub(r"\\(\\|u0000)", lambda m: m[0] if m[1] == "\\" else "\\\\x00", text)


def _each(column: Column, convert: Callable[..., str]) -> pa.Array:
    values = _objects(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    return pa.array([None if value is None else convert(value) for value in values], pa.string())


def _objects(values: pa.Array) -> list[Any]:
    """Converts an array to Python objects, without null fields: an XDM event has hundreds."""
    if pa.types.is_list(values.type):
        items, sizes = iter(_objects(values.flatten())), values.value_lengths().to_pylist()
        return [None if size is None else list(islice(items, size)) for size in sizes]
    if not pa.types.is_struct(values.type):
        return list(values.to_pylist(maps_as_pydicts="lossy"))
    rows: list[Any] = [{} if is_valid else None for is_valid in values.is_valid().to_pylist()]
    for field, child in zip(values.type, values.flatten(), strict=True):
        if child.null_count < len(child):
            for row, value in zip(rows, _objects(child), strict=True):
                if value is not None:
                    row[field.name] = value
    return rows


def converted(rows: pa.Table, convert: Callable[[Column], Column]) -> pa.Table:
    return pa.table([convert(column) for column in rows.columns], names=rows.column_names)


def slices(rows: pa.Table) -> Iterable[pa.Table]:
    """Splits rows into slices small enough to hold as Python objects, however wide the table."""
    size = min(_MOST_ROWS, _MOST_VALUES // max(rows.num_columns, 1))
    return (rows.slice(start, size) for start in range(0, rows.num_rows, size))
