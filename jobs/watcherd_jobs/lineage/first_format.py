"""Reads and upgrades tables of format 1, which kept lists of pending work, not build records.

Their records are worked out from their files and those lists, so neither a source file nor a raw
row is needed. Each table gets them in one commit that changes no row, and its list is deleted
after. A second commit rewrites each table that had a partition for every period.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from watcherd.contract.builds import BuildTime
from watcherd.contract.connector import PROFILE
from watcherd.contract.publish import LOADS
from watcherd.contract.spec import AppSpec
from watcherd.text.wording import counted
from watcherd_jobs.hits.rejects import REJECTS_SCHEMA
from watcherd_jobs.hits.stored import RAW, REJECTS, own_path
from watcherd_jobs.lake import DataFile, Table
from watcherd_jobs.lake.builds import DROPPED, UNKNOWN, Built, Piece
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD, PERIOD_DATE, XDM_TAG, Share
from watcherd_jobs.lake.merging import Merger
from watcherd_jobs.lake.table import FORMAT_VERSION

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from watcherd_jobs.lineage.comparing import Lineage

log = logging.getLogger(__name__)

_RULES = "1."  # how the name of a build under the first rules starts


def upgrade(spark: "SparkSession", lineage: "Lineage") -> None:
    """Brings the app's tables to today's format. It must come before any other commit to them."""
    _add_records(lineage)
    lake, app = lineage.lake, lineage.app
    for name in (app.table(REJECTS), *lineage.processes):
        table = lake.table(name)
        if not (table and PERIOD in table.partition_by and _is_apps(table, app)):
            continue
        log.info("%s: merging its %s, once", name, counted(table.file_count, "file"))
        merger = Merger(spark, lake, app.feed.timezone, app.compression_of(name))
        if name in lineage.processes:
            merger.repartition(table, table.schema, EVENT_DATE, table.files())
        else:
            files = list(map(_as_dated_rejects, table.files()))
            merger.repartition(table, REJECTS_SCHEMA, PERIOD_DATE, files)


def _as_dated_rejects(file: DataFile) -> DataFile:
    """Gives a file of tb_rejects the dates that only its path had."""
    day = str(date.fromisoformat(file.tag.removeprefix(XDM_TAG))) if file.is_of_xdm else ""
    partition = {PERIOD_DATE: file.period[:10], PERIOD: file.period}
    return replace(
        file,
        partition=partition | ({EVENT_DATE: day} if day else {}),
        shares=(Share(0, file.period, file.rows, file.run_id or 0, day),),
    )


def _is_apps(table: Table, app: AppSpec) -> bool:
    """Says whether the app may write the table. If not, the step that writes it refuses it."""
    info = table.info
    return bool(info and (info.report_suite == app.feed.report_suite or info.app == app.name))


def _add_records(lineage: "Lineage") -> None:
    lake, app = lineage.lake, lineage.app
    others = [*map(app.table, (REJECTS, LOADS)), *app.tables]
    # Downstream first, as each record is worked out from the old form of the table that it reads.
    for name in dict.fromkeys([*reversed(lineage.processes), *others, app.table(RAW)]):
        table = lineage.table(name)
        if not (table and table.info and table.format_version < FORMAT_VERSION):
            continue
        if not _is_apps(table, app):
            continue
        lake.replace(
            name,
            schema=table.schema,
            info=table.info,
            partition_by=table.partition_by,
            partitions=[],
            files=[],
            built=lineage.builds(name) if name in lineage.processes else {},
        )
        for file in _lists_of(lineage, name):
            lake.delete(own_path(app.prefix, file))


def builds_of(lineage: "Lineage", table: Table) -> dict[date, Built]:
    if table.name == lineage.event_table:
        return _of_events(lineage, table)
    return _from_events(lineage, table)


def _lists_of(lineage: "Lineage", name: str) -> list[str]:
    if lineage.processes.get(name) == "event":
        return ["stale/event.json", "duplicates.json"]
    if name == lineage.app.table(PROFILE):
        return [f"stale/{PROFILE}.json"]
    return [f"stale/{lineage.processes[name]}.json"] if name in lineage.processes else []


def _read(lineage: "Lineage", file: str) -> dict[str, Any]:
    return dict(json.loads(lineage.lake.read_bytes(own_path(lineage.app.prefix, file)) or b"{}"))


def _of_events(lineage: "Lineage", table: Table) -> dict[date, Built]:
    index, winners = lineage.stored.index, _read(lineage, "duplicates.json")
    stale = set(_read(lineage, "stale/event.json").get("periods", ()))
    expired = _read(lineage, "dropped.json").get("event_periods", {})
    by_date, by_period = _by(table, EVENT_DATE), _by(table, PERIOD)
    raw = _by(lineage.stored.table, PERIOD)
    stale |= {period for period, own in by_period.items() if _predate(own, raw.get(period, ()))}

    had_rows = cache(partial(_had_rows, lineage, table.name))

    starts = lineage.starts_of_runs

    def piece(day: date, period: str, has_rows: bool) -> Piece | None:
        files = by_period.get(period) or by_date.get(str(day), [])
        build = _build(files, raw.get(period, ()), starts)
        source = index[period].load_id if period in index and period not in stale else UNKNOWN
        if has_rows:
            return Piece(source, build, tuple(winners.get(period, ())))
        if period in expired.get(str(day), ()):
            return Piece(source, DROPPED)
        if period in by_period or not index[period].rows:  # it was built, and gave this date no row
            return Piece(source, build, tuple(winners.get(period, ())))
        # Unless its date was dropped, it gave no row or was never built. A new build shows which.
        is_dropped = str(day) not in by_date and period not in stale and had_rows(day)
        return Piece(source, DROPPED) if is_dropped else None

    builds = {}
    for day in {*lineage.loads, *map(date.fromisoformat, (*by_date, *expired))}:
        files = by_date.get(str(day), [])
        with_rows = {file.partition[PERIOD] for file in files}
        periods = {*with_rows, *lineage.loads.get(day, ()), *expired.get(str(day), ())}
        pieces = {p: one for p in periods if (one := piece(day, p, p in with_rows))}
        builds[day] = Built(pieces=pieces, at=max((file.added_at for file in files), default=0))
    return builds


def _from_events(lineage: "Lineage", table: Table) -> dict[date, Built]:
    process = lineage.processes[table.name]
    lists = {f"stale/{process}.json", *_lists_of(lineage, table.name)}
    stale = {day for file in lists for day in _read(lineage, file).get("dates", ())}
    own, events = _by(table, EVENT_DATE), _by(lineage.table(lineage.event_table), EVENT_DATE)
    # Any other table may have no row for a date that has events.
    has_every_date = table.name in lineage.app.retention or (
        process in ("session", "visitor") and not lineage.app.enrich[process].has_expressions
    )
    builds, starts = {}, lineage.starts_of_runs
    for day in {*lineage.builds(lineage.event_table), *map(date.fromisoformat, own)}:
        files, sources = own.get(str(day), []), lineage.sources(table.name, day)
        is_stale = str(day) in stale or _predate(files, events.get(str(day), ()))
        is_dropped = not (files or is_stale) and has_every_date and str(day) in events
        is_dropped = is_dropped and _had_rows(lineage, table.name, day)
        build = _build(files, events.get(str(day), ()), starts)
        pieces = {
            period: Piece(
                source if source[:2] in (_RULES, DROPPED) and not is_stale else UNKNOWN,
                DROPPED if is_dropped or (source == DROPPED and not files) else build,
            )
            for period, source in sources.items()
        }
        at = max((file.added_at for file in files), default=0)
        builds[day] = Built(pieces=pieces, at=at, is_known=bool(pieces))
    return builds


def _build(
    files: Collection[DataFile], sources: Collection[DataFile], starts: Mapping[int, int]
) -> str:
    """Returns a build name for `files`, made from their times as no settings were recorded.

    A merged file is younger than its rows, so the earliest time is that of the first file of their
    run, from `starts`. A build that left no file came at any time after `sources`.
    """
    runs = {file.run_id or 0 for file in files or sources}
    time = BuildTime(
        run_id=min(runs) if files and len(runs) == 1 else 0,
        earliest=min((starts[run] for run in runs), default=0),
        latest=max((file.added_at for file in files), default=0),
    )
    return f"{_RULES}{time}.0"


def _had_rows(lineage: "Lineage", name: str, day: date) -> bool:
    """Says whether tb_loads records that table `name` ever had rows on `day`."""
    loads = lineage.table(lineage.app.table(LOADS))
    files = loads.files(event_date=[str(day)]) if loads else []
    rows = (row for file in files for row in lineage.lake.read(file).to_pylist())
    return any(row["table_name"] == name and row.get("row_count") for row in rows)


def _by(table: Table | None, column: str) -> dict[str, list[DataFile]]:
    files = defaultdict(list)
    for file in table.files() if table else ():
        files[file.partition[column]].append(file)
    return dict(files)


def _predate(built: Collection[DataFile], sources: Collection[DataFile]) -> bool:
    """Says whether the files in `built` are older than those in `sources`, and so are stale.

    A retried run has an old number and a merged file a new time, so the run numbers and the times
    must both say so.
    """
    if not (built and sources):
        return False
    is_earlier = max(f.added_at for f in built) < max(f.added_at for f in sources)
    return is_earlier and max(f.run_id or 0 for f in built) < max(f.run_id or 0 for f in sources)
