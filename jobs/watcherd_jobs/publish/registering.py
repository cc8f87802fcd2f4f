"""Writes the SQL that lets another engine read Delta tables in place. Each engine is one class."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from sqlglot import exp

from watcherd.contract.places import BUCKET_KINDS, Place, path_or_uri, split_bucket
from watcherd.contract.publish import DdlRequest
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Table
from watcherd_jobs.publish.sql import (
    ATHENA,
    BIGQUERY,
    SPARK,
    Dialect,
    athena_view,
    own_views,
    without_unlike_nests,
)
from watcherd_jobs.reading.views import View, union


@dataclass(frozen=True)
class Registered:
    """Holds one app's built tables, with the request that names them."""

    request: DdlRequest
    tables: Sequence[Table]
    azure_account: str | None = None


def registration(apps: Sequence[Registered], across: Sequence[View] = ()) -> str:
    """Returns the statements that register the tables and their views, an empty line apart."""
    notes, statements = list[str](), list[str]()
    for app in apps:
        engine = _ENGINES[app.request.engine](app.request, app.azure_account)
        notes += [*engine.refusals(), *engine.notes(app.tables)]
        statements += engine.preparations()
        for table in app.tables:
            statements += [engine.register(table.name), *map(engine.create, own_views(table))]
    for view in across:
        united = without_unlike_nests(view)
        if lost := {one.name for one in view.fields} - {one.name for one in united.fields}:
            names = listed(sorted(map(repr, lost)))
            notes.append(f"{view.name} leaves out {names}, whose fields differ among the apps.")
        statements.append(engine.create(united))
    comments = "".join(f"-- {note}\n" for note in dict.fromkeys(notes))
    return comments + "\n\n".join(f"{statement};" for statement in dict.fromkeys(statements))


@dataclass(frozen=True)
class _Engine(ABC):
    request: DdlRequest
    azure_account: str | None

    dialect: ClassVar[Dialect]
    schemes: ClassVar[Sequence[str]] = ("file", *BUCKET_KINDS)  # of the stores that it can read

    def refusals(self) -> Iterator[str]:
        if (store := self.request.store).scheme not in self.schemes:
            kinds = " or ".join(f"{scheme}://" for scheme in self.schemes)
            yield f"{self.request.engine} cannot read {store.uri!r}: the store must be at {kinds}."

    def notes(self, tables: Sequence[Table]) -> Iterator[str]:
        """Yields the lines of the comment that comes first."""
        yield from ()

    def preparations(self) -> Iterator[str]:
        """Yields the statements that must run before any table's."""
        yield from ()

    @abstractmethod
    def register(self, table: str) -> str:
        """Returns the statement that makes one table known."""

    def create(self, view: View) -> str:
        query = self.dialect.sql(self.query(view))
        return f"CREATE OR REPLACE VIEW {self.name(view.name)} AS {query}"

    def query(self, view: View) -> exp.Query:
        return self.dialect.query(view, *self.path("")[:-1])

    def path(self, name: str) -> list[str]:
        """Returns the parts of a table's or view's name. A schema may start with its catalog."""
        schema = self.request.schema_name
        return [*(schema.rsplit(".", 1) if schema else ()), name]

    def name(self, name: str) -> str:
        return self.dialect.quoted(*self.path(name))

    def location(self, table: str) -> str:
        """Returns a table's URI as Hadoop spells it, in quotes."""
        place = self.request.store / table
        uri = self.on_azure("abfss://{1}@{0}.dfs.core.windows.net/{2}", place)
        return self.dialect.text(uri)

    def on_azure(self, form: str, place: Place) -> str:
        """Fills `form` with a place's account, container and path. Off Azure, returns its URI."""
        if place.scheme != "az":
            return place.uri
        if not self.azure_account:
            raise JobError("The storage account is not known. Give the store an azure connection.")
        return form.format(self.azure_account, *split_bucket(place.path))


class _Athena(_Engine):
    dialect, schemes = ATHENA, ("s3",)

    def register(self, table: str) -> str:
        location = SPARK.text(f"{(self.request.store / table).uri}/")  # this DDL is Hive's
        return (
            f"CREATE EXTERNAL TABLE IF NOT EXISTS {SPARK.quoted(*self.path(table))}"
            f" LOCATION {location} TBLPROPERTIES ('table_type' = 'DELTA')"
        )

    def query(self, view: View) -> exp.Query:
        return athena_view(view, *self.path("")[:-1])[0]


class _BigQuery(_Engine):
    dialect, schemes = BIGQUERY, ("gs",)

    def notes(self, tables: Sequence[Table]) -> Iterator[str]:
        for table in tables:
            if odd := [name for name in table.schema.names if not _is_plain(name)]:
                names = listed(list(map(repr, odd)))
                yield f"BigQuery may refuse {table.name} for the names of its columns {names}."

    def register(self, table: str) -> str:
        read_as = self.request.read_as
        connection = self.dialect.quoted(read_as) if read_as else "DEFAULT"
        return (
            f"CREATE EXTERNAL TABLE IF NOT EXISTS {self.name(table)} WITH CONNECTION {connection}"
            f" OPTIONS (format = 'DELTA_LAKE', uris = [{self.location(table)}])"
        )


class _Databricks(_Engine):
    dialect = Dialect("databricks", unfit=SPARK.unfit)

    def notes(self, tables: Sequence[Table]) -> Iterator[str]:
        yield "Only read these tables: make their external location read-only. OPTIMIZE would move"
        yield "the rows of tb_raw, which watcherd finds by their files. Deletion vectors or column"
        yield "mapping would make watcherd refuse a table."

    def register(self, table: str) -> str:
        location = self.location(table)
        return f"CREATE TABLE IF NOT EXISTS {self.name(table)} USING DELTA LOCATION {location}"


class _DuckDb(_Engine):
    dialect = Dialect("duckdb", 10_000)

    def register(self, table: str) -> str:
        location = self.dialect.text(path_or_uri((self.request.store / table).uri))
        return f"CREATE OR REPLACE VIEW {self.name(table)} AS SELECT * FROM delta_scan({location})"


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _as_if_unquoted(name: str) -> str:
    """Spells a name as Snowflake stores it when it is typed without quotes, if it can be."""
    return name.upper() if re.fullmatch(r"[A-Za-z_][\w$]*", name, re.ASCII) else name


class _Snowflake(_Engine):
    dialect, schemes = Dialect("snowflake"), tuple(BUCKET_KINDS)
    _CATALOG = "watcherd_delta"
    # By the store's scheme: the provider, and the setting that says whom Snowflake reads as.
    _CLOUDS: ClassVar = {
        "s3": ("S3", "STORAGE_AWS_ROLE_ARN", "the ARN of a role that may read the store"),
        "az": ("AZURE", "AZURE_TENANT_ID", "the id of the Azure tenant"),
        "gs": ("GCS", None, None),
    }

    def notes(self, tables: Sequence[Table]) -> Iterator[str]:
        volume = self.request.volume
        yield f"If {volume} exists, it must be at this store's root. If not, pass another --volume."
        yield f"Before the tables, give the identity in DESC EXTERNAL VOLUME {volume} read access."

    def preparations(self) -> Iterator[str]:
        store, text = self.request.store, self.dialect.text
        provider, key, wanted = self._CLOUDS.get(store.scheme or "", self._CLOUDS["s3"])
        url = self.on_azure("azure://{}.blob.core.windows.net/{}/{}", store)
        url = re.sub("^gs:", "gcs:", url).rstrip("/") + "/"
        read_as = f" {key} = {text(self.request.read_as or f'<{wanted}>')}" if key else ""
        # With writes allowed, Snowflake would keep Iceberg's metadata in the tables' folders.
        yield (
            f"CREATE EXTERNAL VOLUME IF NOT EXISTS {self.request.volume} STORAGE_LOCATIONS ="
            f" ((NAME = 'store' STORAGE_PROVIDER = '{provider}' STORAGE_BASE_URL = {text(url)}"
            f"{read_as})) ALLOW_WRITES = FALSE"
        )
        yield (
            f"CREATE CATALOG INTEGRATION IF NOT EXISTS {self._CATALOG}"
            " CATALOG_SOURCE = OBJECT_STORE TABLE_FORMAT = DELTA ENABLED = TRUE"
        )

    def register(self, table: str) -> str:
        return (
            f"CREATE ICEBERG TABLE IF NOT EXISTS {self.name(table)}"
            f" EXTERNAL_VOLUME = '{self.request.volume}' CATALOG = '{self._CATALOG}'"
            f" BASE_LOCATION = {self.dialect.text(table + '/')} AUTO_REFRESH = TRUE"
        )

    def query(self, view: View) -> exp.Query:
        selects = self.dialect.selects(
            view, *self.path("")[:-1], names=lambda own: {one: _as_if_unquoted(one) for one in own}
        )
        for select in selects:
            names = [table.this for table in select.find_all(exp.Table)]
            for name in (*names, *(one.args["alias"] for one in select.selects)):
                name.set("this", _as_if_unquoted(name.this))
        return union(selects)

    def path(self, name: str) -> list[str]:
        return list(map(_as_if_unquoted, super().path(name)))


class _Trino(_Engine):
    dialect = Dialect("trino")

    def register(self, table: str) -> str:
        *catalog, schema, name = self.path(table)
        procedure = ".".join([*map(self.dialect.quoted, catalog), "system.register_table"])
        return (
            f"CALL {procedure}(schema_name => {self.dialect.text(schema)}, table_name =>"
            f" {self.dialect.text(name)}, table_location => {self.location(table)})"
        )

    def path(self, name: str) -> list[str]:
        return super().path(name) if self.request.schema_name else ["default", name]


_ENGINES: dict[str, type[_Engine]] = {
    "athena": _Athena,
    "bigquery": _BigQuery,
    "databricks": _Databricks,
    "duckdb": _DuckDb,
    "snowflake": _Snowflake,
    "trino": _Trino,
}
