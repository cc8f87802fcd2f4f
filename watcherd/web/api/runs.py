"""Defines the endpoints for runs, and for the rebuild of history that queues some."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from watcherd.config.values import Day
from watcherd.errors import WatcherdError
from watcherd.operations.runs import control, rebuilding
from watcherd.operations.workspace import Workspace
from watcherd.state.database import StateError
from watcherd.web.api.arguments import Arguments, NotFoundError, OfApp, RunId
from watcherd.web.api.endpoints import Api, Done

api = Api()


class Filters(Arguments):
    ids: tuple[RunId, ...] = Field((), description="Only these runs.")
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


@dataclass(frozen=True)
class Log:
    text: str
    offset: int
    status: str


@api.get("/runs")
def list_runs(workspace: Workspace, given: Filters) -> list[control.RunInfo]:
    """List runs, newest first."""
    return control.list_runs(workspace, **given.model_dump())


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


@api.get("/apps/{app}/rebuild")
def get_rebuild(workspace: Workspace, given: OfApp) -> rebuilding.Rebuild | None:
    """How far the rebuild after an upgrade has come. Null if no date is under older rules."""
    with workspace.state.reading() as session:
        found = rebuilding.rebuilds(session, workspace.config)
    return next((one for one in found if one.app == given.app), None)


@api.post("/apps/{app}/rebuild/pause")
def pause_rebuild(workspace: Workspace, given: OfApp) -> Done:
    """Stop the rebuild after the batch that has begun."""
    rebuilding.pause(workspace, given.app)
    return Done(f"The rebuild of {given.app} is paused.")


@api.post("/apps/{app}/rebuild/resume")
def resume_rebuild(workspace: Workspace, given: OfApp) -> Done:
    """Go on with the rebuild, also after a batch has failed."""
    rebuilding.resume(workspace, given.app)
    return Done(f"The rebuild of {given.app} goes on.")
