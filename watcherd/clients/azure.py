"""The rules for signing in to Azure Blob Storage, and for finding an account's address."""

from importlib import import_module
from typing import Any

from watcherd.contract.access import AzureAccess

ACCOUNT_VARIABLE = "AZURE_STORAGE_ACCOUNT"  # names the account where no connection does


def endpoint(access: AzureAccess) -> str:
    return access.endpoint or f"https://{access.account}.blob.core.windows.net"


def credential(access: AzureAccess, *, asynchronous: bool = False) -> Any:
    """Returns a credential for Azure's own clients.

    It is the first that the connection has of an account key, a shared access signature, a
    service principal and a managed identity. With none of them, it is Azure's default credential.
    """
    from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential

    if access.account_key is not None:
        return AzureNamedKeyCredential(access.account, access.account_key)
    if access.sas_token is not None:
        return AzureSasCredential(access.sas_token)
    identity = import_module("azure.identity.aio" if asynchronous else "azure.identity")
    principal = (access.tenant_id, access.client_id, access.client_secret)
    if None not in principal:
        return identity.ClientSecretCredential(*principal)
    if access.client_id:
        return identity.ManagedIdentityCredential(client_id=access.client_id)
    return identity.DefaultAzureCredential()
