"""The result: what one spark-submit has done so far. It is rewritten as steps advance."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, TypeAdapter

from watcherd.contract.audit import AuditFigures
from watcherd.contract.base import Message
from watcherd.contract.classifications import ClassifyFigures
from watcherd.contract.inventory import Inventory
from watcherd.contract.platform import PlatformFigures
from watcherd.contract.privacy import PrivacyFigures
from watcherd.contract.publish import PublishFigures
from watcherd.feeds.needs import Gap
from watcherd.text.enums import TextEnum
from watcherd.text.wording import counted


class StepStatus(TextEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    PARTIAL = "partial"  # it set something aside: later steps go on, and the run fails
    FAILED = "failed"
    CANCELLED = "cancelled"


class DeliveryStatus(TextEnum):
    """Says how the loader left a delivery."""

    LOADED = "loaded"
    UNCHANGED = "unchanged"  # the store already held this fingerprint, read with these settings
    DAMAGED = "damaged"
    HELD_BACK = "held_back"  # sound, but its day would be short
    SHRUNK = "shrunk"  # a resend that is under half the size, is older, or lacks the late hits
    REPLACED = "replaced"  # its files changed while they were read


class LateHits(Message):
    """Sums up the hits of one date that came with a later period."""

    hits: int = 0
    orders: int = 0
    revenue: Decimal = Decimal(0)

    def __add__(self, other: "LateHits") -> "LateHits":
        return LateHits(**{name: value + getattr(other, name) for name, value in self})

    def __str__(self) -> str:
        sales = f" ({counted(self.orders, 'order')}, revenue {self.revenue:,.2f})"
        return counted(self.hits, "hit") + (sales if self.orders or self.revenue else "")


class DeliveryOutcome(Message):
    period: str
    fingerprint: str
    status: DeliveryStatus
    cause: str | None = None  # names the file
    raw_rows: int = 0
    rejects: int = 0
    erased: int = 0
    unused: int = 0  # a spare one's hits of its own date. The manifest counts these four together
    is_spare: bool = False  # as it is stored
    displaces: tuple[str, ...] = ()  # the stored periods that overlap it, and make way if it loads
    kept: int = 0  # further rows in tb_raw: late hits that only an earlier version had
    late_hits: dict[date, LateHits] = Field(default_factory=dict)  # that a held resend lacks
    previous_rows: int | None = None  # set for a resend; erased ones included
    undecodable_values: int = 0
    added_columns: tuple[str, ...] = ()  # against the delivery before it
    removed_columns: tuple[str, ...] = ()
    dates: tuple[date, ...] = ()  # of its hits

    @property
    def delivered_rows(self) -> int:
        """Counts the sound rows that the delivery had, whether or not tb_raw took them."""
        return self.raw_rows + self.erased + self.unused


class LoaderFigures(Message):
    kind: Literal["loader"] = "loader"
    deliveries: tuple[DeliveryOutcome, ...] = ()
    # Stored periods that had made way for an unchanged delivery. The state may not know of that.
    already_spare: tuple[DeliveryOutcome, ...] = ()

    @property
    def rows_written(self) -> int | None:
        return sum(
            one.raw_rows + one.kept
            for one in self.deliveries
            if one.status == DeliveryStatus.LOADED
        )


class RowCounts(Message):
    """A process's account of its rows: rows_in + multiplied = rows_out + the sum of filtered."""

    rows_in: int = 0
    rows_out: int = 0
    multiplied: int = 0  # added by joins that may multiply
    filtered: dict[str, int] = Field(default_factory=dict)  # by reason


class DayTotals(Message):
    """A table's whole date after the commit. A metric that it cannot give is None."""

    rows: int = 0
    page_views: int | None = None
    orders: int | None = None
    units: Decimal | None = None
    revenue: Decimal | None = None


class EnrichFigures(Message):
    kind: Literal["enrich"] = "enrich"
    table: str
    counts: RowCounts = RowCounts()
    periods: dict[str, RowCounts] = Field(default_factory=dict)  # the event process only
    days: dict[date, DayTotals] = Field(default_factory=dict)  # every date that changed
    failed_casts: dict[str, int] = Field(default_factory=dict)  # by column
    unavailable_metrics: dict[str, str] = Field(default_factory=dict)  # metric: missing column
    # The event process's: what each changed date lacks, and what the newest delivery does.
    gaps: dict[date, tuple[Gap, ...]] = Field(default_factory=dict)
    newest_gaps: tuple[Gap, ...] | None = None
    rejects: int = 0  # the connector's: they are `counts.filtered`, by reason
    profile: RowCounts | None = None  # the connector's: from tb_xdm to tb_profile

    @property
    def rows_written(self) -> int | None:
        return self.counts.rows_out


class MaintenanceFigures(Message):
    kind: Literal["maintain"] = "maintain"
    files_compacted: int = 0
    files_removed: int = 0
    dates_dropped: dict[str, int] = Field(default_factory=dict)  # by table

    @property
    def rows_written(self) -> int | None:
        return None


Figures = Annotated[
    LoaderFigures
    | EnrichFigures
    | AuditFigures
    | PublishFigures
    | PlatformFigures
    | MaintenanceFigures
    | PrivacyFigures
    | ClassifyFigures,
    Field(discriminator="kind"),
]
FIGURES = TypeAdapter[Figures](Figures, config=ConfigDict(defer_build=True))


class StepResult(Message):
    name: str
    status: Literal[StepStatus.RUNNING, StepStatus.SUCCEEDED, StepStatus.FAILED]
    started_at: datetime
    ended_at: datetime | None = None
    progress: float = 0.0  # from 0 to 1
    error: str | None = None  # may quote a hit
    redacted_error: str | None = None  # quotes none, and so may go where no erasure reaches
    retryable: bool = False  # whether the same step may succeed if it is tried again
    figures: Figures | None = None
    erasure_due: bool = False  # a load has listed a visitor whose earlier rows may be stored

    @property
    def cause_to_tell(self) -> str:
        """Gives a failure's redacted cause, for alerts and logs. Release 0.1.0 wrote none."""
        return self.redacted_error or "The step failed."


class Result(Message):
    """The outcomes of a submit's steps so far. A step whose upstream failed is absent."""

    run_id: int
    finished: bool = False
    steps: tuple[StepResult, ...] = ()
    inventory: Inventory | None = None  # of production's tables, once it has finished
