"""Presents a table's files as an Arrow dataset, for DuckDB to query."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import FileType

from watcherd.contract.access import Credentials
from watcherd.contract.places import Place, log_folder
from watcherd_jobs.lake.files import HIT_DATE, DataFile
from watcherd_jobs.lake.filesystems import delta_location, open_place
from watcherd_jobs.lake.store import Lake

_PORTION_VALUES = 10_000_000
_PORTION_FILES = 64

_Piece = tuple[ds.Fragment, list[int] | None]  # a file, and which of its row groups if not all


def open_foreign_table(place: Place, credentials: Credentials) -> ds.Dataset | None:
    """Opens another program's Delta table, Parquet folder or Parquet file, if the place has one."""
    filesystem, path = open_place(place, credentials)
    kind = filesystem.get_file_info(path).type
    if kind == FileType.NotFound:
        return None
    log = log_folder(path)
    if kind == FileType.File or filesystem.get_file_info(log).type == FileType.NotFound:
        return ds.dataset(path, format="parquet", filesystem=filesystem, partitioning="hive")
    from deltalake import DeltaTable

    uri, options = delta_location(place, credentials)
    return DeltaTable(uri, storage_options=options).to_pyarrow_dataset()


class TableFiles(ds.FileSystemDataset):  # type: ignore[misc]
    """An Arrow dataset of a table's files, which is read in bounded portions.

    Arrow skips the files that a filter rules out, and fills absent columns with null. Its own
    scanner reads ahead of a slow consumer by gigabytes, and can crash the process if it is still
    reading at exit. This one reads a portion only when DuckDB asks for more rows.
    """

    def __init__(self, lake: Lake, schema: pa.Schema, files: Sequence[DataFile]) -> None:
        self._lake = lake
        self._files = {lake.path_of(file): file for file in files if file.group is None}
        self._slices = [one for one in files if one.group is not None]  # of development's rejects
        parquet, filesystem = ds.ParquetFileFormat(), lake.filesystem
        fragments = [
            parquet.make_fragment(path, filesystem, _known_of(file, schema), file_size=file.size)
            for path, file in self._files.items()
        ]
        super().__init__(fragments, schema, parquet, filesystem)

    def scanner(
        self, columns: list[str] | None = None, filter: ds.Expression | None = None
    ) -> "_Scan":
        names = self.schema.names if columns is None else columns
        most_rows = _PORTION_VALUES // max(len(names), 1)
        schema = self._narrowed(names, filter)
        portions = (
            ds.FileSystemDataset(list(map(self._signed_in, portion)), schema, self.format)
            for portion in self._portions(filter, most_rows)
        )
        slices = (ds.dataset(self._lake.read(one, self.schema)) for one in self._slices)
        batches = (
            batch
            for rows in chain(portions, slices)
            for batch in rows.to_table(columns=names, filter=filter).to_batches()
        )
        return _Scan(pa.schema(map(self.schema.field, names)), batches)

    def _narrowed(self, names: list[str], wanted: ds.Expression | None) -> pa.Schema:
        """Keeps the columns that a scan may need, since Arrow spends time on each for every file.

        Arrow does not list a filter's columns, so any name that is in its text stays.
        """
        partitions = (column for file in self._files.values() for column in file.partition)
        needed, text = {*names, *partitions, HIT_DATE}, str(wanted)
        return pa.schema(one for one in self.schema if one.name in needed or one.name in text)

    def _portions(self, wanted: ds.Expression | None, most_rows: int) -> Iterator[list[_Piece]]:
        """Groups the pieces to read. Small files go together, which hides a bucket's latency."""
        portion: list[_Piece] = []
        total = 0
        for piece, rows in self._pieces(wanted, most_rows):
            if portion and (total + rows > most_rows or len(portion) == _PORTION_FILES):
                yield portion
                portion, total = [], 0
            portion.append(piece)
            total += rows
        if portion:
            yield portion

    def _pieces(self, wanted: ds.Expression | None, most_rows: int) -> Iterator[tuple[_Piece, int]]:
        for fragment in self.get_fragments(wanted):
            rows = self._files[fragment.path].rows
            if rows and rows <= most_rows:
                yield (fragment, None), rows
            else:
                for group in self._signed_in((fragment, None)).row_groups:
                    yield (fragment, [group.id]), group.num_rows

    def _signed_in(self, piece: _Piece) -> ds.Fragment:
        """Returns a fragment with the current credentials, since a query can outlast a token."""
        fragment, row_groups = piece
        return self.format.make_fragment(
            fragment.path,
            self._lake.filesystem,
            fragment.partition_expression,
            row_groups,
            file_size=self._files[fragment.path].size,
        )


@dataclass(frozen=True)
class _Scan:
    """Implements as much of Arrow's Scanner as DuckDB uses."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches)


def _known_of(file: DataFile, schema: pa.Schema) -> ds.Expression:
    known = ds.scalar(True)
    for column, value in file.partition.items():
        known &= ds.field(column) == pa.scalar(value).cast(schema.field(column).type)
    if file.hit_dates:
        first, last = file.hit_dates
        known &= (ds.field(HIT_DATE) >= first) & (ds.field(HIT_DATE) <= last)
    return known
