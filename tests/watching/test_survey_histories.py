"""Any history of uploads, resends and removals."""

from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.memory_bucket import MemoryBucket, Polled, files_of
from watcherd.feeds.period import Period
from watcherd.watching import survey

PERIODS = [Period(date(2026, 3, 1), hour) for hour in (0, 1)]

STEPS = st.tuples(
    st.sampled_from(["put", "put", "put", "remove", "break"]),
    st.sampled_from(PERIODS),
    st.sampled_from(["", "", "again/"]),
    st.fixed_dictionaries(
        {
            "parts": st.sampled_from([0, 1, 2, 6]),
            "hits": st.sampled_from([b"", b"hits", b"HITS", b"more hits"]),
            "lookups": st.booleans(),
        }
    ),
    st.sets(st.sampled_from([".txt", "lookup", "01-shop", "02-shop", "06-shop"])),
)


@pytest.fixture(autouse=True)
def no_pause_between_listings(monkeypatch):
    monkeypatch.setattr(survey, "MOMENT", timedelta())


def take(bucket, action, period, folder, contents, omitted):
    for name, content in files_of(period, **contents).items():
        if any(word in name for word in omitted):
            continue
        if action == "remove":
            bucket.remove(folder + name)
        else:
            bucket.put(folder + name, content[:30] if action == "break" else content)


@settings(max_examples=60)
@given(st.lists(STEPS, max_size=8), st.sampled_from(["auto", "none"]))
async def test_nothing_unarrives_and_a_whole_resend_always_wins(history, marker):
    bucket = MemoryBucket()
    feed = Polled(bucket, marker=marker, settle_time="1h")
    bucket.put_all(files_of(Period(date(2026, 2, 28), 0)))
    for step in history:
        before = feed.arrived
        take(bucket, *step)
        for sweep in (False, True, False, False):
            await feed.poll(sweep=sweep)
        assert before <= feed.arrived
        assert await feed.poll() == await feed.poll(sweep=True) == ()

    for period in PERIODS:
        bucket.put_all(files_of(period, parts=3, hits=b"the last word"))
    await feed.poll()
    for period in PERIODS:
        assert [file.size for file in feed[period].delivery.data_files] == [13] * 3
        assert not any("has not come" in lack for lack in feed[period].waiting_for)
