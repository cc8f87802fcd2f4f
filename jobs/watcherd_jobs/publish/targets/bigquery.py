"""Publishes to BigQuery. One load job for each date replaces that date's partition atomically."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date
from functools import partial
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from requests import RequestException

from watcherd.clients.google import client_credentials
from watcherd.contract.access import BigQueryAccess
from watcherd.contract.publish import BigQueryTarget
from watcherd_jobs.errors import JobError, QuotingJobError, RetryableError
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.publish.marks import MARK
from watcherd_jobs.publish.sql import BIGQUERY
from watcherd_jobs.publish.tables import WHOLE, Days, Rows, refuse_retyped, refuse_too_wide, size_of
from watcherd_jobs.publish.values import fitted, flattened, plain_name
from watcherd_jobs.reading.views import Source, View
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MOST_COLUMNS = 10_000
_TIMEOUT = 60  # seconds. By default the client waits for an answer for ever
_CALL: dict[str, Any] = {"retry": bigquery.DEFAULT_RETRY.with_timeout(60), "timeout": _TIMEOUT}
_TYPES = {
    **dict.fromkeys(("int8", "int16", "int32", "int64"), "INTEGER"),
    **dict.fromkeys(("float", "double"), "FLOAT"),
    "string": "STRING",
    "binary": "STRING",
    "bool": "BOOLEAN",
    "date32[day]": "DATE",
}
_REFUSALS = (
    exceptions.BadRequest,
    exceptions.Unauthorized,
    exceptions.Forbidden,
    exceptions.NotFound,
)
_RETRYABLE_REASONS = {"quotaExceeded", "rateLimitExceeded", "resourceInUse", "tableUnavailable"}


@contextmanager
def opened(spark: "SparkSession", lake: Lake, target: BigQueryTarget) -> Iterator["BigQuery"]:
    access = lake.credentials.targets[target.connection]
    assert isinstance(access, BigQueryAccess)
    with _connected(access) as client:
        yield BigQuery(spark, client, access, target.schema_name)


@contextmanager
def _connected(access: BigQueryAccess) -> Iterator[bigquery.Client]:
    options = {"api_endpoint": access.endpoint} if access.endpoint else None
    try:
        client = bigquery.Client(
            access.project,
            client_credentials(access),
            location=access.location,
            client_options=options,
        )
        with closing(client):
            yield client
    except (exceptions.GoogleAPIError, GoogleAuthError, RequestException) as error:
        service = f"BigQuery ({access.project})"
        if _is_retryable(error):
            raise RetryableError(f"{service}: {error}") from None
        if isinstance(error, exceptions.BadRequest):  # as when a load job meets a wrong value
            redacted = f"{service} refused a request as invalid."
            raise QuotingJobError(f"{service}: {error}", redacted) from None
        raise JobError(f"{service}: {error}") from None


def _is_retryable(error: Exception) -> bool:
    """Says whether trying again could succeed.

    The status alone does not tell: 403 is a refusal, or a quota that will refill.
    """
    reasons = {one.get("reason") for one in getattr(error, "errors", ())}
    return not isinstance(error, _REFUSALS) or bool(reasons & _RETRYABLE_REASONS)


class BigQuery:
    def __init__(
        self, spark: "SparkSession", client: bigquery.Client, access: BigQueryAccess, dataset: str
    ) -> None:
        self._spark, self._client, self._access = spark, client, access
        self._dataset = bigquery.DatasetReference(access.project, dataset)

    def holds(self, rows: Rows) -> bool:
        return self.has_table(rows.table)

    def replace(self, table: Table, rows: Rows, days: Days, views: Sequence[View]) -> None:
        names = _column_names(rows.types)
        here = {names[column]: _type_name(kind) for column, kind in rows.types.items()}
        schema = [field.to_api_repr() for field in self._add_columns(rows, here)]
        # A table without dates has no partition to delete, so it is emptied by loading no rows.
        filled = [(day, files) for day, files in days.items() if files or not rows.date_column]
        self._delete(rows, [day for day in days if day not in dict(filled)])
        load = partial(_load, self._access, self._dataset.dataset_id, rows, schema, names)
        run_tasks(self._spark, load, filled, size=lambda item: size_of(item[1]))
        for view in views:
            self._replace_view(view, MARK)

    def has_table(self, name: str) -> bool:
        return self._get(name) is not None

    def mark_on(self, view: str) -> str | None:
        found = self._get(view)
        return None if found is None else found.description or ""

    def replace_view_across(self, view: View, mark: str) -> None:
        def held(source: Source) -> set[str]:
            table, names = self._get(source.table), _column_names(source.schema.names)
            there = {field.name: field.field_type for field in table.schema} if table else {}
            return {c.name for c in source.schema if there.get(names[c.name]) == _type_name(c.type)}

        self._replace_view(view.within(held), mark)

    def clear(self, rows: Rows, days: Collection[date]) -> None:
        if not rows.date_column:
            names = _column_names(rows.types)
            schema = [{"name": names[c], "type": _type_name(t)} for c, t in rows.types.items()]
            _load(self._access, self._dataset.dataset_id, rows, schema, names, (WHOLE, []))
        elif table := self._get(rows.table):
            _require_partitions(table, rows)
            self._delete(rows, days)

    def _delete(self, rows: Rows, days: Collection[date]) -> None:
        for day in days:
            partition = self._dataset.table(f"{rows.table}${day:%Y%m%d}")
            self._client.delete_table(partition, not_found_ok=True, **_CALL)

    def _add_columns(self, rows: Rows, here: dict[str, str]) -> list[bigquery.SchemaField]:
        table = self._get(rows.table)
        old = list(table.schema) if table else []
        there = {field.name: field.field_type for field in old}
        whole_name = f"{self._access.project}.{self._dataset.dataset_id}.{rows.table}"
        refuse_retyped(rows.table, there, here, f"DROP TABLE {whole_name}")
        refuse_too_wide(rows.table, len(there | here), "BigQuery", MOST_COLUMNS)
        new = [bigquery.SchemaField(name, kind) for name, kind in here.items() if name not in there]
        if table is None:
            table = bigquery.Table(self._dataset.table(rows.table), new)
            if rows.date_column:
                table.time_partitioning = bigquery.TimePartitioning(field=rows.date_column)
            self._client.create_table(table, **_CALL)
            return new
        _require_partitions(table, rows)
        if new:
            table.schema = old + new
            self._client.update_table(table, ["schema"], **_CALL)
        return old + new

    def _replace_view(self, view: View, mark: str) -> None:
        schema = self._access.project, self._dataset.dataset_id
        text = BIGQUERY.sql(BIGQUERY.query(view, *schema, names=_column_names))
        old = self._get(view.name)
        entry = old or bigquery.Table(self._dataset.table(view.name))
        if (entry.view_query, entry.description) != (text, mark):
            entry.view_query, entry.description = text, mark
            if old:
                self._client.update_table(entry, ["view_query", "description"], **_CALL)
            else:
                self._client.create_table(entry, **_CALL)

    def _get(self, name: str) -> bigquery.Table | None:
        try:
            return self._client.get_table(self._dataset.table(name), **_CALL)
        except exceptions.NotFound:
            return None


def _column_names(columns: Iterable[str]) -> dict[str, str]:
    return fitted(columns, BIGQUERY.longest_name, plain_name)


def _require_partitions(table: bigquery.Table, rows: Rows) -> None:
    if rows.date_column and getattr(table.time_partitioning, "field", None) != rows.date_column:
        raise JobError(
            f"BigQuery's {rows.table} is not partitioned by {rows.date_column}. Drop it."
        )


def _type_name(kind: pa.DataType) -> str:
    """Returns the BigQuery type for an Arrow type.

    Nested values go as JSON text, because BigQuery has no maps and takes no null in an array.
    """
    if pa.types.is_nested(kind):
        return "STRING"
    if pa.types.is_decimal(kind):
        return "NUMERIC" if kind.scale <= 9 and kind.precision - kind.scale <= 29 else "BIGNUMERIC"
    if pa.types.is_timestamp(kind):
        return "TIMESTAMP" if kind.tz else "DATETIME"
    return _TYPES[str(kind)]


def _load(
    access: BigQueryAccess,
    dataset: str,
    rows: Rows,
    schema: list[dict[str, Any]],
    names: dict[str, str],
    item: tuple[date, Sequence[DataFile]],
) -> None:
    def fit(read: pa.Table) -> pa.Table:
        return pa.table([flattened(column) for column in read.columns], list(names.values()))

    day, files = item
    settings = bigquery.LoadJobConfig(
        source_format="PARQUET",
        write_disposition="WRITE_TRUNCATE",
        create_disposition="CREATE_NEVER",
        schema=schema,
        decimal_target_types=["NUMERIC", "BIGNUMERIC"],
    )
    partition = bigquery.DatasetReference(access.project, dataset).table(
        f"{rows.table}${day:%Y%m%d}" if rows.date_column else rows.table
    )
    with TemporaryFile(prefix="watcherd-") as spool, _connected(access) as client:
        shape = fit(rows.schema.empty_table()).schema
        with pq.ParquetWriter(spool, shape, store_schema=False) as writer:
            for read in rows.read(files):
                writer.write_table(fit(read))
        job = client.load_table_from_file(
            spool, partition, rewind=True, job_config=settings, timeout=_TIMEOUT
        )
        job.result()
