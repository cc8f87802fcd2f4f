"""Says what Experience Platform has made of an app's events, for Dataflows and for readiness."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.sections.publish import TargetConfig
from watcherd.contract.platform import (
    GONE,
    UNSETTLED,
    BatchError,
    BatchStatus,
    PlatformBatch,
    PlatformFigures,
)
from watcherd.contract.processes import PUBLISH
from watcherd.notify.notices.platform_notices import LEFT_IN_PROFILE
from watcherd.state.tables import PlatformBatchRow, RunRow, StepRow
from watcherd.text.wording import counted


@dataclass(frozen=True)
class DatasetFlow:
    """One dataset's batches. The events are those of the batches that it still holds."""

    dataset: str
    is_profile: bool
    events_sent: int  # by our count
    events_too_large: int  # and so not sent
    events_ingested: int  # by Platform's
    events_rejected: int
    batches_ingested: int
    batches_pending: int
    batches_failed: int
    batches_withdrawn: int
    errors: list[BatchError]  # the most records first
    left_in_profile: str | None  # what the withdrawn batches have left, and what to do
    batches: list[PlatformBatch]  # newest first


@dataclass(frozen=True)
class TargetFlow:
    target: str
    looked_at: datetime | None  # when Platform's answers were last compared with the tables
    lacks: dict[date, str]  # why it lacked some of each date then, newest first
    datasets: list[DatasetFlow]


def target_flow(
    session: Session,
    app: str,
    name: str,
    target: TargetConfig,
    since: datetime,
    until: datetime | None,
) -> TargetFlow:
    """Sums up the batches that last changed from `since` until before `until`."""
    row = PlatformBatchRow
    query = select(row.batch).where(row.app == app, row.updated_at >= since)
    query = query.where(row.updated_at < until) if until else query
    batches = [PlatformBatch.model_validate(one) for one in session.scalars(query)]
    batches.sort(key=lambda one: one.created_at, reverse=True)
    look = newest_look(session, app, name)
    return TargetFlow(
        target=name,
        looked_at=look.looked_at if look else None,
        lacks=dict(sorted(look.lacks.items(), reverse=True)) if look else {},
        datasets=[
            _summed(one, one != target.dataset, [b for b in batches if b.dataset == one])
            for one in (target.dataset, target.profile_dataset)
            if one
        ],
    )


def newest_look(
    session: Session, app: str, name: str, first_run: int = 0
) -> PlatformFigures | None:
    """Finds what a target's step last said of its dates, in the runs from `first_run` on."""
    looked_at = StepRow.figures["looked_at"].as_string()
    steps = select(StepRow.figures).join(RunRow).where(RunRow.lane == app, RunRow.id >= first_run)
    steps = steps.where(StepRow.name == f"{PUBLISH}:{name}", looked_at.is_not(None))
    figures = session.scalar(steps.order_by(looked_at.desc()).limit(1))
    return PlatformFigures.model_validate(figures) if figures else None


def covers(look: PlatformFigures, target: TargetConfig, prefix: str, day: date) -> bool:
    """Says whether a look still speaks for a date: a deploy may have changed dataset or `since`."""
    return all(
        one in look.datasets or day >= look.since.get(one.id, date.max)
        for one in target.platform(prefix).datasets
    )


def left_out(session: Session, app: str, day: date, look: PlatformFigures) -> Iterator[str]:
    """Yields a sentence for each kind of event that a date counts as published without."""
    rows = session.scalars(select(PlatformBatchRow.batch).filter_by(app=app, day=day))
    batches = [one for one in map(PlatformBatch.model_validate, rows) if one.status not in GONE]
    for dataset, since in look.since.items():
        own = [one for one in batches if one.dataset == dataset]
        if rejected := sum(one.rejected or 0 for one in own):
            yield f"Platform rejected {counted(rejected, 'event')} in dataset {dataset}."
        if too_large := sum(one.too_large for one in own):
            yield f"Too large for dataset {dataset}: {counted(too_large, 'event')}."
        if not own and day < since:
            yield f"Dataset {dataset} gets no date before {since}."


def _summed(dataset: str, is_profile: bool, batches: Sequence[PlatformBatch]) -> DatasetFlow:
    held = [one for one in batches if one.status in (BatchStatus.INGESTED, BatchStatus.LEFT_OUT)]
    statuses, errors = Counter(one.status for one in batches), Counter[tuple[str, str]]()
    for batch in batches:
        if batch.status in (BatchStatus.INGESTED, BatchStatus.FAILED):
            for error in batch.errors:
                errors[error.code, error.description] += error.records or 0
    return DatasetFlow(
        dataset=dataset,
        is_profile=is_profile,
        events_sent=sum(one.sent for one in held),
        events_too_large=sum(one.too_large for one in held),
        events_ingested=sum(one.ingested or 0 for one in held),
        events_rejected=sum(one.rejected or 0 for one in held),
        batches_ingested=statuses[BatchStatus.INGESTED],
        batches_pending=sum(statuses[status] for status in UNSETTLED),
        batches_failed=statuses[BatchStatus.FAILED],
        batches_withdrawn=statuses[BatchStatus.WITHDRAWN],
        errors=[
            BatchError(code=code, description=text, records=count or None)
            for (code, text), count in errors.most_common()
        ],
        left_in_profile=LEFT_IN_PROFILE if any(b.is_left_in_profile for b in batches) else None,
        batches=list(batches),
    )
