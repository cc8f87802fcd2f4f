"""Supplies the audit with one date of an app's tb_event.

To explain a difference, it also reads tb_raw and tb_rejects for the hits that tb_event lacks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.audit import DISTINCT_METRICS
from watcherd.contract.enrich import DEFAULT_FILTERS
from watcherd.feeds.calendar import expected_periods
from watcherd.feeds.covering import uncovered
from watcherd.feeds.needs import Gap, described, unknown_metrics
from watcherd.feeds.period import QUARTERS, Period
from watcherd.text.wording import counted
from watcherd_jobs.audit.evidence import Evidence
from watcherd_jobs.audit.tally import FILTER_GROUPS, Group, Tally
from watcherd_jobs.building.sources import RAW_ROW, RawFile, Reader, event_table, raw_files
from watcherd_jobs.errors import RetryableError
from watcherd_jobs.hits.columns.declaring import filled
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.filters import DUPLICATE_HITS, FILTER_COLUMNS, counted_rows
from watcherd_jobs.hits.hits import (
    CONVERSION_SOURCES,
    HIT_ID_COLUMNS,
    TIME_COLUMNS,
    VISITOR_COLUMNS,
    Hits,
)
from watcherd_jobs.hits.stored import REJECTS
from watcherd_jobs.hits.values import Numbers, numbers
from watcherd_jobs.lake import DataFile
from watcherd_jobs.lake.files import PERIOD
from watcherd_jobs.lake.slices import by_period
from watcherd_jobs.lineage import Lineage

_ROLES = {
    "hour": "event_hour",
    "visitors": "visitor_id",
    "visits": "session_id",
    "purchase": "purchase_id",
}


def _column_of(metric: str) -> str:
    return re.sub(r"^event(?=\d)", "cust_metric", metric)


@dataclass(frozen=True)
class EventDay:
    reader: Reader
    day: date
    metrics: tuple[str, ...]
    schema: pa.Schema  # of the columns of tb_event that are read
    events: Sequence[DataFile]
    raw: Sequence[RawFile]
    rejects: Sequence[DataFile]
    loaded: frozenset[Period]  # of this date and the next; spare ones are left out
    erased: int  # rows, of this date's deliveries
    is_cut: bool  # some of its rows have been dropped or lost

    @property
    def size(self) -> int:
        return sum(file.size for file in self.events)

    @property
    def obstacle(self) -> str | None:
        if self.is_cut:
            return "Rows of this day have been dropped or lost."
        is_loaded = any(period.day == self.day for period in self.loaded)
        return None if is_loaded else "None of the day's deliveries is loaded."

    def count(self, tally: Tally) -> Evidence:
        roles = _ROLES | {metric: _column_of(metric) for metric in tally.sums}
        held = {role: name for role, name in roles.items() if name in self.schema.names}
        for file in self.events:
            period = Period.from_key(file.period)
            own = {"grp": self._lateness(period), PERIOD: f"'{period.key}'", RAW_ROW: RAW_ROW}
            tally.add(self.reader.lake.read(file, self.schema), held | own)
        return Evidence(
            self.absent_hours(),
            {hour: own for hour, own in self._absent().items() if len(own) < len(QUARTERS)},
            lacking=self._lacking(self.metrics),
            filters=self._filters,
            app=self.reader.app.name,
            turned_off=self._turned_off,
        )

    def investigate(self, tally: Tally, evidence: Evidence) -> None:
        tally.database.execute(
            "create table kept (identity text, raw_row bigint, grp int, period text)"
        )
        lacking = [self._sort_kept(tally, raw) for raw in self.raw]
        tally.database.execute(
            "update hits set grp = hits.grp | kept.grp from kept"
            " where kept.grp > 0 and hits.period = kept.period and hits.raw_row = kept.raw_row"
        )
        for raw, (rows, groups) in zip(self.raw, lacking, strict=True):
            self._add_lacking(tally, raw, rows, groups)
        for file in self.rejects:
            evidence.rejects.update(self._hours_of_rejects(file))
        evidence.notes += self.notes()

    def _lateness(self, period: Period) -> str:
        """Returns SQL that groups this date's hits in `period`'s delivery by how late they came."""
        days = (period.day - self.day).days
        behind = f"{days}" if period.hour is None else f"{days * 24 + period.hour} - event_hour"
        return (
            f"case when {behind} > 1 then {Group.VERY_LATE:d}"
            f" when {behind} = 1 then {Group.LATE:d} else {Group.ON_TIME:d} end"
        )

    @property
    def _zone(self) -> ZoneInfo:
        return ZoneInfo(self.reader.app.feed.timezone or "UTC")

    def absent_hours(self) -> set[int]:
        return set(self._absent())

    def _absent(self) -> dict[int, list[int]]:
        """Lists by hour the starting minutes of the quarters that no loaded delivery covers."""
        absent: dict[int, list[int]] = {}
        for gap in uncovered(Period(self.day), self.loaded, self._zone):
            absent.setdefault(gap.hour or 0, []).append(gap.minute or 0)
        return absent

    def _gaps(self, raw: RawFile) -> list[Gap]:
        usage = self.reader.app.enrich["event"].usage(raw.record.reading.dropped_columns)
        return [gap for gap in usage.gaps(raw.columns) if gap.changes_figures]

    def columns_lacked_by(self, metrics: Sequence[str]) -> set[str]:
        """Names the feed columns that those metrics need, and some delivery of the day lacks."""
        return {column for own in self._lacking(metrics).values() for column in own.values()}

    def _lacking(self, metrics: Sequence[str]) -> dict[int, dict[str, str]]:
        mapped = self.reader.app.enrich["event"].computed
        lacking: dict[int, dict[str, str]] = defaultdict(dict)
        for raw in self.raw:
            unavailable = unknown_metrics(self._gaps(raw))
            for metric in metrics:
                column = unavailable.get("events" if metric.startswith("event") else metric)
                if column and _ROLES.get(metric, _column_of(metric)) not in mapped:
                    for hour in raw.record.hours.get(self.day, ()):
                        lacking[hour][metric] = column
        return dict(lacking)

    @property
    def _turned_off(self) -> frozenset[str]:
        return self.reader.app.enrich["event"].default_filters_off

    @cached_property
    def _filters(self) -> tuple[str, ...]:
        spec = self.reader.app.enrich["event"]
        joins = (f"the inner join {join.alias}" for join in spec.joins if join.type == "inner")
        return (*(f"the filter {one.name}" for one in spec.filters), *joins)

    def _sort_kept(self, tally: Tally, raw: RawFile) -> tuple[Numbers, Numbers]:
        """Records in `kept` the filter groups of the raw file's hits that reached tb_event.

        Returns this date's rows that tb_event lacks and Adobe may count, and their groups.
        """
        hits = self._hits(raw, tally)
        groups = _filter_groups(hits)
        is_kept = np.isin(hits.raw_rows, self._kept_rows(raw.record.period))
        kept = pa.table({"identity": hits.identity, RAW_ROW: hits.raw_rows, "grp": groups})
        tally.run(
            f"insert into kept select *, '{raw.record.period}' from given",
            kept.filter(is_kept if self._filters else is_kept & (groups != 0)),
        )
        if len(rows := np.flatnonzero(numbers(hits.is_duplicate_purchase) & is_kept)):
            shown = self._hits(raw, tally, "duplicate_purchase").take(rows)
            # A duplicate purchase is counted as a page view and a visit already.
            metrics = [metric for metric in tally.sums if metric != "page_views"]
            _add(tally, shown, groups[rows] | int(Group.DUPLICATE_PURCHASES), metrics)

        removing = sum(int(g) for name, g in FILTER_GROUPS.items() if name not in self._turned_off)
        removed_by = groups & removing
        is_lacking = numbers(pc.equal(hits.event_date, self.day)) & ~is_kept
        is_lacking &= (removed_by & int(Group.EXCLUDED_HITS)) == 0  # no suite counts those
        if self._filters:
            groups[removed_by == 0] |= int(Group.FILTERED)
        else:
            is_lacking &= removed_by != 0
        return np.flatnonzero(is_lacking), groups[is_lacking]

    def _add_lacking(self, tally: Tally, raw: RawFile, rows: Numbers, groups: Numbers) -> None:
        """Adds to the tally the raw rows that tb_event lacks.

        The losing copy of a hit that two deliveries carry is absent too. It is skipped, so that the
        hit counts once.
        """
        if len(rows):
            hits = self._hits(raw, tally).take(rows)
            is_new = "not exists (from kept where kept.identity = given.identity)"
            _add(tally, hits, groups, (*DISTINCT_METRICS, *tally.sums), where=is_new)
            tally.run("insert into kept by name from given", pa.table({"identity": hits.identity}))

    def _hits(self, raw: RawFile, tally: Tally, ignored: str | None = None) -> Hits:
        wanted = {*_ROLES.values(), *map(_column_of, tally.sums)}
        needed = {name for c in EVENT_COLUMNS if c.name in wanted for name in c.reads}
        needed |= {*FILTER_COLUMNS, *TIME_COLUMNS, *HIT_ID_COLUMNS, *VISITOR_COLUMNS}
        return self.reader.hits(raw, needed - {ignored or ""})

    def _kept_rows(self, period: str) -> Numbers:
        own = [file for file in self.events if file.period == period]
        schema = pa.schema({RAW_ROW: pa.int64()})
        rows = [numbers(self.reader.lake.read(file, schema)[RAW_ROW]) for file in own]
        return np.concatenate([np.zeros(0, np.int64), *rows])

    def _hours_of_rejects(self, file: DataFile) -> Iterator[int]:
        """Yields the hour of each rejected row of this date.

        The row's own date_time is used if it can still be found, or else every hour of its
        delivery.
        """
        period = Period.from_key(file.period)
        for text in self.reader.lake.read(file, ["row_text"])["row_text"].to_pylist():
            if time := re.search(r"(?:^|[\t,])(\d{4}-\d\d-\d\d) (\d\d):\d\d:\d\d", text or ""):
                if time[1] == self.day.isoformat():
                    yield int(time[2])
            elif period.day == self.day:
                yield from range(24) if period.hour is None else [period.hour]

    def notes(self) -> Iterator[str]:
        yield from dict.fromkeys(described(gap) for raw in self.raw for gap in self._gaps(raw))
        compared = {_ROLES.get(metric, _column_of(metric)) for metric in self.metrics}
        compared |= CONVERSION_SOURCES.keys()
        if mapped := sorted(compared & self.reader.app.enrich["event"].computed):
            yield f"The app maps {', '.join(mapped)}, which Adobe counts in its own way."
        if self.erased:
            yield f"Erasures took {counted(self.erased, 'row')}, which Adobe may still count."
        if DUPLICATE_HITS in self._turned_off:
            yield f"The app turns off {DUPLICATE_HITS}, so a hit in two deliveries counts twice."
        following = expected_periods(self.day + timedelta(days=1), "15m", self._zone)
        if not any(first.overlaps(period) for first in following[:1] for period in self.loaded):
            yield (
                "The next day's first delivery is not loaded. If it carries late hits of this day,"
                " the day is audited again."
            )


def _filter_groups(hits: Hits) -> Numbers:
    """Returns for each hit the groups of all the default filters that match it, on or off."""
    groups = np.zeros(hits.count, np.int32)
    for name, group in FILTER_GROUPS.items():
        others = {*DEFAULT_FILTERS} - {name}
        is_removed = np.ones(hits.count, bool)
        is_removed[counted_rows(hits, np.zeros(hits.count, bool), others)[0]] = False
        groups[is_removed] |= int(group)
    return groups


def _add(
    tally: Tally, hits: Hits, groups: Numbers, metrics: Sequence[str], where: str = "true"
) -> None:
    names = {role: _ROLES.get(role, _column_of(role)) for role in ("hour", *metrics)}
    arrays = filled([column for column in EVENT_COLUMNS if column.name in names.values()], hits)
    columns = {role: name for role, name in names.items() if name in arrays}
    rows = pa.table(arrays | {"identity": hits.identity, "grp": pa.array(groups)})
    tally.add(rows, columns | {"grp": "grp"}, where)


def event_days(reader: Reader, days: Sequence[date], metrics: tuple[str, ...]) -> list[EventDay]:
    lake, app = reader.lake, reader.app
    lineage = Lineage(lake, app)
    table, stored = event_table(lineage), lineage.stored
    stale = lineage.stale(table.name)
    if outdated := [day for day in days if stale.get(day, set()) - lineage.frozen_periods]:
        raise RetryableError(
            f"Not audited: {app.name} has yet to build the events of {min(outdated)}."
        )
    wanted = {RAW_ROW, *_ROLES.values(), *map(_column_of, metrics)}
    schema = pa.schema(column for column in table.schema if column.name in wanted)
    rejects, periods = lake.table(app.table(REJECTS)), stored.periods()

    def one(day: date) -> EventDay:
        near = [key for key in periods if 0 <= (Period.from_key(key).day - day).days <= 1]
        records = (stored.record(key) for key in near if Period.from_key(key).day == day)
        return EventDay(
            reader=reader,
            day=day,
            metrics=metrics,
            schema=schema,
            events=by_period(table.slices_on([day])),
            raw=raw_files(stored, stored.periods_with_hits_on([day])),
            rejects=[f for f in rejects.slices_of(near) if not f.is_of_xdm] if rejects else [],
            loaded=frozenset(
                Period.from_key(key) for key in near if not stored.index[key].is_spare
            ),
            erased=sum(record.erased for record in records if record),
            is_cut=lineage.is_cut(day, reads_raw=True),
        )

    return [one(day) for day in days]
