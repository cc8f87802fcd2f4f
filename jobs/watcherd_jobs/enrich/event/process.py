"""The event process: builds tb_event from tb_raw, with a row for each hit that Adobe counts."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, groupby
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.result import EnrichFigures, RowCounts
from watcherd.contract.spec import Spec
from watcherd.feeds.needs import advice, described
from watcherd.text.wording import listed
from watcherd_jobs.building.extent import OTHER_DATES, Extent, asked_dates
from watcherd_jobs.building.output import (
    METRICS,
    NO_COLUMNS,
    WHOLE_TABLE,
    Output,
    Sums,
    Written,
    counts_of,
    date_partitions,
    sums_of,
    unbalanced,
    with_mapped,
)
from watcherd_jobs.building.scopes import plan_of
from watcherd_jobs.building.sources import (
    FEW_ROWS,
    RawFile,
    Reader,
    feed_columns,
    feed_inputs,
    raw_files,
)
from watcherd_jobs.building.user_columns import Mapped, build, narrow_rows
from watcherd_jobs.enrich.event.duplicates import (
    Duplicates,
    find_duplicates,
    find_in_frozen,
    is_lost,
)
from watcherd_jobs.enrich.event.gaps import Gaps
from watcherd_jobs.enrich.event.visit_starts import Borrowed, VisitStarts, borrowed_starts
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.hits.columns.declaring import Column, encoded, filled, schema_of
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.filters import DUPLICATE_HITS, FILTER_COLUMNS, counted_rows
from watcherd_jobs.hits.hits import CONVERSION_SOURCES, VISIT_START, Hits
from watcherd_jobs.hits.stored import Stored
from watcherd_jobs.hits.values import numbers, split_by
from watcherd_jobs.lake import DataFile, Lake, Partition, Table
from watcherd_jobs.lake.files import EVENT_DATE, date_of
from watcherd_jobs.lake.slices import by_period, rejoined
from watcherd_jobs.lineage.comparing import Lineage, Periods, refuse_to_replace
from watcherd_jobs.spark.tasks import Progress, run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

_PARTS_AT_ONCE = 12  # of at most FEW_ROWS rows each
_METRIC_SCHEMA = schema_of(column for column in EVENT_COLUMNS if column.name in METRICS)


@dataclass(frozen=True)
class EventPart:
    reader: Reader
    raw: RawFile
    lost: bytes | None = None  # its rows that a later delivery carries too
    extent: Extent = field(default_factory=Extent)
    starts: Borrowed | None = None  # of its visits, where only other deliveries have them

    @property
    def rows(self) -> int:
        return self.raw.file.rows

    @property
    def size(self) -> int:
        return self.raw.file.size

    def narrow(self, inputs: Inputs) -> pa.Table:
        columns = [column for column in EVENT_COLUMNS if column.name in inputs.columns]
        hits, _ = self.counted_hits(_reads(columns) | feed_columns(inputs))
        arrays = filled(columns, hits) | feed_inputs(hits, inputs)
        return narrow_rows(arrays, inputs.schema, hits.count)

    def write(self, mapped: Mapped | None) -> Written:
        return _write([self], mapped)[0]

    def counted_hits(
        self, needed: Collection[str], mapped: Mapped | None = None
    ) -> tuple[Hits, Counter[str]]:
        """Reads the hits that stay, with the `needed` columns, and counts the others by reason."""
        hits = self.reader.hits(self.raw, {*needed, *FILTER_COLUMNS, *self.extent.reads})
        if self.starts:
            hits = hits.with_columns({VISIT_START: borrowed_starts(self.starts, self.rows)})
        turned_off = self.reader.app.enrich["event"].default_filters_off
        rows, filtered = counted_rows(hits, is_lost(self.lost, self.rows), turned_off)
        for reason, goes in self.extent.removes(hits).items():
            filtered += Counter({reason: int(goes[rows].sum())})
            rows = rows[~goes[rows]]
        if mapped:
            return hits.take(rows[mapped.rows]).as_mapped(self._with_sources(mapped)), filtered
        return hits.take(rows), filtered

    def _with_sources(self, mapped: Mapped) -> pa.Table:
        """Returns the mapped columns, less any list whose source column this delivery lacks.

        Metrics that were built from such a list would be 0, where they should be null.
        """
        gaps = self.reader.app.enrich["event"].usage().gaps(self.raw.columns)
        absent = {column for gap in gaps if gap.cause == "absent" for column in gap.columns}
        names = mapped.columns.column_names
        return mapped.columns.select([n for n in names if CONVERSION_SOURCES.get(n) not in absent])


def _reads(columns: Iterable[Column[Hits]]) -> set[str]:
    return {name for column in columns for name in column.reads}


def _write(parts: Sequence[EventPart], mapped: Mapped | None = None) -> list[Written]:
    """Works out the events of several parts together, and writes each part's own files.

    The parts must have the same feed columns and lookups. With `mapped`, there must be only one.
    """
    replaced = mapped.columns.column_names if mapped else []
    columns = [column for column in EVENT_COLUMNS if column.name not in replaced]
    needed = _reads(columns)
    counted = [part.counted_hits(needed, mapped) for part in parts]
    written = [Written(p.rows, filtered=f) for p, (_, f) in zip(parts, counted, strict=True)]
    hits = Hits.joined([own for own, _ in counted])
    if not hits.count:
        return written
    events = with_mapped(encoded(columns, hits), mapped.columns if mapped else None)
    output, start = Output(parts[0].reader.lake, parts[0].reader.app, "event"), 0
    for part, (own, _), result in zip(parts, counted, written, strict=True):
        dates = numbers(own.event_date.cast(pa.int32()))
        for rows in split_by(events.slice(start, own.count), dates).values():
            day = rows[EVENT_DATE][0].as_py().isoformat()
            output.write(result, {EVENT_DATE: day}, rows, part.raw.record.period)
        start += own.count
    written[0].malformed = hits.malformed  # of all the parts, as only the run's total is shown
    return written


def _write_in_batches(
    spark: "SparkSession", parts: Sequence[EventPart], progress: Progress
) -> list[Written]:
    """Writes parts that no expression touches.

    Each of the 1,500 columns has a fixed cost, which is nearly all that a small part takes. So
    consecutive small parts are worked out together if they have the same feed columns and lookups.
    """

    def kind(part: EventPart) -> object:
        if part.rows > FEW_ROWS:
            return part.raw.file.path
        record = part.raw.record
        return part.raw.columns, record.lookups, record.reading, bool(part.starts)

    batches = [
        alike[start : start + _PARTS_AT_ONCE]
        for alike in (list(own) for _, own in groupby(parts, kind))
        for start in range(0, len(alike), _PARTS_AT_ONCE)
    ]
    written = run_tasks(
        spark, _write, batches, size=lambda own: sum(p.size for p in own), progress=progress
    )
    return list(chain(*written))


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> EnrichFigures:
    app = spec.app
    reader, output, lineage = Reader(lake, app), Output(lake, app, "event"), Lineage(lake, app)
    name, stored = output.spec.table, lineage.stored
    before = lineage.table(name)
    if stored.feed_columns and any(one.has_entries for one in app.enrich.values()):
        from watcherd_jobs.building.checking import check_app

        check_app(spark, lake, app)
    plan = plan_of(lake, app, "event")

    extent = Extent.of(spec, lineage)
    if extent.dates is None:
        asked = lineage.all_periods(name, asked_dates(spec, before))
        changed = set().union(*lineage.stale(name).values(), *asked.values())
    else:
        changed = set(stored.periods_with_hits_on(extent.dates))
    starts = VisitStarts(spark, reader, stored)
    starts.find_near(changed)
    dependencies = (*lineage.dependencies.items(), *starts.lenders.items())
    duplicates = Duplicates(changed | {p for p, others in dependencies if others & changed})
    drops_duplicates = DUPLICATE_HITS not in output.spec.default_filters_off
    if drops_duplicates:
        duplicates = find_duplicates(spark, reader, stored, changed, duplicates.periods)
    periods = _rebuildable(lineage, extent, duplicates.periods)
    files = raw_files(stored, periods)
    if drops_duplicates:
        find_in_frozen(spark, reader, files, _frozen_events(lineage, files), duplicates)
    starts.find(periods)
    parts = [
        EventPart(reader, raw, duplicates.lost.get(path), extent, starts.borrowed.get(path))
        for raw in files
        for path in [raw.file.path]
    ]
    if plan:
        written, mapped = build(spark, parts, plan, progress)
    else:
        written, mapped = _write_in_batches(spark, parts, progress), NO_COLUMNS
    output.check(written)
    counts = _counts_by_period(stored, output, periods, files, written)
    if spec.is_upgrade and before:
        counts = {p: _with_other_dates(own, before, p, extent) for p, own in counts.items()}

    is_whole = output.replaces_table(spec, mapped)
    partitions, old = _replaced(before, periods, extent, is_whole)
    dates = {*map(date_of, old), *(date_of(f) for part in written for f, _ in part.files)}
    kept_files = [] if partitions else _kept_slices(spark, lake, before, dates, periods)
    depends_on = {p: duplicates.winners[p] | starts.lenders[p] for p in periods}
    built = lineage.records_after_build(
        name,
        _rebuilt_pieces(lineage, extent, periods),
        depends_on,
        duplicates.frozen_winners,
        is_upgrade=spec.is_upgrade,
    )
    if is_whole:
        built = lineage.records_after_replace(name, built)
    output.commit(spark, written, mapped, built, partitions, [] if partitions else old)

    figures = Gaps(stored, app).added_to(output.figures(written, dates, kept_files))
    _log_gaps(figures)
    return figures.model_copy(update={"periods": counts})


def _log_gaps(figures: EnrichFigures) -> None:
    gaps = [gap for own in figures.gaps.values() for gap in own]
    for line in filter(None, dict.fromkeys([*map(described, gaps), advice(gaps)])):
        log.warning("event: %s", line)


def _rebuildable(lineage: Lineage, extent: Extent, periods: set[str]) -> list[str]:
    """Returns those of `periods` that can be built again from the rows that tb_raw has now.

    The others' events stay as they are. It raises if the run would replace a whole date that has
    such events.
    """
    frozen = set() if lineage.app.development else lineage.frozen_periods
    if events := lineage.table(lineage.event_table):
        cut = [day for day in extent.dates or () if events.periods_on(day) & frozen]
        refuse_to_replace(events.name, cut)
    if kept := periods & frozen:
        log.warning("event: left as it is for %s, for lack of raw rows", listed(sorted(kept)))
    return sorted(periods & lineage.stored.index.keys() - frozen)


def _frozen_events(lineage: Lineage, files: Sequence[RawFile]) -> list[DataFile]:
    """Lists tb_event's slices that cannot be rebuilt, on the dates that `files` have hits on."""
    events = lineage.table(lineage.event_table)
    if lineage.app.development or not (events and lineage.frozen_periods):
        return []
    slices = by_period(events.slices_on({day for raw in files for day in raw.record.dates}))
    return [one for one in slices if one.period in lineage.frozen_periods]


def _rebuilt_pieces(lineage: Lineage, extent: Extent, periods: Collection[str]) -> Periods:
    name = lineage.event_table
    if extent.dates is not None:
        return lineage.all_periods(name, extent.dates)
    rebuilt = set(periods)
    every = lineage.all_periods(name, {*lineage.loads, *lineage.builds(name)})
    return {day: own & rebuilt for day, own in every.items() if own & rebuilt}


def _replaced(
    table: Table | None, periods: Sequence[str], extent: Extent, is_whole: bool
) -> tuple[Sequence[Partition], list[DataFile]]:
    """Gives the partitions that the commit replaces whole, and all that it takes out.

    An ordinary run replaces no partition, and takes out only the slices of its periods.
    """
    if is_whole:
        return WHOLE_TABLE, table.files() if table else []
    if extent.dates is not None:
        days = [day.isoformat() for day in extent.dates]
        return date_partitions(extent.dates), table.files(event_date=days) if table else []
    return [], table.slices_of(periods) if table else []


def _counts_by_period(
    stored: Stored,
    output: Output,
    periods: Sequence[str],
    files: Sequence[RawFile],
    written: Sequence[Written],
) -> dict[str, RowCounts]:
    parts: dict[str, list[Written]] = defaultdict(list)
    for raw, part in zip(files, written, strict=True):
        parts[raw.record.period].append(part)
    counts = {period: counts_of(parts[period]) for period in periods}
    for record in filter(None, map(stored.record, periods)):
        if (read := counts[record.period].rows_in) != record.rows:
            figures = f"{read} read of the {record.rows} of delivery {record.period}"
            raise unbalanced(output.spec.table, figures)
    return counts


def _with_other_dates(counts: RowCounts, table: Table, period: str, extent: Extent) -> RowCounts:
    """Corrects a delivery's counts after an upgrade has rebuilt only some of its dates.

    Its hits that the table still has on the other dates count as written, not as filtered.
    """
    others = (f for f in table.slices_of([period]) if date_of(f) not in (extent.dates or ()))
    kept = min(sum(file.rows for file in others), counts.filtered.get(OTHER_DATES, 0))
    filtered = Counter(counts.filtered) - Counter({OTHER_DATES: kept})
    return counts.model_copy(update={"rows_out": counts.rows_out + kept, "filtered": filtered})


def _kept_slices(
    spark: "SparkSession",
    lake: Lake,
    table: Table | None,
    dates: Collection[date],
    replaced: Collection[str],
) -> list[tuple[DataFile, Sums]]:
    """Returns the slices that other periods than `replaced` have on `dates`, each with its sums."""
    slices, gone = by_period(table.slices_on(dates)) if table else [], set(replaced)
    return run_tasks(
        spark,
        lambda one: (one, sums_of(lake.read(one, _METRIC_SCHEMA), METRICS)),
        rejoined(one for one in slices if one.period not in gone),
        size=lambda one: one.rows,
    )
