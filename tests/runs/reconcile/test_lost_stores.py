"""A store that is unmounted, restored or partly lost is noticed, and mended where it can be."""

import asyncio
import json
import shutil
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable

from tests.runs.reconcile.conftest import TABLES
from tests.support.connections import connect, stream
from tests.support.privacy import HIGH, VISITOR, files_holding, hit
from tests.support.servers.s3 import client
from watcherd.contract.places import ERASURES
from watcherd.contract.privacy import keyed_hash
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.operations.watchers.day_details import day_details

BUILT = TABLES[1:]
NOT_AS_LEFT = "is not as watcherd left it"


def test_a_day_that_loaded_into_an_empty_mount_point_loads_again(shop):
    shop.load(1)
    shop.keep("lake")
    shutil.rmtree(shop.lake)
    shop.load(2)
    shop.put_back("lake")
    assert "Not loaded yet: 2026-03-03" in shop.why_not(2)
    assert shop.once()
    assert (shop.why_not(2), shop.counts(1), shop.counts(2)) == ("", {3}, {3})


def test_last_nights_store_gets_the_resend_and_the_newer_days(shop, mailbox):
    shop.load(1, 2)
    shop.keep("lake")
    shop.load(1, 3, count=5)
    shop.put_back("lake")
    assert [bool(shop.why_not(day)) for day in (1, 2, 3)] == [True, False, True]
    assert shop.once()
    assert shop.once()
    assert [shop.counts(day) for day in (1, 2, 3)] == [{5}, {3}, {5}]
    assert not any(map(shop.why_not, (1, 2, 3)))
    [notice] = mailbox.saying(NOT_AS_LEFT)
    assert "2 deliveries, of 2026-03-02, 2026-03-04" in " ".join(notice.split())


def test_rows_that_cannot_be_rebuilt_stay(shop):
    shop.load(1, 2)
    shop.expire()
    shutil.rmtree(shop.lake / "aa_tb_raw")
    shop.run(1)
    shop.once()
    assert shop.run(1, "--mode", "drop_and_replace").code == 1
    assert (shop.counts(1, BUILT), shop.counts(2, BUILT)) == ({3}, {3})
    assert "Set aside" in shop.why_not(1)
    assert any(key.startswith("delivery/web/") for key in shop.incidents())


def test_roll_ups_stay_when_a_late_hit_is_all_that_is_left_of_their_day(shop):
    shop.load(1)
    shop.expire()
    for table in ("aa_tb_raw", "aa_tb_event"):
        shutil.rmtree(shop.lake / table)
    shop.send(2, late_for=1)
    shop.once()
    assert (shop.counts(1, BUILT[1:]), shop.counts(2)) == ({3}, {3})
    assert shop.why_not(1)
    assert not shop.why_not(2)


@pytest.mark.parametrize("table", BUILT)
def test_a_lost_table_is_built_again_from_the_store(shop, table):
    shop.load(1, 2)
    shop.expire()
    shutil.rmtree(shop.lake / f"aa_{table}")
    assert "Not built yet" in shop.why_not(1)
    assert shop.once()
    assert (shop.why_not(1), shop.counts(1), shop.counts(2)) == ("", {3}, {3})


@pytest.mark.parametrize("table", ["tb_raw", "tb_event", "tb_session"])
def test_a_table_that_another_program_rolled_back_is_mended(shop, table):
    shop.load(1)
    shop.load(1, count=5)
    DeltaTable(shop.lake / f"aa_{table}").restore(0)
    assert shop.why_not(1)
    assert shop.once()
    assert (shop.why_not(1), shop.counts(1)) == ("", {5})


def test_a_paused_watchers_store_is_not_loaded_again(shop):
    shop.load(1)
    shop.do("pause", "shop", "--yes")
    shop.keep("lake")
    shutil.rmtree(shop.lake)
    assert shop.once()
    assert shop.why_not(1)
    assert not shop.lake.exists()
    shop.put_back("lake")
    assert shop.once()
    assert (shop.why_not(1), shop.run_statuses()) == ("", ["succeeded"])


def test_a_rolled_back_table_name_leaves_every_table_whole(shop):
    shop.load(1, 2)
    shop.app["event"] = {"output": {"table": "tb_hits"}}
    shop.do("deploy", "web", "--yes")
    shop.load(1, 3, count=5)
    shop.do("rollback", "web", "--yes")
    assert shop.why_not(3)
    shop.load(4, late_for=3)
    assert [shop.counts(day) for day in (1, 2, 3, 4)] == [{5}, {3}, {6}, {3}]
    assert not any(map(shop.why_not, (1, 2, 3, 4)))
    assert shop.value("select count(*) from aa_vw_event") == 17


def test_a_dropped_date_is_not_ready_with_only_its_late_hit(shop):
    shop.load(1, 2, count=10)
    assert shop.run(2, "--mode", "drop_and_replace").code == 0
    shop.load(3, late_for=1)
    assert "Dropped from the tables" in shop.why_not(1)
    last = "select arg_max(coverage, committed_at) from aa_tb_loads where event_date = '2026-03-02'"
    assert shop.value(f"{last} and table_name = 'aa_tb_event'") == "partial"
    assert not shop.incidents()
    assert shop.run(1).code == 0
    assert (shop.why_not(1), shop.counts(1)) == ("", {11})
    assert shop.value(f"{last} and table_name = 'aa_tb_event'") == "whole"


def test_a_day_is_not_ready_until_the_roll_ups_follow_its_events(sql_shop):
    shop = sql_shop
    shop.load(1)
    shop.app["event"] = {"mapping": [{"name": "revenue", "function": "revenue * 2"}]}
    shop.do("deploy", "web", "--yes")
    assert not shop.why_not(1)  # changed settings alone leave stored dates as they are
    assert shop.run(1, "--process", "event").code == 0
    assert "Not built yet by product, session, visitor" in shop.why_not(1)
    assert shop.once()
    assert not shop.why_not(1)
    assert {sum(shop.column(table, "revenue")) for table in BUILT} == {60}


def test_a_corrected_zone_moves_hits_that_have_no_date_time(shop):
    period = Period(shop.date(1))
    three_at_night = int(datetime(2026, 3, 2, 3, tzinfo=UTC).timestamp())
    row = hit(period, 0, hit_time_gmt=str(three_at_night))
    del row["date_time"]
    write_delivery(shop.feed, "shop", period, [row])
    assert shop.once()
    assert (shop.counts(0), shop.counts(1)) == ({1}, {0})  # the evening before, in New York
    shop.watcher["timezone"] = "Europe/Berlin"
    shop.do("reset", "shop", "--yes")
    assert shop.once()
    assert (shop.counts(0), shop.counts(1)) == ({0}, {1})


def test_an_hour_that_is_resent_empty_before_it_first_loads_is_held(shop, mailbox):
    shop.watcher["frequency"] = "hourly"
    first, *others = (Period(shop.date(1), hour) for hour in range(24))
    shop.deliver(first, count=200)
    assert shop.once()
    shop.deliver(first, count=0)
    shop.deliver(*others, count=1)
    assert shop.once()
    assert "Set aside (shrunk): 2026-03-02T00" in shop.why_not(1)
    assert mailbox.saying("losing over half the rows")
    shop.do("accept", "web", first.key, "--yes")
    assert (shop.why_not(1), shop.counts(1, TABLES[:2])) == ("", {23})


@pytest.mark.parametrize("mishap", ["unmounted", "moved", "restored", "new app"])
def test_an_erased_visitor_never_comes_back_unasked(shop, mailbox, mishap):
    shop.load(1, with_her=True)
    if mishap == "restored":
        shop.keep("lake")
    shop.do("erase", VISITOR, "--yes")
    erasures = shutil.copytree(shop.lake / "_watcherd/_erased", shop.folder / "list")
    app = "shop2" if mishap == "new app" else "web"
    if mishap == "unmounted":
        shutil.rmtree(shop.lake)
    elif mishap == "restored":
        shop.put_back("lake")
    else:
        shop.lake = shop.folder / "elsewhere"
        shop.settings["stores"]["lake"]["location"] = "elsewhere"
        shop.settings["apps"] = {app: shop.app}

    shop.send(2, with_her=True)
    assert not shop.once()
    assert not shop.once()
    assert shop.counts(2) == {0}
    assert mishap == "restored" or not files_holding(shop.lake)
    assert "list of erased visitors" in shop.why_not(1, app)
    assert shop.incidents() == [f"store/{app}/stopped"]
    assert len(mailbox.saying("its runs are stopped")) == 1

    shutil.copytree(erasures, shop.lake / "_watcherd/_erased")
    assert shop.once()
    assert (shop.counts(1), shop.counts(2), files_holding(shop.lake)) == ({3}, {3}, set())
    assert (shop.why_not(1, app), shop.incidents()) == ("", [])


def test_a_lost_list_is_made_again_by_repeating_its_erasures(shop):
    shop.load(1, with_her=True)
    shop.do("erase", VISITOR, "--yes")
    shutil.rmtree(shop.lake)
    assert not shop.once()
    assert shop.run(1, "--dev").code == 1
    shop.do("erase", VISITOR, "--yes")
    assert "lacks 1 file" in shop.do("adopt", "web", "--yes")
    assert shop.once()
    assert (shop.counts(1), files_holding(shop.lake), shop.why_not(1)) == ({3}, set(), "")


def test_an_erasure_that_a_lost_state_had_queued_is_still_made(shop):
    shop.load(1, with_her=True)
    shop.do("erase", VISITOR, "--yes", "--no-wait")
    shutil.rmtree(shop.folder / "state")
    assert HIGH in shop.column("tb_raw", "post_visid_high")
    assert shop.once()
    assert not files_holding(shop.lake)


def test_a_restored_store_is_scrubbed_again_of_those_columns_only(shop):
    shop.load(1)
    shop.keep("lake")
    shop.hash_addresses()
    shop.do("deploy", "web", "--yes")
    shop.do("scrub", "web", "--yes")
    shop.app["privacy"]["drop"] = ["page_url"]
    shop.do("deploy", "web", "--yes")
    shop.expire()
    shop.put_back("lake")
    assert "private values" in shop.why_not(1)
    assert shop.once()
    assert not files_holding(shop.lake, ["198.51.100."])
    assert all(shop.column("tb_raw", "post_page_url"))
    assert (shop.why_not(1), shop.counts(1)) == ("", {3})


@pytest.mark.parametrize("is_paused", [True, False])
def test_a_store_that_is_away_for_a_poll_comes_back_as_it_was(shop, is_paused):
    shop.app["retention"] = {"tb_raw": "1d"}
    shop.export_when_built()
    shop.load(1, 5)
    shop.keep_up()
    shop.expire()
    if is_paused:
        shop.do("pause", "shop", "--yes")
    shop.keep("lake")
    shutil.rmtree(shop.lake)
    shop.once()
    shop.put_back("lake")
    assert shop.once()
    assert (shop.why_not(1), shop.why_not(5), shop.incidents(), shop.exports()) == ("", "", [], 1)
    assert (shop.counts(1, ["tb_raw"]), shop.counts(1, BUILT)) == ({0}, {3})
    assert (
        day_details(shop.workspace, "shop", shop.date(1)).accounts["web"].totals["event"].rows == 3
    )


def test_a_day_whose_raw_rows_expired_is_not_ready_once_its_events_are_lost(shop):
    shop.app["retention"] = {"tb_raw": "1d"}
    shop.load(1, 5)
    shop.keep_up()
    assert not shop.why_not(1)
    for table in BUILT:
        shutil.rmtree(shop.lake / f"aa_{table}")
    assert shop.once()
    assert "Cannot be built by event" in shop.why_not(1)
    assert shop.run(1).code == 0
    assert (shop.why_not(1), shop.counts(1)) == ("", {3})


def test_another_erasure_does_not_stand_for_the_one_that_a_store_lacks(shop):
    shop.load(1, with_her=True)
    shop.do("erase", VISITOR, "--yes")
    shop.settings["stores"]["lake"]["location"] = "elsewhere"
    shop.settings["apps"] = {"new": shop.app}
    assert not shop.once()
    shop.do("erase", "123456789-987654321", "--yes")
    assert not shop.once()
    assert not files_holding(shop.folder / "elsewhere")


def test_cron_jobs_keep_their_times_but_lost_deliveries_load_at_once(shop):
    yearly = {"app": "web", "triggers": {"cron": "0 3 1 6 *", "timezone": "UTC"}}
    shop.settings["jobs"] = {"web": yearly | {"processes": ["loader", "event"]}}
    shop.settings["jobs"]["night"] = yearly | {"processes": ["product", "session", "visitor"]}
    shop.load(1, 2)
    shop.run(1, "--process", "loader,event")
    assert shop.once()
    assert (shop.run_statuses(), shop.incidents()) == (["succeeded"], [])
    shop.keep("lake")
    shop.run(2)
    shop.put_back("lake")
    assert shop.once()
    assert (shop.why_not(2), shop.counts(2)) == ("", {3})


def test_a_table_that_a_bucket_has_lost_is_built_again(shop, servers, remote_path):
    entry = servers("s3").entry
    shop.settings["connections"]["s3"] = entry
    shop.settings["stores"]["lake"] = {"connection": "s3", "location": remote_path}
    shop.load(1)
    assert not shop.why_not(1)
    bucket = client(entry)
    listed = bucket.list_objects_v2(Bucket="feeds", Prefix=f"{remote_path}/aa_tb_event/")
    for one in listed["Contents"]:
        bucket.delete_object(Bucket="feeds", Key=one["Key"])
    assert "Gone from store 'lake': aa_tb_event." in shop.why_not(1)
    assert shop.once()
    assert (shop.why_not(1), shop.value("select count(*) from aa_tb_event")) == ("", 3)


async def write_to(entry, path, content):
    async with connect(entry) as bucket:
        await bucket.write(path, stream(content))


def test_an_erasure_that_the_first_release_missed_on_gcs_is_made_again(
    shop, servers, remote_path, monkeypatch
):
    monkeypatch.setattr("watcherd.clients.google.WRITE_INTERVAL", 0)
    entry = shop.settings["connections"]["gcs"] = servers("gcs").entry
    shop.settings["stores"]["lake"] = {"connection": "gcs", "location": remote_path}
    shop.app |= {name: {"enabled": False} for name in ("event", "product", "session", "visitor")}
    shop.load(1, with_her=True)
    listed = {"key": "k", "hashes": {"visitor_id": [keyed_hash("k", VISITOR)]}}  # as 0.1.0 wrote it
    asyncio.run(write_to(entry, f"{remote_path}/{ERASURES}/old.json", json.dumps(listed).encode()))
    assert "private values" in shop.why_not(1)
    assert shop.once()
    assert (shop.why_not(1), shop.value("select count(*) from aa_tb_raw")) == ("", 3)


def test_an_erasure_names_the_published_dates_that_the_store_has_lost(shop):
    shop.app["publish"] = {"out": {"store": "out"}}
    shop.settings["stores"]["out"] = {"location": "out"}
    shop.load(1)
    shop.keep("lake")
    shop.load(2, with_her=True)
    shop.expire()
    shop.put_back("lake")
    shop.once()
    assert "what 'out' has of 2026-03-03" in shop.do("erase", VISITOR, "--dry-run")


def test_a_lost_store_goes_on_publishing_to_its_warehouse(shop, postgres):
    shop.settings["connections"]["there"] = postgres.entry
    shop.app["publish"] = {
        "out": {"connection": "there", "schema": postgres.schema, "tables": ["visitor"]}
    }
    shop.load(1)
    shutil.rmtree(shop.lake)
    shop.load(2)
    assert postgres("SELECT count(*) FROM aa_vw_visitor") == [(6,)]


def test_a_resend_that_was_held_while_the_store_was_away_keeps_its_incident(shop):
    shop.load(1)
    shop.keep("lake")
    shutil.rmtree(shop.lake)
    shop.load(1, count=1)
    shop.put_back("lake")
    assert shop.once()
    assert (shop.incidents(), shop.counts(1)) == (["delivery/web/2026-03-02"], {3})
