"""Publishes Parquet files to S3, and registers their table, partitions and views for Athena."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

import pyarrow as pa
from sqlglot import exp

from watcherd.contract.access import GlueAccess
from watcherd.contract.publish import GlueTarget
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.publish.sql import ATHENA, own_views, relation, sql_type
from watcherd_jobs.publish.tables import Days, Rows
from watcherd_jobs.publish.targets import aws
from watcherd_jobs.publish.targets.files import Change, Files, partition_keys
from watcherd_jobs.reading.views import View

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")

_OURS = {"watcherd": "published"}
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
        yield Glue(Files(spark, lake, target.files), access, target)


class Glue:
    def __init__(self, files: Files, access: GlueAccess, target: GlueTarget) -> None:
        self._files, self._access, self._target = files, access, target
        self._database = {"DatabaseName": target.schema_name.lower()}
        self._glue = aws.client("glue", access.aws)

    def holds(self, rows: Rows) -> bool:
        return self._files.holds(rows) & (self._get(rows.table) is not None)

    def replace(self, table: Table, rows: Rows, days: Days) -> None:
        changes = self._files.write(table, rows, days)
        self._glue = aws.client("glue", self._access.aws)
        keys, old = partition_keys(rows, self._target.files.layout), self._get(rows.table)
        if old and [key["Name"] for key in old.get("PartitionKeys", [])] != keys:
            self._glue.delete_table(**self._database, Name=rows.table)  # its files stay
            old = None
        # New columns go last, since Athena compares a partition's with the table's by position.
        earlier = old["StorageDescriptor"]["Columns"] if old else []
        types = {column["Name"]: column["Type"] for column in earlier}
        types |= {name.lower(): _hive_type(kind) for name, kind in rows.types.items()}
        storage = _PARQUET | {
            "Location": (self._target.files.place / rows.table).uri + "/",
            "Columns": [{"Name": n, "Type": kind} for n, kind in types.items() if n not in keys],
        }
        entry = {
            "Name": rows.table,
            "TableType": "EXTERNAL_TABLE",
            "Parameters": _OURS | {"classification": "parquet", "EXTERNAL": "TRUE"},
            "PartitionKeys": [{"Name": key, "Type": types[key]} for key in keys],
            "StorageDescriptor": storage,
        }
        # Before the table, whose old types are what tells a retry that this is still to do.
        if keys and any(types[column["Name"]] != column["Type"] for column in earlier):
            self._retype_partitions(rows.table, storage["Columns"])
        self._put(entry, old)
        if keys:
            self._replace_partitions(rows.table, storage, len(keys), changes)
        for view in own_views(table):
            self._put(_view(view, self._database["DatabaseName"]), self._get(view.name))

    def _get(self, name: str) -> dict[str, Any] | None:
        try:
            entry: dict[str, Any] = self._glue.get_table(**self._database, Name=name)["Table"]
        except self._glue.exceptions.EntityNotFoundException:
            return None
        if not _OURS.items() <= entry.get("Parameters", {}).items():
            raise JobError(
                f"Glue has a {self._target.schema_name}.{name} that watcherd did not publish."
                " Drop it, or give the target another `schema`."
            )
        return entry

    def _put(self, entry: dict[str, Any], old: dict[str, Any] | None) -> None:
        if old:
            self._glue.update_table(**self._database, TableInput=entry, SkipArchive=True)
            return
        with suppress(self._glue.exceptions.EntityNotFoundException):
            self._glue.create_table(**self._database, TableInput=entry)
            return
        self._glue.create_database(DatabaseInput={"Name": self._database["DatabaseName"]})
        self._glue.create_table(**self._database, TableInput=entry)

    def _retype_partitions(self, table: str, columns: object) -> None:
        """Gives every partition the table's new columns.

        Athena refuses a partition whose struct lacks a field that the table's has gained.
        """
        where = {**self._database, "TableName": table}
        pages = self._glue.get_paginator("get_partitions")
        entries = [
            {
                "PartitionValueList": one["Values"],
                "PartitionInput": {
                    "Values": one["Values"],
                    "StorageDescriptor": one["StorageDescriptor"] | {"Columns": columns},
                },
            }
            for page in pages.paginate(**where, ExcludeColumnSchema=True)
            for one in page["Partitions"]
        ]
        for batch in _batches(entries):
            _failed(self._glue.batch_update_partition(**where, Entries=batch))

    def _replace_partitions(
        self, table: str, storage: dict[str, Any], depth: int, changes: Sequence[Change]
    ) -> None:
        def folders(paths: Iterator[str]) -> set[str]:
            return {path.rpartition("/")[0] for path in paths if path.count("/") == depth}

        def partition(folder: str) -> dict[str, Any]:
            own = storage | {"Location": f"{storage['Location']}{folder}/"}
            return {"Values": _values(folder), "StorageDescriptor": own}

        written = folders(path for change in changes for path in change.written)
        emptied = folders(path for change in changes for path in change.removed) - written
        where = {**self._database, "TableName": table}
        for batch in _batches(sorted(written)):
            inputs = list(map(partition, batch))
            reply = self._glue.batch_create_partition(**where, PartitionInputList=inputs)
            known = _failed(reply, "AlreadyExistsException")
            entries = [
                {"PartitionValueList": one["Values"], "PartitionInput": one}
                for one in inputs
                if one["Values"] in known
            ]
            if entries:
                _failed(self._glue.batch_update_partition(**where, Entries=entries))
        for batch in _batches(sorted(emptied)):
            values = [{"Values": _values(folder)} for folder in batch]
            reply = self._glue.batch_delete_partition(**where, PartitionsToDelete=values)
            _failed(reply, "EntityNotFoundException")


def _values(folder: str) -> list[str]:
    return [part.partition("=")[2] for part in folder.split("/")]


def _batches(items: list[T]) -> Iterator[list[T]]:
    size = _PARTITIONS_PER_CALL
    return (items[start : start + size] for start in range(0, len(items), size))


def _failed(reply: dict[str, Any], expected: str | None = None) -> list[list[str]]:
    """Returns the partitions that a batch call refused with the `expected` error code.

    Any other code raises. Glue reports these errors in its reply, and does not fail the call.
    """
    errors = reply.get("Errors", [])
    for detail in (error["ErrorDetail"] for error in errors):
        if detail["ErrorCode"] != expected:
            raise RetryableError(f"Glue refused a partition: {detail.get('ErrorMessage')}")
    return [error["PartitionValues"] for error in errors]


def _hive_type(kind: pa.DataType) -> str:
    """Returns the Hive type for an Arrow type, without the spaces and quotes that Glue refuses."""
    return sql_type(kind).sql("hive").lower().replace(" ", "").replace("`", "")


def _view(view: View, database: str) -> dict[str, Any]:
    """Returns the catalog entry of a view, in the form that Athena itself stores.

    Athena refuses a view whose query gives other types than the entry declares.
    """
    (source,) = view.sources
    query, columns = ATHENA.query(view, relation(database, source.table)), []
    for selected in query.selects:
        kind = source.schema.field(selected.this.name).type
        engine_type = cast(exp.DataType, sql_type(kind).transform(_without_zone))
        if source.as_visits:
            selected.set("this", exp.cast(selected.this, engine_type))
        # Fields are quoted, since XDM has some that SQL reserves: `order`, `values`.
        declared = engine_type.sql(ATHENA.name, identify=True).lower()
        columns.append((selected.alias.lower(), declared, _hive_type(kind)))
    definition = {
        "originalSql": ATHENA.sql(query),
        "catalog": "awsdatacatalog",
        "schema": database,
        "columns": [{"name": name, "type": kind} for name, kind, _ in columns],
    }
    encoded = base64.b64encode(json.dumps(definition).encode()).decode()
    return {
        "Name": view.name,
        "TableType": "VIRTUAL_VIEW",
        "Parameters": _OURS | {"presto_view": "true", "comment": "Presto View"},
        "ViewOriginalText": f"/* Presto View: {encoded} */",
        "ViewExpandedText": "/* Presto View */",
        "StorageDescriptor": {"Columns": [{"Name": n, "Type": kind} for n, _, kind in columns]},
    }


def _without_zone(node: exp.Expression) -> exp.Expression:
    is_instant = isinstance(node, exp.DataType) and node.is_type("timestamptz")
    return exp.DataType.build("TIMESTAMP") if is_instant else node
