"""Models the `watchers` section."""

from datetime import timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator

from watcherd.config.sections.naming import Folder, NamingConfig
from watcherd.config.values import (
    AnyCase,
    Currency,
    Day,
    Duration,
    Interval,
    OneOrMore,
    Section,
    ZoneName,
)
from watcherd.contract.spec import FeedSpec, RejectLimit
from watcherd.feeds.catalogue import Catalogue, path_below
from watcherd.feeds.completeness import EmptyPeriods, OnTimeout, Policy
from watcherd.feeds.period import Frequency

_LONGEST_IMPLIED_SETTLING = timedelta(minutes=10)


def _feed_encoding(name: str) -> str:
    try:
        keeps_delimiters = b"\t\n\\a".decode(name) == "\t\n\\a"
    except (LookupError, ValueError):
        keeps_delimiters = False
    if not keeps_delimiters:
        raise ValueError(f"'{name}' is not an encoding of Data Feeds. Use utf-8 or iso-8859-1.")
    return name


def _reject_limit(value: int | str) -> RejectLimit:
    text = str(value).strip()
    try:
        if text.endswith("%") and 0 <= float(text[:-1]) <= 100:
            return RejectLimit(rows=0, share=float(text[:-1]) / 100)
        if int(text) >= 0:
            return RejectLimit(rows=int(text), share=0)
    except ValueError:
        pass
    raise ValueError(f"'{value}' is neither a number of rows, like 100, nor a share, like 0.5%.")


def _known_reject_limit(value: int | str) -> int | str:
    _reject_limit(value)
    return value


class WatcherAdobeConfig(Section):
    """Lets a watcher ask Adobe about its feed."""

    connection: str = Field(description="An `adobe_api` connection.")
    feed: int | None = Field(
        None, ge=1, description="The feed's id. By default, the suite's only one of this frequency."
    )
    resend: AnyCase[Literal["ask", "auto"]] = Field(
        "ask", description="`auto` asks for a missing or damaged period by itself, at most twice."
    )
    lag: Duration = Field(
        timedelta(hours=2),
        description="How long Adobe's figures take to settle. No period counts as empty sooner.",
    )


class HistoryConfig(Section):
    """Names a folder of the same suite's daily deliveries, which load behind the fresh ones."""

    path: Folder = Field("", description="The folder, from its connection's root.")
    connection: str | None = Field(None, description="By default, the watcher's.")
    naming: NamingConfig | None = Field(
        None, description="How its files' names are read. By default, as the watcher's are."
    )


class WatcherConfig(Section):
    """Polls one folder for one report suite's deliveries."""

    connection: str = Field(description="The connection that reaches the feed.")
    path: Folder = Field("", description="The feed's folder, from the connection's root.")
    report_suite: str | None = Field(
        None, min_length=1, description="The report suite's id, as in the files' names."
    )
    frequency: AnyCase[Frequency] = Field("hourly", description="How often Adobe delivers.")
    timezone: ZoneName = Field(description="The report suite's time zone.")
    currency: Currency | None = Field(
        None, description="The report suite's base currency, like `USD`. It labels all amounts."
    )
    description: str = Field("", description="Free text, shown in listings.")
    tags: OneOrMore[str] = Field((), description="Free labels, shown in listings.")
    active: bool = Field(True, description="An inactive watcher is not polled.")

    poll_interval: Interval = Field(
        timedelta(minutes=30),
        description="How often the last seven days are listed. `5m` in a 15-minute feed.",
    )
    sweep_interval: Interval = Field(
        timedelta(hours=24), description="How often the whole folder is listed, for old resends."
    )
    start_date: Day | None = Field(
        None, description="Deliveries for earlier days are left alone, except in `history`."
    )
    history: HistoryConfig | None = Field(
        None, description="Daily deliveries of earlier days, or of days that lack some hours."
    )
    date_offset: int = Field(
        0, ge=0, le=366, description="Days that the feed runs behind. It moves the deadlines."
    )

    complete_day: bool = Field(True, description="Fire for whole days. If false, each hour fires.")
    timeout: Duration = Field(
        timedelta(hours=12), description="How long after its end a day may stay incomplete."
    )
    on_timeout: AnyCase[OnTimeout] = Field(
        "ignore", description="`ignore` waits for the whole day. `process_partial` fires anyway."
    )
    empty_periods: AnyCase[EmptyPeriods] = Field(
        "manifest", description="What Adobe sends for a period with no hits: `silent` is nothing."
    )
    late_after: Duration | None = Field(
        timedelta(hours=6),
        description="How long after its end a missing period is reported late. `null`: never.",
    )
    volume_check: bool = Field(
        True, description="Report periods with far fewer or more hits than in earlier weeks."
    )
    marker: AnyCase[Literal["auto", "required", "none"]] = Field(
        "auto",
        description="Whether files wait for a manifest or `.fin` file. "
        "With `auto` they do if the feed's other deliveries of that shape have one.",
    )
    settle_time: Duration | None = Field(
        None,
        description="How long files with no marker must stay unchanged. "
        "By default the poll interval, up to 10m.",
    )

    encoding: Annotated[AnyCase[str], AfterValidator(_feed_encoding)] = Field(
        "utf-8", description="The encoding of the hits' values."
    )
    max_rejects: Annotated[int | str, AfterValidator(_known_reject_limit)] | None = Field(
        None,
        description="The damaged rows that a delivery may have: a number, or a share like `0.5%`. "
        "By default, the larger of 10 and 0.1%.",
    )
    naming: NamingConfig = Field(
        default_factory=lambda: NamingConfig.model_validate({}),
        description="For files that were renamed or moved.",
    )
    adobe: WatcherAdobeConfig | None = Field(
        None, description="Asks Adobe why a period is missing, and to send it again."
    )

    @model_validator(mode="before")
    @classmethod
    def _polls_quarters_often(cls, data: object) -> object:
        if isinstance(data, dict) and str(data.get("frequency")).strip().lower() == "15m":
            return {"poll_interval": "5m", **data}
        return data

    @model_validator(mode="after")
    def _can_tell_its_files(self) -> Self:
        if not (self.report_suite or self.naming.source_pattern or self.naming.regex):
            raise ValueError("Set report_suite, or naming.source_pattern for renamed files.")
        if self.adobe and not self.report_suite:
            raise ValueError("Set report_suite, by which `adobe` finds the feed.")
        if self.frequency == "daily" and self.neighbour_folder == self.path:
            raise ValueError(
                "`history` names this daily feed's own folder. Remove it, and move `start_date`"
                " back to load earlier days."
            )
        return self

    @property
    def history_connection(self) -> str:
        return (self.history and self.history.connection) or self.connection

    @property
    def history_watcher(self) -> Self | None:
        """Gives the settings by which the folder of `history` is surveyed, if there is one.

        Their own `history` points back at the feed's folder, so that each leaves the other's files.
        """
        if self.history is None:
            return None
        feed = HistoryConfig(path=self.path, connection=self.connection)
        changes = {
            "connection": self.history_connection,
            "path": self.history.path,
            "naming": self.history.naming or self.naming,
        }
        daily = {"frequency": "daily", "start_date": None, "history": feed}
        return self.model_copy(update=changes | daily)

    @property
    def neighbour_folder(self) -> str | None:
        """Gives the folder of `history`, if a listing of `path` shows its files too."""
        if self.history is None or self.history_connection != self.connection:
            return None
        is_inside = path_below(self.path, f"{self.history.path}/") is not None
        return self.history.path if is_inside else None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def settling(self) -> timedelta:
        if self.settle_time is None:
            return min(self.poll_interval, _LONGEST_IMPLIED_SETTLING)
        return self.settle_time

    @property
    def patience(self) -> timedelta:
        """Gives how long files may take to come, which has a limit even with `late_after: null`."""
        return self.timeout if self.late_after is None else self.late_after

    @property
    def policy(self) -> Policy:
        return Policy(
            frequency=self.frequency,
            zone=self.zone,
            complete_day=self.complete_day,
            timeout=self.timeout,
            on_timeout=self.on_timeout,
            empty_periods=self.empty_periods,
            date_offset=self.date_offset,
        )

    def new_catalogue(self) -> Catalogue:
        rules = self.naming.rules(self.report_suite, self.frequency)
        return Catalogue(
            rules,
            self.frequency,
            self.path,
            self.naming.lookup_path,
            self.start_date,
            self.neighbour_folder,
        )

    def feed_spec(self, watcher_name: str) -> FeedSpec:
        limit = RejectLimit() if self.max_rejects is None else _reject_limit(self.max_rejects)
        return FeedSpec(
            report_suite=self.report_suite or watcher_name,
            frequency=self.frequency,
            timezone=self.timezone,
            currency=self.currency,
            encoding=self.encoding,
            event_file=self.naming.event_file,
            file_type=self.naming.file_type,
            lookup_files=self.naming.lookup_files,
            max_rejects=limit,
        )
