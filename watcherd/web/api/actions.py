"""Defines the endpoint that lists who did what."""

from pydantic import Field

from watcherd.operations.access import actions
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments
from watcherd.web.api.endpoints import Api

api = Api()


class Filters(Arguments):
    who: str | None = Field(None, description="A token's name, or a user of the daemon's machine.")
    run: int | None = Field(
        None, gt=0, lt=2**63, description="Only those that queued, retried or cancelled it."
    )
    before: int | None = Field(None, gt=0, lt=2**63, description="Only those older than this one.")
    limit: int = Field(50, ge=1, le=1000)


@api.get("/actions")
def list_actions(workspace: Workspace, given: Filters) -> list[actions.Action]:
    """Who took each action, newest first."""
    return actions.list_actions(workspace, **given.model_dump())
