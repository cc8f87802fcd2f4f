"""An installation with many watchers and a long history, written straight into its state."""

import json
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, insert

from watcherd.clock import utc_now
from watcherd.config.file.loading import load_config
from watcherd.contract.inventory import Mark
from watcherd.contract.places import commit_path
from watcherd.contract.result import DeliveryOutcome, RowCounts
from watcherd.feeds.calendar import days_between
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import deploy_first_versions
from watcherd.runs.loads import binding_of
from watcherd.runs.store.inventories import marked_tables
from watcherd.state import tables
from watcherd.watching.ledger import identity_of

HITS = 1000
# The first watcher's rows are made in Python. SQLite copies them for the others.
_COPIES = {
    "deliveries": {"watcher": ":name"},
    "days": {"watcher": ":name"},
    "list_calls": {"watcher": ":name"},
    "loads": {"app": ":name", "run_id": "run_id + :shift"},
    "stored_days": {"app": ":name"},
    "runs": {"app": ":name", "job": ":name", "lane": ":name", "id": "id + :shift"},
    "steps": {"run_id": "run_id + :shift"},
}


def build_history(folder: Path, watchers: int, days: int, port: int = 8480) -> Workspace:
    """Each hourly watcher has an app of its name. Every day up to yesterday is whole and built.

    The feed's folder is empty, and deliveries have no sighting: as if their files were gone.
    """
    names = [f"suite{number:03}" for number in range(watchers)]
    workspace, now = Workspace.open(load_config(_write_config(folder, names, port))), utc_now()
    config, dates = workspace.config, days_between(now.date() - timedelta(days), now.date())[:-1]
    with workspace.state.writing() as session:
        connection = session.connection()
        for table, rows in _rows(names[0], dates, config.apps[names[0]].processes).items():
            connection.execute(insert(table), rows)
        for number, name in enumerate(names):
            if number:
                _copy(connection, names[0], name, number * days, days)
            identity = identity_of(name, config.watchers[name])
            session.add(tables.WatcherRow(name=name, identity=identity, polled_at=now))
            app = tables.AppRow(name=name, binding=binding_of(config, name), maintained_at=now)
            app.marks = {one: _stub(folder, one) for one in marked_tables(config.apps[name])}
            session.add(app)
        deploy_first_versions(session, config, now)
    return workspace


def _stub(folder: Path, table: str) -> dict[str, Any]:
    """Writes the one file of a table that a poll reads, and gives its mark."""
    path = folder / "lake" / commit_path(table, 0)
    path.parent.mkdir(parents=True)
    path.write_bytes(b"{}")
    return Mark.of(0, b"{}").model_dump()


def _write_config(folder: Path, names: list[str], port: int) -> Path:
    watcher = {"connection": "drop", "frequency": "hourly", "timezone": "UTC", "late_after": None}
    settings = {
        "http": {"listen": f"127.0.0.1:{port}"},
        "connections": {"drop": {"type": "local", "root": "feeds"}},
        "stores": {"lake": {"location": "lake"}},
        "watchers": {name: watcher | {"report_suite": name} for name in names},
        "apps": {name: {"watcher": name, "store": "lake", "prefix": name} for name in names},
    }
    (folder / "feeds").mkdir(parents=True)
    path = folder / "watcherd.yaml"
    path.write_text(json.dumps(settings, indent=1), encoding="utf-8")
    return path


def _rows(name: str, dates: list[date], processes: tuple[str, ...]) -> dict[Any, list[Any]]:
    runs, steps, deliveries, loads, verdicts, stored = [], [], [], [], [], []
    counts = RowCounts(rows_in=HITS, rows_out=HITS).model_dump(mode="json")
    for run_id, day in enumerate(dates, 1):
        end = datetime.fromisoformat(f"{day}T00:00Z") + timedelta(days=1)
        keys = [f"{day}T{hour:02}" for hour in range(24)]
        done = {"status": "succeeded", "started_at": end, "ended_at": end + timedelta(minutes=1)}
        runs.append(
            dict.fromkeys(("job", "app", "lane"), name)
            | {"id": run_id, "runtime": "default", "trigger": "watcher", "created_at": end}
            | {"periods": keys, "dates": [], "announced": list(processes), **done}
        )
        steps += [
            {"run_id": run_id, "name": process, "position": position, "progress": 1, **done}
            for position, process in enumerate(processes)
        ]
        verdicts.append(
            {"watcher": name, "day": day, "status": "complete", "expected": 24, "received": 24}
            | {"missing": [], "fired": True, "deadline": end + timedelta(hours=12)}
        )
        held = {"fingerprints": dict(zip(keys, keys, strict=True))}
        stored.append({"app": name, "day": day, "stored": held, "is_behind": False})
        for key in keys:
            same = {"period": key, "day": day, "fingerprint": key}
            outcome = DeliveryOutcome(period=key, fingerprint=key, status="loaded", raw_rows=HITS)
            deliveries.append(
                same | {"watcher": name, "records": HITS, "arrived_at": end, "volume_judged": key}
            )
            loads.append(
                same
                | {"app": name, "status": "loaded", "run_id": run_id, "event_counts": counts}
                | {"outcome": outcome.model_dump(mode="json")}
            )
    return {
        tables.RunRow: runs,
        tables.StepRow: steps,
        tables.DeliveryRow: deliveries,
        tables.LoadRow: loads,
        tables.DayRow: verdicts,
        tables.StoredDayRow: stored,
        tables.ListCallsRow: [{"watcher": name, "day": day, "calls": 48} for day in dates],
    }


def _copy(connection: Connection, first: str, name: str, shift: int, runs: int) -> None:
    for table, changes in _COPIES.items():
        columns = tables.Row.metadata.tables[table].columns.keys()
        quoted = ", ".join(f'"{column}"' for column in columns)
        values = ", ".join(changes.get(column, f'"{column}"') for column in columns)
        own = "run_id <= :runs" if table == "steps" else f"{next(iter(changes))} = :first"
        connection.exec_driver_sql(
            f"INSERT INTO {table} ({quoted}) SELECT {values} FROM {table} WHERE {own}",
            {"name": name, "shift": shift, "first": first, "runs": runs},
        )
