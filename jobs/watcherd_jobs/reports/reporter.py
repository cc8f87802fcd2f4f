"""Opens an app's tables in DuckDB, and runs reports on them or prints their SQL."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any, Self

import duckdb

from watcherd.contract.reports import Interval, Report, ReportSource, SqlEngine
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.scanning import TableFiles
from watcherd_jobs.reading.catalog import reading
from watcherd_jobs.reading.database import Rows, connected, rows_of
from watcherd_jobs.reports.allowing import AllowedNames
from watcherd_jobs.reports.compiling import Compiler
from watcherd_jobs.reports.engines import rendered
from watcherd_jobs.reports.names import Names
from watcherd_jobs.reports.scans import Dates, Query

_THREAD_MB = 250  # what each of DuckDB's threads needs
_TABLES = ("event", "product", "classification", "channel")


class Reporter:
    """Reports on one snapshot of the tables, so that rows and their total agree."""

    def __init__(self, lake: Lake, source: ReportSource, database: duckdb.DuckDBPyConnection):
        self._database, self._tables = database, {}
        self._names: dict[Dates, Names] = {}
        for kind in _TABLES:
            name = getattr(source, kind)
            with reading(lake.place.uri):
                table = lake.table(name) if name else None
            if table:
                table.refuse_unreadable()
                database.register(name, TableFiles(lake, table.schema, table.files()))
                self._tables[kind] = table
        if "event" not in self._tables:
            raise JobError(f"{source.event} has not been built yet, so there is nothing to report.")
        missing = {kind: None for kind in _TABLES if kind not in self._tables}
        self._source = source.model_copy(update=missing)

    @classmethod
    @contextmanager
    def open(cls, lake: Lake, source: ReportSource, memory_mb: int | None = None) -> Iterator[Self]:
        """Opens the tables. DuckDB gets half of `memory_mb`, and spills to disk beyond that."""
        cores = os.cpu_count() or 1
        own_mb = memory_mb // 2 if memory_mb else max(1000, _THREAD_MB * cores)
        threads = {"threads": str(own_mb // _THREAD_MB or 1)} if own_mb < _THREAD_MB * cores else {}
        with connected(memory_limit=f"{own_mb}MB", **threads) as database:
            try:
                yield cls(lake, source, database)
            except duckdb.Error as error:
                # Its text may quote a hit.
                cause = error if source.allowed is None else type(error).__name__
                raise JobError(f"The report failed in DuckDB: {cause}") from None

    @property
    def notices(self) -> list[str]:
        """Lists what the user should know about the reports so far."""
        return list(dict.fromkeys(one for names in self._names.values() for one in names.notices))

    def names(self, first: date, last: date) -> Names:
        dates, tables = Dates(first, last), self._tables
        if dates not in self._names:
            kind = Names if self._source.allowed is None else AllowedNames
            own = kind(self._source, tables["event"], tables.get("product"), dates, self._ask)
            self._names[dates] = own
        return self._names[dates]

    def sql(
        self,
        report: Report,
        engine: SqlEngine,
        schema: str | None = None,
        is_total: bool = False,
        interval: Interval | None = None,
    ) -> str:
        query = Query(self._source, Dates(report.first, report.last), schema)
        names = self.names(report.first, report.last)
        return Compiler(report, names, query, is_total=is_total, interval=interval).sql(engine)

    def stream(self, report: Report) -> Rows:
        """Runs a report, and gives its rows a batch at a time."""
        result = self._database.execute(self.sql(report, "duckdb"))
        return Rows([*report.by, *report.metrics], rows_of(result).batches)

    def rows(self, report: Report) -> list[dict[str, Any]]:
        rows = self.stream(report)
        return [dict(zip(rows.names, row, strict=True)) for batch in rows.batches for row in batch]

    def total(self, report: Report) -> dict[str, Any]:
        """Counts each metric over all the report's hits, so a visit or an order counts once."""
        (row,) = self._database.execute(self.sql(report, "duckdb", is_total=True)).fetchall()
        return dict(zip(report.metrics, row, strict=True))

    def over_time(
        self, report: Report, interval: Interval, *, is_total: bool
    ) -> list[tuple[Any, ...]]:
        """Gives a report's rows, or its total, for each period. The period is the first column."""
        sql = self.sql(report, "duckdb", is_total=is_total, interval=interval)
        return self._database.execute(sql).fetchall()

    def _ask(self, sql: str) -> list[tuple[Any, ...]]:
        return self._database.execute(rendered(sql, "duckdb")).fetchall()
