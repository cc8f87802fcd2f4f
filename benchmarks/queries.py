"""Times `watcherctl query`: its start-up, and a year of hourly deliveries against daily ones."""

import hashlib
import json
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import watcherd
import watcherd_jobs
from benchmarks import sites
from benchmarks.builds import FIVE_TABLES
from benchmarks.feed import WORK, Feed, long_feed
from benchmarks.measuring import Command, FailedError, Figures, median_walls, run_untimed
from benchmarks.totals import check_tables, files_per_allowance
from watcherd.feeds.period import Frequency

IMPORTS_ALONE = [sys.executable, "-c", "import duckdb, deltalake, pyarrow"]
HITS_PER_DAY = 240
BY_PAGE = """
    SELECT page_name, count(*) AS hits, sum(page_views) AS page_views, sum(orders) AS orders,
        coalesce(sum(revenue), 0) AS revenue
    FROM aa_tb_event GROUP BY page_name
"""


def start_up(folder: Path) -> Figures:
    """Times a query that reads nothing, in a site that has tables."""
    command = sites.watcherctl(folder, "query", "select 1 as one", "--json")
    if (rows := _rows(command)) != [{"one": 1}]:
        raise FailedError(f"select 1 gave {rows}.")
    return median_walls(query=sites.watcherctl(folder, "query", "select 1"), imports=IMPORTS_ALONE)


def over_a_year(days: int) -> Figures:
    """Times one query over the same hits, as they were delivered hourly and daily."""
    commands, files = {}, 0.0
    for frequency in ("hourly", "daily"):
        feed = long_feed(days, HITS_PER_DAY, frequency)
        folder = _loaded(feed, frequency)
        files = max(files, files_per_allowance(folder))
        commands[frequency] = sites.watcherctl(folder, "query", BY_PAGE, "--json")
        pages = _rows(commands[frequency])
        for metric in ("hits", "page_views", "orders", "revenue"):
            if (total := sum(page[metric] for page in pages)) != feed.truth["all"][metric]:
                raise FailedError(f"The query gives {metric} {total} in {folder}.")
    return median_walls(**commands) | {"files": files}


def _rows(command: Command) -> list[dict[str, Decimal]]:
    return list(json.loads(subprocess.check_output(command), parse_float=Decimal))


def _loaded(feed: Feed, frequency: Frequency) -> Path:
    """Has watcherd load the whole feed, unless this very code has done so before."""
    folder, version = WORK / "kept" / feed.folder.name, _code_version()
    mark = folder / f"loaded-by-{version}"
    if not mark.exists():
        print(f"Loading {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        app, watcher = {"batch_days": 92}, {"frequency": frequency}  # or Spark starts 53 times
        run_untimed(sites.once(folder, feed.deliveries, app, watcher=watcher), folder)
        check_tables(folder, FIVE_TABLES, feed.truth["all"])
        mark.touch()
    return folder


def _code_version() -> str:
    packages = (Path(package.__path__[0]) for package in (watcherd, watcherd_jobs))
    sources = sorted(path for package in packages for path in package.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
