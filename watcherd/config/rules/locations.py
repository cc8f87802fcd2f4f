"""Resolves a store's location, so that two spellings of one place compare as equal."""

import os
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

from watcherd.clients import aws, azure
from watcherd.config.model import Config
from watcherd.config.sections.connection_values import Text
from watcherd.config.sections.connections import AzureConfig, LocalConfig, StorageConfig
from watcherd.config.sections.stores import split_location
from watcherd.errors import ConfigError

_CLOUD_HOSTS = (".amazonaws.com", ".googleapis.com", ".blob.core.windows.net")
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Location(NamedTuple):
    """A folder on this machine or in a bucket. It is for comparing, not for opening or showing."""

    kind: str
    server: str  # empty for this machine, and for the cloud's own
    bucket: str  # on Azure, ACCOUNT/CONTAINER
    path: PurePosixPath


def resolved_location(config: Config, store_name: str, below: str = "") -> Location:
    """Finds the place of a store, or of a folder below it, with no secret and no network.

    A `${NAME}` that cannot be looked up stands for itself. The runs that need it say why.
    """
    store = config.stores[store_name]
    settings = config.connections.get(store.connection or "")
    connection = settings if isinstance(settings, StorageConfig) else None
    location = _looked_up(store.location)
    try:
        kind, bucket, path = split_location(location)
    except ValueError:
        return Location("invalid", "", location, PurePosixPath(below))
    if isinstance(connection, LocalConfig):
        return _on_this_machine(connection.root, f"{path}/{below}")
    if connection is None and kind is None:
        return _on_this_machine(store.location, below)
    if connection and kind is None:
        name = connection.container if isinstance(connection, AzureConfig) else connection.bucket
        kind, bucket = connection.type, _looked_up(name)
        path = f"{_looked_up(connection.root)}/{path}"
    endpoint = _looked_up(connection.endpoint) if connection and connection.endpoint else ""
    if kind == "s3":
        endpoint = aws.s3_endpoint(endpoint) or ""
    if kind == "azure":
        account = Text(f"${{{azure.ACCOUNT_VARIABLE}}}")
        if isinstance(connection, AzureConfig):
            account = connection.account
        bucket = f"{_looked_up(account)}/{bucket}"
    folder = PurePosixPath(f"{path}/{below}".lstrip("/"))
    return Location(str(kind), _server(endpoint), bucket, folder)


def source_folder(config: Config, connection: str, path: str) -> tuple[object, PurePosixPath]:
    """Gives the server and the folder of a path on a connection, to compare it with another."""
    source = config.source(connection)
    if isinstance(source, LocalConfig):
        return None, _on_this_machine(source.root, path).path
    address = [getattr(source, key, None) for key in ("host", "bucket", "container")]
    server = source.type, *(_looked_up(part) for part in address if part)
    return server, PurePosixPath(f"{_looked_up(source.root)}/{path}".lstrip("/"))


def _looked_up(text: Text) -> str:
    try:
        return text.reveal()
    except ConfigError:
        return str(text)


def _on_this_machine(root: Text, below: str) -> Location:
    folder = f"{root}/{below}"
    with suppress(ConfigError, OSError, ValueError):
        folder = os.path.realpath(f"{root.path()}/{below}")
    return Location("local", "", "", PurePosixPath(folder))


def _server(endpoint: str) -> str:
    """Normalises an endpoint. All of a cloud's own addresses become the empty string.

    A bucket's name means the same bucket at each of those, but not on another server.
    """
    with suppress(ValueError):
        url = urlsplit(endpoint)
        if url.hostname and url.hostname.endswith(_CLOUD_HOSTS):
            return ""
        if url.hostname:
            host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
            return f"{host}:{url.port or _DEFAULT_PORTS.get(url.scheme)}{url.path.rstrip('/')}"
    return endpoint
