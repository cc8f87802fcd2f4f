import asyncio
import os
from datetime import UTC, datetime

import pytest

from tests.support.connections import connect, content, paths
from tests.support.servers import ftp
from watcherd.connections.base import SourceError
from watcherd.connections.kinds.ftp_session import FtpSession, Line, parse_list, parse_mlsd


async def test_clear_text_is_used_only_on_request():
    with ftp.start(tls=False) as server:
        server.put("a", b"a")
        async with connect(server.entry, tls=True) as connection:
            with pytest.raises(SourceError, match=r"offers no TLS.*tls: false"):
                await paths(connection, "")
        async with connect(server.entry) as connection:
            assert await paths(connection, "") == ["a"]
            assert await content(connection, "a") == b"a"


async def test_keeps_within_the_servers_limit_on_sessions():
    with ftp.start(tls=False, max_per_ip=3) as server:
        server.put("a", b"a")
        async with connect(server.entry, max_sessions=2, retries=0) as connection:
            assert await asyncio.gather(*(content(connection, "a") for _ in range(8))) == [b"a"] * 8


async def test_sessions_that_the_server_has_ended_cost_one_retry_in_all():
    with ftp.start(tls=False, idle_session_timeout=1) as server:
        server.put("a", b"a")
        async with connect(server.entry, retries=1) as connection:
            await asyncio.gather(*(content(connection, "a") for _ in range(4)))
            await asyncio.sleep(1.5)
            assert await content(connection, "a") == b"a"


async def test_the_certificate_is_checked_unless_turned_off(servers, remote_path):
    server = servers("ftp")
    server.put(f"{remote_path}/a", b"a")
    async with connect(server.entry, ca_file=None) as connection:
        with pytest.raises(SourceError, match=r"certificate is not trusted \(self.signed"):
            await paths(connection, remote_path)
    async with connect(server.entry, ca_file=None, verify=False) as connection:
        assert await content(connection, f"{remote_path}/a") == b"a"


async def test_a_name_cannot_carry_a_second_command(servers):
    async with connect(servers("ftp").entry) as connection:
        with pytest.raises(SourceError, match="line break"):
            await content(connection, "a\r\nDELE b")


async def test_times_are_exact_and_not_asked_for_once_settled(servers, remote_path, monkeypatch):
    server, asked, ask = servers("ftp"), [], FtpSession.modified
    monkeypatch.setattr("watcherd.connections.kinds.ftp._LIST_RESOLUTION", 0)
    monkeypatch.setattr(FtpSession, "modified", lambda *given: asked.append(1) or ask(*given))
    server.put(f"{remote_path}/a", b"a")
    written = datetime(2020, 2, 29, 23, 59, 58, tzinfo=UTC)
    os.utime(server.folder / remote_path / "a", (written.timestamp(),) * 2)
    for _ in range(2):
        async with connect(server.entry) as connection:
            assert [file.modified async for file in connection.list(remote_path)] == [written]
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("parse", "text", "line"),
    [
        (parse_list, "-rw-r--r-- 1 u g 12 Jan  5  2020 a b", Line("a b", "file", 12)),
        (
            parse_list,
            "-rw-r--r--+ 1 u 12 Jan 05 9:30 3 May 1 2020 x",
            Line("3 May 1 2020 x", "file", 12),
        ),
        (parse_list, "lrwxrwxrwx 1 u g 1 Dec 30 10:00 a -> b", Line("a", "link", 1)),
        (parse_list, "01-05-20  09:30PM       <DIR>          d", Line("d", "folder")),
        (parse_list, "01-05-2020  21:30     12 a b", Line("a b", "file", 12)),
        (parse_list, "total 8", None),
        (parse_mlsd, "type=cdir;modify=20200105213000; /home", None),
        (parse_mlsd, "type=OS.unix=slink:/x; a", Line("a", "link")),
        (
            parse_mlsd,
            "Type=file;Size=12;Modify=20200105213000.123; A; b",
            Line("A; b", "file", 12, datetime(2020, 1, 5, 21, 30, tzinfo=UTC)),
        ),
    ],
)
def test_listing_lines(parse, text, line):
    assert parse(text) == line


@pytest.mark.parametrize("parse", [parse_list, parse_mlsd])
def test_an_unknown_line_is_not_skipped(parse):
    with pytest.raises(SourceError, match="unknown form"):
        parse("FEED.TXT;1 12 5-JAN-2020")
