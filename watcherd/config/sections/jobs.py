"""The `jobs` section: which processes run, where, over which dates, and when."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from watcherd.config.values import AnyCase, Day, LocalPath, OneOrMore, Section, ZoneName
from watcherd.contract.processes import process_of
from watcherd.contract.spec import Mode

MAX_DAYS = 20 * 366
_CRON_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def _crontab_time(text: str) -> str:
    expression = _CRON_NICKNAMES.get(text.strip().lower(), text)
    try:
        if len(expression.split()) != 5:
            raise CronSimError("Wrong number of fields")
        next(CronSim(expression, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(
            f"'{text}' is not a crontab time ({str(error).lower() or 'it never comes'})."
            " Write minute, hour, day, month and weekday, like '0 6 * * mon'."
        ) from None
    return expression


class TriggerConfig(Section):
    watcher: str | None = Field(None, description="When this watcher fires.")
    cron: Annotated[str, AfterValidator(_crontab_time)] | None = Field(
        None, description="At this crontab time. Weekday 0 is Sunday."
    )
    timezone: ZoneName | None = Field(None, description="The zone of `cron`.")
    app: str | None = Field(None, description="When this app has built its tables.")
    job: str | None = Field(None, description="When this job succeeds.")
    process: AnyCase[str] | None = Field(
        None, description="With `app` or `job`: as soon as just this process succeeds."
    )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.watcher, self.cron, self.app, self.job)) != 1:
            raise ValueError("a trigger has exactly one of watcher, cron, app and job.")
        if (self.cron is None) != (self.timezone is None):
            raise ValueError("cron and timezone go together.")
        if self.process and not (self.app or self.job):
            raise ValueError("say whose process it is, with app or job.")
        return self

    @property
    def success(self) -> str | None:
        """Names the success that the trigger waits for, as `success_key` spells it."""
        if self.app:
            return success_key("app", self.app, self.process)
        return success_key("job", self.job, self.process) if self.job else None


def success_key(kind: Literal["app", "job"], name: str, process: str | None = None) -> str:
    return f"{kind} {name}" + (f" {process}" if process else "")


class DatesConfig(Section):
    last_days: int | None = Field(
        None, ge=1, le=MAX_DAYS, description="That many days, ending yesterday."
    )
    first: Day | None = Field(None, alias="from", description="The first of a fixed range.")
    last: Day | None = Field(None, alias="to", description="Its last date, which is included.")

    @model_validator(mode="after")
    def _is_one_range(self) -> Self:
        if self.last_days and not (self.first or self.last):
            return self
        if self.last_days or not (self.first and self.last):
            raise ValueError("give either last_days, or both from and to.")
        if not 0 <= (self.last - self.first).days <= MAX_DAYS:
            raise ValueError("from must not be after to, nor over 20 years before it.")
        return self

    def span(self, today: date) -> tuple[date, date]:
        if self.first and self.last:
            return self.first, self.last
        return today - timedelta(days=self.last_days or 1), today - timedelta(days=1)


class ScriptConfig(Section):
    path: LocalPath = Field(description="A Python file for spark-submit.")
    arguments: OneOrMore[str] = Field((), description="These come first, and then the dates.")

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


class JobConfig(Section):
    description: str = Field("", description="Free text.")
    tags: OneOrMore[str] = Field((), description="Words to filter runs by.")
    app: str | None = Field(None, description="The app whose processes it runs.")
    processes: OneOrMore[AnyCase[str]] = Field((), description="By default, all of the app's.")
    script: ScriptConfig | None = Field(None, description="Your own Spark script, and no app.")
    runtime: str | None = Field(None, description="By default the app's, or `default`.")
    mode: AnyCase[Mode] = Field(
        "replace_range", description="`drop_and_replace` keeps only the dates that are run."
    )
    dates: Annotated[
        DatesConfig | None, BeforeValidator(lambda value: None if value == "trigger" else value)
    ] = Field(None, description="By default the trigger's. A cron time's is the day before.")
    triggers: Annotated[
        tuple[TriggerConfig, ...], BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)
    ] = Field((), description="With none, it runs only when it is asked to.")

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.app is None) == (self.script is None):
            raise ValueError("a job has either an app or a script.")
        if self.script and (self.processes or self.mode != "replace_range"):
            raise ValueError("a script has no processes or mode.")
        if self.mode == "drop_and_replace" and self.triggers:
            raise ValueError("drop_and_replace asks before it drops, so it cannot have triggers.")
        return self

    def runs(self, process: str) -> bool:
        is_named = not {process, process_of(process)}.isdisjoint(self.processes)
        return self.app is not None and (not self.processes or is_named)

    def is_fired_by(self, watcher: str) -> bool:
        return any(trigger.watcher == watcher for trigger in self.triggers)
