"""Opens Azure Blob Storage for Arrow and deltalake."""

import os
from functools import lru_cache
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import pyarrow.fs

from watcherd.clients import azure
from watcherd.contract.access import AzureAccess
from watcherd.contract.places import split_bucket
from watcherd_jobs.errors import JobError


def from_environment() -> AzureAccess:
    account = os.getenv(azure.ACCOUNT_VARIABLE)
    if not account:
        raise JobError("An az:// store needs a connection, or AZURE_STORAGE_ACCOUNT to be set.")
    return AzureAccess(account=account)


@lru_cache(maxsize=8)
def filesystem(access: AzureAccess) -> pyarrow.fs.FileSystem:
    endpoint = urlsplit(azure.endpoint(access))
    # Arrow puts the account before an authority that starts with a dot, and else in the path.
    authority = endpoint.netloc
    if authority.startswith(f"{access.account}."):
        authority = authority.removeprefix(access.account)
    return pyarrow.fs.AzureFileSystem(
        access.account,
        account_key=access.account_key,
        sas_token=access.sas_token and f"?{access.sas_token.removeprefix('?')}",
        tenant_id=access.tenant_id,
        client_id=access.client_id,
        client_secret=access.client_secret,
        blob_storage_authority=authority,
        blob_storage_scheme=endpoint.scheme,
        dfs_storage_authority=authority.replace(".blob.", ".dfs."),
        dfs_storage_scheme=endpoint.scheme,
    )


def storage_options(access: AzureAccess) -> dict[str, str | None]:
    return {
        "azure_storage_account_name": access.account,
        "azure_storage_endpoint": access.endpoint,
        "azure_storage_account_key": access.account_key,
        "azure_storage_sas_key": access.sas_token,
        "azure_tenant_id": access.tenant_id,
        "azure_client_id": access.client_id,
        "azure_client_secret": access.client_secret,
    }


def upload(access: AzureAccess, path: str, source: BinaryIO) -> None:
    """Uploads a blob atomically with Azure's own client. Arrow's would empty the blob first."""
    from azure.core.exceptions import AzureError

    container, name = split_bucket(path)
    try:
        _service(access).get_blob_client(container, name).upload_blob(source, overwrite=True)
    except AzureError as error:
        raise OSError(f"Cannot write az://{path}: {error}") from None


@lru_cache(maxsize=8)
def _service(access: AzureAccess) -> Any:
    from azure.storage.blob import BlobServiceClient

    return BlobServiceClient(azure.endpoint(access), azure.credential(access))
