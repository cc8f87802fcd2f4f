"""Writes the SQL, or dbt's sources file, that lets another engine read Delta tables in place."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from watcherd.contract.places import split_bucket, split_uri
from watcherd.contract.publish import DdlRequest
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Table
from watcherd_jobs.publish.sql import ATHENA, SPARK, Dialect, own_views, relation, sql_type

_DIALECTS = {
    "athena": ATHENA,
    "trino": Dialect("trino"),
    "snowflake": Dialect("snowflake"),
    "databricks": Dialect("databricks", unfit=SPARK.unfit),
    "duckdb": Dialect("duckdb", 10_000),
}
_SCHEMES = {"athena": ("s3",), "snowflake": ("s3", "gs", "az")}  # the others read folders too
_VOLUME, _CATALOG = "watcherd_volume", "watcherd_delta"


@dataclass(frozen=True)
class Registration:
    request: DdlRequest
    azure_account: str | None = None

    def text(self, tables: Sequence[Table]) -> str:
        engine, store = self.request.engine, self.request.store.uri
        if engine == "dbt":
            return self._dbt_sources(tables)
        if engine in _SCHEMES and split_uri(store)[0] not in _SCHEMES[engine]:
            hint = f"-- {engine} cannot read {store!r}: the app's store must be in a bucket.\n"
        else:
            hint = ""
        return hint + "\n\n".join(f"{statement};" for statement in self._statements(tables))

    def _statements(self, tables: Sequence[Table]) -> Iterator[str]:
        dialect, schema = _DIALECTS[self.request.engine], self.request.schema_name
        if self.request.engine == "snowflake":
            yield (
                f"-- First create an external volume, {_VOLUME}, whose STORAGE_BASE_URL is the"
                f" store's root.\nCREATE CATALOG INTEGRATION IF NOT EXISTS {_CATALOG}"
                " CATALOG_SOURCE = OBJECT_STORE TABLE_FORMAT = DELTA ENABLED = TRUE"
            )
            schema = schema and schema.upper()
        elif self.request.engine == "trino":
            schema = schema or "default"
        for table in tables:
            name = self._object(table.name)
            yield self._register(dialect, schema, name, table.name)
            for view in own_views(table):
                query = dialect.sql(dialect.query(view, relation(schema, name)))
                own = dialect.quoted(schema, self._object(view.name))
                yield f"CREATE OR REPLACE VIEW {own} AS {query}"

    def _object(self, name: str) -> str:
        """Spells a table's or view's name so that users need not quote it."""
        return name.upper() if self.request.engine == "snowflake" else name

    def _register(self, dialect: Dialect, schema: str | None, name: str, folder: str) -> str:
        table, location = dialect.quoted(schema, name), dialect.text(self._location(folder))
        match self.request.engine:
            case "athena":  # whose DDL is Hive's
                return (
                    f"CREATE EXTERNAL TABLE IF NOT EXISTS {SPARK.quoted(schema, name)}"
                    f" LOCATION {SPARK.text(self._location(folder) + '/')}"
                    " TBLPROPERTIES ('table_type' = 'DELTA')"
                )
            case "trino":
                return (
                    f"CALL system.register_table(schema_name => {dialect.text(str(schema))},"
                    f" table_name => {dialect.text(name)}, table_location => {location})"
                )
            case "snowflake":
                return (
                    f"CREATE ICEBERG TABLE IF NOT EXISTS {table} EXTERNAL_VOLUME = '{_VOLUME}'"
                    f" CATALOG = '{_CATALOG}' BASE_LOCATION = {dialect.text(folder + '/')}"
                    " AUTO_REFRESH = TRUE"
                )
            case "databricks":
                return f"CREATE TABLE IF NOT EXISTS {table} USING DELTA LOCATION {location}"
        return f"CREATE OR REPLACE VIEW {table} AS SELECT * FROM delta_scan({location})"

    def _location(self, table: str) -> str:
        uri = (self.request.store / table).uri
        scheme, path = split_uri(uri)
        if self.request.engine in ("duckdb", "dbt"):
            return path if scheme == "file" else uri
        if scheme != "az":
            return uri
        if not self.azure_account:
            raise JobError("The storage account is not known. Give the store an azure connection.")
        container, rest = split_bucket(path)
        return f"abfss://{container}@{self.azure_account}.dfs.core.windows.net/{rest}"

    def _dbt_sources(self, tables: Sequence[Table]) -> str:
        from ruamel.yaml import YAML

        source: dict[str, object] = {"name": self.request.app}
        source |= {"schema": self.request.schema_name} if self.request.schema_name else {}
        source["tables"] = list(map(self._dbt_table, tables))
        yaml, text = YAML(), io.StringIO()
        yaml.width = 10_000
        yaml.dump({"version": 2, "sources": [source]}, text)
        return text.getvalue().rstrip()

    def _dbt_table(self, table: Table) -> dict[str, object]:
        """Describes one table as a dbt source.

        Only dbt-duckdb reads the `meta`; other adapters find the table by its name.
        """
        labels = table.info.labels if table.info else {}
        columns = [
            {"name": column.name, "data_type": sql_type(column.type).sql().lower()}
            | ({"description": _not_jinja(labels[column.name])} if column.name in labels else {})
            for column in table.schema
        ]
        meta = {"plugin": "delta", "delta_table_path": _not_jinja(self._location(table.name))}
        return {"name": table.name, "config": {"meta": meta}, "columns": columns}


def _not_jinja(text: str) -> str:
    """Escapes braces, because dbt renders every text of a sources file as a template."""
    return text.replace("{", "{{ '{' }}")
