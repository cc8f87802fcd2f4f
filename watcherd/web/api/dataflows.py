"""Defines the endpoints for connectors' batches."""

from datetime import timedelta
from typing import Any

from pydantic import Field

from watcherd.clock import utc_now
from watcherd.operations.runs import dataflows
from watcherd.operations.workspace import Workspace
from watcherd.web.api.apps import OfApp
from watcherd.web.api.endpoints import Api
from watcherd.web.context import Arguments

api = Api()


class Window(Arguments):
    days: int = Field(7, ge=1, le=366, description="How far back from now.")
    app: str | None = None


@api.get("/dataflows")
def list_dataflows(workspace: Workspace, given: Window) -> list[dataflows.Dataflow]:
    """Each connector's batches and records."""
    return dataflows.dataflows(workspace, utc_now() - timedelta(days=given.days), app=given.app)


@api.get("/dataflows/{app}/preview")
async def preview_batch(workspace: Workspace, given: OfApp) -> list[dict[str, Any]]:
    """Some events of the last batch that ingested any."""
    return await dataflows.preview(workspace, given.app)
