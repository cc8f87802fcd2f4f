import os
import time
from datetime import timedelta

import polars as pl
import pyarrow as pa

from tests.support.loading import DAY, hits, load, pages, send, statuses, stray_files
from tests.support.steps import ENRICH
from tests.support.unmerging import split_files
from watcherd.demo.shop import Shop
from watcherd_jobs.hits.stored import Stored, read_lookup
from watcherd_jobs.lake import TableInfo


def maintain(app, keep):
    app.app = app.app.model_copy(update={"keep_versions": keep})
    return app.run((), ("maintain",))["maintain"]


def age(folder, days):
    then = time.time() - days * 86400
    for path in folder.rglob("*"):
        os.utime(path, (then, then))


def test_an_empty_store_needs_nothing(app):
    assert maintain(app, timedelta(0)).files_removed == 0


def test_old_versions_and_orphans_go_after_their_time(app, feed):
    load(app, send(feed, 9, hits(2, "old"), lookups={"browser.tsv": {"1": "Lynx"}}))
    app.lake.write("aa_tb_raw", {"period": "2026-03-02T09"}, pa.table({"page": ["orphan"]}))
    age(app.store, days=60)
    resend = send(feed, 9, hits(2, "new"), parts=2, lookups={"browser.tsv": {"1": "Links"}})
    load(app, resend)

    assert maintain(app, timedelta(days=45)).files_removed == 1  # the orphan
    settings = app.lake.table("aa_tb_raw").delta.metadata().configuration
    assert settings["delta.deletedFileRetentionDuration"] == "interval 1080 hours"
    before = pl.read_delta(str(app.store / "aa_tb_raw"), version=0)
    assert before["page"].to_list() == ["old0", "old1"]

    files = app.lake.table("aa_tb_raw").files()
    assert maintain(app, timedelta(0)).files_removed == 3  # the old rows, record and lookup
    assert stray_files(app) == set()
    assert app.lake.table("aa_tb_raw").files() == files
    assert pages(app) == ["new0", "new1"]
    stored = Stored(app.lake, "aa")
    record = stored.record("2026-03-02T09")
    assert stored.columns(record) == ("date_time", "page")
    assert read_lookup(app.lake, "aa", record, "browser")["name"].to_pylist() == ["Links"]
    assert statuses(load(app, resend)) == ["unchanged"]


def test_an_old_log_is_cut_and_the_table_still_reads(app):
    for number in range(25):
        app.lake.replace(
            "aa_tb_event",
            schema=pa.schema({"event_date": pa.date32(), "n": pa.int64()}),
            info=TableInfo("web", "shop", "product"),
            partition_by=["event_date"],
            partitions=[{}],
            files=[
                app.lake.write("aa_tb_event", {"event_date": str(DAY)}, pa.table({"n": [number]}))
            ],
        )
    age(app.store, days=60)
    maintain(app, timedelta(days=7))

    assert not (app.store / "aa_tb_event/_delta_log/00000000000000000000.json").exists()
    assert app.table("tb_event")["n"].to_pylist() == [24]


def test_maintenance_merges_past_dates_and_changes_no_row_of_any_table(app, feed):
    Shop(DAY, frequency="daily", hits_per_day=300).write(feed, parts=3)
    app.run(feed)
    names = ["tb_raw", *(f"tb_{process}" for process in ENRICH)]

    def rows():
        return {name: sorted(map(repr, app.table(name).to_pylist())) for name in names}

    before = rows()
    for name in names[1:]:
        split_files(app.lake, f"aa_{name}")
    split = sum(app.lake.table(f"aa_{name}").file_count for name in names[1:])
    assert maintain(app, timedelta(0)).files_compacted == split
    for table in (app.lake.table(f"aa_{name}") for name in names[1:]):
        assert table.file_count == len(table.paths_by_date)
        assert all(built.is_known for built in table.builds.values())
    assert maintain(app, timedelta(0)).files_compacted == 0
    assert rows() == before
    assert all(before.values())
