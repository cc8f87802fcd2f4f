"""Posts JSON to a URL, and keeps that URL out of every error, since it is a secret."""

import os
import re
from dataclasses import dataclass, field
from datetime import timedelta
from http import HTTPStatus
from typing import TYPE_CHECKING

from yarl import URL

from watcherd.config.values import Secret
from watcherd.notify.channels.message import SendError

if TYPE_CHECKING:
    import aiohttp  # imported on first use, as it adds a fifth to the start of `--once`

TIMEOUT_SECONDS = 15
LONGEST_WAIT_SECONDS = 3600
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# These statuses refuse the message itself, so it is not retried. Others point to the server or the
# config, which may be fixed.
_FINAL = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, 422)


@dataclass(frozen=True, repr=False)
class Post:
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


def address(url: Secret) -> URL:
    try:
        found = URL(url.reveal().strip())
        if found.scheme in ("http", "https") and found.host:
            return found
    except ValueError:
        pass
    raise SendError("Its url is not an address that starts with https:// or http://.")


async def post(url: Secret, request: Post) -> None:
    import aiohttp

    revealed = address(url)
    try:
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS),
                trust_env=revealed.host not in _LOOPBACK,
            ) as client,
            client.post(
                revealed,
                data=request.body,
                headers={"Content-Type": "application/json", "User-Agent": "watcherd"}
                | request.headers,
                allow_redirects=False,
            ) as reply,
        ):
            if not 200 <= reply.status < 300:
                raise _refusal(reply, await reply.content.read(100), revealed)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise SendError(f"Cannot reach its server: {_reason(error)}.") from None


def _reason(error: Exception) -> str:
    """Describes a failed request in our own words, since aiohttp's messages hold the URL."""
    import aiohttp

    if isinstance(error, TimeoutError):
        return f"no answer in {TIMEOUT_SECONDS} s"
    if isinstance(error, aiohttp.ClientSSLError):
        return "TLS failed. To trust a private authority, set SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host's name is not known"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__


def _refusal(reply: "aiohttp.ClientResponse", body: bytes, revealed: URL) -> SendError:
    # A reply may echo the request, so only a bare code like Slack's `invalid_payload` is shown.
    word = body.decode(errors="replace").strip()
    is_code = re.fullmatch("[a-z]+(?:_[a-z]+){1,4}", word) and word not in str(revealed)
    message = f"Its server answered {reply.status}{f' ({word})' if is_code else ''}."
    if 300 <= reply.status < 400:
        message += " Redirects are not followed: give the final address as its url."
    elif reply.status in (401, 403, 404, 410):
        message += " Check its url and key."
    wait = re.fullmatch("[0-9]{1,9}", reply.headers.get("Retry-After", ""))
    return SendError(
        message,
        retryable=reply.status not in _FINAL,
        wait=timedelta(seconds=min(int(wait[0]), LONGEST_WAIT_SECONDS) if wait else 0),
    )
