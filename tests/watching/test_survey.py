"""Deliveries with manifests: arrival, resends and bad input."""

from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.memory_bucket import MemoryBucket, Polled, files_of, manifest_of
from watcherd.connections.base import SourceError
from watcherd.feeds.period import Period

DAY = date(2026, 3, 1)
HOUR = Period(DAY, 13)
MANIFEST, PART = "shop_20260301-130000.txt", "01-shop_20260301-130000.tsv.gz"


@pytest.fixture
def bucket():
    return MemoryBucket()


@pytest.fixture
async def feed(bucket):
    """One hour has arrived."""
    bucket.put_all(files_of(HOUR, parts=2))
    polled = Polled(bucket)
    await polled.poll()
    assert polled.arrived == {HOUR}
    return polled


@settings(max_examples=40)
@given(st.permutations([*files_of(HOUR, parts=6).items()]))
async def test_a_delivery_arrives_with_its_last_file_in_any_order(files):
    bucket = MemoryBucket()
    bucket.put_all(files_of(Period(DAY, 0)))
    feed = Polled(bucket)
    for name, content in files:
        await feed.poll()
        assert HOUR not in feed.arrived
        bucket.put(name, content)
    await feed.poll()
    assert len(feed[HOUR].delivery.data_files) == 6
    assert (feed[HOUR].waiting_for, await feed.poll()) == ((), ())
    assert bucket.reads[MANIFEST] == 1


async def test_a_waiting_delivery_says_what_it_lacks(bucket):
    bucket.put_all(files_of(HOUR, parts=3), but=["02-", "03-"])
    bucket.put(PART, b"h")
    bucket.put("02-shop_20260301-130000.tsv.gz.part")
    (sighting,) = await Polled(bucket).poll()
    assert sighting.waiting_for == (
        f"{PART} is 1 of 4 bytes",
        "02-shop_20260301-130000.tsv.gz is being uploaded",
        "03-shop_20260301-130000.tsv.gz has not come",
    )


async def test_each_suite_sees_only_its_own_from_its_start_date(bucket):
    bucket.put_all(files_of(Period(DAY, 1), suite="shop_eu"))
    bucket.put_all(files_of(Period(date(2026, 2, 28), 1)))
    bucket.put_all(files_of(HOUR, parts=0))
    feed = Polled(bucket, start_date=DAY)
    await feed.poll(sweep=True)
    assert (feed.arrived, feed[HOUR].delivery.records, [*bucket.reads]) == ({HOUR}, 0, [MANIFEST])


async def test_a_manifest_saved_again_is_the_same_delivery(bucket, feed):
    before = feed[HOUR]
    bucket.put(MANIFEST, bucket.contents[MANIFEST].replace(b"\n", b"\r\n"))
    await feed.poll()
    assert replace(feed[HOUR].delivery, marker=None) == replace(before.delivery, marker=None)
    assert feed[HOUR].files_version == before.files_version


@pytest.mark.parametrize("order", [list, reversed])
async def test_the_old_delivery_stands_until_a_resend_is_whole(bucket, feed, order):
    before = feed[HOUR]
    *first, last = order([*files_of(HOUR, parts=1, hits=b"more hits").items()][1:])
    bucket.put_all(dict(first))
    await feed.poll()
    assert (feed[HOUR].delivery, feed[HOUR].files_version) == (
        before.delivery,
        before.files_version,
    )
    assert feed[HOUR].waiting_for
    bucket.put(*last)
    await feed.poll()
    assert feed[HOUR].delivery.fingerprint != before.delivery.fingerprint
    assert [file.path for file in feed[HOUR].delivery.data_files] == [PART]
    assert (feed[HOUR].waiting_for, feed.problems) == ((), ())


@pytest.mark.parametrize("marker", ["auto", "none"])
@pytest.mark.parametrize("gone", [".txt", "02-", "lookup", "shop"])
async def test_a_vanished_file_deletes_nothing(bucket, gone, marker):
    bucket.put_all(files_of(HOUR, parts=2))
    feed = Polled(bucket, marker=marker)
    await feed.poll()
    before = feed[HOUR].delivery
    bucket.remove(gone)
    for _ in range(3):
        await feed.poll()
        assert (feed[HOUR].delivery, feed[HOUR].waiting_for, feed.problems) == (before, (), ())


async def test_a_part_uploaded_again_changes_only_files_version(bucket, feed):
    before = feed[HOUR]
    bucket.put(PART, b"HITS")
    await feed.poll()
    assert feed[HOUR].delivery == before.delivery
    assert feed[HOUR].files_version != before.files_version


async def test_a_moved_delivery_is_the_same_one_in_its_new_place(bucket, feed):
    before = feed[HOUR].delivery
    bucket.remove("shop")
    bucket.put_all(files_of(HOUR, parts=2), "done/")
    await feed.poll(sweep=True)
    after = feed[HOUR].delivery
    assert (after.fingerprint, after.sent_at) == (before.fingerprint, before.sent_at)
    assert after.data_files[0].path == f"done/{PART}"


async def test_of_two_folders_the_newer_wins_and_keeps_winning(bucket, feed):
    bucket.put_all(files_of(HOUR, hits=b"HITS"), "resent/", but=["01-shop"])
    await feed.poll(sweep=True)
    assert feed[HOUR].delivery.marker.path == MANIFEST  # the old part is not the new manifest's
    bucket.put(f"resent/{PART}", b"HITS")
    await feed.poll(sweep=True)
    winner = feed[HOUR].delivery
    assert winner.marker.path == f"resent/{MANIFEST}"
    assert [(p.path, "delivered twice" in p.cause) for p in feed.problems] == [(MANIFEST, True)]
    bucket.put(MANIFEST, bucket.contents[MANIFEST])
    await feed.poll(sweep=True)
    bucket.remove("resent/")
    await feed.poll(sweep=True)
    assert feed[HOUR].delivery == winner


async def test_a_resend_that_keeps_an_old_time_still_replaces(bucket, feed):
    bucket.put_all(files_of(HOUR, hits=b"older"), modified=bucket.now - timedelta(days=9))
    await feed.poll()
    assert feed[HOUR].delivery.data_files[0].size == 5


@pytest.mark.parametrize(
    "content", [b"\xff\xfe junk", manifest_of({"../secret": b"x"}, {}), b" " * 2**21], ids=len
)
async def test_a_bad_manifest_is_a_problem_and_is_not_read_again(bucket, content):
    bucket.put_all(files_of(HOUR) | files_of(Period(DAY, 14)) | {MANIFEST: content})
    feed = Polled(bucket)
    await feed.poll()
    (problem,) = feed.problems
    assert (await feed.poll(), await feed.poll(sweep=True), feed.problems) == ((), (), (problem,))
    assert (problem.path, problem.period, feed.arrived) == (MANIFEST, HOUR, {Period(DAY, 14)})
    assert bucket.reads[MANIFEST] == (0 if len(content) > 2**20 else 1)
    bucket.put_all(files_of(HOUR))
    await feed.poll()
    assert (HOUR in feed.arrived, feed.problems) == (True, ())


@pytest.mark.parametrize("retryable", [True, False])
async def test_a_manifest_that_cannot_be_fetched_is_tried_again(bucket, retryable):
    async def refuse(path, offset=0):
        raise SourceError("Access denied.", retryable=retryable)
        yield

    bucket.put_all(files_of(HOUR))
    feed, bucket.read = Polled(bucket), refuse
    if retryable:
        with pytest.raises(SourceError):
            await feed.poll()
    else:
        await feed.poll()
        assert [problem.cause for problem in feed.problems] == ["Access denied."]
    del bucket.read
    await feed.poll()
    assert feed.arrived == {HOUR}


@pytest.mark.parametrize("name", [PART, MANIFEST])
async def test_an_archived_object_is_named_unless_it_had_arrived(bucket, feed, name):
    bucket.files[name] = replace(bucket.files[name], archived=True)
    await feed.poll()
    assert (feed.problems, feed[HOUR].waiting_for) == ((), ())
    newcomer = Polled(bucket)
    await newcomer.poll()
    assert not newcomer.arrived
    assert [(p.path, "Glacier" in p.cause) for p in newcomer.problems] == [(name, True)]


def put_quarters(bucket, *times):
    for time in times:
        for name, content in files_of(HOUR).items():
            bucket.put(name.replace("130000", time), content.replace(b"130000", time.encode()))


async def test_a_first_quarter_that_passed_for_an_hour_is_named_once_that_is_known(bucket):
    put_quarters(bucket, "130000")
    feed = Polled(bucket)
    await feed.poll()
    assert feed.arrived and not feed.problems
    put_quarters(bucket, "131500")
    for _ in range(2):
        await feed.poll()
        [path] = [one.path for one in feed.problems if "only 15 minutes" in one.cause]
        assert path.endswith("-130000.txt")


async def test_no_quarter_of_a_15_minute_feed_arrives(bucket):
    put_quarters(bucket, "130000", "131500", "133000", "134500", "140000")
    feed = Polled(bucket)
    await feed.poll()
    assert not feed.arrived
    assert ["15-minute" in problem.cause for problem in feed.problems] == [True]


@pytest.mark.parametrize(
    ("frequency", "period", "advice"), [("daily", HOUR, "hourly"), ("hourly", Period(DAY), "daily")]
)
async def test_names_of_the_other_frequency_are_a_problem(bucket, frequency, period, advice):
    bucket.put_all(files_of(period))
    feed = Polled(bucket, frequency=frequency)
    assert await feed.poll() == ()
    assert [f"`frequency: {advice}`" in problem.cause for problem in feed.problems] == [True]


async def test_lookups_come_with_the_days_first_hour(bucket):
    bucket.put_all(files_of(Period(DAY - timedelta(days=1), 0)) | files_of(HOUR, lookups=False))
    feed = Polled(bucket)
    await feed.poll()
    assert "first hour" in feed[HOUR].waiting_for[0]
    bucket.put_all(files_of(Period(DAY, 0)))
    await feed.poll()
    (lookups,) = feed[HOUR].delivery.lookup_files
    assert lookups.path == "shop_20260301-000000-lookup_data.tar.gz"
    assert await feed.poll() == ()


@pytest.mark.parametrize(
    ("name", "is_listed"),
    [
        ("shop_20260301-130000-lookup_data.tar.gz", True),
        ("shop_20260301-130000-lookup_data.tar.gz", False),
        ("shop_2026-03-01-lookup_data.tar.gz", False),
        ("column_headers.tsv", False),
    ],
)
@pytest.mark.parametrize("path", ["hits", ""])
async def test_lookups_in_another_folder(bucket, name, is_listed, path):
    bucket.put_all(files_of(Period(DAY, 0), parts=0), "hits/")
    feed = Polled(bucket, path=path, naming={"lookup_path": "lookups"})
    await feed.poll(sweep=True)
    bucket.put_all(files_of(HOUR, lookups=is_listed), "hits/", but=["lookup"])
    bucket.put(f"lookups/{name}", b"lookups")
    await feed.poll()
    assert [file.path for file in feed[HOUR].delivery.lookup_files] == [f"lookups/{name}"]
    assert await feed.poll() == await feed.poll(sweep=True) == ()


async def test_renamed_files_are_matched_to_adobes_manifest_by_size(bucket):
    bucket.put("done_20260301-13.mf", files_of(HOUR)[MANIFEST])
    bucket.put("click_20260301-13.gz", b"hits")
    bucket.put("dims_20260301-13.tgz", b"lookups")
    naming = {"manifest_pattern": "*.mf", "source_pattern": "click_*", "lookup_pattern": "dims_*"}
    (sighting,) = await Polled(bucket, report_suite=None, naming=naming).poll()
    files = (*sighting.delivery.data_files, *sighting.delivery.lookup_files)
    assert [(file.path, file.packing) for file in files] == [
        ("click_20260301-13.gz", "gzip"),
        ("dims_20260301-13.tgz", "tar.gz"),
    ]
