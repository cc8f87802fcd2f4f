"""Defines the endpoint that puts Adobe's figures beside a report's.

It is apart from the other reports, which would start slower with Adobe's client imported.
"""

from watcherd.operations.reports.comparing import Comparison, compare
from watcherd.operations.workspace import Workspace
from watcherd.web.api.arguments import OfApp
from watcherd.web.api.endpoints import Api
from watcherd.web.api.reports import Limited

api = Api()


class OfComparison(OfApp, Limited):
    pass


@api.get("/apps/{app}/report/comparison")
async def compare_report(workspace: Workspace, given: OfComparison) -> Comparison:
    """A report's rows and total, with Adobe's figure beside each of ours."""
    return await compare(workspace, given.app, given.question)
