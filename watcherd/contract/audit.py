"""Defines what the audit is given, including Adobe's figures, and what it finds."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.contract.breakdowns import BreakdownAudit
from watcherd.contract.places import Place
from watcherd.contract.reports import ReportSource
from watcherd.contract.segments import Formula
from watcherd.text.enums import TextEnum

DEFAULT_METRICS = ("visitors", "visits", "orders", "units", "revenue")
DISTINCT_METRICS = ("visitors", "visits")  # these do not add up over hours or causes


class AuditStatus(TextEnum):
    WAITING = "waiting"  # only in the state: no report has it
    PASSED = "passed"
    DIFFERS = "differs"
    NOT_AUDITED = "not_audited"


Granularity = Literal["hourly", "daily"]
ReportStatus = Literal[AuditStatus.PASSED, AuditStatus.DIFFERS, AuditStatus.NOT_AUDITED]
CauseKind = Literal[
    "missing_hour",
    "rejected_rows",
    "user_filter",
    "excluded_hits",
    "background_hits",
    "data_source_hits",
    "video_heartbeats",
    "duplicate_purchases",
    "late_hits",
    "time_zone_shift",
    "currency_factor",
    "missing_column",
    "unexplained",
]
Values = dict[str, Decimal]  # by metric


class Threshold(Message):
    amount: Decimal
    is_per_cent: bool = False  # of Adobe's figure

    def allows(self, difference: Decimal, adobe: Decimal) -> bool:
        limit = self.amount * abs(adobe) / 100 if self.is_per_cent else self.amount
        return abs(difference) <= limit

    def __str__(self) -> str:
        return f"{self.amount:f}{'%' if self.is_per_cent else ''}"


DEFAULT_THRESHOLD = Threshold(amount=Decimal(1), is_per_cent=True)


class BreakdownSpec(Message):
    """Describes one ranked report to compare. Its names are as the config has them."""

    dimension: str
    is_chosen: bool  # by the user, so it counts for the verdict
    # By metric: the user's threshold, or None for the default one.
    thresholds: dict[str, Threshold | None] = Field(default_factory=dict)
    formulas: dict[str, Formula] = Field(default_factory=dict)  # of the calculated metrics
    orders: str | None = None  # the metric that has each item's orders, even if not compared
    variable: str = ""  # the feed column that the dimension reads, without `post_`
    classifies: str | None = None  # the dimension that this one is a classification of
    aliases: dict[str, str] = Field(default_factory=dict)  # Adobe's names for our channels
    obstacle: str | None = None  # why it cannot be compared on any day
    retryable: bool = False  # that obstacle may pass


class OwnTable(Message):
    """Describes a table of hits that the user already has."""

    place: Place
    columns: dict[str, tuple[str, ...]]  # by what they stand for
    utc: bool = False


class AdobeDay(Message):
    day: date
    hours: tuple[int, ...]  # those to audit
    is_whole: bool  # no more hours are awaited
    by_hour: dict[int, Values] | None  # a daily audit explains with these, and can do without
    total: Values | None = None  # for a daily audit
    failed: dict[str, str]  # by metric: why Adobe gave no figure
    unranked: dict[str, str] = Field(default_factory=dict)  # by dimension: why it gave no items


class AuditSpec(Message):
    table: str  # in full, such as `aa_tb_audit`
    display_name: str | None = None
    report_suite: str
    timezone: str
    granularity: Granularity
    thresholds: dict[str, Threshold]  # of every metric to audit
    has_segment: bool = False
    own_table: OwnTable | None = None
    days: tuple[AdobeDay, ...]
    breakdowns: tuple[BreakdownSpec, ...] = ()  # Adobe's items for them are in the store
    report_source: ReportSource | None = None


class Cause(Message):
    kind: CauseKind
    amount: Decimal  # its share of the difference
    text: str  # holds no hit data
    is_measured: bool = True  # if not, the text says how the amount was derived
    remedy: str = ""  # what would end it, and the day's other causes that have a remedy


def remedies_of(causes: Iterable[Cause]) -> list[str]:
    return list(dict.fromkeys(cause.remedy for cause in causes if cause.remedy))


class Comparison(Message):
    hour: int | None
    metric: str
    adobe: Decimal | None  # None: Adobe gave no figure
    feed: Decimal | None  # None: the feed lacks a column
    difference: Decimal | None  # the feed's less Adobe's, to the cent
    threshold: str
    status: ReportStatus
    causes: tuple[Cause, ...] = ()  # of a difference; their amounts add up to it


class CauseTotal(Message):
    kind: CauseKind
    text: str
    is_measured: bool
    hours: tuple[int, ...]
    amounts: Values  # summed over those hours


class DayAudit(Message):
    day: date
    is_whole: bool
    comparisons: tuple[Comparison, ...] = ()
    failures: tuple[str, ...] = ()  # why something was not audited
    notes: tuple[str, ...] = ()  # what may lie behind an unexplained difference
    breakdowns: tuple[BreakdownAudit, ...] = ()
    currency: str | None = None  # the suite's, if the config said at the time

    @property
    def differences(self) -> list[Comparison]:
        return [one for one in self.comparisons if one.status == AuditStatus.DIFFERS]

    @property
    def differing_breakdowns(self) -> list[BreakdownAudit]:
        """Lists the breakdowns that differ and that count for the verdict."""
        return [one for one in self.breakdowns if one.is_chosen and one.differs]

    @property
    def status(self) -> ReportStatus:
        return (
            AuditStatus.NOT_AUDITED
            if self.failures
            else AuditStatus.DIFFERS
            if self.differences or self.differing_breakdowns
            else AuditStatus.PASSED
        )

    @property
    def is_hourly(self) -> bool:
        return any(one.hour is not None for one in self.comparisons)

    @property
    def remedies(self) -> list[str]:
        return remedies_of(cause for one in self.differences for cause in one.causes)

    def without_items(self) -> Self:
        """Returns a copy that holds no hit data."""
        breakdowns = tuple(one.without_items() for one in self.breakdowns)
        return self.model_copy(update={"breakdowns": breakdowns})

    def series(self) -> dict[str, list[Comparison]]:
        """Returns the comparisons by metric, in time order."""
        series = defaultdict(list)
        for one in self.comparisons:
            series[one.metric].append(one)
        return dict(series)

    def causes(self) -> list[CauseTotal]:
        """Sums each cause over the day's differences. What is unexplained comes last."""
        shares = defaultdict(list)
        for one in self.differences:
            for cause in one.causes:
                shares[cause.kind, cause.text, cause.is_measured].append((one, cause.amount))
        totals = []
        for (kind, text, is_measured), own in shares.items():
            amounts: Values = defaultdict(Decimal)
            for one, amount in own:
                amounts[one.metric] += amount
            hours = tuple(sorted({one.hour for one, _ in own if one.hour is not None}))
            totals.append(
                CauseTotal(
                    kind=kind, text=text, is_measured=is_measured, hours=hours, amounts=amounts
                )
            )
        return sorted(
            totals, key=lambda total: (total.kind == "unexplained", not total.is_measured)
        )


class AuditFigures(Message):
    kind: Literal["audit"] = "audit"
    table: str
    days: tuple[DayAudit, ...] = ()

    @property
    def rows_written(self) -> int | None:
        return sum(len(day.differences) for day in self.days)
