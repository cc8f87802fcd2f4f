"""Counts what the roll-ups' shuffle sends for days that are too large to run.

The real shuffle runs on the tests' stand-in for Spark's scheduler, with as many senders and buckets
as such a day has. Each sender has only a few rows, but enough that no piece is left out as empty.
"""

import numpy as np
import pyarrow as pa

from benchmarks.measuring import FailedError, Figures
from tests.crashes.stand_in import StandIn
from watcherd_jobs.enrich.rollups.planning import _HITS_PER_BATCH, HITS_PER_BUCKET
from watcherd_jobs.spark.shuffle import Parcel, shuffled, unpacked

ROWS = 400  # of a sender


def figures(hits: int) -> Figures:
    """Gives the counts for a day of that many hits, and for one of ten times as many."""
    return _sent(hits) | {f"{name}10": count for name, count in _sent(10 * hits).items()}


def _sent(hits: int) -> Figures:
    """Counts the pieces for each million hits, and the times that each row is sent."""
    buckets, senders = 1 + hits // HITS_PER_BUCKET, range(1 + hits // _HITS_PER_BATCH)

    def parcel_of(sender: int) -> Parcel:
        ids = np.random.default_rng(sender).integers(2**40, size=ROWS)
        return Parcel("hits", pa.table({"id": ids}), ids % buckets)

    spark, rows = StandIn(), ROWS * len(senders)
    found = shuffled(spark, {range(buckets): senders}, parcel_of).collect()
    arrived = sum(np.sum(own["hits"]["id"].to_numpy() % buckets == n) for n, own in found)
    if arrived != rows:
        raise FailedError(f"{arrived} of {rows} rows reached their buckets.")
    pieces = [piece[-1] for tasks in spark.shuffles for task in tasks for _, piece in task]
    sent = sum(unpacked(piece).num_rows for piece in pieces)
    return {"pieces": len(pieces) * 1e6 / hits, "sends": sent / rows}
