"""Describes a table's Parquet files by their metadata, without reading their rows."""

import re
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

# Partition values are text: `{"event_date": "2026-03-01"}`, or `{"period": "2026-03-01T13"}`.
Partition = Mapping[str, str]

EVENT_DATE = "event_date"  # the first partition column of every table but the loader's
PERIOD = "period"  # the column that names a row's delivery, and partitions tb_raw
PERIOD_DATE = "period_date"  # the delivery's date, which partitions tb_rejects
# The one column whose range the log keeps. An id there would outlive an erasure.
HIT_DATE = "hit_date"
# In format 1, this and a date were the tag of the connector's files in tb_rejects.
XDM_TAG = "xdm"
_OWN_PATH = re.compile(r"[a-z]\w*=[^/]*/.+|run\d+-[^/]*\.parquet")


class Share(NamedTuple):
    """Counts the rows that one delivery has in one row group of a file."""

    group: int
    period: str  # empty in a table without that column
    rows: int
    run_id: int  # of the run that built them, or 0
    event_date: str = ""  # in tb_rejects, where it tells the connector's rows from the loader's

    @property
    def key(self) -> str:
        """Tells the share from the others of its row group."""
        return self.period + self.event_date


@dataclass(frozen=True)
class DataFile:
    """Describes one Parquet file of a table, or a slice of one.

    A slice is one row group, or the rows that some deliveries have in it (see `slices.py`). A file
    never changes, so `address` and a position find the same row for good.
    """

    table: str
    path: str  # from the table's folder
    partition: Partition
    rows: int
    size: int
    hit_dates: tuple[date, date] | None = None  # first and last, where it has that column
    in_production: bool = False  # as development sees it
    added_at: int = field(default=0, compare=False)  # to its table, in milliseconds
    shares: tuple[Share, ...] = field(default=(), compare=False)  # the table's log has none
    group: int | None = None  # of a slice, whose `size` is then its part of the file's

    @property
    def address(self) -> str:
        """Names the file, or tells the slice from the file's others."""
        return self.path if self.group is None else f"{self.path}#{self.group}.{self.shares[0].key}"

    @property
    def periods(self) -> tuple[str, ...]:
        if PERIOD in self.partition:
            return (self.partition[PERIOD],)
        return tuple(dict.fromkeys(share.period for share in self.shares))

    @property
    def period(self) -> str:
        """Gives the delivery of rows that are all from one."""
        (period,) = self.periods
        return period

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def run_id(self) -> int | None:
        """Gives the run that built its rows, or None for a file that another program wrote."""
        if self.shares and not self.is_foreign:
            return max(share.run_id for share in self.shares)
        number = self.name.partition("-")[0].removeprefix("run")
        return int(number) if number.isdecimal() else None

    @property
    def is_foreign(self) -> bool:
        """Says whether another program wrote the file, which may then have other types."""
        return not self.name.startswith("run")

    @property
    def tag(self) -> str:
        return tag_in(self.name)

    @property
    def is_of_xdm(self) -> bool:
        """Says whether these rows of tb_rejects are the connector's."""
        return any(share.event_date for share in self.shares) or self.tag.startswith(XDM_TAG)


def date_of(file: DataFile) -> date:
    """Gives the date of a file's hits or, in the loader's tables, that of their delivery."""
    return date.fromisoformat(next(iter(file.partition.values()))[:10])


def within(files: Collection[DataFile], partitions: Collection[Partition]) -> list[DataFile]:
    """Picks the files that lie in any of the partitions."""
    wanted = {frozenset(partition.items()) for partition in partitions}
    shapes = {tuple(partition) for partition in partitions}
    return [
        file
        for file in files
        if any(frozenset((c, file.partition[c]) for c in shape) in wanted for shape in shapes)
    ]


def tag_in(name: str) -> str:
    return name.partition("-")[2].partition("-")[0]


def is_own_path(path: str) -> bool:
    """Says whether a path from a table's folder is where watcherd writes rows.

    That is a partition's folder, or a run's file at the top of a table that has no partitions.
    """
    return bool(_OWN_PATH.fullmatch(path))


def new_path(partition: Partition, run_id: int, tag: str) -> str:
    folders = "".join(f"{column}={value}/" for column, value in partition.items())
    return f"{folders}run{run_id}-{tag}-{secrets.token_hex(8)}.parquet"
