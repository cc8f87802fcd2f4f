"""The whole config file."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, NewType, TypeVar
from zoneinfo import ZoneInfo

from pydantic import Field, PrivateAttr, field_validator

from watcherd.config.problems import no_such
from watcherd.config.sections.alerts import ChannelConfig, ChannelName
from watcherd.config.sections.apps import AppConfig
from watcherd.config.sections.audit import AuditConfig
from watcherd.config.sections.connections import AdobeConfig, ConnectionConfig, SourceConfig
from watcherd.config.sections.email import EmailConfig
from watcherd.config.sections.http import HttpConfig
from watcherd.config.sections.jobs import JobConfig, TriggerConfig
from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.config.sections.stores import StoreConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.config.values import Duration, LocalPath, Name, Section
from watcherd.errors import UsageError

T = TypeVar("T")


class Config(Section):
    state_dir: LocalPath = Field(
        Path("state"), description="Holds the state database and the runs' logs. A local disk."
    )
    keep_runs: Duration = Field(
        timedelta(days=90), description="How long finished runs and their logs are kept."
    )
    rates: LocalPath | None = Field(
        None,
        description="A CSV file with `date`, `from`, `to` and `rate`, for `report --currency`.",
    )
    carry_rates: int = Field(
        0, ge=0, le=366, description="For how many days a rate stands in for missing later ones."
    )
    http: HttpConfig = Field(default_factory=HttpConfig, description="Health, status and metrics.")
    email: EmailConfig | None = Field(None, description="Without this section no email is sent.")
    alerts: dict[ChannelName, ChannelConfig] = Field(
        {}, description="Slack, PagerDuty and webhooks."
    )
    connections: dict[Name, ConnectionConfig] = Field({}, description="How to reach each place.")
    stores: dict[Name, StoreConfig] = Field({}, description="Where tables live.")
    runtimes: dict[Name, RuntimeConfig] = Field({}, description="`default` is implied.")
    watchers: dict[Name, WatcherConfig] = Field({}, description="One per report suite's folder.")
    templates: dict[Name, dict[str, Any]] = Field(
        {}, description="Any of an app's settings, for the apps that name them in `extends`."
    )
    apps: dict[Name, AppConfig] = Field({}, description="What is built from each watcher's feed.")
    jobs: dict[Name, JobConfig] = Field(
        {}, description="An app with no job runs whole when its watcher fires."
    )

    _path: Path = PrivateAttr(Path("watcherd.yaml"))

    def model_post_init(self, context: Any) -> None:
        self._path = (context or {}).get("path", self._path)

    @property
    def path(self) -> Path:
        return self._path

    @field_validator(
        "alerts",
        "connections",
        "stores",
        "runtimes",
        "watchers",
        "templates",
        "apps",
        "jobs",
        mode="before",
    )
    @classmethod
    def _empty_section(cls, entries: object) -> object:
        return {} if entries is None else entries

    @field_validator("runtimes")
    @classmethod
    def _imply_default(cls, runtimes: dict[str, RuntimeConfig]) -> dict[str, RuntimeConfig]:
        return {"default": RuntimeConfig()} | runtimes

    def watcher(self, name: str) -> WatcherConfig:
        return _named("watcher", name, self.watchers)

    def app(self, name: str) -> AppConfig:
        return _named("app", name, self.apps)

    def source(self, name: str) -> SourceConfig:
        """Returns the connection of that name, which must be one that holds files."""
        known = {key: one for key, one in self.connections.items() if isinstance(one, SourceConfig)}
        return _named("connection to files", name, known)

    def adobe(self, name: str) -> AdobeConfig:
        known = {key: one for key, one in self.connections.items() if isinstance(one, AdobeConfig)}
        return _named("adobe_api connection", name, known)

    def audit_of(self, app: str) -> AuditConfig:
        if audit := self.app(app).audit:
            return audit
        raise UsageError(f"'{app}' has no audit. Give it one: `audit: {{connection: NAME}}`.")

    def audited_app(self, app: str) -> str | None:
        """Names the app whose events this one audits, or None if it audits a user's table."""
        audit = self.apps[app].audit
        return audit.source.app if audit and audit.source else app

    def audited_watcher(self, app: str) -> str | None:
        audited = self.audited_app(app)
        return self.apps[audited].watcher if audited else None

    def audited_suite(self, app: str) -> str:
        audit, watcher = self.apps[app].audit, self.audited_watcher(app) or ""
        named = audit.report_suite if audit else None
        return named or self.watchers[watcher].feed_spec(watcher).report_suite

    def audit_zone(self, app: str) -> ZoneInfo:
        """Gives the time zone of the report suite that an app loads or audits."""
        if watcher := self.audited_watcher(app):
            return self.watchers[watcher].zone
        source = self.audit_of(app).source
        assert source and source.timezone
        return ZoneInfo(source.timezone)

    def auditors_of(self, app: str) -> list[str]:
        """Lists the apps that audit this one's events. It may be among them."""
        return [n for n, one in self.apps.items() if one.audit and self.audited_app(n) == app]

    def job(self, name: str) -> JobConfig:
        return self.jobs.get(name) or _named("job", name, self.jobs_of(name) or self.all_jobs)

    @property
    def all_jobs(self) -> dict[str, JobConfig]:
        return {
            name: job for app in self.apps for name, job in self.jobs_of(app).items()
        } | self.jobs

    def jobs_of(self, app: str) -> dict[str, JobConfig]:
        """Gives an app's jobs. An app with none has an implied one, of its own name."""
        own = {name: job for name, job in self.jobs.items() if job.app == app}
        if own or app not in self.apps:
            return own
        if not self.apps[app].watcher:
            audited = self.audited_app(app)
            triggers = (TriggerConfig(app=audited, process="event"),) if audited else ()
            return {app: JobConfig(app=app, triggers=triggers)}
        return {app: JobConfig(app=app, triggers=(TriggerConfig(watcher=self.apps[app].watcher),))}

    def loading_job(self, app: str) -> str | None:
        """Names the job that loads each of the app's deliveries as it fires, if any does."""
        watcher, jobs = self.apps[app].watcher, self.jobs_of(app).items()
        return next((n for n, job in jobs if job.runs("loader") and job.is_fired_by(watcher)), None)

    def building_processes(self, app: str) -> set[str]:
        """Gives the processes that a loaded day waits for before it counts as built."""
        settings, prompt = self.apps[app], self.prompt_jobs(app) or self.jobs_of(app).values()
        return {
            p
            for p in ("loader", *settings.builders)
            if settings.watcher and any(job.runs(p) for job in prompt)
        }

    def prompt_jobs(self, app: str) -> list[JobConfig]:
        """Lists the app's jobs that wait for neither a cron time nor a person."""
        jobs = self.jobs_of(app).values()
        return [job for job in jobs if any(one.cron is None for one in job.triggers)]

    def prompt_processes(self, app: str) -> set[str]:
        jobs = self.prompt_jobs(app)
        return {name for name in self.apps[app].processes if any(job.runs(name) for job in jobs)}

    def currency_of(self, app: str) -> str | None:
        watcher = self.audited_watcher(app)
        return self.watchers[watcher].currency if watcher else None

    def suite_of(self, app: str) -> str:
        """Names the report suite whose deliveries an app loads."""
        watcher = self.apps[app].watcher
        return self.watchers[watcher].report_suite or watcher

    def in_totals(self, apps: Collection[str]) -> list[str]:
        """Picks those of some apps that a total across them counts, so no hit counts twice.

        Of the apps on one report suite that is the config's first, unless `in_totals` says else.
        """
        own = [n for n, app in self.apps.items() if n in apps and app.watcher]
        own = [name for name in own if self.apps[name].in_totals is not False]
        firsts = {self.suite_of(name).lower(): name for name in reversed(own)}.values()
        return [name for name in own if name in firsts or self.apps[name].in_totals]

    def apps_of(self, watcher: str) -> dict[str, AppConfig]:
        return {name: app for name, app in self.apps.items() if app.watcher == watcher}


# An app's settings exist twice: as the config file has them, and as they were deployed. Code that
# depends on which it has asks for one of these. A plain `Config` may be either.
EditedConfig = NewType("EditedConfig", Config)
DeployedConfig = NewType("DeployedConfig", Config)  # made only by `runs/deployments.py`


def _named(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        raise UsageError(no_such(kind, name, known))
    return known[name]
