"""What every kind of connection promises, each against its server."""

import asyncio
import logging
import os
import random
import traceback
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from tests.support.connections import connect, content, paths, stream
from tests.support.servers import BUCKET_KINDS, KINDS, WRONG_SECRET
from tests.support.servers.relay import relay_to
from tests.support.servers.running import IS_ROOT, serving
from watcherd.connections.base import NotFoundError, SourceError

MIB = 1 << 20


def kinds(*names):
    return pytest.mark.parametrize("kind", names)


every_kind = kinds(*KINDS)
remote_kinds = kinds(*KINDS[1:])
writing_kinds = kinds("local", *BUCKET_KINDS)


@pytest.fixture
def server(servers, kind):
    return servers(kind)


@every_kind
async def test_lists_below_a_folder_and_by_prefix(server, remote_path):
    files = {"a1": b"1", "a2": b"", "b": b"333", "ab/deep/c": b"4444", "x/a3": b"55555"}
    server.put_all(f"{remote_path}/feed", files)
    server.put_all(f"{remote_path}/feed2", {"a4": b"a neighbour"})
    top = f"{remote_path}/feed"
    async with connect(server.entry) as connection:
        listed = [file async for file in connection.list(f"/{top}/")]
        assert {f.path: f.size for f in listed} == {f"{top}/{n}": len(files[n]) for n in files}
        assert all(abs(f.modified - datetime.now(UTC)) < timedelta(minutes=5) for f in listed)
        assert await paths(connection, top, "a") == [f"{top}/a1", f"{top}/a2", f"{top}/ab/deep/c"]
        assert await paths(connection, top, "ab/de") == [f"{top}/ab/deep/c"]
        assert await paths(connection, top, "none/a") == []
        assert {f"{top}/b", f"{top}/x/a3"} <= set(await paths(connection, top, "", "b"))


@every_kind
async def test_paths_start_at_the_root_and_cannot_leave_it(server, remote_path):
    server.put_all(remote_path, {"root/a": b"inside", "root2/b": b"outside"})
    root = f"{server.entry.get('root', '.')}/{remote_path}/root"
    async with connect(server.entry, root=root) as connection:
        assert await paths(connection, "") == ["a"]
        assert await content(connection, "/a") == b"inside"
        for call in (content(connection, "../root2/b"), paths(connection, "x/../../root2")):
            with pytest.raises(SourceError, match="leaves the connection's root"):
                await call


@every_kind
async def test_pages_past_a_thousand_names(server, kind, remote_path, monkeypatch):
    if kind == "azure":
        monkeypatch.setattr("watcherd.connections.kinds.azure.PAGE_SIZE", 1000)
    names = [f"{number:04}" for number in range(1003)]
    server.put_all(remote_path, dict.fromkeys(names, b"x"))
    async with connect(server.entry) as connection:
        assert await paths(connection, remote_path) == [f"{remote_path}/{n}" for n in names]
        # HDFS asks its stand-by name node first.
        assert connection.list_calls == {"local": 1, "sftp": 1, "ftp": 1, "hdfs": 3}.get(kind, 2)
        if kind in BUCKET_KINDS:
            assert len(await paths(connection, remote_path, "100")) == 3
            assert connection.list_calls == 3
        if kind in ("s3", "gcs"):  # Azurite does not know where to start
            assert f"{remote_path}/0990" in await paths(connection, remote_path, "", "0990")
            assert connection.list_calls == 4


@every_kind
async def test_odd_names(server, remote_path):
    names = [
        "a b.txt",
        " lead",
        "é 日本.tsv",
        "a+b",
        "50%25",
        "q?x=1&y#z",
        "-l",
        "[a]*;'\"",
        "a -> b",
    ]
    names += ["d +%[é]/Jan 1 2020 f"]
    server.put_all(remote_path, {name: name.encode() for name in names})
    async with connect(server.entry) as connection:
        assert await paths(connection, remote_path) == sorted(f"{remote_path}/{n}" for n in names)
        for name in names:
            assert await content(connection, f"{remote_path}/{name}") == name.encode()


@every_kind
async def test_reads_from_an_offset_and_many_at_once(server, remote_path):
    server.put_all(remote_path, {"digits": b"0123456789", "empty": b""})
    async with connect(server.entry) as connection:
        reads = [content(connection, f"{remote_path}/digits", n) for n in (0, 1, 4, 9, 10)]
        assert await asyncio.gather(*reads) == [b"0123456789", b"123456789", b"456789", b"9", b""]
        assert await content(connection, f"{remote_path}/empty") == b""


@every_kind
async def test_the_version_follows_the_content(server, remote_path):
    async with connect(server.entry) as connection:

        async def version():
            return [file.version async for file in connection.list(remote_path)]

        server.put(f"{remote_path}/a", b"old")
        if server.folder:  # within the minute, which FTP's LIST would not show
            earlier = (server.folder / remote_path / "a").stat().st_mtime - 2
            os.utime(server.folder / remote_path / "a", (earlier, earlier))
        old = await version()
        assert await version() == old
        server.put(f"{remote_path}/a", b"new")
        assert await version() != old


@every_kind
async def test_a_missing_file_or_folder(server, kind, remote_path):
    async with connect(server.entry) as connection:
        with pytest.raises(NotFoundError, match=f"Cannot read .*{remote_path}/a: "):
            await content(connection, f"{remote_path}/a")
        if kind in BUCKET_KINDS:
            assert await paths(connection, remote_path) == []
        else:
            with pytest.raises(NotFoundError, match=f"Cannot list .*{remote_path}: "):
                await paths(connection, remote_path)


@kinds(*BUCKET_KINDS)
async def test_a_missing_bucket_is_no_missing_folder(server, kind):
    absent = {"container" if kind == "azure" else "bucket": "absent"}
    async with connect(server.entry, **absent) as connection:
        with pytest.raises(SourceError, match="no such bucket") as failure:
            await paths(connection, "")
    assert not isinstance(failure.value, NotFoundError)


@contextmanager
def unprivileged(is_needed):
    os.seteuid(65534 if is_needed else os.geteuid())
    try:
        yield
    finally:
        os.seteuid(os.getuid())


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("hdfs", 0),
        *((kind, mode) for kind in ("local", "sftp", "ftp") for mode in (0, 0o111, 0o444)),
    ],
)
async def test_an_unreadable_sub_folder_fails_the_listing(server, kind, mode, remote_path):
    server.put_all(remote_path, {"a": b"", "locked/b": b""})
    locked = server.folder / remote_path / "locked"
    async with connect(server.entry) as connection:
        locked.chmod(mode)
        try:
            with (
                unprivileged(IS_ROOT and kind == "local"),
                pytest.raises(SourceError, match="locked"),
            ):
                await paths(connection, remote_path)
        finally:
            locked.chmod(0o755)


@kinds("local", "sftp", "ftp")
async def test_links_loops_and_special_files(server, remote_path):
    server.put_all(remote_path, {"feed/real/a": b"a", "feed/lost+found/x": b"", "other/b": b"bb"})
    feed = server.folder / remote_path / "feed"
    links = {"alias": "real", "real/up": "..", "more": "../other", "file": "real/a"}
    for name, target in (links | {"nothing": "absent", "self": "self"}).items():
        (feed / name).symlink_to(target)
    os.mkfifo(feed / "pipe")
    (feed / os.fsdecode(b"caf\xe9")).touch()
    async with connect(server.entry) as connection:
        sizes = [
            (f.path.split("/", 2)[2], f.size) async for f in connection.list(f"{remote_path}/feed")
        ]
    assert sorted(sizes) == [(r"caf\xe9", 0), ("file", 1), ("more/b", 2), ("real/a", 1)]

    root = f"{server.entry.get('root', '.')}/{remote_path}/feed"
    async with connect(server.entry, root=root) as connection:
        connection.stays_in_root = True
        assert sorted(await paths(connection, "")) == [r"caf\xe9", "file", "real/a"]
        assert "alias/a" in await paths(connection, "alias")
        with pytest.raises(SourceError, match="behind a link"):
            await paths(connection, "more")


@remote_kinds
async def test_wrong_credentials_are_named_but_not_shown(server, remote_path, caplog):
    caplog.set_level(logging.DEBUG)
    with server.checking_credentials():
        async with connect(server.entry, **server.wrong_credentials) as connection:
            for call in (paths(connection, remote_path), content(connection, "a")):
                with pytest.raises(SourceError, match="access was refused") as failure:
                    await call
                assert not failure.value.retryable
                shown = "".join(traceback.format_exception(failure.value)) + caplog.text
                assert WRONG_SECRET.rstrip("=") not in shown
                assert "PRIVATE KEY" not in shown


@remote_kinds
async def test_a_server_that_hangs_and_comes_back(server, remote_path):
    server.put(f"{remote_path}/a", b"a")
    async with (
        relay_to(server) as relay,
        connect(relay.entry, timeout="0.2s", retries=0) as connection,
    ):
        relay.hangs = True
        for call in (paths(connection, remote_path), content(connection, f"{remote_path}/a")):
            with pytest.raises(SourceError, match=r"no answer came within 0\.2s") as failure:
                await call
            assert failure.value.retryable
        relay.hangs = False
        connection._seconds = 60  # a busy machine may need longer for a true answer
        assert await paths(connection, remote_path) == [f"{remote_path}/a"]


@remote_kinds
async def test_a_cut_download_resumes_at_its_offset(server, remote_path, monkeypatch):
    monkeypatch.setattr("watcherd.connections.guard._FIRST_PAUSE", 0)
    data = random.Random(1).randbytes(10 * MIB)
    server.put(f"{remote_path}/big", data)
    # No connection lasts for the whole file, so starting over would never end.
    async with relay_to(server, cut_after=5 * MIB) as relay, connect(relay.entry) as connection:
        assert await content(connection, f"{remote_path}/big") == data
    assert relay.cuts


@kinds("s3", "gcs", "azure", "hdfs")
@pytest.mark.parametrize("page", ["", "{}", "<html><body>Sign in to the proxy</body></html>"])
async def test_a_web_page_is_no_empty_folder(server, kind, page):
    async def answer(request):
        return web.Response(text=page, content_type="application/xml")

    with serving(answer) as port:
        address = f"http://127.0.0.1:{port}"
        changes = {"name_nodes": address} if kind == "hdfs" else {"endpoint": f"{address}/acct"}
        async with connect(server.entry, retries=0, **changes) as connection:
            with pytest.raises(SourceError, match=r"the answer is not|the server answered 500"):
                await paths(connection, "")


@kinds("s3", "gcs", "azure", "hdfs")
async def test_retries_are_bounded_and_each_is_counted(server, kind, monkeypatch):
    monkeypatch.setattr("watcherd.connections.guard._FIRST_PAUSE", 0)
    requests = []

    async def busy(request):
        requests.append(request)
        return web.Response(status=503)

    with serving(busy) as port:
        address = f"http://127.0.0.1:{port}"
        changes = {"name_nodes": address} if kind == "hdfs" else {"endpoint": f"{address}/acct"}
        async with connect(server.entry, retries=2, **changes) as connection:
            with pytest.raises(SourceError, match="503"):
                await paths(connection, "")
    assert connection.list_calls == len(requests) == 3


@writing_kinds
async def test_writes_replaces_and_removes_under_a_new_root(server, remote_path):
    big = random.Random(2).randbytes(9 * MIB)
    root = f"{server.entry.get('root', '.')}/{remote_path}/new"
    async with connect(server.entry, root=root) as storage:
        for chunks in ([b"a", b"b"], [], [big[:5], big[5:]]):
            await storage.write("a b/c+%", stream(*chunks))
            assert await content(storage, "a b/c+%") == b"".join(chunks)
        assert await paths(storage, "") == ["a b/c+%"]
        await storage.remove("a b/c+%")
        await storage.remove("a b/c+%")
        assert await paths(storage, "") == []


@writing_kinds
async def test_a_failed_write_leaves_the_old_file(server, remote_path):
    server.put(f"{remote_path}/a", b"old")
    async with connect(server.entry) as storage:
        with pytest.raises(SourceError, match="the source broke"):
            chunks = stream(bytes(9 * MIB), SourceError("the source broke"))
            await storage.write(f"{remote_path}/a", chunks)
        assert await paths(storage, remote_path) == [f"{remote_path}/a"]
        assert await content(storage, f"{remote_path}/a") == b"old"
