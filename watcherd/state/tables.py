"""Defines the state's tables. A change here needs a migration in `migrations/versions`."""

from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    String,
    TypeDecorator,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from watcherd.contract.audit import AuditStatus
from watcherd.contract.result import StepStatus
from watcherd.feeds.completeness import DayStatus
from watcherd.state.statuses import LoadStatus, RunStatus


class UtcTime(TypeDecorator[datetime]):
    """Stores times in UTC, because SQLite drops a time's offset without converting it."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is not None and value.tzinfo is None:
            raise ValueError(f"{value} has no time zone")
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class EnumText(TypeDecorator[StrEnum]):
    """Stores an enum as plain text, with no length or constraint that a new member would break."""

    impl = String
    cache_ok = True

    def __init__(self, enum: type[StrEnum]) -> None:
        super().__init__()
        self.enum = enum

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.enum(value)


class Row(DeclarativeBase):
    type_annotation_map: ClassVar = {
        datetime: UtcTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
        AuditStatus: EnumText(AuditStatus),
        DayStatus: EnumText(DayStatus),
        LoadStatus: EnumText(LoadStatus),
        RunStatus: EnumText(RunStatus),
        StepStatus: EnumText(StepStatus),
    }


class WatcherRow(Row):
    __tablename__ = "watchers"

    name: Mapped[str] = mapped_column(primary_key=True)
    paused: Mapped[bool] = mapped_column(default=False)
    identity: Mapped[str | None]  # the suite and zone that its ledger was kept under
    swept_settings: Mapped[str | None]  # a digest; other settings call for a new sweep
    swept_at: Mapped[datetime | None]
    listed_at: Mapped[datetime | None]  # when the last successful listing began
    history_listed_at: Mapped[datetime | None]  # when a listing of its history was last tried
    polled_at: Mapped[datetime | None]  # when the last poll began, however it ended
    poll_requested_at: Mapped[datetime | None] = mapped_column(index=True)
    error: Mapped[str | None]


class ListCallsRow(Row):
    __tablename__ = "list_calls"

    day: Mapped[date] = mapped_column(primary_key=True)  # in UTC, as bills are
    watcher: Mapped[str] = mapped_column(primary_key=True)
    calls: Mapped[int]


class DeliveryRow(Row):
    __tablename__ = "deliveries"
    __table_args__ = (Index("deliveries_by_day", "watcher", "day"),)

    watcher: Mapped[str] = mapped_column(primary_key=True)
    period: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date]
    fingerprint: Mapped[str | None]  # None until it has arrived
    files_version: Mapped[str | None]
    records: Mapped[int | None]
    earlier_records: Mapped[int | None]  # the most that a version before this one had
    volume_judged: Mapped[str | None]  # the fingerprint that the volume check has seen
    arrived_at: Mapped[datetime | None]
    resent_at: Mapped[datetime | None]
    skip_reason: Mapped[str | None]
    in_history: Mapped[bool] = mapped_column(default=False, server_default=false())  # its folder
    # Its day comes from deliveries that overlap it, so only its hits of other dates are loaded.
    is_spare: Mapped[bool] = mapped_column(default=False, server_default=false())
    waiting_for: Mapped[list[str]] = mapped_column(default=list)
    sighting: Mapped[str | None] = mapped_column(deferred=True)  # JSON


class InquiryRow(Row):
    """Records what Adobe has said of a missing or damaged period, and what it was asked to do."""

    __tablename__ = "inquiries"

    watcher: Mapped[str] = mapped_column(primary_key=True)
    period: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date]
    asked_at: Mapped[datetime | None]
    answer: Mapped[str | None]  # the last that came, in whole sentences
    fault: Mapped[str | None]  # why the last inquiry got none
    is_empty: Mapped[bool] = mapped_column(default=False)  # it counts only until a file comes
    is_owed: Mapped[bool] = mapped_column(default=False)  # its job has failed, or it has hits
    has_hits: Mapped[bool] = mapped_column(default=False)  # in any of Adobe's reports so far
    # It counts as empty, but a lost file could have held late hits of earlier periods.
    may_lack_late_hits: Mapped[bool] = mapped_column(default=False)
    # The last request to send it again:
    requested_at: Mapped[datetime | None]
    request_note: Mapped[str | None]
    was_refused: Mapped[bool] = mapped_column(default=False)
    automatic_requests: Mapped[int] = mapped_column(default=0)  # ever


class DayRow(Row):
    __tablename__ = "days"
    __table_args__ = (Index("days_by_status", "status", "watcher", "day"),)

    watcher: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    status: Mapped[DayStatus]
    expected: Mapped[int]
    received: Mapped[int]
    missing: Mapped[list[str]]  # periods
    # The periods that it comes from. It is empty if those are the watcher's usual ones.
    cover: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    fired: Mapped[bool]  # its arrived periods are released to apps
    fired_with: Mapped[str | None]  # a digest of the deliveries that it last fired with
    deadline: Mapped[datetime]


class AppRow(Row):
    __tablename__ = "apps"

    name: Mapped[str] = mapped_column(primary_key=True)
    # The watcher, store and prefix that its loads refer to.
    binding: Mapped[str] = mapped_column("target")
    maintained_at: Mapped[datetime]
    # The store, as it was last found:
    marks: Mapped[dict[str, Any] | None]  # by table; None before its first inventory
    months: Mapped[dict[str, Any] | None]  # the digests of `stored_days`
    store_fault: Mapped[str | None]  # why it cannot be asked, or written
    needs_repair: Mapped[bool] = mapped_column(default=False, server_default=false())
    submits: Mapped[int] = mapped_column(default=0, server_default="0")
    # The dates that runs have worked on, and whose jobs start once they are built.
    unannounced: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    # What no store may undo:
    # The files that its list of erasures must have, each true if it calls for an erase step here.
    erasures: Mapped[dict[str, Any] | None]
    scrubbed: Mapped[dict[str, Any] | None]  # the columns
    rewrites: Mapped[list[str]] = mapped_column(default=list, server_default="[]")  # steps owed
    # The rebuild after an upgrade: the rules that were told of, and how many dates they outdated.
    rebuild: Mapped[dict[str, Any] | None]
    rebuild_paused: Mapped[bool] = mapped_column(default=False, server_default=false())
    classified: Mapped[dict[str, Any] | None]  # how its classifications stand


class StoredDayRow(Row):
    """Caches what the store holds of a date. It is valid while the app's `marks` are current."""

    __tablename__ = "stored_days"
    __table_args__ = (
        Index("stored_days_behind", "is_behind", "app"),
        Index("stored_days_by_recipes", "app", "recipes"),
    )

    app: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    stored: Mapped[dict[str, Any]]
    is_behind: Mapped[bool]  # in a process that does not wait for a cron time or a person
    recipes: Mapped[str] = mapped_column(default="{}")  # those of `stored`, in JSON


class LoadRow(Row):
    """Records what an app has made of a period's delivery."""

    __tablename__ = "loads"
    __table_args__ = (
        Index("loads_by_day", "app", "day"),
        Index("loads_unreported", "reported", "app"),
        Index("loads_by_status", "status", "app"),
    )

    app: Mapped[str] = mapped_column(primary_key=True)
    period: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date]
    fingerprint: Mapped[str]  # the version that `status` speaks of
    files_version: Mapped[str | None]
    status: Mapped[LoadStatus]
    accepted: Mapped[str | None]  # a fingerprint that loads though it would be held
    keeps_late_hits: Mapped[bool] = mapped_column(default=False, server_default=false())
    stored: Mapped[str | None]  # the fingerprint and reading settings of the rows in the store
    is_spare: Mapped[bool] = mapped_column(default=False, server_default=false())  # those rows are
    lost: Mapped[dict[str, Any] | None]  # this row as it was when the store lost those rows
    reported: Mapped[bool] = mapped_column(default=True)
    run_id: Mapped[int | None]
    outcome: Mapped[dict[str, Any] | None]
    event_counts: Mapped[dict[str, Any] | None]


class TableDayRow(Row):
    __tablename__ = "table_days"

    app: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    process: Mapped[str] = mapped_column(primary_key=True)
    totals: Mapped[dict[str, Any]]
    run_id: Mapped[int]


class AuditRow(Row):
    __tablename__ = "audits"

    app: Mapped[str] = mapped_column(primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True)
    status: Mapped[AuditStatus]
    is_whole: Mapped[bool]  # the report covers all the day's hours
    report: Mapped[dict[str, Any] | None]
    audited_at: Mapped[datetime | None]
    untold: Mapped[str | None]  # the trigger of the run whose verdict no one has yet been told
    second_look_at: Mapped[datetime | None]  # a day after it first differed
    due_at: Mapped[datetime | None] = mapped_column(index=True)  # when to queue it again


class PlatformBatchRow(Row):
    """Copies what the store's ledger says of a batch that was sent to Experience Platform."""

    __tablename__ = "platform_batches"
    __table_args__ = (
        Index("platform_batches_by_day", "app", "day"),
        Index("platform_batches_by_time", "app", "updated_at"),
    )

    app: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(primary_key=True)
    dataset: Mapped[str]
    day: Mapped[date]
    updated_at: Mapped[datetime]
    batch: Mapped[dict[str, Any]]


class StepRow(Row):
    __tablename__ = "steps"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int]
    status: Mapped[StepStatus]
    due_at: Mapped[datetime | None]  # None: it will not start by itself
    failures: Mapped[int] = mapped_column(default=0)
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    progress: Mapped[float] = mapped_column(default=0.0)
    error: Mapped[str | None]
    figures: Mapped[dict[str, Any] | None]


class RunRow(Row):
    __tablename__ = "runs"
    __table_args__ = (
        Index("one_writer_per_lane", "lane", unique=True, sqlite_where=text("status = 'running'")),
        Index("runs_by_status", "status", "app"),
        Index("runs_by_app", "app"),
        Index("runs_left_running", "left_running", "lane"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    job: Mapped[str]
    app: Mapped[str | None]  # None for a script
    lane: Mapped[str]  # an app's production, its development, or a script
    runtime: Mapped[str]
    trigger: Mapped[str]
    mode: Mapped[str] = mapped_column(default="replace_range")
    version: Mapped[int | None]  # the deployed one that it last ran with
    dev: Mapped[bool] = mapped_column(default=False)
    definition: Mapped[str | None]  # in development, the app as it was edited
    sample: Mapped[float | None]
    request: Mapped[str | None]  # shared by the batches of one backfill
    announced: Mapped[list[str]] = mapped_column(default=list)  # successes that triggers have seen
    status: Mapped[RunStatus]
    due_at: Mapped[datetime | None] = mapped_column(index=True)  # that of its earliest step
    periods: Mapped[list[str]]
    dates: Mapped[list[str]]  # to rebuild even if nothing changed
    created_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    seconds: Mapped[float | None]  # that its submits have worked, without the waits between them
    error: Mapped[str | None]
    cancel_requested: Mapped[bool] = mapped_column(default=False)
    left_running: Mapped[bool] = mapped_column(default=False)  # its application could not be ended
    submit_token: Mapped[str | None]  # marks the processes and the result of its last submit
    steps: Mapped[list[StepRow]] = relationship(
        order_by=StepRow.position, cascade="all, delete-orphan", lazy="selectin"
    )


class DeploymentRow(Row):
    __tablename__ = "deployments"
    __table_args__ = (Index("one_live_version", "app", unique=True, sqlite_where=text("live = 1")),)

    app: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    definition: Mapped[str]  # JSON
    live: Mapped[bool]
    replaces: Mapped[int | None]  # the version that a rollback returns to
    created_at: Mapped[datetime]
    live_since: Mapped[datetime | None]  # later than that of every version that was live before
    # The columns that a user has agreed to drop or hash no longer.
    exposed: Mapped[list[str]] = mapped_column(default=list, server_default="[]")


class ScheduleRow(Row):
    __tablename__ = "schedules"

    key: Mapped[str] = mapped_column(primary_key=True)  # a job, a cron time and a zone
    next_at: Mapped[datetime]


class FaultRow(Row):
    """Records something wrong that has been reported and has not yet cleared."""

    __tablename__ = "faults"
    __table_args__ = (Index("faults_by_incident", "incident", "key"),)

    key: Mapped[str] = mapped_column(primary_key=True)  # the event, whose it is, and what
    incident: Mapped[str]
    causes: Mapped[list[str]]  # digests of those that were told
    title: Mapped[str]


class IncidentRow(Row):
    """Groups faults that were found together or follow each other, until all have cleared."""

    __tablename__ = "incidents"

    key: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str]
    opened_at: Mapped[datetime]


class OutboxRow(Row):
    __tablename__ = "outbox"

    id: Mapped[int] = mapped_column(primary_key=True)
    channel: Mapped[str] = mapped_column(default="email")
    message_id: Mapped[str]
    recipients: Mapped[list[str]]  # those who have not had it yet; empty for the config's
    notices: Mapped[str]  # JSON
    created_at: Mapped[datetime]
    due_at: Mapped[datetime | None] = mapped_column(index=True)  # None: refused for good
    failures: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]


class TokenRow(Row):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    role: Mapped[str]
    created_at: Mapped[datetime]
    created_by: Mapped[str]


class SignInRow(Row):
    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)  # of the browser's cookie
    token: Mapped[str]  # the digest of the token that it was made with
    ends_at: Mapped[datetime]


class ActionRunRow(Row):
    """Ties an action to a run that it queued, retried or cancelled."""

    __tablename__ = "action_runs"

    action_id: Mapped[int] = mapped_column(
        ForeignKey("actions.id", ondelete="CASCADE"), primary_key=True
    )
    run_id: Mapped[int] = mapped_column(
        ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True, index=True
    )


class ActionRow(Row):
    """Records something that a person or a program asked watcherd to change."""

    __tablename__ = "actions"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    who: Mapped[str]
    via: Mapped[str]
    name: Mapped[str]
    subject: Mapped[str]
    status: Mapped[str] = mapped_column(default="begun")
    message: Mapped[str] = mapped_column(default="")
    runs: Mapped[list[ActionRunRow]] = relationship(cascade="all, delete-orphan", lazy="selectin")


class IdentityRow(Row):
    """Holds the id that tells this state, and its backups, from any other."""

    __tablename__ = "identity"

    id: Mapped[str] = mapped_column(primary_key=True)


class HeartbeatRow(Row):
    __tablename__ = "heartbeat"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime]
