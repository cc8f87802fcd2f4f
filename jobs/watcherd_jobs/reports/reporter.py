"""Opens some apps' tables in DuckDB, and runs reports on them or prints their SQL."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Any, Self

import duckdb

from watcherd.contract.reports import Interval, OtherApp, Report, ReportSource, SqlEngine
from watcherd.text.wording import listed, said_of
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.scanning import TableFiles
from watcherd_jobs.reading.catalog import reading
from watcherd_jobs.reading.database import Rows, connected, rows_of
from watcherd_jobs.reading.views import functions_of
from watcherd_jobs.reports.allowing import AllowedNames
from watcherd_jobs.reports.compiling import Compiler, Part
from watcherd_jobs.reports.engines import rendered
from watcherd_jobs.reports.names import Names
from watcherd_jobs.reports.probes import Probes
from watcherd_jobs.reports.scans import Dates

_THREAD_MB = 250  # what each of DuckDB's threads needs
_TABLES = ("event", "product", "classification", "channel")


class _App:
    """Holds one snapshot of an app's tables, each of which DuckDB knows by a name of its own."""

    def __init__(
        self, lake: Lake, source: ReportSource, database: duckdb.DuckDBPyConnection, taken: set[str]
    ) -> None:
        self._database, self._tables, self.shares_names = database, {}, False
        self.names: dict[Dates, Names] = {}
        known: dict[str, str | None] = dict.fromkeys(_TABLES)
        for kind in _TABLES:
            name = getattr(source, kind)
            with reading(lake.place.uri):
                table = lake.table(name) if name else None
            if table:
                table.refuse_unreadable()
                if name in taken:  # by an app in another store
                    name, self.shares_names = f"{source.app}.{name}", True
                taken.add(name)
                database.register(name, TableFiles(lake, table.schema, table.files()))
                self._tables[kind], known[kind] = table, name
        if "event" not in self._tables:
            raise JobError(f"{source.event} has not been built yet, so there is nothing to report.")
        info = self._tables["event"].info
        if info and "currency" in functions_of(info):  # the user may have converted amounts too
            known["currency"] = None
        self.source = source.model_copy(update=known)

    def names_on(self, dates: Dates) -> Names:
        if dates not in self.names:
            event, product = self._tables["event"], self._tables.get("product")
            resolver = Names if self.source.allowed is None else AllowedNames
            self.names[dates] = resolver(Probes(self.source, event, product, dates, self._ask))
        return self.names[dates]

    def _ask(self, sql: str) -> list[tuple[Any, ...]]:
        return self._database.execute(rendered(sql, "duckdb")).fetchall()


class Reporter:
    """Reports on one snapshot of the tables, so that rows and their total agree."""

    def __init__(
        self,
        lake: Lake,
        source: ReportSource,
        database: duckdb.DuckDBPyConnection,
        others: Sequence[OtherApp] = (),
    ) -> None:
        taken: set[str] = set()
        self._database, self._first = database, _App(lake, source, database, taken)
        self._others = [
            (other, _App(Lake(other.store, lake.credentials), other.source, database, taken))
            for other in others
        ]
        self._notices: list[str] = []
        self.currency: str | None = None  # of the amounts in the reports so far
        self.has_converted = False

    @classmethod
    @contextmanager
    def open(
        cls,
        lake: Lake,
        source: ReportSource,
        memory_mb: int | None = None,
        others: Sequence[OtherApp] = (),
    ) -> Iterator[Self]:
        """Opens the tables. DuckDB gets half of `memory_mb`, and spills to disk beyond that."""
        cores = os.cpu_count() or 1
        own_mb = memory_mb // 2 if memory_mb else max(1000, _THREAD_MB * cores)
        threads = {"threads": str(own_mb // _THREAD_MB or 1)} if own_mb < _THREAD_MB * cores else {}
        with connected(memory_limit=f"{own_mb}MB", **threads) as database:
            try:
                yield cls(lake, source, database, others)
            except duckdb.Error as error:
                # Its text may quote a hit.
                cause = error if source.allowed is None else type(error).__name__
                raise JobError(f"The report failed in DuckDB: {cause}") from None

    @property
    def notices(self) -> list[str]:
        """Lists what the user should know about the reports so far."""
        by_app = {
            app.source.app: [one for names in app.names.values() for one in names.probes.notices]
            for app in (self._first, *(app for _, app in self._others))
        }
        return list(dict.fromkeys([*said_of(by_app), *self._notices]))

    def names(self, first: date, last: date) -> Names:
        """Gives the names of the first app."""
        return self._first.names_on(Dates(first, last))

    def sql(self, report: Report, engine: SqlEngine, schema: str | None = None) -> str:
        """Writes the query for another engine to run, now or later."""
        if twins := [app.source.app for _, app in self._others if app.shares_names]:
            raise JobError(
                f"One query cannot tell the tables of {listed(twins)} from another app's, which"
                " have the same names in another store. Give each app its own `prefix`."
            )
        return self._sql(report, engine, schema, is_printed=True)

    def stream(self, report: Report) -> Rows:
        """Runs a report, and gives its rows a batch at a time."""
        result = self._database.execute(self._sql(report))
        return Rows([*report.by, *report.metrics], rows_of(result).batches)

    def rows(self, report: Report) -> list[dict[str, Any]]:
        rows = self.stream(report)
        return [dict(zip(rows.names, row, strict=True)) for batch in rows.batches for row in batch]

    def total(self, report: Report) -> dict[str, Any]:
        """Counts each metric over all the report's hits, so a visit or an order counts once."""
        (row,) = self._database.execute(self._sql(report, is_total=True)).fetchall()
        return dict(zip(report.metrics, row, strict=True))

    def over_time(
        self, report: Report, interval: Interval, *, is_total: bool
    ) -> list[tuple[Any, ...]]:
        """Gives a report's rows, or its total, for each period. The period is the first column."""
        sql = self._sql(report, is_total=is_total, interval=interval)
        return self._database.execute(sql).fetchall()

    def _sql(
        self,
        report: Report,
        engine: SqlEngine = "duckdb",
        schema: str | None = None,
        *,
        is_printed: bool = False,
        is_total: bool = False,
        interval: Interval | None = None,
    ) -> str:
        dates = Dates(report.first, report.last)
        parts = [Part(report, self._first.names_on(dates))]
        for other, app in self._others:
            if other.is_in_total or not is_total:
                own = {"segments": other.segments, "formulas": other.formulas}
                parts.append(Part(report.model_copy(update=own), app.names_on(dates)))
        compiler = Compiler(parts, schema, is_total=is_total, interval=interval)
        sql = compiler.sql(engine, is_printed=is_printed)
        self._notices += compiler.notices
        self.currency = compiler.currency
        self.has_converted |= compiler.is_converted
        return sql
