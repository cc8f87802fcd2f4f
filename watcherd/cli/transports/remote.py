"""Asks a daemon's API over HTTP, and turns each failure into a sentence and an exit code."""

import json
import re
import ssl
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, urlencode

from pydantic import TypeAdapter, ValidationError

from watcherd.cli.terminal import StoppedError, inert
from watcherd.cli.transports.address import Address, read_address
from watcherd.cli.transports.base import OnProgress, Transport, TransportError
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.runs.control import RunInfo, is_under_way
from watcherd.web.api import runs
from watcherd.web.api.arguments import Arguments, NotFoundError
from watcherd.web.api.endpoints import Endpoint

CHECK_SECONDS = 1
_GREETING_SECONDS = 15
_POLL_SECONDS = 60
_WORK_SECONDS = 3600  # a plan or a report may take minutes
_RUNS_AT_ONCE = 200  # their ids must fit in a URL


class AbsentError(TransportError):
    """The daemon does not answer just now, as during a restart."""


@dataclass(frozen=True)
class _Response:
    code: int
    body: bytes

    def member(self, name: str) -> str | None:
        """Returns a text in the body, or None if the body is not a JSON object that has it."""
        try:
            value = json.loads(self.body)[name]
        except (ValueError, LookupError, TypeError):
            return None
        return value if isinstance(value, str) else None


class Remote(Transport):
    def __init__(self, url: str, token: str | None, ca_file: Path | None) -> None:
        address = read_address(url)
        self._url, self._token = address.url, _usable(token)
        self._opener = _opener(address, ca_file)
        self._is_greeted = False
        self._give_up_at: float | None = None  # set while it is patient

    @property
    def daemon_is_up(self) -> bool:
        return True

    def wait_for_runs(
        self, run_ids: Sequence[int], on_progress: OnProgress, *, start_runs: bool = True
    ) -> list[RunInfo]:
        known: dict[int, RunInfo] = {}
        awaited = list(run_ids)
        try:
            with self.patiently():
                while awaited:
                    if known:
                        time.sleep(CHECK_SECONDS)
                    known |= {run.id: run for run in self._runs(awaited)}
                    on_progress([known[run_id] for run_id in run_ids])
                    awaited = [run_id for run_id in awaited if is_under_way(known[run_id])]
        except (KeyboardInterrupt, StoppedError):
            raise StoppedError("Stopped waiting. The daemon goes on with its runs.") from None
        return [known[run_id] for run_id in run_ids]

    def _runs(self, run_ids: Sequence[int]) -> Iterator[RunInfo]:
        for start in range(0, len(run_ids), _RUNS_AT_ONCE):
            wanted = run_ids[start : start + _RUNS_AT_ONCE]
            found = self.ask(runs.list_runs, ids=wanted, limit=len(wanted))
            if gone := set(wanted) - {run.id for run in found}:
                raise WatcherdError(f"The daemon's state no longer has run {min(gone)}.")
            yield from found

    @contextmanager
    def patiently(self, give_up_at: float | None = None) -> Iterator[None]:
        self._give_up_at = inf if give_up_at is None else give_up_at
        try:
            yield
        finally:
            self._give_up_at = None

    def _call(self, endpoint: Endpoint, given: Arguments) -> Any:
        try:
            return self._call_until_answered(endpoint, given)
        except KeyboardInterrupt:
            raise StoppedError(f"Stopped.{_doubt(endpoint)}") from None

    def _call_until_answered(self, endpoint: Endpoint, given: Arguments) -> Any:
        has_told = False
        while True:
            try:
                return self._call_once(endpoint, given)
            except AbsentError as error:
                self._is_greeted = False  # it may come back as another version
                left = (self._give_up_at or 0) - time.monotonic()
                if left <= 0 or endpoint.method != "GET":
                    raise
                if not has_told:
                    print(f"{inert(str(error))} Waiting for it.", file=sys.stderr)
                has_told = True
                time.sleep(min(left, CHECK_SECONDS))

    def _call_once(self, endpoint: Endpoint, given: Arguments) -> Any:
        if not self._is_greeted:
            self._greet()
        seconds = _WORK_SECONDS if self._give_up_at is None else _POLL_SECONDS
        try:
            response = self._exchange(endpoint.method, *_path_and_body(endpoint, given), seconds)
            self._raise_failure(response)
        except AbsentError as error:
            raise AbsentError(f"{error}{_doubt(endpoint)}") from None
        try:
            return _reader(endpoint).validate_json(response.body)
        except ValidationError:
            raise TransportError(
                f"The reply of {self._url} is not one that this watcherctl can read. Install the"
                " same version as the daemon has."
            ) from None

    def _greet(self) -> None:
        """Checks the token and the daemon's version, before anything is asked of it."""
        response = self._exchange("GET", "/api/version", None, _GREETING_SECONDS)
        if response.code != 404:
            self._raise_failure(response)
        ours, theirs = version("watcherd"), response.member("version")
        if theirs is None:
            raise TransportError(
                f"{self._url} is not a watcherd, or is one that is too old for --url. Give the"
                " address of the console's first page."
            )
        if theirs.split(".")[:2] != ours.split(".")[:2]:
            raise TransportError(
                f"The daemon at {self._url} is watcherd {theirs}, and this is {ours}. Install the"
                " same version as the daemon has."
            )
        self._is_greeted = True

    def _exchange(self, method: str, path: str, body: bytes | None, seconds: float) -> _Response:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self._url + path, body, headers, method=method)
        try:
            with self._opener.open(request, timeout=seconds) as response:
                return _Response(response.status, response.read())
        except (OSError, HTTPException) as error:
            raise self._unreachable(
                error.reason if isinstance(error, URLError) else error
            ) from None

    def _unreachable(self, cause: object) -> TransportError:
        if isinstance(cause, ssl.SSLCertVerificationError):
            why = cause.verify_message.rstrip(".")
            return TransportError(
                f"The certificate of {self._url} is not trusted: {why}. The token was not sent."
                " For a private CA, give its file with --ca-file."
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            return TransportError(
                f"No TLS connection could be made to {self._url}: {cause.reason}. The daemon itself"
                " speaks plain HTTP, so https:// needs a proxy in front of it."
            )
        if isinstance(cause, HTTPException):
            cause = "it hung up" if isinstance(cause, OSError) else "its reply is not whole HTTP"
        text = getattr(cause, "strerror", None) or cause
        return AbsentError(f"No daemon answers at {self._url}: {text}.")

    def _raise_failure(self, response: _Response) -> None:
        """Raises the error that the endpoint raised, so that the exit code is the same."""
        code = response.code
        if code == 200:
            return
        text = response.member("error")
        if 300 <= code < 400:
            raise TransportError(
                f"{self._url} redirects to another address, and a token follows no redirect. Give"
                " --url the address at which the daemon itself answers."
            )
        if code in (502, 503, 504):
            raise AbsentError(text or f"No daemon answers behind the proxy at {self._url}: {code}.")
        if code == 500:
            raise WatcherdError(text or "The daemon failed unexpectedly. Its log has a trace.")
        if text is None:
            raise TransportError(f"{self._url} answered {code}, and not as watcherd does.")
        if code == 401:
            raise TransportError(
                f"{self._url} does not take the token in WATCHERD_TOKEN: it is wrong, or has been"
                " revoked. `watcherctl token create` on the daemon's machine makes one."
            )
        raise {400: UsageError, 403: TransportError, 404: NotFoundError}.get(code, WatcherdError)(
            text
        )


def _doubt(endpoint: Endpoint) -> str:
    return " The daemon may have taken the action all the same." if endpoint.is_action else ""


def _usable(token: str | None) -> str:
    token = (token or "").strip()
    if not token:
        raise UsageError(
            "--url needs a token in WATCHERD_TOKEN. `watcherctl token create NAME --role full` on"
            " the daemon's machine makes one."
        )
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError("WATCHERD_TOKEN has a space or another character that no token has.")
    return token


def _opener(address: Address, ca_file: Path | None) -> urllib.request.OpenerDirector:
    """Builds a client that follows no redirect, and uses a proxy only to tunnel TLS."""
    opener = urllib.request.OpenerDirector()
    if not address.is_secure:
        opener.add_handler(urllib.request.HTTPHandler())
        return opener
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"Cannot use the CA file {ca_file}: {cause}.") from None
    opener.add_handler(urllib.request.HTTPSHandler(context=context))
    if not address.is_loopback:
        opener.add_handler(urllib.request.ProxyHandler())
    return opener


def _path_and_body(endpoint: Endpoint, given: Arguments) -> tuple[str, bytes | None]:
    values = given.model_dump(mode="json", by_alias=True, exclude_unset=True)
    path = endpoint.path.format_map(
        {name: quote(str(values.pop(name)), safe="") for name in endpoint.in_path}
    )
    if endpoint.method != "GET":
        return path, json.dumps(values).encode()
    return f"{path}?{urlencode(values, doseq=True)}".removesuffix("?"), None


@cache
def _reader(endpoint: Endpoint) -> TypeAdapter[Any]:
    return TypeAdapter(endpoint.reply)
