"""Cuts a table's files into slices, which are small enough for a task, by row group and delivery.

A merged file has many deliveries' rows. `TABLE/_slices/MONTH.json` says how many each has in each
row group, so the driver plans without opening a file. That is only a copy: a file that it lacks is
read instead.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow.parquet as pq
from pydantic import TypeAdapter

from watcherd_jobs.lake.files import PERIOD, DataFile, Share, date_of
from watcherd_jobs.lake.parquet import share_keys

if TYPE_CHECKING:
    from watcherd_jobs.lake.store import Lake
    from watcherd_jobs.lake.table import Table

SLICE_ROWS = 100_000  # a file with more is read a row group at a time

Index = dict[str, tuple[Share, ...]]  # by path
_INDEX = TypeAdapter(Index)
# The processes that replace one delivery's rows at a time.
_BY_DELIVERY = ("loader", "event", "connector")


def is_by_delivery(process: str) -> bool:
    return process in _BY_DELIVERY


def row_groups(file: DataFile) -> list[DataFile]:
    """Cuts a file into a slice for each row group of its shares. A file of one stays as it is."""
    groups = defaultdict(list)
    for share in file.shares:
        groups[share.group].append(share)
    return [_slice(file, own) for own in groups.values()] if len(groups) > 1 else [file]


def by_period(slices: Iterable[DataFile]) -> list[DataFile]:
    """Cuts the slices further, so that each has the rows of one delivery."""
    return [
        part
        for one in slices
        for part in ([_slice(one, [s]) for s in one.shares] if len(one.shares) > 1 else [one])
    ]


def rejoined(
    slices: Iterable[DataFile], key: Callable[[DataFile], Hashable] = lambda _: None
) -> list[DataFile]:
    """Rejoins the slices of each row group that have the same `key`, so that it is read once."""
    groups = defaultdict(list)
    for one in slices:
        groups[one.path, one.group, key(one)].append(one)
    return [
        replace(
            own[0],
            rows=sum(one.rows for one in own),
            size=sum(one.size for one in own),
            shares=tuple(share for one in own for share in one.shares),
        )
        for own in groups.values()
    ]


def _slice(file: DataFile, shares: list[Share]) -> DataFile:
    rows = sum(share.rows for share in shares)
    size = file.size * rows // max(sum(share.rows for share in file.shares), 1)
    return replace(file, rows=rows, size=size, shares=tuple(shares), group=shares[0].group)


def read_shares(lake: "Lake", file: DataFile, by_delivery: bool) -> DataFile:
    """Returns the file with its shares, which are read from it if it has none."""

    def shares(parquet: pq.ParquetFile) -> Iterator[Share]:
        for group in range(parquet.num_row_groups):
            whole = Share(group, "", parquet.metadata.row_group(group).num_rows, file.run_id or 0)
            if PERIOD in file.partition or not by_delivery:
                yield whole._replace(period=file.partition.get(PERIOD, ""))
                continue
            keys = share_keys(parquet, file, group)
            counts = keys.group_by(keys.column_names, use_threads=False).aggregate(
                [([], "count_all")]
            )
            for one in counts.to_pylist():
                yield whole._replace(rows=one.pop("count_all"), **one)

    if file.shares:
        return file
    with lake.opened(file) as source:
        return replace(file, shares=tuple(shares(pq.ParquetFile(source))))


def read_index(lake: "Lake", table: str, month: str) -> Mapping[str, tuple[Share, ...]]:
    return lake.read_mapping(_path(table, month), _INDEX)


def save_index(lake: "Lake", name: str, table: "Table | None", files: Collection[DataFile]) -> None:
    """Saves the shares of `files`, ahead of their commit, beside those of the table's own files."""
    by_month: dict[str, Index] = defaultdict(dict)
    for file in files:
        by_month[month_of(file)][file.path] = read_shares(lake, file, True).shares
    held = {path for own in table.paths_by_date.values() for path in own} if table else set()

    def save(month: str) -> None:
        before = read_index(lake, name, month)
        index = {path: own for path, own in before.items() if path in held} | by_month[month]
        if index != before:
            lake.write_bytes(_path(name, month), _INDEX.dump_json(index))

    lake.each(save, by_month)


def month_of(file: DataFile) -> str:
    return f"{date_of(file):%Y-%m}"


def _path(table: str, month: str) -> str:
    return f"{table}/_slices/{month}.json"
