"""Lists, reads and writes files on Amazon S3 and compatible servers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import Any

from aiobotocore.config import AioConfig
from aiobotocore.credentials import (
    AioAssumeRoleCredentialFetcher,
    AioDeferredRefreshableCredentials,
)
from aiobotocore.session import AioSession
from botocore import exceptions

from watcherd.clients import aws
from watcherd.config.sections.connections import S3Config
from watcherd.connections import errors
from watcherd.connections.base import SourceError
from watcherd.connections.guard import CHUNK_SIZE, Download
from watcherd.connections.kinds.aws_models import LOADER
from watcherd.connections.kinds.bucket import (
    Bucket,
    Page,
    in_parts,
    not_a_listing,
    range_from,
    whole_size,
)
from watcherd.contract.access import S3Access
from watcherd.contract.places import make_uri
from watcherd.feeds.delivery import ListedFile

_COLD_CLASSES = ("GLACIER", "DEEP_ARCHIVE")
_DIRECTORY_BUCKET = "--x-s3"  # how such a name ends
_SETUP_ERRORS = (
    exceptions.ProfileNotFound,
    exceptions.PartialCredentialsError,
    exceptions.ParamValidationError,
    exceptions.InvalidRegionError,
)


class S3Connection(Bucket):
    def __init__(self, settings: S3Config) -> None:
        self._settings = settings
        self._bucket = settings.bucket.reveal()
        self.kms_key_id = settings.kms_key_id.reveal() if settings.kms_key_id else None
        super().__init__(settings, make_uri("s3", self._bucket))
        # A directory bucket lists only whole folders, in no order, and has no cold storage.
        self.lists_by_prefix = not self._bucket.endswith(_DIRECTORY_BUCKET)
        self._client: Any = None
        self._connecting = asyncio.Lock()

    async def write(self, path: str, chunks: AsyncIterator[bytes]) -> None:
        send = partial(self._request, "write", path)
        encryption = aws.encryption(self.kms_key_id)
        upload: str | None = None
        parts: list[dict[str, Any]] = []
        try:
            async for part, is_last in in_parts(chunks):
                if is_last and not upload:
                    await send("put_object", Body=part, **encryption)
                    return
                upload = upload or (await send("create_multipart_upload", **encryption))["UploadId"]
                number = len(parts) + 1
                reply = await send("upload_part", UploadId=upload, PartNumber=number, Body=part)
                parts.append({"PartNumber": number, "ETag": reply["ETag"]})
            await send(
                "complete_multipart_upload", UploadId=upload, MultipartUpload={"Parts": parts}
            )
        except BaseException:
            if upload:  # unfinished parts are unseen, but billed
                with suppress(SourceError):
                    await send("abort_multipart_upload", UploadId=upload)
            raise

    async def remove(self, path: str) -> None:
        await self._request("remove", path, "delete_object")

    async def _request(self, verb: str, path: str, operation: str, **arguments: Any) -> Any:
        send = partial(self._send, operation, Key=self._full(path), **arguments)
        return await self._call(verb, path, send)

    async def _page(self, prefix: str, start: str, token: str | None) -> Page:
        query: dict[str, Any] = {"ContinuationToken": token} if token else {}
        if self.lists_by_prefix:
            query |= {"Prefix": prefix, "OptionalObjectAttributes": ["RestoreStatus"]}
            if start[:-1] and not token:
                query["StartAfter"] = start[:-1]  # shortened, as the key named is itself left out
        else:
            query["Prefix"] = prefix[: prefix.rfind("/") + 1]
        reply = await self._send("list_objects_v2", **query)
        next_token = reply.get("NextContinuationToken")
        if reply.get("IsTruncated", True) and not next_token:
            raise not_a_listing()
        items = [item for item in reply.get("Contents", ()) if item["Key"].startswith(prefix)]
        return Page(list(map(self._listed, items)), next_token)

    def _listed(self, item: dict[str, Any]) -> ListedFile:
        is_restored = "RestoreExpiryDate" in item.get("RestoreStatus", {})
        return ListedFile(
            self._path_of(item["Key"]),
            item["Size"],
            item["ETag"].strip('"'),
            item["LastModified"],
            archived=item.get("StorageClass") in _COLD_CLASSES and not is_restored,
        )

    @asynccontextmanager
    async def _download(self, path: str, offset: int) -> AsyncIterator[Download]:
        reply = await self._send("get_object", Key=self._full(path), **range_from(offset))
        with closing(reply["Body"]) as body:
            size = whole_size(reply["ResponseMetadata"]["HTTPHeaders"], offset)
            yield Download(size, reply["ETag"], body.iter_chunks(CHUNK_SIZE))

    async def _send(self, operation: str, **arguments: Any) -> Any:
        async with self._connecting:
            self._client = self._client or await self._connect()
        return await getattr(self._client, operation)(Bucket=self._bucket, **arguments)

    async def _connect(self) -> Any:
        access = self._access(self._settings, S3Access)
        session = aws.base_session(access, AioSession)
        if access.role_arn is not None:
            session = await _in_role(session, access)
        config = AioConfig(
            retries={"total_max_attempts": 1},
            connect_timeout=self._backstop,
            read_timeout=self._backstop,
            **aws.FEWEST_CHECKSUMS,
        )
        session.register_component("data_loader", LOADER)
        client = await self._resources.enter_async_context(
            session.create_client(
                "s3", region_name=access.region, endpoint_url=access.endpoint, config=config
            )
        )
        client.meta.events.register("before-send.s3.ListObjectsV2", self._count_list_call)
        return client

    def _count_list_call(self, **_: Any) -> None:
        self.list_calls += 1

    def _explain(self, error: Exception) -> SourceError | None:
        if isinstance(error, exceptions.NoCredentialsError):
            return errors.permanent("no AWS credentials were found. Give keys or a profile")
        if isinstance(error, _SETUP_ERRORS):
            return errors.permanent(str(error))
        if not isinstance(error, exceptions.ClientError):
            return None
        code = error.response.get("Error", {}).get("Code")
        detail = f"{code}: {error.response.get('Error', {}).get('Message')}"
        if code == "InvalidObjectState":
            return errors.archived()
        if code == "NoSuchBucket":
            return errors.no_bucket()
        if code in ("RequestTimeout", "Throttling", "InternalError"):
            return SourceError(detail)
        return errors.from_status(error.response["ResponseMetadata"]["HTTPStatusCode"], detail)


async def _in_role(base: Any, access: S3Access) -> Any:
    """Returns a session that assumes the role on first use, and again before it expires."""
    credentials = await base.get_credentials()
    if credentials is None:
        raise exceptions.NoCredentialsError
    fetcher = AioAssumeRoleCredentialFetcher(
        partial(base.create_client, endpoint_url=aws.sts_endpoint(access)),
        credentials,
        access.role_arn,
        extra_args=aws.role_options(access),
    )
    session = AioSession(profile=base.profile)
    session._credentials = AioDeferredRefreshableCredentials(  # botocore has no setter
        fetcher.fetch_credentials, "assume-role"
    )
    return session
