"""Writes Parquet, ORC, Avro and text files on local disk, a batch of rows at a time."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from watcherd.contract.publish import Layout
from watcherd_jobs.errors import RetryableError
from watcherd_jobs.publish.values import converted, fitted, for_text, plain_name, slices

Write = Callable[[pa.Table], None]

_TEXT_CODECS = {"gzip": ("gzip", ".gz"), "zstd": ("zstd", ".zst"), "bzip2": ("bz2", ".bz2")}
_AVRO_TYPES: dict[str, object] = {
    **dict.fromkeys(("int8", "int16", "int32"), "int"),
    **{name: name for name in ("string", "float", "double")},
    "int64": "long",
    "bool": "boolean",
    "binary": "bytes",
    "date32[day]": {"type": "int", "logicalType": "date"},
}
_ORC_ROWS = 2_000  # sent to the writer at one time
_WRITE_ORC = """
import sys
from pyarrow import Table, ipc, orc
with orc.ORCWriter(sys.argv[1], compression=sys.argv[2]) as file:
    for batch in ipc.open_stream(sys.stdin.buffer):
        file.write(Table.from_batches([batch]))
"""


def ending(layout: Layout) -> str:
    if layout.format != "text":
        return f".{layout.format}"
    packing = _TEXT_CODECS.get(layout.compression, ("", ""))[1]
    return {",": ".csv", "\t": ".tsv"}.get(layout.delimiter, ".txt") + packing


def write_file(path: Path, schema: pa.Schema, layout: Layout, parts: Iterable[pa.Table]) -> None:
    with writer(path, schema, layout) as write:
        for part in parts:
            write(part)


def writer(path: Path, schema: pa.Schema, layout: Layout) -> AbstractContextManager[Write]:
    kinds = {"parquet": _parquet, "orc": _orc, "avro": _avro, "text": _text}
    return kinds[layout.format](path, schema, layout)


@contextmanager
def _parquet(path: Path, schema: pa.Schema, layout: Layout) -> Iterator[Write]:
    with pq.ParquetWriter(path, schema, compression=layout.compression, store_schema=False) as file:
        yield file.write_table


@contextmanager
def _orc(path: Path, schema: pa.Schema, layout: Layout) -> Iterator[Write]:
    """Writes ORC in a child process.

    ORC's writer takes megabytes for each column, which the allocator would keep afterwards.
    """
    compression = "uncompressed" if layout.compression == "none" else layout.compression
    command = [sys.executable, "-P", "-c", _WRITE_ORC, str(path), compression]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE) as child,
        pa.ipc.new_stream(child.stdin, schema) as stream,
    ):
        yield partial(stream.write_table, max_chunksize=_ORC_ROWS)
    if child.returncode:
        raise RetryableError(
            f"The writer of an ORC file ended with {child.returncode}. See the log. If it ran out"
            f" of memory, choose another `format` for a table of {len(schema):,} columns."
        )


@contextmanager
def _text(path: Path, schema: pa.Schema, layout: Layout) -> Iterator[Write]:
    """Writes delimited text. Texts and decimals are quoted, so only a null is an empty field."""
    codec = _TEXT_CODECS.get(layout.compression, (None, ""))[0]
    flat = converted(schema.empty_table(), for_text).schema
    options = csv.WriteOptions(delimiter=layout.delimiter)
    with (
        pa.output_stream(str(path), compression=codec) as sink,
        csv.CSVWriter(sink, flat, write_options=options) as file,
    ):

        def write(rows: pa.Table) -> None:
            for part in slices(rows):
                file.write_table(converted(part, for_text))

        yield write


@contextmanager
def _avro(path: Path, schema: pa.Schema, layout: Layout) -> Iterator[Write]:
    from fastavro.write import Writer

    codec = "null" if layout.compression == "none" else layout.compression
    renamed = _with_plain_names(pa.struct(schema))
    with path.open("wb") as sink:
        file = Writer(sink, _avro_type(renamed, "row"), codec)

        def write(rows: pa.Table) -> None:
            for batch in slices(rows):
                filled = {
                    field.name: pa.concat_arrays(column.chunks).view(field.type)
                    for field, column in zip(renamed, batch.columns, strict=True)
                    if column.null_count < len(column)
                }
                records = pa.table(filled).to_pylist(maps_as_pydicts="lossy")
                for record in records or [{}] * batch.num_rows:
                    file.write(record)

        yield write
        file.flush()


def _with_plain_names(kind: pa.DataType) -> pa.DataType:
    """Renames a type's fields, at every depth, to the letters, digits and `_` that Avro allows."""
    if pa.types.is_struct(kind):
        names = fitted((member.name for member in kind), 255, plain_name)
        return pa.struct([(names[one.name], _with_plain_names(one.type)) for one in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _with_plain_names(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_with_plain_names(kind.value_type))
    return kind


def _avro_type(kind: pa.DataType, name: str) -> Any:
    if pa.types.is_struct(kind):
        fields = [
            {"name": f.name, "type": ["null", _avro_type(f.type, f"{name}_{n}")], "default": None}
            for n, f in enumerate(kind)
        ]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_map(kind):
        return {"type": "map", "values": ["null", _avro_type(kind.item_type, name)]}
    if pa.types.is_list(kind):
        return {"type": "array", "items": ["null", _avro_type(kind.value_type, name)]}
    if pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        return {"type": "bytes", "logicalType": "decimal", **digits}
    if pa.types.is_timestamp(kind):
        return {"type": "long", "logicalType": f"{'' if kind.tz else 'local-'}timestamp-micros"}
    return _AVRO_TYPES[str(kind)]
