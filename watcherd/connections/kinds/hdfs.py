"""Lists and reads files on HDFS, through WebHDFS."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import cached_property
from json import JSONDecodeError

from aiohttp import ClientConnectorCertificateError

from watcherd.clients import webhdfs
from watcherd.config.sections.connections import HdfsConfig
from watcherd.connections import errors
from watcherd.connections.base import SourceError, inside
from watcherd.connections.guard import CHUNK_SIZE, Download
from watcherd.connections.kinds.tls import tls_from
from watcherd.connections.kinds.tree import Entry, SubFolder, Tree
from watcherd.contract.access import HdfsAccess
from watcherd.contract.places import join, make_uri, split_uri
from watcherd.feeds.delivery import ListedFile

_TRANSIENT = ("RetriableException", "SafeModeException", "IOException")


class HdfsConnection(Tree):
    def __init__(self, settings: HdfsConfig) -> None:
        self._settings = settings
        first_node = settings.name_nodes[0].reveal().rstrip("/")
        origin = make_uri("hdfs", split_uri(first_node)[1].rpartition("@")[2])
        super().__init__(settings, origin, f"/{inside(settings.root.reveal())}")

    @cached_property
    def _cluster(self) -> webhdfs.WebHdfs:
        access = self._access(self._settings, HdfsAccess)
        tls = tls_from(self._settings)
        cluster = webhdfs.WebHdfs(access, tls, on_listing=self._count_list_call)
        self._resources.push_async_callback(cluster.aclose)
        return cluster

    async def _scan(self, folder: str) -> AsyncGenerator[Sequence[Entry], None]:
        after = ""
        while True:
            statuses, has_more = await self._cluster.list_page(self._full(folder), after)
            yield [entry for status in statuses if (entry := _describe(folder, status))]
            if not has_more:
                return
            if not statuses or statuses[-1]["pathSuffix"] == after:
                raise errors.permanent("the server repeats a page of the listing")
            after = statuses[-1]["pathSuffix"]

    def _count_list_call(self) -> None:
        self.list_calls += 1

    @asynccontextmanager
    async def _download(self, path: str, offset: int) -> AsyncIterator[Download]:
        status = await self._cluster.status(self._full(path))
        if offset >= status["length"]:
            raise errors.PastEndError("it is shorter than before", retryable=False)
        async with await self._cluster.open(self._full(path), offset) as reply:
            chunks = reply.content.iter_chunked(CHUNK_SIZE)
            yield Download(status["length"], _version(status), chunks)

    def _explain(self, error: Exception) -> SourceError | None:
        match error:
            case webhdfs.RemoteError():
                return _refusal(error)
            case webhdfs.NoActiveNodeError():
                return _no_active_node(error)
            case webhdfs.InsecureRedirectError():
                return errors.permanent(f"the name node points at {error.host} without TLS")
            case KeyError() | JSONDecodeError():
                return SourceError("the answer is not WebHDFS's. Check name_nodes and any proxy")
        return None


def _refusal(error: webhdfs.RemoteError) -> SourceError:
    if error.name is None and error.status == 404:  # not from HDFS, so the file may well exist
        return errors.permanent("the server has no WebHDFS. Check name_nodes")
    if error.is_standby:
        return SourceError("it is standing by")
    if error.name in _TRANSIENT:
        return SourceError(str(error))
    if error.is_unsupported:
        return errors.permanent(str(error))
    return errors.from_status(error.status, str(error))


def _no_active_node(error: webhdfs.NoActiveNodeError) -> SourceError:
    for _, cause in error.causes:
        if isinstance(cause, ClientConnectorCertificateError):  # no retry would cure it
            return errors.from_any(cause)
    causes = (f"{node}: {cause or 'it is standing by'}" for node, cause in error.causes)
    return SourceError(f"no name node is active ({'; '.join(causes)})")


def _describe(folder: str, status: webhdfs.FileStatus) -> Entry | None:
    name = status["pathSuffix"]
    if not name:
        raise errors.permanent("it is a file, not a folder")
    if status["type"] == "DIRECTORY":
        return SubFolder(name)
    if status["type"] != "FILE":
        return None
    modified = datetime.fromtimestamp(status["modificationTime"] / 1000, UTC)
    return ListedFile(join(folder, name), status["length"], _version(status), modified)


def _version(status: webhdfs.FileStatus) -> str:
    return f"{status['modificationTime']}-{status['length']}"
