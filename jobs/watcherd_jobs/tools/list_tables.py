"""Lists the stores' tables."""

from watcherd.contract.access import Credentials
from watcherd.contract.reading import TablesReply, TablesRequest
from watcherd_jobs.reading.catalog import Catalog
from watcherd_jobs.reading.descriptions import summaries


def answer(request: TablesRequest, credentials: Credentials) -> TablesReply:
    return TablesReply(tables=tuple(summaries(Catalog(request.stores, credentials, request.dev))))
