"""Gives one table's details, schema, state and preview."""

from watcherd.contract.access import Credentials
from watcherd.contract.reading import TableReply, TableRequest
from watcherd_jobs.reading.catalog import Catalog
from watcherd_jobs.reading.descriptions import description


def answer(request: TableRequest, credentials: Credentials) -> TableReply:
    return description(Catalog(request.stores, credentials, request.dev), request.name)
