"""A failure, and what the queue does about it. A stand-in writes the steps' results."""

import asyncio
import subprocess
import sys
from datetime import date, timedelta

import pytest

from tests.support.site import BIN, eventually, free_port
from watcherd.feeds.period import Period
from watcherd.operations.runs.control import cancel, read_log
from watcherd.operations.runs.waiting import wait_for_runs
from watcherd.runs.execute.runner import Runner
from watcherd.runs.spark.log_file import MAX_BYTES, log_path, shorten_log
from watcherd.state.tables import AppRow

FIRST, SECOND = date(2026, 3, 2), date(2026, 3, 3)

# Every step succeeds, unless the site has a file `dies-RUN`, `holds-RUN` or `refuses-RUN-STEP`.
STAND_IN = """
import json, pathlib, sys, time
site, spec = pathlib.Path(__file__).parent, json.load(open(sys.argv[-1]))
run, steps = spec["run_id"], []
while (site / f"holds-{run}").exists():
    time.sleep(0.05)
if (site / f"dies-{run}").exists():
    sys.exit(1)
for name in spec["steps"]:
    step = {"name": name, "status": "succeeded", "started_at": "2026-03-04T00:00:00Z"}
    if (site / f"refuses-{run}-{name}").exists():
        steps.append(step | {"status": "failed", "error": "Wrong.", "retryable": False})
        break
    steps.append(step)
result = pathlib.Path(spec["result"]["uri"].removeprefix("file://"))
result.parent.mkdir(parents=True, exist_ok=True)
result.write_text(json.dumps({"run_id": run, "finished": True, "steps": steps}))
"""


@pytest.fixture(autouse=True)
def stand_in(site):
    site.watcher |= {"frequency": "daily", "timeout": "30000d"}
    (site.folder / "stand_in.py").write_text(STAND_IN)
    site.use_script_as_spark_submit(f'exec {sys.executable} -S {site.folder}/stand_in.py "$@"')


def run_of(day, processes="event"):
    return "run", "web", "--from", str(day), "--to", str(day), "--process", processes


def test_a_wait_ends_when_spark_dies_under_steps_that_do_not_need_each_other(site):
    (site.folder / "dies-1").touch()
    site.do(*run_of(FIRST, "product,session"), "--no-wait")
    [run] = asyncio.run(asyncio.wait_for(wait_for_runs(site.workspace, [1]), 10))
    assert [step.status for step in run.steps] == ["failed", "failed"]
    assert site.do("logs", 1).count(" starts: ") == 2


def test_a_step_works_again_only_when_no_run_still_fails_at_it(site, mailbox):
    (site.folder / "dies-1").touch()
    assert site.ctl(*run_of(FIRST)).code == 1
    for _ in range(2):  # each also gives run 1 another try
        site.do(*run_of(SECOND))
    assert len(mailbox.messages) == 1
    (site.folder / "dies-1").unlink()
    site.do("retry", 1)
    assert [message["Subject"] for message in mailbox.messages] == [
        "[watcherd] web: run 1 failed at its event step",
        "[watcherd] web: the event step works again",
    ]


def test_runs_that_any_step_failed_follow_its_recovery(site):
    (site.folder / "refuses-1-event").touch()
    site.deliver(Period(FIRST))
    assert not site.once()
    (site.folder / "refuses-1-event").unlink()
    site.deliver(Period(SECOND))
    assert site.once()
    assert site.run_statuses() == ["succeeded", "succeeded"]


def test_a_retry_takes_the_runtime_that_the_app_has_now(site):
    site.settings["runtimes"]["old"] = {"spark_submit": "/bin/false"}
    site.app["runtime"] = "old"
    assert site.ctl(*run_of(FIRST)).code == 1
    del site.settings["runtimes"]["old"], site.app["runtime"]
    site.do("retry", 1)


def test_an_app_that_only_audits_gets_its_upkeep_too(site):
    nowhere = f"http://127.0.0.1:{free_port()}"  # no day has fired, so Adobe is not asked
    adobe = {"type": "adobe_api", "client_id": "i", "client_secret": "s", "company_id": "c"}
    site.settings["connections"]["adobe"] = adobe | {"token_url": nowhere, "api_url": nowhere}
    audit = {"connection": "adobe", "source": {"app": "web"}}
    site.settings["apps"]["auditor"] = {"store": "lake", "prefix": "bb", "audit": audit}
    request = ("run", "auditor", "--from", FIRST, "--to", FIRST)
    site.do(*request)
    with site.workspace.state.writing() as session:
        session.get_one(AppRow, "auditor").maintained_at -= timedelta(days=1)
    site.do(*request)
    assert [run["trigger"] for run in site.json("runs")] == ["upkeep", "user", "user"]


def test_a_follower_of_a_log_that_is_cut_still_sees_its_end(site):
    workspace = site.workspace
    folder = workspace.state.run_folder(1)
    folder.mkdir(parents=True)
    log_path(folder).write_text("x" * MAX_BYTES + "\nthe cause\n")
    shorten_log(folder)
    assert read_log(workspace, 1, MAX_BYTES)[0].endswith("the cause\n")


def test_a_waiting_watcherctl_gives_the_queue_to_a_daemon_that_starts(site):
    site.app["batch_days"] = 1
    (site.folder / "holds-1").touch()
    site.save()
    request = ["run", "web", "--from", str(FIRST), "--to", str(SECOND)]
    with subprocess.Popen([BIN / "watcherctl", "--config", site.config_file, *request]) as waiting:
        try:
            eventually((site.folder / "state/runs/1/spec.json").exists)
            site.start_daemon()
        finally:
            (site.folder / "holds-1").unlink()
    assert waiting.returncode == 0
    assert site.daemon_log.count("run started") == 1


async def test_the_log_ends_with_why_a_run_stopped(site):
    (site.folder / "holds-1").touch()
    await asyncio.to_thread(site.do, *run_of(FIRST), "--no-wait")
    workspace = site.workspace
    runner = Runner(workspace.state, workspace.config, patient=True)
    await runner.tick()
    await asyncio.to_thread(eventually, (site.folder / "state/runs/1/spec.json").exists)
    await runner.stop()
    assert "run 1 was interrupted" in read_log(workspace, 1)[0].splitlines()[-1]
    cancel(workspace, 1)
    assert read_log(workspace, 1)[0].endswith("run 1 was cancelled while it waited.\n")
