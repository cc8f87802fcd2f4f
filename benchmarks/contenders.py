"""Lists all that the benchmark runs, in running order. The titles assume 200,000 hits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import builds, daemon, footprint, queries, reports, shuffle, sites
from benchmarks.builds import RAW_AND_EVENT, SPARK_SUBMIT, build, peer, raw_peer
from benchmarks.feed import Feed, daily_feed, hourly_feed, long_feed, two_days_feed
from benchmarks.measuring import Figures
from benchmarks.totals import METRICS, SALES

Run = Callable[[int, Path], Figures]  # takes the usual number of hits, and a folder to work in


@dataclass(frozen=True)
class Contender:
    """Is one program on one input. Its `run` raises FailedError if the totals are wrong."""

    title: str
    run: Run
    is_slow: bool = False
    follows: str | None = None  # the contender whose folder it works in, straight after it


def _on(feed: Callable[[int], Feed], run: Callable[[Feed, Path], Figures]) -> Run:
    return lambda hits, folder: run(feed(hits), folder)


def _small(_: int) -> Feed:
    return daily_feed(1000, parts=1)


def _two_days(_: int) -> Feed:
    return two_days_feed(1000)


def _week(hits: int) -> Feed:
    return long_feed(7, hits // 100, "hourly")


_tenfold = partial(daily_feed, copies=10)
_tenfold_hours = partial(hourly_feed, copies=10)

_raw = partial(build, app=sites.LOAD_ONLY, tables=["raw"])
_raw_and_event = partial(build, app=sites.EVENT_ONLY, tables=RAW_AND_EVENT)
_hours = partial(build, watcher=sites.HOURLY)
_TUNED = ("--master", "local[*]", "--driver-memory", "4g", "--conf", "spark.ui.enabled=false")
# Sales only: no purchase holds an escape, and the script misreads the hits that do.
_plain = partial(peer, "plain_pyspark.py", program=(SPARK_SUBMIT, *_TUNED), event=SALES)
_duckdb = partial(peer, "duckdb_alone.py", raw=METRICS["raw"], event=METRICS["event"])

CONTENDERS = {
    "small": Contender("1,000 hits to the five tables", _on(_small, build)),
    "start-up": Contender(
        "a query's start-up", lambda _, folder: queries.start_up(folder), follows="small"
    ),
    "empty": Contender(
        "an empty spark-submit",
        _on(_small, partial(peer, "empty_submit.py", program=[SPARK_SUBMIT])),
    ),
    "first-hour": Contender(
        "one hour's delivery into an empty store", _on(_two_days, builds.hour_into_nothing)
    ),
    "last-hour": Contender(
        "one hour's delivery into a store with a year and the day's other 23 hours",
        _on(_two_days, builds.hour_into_year),
    ),
    "week": Contender(
        "a week of hours with late hits to the five tables and the connector's",
        _on(_week, partial(_hours, app={"connector": {}}, tables=[*builds.FIVE_TABLES, "xdm"])),
        is_slow=True,
    ),
    # The usual size.
    "event": Contender("200,000 hits to raw and event", _on(daily_feed, _raw_and_event)),
    "tables": Contender("200,000 hits to the five tables", _on(daily_feed, build)),
    "expressions": Contender(
        "200,000 hits to raw and event, with expressions", _on(daily_feed, builds.with_expressions)
    ),
    "connector": Contender(
        "200,000 hits to raw, event and the connector's tables",
        _on(daily_feed, partial(build, app=sites.WITH_CONNECTOR, tables=["xdm"])),
    ),
    "hours": Contender(
        "200,000 hits in 24 deliveries with full-size lookups, to the five tables",
        _on(hourly_feed, _hours),
    ),
    "light-hours": Contender(
        "200,000 hits in 24 deliveries with small lookups, to the five tables",
        _on(partial(hourly_feed, browsers=0), _hours),
    ),
    "plain": Contender(
        "the plain PySpark script: 200,000 hits to raw and event",
        _on(daily_feed, _plain),
        is_slow=True,
    ),
    "one-part": Contender(
        "800,000 hits in one part to raw",
        _on(partial(daily_feed, copies=4, parts=1), _raw),
        is_slow=True,
    ),
    # Ten times the usual size.
    "tables10": Contender("2 million hits to the five tables", _on(_tenfold, build), is_slow=True),
    "rebuild10": Contender(
        "their rebuild from raw, with one more column",
        _on(_tenfold, builds.rebuild),
        is_slow=True,
        follows="tables10",
    ),
    "reports": Contender(
        "reports on those tables",
        lambda _, folder: reports.figures(folder),
        is_slow=True,
        follows="tables10",
    ),
    "floor10": Contender(
        "isal's inflate and MD5 of 2 million hits", _on(_tenfold, builds.inflate_floor)
    ),
    "clickhouse10": Contender(
        "ClickHouse: 2 million hits to raw",
        _on(_tenfold, partial(raw_peer, "clickhouse_alone.py")),
        is_slow=True,
    ),
    "hours10": Contender(
        "2 million hits in 24 deliveries with full-size lookups, to the five tables",
        _on(_tenfold_hours, _hours),
        is_slow=True,
    ),
    "resend10": Contender(
        "a resend of one of those hours",
        _on(_tenfold_hours, builds.resend),
        is_slow=True,
        follows="hours10",
    ),
    "event10": Contender(
        "2 million hits to raw and event", _on(_tenfold, _raw_and_event), is_slow=True
    ),
    "expressions10": Contender(
        "2 million hits to raw and event, with expressions",
        _on(_tenfold, builds.with_expressions),
        is_slow=True,
    ),
    "duckdb10": Contender(
        "DuckDB: 2 million hits to raw and event", _on(_tenfold, _duckdb), is_slow=True
    ),
    "load10": Contender("2 million hits to raw", _on(_tenfold, _raw), is_slow=True),
    "pyarrow10": Contender(
        "pyarrow: 2 million hits to raw",
        _on(_tenfold, partial(raw_peer, "pyarrow_alone.py")),
        is_slow=True,
    ),
    "skewed10": Contender(
        "2 million hits, 30% of them one visitor's, to the five tables",
        _on(partial(_tenfold, merged=3), build),
        is_slow=True,
    ),
    "one-worker": Contender(
        "2 million hits to raw and event, on one worker",
        _on(_tenfold, partial(builds.on_cluster, 1)),
        is_slow=True,
    ),
    "two-workers": Contender(
        "2 million hits to raw and event, on two workers",
        _on(_tenfold, partial(builds.on_cluster, 2)),
        is_slow=True,
    ),
    # These are not timed as one command. A quick trial has smaller days, and a shorter year.
    "shuffle": Contender(
        "the shuffle of 100 million hits, and of 1,000 million",
        lambda hits, _: shuffle.figures(500 * hits),
        is_slow=True,
    ),
    "year-query": Contender(
        "a query over a year",
        lambda hits, _: queries.over_a_year(min(hits // 500 + 1, 365)),
        is_slow=True,
    ),
    "daemon": Contender(
        "a daemon with 200 watchers", lambda _, folder: daemon.figures(folder), is_slow=True
    ),
    "footprint": Contender(
        "an idle daemon with one watcher", lambda _, folder: footprint.figures(folder), is_slow=True
    ),
}
