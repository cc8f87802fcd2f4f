"""HDFS, through WebHDFS."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import cached_property
from json import JSONDecodeError
from typing import Any

from watcherd.config.sections.connections import HdfsConfig
from watcherd.connections import errors
from watcherd.connections.base import SourceError
from watcherd.connections.guard import CHUNK_SIZE, Download
from watcherd.connections.kinds.tls import tls_context
from watcherd.connections.kinds.tree import Entry, SubFolder, Tree
from watcherd.connections.kinds.webhdfs import UnknownOperationError, WebHdfs
from watcherd.connections.paths import inside, join
from watcherd.feeds.delivery import ListedFile


class HdfsConnection(Tree):
    def __init__(self, settings: HdfsConfig) -> None:
        self._settings = settings
        self._name_nodes = [node.reveal().rstrip("/") for node in settings.name_nodes]
        origin = f"hdfs://{self._name_nodes[0].partition('://')[2].rpartition('@')[2]}"
        super().__init__(settings, origin, f"/{inside(settings.root.reveal())}")

    @cached_property
    def _cluster(self) -> WebHdfs:
        settings = self._settings
        if (token := self._reveal(settings.delegation_token)) is not None:
            identity = {"delegation": token}
        else:
            identity = {"user.name": settings.username.reveal()} if settings.username else {}
        cluster = WebHdfs(self._name_nodes, identity, tls_context(settings))
        self._resources.push_async_callback(cluster.http.close)
        return cluster

    async def _scan(self, folder: str) -> AsyncGenerator[Sequence[Entry], None]:
        after = ""
        while True:
            statuses, has_more = await self._page(self._full(folder), after)
            yield [entry for status in statuses if (entry := _describe(folder, status))]
            if not has_more:
                return
            if not statuses or statuses[-1]["pathSuffix"] == after:
                raise errors.lasting("the server repeats a page of the listing")
            after = statuses[-1]["pathSuffix"]

    async def _page(self, location: str, after: str) -> tuple[list[dict[str, Any]], bool]:
        onward = {"startAfter": after} if after else {}
        try:
            reply = await self._list_call("LISTSTATUS_BATCH", location, **onward)
        except UnknownOperationError:  # before Hadoop 2.8, and in some gateways
            reply = await self._list_call("LISTSTATUS", location)
            return reply["FileStatuses"]["FileStatus"], False
        listing = reply["DirectoryListing"]
        statuses = listing["partialListing"]["FileStatuses"]["FileStatus"]
        return statuses, listing["remainingEntries"] > 0

    async def _list_call(self, operation: str, location: str, **query: str) -> dict[str, Any]:
        return await self._cluster.ask(operation, location, self._count_list_call, **query)

    def _count_list_call(self) -> None:
        self.list_calls += 1

    @asynccontextmanager
    async def _download(self, path: str, offset: int) -> AsyncIterator[Download]:
        status = (await self._cluster.ask("GETFILESTATUS", self._full(path)))["FileStatus"]
        if offset >= status["length"]:
            raise errors.PastEndError("it is shorter than before", retryable=False)
        async with await self._cluster.open(self._full(path), offset) as reply:
            chunks = reply.content.iter_chunked(CHUNK_SIZE)
            yield Download(status["length"], _version(status), chunks)

    def _explain(self, error: Exception) -> SourceError | None:
        if isinstance(error, KeyError | JSONDecodeError):
            return SourceError("the answer is not WebHDFS's. Check name_nodes and any proxy")
        return None


def _describe(folder: str, status: dict[str, Any]) -> Entry | None:
    name = status["pathSuffix"]
    if not name:
        raise errors.lasting("it is a file, not a folder")
    if status["type"] == "DIRECTORY":
        return SubFolder(name)
    if status["type"] != "FILE":
        return None
    modified = datetime.fromtimestamp(status["modificationTime"] / 1000, UTC)
    return ListedFile(join(folder, name), status["length"], _version(status), modified)


def _version(status: dict[str, Any]) -> str:
    return f"{status['modificationTime']}-{status['length']}"
