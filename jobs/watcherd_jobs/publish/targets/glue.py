"""Publishes Parquet files to S3, and registers their table, partitions and views for Athena."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from watcherd.contract.access import GlueAccess
from watcherd.contract.publish import GlueTarget
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.publish.marks import MARK
from watcherd_jobs.publish.sql import ATHENA, athena_view, sql_type, without_unlike_nests
from watcherd_jobs.publish.tables import WHOLE, Days, Rows, files_by_day
from watcherd_jobs.publish.targets import aws
from watcherd_jobs.publish.targets.files import partition_keys
from watcherd_jobs.publish.targets.glue_files import GRACE, VersionedFiles
from watcherd_jobs.reading.views import Source, View

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")
Entry = dict[str, Any]  # of a table, a view or a partition
Partitions = Mapping[tuple[str, ...], Entry]  # each one's storage, by its values

_OURS = {"watcherd": "published"}
_MARK_KEY = "watcherd_mark"  # not the description: Trino takes a view with one for a table
_HIVE = "org.apache.hadoop.hive.ql.io.parquet"
_PARQUET = {
    "InputFormat": f"{_HIVE}.MapredParquetInputFormat",
    "OutputFormat": f"{_HIVE}.MapredParquetOutputFormat",
    "SerdeInfo": {"SerializationLibrary": f"{_HIVE}.serde.ParquetHiveSerDe"},
}
_PARTITIONS_PER_CALL = 25  # the most that a deletion takes


@contextmanager
def opened(spark: "SparkSession", lake: Lake, target: GlueTarget) -> Iterator["Glue"]:
    aws.require_s3("Athena", target.files.place)
    access = lake.credentials.targets[target.connection]
    assert isinstance(access, GlueAccess)
    with aws.explained("Glue", target.connection):
        yield Glue(VersionedFiles(spark, lake, target.files), access, target)


class Glue:
    def __init__(self, files: VersionedFiles, access: GlueAccess, target: GlueTarget) -> None:
        self._files, self._access, self._target = files, access, target
        self._database = {"DatabaseName": target.schema_name.lower()}
        self._glue = aws.client("glue", access.aws)

    def holds(self, rows: Rows) -> bool:
        entry = self._get(rows.table)
        return self._files.holds(rows) and entry is not None and self._has_keys(entry, rows)

    def replace(self, table: Table, rows: Rows, days: Days, views: Sequence[View]) -> None:
        keys, old = partition_keys(rows, self._files.layout), self._get(rows.table)
        if old and not self._has_keys(old, rows):
            self._glue.delete_table(**self._database, Name=rows.table)  # its files stay
            old = None
        if not keys:  # even for a new column alone, so that the table always has a folder
            days = {WHOLE: files_by_day(table).get(WHOLE, [])}
        folders = self._files.add_versions(table, rows, days)
        self._glue = aws.client("glue", self._access.aws)
        # New columns go last, since Athena compares a partition's with the table's by position.
        earlier = old["StorageDescriptor"]["Columns"] if old else []
        types = {column["Name"]: column["Type"] for column in earlier}
        types |= {name.lower(): _hive_type(kind) for name, kind in rows.types.items()}
        columns = [{"Name": name, "Type": kind} for name, kind in types.items() if name not in keys]

        def storage(folder: str | None) -> Entry:
            location = self._root(rows) + (f"{folder}/" if folder else "")
            return _PARQUET | {"Location": location, "Columns": columns}

        entry = {
            "Name": rows.table,
            "TableType": "EXTERNAL_TABLE",
            "Parameters": _OURS | {"classification": "parquet", "EXTERNAL": "TRUE"},
            "PartitionKeys": [{"Name": key, "Type": types[key]} for key in keys],
            "StorageDescriptor": storage(None if keys else folders[0]),
        }
        there = self._partitions(rows.table) if old and keys else {}
        # Athena refuses a partition whose struct lacks a field that the table's has gained. This
        # comes before the table, whose old types are what tells a retry that it is still to do.
        if any(types[column["Name"]] != column["Type"] for column in earlier):
            self._update(rows.table, {k: one | {"Columns": columns} for k, one in there.items()})
        self._put(entry, old)
        if keys:
            written = {_values(folder): storage(folder) for folder in folders}
            dates = set(map(str, days))
            self._swap(rows.table, {k: one for k, one in there.items() if k[0] in dates}, written)
        for view in views:
            self._replace_view(view, MARK)

    def has_table(self, name: str) -> bool:
        return self._find(name) is not None

    def mark_on(self, view: str) -> str | None:
        if (entry := self._find(view)) is None:
            return None
        return entry["Parameters"].get(_MARK_KEY, MARK) if _is_published(entry) else ""

    def replace_view_across(self, view: View, mark: str) -> None:
        def held(source: Source) -> set[str]:
            entry = self._get(source.table) or {}
            columns = entry.get("StorageDescriptor", {}).get("Columns", [])
            there = {
                one["Name"]: one["Type"] for one in (*columns, *entry.get("PartitionKeys", []))
            }
            return {
                c.name for c in source.schema if there.get(c.name.lower()) == _hive_type(c.type)
            }

        self._replace_view(without_unlike_nests(view.within(held)), mark)

    def _replace_view(self, view: View, mark: str) -> None:
        entry = _view(view, self._database["DatabaseName"])
        entry["Parameters"][_MARK_KEY] = mark
        self._put(entry, self._get(view.name))

    def sweep(self, rows: Rows, *, at_once: bool) -> None:
        if not (entry := self._get(rows.table)):
            return
        storages = [entry["StorageDescriptor"]]
        if entry.get("PartitionKeys"):
            storages = list(self._partitions(rows.table).values())
        paths = (one["Location"].removeprefix(self._root(rows)) for one in storages)
        in_use = {path.partition("/")[0] for path in paths}
        self._files.sweep(rows, in_use, timedelta(0) if at_once else GRACE)

    def _root(self, rows: Rows) -> str:
        return (self._target.files.place / rows.table).uri + "/"

    def _has_keys(self, entry: Entry, rows: Rows) -> bool:
        keys = [key["Name"] for key in entry.get("PartitionKeys", [])]
        return keys == partition_keys(rows, self._files.layout)

    def _find(self, name: str) -> Entry | None:
        try:
            entry: Entry = self._glue.get_table(**self._database, Name=name)["Table"]
        except self._glue.exceptions.EntityNotFoundException:
            return None
        return entry

    def _get(self, name: str) -> Entry | None:
        entry = self._find(name)
        if entry and not _is_published(entry):
            raise JobError(
                f"Glue has a {self._target.schema_name}.{name} that watcherd did not publish."
                " Drop it, or give the target another `schema`."
            )
        return entry

    def _put(self, entry: Entry, old: Entry | None) -> None:
        if old:
            self._glue.update_table(**self._database, TableInput=entry, SkipArchive=True)
            return
        with suppress(self._glue.exceptions.EntityNotFoundException):
            self._glue.create_table(**self._database, TableInput=entry)
            return
        self._glue.create_database(DatabaseInput={"Name": self._database["DatabaseName"]})
        self._glue.create_table(**self._database, TableInput=entry)

    def _partitions(self, table: str) -> Partitions:
        pages = self._glue.get_paginator("get_partitions")
        return {
            tuple(one["Values"]): one["StorageDescriptor"]
            for page in pages.paginate(**self._database, TableName=table, ExcludeColumnSchema=True)
            for one in page["Partitions"]
        }

    def _swap(self, table: str, old: Partitions, new: Partitions) -> None:
        """Makes `new` take the place of `old`. Each partition moves to its folder in one step."""
        where = {**self._database, "TableName": table}
        self._update(table, {values: new[values] for values in new.keys() & old.keys()})
        for batch in _batches(sorted(new.keys() - old.keys())):
            inputs = [{"Values": list(one), "StorageDescriptor": new[one]} for one in batch]
            reply = self._glue.batch_create_partition(**where, PartitionInputList=inputs)
            _check(reply, "AlreadyExistsException")  # as when the client has repeated the call
        for batch in _batches(sorted(old.keys() - new.keys())):
            inputs = [{"Values": list(one)} for one in batch]
            reply = self._glue.batch_delete_partition(**where, PartitionsToDelete=inputs)
            _check(reply, "EntityNotFoundException")

    def _update(self, table: str, partitions: Partitions) -> None:
        entries = [
            {
                "PartitionValueList": list(values),
                "PartitionInput": {"Values": list(values), "StorageDescriptor": storage},
            }
            for values, storage in sorted(partitions.items())
        ]
        where = {**self._database, "TableName": table}
        for batch in _batches(entries):
            _check(self._glue.batch_update_partition(**where, Entries=batch))


def _is_published(entry: Entry) -> bool:
    return bool(_OURS.items() <= entry.get("Parameters", {}).items())


def _values(folder: str) -> tuple[str, ...]:
    """Returns a partition's values, which name the folders inside its version's."""
    return tuple(part.partition("=")[2] for part in folder.split("/")[1:])


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    size = _PARTITIONS_PER_CALL
    return (items[start : start + size] for start in range(0, len(items), size))


def _check(reply: Entry, harmless: str | None = None) -> None:
    """Raises if a batch call refused a partition. Glue says so in its reply, and does not fail."""
    for detail in (error["ErrorDetail"] for error in reply.get("Errors", [])):
        if detail["ErrorCode"] != harmless:
            raise RetryableError(f"Glue refused a partition: {detail.get('ErrorMessage')}")


def _hive_type(kind: pa.DataType) -> str:
    """Returns the Hive type for an Arrow type, without the spaces and quotes that Glue refuses."""
    return sql_type(kind).sql("hive").lower().replace(" ", "").replace("`", "")


def _view(view: View, database: str) -> Entry:
    """Returns the catalog entry of a view, in the form that Athena itself stores."""
    query, types = athena_view(view, database)
    names = [name.lower() for name in query.named_selects]
    declared = (ATHENA.type_name(kind).lower() for kind in types)
    definition = {
        "originalSql": ATHENA.sql(query),
        "catalog": "awsdatacatalog",
        "schema": database,
        "columns": [{"name": n, "type": kind} for n, kind in zip(names, declared, strict=True)],
    }
    encoded = base64.b64encode(json.dumps(definition).encode()).decode()
    columns = [{"Name": n, "Type": _hive_type(kind)} for n, kind in zip(names, types, strict=True)]
    # Glue takes a view without an owner or a SerDe, but engines then cannot read it.
    return {
        "Name": view.name,
        "Owner": "watcherd",
        "TableType": "VIRTUAL_VIEW",
        "Parameters": _OURS | {"presto_view": "true", "comment": "Presto View"},
        "PartitionKeys": [],
        "ViewOriginalText": f"/* Presto View: {encoded} */",
        "ViewExpandedText": "/* Presto View */",
        "StorageDescriptor": {"Columns": columns, "Location": "", "SerdeInfo": {}},
    }
