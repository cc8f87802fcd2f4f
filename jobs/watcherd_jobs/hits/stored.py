"""Reads which deliveries tb_raw holds now, with their records, headers and lookups.

Each load of a delivery leaves a record in the store, and its id in the names of its files. So
the commit of those files alone decides which record is current.
"""

import codecs
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import pyarrow as pa
from pydantic import ConfigDict, Field, TypeAdapter

from watcherd.contract.base import Message
from watcherd.contract.places import own_folder
from watcherd.contract.spec import FeedSpec
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.merchandising import evars_in
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.lake.development import readable_table
from watcherd_jobs.lake.files import HIT_DATE, PERIOD, tag_in

Content = TypeVar("Content")

RAW = "tb_raw"
REJECTS = "tb_rejects"
KEPT_PART = 9999  # the part number of kept late hits, which follow a delivery's own rows
ERASED_REJECTS = "stale/erase.json"  # the periods whose records still count erased rejects
LAST_SCRUB = "last_scrub"  # a random token, which each scrub replaces


class Reading(Message):
    """Holds the settings that decide which rows a delivery's bytes become."""

    encoding: str
    event_file: str
    file_type: str
    lookup_files: tuple[str, ...] | None
    dropped_columns: tuple[str, ...] = ()
    hashed_columns: tuple[str, ...] = ()
    # The eVars that were dropped or hashed inside product lists too, which 0.1.0 did not do.
    dropped_on_products: tuple[int, ...] = ()
    hashed_on_products: tuple[int, ...] = ()

    @classmethod
    def of(cls, feed: FeedSpec) -> Self:
        return cls(
            encoding=codecs.lookup(feed.encoding).name,
            event_file=feed.event_file,
            file_type=feed.file_type,
            lookup_files=feed.lookup_files,
            dropped_columns=feed.dropped_columns,
            hashed_columns=feed.hashed_columns,
            dropped_on_products=tuple(sorted(evars_in(feed.dropped_columns))),
            hashed_on_products=tuple(sorted(evars_in(feed.hashed_columns))),
        )


class Record(Message):
    load_id: str
    period: str
    fingerprint: str
    sent_at: datetime
    reading: Reading
    header: str | None  # a content hash; an empty delivery may have none
    lookups: dict[str, str]  # `browser`: its content hash
    rows: int
    rejects: int
    erased: int = 0
    kept: int = 0  # of the rows: late hits that only an earlier version of the delivery had
    kept_columns: tuple[str, ...] = ()  # the columns that those came with
    is_spare: bool = False  # its date comes from other deliveries, so it has only other dates' hits
    unused: int = 0  # the rows that it lacks for that reason
    undecodable_values: int
    hours: dict[date, tuple[int, ...]]  # the wall-clock hours that have hits
    timezone: str | None = None  # the suite's, if it was known

    @property
    def dates(self) -> frozenset[date]:
        return frozenset(self.hours)

    @property
    def delivered_rows(self) -> int:
        """Counts the sound rows that the delivery itself had, erased and unused ones included."""
        return self.rows - self.kept + self.erased + self.unused


class Held(NamedTuple):
    """Holds the few fields of a record that are needed for every delivery at once."""

    load_id: str
    fingerprint: str
    dates: tuple[date, ...]
    rows: int
    rejects: int
    is_spare: bool = False


_INDEX = TypeAdapter(dict[str, Held])


class Expired(Message):
    """Records what retention has dropped from tb_raw. It is saved before the drop is committed."""

    model_config = ConfigDict(extra="ignore")  # format 1 also listed tb_event's dates here

    today: date | None = None  # the day that retention last counted back from
    raw_rows: dict[str, int] = Field(default_factory=dict)  # by period, erased ones included

    @classmethod
    def read(cls, lake: Lake, prefix: str) -> Self:
        return cls.model_validate_json(lake.read_bytes(own_path(prefix, "dropped.json")) or b"{}")

    def save(self, lake: Lake, prefix: str) -> None:
        lake.write_bytes(own_path(prefix, "dropped.json"), self.model_dump_json().encode())


def own_path(prefix: str, name: str) -> str:
    return f"{own_folder(prefix)}/{name}"


def record_path(prefix: str, period: str, load_id: str) -> str:
    return f"{own_folder(prefix)}/deliveries/{period}-{load_id}.json"


def header_path(prefix: str, content_hash: str) -> str:
    return f"{own_folder(prefix)}/headers/{content_hash}.tsv"


def lookup_path(prefix: str, content_hash: str) -> str:
    return f"{own_folder(prefix)}/lookups/{content_hash}.parquet"


def read_lookup(lake: Lake, prefix: str, record: Record, name: str) -> pa.Table | None:
    """Reads a delivery's lookup, such as `browser`, or gives None if it has none. Works in tasks.

    Its columns are text: `id` (unique), `name`, then `field3`, `field4` and so on.
    """
    if name not in record.lookups:
        return None
    return _required(lake, lookup_path(prefix, record.lookups[name]), Lake.read_parquet)


class Stored:
    """Holds a snapshot of tb_raw, on the driver. Records are read only when asked for."""

    def __init__(self, lake: Lake, prefix: str) -> None:
        self.lake = lake
        self.prefix = prefix
        self.table = readable_table(lake, f"{prefix}_{RAW}")
        self._records: dict[str, Record | None] = {}
        self._headers: dict[str, tuple[str, ...]] = {}
        self._unsaved_months: set[str] = set()

    @property
    def schema(self) -> pa.Schema:
        """Returns tb_raw's schema: `period`, `hit_date`, and every delivered column as text."""
        return self.table.schema if self.table else pa.schema([])

    @property
    def feed_columns(self) -> list[str]:
        return [name for name in self.schema.names if name not in (PERIOD, HIT_DATE)]

    @cached_property
    def index(self) -> dict[str, Held]:
        """Maps each period in tb_raw to its load id, fingerprint, dates and row counts.

        It uses a saved index for each month, and reads only the records that the index lacks.
        """
        paths = self.table.first_paths(PERIOD) if self.table else {}
        load_ids = {key: load_id_in(tag_in(one.rpartition("/")[2])) for key, one in paths.items()}
        months = self.lake.each(self._saved_index, {period[:7] for period in paths})
        index = {
            p: one for own in months for p, one in own.items() if one.load_id == load_ids.get(p)
        }
        lacking = load_ids.keys() - index.keys()
        for one in self.lake.each(lambda period: self._read(period, load_ids[period]), lacking):
            index[one.period] = Held(
                one.load_id, one.fingerprint, tuple(one.hours), one.rows, one.rejects, one.is_spare
            )
        self._unsaved_months = {period[:7] for period in lacking}
        return index

    def save_index(self) -> None:
        index = self.index
        for month in self._unsaved_months:
            own = {period: held for period, held in index.items() if period.startswith(month)}
            self.lake.write_bytes(self._index_path(month), _INDEX.dump_json(own))

    def periods(self) -> list[str]:
        return self.table.partition_values(PERIOD) if self.table else []

    def periods_with_hits_on(self, dates: Collection[date]) -> list[str]:
        wanted = set(dates)
        return sorted(
            period for period, one in self.index.items() if wanted.intersection(one.dates)
        )

    def files(self, periods: Collection[str]) -> list[DataFile]:
        """Lists the periods' files that have rows. Within a period, paths sort as delivered."""
        files = self.table.files(period=periods) if self.table else []
        return [file for file in files if file.rows]

    def readable_files(self, periods: Collection[str]) -> list[DataFile]:
        """Lists the periods' files that have rows, less any that were deleted by hand."""
        files = self.files(periods)
        gone = self.lake.missing([file for file in files if not file.in_production])
        return [file for file in files if file not in gone]

    def record(self, period: str) -> Record | None:
        if period not in self._records:
            files = self.table.files(period=[period]) if self.table else []
            self._records[period] = self._read(period, load_id_in(files[0].tag)) if files else None
        return self._records[period]

    def was_read_as(self, record: Record, feed: FeedSpec) -> bool:
        """Says whether loading the delivery with `feed` would give the same rows and times."""
        # Where the zone was not recorded, `date_time` still gave each hit its date.
        is_dated = record.timezone is None and "date_time" in self.columns(record)
        return record.reading == Reading.of(feed) and (is_dated or record.timezone == feed.timezone)

    def columns(self, record: Record) -> tuple[str, ...]:
        """Returns a delivery's own columns, under their names in tb_raw."""
        if record.header is None:
            return ()
        if record.header not in self._headers:
            path = header_path(self.prefix, record.header)
            text = _required(self.lake, path, Lake.read_bytes).decode()
            self._headers[record.header] = tuple(text.split("\t"))
        return self._headers[record.header]

    def columns_in(self, record: Record, file: DataFile) -> tuple[str, ...]:
        """Gives the columns that a file's hits were delivered with."""
        return record.kept_columns if is_kept(file) else self.columns(record)

    def _read(self, period: str, load_id: str) -> Record:
        content = _required(self.lake, record_path(self.prefix, period, load_id), Lake.read_bytes)
        return Record.model_validate_json(content)

    def _index_path(self, month: str) -> str:
        return own_path(self.prefix, f"index/{month}.json")

    def _saved_index(self, month: str) -> Mapping[str, Held]:
        return (self.lake.production or self.lake).read_mapping(self._index_path(month), _INDEX)


def raw_tag(load_id: str, part: int, chunk: int) -> str:
    return f"{load_id}.{part:04}.{chunk:05}"


def is_kept(file: DataFile) -> bool:
    """Says whether a file of tb_raw holds late hits of an earlier version of its delivery."""
    return f".{KEPT_PART}." in file.tag


def load_id_in(tag: str) -> str:
    return tag.partition(".")[0]


def retagged(file: DataFile, load_id: str) -> str:
    """Gives the tag that a file of tb_raw has in another load, at the same place in its order."""
    return load_id + file.tag.removeprefix(load_id_in(file.tag))


def _required(lake: Lake, path: str, read: Callable[[Lake, str], Content | None]) -> Content:
    content = read(lake, path)
    if content is None and lake.production:
        content = read(lake.production, path)
    if content is None:
        raise JobError(
            f"The store lacks {path}, which tb_raw depends on. "
            "A store must be copied or restored whole, with its _watcherd folder, and no other"
            " program may change tb_raw."
        )
    return content
