"""The `apps` section: the processes that turn a watcher's deliveries into tables."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, model_validator
from pydantic_core import to_json

from watcherd.config.sections.audit import AuditConfig
from watcherd.config.sections.classifications import ChannelNames, Classifications
from watcherd.config.sections.connector import ConnectorConfig, Switched
from watcherd.config.sections.enrich import EnrichConfig
from watcherd.config.sections.privacy import PrivacyConfig, Retention, days_by_table
from watcherd.config.sections.publish import TargetConfig
from watcherd.config.sections.segments import Metrics, Segments
from watcherd.config.values import AnyCase, Duration, Identifier, OneOrMore, Section
from watcherd.contract.processes import CLASSIFY, PROCESSES, PUBLISH, UNDATED_TABLES
from watcherd.contract.publish import LOADS, PartitionScheme
from watcherd.contract.spec import Weekday


class AppConfig(Section):
    # These change no stored day, so they need no deploy: every version of the app takes them from
    # the config file as it is now, and an edit never shows as undeployed.
    UNVERSIONED: ClassVar = frozenset(
        {
            "extends",
            "without",
            "description",
            "tags",
            "deploy",
            "runtime",
            "batch_days",
            "classifications",
            "marketing_channels",
            "merchandising_evars",
            "segments",
            "metrics",
            "metric_types",
            "in_totals",
        }
    )

    # The models see an app only after its templates are merged into it, in `file/templates.py`.
    extends: OneOrMore[str] = Field(
        (), description="The templates that it inherits from. A later one wins."
    )
    without: OneOrMore[str] = Field(
        (), description="Inherited settings to leave out, such as `event.mapping.cust_field2`."
    )
    description: str = Field("", description="Free text.")
    tags: OneOrMore[str] = Field((), description="Words to search by.")
    watcher: str = Field("", description="Whose deliveries it loads. None, if it only audits.")
    store: str = Field(description="The store that holds its tables.")
    prefix: Identifier = Field("aa", description="Starts each table's name: `aa_tb_event`.")
    runtime: str = Field("default", description="The runtime that it runs on.")
    deploy: AnyCase[Literal["manual", "auto"]] = Field(
        "manual", description="With `auto`, safe edits deploy when the config is read."
    )
    week_start: AnyCase[Weekday] = Field("sunday", description="The first day of a week.")
    batch_days: int = Field(7, ge=1, description="The most days that one run takes on.")
    keep_versions: Duration = Field(
        timedelta(days=7), description="How long replaced table files stay for running readers."
    )
    privacy: PrivacyConfig = Field(
        default_factory=PrivacyConfig, description="Columns to drop or hash before `tb_raw`."
    )
    retention: Retention = Field({}, description="By table: how long its dates stay, like `90d`.")
    event: EnrichConfig = Field(default_factory=EnrichConfig, description="`tb_event`.")
    product: EnrichConfig = Field(default_factory=EnrichConfig, description="`tb_product`.")
    session: EnrichConfig = Field(default_factory=EnrichConfig, description="`tb_session`.")
    visitor: EnrichConfig = Field(default_factory=EnrichConfig, description="`tb_visitor`.")
    classifications: Classifications = Field(
        {}, description="By dimension: where its rows of `tb_classification` come from."
    )
    marketing_channels: ChannelNames = Field({}, description="Names by id: `tb_channel`.")
    merchandising_evars: tuple[Annotated[int, Field(ge=1, le=250)], ...] = Field(
        (), description="The numbers of the eVars that belong to a product, and not to the hit."
    )
    segments: Segments = Field({}, description="By name: the hits that a report may be kept to.")
    metrics: Metrics = Field({}, description="By name: calculated metrics, for reports.")
    metric_types: dict[str, AnyCase[Literal["counter", "numeric", "currency"]]] = Field(
        {}, description="By custom event or mapped number: its type. `currency` is converted."
    )
    in_totals: bool | None = Field(
        None,
        description="Whether views and reports across apps count it. "
        "By default, only the first app of each report suite.",
    )
    audit: AuditConfig | None = Field(None, description="Compares with Adobe's own reports.")
    connector: Annotated[ConnectorConfig | None, Switched] = Field(
        None, validate_default=False, description="Hits as XDM events: `tb_xdm`, `tb_profile`."
    )
    publish: dict[Identifier, TargetConfig] = Field({}, description="Where tables also go.")
    partition_scheme: AnyCase[PartitionScheme] = Field(
        "daily", description="The folders of published files, unless a target says otherwise."
    )

    _definition: str = PrivateAttr("{}")

    @model_validator(mode="wrap")
    @classmethod
    def _keep_definition(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        app = validate(data)
        if isinstance(data, dict):
            versioned = {key: value for key, value in data.items() if key not in cls.UNVERSIONED}
            if app.connector:
                versioned["connector"] = app.connector.self_contained(data["connector"])
            app._definition = to_json(versioned).decode()
        return app

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        has_source = bool(self.audit and self.audit.source)
        if not (self.watcher or has_source):
            raise ValueError("'watcher' is missing. Name the one whose deliveries it loads.")
        of_a_feed = {"watcher", *(name for name, one in PROCESSES.items() if one.is_builder)}
        if has_source and self.model_fields_set & of_a_feed:
            raise ValueError("an app with audit.source only audits: it has no watcher or tables.")
        if self.audit and not self.event.enabled:
            raise ValueError("the audit reads the events, so `event` must be on.")
        if self.connector and not self.enrich:
            raise ValueError("the connector reads the events, so it needs a watcher and `event`.")
        if (self.classifications or self.marketing_channels) and not self.enrich:
            raise ValueError("classifications and channel names need a watcher and `event`.")
        dated = [table for table in self.table_names if table not in self.undated_tables]
        days_by_table(self.retention, dated, self.prefix)
        return self

    @property
    def definition(self) -> str:
        """Gives the app as it was written, in JSON. This is what a deploy records."""
        return self._definition

    def is_same_as(self, other: "AppConfig") -> bool:
        return self is other or self.model_dump() == other.model_dump()

    @property
    def enrich(self) -> dict[str, EnrichConfig]:
        """Gives the settings of each enrich process that is on."""
        sections = {name: getattr(self, name) for name in self.builders}
        return {name: one for name, one in sections.items() if isinstance(one, EnrichConfig)}

    @property
    def builders(self) -> tuple[str, ...]:
        """Lists the processes that are on and build tables. They all need the events."""
        if not (self.watcher and self.event.enabled):
            return ()
        return tuple(n for n, process in PROCESSES.items() if process.is_builder and self._is_on(n))

    @property
    def plain_builders(self) -> tuple[str, ...]:
        """Lists the builders whose only setting is on or off."""
        return tuple(name for name in self.builders if getattr(self, name) is True)

    @property
    def processes(self) -> tuple[str, ...]:
        """Lists, in running order, the steps that the app's jobs can run."""
        return (
            *(["loader"] if self.watcher else []),
            *self.builders,
            *self._other_processes,
            *(f"{PUBLISH}:{name}" for name in self.publish),
        )

    @property
    def table_names(self) -> tuple[str, ...]:
        """Lists the app's tables.

        tb_loads is last, so that no target hears of rows that it lacks.
        """
        return (*(table for _, table in self.tables()), f"{self.prefix}_{LOADS}")

    def tables(self) -> list[tuple[str, str]]:
        """Lists the tables that its processes write, as pairs of a process and a table."""
        writers = (*(["loader"] if self.watcher else []), *self._other_processes, *self.builders)
        dated = [(process, table) for process in writers for table in self._tables_of(process)]
        return [*dated, *((CLASSIFY, table) for table in self.undated_tables)]

    @property
    def undated_tables(self) -> list[str]:
        """Lists the tables of its classifications and of its channels' names, if it has those."""
        asked = (table for setting, table in UNDATED_TABLES.items() if getattr(self, setting))
        return [f"{self.prefix}_{table}" for table in asked if self.builders]

    @property
    def _other_processes(self) -> list[str]:
        """Lists the enabled processes that read a table but are no builders, such as the audit."""
        readers = (name for name, one in PROCESSES.items() if one.reads and not one.is_builder)
        return list(filter(self._is_on, readers))

    def _is_on(self, process: str) -> bool:
        """Says whether `process` is on, by the switch or section that has its name."""
        setting = getattr(self, process)
        return setting.enabled if isinstance(setting, EnrichConfig) else bool(setting)

    def _tables_of(self, process: str) -> Sequence[str]:
        if fixed := PROCESSES[process].tables:
            return [f"{self.prefix}_{name}" for name in fixed]
        section = getattr(self, process)
        if isinstance(section, EnrichConfig):
            return [section.table_name(process, self.prefix)]
        return [] if section is True else list(section.table_names(self.prefix))
