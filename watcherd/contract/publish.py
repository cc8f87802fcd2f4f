"""Where a publish step sends tables, what it reports, and the requests of `check` and `ddl`."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.contract.places import Place

LOADS = "tb_loads"

FileFormat = Literal["parquet", "orc", "avro", "text"]
PartitionScheme = Literal["daily", "hourly", "none"]
Engine = Literal["athena", "snowflake", "databricks", "trino", "duckdb", "dbt"]


class Layout(Message):
    format: FileFormat = "parquet"
    compression: str = "snappy"
    delimiter: str = ","
    partition_scheme: PartitionScheme = "daily"


class FilesTarget(Message):
    type: Literal["files"] = "files"
    place: Place  # on HDFS, `hdfs://` and the path
    layout: Layout = Layout()


class _Warehouse(Message):
    connection: str
    schema_name: str


class PostgresTarget(_Warehouse):
    type: Literal["postgres"] = "postgres"


class RedshiftTarget(_Warehouse):
    type: Literal["redshift"] = "redshift"
    staging: Place


class BigQueryTarget(_Warehouse):
    type: Literal["bigquery"] = "bigquery"


class GlueTarget(_Warehouse):
    type: Literal["glue"] = "glue"
    files: FilesTarget


Target = FilesTarget | PostgresTarget | RedshiftTarget | BigQueryTarget | GlueTarget


class PublishSpec(Message):
    name: str
    target: Annotated[Target, Field(discriminator="type")]
    tables: tuple[str, ...]
    again: tuple[date, ...] = ()  # sent even if the target should have them already


class PublishedTable(Message):
    dates: tuple[date, ...]
    rows: int


class PublishFigures(Message):
    kind: Literal["publish"] = "publish"
    tables: dict[str, PublishedTable] = Field(default_factory=dict)  # those that were sent

    @property
    def rows_written(self) -> int | None:
        return sum(table.rows for table in self.tables.values())


class TargetRequest(Message):
    store: Place
    publish: PublishSpec


class TargetReply(Message):
    held: tuple[str, ...]


class DdlRequest(Message):
    app: str
    store: Place
    tables: tuple[str, ...]
    engine: Engine
    schema_name: str | None = None


class DdlReply(Message):
    text: str
