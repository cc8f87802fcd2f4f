"""Reading by WebHDFS: name nodes answer or point at a data node, which moves the bytes."""

import json
from asyncio import CancelledError
from collections.abc import Callable
from ssl import SSLContext
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from watcherd.connections import errors
from watcherd.connections.base import SourceError

_STANDING_BY = ("StandbyException", "ObserverRetryOnActiveException")
_PASSING = ("RetriableException", "SafeModeException", "IOException")
_UNKNOWN = ("IllegalArgumentException", "UnsupportedOperationException", "QueryParamException")


class UnknownOperationError(SourceError):
    pass


class _StandbyError(SourceError):
    pass


class WebHdfs:
    def __init__(self, name_nodes: list[str], identity: dict[str, str], tls: SSLContext) -> None:
        self._name_nodes = name_nodes
        self._active = 0
        self._identity = identity
        self.http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout()
        )

    async def ask(
        self,
        operation: str,
        path: str,
        on_request: Callable[[], None] | None = None,
        /,
        **query: str,
    ) -> dict[str, Any]:
        async with await self._name_node(operation, path, query, on_request) as reply:
            answer: dict[str, Any] = json.loads(await reply.read())
            return answer

    async def open(self, path: str, offset: int) -> aiohttp.ClientResponse:
        reply = await self._name_node("OPEN", path, {"offset": str(offset)})
        if reply.status == 200:  # HttpFS sends the bytes itself
            return reply
        return await self._get(_data_node(reply))

    async def _name_node(
        self,
        operation: str,
        path: str,
        query: dict[str, str],
        on_request: Callable[[], None] | None = None,
    ) -> aiohttp.ClientResponse:
        """Asks each in turn, from the one that last answered."""
        arguments = urlencode({"op": operation, **self._identity, **query}, quote_via=quote)
        count, first = len(self._name_nodes), self._active
        causes = []
        for turn in range(count):
            index = (first + turn) % count
            node = self._name_nodes[index]
            if on_request:
                on_request()
            try:
                url = URL(f"{node}/webhdfs/v1{quote(path)}?{arguments}", encoded=True)
                return await self._get(url)
            except aiohttp.ClientConnectorCertificateError:
                raise
            except (_StandbyError, aiohttp.ClientConnectionError) as error:
                self._active = index + 1
                causes.append(f"{node}: {error}")
            except CancelledError:  # it hangs, so the next try starts elsewhere
                self._active = index + 1
                raise
        raise SourceError(f"no name node is active ({'; '.join(causes)})")

    async def _get(self, url: URL) -> aiohttp.ClientResponse:
        reply = await self.http.get(url, allow_redirects=False)
        if reply.status < 400:
            return reply
        async with reply:
            raise await _fault(reply)


def _data_node(reply: aiohttp.ClientResponse) -> URL:
    """The address carries the token, so it must be as private as the one that was configured."""
    reply.release()
    address = reply.url.join(URL(reply.headers["Location"], encoded=True))
    if address.scheme not in (reply.url.scheme, "https"):
        raise errors.lasting(f"the name node points at {address.host} without TLS")
    return address


async def _fault(reply: aiohttp.ClientResponse) -> SourceError:
    try:
        remote = json.loads(await reply.read())["RemoteException"]
    except (ValueError, KeyError, TypeError):
        if reply.status == 404:  # not HDFS's own answer, so it says nothing of the file
            return errors.lasting("the server has no WebHDFS. Check name_nodes")
        return errors.from_status(reply.status, str(reply.reason))
    name, message = remote.get("exception"), str(remote.get("message")).partition("\n")[0]
    # A stand-by node that is asked to check a token wraps its refusal in a SecurityException.
    if name in _STANDING_BY or "StandbyException" in message:
        return _StandbyError("it is standing by")
    if name in _PASSING:
        return SourceError(f"{name}: {message}")
    if name in _UNKNOWN:
        return UnknownOperationError(f"{name}: {message}", retryable=False)
    return errors.from_status(reply.status, f"{name}: {message}")
