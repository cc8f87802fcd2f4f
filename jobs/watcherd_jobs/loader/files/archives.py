"""Opens the members of a delivered file as streams. Nothing is ever unpacked to disk."""

import gzip
import re
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO, Any, Protocol, cast

from isal import igzip

from watcherd.feeds.delivery import DeliveredFile
from watcherd_jobs.loader.files.damage import DamageError
from watcherd_jobs.loader.files.download import HashingReader, name_of

MAX_EXPANSION = 500  # real feeds expand about 4 to 10 times
FREE_EXPANSION = 64 << 20  # the ratio of a small file says little
MAX_MEMBERS = 1000
MAX_WHOLE_MEMBER = 256 << 20  # a lookup is read in one piece
_SKIP_SIZE = 1 << 20
_PART_NAME = re.compile(r"\d+-.+\.tsv")


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Member:
    name: str  # without its folders
    stream: Stream  # good until the next member is taken


def is_archive(file: DeliveredFile) -> bool:
    return file.packing in ("zip", "tar.gz")


def holds_hits(member: Member, file: DeliveredFile, event_file: str) -> bool:
    """Says whether a member holds hits. Adobe names it `hit_data.tsv`, or after its part."""
    name = member.name.lower()
    stem = re.sub(r"\.(zip|tar\.gz|tgz)$", "", name_of(file).lower())
    return (
        fnmatchcase(name, event_file.lower())
        or name in (stem, f"{stem}.tsv", f"{stem}.csv")
        or bool(_PART_NAME.fullmatch(name))
    )


def members(source: HashingReader) -> Iterator[Member]:
    """Yields a file's members. A file that is not an archive is its own only member."""
    expansion = _Expansion(source)
    match source.file.packing:
        case "plain":
            yield Member(name_of(source.file), source)
        case "gzip":
            name = re.sub(r"(?i)\.gz(ip)?$", "", name_of(source.file))
            yield Member(name, _gunzipped(source, expansion))
        case "zip":
            try:
                yield from _zip_members(source, expansion)
            except (NotImplementedError, UnicodeDecodeError) as error:  # a wrong version, or name
                raise zipfile.BadZipFile(error) from error
        case "tar.gz":
            yield from _tar_members(source, expansion)


def read_whole(member: Member) -> bytes:
    pieces: list[bytes] = []
    while piece := member.stream.read(8 << 20):
        pieces.append(piece)
        if sum(map(len, pieces)) > MAX_WHOLE_MEMBER:
            raise DamageError(f"has a lookup, {member.name}, of over {MAX_WHOLE_MEMBER >> 20} MiB")
    return b"".join(pieces)


def _zip_members(source: HashingReader, expansion: "_Expansion") -> Iterator[Member]:
    with zipfile.ZipFile(cast(IO[bytes], source)) as archive:
        _limit_members(len(archive.filelist))
        for entry in sorted(archive.filelist, key=lambda entry: entry.header_offset):
            name = _plain_name(entry.filename)
            if not name or entry.is_dir() or stat.S_ISLNK(entry.external_attr >> 16):
                continue
            if entry.flag_bits & 1:
                raise DamageError("is encrypted")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DamageError("is zipped by another method than deflate")
            with archive.open(entry) as stream:
                yield Member(name, _Limited(stream, expansion))


def _tar_members(source: HashingReader, expansion: "_Expansion") -> Iterator[Member]:
    stream = _gunzipped(source, expansion)
    with tarfile.TarFile(fileobj=cast(IO[bytes], stream)) as archive:
        for count, entry in enumerate(archive, 1):
            _limit_members(count)
            name = _plain_name(entry.name)
            if name and entry.isreg() and not entry.issparse():
                yield Member(name, cast(Stream, archive.extractfile(entry)))
    while stream.read(_SKIP_SIZE):  # gzip's checksum comes last
        pass


def _gunzipped(source: HashingReader, expansion: "_Expansion") -> "_Limited":
    return _Limited(igzip.open(source), expansion)  # type: ignore[no-untyped-call]


def _plain_name(name: str) -> str | None:
    """Returns a member's name without its folders, or None if it is to be skipped.

    That is one whose path leaves the archive, or one of macOS's `._` files.
    """
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or path.name.startswith("._"):
        return None
    return path.name


def _limit_members(count: int) -> None:
    if count > MAX_MEMBERS:
        raise DamageError(f"has over {MAX_MEMBERS:,} members")


@dataclass
class _Expansion:
    source: HashingReader
    expanded: int = 0

    def add(self, size: int) -> None:
        self.expanded += size
        if self.expanded > max(FREE_EXPANSION, MAX_EXPANSION * self.source.consumed):
            raise DamageError(f"expands to over {MAX_EXPANSION} times its size, as no feed does")


class _Limited:
    """Counts a stream's bytes against the limit on expansion. It seeks only forward."""

    def __init__(self, stream: Any, expansion: _Expansion) -> None:
        self._stream = stream
        self._expansion = expansion
        self._position = 0

    def read(self, size: int, /) -> bytes:
        if not 0 <= size <= MAX_WHOLE_MEMBER:
            raise tarfile.ReadError("a member's header is too large")
        try:
            content: bytes = self._stream.read(size)
        except (igzip.BadGzipFile, gzip.BadGzipFile) as error:
            raise EOFError(error) from error
        self._position += len(content)
        self._expansion.add(len(content))
        return content

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> int:
        if position < self._position:
            raise tarfile.ReadError("its members overlap")
        while self._position < position and self.read(min(position - self._position, _SKIP_SIZE)):
            pass
        return self._position
