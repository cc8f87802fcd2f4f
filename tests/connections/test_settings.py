import subprocess
import sys

import pytest
from pydantic import ValidationError

from tests.support.connections import settings_of
from watcherd.config.sections.stores import StoreConfig
from watcherd.connections.errors import without_secrets
from watcherd.connections.opening import entry_for_url
from watcherd.errors import UsageError


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"type": "s3", "bucket": "s3://feeds"}, "bare name"),
        ({"type": "s3", "bucket": "b", "endpoint": "host:9000"}, "must start with https"),
        ({"type": "s3", "bucket": "b", "access_key_id": "k"}, "needs 'secret_access_key'"),
        ({"type": "glue", "region": "r", "external_id": "x"}, "needs 'role_arn'"),
        ({"type": "s3", "bucket": "b", "buckett": "c"}, "unknown key"),
        (
            {
                "type": "azure",
                "account": "a",
                "container": "c",
                "account_key": "k",
                "sas_token": "s",
            },
            "not both",
        ),
        ({"type": "local", "timeout": "0s"}, "longer than 0s"),
        ({"type": "hdfs", "name_nodes": []}, "at least 1"),
    ],
)
def test_bad_settings_are_named(entry, complaint):
    with pytest.raises(ValidationError, match=complaint):
        settings_of(entry)


def test_secrets_stay_out_of_dumps():
    settings = settings_of({"type": " FTP", "host": "${HOST}", "password": "marker"})
    assert "marker" not in repr(settings) + settings.model_dump_json()
    assert "${HOST}" in settings.model_dump_json()


def test_urls_lose_their_query_and_login():
    text = "GET 'https://u:pw@h/a?sig=S&x=1' failed for a%2Fbcd and a/bcd"
    assert without_secrets(text, ["a/bcd"]) == "GET 'https://h/a' failed for <secret> and <secret>"


@pytest.mark.parametrize(
    ("store", "fault"),
    [
        ({"location": "lake", "connection": "awz"}, "no connection 'awz'"),
        ({"location": "lake", "connection": "old"}, "not ftp"),
        ({"location": "gs://b/lake", "connection": "aws"}, "on gcs, but 'aws' is s3"),
        ({"location": "../lake", "connection": "aws"}, "cannot leave the root"),
    ],
)
def test_a_store_needs_a_fitting_connection(store, fault):
    entries = {"aws": {"type": "s3", "bucket": "b"}, "old": {"type": "ftp", "host": "h"}}
    connections = {name: settings_of(entry) for name, entry in entries.items()}
    assert fault in StoreConfig(**store).fault(connections)


@pytest.mark.parametrize(
    ("url", "environment", "entry", "path"),
    [
        ("/data/x/../feeds/", {}, {"type": "local", "root": "/data/feeds"}, ""),
        ("S3://b/a%20#/", {}, {"type": "s3", "bucket": "b"}, "a%20#"),
        (
            "s3://b",
            {"AWS_ENDPOINT_URL": "http://e", "AWS_PROFILE": "p"},
            {"type": "s3", "bucket": "b", "endpoint": "http://e", "profile": "p"},
            "",
        ),
        ("gs://b/a", {}, {"type": "gcs", "bucket": "b"}, "a"),
        (
            "az://c@acct.blob.core.windows.net/a",
            {"AZURE_STORAGE_KEY": "marker"},
            {
                "type": "azure",
                "account": "acct",
                "container": "c",
                "account_key": "${AZURE_STORAGE_KEY}",
            },
            "a",
        ),
        (
            "sftp://u@h:2222/srv/a",
            {},
            {"type": "sftp", "host": "h", "port": 2222, "username": "u", "root": "/"},
            "srv/a",
        ),
        ("sftp://u@h/~/a", {}, {"type": "sftp", "host": "h", "username": "u"}, "a"),
        (
            "ftp://u%40x@h/a%20b",
            {"FTP_PASSWORD": "marker"},
            {"type": "ftp", "host": "h", "username": "u@x", "password": "${FTP_PASSWORD}"},
            "a b",
        ),
        ("hdfs://nn:8020/a", {}, {"type": "hdfs", "name_nodes": ["http://nn:9870"]}, "a"),
    ],
)
def test_a_url_becomes_an_entry(url, environment, entry, path, monkeypatch):
    monkeypatch.setattr("os.environ", environment)
    assert entry_for_url(url) == (entry, path)
    assert settings_of(entry).type == entry["type"]


@pytest.mark.parametrize(
    "url",
    [
        "ftp://u:marker@h/",
        "ftp://u:marker/x@h/",
        "https://h/marker",
        "s3://",
        "sftp:///a",
        "az://c/a?sig=marker",
    ],
)
def test_a_bad_url_is_refused_without_showing_it(url):
    with pytest.raises(UsageError) as failure:
        entry_for_url(url)
    assert "marker" not in str(failure.value)


def test_a_daemon_that_watches_s3_imports_no_library_that_it_does_not_use():
    code = "import sys, watcherd.cli.daemon, watcherd.daemon.service, watcherd.connections.kinds.s3"
    code += "; print(*sys.modules); import rich.console"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"boto3", "rich.console", "pygments", "pyarrow", "jinja2"} & set(modules)


def test_no_vendor_library_is_imported_before_its_kind_is_used():
    code = "import sys, watcherd.connections.stores, watcherd.connections.kinds.local"
    code += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"botocore", "azure", "gcloud", "asyncssh"} & set(modules)
