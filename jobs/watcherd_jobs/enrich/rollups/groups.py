"""Groups one date's hits into sessions or visitors, a bucket of ids at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.building.bundles import PART
from watcherd_jobs.building.sources import EventFile, Reader, in_batches
from watcherd_jobs.dictionaries import decoded, encoded_schema, trimmed
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.hits.columns.catalog import COLUMNS
from watcherd_jobs.hits.columns.declaring import filled, schema_of
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.columns.rollup_columns import HIT_VALUES, Groups
from watcherd_jobs.hits.columns.summaries import (
    HITS,
    ORDER_COLUMNS,
    Measure,
    condense,
    hit_order,
    merge,
    summarise,
)
from watcherd_jobs.hits.values import TEXT, Numbers, buckets_of, whole
from watcherd_jobs.spark.shuffle import Parcel, by_kind, joined

SESSION_ID = "session_id"
ID = "_id"
GROUP_IDS = pa.schema({PART: pa.int32(), ID: TEXT})
_ORDER = pa.struct(dict.fromkeys(ORDER_COLUMNS, pa.int64()) | {"hit_id": TEXT})
HIT_ORDER = pa.schema({"_order": _ORDER})

# What a batch of files is read for. Beside the date's own hits, sessions need each neighbour's
# session ids, and the flag with which the neighbour's rows now point at this date. Filters, which
# judge whole visits, need the neighbour's hits too.
OWN, BEFORE, AFTER = "own", "before", "after"
FLAGS = {BEFORE: "continues_day_after", AFTER: "began_day_before"}
STEPS = {BEFORE: timedelta(days=-1), AFTER: timedelta(days=1)}

_HITS_AT_ONCE = 30_000  # smaller files are read together, since each table has a fixed cost
_HEAVY = 1.3  # a bucket that gets over this many times an even share of hits has a heavy visitor
_HELD_BYTES = 320 << 20  # grouping a bucket needs about twice its size on top of this


@dataclass(frozen=True)
class Day:
    date: date
    buckets: range  # numbered across all the dates of a run
    has_evening_before: bool
    checked_sides: tuple[str, ...]  # the neighbours whose flags may be outdated
    # The feed lacks the visit's referrer or its type, so a cut visit's come from the day before.
    carries_landings: bool = False


@dataclass(frozen=True)
class Batch:
    day: Day
    purpose: str  # OWN, a side, or a side's flag
    sources: tuple[EventFile, ...]


@dataclass(frozen=True)
class Grouped:
    """Holds one bucket's sessions or visitors, with their default columns."""

    day: date
    rows: pa.Table
    hits: int
    hits_without_id: int
    outdated: set[date]
    # For filters: the sessions that midnight has cut, with default columns over all their hits.
    whole_visits: pa.Table | None = None


@dataclass
class _Held:
    """Holds the rows that a task has read for one bucket, each table with its batch's purpose."""

    hits: list[tuple[str, pa.Table]] = field(default_factory=list)
    ready: list[tuple[str, pa.Table]] = field(default_factory=list)  # session ids and summaries
    size: int = 0  # in bytes


@dataclass(frozen=True)
class Grouper:
    reader: Reader
    process: str

    @property
    def key(self) -> str:
        return f"{self.process}_id"

    @property
    def judges_whole_visits(self) -> bool:
        """Says whether the user's filters or inner joins can remove sessions."""
        spec = self.reader.app.enrich[self.process]
        can_remove = bool(spec.filters) or any(join.type == "inner" for join in spec.joins)
        return self.process == "session" and can_remove

    def needs_hits(self, batch: Batch) -> bool:
        """Says whether a batch is read for its hits, rather than only for its session ids."""
        return (
            batch.purpose == OWN
            or (batch.purpose in STEPS and self.judges_whole_visits)
            or (batch.purpose == BEFORE and batch.day.carries_landings)
        )

    def group(
        self, day: Day, batches: Sequence[Batch], buckets: range
    ) -> Iterator[tuple[int, Grouped]]:
        """Reads all of a date's batches, and groups the hits of some buckets, with no shuffle.

        If those do not fit in memory together, as when most hits have long URLs of their own, it
        reads the date again for the buckets that are left.
        """
        held: dict[int, _Held] = {}
        for bucket in buckets:
            held = held or self._gathered(batches, range(bucket, buckets.stop))
            yield bucket, self.finish(day, self._tables(held.pop(bucket)))

    def parcel(self, batch: Batch) -> Parcel:
        """Reads a batch for the shuffle, whose buckets then go to `finish`."""
        rows = self._contents(batch)
        rows = self._condensed(rows) if self.needs_hits(batch) else rows
        return Parcel(batch.purpose, rows, self._buckets(batch.day, rows))

    def finish(self, day: Day, tables: dict[str, pa.Table]) -> Grouped:
        summaries = self._merged(tables.get(OWN))
        hits = pc.sum(summaries[HITS], min_count=0).as_py()
        summaries = summaries.filter(summaries[self.key].is_valid())
        app = self.reader.app
        groups = Groups(
            summaries,
            day.date,
            app.feed.report_suite,
            app.week_start,
            _ids(tables.get(BEFORE)),
            _ids(tables.get(AFTER)),
            day.has_evening_before,
            self._evening(day, summaries, tables),
        )
        return Grouped(
            day.date,
            self._rows(groups),
            hits,
            hits - pc.sum(summaries[HITS], min_count=0).as_py(),
            {
                day.date + STEPS[side]
                for side in day.checked_sides
                if _is_outdated(day, whole(summaries[SESSION_ID]), tables, side)
            },
            self._whole_visits(groups, tables) if self.judges_whole_visits else None,
        )

    def narrow_hits(self, batch: Batch, inputs: Inputs) -> pa.Table:
        """Reads hits with only GROUP_IDS, HIT_ORDER and what the user's aggregates name."""
        hits = self._read(batch, _event_schema({self.key, *ORDER_COLUMNS}))
        columns = {PART: self._buckets(batch.day, hits).astype(np.int32), ID: hits[self.key]}
        columns["_order"] = pa.StructArray.from_arrays(hit_order(hits).values(), type=_ORDER)
        named = [self._hit_inputs(source, inputs) for source in batch.sources]
        columns |= {name: pa.chunked_array([n[name] for n in named]) for name in named[0]}
        return pa.table(columns).filter(hits[self.key].is_valid())

    def with_hits_of(self, batch: Batch, ids: pa.Array) -> Batch:
        """Returns the batch with only the files that have a hit of a session in `ids`."""

        def has_any(source: EventFile) -> bool:
            held = self.reader.lake.read(source.file, [SESSION_ID])[SESSION_ID]
            return bool(pc.any(pc.is_in(held, ids)).as_py())

        return replace(batch, sources=tuple(filter(has_any, batch.sources)))

    def _hit_inputs(self, source: EventFile, inputs: Inputs) -> dict[str, pa.Array]:
        """Reads the inputs that the user's expressions need from one file's hits.

        The feed's columns are null for a neighbouring day's hits whose raw rows have gone.
        """
        if source.raw_files:
            return self.reader.hit_inputs(source, inputs)
        nulls = {c.name: pa.nulls(source.file.rows, c.type) for c in inputs.hit_schema}
        return nulls | self.reader.hit_inputs(source, replace(inputs, feed=(), lookups=()))

    def _rows(self, groups: Groups) -> pa.Table:
        return pa.table({self.key: groups[self.key]} | filled(COLUMNS[self.process], groups))

    def _evening(self, day: Day, own: pa.Table, tables: dict[str, pa.Table]) -> pa.Table | None:
        """Sums up the day before's hits of the sessions that go on into this day."""
        if not (day.carries_landings and BEFORE in tables):
            return None
        before = tables[BEFORE]
        return self._merged(before.filter(pc.is_in(before[SESSION_ID], whole(own[SESSION_ID]))))

    def _whole_visits(self, groups: Groups, tables: dict[str, pa.Table]) -> pa.Table | None:
        """Builds a row over all the hits of each session that crosses midnight.

        The date and the midnight flags stay this day's, so a filter can still choose by them.
        """
        is_cut = pc.is_in(
            groups[SESSION_ID], pa.concat_arrays([groups.ids_before, groups.ids_after])
        )
        cut = groups[SESSION_ID].filter(is_cut)
        if not len(cut):
            return None
        near = joined(tables[name] for name in (OWN, *STEPS) if name in tables)
        summaries = self._merged(near.filter(pc.is_in(near[SESSION_ID], cut)))
        return self._rows(replace(groups, summaries=summaries))

    @property
    def _counted(self) -> list[str]:
        """Names the columns whose distinct values are counted: a visitor's sessions."""
        return [] if self.key == SESSION_ID else [SESSION_ID]

    @property
    def _measures(self) -> list[Measure]:
        names = {name for column in COLUMNS[self.process] for name in column.reads}
        return [Measure.named(name) for name in sorted(names)]

    @property
    def _summary_schema(self) -> pa.Schema:
        """Gives the columns of tb_event that the measures need. Text that repeats is encoded."""
        named = {measure.column for measure in self._measures}
        behind = {source for name in named & HIT_VALUES.keys() for source in HIT_VALUES[name].reads}
        names = {self.key, *self._counted, *ORDER_COLUMNS, *named.difference(HIT_VALUES), *behind}
        return encoded_schema(_event_schema(names), except_for=ORDER_COLUMNS)

    def _summarised(self, hits: pa.Table) -> pa.Table:
        hits = hits.combine_chunks()
        for name in {measure.column for measure in self._measures} & HIT_VALUES.keys():
            hits = hits.append_column(name, HIT_VALUES[name].fill(hits))
        return summarise(hits, [self.key, *self._counted], self._measures)

    def _condensed(self, hits: pa.Table) -> pa.Table:
        return condense(self._summarised(hits), self.key, self._measures, self._counted)

    def _contents(self, batch: Batch) -> pa.Table:
        if self.needs_hits(batch):
            return self._read(batch, self._summary_schema)
        return self._session_ids(batch)

    def _gathered(self, batches: Sequence[Batch], buckets: range) -> dict[int, _Held]:
        """Reads the rows of the first of `buckets`, and of as many of the next as fit in memory."""
        held = {bucket: _Held() for bucket in buckets}
        for batch in batches:
            for sources in in_batches(batch.sources, _HITS_AT_ONCE):
                self._share_out(replace(batch, sources=sources), held)
                while len(held) > 1 and sum(own.size for own in held.values()) > _HELD_BYTES:
                    held.popitem()
        return held

    def _share_out(self, batch: Batch, held: dict[int, _Held]) -> None:
        """Adds a batch's rows to the buckets in `held`. A heavy visitor's are condensed first."""
        rows, count = self._contents(batch), len(batch.day.buckets)
        homes = self._buckets(batch.day, rows)
        for bucket, own in held.items():
            share = trimmed(rows.take(np.flatnonzero(homes == bucket))) if count > 1 else rows
            are_hits = self.needs_hits(batch)
            if are_hits and len(share) > _HEAVY * len(rows) / count:
                share, are_hits = trimmed(self._condensed(share)), False
            (own.hits if are_hits else own.ready).append((batch.purpose, share))
            own.size += share.nbytes

    def _tables(self, held: _Held) -> dict[str, pa.Table]:
        """Turns a bucket's hits into summaries, and joins its tables by purpose."""
        summaries = [(kind, self._summarised(hits)) for kind, hits in by_kind(held.hits).items()]
        return by_kind(held.ready + summaries)

    def _merged(self, summaries: pa.Table | None) -> pa.Table:
        if summaries is None:
            summaries = self._summarised(self._summary_schema.empty_table())
        return merge(summaries, self.key, self._measures, self._counted)

    def _session_ids(self, batch: Batch) -> pa.Table:
        if batch.purpose in (BEFORE, AFTER):
            ids = self._read(batch, pa.schema({SESSION_ID: TEXT}))[SESSION_ID]
        else:
            rows = self._read(batch, pa.schema({SESSION_ID: TEXT, batch.purpose: pa.bool_()}))
            ids = rows[SESSION_ID].filter(rows[batch.purpose])
        return pa.table({SESSION_ID: pc.unique(ids).drop_null()})

    def _read(self, batch: Batch, schema: pa.Schema) -> pa.Table:
        return pa.concat_tables(self.reader.lake.read(s.file, schema) for s in batch.sources)

    def _buckets(self, day: Day, rows: pa.Table) -> Numbers:
        return day.buckets.start + buckets_of(rows[self.key], len(day.buckets))


def _event_schema(columns: set[str]) -> pa.Schema:
    return schema_of(column for column in EVENT_COLUMNS if column.name in columns)


def _ids(table: pa.Table | None) -> pa.Array:
    return pa.array([], TEXT) if table is None else whole(decoded(table[SESSION_ID]))


def _is_outdated(day: Day, own_ids: pa.Array, tables: dict[str, pa.Table], side: str) -> bool:
    """Says whether the neighbouring date on `side` must be rebuilt along with `day`.

    It must if its flags for visits that cross midnight are wrong, or if its rows take their landing
    values from `day`.
    """
    cut = own_ids.filter(pc.is_in(own_ids, _ids(tables.get(side))))
    if len(cut) and side == AFTER and day.carries_landings:
        return True
    return set(cut.to_pylist()) != set(_ids(tables.get(FLAGS[side])).to_pylist())
