"""Two apps may not write one table, however its store is spelled. Nothing here is reached."""

import pytest

S3 = {"type": "s3", "bucket": "b", "endpoint": "http://127.0.0.1:9"}
AZURE = {"type": "azure", "account": "a", "container": "c", "endpoint": "http://127.0.0.1:9/a"}
CONNECTIONS = {
    "disk": {"type": "local", "root": "."},
    "one": S3 | {"access_key_id": "dummy", "secret_access_key": "${NOT_SET}"},
    "two": S3 | {"endpoint": "http://localhost:9/", "root": "lake/"},
    "other_server": S3 | {"endpoint": "http://127.0.0.1:10"},
    "blob": AZURE,
    "blob_below": AZURE | {"root": "lake"},
    "other_account": AZURE | {"account": "z"},
}


def check(site, first, second):
    """A store is its location, or `CONNECTION LOCATION`."""
    site.settings["connections"] |= CONNECTIONS
    for name, store in {"lake": first, "pond": second}.items():
        connection, _, location = store.rpartition(" ")
        site.settings["stores"][name] = {"location": location, "connection": connection or None}
    site.settings["apps"].setdefault("second", {"watcher": "shop", "store": "pond"})
    return site.ctl("check", "--offline")


@pytest.fixture(autouse=True)
def aliases(site, monkeypatch):
    monkeypatch.setenv("LAKE", str(site.folder / "lake"))
    monkeypatch.delenv("NOT_SET", raising=False)
    (site.folder / "link").symlink_to("lake")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("lake", "./lake/"),
        ("lake", "feeds/../lake"),
        ("lake", "link"),
        ("lake/below", "link/below/"),
        ("lake", "${LAKE}"),
        ("lake", "disk lake"),
        ("${NOT_SET}/lake", "${NOT_SET}/lake/"),
        ("s3://b/lake", "S3://b//lake/"),
        ("one lake", "two ."),
        ("one s3://b/lake/x", "two x/"),
        ("blob lake", "blob_below ."),
    ],
)
def test_one_place_under_two_names_is_refused(site, first, second):
    reply = check(site, first, second)
    assert reply.code == 2
    assert "already writes the table aa_tb_raw" in reply.err
    assert "are one place" in reply.err


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("lake", "lake/below"),
        ("lake", "${NOT_SET}"),
        ("s3://b/lake", "gs://b/lake"),
        ("one lake", "two lake"),
        ("one lake", "other_server lake"),
        ("blob lake", "other_account lake"),
    ],
)
def test_two_places_may_share_a_prefix(site, first, second):
    assert check(site, first, second).code == 0


def test_one_place_may_hold_two_prefixes(site):
    site.settings["apps"]["second"] = {"watcher": "shop", "store": "pond", "prefix": "bb"}
    assert check(site, "lake", "link").code == 0


def test_two_targets_may_not_write_one_folder(site):
    site.settings["apps"]["second"] = {"watcher": "shop", "store": "pond", "prefix": "bb"}
    site.app["publish"] = {
        "a": {"store": "lake", "path": "out"},
        "b": {"store": "pond", "path": "x"},
    }
    assert check(site, "lake", "link/out").code == 0
    site.app["publish"]["a"]["path"] = "out/x"
    assert "target 'a' of app 'web' already writes" in check(site, "lake", "link/out").err
