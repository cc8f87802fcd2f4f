"""Counts what the shuffle sends, with a scheduler that keeps its tasks apart and has no JVM."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests.crashes.stand_in import StandIn
from watcherd_jobs.spark import shuffle
from watcherd_jobs.spark.shuffle import Parcel, shuffled, unpacked

ROWS = 400  # of a sender, and of a bucket on average


def sent(*spans):
    """Shuffles random ids, with a sender for each bucket. Returns the rounds' tasks and pieces."""

    def parcel_of(sender):
        span, seed = sender
        ids = np.random.default_rng(seed).integers(2**62, size=ROWS)
        rows = pa.table({"id": ids, "text": pa.array(map(hex, ids)).dictionary_encode()})
        return Parcel("odd" if seed % 2 else "even", rows, span.start + ids % len(span))

    spark, senders = StandIn(), {span: [(span, seed) for seed in span] for span in spans}
    found = shuffled(spark, senders, parcel_of).collect()

    assert sorted(bucket for bucket, _ in found) == [bucket for span in spans for bucket in span]
    expected = Counter(
        (bucket, kind, *row.values())
        for own in senders.values()
        for kind, rows, buckets in map(parcel_of, own)
        for bucket, row in zip(buckets.tolist(), rows.to_pylist(), strict=True)
    )
    assert expected == Counter(
        (bucket, kind, *row.values())
        for bucket, kinds in found
        for kind, rows in kinds.items()
        for row in rows.to_pylist()
    )
    return [[[piece[-1] for _, piece in task] for task in tasks] for tasks in spark.shuffles]


@pytest.fixture(autouse=True)
def small_fan_out(monkeypatch):
    monkeypatch.setattr(shuffle, "FAN_OUT", 4)


@pytest.mark.parametrize(("buckets", "rounds"), [(4, 1), (5, 2), (16, 2), (37, 3), (64, 3)])
def test_each_round_sends_pieces_and_bytes_in_proportion_to_the_rows(buckets, rounds):
    shuffles = sent(range(buckets))

    assert len(shuffles) == rounds
    for tasks in shuffles:
        pieces = [piece for task in tasks for piece in task]
        # Four for each of the two kinds. Straight to the buckets, 64 senders would send 4,096.
        assert len(pieces) <= 2 * 4 * buckets
        # A row has about 35 bytes, and a piece about 800 of its own.
        assert sum(map(len, pieces)) < 50 * ROWS * buckets
        assert max(sum(len(unpacked(piece)) for piece in task) for task in tasks) < 1.7 * ROWS


def test_a_run_of_many_dates_needs_no_more_rounds_than_its_largest():
    (tasks,) = sent(range(3, 7), range(8, 10), range(13, 17))
    assert [len(task) for task in tasks] == [4] * 4 + [2] * 2 + [4] * 4
