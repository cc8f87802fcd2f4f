"""Turns rows into Parquet, and reads back the rows of a file or a slice."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from watcherd_jobs.dictionaries import ENCODED, compacted
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD, DataFile
from watcherd_jobs.lake.nesting import as_stored


def encode(rows: pa.Table, sink: Any, compression: str) -> None:
    """Writes the rows, with all their columns, as a Parquet file of one row group."""
    pq.write_table(
        compacted(rows),  # or the file would keep the values of rows that it lacks
        sink,
        compression=compression,
        row_group_size=rows.num_rows or None,
        store_schema=False,
        write_batch_size=8192,
        # A text's range takes a quarter of the time, and lets a reader skip nothing.
        write_statistics=[c.name for c in rows.schema if c.type not in (pa.string(), ENCODED)],
    )


def open_parquet(source: Any, encoded: Collection[str], pre_buffer: bool) -> pq.ParquetFile:
    """Opens a file so that its text columns in `encoded` are read with their dictionaries."""
    parquet = pq.ParquetFile(source, pre_buffer=pre_buffer)
    if not encoded:
        return parquet
    # pyarrow takes them only as it opens a file, and refuses a name that the file lacks.
    leaves = _leaves(parquet, encoded)
    return pq.ParquetFile(
        source, metadata=parquet.metadata, pre_buffer=pre_buffer, read_dictionary=leaves
    )


def decode(parquet: pq.ParquetFile, file: DataFile, names: Collection[str] | None) -> pa.Table:
    """Reads those of the named columns that the file holds, or all, for the rows of `file`."""
    if file.group is None:
        return parquet.reader.read_all(_leaves(parquet, names), use_threads=False)
    rows = read_group(parquet, file.group, names)
    if file.rows == parquet.metadata.row_group(file.group).num_rows or not rows.num_columns:
        return rows
    if file.is_foreign:  # Arrow cannot take rows from the string views that deltalake writes
        rows = rows.cast(as_stored(rows.schema))
    keys = pc.binary_join_element_wise(*share_keys(parquet, file, file.group).columns, "")
    wanted = pa.array([share.key for share in file.shares])
    return rows.take(pc.indices_nonzero(pc.is_in(keys, wanted)))


def share_keys(parquet: pq.ParquetFile, file: DataFile, group: int) -> pa.Table:
    """Reads, as text, the columns that say which share each row of a group is in."""
    keys = read_group(parquet, group, {PERIOD, EVENT_DATE} - file.partition.keys())
    names = [name for name in (PERIOD, EVENT_DATE) if name in keys.column_names]
    return pa.table({name: keys[name].cast(pa.string()).fill_null("") for name in names})


def read_group(parquet: pq.ParquetFile, group: int, names: Collection[str] | None) -> pa.Table:
    return parquet.reader.read_row_group(group, _leaves(parquet, names), use_threads=False)


def _leaves(parquet: pq.ParquetFile, names: Collection[str] | None) -> list[int] | None:
    """Finds columns by position, since pyarrow takes a dot in a name for a nested field."""
    if names is None:
        return None
    wanted = set(names)
    return [index for index, path in enumerate(parquet.reader.column_paths) if path[0] in wanted]
