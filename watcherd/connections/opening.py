"""Opens a connection of any kind. A kind's libraries are imported on its first use."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pkgutil import resolve_name

from watcherd.config.sections.connections import SourceConfig
from watcherd.connections.base import Connection, SourceError
from watcherd.connections.urls import entry_for_url
from watcherd.errors import ConfigError

__all__ = ["entry_for_url", "open_connection"]

# The class for each `type`, which is in the module of that name in `kinds`.
_KINDS = {
    "local": "LocalConnection",
    "s3": "S3Connection",
    "gcs": "GcsConnection",
    "azure": "AzureConnection",
    "sftp": "SftpConnection",
    "ftp": "FtpConnection",
    "hdfs": "HdfsConnection",
}

# These libraries log requests, with their tokens. Their faults reach users as SourceError.
for _library in ("aiobotocore", "botocore", "azure", "msal", "asyncssh", "gcloud"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


@asynccontextmanager
async def open_connection(settings: SourceConfig) -> AsyncIterator[Connection]:
    """Opens a connection for the length of the block. It contacts no server until it is used."""
    name = f"watcherd.connections.kinds.{settings.type}:{_KINDS[settings.type]}"
    kind = await asyncio.to_thread(resolve_name, name)
    try:
        connection = kind(settings)
    except ConfigError as error:
        raise SourceError(str(error), retryable=False) from None
    async with aclosing(connection):
        yield connection
