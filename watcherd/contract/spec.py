"""The spec: everything that one spark-submit needs to know. It holds no secret."""

from datetime import date, timedelta
from typing import Literal

from pydantic import Field

from watcherd.contract.audit import AuditSpec
from watcherd.contract.base import Message
from watcherd.contract.connector import ConnectorSpec
from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.places import Place
from watcherd.contract.privacy import Share
from watcherd.contract.processes import PROCESSES
from watcherd.contract.publish import PublishSpec
from watcherd.feeds.delivery import Delivery
from watcherd.feeds.period import Frequency

# The keys under which a built table's metadata has its app's `currency` and `in_totals`.
CURRENCY, IN_TOTALS = "currency", "in_totals"
MAPPED = "mapped"  # the `currency` there, where the events take theirs from a mapping

Mode = Literal["replace_range", "drop_and_replace"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class RejectLimit(Message):
    """The most rejects that a delivery may have. It is damaged when they exceed both figures."""

    rows: int = 10
    share: float = 0.001


class FeedSpec(Message):
    report_suite: str
    frequency: Frequency
    timezone: str | None  # unknown only to `watcherctl load`
    currency: str | None = None  # of its amounts, if the config says
    encoding: str = "utf-8"
    event_file: str = "hit_data.tsv"  # a glob for the archive members that hold hits
    file_type: Literal["auto", "tsv", "csv"] = "auto"
    lookup_files: tuple[str, ...] | None = None  # the lookups to keep; None keeps all
    max_rejects: RejectLimit = RejectLimit()
    dropped_columns: tuple[str, ...] = ()
    hashed_columns: tuple[str, ...] = ()


class Development(Message):
    production: Place  # the store whose raw rows are read where it has them
    sample: float | None = None  # the share of visitors to keep


class AppSpec(Message):
    name: str
    prefix: str
    store: Place
    feed: FeedSpec
    enrich: dict[str, EnrichSpec]  # by process; one that is turned off is absent
    tables: tuple[str, ...] = ()  # those whose commits tb_loads records
    connector: ConnectorSpec | None = None
    plain_builders: tuple[str, ...] = ()  # those that are on, and have no other setting
    # Whether the store's views across apps have its rows. With None they do, unless they have
    # another app's for the same suite.
    in_totals: bool | None = None
    week_start: Weekday = "sunday"
    keep_versions: timedelta = timedelta(days=7)
    retention: dict[str, int] = Field(default_factory=dict)  # by table: the days to keep
    development: Development | None = None  # `store` is then the development folder

    @property
    def builders(self) -> tuple[str, ...]:
        """Lists the processes that are on and build tables from the loader's."""
        return (*self.enrich, *(["connector"] if self.connector else []), *self.plain_builders)

    @property
    def built_tables(self) -> dict[str, str]:
        """Maps each table that a builder writes to the name of that process."""
        others = {process: PROCESSES[process].tables for process in self.plain_builders}
        if self.connector and self.enrich:
            others["connector"] = self.connector.tables
        return {one.table: process for process, one in self.enrich.items()} | {
            self.table(name): process for process, names in others.items() for name in names
        }

    def compression_of(self, table: str) -> str:
        return next((one.compression for one in self.enrich.values() if one.table == table), "zstd")

    def settings_of(self, process: str) -> EnrichSpec | ConnectorSpec | None:
        return self.connector if process == "connector" else self.enrich.get(process)

    def table(self, name: str) -> str:
        return f"{self.prefix}_{name}"


class InventoryRequest(Message):
    app: AppSpec
    known_months: dict[str, str] = Field(default_factory=dict)  # the digests that the asker has


class PlatformRequest(Message):
    app: AppSpec
    run_id: int
    publish: PublishSpec


class Spec(Message):
    run_id: int
    app: AppSpec
    steps: tuple[str, ...]  # processes, in running order
    result: Place  # the file to write the result to
    submit: str | None = None  # commits go on only while the tables' owner names this token
    known_months: dict[str, str] = Field(default_factory=dict)  # of the result's inventory

    source_connection: str | None = None  # opens the URIs of the deliveries' files
    deliveries: tuple[Delivery, ...] = ()
    accepted: frozenset[str] = frozenset()  # periods whose resends load, whatever they lose
    keeps_late_hits: frozenset[str] = frozenset()  # of those, the ones that keep them
    # By period: the records of an earlier version of the delivery, whether or not it loaded.
    earlier_records: dict[str, int] = Field(default_factory=dict)
    spare: frozenset[str] = frozenset()  # periods whose date comes from other deliveries
    empty_periods: frozenset[str] = frozenset()  # that Adobe has shown to have no hits
    whole_days: bool = False  # hold back a day that a damaged delivery would leave short

    publish: dict[str, PublishSpec] = Field(default_factory=dict)  # by step
    # Days that are whole without some period, with the number of deliveries that each has.
    short_days: dict[date, int] = Field(default_factory=dict)
    # By period: the fingerprint of a resend that the store lacks, or "" while it is arriving.
    resends: dict[str, str] = Field(default_factory=dict)

    share: Share | None = None  # for the steps that erase, scrub and purge

    audit: AuditSpec | None = None
    audited_app: AppSpec | None = None  # if the audit reads another app's events

    # Rebuilt from the store even if nothing changed, beside all that is stale.
    dates: tuple[date, ...] = ()
    every_stored_date: bool = False  # and those that a table has gained since it was queued
    is_upgrade: bool = False  # it builds only those of `dates` that are under older rules
    uncounted_dates: tuple[date, ...] = ()  # and these, whose figures an earlier try may have lost
    mode: Mode = "replace_range"  # `drop_and_replace` leaves enrich tables with only `dates`

    @property
    def has_expressions(self) -> bool:
        """Says whether any step has expressions of the user's, which need Spark SQL."""
        return any(one and one.has_expressions for one in map(self.app.settings_of, self.steps))
