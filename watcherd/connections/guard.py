"""Gives every kind of connection time limits, retries, resumed downloads and safe errors."""

import asyncio
import math
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from watcherd.config.sections.connection_values import Record, access_from
from watcherd.config.sections.connections import SourceSettings
from watcherd.config.values import Secret, format_duration
from watcherd.connections import errors
from watcherd.connections.base import SourceError, inside
from watcherd.contract.access import secrets_of
from watcherd.contract.places import join
from watcherd.feeds.delivery import ListedFile

T = TypeVar("T")

CHUNK_SIZE = 1 << 20
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 10
# A try that got this far earns new retries, so a long download survives any number of cuts
# while one that only trickles still ends.
_MIN_PROGRESS = 1 << 16


@dataclass(frozen=True)
class Download:
    size: int  # of the whole file
    version: str
    chunks: AsyncIterator[bytes]


class Guarded(ABC):
    """The base class of every kind of connection.

    A subclass tries each request once, and connects on its first. This class does the retrying.
    """

    lists_by_prefix = False

    def __init__(self, settings: SourceSettings, origin: str, root: str) -> None:
        self.list_calls = 0
        self._origin = origin
        self._root = root
        self._timeout = settings.timeout
        self._seconds = settings.timeout.total_seconds()
        self._backstop = math.ceil(self._seconds) + 1  # a library's limit, which ours precedes
        self._retries = settings.retries
        self._secrets: set[str] = set()
        self._resources = AsyncExitStack()

    @abstractmethod
    def list(self, folder: str, prefix: str = "", start: str = "") -> AsyncIterator[ListedFile]: ...

    @abstractmethod
    def _download(self, path: str, offset: int) -> AbstractAsyncContextManager[Download]: ...

    @abstractmethod
    def _explain(self, error: Exception) -> SourceError | None:
        """Converts an exception of this kind's library, or returns None if it is not one."""

    def uri(self, path: str) -> str | None:
        return None

    async def aclose(self) -> None:
        await self._resources.aclose()

    async def read(self, path: str, offset: int = 0) -> AsyncGenerator[bytes, None]:
        first: Download | None = None
        failures = 0
        while True:
            start = offset
            try:
                async with AsyncExitStack() as stack:
                    opening = stack.enter_async_context(self._download(path, offset))
                    download = await self._in_time(opening)
                    first = first or download
                    if (download.size, download.version) != (first.size, first.version):
                        break
                    while chunk := await self._in_time(anext(download.chunks, b"")):
                        offset += len(chunk)
                        yield chunk
                if offset >= download.size:
                    return
                raise SourceError(f"the download stopped at {offset} of {download.size} bytes")
            except Exception as error:
                fault = self._failure("read", path, error)
            if isinstance(fault, errors.PastEndError) and offset >= (first.size if first else 0):
                return
            failures = 1 if offset - start >= _MIN_PROGRESS else failures + 1
            await self._pause_or_raise(fault, failures)
        raise self._failure("read", path, SourceError("it changed while it was being read"))

    async def _call(self, verb: str, path: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Makes one request within the time limit, and repeats it after a retryable error."""
        return await self._retry(verb, path, lambda: self._in_time(attempt()))

    async def _retry(self, verb: str, path: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats an attempt after a retryable error. The attempt applies its own time limit."""
        for failures in count(1):
            try:
                return await attempt()
            except Exception as error:
                fault = self._failure(verb, path, error)
            await self._pause_or_raise(fault, failures)
        raise AssertionError

    async def _in_time(self, step: Awaitable[T]) -> T:
        async with asyncio.timeout(self._seconds):
            return await step

    async def _pause_or_raise(self, fault: SourceError, failures: int) -> None:
        # Raised outside any `except`, so that it carries no vendor's exception and no URL.
        if not fault.retryable or failures > self._retries:
            raise fault
        await asyncio.sleep(
            min(_FIRST_PAUSE * 2**failures, _LONGEST_PAUSE) * random.uniform(0.5, 1)
        )

    def _failure(self, verb: str, path: str, error: Exception) -> SourceError:
        if isinstance(error, TimeoutError):
            cause = SourceError(f"no answer came within {format_duration(self._timeout)}")
        else:
            cause = self._explain(error) or errors.from_any(error)
        text = errors.without_secrets(str(cause), self._secrets).rstrip(".")
        return type(cause)(f"Cannot {verb} {self._shown(path)}: {text}.", retryable=cause.retryable)

    def _full(self, path: str) -> str:
        return join(self._root, inside(path))

    def _shown(self, path: str) -> str:
        full = self._full(path)
        return join(self._origin, full.lstrip("/")) if self._origin else full

    def _access(self, settings: SourceSettings, kind: type[Record]) -> Record:
        """Returns the settings as an access record, and keeps its secrets out of later errors."""
        access = access_from(settings, kind)
        self._secrets.update(secrets_of(access))
        return access

    def _reveal(self, secret: Secret | None) -> str | None:
        """Looks up a secret, and keeps its text out of later errors."""
        if secret is None:
            return None
        text = secret.reveal()
        self._secrets.add(text)
        return text
