"""Lists what an app's reports can show, and says which of some reports could not be run."""

from datetime import date

from watcherd.contract.access import Credentials
from watcherd.contract.reports import NamesReply, NamesRequest
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.reports.reporter import Reporter


def answer(request: NamesRequest, credentials: Credentials) -> NamesReply:
    with Reporter.open(Lake(request.store, credentials), request.source) as reporter:
        faults = {}
        for name, report in request.trials.items():
            try:
                reporter.sql(report, "duckdb")
            except JobError as error:
                faults[name] = str(error)
        dimensions, metrics = reporter.names(date.today(), date.today()).offered()
        return NamesReply(dimensions=dimensions, metrics=metrics, faults=faults)
