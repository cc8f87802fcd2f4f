"""The messages of publishing: targets, a step's figures, and the requests of `check` and `ddl`."""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.contract.places import Place
from watcherd.contract.platform import PlatformDataset, PlatformOrder

LOADS = "tb_loads"
DEFAULT_VOLUME = "watcherd_volume"

FileFormat = Literal["parquet", "orc", "avro", "text"]
PartitionScheme = Literal["daily", "hourly", "none"]
Engine = Literal["athena", "bigquery", "snowflake", "databricks", "trino", "duckdb", "dbt"]


class Layout(Message):
    """How published files are encoded, and split into folders."""

    format: FileFormat = "parquet"
    compression: str = "snappy"
    delimiter: str = ","
    partition_scheme: PartitionScheme = "daily"


class _Target(Message):
    """What the data plane is told of a target. `type` names its module in `publish/targets`."""

    @property
    @abstractmethod
    def package(self) -> str:
        """What pip must install for this kind to work."""

    @property
    @abstractmethod
    def location(self) -> tuple[str, str | None]:
        """The folder or schema that holds the copy, and the connection that it lies behind.

        Stores keep both in their notes of copies. A bucket's URI needs no connection to be known.
        """

    def location_of(self, table: str) -> tuple[str, str | None]:
        """Returns the location of one table, for a kind that has one for each."""
        return self.location


class FilesTarget(_Target):
    package: ClassVar[str] = "watcherd"
    type: Literal["files"] = "files"
    place: Place  # on HDFS, `hdfs://` and the path
    layout: Layout = Layout()

    @property
    def location(self) -> tuple[str, str | None]:
        is_on_hdfs = self.place.scheme == "hdfs"
        return self.place.uri.rstrip("/"), self.place.connection if is_on_hdfs else None


class _Warehouse(_Target):
    connection: str
    schema_name: str

    @property
    def location(self) -> tuple[str, str | None]:
        return f"schema {self.schema_name}", self.connection


class PostgresTarget(_Warehouse):
    package: ClassVar[str] = "watcherd"
    type: Literal["postgres"] = "postgres"


class RedshiftTarget(_Warehouse):
    package: ClassVar[str] = "watcherd[redshift]"
    type: Literal["redshift"] = "redshift"
    staging: Place


class BigQueryTarget(_Warehouse):
    package: ClassVar[str] = "watcherd[bigquery]"
    type: Literal["bigquery"] = "bigquery"


class GlueTarget(_Warehouse):
    package: ClassVar[str] = "watcherd[glue]"
    type: Literal["glue"] = "glue"
    files: FilesTarget

    @property
    def location(self) -> tuple[str, str | None]:
        return self.files.location  # the catalog holds no rows


class PlatformTarget(_Target):
    package: ClassVar[str] = "watcherd"
    type: Literal["adobe_platform"] = "adobe_platform"
    connection: str
    datasets: tuple[PlatformDataset, ...]
    waits_for_whole_days: bool = True
    sender: str | None = None  # in place of the store's own id

    @property
    def location(self) -> tuple[str, str | None]:
        return str(self.datasets[0]), self.connection

    def location_of(self, table: str) -> tuple[str, str | None]:
        own = (str(one) for one in self.datasets if one.table == table)
        return next(own, self.location[0]), self.connection


Target = (
    FilesTarget | PostgresTarget | RedshiftTarget | BigQueryTarget | GlueTarget | PlatformTarget
)


class SharingApp(Message):
    """Names the tables that one app publishes to a schema or folder, for the views across apps."""

    store: Place
    prefix: str
    target_name: str
    target: Annotated[Target, Field(discriminator="type")]
    tables: tuple[str, ...]
    is_counted: bool  # in totals across apps


class PublishSpec(Message):
    name: str
    target: Annotated[Target, Field(discriminator="type")]
    tables: tuple[str, ...]
    again: tuple[date, ...] = ()  # sent even if the target should have them already
    sent_before: tuple[str, ...] = ()  # the tables that the runs in the state have sent it
    sharers: tuple[SharingApp, ...] = ()  # the apps that publish there, this one too
    order: PlatformOrder | None = None  # for Platform, in a run

    @property
    def connections(self) -> list[str]:
        """The names of the target's own connection and of those to folders and stores."""
        return [name for one in (self.target, *self.sharers) for name in _connections_in(one)]


def _connections_in(message: Message) -> Iterator[str]:
    for name, value in message:
        if isinstance(value, Message):
            yield from _connections_in(value)
        elif name == "connection" and value:
            yield value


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
    held: tuple[str, ...]  # the tables that the target has


class Freshness(Message):
    """How old a table's newest row may be before dbt warns, and before it fails."""

    warn_after: timedelta
    error_after: timedelta


class DdlRequest(Message):
    app: str
    store: Place
    tables: tuple[str, ...]
    engine: Engine
    schema_name: str | None = None
    read_as: str | None = None  # BigQuery's connection, or Snowflake's role or tenant
    volume: str = DEFAULT_VOLUME  # Snowflake's
    freshness: Freshness | None = None


class DdlRequests(Message):
    apps: tuple[DdlRequest, ...]  # all for the same engine and schema
    united: tuple[str, ...] = ()  # the apps of the views across apps


class DdlReply(Message):
    text: str
    unbuilt: tuple[str, ...] = ()  # the apps that have no table yet
