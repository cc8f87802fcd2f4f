"""Publishes to Redshift: rows are staged on S3 as Parquet, then copied in by the Data API."""

import secrets
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

from watcherd.contract.access import RedshiftAccess
from watcherd.contract.publish import RedshiftTarget
from watcherd_jobs.errors import JobError, QuotingJobError, QuotingRetryableError, RetryableError
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.publish.marks import MARK, comment_query
from watcherd_jobs.publish.sql import REDSHIFT, type_nulls
from watcherd_jobs.publish.tables import Days, Rows, refuse_retyped, refuse_too_wide
from watcherd_jobs.publish.targets import aws
from watcherd_jobs.publish.targets.redshift_rows import (
    LARGEST_ROW,
    LONGEST_TEXT,
    OVERFLOW,
    Staged,
    stage_file,
    type_name,
)
from watcherd_jobs.publish.values import fitted
from watcherd_jobs.reading.views import Source, View, union
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


MOST_COLUMNS = 1600
# Hundreds of the longest varchars can be too wide for Redshift to query. So in a table with more
# text columns than this, each has the least of these widths that its texts have needed so far.
_MOST_LONGEST_TEXTS = 64
_WIDTHS = (256, 4096, LONGEST_TEXT)
_STATEMENTS_PER_BATCH = 40
_LONGEST_PAUSE = 5.0
_LEAVE_OUT = "Filter such rows out, or leave the table out of the target's `tables`."
# Words in the errors that no retry can cure, and what to do. Their codes say too little: 8001 is
# also that of a fault of S3.
_REFUSALS = {
    "combined length of columns": (
        "The table is too wide to query. If its text columns are all varchar(65535), drop it, and"
        " it is made anew with narrower ones. Otherwise leave it out of the target's `tables`."
    ),
    "used by a view": "Make the views on the table anew, WITH NO SCHEMA BINDING.",
    "permission denied": "Grant the connection's user that right.",
    "must be owner": "Make the connection's user the table's owner.",
    "code: 15007": _LEAVE_OUT,  # a value does not fit its column
    "load into table": f"SYS_LOAD_ERROR_DETAIL has the cause. {_LEAVE_OUT}",
    "exceeds the maximum allowed": _LEAVE_OUT,
}


@contextmanager
def opened(spark: "SparkSession", lake: Lake, target: RedshiftTarget) -> Iterator["Redshift"]:
    aws.require_s3("Redshift", target.staging)
    access = lake.credentials.targets[target.connection]
    assert isinstance(access, RedshiftAccess)
    with aws.explained("Redshift", target.connection):
        yield Redshift(spark, Lake(target.staging, lake.credentials), access, target.schema_name)


class Redshift:
    def __init__(
        self, spark: "SparkSession", staging: Lake, access: RedshiftAccess, schema: str
    ) -> None:
        self._spark, self._staging, self._access = spark, staging, access
        self._schema = schema.lower()
        where = {
            "Database": access.database,
            "ClusterIdentifier": access.cluster,
            "WorkgroupName": access.workgroup,
            "DbUser": access.username,
            "SecretArn": access.secret_arn,
        }
        self._where = {key: value for key, value in where.items() if value}

    def holds(self, rows: Rows) -> bool:
        return self.has_table(rows.table)

    def replace(self, table: Table, rows: Rows, days: Days, views: Sequence[View]) -> None:
        name, described = self._name(rows.table), self._describe(rows.table)
        there = {column["name"]: _type_of(column) for column in described}
        names = _column_names(rows.types)
        here = {names[column]: type_name(kind) for column, kind in rows.types.items()}
        refuse_retyped(rows.table, there, here, f"DROP TABLE {name}")
        columns = there | here
        refuse_too_wide(rows.table, len(columns), "Redshift", MOST_COLUMNS)
        # A folder of its own, since COPY takes every file under it.
        folder = replace(self._staging, place=self._staging.place / secrets.token_hex(8))
        files = [file for own in days.values() for file in own]
        try:
            staged = self._stage(folder, rows, names, columns, files)
            _refuse_large_rows(rows, staged)
            if OVERFLOW not in columns and any(one.has_overflow for one in staged):
                columns[OVERFLOW] = "super"
                self._stage(folder, rows, names, columns, files)
            widths = _widths(columns, staged)
            self._add_columns(rows, there, columns, widths)
            self._widen(rows, described, staged)
            copy = [self._copy(name, folder, "super" in columns.values())] if files else []
            self._change_dates(rows, days, *copy)
        finally:  # also what a killed run has left, which holds hit data
            self._staging.delete_folder("")
        for view in views:
            if not view.sources[0].as_visits:  # which needs an aggregate that Redshift lacks
                self._replace_view(view, MARK)

    def has_table(self, name: str) -> bool:
        return bool(self._describe(name))

    def mark_on(self, view: str) -> str | None:
        sql = comment_query(REDSHIFT, self._schema, view.lower())
        started = self._client().execute_statement(**self._where, Sql=sql)
        self._await(started)
        records = self._client().get_statement_result(Id=started["Id"])["Records"]
        return records[0][0].get("stringValue", "") if records else None

    def replace_view_across(self, view: View, mark: str) -> None:
        def held(source: Source) -> set[str]:
            names = _column_names(source.schema.names)
            there = {column["name"]: _type_of(column) for column in self._describe(source.table)}
            return {c.name for c in source.schema if there.get(names[c.name]) == type_name(c.type)}

        if not view.sources[0].as_visits:
            self._replace_view(view.within(held), mark)

    def clear(self, rows: Rows, days: Collection[date]) -> None:
        self._change_dates(rows, days)

    def _change_dates(self, rows: Rows, days: Collection[date], *then: str) -> None:
        """Deletes `days` and runs the statements that follow, in one transaction.

        A killed run's batch may still be going, and its rows must be seen to be deleted. So writers
        take turns, by locking an empty table: a lock on the table itself would stop its readers.
        """
        if days:
            turn = self._name(f"_lock_{rows.table}")
            self._run([f"CREATE TABLE IF NOT EXISTS {turn} (unused bool)"])
            delete = f"DELETE FROM {self._name(rows.table)}{rows.where(days)}"
            self._run([f"LOCK {turn}", delete, *then])

    def _stage(
        self,
        folder: Lake,
        rows: Rows,
        names: Mapping[str, str],
        columns: Mapping[str, str],
        files: Sequence[DataFile],
    ) -> list[Staged]:
        stage = partial(stage_file, folder, rows, names, columns)
        return run_tasks(self._spark, stage, list(enumerate(files)), size=lambda f: f[1].size)

    def _add_columns(
        self,
        rows: Rows,
        there: Collection[str],
        columns: Mapping[str, str],
        widths: Mapping[str, int],
    ) -> None:
        def declared(column: str) -> str:
            if column not in widths:
                return columns[column]
            # Left to itself, Redshift may choose an encoding under which it cannot be widened.
            encoding = " ENCODE zstd" if widths[column] < LONGEST_TEXT else ""
            return f"varchar({widths[column]}){encoding}"

        name = self._name(rows.table)
        new = [f"{REDSHIFT.quoted(one)} {declared(one)}" for one in columns if one not in there]
        if not there:
            order = f" SORTKEY ({rows.date_column})" if rows.date_column else ""
            self._run([f"CREATE TABLE {name} ({', '.join(new)}){order}"])
            return
        for start in range(0, len(new), _STATEMENTS_PER_BATCH):
            batch = new[start : start + _STATEMENTS_PER_BATCH]
            self._run([f"ALTER TABLE {name} ADD COLUMN {column}" for column in batch])

    def _widen(
        self, rows: Rows, described: Sequence[Mapping[str, Any]], staged: Sequence[Staged]
    ) -> None:
        """Widens the columns that are too short. Redshift refuses that inside a transaction."""
        for column in (one for one in described if one["typeName"] == "varchar"):
            longest = _longest(column["name"], staged)
            if longest > (column.get("length") or LONGEST_TEXT):
                change = f"{REDSHIFT.quoted(column['name'])} TYPE varchar({_width_for(longest)})"
                sql = f"ALTER TABLE {self._name(rows.table)} ALTER COLUMN {change}"
                self._await(self._client().execute_statement(**self._where, Sql=sql))

    def _copy(self, name: str, folder: Lake, is_nested: bool) -> str:
        role = REDSHIFT.text(self._access.copy_role) if self._access.copy_role else "default"
        source = REDSHIFT.text(f"{folder.place.uri}/")
        nested = " SERIALIZETOJSON" if is_nested else ""
        return f"COPY {name} FROM {source} IAM_ROLE {role} FORMAT AS PARQUET{nested}"

    def _replace_view(self, view: View, mark: str) -> None:
        """Creates or updates the view.

        Dropping a view loses its grants, so that is done only if Redshift will not change its
        columns.
        """
        selects = REDSHIFT.selects(view, self._schema, names=_column_names)
        for select in selects:
            type_nulls(view, select, type_name)
        name, query = self._name(view.name), REDSHIFT.sql(union(selects))
        create = f"CREATE OR REPLACE VIEW {name} AS {query} WITH NO SCHEMA BINDING"
        comment = f"COMMENT ON VIEW {name} IS {REDSHIFT.text(mark)}"
        try:
            self._run([create, comment])
        except RetryableError as error:
            if "cannot change" not in str(error):
                raise
            self._run([f"DROP VIEW {name}", create, comment])

    def _describe(self, table: str) -> list[dict[str, Any]]:
        """Returns the table's columns in the table's order, which COPY goes by."""
        pages = self._client().get_paginator("describe_table")
        return [
            column
            for page in pages.paginate(**self._where, Schema=self._schema, Table=table)
            for column in page.get("ColumnList", [])
        ]

    def _run(self, statements: Sequence[str]) -> None:
        """Runs the statements as one transaction, and waits for it to end."""
        self._await(self._client().batch_execute_statement(**self._where, Sqls=list(statements)))

    def _await(self, started: Mapping[str, Any]) -> None:
        pause = 0.1
        while True:
            state = self._client().describe_statement(Id=started["Id"])
            if state["Status"] == "FINISHED":
                return
            if state["Status"] in ("FAILED", "ABORTED"):
                raise _failure(state.get("Error", "aborted"))
            time.sleep(pause := min(pause * 2, _LONGEST_PAUSE))

    def _name(self, table: str) -> str:
        return REDSHIFT.quoted(self._schema, table)

    def _client(self) -> Any:
        return aws.client("redshift-data", self._access.aws)


def _column_names(columns: Iterable[str]) -> dict[str, str]:
    return fitted(columns, REDSHIFT.longest_name, str.lower)


def _type_of(column: Mapping[str, Any]) -> str:
    is_numeric = column["typeName"] == "numeric"
    return f"numeric({column['precision']},{column['scale']})" if is_numeric else column["typeName"]


def _widths(columns: Mapping[str, str], staged: Sequence[Staged]) -> dict[str, int]:
    """Returns the width that each text column is to have, if it is made now."""
    texts = [name for name, kind in columns.items() if kind == "varchar"]
    if len(texts) <= _MOST_LONGEST_TEXTS:
        return dict.fromkeys(texts, LONGEST_TEXT)
    return {name: _width_for(_longest(name, staged)) for name in texts}


def _longest(column: str, staged: Sequence[Staged]) -> int:
    return max((one.longest_texts.get(column, 0) for one in staged), default=0)


def _width_for(size: int) -> int:
    return next(width for width in _WIDTHS if width >= size)


def _refuse_large_rows(rows: Rows, staged: Sequence[Staged]) -> None:
    for one in staged:
        if one.largest_row > LARGEST_ROW:
            when = f" on {one.day}" if rows.date_column else ""
            raise JobError(
                f"{rows.table} has a row of {one.largest_row / 1e6:.1f} MB{when}, whose largest"
                f" column is {one.largest_column}. Redshift takes 4 MB a row. {_LEAVE_OUT}"
            )


def _failure(error: str) -> Exception:
    """Returns the exception for a failed statement. Redshift's own words may quote a hit."""
    words = " ".join(error.lower().split())
    for sign, advice in _REFUSALS.items():
        if sign in words:
            text = "Redshift refused a statement"
            return QuotingJobError(f"{text}. {advice} It says: {error}", f"{text}. {advice}")
    return QuotingRetryableError(f"Redshift undid a batch: {error}", "Redshift undid a batch.")
