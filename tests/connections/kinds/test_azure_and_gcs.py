import io
import traceback
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.blob import generate_container_sas

from tests.support.connections import connect, content, paths
from tests.support.servers.azure import client
from tests.support.servers.running import free_port
from watcherd.connections.base import SourceError
from watcherd.contract.access import AzureAccess, Credentials
from watcherd.contract.places import Place
from watcherd_jobs.lake.filesystems import open_place, upload


def signature(entry):
    expiry = datetime.now(UTC) + timedelta(hours=1)
    return generate_container_sas("acct", "feeds", entry["account_key"], None, "rwl", expiry)


@pytest.mark.parametrize("mark", ["", "?"])
async def test_a_signature_opens_both_planes(servers, remote_path, mark):
    server = servers("azure")
    server.put(f"{remote_path}/a", b"a")
    token = mark + signature(server.entry)
    async with connect(server.entry, account_key=None, sas_token=token) as connection:
        assert await paths(connection, remote_path) == [f"{remote_path}/a"]
        place = Place(uri=connection.uri(f"{remote_path}/a"), connection="blob")
    access = AzureAccess(account="acct", endpoint=server.entry["endpoint"], sas_token=token)
    credentials = Credentials(connections={"blob": access})
    upload(place, credentials, io.BytesIO(b"b"))
    filesystem, path = open_place(place, credentials)
    assert filesystem.open_input_stream(path).read() == b"b"


def test_a_signature_that_arrow_quotes_in_another_order_is_blanked(servers):
    token = "sv=2024-08-04&sr=c&sp=rl&se=2099-01-01&sig=marker%2Bmarker"
    access = AzureAccess(
        account="acct", endpoint=servers("azure").entry["endpoint"], sas_token=token
    )
    credentials = Credentials(connections={"blob": access})
    filesystem, path = open_place(Place(uri="az://feeds/a", connection="blob"), credentials)
    with pytest.raises(OSError, match="marker") as failure:
        filesystem.open_input_file(path)
    assert token not in str(failure.value)
    assert "marker" not in credentials.blanked_in(str(failure.value))


@pytest.mark.parametrize("is_reachable", [True, False])
async def test_no_error_shows_a_signature(servers, is_reachable):
    entry = servers("azure").entry | {"account_key": None, "retries": 0}
    if not is_reachable:
        entry["endpoint"] = f"http://127.0.0.1:{free_port()}/acct"
    token = "sv=2024-08-04&sr=c&sp=rl&se=2099-01-01&sig=marker%2Bmarker"
    async with connect(entry, sas_token=token) as connection:
        with pytest.raises(SourceError) as failure:
            await paths(connection, "")
    assert "marker" not in "".join(traceback.format_exception(failure.value))


async def test_an_archived_blob_is_named_as_such(servers, remote_path):
    server = servers("azure")
    server.put_all(remote_path, {"cold": b"x", "hot": b"x"})
    with client(server.entry) as blobs:
        blobs.get_blob_client(f"{remote_path}/cold").set_standard_blob_tier("Archive")
        blobs.upload_blob(f"{remote_path}/folder", b"", metadata={"hdi_isfolder": "true"})
    async with connect(server.entry, root=remote_path) as connection:
        assert {f.path: f.archived async for f in connection.list("")} == {
            "cold": True,
            "hot": False,
        }
        with pytest.raises(SourceError, match="archived in cold storage"):
            await content(connection, "cold")


@pytest.mark.parametrize("key", ["key.json", "", "[]", '{"type": "other"}'])
async def test_a_bad_google_key_is_not_passed_over(servers, key, monkeypatch):
    entry = servers("gcs").entry
    monkeypatch.setattr("gcloud.aio.auth.token.GCE_ENDPOINT_TOKEN", entry["endpoint"])
    async with connect(entry, service_account_key=key) as connection:
        with pytest.raises(SourceError, match="not a service account's JSON key"):
            await paths(connection, "")


async def test_anonymous_sends_no_credentials(servers):
    async with connect(servers("gcs").entry, service_account_key=None, anonymous=True) as bucket:
        with pytest.raises(SourceError, match="access was refused"):
            await paths(bucket, "")
