"""Prints the rows of a query."""

import sys

from watcherd.contract.access import Credentials
from watcherd.contract.reading import QueryReply, QueryRequest
from watcherd_jobs.reading.catalog import Catalog
from watcherd_jobs.reading.csv_rows import csv_lines
from watcherd_jobs.reading.database import run_query
from watcherd_jobs.reading.json_rows import json_array
from watcherd_jobs.reading.text_rows import text_table


def answer(request: QueryRequest, credentials: Credentials) -> QueryReply:
    with run_query(Catalog(request.stores, credentials, request.dev), request.sql) as rows:
        if request.format == "json":
            pieces = json_array(rows.names, rows.batches)
        elif request.format == "csv":
            pieces = csv_lines(rows.names, rows.batches)
        else:
            pieces = text_table(rows.names, rows.batches, request.width)
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
    return QueryReply()
