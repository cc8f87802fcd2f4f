"""Defines a report, the requests that run or print one, and their replies."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, PlainSerializer

from watcherd.contract.base import Message
from watcherd.contract.places import Place
from watcherd.contract.segments import Formula, Rule

MAX_DIMENSIONS = 3

Model = Literal[
    "last_touch",
    "first_touch",
    "same_touch",
    "linear",
    "participation",
    "u_shaped",
    "j_shaped",
    "inverse_j",
    "time_decay",
]
# It is never written with an exponent, as `0E-8` would be.
Figure = Annotated[Decimal, PlainSerializer(lambda figure: f"{figure:f}", str, "json")]
Interval = Literal["hour", "day", "week", "month"]
SqlEngine = Literal["duckdb", "spark", "trino", "snowflake", "bigquery"]


class Attribution(Message):
    model: Model
    # The conversion's visit, its visitor within the report's dates, or that many days before it.
    lookback: Literal["visit", "visitor"] | int = 30


class Report(Message):
    """Asks for some metrics by some dimensions. Names are as the user typed them."""

    metrics: tuple[str, ...]
    by: tuple[str, ...] = ()
    first: date
    last: date
    segments: tuple[Rule, ...] = ()  # a hit counts if it is in all of them
    formulas: dict[str, Formula] = Field(default_factory=dict)  # the calculated ones of `metrics`
    # By dimension, the only items to report; None is "no value". A dimension that is not in `by`
    # has one item, which the report breaks down.
    items: dict[str, tuple[str | None, ...]] = Field(default_factory=dict)
    attribution: Attribution | None = None
    counts_repeats: bool = True  # Workspace's "count repeat instances"
    limit: int | None = None
    currency: str | None = None  # to convert amounts to


class ReportSource(Message):
    """Says which tables an app's reports read, and what its config knows about them."""

    app: str = ""
    report_suite: str = ""
    currency: str | None = None  # the suite's
    # By date: what one unit of that is worth in the report's currency, where that is another.
    rates: dict[date, Decimal] = Field(default_factory=dict)
    metric_types: dict[str, str] = Field(default_factory=dict)  # by a metric's name or label
    event: str
    product: str | None = None
    classification: str | None = None
    channel: str | None = None
    classified: tuple[str, ...] = ()  # the dimensions that the config gives a classification
    merchandising_evars: frozenset[int] = frozenset()  # besides those that products show to be
    hashed_columns: frozenset[str] = frozenset()  # of the feed
    repeats_hits: bool = False  # a join may give one hit several rows
    calculated: tuple[str, ...] = ()  # every calculated metric's name, to suggest
    allowed: tuple[str, ...] | None = None  # for the role `read`: its dimensions, besides dates


class OtherApp(Message):
    """Is a further app of a report, with its own meaning of the segments and formulas."""

    store: Place
    source: ReportSource
    segments: tuple[Rule, ...] = ()
    formulas: dict[str, Formula] = Field(default_factory=dict)
    is_in_total: bool = True  # if not, another app has the same hits


class ReportRequest(Message):
    """Asks for a report's rows, or its SQL. Either is printed, since rows may not fit in memory."""

    store: Place
    source: ReportSource
    report: Report
    others: tuple[OtherApp, ...] = ()
    format: Literal["json", "csv"] | SqlEngine = "json"
    with_total: bool = False
    schema_name: str | None = None  # that holds the tables, in printed SQL
    memory_mb: int | None = None  # that the process may hold, if it has a limit


class ReportReply(Message):
    notices: tuple[str, ...] = ()
    total: dict[str, Decimal | None] = Field(default_factory=dict)  # by metric
    currency: str | None = None  # of its amounts, if it has any and they have a known one
    has_converted: bool = False


class NamesRequest(Message):
    store: Place
    source: ReportSource
    trials: dict[str, Report] = Field(default_factory=dict)  # to compile, but not to run


class NamesReply(Message):
    """Lists what an app's reports can show, with a sentence about each."""

    dimensions: dict[str, str]
    metrics: dict[str, str]
    faults: dict[str, str]  # by trial


class PanelRequest(Message):
    """Asks for all that the console shows of a report: its rows, their total and their trend."""

    store: Place
    source: ReportSource
    report: Report
    others: tuple[OtherApp, ...] = ()
    interval: Interval
    memory_mb: int | None = None


class PanelRow(Message):
    items: tuple[str | None, ...]  # by dimension; None is "no value"
    figures: tuple[Figure | None, ...]  # by metric


class Series(Message):
    items: tuple[str | None, ...]  # by the report's dimensions that are no date or time
    figures: tuple[tuple[Figure | None, ...], ...]  # by metric, and then by period


class Trend(Message):
    interval: Interval
    periods: tuple[str, ...]  # each one's first day, or its day and hour
    total: Series
    top: tuple[Series, ...]  # of the items that rank first


class PanelReply(Message):
    rows: tuple[PanelRow, ...]
    total: tuple[Figure | None, ...]  # by metric
    trend: Trend
    calculated: tuple[str, ...]  # the metrics that are formulas, and so no share of their total
    currency: str | None  # of its amounts, if it has any and they have a known one
    has_converted: bool
    names: NamesReply
    notices: tuple[str, ...]
