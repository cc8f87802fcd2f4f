"""Opens a place for Arrow and for deltalake.

Call these for each task and each commit, and keep nothing that they return: they are cheap, and
they renew temporary credentials, which a long run outlives.
"""

import re
import shutil
from typing import BinaryIO
from urllib.parse import quote

from pyarrow.fs import FileSystem, LocalFileSystem

from watcherd.contract.access import Access, AzureAccess, Credentials, GcsAccess, S3Access
from watcherd.contract.places import BUCKET_KINDS, Place, make_uri, split_bucket, split_uri
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake.clouds import azure, gcs, s3

# deltalake writes a first version under such a path, and then cannot find it.
_UNFIT_IN_BUCKET = r"%[0-9A-Fa-f]{2}"
_UNFIT_IN_FOLDER = _UNFIT_IN_BUCKET + r"|[][\\^|]"
_CHUNK = 8 << 20


def open_place(place: Place, credentials: Credentials) -> tuple[FileSystem, str]:
    scheme, path = _split(place)
    if scheme == "file":
        return LocalFileSystem(), path
    match _access(place, credentials):
        case S3Access() as access:
            return s3.filesystem(access, split_bucket(path)[0]), path
        case GcsAccess() as access:
            return gcs.filesystem(access), path
        case AzureAccess() as access:
            return azure.filesystem(access), path


def upload(place: Place, credentials: Credentials, source: BinaryIO) -> None:
    """Uploads a file to a bucket. A reader sees the old content or the new, never a part."""
    if isinstance(access := _access(place, credentials), AzureAccess):
        azure.upload(access, _split(place)[1], source)
        return
    filesystem, path = open_place(place, credentials)
    with filesystem.open_output_stream(path, compression=None) as sink:
        shutil.copyfileobj(source, sink, _CHUNK)


def delta_location(place: Place, credentials: Credentials) -> tuple[str, dict[str, str]]:
    """Returns a table's URI and storage options, as deltalake takes them."""
    scheme, path = _split(place)
    if odd := re.search(_UNFIT_IN_FOLDER if scheme == "file" else _UNFIT_IN_BUCKET, path):
        raise JobError(
            f"Delta tables cannot be kept at {place.uri}, because of the '{odd[0]}'. "
            "Give the store another location."
        )
    uri = make_uri(scheme, quote(path))
    if scheme == "file":
        return uri, {}
    options: dict[str, str | None]
    match _access(place, credentials):
        case S3Access() as access:
            options = s3.storage_options(access, split_bucket(path)[0])
        case GcsAccess() as access:
            options = gcs.storage_options(access)
        case AzureAccess() as access:
            options = azure.storage_options(access)
    if any(value and value.startswith("http://") for value in options.values()):
        options["allow_http"] = "true"
    return uri, {key: value for key, value in options.items() if value is not None}


def _split(place: Place) -> tuple[str, str]:
    scheme, path = split_uri(place.uri)
    if scheme is None or scheme not in ("file", *BUCKET_KINDS):
        raise JobError(f"Cannot open {place.uri}. Give a folder, or an s3://, gs:// or az:// URL.")
    return scheme, path.rstrip("/") or "/"


def _access(place: Place, credentials: Credentials) -> Access:
    if place.connection in credentials.connections:
        return credentials.connections[place.connection]
    if place.connection is not None:
        raise JobError(f"The run was given no credentials for connection '{place.connection}'.")
    if place.scheme == "az":
        return azure.from_environment()
    return S3Access() if place.scheme == "s3" else GcsAccess()
