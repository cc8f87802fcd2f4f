"""The whole product: deliveries in, and targets, signals and dbt's model out."""

import asyncio
import json
import os
import shutil
import subprocess
from datetime import date
from types import SimpleNamespace

import duckdb
import polars as pl
import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.support.manual import ROOT
from tests.support.publishing import LABEL
from tests.support.servers.running import FETCHED, free_port, program
from watcherd.demo.packing import write_delivery
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period
from watcherd.state.tables import RunRow
from watcherd.web.server import build_app

DAY = date(2026, 3, 1)
EXAMPLE = ROOT / "examples/dbt"


@pytest.fixture
def daily(warm_site):
    warm_site.watcher["frequency"] = "daily"
    return warm_site


def steps_of(site, run_id):
    with site.workspace.state.reading() as session:
        steps = session.get_one(RunRow, run_id).steps
        return {step.name: SimpleNamespace(**vars(step)) for step in steps}


def wait(site, *options, day=DAY):
    return site.ctl("wait", "web", "--date", day, "--timeout", "0", *options)


def test_a_target_that_is_down_fails_and_is_retried_alone(daily, postgres):
    site, connections = daily, daily.settings["connections"]
    connections["rds"] = postgres.entry | {"port": free_port()}
    connections["unset"] = postgres.entry | {"password": "${NO_SUCH_PASSWORD}"}
    every_table = ["raw", "event", "session", "loads"]
    site.app["publish"] = {
        "rds": {"connection": "rds", "schema": postgres.schema, "tables": every_table},
        "other": {"connection": "unset", "schema": f"{postgres.schema}_2", "tables": "visitor"},
        "files": {},
    }
    site.deliver(Period(DAY), count=5)
    assert not site.once()
    before = steps_of(site, 1)
    assert [name for name, step in before.items() if step.status != "succeeded"] == [
        "publish:other",
        "publish:rds",
    ]
    assert "NO_SUCH_PASSWORD" in before["publish:other"].error
    assert wait(site).code == 0
    assert "Not sent yet by publish:rds" in wait(site, "--until", "published").err

    connections["rds"] = connections["unset"] = postgres.entry
    site.do("retry", 1)
    after = steps_of(site, 1)
    assert {name for name in after if after[name].started_at != before[name].started_at} == {
        "publish:other",
        "publish:rds",
    }
    assert wait(site, "--until", "published").code == 0

    site.deliver(Period(DAY), count=4)
    assert site.once()
    for table in ("aa_tb_raw", "aa_vw_event", "aa_vw_visit"):
        assert postgres(f"select count(*) from {table}") == [(4,)]
    assert postgres("select sum(revenue) from aa_tb_event")  # a named column, though it is empty
    assert postgres(
        "select run_id, row_count, coverage from aa_tb_loads where table_name = 'aa_tb_event'"
        " order by committed_at"
    ) == [(1, 5, "whole"), (2, 4, "whole")]
    files = site.folder / "lake/published/files/aa_tb_event"
    assert len(pl.read_parquet(files / "*/*.parquet")) == 4


def test_runs_share_one_retry_and_a_new_target_catches_up(daily, postgres):
    site, days = daily, [Period(DAY.replace(day=n)) for n in (1, 2, 3)]
    site.app |= {"product": False, "session": False, "visitor": False, "deploy": "auto"}
    site.deliver(days[0])
    assert site.once()
    site.settings["connections"]["rds"] = postgres.entry | {"port": free_port()}
    site.app["publish"] = {"rds": {"connection": "rds", "schema": postgres.schema}}
    for day in days[1:]:
        site.deliver(day)
        assert not site.once()
    assert site.run_statuses() == ["succeeded", "failed", "failed"]
    assert sum(steps_of(site, n)["publish:rds"].due_at is not None for n in (2, 3)) == 1
    assert "Connection refused" in site.ctl("check").out

    site.settings["connections"]["rds"] = postgres.entry
    site.do("retry", 3)
    assert site.run_statuses() == ["succeeded"] * 3
    assert postgres("select count(distinct event_date), count(*) from aa_tb_event") == [(3, 9)]

    postgres("delete from aa_tb_event")
    site.do("run", "web", "--process", "publish", "--from", DAY, "--to", DAY)
    assert postgres("select distinct event_date from aa_tb_event") == [(DAY,)]


def test_an_audit_that_comes_late_holds_up_no_target_and_is_then_published(daily, serve_adobe):
    site, shop = daily, Shop(DAY, frequency="daily", hits_per_day=100, late_share=0)
    adobe = serve_adobe(shop).connection
    site.settings["connections"]["adobe"] = adobe | {"client_secret": "wrong"}
    site.app |= {"product": False, "session": False, "visitor": False}
    site.app |= {"audit": {"connection": "adobe"}, "publish": {"files": {}}}
    shop.write(site.feed)
    site.once()
    published = site.folder / "lake/published/files"
    assert list(published.glob("aa_tb_event/*/*.parquet"))
    assert wait(site).code == 0
    assert "not been audited" in wait(site, "--until", "audited").err

    site.settings["connections"]["adobe"] = adobe
    site.do("retry", 1)
    assert "verdict: passed" in wait(site, "--until", "audited").out
    assert set(pl.read_parquet(published / "aa_tb_audit_detail/*/*.parquet")["status"]) == {
        "passed"
    }
    assert set(pl.read_parquet(published / "aa_tb_loads/*/*.parquet")["audit_verdict"]) == {
        "passed"
    }


def test_a_day_is_ready_only_while_it_is_whole_and_built(warm_site):
    site, hours = warm_site, [Period(DAY, hour) for hour in range(24)]
    site.watcher["on_timeout"] = "process_partial"
    site.app |= {"product": False, "session": False, "visitor": False}
    assert "has seen nothing" in wait(site).err
    site.deliver(*hours[:22])
    site.once()
    assert wait(site).code == 1
    assert "not whole (partial): it lacks 2026-03-01T22, 2026-03-01T23" in wait(site).err

    site.do("skip", "shop", hours[23].key, "--reason", "lost", "--yes")
    site.deliver(hours[22])
    site.once()
    assert wait(site).code == 0
    events = site.folder / "lake/aa_tb_event"
    moved = events.rename(site.folder / "moved")
    assert "Gone from store 'lake': aa_tb_event." in wait(site).err
    moved.rename(events)
    coverages = (
        "select list(coverage order by run_id) from aa_tb_loads where table_name ~ '.*event'"
    )
    assert site.value(coverages) == ["partial", "whole"]

    site.deliver(hours[3], count=1)  # a resend that would lose most of the hour
    site.once()
    assert "Set aside (shrunk): 2026-03-01T03" in wait(site).err
    assert site.ctl("wait", "nope", "--date", DAY).code == 2
    assert wait(site, "--until", "audited").code == 2


async def test_ready_over_http(daily):
    daily.app["event"] = False
    daily.deliver(Period(DAY))
    async with TestClient(TestServer(build_app(daily.workspace, lambda: None))) as client:
        early = await client.get(f"/ready/web/{DAY}")
        assert (early.status, (await early.json())["ready"]) == (503, False)
        await asyncio.to_thread(daily.once)
        assert (await client.get(f"/ready/web/{DAY}")).status == 200
        lake = daily.folder / "lake"
        moved = lake.rename(lake.with_name("moved"))
        gone = await client.get(f"/ready/web/{DAY}")
        assert (gone.status, "aa_tb_raw" in await gone.text()) == (503, True)
        moved.rename(lake)
        assert (await client.get(f"/ready/nope/{DAY}")).status == 404
        assert (await client.get("/ready/web/2026-02-30")).status == 400
        assert (await client.get(f"/ready/web/{DAY}?until=audited")).status == 400


def test_the_dbt_example_picks_up_a_restated_day(daily, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{FETCHED / 'dbt/bin'}{os.pathsep}{os.environ['PATH']}")
    dbt, site, project = program("dbt"), daily, shutil.copytree(EXAMPLE, tmp_path / "dbt")
    shop = Shop(DAY, days=2, frequency="daily", hits_per_day=400, late_share=0)
    site.app |= {"product": False, "session": False, "visitor": False}
    site.app["event"] = {"mapping": [{"name": "cust_field2", "label": LABEL}]}
    shop.write(site.feed)
    assert site.once()
    (project / "models/sources.yml").write_text(site.do("ddl", "web", "--for", "dbt"))

    def run_model():
        ran = subprocess.run([dbt, "run"], cwd=project, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, ran.stdout
        with duckdb.connect(project / "example.duckdb") as database:
            columns = "hits, revenue, coverage, dbt_invocation"
            return database.sql(f"select {columns} from daily_sales order by event_date").fetchall()

    before = run_model()
    truth = [shop.totals(day, day) for day in shop.dates]
    assert [row[:3] for row in before] == [(one.hits, one.revenue, "whole") for one in truth]
    manifest = json.loads((project / "target/manifest.json").read_text())
    columns = manifest["sources"]["source.watcherd_example.web.aa_tb_event"]["columns"]
    assert columns["cust_field2"]["description"] == LABEL

    period = shop.periods[0]
    pairs = list(zip(shop.hits_in(period), shop.rows(period), strict=True))
    kept = [(hit, row) for hit, row in pairs if not hit.is_order]
    options = {"columns": shop.columns, "lookups": shop.lookups}
    write_delivery(site.feed, "shop", period, [row for _, row in kept], **options)
    assert site.once()
    after = run_model()
    assert before[0][1] > 0
    assert after[0][:2] == (sum(hit.is_counted for hit, _ in kept), 0)
    assert after[1] == before[1]  # by the same invocation, so it was not built again
