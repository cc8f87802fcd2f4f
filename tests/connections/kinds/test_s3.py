import json

import pytest
from aiohttp import web
from botocore.session import Session
from deltalake import DeltaTable

from tests.support.connections import connect, content, paths
from tests.support.servers.relay import relay_to
from tests.support.servers.running import serving
from tests.support.servers.s3 import client
from watcherd.connections.base import SourceError
from watcherd.connections.kinds.aws_models import LOADER
from watcherd.contract.access import Credentials, S3Access
from watcherd.contract.places import Place
from watcherd_jobs.lake.clouds import s3 as cloud
from watcherd_jobs.lake.filesystems import delta_location, open_place

SESSION_KEYS = ("AccessKeyId", "SecretAccessKey", "SessionToken")
NO_KEYS = {"access_key_id": None, "secret_access_key": None}


@pytest.fixture
def server(servers, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AWS_ROLE_ARN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    cloud._signed_in.cache_clear()
    return servers("s3")


def policy(action, **more):
    statement = {"Effect": "Allow", "Action": action, **more}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def user_and_role(server, name):
    """Keys that may only assume roles, and a role that may use S3."""
    iam = client(server.entry, "iam")
    iam.create_user(UserName=name)
    may_assume = policy("sts:AssumeRole", Resource="*")
    iam.put_user_policy(UserName=name, PolicyName="p", PolicyDocument=may_assume)
    key = iam.create_access_key(UserName=name)["AccessKey"]
    trust = policy("sts:AssumeRole", Principal={"AWS": "*"})
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]
    iam.put_role_policy(RoleName=name, PolicyName="p", PolicyDocument=policy("s3:*", Resource="*"))
    keys = {"access_key_id": key["AccessKeyId"], "secret_access_key": key["SecretAccessKey"]}
    return keys, role["Arn"]


def access_by(server, **settings):
    access = S3Access(endpoint=server.entry["endpoint"], region="us-east-1", **settings)
    return Credentials(connections={"aws": access})


@pytest.mark.parametrize("way", ["keys", "profile"])
async def test_both_planes_assume_a_role(server, remote_path, tmp_path, way):
    server.put(f"{remote_path}/a", b"a")
    keys, role = user_and_role(server, remote_path)
    lines = "".join(f"aws_{key} = {value}\n" for key, value in keys.items())
    (tmp_path / "credentials").write_text(f"[feeds]\n{lines}")
    sign_in = keys if way == "keys" else NO_KEYS | {"profile": "feeds"}
    with server.checking_credentials():
        async with connect(server.entry, **sign_in) as connection:
            with pytest.raises(SourceError, match="AccessDenied"):
                await content(connection, f"{remote_path}/a")
        async with connect(server.entry, **sign_in, role_arn=role, external_id="xy") as connection:
            assert await content(connection, f"{remote_path}/a") == b"a"
        place = Place(uri=f"s3://feeds/{remote_path}/a", connection="aws")
        filesystem, path = open_place(place, access_by(server, **sign_in, role_arn=role))
        assert filesystem.open_input_stream(path).read() == b"a"


def test_an_assumed_role_is_renewed_during_a_run(server, remote_path):
    keys, role = user_and_role(server, remote_path)
    credentials = access_by(server, **keys, role_arn=role)

    def key_in_use():
        place = Place(uri="s3://feeds/lake", connection="aws")
        return delta_location(place, credentials)[1]["aws_access_key_id"]

    first = key_in_use()
    assert key_in_use() == first != keys["access_key_id"]
    cloud._signed_in.cache.expire(cloud._signed_in.cache.timer() + 600)
    assert key_in_use() != first


def test_a_containers_role_is_left_to_the_libraries_which_renew_it(server, monkeypatch):
    async def grant(request):
        keys = dict.fromkeys(("AccessKeyId", "SecretAccessKey", "Token"), "dummy")
        return web.json_response(keys | {"Expiration": "2099-01-01T00:00:00Z"})

    with serving(grant) as port:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"http://127.0.0.1:{port}/role")
        _, options = delta_location(Place(uri="s3://feeds/a", connection="aws"), access_by(server))
    assert set(options) == {"aws_region", "aws_endpoint_url", "allow_http"}


def test_a_connections_keys_are_not_sent_with_the_environments_token(monkeypatch):
    tokens = []

    async def refuse(request):
        tokens.append(request.headers.get("x-amz-security-token"))
        return web.Response(status=403)

    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-other-keys")
    with serving(refuse) as port:
        endpoint = f"http://127.0.0.1:{port}"
        access = S3Access(endpoint=endpoint, access_key_id="dummy", secret_access_key="dummy")
        place = Place(uri="s3://feeds/a", connection="aws")
        uri, options = delta_location(place, Credentials(connections={"aws": access}))
        with pytest.raises(OSError, match="403"):
            DeltaTable(uri, storage_options=options)
    assert tokens
    assert not any(tokens)


async def test_without_keys_the_environment_signs_in(server, remote_path, monkeypatch):
    server.put(f"{remote_path}/a", b"a")
    async with connect(server.entry, **NO_KEYS) as connection:
        with pytest.raises(SourceError, match="no AWS credentials"):
            await paths(connection, remote_path)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.entry["endpoint"])
    async with connect(server.entry, **NO_KEYS) as connection:
        assert await paths(connection, remote_path) == [f"{remote_path}/a"]
    filesystem, path = open_place(Place(uri=f"s3://feeds/{remote_path}/a"), Credentials())
    assert filesystem.open_input_stream(path).read() == b"a"


async def test_an_archived_object_is_named_as_such(server, remote_path):
    s3 = client(server.entry)
    for name in ("GLACIER", "DEEP_ARCHIVE", "GLACIER_IR"):
        s3.put_object(Bucket="feeds", Key=f"{remote_path}/{name}", Body=b"x", StorageClass=name)
    s3.put_object(Bucket="feeds", Key=f"{remote_path}/folder/")
    async with connect(server.entry, root=remote_path) as connection:
        archived = {file.path: file.archived async for file in connection.list("")}
        assert archived == {"GLACIER": True, "DEEP_ARCHIVE": True, "GLACIER_IR": False}
        with pytest.raises(SourceError, match="archived in cold storage"):
            await content(connection, "GLACIER")


async def test_a_directory_bucket_is_asked_only_what_it_supports(server):
    async def answer(request):
        if "session" in request.query:
            keys = "".join(f"<{key}>dummy</{key}>" for key in SESSION_KEYS)
            keys += "<Expiration>2100-01-01T00:00:00Z</Expiration>"
            return web.Response(text=f"<Result><Credentials>{keys}</Credentials></Result>")
        is_unsupported = (
            request.query["prefix"] != "hits/"
            or "start-after" in request.query
            or "x-amz-optional-object-attributes" in request.headers
        )
        if is_unsupported:
            return web.Response(status=400)
        facts = "<Size>1</Size><ETag>1</ETag><LastModified>2026-03-01T00:00:00Z</LastModified>"
        files = "".join(
            f"<Contents><Key>hits/{n}</Key>{facts}</Contents>" for n in ("b2", "a", "b1")
        )
        return web.Response(text=f"<Result><IsTruncated>false</IsTruncated>{files}</Result>")

    with serving(answer) as port:
        place = {"bucket": "feeds--use1-az4--x-s3", "endpoint": f"http://127.0.0.1:{port}"}
        async with connect(server.entry, **place) as connection:
            assert not connection.lists_by_prefix
            assert await paths(connection, "hits", "b", "b1") == ["hits/b1", "hits/b2"]


async def test_a_file_replaced_between_two_tries_is_not_spliced(server, remote_path):
    server.put(f"{remote_path}/a", b"1" * 400_000)
    async with relay_to(server, cut_after=300_000) as relay, connect(relay.entry) as connection:
        chunks = connection.read(f"{remote_path}/a")
        assert set(await anext(chunks)) == set(b"1")
        server.put(f"{remote_path}/a", b"2" * 400_000)
        with pytest.raises(SourceError, match="changed while it was being read"):
            async for chunk in chunks:
                assert set(chunk) == set(b"1")


@pytest.mark.parametrize("region", ["us-east-1", "eu-central-2", "cn-north-1", "us-gov-west-1"])
def test_the_lean_models_give_the_same_addresses(region):
    """Nothing is sent."""

    def addresses(session):
        session.set_credentials("dummy", "dummy")
        clients = [session.create_client(name, region) for name in ("s3", "sts", "sso", "sso-oidc")]
        link = clients[0].generate_presigned_url("get_object", {"Bucket": "feeds", "Key": "a"})
        return [link.partition("?")[0], *(each.meta.endpoint_url for each in clients)]

    lean = Session()
    lean.register_component("data_loader", LOADER)
    assert addresses(lean) == addresses(Session())
