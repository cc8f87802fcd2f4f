"""Reads and writes a store: its tables, their Parquet files, and the small files beside them."""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar, cast

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs
from pydantic import TypeAdapter, ValidationError

from watcherd.contract.access import Credentials
from watcherd.contract.places import Place, log_folder
from watcherd_jobs.dictionaries import ENCODED
from watcherd_jobs.lake import disk, filesystems
from watcherd_jobs.lake.builds import Built
from watcherd_jobs.lake.files import EVENT_DATE, HIT_DATE, DataFile, Partition, Share, new_path
from watcherd_jobs.lake.guard import Guard
from watcherd_jobs.lake.parquet import decode, encode, open_parquet
from watcherd_jobs.lake.table import Handle, Table, TableInfo
from watcherd_jobs.spark.compat import blank_task_errors

Answer = TypeVar("Answer")
Key = TypeVar("Key")

_PARALLEL_CALLS = 16
_PARSED_FILES = 512  # an app has about seven for each month


def store_errors() -> tuple[type[Exception], ...]:
    """Returns the kinds of error that a store raises when it cannot be read."""
    from deltalake.exceptions import DeltaError

    return OSError, DeltaError


@lru_cache(_PARSED_FILES)
def _parsed(adapter: TypeAdapter[Any], content: bytes) -> Any:
    try:
        return adapter.validate_json(content)
    except ValidationError:
        return {}


@dataclass(frozen=True)
class Lake:
    """Reads and writes one store. Paths start at the store's root.

    It is small when pickled, so tasks can carry it.
    """

    place: Place
    credentials: Credentials
    run_id: int = 0
    production: "Lake | None" = None  # in development, where it is only read
    guard: Guard | None = field(default=None, compare=False)  # of the step that it serves
    # A run opens each table many times, and reading a wide table's log is slow. The key is the
    # table's URI, since a copy of the lake shares these, and may be for another place.
    handles: dict[str, Handle] = field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"handles": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        """Unpickles the lake in a task. Secrets arrive with it, so errors hide them from now on."""
        vars(self).update(state)
        blank_task_errors(self.credentials.blanked_in)

    # Tables, on the driver. deltalake is imported on use, to spare each worker its start-up.

    def table_names(self) -> list[str]:
        folders = [i.base_name for i in self.listing("") if i.type == fs.FileType.Directory]
        logs = self._infos([log_folder(name) for name in folders])
        found = zip(folders, logs, strict=True)
        return sorted(name for name, log in found if log.type == fs.FileType.Directory)

    def table(self, name: str) -> Table | None:
        """Opens the table as it is now. Returns None before its first commit."""
        table = self._open(name)
        if self.guard:
            self.guard.note_read(self, name, table)
        return table

    def _open(self, name: str) -> Table | None:
        from deltalake.exceptions import DeltaError, TableNotFoundError

        uri, _ = self.delta_location(name)  # refuses a place that cannot hold tables
        if (known := self.handles.get(uri)) and known.is_newest():
            return Table(self, name, known)
        if not self.exists(log_folder(name)):
            return None
        try:
            self.handles[uri] = handle = Handle(self, name)
            return Table(self, name, handle)
        except TableNotFoundError:
            return None
        except (DeltaError, OSError):
            if self._is_local and disk.drop_empty_log_files(self._on_disk(log_folder(name))):
                return self._open(name)
            raise

    def replace(
        self,
        table: str,
        *,
        schema: pa.Schema,
        info: TableInfo,
        partition_by: Sequence[str],
        partitions: Collection[Partition],
        files: Collection[DataFile],
        built: Mapping[date, Built] | None = None,
    ) -> None:
        """Makes `files` the whole content of `partitions`, atomically. Creates the table.

        `{}` is the whole table. Columns that `schema` lacks stay while any old file does.
        `built` says what dates are now built from. Any other date keeps its record.
        """
        from watcherd_jobs.lake import commit

        change = commit.Replacement(table, schema, info, partition_by, partitions, files, built)
        commit.replace(self, change)

    def swap(self, table: Table, old: Collection[DataFile], new: Collection[DataFile]) -> None:
        """Commits `new` in place of `old`, which must hold the same rows, as after a merge.

        It raises, and does not retry, if the table has changed since the snapshot `table`.
        """
        from watcherd_jobs.lake import commit

        commit.swap(self, table, old, new)

    def repartition(
        self,
        table: Table,
        schema: pa.Schema,
        partition_by: Sequence[str],
        files: Collection[DataFile],
        built: Mapping[date, Built],
    ) -> None:
        """Commits `files`, which hold the table's rows, under other partition columns.

        Delta calls that replacing the table. It keeps its history and settings, but gets a new id.
        """
        from watcherd_jobs.lake import commit

        commit.repartition(self, table, schema, partition_by, files, built)

    def delta_location(self, table: str) -> tuple[str, dict[str, str]]:
        return filesystems.delta_location(self.place / table, self.credentials)

    # Data files, in tasks too.

    def write(
        self,
        table: str,
        partition: Partition,
        rows: pa.Table,
        *,
        compression: str = "zstd",
        tag: str = "part",
        period: str = "",
    ) -> DataFile:
        """Writes one file, without partition columns or those that are null in every row.

        `period` is the rows' delivery, in a table that is replaced by delivery.
        """
        names = [name for name in rows.column_names if name not in partition]
        filled = [name for name in names if rows[name].null_count < rows.num_rows]
        path = new_path(partition, self.run_id, tag)
        with self.writing(f"{table}/{path}") as sink:
            encode(rows.select(filled or names[:1]), sink, compression)
            size = sink.tell()
        hit_dates = None
        if HIT_DATE in filled and rows[HIT_DATE].type == pa.date32():
            span = pc.min_max(rows[HIT_DATE]).as_py()
            hit_dates = (span["min"], span["max"])
        day = str(rows[EVENT_DATE][0]) if period and EVENT_DATE in filled else ""
        shares = (Share(0, period, rows.num_rows, self.run_id, day),) if period else ()
        return DataFile(table, path, dict(partition), rows.num_rows, size, hit_dates, shares=shares)

    def read(self, file: DataFile, columns: pa.Schema | Iterable[str] | None = None) -> pa.Table:
        """Reads the rows of a file or a slice in order. Without `columns`, it reads all it has.

        A named column that the file lacks is null: text, unless a schema gives its type. Text
        whose type is ENCODED keeps the file's own dictionary.
        """
        types = {c.name: c.type for c in columns} if isinstance(columns, pa.Schema) else {}
        names = None if columns is None else list(types or columns)
        encoded = [name for name, kind in types.items() if kind == ENCODED]
        with self.opened(file) as source:
            parquet = open_parquet(source, encoded, pre_buffer=not self._is_local)
            held = decode(parquet, file, names)
            count = parquet.metadata.num_rows if file.group is None else file.rows
        if names is None:
            return held
        arrays = dict(zip(held.column_names, held.columns, strict=True))
        for name in file.partition.keys() & names:
            arrays[name] = pa.repeat(file.partition[name], count)
        nulls = {kind: pa.nulls(count, kind) for kind in {pa.string(), *types.values()}}

        def column(name: str) -> pa.Array | pa.ChunkedArray:
            if name not in arrays:
                return nulls[types.get(name, pa.string())]
            values = arrays[name]
            if not types or values.type == types[name]:
                return values
            return (values.cast(pa.string()) if name in encoded else values).cast(types[name])

        return pa.table({name: column(name) for name in names})

    def columns_in(self, file: DataFile) -> set[str]:
        """Returns the names of the columns that the file itself holds, without reading its rows."""
        with self.opened(file) as source:
            return {path[0] for path in pq.ParquetFile(source).reader.column_paths}

    def opened(self, file: DataFile) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path_of(file))

    def copy(self, file: DataFile, tag: str) -> DataFile:
        """Copies a file within its partition, under a new name that has this run's id and `tag`."""
        copy = replace(file, path=new_path(file.partition, self.run_id, tag))
        folder = self._home_of(file).place / file.table
        filesystems.copy(folder / file.path, folder / copy.path, self.credentials)
        return copy

    def missing(self, files: Collection[DataFile]) -> list[DataFile]:
        infos = self._infos([f"{file.table}/{file.path}" for file in files])
        return [file for file, info in zip(files, infos, strict=True) if info.size != file.size]

    def discard(self, files: Iterable[DataFile]) -> None:
        """Removes files that will not be committed."""
        self.each(self.delete, [f"{file.table}/{file.path}" for file in files])

    @property
    def merged_tag(self) -> str:
        """Marks the files that this run merges, which may be named for an earlier run."""
        return f"merged{self.run_id}"

    def discard_uncommitted(self, since: datetime) -> None:
        """Deletes the uncommitted files that this run has written from `since` on.

        It is meant to free disk space, and does nothing in a bucket.
        """
        if not self._is_local:
            return
        for folder in self._on_disk("").iterdir():
            names = (f"run{self.run_id}-*", f"run*-{self.merged_tag}-*")
            written = (path for name in names for path in folder.glob(f"*=*/**/{name}.parquet"))
            if fresh := {path for path in written if path.stat().st_mtime >= since.timestamp()}:
                table = self.table(folder.name)
                held = {folder / file.path for file in (table.files() if table else ())}
                for path in fresh - held:
                    path.unlink(missing_ok=True)

    def sync(self, paths: Iterable[str]) -> None:
        if self._is_local:
            disk.sync(self._on_disk(""), map(self._on_disk, paths))

    # Small files.

    def read_bytes(self, path: str) -> bytes | None:
        try:
            with self.filesystem.open_input_stream(self.full_path(path), compression=None) as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def read_mapping(
        self, path: str, adapter: TypeAdapter[dict[Key, Answer]]
    ) -> Mapping[Key, Answer]:
        """Reads a JSON object, which is empty if the file is absent or damaged.

        Each step reads every month's records. The file is always read, but the same bytes are
        parsed only once, so the result is shared and must not be changed.
        """
        return cast(Mapping[Key, Answer], _parsed(adapter, self.read_bytes(path) or b"{}"))

    def write_bytes(self, path: str, content: bytes) -> None:
        """Writes a file atomically: a reader sees the old content or the new, never a part."""
        self.make_folder(path.rpartition("/")[0])
        if self._is_local:
            draft = self._on_disk(f"{path}.{secrets.token_hex(4)}.tmp")
            disk.write_whole(self._on_disk(""), draft, self._on_disk(path), content)
            return
        filesystems.upload(self.place / path, self.credentials, BytesIO(content))

    def writing(self, path: str) -> AbstractContextManager[Any]:
        """Opens a new file to write. In a folder it shows at once, so nothing may name it yet."""
        self.make_folder(path.rpartition("/")[0])
        return filesystems.writing(self.place / path, self.credentials)

    @property
    def is_paced(self) -> bool:
        """Says whether writing a file again within a second has to wait."""
        return filesystems.is_paced(self.place)

    def read_parquet(self, path: str) -> pa.Table | None:
        content = self.read_bytes(path)
        if content is None:
            return None
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def write_parquet(self, path: str, rows: pa.Table) -> None:
        """Writes a small Parquet file that belongs to no table, such as a lookup."""
        sink = pa.BufferOutputStream()
        pq.write_table(rows, sink, compression="zstd", use_dictionary=False, write_statistics=False)
        self.write_bytes(path, sink.getvalue().to_pybytes())

    def file_size(self, path: str) -> int | None:
        """Returns a file's size in bytes, or None if there is no file at that path."""
        info = self.filesystem.get_file_info(self.full_path(path))
        return int(info.size) if info.is_file else None

    def exists(self, path: str) -> bool:
        info = self.filesystem.get_file_info(self.full_path(path))
        return bool(info.type != fs.FileType.NotFound)

    def delete(self, path: str) -> None:
        filesystems.delete(self.place / path, self.credentials)

    def delete_folder(self, folder: str) -> None:
        """Deletes a folder and all that it holds, if it is there."""
        self.each(self.delete, self.files_under(folder))
        filesystems.delete_emptied(self.place / folder, self.credentials)

    def listing(self, folder: str, *, recursive: bool = False) -> list[fs.FileInfo]:
        return filesystems.listing(self.place / folder, self.credentials, recursive=recursive)

    def files_under(self, folder: str) -> list[str]:
        """Returns the paths of the files in a folder, at any depth."""
        root, found = f"{self.full_path('')}/", self.listing(folder, recursive=True)
        return [info.path.removeprefix(root) for info in found if info.is_file]

    def make_folder(self, folder: str) -> None:
        if self._is_local:  # a bucket has no folders
            self.filesystem.create_dir(self.full_path(folder))

    def each(self, call: Callable[[str], Answer], paths: Iterable[str]) -> list[Answer]:
        """Calls a function on each path. In a bucket, where calls are slow, it runs in parallel."""
        if self._is_local:
            return list(map(call, paths))
        with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
            return list(pool.map(call, paths))

    def path_of(self, file: DataFile) -> str:
        return self._home_of(file).full_path(f"{file.table}/{file.path}")

    def _home_of(self, file: DataFile) -> "Lake":
        return self.production if self.production and file.in_production else self

    def full_path(self, path: str) -> str:
        """Turns a path from the store's root into the path that `filesystem` knows."""
        return f"{self._opened[1].rstrip('/')}/{path}".rstrip("/")

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._opened[0]

    @property
    def _opened(self) -> tuple[fs.FileSystem, str]:
        return filesystems.open_place(self.place, self.credentials)

    @property
    def _is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def _on_disk(self, path: str) -> Path:
        return Path(self.full_path(path))

    def _infos(self, paths: Sequence[str]) -> list[fs.FileInfo]:
        return self.each(self.filesystem.get_file_info, map(self.full_path, paths))
