"""Each command gives the same with `--url` as on the daemon's machine, for one app or several."""

import asyncio
import json
import logging
import re
import threading
import time
from contextlib import suppress
from datetime import timedelta
from unittest import mock

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.in_process import in_process
from tests.support.privacy import hit
from tests.support.site import Site, eventually
from watcherd.cli.app import REMOTE_COMMANDS
from watcherd.cli.transports import remote
from watcherd.clock import utc_now
from watcherd.contract.audit import Cause, Comparison, DayAudit
from watcherd.daemon import service
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.logs import configure_logging
from watcherd.operations.access.actions import list_actions
from watcherd.operations.access.callers import caller
from watcherd.operations.access.tokens import create_token, revoke_token
from watcherd.operations.apps import deploying
from watcherd.runs.execute.runner import Runner
from watcherd.state.locks import Lock
from watcherd.state.tables import AuditRow

DAY, LOST, LATER = (utc_now().date() - timedelta(days=days) for days in (6, 5, 4))


def deliver(site, day):
    """Three orders of 10 each, on the pages page0, page1 and page2."""
    hits = [hit(Period(day), number) for number in range(3)]
    write_delivery(site.feed, "shop", Period(day), hits, columns=list(hits[0]))


def estate(folder):
    """Both `web` and `lab` have the tag retail and have built DAY."""
    site = Site(folder)
    site.watcher |= {"frequency": "daily", "poll_interval": "1h"}
    site.app |= {"tags": "retail", "session": False, "visitor": False}
    site.settings["apps"]["lab"] = site.app | {"prefix": "lab"}
    deliver(site, DAY)
    assert site.once()
    nobody = dict.fromkeys(("token_url", "api_url"), "http://127.0.0.1:1")
    adobe = {"type": "adobe_api", "client_id": "id", "client_secret": "dummy"}
    site.settings["connections"]["adobe"] = adobe | nobody
    return site


class Daemon:
    """Runs the real service in a thread, so that its steps and tools can run in this process."""

    def __init__(self, site):
        self.site, self.url = site, f"http://127.0.0.1:{site.port}"

    def start(self):
        workspace, self._loop = self.site.workspace, asyncio.new_event_loop()
        self._lock = Lock(workspace.state.folder, "daemon")
        assert self._lock.acquire(patience=1)
        self._loop.add_signal_handler = lambda *_: None
        self._task = self._loop.create_task(self._serve(workspace))
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        eventually(lambda: self.site.get("/health"))

    @staticmethod
    async def _serve(workspace):
        await service.Service(workspace).run()

    def _run(self):
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._loop.close()

    def stop(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._lock.release()

    def ctl(self, *words):
        """The config that it is given does not exist."""
        return self.site.ctl("--url", self.url, *words, "--config", "nowhere.yaml")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with (
        in_process(StandIn()),
        mock.patch.object(service._forever, "__defaults__", (0.3,)),
        mock.patch.object(remote, "CHECK_SECONDS", 0.1),
        pytest.MonkeyPatch.context() as patch,
        # Or the daemon's log would be part of each command's stderr.
        mock.patch("watcherd.logs.configure_logging"),
    ):
        configure_logging(logging.ERROR)
        daemon = Daemon(estate(tmp_path_factory.mktemp("served")))
        patch.setenv("WATCHERD_TOKEN", create_token(daemon.site.workspace, "on-call", "full"))
        daemon.start()
        daemon.site.do("poll")
        yield daemon
        daemon.stop()


# By exit code. None changes anything, so each can be tried twice on one state.
SAME = {
    0: [
        *(f"{command}{form}" for form in ("", " --json") for command in (
            "status", "list", "days shop", "actions", "runs", "runs --app lab --limit 1",
            "runs --tag retail --status succeeded", "versions web", "jobs",
            f"dataflows --from {DAY} --to {DAY}", f"wait web --date {DAY}",
            f"wait --tag retail --date {DAY} --timeout 0",
        )),
        *("logs", "logs 1 -f", "rebuild web", "adopt web", "deploy --all", "poll", "resume shop"),
        f"run web lab --from {DAY} --to {LATER} --dry-run",
        *(f"report web --metrics revenue,orders --by page --by hour {form}" for form in (
            "--limit 2", "--csv --item page=page1", "--sql trino --schema lake",
        )),
        *("report web --names --json", "report --all --metrics visits --no-repeats --json"),
    ],
    1: [
        *("logs 99", "retry 1", "cancel 1", "cancel 0", "rollback web", "rollback --all"),
        *(f"wait web --date {LATER} --timeout 0{form}" for form in ("", " --json")),
        *(f"skip shop {DAY} --reason lost", f"accept lab {DAY}", f"skip shop {DAY} --undo"),
    ],
    2: [
        *("pause shpo", "days a/b", "versions wbe", "reset shop", "deploy", "deploy web --all"),
        *("deploy --tag retial", "audit web", "audit --all", f"resend shop {LATER}"),
        *(f"skip shop {LATER}", "run web", f"run web --from {LATER} --to {DAY}", "dataflows web"),
        f"run --all --period {DAY} --process audit",
        f"run --all --period {DAY} --mode drop_and_replace",
        f"wait --all --date {DAY} --until audited",
        *("report wbe --metrics visits", "report web --metrics visits --compare"),
        *("report web --metrics revenue --currency=", "report web --metrics visits --segment="),
    ],
}  # fmt: skip


def undated(value):
    return re.sub(r"\d{4}-\d\d-\d\d", "DATE", str(value))


@pytest.mark.parametrize(
    ("code", "line"), [(c, line) for c in SAME for line in SAME[c]], ids=undated
)
def test_it_answers_as_the_daemons_machine_does(daemon, code, line):
    here, there = daemon.site.ctl(*line.split()), daemon.ctl(*line.split())
    assert there == here
    assert (here.code, bool(here.err if code else here.out)) == (code, True), here


def test_every_remote_command_is_compared():
    assert {line.split()[0] for lines in SAME.values() for line in lines} == set(REMOTE_COMMANDS)


def without_clocks(reply):
    def clean(text):
        return " ".join(re.sub(r"20\d\d-\d\d-\d\d \d\d:\d\d\S*|\d+\.\ds", "", text).split())

    return reply.code, clean(reply.out), clean(reply.err)


def test_actions_do_what_they_do_on_a_twin_with_no_daemon(daemon, tmp_path):
    site, twin = daemon.site, estate(tmp_path)

    def both(line, code=0):
        here, there = twin.ctl(*line.split()), daemon.ctl(*line.split())
        assert without_clocks(there) == without_clocks(here)
        assert here.code == code, here
        return here.out + here.err

    def edit(app, **settings):
        for one in (site, twin):
            one.settings["apps"][app] |= settings

    def week_starts():
        [found] = {
            tuple(one.workspace.production().apps[app].week_start for app in ("web", "lab"))
            for one in (site, twin)
        }
        return found

    assert both("pause shop") == "shop is paused.\n"
    assert both("poll shop", 1) == "'shop' is paused. Resume it first.\n"
    assert both("resume shop") == "shop is active.\n"
    assert "Skipped" in both(f"skip shop {LOST} --reason lost")
    assert "No longer skipped" in both(f"skip shop {LOST} --undo")
    both("rebuild web --pause")
    both("rebuild web --resume")

    edit("web", week_start="monday")
    edit("lab", week_start="tuesday")
    asked = both("deploy --tag retail", 2)
    assert asked.count("?") == 1
    assert "+week_start: monday" in asked
    assert "+week_start: tuesday" in asked
    assert "Change production's 'lab', 'web'?" in asked
    both("deploy web --yes")
    assert "'lab' has no earlier version" in both("rollback web lab --yes", 1)
    assert week_starts() == ("monday", "sunday")
    rebuilt = both("deploy --all --rebuild --yes")
    assert "Production already runs 'web'" in rebuilt
    assert re.search(r"lab v2 +succeeded", rebuilt)
    both("rollback web,lab --yes")
    assert week_starts() == ("sunday", "sunday")
    edit("web", week_start="sunday")
    edit("lab", week_start="sunday")

    ran = both(f"run --tag retail --period {DAY} --process product --mode drop_and_replace -y")
    assert len(re.findall(r"(?:web|lab) v1 +succeeded", ran)) == 2

    for one, who in ((site, "on-call"), (twin, caller().name)):
        newest = [(a.who, a.name, a.subject) for a in list_actions(one.workspace, limit=3)]
        assert newest == [
            (who, "run", f"lab, web {DAY} (drop_and_replace)"),
            (who, "rollback", "web, lab"),
            (who, "deploy", "lab, web (rebuild)"),
        ]

    with mock.patch.object(Runner, "tick"):  # the daemon leaves the run queued
        assert "queued" in both(f"run web --period {DAY} --process product --no-wait")
        run = twin.json("runs")[0]["id"]
        assert both(f"cancel {run}") == f"Run {run}: cancelled.\n"
    assert "succeeded" in both(f"retry {run}")


def test_several_deploys_are_all_or_none(daemon, tmp_path, monkeypatch):
    site, make_live, made = Site(tmp_path), deploying._make_live, []
    site.settings["apps"]["lab"] = site.app | {"prefix": "lab"}
    site.do("deploy", "--all", "--yes")
    for app in site.settings["apps"].values():
        app["week_start"] = "monday"

    def fail_the_second(*arguments):
        if made:
            raise OSError("The disk is full.")
        made.append(make_live(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(deploying, "_make_live", fail_the_second)
        assert site.ctl("deploy", "--all", "--yes").err == "The disk is full.\n"
    assert made == [2]
    assert [len(site.json("versions", app)) for app in ("web", "lab")] == [1, 1]

    def deploy_meanwhile(*_):
        monkeypatch.undo()
        site.do("deploy", "web", "--yes")

    monkeypatch.setattr("watcherd.cli.commands.deploy.confirm", deploy_meanwhile)
    assert "Someone else has just deployed 'web'" in site.ctl("deploy", "--all").err
    assert [len(site.json("versions", app)) for app in ("web", "lab")] == [2, 1]


def test_a_templates_edit_is_deployed_and_rolled_back_in_each_app(daemon, tmp_path):
    site = Site(tmp_path)
    apps = site.settings["apps"] = {name: site.app | {"prefix": name} for name in ("lab", "web")}
    site.do("deploy", "--all", "--yes")
    site.settings["templates"] = {"retail": site.app | {"privacy": {"drop": "evar3"}}}
    apps |= {name: {"extends": "retail", "prefix": name} for name in apps}
    changed = re.findall(r"^[+-][a-z ].*", site.do("deploy", "--all", "--yes"), re.MULTILINE)
    assert changed == ["+privacy:", "+  drop: evar3"] * 2

    advice = site.ctl("rollback", "--all", "--yes").err.partition("run: watcherctl ")[2]
    site.do(*advice.split(), "--yes")
    assert [app.privacy.drop for app in site.workspace.production().apps.values()] == [(), ()]


def test_wait_and_a_followed_run_outlast_a_restart(daemon, monkeypatch):
    sleep = time.sleep

    def start_when_missed(seconds):
        if not daemon._thread.is_alive():
            daemon.start()
        sleep(seconds)

    monkeypatch.setattr(remote, "time", mock.Mock(wraps=time, sleep=start_when_missed))
    missed = f"No daemon answers at {daemon.url}: Connection refused. Waiting for it.\n"
    wait_for_runs = remote.Remote.wait_for_runs

    def stop_first(*arguments):
        daemon.stop()
        return wait_for_runs(*arguments)

    monkeypatch.setattr(remote.Remote, "wait_for_runs", stop_first)
    reply = daemon.ctl("run", "web", "--period", DAY, "--process", "product")
    assert (reply.code, reply.err, "succeeded" in reply.out) == (0, missed, True)

    def stop_and_deliver():
        daemon.stop()
        deliver(daemon.site, LATER)

    threading.Timer(0.5, stop_and_deliver).start()  # while the daemon holds its request
    reply = daemon.ctl("wait", "--all", "--date", LATER, "--timeout", "2m", "--json")
    assert (reply.code, reply.err.count("Waiting for it.")) == (0, 1)
    assert [(one["app"], one["ready"]) for one in json.loads(reply.out)] == [
        ("lab", True),
        ("web", True),
    ]


def test_audits_of_several_apps(daemon):
    site = daemon.site
    cause = Cause(kind="unexplained", amount="-0.10", text="No cause was found.")
    figures = {"adobe": "30.10", "feed": "30.00", "difference": "-0.10", "causes": [cause]}
    one = Comparison(hour=None, metric="revenue", threshold="0", status="differs", **figures)
    report = DayAudit(day=DAY, is_whole=True, comparisons=[one]).model_dump(mode="json")
    with site.workspace.state.writing() as session:
        session.add(AuditRow(app="web", day=DAY, status="differs", is_whole=True, report=report))
    site.app["audit"] = {"connection": "adobe"}  # an edit that is not deployed
    daemon.stop()
    daemon.start()
    for line in ("audit web", "audit --all", "audit web --json", "audit --tag retail --json"):
        here = site.ctl(*line.split())
        assert "30.1" in here.out
        assert daemon.ctl(*line.split()).out == here.out
    assert site.json("audit", "--all") == [{"app": "web"} | site.json("audit", "web")[0]]
    assert "'lab' has no audit" in daemon.ctl("audit", "web", "lab").err
    del site.app["audit"]


def test_a_long_report_is_refused_whole_but_only_over_http(daemon, monkeypatch):
    monkeypatch.setattr("watcherd.web.api.reports.MAX_TABLE_ROWS", 2)
    monkeypatch.setattr("watcherd.web.api.reports.MAX_TEXT_MB", 0)
    for form in ("--limit=0", "--csv"):
        line = ("report", "web", "--metrics", "revenue", "--by", "page", "--to", DAY, form)
        reply = daemon.ctl(*line)
        assert (reply.code, reply.out, "more than the daemon sends" in reply.err) == (1, "", True)
        assert daemon.site.do(*line).count("10") == 3


def test_what_a_token_may_not_do_is_said(daemon, monkeypatch):
    workspace = daemon.site.workspace
    monkeypatch.setenv("WATCHERD_TOKEN", create_token(workspace, "analyst", "read"))
    allowed = ("status", "runs", "days shop", f"wait --all --date {DAY}")
    for line in (*allowed, "report web --metrics revenue --by day"):
        assert daemon.ctl(*line.split()).code == 0, line
    for line in ("logs 1", "pause shop", "poll", "retry 1", "deploy --all", f"run web --to {DAY}"):
        reply = daemon.ctl(*line.split())
        assert (reply.code, "needs the role full" in reply.err) == (1, True), line
    revoke_token(workspace, "analyst")
    reply = daemon.ctl("wait", "web", "--date", DAY)
    assert (reply.code, "wrong, or has been revoked" in reply.err) == (1, True)


def test_a_deploy_sees_an_edit_of_a_file_that_the_config_names(daemon):
    site, schema = daemon.site, daemon.site.folder / "schema.yaml"
    site.app["connector"] = {"schema": "schema.yaml"}
    site.save()
    with mock.patch.object(site, "save"):  # the config file itself stays as it is
        for field in ("colour", "size"):
            schema.write_text(f"fields: {{_shop.{field}: string}}")
            assert field in daemon.ctl("deploy", "web", "--dry-run").out
    del site.app["connector"]
