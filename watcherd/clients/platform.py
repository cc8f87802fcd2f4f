"""The client of Experience Platform, with which the data plane sends and `check` reads schemas.

It covers the batch ingestion, catalog, data access and schema registry APIs.
"""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from typing import IO, Any, Literal
from urllib.parse import quote, urlsplit

import requests

from watcherd.contract.access import PlatformAccess
from watcherd.contract.secrecy import blanked

Json = dict[str, Any]

# Seconds before each further try.
BUSY_WAITS = (2.0, 8.0, 20.0, 40.0)  # they outlast a limit that is counted by the minute
FAULT_WAITS = (0.5, 2.0, 5.0)
_LONGEST_WAIT = 60.0
_PAGE = 100  # the most that the catalog lists at once
_ERROR_FILES, _ERROR_ROWS = 5, 200  # how much of a batch's diagnostics is read
_RENEWED_EARLY = 0.9  # of a token's life
_IMPORT = "/data/foundation/import"
_CATALOG = "/data/foundation/catalog"
_EXPORT = "/data/foundation/export"
_REGISTRY = "/data/foundation/schemaregistry/tenant"
_ERROR_KEYS = ("error_code", "error", "title", "message", "detail", "error_description")
_ADVICE = {
    401: " Check the credential, its scope and org_id.",
    403: " The credential's role must grant this sandbox, its datasets and its schemas.",
    404: " Check the dataset's id and the sandbox.",
}


class PlatformError(Exception):
    """A request failed. The text is for users, and holds no secret."""

    def __init__(self, text: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(text)
        self.status = status  # None when no whole reply came
        self.retry_after = retry_after

    @property
    def retryable(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


@dataclass
class _Token:
    text: str = ""
    renew_at: float = 0.0


_tokens: dict[PlatformAccess, _Token] = {}  # they outlive a client, since Adobe asks for reuse


class Platform:
    """A session with one sandbox."""

    def __init__(self, access: PlatformAccess) -> None:
        self._access, self._token = access, _tokens.setdefault(access, _Token())
        self._http = requests.Session()
        self._http.trust_env = access.api_url.startswith("https:")  # for a proxy

    def close(self) -> None:
        self._http.close()

    def create_batch(self, dataset: str, tags: Mapping[str, list[str]]) -> str:
        """Opens a batch and returns its id. A fault is not retried, since one may have opened."""
        body = {
            "datasetId": dataset,
            "inputFormat": {"format": "json"},
            "tags": tags,
            "enableErrorDiagnostics": True,
            # No number of bad events fails the good ones. Adobe's guide has used both names.
            "partialIngestionPercent": 100,
            "partialIngestionPercentage": 100,
        }
        reply = self._json("POST", f"{_IMPORT}/batches", is_repeatable=False, json=body)
        return str(self._member(reply, "id"))

    def upload(self, batch: str, dataset: str, name: str, file: IO[bytes]) -> None:
        """Uploads one file of a batch. A second upload under the same name replaces the first."""
        path = f"{_IMPORT}/batches/{_step(batch)}/datasets/{_step(dataset)}/files/{name}"
        self._call("PUT", path, {"Content-Type": "application/octet-stream"}, data=file)

    def signal(self, batch: str, action: Literal["COMPLETE", "ABORT", "REVERT"]) -> None:
        """Asks for a change of a batch. Only the batch's status says whether it has happened."""
        self._call("POST", f"{_IMPORT}/batches/{_step(batch)}", params={"action": action})

    def batch(self, batch: str) -> Json | None:
        """Returns the catalog's record of a batch, or None if it has none."""
        try:
            reply = self._json("GET", f"{_CATALOG}/batches/{_step(batch)}")
        except PlatformError as error:
            if error.status == 404:
                return None
            raise
        return dict(self._member(reply, batch))

    def batches(
        self, tags: Mapping[str, str], *, dataset: str | None = None, after: datetime | None = None
    ) -> dict[str, Json]:
        """Lists by id the batches that have all these tags."""
        query = {
            "dataSet": dataset,
            "tags": ",".join(f"{name}:{value}" for name, value in tags.items()),
            "createdAfter": after and int(after.timestamp() * 1000),
            "orderBy": "asc:created",  # so that a new batch does not shift the pages
            "limit": _PAGE,
        }
        found: dict[str, Json] = {}
        while True:
            try:
                page = self._json(
                    "GET", f"{_CATALOG}/batches", params=query | {"start": len(found)}
                )
            except PlatformError as error:
                if error.status != 404:  # which the reference allows for an empty list
                    raise
                page = {}
            is_last = len(page) < _PAGE or page.keys() <= found.keys()
            found |= page
            if is_last:
                return {
                    key: one
                    for key, one in found.items()
                    if all(value in tag(one, name) for name, value in tags.items())
                }

    def row_errors(self, batch: str) -> Iterator[Json]:
        """Yields the errors of a batch's first rejected rows, each with `code` and `message`.

        The sample ends quietly at a fault, since the batch's outcome does not depend on it.
        """
        path = f"{_EXPORT}/batches/{_step(batch)}/meta"
        ask = partial(self._call, "GET", path, is_repeatable=False)
        with suppress(PlatformError, requests.RequestException, ValueError, LookupError, TypeError):
            for file in self._parsed(ask(params={"path": "row_errors"}))["data"][:_ERROR_FILES]:
                with ask(params={"path": f"row_errors/{file['name']}"}, stream=True) as reply:
                    for line in islice(filter(None, reply.iter_lines()), _ERROR_ROWS):
                        yield from map(dict, json.loads(line)["_errors"])

    def dataset(self, dataset: str) -> Json:
        reply = self._json("GET", f"{_CATALOG}/dataSets/{_step(dataset)}")
        return dict(self._member(reply, dataset))

    def schema(self, schema_id: str) -> Json:
        """Returns a schema with all its field groups and data types written out."""
        accept = {"Accept": "application/vnd.adobe.xed-full+json; version=1"}
        return self._json("GET", f"{_REGISTRY}/schemas/{_step(schema_id)}", accept)

    def descriptors(self, schema_id: str) -> Iterator[Json]:
        accept = {"Accept": "application/vnd.adobe.xdm-v2+json"}  # the only form that has pages
        query = {"property": f"xdm:sourceSchema=={schema_id}", "orderby": "@id"}
        while True:
            page = self._json("GET", f"{_REGISTRY}/descriptors", accept, params=query)
            results = self._member(page, "results")
            yield from (one for one in results if one.get("xdm:sourceSchema") == schema_id)
            start = (page.get("_page") or {}).get("next")
            if not start or start == query.get("start"):
                return
            query["start"] = start

    def _json(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, **request: Any
    ) -> Json:
        return self._parsed(self._call(method, path, headers, **request))

    def _call(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        *,
        is_repeatable: bool = True,
        **request: Any,
    ) -> requests.Response:
        access, is_renewed = self._access, False
        busy, faulty = iter(BUSY_WAITS), iter(FAULT_WAITS if is_repeatable else ())
        own = {
            "Accept": "application/json",
            "x-api-key": access.client_id,
            "x-gw-ims-org-id": access.org_id,
            "x-sandbox-name": access.sandbox,
            **(headers or {}),
        }
        while True:
            if "data" in request:
                request["data"].seek(0)
            try:
                own["Authorization"] = f"Bearer {self._signed_in()}"
                return self._send(method, access.api_url.rstrip("/") + path, headers=own, **request)
            except PlatformError as error:
                wait = None
                if error.status == 401 and not is_renewed:
                    self._token.renew_at, is_renewed, wait = 0.0, True, 0.0
                elif error.retryable:
                    wait = next(busy if error.status == 429 else faulty, None)
                if wait is None or error.retry_after > _LONGEST_WAIT:
                    raise
                time.sleep(error.retry_after or wait)

    def _signed_in(self) -> str:
        access, token, now = self._access, self._token, time.monotonic()
        if now >= token.renew_at:
            form = {
                "grant_type": "client_credentials",
                "client_id": access.client_id,
                "client_secret": access.client_secret,
                "scope": access.scope,
            }
            reply = self._parsed(self._send("POST", access.token_url, data=form))
            token.text = self._member(reply, "access_token")
            token.renew_at = now + float(reply.get("expires_in", 0)) * _RENEWED_EARLY
        return token.text

    def _send(self, method: str, url: str, **request: Any) -> requests.Response:
        try:
            # A redirect would carry the secret elsewhere.
            reply = self._http.request(
                method, url, allow_redirects=False, timeout=self._access.timeout, **request
            )
        except requests.RequestException as error:
            cause = "it took too long" if isinstance(error, requests.Timeout) else None
            text = f"No reply came from Platform at {_where(url)}: {cause or type(error).__name__}."
            raise PlatformError(text) from None
        if (status := reply.status_code) < 300:
            return reply
        advice = _ADVICE.get(status, "")
        if url == self._access.token_url and status in (400, 401, 403):
            advice = " Check client_id, client_secret and scope."
        after = reply.headers.get("Retry-After", "")
        raise PlatformError(
            f"Platform answered {status} at {_where(url)}{self._said(reply)}.{advice}",
            status,
            float(after) if after.isdecimal() else 0,
        )

    def _said(self, reply: requests.Response) -> str:
        """Returns a refusal's own text in brackets, or '' if it has none."""
        text = ""
        with suppress(ValueError, AttributeError):
            error = reply.json()
            text = ", ".join(str(error[key]) for key in _ERROR_KEYS if error.get(key))
        text = blanked(text, (self._access.client_secret or "", self._token.text))
        return f" ({' '.join(text.split())[:300]})" if text else ""

    @staticmethod
    def _parsed(reply: requests.Response) -> Json:
        with suppress(ValueError):
            if isinstance(parsed := reply.json(), dict):
                return parsed
        raise PlatformError(f"Platform's reply from {_where(reply.url)} is malformed.")

    @staticmethod
    def _member(reply: Json, name: str) -> Any:
        if name not in reply:
            raise PlatformError(f"Platform's reply lacks '{name}'.")
        return reply[name]


def tag(record: Json, name: str) -> list[str]:
    """Returns the values of a batch's or a dataset's tag."""
    values = (record.get("tags") or {}).get(name)
    return values if isinstance(values, list) else []


def _step(name: str) -> str:
    return quote(name, safe="")


def _where(url: str) -> str:
    return urlsplit(url).netloc + urlsplit(url).path
