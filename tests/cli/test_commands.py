import json
import subprocess
import sys
from datetime import date

import pytest

from tests.support.site import BIN
from watcherd.clock import utc_now
from watcherd.feeds.period import Period
from watcherd.runs.deployments import add_version


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["pause", "shpo"], 2, "Did you mean 'shop'"),
        (["run", "web", "--from", "03/02/2026", "--to", "2026-03-02"], 2, "is not like 2026-03-01"),
        (["run", "web", "--from", "2026-03-03", "--to", "2026-03-02"], 2, "is after"),
        (["accept", "shop", "9999-12-31"], 2, "1900 to 2099"),
        (["reset", "shop"], 2, "Pass --yes"),
        (["retry", "7"], 1, "There is no run 7"),
        (["logs", "9" * 30], 1, "There is no run"),
    ],
)
def test_a_wrong_request_gets_its_exit_code_and_a_reason(site, arguments, code, message):
    reply = site.ctl(*arguments)
    assert reply.code == code
    assert message in reply.err


def test_an_inactive_watcher_is_not_polled(site):
    site.watcher["active"] = False
    site.deliver(Period(date(2026, 3, 2), 0))
    assert site.once()
    assert (site.json("list")[0]["state"], site.json("days", "shop")) == ("paused", [])
    assert "active: false" in site.ctl("resume", "shop").err


def test_the_calendar_shows_spring_without_its_second_hour(site):
    del site.settings["apps"]
    site.deliver(*(Period(date(2026, 3, 8), hour) for hour in (0, 1, 3, 5)))
    site.do("poll")
    line = site.do("days", "shop", "--to", "2026-03-08").splitlines()[1]
    assert line == "2026-03-08 Sun  L L   L . L" + " ." * 18 + "   4/23 timed_out"


def test_check_tries_each_part_and_names_the_ones_that_fail(site, mailbox):
    site.deliver(Period(date(2026, 3, 2), 0))
    not_ok = {one["subject"]: one["status"] for one in site.json("check") if one["status"] != "ok"}
    assert not_ok == {"columns web": "warning"}  # these hits have only a few
    mailbox.stop()
    site.watcher["path"] = "nowhere"
    reply = site.ctl("check", "--json")
    failed = [one["subject"] for one in json.loads(reply.out) if one["status"] == "failed"]
    assert (reply.code, failed) == (1, ["watcher shop", "email"])
    assert site.ctl("check", "--offline").code == 0


def test_listing_imports_nothing_heavy(site):
    site.do("list")
    command = [sys.executable, "-X", "importtime", BIN / "watcherctl", "list"]
    environment = {"WATCHERD_CONFIG": str(site.config_file)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"alembic", "aiohttp", "botocore", "jinja2", "pyarrow", "sqlglot"}


def test_dataflows_are_those_of_the_deployed_apps(site):
    site.app["connector"] = {}
    workspace = site.workspace
    with workspace.state.writing() as session:
        add_version(session, "web", workspace.config.apps["web"].definition, utc_now())
    del site.app["connector"]
    assert [flow["app"] for flow in site.json("dataflows")] == ["web"]
