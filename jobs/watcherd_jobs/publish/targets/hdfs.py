"""A folder on HDFS, through WebHDFS, so that a task needs no Hadoop client."""

import json
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urljoin, urlsplit

import urllib3

from watcherd.contract.access import HdfsAccess
from watcherd.contract.secrecy import blanked
from watcherd_jobs.errors import JobError, RetryableError

_TIMEOUT = urllib3.Timeout(connect=20, read=120)
_STANDING_BY = re.compile(rb"StandbyException|ObserverRetryOnActiveException")


@dataclass(frozen=True)
class HdfsFolder:
    access: HdfsAccess
    root: str

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            statuses = self._ask("GET", "LISTSTATUS", folder).json()["FileStatuses"]["FileStatus"]
            return [one["pathSuffix"] + ("" if one["type"] == "FILE" else "/") for one in statuses]
        return []

    def put(self, file: Path, path: str) -> None:
        folder, _, name = path.rpartition("/")
        draft = f"{folder}/.{name}.draft"
        reply = self._ask("PUT", "CREATE", draft, overwrite="true")
        data_node = urljoin(reply.url, reply.headers["Location"])
        if data_node.startswith("http:") and reply.url.startswith("https:"):
            raise JobError(f"HDFS points at {urlsplit(data_node).hostname} without TLS.")
        size = str(file.stat().st_size)
        headers = {"Content-Type": "application/octet-stream", "Content-Length": size}
        with file.open("rb") as body:
            self._check(self._send("PUT", data_node, body=body, headers=headers), path)
        if not self._rename(draft, path):  # HttpFS renames over no file
            self.remove(path)
            if not self._rename(draft, path):
                raise JobError(f"HDFS would not put a file at {self.root}/{path}.")

    def remove(self, path: str) -> None:
        self._ask("DELETE", "DELETE", path)

    def _rename(self, path: str, new_path: str) -> bool:
        """With the option taken, success has no body."""
        target = f"{self.root}/{new_path}"
        reply = self._ask("PUT", "RENAME", path, destination=target, renameoptions="OVERWRITE")
        return bool(not reply.data or reply.json()["boolean"])

    def _ask(self, method: str, operation: str, path: str, **query: str) -> Any:
        token, username = self.access.delegation_token, self.access.username
        identity = {"delegation": token} if token else {"user.name": username} if username else {}
        arguments = urlencode({"op": operation, **identity, **query}, quote_via=quote)
        causes = []
        for node in self.access.name_nodes:
            url = f"{node}/webhdfs/v1{quote(f'{self.root}/{path}')}?{arguments}"
            try:
                reply = self._send(method, url)
            except RetryableError as error:
                causes.append(str(error))
                continue
            if reply.status < 400 or not _STANDING_BY.search(reply.data):
                reply.url = url
                return self._check(reply, path)
            causes.append(f"{node} is standing by.")
        raise RetryableError(f"No name node of HDFS is active. {' '.join(causes)}")

    def _send(self, method: str, url: str, **options: Any) -> Any:
        # A bundle's comments may hold any letter, and `cadata` takes only ASCII.
        trusted = (self.access.certificates or "").encode("ascii", "ignore").decode()
        tls = ssl.create_default_context(cadata=trusted or None)
        if not self.access.verify:
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        with urllib3.PoolManager(ssl_context=tls, cert_reqs=tls.verify_mode) as pool:
            try:
                return pool.request(
                    method, url, redirect=False, retries=False, timeout=_TIMEOUT, **options
                )
            except urllib3.exceptions.HTTPError as error:
                cause = self._hidden(str(error))
        raise RetryableError(f"{urlsplit(url).netloc} does not answer: {cause}.")

    def _check(self, reply: Any, path: str) -> Any:
        if reply.status < 400:
            return reply
        try:
            remote = json.loads(reply.data)["RemoteException"]
            name, message = remote["exception"], remote["message"].partition("\n")[0]
        except (ValueError, KeyError, TypeError):
            name, message = f"HTTP {reply.status}", "check name_nodes"
        if name == "FileNotFoundException":
            raise FileNotFoundError(f"HDFS has no {self.root}/{path}")
        is_lasting = name in ("AccessControlException", "InvalidToken", "SecurityException")
        text = self._hidden(f"HDFS refused {self.root}/{path}: {name}: {message}")
        raise (JobError if is_lasting else RetryableError)(text)

    def _hidden(self, text: str) -> str:
        return blanked(text, [self.access.delegation_token or ""])
