"""Defines the endpoints for connectors' batches."""

from datetime import timedelta
from typing import Any

from pydantic import AwareDatetime, Field

from watcherd.clock import utc_now
from watcherd.operations.runs import dataflows
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import Arguments, OfApp
from watcherd.web.api.endpoints import Api

api = Api()


class Window(Arguments):
    days: int = Field(7, ge=1, le=366, description="How far back from now.")
    since: AwareDatetime | None = Field(None, description="In place of `days`.")
    until: AwareDatetime | None = None
    app: str | None = None


class OfPreview(OfApp):
    limit: int = Field(5, ge=1, le=100)


@api.get("/dataflows")
def list_dataflows(workspace: Workspace, given: Window) -> list[dataflows.Dataflow]:
    """Each connector's batches and records."""
    since = given.since or utc_now() - timedelta(days=given.days)
    return dataflows.dataflows(workspace, since, given.until, given.app)


@api.get("/dataflows/{app}/preview")
async def preview_batch(workspace: Workspace, given: OfPreview) -> list[dict[str, Any]]:
    """Some events of the last batch that ingested any."""
    return await dataflows.preview(workspace, given.app, given.limit)
