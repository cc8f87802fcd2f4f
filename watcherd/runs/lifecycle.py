"""A run's status follows from its steps. Every change to either is made here."""

from collections.abc import Collection
from datetime import date, datetime, timedelta
from typing import Literal

from watcherd.clock import back_off
from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.contract.processes import PROCESSES, PUBLISH, process_of, upstream_of
from watcherd.contract.result import StepStatus
from watcherd.feeds.period import Period
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import RunRow, StepRow

Trigger = Literal[
    "watcher",
    "history",
    "cron",
    "success",
    "user",
    "deploy",
    "upkeep",
    "audit",
    "privacy",
    "repair",
    "upgrade",
    "classify",
]

DONE = (StepStatus.SUCCEEDED, StepStatus.PARTIAL)
FAILED = (StepStatus.FAILED, StepStatus.PARTIAL)
ACTIVE = (RunStatus.QUEUED, RunStatus.RUNNING)
ACTIVE_STEP = (StepStatus.QUEUED, StepStatus.RUNNING)
LONGEST_RETRY = timedelta(hours=1)


def new_run(processes: Collection[str], now: datetime) -> RunRow:
    order = list(PROCESSES)
    names = sorted(dict.fromkeys(processes), key=lambda name: order.index(process_of(name)))
    steps = [
        StepRow(name=name, position=position, status=StepStatus.QUEUED, due_at=now, failures=0)
        for position, name in enumerate(names)
    ]
    run = RunRow(periods=[], announced=[], dates=[], created_at=now, steps=steps)
    refresh(run, now)
    return run


def days_of(run: RunRow) -> list[date]:
    return sorted({Period.from_key(key).day for key in (*run.periods, *run.dates)})


def seconds_of(step: StepRow) -> float | None:
    started, ended = step.started_at, step.ended_at
    return (ended - started).total_seconds() if started and ended else None


def is_done(run: RunRow) -> bool:
    return all(step.status in DONE for step in run.steps)


def ready_steps(run: RunRow, now: datetime, *, early: bool = False) -> list[StepRow]:
    """Lists the steps that can share the next submit.

    With `early`, back-offs are ignored, and so is a target's wait for its batches.
    """
    ready: list[StepRow] = []
    for step in run.steps:
        may_hurry = step.failures > 0 or process_of(step.name) == PUBLISH
        is_due = step.due_at is not None and (step.due_at <= now or (early and may_hurry))
        if is_due and all(other in ready for other in _waits_for(run, step)):
            ready.append(step)
    return ready


def start(run: RunRow, steps: list[StepRow], token: str, now: datetime) -> None:
    for step in steps:
        step.status, step.due_at, step.progress = StepStatus.RUNNING, None, 0.0
        step.started_at = step.ended_at = None
    run.submit_token = token
    run.started_at = run.started_at or now
    refresh(run, now)


def succeed(step: StepRow, set_aside: str | None = None) -> None:
    step.status = StepStatus.PARTIAL if set_aside else StepStatus.SUCCEEDED
    step.error, step.progress, step.failures = set_aside, 1.0, 0


def fail(
    step: StepRow, error: str, retry: RuntimeConfig | None, now: datetime, *, patient: bool
) -> None:
    """Records a step's failure and, given a runtime to `retry` on, when it is tried again.

    A retryable fault is retried for as long as it lasts. If `patient`, the step stays queued
    through the runtime's first retries, so that nobody is told yet.
    """
    step.error = error
    step.failures += 1
    step.status = (
        StepStatus.QUEUED
        if retry and patient and step.failures <= retry.retries
        else StepStatus.FAILED
    )
    step.due_at = now + back_off(step.failures, retry.retry_delay, LONGEST_RETRY) if retry else None


def requeue(step: StepRow, now: datetime) -> None:
    step.status, step.due_at, step.progress = StepStatus.QUEUED, now, 0.0


def retry(run: RunRow, now: datetime) -> None:
    """Queues again the steps that did not succeed, and all that read their tables."""
    again = {step.name for step in run.steps if step.status != StepStatus.SUCCEEDED}
    for step in run.steps:
        if again & {step.name, *upstream_of(step.name)}:
            requeue(step, now)
            step.failures, step.error = 0, None
    run.cancel_requested = False
    refresh(run, now)


def cancel(run: RunRow, now: datetime) -> None:
    for step in run.steps:
        if step.status not in DONE:
            step.status, step.due_at = StepStatus.CANCELLED, None
    refresh(run, now)


def refresh(run: RunRow, now: datetime) -> None:
    unblocked = [step for step in run.steps if not _waits_for(run, step)]
    statuses = {RunStatus.FAILED if s.status in FAILED else RunStatus(s.status) for s in unblocked}
    by_rank = (
        RunStatus.RUNNING,
        RunStatus.QUEUED,
        RunStatus.CANCELLED,
        RunStatus.FAILED,
        RunStatus.SUCCEEDED,
    )
    run.status = next(status for status in by_rank if status in statuses)
    due = [step.due_at for step in unblocked if step.due_at]
    run.due_at = min(due) if due and run.status != RunStatus.RUNNING else None
    run.error = "\n".join(step.error for step in run.steps if step.error) or None
    run.ended_at = None if run.status in ACTIVE else now


def _waits_for(run: RunRow, step: StepRow) -> list[StepRow]:
    upstream = set(upstream_of(step.name))
    return [other for other in run.steps if other.name in upstream and other.status not in DONE]
