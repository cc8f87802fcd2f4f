"""The limits on the processes that the console starts."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.site import eventually
from watcherd.operations.overview.console import read_token
from watcherd.runs.spark import tools
from watcherd.web.server import serving
from watcherd_jobs.tools.vocabulary import spark_functions

pytestmark = pytest.mark.cold_tools

TABLE = "/api/apps/web/tables/aa_tb_event"
# Takes Python's place. Its child leaves its parent and its session, as Spark's workers can.
SLOW_TOOL = """#!/bin/sh
(setsid sleep 100 & echo $! >> {folder}/pids)
echo $$ >> {folder}/pids
exec {python} -S -c "import time; held = b'x' * {megabytes}_000_000; time.sleep(100)"
"""
PRINTING_TOOL = """#!/bin/sh
echo $$ >> {pids}
exec {python} -uS -c "import time
held = b'x' * 80_000_000
while True: print('a row'); time.sleep(0.01)"
"""
REPORT = "metric=visits&from=2026-03-01&to=2026-03-02"


@pytest.fixture
def slow_tool(tmp_path, monkeypatch):
    def use(megabytes=1):
        script = tmp_path / "python"
        script.write_text(
            SLOW_TOOL.format(folder=tmp_path, python=sys.executable, megabytes=megabytes)
        )
        script.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(script))
        return lambda: [int(pid) for pid in (tmp_path / "pids").read_text().split()]

    return use


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_previews_are_few_and_end_with_their_children_at_the_time_limit(
    connect, site, slow_tool, monkeypatch
):
    site.settings["http"]["preview_timeout"] = "1s"
    monkeypatch.setattr(tools, "_SLOT_SECONDS", 0.1)
    client, pids = await connect(), slow_tool()
    previews = asyncio.gather(*(client.get(TABLE) for _ in range(3)))
    assert (await client.get("/health")).status == 200
    assert not previews.done()

    replies = sorted(await previews, key=lambda reply: reply.status)
    assert [reply.status for reply in replies] == [409, 409, 429]
    assert "limit of 1s" in (await replies[0].json())["error"]
    assert len(pids()) == 4
    assert not any(map(is_alive, pids()))


async def test_a_preview_ends_at_its_memory_limit(connect, site, slow_tool):
    site.settings["http"]["preview_memory_mb"] = 50
    client, pids = await connect(), slow_tool(megabytes=80)
    assert "limit of 50 MB" in (await (await client.get(TABLE)).json())["error"]
    assert not any(map(is_alive, pids()))


@pytest.fixture
def printing_tool(tmp_path, monkeypatch):
    """Takes Python's place, holds 80 MB and prints without end. Returns its process ids."""
    script, pids = tmp_path / "python", tmp_path / "pids"
    script.write_text(PRINTING_TOOL.format(pids=pids, python=sys.executable))
    script.chmod(0o755)
    pids.touch()
    monkeypatch.setattr(sys, "executable", str(script))
    return lambda: list(map(int, pids.read_text().split()))


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"preview_memory_mb": 50}, "limit of 50 MB"), ({"preview_timeout": "1s"}, "limit of 1s")],
)
async def test_a_download_is_stopped_while_it_prints_and_sends_no_rows(
    connect, site, printing_tool, setting, words
):
    site.settings["http"] |= {"preview_timeout": "20s"} | setting
    reply = await (await connect()).get(f"/apps/web/report.csv?{REPORT}")
    assert reply.status == 409
    assert words in (await reply.json())["error"]
    [pid] = printing_tool()
    assert not is_alive(pid)


@pytest.mark.parametrize("path", ["/reports?app=web&", "/apps/web/report.csv?"])
async def test_a_report_ends_when_the_browser_leaves(site, printing_tool, path):
    workspace = site.workspace
    async with serving(workspace, lambda: None):  # aiohttp's test server would cancel it anyway
        _, browser = await asyncio.open_connection("127.0.0.1", site.port)
        headers = f"Host: localhost\r\nAuthorization: Bearer {read_token(workspace)}"
        browser.write(f"GET {path}{REPORT} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        [pid] = await asyncio.to_thread(eventually, printing_tool, 20)
        browser.close()
        await asyncio.to_thread(eventually, lambda: not is_alive(pid), 20)


def test_a_tool_ends_when_its_caller_is_killed():
    tool = (
        "import os, time; from watcherd.contract.base import Message;"
        "from watcherd_jobs.tools.serving import serve;"
        "serve(Message, lambda *_: (print(os.getpid(), flush=True), time.sleep(100)))"
    )
    command = [
        "sh",
        "-c",
        '(echo {}; echo {}) | "$@"; :',
        "sh",
        sys.executable,
        "-c",
        tool,
        os.devnull,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as caller:
        pid = int(caller.stdout.readline())
        caller.send_signal(signal.SIGKILL)
    eventually(lambda: not is_alive(pid), 20)


def test_completion_offers_only_functions_that_spark_sql_has(spark):
    known = {row[0] for row in spark.sql("SHOW FUNCTIONS").collect()}
    offered = set(spark_functions())
    assert offered - known == {"try_cast"}  # which is syntax
    assert offered >= {"lower", "regexp_extract", "array_distinct", "cast"}
    assert offered.isdisjoint({"reflect", "java_method", "input_file_name"})
