"""The goals, each as a figure of the contenders' medians."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

# By contender, then by figure. A step's name stands for its seconds.
Medians = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Goal:
    title: str
    figure: str  # "contender.figure", or one such over another
    side: Literal["at least", "at most"] | None = None  # None for a figure that has no goal
    limit: float = 0

    @property
    def terms(self) -> list[tuple[str, str]]:
        return [term.partition(".")[::2] for term in self.figure.split(" / ")]

    def value(self, medians: Medians) -> float | None:
        if any(contender not in medians for contender, _ in self.terms):
            return None
        top, *bottom = (medians[contender][figure] for contender, figure in self.terms)
        return top / bottom[0] if bottom else top

    def is_met(self, value: float) -> bool:
        return value >= self.limit if self.side == "at least" else value <= self.limit


# By measure.
GOALS = {
    "files": [
        Goal(f"A day's files, divided by one for each 128 MB, after {case}", figure, "at most", 1)
        for case, figure in (
            ("a week of hours", "week.files"),
            ("a year of hours", "year-query.files"),
            ("2 million hits", "tables10.files"),
            ("2 million hits in 24 deliveries", "hours10.files"),
            ("a resend of one of those", "resend10.files"),
        )
    ],
    "history": [
        Goal(
            "A query over a year delivered hourly, divided by the same delivered daily",
            "year-query.hourly / year-query.daily",
            "at most",
            1.2,
        )
    ],
    "start-up": [
        Goal(
            '`watcherctl query "select 1"`, divided by importing duckdb, deltalake and pyarrow',
            "start-up.query / start-up.imports",
            "at most",
            3,
        )
    ],
    "resend": [
        Goal(
            "A resend of one hour of 2 million hits, divided by building their day",
            "resend10.wall / hours10.wall",
            "at most",
            0.4,
        )
    ],
    "floor": [
        Goal(
            "CPU for 2 million hits to the five tables, divided by that for inflate and MD5",
            "tables10.cpu / floor10.cpu",
            "at most",
            4,
        )
    ],
    "clickhouse": [
        Goal(
            "ClickHouse's 2 million hits to raw, divided by watcherd's to the five tables",
            "clickhouse10.wall / tables10.wall",
            "at least",
            3,
        )
    ],
    "pyspark": [
        Goal(
            "Plain PySpark's 200,000 hits to raw and event,"
            " divided by watcherd's to the five tables",
            "plain.wall / tables.wall",
            "at least",
            15,
        ),
        Goal(
            "Plain PySpark's 200,000 hits to raw and event, divided by watcherd's",
            "plain.wall / event.wall",
            "at least",
            10,
        ),
        Goal("Memory of the largest task, MB", "event.task_memory", "at most", 1000),
    ],
    "expressions": [
        Goal(
            "2 million hits to raw and event with expressions, divided by the same without",
            "expressions10.wall / event10.wall",
            "at most",
            1.2,
        ),
        Goal(
            "200,000 hits to raw and event with expressions, divided by the same without",
            "expressions.wall / event.wall",
            "at most",
            1.5,
        ),
    ],
    "rebuild": [
        Goal(
            "A rebuild of 2 million hits with one more column, divided by their first build",
            "rebuild10.wall / tables10.wall",
            "at most",
            0.4,
        )
    ],
    # Growth in proportion gives 1, and growth with the square gives 10.
    "shuffle": [
        Goal(
            "Shuffled pieces a hit in a day of 1,000 million hits, divided by those in 100 million",
            "shuffle.pieces10 / shuffle.pieces",
            "at most",
            1.2,
        ),
        Goal(
            "Times that a hit is sent in the first of those days, divided by that in the second",
            "shuffle.sends10 / shuffle.sends",
            "at most",
            1.2,
        ),
    ],
    "lookups": [
        Goal(
            "200,000 hits in 24 deliveries with full-size lookups,"
            " divided by the same with small ones",
            "hours.wall / light-hours.wall",
        )
    ],
    "tables": [
        Goal(
            "200,000 hits to the five tables, divided by the same to raw and event",
            "tables.wall / event.wall",
            "at most",
            1.5,
        )
    ],
    "connector": [
        Goal(
            "The connector step, divided by the event step",
            "connector.connector / connector.event",
            "at most",
            2,
        )
    ],
    "small": [
        Goal(
            "1,000 hits to the five tables, divided by an empty spark-submit",
            "small.wall / empty.wall",
            "at most",
            2,
        )
    ],
    "year": [
        Goal(
            "A day's last hour into a store of a year, divided by the same into an empty store",
            "last-hour.wall / first-hour.wall",
            "at most",
            1.5,
        )
    ],
    "part": [
        Goal(
            "Memory of the task that loads one part of 2 GB, MB",
            "one-part.task_memory",
            "at most",
            1000,
        )
    ],
    "pyarrow": [
        Goal(
            "watcherd's 2 million hits to raw, divided by pyarrow's",
            "load10.wall / pyarrow10.wall",
            "at most",
            1.1,
        )
    ],
    "duckdb": [
        Goal(
            "DuckDB's 2 million hits to raw and event, divided by watcherd's",
            "duckdb10.wall / event10.wall",
            "at least",
            2,
        )
    ],
    "scale": [
        Goal(
            "Time for 2 million hits, divided by that for 200,000",
            "tables10.wall / tables.wall",
            "at most",
            10,
        ),
        Goal(
            "Memory for 2 million hits, divided by that for 200,000",
            "tables10.total_memory / tables.total_memory",
            "at most",
            1.5,
        ),
    ],
    "skew": [
        Goal(
            "A feed with one heavy visitor, divided by one without",
            "skewed10.wall / tables10.wall",
            "at most",
            1.5,
        )
    ],
    "workers": [
        Goal(
            "A cluster of one worker, divided by one of two",
            "one-worker.wall / two-workers.wall",
            "at least",
            1.7,
        )
    ],
    "reports": [
        *(
            Goal(
                f"{title}, divided by a hand-written query",
                f"reports.{case} / reports.{case}_by_hand",
                "at most",
                limit,
            )
            for case, title, limit in (
                ("pages", "A report of pages by views, visits and visitors", 1.5),
                ("entries", "Pages by entries and time spent", 1.5),
                ("products", "Products by revenue, orders and visits", 1.5),
                ("sequence", "Pages under a sequence segment", 2),
                ("attribution", "Channels by revenue with linear attribution", 2),
            )
        ),
        Goal("Memory of the largest of those reports, MB", "reports.memory", "at most", 2000),
    ],
    "daemon": [
        Goal("Memory of a daemon with 200 watchers, MB", "daemon.memory", "at most", 150),
        Goal("CPU of that daemon when idle, % of a core", "daemon.idle_percent", "at most", 1),
        Goal(
            "A poll with two years of history, divided by one with a week",
            "daemon.poll / daemon.young_poll",
            "at most",
            1.5,
        ),
    ],
    "footprint": [
        Goal(
            "`watcherctl list`, divided by importing SQLAlchemy and pydantic",
            "footprint.list / footprint.imports",
            "at most",
            3,
        ),
        Goal(
            "Memory of an idle daemon that watches a folder, MB",
            "footprint.local_memory",
            "at most",
            120,
        ),
        Goal("Memory of an idle daemon that watches S3, MB", "footprint.s3_memory", "at most", 120),
    ],
}
