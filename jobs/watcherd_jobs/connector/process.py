"""The connector process: turns each hit of tb_event into one XDM event in tb_xdm."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.connector import PROFILE, XDM, ConnectorSpec
from watcherd.contract.result import DayTotals, EnrichFigures, RowCounts
from watcherd.contract.spec import AppSpec, Spec
from watcherd_jobs.building.extent import asked_dates, dates_to_upgrade, drops_other_dates
from watcherd_jobs.building.output import WHOLE_TABLE, Written, makes_way, unbalanced
from watcherd_jobs.building.scopes import scope_of
from watcherd_jobs.building.sources import (
    FEW_ROWS,
    EventFile,
    Reader,
    event_files,
    event_table,
    in_batches,
    readable_columns,
)
from watcherd_jobs.building.user_columns import build
from watcherd_jobs.connector.events import Columns, XdmPart
from watcherd_jobs.connector.fields.ids import find_twins, twins_in
from watcherd_jobs.connector.fields.layout import Layout
from watcherd_jobs.connector.fields.shapes import Types
from watcherd_jobs.connector.fields.validation import refuse_unusable_limits
from watcherd_jobs.connector.rejects import commit_rejected
from watcherd_jobs.connector.tables import info_for, leaves_in, schema_for
from watcherd_jobs.errors import JobError
from watcherd_jobs.expressions import Inputs, Tally
from watcherd_jobs.hits.stored import REJECTS
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.lake.files import date_of
from watcherd_jobs.lake.merged_file import COPIED_ROWS
from watcherd_jobs.lake.merging import Merger
from watcherd_jobs.lake.slices import by_period
from watcherd_jobs.lineage.comparing import Lineage, Periods
from watcherd_jobs.spark.tasks import Progress, run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_READS_THE_FEED = Inputs(pa.schema([]), pa.schema([]), ("date_time",), ())
_SMALL_BYTES = 4 << 20  # a larger slice may have rows so long that a task cannot hold more


@dataclass(frozen=True)
class Work:
    """Describes the rows that a run replaces: whole dates, or only their stale periods."""

    dates: frozenset[date] = frozenset()  # whole
    stale_dates: frozenset[date] = frozenset()  # in `stale_periods` only
    stale_periods: frozenset[str] = frozenset()
    is_whole_table: bool = False

    def covers(self, day: date, period: str) -> bool:
        is_stale = day in self.stale_dates and period in self.stale_periods
        return self.is_whole_table or day in self.dates or is_stale

    def holds(self, file: DataFile) -> bool:
        return all(self.covers(date_of(file), period) for period in file.periods)

    def periods(self, lineage: Lineage, table: str) -> Periods:
        every = lineage.all_periods(table, self.dates | self.stale_dates)
        return {day: {one for one in own if self.covers(day, one)} for day, own in every.items()}

    def slices_in(self, table: Table | None) -> list[DataFile]:
        slices = by_period(table.slices_on(self.dates | self.stale_dates)) if table else []
        return [one for one in slices if self.holds(one)]

    def leaves_rows_in(self, table: Table) -> bool:
        held = table.periods_by_date.items()
        return not all(self.covers(day, period) for day, periods in held for period in periods)


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> EnrichFigures:
    app, connector = spec.app, spec.app.connector
    if connector is None:
        raise JobError(f"App {app.name} has no `connector` section.")
    lineage = Lineage(lake, app)
    events = event_table(lineage)
    tables = {name: lineage.table(app.table(name)) for name in connector.tables}
    work = _work(lineage, spec, list(map(app.table, tables)))
    if not (feed := lineage.stored.feed_columns):  # only empty deliveries so far
        return EnrichFigures(table=app.table(XDM))
    refuse_unusable_limits(connector.leaves)
    layout = Layout(connector, readable_columns(app, feed))
    sources = sources_of(lineage, work.slices_in(events))
    written, columns, calculated = _build(spark, Reader(lake, app), layout, sources, progress)

    files: dict[str, list[DataFile]] = defaultdict(list)
    for file, _ in (one for part in written for one in part.files):
        files[file.table].append(file)
    used = {leaf for part in written for leaf in part.optional_columns} | set(
        leaves_in(tables[XDM])
    )
    schemas = {name: schema_for(name, layout, calculated, used) for name in tables}
    if any(makes_way(app, table, schemas[name]) for name, table in tables.items()):
        work = Work(work.dates | work.stale_dates, is_whole_table=True)
    try:
        figures = _figures(app, connector, written, columns, sources)
        for name, table in tables.items():
            if table and work.leaves_rows_in(table):
                table.refuse_changed_types(schemas[name])
    except JobError:
        lake.discard(file for own in files.values() for file in own)
        raise

    commit_rejected(spark, lake, app, files[app.table(REJECTS)], work.covers)
    for name in reversed(tables):
        # Retention may have dropped a date from just one of the tables.
        own = _work(lineage, spec, [app.table(name)]) if spec.is_upgrade else work
        new = [file for file in files[app.table(name)] if own.holds(file)]
        lake.discard(file for file in files[app.table(name)] if not own.holds(file))
        built = lineage.records_after_build(app.table(name), own.periods(lineage, app.table(name)))
        Merger(spark, lake, app.feed.timezone).replace(
            app.table(name),
            schema=schemas[name],
            info=info_for(name, app),
            partitions=WHOLE_TABLE if own.is_whole_table else (),
            slices=own.slices_in(tables[name]),
            files=new,
            built=lineage.records_after_replace(app.table(name), built)
            if work.is_whole_table
            else built,
        )
    days = _day_totals(lake.table(app.table(XDM)), work.dates | work.stale_dates)
    return figures.model_copy(update={"days": days})


def sources_of(lineage: Lineage, files: Sequence[DataFile]) -> list[EventFile]:
    return event_files(lineage, files, _READS_THE_FEED)


def _work(lineage: Lineage, spec: Spec, tables: Sequence[str]) -> Work:
    if spec.is_upgrade:
        return Work(frozenset(d for name in tables for d in dates_to_upgrade(lineage, spec, name)))
    replaces = drops_other_dates(spec)
    asked = {day for name in tables for day in asked_dates(spec, lineage.table(name))}
    due = [] if replaces else [one for name in tables for one in lineage.due(name).items()]
    dates = asked.union(day for day, _ in due)
    for name in tables:
        dates = lineage.without_frozen(name, dates, replaces=replaces)
    periods = frozenset(period for _, own in due for period in own)
    return Work(frozenset(dates & asked), frozenset(dates - asked), periods, replaces)


def _build(
    spark: "SparkSession",
    reader: Reader,
    layout: Layout,
    sources: Sequence[EventFile],
    progress: Progress,
) -> tuple[list[Written], Columns, Types]:
    plan = None
    if layout.calculated or layout.spec.rules:
        from watcherd_jobs.connector.calculations import Calculations

        scope = scope_of(reader.lake, reader.app, "connector")
        plan = Calculations(layout, scope, reader.lake, reader.app.table(XDM))
    pieces = defaultdict(list)
    for source in sources:
        pieces[date_of(source.file), source.file.period].append(source)
    found = run_tasks(
        spark,
        partial(find_twins, reader),
        list(pieces.values()),
        size=lambda own: sum(source.file.size for source in own),
    )
    twins = {address: one for own in found for address, one in own.items()}
    columns = plan.columns if plan else Columns()
    parts = [
        XdmPart(reader, layout.spec, layout.passed, columns, batch, twins_in(batch, twins))
        for batch in _batches(sources)
    ]
    with plan.each_on_its_own(spark) if plan else nullcontext():
        written, mapped = build(spark, parts, plan, progress)
    return written, columns, plan.types(mapped) if plan else {}


def _batches(sources: Sequence[EventFile]) -> Iterator[Sequence[EventFile]]:
    """Groups the slices that are converted together, into one file.

    Most of the cost of a small slice is that of its hundreds of fields, and of being encoded again
    in the merge. So it joins the others of its date that have the same feed columns and lookups.
    """
    alike: dict[object, list[EventFile]] = defaultdict(list)
    for source in sources:
        file, raw = source.file, source.raw_files[0]
        if file.rows >= COPIED_ROWS or file.size > _SMALL_BYTES:
            yield [source]
            continue
        feed = raw.columns, raw.record.reading.dropped_columns, *sorted(raw.record.lookups.items())
        is_read_encoded = file.rows > FEW_ROWS
        alike[date_of(file), feed, is_read_encoded].append(source)
    for own in alike.values():
        yield from in_batches(own, COPIED_ROWS)


def _figures(
    app: AppSpec,
    connector: ConnectorSpec,
    written: Sequence[Written],
    columns: Columns,
    sources: Sequence[EventFile],
) -> EnrichFigures:
    """Returns the step's counts of events, profile rows, rejects and failed casts.

    It raises if a table's rows in do not equal its rows out plus those that were left out.
    """
    rows: Counter[str] = Counter()
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for file, counts in (one for part in written for one in part.files):
        rows[file.table] += file.rows
        reasons[file.table].update({reason: int(count) for reason, count in counts.items()})
    xdm, profile, rejects = map(app.table, (XDM, PROFILE, REJECTS))
    received = sum(source.file.rows for source in sources)
    accounts = {xdm: RowCounts(rows_in=received, rows_out=rows[xdm], filtered=reasons[rejects])}
    if connector.profile:
        accounts[profile] = RowCounts(
            rows_in=rows[xdm], rows_out=rows[profile], filtered=+reasons[xdm]
        )
    for table, one in accounts.items():
        if one.rows_in != one.rows_out + sum(one.filtered.values()):
            raise unbalanced(table, str(one))
    failed = sum((part.malformed for part in written), Counter[str]())
    for column, count in sum((part.tally for part in written), Tally()).failed_casts.items():
        failed[columns.counted_as[column]] += count
    return EnrichFigures(
        table=xdm,
        counts=accounts[xdm],
        rejects=rows[rejects],
        profile=accounts.get(profile),
        failed_casts=+failed,
    )


def _day_totals(table: Table | None, dates: Collection[date]) -> dict[date, DayTotals]:
    rows: Counter[date] = Counter()
    for file in table.files(event_date=[day.isoformat() for day in dates]) if table else ():
        rows[date_of(file)] += file.rows
    return {day: DayTotals(rows=rows[day]) for day in sorted(dates)}
