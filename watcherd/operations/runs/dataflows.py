"""What each connector has ingested. A batch is a run's connector step that had records."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Select, case, func, select
from sqlalchemy.orm import Session

from watcherd.connections.stores import credentials_for, store_place
from watcherd.contract.connector import XDM, Preview, PreviewRequest
from watcherd.contract.result import EnrichFigures, StepStatus
from watcherd.errors import UsageError
from watcherd.operations.runs.platform import TargetFlow, target_flow
from watcherd.operations.workspace import Workspace
from watcherd.runs.spark.tools import call_tool
from watcherd.state.tables import RunRow, StepRow

_TIME_LIMIT = timedelta(minutes=2)
# A step has no end of its own if its submit died.
_ENDED_AT = func.coalesce(StepRow.ended_at, RunRow.ended_at, StepRow.started_at, RunRow.started_at)


@dataclass(frozen=True, kw_only=True)
class Records:
    """The counts of a dataflow's records, where received = ingested + failed.

    With a profile, the ingested are those in it plus those kept from it.
    """

    records_received: int = 0
    records_ingested: int = 0
    records_failed: int = 0
    records_in_profile: int = 0
    records_kept_from_profile: int = 0


@dataclass(frozen=True)
class Batch(Records):
    run_id: int
    status: Literal["ingested", "failed"]
    started_at: datetime | None
    ended_at: datetime
    errors: dict[str, int] = field(default_factory=dict)  # each with its records, or 1 for a batch


@dataclass(frozen=True)
class Dataflow(Records):
    app: str
    report_suite: str
    batches_ingested: int
    batches_failed: int
    errors: dict[str, int]
    batches: list[Batch]  # newest first
    platform: list[TargetFlow]  # Experience Platform's own account, for each target there


def dataflows(
    workspace: Workspace, since: datetime, until: datetime | None = None, app: str | None = None
) -> list[Dataflow]:
    """Sums up each connector's batches that ended from `since` until before `until`."""
    config, found = workspace.production(), []
    if app and not config.app(app).connector:
        raise UsageError(f"App '{app}' has no `connector` section in production.")
    for name in [app] if app else [n for n, one in config.apps.items() if one.connector]:
        steps = _steps_of(name).where(since <= _ENDED_AT)
        with workspace.state.reading() as session:
            rows = session.execute(steps.where(until > _ENDED_AT) if until else steps)
            batches = [_batch(step, ended_at) for step, ended_at in rows]
            targets = [
                target_flow(session, name, key, target, since, until)
                for key, target in config.apps[name].publish.items()
                if target.dataset
            ]
        found.append(_summed(name, config.audited_suite(name), batches, targets))
    return found


async def preview(workspace: Workspace, app: str, limit: int = 5) -> list[dict[str, Any]]:
    """Reads from the store up to `limit` events of the app's last batch that ingested any."""
    config = await asyncio.to_thread(workspace.production)
    settings = config.app(app)
    run_id = await workspace.state.read(_last_with_events, app)
    if run_id is None:
        return []
    store = store_place(config, settings.store)
    request = PreviewRequest(
        store=store, table=f"{settings.prefix}_{XDM}", run_id=run_id, limit=limit
    )
    credentials = await credentials_for(config, [store.connection])
    reply = await call_tool("batch_preview", request, Preview, credentials, time_limit=_TIME_LIMIT)
    return list(reply.events)


def _steps_of(app: str) -> Select[StepRow, Any]:
    """Selects the app's connector steps that received rows or failed, the newest first.

    A step that waits to be tried again counts as failed, until it succeeds.
    """
    received = StepRow.figures["counts"]["rows_in"].as_integer()
    has_failed = StepRow.error.is_not(None)
    return (
        select(StepRow, _ENDED_AT)
        .join(RunRow)
        .where(RunRow.app == app, ~RunRow.dev, StepRow.name == "connector")
        .where(case((StepRow.status == StepStatus.SUCCEEDED, received > 0), else_=has_failed))
        .order_by(_ENDED_AT.desc(), RunRow.id.desc())
    )


def _last_with_events(session: Session, app: str) -> int | None:
    with_events = _steps_of(app).where(StepRow.figures["counts"]["rows_out"].as_integer() > 0)
    step = session.scalar(with_events.limit(1))
    return step.run_id if step else None


def _batch(step: StepRow, ended_at: datetime) -> Batch:
    if step.status != StepStatus.SUCCEEDED or step.figures is None:
        return Batch(step.run_id, "failed", step.started_at, ended_at, {step.error or "": 1})
    figures = EnrichFigures.model_validate(step.figures)
    counts, profile = figures.counts, figures.profile
    errors = {f"rejected: {reason}": count for reason, count in counts.filtered.items()}
    errors |= {f"could not be calculated: {path}": n for path, n in figures.failed_casts.items()}
    return Batch(
        *(step.run_id, "ingested", step.started_at, ended_at, errors),
        records_received=counts.rows_in,
        records_ingested=counts.rows_out,
        records_failed=figures.rejects,
        records_in_profile=profile.rows_out if profile else 0,
        records_kept_from_profile=sum(profile.filtered.values()) if profile else 0,
    )


def _summed(
    app: str, report_suite: str, batches: Sequence[Batch], targets: list[TargetFlow]
) -> Dataflow:
    errors: Counter[str] = Counter()
    for batch in batches:
        errors.update(batch.errors)
    failed = sum(batch.status == "failed" for batch in batches)
    return Dataflow(
        app=app,
        report_suite=report_suite,
        batches_ingested=len(batches) - failed,
        batches_failed=failed,
        errors=dict(errors.most_common()),
        batches=list(batches),
        platform=targets,
        **{one.name: sum(getattr(b, one.name) for b in batches) for one in fields(Records)},
    )
