"""Builds the errors that kinds of connection raise. `Guarded` adds the action and the path."""

import re
import ssl
from collections.abc import Iterable

from watcherd.connections.base import NotFoundError, SourceError
from watcherd.contract.secrecy import blanked
from watcherd.errors import WatcherdError

_QUERY = re.compile(r"\?[\w.-]+=[^\s'\"]*")
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_LONGEST_CAUSE = 600


class PastEndError(SourceError):
    """A download was asked to start at or after the end of the file."""


def permanent(cause: str) -> SourceError:
    return SourceError(cause, retryable=False)


def not_found() -> NotFoundError:
    return NotFoundError("there is no such file or folder", retryable=False)


def no_bucket() -> SourceError:
    return permanent("there is no such bucket or container")


def refused(detail: str) -> SourceError:
    return permanent(f"access was refused ({detail}). Check the credentials and permissions")


def archived() -> SourceError:
    return permanent("it is archived in cold storage. Restore it first")


def from_status(status: int, detail: str) -> SourceError:
    if status == 404:
        return not_found()
    if status == 416:
        return PastEndError(detail, retryable=False)
    if status in (401, 403):
        return refused(detail)
    retryable = status in (408, 429) or status >= 500
    return SourceError(f"the server answered {status} ({detail})", retryable=retryable)


def from_any(error: Exception) -> SourceError:
    """Converts an exception that belongs to no one vendor, such as a socket's or TLS's."""
    match error:
        case SourceError():
            return error
        case WatcherdError():
            return permanent(str(error))
        case ssl.SSLCertVerificationError():
            reason = getattr(error, "certificate_error", error).verify_message
            return permanent(
                f"its certificate is not trusted ({reason}). Name its issuer in ca_file"
            )
        case OSError(strerror=str(reason)):
            return SourceError(reason)
    return SourceError(str(error) or type(error).__name__)


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    """Blanks the secrets in an error's text, and shortens it to one line.

    It also drops the query and login of any URL, where signatures and tokens travel.
    """
    text = _LOGIN.sub("", _QUERY.sub("", blanked(text, secrets)))
    return " ".join(text.split())[:_LONGEST_CAUSE]
