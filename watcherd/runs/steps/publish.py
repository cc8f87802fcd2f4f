"""What a run's publish steps, and its rows of tb_loads, are given."""

from collections.abc import Sequence
from datetime import date, datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.contract import publish
from watcherd.contract.spec import PUBLISH, process_of
from watcherd.errors import ConfigError
from watcherd.runs import lifecycle
from watcherd.runs.ending import Ending
from watcherd.runs.queue.claiming import Claim
from watcherd.runs.queue.triggers import after_success
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd.state.queries import IS_LOADABLE, ON_ITS_DAY
from watcherd.state.tables import DayRow, DeliveryRow, LoadRow, RunRow, StepRow


async def prepare_targets(claim: Claim, ending: Ending) -> dict[str, publish.PublishSpec]:
    """By step. A target whose secret cannot be had fails alone."""
    specs, run = {}, claim.run
    again = tuple(map(date.fromisoformat, run.dates)) if run.trigger == "user" else ()
    for step in claim.steps:
        if run.app and process_of(step) == PUBLISH and step not in ending.decided:
            try:
                spec = publish_spec(claim.config, run.app, step.partition(":")[2], again)
                await target_credentials(claim.config, [spec])
            except ConfigError as error:
                ending.decide(step, str(error))
            else:
                specs[step] = spec
    return specs


def short_days(session: Session, watcher: str) -> dict[date, int]:
    """The days that are whole without every period, with the deliveries that each has."""
    counts = (
        select(DayRow.day, func.count())
        .join(DeliveryRow, ON_ITS_DAY)
        .where(DayRow.status == "complete", DayRow.watcher == watcher, IS_LOADABLE)
        .group_by(DayRow.day, DayRow.expected)
        .having(func.count() < DayRow.expected)
    )
    return {day: count for day, count in session.execute(counts)}  # noqa: C416


def unloaded_resends(session: Session, app: str, watcher: str) -> dict[str, str]:
    """Gives by period the fingerprint of each resend that is not loaded, or "" while it arrives."""
    is_arriving = func.json_array_length(DeliveryRow.waiting_for) > 0
    is_unloaded = (LoadRow.status != "loaded") | (LoadRow.fingerprint != DeliveryRow.fingerprint)
    resends = (
        select(DeliveryRow.period, DeliveryRow.fingerprint, is_arriving)
        .join(LoadRow, (LoadRow.app == app) & (LoadRow.period == DeliveryRow.period))
        .where(DeliveryRow.watcher == watcher, IS_LOADABLE, LoadRow.stored.is_not(None))
        .where(is_arriving | is_unloaded)
    )
    return {key: "" if waits else one or "" for key, one, waits in session.execute(resends)}


def follow_publishing(
    session: Session, config: Config, run: RunRow, submitted: Sequence[StepRow], now: datetime
) -> None:
    _follow_audit(run, submitted, now)
    for step in (step for step in submitted if process_of(step.name) == PUBLISH):
        for other, same in _failed_elsewhere(session, run, step):
            if step.status == "succeeded":
                lifecycle.succeed(same)
                same.due_at = None
            elif step.status == "failed" and step.due_at:
                same.due_at = None
            lifecycle.refresh(other, now)
            after_success(session, config, other, now)


def _follow_audit(run: RunRow, submitted: Sequence[StepRow], now: datetime) -> None:
    """Targets did not wait for an audit that came late, so they go again for its tables."""
    if any(step.name == "audit" and step.status == "succeeded" for step in submitted):
        for step in run.steps:
            is_target = process_of(step.name) == PUBLISH
            if is_target and step.status == "succeeded" and step not in submitted:
                lifecycle.requeue(step, now)


def _failed_elsewhere(
    session: Session, run: RunRow, step: StepRow
) -> Sequence[tuple[RunRow, StepRow]]:
    """Not a user's run, which sends its dates whether or not the target lacks them."""
    failed = (
        select(RunRow, StepRow)
        .join(StepRow)
        .where(RunRow.status == "failed", RunRow.app == run.app, RunRow.id != run.id)
        .where(RunRow.trigger != "user", StepRow.name == step.name, StepRow.status == "failed")
    )
    return session.execute(failed).all()
