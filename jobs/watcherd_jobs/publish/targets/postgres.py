"""Publishes to PostgreSQL. A table's columns, dates and views change in one transaction."""

import hashlib
import io
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

import psycopg
from pyarrow import csv

from watcherd.contract.access import PostgresAccess
from watcherd.contract.publish import PostgresTarget
from watcherd_jobs.errors import JobError, QuotingJobError, RetryableError
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.publish.marks import MARK, comment_query, is_marked
from watcherd_jobs.publish.sql import POSTGRES
from watcherd_jobs.publish.tables import Days, Rows, refuse_retyped
from watcherd_jobs.publish.targets.postgres_layout import TableLayout, column_types, view_sql
from watcherd_jobs.publish.values import slices
from watcherd_jobs.reading.views import View, name_across

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# Classes of SQLSTATE: a read-only server, a dependent object, a missing schema, names and rights.
_NOT_ABOUT_ROWS = ("25", "2B", "3F", "42")


@contextmanager
def opened(spark: "SparkSession", lake: Lake, target: PostgresTarget) -> Iterator["Postgres"]:
    access = lake.credentials.targets[target.connection]
    assert isinstance(access, PostgresAccess)
    with _translated_errors(target), _connect(access) as connection:
        # A change of columns that waits behind a long query blocks every later one.
        connection.execute("SET lock_timeout = '60s'")
        yield Postgres(connection, lake, target)


@contextmanager
def _translated_errors(target: PostgresTarget) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        cause = error.diag.message_primary or " ".join(str(error).split())
        server = f"PostgreSQL ('{target.connection}')"
        text = f"{server}: {cause.rstrip('.')}."
        if "SSL" in cause or "certificate" in cause:
            text += " See the connection's `ca_file` and `tls`."
        if isinstance(error, psycopg.OperationalError):
            raise RetryableError(text) from None
        if (error.sqlstate or "").startswith(_NOT_ABOUT_ROWS):
            raise JobError(text) from None
        raise QuotingJobError(text, f"{server} refused rows: {type(error).__name__}.") from None


def _connect(access: PostgresAccess) -> psycopg.Connection[Any]:
    with NamedTemporaryFile("w", prefix="watcherd-") as certificates:
        certificates.write(access.certificates or "")
        certificates.flush()
        # The client's wheel brings its own OpenSSL, which looks in other folders than Python's.
        system = ssl.get_default_verify_paths().cafile or "system"
        is_verified = access.tls and access.verify
        trusted = certificates.name if access.certificates else system
        return psycopg.connect(
            host=access.host,
            port=access.port,
            dbname=access.database,
            user=access.username,
            password=access.password,
            sslmode="verify-full" if is_verified else "require" if access.tls else "prefer",
            sslrootcert=trusted if is_verified else None,
            connect_timeout=20,
            keepalives_idle=60,
            application_name="watcherd",
            client_encoding="utf8",
            autocommit=True,
        )


class Postgres:
    def __init__(
        self, connection: psycopg.Connection[Any], lake: Lake, target: PostgresTarget
    ) -> None:
        self._lake = lake
        self._db, self._target, self._schema = connection, target, target.schema_name

    def holds(self, rows: Rows) -> bool:
        return self.has_table(rows.table)

    def replace(self, table: Table, rows: Rows, days: Days, views: Sequence[View]) -> None:
        name, there = self._name(rows.table), self._columns(rows.table)
        # Without CASCADE, which would take users' own views too.
        names = [view.name for view in views]
        names += [one for one in map(name_across, names) if is_marked(self.mark_on(one))]
        drops = [f"DROP VIEW IF EXISTS {self._name(one)}; " for one in names]
        refuse_retyped(rows.table, there, column_types(rows), f"{''.join(drops)}DROP TABLE {name}")
        files = {file.address: file for own in days.values() for file in own}
        filled = {address: rows.filled(file) for address, file in files.items()}
        layout = TableLayout.planned(rows, there, set().union(*filled.values()))
        with _translated_errors(self._target), self._db.transaction():
            self._add_columns(rows, there, layout)
            self._delete(rows, days)
            for address, file in files.items():
                self._copy(layout, file, [one for one in rows.types if one in filled[address]])
            for view in views:
                self._replace_view(view.name, view_sql(view, self._schema, [layout]), MARK)

    def has_table(self, name: str) -> bool:
        return bool(self._columns(name))

    def mark_on(self, view: str) -> str | None:
        query = comment_query(POSTGRES, self._schema, POSTGRES.fit(view))
        found = self._db.execute(query.encode()).fetchone()
        return str(found[0]) if found else None

    def replace_view_across(self, view: View, mark: str) -> None:
        with _translated_errors(self._target), self._db.transaction():
            # Apps take turns, so that none writes a view from columns that are out of date.
            self._value("SELECT pg_advisory_xact_lock(hashtext(%s))", self._name(view.name))
            layouts = {
                one.table: TableLayout(
                    Rows(self._lake, one.table, one.schema, None), self._columns(one.table)
                )
                for one in view.sources
            }
            view = view.within(lambda source: layouts[source.table].held())
            query = view_sql(view, self._schema, list(layouts.values()))
            self._replace_view(view.name, query, mark)

    def clear(self, rows: Rows, days: Collection[date]) -> None:
        with _translated_errors(self._target), self._db.transaction():
            self._delete(rows, days)

    def _delete(self, rows: Rows, days: Collection[date]) -> None:
        name = self._name(rows.table)
        # Readers go on; a second writer would not see these rows to delete them.
        self._run(f"LOCK TABLE {name} IN EXCLUSIVE MODE")
        if days:
            self._run(f"DELETE FROM {name}{rows.where(days)}")

    def _add_columns(self, rows: Rows, there: dict[str, str], layout: TableLayout) -> None:
        name = self._name(rows.table)
        new = [
            f"{POSTGRES.quoted(c)} {kind}" for c, kind in layout.columns.items() if c not in there
        ]
        if there and new:
            self._run(f"ALTER TABLE {name} {', '.join(f'ADD COLUMN {one}' for one in new)}")
        elif new:
            schema = POSTGRES.quoted(self._schema)
            # IF NOT EXISTS would need the right to create one, even where it exists.
            if not self._value("SELECT to_regnamespace(%s)", schema):
                self._run(f"CREATE SCHEMA {schema}")
            self._run(f"CREATE TABLE {name} ({', '.join(new)})")
            if rows.date_column:
                self._run(f"CREATE INDEX ON {name} ({rows.date_column})")

    def _copy(self, layout: TableLayout, file: DataFile, names: list[str]) -> None:
        (rows,) = layout.rows.read([file], names)
        columns = ", ".join(map(POSTGRES.quoted, layout.arrange(rows.slice(0, 0)).column_names))
        statement = f"COPY {self._name(layout.rows.table)} ({columns}) FROM STDIN (FORMAT csv)"
        with self._db.cursor() as cursor, cursor.copy(statement.encode()) as copy:
            for part in slices(rows):
                text = io.BytesIO()
                csv.write_csv(layout.arrange(part), text, csv.WriteOptions(include_header=False))
                copy.write(text.getvalue())

    def _replace_view(self, view: str, query: str, mark: str) -> None:
        """Creates the view, or updates it if its query has changed.

        Dropping a view loses its grants, so that is done only when a column's label has changed.
        """
        name = self._name(view)
        comment = f"{mark} {hashlib.sha256(query.encode()).hexdigest()[:16]}"
        if self.mark_on(view) == comment:
            return
        try:
            with self._db.transaction():
                self._run(f"CREATE OR REPLACE VIEW {name} AS {query}")
        except psycopg.errors.InvalidTableDefinition:
            try:
                self._run(f"DROP VIEW {name}")
            except psycopg.errors.DependentObjectsStillExist as error:
                raise JobError(
                    f"The columns of view {view} have changed, so it must be made anew, but"
                    f" {error.diag.message_detail}. Drop that, retry, and create it again."
                ) from None
            self._run(f"CREATE VIEW {name} AS {query}")
        self._run(f"COMMENT ON VIEW {name} IS {POSTGRES.text(comment)}")

    def _columns(self, table: str) -> dict[str, str]:
        return dict(self._db.execute(_COLUMNS, [self._name(table)]).fetchall())

    def _name(self, name: str) -> str:
        return POSTGRES.quoted(self._schema, POSTGRES.fit(name))

    def _value(self, query: str, argument: str) -> object:
        return self._db.execute(query.encode(), [argument]).fetchall()[0][0]

    def _run(self, statement: str) -> None:
        self._db.execute(statement.encode())
