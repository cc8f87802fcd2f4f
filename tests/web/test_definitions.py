import asyncio
import copy
import json
import re
import subprocess
from datetime import date
from urllib.request import Request, urlopen

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.support.in_process import in_process
from tests.support.site import eventually, page_views
from watcherd.clock import utc_now
from watcherd.config.file.loading import load_config
from watcherd.config.sections import xdm_schema
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.operations.apps.deploying import undeployed_difference, versions
from watcherd.operations.editing import saving
from watcherd.operations.editing.entries import Entry, as_json, read_definition
from watcherd.operations.editing.guards import guarded
from watcherd.operations.editing.refusals import ForbiddenEditError, WrongDefinitionError
from watcherd.operations.overview.console import read_token
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import deploy_first_versions
from watcherd.web.server import build_app

CONFIG = """\
http: {join_folder: joins}
watchers:
  shop: {connection: drop, report_suite: shop, timezone: UTC, start_date: 2026-03-01}
  blog: {connection: drop, report_suite: blog, timezone: UTC, path: blog}
  outlet: {connection: drop, report_suite: outlet, timezone: UTC, path: outlet}
templates:
  bare: {store: lake}
  retail:
    extends: bare
    privacy: {drop: ip, hash: [evar9], key: "${file:joins/hash.key}"}
    retention: {tb_event: 90d}
    event:
      joins: [{dataset: named.csv, alias: crm, left: post_evar1, right: id}]
apps:
  # The analysts' own.
  web:
    extends: retail
    watcher: shop
    marketing_channels: {4: Email}
    event:
      mapping:   # by eVar
        - {name: cust_field1, label: Campaign}  # since March

        - name: cust_field2
          label: 'Coupon'
  git: {extends: bare, watcher: blog, prefix: aa_eu, deploy: auto}
  open: {extends: bare, watcher: shop, prefix: open}
connections: {drop: {type: local, root: feeds},
  far: {type: sftp, host: 127.0.0.1, username: u, password: hunter2, private_key: "${KEY}"}}
stores: {lake: {location: lake}, other: {location: other}}
jobs:
  export: {script: {path: export.py, arguments: [hunter2]}}
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("definitions")
    (folder / "joins" / "parts").mkdir(parents=True)
    for name in ("secret.csv", "secret.json", "joins/crm.csv", "joins/hash.key"):
        (folder / name).write_text("{}")
    (folder / "joins/nested.yaml").write_text("field_groups: ../secret.json")
    (folder / "joins/link.csv").symlink_to(folder / "secret.csv")
    (folder / "joins/parts/one.parquet").symlink_to(folder / "secret.csv")
    (folder / "watcherd.yaml").write_text(CONFIG)
    return folder / "watcherd.yaml"


def edit(path, change, kind="app", name="web"):
    entry = Entry.read(path, kind, name)
    return guarded(entry, as_json(entry.own or {}) | change)


def join(dataset, **more):
    return {
        "visitor": {"joins": [{"dataset": dataset, "alias": "j", "left": "a", "right": "b"} | more]}
    }


JOIN = ("visitor", "joins", 0)
SWAPPED = {"event": {"output": {"table": "hits"}}, "session": {"output": {"table": "tb_event"}}}
NEW = {"watcher": "shop", "prefix": "copy"}
RENAMED = {"report_suite": None, "path": "", "naming": {"source_pattern": "*.tsv.gz"}}


def test_what_the_console_may_not_change_is_refused_before_anything_is_read(saved, monkeypatch):
    read, load = [], xdm_schema._load
    monkeypatch.setattr(xdm_schema, "_load", lambda path: read.append(path.name) or load(path))
    audit = {"connection": "x", "report_suite": "s", "source": {"path": "/", "timezone": "UTC"}}
    for change, path, *entry in [
        ({"store": "other"}, ("store",)),
        ({"prefix": "bb"}, ("prefix",)),
        ({"deploy": "auto"}, ("deploy",)),
        ({"keep_versions": "900d"}, ("keep_versions",)),
        ({"retention": {"tb_event": "900d"}}, ("retention",)),
        ({"publish": {"out": {}}}, ("publish",)),
        ({"privacy": {"key": "literal"}}, ("privacy",)),
        ({"extends": "bare"}, ("extends",)),
        ({"without": "retention"}, ("extends",)),
        ({"description": "${file:joins/hash.key}"}, ("description",)),
        ({"segments": {"${HOME}": "x"}}, ("segments", "${HOME}")),
        (join("${KEY}.csv"), (*JOIN, "dataset")),
        (join("secret.csv"), JOIN),
        (join("joins/../secret.csv"), JOIN),
        (join("joins/link.csv"), JOIN),
        (join("joins/parts", format="parquet"), JOIN),
        (join("joins/hash.key", format="csv"), JOIN),
        (join("~/x.csv"), JOIN),
        (join("x.csv", connection="drop"), (*JOIN, "dataset")),
        (
            {"classifications": {"page": {"file": "secret.csv"}}},
            ("classifications", "page", "file"),
        ),
        ({"segments": {"a": {"not": {"file": "secret.json"}}}}, ("segments", "a", "not", "file")),
        ({"metrics": {"a": {"file": "export.py"}}}, ("metrics", "a", "file")),
        ({"connector": {"schema": "secret.json"}}, ("connector", "schema")),
        ({"connector": {"schema": "joins/nested.yaml"}}, ("connector", "schema")),
        ({"audit": audit}, ("audit", "source")),
        ({"product": {"output": {"table": "eu_tb_event"}}}, ("product", "output", "table")),
        ({"product": {"output": {"table": "eu_later"}}}, ("product", "output", "table")),
        ({"product": {"output": {"table": "gone_tb_raw"}}}, ("product", "output", "table")),
        (SWAPPED, ("event", "output", "table")),
        ({"watcher": "shop"}, ("watcher",), "app", "git"),
        ({"watcher": "outlet"}, ("watcher",)),
        (join("open_tb_raw"), (*JOIN, "dataset")),
        ({"connector": {"schema": {"dataset": "d1"}}}, ("connector", "schema")),
        (NEW | {"store": "lake"}, ("extends",), "app", "copy"),
        (NEW | {"extends": "bare"}, ("watcher",), "app", "copy"),
        (NEW | {"extends": "retail", "retention": {"raw": "1d"}}, ("retention",), "app", "copy"),
        (RENAMED, ("path",), "watcher", "blog"),
        (RENAMED, ("path",), "watcher", "outlet"),  # an earlier version of an app may use it
        ({"report_suite": "SHOP"}, ("path",), "watcher", "outlet"),
        ({"naming": {"lookup_path": "", "lookup_pattern": "*"}}, ("path",), "watcher", "outlet"),
        ({"path": "elsewhere"}, ("path",), "watcher", "shop"),
        ({"connection": "far"}, ("connection",), "watcher", "shop"),
        ({"report_suite": "gone"}, ("report_suite",), "watcher", "shop"),
        ({"script": "other.py"}, ("script",), "job", "mine"),
        ({"description": "mine"}, ("script",), "job", "export"),
    ]:
        with pytest.raises(ForbiddenEditError) as refusal:
            edit(saved, change, *entry)
        assert refusal.value.faults[0].path == path, change
    assert set(read) == {"nested.yaml"}


def test_what_only_looks_like_such_a_change_is_allowed(saved):
    for change, *entry in [
        ({"store": "lake", "prefix": "AA", "deploy": "manual", "privacy": {"drop": ["IP"]}},),
        (join("joins/crm.csv"),),
        (join("./named.csv"),),
        (join("aa_eu_tb_visitor"),),
        ({"product": {"output": {"table": "basket"}}},),
        (NEW | {"extends": "retail", "store": "other"}, "app", "copy"),
        ({"watcher": "outlet", "prefix": "outlet", "extends": "bare"}, "app", "outlet"),
    ]:
        made = edit(saved, change, *entry)
        assert made.after.apps[made.new.name].watcher


def test_a_protected_feed_keeps_its_history_and_its_last_pattern(saved):
    path = saved.with_name("renamed.yaml")
    more = "path: in, history: {path: old}, naming: {source_pattern: 'a_*'}"
    path.write_text(CONFIG.replace("start_date: 2026-03-01", more))
    for change, where in [
        ({"history": None}, ("history",)),
        ({"history": {"path": "old", "connection": "far"}}, ("history", "connection")),
        ({"history": {"path": "old", "naming": {}}}, ("naming",)),
        ({"naming": {}}, ("naming",)),
    ]:
        with pytest.raises(ForbiddenEditError) as refusal:
            edit(path, change, "watcher", "shop")
        assert [fault.path for fault in refusal.value.faults] == [where]
    edit(path, {"path": "/in/", "naming": {"source_pattern": "b_*"}}, "watcher", "shop")
    edit(path, {"path": "moved"}, "watcher", "blog")


def test_each_fault_has_its_path_in_the_definition(saved):
    joins = [{"alias": "crm", "type": "outer"}, {"alias": "b", "dataset": "t", "left": "a"}]
    for change, paths in [
        (
            {"event": {"joins": joins}},
            [("event", "joins", 0, "type"), ("event", "joins", 1, "right")],
        ),
        ({"description": "x" * 2_000_000}, [()]),
        ({"watcher": "shpo"}, [("watcher",)]),
        ({"extends": ["retail", "nope"]}, [("extends",)]),
        ({"without": ["event.joins.crm", "privacy.drop"]}, [("without", 1)]),
        ({"a: b\nconnections": 1}, [("a: b\nconnections",)]),
        (join("joins/absent.csv"), [JOIN]),
    ]:
        with pytest.raises(WrongDefinitionError) as refusal:
            edit(saved, change)
        assert [fault.path for fault in refusal.value.faults] == paths


class Console:
    def __init__(self, client, workspace):
        self.client, self.workspace, self.file = client, workspace, workspace.config.path

    async def ask(self, method, subject, code=200, end="", **body):
        address = f"/api/{subject}/definition{end}"
        reply = await self.client.request(method, address, json=body or None)
        assert reply.status == code, await reply.text()
        assert "hunter2" not in await reply.text()
        return await reply.json()


@pytest.fixture
async def console(tmp_path):
    (tmp_path / "watcherd.yaml").write_text(CONFIG)
    workspace = Workspace.open(load_config(tmp_path / "watcherd.yaml"))
    await workspace.state.write(deploy_first_versions, workspace.config, utc_now())
    headers = {"Authorization": f"Bearer {read_token(workspace)}"}
    async with TestClient(
        TestServer(build_app(workspace, lambda: None)), headers=headers
    ) as client:
        yield Console(client, workspace)


async def test_a_label_is_one_line_is_not_deployed_and_only_one_of_two_saves_wins(console):
    read = await console.ask("GET", "apps/web")
    assert (read["inherited"]["store"], read["locked"]) == ("lake", None)
    assert not (await console.ask("PUT", "apps/web", **read))["saved"]

    mine = copy.deepcopy(read)
    mine["definition"]["event"]["mapping"].append({"name": "cust_feild3", "label": "Size (EU)"})
    [fault] = (await console.ask("PUT", "apps/web", 400, **mine))["faults"]
    assert fault["path"] == ["event", "mapping", 2, "name"]
    mine["definition"]["event"]["mapping"][2]["name"] = "cust_field3"
    checked = await console.ask("POST", "apps/web", end="/check", **mine)
    assert console.file.read_text() == CONFIG

    address = "/api/apps/web/definition"
    replies = await asyncio.gather(*(console.client.put(address, json=mine) for _ in range(2)))
    assert sorted(reply.status for reply in replies) == [200, 409]
    line = '        - {name: cust_field3, label: "Size (EU)"}\n'
    assert console.file.read_text() == CONFIG.replace("  git:", f"{line}  git:")
    assert f"\n+{line}" in checked["diff"]
    now = Workspace(load_config(console.file), console.workspace.state)
    assert len(versions(now, "web")) == 1
    assert "+    label: Size (EU)" in undeployed_difference(now, "web")
    await console.ask("PUT", "apps/web", 409, definition=read["definition"])


async def test_a_locked_app_gets_a_diff_that_patch_applies(console):
    assert (await console.ask("GET", "jobs/export"))["locked"]["cause"] == "script"
    for app, mode, cause in (("git", 0o644, "auto"), ("web", 0o444, "read_only")):
        console.file.chmod(mode)
        before, read = console.file.read_text(), await console.ask("GET", f"apps/{app}")
        read["definition"]["description"] = "Patched"
        refusal = await console.ask("PUT", f"apps/{app}", 403, **read)
        assert (read["locked"]["cause"], console.file.read_text()) == (cause, before)
        console.file.chmod(0o644)
        subprocess.run(["patch", "-F0", console.file], input=refusal["diff"].encode(), check=True)
        assert load_config(console.file).apps[app].description == "Patched"
    assert "ReadWritePaths=" in refusal["error"]


async def test_what_goes_live_needs_agreement_and_brings_no_other_edit_with_it(console):
    by_hand = CONFIG.replace("deploy: auto", "deploy: auto, week_start: monday")
    console.file.write_text(by_hand.replace("path: blog", "path: moved"))
    watcher = {"connection": "drop", "report_suite": "eu", "timezone": "Europe/Paris"}
    job = {"app": "eu", "triggers": [{"cron": "0 6 * * *", "timezone": "UTC"}]}
    for subject, definition in [
        ("watchers/eu", watcher),
        ("apps/eu", {"extends": "bare", "watcher": "eu", "prefix": "eu"}),
        ("jobs/nightly", job),
    ]:
        await console.ask("GET", subject, 404)
        refusal = await console.ask("PUT", subject, 400, definition=definition)
        assert "go_live" in refusal["error"]
        saved = await console.ask("PUT", subject, definition=definition, go_live=True)
        read = await console.ask("GET", subject)
        assert (read["definition"], read["key"]) == (definition, saved["key"])
    assert "No job will load eu when its watcher fires." in saved["effects"]
    in_use = console.workspace.config
    assert (in_use.jobs["nightly"].app, in_use.watchers["eu"].timezone) == ("eu", "Europe/Paris")
    assert (in_use.watchers["blog"].path, in_use.apps["git"].week_start) == ("blog", "sunday")
    assert [len(versions(console.workspace, app)) for app in ("eu", "git")] == [1, 1]

    read = await console.ask("GET", "watchers/shop")
    read["definition"]["timeout"] = "2h"
    await console.ask("PUT", "watchers/shop", go_live=True, **read)
    assert "start_date: 2026-03-01, timeout: 2h}" in console.file.read_text()


def test_a_running_daemon_polls_a_saved_watcher_with_no_reload(site):
    token = read_token(site.workspace)
    (site.feed / "01-blog_20260301-130000.tsv.gz").touch()  # only a poll that finds news is logged
    site.start_daemon()
    body = {"definition": site.watcher | {"report_suite": "blog"}, "go_live": True}
    request = Request(
        f"http://127.0.0.1:{site.port}/api/watchers/blog/definition",
        json.dumps(body).encode(),
        {"Authorization": f"Bearer {token}"},
        method="PUT",
    )
    urlopen(request).close()
    eventually(lambda: re.search(r"polled.*blog", site.daemon_log), seconds=60)
    assert "reloaded" not in site.daemon_log


@pytest.mark.parametrize("wrong", ["lower(post_evar1", "lower(post_evra1)"])
def test_a_wrong_expression_comes_back_with_its_path(site, spark, wrong):
    """With no delivery only the syntax is checked. Inherited entries do not shift a path."""
    if wrong.endswith(")"):
        period = Period(date(2026, 3, 2), 0)
        write_delivery(site.feed, "shop", period, page_views(period, 1))
    inherited = {"mapping": [{"name": "a", "function": "1"}], "filters": ["visit_num > 0"]}
    site.settings["templates"] = {"base": {"event": inherited}}
    site.app["extends"] = "base"
    workspace = site.workspace
    read = read_definition(workspace.config.path, "app", "web")
    mapping = [{"name": "cust_field1", "label": "One"}, {"name": "b", "function": wrong}]
    event = {"mapping": mapping, "filters": ["visit_num < 9", f"{wrong} = 'x'"]}
    connector = {"mapping": [{"target": "_acme.b", "function": wrong}]}
    for change, paths in [
        ({"event": event}, {("event", "mapping", 1, "function"), ("event", "filters", 1)}),
        ({"connector": connector}, {("connector", "mapping", 0, "function")}),
    ]:
        proposal = saving.Proposal("app", "web", read.definition | change, read.key)
        with in_process(spark), pytest.raises(WrongDefinitionError) as refusal:
            asyncio.run(saving.check(workspace, proposal))
        assert {fault.path for fault in refusal.value.faults} == paths
