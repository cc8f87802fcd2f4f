"""The protocol behind which every kind of source and store sits."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Protocol

from watcherd.errors import WatcherdError
from watcherd.feeds.delivery import ListedFile


class SourceError(WatcherdError):
    """Vendors' exceptions become this at the boundary. Its text holds no secret."""

    def __init__(self, message: str, *, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable


class NotFoundError(SourceError):
    """No such file or folder."""


class Connection(Protocol):
    """Paths start at the connection's root, and use forward slashes."""

    list_calls: int  # requests made for listings since it was opened
    lists_by_prefix: bool  # whether a prefix makes a listing cheaper

    def list(self, folder: str, prefix: str = "", start: str = "") -> AsyncIterator[ListedFile]:
        """Every file below the folder whose path from there starts with the prefix.

        Files whose path from there sorts before `start` may be left out, or may not.
        """

    def read(self, path: str, offset: int = 0) -> AsyncGenerator[bytes, None]: ...

    def uri(self, path: str) -> str | None:
        """Where Spark tasks read the file in place, or None if it must be landed first."""


class Storage(Connection, Protocol):
    """A connection that can hold a store."""

    async def write(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        """The file appears whole or not at all."""

    async def remove(self, path: str) -> None: ...


def inside(path: str) -> str:
    """Normalises a path from a connection's root, and refuses one that leaves it.

    The root itself becomes the empty string.
    """
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names or "\0" in path:
        raise SourceError(f"The path {path!r} leaves the connection's root.", retryable=False)
    return "/".join(names)
