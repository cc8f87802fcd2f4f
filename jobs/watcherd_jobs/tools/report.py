"""Prints a report's rows, or its SQL."""

import sys
from collections.abc import Iterable

from watcherd.contract.access import Credentials
from watcherd.contract.reports import ReportReply, ReportRequest
from watcherd_jobs.lake import Lake
from watcherd_jobs.reading.csv_rows import csv_lines
from watcherd_jobs.reading.json_rows import json_array
from watcherd_jobs.reports.reporter import Reporter


def answer(request: ReportRequest, credentials: Credentials) -> ReportReply:
    report = request.report
    lake = Lake(request.store, credentials)
    with Reporter.open(lake, request.source, request.memory_mb, request.others) as reporter:
        pieces: Iterable[str]
        if request.format == "json" or request.format == "csv":
            rows = reporter.stream(report)
            pieces = (json_array if request.format == "json" else csv_lines)(
                rows.names, rows.batches
            )
        else:
            pieces = [reporter.sql(report, request.format, request.schema_name), "\n"]
        sys.stdout.buffer.writelines(piece.encode() for piece in pieces)
        total = reporter.total(report) if request.with_total else {}
        return ReportReply(
            notices=tuple(reporter.notices),
            total=total,
            currency=reporter.currency,
            has_converted=reporter.has_converted,
        )
