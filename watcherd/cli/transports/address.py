"""Reads the address in `--url`, and refuses one to which a token could not go safely."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from watcherd.errors import UsageError

_EXAMPLE = "--url is like https://watcherd.example.com, or http://127.0.0.1:8480 on this machine."


@dataclass(frozen=True)
class Address:
    url: str  # rebuilt from the parts that were checked, with no slash at its end
    is_secure: bool
    is_loopback: bool


def read_address(text: str) -> Address:
    """Checks a daemon's URL, and connects to nothing. No error repeats a secret in the URL."""
    try:
        parts = urlsplit(text.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise UsageError(_EXAMPLE) from None
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise UsageError(
            "--url takes the daemon's address alone, with no user, password, ? or #. Put the token"
            " in WATCHERD_TOKEN."
        )
    is_plain = re.fullmatch(r"[a-z0-9._:-]+", host) and re.fullmatch(r"[!-~]*", parts.path)
    if parts.scheme not in ("http", "https") or not is_plain:
        raise UsageError(_EXAMPLE)
    place = (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")
    url = f"{parts.scheme}://{place}{parts.path.rstrip('/')}"
    address = Address(url, parts.scheme == "https", _is_loopback(host))
    if not (address.is_secure or address.is_loopback):
        raise UsageError(
            f"A token is not sent over plain HTTP to another machine, so {host} was not asked. Use"
            " https:// through a proxy, or forward the port with"
            f" `ssh -L 8480:127.0.0.1:{port or 8480} {host}` and use http://127.0.0.1:8480."
        )
    return address


def _is_loopback(host: str) -> bool:
    """Says whether a host is this machine. Of names it trusts only localhost, as DNS can change."""
    with suppress(ValueError, OSError):
        if host != "localhost":
            return ip_address(host).is_loopback
        return all(ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(host, None))
    return False
