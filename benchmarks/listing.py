"""List calls and poll time in large buckets, through the real S3 connection.

    python -m benchmarks.listing [FILES ...]

The server is a small stand-in on loopback that answers ListObjectsV2 and GetObject from memory.
"""

import asyncio
import hashlib
import multiprocessing
import resource
import socket
import sys
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime, timedelta

from aiohttp import web
from pydantic import TypeAdapter

from benchmarks.measuring import describe_machine
from watcherd.config.sections.connections import S3Config
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.opening import open_connection
from watcherd.watching.survey import Sighting, survey

NOW = datetime(2026, 3, 2, 18, tzinfo=UTC)  # the last seven days span two months
WEEK = (NOW.date() - timedelta(days=7), NOW.date())
SUITES = ("shop", "shop_eu", "blog")
LAYOUTS = {"flat": "feed/", "dated": "feed/{:%Y/%m/%d}/"}
PAGE = 1000
CONTENT = b"hits"
MD5 = hashlib.md5(CONTENT, usedforsecurity=False).hexdigest()
SIGHTING = TypeAdapter(Sighting)


def keys_of(layout: str, files: int) -> list[str]:
    """Returns the keys of hourly deliveries of three files each, for every suite."""
    keys = []
    for hours in range(1, -(-files // (3 * len(SUITES))) + 1):
        hour = NOW - timedelta(hours=hours)
        folder = LAYOUTS[layout].format(hour)
        for stem in (f"{suite}_{hour:%Y%m%d-%H}0000" for suite in SUITES):
            names = (f"{stem}.txt", f"01-{stem}.tsv.gz", f"{stem}-lookup_data.tar.gz")
            keys += [folder + name for name in names]
    return sorted(keys)


def content_of(key: str) -> bytes:
    if not key.endswith(".txt"):
        return CONTENT
    stem = key.rpartition("/")[2].removesuffix(".txt")
    details = f"MD5-Digest: {MD5}\nFile-Size: {len(CONTENT)}\n"
    return (
        "Datafeed-Manifest-Version: 1.0\nLookup-Files: 1\nData-Files: 1\nTotal-Records: 1\n\n"
        f"Lookup-File: {stem}-lookup_data.tar.gz\n{details}\n"
        f"Data-File: 01-{stem}.tsv.gz\n{details}Record-Count: 1"
    ).encode()


def serve(listener: socket.socket, layout: str, files: int) -> None:
    keys = keys_of(layout, files)

    async def list_objects(request: web.Request) -> web.Response:
        prefix = request.query.get("prefix", "")
        after = request.query.get("continuation-token") or request.query.get("start-after", "")
        first = max(bisect_left(keys, prefix), bisect_right(keys, after))
        end = bisect_left(keys, f"{prefix}\U0010ffff")
        page = keys[first : min(end, first + PAGE)]
        ending = "<IsTruncated>false</IsTruncated>"
        if first + PAGE < end:
            token = f"<NextContinuationToken>{page[-1]}</NextContinuationToken>"
            ending = f"<IsTruncated>true</IsTruncated>{token}"
        contents = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(content_of(key))}</Size><ETag>1</ETag>"
            "<LastModified>2026-03-02T17:00:00.000Z</LastModified></Contents>"
            for key in page
        )
        return web.Response(text=f"<ListBucketResult>{contents}{ending}</ListBucketResult>")

    async def get_object(request: web.Request) -> web.Response:
        return web.Response(body=content_of(request.match_info["key"]), headers={"ETag": "1"})

    app = web.Application()
    app.add_routes([web.get("/feeds", list_objects), web.get("/feeds/{key:.+}", get_object)])
    web.run_app(app, sock=listener, print=None)


class Ledger(Mapping[str, Sighting]):
    """Holds JSON and parses on demand, as the daemon's does."""

    def __init__(self, rows: dict[str, bytes]) -> None:
        self._rows = rows

    def __getitem__(self, key: str) -> Sighting:
        return SIGHTING.validate_json(self._rows[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


async def poll_four_ways(port: int) -> list[str]:
    settings = S3Config.model_validate(
        {
            "type": "s3",
            "bucket": "feeds",
            "region": "us-east-1",
            "endpoint": f"http://127.0.0.1:{port}",
            "access_key_id": "dummy",
            "secret_access_key": "dummy",
        }
    )
    watcher = WatcherConfig.model_validate(
        {"connection": "s3", "path": "feed", "report_suite": "shop", "timezone": "UTC"}
    )
    rows: dict[str, bytes] = {}
    cells = []
    async with open_connection(settings) as connection:

        async def poll(days: tuple[date, date] | None, expected: int | None) -> None:
            calls, started = connection.list_calls, time.perf_counter()
            seen = await survey(connection, watcher, Ledger(rows), days, NOW)
            seconds = time.perf_counter() - started
            arrived = [sighting for sighting in seen.sightings if sighting.delivery]
            if seen.problems or not (len(arrived) == expected or (expected is None and arrived)):
                sys.exit(f"The poll found {len(arrived)} deliveries, and {seen.problems}.")
            rows.update((each.period.key, SIGHTING.dump_json(each)) for each in arrived)
            cells.append(f"{connection.list_calls - calls} calls, {seconds:.2f} s")

        await poll(None, None)
        await poll(WEEK, 0)
        del rows[max(rows)]
        await poll(WEEK, 1)
        await poll(None, 0)
    return [*cells, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000} MB"]


def in_own_process(port: int) -> list[str]:
    return asyncio.run(poll_four_ways(port))


def main() -> None:
    print(describe_machine())
    print("| files | layout | first sweep | nothing new | one new | later sweep | peak memory |")
    print("| --- " * 7 + "|")
    for files in map(int, sys.argv[1:] or ("20000", "200000")):
        for layout in LAYOUTS:
            with socket.create_server(("127.0.0.1", 0)) as listener, ProcessPoolExecutor(1) as pool:
                server = multiprocessing.Process(target=serve, args=(listener, layout, files))
                server.start()
                try:
                    cells = pool.submit(in_own_process, listener.getsockname()[1]).result()
                finally:
                    server.terminate()
            print(f"| {files:,} | {layout} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
