"""Packs all that a driver on another machine needs into one encrypted file.

Spark copies the file through shared storage, and may leave it there. The key goes apart from it,
as a Spark property whose name makes Spark hide its value.
"""

import io
import secrets
import zipfile
from collections.abc import Mapping
from hashlib import sha256
from posixpath import basename

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from watcherd.contract.enrich import JoinSpec

FILE = "watcherd.parcel"
KEY_PROPERTY = "spark.watcherd.secret"
SPEC = "spec.json"
CREDENTIALS = "credentials.json"

_NONCE = bytes(12)  # a key seals one parcel only


def member_for(join: JoinSpec) -> str | None:
    """Returns a joined file's name in the parcel, or None if it is not on the daemon's disk."""
    uri = join.dataset.uri
    if join.format == "table" or not join.dataset.is_local:
        return None
    return f"{sha256(uri.encode()).hexdigest()[:12]}/{basename(uri)}"


def seal(members: Mapping[str, bytes]) -> tuple[bytes, str]:
    """Zips and encrypts the members, and returns the parcel and its new key."""
    key, content = secrets.token_bytes(32), io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return AESGCM(key).encrypt(_NONCE, content.getvalue(), None), key.hex()


def unseal(parcel: bytes, key: str) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO(AESGCM(bytes.fromhex(key)).decrypt(_NONCE, parcel, None)))
