"""The messages of sending events to Experience Platform: its batches, and a step's figures."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.text.enums import TextEnum

PROFILE_EVENT_BYTES = 10_000  # the profile store takes no larger event


class PlatformDataset(Message):
    """A dataset of Experience Platform, with the table whose events it takes."""

    id: str
    table: str
    is_profile: bool = False
    since: date | None = None  # by default the day of its deploy, or `not_before` if that is later
    not_before: date | None = None

    def __str__(self) -> str:
        return f"dataset {self.id}"


class BatchStatus(TextEnum):
    """Says where a batch stands. Only Platform's word makes one ingested, failed or gone."""

    UPLOADING = "uploading"
    INGESTING = "ingesting"  # all its files are there, and it may have been completed
    INGESTED = "ingested"
    WITHDRAWING = "withdrawing"
    WITHDRAWN = "withdrawn"  # after it had been ingested
    ABORTED = "aborted"  # before that
    FAILED = "failed"
    LEFT_OUT = "left_out"  # every event was too large, so Platform has no such batch


UNSETTLED = (BatchStatus.UPLOADING, BatchStatus.INGESTING, BatchStatus.WITHDRAWING)
GONE = (BatchStatus.WITHDRAWN, BatchStatus.ABORTED, BatchStatus.FAILED)


class BatchError(Message):
    code: str
    description: str = ""  # Platform's own words, which may quote a hit
    records: int | None = None  # None for a reason that was sampled from the rejected rows


class PlatformBatch(Message):
    """One batch in one dataset. It holds the events that some deliveries have on one date."""

    id: str
    dataset: str
    is_profile: bool = False
    day: date
    pieces: dict[str, str]  # by period: a digest of its events
    status: BatchStatus
    run_id: int = 0  # 0 for one that only Platform remembered
    privacy: str = ""  # a digest of the erasures and scrubs that its events had had
    created_at: datetime
    updated_at: datetime
    # Our counts:
    sent: int
    too_large: int = 0  # left out, and so not among those sent
    size: int = 0  # in bytes
    # Platform's. It gives no counts before it has processed the batch.
    platform_status: str = ""
    ingested: int | None = None
    rejected: int | None = None
    errors: tuple[BatchError, ...] = ()

    @property
    def is_miscounted(self) -> bool:
        """Says whether Platform accounts for another number of events than were sent."""
        return self.ingested is not None and self.ingested + (self.rejected or 0) != self.sent

    @property
    def is_left_in_profile(self) -> bool:
        """Says whether the profile store may still hold what the data lake has given up."""
        return self.is_profile and self.status == BatchStatus.WITHDRAWN

    def without_hits(self) -> "PlatformBatch":
        errors = tuple(one.model_copy(update={"description": ""}) for one in self.errors)
        return self.model_copy(update={"errors": errors})


class PlatformOrder(Message):
    """What the state knows that bears on a step's sending."""

    queued_at: datetime  # the run's
    deployed: dict[str, date]  # by dataset: the day on which it was deployed
    # Those of the app's first version. A state that was lost knows no earlier day.
    maybe_deployed_earlier: frozenset[str] = frozenset()
    whole_until: date | None = None  # the newest day that waits for no delivery
    open_days: frozenset[date] = frozenset()  # those that wait for one, or for its load
    # By dataset: the state has every change to a batch that came before this.
    known_until: dict[str, datetime] = Field(default_factory=dict)


class PlatformFigures(Message):
    """Says how a target's datasets stood after one look. No text but a batch's quotes a hit."""

    kind: Literal["platform"] = "platform"
    looked_at: datetime
    datasets: tuple[PlatformDataset, ...]  # as the target had them then
    since: dict[str, date]  # by dataset: its first date, whether given or by default
    sent: int = 0  # the events of this run's batches
    lacks: dict[date, str] = Field(default_factory=dict)  # why Platform lacks some of a date
    faults: tuple[str, ...] = ()  # those of the reasons that need a person
    awaited: str | None = None  # the oldest period that is on its way
    look_again_at: datetime | None = None
    needs_spark: bool = False  # there are events to read, which a tool leaves to a submit
    batches: tuple[PlatformBatch, ...] = ()  # those that the state lacks

    @property
    def rows_written(self) -> int | None:
        return self.sent
