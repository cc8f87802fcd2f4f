"""Listing, retrying and cancelling runs."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Text, cast, or_, select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import Config
from watcherd.contract.processes import traits_of
from watcherd.contract.result import FIGURES, EnrichFigures, LoaderFigures, StepStatus
from watcherd.errors import WatcherdError
from watcherd.operations.workspace import Workspace
from watcherd.runs import lifecycle
from watcherd.runs.spark.log_file import log_path, note
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import RunRow, StepRow

_LONGEST_WAIT = timedelta(minutes=10)  # Platform's batches are looked at more often


@dataclass(frozen=True)
class StepInfo:
    name: str
    status: str
    progress: float
    seconds: float | None
    rows: int | None
    error: str | None
    figures: dict[str, Any] | None


@dataclass(frozen=True)
class RunInfo:
    id: int
    app: str | None
    job: str
    lane: str
    dev: bool
    version: int | None
    status: str
    trigger: str
    days: list[date]
    periods: list[str]
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    seconds: float | None  # of work, without the waits between its tries
    due_at: datetime | None
    error: str | None
    steps: list[StepInfo]
    found_nothing: bool  # it succeeded, but had no delivery to load and no row to build


def is_under_way(run: RunInfo) -> bool:
    """Says whether a command that follows a run should go on waiting for it."""
    return run.status in lifecycle.ACTIVE and not _awaits_adobe(run)


def _awaits_adobe(run: RunInfo) -> bool:
    """Says whether a run is waiting only for Adobe.

    That is so when its audit came too early, or is all that a failed run has left, and when
    one of Platform's limits keeps it from sending.
    """
    queued = [step for step in run.steps if step.status == StepStatus.QUEUED]
    if run.status != RunStatus.QUEUED or any(step.error for step in queued):
        return False
    if run.due_at and run.due_at > utc_now() + _LONGEST_WAIT:
        return all(traits_of(step.name).is_external for step in queued)
    is_later = run.due_at is not None and run.due_at > utc_now()
    return any(step.name == "audit" for step in queued) and (
        is_later or (bool(run.error) and len(queued) == 1)
    )


def list_runs(
    workspace: Workspace,
    *,
    ids: Collection[int] = (),
    app: str | None = None,
    job: str | None = None,
    tag: str | None = None,
    status: str | None = None,
    day: date | None = None,
    before: int | None = None,
    limit: int | None = None,
) -> list[RunInfo]:
    """Lists runs, the newest first. A run has the tags of its job and of its app."""
    config, given = workspace.config, {"app": app, "job": job, "status": status}
    query = select(RunRow).filter_by(**{key: value for key, value in given.items() if value})
    if ids:
        query = query.where(RunRow.id.in_(ids))
    if day:
        lists = (cast(column, Text) for column in (RunRow.periods, RunRow.dates))
        query = query.where(or_(*(text.contains(f'"{day}') for text in lists)))
    if before:
        query = query.where(RunRow.id < before)
    if tag:
        jobs = [name for name, one in config.jobs.items() if tag in one.tags]
        apps = [name for name, one in config.apps.items() if tag in one.tags]
        query = query.where(RunRow.job.in_(jobs) | RunRow.app.in_(apps))
    with workspace.state.reading() as session:
        newest = session.scalars(query.order_by(RunRow.id.desc()).limit(limit))
        return [_run_info(run) for run in newest]


def get_run(workspace: Workspace, run_id: int) -> RunInfo:
    with workspace.state.reading() as session:
        return _run_info(_existing(session, run_id))


def read_log(workspace: Workspace, run_id: int, offset: int = 0) -> tuple[str, int]:
    """Reads up to a megabyte of whole lines, and returns them with the offset to go on from."""
    try:
        with log_path(workspace.state.run_folder(run_id)).open("rb") as log:
            is_cut = offset > log.seek(0, os.SEEK_END)  # a long log loses its first half
            log.seek(0 if is_cut else offset)
            return b"".join(log.readlines(2**20)).decode(errors="backslashreplace"), log.tell()
    except FileNotFoundError:
        return "", offset


def retry(workspace: Workspace, run_id: int) -> None:
    with workspace.state.writing() as session:
        run = _existing(session, run_id)
        if run.status in (RunStatus.RUNNING, RunStatus.SUCCEEDED):
            state = "is running" if run.status == RunStatus.RUNNING else "succeeded"
            raise WatcherdError(f"Run {run_id} {state}, so there is nothing to retry.")
        run.runtime = _runtime_now(workspace.config, run)
        lifecycle.retry(run, utc_now())


def _runtime_now(config: Config, run: RunRow) -> str:
    """Returns the runtime that the config now gives a run, for its retry.

    Another runtime may be the cure, and the run's own may be gone.
    """
    job, app = config.jobs.get(run.job), config.apps.get(run.app or "")
    if job and job.runtime:
        return job.runtime
    return app.runtime if app else "default" if job else run.runtime


def cancel(workspace: Workspace, run_id: int) -> None:
    """Cancels a run. A running one is ended by whoever runs the queue, within a second or two."""
    with workspace.state.writing() as session:
        run = _existing(session, run_id)
        if run.status == RunStatus.RUNNING:
            run.cancel_requested = True
        elif run.due_at:
            _cancel_waiting(session, workspace, run)
        elif run.status != RunStatus.CANCELLED:
            raise WatcherdError(f"Run {run_id} has already {run.status}.")


def _cancel_waiting(session: Session, workspace: Workspace, run: RunRow) -> None:
    # Imported here so that listing runs starts fast.
    from watcherd.notify.bulletin import bulletin
    from watcherd.runs.deployments import production
    from watcherd.runs.loads import give_back
    from watcherd.runs.reconcile.rebuilding import after_batch
    from watcherd.runs.reconcile.repairs import after_cancel
    from watcherd.runs.steps.audit.reporting import tell_audits
    from watcherd.runs.steps.built_days import report_built_days

    config, now = production(session, workspace.config), utc_now()
    lifecycle.cancel(run, now)
    give_back(session, run)
    with suppress(OSError):
        note(workspace.state.run_folder(run.id), f"run {run.id} was cancelled while it waited.")
    # A backlog's emails wait for its last batch, which this may have been.
    if run.app and run.app in config.apps and not run.dev:
        with bulletin(session, config, now) as news:
            tell_audits(session, news, run.app, config.apps[run.app].audit, now)
            report_built_days(session, config, news, run.app)
            after_batch(session, config, news, run, now)
            after_cancel(session, config, news, run.app)


def _existing(session: Session, run_id: int) -> RunRow:
    run = session.get(RunRow, run_id) if 0 < run_id < 2**63 else None
    if run is None:
        raise WatcherdError(f"There is no run {run_id}. See: watcherctl runs")
    return run


def _run_info(run: RunRow) -> RunInfo:
    return RunInfo(
        id=run.id,
        app=run.app,
        job=run.job,
        lane=run.lane,
        dev=run.dev,
        version=run.version,
        status=run.status,
        trigger=run.trigger,
        days=lifecycle.days_of(run),
        periods=run.periods,
        created_at=run.created_at,
        started_at=run.started_at,
        ended_at=run.ended_at,
        seconds=run.seconds,
        due_at=run.due_at,
        error=run.error,
        steps=[_step_info(step) for step in run.steps],
        found_nothing=_found_nothing(run),
    )


def _found_nothing(run: RunRow) -> bool:
    """Says whether a run over dates succeeded without reading or writing any row.

    The ledger alone cannot say: the store may hold late hits, or rows whose files have long gone.
    """
    if (
        run.status != RunStatus.SUCCEEDED
        or run.periods
        or not run.dates
        or run.mode != "replace_range"
    ):
        return False
    figures = [FIGURES.validate_python(step.figures) for step in run.steps if step.figures]
    builds = [one for one in figures if isinstance(one, EnrichFigures | LoaderFigures)]
    has_read = any(isinstance(one, EnrichFigures) and one.counts.rows_in for one in builds)
    return bool(builds) and not has_read and not any(one.rows_written for one in builds)


def _step_info(step: StepRow) -> StepInfo:
    return StepInfo(
        name=step.name,
        status=step.status,
        progress=step.progress,
        seconds=lifecycle.seconds_of(step),
        rows=FIGURES.validate_python(step.figures).rows_written if step.figures else None,
        error=step.error,
        figures=step.figures,
    )
