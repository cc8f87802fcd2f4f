"""Decides which certificates a client trusts."""

import ssl
from pathlib import Path


def tls_context(
    *, verify: bool, ca_file: Path | None = None, certificates: str | None = None
) -> ssl.SSLContext:
    """Trusts the issuers in a file or in PEM text. With neither, it trusts the system's."""
    # A bundle's comments may hold any letter, and `cadata` takes only ASCII.
    text = (certificates or "").encode("ascii", "ignore").decode()
    context = ssl.create_default_context(cafile=ca_file, cadata=text or None)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
