"""Keeps tb_loads, which has a row for each table, date and commit, from the tables' own logs.

A commit that a crash left unrecorded is found the next time, and none is recorded twice.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from watcherd.contract.audit import AuditFigures
from watcherd.contract.inventory import StoredDay
from watcherd.contract.places import commit_path, own_folder
from watcherd.contract.processes import traits_of
from watcherd.contract.publish import LOADS
from watcherd.contract.result import Figures
from watcherd.contract.spec import Spec
from watcherd.feeds.covering import uncovered
from watcherd.feeds.period import Period
from watcherd_jobs.hits.stored import RAW
from watcherd_jobs.lake import DataFile, Lake, Table, TableInfo
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.lineage.inventory import stored_days
from watcherd_jobs.publish.tables import day_of

SCHEMA = pa.schema(
    {
        "report_suite": pa.string(),
        "table_name": pa.string(),
        EVENT_DATE: pa.date32(),
        "table_version": pa.int64(),
        "run_id": pa.int64(),
        "committed_at": pa.timestamp("us", "UTC"),
        "row_count": pa.int64(),
        "coverage": pa.string(),
        "audit_verdict": pa.string(),
    }
)
_DATE_IN_PATH = re.compile(r"\w+=(\d{4}-\d\d-\d\d)")
_PARALLEL_CALLS = 8

Row = dict[str, Any]


def record_after(step: str, figures: Figures | None, lake: Lake, spec: Spec) -> None:
    """Brings tb_loads up to date after a step that writes tables. A failed step has no figures.

    Builders that run one after another share one commit, which follows the last of them.
    """
    following = spec.steps[spec.steps.index(step) + 1 :]
    process = traits_of(step)
    if not ((process.reads or process.tables) and spec.app.tables):
        return
    if isinstance(figures, AuditFigures):
        record_loads(lake, spec, {day.day: str(day.status) for day in figures.days})
    elif figures is None or set(following).isdisjoint(spec.app.builders):
        record_loads(lake, spec, {})


def record_loads(lake: Lake, spec: Spec, verdicts: Mapping[date, str]) -> None:
    """Adds a row for each new commit, and puts a date's verdict on each table's newest row."""
    app, name, lineage = spec.app, spec.app.table(LOADS), Lineage(lake, spec.app)
    path = f"{own_folder(app.prefix)}/loads.json"
    with ThreadPoolExecutor(_PARALLEL_CALLS) as pool:
        loads, *others = pool.map(lineage.table, (name, *app.tables))
        tables = {table.name: table for table in others if table}
        # By id, since a table that is made anew counts its versions from 0 again.
        versions = {table.id: table.version for table in tables.values()}
        recorded = json.loads((loads and lake.read_bytes(path)) or b"{}")
        fresh: dict[date, list[Row]] = defaultdict(list)
        for table in tables.values():
            for row in _commits(lake, table, recorded.get(table.id, -1) + 1):
                fresh[row[EVENT_DATE]].append(row)
        days = sorted({*fresh, *verdicts})
        stored = stored_days(lineage, fresh) if fresh and app.table(RAW) in tables else None
        old = defaultdict(list)
        for file in loads.files(event_date=list(map(str, days))) if loads else ():
            old[day_of(file)].append(file)

        def write(day: date) -> DataFile:
            for row in fresh[day]:
                row["report_suite"] = app.feed.report_suite
                if stored is not None:
                    process = lineage.processes.get(row["table_name"], "loader")
                    row["coverage"] = _coverage(spec, day, stored.get(day, StoredDay()), process)
            kept = [row for file in old[day] for row in lake.read(file, SCHEMA).to_pylist()]
            rows = _merged(kept, fresh[day], verdicts.get(day))
            return lake.write(name, {EVENT_DATE: str(day)}, pa.Table.from_pylist(rows, SCHEMA))

        # A date is always one file, so there is nothing to compact.
        files = list(pool.map(write, days))
    if files:
        lake.replace(
            name,
            schema=SCHEMA,
            info=TableInfo(app.name, app.feed.report_suite, "loads"),
            partition_by=[EVENT_DATE],
            partitions=[file.partition for file in files],
            files=files,
        )
    if versions != recorded:
        lake.write_bytes(path, json.dumps(versions).encode())


def _merged(kept: list[Row], fresh: list[Row], verdict: str | None) -> list[Row]:
    by_commit = {
        (row["committed_at"], row["table_version"], row["table_name"]): row for row in fresh + kept
    }
    rows = [by_commit[key] for key in sorted(by_commit)]
    if verdict:
        for row in {row["table_name"]: row for row in rows}.values():
            row["audit_verdict"] = verdict
    return rows


def _commits(lake: Lake, table: Table, first: int) -> Iterator[Row]:
    for version in range(first, table.version + 1):
        text = lake.read_bytes(commit_path(table.name, version)) or b""  # or expired
        actions = [json.loads(line) for line in text.splitlines()]
        changes = [action.get("add") or action.get("remove") or {} for action in actions]
        found = [_DATE_IN_PATH.match(one["path"]) for one in changes if one.get("dataChange")]
        # An upgrade's merge of a whole table takes its old files out as if their rows went.
        is_merge = any(action.get("add", {}).get("dataChange") is False for action in actions)
        if is_merge or not (days := {match[1] for match in found if match}):
            continue
        commit = next(action["commitInfo"] for action in actions if "commitInfo" in action)
        counts = _row_counts(table.at(version), days)
        for day in map(date.fromisoformat, days):
            yield {
                "table_name": table.name,
                EVENT_DATE: day,
                "table_version": version,
                "run_id": int(run) if (run := commit.get("watcherdRun")) else None,
                "committed_at": datetime.fromtimestamp(commit["timestamp"] / 1000, UTC),
                "row_count": None if counts is None else counts[day],
            }


def _row_counts(table: Table | None, days: Collection[str]) -> Counter[date] | None:
    if table is None:
        return None
    column, counts = table.partition_by[0], Counter[date]()
    values = [value for value in table.partition_values(column) if value[:10] in days]
    for file in table.files(**{column: values}):
        counts[day_of(file)] += file.rows
    return counts


def _coverage(spec: Spec, day: date, stored: StoredDay, process: str) -> str:
    """Returns "whole", "partial" or "late_hits_only" for what `process` has built of `day`.

    "whole" follows the rule that calls a day ready.
    """
    if not (periods := stored.cover):
        return "late_hits_only"
    gaps = uncovered(Period(day), periods, ZoneInfo(spec.app.feed.timezone or "UTC"))
    resends = {period: one for period, one in spec.resends.items() if period.startswith(str(day))}
    is_short = gaps and not (day in spec.short_days and len(periods) >= spec.short_days[day])
    return "partial" if is_short or any(stored.lacks(resends, [process])) else "whole"
