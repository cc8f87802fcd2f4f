"""Makes clients of the AWS services that tables are published through, and words their errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from watcherd.contract.access import S3Access
from watcherd.contract.places import Place
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake.clouds.s3 import signing_keys

_CLIENT_CONFIG = Config(connect_timeout=20, read_timeout=60, retries={"mode": "standard"})
_PERMANENT = ("AccessDenied", "Validation", "InvalidInput", "UnrecognizedClient", "NotFound")


def client(service: str, access: S3Access) -> Any:
    """Returns a signed-in client. Ask again after a long wait: an assumed role lasts an hour."""
    keys = signing_keys(access)
    return boto3.client(
        service,
        region_name=access.region,
        endpoint_url=access.endpoint,
        aws_access_key_id=keys.access_key,
        aws_secret_access_key=keys.secret_key,
        aws_session_token=keys.token,
        config=_CLIENT_CONFIG,
    )


def require_s3(service: str, place: Place) -> None:
    if place.scheme != "s3":
        raise JobError(f"{service} cannot read {place.uri}. Give the target a `store` on S3.")


@contextmanager
def explained(service: str, connection: str) -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        code = error.response["Error"].get("Code", "") if isinstance(error, ClientError) else ""
        kind = JobError if any(word in code for word in _PERMANENT) else RetryableError
        raise kind(f"{service} ('{connection}'): {error}") from None
