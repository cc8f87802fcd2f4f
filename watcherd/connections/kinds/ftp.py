"""Lists and reads files on an FTP server, through ftplib in threads."""

import asyncio
import ftplib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from datetime import datetime
from functools import cached_property
from queue import Empty, SimpleQueue
from ssl import SSLContext
from threading import Lock
from typing import NamedTuple, cast

from cachetools import LRUCache

from watcherd.config.sections.connections import FtpConfig
from watcherd.connections import errors
from watcherd.connections.base import NotFoundError, SourceError
from watcherd.connections.guard import Download
from watcherd.connections.kinds.ftp_session import FtpSession, Line
from watcherd.connections.kinds.threads import each_in_thread
from watcherd.connections.kinds.tls import tls_from
from watcherd.connections.kinds.tree import Entry, RealPath, SubFolder, Tree
from watcherd.contract.places import join, make_uri
from watcherd.feeds.delivery import ListedFile

_BATCH_SECONDS = 0.1
_LIST_RESOLUTION = 60  # seconds


class _Remembered(NamedTuple):
    modified: datetime
    first_seen: float
    is_settled: bool  # asked for after the minute in which a change would not show in the line


# Without MLSD each exact time costs a request, so it is kept for as long as the line is the same.
_TIMES: LRUCache[int, _Remembered] = LRUCache(maxsize=50_000)
_TIMES_LOCK = Lock()


class FtpConnection(Tree):
    def __init__(self, settings: FtpConfig) -> None:
        self._settings = settings
        self._host = settings.host.reveal()
        self._username = settings.username.reveal()
        origin = make_uri("ftp", f"{self._host}:{settings.port}")
        super().__init__(settings, origin, settings.root.reveal())
        self._idle: SimpleQueue[FtpSession] = SimpleQueue()
        self._turns = asyncio.Semaphore(settings.max_sessions)

    async def read(self, path: str, offset: int = 0) -> AsyncGenerator[bytes, None]:
        """Reads a file once a session is free, since servers limit an account's sessions.

        The wait for one does not count towards the time limit.
        """
        async with self._turns, aclosing(super().read(path, offset)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def aclose(self) -> None:
        self._close_idle()

    def _close_idle(self) -> None:
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()

    def _scan(self, folder: str) -> AsyncGenerator[Sequence[Entry], None]:
        return each_in_thread(self._origin, self._batches(folder))

    def _batches(self, folder: str) -> Iterator[list[Entry]]:
        with self._session() as session:
            batch: list[Entry] = [RealPath(session.enter(self._full(folder)))]
            self.list_calls += 1
            started = time.monotonic()
            for line in session.lines():
                if line and (entry := self._describe(session, folder, *line)):
                    batch.append(entry)
                if time.monotonic() - started > _BATCH_SECONDS:
                    yield batch
                    batch, started = [], time.monotonic()
        yield batch

    def _describe(self, session: FtpSession, folder: str, text: str, line: Line) -> Entry | None:
        if line.kind == "folder":
            return SubFolder(line.name)
        path = join(folder, line.name)
        location = self._full(path)
        if line.kind == "link":
            with suppress(ftplib.error_perm):
                session.enter(location)
                return SubFolder(line.name, is_link=True)
            try:
                size, modified = session.size(location), session.modified(location)
            except ftplib.error_perm:  # a link to nothing
                return None
        else:
            size = session.size(location) if line.size is None else line.size
            try:
                modified = line.modified or self._modified(session, location, text)
            except ftplib.error_perm as error:  # most often an upload that has just been renamed
                raise SourceError(f"the server gives no time for {line.name} ({error})") from None
        return ListedFile(path, size, f"{modified.timestamp():.0f}-{size}", modified)

    def _modified(self, session: FtpSession, location: str, line: str) -> datetime:
        key = hash((self._origin, self._username, location, line))
        with _TIMES_LOCK:
            known = _TIMES.get(key)
        if known and known.is_settled:
            return known.modified
        now = time.monotonic()
        first_seen = known.first_seen if known else now
        modified = session.modified(location)
        with _TIMES_LOCK:
            _TIMES[key] = _Remembered(modified, first_seen, now - first_seen >= _LIST_RESOLUTION)
        return modified

    @asynccontextmanager
    async def _download(self, path: str, offset: int) -> AsyncIterator[Download]:
        pieces = each_in_thread(self._origin, self._pieces(self._full(path), offset))
        async with aclosing(pieces):
            size, modified = cast(tuple[int, datetime], await anext(pieces))
            yield Download(size, str(modified), cast(AsyncIterator[bytes], pieces))

    def _pieces(self, location: str, offset: int) -> Iterator[tuple[int, datetime] | bytes]:
        """Yields the file's size and time, and then its bytes.

        The generator holds its session throughout, so that no other thread closes it.
        """
        with self._session() as session:
            size = session.size(location)
            yield size, session.modified(location)
            if offset < size:
                yield from session.chunks(location, offset)

    @contextmanager
    def _session(self) -> Iterator[FtpSession]:
        """Lends an idle session, or a new one, for one task. It is reused only if that succeeds."""
        try:
            session, is_new = self._idle.get_nowait(), False
        except Empty:
            session, is_new = FtpSession(self._tls, self._backstop), True
        try:
            if is_new:
                password = self._reveal(self._settings.password) or ""
                session.sign_in(self._host, self._settings.port, self._username, password)
            yield session
        except BaseException:
            session.close()
            self._close_idle()  # the server may have ended them too, and each would cost a retry
            raise
        self._idle.put(session)

    @cached_property
    def _tls(self) -> SSLContext | None:
        return tls_from(self._settings) if self._settings.tls else None

    def _explain(self, error: Exception) -> SourceError | None:
        if isinstance(error, EOFError):
            return SourceError("the server closed the connection")
        if not isinstance(error, ftplib.error_perm):
            return None
        reply = str(error)
        if reply.startswith("530") or "denied" in reply.lower():
            return errors.refused(reply)
        if reply.startswith("550"):  # FTP has one code for both
            return NotFoundError(f"it is missing, or may not be opened ({reply})", retryable=False)
        return errors.permanent(f"the server answered {reply}")
