from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from tests.support.connections import connect, content, paths
from watcherd.connections.base import NotFoundError
from watcherd.feeds.delivery import DeliveredFile, Delivery
from watcherd.feeds.period import Period
from watcherd.runs.spark.staging import ChangedError, clear_landing, land

FILES = {"01-a.tsv": b"one", "02-a.tsv": b"second", "lookups/01-a.tsv": b"1\tx", "a.txt": b""}
SENT = datetime(2026, 3, 2, tzinfo=UTC)
DESCRIBED = [DeliveredFile(path, len(data), "plain") for path, data in FILES.items()]
DELIVERY = Delivery(
    Period(date(2026, 3, 1), 5), "v1", SENT, tuple(DESCRIBED[:2]), (DESCRIBED[2],), 2, DESCRIBED[3]
)


def uris(delivery):
    return [file.path for file in (*delivery.data_files, *delivery.lookup_files, delivery.marker)]


def on_disk(delivery):
    return [Path(uri.removeprefix("file://")) for uri in uris(delivery)]


def feed_on(server, path):
    server.put_all(path, FILES)
    return connect(server.entry, root=f"{server.entry.get('root', '.')}/{path}")


@pytest.fixture
async def store(tmp_path):
    async with connect({"type": "local"}, root=tmp_path / "lake") as store:
        yield store


@pytest.mark.parametrize("kind", ["sftp", "ftp", "hdfs"])
async def test_copies_and_clears_and_leaves_the_source(servers, kind, remote_path, store, tmp_path):
    async with feed_on(servers(kind), remote_path) as source:
        before = {file async for file in source.list("")}
        copies = on_disk(await land(source, store, "landing", DELIVERY))
        assert [copy.read_bytes() for copy in copies] == list(FILES.values())
        assert [copy.name for copy in copies] == [Path(path).name for path in FILES]
        await clear_landing(store, "landing")
        assert not list((tmp_path / "lake").iterdir())
        await clear_landing(store, "landing")
        assert {file async for file in source.list("")} == before


async def test_lands_in_a_bucket(servers, remote_path):
    async with (
        feed_on(servers("sftp"), remote_path) as source,
        connect(servers("s3").entry) as bucket,
    ):
        landed = await land(source, bucket, remote_path, DELIVERY)
        copies = [await content(bucket, uri.removeprefix("s3://feeds/")) for uri in uris(landed)]
        assert copies == list(FILES.values())
        await clear_landing(bucket, remote_path)
        assert await paths(bucket, remote_path) == []


async def test_a_bucket_is_read_in_place(servers, remote_path, store, tmp_path):
    async with feed_on(servers("s3"), remote_path) as source:
        landed = await land(source, store, "landing", DELIVERY)
    assert uris(landed) == [f"s3://feeds/{remote_path}/{path}" for path in FILES]
    assert not (tmp_path / "lake").exists()


async def test_a_second_try_keeps_copies_but_a_resend_does_not(servers, remote_path, store):
    server = servers("hdfs")
    async with feed_on(server, remote_path) as source:
        (server.folder / remote_path / "02-a.tsv").unlink()
        with pytest.raises(NotFoundError, match="02-a"):
            await land(source, store, "landing", DELIVERY)
        server.put_all(remote_path, FILES | {"01-a.tsv": b"new"})
        again = on_disk(await land(source, store, "landing", DELIVERY))
        resent = on_disk(await land(source, store, "landing", replace(DELIVERY, fingerprint="v2")))
    assert [copy.read_bytes() for copy in again] == list(FILES.values())
    assert resent[0].read_bytes() == b"new"


@pytest.mark.parametrize("now", [b"o", b"one more"])
async def test_a_file_of_another_size_is_not_landed(servers, remote_path, store, now):
    async with feed_on(servers("hdfs"), remote_path) as source:
        servers("hdfs").put(f"{remote_path}/01-a.tsv", now)
        with pytest.raises(ChangedError, match=r"01-a\.tsv no longer has the 3 bytes"):
            await land(source, store, "landing", DELIVERY)
    assert len(await paths(store, "landing")) == len(FILES) - 1
