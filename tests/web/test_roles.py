"""Named tokens, what each role may ask for, and the record of who did what."""

import asyncio
import getpass
import html
import re
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import get_type_hints
from urllib.parse import urljoin

import pytest
from sqlalchemy import select

from tests.crashes.stand_in import StandIn
from tests.jobs.audit.conftest import Audited
from tests.support.auditing import audit_again
from tests.support.in_process import in_process
from tests.support.privacy import files_holding
from watcherd.clock import utc_now
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period
from watcherd.operations.access.callers import CALLER, Caller
from watcherd.operations.overview.console import read_token
from watcherd.runs.spark.log_file import log_path
from watcherd.state.retention import forget_before
from watcherd.state.tables import AppRow, AuditRow, LoadRow, RunRow
from watcherd.web import readers

# Every route is in one of these three. A new one fails the walk until it is added.
OPEN = """
    GET /health  GET /status  GET /metrics  GET /ready/{app}/{date}  GET /static
    GET /sign-in  POST /sign-in
"""
READ = """
    POST /sign-out  GET /api/openapi.json  GET /api/version  GET /api/status  GET /api/apps
    GET /api/jobs  GET /api/watchers  GET /api/watchers/{watcher}  GET /api/watchers/{watcher}/days
    GET /api/watchers/{watcher}/days/{date}  GET /api/runs  GET /api/runs/{id}
    GET /api/apps/{app}/rebuild  GET /api/apps/{app}/ready/{date}  GET /api/apps/{app}/versions
    GET /api/apps/{app}/audits  GET /api/apps/{app}/report  GET /api/apps/{app}/report/sql
    GET /api/report  GET /api/report/sql  GET /api/report/table  GET /api/report/text
    GET /api/apps/{app}/report/names  GET /  GET /watchers/{watcher}
    GET /watchers/{watcher}/days/{date}  GET /apps  GET /apps/{app}  GET /reports
    GET /apps/{app}/report.csv  GET /runs  GET /runs/{id}  GET /audit  GET /apps/{app}/audit
"""
FULL = """
    POST /api/watchers/{watcher}/pause  POST /api/watchers/{watcher}/resume
    POST /api/watchers/{watcher}/poll  POST /api/watchers/{watcher}/reset
    POST /api/watchers/{watcher}/days/{date}/skip  POST /api/watchers/{watcher}/days/{date}/unskip
    POST /api/watchers/{watcher}/days/{date}/resend  POST /api/watchers/{name}/days/{date}/accept
    GET /api/runs/{id}/log  POST /api/runs/{id}/retry  POST /api/runs/{id}/cancel
    POST /api/apps/{app}/rebuild/pause  POST /api/apps/{app}/rebuild/resume  POST /api/runs/plan
    POST /api/runs  GET /api/deploy  POST /api/deploy  GET /api/rollback  POST /api/rollback
    GET /api/apps/{app}/deploy  POST /api/apps/{app}/deploy  GET /api/apps/{app}/rollback
    POST /api/apps/{app}/rollback  GET /api/apps/{app}/adopt  POST /api/apps/{app}/adopt
    GET /api/apps/{app}/tables/{table}  GET /api/apps/{app}/expressions/{process}/names
    POST /api/apps/{app}/expressions/{process}/check
    POST /api/apps/{app}/expressions/{process}/try  POST /api/apps/{app}/audits/bundle
    GET /api/dataflows  GET /api/dataflows/{app}/preview  GET /api/actions  GET /api/templates
    GET /api/apps/{name}/definition  POST /api/apps/{name}/definition/check
    PUT /api/apps/{name}/definition  GET /api/watchers/{name}/definition
    POST /api/watchers/{name}/definition/check  PUT /api/watchers/{name}/definition
    GET /api/jobs/{name}/definition  POST /api/jobs/{name}/definition/check
    PUT /api/jobs/{name}/definition  GET /api/apps/{app}/report/comparison  GET /apps/{app}/deploy
    GET /apps/{app}/rollback  GET /apps/{app}/mapping  GET /apps/{app}/mapping.csv
    GET /apps/{app}/tables/{table}  GET /dataflows  GET /dataflows/{app}/preview  GET /actions
    GET /apps/{app}/edit  GET /ace/{file}  GET /api/apps/{app}/columns/{process}
    POST /api/apps/{app}/draft/{process}/try  POST /api/apps/{app}/draft/{process}/import
    POST /api/apps/{app}/draft/{process}/export  POST /api/apps/{app}/draft/{process}/autofill
    GET /new/{kind}  GET /{kind}s/{name}/edit  POST /api/names/preview
"""
DAY, MARK = utc_now().date() - timedelta(days=3), "zq7mark"
REAL = {"watcher": "shop", "app": "web", "date": str(DAY), "id": "1", "process": "event"}
REAL |= {"name": "web", "kind": "job"}
SPAN = f"from={DAY}&to={DAY}"


def listed(text):
    return set(re.findall(r"[A-Z]+ /\S*", text))


def filled(pattern, names=REAL):
    path = re.sub(r"{(\w+)}", lambda found: names.get(found[1], "aa_tb_event"), pattern)
    return "/static/base.css" if pattern == "/static" else path


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


async def do(site, *arguments):
    return await asyncio.to_thread(site.do, *arguments)


async def create(site, name, role):
    printed = await do(site, "token", "create", name, "--role", role)
    assert re.fullmatch(r"[\w-]{40,}\n", printed)
    return printed.strip()


async def cookie_for(client, token):
    reply = await client.post("/sign-in", data={"token": token}, allow_redirects=False)
    client.session.cookie_jar.clear()
    return {"Cookie": "".join(f"{one.key}={one.value}" for one in reply.cookies.values())}


@pytest.fixture(autouse=True)
def no_processes():
    with in_process(StandIn()):
        yield


async def test_every_route_answers_each_role_as_it_is_listed(site, connect):
    client = await connect(token=False)
    reader, admin, gone = [
        await create(site, name, role)
        for name, role in (("analyst", "read"), ("ops", "full"), ("gone", "full"))
    ]
    gone_cookie = await cookie_for(client, gone)
    assert (await client.get("/runs", headers=gone_cookie)).status == 200
    await do(site, "token", "revoke", "gone")
    await create(site, "gone", "full")  # the name's next holder revives nothing
    assert (await cookie_for(client, gone)) == {"Cookie": ""}

    is_open, is_read = listed(OPEN), listed(READ)
    routes = [(one.method, one.resource.canonical) for one in client.app.router.routes()]
    named = {f"{method.replace('HEAD', 'GET')} {pattern}" for method, pattern in routes}
    assert named == is_open | is_read | listed(FULL), "Put the route in OPEN, READ or FULL."

    async def refusal(method, path, headers):
        reply = await client.request(method, path, headers=headers, allow_redirects=False)
        return reply.status if reply.status in (401, 403) else None

    reader_cookie, console = await cookie_for(client, reader), read_token(site.workspace)
    for method, pattern in sorted(routes, key=lambda route: route[1] == "/sign-out"):
        route, path = f"{method.replace('HEAD', 'GET')} {pattern}", filled(pattern)
        if method == "HEAD":  # it shares GET's handler, so only refusals are worth trying
            assert route in is_open | is_read or await refusal(method, path, bearing(reader)) == 403
            continue
        for headers in ({}, bearing(gone), gone_cookie):
            assert await refusal(method, path, headers) == (None if route in is_open else 401), (
                route
            )
        wanted = None if route in is_open | is_read else 403
        # What is let through names nothing, so that its handler has no work to do.
        idle = filled(pattern, REAL | dict.fromkeys(("watcher", "app", "name"), "none"))
        for headers in (bearing(reader), reader_cookie):
            assert await refusal(method, path if wanted else idle, headers) == wanted, route
        for token in (admin, console):
            assert await refusal(method, idle, bearing(token)) is None, route

    actions = await (await client.get("/api/actions?who=analyst", headers=bearing(admin))).json()
    assert actions == []
    assert not files_holding(site.folder, [reader, admin, gone, *reader_cookie.values()])


def test_token_commands_refuse_what_would_mislead(site):
    token = site.do("token", "create", "Analyst", "--role", "READ").strip()
    for arguments, words in (
        (("create", "analyst", "--role", "full"), "already a token 'Analyst'"),
        (("create", "Console", "--role", "read"), "Choose another"),
        (("create", "two words", "--role", "read"), "letters, digits"),
        (("create", "other"), "--role"),
        (("revoke", "analist"), "Did you mean 'Analyst'"),
        (("revoke", "console"), "console --rotate"),
        (("revoke", token), "the token's name"),
    ):
        reply = site.ctl("token", *arguments)
        assert (reply.code, reply.out) == (2, "")
        assert words in reply.err
        assert token not in reply.err
    [found] = site.json("token", "list")
    assert (found["name"], found["role"], len(found)) == ("Analyst", "read", 4)


async def test_each_action_says_who_took_it_for_as_long_as_its_run_is_kept(
    site, connect, monkeypatch
):
    monkeypatch.setenv("SUDO_USER", "operator")
    site.watcher["frequency"] = "daily"
    site.deliver(Period(DAY))
    assert await asyncio.to_thread(site.once)
    client, token = await connect(token=False), await create(site, "ops", "full")
    order = {"name": "web", "from": str(DAY), "to": str(DAY)}
    reply = await client.post("/api/runs", json=order, headers=bearing(token))
    [run] = (await reply.json())["runs"]
    cookie = await cookie_for(client, read_token(site.workspace))
    await client.post(f"/api/runs/{run}/cancel", headers=cookie)
    await client.post("/api/runs/1/retry", headers=cookie)
    await do(site, "pause", "shop")

    found, me = await asyncio.to_thread(site.json, "actions"), f"operator as {getpass.getuser()}"
    keys = ("who", "via", "name", "subject", "status", "runs")
    assert [tuple(one[key] for key in keys) for one in reversed(found)] == [
        (me, "watcherctl", "token create", "ops", "done", []),
        ("ops", "api", "run", f"web {DAY}", "done", [run]),
        ("console", "console", "cancel", str(run), "done", [run]),
        ("console", "console", "retry", "1", "failed", []),
        (me, "watcherctl", "pause", "shop", "done", []),
    ]
    page = words_of(await (await client.get(f"/runs/{run}", headers=cookie)).text())
    assert re.search("Started by ops .* Cancelled by console", page)
    page = words_of(await (await client.get("/actions?who=ops", headers=cookie)).text())
    assert f"ops via api run web {DAY}" in page
    assert "pause" not in page

    await client.post(f"/api/runs/{run}/retry", headers=cookie)
    forget_before(site.workspace.state, utc_now() + timedelta(days=1))
    kept = await asyncio.to_thread(site.json, "actions")
    assert [one["name"] for one in kept] == ["retry", "cancel", "run"]


def test_an_import_is_recorded_if_there_is_a_state_and_saved_in_any_case(site):
    def import_label(label):
        (file := site.folder / "labels.csv").write_text(f"name,label\ncust_field1,{label}\n")
        reply = site.ctl("mapping", "import", "web", file)
        assert (reply.code, label in site.config_file.read_text()) == (0, True)
        return reply.err

    assert import_label("Colour") == ""
    assert not list(site.folder.rglob("watcherd.db"))
    database = site.workspace.state.path
    assert import_label("Size") == ""
    [one] = site.json("actions")
    assert (one["name"], one["subject"], one["status"]) == ("mapping import", "web event", "done")
    for file in database.parent.glob("watcherd.db*"):
        file.unlink()
    database.write_text("This is no database. " * 10)
    assert "not recorded" in import_label("Brand")


def words_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def with_marks(site, adobe, monkeypatch):
    """Fills the site, with MARK wherever a hit's value can get to."""
    shop, rows = Shop(DAY, 2, frequency="daily", hits_per_day=60, late_share=0), Shop.rows

    def marked(*given):
        for row in rows(*given):
            texts = ("post_evar1", "post_pagename", "post_page_url", "post_campaign", "user_agent")
            yield row | {name: f"{MARK}-{name}-{row['post_visid_low']}" for name in texts}

    def fail(*_):
        raise KeyError(MARK)

    monkeypatch.setattr(Shop, "rows", marked)
    Audited(site, adobe).set_up(shop, breakdowns={"evar1": "page_views"})
    (site.folder / "keys.csv").write_text(f"Key,Name\n{MARK},{MARK}\n")
    site.app |= {
        "product": False,
        "connector": True,
        "classifications": {"evar1": {"file": "keys.csv"}},
        "event": {"mapping": [{"name": "cust_field1", "label": "Referrer Type"}]},
        "segments": {"hers": {"visits": {"left": "evar1", "right": MARK}}},
        "metrics": {"her_visits": {"formula": "visits", "segment": "hers"}},
    }
    shop.write(site.feed, shop.periods[:1])
    site.once()
    erased = next(marked(shop, shop.periods[0]))["post_evar1"]
    site.do("erase", erased, "--column", "post_evar1", "--yes")
    audit_again(site, "web", DAY)
    monkeypatch.setattr("watcherd_jobs.connector.process.run", fail)
    shop.write(site.feed, shop.periods[1:])
    site.once()

    # A filter with no name goes by its condition. Running one would need a JVM.
    condition, state = f"post_evar1 <> '{MARK}'", site.workspace.state
    cause = {"kind": "user_filter", "amount": "-1", "text": f"User filter: {condition}."}
    with state.writing() as session:
        load = session.get(LoadRow, ("web", str(DAY)))
        load.event_counts = load.event_counts | {"filtered": {condition: 1}}
        audit = session.get(AuditRow, ("web", DAY))
        first, *rest = audit.report["comparisons"]
        first = first | {"status": "differs", "causes": [cause]}
        audit.report = audit.report | {"comparisons": [first, *rest]}
        session.get(AppRow, "web").store_fault = f"The x process ended with code 1.\n{MARK}"
        run_ids = session.scalars(select(RunRow.id)).all()
    for run_id in run_ids:
        state.run_folder(run_id).mkdir(exist_ok=True)
        log_path(state.run_folder(run_id)).write_text(f"{MARK}\n")
    site.app["event"]["filters"] = [condition]  # and leaves it undeployed
    return run_ids


async def test_a_reader_finds_no_hit_and_nothing_that_it_would_be_refused(
    site, connect, quick_adobe, monkeypatch
):
    run_ids = await asyncio.to_thread(with_marks, site, quick_adobe, monkeypatch)
    admin, client = await connect(), await connect(token=False)
    reader = bearing(await create(site, "analyst", "read"))

    async def text_of(client, path, **headers):
        reply = await client.get(path, headers=headers | {"Accept": "text/html"})
        return reply.status, await reply.text()

    day, report = f"/watchers/shop/days/{DAY}", f"/api/apps/web/report?{SPAN}&metric=visits"
    # A crashed tool's log is cut. This comes first, as a look at the store clears that fault.
    for path in ("/status", "/api/status", report):
        _, text = await text_of(client, path, **reader)
        assert ("ended with code 1." in text, MARK in text) == (True, False), path

    # The marks are really there, and the role full sees them.
    for path in (
        *("/", "/runs", "/apps/web", day, f"/api{day}", f"/apps/web/audit?date={DAY}"),
        *("/api/runs", "/api/runs/1/log", "/api/apps/web/audits", f"{report}&by=evar1"),
    ):
        assert MARK in (await text_of(admin, path))[1], path
    assert MARK not in (await text_of(admin, "/api/actions"))[1]

    patterns = {one.resource.canonical for one in client.app.router.routes() if one.method == "GET"}
    for pattern in patterns - {"/reports"}:
        cases = [{"id": str(one)} for one in run_ids] + [{"date": str(DAY + timedelta(days=1))}]
        for path in {filled(pattern, REAL | case) for case in cases}:
            code, text = await text_of(client, path, **reader)
            assert (code == 500, MARK in text) == (False, False), path

    for asked in ("by=page", "by=Referrer+Type", "by=evar1.Name", "metric=her_visits"):
        assert (await text_of(client, f"{report}&{asked}", **reader))[0] == 403, asked
    for path in (
        "/apps/web/report.csv?",
        "/api/apps/web/report/sql?engine=trino&",
        "/reports?app=web&",
    ):
        code, text = await text_of(client, f"{path}{SPAN}&metric=visits&segment=hers", **reader)
        assert (code, MARK in text) == (403, False), path
    _, rows = await text_of(client, f"/apps/web/report.csv?{SPAN}&metric=visits&by=day", **reader)
    assert re.search(rf'"{DAY}",[1-9]', rows)
    names = await (await client.get("/api/apps/web/report/names", headers=reader)).json()
    assert list(names["segments"]) == ["All_Visits", "First_Time_Visits", "Return_Visits"]
    assert not {"her_visits", "Referrer Type", "page"} & {*names["metrics"], *names["dimensions"]}

    # It follows every link, one address for each page of each kind.
    waiting, seen = ["/", day, f"/apps/web/audit?date={DAY}"], set()
    while waiting:
        code, page = await text_of(client, path := waiting.pop(), **reader)
        assert (code, MARK in page) == (200, False), path
        assert not re.search(r"data-(post|put)|data-url=\"[^\"]*/log", page), path
        assert set(re.findall(r'data-opens="(\w+)"', page)) <= {"sql", "breakdown"}, path
        if "</html>" in page:
            assert "analyst" in words_of(page).split(), path
        for link in map(html.unescape, re.findall(r'<a [^>]*href="([^"#]+)', page)):
            link = urljoin(path, link)
            kind = re.sub(r"\d{4}-\d\d-\d\d|\?.*", "", link)
            waiting += [link] * (kind not in seen)
            seen.add(kind)
    assert {"/apps/web", f"/runs/{run_ids[-1]}", "/reports", "/apps/web/report.csv"} <= seen


@dataclass(frozen=True)
class Novelty:
    rows: int
    example: str
    by_value: dict[str, int]


def test_a_new_text_is_hidden_until_it_is_listed():
    value, before = Novelty(3, MARK, {MARK: 1}), CALLER.set(Caller("analyst", "read", "api"))
    try:
        assert readers.reply_for_caller([value]) == [Novelty(3, readers.HIDDEN, {})]
        assert readers.page_for_caller("run", {"note": MARK}) == {"note": readers.HIDDEN}
    finally:
        CALLER.reset(before)
    assert readers.reply_for_caller(value) == value


def test_each_listed_text_is_a_field_that_exists():
    for name, fields in (readers.FIELDS | readers.REPORT_FIELDS).items():
        module, _, kind = name.rpartition(".")
        record = getattr(import_module(f"watcherd.{module}"), kind)
        assert set(fields.split()) <= get_type_hints(record).keys(), name
