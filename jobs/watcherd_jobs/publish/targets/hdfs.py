"""Publishes files to a folder on HDFS. It uses WebHDFS, so that a task needs no Hadoop client."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import aiohttp

from watcherd.clients import webhdfs
from watcherd.clients.blocking import run_blocking
from watcherd.clients.tls import tls_context
from watcherd.clients.webhdfs import WebHdfs
from watcherd.contract.access import HdfsAccess
from watcherd.contract.secrecy import blanked
from watcherd_jobs.errors import JobError, RetryableError

T = TypeVar("T")

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=20, sock_read=120)
_PERMANENT = ("AccessControlException", "InvalidToken", "SecurityException")


@dataclass(frozen=True)
class HdfsFolder:
    access: HdfsAccess
    root: str

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            statuses = self._call(WebHdfs.list_all, folder)
            return [one["pathSuffix"] + ("" if one["type"] == "FILE" else "/") for one in statuses]
        return []

    def read(self, path: str) -> bytes:
        async def download(client: WebHdfs, full_path: str) -> bytes:
            async with await client.open(full_path, 0) as reply:
                return await reply.read()

        return self._call(download, path)

    def put(self, file: Path, path: str) -> None:
        folder, _, name = path.rpartition("/")

        async def replace(client: WebHdfs, final: str) -> bool:
            draft = f"{self.root}/{folder}/.{name}.draft"
            await client.upload(file, draft)
            if await client.rename(draft, final):
                return True
            await client.delete(final)  # HttpFS does not rename over an existing file
            return await client.rename(draft, final)

        if not self._call(replace, path):
            raise JobError(f"HDFS would not put a file at {self.root}/{path}.")

    def remove(self, path: str) -> None:
        self._call(WebHdfs.delete, path)

    def _call(self, operation: Callable[[WebHdfs, str], Awaitable[T]], path: str) -> T:
        """Runs an operation on the path in a new session, and words its errors for the user."""
        full_path = f"{self.root}/{path}"
        tls = tls_context(verify=self.access.verify, certificates=self.access.certificates)

        async def run() -> T:
            async with aclosing(WebHdfs(self.access, tls, timeout=_TIMEOUT)) as client:
                return await operation(client, full_path)

        kind: type[Exception] = RetryableError
        try:
            return run_blocking(run())
        except webhdfs.RemoteError as error:
            kind, text = _refusal(error, full_path)
        except webhdfs.NoActiveNodeError as error:
            causes = (
                _no_answer(urlsplit(node).netloc, cause) if cause else f"{node} is standing by."
                for node, cause in error.causes
            )
            text = f"No name node of HDFS is active. {' '.join(causes)}"
        except webhdfs.InsecureRedirectError as error:
            kind, text = JobError, f"HDFS points at {error.host} without TLS."
        except webhdfs.DataNodeError as error:
            text = _no_answer(error.address, error)
        except aiohttp.ClientError as error:
            text = _no_answer("HDFS", error)
        # Raised outside any `except`, so that no trace shows the original, with its token.
        raise kind(blanked(text, [self.access.delegation_token or ""]))


def _no_answer(server: str, cause: Exception) -> str:
    return f"{server} does not answer: {cause}."


def _refusal(error: webhdfs.RemoteError, path: str) -> tuple[type[Exception], str]:
    if error.name == "FileNotFoundException":
        return FileNotFoundError, f"HDFS has no {path}"
    detail = str(error) if error.name else f"HTTP {error.status}: check name_nodes"
    is_permanent = error.name in _PERMANENT and not error.is_standby
    return JobError if is_permanent else RetryableError, f"HDFS refused {path}: {detail}"
