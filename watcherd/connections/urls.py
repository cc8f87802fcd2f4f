"""Turns the URL of a feed's folder into an entry for the `connections` section."""

import getpass
import os
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from watcherd.clients import aws, azure
from watcherd.config.values import from_home
from watcherd.contract.places import BUCKET_KINDS, is_uri, split_bucket, split_uri
from watcherd.errors import UsageError

_NAME_NODE_RPC_PORTS = (None, 8020, 9000)
_NAME_NODE_WEB_PORT = 9870
_SIGN_IN_VARIABLES = {
    "azure": {"account_key": "AZURE_STORAGE_KEY", "sas_token": "AZURE_STORAGE_SAS_TOKEN"},
    "sftp": {"password": "SFTP_PASSWORD"},
    "ftp": {"password": "FTP_PASSWORD"},
    "hdfs": {"delegation_token": "HDFS_DELEGATION_TOKEN"},
}


def entry_for_url(url: str, endpoint: str | None = None) -> tuple[dict[str, Any], str]:
    """Returns the connection's entry and the watcher's path in it.

    A secret appears only as `${NAME}`, and only if that variable is set.
    """
    scheme, rest = split_uri(url)
    scheme = "file" if scheme is None else scheme.lower()
    if scheme == "file":
        folder = from_home(rest).absolute()
        return {"type": "local", "root": os.path.normpath(folder)}, ""
    if scheme in (*BUCKET_KINDS, "s3a"):
        bucket, path = split_bucket(rest)
        if scheme == "az" and "?" in rest:
            raise UsageError("Leave the signature out of the URL, and set AZURE_STORAGE_SAS_TOKEN.")
        entry = _bucket_entry(scheme, bucket, endpoint)
    elif scheme in ("sftp", "ftp", "hdfs"):
        address = _address(url)
        entry = _hdfs_entry(address, endpoint) if scheme == "hdfs" else _server_entry(address)
        path = unquote(address.path)
        if path.startswith("/~"):  # as in curl, the account's own folder
            path = path.removeprefix("/~")
        elif scheme == "sftp" and path:
            entry["root"] = "/"
    else:
        raise UsageError(
            f"Cannot read from {scheme}://. "
            "Give a folder, or an s3://, gs://, az://, sftp://, ftp:// or hdfs:// URL."
        )
    for key, variable in _SIGN_IN_VARIABLES.get(entry["type"], {}).items():
        if os.environ.get(variable):
            entry[key] = f"${{{variable}}}"
            break
    return {key: value for key, value in entry.items() if value is not None}, path.strip("/")


def _bucket_entry(scheme: str, bucket: str, endpoint: str | None) -> dict[str, Any]:
    if not bucket:
        raise UsageError(f"The URL names no bucket. Write {scheme}://BUCKET/FOLDER.")
    if scheme == "gs":
        emulator = _variable("STORAGE_EMULATOR_HOST")
        if emulator and not endpoint:
            address = emulator if is_uri(emulator) else f"http://{emulator}"
            return {"type": "gcs", "bucket": bucket, "endpoint": address, "anonymous": True}
        return {"type": "gcs", "bucket": bucket, "endpoint": endpoint}
    if scheme == "az":
        container, _, host = bucket.partition("@")
        account = host.partition(".")[0] or _variable(azure.ACCOUNT_VARIABLE)
        if not account:
            raise UsageError(
                "The URL names no storage account. "
                "Write az://CONTAINER@ACCOUNT/FOLDER, or set AZURE_STORAGE_ACCOUNT."
            )
        return {"type": "azure", "account": account, "container": container, "endpoint": endpoint}
    return {
        "type": "s3",
        "bucket": bucket,
        "endpoint": aws.s3_endpoint(endpoint),
        # Keys in the environment outrank a profile there, but not one named in the config.
        "profile": None if _variable("AWS_ACCESS_KEY_ID") else _variable("AWS_PROFILE"),
    }


def _address(url: str) -> SplitResult:
    try:
        address = urlsplit(url)
        address.port  # noqa: B018 - parsed when it is read
    except ValueError:
        raise UsageError("The URL's host or port is wrong. Write USER@HOST:PORT/FOLDER.") from None
    if not address.hostname:
        raise UsageError(f"The URL names no host. Write {address.scheme}://USER@HOST/FOLDER.")
    if address.password is not None:
        variable = next(iter(_SIGN_IN_VARIABLES[address.scheme].values()))
        raise UsageError(f"Others can see a password in a URL. Leave it out, and set {variable}.")
    return address


def _server_entry(address: SplitResult) -> dict[str, Any]:
    default_user = getpass.getuser() if address.scheme == "sftp" else None
    return {
        "type": address.scheme,
        "host": address.hostname,
        "port": address.port,
        "username": unquote(address.username or "") or default_user,
    }


def _hdfs_entry(address: SplitResult, endpoint: str | None) -> dict[str, Any]:
    host = f"[{address.hostname}]" if ":" in str(address.hostname) else address.hostname
    port = _NAME_NODE_WEB_PORT if address.port in _NAME_NODE_RPC_PORTS else address.port
    return {
        "type": "hdfs",
        "name_nodes": [endpoint or f"http://{host}:{port}"],
        "username": unquote(address.username or "") or _variable("HADOOP_USER_NAME"),
    }


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None
