"""A store in a bucket, under the rules of the real clouds: see `tests/support/servers/gate.py`."""

import json
import socket
import ssl
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pytest
import urllib3
from azure.storage.blob import generate_container_sas

from tests.support.connections import connect, content, settings_of, stream
from tests.support.servers import BUCKET_KINDS, gate, gcs_front
from tests.support.servers.running import free_port, listening, self_signed
from tests.support.servers.s3 import client
from watcherd.connections.stores import credentials_for
from watcherd.contract.places import Place
from watcherd.contract.result import Result, StepStatus
from watcherd.feeds.delivery import DeliveredFile
from watcherd_jobs import steps
from watcherd_jobs.lake import Lake, TableInfo, upkeep
from watcherd_jobs.lake.clouds import azure, gcs, s3
from watcherd_jobs.lake.merged_file import MergedFiles
from watcherd_jobs.lake.scanning import TableFiles
from watcherd_jobs.loader.files.download import Downloader
from watcherd_jobs.publish.targets.folders import StoreFolder

DAY = {"event_date": "2026-03-02"}
SCHEMA = pa.schema([("event_date", pa.date32()), ("n", pa.int64())])
CACHES = (s3._signed_in, gcs._token, azure._token)


@dataclass
class Gate:
    url: str
    entry: dict
    certificate: Path | None

    def ask(self, what):
        with urllib3.PoolManager(ca_certs=self.certificate) as http:
            return http.request("GET", f"{self.url}/gate/{what}").data

    def let_an_hour_pass(self):
        self.ask("expire")
        for signed_in in CACHES:
            signed_in.cache.expire(signed_in.cache.timer() + 3600)


@pytest.fixture(scope="module")
def gates(servers, tmp_path_factory):
    with ExitStack() as running:

        @cache
        def start(kind):
            entry, port = servers(kind).entry, free_port()
            emulator, url = entry["endpoint"].removesuffix("/acct"), f"http://127.0.0.1:{port}"
            secret, tls = gcs_front.TOKEN, ()
            if kind == "azure":  # whose clients send a token only over TLS
                end = datetime.now(UTC) + timedelta(days=1)
                secret = generate_container_sas(
                    "acct", "feeds", entry["account_key"], None, "racwdl", end
                )
                url, leaf = f"https://127.0.0.1:{port}", "basicConstraints=critical,CA:FALSE"
                tls = self_signed(tmp_path_factory.mktemp("tls"), "-addext", leaf)
            command = [sys.executable, "-P", gate.__file__, port, kind, emulator, secret, *tls]
            running.enter_context(listening(command, port))
            entry = entry | {"endpoint": entry["endpoint"].replace(emulator, url), "retries": 0}
            return Gate(url, entry, tls[0] if tls else None)

        yield start


@pytest.fixture(autouse=True)
def signed_out():
    for signed_in in CACHES:
        signed_in.cache_clear()


async def lake_at(entry, path):
    config = SimpleNamespace(connections={"c": settings_of(entry)})
    async with connect(entry) as connection:
        place = Place(uri=connection.uri(path), connection="c")
    return Lake(place, await credentials_for(config, ["c"]))


def build(lake, *numbers):
    files = [lake.write("t", DAY, pa.table({"n": [n]})) for n in numbers]
    info = TableInfo("web", "shop", "event")
    lake.replace(
        "t", schema=SCHEMA, info=info, partition_by=list(DAY), partitions=[DAY], files=files
    )
    return lake.table("t")


async def outlives_its_tokens(gate, entry, path):
    """Signs both planes in, and then lets each kind of handle be held for over an hour."""
    async with connect(entry) as connection:
        await connection.write(f"{path}/feed.tsv", stream(b"hits"))
        feed = DeliveredFile(connection.uri(f"{path}/feed.tsv"), 4, "plain", None, None)
    lake = await lake_at(entry, path)
    table = build(lake, 1, 2)
    dataset = TableFiles(lake, table.schema, table.files())
    with Downloader("c", lake.credentials).open(feed) as download:
        gate.let_an_hour_pass()
        assert download.read() == b"hits"
    rows = dataset.scanner().to_reader().read_all().sort_by("n").to_pydict()
    assert rows == {"event_date": [date(2026, 3, 2)] * 2, "n": [1, 2]}

    merged = MergedFiles(lake, table.schema, ["event_date"], False, "zstd").write(table.files())
    lake.swap(table, table.files(), [merged])
    table = lake.table("t")
    gate.let_an_hour_pass()
    assert table.committed_at() <= datetime.now(UTC)
    assert upkeep.vacuum(table, timedelta(0)) == 2
    assert lake.files_under("t/event_date=2026-03-02") == [f"t/{merged.path}"]
    assert lake.table_names() == ["t"]
    assert sorted(lake.read(lake.copy(merged, "copy"))["n"].to_pylist()) == [1, 2]
    assert lake.read_bytes("absent") is None
    assert all(info.mtime for info in lake.listing("t/_builds"))


async def test_a_store_outlives_a_roles_keys(gates, remote_path):
    role = {"role_arn": "arn:aws:iam::123456789012:role/feeds"}
    await outlives_its_tokens(gates("s3"), gates("s3").entry | role, remote_path)


@pytest.mark.parametrize("way", ["federated", "impersonated", "user", "machine"])
async def test_a_store_takes_googles_default_credentials(
    gates, remote_path, tmp_path, monkeypatch, way
):
    gate = gates("gcs")
    token = f"{gate.url}/token"
    user = {"type": "authorized_user", "token_uri": token}
    user |= dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
    (tmp_path / "subject").write_text("dummy")
    files = {
        "federated": {
            "type": "external_account",
            "audience": "dummy",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": token,
            "credential_source": {"file": str(tmp_path / "subject")},
        },
        "impersonated": {
            "type": "impersonated_service_account",
            "token_uri": token,
            "service_account_impersonation_url": token,
            "source_credentials": user,
        },
        "user": user,
    }
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    for name in ("HOME", "CLOUDSDK_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"):
        monkeypatch.setenv(name, gate.url.removeprefix("http://"))
    monkeypatch.setattr("gcloud.aio.auth.token.GCE_ENDPOINT_TOKEN", token)
    if way in files:
        (file := tmp_path / "application_default_credentials.json").write_text(
            json.dumps(files[way])
        )
    if way == "federated":
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    if way == "machine":  # the libraries renew its token by their own clocks
        monkeypatch.setattr(gate, "let_an_hour_pass", lambda: None)
    await outlives_its_tokens(gate, gate.entry | {"service_account_key": None}, remote_path)


def test_the_relay_adds_no_token_of_its_own_and_keeps_its_port_if_it_dies(gates):
    gate = gates("gcs")
    relay = gcs._Relay(gate.url)
    address, token = relay.address(), json.loads(urllib3.request("GET", f"{gate.url}/token").data)

    def status(agent):
        url = f"{address}/storage/v1/b/feeds/o?prefix=none"
        return urllib3.request("GET", url, headers={"User-Agent": agent}, timeout=60).status

    try:
        assert (status(token["access_token"]), status("curl")) == (200, 401)
        with relay.process:
            relay.process.kill()
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", int(address.rpartition(":")[2])))
        assert (relay.address(), status(token["access_token"])) == (address, 200)
    finally:
        relay.process.communicate()
        relay.listener.close()


@pytest.mark.parametrize("way", ["az", "azd", "workload", "principal", "managed"])
async def test_a_store_takes_azures_identities(gates, remote_path, tmp_path, monkeypatch, way):
    gate = gates("azure")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(name, str(gate.certificate))
    trust = ssl.create_default_context(cafile=gate.certificate)
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trust)
    # Every way of signing in leads to the gate, and none to a real service.
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", gate.url)
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{gate.url}/{'token' if way == 'managed' else 'no'}")
    monkeypatch.setenv("IDENTITY_HEADER", "dummy")
    chain = {"az": "AzureCli", "azd": "AzureDeveloperCli", "workload": "WorkloadIdentity"}
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", f"{chain.get(way, 'Environment')}Credential")
    if way in ("az", "azd"):
        reply = 'sed \'s/}/, "expiresOn": "2099-01-01T00:00:00Z"}/\''
        (tmp_path / way).write_text(f"#!/bin/sh\ncurl -s {gate.url}/token | {reply}\n")
        (tmp_path / way).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    if way == "workload":
        (tmp_path / "assertion").write_text("dummy")
        monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "assertion"))
        monkeypatch.setenv("AZURE_TENANT_ID", "dummy")
        monkeypatch.setenv("AZURE_CLIENT_ID", "dummy")
    settings = {
        "principal": dict.fromkeys(("tenant_id", "client_id", "client_secret"), "dummy"),
        "managed": {"client_id": "dummy"},
    }
    entry = gate.entry | {"account_key": None} | settings.get(way, {})
    await outlives_its_tokens(gate, entry, remote_path)


async def test_every_write_names_the_kms_key(gates, servers, remote_path, tmp_path):
    entry, path = gates("s3").entry, f"{remote_path}/sealed"
    with pytest.raises(OSError, match=r"ACCESS_DENIED|AccessDenied"):
        (await lake_at(entry, path)).write_bytes("record.json", b"{}")

    entry, large = entry | {"kms_key_id": gate.KMS_KEY}, bytes(17 << 20)
    async with connect(entry, root=path) as store:
        await store.write("owner.json", stream(b"{}"))
        await store.write("landed", stream(large))
    lake = await lake_at(entry, path)
    lake.write_bytes("record.json", b"{}")
    (tmp_path / "large").write_bytes(large)
    StoreFolder(lake).put(tmp_path / "large", "published")
    build(lake, 1)
    table = build(lake, 2)
    table.delta.create_checkpoint()
    copy = lake.copy(table.files()[0], "copy")
    assert lake.read(copy)["n"].to_pylist() == [2]
    upkeep.vacuum(table, timedelta(days=45))  # which commits longer retention settings
    lake.delete("record.json")

    bucket = client(servers("s3").entry)
    keys = [one["Key"] for one in bucket.list_objects_v2(Bucket="feeds", Prefix=path)["Contents"]]
    assert {key.rpartition(".")[2].rpartition("/")[2] for key in keys} == {
        *("json", "parquet", "_last_checkpoint", "landed", "published")
    }
    used = {bucket.head_object(Bucket="feeds", Key=key).get("SSEKMSKeyId") for key in keys}
    assert used == {gate.KMS_KEY}


@pytest.mark.parametrize("kind", ["local", *BUCKET_KINDS])
async def test_a_listing_shows_files_and_sub_folders(servers, remote_path, kind):
    servers(kind).put_all(remote_path, {"a é/file": b"abc", "a é/in/deep/file": b"x", "a é2": b"x"})
    lake = await lake_at(servers(kind).entry, remote_path)
    found = {info.base_name: info for info in lake.listing("a é")}
    assert {name: info.is_file for name, info in found.items()} == {"file": True, "in": False}
    assert found["file"].size == 3
    assert abs(found["file"].mtime - datetime.now(UTC)) < timedelta(hours=1)
    assert lake.listing("absent") == []


@pytest.mark.parametrize("kind", ["s3", "azure"])
async def test_deleting_a_folders_last_file_leaves_no_marker(servers, remote_path, kind):
    lake = await lake_at(servers(kind).entry, remote_path)
    lake.write_bytes("folder/file", b"x")
    for _ in range(2):
        lake.delete("folder/file")
    assert lake.listing("", recursive=True) == []


async def test_a_folder_in_s3_goes_with_its_markers(servers, remote_path):
    servers("s3").put_all(remote_path, {"a/": b"", "a/b/": b"", "a/c/file": b"x", "a2": b"x"})
    lake = await lake_at(servers("s3").entry, remote_path)
    lake.delete_folder("a")
    assert [info.base_name for info in lake.listing("", recursive=True)] == ["a2"]


@pytest.mark.parametrize("kind", ["s3", "azure"])
async def test_a_write_that_fails_half_way_leaves_no_file(gates, servers, remote_path, kind):
    entry = servers(kind).entry | ({"kms_key_id": gate.KMS_KEY} if kind == "s3" else {})
    lake = await lake_at(entry, remote_path)
    with pytest.raises(ZeroDivisionError), lake.writing("file") as sink:
        sink.write(b"half")
        raise ZeroDivisionError
    assert not lake.exists("file")


@pytest.fixture
def paced(gates):
    """A connection to GCS, whose key the gate takes."""
    gate = gates("gcs")
    key = json.loads(gate.entry["service_account_key"]) | {"token_uri": f"{gate.url}/token"}
    before = gate.ask("refused")
    yield gate.entry | {"service_account_key": json.dumps(key)}
    assert gate.ask("refused") == before


async def test_a_runs_result_is_written_once_a_second_on_gcs(paced, remote_path):
    lake = await lake_at(paced, f"{remote_path}/paced")
    spec = SimpleNamespace(result=lake.place / "result.json", run_id=1)
    report = steps._Report(spec, lake.credentials)
    for name in ("loader", "event"):
        report.start(name)
        report.progress(0.5)
        report.end(status=StepStatus.SUCCEEDED)
    report.save(finished=True)
    result = Result.model_validate_json(lake.read_bytes("result.json"))
    assert result.finished
    assert [step.status for step in result.steps] == [StepStatus.SUCCEEDED] * 2


async def test_either_plane_waits_before_it_writes_a_name_again_on_gcs(paced, remote_path):
    lake = await lake_at(paced, f"{remote_path}/paced")
    async with connect(paced, root=f"{remote_path}/paced") as store:
        for text in (b"first", b"second"):
            lake.write_bytes("sent.json", text)
            await store.write("owner.json", stream(text))
        assert await content(store, "sent.json") == lake.read_bytes("owner.json") == b"second"
