"""Builds the TLS context that a connection's settings ask for."""

from ssl import SSLContext

from watcherd.clients.tls import tls_context
from watcherd.config.sections.connections import FtpConfig, HdfsConfig
from watcherd.connections import errors


def tls_from(settings: FtpConfig | HdfsConfig) -> SSLContext:
    ca_file = settings.ca_file.path() if settings.ca_file else None
    try:
        return tls_context(verify=settings.verify, ca_file=ca_file)
    except OSError as error:
        raise errors.permanent(f"{ca_file} cannot be used as ca_file ({error.strerror})") from None
