from datetime import UTC, date, datetime, timedelta

import pytest

from tests.support.memory_bucket import MemoryBucket, Polled, files_of
from watcherd.feeds.period import Period

LAYOUTS = [
    "",
    "{:%Y/%m/%d}/",
    "dt={:%Y-%m-%d}/hour={:%H}/",
    "year={:%Y}/month={:%m}/day={:%d}/",
    "{:%Y%m%d}/",
    "{:%Y/%m}/",
    "{:%Y}/",
    "v2/{suite}/{:%Y-%m-%d}/",
]
UNSORTED_LAYOUTS = ["{:%d-%m-%Y}/", "{0.year}/{0.month}/{0.day}/", "run-{:%j%H}/"]


def deliver(bucket, layout, hour, suite="shop", **options):
    folder = layout.replace("{:", "{0:").format(hour, suite=suite)
    period = Period(hour.date(), hour.hour)
    but = options.pop("but", ())
    bucket.put_all(files_of(period, suite=suite, **options), f"feed/{folder}", but=but)
    return period


async def filled(layout, now, days=10, suites=("shop", "blog", "shop_eu"), **options):
    """Swept once. Only the last days are the watcher's, to keep the test quick."""
    bucket = MemoryBucket(now)
    for hours in range(1, days * 24):
        for suite in suites:
            deliver(bucket, layout, now - timedelta(hours=hours), suite, **options)
    feed = Polled(bucket, path="feed", start_date=now.date() - timedelta(days=9))
    await feed.poll(sweep=True, after=timedelta())
    return bucket, feed


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("today", [date(2026, 3, 2), date(2025, 12, 31)])
async def test_a_quiet_poll_costs_at_most_five_calls_and_misses_nothing(layout, today):
    now = datetime(today.year, today.month, today.day, 23, tzinfo=UTC)
    bucket, feed = await filled(layout, now, days=25, parts=2)
    assert await feed.poll() == ()
    assert feed.list_calls <= 5
    new = deliver(bucket, layout, now + timedelta(hours=1), parts=7)
    resent = deliver(bucket, layout, now - timedelta(days=6), hits=b"resent")
    sightings = await feed.poll(after=timedelta(hours=2))
    assert [s.period for s in sightings if s.delivery and not s.waiting_for] == [resent, new]
    assert (await feed.poll(), feed.list_calls <= 5) == ((), True)
    assert sorted(bucket.reads.values())[-2:] == [1, 2]  # only the resent manifest was read again


async def test_a_stuck_delivery_keeps_within_the_budget():
    now = datetime(2026, 3, 2, 6, tzinfo=UTC)
    bucket, feed = await filled("", now, days=4, suites=["shop"], parts=9)
    stuck = deliver(bucket, "", now, parts=9, but=["07-", "08-"])
    await feed.poll()
    assert (await feed.poll(), feed.list_calls) == ((), 5)
    deliver(bucket, "", now, parts=9, but=[".txt"])
    await feed.poll()
    assert stuck in feed.arrived


@pytest.mark.parametrize("layout", UNSORTED_LAYOUTS)
async def test_folders_that_do_not_sort_by_date_are_listed_plainly(layout):
    now = datetime(2026, 3, 31, 23, tzinfo=UTC)
    bucket, feed = await filled(layout, now, days=3, suites=["shop"])
    new = deliver(bucket, layout, now + timedelta(hours=1))
    assert [s.period for s in await feed.poll(after=timedelta(hours=2))] == [new]
    assert feed.list_calls == 1


async def test_only_a_sweep_sees_an_old_resend():
    now = datetime(2026, 3, 20, tzinfo=UTC)
    bucket, feed = await filled("", now, suites=["shop"])
    old = deliver(bucket, "", now - timedelta(days=9), hits=b"resent")
    assert await feed.poll() == ()
    assert [s.period for s in await feed.poll(sweep=True)] == [old]


async def test_a_watcher_with_no_delivery_yet_does_not_list_a_crowded_bucket():
    now = datetime(2026, 3, 2, tzinfo=UTC)
    bucket, feed = await filled("", now, days=100, suites=["blog"])
    assert (await feed.poll(), feed.list_calls <= 5) == ((), True)
    first = deliver(bucket, "", now)
    assert [s.period for s in await feed.poll() if s.delivery] == [first]


async def test_a_feed_that_was_silent_for_months_is_found_again():
    now = datetime(2026, 3, 2, tzinfo=UTC)
    bucket, feed = await filled("{:%Y/%m/%d}/", now, days=1, suites=["shop"])
    back = deliver(bucket, "{:%Y/%m/%d}/", now + timedelta(days=250))
    assert [s.period for s in await feed.poll(after=timedelta(days=250))] == [back]


async def test_where_prefixes_do_not_help_there_is_one_listing():
    now = datetime(2026, 3, 2, tzinfo=UTC)
    bucket, feed = await filled("", now, days=2, suites=["shop"])
    bucket.lists_by_prefix = False
    new = deliver(bucket, "elsewhere/", now, parts=5)
    assert ([s.period for s in await feed.poll()], feed.list_calls) == ([new], 1)
