"""Writes a Parquet file from other files' row groups, whose bytes are copied and not decoded.

A column's pages do not depend on where they lie, so only the footer's offsets change. A column
that a group lacks, or has with fewer nested fields, is encoded by pyarrow and put in its place.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from watcherd_jobs.lake import thrift
from watcherd_jobs.lake.parquet import encode, read_group
from watcherd_jobs.lake.thrift import I64, LIST, STRUCT, Struct

_MAGIC = b"PAR1"

# Field numbers, from Parquet's parquet.thrift.
_SCHEMA, _FILE_ROWS, _GROUPS = 2, 3, 4  # FileMetaData
_NAME, _CHILDREN = 4, 5  # SchemaElement
_CHUNKS, _GROUP_BYTES, _GROUP_ROWS, _GROUP_START, _GROUP_STORED = 1, 2, 3, 5, 6  # RowGroup
_FILE_OFFSET, _METADATA = 2, 3  # ColumnChunk
_BYTES, _STORED, _DATA_PAGE, _DICTIONARY_PAGE = 6, 7, 9, 11  # ColumnMetaData

Chunk = tuple[Struct, pa.Buffer]  # one leaf column of a row group: its metadata and its pages


class Source:
    """An open Parquet file whose column chunks can be taken as they are."""

    def __init__(self, file: pa.NativeFile) -> None:
        self._file = file
        self.parquet = pq.ParquetFile(file)

    @cached_property
    def footer(self) -> Struct:
        size = self.parquet.metadata.serialized_size
        return thrift.loads(self._file.read_at(size, self._file.size() - size - 8))

    @cached_property
    def columns(self) -> dict[str, list[Struct]]:
        """Gives the schema's elements for each top-level column, with those nested in it."""
        elements = iter(_items(self.footer, _SCHEMA)[1:])
        return {top[_NAME][1].decode(): list(_tree(top, elements)) for top in elements}

    def chunks(self, group: int) -> dict[str, list[Chunk]]:
        """Reads a row group in one request, and returns its chunks by top-level column."""
        own = [one[_METADATA][1] for one in _items(_items(self.footer, _GROUPS)[group], _CHUNKS)]
        first = min(map(_start, own))
        self._file.seek(first)
        pages = self._file.read_buffer(max(_start(one) + one[_STORED][1] for one in own) - first)
        chunks = ((one, pages.slice(_start(one) - first, one[_STORED][1])) for one in own)
        return {
            name: list(islice(chunks, sum(_CHILDREN not in element for element in elements)))
            for name, elements in self.columns.items()
        }


class Splicer:
    """Writes a Parquet file of one schema, a row group at a time."""

    def __init__(self, sink: Any, schema: pa.Schema, compression: str) -> None:
        self._sink, self._schema, self._compression = sink, schema, compression
        self._empty = self._encoded(schema.empty_table())
        self._groups: list[Struct] = []
        self.size: int = sink.write(_MAGIC)
        self.rows = 0

    def copy(self, source: Source, group: int, constants: Mapping[str, str]) -> None:
        """Adds a row group of another file, with `constants` as further columns."""
        count = source.parquet.metadata.row_group(group).num_rows
        chunks = source.chunks(group)
        unlike = [n for n, own in self._empty.columns.items() if source.columns.get(n) != own]
        if unlike:
            rows = with_constants(read_group(source.parquet, group, unlike), constants, count)
            schema = pa.schema(map(self._schema.field, unlike))
            chunks |= self._encoded(conformed(rows, schema, count)).chunks(0)
        self._add(chunks, count)

    def append(self, rows: pa.Table) -> None:
        """Adds rows as a new row group."""
        encoded = self._encoded(conformed(rows, self._schema, rows.num_rows))
        self._add(encoded.chunks(0), rows.num_rows)

    def close(self) -> None:
        changed = {_FILE_ROWS: (I64, self.rows), _GROUPS: (LIST, (STRUCT, self._groups))}
        footer = thrift.dumps(self._empty.footer | changed)
        self.size += self._sink.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)

    def _add(self, chunks: Mapping[str, list[Chunk]], count: int) -> None:
        start, moved = self.size, []
        for metadata, pages in (one for name in self._schema.names for one in chunks[name]):
            shift = self.size - _start(metadata)
            offsets = metadata.keys() & {_DATA_PAGE, _DICTIONARY_PAGE}
            moved.append(metadata | {key: (I64, metadata[key][1] + shift) for key in offsets})
            self.size += self._sink.write(pages)
        self.rows += count
        columns = [{_FILE_OFFSET: (I64, 0), _METADATA: (STRUCT, one)} for one in moved]
        self._groups.append(
            {
                _CHUNKS: (LIST, (STRUCT, columns)),
                _GROUP_BYTES: (I64, sum(one[_BYTES][1] for one in moved)),
                _GROUP_ROWS: (I64, count),
                _GROUP_START: (I64, start),
                _GROUP_STORED: (I64, self.size - start),
            }
        )

    def _encoded(self, rows: pa.Table) -> Source:
        sink = pa.BufferOutputStream()
        encode(rows, sink, self._compression)
        return Source(pa.BufferReader(sink.getvalue()))


def with_constants(rows: pa.Table, constants: Mapping[str, str], count: int) -> pa.Table:
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    return pa.table(columns | {name: pa.repeat(text, count) for name, text in constants.items()})


def conformed(rows: pa.Table, schema: pa.Schema, count: int) -> pa.Table:
    """Gives the rows that schema, with null for the columns and nested fields that they lack."""
    held = dict(zip(rows.column_names, rows.columns, strict=True))
    columns = [
        held[one.name].cast(one.type) if one.name in held else pa.nulls(count, one.type)
        for one in schema
    ]
    return pa.table(columns, schema)


def _items(struct: Struct, field: int) -> list[Struct]:
    _, (_, items) = struct[field]
    return list(items)


def _tree(top: Struct, following: Iterator[Struct]) -> Iterator[Struct]:
    """Yields a schema element and all that are nested in it, which follow it depth first."""
    yield top
    for _ in range(top[_CHILDREN][1] if _CHILDREN in top else 0):
        yield from _tree(next(following), following)


def _start(metadata: Struct) -> int:
    return int(metadata.get(_DICTIONARY_PAGE, metadata[_DATA_PAGE])[1])
