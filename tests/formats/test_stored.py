"""What earlier versions left behind must open, and take the next delivery. See make.py."""

import json
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.formats.make import PLACEHOLDER

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
IN_EVERY_TABLE = "sum(orders) as orders, sum(revenue) as revenue"
MEASURES = {
    "aa_vw_event": f"count(*) as hits, sum(page_views) as page_views, {IN_EVERY_TABLE}",
    "aa_tb_product": "sum(units) as units, sum(revenue) as revenue",
    "aa_tb_session": f"count(*) as visits, sum(bounce) as bounces, {IN_EVERY_TABLE}",
    "aa_tb_visitor": f"count(*) as visitors, {IN_EVERY_TABLE}",
    "aa_tb_xdm": "count(*) as hits",
}


def restore(site, archive):
    shutil.unpack_archive(archive, site.folder)
    dump = (site.folder / "state.sql").read_text(encoding="utf-8")
    (site.folder / "state").mkdir()
    change_state(site, dump.replace(PLACEHOLDER, site.folder.as_uri().removeprefix("file://")))
    saved = YAML(typ="safe").load(site.config_file)
    site.settings |= {section: saved[section] for section in ("watchers", "apps")}
    site.app = site.settings["apps"]["web"]


def change_state(site, script):
    with closing(sqlite3.connect(site.folder / "state/watcherd.db")) as state:
        state.executescript(script)


def assert_tables_equal_the_books(site, stage):
    books = json.loads((site.folder / "books.json").read_text())[stage]
    selects = (
        f"select '{table}' as source, event_date, {measures} from {table} group by all"
        for table, measures in MEASURES.items()
    )
    rows = site.json("query", " union all by name ".join(selects))
    found = {(row.pop("source"), row.pop("event_date")): row for row in rows}
    assert set(found) == {(table, day) for table in MEASURES for day in books}
    for (table, day), row in found.items():
        names = [name for name in row if f" as {name}" in MEASURES[table]]
        assert {n: row[n] for n in names} == {n: Decimal(books[day][n]) for n in names}, table


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_it_opens_and_takes_the_next_delivery(warm_site, archive):
    site = warm_site
    restore(site, archive)
    assert_tables_equal_the_books(site, "stored")
    assert [watcher["state"] for watcher in site.json("list")] == ["paused"]
    assert site.day("2026-03-03")["status"] == "complete"
    assert site.run_statuses() == ["succeeded"]
    site.do("wait", "web", "--date", "2026-03-03", "--timeout", "0")

    # The archive's books leave uploads out, so this takes the changelog's step.
    site.app["event"]["default_filters_on"] = ["data_source_hits", "transaction_id_hits"]
    site.do("deploy", "web", "--yes")
    shutil.copytree(site.folder / "next", site.feed, dirs_exist_ok=True)
    site.do("resume", "shop", "--yes")
    assert site.once()

    assert_tables_equal_the_books(site, "with_next")
    tidy = "select bool_and(Campaign = lower(trim(Campaign))) from aa_vw_event"
    assert site.value(tidy) is True
    [load] = [run for run in site.json("runs") if run["id"] > 1 and run["periods"]]
    assert load["periods"] == ["2026-03-04"]
    assert site.json("status")["rebuilds"] == []


def test_a_newer_state_is_refused_and_left_alone(site):
    restore(site, ARCHIVES[-1])
    change_state(site, "UPDATE alembic_version SET version_num = '9999'")
    before = files_in(site.folder / "state")
    reply = site.ctl("resume", "shop", "--yes")
    assert reply.code == 1
    assert "has format 9999, from a newer watcherd" in reply.err
    assert files_in(site.folder / "state") == before


def test_a_newer_table_is_neither_read_nor_written(warm_site):
    site, table = warm_site, warm_site.folder / "lake/aa_tb_event"
    restore(site, ARCHIVES[-1])
    for log in table.glob("_delta_log/*.json"):
        log.write_text(log.read_text().replace(r"\"format\\\": ", r"\"format\\\": 99"))
    before = files_in(table)

    reply = site.ctl("query", "select count(*) from aa_tb_event")
    assert reply.code == 1
    assert "aa_tb_event has format 99" in reply.err
    assert "Upgrade watcherd" in reply.err
    assert site.ctl("run", "web", "--from", "2026-03-02", "--to", "2026-03-02").code == 1
    assert any("Upgrade watcherd" in (run["error"] or "") for run in site.json("runs"))
    assert files_in(table) == before
