"""Defines the endpoint that waits for a day to be ready."""

from pydantic import Field

from watcherd.config.values import Day
from watcherd.operations.runs.readiness import Readiness, Stage, wait_until
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import OfApp
from watcherd.web.api.endpoints import Api, LocalWorkspace

LONGEST_WAIT_SECONDS = 20  # well within the time for which a proxy lets a request idle

api = Api()


class OfReadiness(OfApp):
    date: Day
    until: Stage = "built"
    seconds: float = Field(
        0, ge=0, le=LONGEST_WAIT_SECONDS, description="How long to wait for it to be ready."
    )


@api.get("/apps/{app}/ready/{date}")
async def wait_for_day(workspace: Workspace, given: OfReadiness) -> Readiness:
    """Whether a day is ready, and if not, why. Either answer comes with status 200."""
    is_daemon = not isinstance(workspace, LocalWorkspace)
    return await wait_until(
        workspace, given.app, given.date, given.until, given.seconds, is_daemon=is_daemon
    )
