from datetime import date, timedelta

import pytest

from tests.support.memory_bucket import MemoryBucket, Polled, files_of
from watcherd.feeds.period import Period
from watcherd.watching import survey

DAY = date(2026, 3, 1)
HOUR = Period(DAY, 13)
STEM = "shop_20260301-130000"
AT_ONCE = timedelta(seconds=1)


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(survey, "MOMENT", timedelta())
    return MemoryBucket()


def paths(sighting):
    return [file.path for file in sighting.delivery.data_files]


async def test_files_arrive_once_they_stop_changing(bucket):
    feed = Polled(bucket)
    for content in (b"h", b"hi", b"hits"):
        bucket.put(f"{STEM}.tar.gz", content)
        await feed.poll(after=AT_ONCE)
        await feed.poll(after=AT_ONCE)
        assert not feed.arrived
    await feed.poll()
    assert feed[HOUR].delivery.data_files[0].size == 4
    assert await feed.poll() == ()


@pytest.mark.parametrize("how", [{"once": True, "after": AT_ONCE}, {"after": timedelta(hours=1)}])
async def test_one_survey_is_enough_with_once_or_for_old_files(bucket, how):
    for period in (Period(DAY, 12), HOUR):
        bucket.put_all(files_of(period, parts=2), but=[".txt"])
    feed = Polled(bucket)
    await feed.poll(**how)
    assert len(paths(feed[HOUR])) == 2


async def test_a_feeds_first_parts_are_not_taken_at_first_sight(bucket):
    bucket.put_all(files_of(HOUR, parts=2), but=[".txt", "02-shop"])
    feed = Polled(bucket)
    await feed.poll(once=True, after=AT_ONCE)
    assert not feed.arrived
    bucket.put_all(files_of(HOUR, parts=2), but=[".txt", "01-shop", "lookup"])
    await feed.poll(once=True, after=AT_ONCE)
    assert not feed.arrived
    await feed.poll(once=True, after=AT_ONCE)
    assert len(paths(feed[HOUR])) == 2


async def test_a_file_that_grows_between_the_two_listings_waits(bucket):
    plain_list = bucket.list

    def growing(*where):
        bucket.put(f"{STEM}.zip", b"x" * (bucket.list_calls + 1))
        return plain_list(*where)

    bucket.list = growing
    feed = Polled(bucket)
    await feed.poll(once=True)
    assert (feed.arrived, "stop changing" in feed[HOUR].waiting_for[0]) == (set(), True)


@pytest.mark.parametrize(
    ("settings", "neighbour"),
    [
        ({}, files_of(Period(DAY, 12))),
        ({}, files_of(Period(DAY, 14))),
        ({}, files_of(Period(DAY, 12), parts=0)),
        ({}, files_of(Period(date(2025, 1, 1), 0))),
        ({"marker": "required"}, {}),
    ],
)
async def test_a_manifest_feeds_parts_wait_for_their_manifest(bucket, settings, neighbour):
    bucket.put_all(files_of(HOUR), but=[".txt"])
    bucket.put_all(neighbour)
    feed = Polled(bucket, **settings)
    await feed.poll(sweep=True, once=True)
    bucket.remove(".txt")
    await feed.poll(once=True)
    assert "manifest or .fin file has not come" in feed[HOUR].waiting_for[0]
    assert HOUR not in feed.arrived


async def test_shapes_are_told_apart_per_delivery(bucket):
    bucket.put_all(files_of(Period(DAY, 11)))
    bucket.put_all({"shop_20260301-120000.zip": b"x", "shop_20260301-120000.fin": b""})
    bucket.put(f"{STEM}.tar.gz")
    feed = Polled(bucket)
    await feed.poll(once=True)
    assert {period.hour for period in feed.arrived} == {11, 12, 13}


@pytest.mark.parametrize(
    ("change", "lack"),
    [
        (lambda bucket: bucket.remove("02-"), "part 02 has not come"),
        (lambda bucket: bucket.put(f"04-{STEM}.tsv.gz.part"), "is being uploaded"),
        (lambda bucket: bucket.put(f"03-{STEM}.tsv.gz", b""), "is empty"),
        (lambda bucket: bucket.remove("lookup"), "lookups"),
    ],
)
async def test_what_is_plainly_unfinished_waits(bucket, change, lack):
    bucket.put_all(files_of(HOUR, parts=3), but=[".txt"])
    change(bucket)
    feed = Polled(bucket)
    await feed.poll(once=True)
    assert (feed.arrived, lack in feed[HOUR].waiting_for[0]) == (set(), True)


PART = f"02-{STEM}.tsv.gz"
TEMPORARY = [
    *(f"{PART}{end}" for end in (".tmp", ".0a1b.partial", ".6E3fa1bC", "_.gstmp", ".!sync", "~")),
    f".{PART}.Xy12Ab",
    f".in.{PART}.",
    f"tmp_{PART}",
    f".syncthing.{PART}.tmp",
    f"~syncthing~{PART}.tmp",
    f"02-{STEM}.tmp",
    f".azDownload-0f8fad5b-d9cb-469f-a165-70867728950e-{PART}",
]


@pytest.mark.parametrize("naming", [{}, {"source_pattern": "*-shop_*.tsv.gz"}])
@pytest.mark.parametrize("name", TEMPORARY)
async def test_a_last_part_under_any_temporary_name_is_waited_for(bucket, name, naming):
    bucket.lists_by_prefix = False
    bucket.put_all(files_of(HOUR, parts=2), but=[".txt", PART])
    bucket.put(name)
    feed = Polled(bucket, naming=naming)
    await feed.poll(after=timedelta(hours=1))
    await feed.poll(after=timedelta(hours=1))
    assert not feed.arrived
    assert f"{PART} is being uploaded, as {name}" in feed[HOUR].waiting_for

    bucket.remove(name)
    bucket.put(PART)
    await feed.poll(after=timedelta(hours=1))
    assert paths(feed[HOUR]) == [f"01-{STEM}.tsv.gz", PART]


@pytest.mark.parametrize(
    "name",
    [
        *(f"{PART}.md5", f".{PART}.crc", f"{PART}.scanned", f"03-{STEM}.tsv.gz.bak"),
        *(f"{STEM}.txt.processed", f"{STEM}.zip.processed", f"01-{STEM}.tsv.xlsx"),
    ],
)
async def test_a_file_that_stays_beside_the_parts_holds_nothing_up(bucket, name):
    bucket.put_all(files_of(HOUR, parts=2), but=[".txt"])
    bucket.put(name)
    feed = Polled(bucket)
    await feed.poll(after=timedelta(hours=1))
    assert len(paths(feed[HOUR])) == 2


async def test_a_finish_file_needs_no_wait_but_an_old_one_proves_nothing(bucket):
    bucket.put_all({f"{STEM}.tar.gz": b"hits", f"{STEM}.fin": b""})
    feed = Polled(bucket)
    await feed.poll(after=AT_ONCE)
    before = feed[HOUR].delivery
    bucket.put(f"{STEM}.tar.gz", b"half")
    await feed.poll(after=AT_ONCE)
    assert feed[HOUR].delivery == before
    bucket.put(f"{STEM}.fin", b"")
    await feed.poll(after=AT_ONCE)
    assert feed[HOUR].delivery.fingerprint != before.fingerprint


async def test_of_two_shapes_only_the_newer_is_loaded(bucket):
    bucket.put_all({f"{STEM}.zip": b"x", f"{STEM}.tar.gz": b"y"})
    feed = Polled(bucket)
    await feed.poll()
    assert paths(feed[HOUR]) == [f"{STEM}.tar.gz"]
    assert [problem.path for problem in feed.problems] == [f"{STEM}.zip"]


@pytest.mark.parametrize("gone", ["03-", "01-shop", "lookup"])
async def test_a_vanished_file_deletes_nothing(bucket, gone):
    bucket.put_all(files_of(HOUR, parts=3), but=[".txt"])
    feed = Polled(bucket)
    await feed.poll()
    before = feed[HOUR].delivery
    bucket.remove(gone)
    await feed.poll(once=True)
    assert (feed[HOUR].delivery, feed[HOUR].waiting_for) == (before, ())


async def test_a_part_left_over_from_a_longer_delivery_is_never_loaded_with_the_resend(bucket):
    bucket.put_all(files_of(HOUR, parts=3), but=[".txt"])
    feed = Polled(bucket)
    await feed.poll()
    before = feed[HOUR].delivery
    bucket.put_all(files_of(HOUR, parts=2, hits=b"all hits"), but=[".txt"])
    await feed.poll(once=True)
    assert feed[HOUR].delivery == before
    assert [problem.path for problem in feed.problems] == [f"03-{STEM}.tsv.gz"]
    bucket.remove("03-")
    await feed.poll(once=True)
    assert len(paths(feed[HOUR])) == 2


async def test_routine_polls_find_more_parts_than_were_ever_seen(bucket):
    bucket.put_all(files_of(Period(DAY, 12)), but=[".txt"])
    feed = Polled(bucket)
    await feed.poll()
    bucket.put_all(files_of(HOUR, parts=9), but=[".txt"])
    await feed.poll()
    assert len(paths(feed[HOUR])) == 9


async def test_renamed_files_with_no_lookups_arrive(bucket):
    bucket.put("clickstream_20260301-13.csv")
    naming = {"source_pattern": "clickstream_*.csv", "date_start": 12, "date_end": 19}
    feed = Polled(bucket, naming=naming | {"hour_start": 20, "hour_end": 22})
    await feed.poll()
    assert (paths(feed[HOUR]), feed[HOUR].delivery.lookup_files) == (
        ["clickstream_20260301-13.csv"],
        (),
    )


async def test_a_folder_with_a_temporary_name_holds_nothing_up(bucket):
    for name, content in files_of(HOUR, parts=2).items():
        bucket.put(f"tmp_2026-03-01/{name}", content)
    feed = Polled(bucket)
    await feed.poll(once=True)
    assert feed.arrived == {HOUR}
