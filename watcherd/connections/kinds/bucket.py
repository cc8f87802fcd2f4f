"""Holds what object stores share: listing by prefix, page by page, and uploading in parts."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import partial

from watcherd.config.sections.connections import SourceSettings
from watcherd.connections import errors
from watcherd.connections.base import NotFoundError, SourceError, inside
from watcherd.connections.guard import Guarded
from watcherd.contract.places import join
from watcherd.feeds.delivery import ListedFile

PART_SIZE = 8 << 20  # over S3's least, and a multiple of GCS's 256 KiB


@dataclass(frozen=True)
class Page:
    files: list[ListedFile]
    next_token: str | None  # only its absence ends a listing; a short page does not


class Bucket(Guarded):
    lists_by_prefix = True

    def __init__(self, settings: SourceSettings, origin: str) -> None:
        super().__init__(settings, origin, inside(settings.root.reveal()))

    @abstractmethod
    async def _page(self, prefix: str, start: str, token: str | None) -> Page: ...

    def uri(self, path: str) -> str:
        return self._shown(path)

    async def list(
        self, folder: str, prefix: str = "", start: str = ""
    ) -> AsyncIterator[ListedFile]:
        """Lists by prefix. A bucket has no folders, so a missing one is listed as empty."""
        top = self._full(folder)
        wanted = f"{top}/{prefix}" if top else prefix
        first = join(top, start) if start else ""
        token = None
        while True:
            page = await self._call("list", folder, partial(self._next_page, wanted, first, token))
            for file in page.files:
                if not file.path.endswith("/") and file.path:  # consoles mark folders so
                    yield file
            if not (token := page.next_token):
                return

    async def _next_page(self, prefix: str, start: str, token: str | None) -> Page:
        try:
            page = await self._page(prefix, start, token)
        except Exception as error:
            if isinstance(self._explain(error), NotFoundError):
                raise errors.no_bucket() from None
            raise
        if token and page.next_token == token:
            raise errors.permanent("the server repeats a page of the listing")
        return page

    def _path_of(self, key: str) -> str:
        return key.removeprefix(f"{self._root}/") if self._root else key


def not_a_listing() -> SourceError:
    return SourceError("the answer is not a listing. Check the endpoint and any proxy")


def range_from(offset: int) -> dict[str, str]:
    return {"Range": f"bytes={offset}-"} if offset else {}


def whole_size(headers: Mapping[str, str], offset: int) -> int:
    """Returns the whole file's size, from the reply to a request with `range_from(offset)`."""
    if not offset:
        return int(headers["content-length"])
    if not headers.get("content-range", "").startswith(f"bytes {offset}-"):
        raise errors.permanent("the server cannot resume a download")
    return int(headers["content-range"].rpartition("/")[2])


async def in_parts(chunks: AsyncIterator[bytes]) -> AsyncIterator[tuple[bytes, bool]]:
    """Regroups chunks into parts for an upload, and yields each with whether it is the last.

    Only an empty file has an empty part.
    """
    held = bytearray()
    async for chunk in chunks:
        held += chunk
        while len(held) > PART_SIZE:
            part = bytes(memoryview(held)[:PART_SIZE])
            del held[:PART_SIZE]
            yield part, False
    yield bytes(held), True
