"""Computes the digests that tell a resend from the same delivery seen again."""

import hashlib
import json
from collections.abc import Iterable

from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.file_names import base_name
from watcherd.feeds.manifests import Manifest


def manifest_fingerprint(manifest: Manifest) -> str:
    """Digests what a manifest says, so that saving it again in another layout changes nothing."""
    entries = (*manifest.data_files, *manifest.lookup_files)
    return _digest([manifest.records, [(e.name, e.size, e.md5) for e in entries]])


def files_fingerprint(files: Iterable[ListedFile]) -> str:
    return _digest(sorted(map(identity, files)))


def identity(file: ListedFile) -> tuple[str, int, str]:
    """Returns a file's name, size and version, which survive a move to a folder or to archive."""
    return base_name(file.path), file.size, file.version


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]
