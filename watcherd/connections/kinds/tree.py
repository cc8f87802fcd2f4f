"""Lists recursively for the kinds of connection that have real folders."""

from abc import abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import partial
from os import fsencode
from pathlib import PurePosixPath

from watcherd.connections import errors
from watcherd.connections.base import NotFoundError, inside
from watcherd.connections.guard import Guarded
from watcherd.contract.places import join
from watcherd.feeds.delivery import ListedFile

MAX_DEPTH = 32
# File systems make these. The first is unreadable, and the others hold copies of every file.
_SYSTEM_FOLDERS = {"lost+found", ".snapshot", ".snapshots", ".zfs"}


@dataclass(frozen=True, slots=True)
class SubFolder:
    name: str
    is_link: bool = False


@dataclass(frozen=True, slots=True)
class RealPath:
    """The path of the folder that is being scanned, with its links resolved."""

    path: str


Entry = ListedFile | SubFolder | RealPath


@dataclass
class _Contents:
    real_path: str
    files: list[ListedFile] = field(default_factory=list)
    folders: list[SubFolder] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        if isinstance(entry, ListedFile):
            self.files.append(entry)
        elif isinstance(entry, RealPath):
            self.real_path = entry.path
        elif entry.name not in _SYSTEM_FOLDERS:
            self.folders.append(entry)


class Tree(Guarded):
    stays_in_root = False  # if set, a listing leaves out the folders whose links lead out of it
    _resolved_root = ""

    @abstractmethod
    def _scan(self, folder: str) -> AsyncGenerator[Sequence[Entry], None]:
        """Yields one folder's entries in batches. The time limit applies to each batch."""

    async def list(
        self, folder: str, prefix: str = "", start: str = ""
    ) -> AsyncIterator[ListedFile]:
        top = inside(folder)
        wanted = f"{top}/{prefix}" if top else prefix
        seen: set[str] = set()
        # Links wait at the far end, so a folder with two names is listed under its real one.
        waiting = deque([top])
        while waiting:
            current = waiting.popleft()
            contents = await self._contents(current, top)
            if contents.real_path in seen:
                continue
            seen.add(contents.real_path)
            if self.stays_in_root and await self._is_outside_root(current, contents.real_path):
                if current != top:
                    continue
                cause = errors.permanent("it is behind a link that leaves the connection's root")
                raise self._failure("list", top, cause)
            for file in contents.files:
                if file.path.startswith(wanted):
                    yield _printable(file)
            for child in contents.folders:
                path = join(current, child.name)
                if path.startswith(wanted) or wanted.startswith(f"{path}/"):
                    (waiting.append if child.is_link else waiting.appendleft)(path)

    async def _is_outside_root(self, folder: str, real_path: str) -> bool:
        if real_path == self._full(folder):
            return False
        return not PurePosixPath(real_path).is_relative_to(await self._real_root())

    async def _real_root(self) -> str:
        self._resolved_root = self._resolved_root or (await self._contents("", "")).real_path
        return self._resolved_root

    async def _contents(self, folder: str, top: str) -> _Contents:
        if folder.removeprefix(top).count("/") > MAX_DEPTH:
            raise self._failure(
                "list", top, errors.permanent(f"it is over {MAX_DEPTH} folders deep")
            )
        try:
            return await self._retry("list", folder, partial(self._collect, folder))
        except NotFoundError:
            if folder == top or await self._is_still_listed(folder, top):
                raise
            return _Contents(self._full(folder))

    async def _is_still_listed(self, folder: str, top: str) -> bool:
        """Returns whether the folder's parent still lists it.

        That tells a folder that was just removed from one that the server will not open.
        """
        parent, _, name = folder.rpartition("/")
        return any(child.name == name for child in (await self._contents(parent, top)).folders)

    async def _collect(self, folder: str) -> _Contents:
        contents = _Contents(self._full(folder))
        async with aclosing(self._scan(folder)) as batches:
            while (batch := await self._in_time(anext(batches, None))) is not None:
                for entry in batch:
                    contents.add(entry)
        return contents


def _printable(file: ListedFile) -> ListedFile:
    """Escapes the bytes of a name that is not UTF-8, which could be neither stored nor shown."""
    if file.path.isascii():
        return file
    return replace(file, path=fsencode(file.path).decode(errors="backslashreplace"))
