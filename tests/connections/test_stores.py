"""A store is the same place to the control plane, to Arrow and to deltalake."""

import io
import string
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.support.connections import connect, content, paths, settings_of, stream
from tests.support.servers import BUCKET_KINDS
from watcherd.config.sections.stores import StoreConfig
from watcherd.connections.stores import credentials_for, file_place, open_store, store_place
from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd.errors import ConfigError
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake.filesystems import delta_location, open_place, upload

storage_kinds = pytest.mark.parametrize("kind", ["local", *BUCKET_KINDS])


def config_of(entry, location, connection="c"):
    store = StoreConfig(location=location, connection=connection)
    return SimpleNamespace(connections={"c": settings_of(entry)}, stores={"lake": store})


async def as_spark_gets_them(config, monkeypatch):
    for name, value in (await credentials_for(config, ["c", None])).to_environment().items():
        monkeypatch.setenv(name, value)
    return Credentials.from_environment()


@storage_kinds
async def test_a_source_is_read_in_place(servers, kind, remote_path, monkeypatch):
    server, path = servers(kind), f"{remote_path}/é a+b%20.tsv"
    server.put(path, b"hits")
    config = config_of(server.entry, "unused")
    place = file_place(config, "c", path)
    async with connect(server.entry) as source:
        assert source.uri(path) == place.uri
    filesystem, location = open_place(place, await as_spark_gets_them(config, monkeypatch))
    assert filesystem.open_input_file(location).read_at(3, 1) == b"its"


@storage_kinds
@pytest.mark.parametrize("name", ["lake", "my lake+é"])
async def test_all_three_meet_in_a_new_store(servers, kind, name, remote_path, monkeypatch):
    config = config_of(servers(kind).entry, f"{remote_path}/{name}")
    credentials = await as_spark_gets_them(config, monkeypatch)
    place, rows = store_place(config, "lake"), pa.table({"id": ["a", "b"]})
    async with open_store(config, "lake") as store:
        await store.write("note", stream(b"from the daemon"))
        filesystem, root = open_place(place, credentials)
        assert filesystem.open_input_stream(f"{root}/note").read() == b"from the daemon"
        pq.write_table(rows, f"{root}/by_arrow.parquet", filesystem=filesystem)
        assert pq.read_table(pa.BufferReader(await content(store, "by_arrow.parquet"))) == rows

        uri, options = delta_location(place / "table", credentials)
        for _ in range(2):
            write_deltalake(uri, rows, mode="append", storage_options=options)
        assert DeltaTable(uri, storage_options=options).version() == 1
        assert f"table/_delta_log/{1:020}.json" in await paths(store, "table")
    written = pq.read_table(f"{root}/table", filesystem=filesystem)
    assert sorted(written["id"].to_pylist()) == ["a", "a", "b", "b"]


@pytest.mark.parametrize(
    ("location", "connection", "uri"),
    [
        ("/lake/", "c", "s3://b/top/lake"),
        ("s3://other/lake/", "c", "s3://other/lake"),
        ("S3://${LAKE}", None, "s3://bucket"),
        ("gs://b/a b", None, "gs://b/a b"),
        ("az://c/lake", None, "az://c/lake"),
        ("/var/lake/", None, "file:///var/lake"),
    ],
)
def test_where_a_store_is(location, connection, uri, monkeypatch):
    monkeypatch.setenv("LAKE", "bucket")
    config = config_of({"type": "s3", "bucket": "b", "root": "top"}, location, connection)
    assert store_place(config, "lake").uri == uri


def test_spark_cannot_read_over_ftp():
    with pytest.raises(ConfigError, match="folder or a bucket"):
        file_place(config_of({"type": "ftp", "host": "h"}, "unused"), "c", "crm.csv")


async def test_credentials_show_no_secret():
    keys = dict.fromkeys(("access_key_id", "secret_access_key", "session_token"), "marker")
    credentials = await credentials_for(config_of({"type": "s3", "bucket": "b"} | keys, "x"), ["c"])
    assert credentials.connections["c"].secret_access_key == "marker"
    assert "marker" not in f"{credentials} {credentials!r}"


@pytest.mark.parametrize("name", ["a%20b", *(f"a{mark}b" for mark in string.punctuation)])
def test_a_folder_holds_tables_or_is_refused(name, tmp_path):
    try:
        uri, options = delta_location(Place(uri=f"file://{tmp_path}/{name}"), Credentials())
    except JobError as error:
        assert "another location" in str(error)
        assert name == "a%20b" or name[1] in "[]\\^|"
        return
    write_deltalake(uri, pa.table({"id": [1]}), storage_options=options)
    assert DeltaTable(uri).version() == 0
    assert (tmp_path / name / "_delta_log").is_dir()


@pytest.mark.parametrize("kind", BUCKET_KINDS)
async def test_a_bucket_keeps_the_old_file_during_an_upload(
    servers, kind, remote_path, monkeypatch
):
    config = config_of(servers(kind).entry, remote_path)
    credentials = await as_spark_gets_them(config, monkeypatch)
    place, seen = store_place(config, "lake") / "é a+b%20", set()
    filesystem, path = open_place(place, credentials)

    class Watching(io.BytesIO):
        def read(self, size=-1):
            seen.add(filesystem.open_input_stream(path).read())
            return super().read(size)

    upload(place, credentials, io.BytesIO(b"old"))
    upload(place, credentials, Watching(b"new"))
    assert seen == {b"old"}
    assert filesystem.open_input_stream(path).read() == b"new"
