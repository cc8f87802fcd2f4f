"""Reads one delivered file in a task: a part with hits, or a file of lookups."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain

from watcherd.contract.spec import FeedSpec
from watcherd.feeds.delivery import DeliveredFile, Delivery
from watcherd.text.wording import counted, listed
from watcherd_jobs.hits.screen import Screen
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.loader.files.archives import Member, holds_hits, is_archive, members, read_whole
from watcherd_jobs.loader.files.blocks import blocks_of
from watcherd_jobs.loader.files.chunks import ChunkWriter, LoadAddress
from watcherd_jobs.loader.files.damage import DamageError, Fault, FaultError
from watcherd_jobs.loader.files.download import Downloader, HashingReader, name_of
from watcherd_jobs.loader.files.header import HEADER_FILE, Header, as_header, parse_header
from watcherd_jobs.loader.files.lookups import LookupKeeper
from watcherd_jobs.loader.files.raw_rows import Counts, HitSorter

# Each searched file's header, or None if it has none. A task's jobs share this cache, since Adobe
# packs the header behind megabytes of other lookups.
Headers = dict[DeliveredFile, Header | None]


@dataclass(frozen=True)
class FileResult:
    name: str
    fault: Fault | None = None
    files: tuple[DataFile, ...] = ()
    columns: tuple[str, ...] | None = None
    counts: Counts = field(default_factory=Counts)
    lookups: dict[str, str] = field(default_factory=dict)
    has_header: bool = False  # among its own members


@dataclass(frozen=True)
class LookupJob:
    file: DeliveredFile
    sources: Downloader
    lake: Lake
    prefix: str
    feed: FeedSpec
    headers: Headers

    def run(self) -> FileResult:
        keeper = LookupKeeper(self.lake, self.prefix, self.feed)
        try:
            with self.sources.open(self.file) as source:
                for member in members(source):
                    # Another hour's whole archive may stand in for the lookups.
                    if not (
                        is_archive(self.file)
                        and holds_hits(member, self.file, self.feed.event_file)
                    ):
                        keeper.offer(member)
        except FaultError as error:
            return FileResult(name_of(self.file), error.fault)
        with suppress(DamageError):  # a part that needs this header meets the damage itself
            self.headers[self.file] = None if keeper.header is None else parse_header(keeper.header)
        return FileResult(name_of(self.file), lookups=keeper.hashes)


@dataclass(frozen=True)
class PartJob:
    delivery: Delivery
    part: int
    sources: Downloader
    address: LoadAddress
    feed: FeedSpec
    screen: Screen
    headers: Headers

    @property
    def file(self) -> DeliveredFile:
        return self.delivery.data_files[self.part]

    def run(self) -> FileResult:
        writer = ChunkWriter(self.address, self.part, name_of(self.file))
        keeper = LookupKeeper(self.address.lake, self.address.prefix, self.feed)
        reader = _PartReader(self, writer)
        try:
            with self.sources.open(self.file) as source:
                reader.read(source, keeper)
            files = writer.finish()
        except FaultError as error:
            writer.abandon()
            return FileResult(name_of(self.file), error.fault)
        except BaseException:
            writer.abandon()
            raise
        return FileResult(
            name=name_of(self.file),
            files=tuple(files),
            columns=reader.header.columns if reader.header else None,
            counts=reader.counts,
            lookups=keeper.hashes,
            has_header=keeper.header is not None,
        )

    def find_header(self, passed: bytes | None) -> Header | None:
        """Looks for the header in this archive, then in the lookups, then in the other parts.

        Its own archive comes first, since the lookups may be another hour's. `passed` is that
        archive's header file, if it lies before the hits and so has been read already.
        """
        if passed is not None:
            return parse_header(passed)
        own = [self.file] if is_archive(self.file) else []
        siblings = [f for f in self.delivery.data_files if is_archive(f) and f != self.file]
        lookups = [
            file
            for file in self.delivery.lookup_files
            if is_archive(file) or name_of(file).lower().startswith(HEADER_FILE)
        ]
        return next(filter(None, map(self._header_in, (*own, *lookups, *siblings))), None)

    def _header_in(self, file: DeliveredFile) -> Header | None:
        if file not in self.headers:
            with self.sources.open(file, verify=False) as source:
                named = (one for one in members(source) if one.name.lower() == HEADER_FILE)
                header = next((parse_header(read_whole(one)) for one in named), None)
            self.headers[file] = header
        return self.headers[file]


def run_in_order(jobs: Iterable[LookupJob | PartJob]) -> list[FileResult]:
    return [job.run() for job in jobs]


class _PartReader:
    def __init__(self, job: PartJob, writer: ChunkWriter) -> None:
        self.header: Header | None = None
        self._job = job
        self._writer = writer
        self._sorter: HitSorter | None = None

    @property
    def counts(self) -> Counts:
        return self._sorter.counts if self._sorter else Counts()

    def read(self, source: HashingReader, keeper: LookupKeeper) -> None:
        file, event_file = self._job.file, self._job.feed.event_file
        others, found_hits = [], False
        for member in members(source):
            if not is_archive(file) or holds_hits(member, file, event_file):
                found_hits = True
                self.header = self.header or self._job.find_header(keeper.header)
                self._read_hits(member)
            else:
                others.append(member.name)
                keeper.offer(member)
        if not found_hits and file.records != 0:
            raise DamageError(
                f"has no member {event_file} among its regular files ({listed(others) or 'none'}). "
                "If the hits go by another name, set the watcher's naming.event_file"
            )
        self.header = self.header or self._job.find_header(keeper.header)
        records = self.counts.records
        if file.records not in (None, records):
            raise DamageError(
                f"holds {counted(records, 'row')}, but its manifest says {file.records:,}"
            )

    def _read_hits(self, member: Member) -> None:
        with closing(_read_ahead(blocks_of(member, self._job.feed.file_type))) as blocks:
            first = self._without_header_row(next(blocks, b""))
            filled = filter(None, chain([first], blocks))
            if first := next(filled, b""):
                self._sort(chain([first], filled))

    def _sort(self, blocks: Iterator[bytes]) -> None:
        sorter = self._sorter = self._sorter or self._new_sorter()
        for block in blocks:
            sorter.add(sorter.parser.parse(block))
            self._stop_if_hopeless()

    def _without_header_row(self, block: bytes) -> bytes:
        line, _, rest = block.lstrip(b"\r\n").partition(b"\n")
        header = as_header(line, self.header)
        if header is None:
            return block
        if self._sorter and header != self._sorter.header:
            raise DamageError("has members with different headers")
        self.header = header
        return rest

    def _new_sorter(self) -> HitSorter:
        if self.header is None:
            raise DamageError(
                f"came with no {HEADER_FILE}, and its first row is no header. If the lookups are "
                "in another folder, set the watcher's naming.lookup_path"
            )
        job = self._job
        return HitSorter(
            self.header,
            job.feed,
            job.delivery,
            self._writer,
            job.screen,
            has_md5=bool(job.file.md5),
        )

    def _stop_if_hopeless(self) -> None:
        """Raises as soon as the rejects are over the limit.

        Under a wrong header every row is a reject, and the rest need not be parsed.
        """
        limit, records = self._job.feed.max_rejects, self._job.delivery.records
        if records is not None and self.counts.rejects > max(limit.rows, limit.share * records):
            raise DamageError(
                f"has more damaged rows than max_rejects allows: at least {self.counts.rejects:,} "
                f"of the delivery's {records:,}. The first is {self.counts.first_reject}"
            )


def _read_ahead(blocks: Iterator[bytes]) -> Generator[bytes, None, None]:
    """Yields the blocks, while a thread prepares the next.

    One part is thus inflated on one core while it is parsed on another.
    """
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = thread.submit(next, blocks, None)
            yield block
