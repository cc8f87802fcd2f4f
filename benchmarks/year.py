"""A store that holds a year of hourly deliveries, and all but the last hour of a day.

The day and the day before it are loaded by watcherd. Loading a whole year would take too long, so
each earlier day is a copy of the day before: its partitions, files and records, in one commit.
The copied rows still name their own day, so the store serves only to time a run on the last day.
"""

import json
import os
import shutil
import subprocess
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from benchmarks.feed import DAY, WORK, Feed
from benchmarks.measuring import Command
from benchmarks.sites import EACH_HOUR, once
from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd_jobs.hits.stored import Stored, record_path
from watcherd_jobs.lake import DataFile, Lake, Table
from watcherd_jobs.lake.builds import Built
from watcherd_jobs.lake.slices import save_index

MODEL = DAY - timedelta(days=1)
COPIES = [MODEL - timedelta(days=number) for number in range(1, 365)]
SAVED = WORK / "year-of-partitions"


def before_last_hour(feed: Feed, folder: Path) -> Command:
    """Fills the folder, and gives the command that loads the last hour."""
    command = _build(feed.folder, folder)
    shutil.rmtree(folder)
    _clone(SAVED, folder)
    shutil.copytree(feed.folder / "last", folder / "deliveries", dirs_exist_ok=True)
    return command


@cache
def _build(feed: Path, folder: Path) -> Command:
    """Builds the store in the folder where it will run, since the state knows it by path."""
    shutil.copytree(feed / "deliveries", folder / "deliveries")
    command = once(folder, folder / "deliveries", watcher=EACH_HOUR)
    subprocess.run(command, check=True, capture_output=True)
    lake = Lake(Place(uri=f"file://{folder}/lake"), Credentials())
    _copy_records(lake)
    for table in filter(None, map(lake.table, lake.table_names())):
        _copy_partitions(lake, table)
    _count_as_recorded(lake)
    Stored(lake, "aa").save_index()
    subprocess.run(command, check=True, capture_output=True)  # the state follows the store
    shutil.rmtree(SAVED, ignore_errors=True)
    _clone(folder, SAVED)
    return command


def _clone(source: Path, target: Path) -> None:
    """Copies a folder by hard links, which is safe as only the state's files change in place."""
    subprocess.run(["cp", "--archive", "--link", source, target], check=True)
    shutil.rmtree(target / "state")
    shutil.copytree(source / "state", target / "state")


def _moved(text: str, day: date) -> str:
    return text.replace(str(MODEL), str(day))


def _copy_records(lake: Lake) -> None:
    stored = Stored(lake, "aa")
    periods = [period for period in stored.periods() if period.startswith(str(MODEL))]
    for record in filter(None, map(stored.record, periods)):
        for day in COPIES:
            path = record_path("aa", _moved(record.period, day), record.load_id)
            Path(lake.full_path(path)).write_text(_moved(record.model_dump_json(), day))


def _count_as_recorded(lake: Lake) -> None:
    """Marks every commit as recorded in tb_loads, so that the next run need not catch up."""
    tables = filter(None, map(lake.table, lake.table_names()))
    versions = {table.id: table.version for table in tables}
    lake.write_bytes("_watcherd/aa/loads.json", json.dumps(versions).encode())


def _copy_partitions(lake: Lake, table: Table) -> None:
    def copy(file: DataFile, day: date) -> DataFile:
        partition = {name: _moved(value, day) for name, value in file.partition.items()}
        dates = (day, day) if file.hit_dates else None
        shares = tuple(one._replace(period=_moved(one.period, day)) for one in file.shares)
        path = _moved(file.path, day)
        copied = replace(file, path=path, partition=partition, hit_dates=dates, shares=shares)
        Path(lake.path_of(copied)).parent.mkdir(parents=True, exist_ok=True)
        os.link(lake.path_of(file), lake.path_of(copied))
        return copied

    of_model = [f for f in table.files() if all(str(MODEL) in v for v in f.partition.values())]
    of_model = table.with_shares(of_model)
    files = [copy(file, day) for day in COPIES for file in of_model]
    if table.is_indexed:
        save_index(lake, table.name, table, files)
    built = None
    if model := table.builds.get(MODEL):
        own = {period: one for period, one in model.pieces.items() if str(MODEL) in period}
        built = {day: Built(pieces={_moved(p, day): own[p] for p in own}) for day in COPIES}
    if files and table.info:
        lake.replace(
            table.name,
            schema=table.schema,
            info=table.info,
            partition_by=table.partition_by,
            partitions=[file.partition for file in files],
            files=files,
            built=built,
        )
        if grown := lake.table(table.name):
            grown.delta.create_checkpoint()  # as one of the last 20 commits would have
