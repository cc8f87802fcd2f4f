"""Turns a connection's settings into what both planes sign in with."""

from ssl import SSLContext
from typing import Any, TypeVar

from watcherd.clients.tls import tls_context
from watcherd.config.sections.connections import FtpConfig, HdfsConfig
from watcherd.config.values import Secret, Section
from watcherd.connections import errors
from watcherd.contract.base import Message

Record = TypeVar("Record", bound=Message)


def access_from(settings: Section, kind: type[Record]) -> Record:
    """Fills an access record from the settings of the same names, and looks up their secrets."""
    shared = {key: value for key, value in settings if key in kind.model_fields and key != "type"}
    return kind.model_validate({key: _revealed(value) for key, value in shared.items()})


def tls_from(settings: FtpConfig | HdfsConfig) -> SSLContext:
    ca_file = settings.ca_file.path() if settings.ca_file else None
    try:
        return tls_context(verify=settings.verify, ca_file=ca_file)
    except OSError as error:
        raise errors.permanent(f"{ca_file} cannot be used as ca_file ({error.strerror})") from None


def _revealed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_revealed(item) for item in value]
    return value.reveal() if isinstance(value, Secret) else value
