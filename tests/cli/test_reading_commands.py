"""`query` and `tables` through their own processes."""

import asyncio
import json
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import psutil
import pytest

from watcherd.cli.app import COMMANDS, commands_in
from watcherd.config.file.loading import parse_config
from watcherd.contract.reading import QueryReply, QueryRequest
from watcherd.errors import WatcherdError
from watcherd.operations.data.query import query, store_at, stores_of
from watcherd.runs.spark.tools import call_tool, started_ahead
from watcherd_jobs.lake import Lake

FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)


def watcherctl(*arguments, **options):
    program = Path(sys.executable).with_name("watcherctl")
    return subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, **options
    )


@pytest.fixture(scope="module")
def wide(tmp_path_factory, put_table):
    """800 custom columns, of which every twentieth varies and the first is constant."""
    store = tmp_path_factory.mktemp("wide")

    def row(day, number):
        custom = {f"cust_field{n}": "" if n % 20 else f"{n}-{number}" for n in range(1, 801)}
        return {"event_date": day, **custom, "cust_field1": "\x1b[2J" + "x" * 500}

    labels = {f"cust_field{n}": f"evar{n}" for n in range(1, 801)} | {"cust_field20": "Campaign"}
    for run_id, day, rows in ((7, FIRST, 120), (9, SECOND, 30)):
        put_table(
            store, "aa_tb_event", [row(day, n) for n in range(rows)], run_id=run_id, labels=labels
        )
    return store


def test_store_wins_over_the_config_and_needs_no_path(wide, tmp_path):
    (tmp_path / "duckdb.py").write_text("raise SystemExit('imported from the working folder')")
    sql = "-- a comment\nselect count(*) as n from aa_vw_event"
    arguments = ("--config", "absent.yaml", "query", sql, "--json", "--store", wide)
    done = watcherctl(*arguments, cwd=tmp_path, env={"PATH": ""})
    assert (json.loads(done.stdout), done.stderr, done.returncode) == ([{"n": 150}], "", 0)


def test_an_sql_error_exits_1_and_a_missing_store_2(wide):
    done = watcherctl("query", "-", "--json", "--store", wide, input="select nope from aa_tb_event")
    assert (done.returncode, done.stdout) == (1, "")
    assert '"nope" not found' in done.stderr
    assert "Traceback" not in done.stderr
    assert watcherctl("query", "select 1", "--store", wide / "absent").returncode == 2


def test_tables_gives_rows_and_the_source_run_of_each_date(wide):
    (listed,) = json.loads(watcherctl("tables", "--json", "--store", wide).stdout)
    assert (listed["name"], listed["rows"], listed["app"]) == ("aa_tb_event", 150, "web")
    table = json.loads(watcherctl("tables", "aa_vw_event", "--json", "--store", wide).stdout)
    state = [(day["date"], day["rows"], day["runs"]) for day in table["state"]]
    assert state == [("2026-03-01", 120, [7]), ("2026-03-02", 30, [9])]
    assert table["columns"][20]["label"] == "Campaign"
    dates = [row["event_date"] for row in table["preview"]]
    assert dates == ["2026-03-02"] * 30 + ["2026-03-01"] * 70


def test_a_preview_of_800_columns_stays_readable(wide):
    text = watcherctl("tables", "aa_tb_event", "--store", wide).stdout
    preview = text.partition("Preview: 100 rows")[2]
    assert "759 columns with no value" in preview
    assert all(word in preview for word in ("Campaign", "evar800", "800-69"))
    assert max(len(line.rstrip()) for line in preview.splitlines()) <= 160
    assert len(text.splitlines()) < 400
    assert "\x1b" not in text


@pytest.mark.cold_tools
async def test_a_tool_is_stopped_at_its_time_limit(wide):
    stores, before = store_at(wide), set(psutil.Process().children())
    request = QueryRequest(
        stores=stores.places, sql="select sum(range) from range(1000000000000000)"
    )
    with pytest.raises(WatcherdError, match=r"limit of 0\.3s"):
        limit = timedelta(seconds=0.3)
        await call_tool("query", request, QueryReply, stores.credentials, time_limit=limit)
    assert set(psutil.Process().children()) <= before


@pytest.mark.cold_tools
async def test_a_tool_started_ahead_serves_the_call_or_is_ended(wide, tmp_path, monkeypatch):
    def started():
        return set(psutil.Process().children()) - before

    before = set(psutil.Process().children())
    async with started_ahead("query", prints=True):
        assert started()
    assert not started()

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    async with started_ahead("query", prints=True):
        (tool,) = started()
        with next(Path(tool.environ()["TMPDIR"]).glob("log")).open() as log:
            rows = await query("select count(*) as n from aa_tb_event", store_at(wide))
            imported = {line.rpartition("|")[2].strip() for line in log}
        assert (rows, started()) == ([{"n": 150}], set())
    assert "duckdb" in imported
    assert imported.isdisjoint({"pandas.core", "sqlglot"})


def test_every_command_is_listed_under_its_module_and_query_imports_no_state_or_logs():
    assert {module: list(commands_in(module)) for module in COMMANDS} == COMMANDS
    code = (
        "import sys, watcherd.cli.app as cli, watcherd.operations.data.query;"
        "cli.commands_in('query'); assert not {'sqlalchemy', 'structlog'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_a_store_on_s3(servers, remote_path, put_table, tmp_path):
    settings = {
        "connections": {"aws": servers("s3").entry},
        "stores": {"lake": {"location": f"s3://feeds/{remote_path}", "connection": "aws"}},
    }
    stores = await stores_of(parse_config(json.dumps(settings), tmp_path / "watcherd.yaml"))
    rows = [{"event_date": day, "revenue": Decimal("0.10")} for day in (FIRST, SECOND, SECOND)]
    lake = Lake(stores.places["lake"], stores.credentials)
    await asyncio.to_thread(put_table, lake, "aa_tb_event", rows)
    sql = "select sum(revenue) as r from aa_vw_event where event_date = '2026-03-02'"
    assert await query(sql, stores) == [{"r": Decimal("0.2")}]
