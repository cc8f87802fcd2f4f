"""Writes a process's table: its files in tasks, then its schema, commit and figures."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.result import DayTotals, EnrichFigures, RowCounts
from watcherd.contract.spec import AppSpec, Spec
from watcherd_jobs.building.extent import app_details, drops_other_dates, sample_details
from watcherd_jobs.errors import JobError
from watcherd_jobs.expressions import Tally
from watcherd_jobs.hits.columns.catalog import COLUMNS, labels_of
from watcherd_jobs.lake import DataFile, Lake, Partition, Table, TableInfo
from watcherd_jobs.lake.files import EVENT_DATE, date_of
from watcherd_jobs.lake.merging import Merger
from watcherd_jobs.lineage.comparing import Builds, Lineage

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

NO_COLUMNS = pa.schema([])
METRICS = ("page_views", "orders", "units", "revenue")
WHOLE_TABLE: tuple[Partition, ...] = ({},)

Sums = dict[str, int | Decimal]


@dataclass
class Written:
    """Holds the files and counts of one part of the work. It is all that a task sends back."""

    rows_in: int = 0
    multiplied: int = 0
    filtered: Counter[str] = field(default_factory=Counter)  # by watcherd's own filters
    malformed: Counter[str] = field(default_factory=Counter)
    tally: Tally = field(default_factory=Tally)  # of the user's expressions
    files: list[tuple[DataFile, Sums]] = field(default_factory=list)
    optional_columns: set[str] = field(default_factory=set)
    outdated: set[date] = field(default_factory=set)  # other dates that these rows change


@dataclass(frozen=True)
class Output:
    lake: Lake
    app: AppSpec
    process: str

    @property
    def spec(self) -> EnrichSpec:
        return self.app.enrich[self.process]

    def write(
        self, written: Written, partition: Partition, rows: pa.Table, period: str = ""
    ) -> None:
        if not rows.num_rows:
            return
        table, compression = self.spec.table, self.spec.compression
        file = self.lake.write(table, partition, rows, compression=compression, period=period)
        # An order with three products is on three rows.
        sums = sums_of(rows, ("units", "revenue") if self.process == "product" else METRICS)
        written.files.append((file, sums))
        written.optional_columns |= _OPTIONAL.intersection(rows.column_names)

    def check(self, parts: Sequence[Written]) -> None:
        """Raises if the parts' row counts do not add up, or a join multiplied rows unasked.

        The parts' files are deleted before it raises.
        """
        try:
            sum((part.tally for part in parts), Tally()).raise_if_multiplied()
            counts = counts_of(parts)
            removed = sum(counts.filtered.values())
            if counts.rows_in + counts.multiplied != counts.rows_out + removed:
                raise unbalanced(self.spec.table, str(counts))
        except JobError:
            self._discard(parts)
            raise

    def replaces_table(self, spec: Spec, mapped: pa.Schema) -> bool:
        if drops_other_dates(spec):
            return True
        table = self.lake.table(self.spec.table) if self.app.development else None
        return table is not None and makes_way(self.app, table, self._schema([], mapped))

    def commit_dates(
        self,
        spark: "SparkSession",
        spec: Spec,
        lineage: Lineage,
        parts: Sequence[Written],
        mapped: pa.Schema,
        dates: Collection[date],
    ) -> None:
        """Commits whole dates of a table that is built from tb_event."""
        name = self.spec.table
        built = lineage.records_after_build(name, lineage.all_periods(name, dates))
        if self.replaces_table(spec, mapped):
            self.commit(
                spark, parts, mapped, lineage.records_after_replace(name, built), WHOLE_TABLE
            )
        else:
            self.commit(spark, parts, mapped, built, date_partitions(dates))

    def commit(
        self,
        spark: "SparkSession",
        parts: Sequence[Written],
        mapped: pa.Schema,
        built: Builds,
        partitions: Collection[Partition],
        slices: Collection[DataFile] = (),
    ) -> None:
        """Commits the parts' files in place of `partitions` and `slices`."""
        schema = self._schema(parts, mapped)
        try:
            Merger(spark, self.lake, self.app.feed.timezone, self.spec.compression).replace(
                self.spec.table,
                schema=schema,
                info=self._info(schema),
                partitions=partitions,
                slices=slices,
                files=[file for part in parts for file, _ in part.files],
                built=built,
            )
        except JobError:
            self._discard(parts)
            raise

    def figures(
        self,
        parts: Sequence[Written],
        dates: Iterable[date],
        kept_files: Iterable[tuple[DataFile, Sums]] = (),
    ) -> EnrichFigures:
        """Returns the step's row counts, its failed casts, and the totals of each of `dates`.

        `kept_files` are the slices on those dates that the step did not rewrite.
        """
        days: dict[date, dict[str, Any]] = {day: {"rows": 0} for day in sorted(dates)}
        for file, sums in [*(file for part in parts for file in part.files), *kept_files]:
            totals = days[date_of(file)]
            for name, value in {"rows": file.rows, **sums}.items():
                totals[name] = totals.get(name, 0) + value
        failed = Counter(sum((part.tally for part in parts), Tally()).failed_casts)
        return EnrichFigures(
            table=self.spec.table,
            counts=counts_of(parts),
            days={day: DayTotals(**totals) for day, totals in days.items()},
            failed_casts=sum((part.malformed for part in parts), +failed),
        )

    def _schema(self, parts: Sequence[Written], mapped: pa.Schema) -> pa.Schema:
        table = self.lake.table(self.spec.table)
        used = {name for part in parts for name in part.optional_columns}
        used |= {entry.name for entry in self.spec.mapping}
        used |= set(table.schema.names if table else ())
        types = {
            c.name: c.type for c in COLUMNS[self.process] if not c.is_optional or c.name in used
        }
        return pa.schema(types | {column.name: column.type for column in mapped})

    def _info(self, schema: pa.Schema) -> TableInfo:
        spec = self.spec
        details = {f"function.{m.name}": m.function for m in spec.mapping if m.function}
        return TableInfo(
            app=self.app.name,
            report_suite=self.app.feed.report_suite,
            process=self.process,
            view=spec.view,
            display_name=spec.display_name,
            labels=labels_of(self.process, spec, set(schema.names)),
            details=details | app_details(self.app) | ({"alias": spec.alias} if spec.alias else {}),
        )

    def _discard(self, parts: Sequence[Written]) -> None:
        self.lake.discard(file for part in parts for file, _ in part.files)


_OPTIONAL = frozenset(c.name for columns in COLUMNS.values() for c in columns if c.is_optional)


def makes_way(app: AppSpec, table: Table | None, schema: pa.Schema) -> bool:
    """Says whether a development table must be replaced whole.

    It must if `schema` changes a column's type, or the table was built from another sample.
    """
    if not (app.development and table and table.info):
        return False
    is_same_sample = table.info.details.get("sample") == sample_details(app).get("sample")
    return not is_same_sample or bool(table.changed_types(schema))


def sums_of(rows: pa.Table, metrics: Iterable[str]) -> Sums:
    held = set(rows.column_names)
    sums = {name: pc.sum(rows[name]).as_py() for name in metrics if name in held}
    return {name: total for name, total in sums.items() if total is not None}


def counts_of(parts: Sequence[Written]) -> RowCounts:
    filtered: Counter[str] = Counter()
    for part in parts:
        filtered.update(part.filtered)
        filtered.update(part.tally.filtered)
    return RowCounts(
        rows_in=sum(part.rows_in for part in parts),
        rows_out=sum(file.rows for part in parts for file, _ in part.files),
        multiplied=sum(part.multiplied for part in parts),
        filtered=+filtered,
    )


def with_mapped(defaults: Mapping[str, pa.Array], mapped: pa.Table | None) -> pa.Table:
    """Adds the mapped columns to the default ones, replacing any of the same name."""
    own = {} if mapped is None else dict(zip(mapped.column_names, mapped.columns, strict=True))
    return pa.table({**defaults, **own})


def date_partitions(dates: Iterable[date]) -> list[Partition]:
    return [{EVENT_DATE: day.isoformat()} for day in sorted(dates)]


def unbalanced(table: str, figures: str) -> JobError:
    return JobError(
        f"The rows of {table} do not add up ({figures}), so the table was left as it was."
        " This is a fault in watcherd: please report it with the run's log."
    )
