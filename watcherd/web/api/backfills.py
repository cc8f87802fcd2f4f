"""Defines the endpoints that plan and queue runs over dates that a user names."""

from dataclasses import dataclass
from datetime import date

from pydantic import Field, field_validator
from sqlalchemy.orm import Session

from watcherd.config.values import Day, OneOrMore, likely_day
from watcherd.contract.spec import Mode
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.period import Period
from watcherd.operations.apps.choosing import naming
from watcherd.operations.runs import backfill
from watcherd.operations.runs.backfill import BackfillPlan
from watcherd.operations.workspace import Workspace
from watcherd.text.wording import counted, listed
from watcherd.web.api.arguments import Arguments
from watcherd.web.api.endpoints import Api, Done, edited
from watcherd.web.api.plans import Shown, key_of

api = Api()
_shown = Shown[list[BackfillPlan]]()


class Order(Arguments):
    name: OneOrMore[str] = Field(min_length=1, description="An app or a job, or several.")
    first: Day | None = Field(None, alias="from")
    last: Day | None = Field(None, alias="to")
    period: str | None = Field(
        None,
        pattern=r"^\d{4}-\d\d-\d\d(T([01]\d|2[0-3])(-(00|15|30|45))?)?$",
        description="In place of the dates: 2026-03-01, 2026-03-01T14 or 2026-03-01T14-15.",
    )
    processes: tuple[str, ...] = Field((), description="By default, all.")
    mode: Mode | None = None
    dev: bool = Field(False, description="The edited app, into its own tables.")
    sample: float | None = Field(None, gt=0, le=1, description="The share of visitors, with dev.")

    @field_validator("period")
    @classmethod
    def _is_on_a_date(cls, key: str | None) -> str | None:
        if key:
            likely_day(Period.from_key(key).day)
        return key

    @property
    def requests(self) -> list[backfill.Request]:
        period = Period.from_key(self.period) if self.period else None
        terms = (self.first, self.last, period, self.processes, self.mode, self.dev, self.sample)
        return [backfill.Request(name, *terms) for name in dict.fromkeys(self.name)]


class Draft(Order):
    dry: bool = Field(False, description="Do not first deploy what needs no approval.")


class Agreement(Order):
    confirm: bool = Field(False, description="Needed for drop_and_replace in production.")
    planned: bool = Field(False, description="Use the plan that was just made of this request.")


@dataclass(frozen=True)
class RunPlan:
    job: str
    dev: bool
    processes: tuple[str, ...]
    days: int
    batches: int
    deliveries: int
    records: int  # as far as manifests say
    undelivered: list[date]
    estimated_seconds: float | None
    replaces_tables: bool  # in production, so it needs `confirm`
    dropped: dict[str, int]  # by table: the dates that it would lose


@api.post("/runs/plan", is_action=False)
async def plan_run(workspace: Workspace, given: Draft) -> list[RunPlan]:
    """What a run would do, for each name. It lists the source, and queues nothing."""
    workspace = await edited(workspace)
    plans = await _plans(workspace, given, dry=given.dry)
    if not given.dry:
        _shown.keep(workspace.config, key_of(given.requests), plans)
    return list(map(_run_plan, plans))


@api.post("/runs")
async def run(workspace: Workspace, given: Agreement) -> Done:
    """Queue a range of dates, both included. The same request resumes one that is unfinished."""
    if given.first and given.last and given.first > given.last:
        raise UsageError(f"The first date, {given.first}, is after the last, {given.last}.")
    workspace = await edited(workspace)
    shown = _shown.take(workspace.config, key_of(given.requests)) if given.planned else None
    plans = shown or await _plans(workspace, given, dry=False)
    if any(map(_replaces_tables, plans)) and not given.confirm:
        dropped = (loss for plan in plans for loss in plan.dropped.items())
        losses = "".join(f" {table} would drop {counted(n, 'date')}." for table, n in dropped)
        raise WatcherdError(f"This replaces whole tables.{losses} Send `confirm` to agree.")
    run_ids = await workspace.state.write(_queue, plans)
    return Done(" ".join(map(_queued_text, plans)), tuple(run_ids))


async def _plans(workspace: Workspace, order: Order, *, dry: bool) -> list[BackfillPlan]:
    plans: list[BackfillPlan] = []
    for request in order.requests:
        with naming(request.name, order.name):
            # The first plan deploys what needs no approval, for every app.
            plans.append(await backfill.plan_runs(workspace, request, dry=dry or bool(plans)))
    return plans


def _queue(session: Session, plans: list[BackfillPlan]) -> list[int]:
    run_ids = (run_id for plan in plans for run_id in backfill.queue_plan(session, plan))
    return list(dict.fromkeys(run_ids))


def _replaces_tables(plan: BackfillPlan) -> bool:
    return plan.order.mode == "drop_and_replace" and not plan.order.dev


def _queued_text(plan: BackfillPlan) -> str:
    text = f"Queued {counted(len(plan.days), 'day')} of {plan.request.name}."
    if plan.undelivered:
        text += f" There is no delivery to load for {listed(plan.undelivered)}."
    return text


def _run_plan(plan: BackfillPlan) -> RunPlan:
    return RunPlan(
        job=plan.order.job,
        dev=plan.order.dev,
        processes=plan.order.processes,
        days=len(plan.days),
        batches=plan.batches,
        deliveries=plan.deliveries,
        records=plan.records,
        undelivered=plan.undelivered,
        estimated_seconds=plan.estimated_seconds,
        replaces_tables=_replaces_tables(plan),
        dropped=plan.dropped,
    )
