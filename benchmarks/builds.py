"""Times the programs that turn a feed into tables, and checks the tables that each has written.

Each function takes the feed and a folder to work in, and gives its figures.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks import sites, year
from benchmarks.cluster import standalone
from benchmarks.feed import DAY, Feed
from benchmarks.measuring import PROGRAMS, Command, FailedError, Figures, measure, run_untimed
from benchmarks.totals import METRICS, check_files, check_tables, files_per_allowance

PEERS = Path(__file__).with_name("peers")
RAW_AND_EVENT = ("raw", "event")
FIVE_TABLES = (*RAW_AND_EVENT, "product", "session", "visitor")
SPARK_SUBMIT = PROGRAMS / "spark-submit"


def peer(
    script: str,
    feed: Feed,
    folder: Path,
    *,
    program: Command = (sys.executable,),
    **metrics: dict[str, str],
) -> Figures:
    """Times a script of `peers/`. `metrics` are those that each of its tables must get right."""
    figures = measure([*program, PEERS / script, feed.deliveries, folder], folder)
    for table, own in metrics.items():
        check_files(table, [f"{folder}/{table}/*.parquet"], own, feed.truth["all"])
    return figures


def raw_peer(script: str, feed: Feed, folder: Path) -> Figures:
    return peer(script, feed, folder, raw=METRICS["raw"])


def inflate_floor(feed: Feed, folder: Path) -> Figures:
    figures = peer("inflate_floor.py", feed, folder)
    listed = re.findall(r"MD5-Digest: (\w+)", next(feed.deliveries.glob("*.txt")).read_text())
    if sorted((folder / "digests").read_text().split()) != sorted(listed):
        raise FailedError("The digests are not the manifest's.")
    return figures


def build(
    feed: Feed,
    folder: Path,
    *,
    app: sites.Settings | None = None,
    tables: Sequence[str] = FIVE_TABLES,
    watcher: sites.Settings | None = None,
) -> Figures:
    """Times watcherd from an empty state and store. It gets a copy of the feed, for a resend."""
    deliveries = shutil.copytree(feed.deliveries, folder / "deliveries", copy_function=os.link)
    figures = _timed(sites.once(folder, deliveries, app, watcher=watcher), folder)
    check_tables(folder, tables, feed.truth["all"])
    return figures


def with_expressions(feed: Feed, folder: Path) -> Figures:
    figures = _timed(sites.once(folder, feed.deliveries, sites.with_expressions(feed.crm)), folder)
    check_tables(folder, ["event"], feed.truth["kept"])
    check_tables(folder, ["event"], feed.truth["gold"], "segment = 'gold'")
    return figures


def on_cluster(workers: int, feed: Feed, folder: Path) -> Figures:
    with standalone(folder, workers) as (url, helpers):
        runtime = {"master": url, "executors": workers, "executor_cores": 1}
        command = sites.once(folder, feed.deliveries, sites.EVENT_ONLY, runtime=runtime)
        figures = _timed(command, folder, helpers)
    check_tables(folder, RAW_AND_EVENT, feed.truth["all"])
    return figures


def rebuild(feed: Feed, folder: Path) -> Figures:
    """Deploys one more column in a built site, and times the run that fills it from tb_raw."""
    sites.edit_app(folder, sites.WITH_COLUMN)
    run_untimed(sites.watcherctl(folder, "deploy", "web", "--yes"), folder)
    dates = ("--from", f"{DAY}", "--to", f"{DAY}")
    command = sites.watcherctl(folder, "run", "web", *dates, "--process", ",".join(FIVE_TABLES[1:]))
    figures = _timed(command, folder)
    check_tables(folder, FIVE_TABLES, feed.truth["all"])
    check_tables(folder, ["event"], feed.truth["kept"], "is_kept")
    return figures


def resend(feed: Feed, folder: Path) -> Figures:
    """Times the resend of one hour into a site that has built its day."""
    for path in (feed.folder / "resent").iterdir():
        (folder / "deliveries" / path.name).unlink()  # it is the feed's own file, by a link
        shutil.copy(path, folder / "deliveries")
    figures = _timed(sites.once(folder, folder / "deliveries", watcher=sites.HOURLY), folder)
    check_tables(folder, FIVE_TABLES, feed.truth["resent"])
    return figures


def hour_into_nothing(feed: Feed, folder: Path) -> Figures:
    figures = _timed(sites.once(folder, feed.folder / "last", watcher=sites.EACH_HOUR), folder)
    check_tables(folder, RAW_AND_EVENT, feed.truth["last"])
    return figures


def hour_into_year(feed: Feed, folder: Path) -> Figures:
    figures = _timed(year.before_last_hour(feed, folder), folder)
    check_tables(folder, FIVE_TABLES[1:], feed.truth["all"], f"event_date = '{DAY}'")
    return figures


def _timed(command: Command, folder: Path, helpers: Sequence[psutil.Process] = ()) -> Figures:
    """Measures watcherd, and adds its store's files and the seconds of its last run's steps."""
    figures = measure(command, folder, helpers)
    newest, *_ = json.loads(subprocess.check_output(sites.watcherctl(folder, "runs", "--json")))
    steps = {step["name"]: step["seconds"] for step in newest["steps"]}
    return figures | {"files": files_per_allowance(folder)} | steps
