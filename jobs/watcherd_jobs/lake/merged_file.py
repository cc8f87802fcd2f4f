"""Writes the rows of several files and slices as one file, in a task."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from watcherd_jobs.errors import JobError
from watcherd_jobs.lake.files import DataFile, Partition, Share, new_path
from watcherd_jobs.lake.parquet import decode
from watcherd_jobs.lake.slices import read_shares, row_groups
from watcherd_jobs.lake.splicing import Source, Splicer, conformed, with_constants
from watcherd_jobs.lake.store import Lake

# Every reader pays for each row group, so smaller ones are encoded again, together.
COPIED_ROWS = 25_000
_ENCODED_BYTES = 64 << 20  # of decoded rows. Long rows reach this first, and make smaller groups


@dataclass(frozen=True)
class MergedFiles:
    """Writes one table's merged files. Tasks can carry it."""

    lake: Lake
    schema: pa.Schema
    partition_by: Sequence[str]
    by_delivery: bool
    compression: str

    def write(self, sources: Sequence[DataFile]) -> DataFile:
        """Writes one uncommitted file, which is named for the newest run that built its rows."""
        lake, first = self.lake, sources[0]
        partition = {column: first.partition[column] for column in self.partition_by}
        slices = (
            one for f in sources for one in row_groups(read_shares(lake, f, self.by_delivery))
        )
        by_file = [list(own) for _, own in groupby(slices, lambda one: one.path)]
        schemas = [self._schema_of(own[0]) for own in by_file]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        path = new_path(partition, max(file.run_id or 0 for file in sources), lake.merged_tag)
        with lake.writing(f"{first.table}/{path}") as sink:
            splicer = Splicer(sink, schema, self.compression)
            groups = _RowGroups(splicer, partition)
            for own, own_schema in zip(by_file, schemas, strict=True):
                with lake.opened(own[0]) as file:
                    groups.add(Source(file), own_schema, own)
            groups.flush()
            splicer.close()
        if splicer.rows != (rows := sum(file.rows for file in sources)):
            raise JobError(
                f"Files in {first.table}/{path.rpartition('/')[0]} have {splicer.rows:,} rows, but"
                f" the table's log says {rows:,}. Run that date again."
            )
        return DataFile(
            first.table, path, partition, rows, splicer.size, shares=tuple(groups.shares)
        )

    def _schema_of(self, file: DataFile) -> pa.Schema:
        """Gives the columns that a file brings, with any that it was partitioned by before."""
        with self.lake.opened(file) as source:
            held = Source(source).parquet.schema_arrow
        if file.is_foreign:
            held = [column for column in self.schema if column.name in held.names]
        columns = [*held, *map(self.schema.field, file.partition)]
        return pa.schema(column for column in columns if column.name not in self.partition_by)


class _RowGroups:
    """Fills a merged file's row groups, and counts each delivery's rows in them."""

    def __init__(self, splicer: Splicer, partition: Partition) -> None:
        self.shares: list[Share] = []
        self._splicer, self._partition = splicer, partition
        self._small: list[tuple[DataFile, pa.Table]] = []
        self._rows = self._bytes = 0  # of those

    def add(self, source: Source, schema: pa.Schema, slices: Iterable[DataFile]) -> None:
        for one in (one for one in slices if one.rows):
            constants = {c: text for c, text in one.partition.items() if c not in self._partition}
            group = one.group or 0
            is_whole = one.rows == source.parquet.metadata.row_group(group).num_rows
            # A foreign file may have indexes, which a copy would point at in vain.
            if is_whole and one.rows >= COPIED_ROWS and not one.is_foreign:
                self._splicer.copy(source, group, constants)
                self._count([one])
                continue
            rows = with_constants(decode(source.parquet, one, None), constants, one.rows)
            self._small.append((one, conformed(rows, schema, one.rows) if one.is_foreign else rows))
            self._rows += one.rows
            self._bytes += rows.get_total_buffer_size()
            if self._rows >= 2 * COPIED_ROWS or self._bytes >= _ENCODED_BYTES:
                self.flush()

    def flush(self) -> None:
        """Writes the small slices that have gathered, as one row group."""
        if self._small:
            slices, tables = zip(*self._small, strict=True)
            self._splicer.append(pa.concat_tables(tables, promote_options="permissive"))
            self._count(slices)
        self._small, self._rows, self._bytes = [], 0, 0

    def _count(self, slices: Iterable[DataFile]) -> None:
        """Notes the shares of the row group that has just been written."""
        group = self.shares[-1].group + 1 if self.shares else 0
        alike = defaultdict(list)
        for share in (share for one in slices for share in one.shares):
            alike[share.key].append(share)
        for own in alike.values():
            rows, run_id = sum(one.rows for one in own), max(one.run_id for one in own)
            self.shares.append(own[0]._replace(group=group, rows=rows, run_id=run_id))
