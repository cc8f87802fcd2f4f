"""Tables have one owner and one writer, and an old or lost state undoes nothing."""

import json
import shutil
import socket
from datetime import timedelta
from unittest import mock

import pytest

from tests.crashes.stand_in import use_stand_in
from tests.runs.reconcile.conftest import Shop
from tests.support.privacy import VISITOR, files_holding
from tests.support.site import Site
from watcherd.runs.store import ownership
from watcherd_jobs.loader import process as loader

PLAIN = ["198.51.100."]


@pytest.fixture
def rival(shop, tmp_path):
    """Another daemon on the same machine, with the same feed and store."""
    other = Shop(Site(tmp_path / "rival"))
    other.site.feed, other.lake = shop.feed, shop.lake
    other.settings["connections"]["drop"]["root"] = str(shop.feed)
    (other.folder / "link").symlink_to(shop.lake)
    other.settings["stores"]["lake"]["location"] = "link"
    return other


def data_files(shop):
    return set(shop.lake.glob("aa_*/**/*.parquet"))


def restore_state(shop, backup):
    shutil.copy(backup, shop.folder / "state/watcherd.db")


def test_load_is_refused_where_an_app_owns_the_prefix(shop):
    shop.hash_addresses()
    shop.load(1)
    before = data_files(shop)
    for has_owner in (True, False):  # as in a store from before owners were named
        reply = shop.ctl("load", shop.feed, "--store", f"{shop.lake}/../lake/")
        assert (reply.code, "app 'web'" in reply.err) == (1, True), reply
        if has_owner:
            shutil.rmtree(shop.lake / "_watcherd/_owners")
    assert data_files(shop) == before
    shop.do("load", shop.feed, "--store", shop.lake, "--prefix", "bb")


def test_an_app_adopts_the_tables_of_load(shop):
    shop.send(1)
    for _ in range(2):
        shop.do("load", shop.feed, "--store", shop.lake)
    shop.load(2)
    assert (shop.why_not(1), shop.counts(1), shop.counts(2)) == ("", {3}, {3})
    assert shop.ctl("load", shop.feed, "--store", shop.lake).code == 1


def test_one_command_hands_the_tables_to_a_renamed_app(shop):
    shop.load(1)
    shop.settings["apps"] = {"site": shop.app}
    shop.send(2)
    assert not shop.once()
    assert "belong to app 'web'" in shop.why_not(1, "site")
    assert "watcherctl adopt site" in shop.do("status")
    assert shop.ctl("adopt", "site").code == 2  # it asks
    shop.do("adopt", "site", "--yes")
    assert shop.once()
    assert (shop.why_not(2, "site"), shop.counts(2), shop.incidents()) == ("", {3}, [])
    assert "Nothing stops" in shop.do("adopt", "site")


def test_another_daemon_is_refused_until_the_first_has_gone(shop, rival):
    shop.load(1)
    shop.send(2)
    assert not rival.once()
    assert "another daemon" in rival.why_not(1)
    assert shop.counts(2) == {0}
    shutil.rmtree(shop.folder / "state")
    assert rival.once()
    assert (rival.why_not(2), shop.counts(1), shop.counts(2)) == ("", {3}, {3})


def test_a_daemon_on_another_machine_is_taken_for_gone_once_it_is_silent(shop, rival):
    shop.load(1)
    with mock.patch.object(socket, "gethostname", lambda: "another"):
        assert shop.once()  # the same state, as in a new container
        assert not rival.once()
        with mock.patch.object(ownership, "SILENCE", timedelta()):
            assert rival.once()


def test_an_erasure_and_another_daemons_resend_both_take_effect(shop, rival):
    rival.app["prefix"] = "bb"
    shop.load(1, with_her=True)
    assert rival.once()
    shop.send(1, count=5, with_her=True)
    save, printed = loader.save, []

    def erase_meanwhile(*arguments):
        with mock.patch.object(loader, "save", save):
            printed.append(shop.program("watcherctl", "erase", VISITOR, "--yes"))
        save(*arguments)

    use_stand_in(shop.site)
    with mock.patch.object(loader, "save", erase_meanwhile):
        assert rival.once()
    [erase] = printed
    assert (erase.returncode, "another daemon" in erase.stdout) == (0, True), erase
    assert rival.once()
    assert len(shop.column("tb_event", "event_date", "bb")) == 5
    assert not files_holding(shop.lake)


def test_a_run_commits_nothing_once_its_store_is_swapped(shop):
    shop.load(1)
    shop.keep("lake")
    shop.send(2)
    save = loader.save

    def swap_first(*arguments):
        (shop.lake / "_watcherd/_owners/aa.json").unlink()
        save(*arguments)

    with mock.patch.object(loader, "save", swap_first):
        assert not shop.once()
    assert "the store has been replaced" in shop.json("runs")[0]["error"]
    assert shop.counts(2) == {0}


def test_nothing_is_rewritten_under_an_older_version(sql_shop):
    shop = sql_shop
    shop.load(1)
    shop.do("backup", shop.folder / "backup.db")
    shop.hash_addresses()
    shop.app["event"] = {"filters": [{"left": "post_pagename", "operator": "!=", "right": "page0"}]}
    shop.do("deploy", "web", "--yes")
    shop.load(2)
    before = data_files(shop)
    restore_state(shop, shop.folder / "backup.db")
    assert not shop.once()
    assert data_files(shop) == before
    assert "it is an older backup" in shop.why_not(2)
    shop.do("deploy", "web", "--yes")
    assert shop.once()
    assert (shop.why_not(2), shop.counts(2, ["tb_event"]), shop.incidents()) == ("", {2}, [])


@pytest.mark.parametrize("has_owner", [True, False])
def test_a_lost_state_adopts_its_tables_unless_privacy_would_weaken(shop, has_owner):
    shop.hash_addresses()
    shop.load(1)
    shutil.rmtree(shop.folder / "state")
    if not has_owner:
        shutil.rmtree(shop.lake / "_watcherd/_owners")
    del shop.app["privacy"]
    shop.send(2)
    assert not shop.once()
    assert "ip, post_ip dropped or hashed" in shop.why_not(1)
    shop.hash_addresses()
    shop.do("deploy", "web", "--yes")
    assert shop.once()
    assert (shop.counts(1), shop.counts(2), files_holding(shop.lake, PLAIN)) == ({3}, {3}, set())


def test_a_rollback_that_weakens_privacy_asks_first(shop):
    shop.load(1)
    shop.hash_addresses()
    shop.do("deploy", "web", "--yes")
    shop.load(2)
    reply = shop.ctl("rollback", "web", "--yes")
    assert (reply.code, "weakens privacy" in reply.err) == (1, True)
    assert [one["live"] for one in shop.json("versions", "web")] == [False, True]
    shop.do("rollback", "web", "--yes", "--weaken-privacy")
    shop.load(3)


def test_an_automatic_deploy_does_not_weaken_privacy(shop):
    shop.app["deploy"] = "auto"
    shop.hash_addresses()
    shop.load(1)
    del shop.app["privacy"]
    shop.load(2)
    assert (files_holding(shop.lake, PLAIN), shop.incidents()) == (set(), ["deploy/web"])


@pytest.mark.parametrize("copy", ["backup", "snapshot"])
def test_a_restored_state_replays_no_destructive_work(shop, copy):
    shop.load(1, 2)
    shop.run(2, "--mode", "drop_and_replace", "--no-wait")
    backup = shop.folder / "backup.db"
    if copy == "backup":
        shop.do("backup", backup)
    else:
        shutil.copy(shop.folder / "state/watcherd.db", backup)
    shop.do("cancel", 2, "--yes")
    if copy == "snapshot":
        shop.load(3)
    restore_state(shop, backup)
    assert shop.once()
    assert (shop.counts(1), shop.counts(2)) == ({3}, {3})
    assert shop.run_statuses()[1] == "cancelled"


def test_the_owner_holds_no_secret(shop):
    shop.hash_addresses()
    shop.load(1)
    text = (shop.lake / "_watcherd/_owners/aa.json").read_text()
    assert (json.loads(text)["app"], "random key" in text) == ("web", False)
