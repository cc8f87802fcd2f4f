"""Lists, reads and writes files in a folder on this machine, or a mounted one."""

import errno
import os
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from io import FileIO
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from watcherd.config.sections.connections import LocalConfig
from watcherd.connections import errors
from watcherd.connections.base import SourceError, inside
from watcherd.connections.guard import CHUNK_SIZE, Download
from watcherd.connections.kinds.threads import each_in_thread, in_thread
from watcherd.connections.kinds.tree import Entry, RealPath, SubFolder, Tree
from watcherd.contract.places import file_uri, join
from watcherd.feeds.delivery import ListedFile

T = TypeVar("T")

_BATCH = 1000


class LocalConnection(Tree):
    def __init__(self, settings: LocalConfig) -> None:
        super().__init__(settings, "", str(settings.root.path()))

    def uri(self, path: str) -> str:
        return file_uri(self._full(path))

    async def write(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        target = Path(self._full(path))
        draft = target.with_name(f".{uuid4().hex}.part")
        try:
            await self._change("write", path, partial(_create, draft))
            offset = 0
            async for chunk in chunks:
                await self._change("write", path, partial(_write_at, draft, offset, chunk))
                offset += len(chunk)
            await self._change("write", path, partial(_sync, draft))
            await self._change("write", path, partial(draft.replace, target))
        except BaseException:
            with suppress(SourceError):
                await self._change("remove", path, draft.unlink)
            raise

    async def remove(self, path: str) -> None:
        """Removes the file and any folders that this leaves empty, as happens in a bucket."""
        await self._change("remove", path, partial(_remove, Path(self._root), Path(inside(path))))

    async def _change(self, verb: str, path: str, call: Callable[[], T]) -> T:
        return await self._call(verb, path, partial(in_thread, self._root, call))

    def _scan(self, folder: str) -> AsyncGenerator[Sequence[Entry], None]:
        self.list_calls += 1
        return each_in_thread(self._root, _batches(self._full(folder), folder))

    @asynccontextmanager
    async def _download(self, path: str, offset: int) -> AsyncIterator[Download]:
        file, status = await in_thread(self._root, partial(_open_at, self._full(path), offset))
        with file:
            chunks = iter(partial(file.read, CHUNK_SIZE), b"")
            yield Download(status.st_size, _version(status), each_in_thread(self._root, chunks))

    def _explain(self, error: Exception) -> SourceError | None:
        if isinstance(error, FileNotFoundError):
            return errors.not_found()
        if isinstance(error, PermissionError):
            return errors.refused(str(error.strerror))
        if isinstance(error, NotADirectoryError | IsADirectoryError):
            return errors.permanent(str(error.strerror))
        return None


def _batches(location: str, folder: str) -> Iterator[list[Entry]]:
    batch: list[Entry] = [RealPath(os.path.realpath(location))]
    with os.scandir(location) as entries:
        for entry in entries:
            if described := _describe(entry, folder):
                batch.append(described)
            if len(batch) == _BATCH:
                yield batch
                batch = []
    yield batch


def _describe(entry: os.DirEntry[str], folder: str) -> Entry | None:
    try:
        status = entry.stat()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ELOOP):  # just renamed, or a link to nothing
            return None
        raise
    if stat.S_ISDIR(status.st_mode):
        return SubFolder(entry.name, entry.is_symlink())
    if not stat.S_ISREG(status.st_mode):
        return None
    modified = datetime.fromtimestamp(status.st_mtime, UTC)
    return ListedFile(join(folder, entry.name), status.st_size, _version(status), modified)


def _version(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_size}"


def _open_at(location: str, offset: int) -> tuple[FileIO, os.stat_result]:
    file = FileIO(location)
    file.seek(offset)
    return file, os.fstat(file.fileno())


def _create(draft: Path) -> None:
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except FileNotFoundError:
        raise SourceError("its folder was removed meanwhile") from None


def _write_at(draft: Path, offset: int, chunk: bytes) -> None:
    with draft.open("r+b") as file:
        file.seek(offset)
        file.write(chunk)


def _sync(draft: Path) -> None:
    with draft.open("r+b") as file:
        os.fsync(file)


def _remove(root: Path, path: Path) -> None:
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in path.parents[:-1]:
            (root / folder).rmdir()
