"""Finds what is stale by comparing each table's build records with the table that it reads.

No list of pending work is kept. This module also makes the records that a commit saves.
"""

import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from functools import cached_property
from typing import Self

from watcherd.contract.builds import UNKNOWN_RULES, Recipe, is_outdated, settings_digest
from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.processes import PROCESSES, RULES
from watcherd.contract.spec import AppSpec, FeedSpec
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.stored import Stored
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.lake.builds import DROPPED, Built, Piece, id_of
from watcherd_jobs.lake.table import FORMAT_VERSION
from watcherd_jobs.lineage import first_format

log = logging.getLogger(__name__)

Builds = dict[date, Built]
Periods = dict[date, set[str]]  # by date


class Lineage:
    """Says what an app's tables were built from, and which of their dates need building.

    It stays on the driver. Each table is opened when it is first needed, and later commits to it
    are not seen.
    """

    def __init__(self, lake: Lake, app: AppSpec) -> None:
        self.lake, self.app = lake, app
        self.processes = app.built_tables  # by table
        self._tables: dict[str, Table | None] = {}
        self._builds: dict[str, Builds] = {}

    @classmethod
    def of_events(cls, table: Table, prefix: str) -> Self:
        """Builds a lineage of just one event table and its tb_raw, without the app's spec."""
        assert table.info
        app = AppSpec(
            name=table.info.app,
            prefix=prefix,
            store=table.lake.place,
            feed=FeedSpec(report_suite=table.info.report_suite, frequency="daily", timezone=None),
            enrich={"event": EnrichSpec(table=table.name, view=table.info.view or "")},
        )
        return cls(table.lake, app)

    @cached_property
    def stored(self) -> Stored:
        return Stored(self.lake, self.app.prefix)

    @cached_property
    def loads(self) -> dict[date, dict[str, str]]:
        """Returns tb_raw's load ids, by date and then by period.

        A delivery is listed on each date that it has hits on, and always on its own day.
        """
        loads: dict[date, dict[str, str]] = defaultdict(dict)
        for period, held in self.stored.index.items():
            for day in {date.fromisoformat(period[:10]), *held.dates}:
                loads[day][period] = held.load_id
        return dict(loads)

    @cached_property
    def starts_of_runs(self) -> dict[int, int]:
        """Gives the time of each run's oldest file, which dates the builds of format 1."""
        starts: dict[int, int] = {}
        for table in filter(None, (self.stored.table, *map(self.table, self.processes))):
            for file in table.files():
                run = file.run_id or 0
                starts[run] = min(file.added_at, starts.get(run, file.added_at))
        return starts

    @property
    def event_table(self) -> str:
        return self.app.enrich["event"].table

    def table(self, name: str) -> Table | None:
        if name not in self._tables:
            self._tables[name] = self.lake.table(name)
        return self._tables[name]

    def builds(self, name: str) -> Builds:
        if name not in self._builds:
            table = self.table(name)
            if table and table.format_version < FORMAT_VERSION:
                self._builds[name] = first_format.builds_of(self, table)
            else:
                self._builds[name] = table.builds if table else {}
        return self._builds[name]

    def pieces(self, name: str, day: date) -> dict[str, Piece]:
        built = self.builds(name).get(day)
        return built.pieces if built else {}

    def sources(self, name: str, day: date) -> dict[str, str]:
        """Returns, by period, the current id of each source that table `name` has for `day`.

        For tb_event these are tb_raw's load ids. For any other table they are tb_event's builds.
        """
        if name == self.event_table:
            return self.loads.get(day, {})
        return self._event_builds.get(day, {})

    @cached_property
    def _event_builds(self) -> dict[date, dict[str, str]]:
        return {
            day: {period: piece.build for period, piece in built.pieces.items()}
            for day, built in self.builds(self.event_table).items()
        }

    def stale(self, name: str) -> Periods:
        """Returns, by date, the periods of table `name` whose source has changed, come or gone.

        A change of settings makes nothing stale, nor does a source that an upgrade has only
        rebuilt. Events whose raw rows have gone are not stale either.
        """
        is_event = name == self.event_table
        if self.processes[name] == "connector" and not self.stored.feed_columns:
            return {}  # it has no table until a delivery names the feed's columns
        own, stale = self.builds(name), {}
        for day in {*own, *(self.loads if is_event else self.builds(self.event_table))}:
            sources, pieces = self.sources(name, day), self.pieces(name, day)
            if _sources_of(pieces) == sources:  # as on nearly every date
                continue
            periods = {
                period
                for period in {*sources, *pieces}
                if period not in pieces
                or period not in sources
                or id_of(pieces[period].source) != id_of(sources[period])
            }
            # Events outlive their raw rows.
            if periods := periods & self.stored.index.keys() if is_event else periods:
                stale[day] = periods
        return stale

    def due(self, name: str) -> Periods:
        """Returns, by date, the periods of table `name` that the next run builds unasked.

        These are the stale ones, and all those of a date that an erasure has taken rows from. The
        table must be one that is built from tb_event.
        """
        edited = (day for day, built in self.builds(name).items() if built.is_edited)
        return self.stale(name) | {day: set(self.pieces(name, day)) for day in edited}

    def recipes(self, name: str, day: date) -> set[Recipe]:
        """Returns the rules and settings that the rows of table `name` on `day` were built with.

        Rows count as outdated if an upgrade has since rebuilt the events that they came from. The
        set is empty for a date with dropped rows, so that no rebuild brings those back.
        """
        sources, pieces = self.sources(name, day), self.pieces(name, day)
        builds = {piece.build for piece in pieces.values()}
        if DROPPED in builds:
            return set()
        if _sources_of(pieces) == sources:
            return set(map(Recipe.of, builds))
        return {
            Recipe.of(piece.build)._replace(rules=UNKNOWN_RULES)
            if _is_upgraded(piece.source, sources.get(period, ""))
            else Recipe.of(piece.build)
            for period, piece in pieces.items()
        }

    def outdated(self, name: str, dates: Collection[date]) -> set[date]:
        """Picks the dates on which a table has rows that were built under older rules."""
        process = self.processes[name]
        return {d for d in dates if is_outdated({process: self.recipes(name, d)})}

    def unedited(self, name: str, dates: Collection[date]) -> set[date]:
        """Picks the dates whose rows a table is known to have built with today's settings."""
        wanted = {self._settings(self.processes[name])}
        return {d for d in dates if {one.settings for one in self.recipes(name, d)} == wanted}

    def _settings(self, process: str) -> str:
        app = self.app
        return settings_digest(app.settings_of(process), app.week_start, app.feed.timezone)

    def points_at_raw(self, day: date, period: str) -> bool:
        """Says whether a period's events on a date were built from the rows that tb_raw has now."""
        piece = self.pieces(self.event_table, day).get(period)
        return piece is not None and piece.source == self.loads.get(day, {}).get(period)

    # What cannot be built again.

    @cached_property
    def dependencies(self) -> dict[str, set[str]]:
        """Maps each period to the other periods that shaped its events.

        Those won its duplicate hits, or lent it the starts of its visits.
        """
        dependencies: dict[str, set[str]] = defaultdict(set)
        for period, piece in self._event_pieces():
            if others := (*piece.depends_on, *piece.yields_to):
                dependencies[period].update(others)
        return dict(dependencies)

    def _event_pieces(self) -> Iterator[tuple[str, Piece]]:
        for built in self.builds(self.event_table).values():
            yield from built.pieces.items()

    @cached_property
    def frozen_periods(self) -> set[str]:
        """Returns the periods whose events cannot be rebuilt, since tb_raw has lost their rows.

        A period that depends on one of those is included, or its duplicates would come back. One
        that only yields to them is not, since a rebuild finds those duplicates in tb_event again.
        """
        events = self.table(self.event_table)
        held: set[str] = set().union(*events.periods_by_date.values()) if events else set()
        gone = held - self.stored.index.keys()
        return gone | {
            p for p, piece in self._event_pieces() if gone.intersection(piece.depends_on)
        }

    def is_frozen(self, name: str, day: date) -> bool:
        """Says whether rebuilding `day` of table `name` would lose rows, or give a partial day.

        Nothing is frozen in development.
        """
        if self.app.development:
            return False
        process, sources = self.processes[name], self.sources(name, day)
        settings = self.app.settings_of(process)
        reads_raw = PROCESSES[process].reads_raw or bool(settings and settings.has_expressions)
        if self.is_cut(day, reads_raw=reads_raw):
            return True
        built = self.builds(name).get(day)
        if built and not built.is_known and not built.pieces:
            return not any(period.startswith(day.isoformat()) for period in sources)
        # A period may leave a date only by a resend that has withdrawn its hits there.
        return any(
            period not in self.stored.index or period in self.loads.get(day, ())
            for period, piece in self.pieces(name, day).items()
            if period not in sources and piece.build != DROPPED
        )

    def is_cut(self, day: date, *, reads_raw: bool) -> bool:
        """Says whether some of the rows that `day` would be built from have gone.

        Rows dropped from tb_event always count. With `reads_raw`, so do the raw rows behind them.
        """
        if any(piece.build == DROPPED for piece in self.pieces(self.event_table, day).values()):
            return True
        events = self.table(self.event_table)
        return bool(reads_raw and events and events.periods_on(day) & self.frozen_periods)

    def without_frozen(self, name: str, dates: Collection[date], *, replaces: bool) -> set[date]:
        """Returns `dates` without those that are frozen in table `name`, and warns of those.

        With `replaces`, the whole table is to be replaced, so a frozen date raises JobError.
        """
        frozen = {day for day in dates if self.is_frozen(name, day)}
        if replaces:
            refuse_to_replace(name, frozen)
        if frozen:
            days = listed(sorted(map(str, frozen)))
            log.warning("%s: left as it is on %s, whose source rows have gone", name, days)
        return set(dates) - frozen

    # The records for a commit.

    def records_after_build(
        self,
        name: str,
        periods: Periods,
        dependencies: Mapping[str, Collection[str]] | None = None,
        yields: Mapping[str, Collection[str]] | None = None,
        *,
        is_upgrade: bool = False,
    ) -> Builds:
        """Returns the build records, by date, to commit after building `periods` in table `name`.

        After an upgrade's rebuild, a piece whose source is as it was keeps its id. The tables that
        read it are then outdated but not stale, and its date stays ready.
        """
        process, now = self.processes[name], time.time_ns() // 1_000_000
        recipe, new_id = f"{RULES[process]}.{self._settings(process)}", secrets.token_hex(4)
        builds = {}
        for day, own in periods.items():
            before = self.pieces(name, day)
            pieces = {period: piece for period, piece in before.items() if period not in own}
            for period, source in self.sources(name, day).items():
                if period in own:
                    old = before.get(period) if is_upgrade else None
                    build_id = id_of(old.build) if old and old.source == source else new_id
                    depends_on = tuple(sorted((dependencies or {}).get(period, ())))
                    yields_to = tuple(sorted((yields or {}).get(period, ())))
                    pieces[period] = Piece(source, f"{recipe}.{build_id}", depends_on, yields_to)
            builds[day] = Built(pieces=pieces, at=now)
        return builds

    def all_periods(self, name: str, dates: Collection[date]) -> Periods:
        """Returns, for each of `dates`, the periods that table `name` or its source has there."""
        return {day: {*self.sources(name, day), *self.pieces(name, day)} for day in dates}

    def records_after_drop(self, name: str, dates: Collection[date]) -> Builds:
        """Returns build records that mark `dates` as emptied on purpose, and so not stale."""
        if self.app.development:  # there a date that has gone is like one that never ran
            return {day: Built() for day in dates}
        builds = {}
        for day in dates:
            had = _sources_of(self.pieces(name, day))
            sources = (had if name == self.event_table else {}) | self.sources(name, day)
            builds[day] = Built(pieces={p: Piece(one, DROPPED) for p, one in sources.items()})
        return builds

    def records_after_replace(self, name: str, kept: Builds) -> Builds:
        """Returns the build records to commit when table `name` is replaced whole.

        The dates in `kept` get the records given there. Every other date is marked as dropped.
        """
        upstream = self.loads if name == self.event_table else self.builds(self.event_table)
        return self.records_after_drop(name, {*self.builds(name), *upstream} - kept.keys()) | kept


def refuse_to_replace(table: str, dates: Collection[date]) -> None:
    if dates:
        raise JobError(
            f"The store no longer has what {table} was built from on"
            f" {listed(sorted(map(str, dates)))}, so drop_and_replace would lose rows. Load those"
            " dates again, or leave them out."
        )


def _sources_of(pieces: Mapping[str, Piece]) -> dict[str, str]:
    return {period: piece.source for period, piece in pieces.items()}


def _is_upgraded(before: str, now: str) -> bool:
    return before != now and id_of(before) == id_of(now)
