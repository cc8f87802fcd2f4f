"""What the speed benchmark runs, and how it checks each one's tables against the true totals."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks import sites, year
from benchmarks.cluster import standalone
from benchmarks.feed import DAY, Feed, daily_feed, two_days_feed
from benchmarks.measuring import PROGRAMS, Command
from benchmarks.totals import METRICS, SALES, differences, table_faults

PEERS = Path(__file__).with_name("peers")
EVENT = ("raw", "event")
ALL_TABLES = (*EVENT, "product", "session", "visitor")
SMALL = 1000


@dataclass(frozen=True)
class Start:
    command: Command
    helpers: Sequence[psutil.Process] = ()


Prepare = Callable[[Feed, Path], AbstractContextManager[Start]]
Faults = Callable[[Feed, Path], Iterable[str]]


@dataclass(frozen=True)
class Contender:
    """One thing that is timed.

    `prepare` and `faults` get the feed and a folder of the contender's own. Neither is timed.
    """

    title: str
    feed: Callable[[int], Feed]  # of the usual number of hits
    prepare: Prepare
    faults: Faults
    is_slow: bool = False


def _peer(script: str, *program: str | Path) -> Prepare:
    return lambda feed, folder: nullcontext(
        Start([*program, PEERS / script, feed.deliveries, folder])
    )


def _peer_faults(**metrics: dict[str, str]) -> Faults:
    def faults(feed: Feed, folder: Path) -> Iterator[str]:
        for table, own in metrics.items():
            yield from differences(table, [f"{folder}/{table}/*.parquet"], own, feed.truth["all"])

    return faults


def _watcherd(app: sites.Settings | None = None) -> Prepare:
    return lambda feed, folder: nullcontext(Start(sites.once(folder, feed.deliveries, app)))


def _holds(tables: Sequence[str], part: str = "all", where: str = "true") -> Faults:
    return lambda feed, folder: table_faults(folder, tables, feed.truth[part], where)


@contextmanager
def _with_expressions(feed: Feed, folder: Path) -> Iterator[Start]:
    yield Start(sites.once(folder, feed.deliveries, sites.with_expressions(feed.crm)))


def _expression_faults(feed: Feed, folder: Path) -> Iterator[str]:
    yield from table_faults(folder, ["event"], feed.truth["kept"])
    yield from table_faults(folder, ["event"], feed.truth["gold"], "segment = 'gold'")


@contextmanager
def _first_fire(feed: Feed, folder: Path) -> Iterator[Start]:
    yield Start(sites.once(folder, feed.folder / "last", watcher=sites.EACH_HOUR))


@contextmanager
def _last_fire(feed: Feed, folder: Path) -> Iterator[Start]:
    yield Start(year.before_last_hour(feed, folder))


@contextmanager
def _on_cluster(workers: int, feed: Feed, folder: Path) -> Iterator[Start]:
    with standalone(folder, workers) as (url, helpers):
        runtime = {"master": url, "executors": workers, "executor_cores": 1}
        yield Start(sites.once(folder, feed.deliveries, sites.EVENT_ONLY, runtime=runtime), helpers)


def _small(_: int) -> Feed:
    return daily_feed(SMALL, parts=1)


def _hourly(_: int) -> Feed:
    return two_days_feed(SMALL)


_tenfold = partial(daily_feed, copies=10)
_SUBMIT = PROGRAMS / "spark-submit"
_TUNED = ("--master", "local[*]", "--driver-memory", "4g", "--conf", "spark.ui.enabled=false")

CONTENDERS = {
    "event": Contender("load and event", daily_feed, _watcherd(sites.EVENT_ONLY), _holds(EVENT)),
    "tables": Contender("load and all four tables", daily_feed, _watcherd(), _holds(ALL_TABLES)),
    "expressions": Contender(
        "load and event, with expressions", daily_feed, _with_expressions, _expression_faults
    ),
    "connector": Contender(
        "load, event and connector", daily_feed, _watcherd(sites.WITH_CONNECTOR), _holds(["xdm"])
    ),
    "rules": Contender(
        "the same, with a function and a profile rule",
        daily_feed,
        _watcherd(sites.WITH_RULES),
        _holds(["xdm"]),
    ),
    # Sales only: no purchase holds an escape, and the script misreads the hits that do.
    "plain": Contender(
        "plain PySpark script",
        daily_feed,
        _peer("plain_pyspark.py", _SUBMIT, *_TUNED),
        _peer_faults(event=SALES),
        is_slow=True,
    ),
    "small": Contender("1,000 hits, all four tables", _small, _watcherd(), _holds(ALL_TABLES)),
    "empty": Contender(
        "empty default spark-submit", _small, _peer("empty_submit.py", _SUBMIT), _peer_faults()
    ),
    "first-fire": Contender(
        "one hour's delivery, into an empty store", _hourly, _first_fire, _holds(EVENT, "last")
    ),
    "last-fire": Contender(
        "the same, into a store with a year and the day's other 23 hours",
        _hourly,
        _last_fire,
        _holds(ALL_TABLES[1:], where=f"event_date = '{DAY}'"),
    ),
    "one-part": Contender(
        "load of 800,000 hits in one part",
        partial(daily_feed, copies=4, parts=1),
        _watcherd(sites.LOAD_ONLY),
        _holds(["raw"]),
        is_slow=True,
    ),
    "load10": Contender(
        "tenfold: load", _tenfold, _watcherd(sites.LOAD_ONLY), _holds(["raw"]), is_slow=True
    ),
    "pyarrow10": Contender(
        "tenfold: pyarrow alone, load",
        _tenfold,
        _peer("pyarrow_alone.py", sys.executable),
        _peer_faults(raw=METRICS["raw"]),
        is_slow=True,
    ),
    "event10": Contender(
        "tenfold: load and event",
        _tenfold,
        _watcherd(sites.EVENT_ONLY),
        _holds(EVENT),
        is_slow=True,
    ),
    "duckdb10": Contender(
        "tenfold: DuckDB alone, load and event",
        _tenfold,
        _peer("duckdb_alone.py", sys.executable),
        _peer_faults(raw=METRICS["raw"], event=METRICS["event"]),
        is_slow=True,
    ),
    "tables10": Contender(
        "tenfold: load and all four tables", _tenfold, _watcherd(), _holds(ALL_TABLES), is_slow=True
    ),
    "skewed10": Contender(
        "tenfold: the same, one visitor has 30% of the hits",
        partial(_tenfold, merged=3),
        _watcherd(),
        _holds(ALL_TABLES),
        is_slow=True,
    ),
    "one-worker": Contender(
        "tenfold: load and event, one worker",
        _tenfold,
        partial(_on_cluster, 1),
        _holds(EVENT),
        is_slow=True,
    ),
    "two-workers": Contender(
        "tenfold: load and event, two workers",
        _tenfold,
        partial(_on_cluster, 2),
        _holds(EVENT),
        is_slow=True,
    ),
}
