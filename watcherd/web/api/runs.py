"""Defines the endpoints for runs."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from watcherd.config.values import Day
from watcherd.contract.spec import Mode
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.runs import backfill, control
from watcherd.operations.workspace import Workspace
from watcherd.state.database import StateError
from watcherd.text.wording import counted, listed
from watcherd.web.api.endpoints import Api, Done
from watcherd.web.context import Arguments, NotFoundError, RunId, edited

api = Api()


class Filters(Arguments):
    app: str | None = None
    job: str | None = None
    tag: str | None = None
    # An enum would become a schema of its own in the API's description.
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] | None = None
    day: Day | None = Field(None, description="Only runs that cover this date.")
    before: RunId | None = Field(None, description="Only runs older than this one.")
    limit: int = Field(50, ge=1, le=1000)


class OfRun(Arguments):
    id: RunId


class LogPlace(OfRun):
    offset: int = Field(0, ge=0, lt=2**40, description="What the last reply gave.")


class Order(Arguments):
    name: str = Field(description="An app or a job.")
    first: Day = Field(alias="from")
    last: Day = Field(alias="to")
    processes: tuple[str, ...] = Field((), description="By default, all.")
    mode: Mode | None = None
    dev: bool = Field(False, description="The edited app, into its own tables.")
    sample: float | None = Field(None, gt=0, le=1, description="The share of visitors, with dev.")
    confirm: bool = Field(False, description="Needed for drop_and_replace in production.")


@dataclass(frozen=True)
class Log:
    text: str
    offset: int
    status: str


@api.get("/runs")
def list_runs(workspace: Workspace, given: Filters) -> list[control.RunInfo]:
    """List runs, newest first."""
    return control.list_runs(workspace, **given.model_dump())


@api.post("/runs")
async def run(workspace: Workspace, given: Order) -> Done:
    """Queue a range of dates, both included. The same request resumes one that is unfinished."""
    if given.first > given.last:
        raise UsageError(f"The first date, {given.first}, is after the last, {given.last}.")
    request = backfill.Request(**given.model_dump(exclude={"confirm"}))
    plan = await backfill.plan_runs(await edited(workspace), request)
    if plan.order.mode == "drop_and_replace" and not (given.dev or given.confirm):
        losses = "".join(f" {t} would drop {counted(n, 'date')}." for t, n in plan.dropped.items())
        raise WatcherdError(f"This replaces whole tables.{losses} Send `confirm` to agree.")
    run_ids = await workspace.state.write(backfill.queue_plan, plan)
    message = f"Queued {counted(len(plan.days), 'day')} of {given.name}."
    if plan.undelivered:
        message += f" There is no delivery to load for {listed(plan.undelivered)}."
    return Done(message, tuple(run_ids))


@api.get("/runs/{id}")
def get_run(workspace: Workspace, given: OfRun) -> control.RunInfo:
    """One run, with each step's progress and figures."""
    try:
        return control.get_run(workspace, given.id)
    except StateError:
        raise
    except WatcherdError:
        raise NotFoundError(f"There is no run {given.id}.") from None


@api.get("/runs/{id}/log")
def read_log(workspace: Workspace, given: LogPlace) -> Log:
    """Up to a megabyte of the log. It has ended when the run has, and the text is empty."""
    status = get_run(workspace, given).status
    return Log(*control.read_log(workspace, given.id, given.offset), status)


@api.post("/runs/{id}/retry")
def retry(workspace: Workspace, given: OfRun) -> Done:
    """Run again from the steps that did not succeed."""
    control.retry(workspace, get_run(workspace, given).id)
    return Done(f"Run {given.id} is queued again.")


@api.post("/runs/{id}/cancel")
def cancel(workspace: Workspace, given: OfRun) -> Done:
    """End a queued or running run."""
    control.cancel(workspace, get_run(workspace, given).id)
    return Done(f"Run {given.id} is being cancelled.")
