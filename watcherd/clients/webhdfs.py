"""The WebHDFS client, which reads feeds for the control plane and publishes for the data plane.

A name node answers questions about files, and redirects reads and writes to a data node. The
errors here hold facts that each plane puts into its own words. They may quote the delegation
token, so callers blank it.
"""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from ssl import SSLContext
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from watcherd.contract.access import HdfsAccess

FileStatus = dict[str, Any]

_STANDBY = ("StandbyException", "ObserverRetryOnActiveException")
_UNSUPPORTED = ("IllegalArgumentException", "UnsupportedOperationException", "QueryParamException")
_CHUNK_SIZE = 1 << 20


class RemoteError(Exception):
    """The server answered with an error. `name` is its Java exception, if HDFS itself answered."""

    def __init__(self, status: int, name: str | None, message: str) -> None:
        super().__init__(f"{name}: {message}" if name else message)
        self.status, self.name = status, name
        # A stand-by node that is asked to check a token wraps its refusal in a SecurityException.
        self.is_standby = name in _STANDBY or "StandbyException" in message
        self.is_unsupported = name in _UNSUPPORTED


class NoActiveNodeError(Exception):
    """No name node took the request. `causes` pairs each with its error, or None for stand-by."""

    def __init__(self, causes: list[tuple[str, Exception | None]]) -> None:
        super().__init__()
        self.causes = causes


class DataNodeError(Exception):
    """A data node did not answer an upload."""

    def __init__(self, address: str, cause: Exception) -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.address = address


class InsecureRedirectError(Exception):
    """A name node that uses TLS redirected to a data node that does not."""

    def __init__(self, host: str | None) -> None:
        super().__init__()
        self.host = host


class WebHdfs:
    """A session with one cluster. Paths are absolute, and there is no time limit by default."""

    def __init__(
        self,
        access: HdfsAccess,
        tls: SSLContext,
        *,
        timeout: aiohttp.ClientTimeout | None = None,
        on_listing: Callable[[], None] = lambda: None,
    ) -> None:
        self._name_nodes = [node.rstrip("/") for node in access.name_nodes]
        self._active = 0
        self._identity = _identity(access)
        self._on_listing = on_listing
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls), timeout=timeout or aiohttp.ClientTimeout()
        )

    async def aclose(self) -> None:
        await self._http.close()

    async def status(self, path: str) -> FileStatus:
        status: FileStatus = (await self._json("GET", "GETFILESTATUS", path))["FileStatus"]
        return status

    async def list_all(self, folder: str) -> list[FileStatus]:
        return list((await self._json("GET", "LISTSTATUS", folder))["FileStatuses"]["FileStatus"])

    async def list_page(self, folder: str, after: str) -> tuple[list[FileStatus], bool]:
        """Returns the entries that follow the name `after`, and whether more remain."""
        query = {"startAfter": after} if after else {}
        try:
            reply = await self._json("GET", "LISTSTATUS_BATCH", folder, **query)
        except RemoteError as error:
            if not error.is_unsupported:  # as it is before Hadoop 2.8, and in some gateways
                raise
            return await self.list_all(folder), False
        listing = reply["DirectoryListing"]
        statuses = listing["partialListing"]["FileStatuses"]["FileStatus"]
        return statuses, listing["remainingEntries"] > 0

    async def open(self, path: str, offset: int) -> aiohttp.ClientResponse:
        reply = await self._ask_name_node("GET", "OPEN", path, offset=str(offset))
        if reply.status == 200:  # HttpFS sends the bytes itself
            return reply
        return await self._request("GET", _data_node(reply))

    async def upload(self, file: Path, path: str) -> None:
        url = _data_node(await self._ask_name_node("PUT", "CREATE", path, overwrite="true"))
        try:
            reply = await self._request("PUT", url, _FileBody(file, self._http.timeout.sock_read))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise DataNodeError(url.raw_authority, error) from None
        reply.release()

    async def rename(self, path: str, new_path: str) -> bool:
        """Moves a file over any that is at the new path, and returns whether it was moved.

        A server that honours OVERWRITE answers with no body. HttpFS ignores the option, and
        answers false if the new path is taken.
        """
        query = {"destination": new_path, "renameoptions": "OVERWRITE"}
        async with await self._ask_name_node("PUT", "RENAME", path, **query) as reply:
            body = await reply.read()
        return bool(not body or json.loads(body)["boolean"])

    async def delete(self, path: str) -> None:
        (await self._ask_name_node("DELETE", "DELETE", path)).release()

    async def _json(self, method: str, operation: str, path: str, **query: str) -> Any:
        async with await self._ask_name_node(method, operation, path, **query) as reply:
            return json.loads(await reply.read())

    async def _ask_name_node(
        self, method: str, operation: str, path: str, **query: str
    ) -> aiohttp.ClientResponse:
        """Tries each name node in turn, starting with the one that last answered."""
        arguments = urlencode({"op": operation, **self._identity, **query}, quote_via=quote)
        count, first = len(self._name_nodes), self._active
        causes: list[tuple[str, Exception | None]] = []
        for turn in range(count):
            index = (first + turn) % count
            node = self._name_nodes[index]
            if operation.startswith("LISTSTATUS"):
                self._on_listing()
            try:
                url = URL(f"{node}/webhdfs/v1{quote(path)}?{arguments}", encoded=True)
                return await self._request(method, url)
            except RemoteError as error:
                if not error.is_standby:
                    raise
                causes.append((node, None))
            except aiohttp.ClientConnectionError as error:
                causes.append((node, error))
            except asyncio.CancelledError:  # it hangs, so the next try starts elsewhere
                self._active = index + 1
                raise
            self._active = index + 1
        raise NoActiveNodeError(causes)

    async def _request(
        self, method: str, url: URL, body: aiohttp.Payload | None = None
    ) -> aiohttp.ClientResponse:
        reply = await self._http.request(method, url, data=body, allow_redirects=False)
        if reply.status < 400:
            return reply
        async with reply:
            raise await _remote_error(reply)


class _FileBody(aiohttp.Payload):
    """Streams a file with a time limit on each chunk, since aiohttp sets none on sending."""

    def __init__(self, file: Path, seconds: float | None) -> None:
        super().__init__(file, content_type="application/octet-stream")
        self._file, self._size, self._seconds = file, file.stat().st_size, seconds

    async def write(self, writer: AbstractStreamWriter) -> None:
        with self._file.open("rb") as source:
            while chunk := source.read(_CHUNK_SIZE):
                async with asyncio.timeout(self._seconds):
                    await writer.write(chunk)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("A file's content is not text.")


def _identity(access: HdfsAccess) -> dict[str, str]:
    if access.delegation_token:
        return {"delegation": access.delegation_token}
    return {"user.name": access.username} if access.username else {}


def _data_node(reply: aiohttp.ClientResponse) -> URL:
    """Returns where a name node redirects. That URL carries the token, so it may not drop TLS."""
    reply.release()
    url = reply.url.join(URL(reply.headers["Location"], encoded=True))
    if url.scheme not in (reply.url.scheme, "https"):
        raise InsecureRedirectError(url.host)
    return url


async def _remote_error(reply: aiohttp.ClientResponse) -> RemoteError:
    try:
        remote = json.loads(await reply.read())["RemoteException"]
        name, message = str(remote["exception"]), str(remote.get("message"))
    except (ValueError, KeyError, TypeError):
        return RemoteError(reply.status, None, str(reply.reason))
    return RemoteError(reply.status, name, message.partition("\n")[0])
