"""Reads one version of a Delta table, and what watcherd records in its metadata."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, date, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.places import commit_path
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake.builds import Built, read_builds
from watcherd_jobs.lake.files import EVENT_DATE, HIT_DATE, PERIOD_DATE, DataFile, date_of
from watcherd_jobs.lake.nesting import as_stored, conflicts
from watcherd_jobs.lake.slices import (
    SLICE_ROWS,
    Index,
    by_period,
    is_by_delivery,
    month_of,
    read_index,
    read_shares,
    rejoined,
    row_groups,
)

if TYPE_CHECKING:
    from deltalake import DeltaTable

    from watcherd_jobs.lake.store import Lake

FORMAT_VERSION = 2
IN_PRODUCTION = "in_production"  # marks a file of the log, in development
RUN_KEY = "watcherdRun"  # in a commit's information

# deltalake can change a schema together with the files, but not a table's properties. So labels
# ride on their own columns, and the rest on the first partition column, or else the first column.
_INFO_KEY = b"watcherd"
_LABEL_KEY = b"label"
_UNREADABLE_FEATURES = {"deletionVectors", "columnMapping"}
_COLUMN_MAPPING_VERSION = 2


@dataclass(frozen=True)
class TableInfo:
    app: str
    report_suite: str
    process: str
    view: str | None = None
    display_name: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # by column
    details: Mapping[str, str] = field(default_factory=dict)  # whatever else its process keeps


def with_info(
    schema: pa.Schema, info: TableInfo, partition_by: Sequence[str], format_version: int
) -> pa.Schema:
    anchor = (partition_by or schema.names)[0]
    record = asdict(info) | {"format": format_version}
    del record["labels"]
    labels = info.labels

    def annotated(column: pa.Field) -> pa.Field:
        metadata = {_LABEL_KEY: labels[column.name]} if column.name in labels else {}
        if column.name == anchor:
            metadata[_INFO_KEY] = json.dumps(record, sort_keys=True)
        return pa.field(column.name, column.type, metadata=metadata or None)

    return pa.schema(map(annotated, schema))


class Handle:
    """Holds what the log says of one version of a table, and deltalake's handle on it.

    deltalake keeps the keys or token that it opened a table with, and a step can outlast them, so
    the handle is opened again when they change.
    """

    def __init__(self, lake: "Lake", name: str, version: int | None = None) -> None:
        self._lake, self._name = lake, name
        self._open(version)
        self.version: int = self._delta.version()
        self.partition_by = tuple(self._delta.metadata().partition_columns)
        self.annotated_schema = pa.schema(self._delta.schema().to_arrow())
        self._commit = self._stamp()
        self.shares: Index = {}  # of the files that have been asked about

    @cached_property
    def actions(self) -> pa.Table:
        return pa.table(self.current().get_add_actions(flatten=True))

    def is_newest(self) -> bool:
        """Says whether this is still the table's newest version, without reading the log.

        The commit itself is looked at too, since the table may have been restored or made anew.
        """
        has_next = self._lake.exists(commit_path(self._name, self.version + 1))
        return not has_next and None not in self._commit and self._stamp() == self._commit

    def _stamp(self) -> tuple[int | None, int | None]:
        path = self._lake.full_path(commit_path(self._name, self.version))
        info = self._lake.filesystem.get_file_info(path)
        return info.size, info.mtime_ns

    def current(self) -> "DeltaTable":
        if self._lake.delta_location(self._name)[1] != self._options:
            self._open(self.version)
        return self._delta

    def _open(self, version: int | None) -> None:
        from deltalake import DeltaTable

        uri, options = self._lake.delta_location(self._name)
        self._delta = DeltaTable(uri, version, storage_options=dict(options))
        self._options = options


class Table:
    """A snapshot of a Delta table, which does not see later commits. It stays on the driver."""

    def __init__(self, lake: "Lake", name: str, handle: Handle) -> None:
        self.lake = lake
        self.name = name
        self.handle = handle
        self.version = handle.version
        self.partition_by: tuple[str, ...] = handle.partition_by
        self.annotated_schema = handle.annotated_schema
        self.format_version = FORMAT_VERSION
        self.info = self._read_info()

    @property
    def delta(self) -> "DeltaTable":
        return self.handle.current()

    @cached_property
    def schema(self) -> pa.Schema:
        """Gives every column, including the partition columns, without watcherd's metadata."""
        return pa.schema(column.remove_metadata() for column in self.annotated_schema)

    @property
    def id(self) -> str:
        """Delta's id for the table, which differs from that of an earlier table of its name."""
        return str(self.delta.metadata().id)

    def at(self, version: int) -> "Table | None":
        """Opens the table at `version`, or returns None if the log no longer reaches that far."""
        from deltalake.exceptions import DeltaError

        if version == self.version:
            return self
        try:
            return Table(self.lake, self.name, Handle(self.lake, self.name, version))
        except DeltaError:
            if self.lake.exists(commit_path(self.name, 0)):
                raise
            return None

    def scan(self, columns: Sequence[str]) -> pa.Table:
        """Reads whole columns through deltalake, which knows features that our tables never use."""
        return pa.table(self.delta.scan(list(columns)))

    def committed_at(self) -> datetime:
        (commit,) = self.delta.history(1)
        return datetime.fromtimestamp(commit["timestamp"] / 1000, UTC)

    def built_at(self) -> int:
        """Gives the time, in milliseconds, at which a process last built any of its dates."""
        times = [built.at for built in self.builds.values() if built.at]
        return max(times or (file.added_at for file in self.files()), default=0)

    @cached_property
    def builds(self) -> dict[date, Built]:
        """Says what each date was built from. Only the tables that processes build have this."""
        return read_builds(self)

    @cached_property
    def paths_by_date(self) -> dict[date, list[str]]:
        paths = defaultdict(list)
        if self.file_count:
            days = self._values(self._actions, self.partition_by[0]).to_pylist()
            for day, path in zip(days, self._actions["path"].to_pylist(), strict=True):
                paths[day[:10]].append(unquote(path))
        return {date.fromisoformat(day): own for day, own in paths.items()}

    def periods_on(self, day: date) -> set[str]:
        return self.periods_by_date.get(day, set())

    @cached_property
    def periods_by_date(self) -> dict[date, set[str]]:
        """Gives the periods that have rows on each date, in a table that is kept by delivery."""
        periods: dict[date, set[str]] = defaultdict(set)
        if self.info and is_by_delivery(self.info.process):
            for file in self.with_shares(self.files()):
                periods[date_of(file)].update(filter(None, file.periods))
        return dict(periods)

    @property
    def is_by_date(self) -> bool:
        """Says whether it has one partition for each date, so that a date's files can be merged."""
        return self.partition_by in ((EVENT_DATE,), (PERIOD_DATE,))

    @property
    def is_indexed(self) -> bool:
        """Says whether its files mix deliveries, which its index of slices then tells apart."""
        return self.is_by_date and self.info is not None and is_by_delivery(self.info.process)

    def slices(self, files: Iterable[DataFile]) -> list[DataFile]:
        """Cuts the files into slices that a task can hold. A small file is its own slice."""
        return [
            one for file in self.with_shares(files) for one in row_groups(file) if one.rows != 0
        ]

    def slices_on(self, days: Iterable[date]) -> list[DataFile]:
        return self.slices(self.files(**{self.partition_by[0]: list(map(str, days))}))

    def newest_slices(self) -> list[DataFile]:
        """Lists the slices of the last date, with the latest deliveries first."""
        slices = self.slices_on(sorted(self.paths_by_date)[-1:])
        return sorted(slices, key=lambda one: max(one.periods, default=""), reverse=True)

    def slices_of(self, periods: Collection[str]) -> list[DataFile]:
        """Lists the slices that have the rows of those deliveries, on any date."""
        wanted = set(periods)
        days = [day for day, own in self.periods_by_date.items() if own & wanted]
        return [one for one in by_period(self.slices_on(days)) if one.period in wanted]

    def slices_built_by(self, run_id: int) -> list[DataFile]:
        # A merged file is named for the newest run that it has rows of.
        files = (file for file in self.files() if (file.run_id or 0) >= run_id)
        return rejoined(one for one in by_period(self.slices(files)) if one.run_id == run_id)

    def with_shares(self, files: Iterable[DataFile]) -> list[DataFile]:
        """Gives their shares to the files that mix deliveries, or are too large for a task."""
        files, known = list(files), self.handle.shares
        if self.is_indexed:
            months = {month_of(file) for file in files if file.path not in known}
            for index in self.lake.each(partial(read_index, self.lake, self.name), months):
                known.update(index)
        unread = {
            file.path: file
            for file in files
            if file.path not in known
            and (self.is_indexed or (self.is_by_date and file.rows > SLICE_ROWS))
        }
        read = self.lake.each(lambda p: read_shares(self.lake, unread[p], self.is_indexed), unread)
        known.update((file.path, file.shares) for file in read)
        return [replace(f, shares=known[f.path]) if f.path in known else f for f in files]

    def newest_file(self) -> DataFile:
        (file,) = self._as_files(self._actions.sort_by("modification_time")[-1:])
        return file

    def first_paths(self, column: str) -> dict[str, str]:
        """Gives the first file's path for each value of a partition column."""
        if not self.file_count:
            return {}
        values = self._values(self._actions, column).to_pylist()
        paths = zip(values, self._actions["path"].to_pylist(), strict=True)
        return dict(sorted(paths, reverse=True))

    def files(self, **wanted: Collection[str]) -> list[DataFile]:
        """Lists the files in path order. `files(event_date=days)` lists only those partitions."""
        actions = self._actions
        for column, values in wanted.items():
            if actions.num_rows:
                among = pa.array(list(values), pa.string())
                actions = actions.filter(pc.is_in(self._values(actions, column), among))
        return self._as_files(actions)

    def partition_values(self, column: str) -> list[str]:
        if not self.file_count:
            return []
        return sorted(pc.unique(self._values(self._actions, column)).to_pylist())

    @property
    def file_count(self) -> int:
        return int(self._actions.num_rows)

    def changed_types(self, schema: pa.Schema) -> list[str]:
        """Lists the fields that `schema` retypes or respells, which needs every file replaced."""
        return list(conflicts(self.schema, as_stored(schema)))

    def refuse_changed_types(self, schema: pa.Schema) -> None:
        if changed := self.changed_types(schema):
            raise JobError(
                f"In table {self.name}, the type or spelling of {listed(changed)} would change"
                " while other dates keep the old one. Run all dates at once, or use a new"
                " column name."
            )

    def schema_with(self, schema: pa.Schema) -> pa.Schema:
        """Adds the table's other columns to `schema`, and raises if that changes a type."""
        self.refuse_changed_types(schema)
        return pa.unify_schemas([as_stored(schema), self.schema], promote_options="permissive")

    def refuse_other_suite(self, report_suite: str) -> None:
        if self.info is None:
            raise JobError(
                f"The store has a table {self.name} that watcherd did not make. "
                "Give the app another prefix or store."
            )
        if self.info.report_suite != report_suite:
            raise JobError(
                f"Table {self.name} holds report suite '{self.info.report_suite}' for app "
                f"'{self.info.app}', so '{report_suite}' cannot be written to it. "
                "Give this app another prefix or store."
            )

    def refuse_unreadable(self) -> None:
        """Raises if the table uses a Delta feature under which its files alone give wrong rows."""
        protocol = self.delta.protocol()
        features = _UNREADABLE_FEATURES.intersection(protocol.reader_features or ())
        if features or protocol.min_reader_version == _COLUMN_MAPPING_VERSION:
            raise JobError(
                "Another program turned on deletion vectors or column mapping in table "
                f"{self.name}. watcherd cannot read those. Query it with that program."
            )

    @cached_property
    def _actions(self) -> pa.Table:
        return self.handle.actions

    @staticmethod
    def _values(actions: pa.Table, column: str) -> pa.ChunkedArray:
        return actions[f"partition.{column}"].cast(pa.string())

    def _as_files(self, actions: pa.Table) -> list[DataFile]:
        def as_file(action: dict[str, Any]) -> DataFile:
            first, last = action.get(f"min.{HIT_DATE}"), action.get(f"max.{HIT_DATE}")
            values = {name: action[f"partition.{name}"] for name in self.partition_by}
            return DataFile(
                table=self.name,
                path=unquote(action["path"]),  # another program's may be escaped, or have a null
                partition={name: str(one) for name, one in values.items() if one is not None},
                rows=action["num_records"],
                size=action["size_bytes"],
                hit_dates=(first, last) if first and last else None,
                in_production=bool(action.get(IN_PRODUCTION)),
                added_at=action["modification_time"],
            )

        return sorted(map(as_file, actions.to_pylist()), key=lambda file: file.path)

    def _read_info(self) -> TableInfo | None:
        """Reads watcherd's metadata. Returns None for a table that another program made."""
        metadata = {c.name: own for c in self.annotated_schema if (own := c.metadata)}
        text = next((m[_INFO_KEY] for m in metadata.values() if _INFO_KEY in m), None)
        if text is None:
            return None
        record = json.loads(text)
        if record["format"] > FORMAT_VERSION:
            raise JobError(
                f"Table {self.name} has format {record['format']}, and this watcherd reads up to "
                f"format {FORMAT_VERSION}. Upgrade watcherd."
            )
        self.format_version = record["format"]
        record["labels"] = {
            name: m[_LABEL_KEY].decode() for name, m in metadata.items() if _LABEL_KEY in m
        }
        return TableInfo(**{known.name: record[known.name] for known in fields(TableInfo)})
