"""A bucket in memory that counts what a real one would bill, and a watcher that polls it."""

import hashlib
from bisect import bisect_left
from collections import Counter
from datetime import UTC, date, datetime, timedelta

from pydantic import TypeAdapter

from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.base import NotFoundError
from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.period import Period
from watcherd.watching.survey import Sighting, survey

PAGE = 1000
_JSON = TypeAdapter(Sighting)


def stem_of(suite: str, period: Period) -> str:
    if period.hour is None:
        return f"{suite}_{period.day}"
    return f"{suite}_{period.day:%Y%m%d}-{period.hour:02}0000"


def manifest_of(data: dict[str, bytes], lookups: dict[str, bytes]) -> bytes:
    def block(kind, name, content):
        digest = hashlib.md5(content).hexdigest()
        return f"\n\n{kind}-File: {name}\nMD5-Digest: {digest}\nFile-Size: {len(content)}"

    return (
        f"Datafeed-Manifest-Version: 1.0\nLookup-Files: {len(lookups)}\n"
        f"Data-Files: {len(data)}\nTotal-Records: {10 * len(data)}"
        + "".join(block("Lookup", *file) for file in lookups.items())
        + "".join(block("Data", *file) + "\nRecord-Count: 10" for file in data.items())
    ).encode()


def files_of(period, *, suite="shop", parts=1, hits=b"hits", lookups=True) -> dict[str, bytes]:
    """A multi-part gzip delivery by name, with its manifest last."""
    stem = stem_of(suite, period)
    data = {f"{part:02}-{stem}.tsv.gz": hits for part in range(1, parts + 1)}
    lookup = {f"{stem}-lookup_data.tar.gz": b"lookups"} if lookups and parts else {}
    return lookup | data | {f"{stem}.txt": manifest_of(data, lookup)}


class MemoryBucket:
    lists_by_prefix = True

    def __init__(self, now=datetime(2026, 3, 2, 6, tzinfo=UTC)):
        self.now = now
        self.files: dict[str, ListedFile] = {}
        self.contents: dict[str, bytes] = {}
        self.list_calls = 0
        self.reads = Counter()
        self._uploads = 0
        self._sorted: list[str] = []

    def put(self, path, content=b"x", *, modified=None, archived=False):
        self._uploads += 1
        self.now += timedelta(microseconds=1)
        version = str(self._uploads)
        self.files[path] = ListedFile(path, len(content), version, modified or self.now, archived)
        self.contents[path] = content
        self._sorted = []

    def put_all(self, files, folder="", *, but=(), **options):
        for name, content in files.items():
            if not any(word in name for word in but):
                self.put(folder + name, content, **options)

    def remove(self, *words):
        self.files = {p: f for p, f in self.files.items() if not any(w in p for w in words)}
        self._sorted = []

    async def list(self, folder, prefix="", start=""):
        top = f"{folder}/" if folder else ""
        self._sorted = paths = self._sorted or sorted(self.files)
        first = bisect_left(paths, top + max(prefix, start))
        self.list_calls += 1
        for index in range(first, bisect_left(paths, f"{top}{prefix}\U0010ffff")):
            self.list_calls += index > first and not (index - first) % PAGE
            yield self.files[paths[index]]

    async def read(self, path, offset=0):
        if path not in self.files:
            raise NotFoundError(f"{path} is not there")
        self.reads[path] += 1
        yield self.contents[path][offset:]

    def uri(self, path):
        return f"s3://feeds/{path}"


class Polled:
    """Keeps sightings between polls as JSON, as the ledger does."""

    def __init__(self, bucket, **settings):
        defaults = {"connection": "c", "report_suite": "shop", "timezone": "UTC"}
        self.watcher = WatcherConfig.model_validate(defaults | settings)
        self.bucket = bucket
        self.known: dict[str, Sighting] = {}
        self.problems = ()
        self.list_calls = 0

    async def poll(self, *, sweep=False, once=False, after=timedelta(minutes=30)):
        self.bucket.now += after
        today: date = self.bucket.now.date()
        days = None if sweep else (today - timedelta(days=7), today)
        before = self.bucket.list_calls
        seen = await survey(self.bucket, self.watcher, self.known, days, self.bucket.now, once)
        self.list_calls = self.bucket.list_calls - before
        self.problems = seen.problems
        for sighting in seen.sightings:
            self.known[sighting.period.key] = _JSON.validate_json(_JSON.dump_json(sighting))
        return seen.sightings

    def __getitem__(self, period: Period) -> Sighting:
        return self.known[period.key]

    @property
    def arrived(self) -> set[Period]:
        return {sighting.period for sighting in self.known.values() if sighting.delivery}
