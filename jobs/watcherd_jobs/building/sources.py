"""Reads hits in tasks: from tb_raw's files, or from tb_event's together with their raw rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cachetools import LRUCache

from watcherd.contract.spec import AppSpec, Spec
from watcherd.feeds.needs import stand_ins
from watcherd_jobs.building.extent import asked_dates, dates_to_upgrade, drops_other_dates
from watcherd_jobs.dictionaries import decoded
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.expressions import Inputs, feed_name, hit_name
from watcherd_jobs.hits.event_ids import SENT_LINK_CODES
from watcherd_jobs.hits.hits import Hits, Origin, raw_schema
from watcherd_jobs.hits.stored import Record, Stored, read_lookup
from watcherd_jobs.hits.values import Numbers, numbers, rows_at, whole
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.lake.files import date_of
from watcherd_jobs.lake.slices import by_period, rejoined
from watcherd_jobs.lineage import Lineage

RAW_ROW = "raw_row"
FEW_ROWS = 2_000  # up to this many rows, a file is quicker to read as plain text than encoded


# By content hash. A worker outlives its tasks, and most deliveries repeat the same lookups.
_lookups: LRUCache[str, pa.Table | None] = LRUCache(40)


@dataclass(frozen=True)
class RawFile:
    file: DataFile
    record: Record
    columns: frozenset[str]  # its delivery's
    first_row: int  # its place in its delivery


@dataclass(frozen=True)
class EventFile:
    file: DataFile  # a slice of tb_event
    record: Record | None = None
    raw_files: tuple[RawFile, ...] = ()  # its delivery's, where expressions need them


@dataclass(frozen=True)
class Reader:
    """Reads an app's hits and lookups. It is small when pickled, so tasks can carry it."""

    lake: Lake
    app: AppSpec

    def hits(self, raw: RawFile, columns: Iterable[str]) -> Hits:
        rows = self._read(raw, columns, encoded=raw.file.rows > FEW_ROWS)
        return Hits(rows, raw.first_row + np.arange(raw.file.rows), self._origin(raw))

    def lookup(self, record: Record | None, name: str) -> pa.Table | None:
        if record is None or name not in record.lookups:
            return None
        content = record.lookups[name]
        if content not in _lookups:
            _lookups[content] = read_lookup(self.lake, self.app.prefix, record, name)
        return _lookups[content]

    def hit_inputs(self, source: EventFile, inputs: Inputs) -> dict[str, pa.Array]:
        """Reads the event and feed columns that expressions name, for each row of the file."""
        events = self.lake.read(source.file, inputs.event_schema)
        columns = {hit_name(name): whole(events[name]) for name in inputs.hit_columns}
        columns |= inputs.event_ids(partial(self.lookup, source.record), source.file.rows)
        if not feed_columns(inputs):
            return columns
        return columns | feed_inputs(self.event_hits(source, feed_columns(inputs)), inputs)

    def event_hits(self, source: EventFile, columns: Collection[str]) -> Hits:
        """Reads the hit in tb_raw that each row of the file was built from."""
        rows = numbers(self.lake.read(source.file, pa.schema({RAW_ROW: pa.int64()}))[RAW_ROW])
        starts = [raw.first_row for raw in source.raw_files]
        homes = np.searchsorted(starts, rows, side="right") - 1
        parts = []
        for home in np.unique(homes):
            raw = source.raw_files[home]
            held = self._read(raw, columns, encoded=len(rows) > FEW_ROWS)
            parts.append(_taken(held, rows[homes == home] - raw.first_row))
        feed = pa.concat_tables(parts, promote_options="default")
        if len(parts) > 1:
            feed = _taken(feed, np.argsort(np.argsort(homes, kind="stable")))
        return Hits(feed, rows, self._origin(source.raw_files[0]))

    def _read(self, raw: RawFile, columns: Iterable[str], encoded: bool = False) -> pa.Table:
        wanted = set(columns)
        twins = {p: twin for p, twin in _stand_ins(self.app, raw.columns).items() if p in wanted}
        names = sorted(raw.columns & wanted | {*twins.values()})
        rows = self.lake.read(raw.file, raw_schema(names) if encoded else names)
        for post, twin in twins.items():
            rows = rows.append_column(post, _as_processed(twin, rows[twin]))
        return rows

    def _origin(self, raw: RawFile) -> Origin:
        return Origin(
            raw.record.period,
            readable_columns(self.app, raw.columns).difference(raw.record.reading.dropped_columns),
            partial(self.lookup, raw.record),
            self.app.feed.report_suite,
            self.app.feed.timezone,
            self.app.week_start,
            self.app.feed.currency,
        )


def readable_columns(app: AppSpec, columns: Collection[str]) -> frozenset[str]:
    """Gives a feed's columns, and the `post_` ones that the app reads from unprocessed twins."""
    return frozenset(columns).union(_stand_ins(app, columns))


def _stand_ins(app: AppSpec, columns: Collection[str]) -> dict[str, str]:
    event = app.enrich.get("event")
    return stand_ins(columns) if event and event.use_unprocessed_columns else {}


def _as_processed(column: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
    if column == "page_event":
        values = decoded(values)
        for sent, processed in SENT_LINK_CODES.items():
            values = pc.if_else(pc.equal(values, sent), processed, values)
    return values


def _taken(rows: pa.Table, positions: Numbers) -> pa.Table:
    """Takes the rows at `positions`, and leaves out all-null columns, as most of a feed's are."""
    filled = [name for name in rows.column_names if rows[name].null_count < rows.num_rows]
    return rows_at(rows.select(filled or rows.column_names[:1]), positions)


def feed_columns(inputs: Inputs) -> set[str]:
    return {*inputs.feed, *(lookup.column for lookup in inputs.lookups)}


def feed_inputs(hits: Hits, inputs: Inputs) -> dict[str, pa.Array]:
    columns = inputs.event_ids(hits.origin.lookup, hits.count)
    columns |= {feed_name(column): hits.text(column) for column in inputs.feed}
    return columns | {
        lookup.name: hits.look_up(lookup.table, hits.text(lookup.column), lookup.field)
        for lookup in inputs.lookups
    }


def raw_files(stored: Stored, periods: Collection[str]) -> list[RawFile]:
    found = []
    rows_before: dict[str, int] = defaultdict(int)
    shared = cache(frozenset[str])
    for file in stored.files(periods):
        if record := stored.record(file.period):
            own = shared(stored.columns_in(record, file))
            found.append(RawFile(file, record, own, rows_before[record.period]))
            rows_before[record.period] += file.rows
    return found


def event_table(lineage: Lineage) -> Table:
    table = lineage.table(lineage.event_table) if "event" in lineage.app.enrich else None
    if table is None:
        name = lineage.app.name
        raise JobError(f"App {name} has no event table yet. Run its event process first.")
    return table


def dates_to_rebuild(lineage: Lineage, spec: Spec, name: str) -> set[date]:
    """Returns the dates that this run builds in table `name`, which is built from tb_event.

    An ordinary run builds the dates that it was asked for, and any that are due.
    """
    if drops_other_dates(spec):
        return set(spec.dates)
    if spec.is_upgrade:
        return dates_to_upgrade(lineage, spec, name)
    return asked_dates(spec, lineage.table(name)) | lineage.due(name).keys()


def event_files(
    lineage: Lineage, slices: Sequence[DataFile], inputs: Inputs | None
) -> list[EventFile]:
    """Links slices of tb_event to their deliveries.

    They are cut by delivery where `inputs` need raw rows, and else only where event ids differ.
    """
    stored, slices = lineage.stored, by_period(slices)

    def event_lookup(one: DataFile) -> str | None:
        return record.lookups.get("event") if (record := stored.record(one.period)) else None

    if not (inputs and feed_columns(inputs)):
        return [EventFile(f, stored.record(f.periods[0])) for f in rejoined(slices, event_lookup)]
    if outdated := [f.period for f in slices if not lineage.points_at_raw(date_of(f), f.period)]:
        raise RetryableError(
            f"Delivery {min(outdated)} was loaded again after its events were built, so the"
            " feed's columns cannot be matched to them. Run the event process first."
        )
    raws: dict[str, list[RawFile]] = defaultdict(list)
    for raw in raw_files(stored, {one.period for one in slices}):
        raws[raw.record.period].append(raw)
    return [EventFile(f, stored.record(f.period), tuple(raws[f.period])) for f in slices]


def in_batches(files: Iterable[EventFile], rows: int) -> Iterator[tuple[EventFile, ...]]:
    """Splits the files, in order, into batches of about `rows` rows each."""
    batch: list[EventFile] = []
    held = 0
    for source in files:
        batch.append(source)
        held += source.file.rows
        if held >= rows:
            yield tuple(batch)
            batch, held = [], 0
    if batch:
        yield tuple(batch)
