"""Opens Google Cloud Storage for Arrow and deltalake."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pyarrow.fs
from cachetools.func import ttl_cache

from watcherd.clients import google
from watcherd.clients.blocking import run_blocking
from watcherd.contract.access import GcsAccess

_RENEW_AFTER = 300  # seconds, so that a task starts with most of a token's hour


@ttl_cache(maxsize=8, ttl=_RENEW_AFTER)
def filesystem(access: GcsAccess) -> pyarrow.fs.FileSystem:
    token = expiry = None
    if access.service_account_key:  # Arrow takes a key only from one process-wide file
        token, expiry = run_blocking(_token(access))
    endpoint = urlsplit(access.endpoint or "")
    return pyarrow.fs.GcsFileSystem(
        anonymous=access.anonymous,
        access_token=token,
        credential_token_expiration=expiry,
        scheme=endpoint.scheme or None,
        endpoint_override=endpoint.netloc or None,
        retry_time_limit=timedelta(minutes=2),
    )


def storage_options(access: GcsAccess) -> dict[str, str | None]:
    return {
        "google_service_account_key": access.service_account_key,
        "google_base_url": access.endpoint and access.endpoint.rstrip("/"),
        "google_skip_signature": "true" if access.anonymous else None,
    }


async def _token(access: GcsAccess) -> tuple[str | None, datetime]:
    asked = datetime.now(UTC)
    async with google.storage_token(access) as token:
        return await token.get(), asked + timedelta(seconds=token.access_token_duration)
