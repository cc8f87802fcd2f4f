"""Runs one statement in a DuckDB that sees the stores' tables and nothing else."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import duckdb

from watcherd_jobs.errors import JobError
from watcherd_jobs.reading.catalog import Catalog

if TYPE_CHECKING:
    from watcherd_jobs.reading.views import View

_BATCH_ROWS = 1000
_READS = {"SELECT", "EXPLAIN", "PRAGMA", "CALL", "MULTI"}  # a PIVOT is MULTI
_ASKS_FOR_ALL = re.compile(
    r"\b(show\s+(all|tables)|show_tables\w*|information_schema|(duckdb|pg|sqlite)_\w+)\b", re.I
)
_NO_SUCH_TABLE = re.compile(r'Table with name "?(.+?)"? does not exist[^\n]*(\nDid you mean.*)?')


@dataclass(frozen=True)
class Rows:
    names: list[str]
    batches: Iterator[Sequence[Sequence[Any]]]


@contextmanager
def run_query(catalog: Catalog, sql: str) -> Iterator[Rows]:
    """Runs a query and yields its rows. DuckDB's errors become JobErrors, even while reading."""
    with connected() as database:
        try:
            _refuse_changes(database, sql)
            _attach(database, catalog, sql)
            yield rows_of(database.execute(sql))
        except duckdb.PermissionException:
            raise JobError(
                "A query reads the stores' tables only. It cannot open files or load extensions."
            ) from None
        except duckdb.Error as error:
            text = _NO_SUCH_TABLE.sub(lambda found: catalog.no_such_table(found[1]), str(error))
            raise JobError(text) from None


def rows_of(result: duckdb.DuckDBPyConnection) -> Rows:
    names = [column[0] for column in result.description]
    return Rows(names, iter(lambda: result.fetchmany(_BATCH_ROWS), []))


@contextmanager
def connected(**settings: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """Opens an empty DuckDB that can reach no file and no network."""
    closed = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config={**closed, "temp_directory": spill, **settings}) as database,
    ):
        database.execute(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = false;"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        yield database


def _refuse_changes(database: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Refuses all but one reading statement. A write cannot reach the store, but may seem to."""
    statements = database.extract_statements(sql)
    if len(statements) != 1:
        raise JobError(f"Give one SQL statement, not {len(statements)}. WITH names a step.")
    if (kind := statements[0].type.name) not in _READS:
        raise JobError(f"A query only reads, so {kind} is refused. Nothing was changed.")


def _attach(database: duckdb.DuckDBPyConnection, catalog: Catalog, sql: str) -> None:
    """Registers the tables and views that the SQL names, and leaves the others unopened."""
    everything = bool(_ASKS_FOR_ALL.search(sql))

    def is_named(name: str) -> bool:
        return everything or bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql, re.I))

    views = catalog.views if everything or "vw_" in sql.lower() else []
    names = catalog.sql_names(views)
    views = [(store, view) for store, view in views if is_named(view.name)]
    under_views = {(store, source.table) for store, view in views for source in view.sources}
    attached = []
    for table in catalog.tables:
        key = (table.store, table.name)
        if (is_named(table.name) or key in under_views) and table.snapshot:
            database.register(names[key], table.dataset(table.snapshot))
            attached.append(key)
    for store, view in views:
        query = _view_sql(view, {s.table: names[store, s.table] for s in view.sources})
        name = _quoted(names[store, view.name])
        database.execute(f"CREATE TEMP VIEW IF NOT EXISTS {name} AS {query}")
        attached.append((store, view.name))
    for store, name in attached:
        if re.search(rf'(?<!\w){re.escape(store)}"?\s*\.', sql, re.I):
            _qualify(database, store, name, names[store, name])


def _qualify(database: duckdb.DuckDBPyConnection, store: str, name: str, attached: str) -> None:
    """Lets the SQL write `store.name`."""
    database.execute(
        f"CREATE SCHEMA IF NOT EXISTS {_quoted(store)};"
        f"CREATE VIEW IF NOT EXISTS {_quoted(store)}.{_quoted(name)}"
        f" AS FROM temp.main.{_quoted(attached)}"
    )


def _view_sql(view: "View", names: Mapping[str, str]) -> str:
    from sqlglot import exp

    tables = {table: exp.table_(name, quoted=True) for table, name in names.items()}
    return view.query(tables).sql("duckdb", copy=False)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
