"""Gives a report's rows, total and trend, all from one snapshot of the tables."""

from watcherd.contract.access import Credentials
from watcherd.contract.reports import PanelReply, PanelRequest
from watcherd_jobs.lake import Lake
from watcherd_jobs.reports.panels import panel
from watcherd_jobs.reports.reporter import Reporter


def answer(request: PanelRequest, credentials: Credentials) -> PanelReply:
    lake = Lake(request.store, credentials)
    with Reporter.open(lake, request.source, request.memory_mb, request.others) as reporter:
        return panel(reporter, request.report, request.interval)
