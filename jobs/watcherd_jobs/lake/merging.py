"""Commits a table's new files so that each past date lies in one file for each 128 MiB.

Tasks write small files. Those of past dates are merged before their commit, with the files that
the date keeps, and maintenance merges a date that has grown old since its last commit.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import chain
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import pyarrow as pa

from watcherd.contract.places import MERGED_AFTER
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake.builds import Built, unknown_build
from watcherd_jobs.lake.files import (
    EVENT_DATE,
    PERIOD,
    PERIOD_DATE,
    DataFile,
    Partition,
    date_of,
    within,
)
from watcherd_jobs.lake.merged_file import COPIED_ROWS, MergedFiles
from watcherd_jobs.lake.slices import by_period, is_by_delivery, rejoined, save_index
from watcherd_jobs.lake.store import Lake
from watcherd_jobs.lake.table import Table, TableInfo
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FILE_BYTES = 128 << 20
# The driver merges this much sooner than Spark starts a job.
_DRIVER_COPIES, _DRIVER_ENCODES = 64 << 20, 4 << 20

Sources = list[DataFile]  # the files and slices that become one file


@dataclass(frozen=True)
class Merger:
    spark: "SparkSession"
    lake: Lake
    timezone: str | None  # the report suite's
    compression: str = "zstd"

    def replace(
        self,
        name: str,
        *,
        schema: pa.Schema,
        info: TableInfo,
        partition_by: Sequence[str] = (EVENT_DATE,),
        partitions: Collection[Partition] = (),
        slices: Collection[DataFile] = (),
        files: Collection[DataFile],
        built: Mapping[date, Built] | None = None,
    ) -> None:
        """Commits `files` in place of `slices` and of all that `partitions` hold, atomically.

        A file that loses only some of its rows is written again without them.
        """
        table = self.lake.table(name)
        changed = [*slices, *files]
        replaced = {file.path for file in within(changed, partitions)}
        touched = _distinct(file.partition for file in changed if file.path not in replaced)
        kept: list[DataFile] = []
        if table and table.partition_by == tuple(partition_by):  # else the commit refuses it
            table.refuse_unreadable()
            kept = _remaining(table, touched, slices)
            if kept:  # rows of the old types stay, even if every file is written again
                schema = table.schema_with(schema)
        new = sorted(files, key=lambda file: file.periods)
        # In this order, a file that lost a delivery takes its resend, and the others stay.
        cut, whole = ([f for f in kept if (f.group is None) == uncut] for uncut in (False, True))
        writer = self._writer(schema, partition_by, info)
        merged = self._merged(writer, [*cut, *new, *whole], drafts=new)
        if writer.by_delivery and PERIOD not in partition_by:
            save_index(self.lake, name, table, merged)
        try:
            self.lake.replace(
                name,
                schema=schema,
                info=info,
                partition_by=partition_by,
                partitions=[*partitions, *touched],
                files=merged,
                built=built,
            )
        except JobError:
            self.lake.discard(_without(merged, kept))
            raise

    def compact(self, table: Table) -> int:
        """Merges the past dates that have too many files, and returns how many files that took."""
        table.refuse_unreadable()
        held = table.with_shares(table.files()) if table.is_indexed else table.files()
        writer = self._writer(table.schema, table.partition_by, table.info)
        files = self._merged(writer, sorted(held, key=lambda file: file.periods))
        if table.is_indexed:  # which also mends an index that was lost
            save_index(self.lake, table.name, table, files)
        old = _without(held, files)
        self.lake.swap(table, old, _without(files, held))
        return len(old)

    def repartition(
        self, table: Table, schema: pa.Schema, column: str, held: Sequence[DataFile]
    ) -> None:
        """Writes the table's files, which are `held`, anew, with a partition for each date.

        Their other partition values become columns. A date that has lost a file keeps its other
        rows, and becomes stale.
        """
        table.refuse_unreadable()
        lost = self.lake.missing(held)
        by_date: dict[str, Sources] = defaultdict(list)
        for file in _without(held, lost):
            by_date[file.partition[column]].append(file)
        groups = [group for own in by_date.values() for group in _filled([[one] for one in own])]
        writer = self._writer(schema, [column], table.info)
        files = self._written(writer, groups)
        merged = self._merged(writer, files, drafts=files)
        save_index(self.lake, table.name, None, merged)
        unknown = {day: unknown_build(table, day, []) for day in {*map(date_of, lost)}}
        self.lake.repartition(table, schema, [column], merged, unknown)

    def _merged(
        self, writer: MergedFiles, files: list[DataFile], drafts: Sequence[DataFile] = ()
    ) -> list[DataFile]:
        """Merges files and slices until no slice is left, and no past date has too many files.

        That can take two rounds, since small files shrink when they are encoded together. `drafts`
        are the files that no commit holds, which are deleted once they have been merged.
        """
        while groups := list(self._groups(files)):
            written = self._written(writer, groups)
            files = [*_without(files, list(chain(*groups))), *written]
            drafts = [*drafts, *written]
        self.lake.discard(_without(drafts, files))
        return files

    def _groups(self, files: Iterable[DataFile]) -> Iterator[Sources]:
        today = datetime.now(ZoneInfo(self.timezone) if self.timezone else UTC).date()
        last = (today - MERGED_AFTER).isoformat()
        partitions: dict[object, dict[str, Sources]] = defaultdict(lambda: defaultdict(list))
        for file in files:
            if file.group is not None or not file.is_foreign:
                partitions[tuple(file.partition.items())][file.path].append(file)
        for by_path in partitions.values():
            groups = list(by_path.values())
            partition = groups[0][0].partition
            day = partition.get(EVENT_DATE) or partition.get(PERIOD_DATE)
            if day and day <= last and len(groups) > math.ceil(_size(*groups) / FILE_BYTES):
                groups = list(_filled(groups))
            yield from (own for own in groups if len(own) > 1 or own[0].group is not None)

    def _writer(
        self, schema: pa.Schema, partition_by: Sequence[str], info: TableInfo | None
    ) -> MergedFiles:
        by_delivery = info is not None and is_by_delivery(info.process)
        return MergedFiles(self.lake, schema, partition_by, by_delivery, self.compression)

    def _written(self, writer: MergedFiles, groups: Sequence[Sources]) -> list[DataFile]:
        encoded = [one for own in groups for one in own if one.rows < COPIED_ROWS]
        if _size(*groups) <= _DRIVER_COPIES and _size(encoded) <= _DRIVER_ENCODES:
            return list(map(writer.write, groups))
        return run_tasks(self.spark, writer.write, groups, size=_size)


def _remaining(
    table: Table, partitions: Collection[Partition], gone: Collection[DataFile]
) -> list[DataFile]:
    """Lists what the partitions keep without `gone`: whole files, and the others' last slices."""
    wanted = {c: {one[c] for one in partitions} for c in table.partition_by}
    held = within(table.files(**wanted), partitions) if partitions else []
    held = table.with_shares(held)
    sliced = {one.path for one in gone if one.group is not None}
    addresses = {one.address for one in by_period(gone)}
    slices = by_period(table.slices([file for file in held if file.path in sliced]))
    return [*_without(held, gone), *rejoined(one for one in slices if one.address not in addresses)]


def _filled(files: Iterable[Sources]) -> Iterator[Sources]:
    """Groups files in their order, so that each group but the last reaches the full size."""
    group: Sources = []
    for own in files:
        if _size(own) >= FILE_BYTES:
            yield own
        elif _size(group := [*group, *own]) >= FILE_BYTES:
            yield group
            group = []
    if group:
        yield group


def _size(*groups: Sources) -> int:
    return sum(file.size for own in groups for file in own)


def _without(files: Iterable[DataFile], others: Iterable[DataFile]) -> list[DataFile]:
    paths = {file.path for file in others}
    return [file for file in files if file.path not in paths]


def _distinct(partitions: Iterable[Partition]) -> list[Partition]:
    return [dict(items) for items in dict.fromkeys(tuple(one.items()) for one in partitions)]
