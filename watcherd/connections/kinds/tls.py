"""Whom a connection trusts."""

import ssl

from watcherd.config.sections.connections import FtpConfig, HdfsConfig
from watcherd.connections import errors


def tls_context(settings: FtpConfig | HdfsConfig) -> ssl.SSLContext:
    ca_file = settings.ca_file.path() if settings.ca_file else None
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise errors.lasting(f"{ca_file} cannot be used as ca_file ({error.strerror})") from None
    if not settings.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
