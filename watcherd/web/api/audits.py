"""Defines the endpoints for an app's audits."""

from typing import Any

from pydantic import Field

from watcherd.errors import UsageError
from watcherd.operations.apps import audit
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import AppSpan
from watcherd.web.api.endpoints import Api

api = Api()


class OfAudits(AppSpan):
    limit: int = Field(100, ge=0, le=10**6, description="How many of the newest days; 0 for all.")


@api.get("/apps/{app}/audits")
def list_audits(workspace: Workspace, given: OfAudits) -> list[audit.AuditInfo]:
    """The days' audits in the range, oldest first."""
    days = audit.list_audits(workspace, given.app, given.first, given.last, given.limit or None)
    if not days:
        workspace.config.audit_of(given.app)
    return days


@api.post("/apps/{app}/audits/bundle", is_action=False)
async def bundle_audits(workspace: Workspace, given: OfAudits) -> dict[str, Any]:
    """What a bug report about these days' audits needs. It asks Adobe again."""
    from watcherd.operations.apps.audit_bundle import make_bundle  # `audit` would start slower

    days = list_audits(workspace, given)
    if not any(one.report for one in days):
        raise UsageError("Nothing has been audited there yet, so there is nothing to bundle.")
    return await make_bundle(workspace.production(), given.app, days)
