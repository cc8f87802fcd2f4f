"""Resolves the config's stores and files into places, open connections and credentials."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import cast

from watcherd.clients import azure
from watcherd.config.model import Config
from watcherd.config.sections.connection_values import Text, access_from
from watcherd.config.sections.connections import (
    AzureConfig,
    GcsConfig,
    LocalConfig,
    S3Config,
    StorageConfig,
)
from watcherd.config.sections.stores import split_location
from watcherd.connections.base import Storage, inside
from watcherd.connections.opening import open_connection
from watcherd.contract.access import Access, AzureAccess, Credentials, GcsAccess, S3Access
from watcherd.contract.places import BUCKET_KINDS, Place, file_uri, join, make_uri
from watcherd.errors import ConfigError

_ACCESS: dict[str, type[Access]] = {"s3": S3Access, "gcs": GcsAccess, "azure": AzureAccess}


def store_place(config: Config, store_name: str) -> Place:
    uri = _root_uri(_store_settings(config, store_name))
    return Place(uri=uri, connection=config.stores[store_name].connection)


def file_place(config: Config, connection_name: str, path: str) -> Place:
    """Returns the place of a file that Spark tasks read directly, without a copy."""
    settings = config.connections[connection_name]
    if not isinstance(settings, StorageConfig):
        raise ConfigError(
            f"Spark cannot read {path} over {settings.type} ('{connection_name}'). "
            "Put it in a folder or a bucket."
        )
    return Place(uri=join(_root_uri(settings), inside(path)), connection=connection_name)


@asynccontextmanager
async def open_store(config: Config, store_name: str) -> AsyncIterator[Storage]:
    """Opens a connection whose paths start at the store's root."""
    async with open_connection(_store_settings(config, store_name)) as connection:
        yield cast(Storage, connection)


async def credentials_for(config: Config, connection_names: Iterable[str | None]) -> Credentials:
    """Returns what the data plane needs to sign in to these connections' buckets.

    Roles and profiles are passed by name, not as temporary keys, so that the data plane can renew
    them during a run.
    """
    named = {name: config.connections[name] for name in connection_names if name is not None}
    return Credentials(
        connections={
            name: access_from(settings, _ACCESS[settings.type])
            for name, settings in named.items()
            if settings.type in _ACCESS
        }
    )


def _store_settings(config: Config, store_name: str) -> StorageConfig:
    """Returns the settings of a connection whose root is the store."""
    store = config.stores[store_name]
    try:
        kind, bucket, path = split_location(store.location.reveal())
    except ValueError as error:
        raise ConfigError(f"Store '{store_name}': {error}") from None
    if store.connection is None:
        if kind is None:
            return LocalConfig.model_validate({"type": "local", "root": store.location.path()})
        return _with_default_credentials(kind, bucket, path)
    settings = config.connections[store.connection]
    if not isinstance(settings, StorageConfig) or kind not in (None, settings.type):
        raise ConfigError(f"Store '{store_name}' cannot be reached by '{store.connection}'.")
    if kind is None:
        root = settings.root.path() if isinstance(settings, LocalConfig) else settings.root.reveal()
        return settings.model_copy(update={"root": Text(join(str(root), inside(path)))})
    bucket_key = "container" if isinstance(settings, AzureConfig) else "bucket"
    return settings.model_copy(update={bucket_key: Text(bucket), "root": Text(path)})


def _with_default_credentials(kind: str, bucket: str, root: str) -> StorageConfig:
    entry = {"type": kind, "root": root}
    if kind == "azure":
        account = f"${{{azure.ACCOUNT_VARIABLE}}}"
        return AzureConfig.model_validate(entry | {"account": account, "container": bucket})
    return (S3Config if kind == "s3" else GcsConfig).model_validate(entry | {"bucket": bucket})


def _root_uri(settings: StorageConfig) -> str:
    if isinstance(settings, LocalConfig):
        return file_uri(settings.root.path())
    scheme = next(scheme for scheme, kind in BUCKET_KINDS.items() if kind == settings.type)
    bucket = settings.container if isinstance(settings, AzureConfig) else settings.bucket
    return join(make_uri(scheme, bucket.reveal()), inside(settings.root.reveal()))
