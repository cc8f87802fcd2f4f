"""Measures, for each classified dimension, how many hits found a key."""

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.access import Credentials
from watcherd.contract.classifications import Match, MatchReply, MatchRequest
from watcherd.contract.reports import Report
from watcherd_jobs.classify.keys import folded
from watcherd_jobs.classify.tables import files_of
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.reading.catalog import reading
from watcherd_jobs.reports.reporter import Reporter

_MOST_MISSING = 5
_COUNTS = pa.schema({"item": pa.string(), "hits": pa.int64()})


def answer(request: MatchRequest, credentials: Credentials) -> MatchReply:
    lake, matches, faults = Lake(request.store, credentials), {}, {}
    with reading(request.store.uri), Reporter.open(lake, request.source) as reporter:
        table = lake.table(request.source.classification or "")
        for dimension in request.source.classified:
            report = Report(
                metrics=("occurrences",), by=(dimension,), first=request.first, last=request.last
            )
            try:
                counts = _counts(reporter, report)
            except JobError as error:
                faults[dimension] = str(error)
                continue
            keys = [pc.unique(lake.read(f, ["key"])["key"]) for f in files_of(table, dimension)]
            matches[dimension] = _match(counts, pa.chunked_array(keys, pa.string()))
    return MatchReply(matches=matches, faults=faults)


def _counts(reporter: Reporter, report: Report) -> pa.Table:
    """Runs a report of occurrences, and leaves out the hits that have no value."""
    batches = (
        pa.RecordBatch.from_pylist(
            [{"item": str(item), "hits": hits} for item, hits in batch if item is not None], _COUNTS
        )
        for batch in reporter.stream(report).batches
    )
    return pa.Table.from_batches(batches, _COUNTS)


def _match(counts: pa.Table, keys: pa.ChunkedArray) -> Match:
    is_found = pc.is_in(folded(counts["item"], None), keys.combine_chunks())
    missing = counts.filter(pc.invert(is_found)).sort_by(
        [("hits", "descending"), ("item", "ascending")]
    )
    return Match(
        hits=pc.sum(counts["hits"]).as_py() or 0,
        found=pc.sum(counts["hits"].filter(is_found)).as_py() or 0,
        missing={row["item"]: row["hits"] for row in missing.slice(0, _MOST_MISSING).to_pylist()},
    )
