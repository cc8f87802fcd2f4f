"""Opens Amazon S3 and compatible servers for Arrow and deltalake."""

import os
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow.fs
from cachetools.func import ttl_cache

from watcherd.clients import aws
from watcherd.contract.access import S3Access
from watcherd_jobs.errors import JobError

# Arrow and deltalake find and renew these roles by themselves. They treat every other source of
# credentials differently, so botocore resolves those into keys.
_MACHINE_ROLES = ("iam-role", "container-role")
_RENEW_AFTER = 300  # seconds, so that a task starts with most of an assumed role's hour


class _Keys(NamedTuple):
    access_key: str | None = None
    secret_key: str | None = None
    token: str | None = None


def filesystem(access: S3Access, bucket: str) -> pyarrow.fs.FileSystem:
    return _filesystem(signing_keys(access), _region(access, bucket), _endpoint(access))


def storage_options(access: S3Access, bucket: str) -> dict[str, str | None]:
    keys = signing_keys(access)
    if keys.access_key and not keys.token and "AWS_SESSION_TOKEN" in os.environ:
        keys = keys._replace(token="")  # or deltalake would send that token with these keys
    return {
        "aws_access_key_id": keys.access_key,
        "aws_secret_access_key": keys.secret_key,
        "aws_session_token": keys.token,
        "aws_region": _region(access, bucket),
        "aws_endpoint_url": _endpoint(access),
    }


@lru_cache(maxsize=8)
def _filesystem(keys: _Keys, region: str, endpoint: str | None) -> pyarrow.fs.FileSystem:
    return pyarrow.fs.S3FileSystem(
        access_key=keys.access_key,
        secret_key=keys.secret_key,
        session_token=keys.token,
        region=region,
        endpoint_override=endpoint,
        connect_timeout=20,
        request_timeout=60,
        retry_strategy=pyarrow.fs.AwsStandardS3RetryStrategy(max_attempts=5),
    )


def _endpoint(access: S3Access) -> str | None:
    endpoint = aws.s3_endpoint(access.endpoint)
    return endpoint.rstrip("/") if endpoint else None


@lru_cache(maxsize=8)
def _region(access: S3Access, bucket: str) -> str:
    if access.region:
        return access.region
    if _endpoint(access):
        return aws.default_region()
    try:  # neither library follows a redirect to the bucket's region
        return str(pyarrow.fs.resolve_s3_region(bucket))
    except OSError:
        return aws.default_region()


def signing_keys(access: S3Access) -> _Keys:
    """Returns the keys to sign with now. They are all None for a machine's own role."""
    if access.access_key_id and not access.role_arn:
        return _Keys(access.access_key_id, access.secret_access_key, access.session_token)
    # A key whose variable is set but empty counts as no key.
    return _signed_in(access.model_copy(update={"access_key_id": access.access_key_id or None}))


@ttl_cache(maxsize=8, ttl=_RENEW_AFTER)
def _signed_in(access: S3Access) -> _Keys:
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    try:
        session = aws.base_session(access, Session)
        return _assume_role(session, access) if access.role_arn else _own_keys(session)
    except (BotoCoreError, ClientError) as error:
        raise OSError(f"Cannot sign in to AWS: {error}") from None


def _own_keys(session: Any) -> _Keys:
    found = session.get_credentials()
    if found is None:
        raise JobError("No AWS credentials were found. Give the connection keys or a profile.")
    is_pod_role = found.method == "assume-role-with-web-identity" and os.getenv("AWS_ROLE_ARN")
    if found.method in _MACHINE_ROLES or is_pod_role:
        return _Keys()
    keys = found.get_frozen_credentials()
    return _Keys(keys.access_key, keys.secret_key, keys.token)


def _assume_role(session: Any, access: S3Access) -> _Keys:
    sts = session.create_client("sts", endpoint_url=aws.sts_endpoint(access))
    reply = sts.assume_role(RoleArn=access.role_arn, **aws.role_options(access))
    keys = reply["Credentials"]
    return _Keys(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
