import json
import re
from datetime import date, timedelta
from decimal import Decimal

import jsonschema
import pytest
from yarl import URL

from watcherd.clock import utc_now
from watcherd.contract.audit import Cause, Comparison, DayAudit
from watcherd.feeds.period import Period
from watcherd.operations.apps.deploying import follow_config
from watcherd.state.tables import AuditRow
from watcherd.web.api import openapi
from watcherd.web.api_routes import ENDPOINTS
from watcherd.web.charts import chart
from watcherd.web.pages.apps import side_by_side

DAY = utc_now().date() - timedelta(days=4)
HTML = {"Accept": "text/html"}


async def answer(client, method, path, code=200, **body):
    """The reply, checked against the OpenAPI description."""
    reply = await client.request(method, path, json=body or None)
    value = await reply.json()
    assert reply.status == code, value
    if code == 200:
        document = await (await client.get("/api/openapi.json")).json()
        [operations] = (
            operations
            for pattern, operations in document["paths"].items()
            if re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path.partition("?")[0])
        )
        content = operations[method.lower()]["responses"]["200"]["content"]["application/json"]
        jsonschema.validate(value, content["schema"] | {"components": document["components"]})
    return value


async def test_a_short_day_is_shown_skipped_run_cancelled_and_retried(connect, site):
    site.watcher["timezone"] = "UTC"
    site.deliver(*(Period(DAY, hour) for hour in range(24) if hour != 14))
    client, day = await connect(), f"/watchers/shop/days/{DAY}"
    await answer(client, "POST", "/api/watchers/shop/poll")

    [verdict] = await answer(client, "GET", f"/api/watchers/shop/days?from={DAY}&to={DAY}")
    assert (verdict["status"], verdict["missing"]) == ("timed_out", [14])
    assert "It lacks 14:00." in await (await client.get(day)).text()
    account = (await answer(client, "GET", f"/api{day}"))["accounts"]["web"]
    assert (account["delivered"], account["not_loaded"], account["events"]) == (69, 69, 0)

    await answer(client, "POST", f"/api{day}/skip", 400, hour=14, reason=" ")
    await answer(client, "POST", f"/api{day}/skip", 409, hour=13, reason="lost")
    await answer(client, "POST", f"/api{day}/accept", 409, hour=13)
    await answer(client, "POST", f"/api{day}/skip", hour=14, reason="<b>lost</b>")
    assert "Skipped: &lt;b&gt;lost&lt;/b&gt;" in await (await client.get(day)).text()
    [run] = await answer(client, "GET", f"/api/runs?day={DAY}")
    assert len(run["periods"]) == 23
    assert await answer(client, "GET", f"/api/runs?day={DAY - timedelta(days=1)}") == []
    for action, status in (("cancel", "cancelled"), ("retry", "queued")):
        await answer(client, "POST", f"/api/runs/{run['id']}/{action}")
        assert (await answer(client, "GET", f"/api/runs/{run['id']}"))["status"] == status


async def test_a_deploy_takes_the_file_as_it_was_shown_and_can_be_rolled_back(connect, site):
    await follow_config(site.workspace)
    client = await connect()
    assert await answer(client, "GET", "/api/apps/web/deploy") is None

    site.app["week_start"] = "monday"
    site.save()
    assert "+week_start: monday" in await (await client.get("/apps/web")).text()
    [key] = re.findall(
        r'name="key" value="(\w+)"', await (await client.get("/apps/web/deploy")).text()
    )
    site.app["week_start"] = "tuesday"
    site.save()
    await answer(client, "POST", "/api/apps/web/deploy", 409, key=key)
    await answer(client, "POST", "/api/apps/web/deploy")
    assert site.workspace.production().apps["web"].week_start == "tuesday"
    await answer(client, "POST", "/api/apps/web/rollback")
    assert site.workspace.production().apps["web"].week_start == "sunday"

    site.config_file.write_text("apps: [")
    assert "cannot be used as it is now" in await (await client.get("/apps/web")).text()


@pytest.mark.parametrize(
    ("method", "path", "body", "code", "words"),
    [
        ("POST", "/api/watchers/shpo/pause", "", 404, "Did you mean 'shop'"),
        ("GET", "/api/runs/7", "", 404, "no run 7"),
        ("GET", f"/api/runs/{10**30}", "", 400, "'id' must be less than"),
        ("GET", "/api/runs?status=done", "", 400, "'succeeded'"),
        ("GET", "/api/runs?stauts=failed", "", 400, "stauts"),
        ("GET", "/watchers/shop/days/0001-01-01", "", 400, "year"),
        ("GET", "/apps/web/tables/other", "", 404, "other"),
        ("GET", "/apps/web/mapping?process=__class__", "", 404, "__class__"),
        ("POST", "/api/runs", "{", 400, "not JSON"),
        ("POST", "/api/runs", "[" * 5000, 400, "not JSON"),
        ("POST", "/api/runs", "[]", 400, "JSON object"),
        ("POST", "/api/runs", '{"name": "web"}', 400, "Say which dates"),
        ("POST", "/api/runs", '{"name":"web","from":"2026-03-02","to":"2026-03-01"}', 400, "after"),
        pytest.param("POST", "/api/runs", " " * 300_000, 413, "too large", id="large"),
        ("GET", "/api/watchers/shop/pause", "", 405, "another method"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_wrong_request_gets_its_cause(connect, method, path, body, code, words):
    reply = await (await connect()).request(method, path, data=body)
    assert reply.status == code
    assert words in (await reply.json())["error"]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/api/watchers/shop/days?from=DAY", None),
        ("GET", "/api/watchers/shop/days?to=DAY", None),
        ("GET", "/api/watchers/shop/days/DAY", None),
        ("POST", "/api/watchers/shop/days/DAY/skip", '{"reason": "why"}'),
        ("POST", "/api/watchers/shop/days/DAY/accept", "{}"),
        ("GET", "/api/runs?day=DAY", None),
        ("POST", "/api/runs", '{"name": "web", "from": "DAY", "to": "DAY"}'),
        ("GET", "/runs?day=DAY", None),
        ("GET", "/watchers/shop?to=DAY", None),
        ("GET", "/watchers/shop/days/DAY", None),
        ("GET", "/apps/web/audit?date=DAY", None),
    ],
)
async def test_an_extreme_date_is_answered_or_refused(site, connect, method, path, body):
    nobody = f"http://127.0.0.1:{site.port}"
    adobe = {"type": "adobe_api", "client_id": "id", "client_secret": "dummy"}
    site.settings["connections"]["adobe"] = adobe | {"token_url": nobody, "api_url": nobody}
    site.app["audit"] = {"connection": "adobe"}
    client = await connect()
    for day in ("0001-01-01", "1900-01-01", "2099-12-31", "9999-12-31"):
        data = body and body.replace("DAY", day)
        reply = await client.request(method, path.replace("DAY", day), data=data)
        assert reply.status < 500
        assert ("1900 to 2099" in await reply.text()) == (day[:4] in ("0001", "9999"))


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/api/runs?app=caf%E9&job=caf%E9", None),
        ("GET", "/api/watchers/caf%E9/days", None),
        ("POST", "/api/watchers/shop/days/2026-03-01/skip", rb'{"reason": "caf\udce9"}'),
        ("POST", "/api/watchers/shop/days/2026-03-01/skip", b'{"reason": "caf\xe9"}'),
        ("POST", "/api/runs", rb'{"name": "\udce9", "from": "2026-03-01", "to": "2026-03-01"}'),
        ("POST", "/api/runs", rb'{"\udce9": 1}'),
    ],
)
async def test_what_is_not_utf_8_is_no_crash(connect, method, path, body):
    reply = await (await connect()).request(method, URL(path, encoded=True), data=body)
    assert reply.status < 500


async def test_pages_with_nothing_to_show_say_so(connect):
    client = await connect()
    for path, words in {
        "/?utm_source=mail": "Days begin with the first delivery",
        "/?q=nothing": "No watcher matches",
        "/watchers/shop": "None of these days is tracked",
        f"/watchers/shop/days/{date(2020, 1, 1)}": "not tracked",
        "/apps": "never",
        "/apps/web": "never ran",
        "/apps/web/audit": "has no audit",
        "/apps/web/tables/aa_tb_event?dev=1": "Not built yet",
        "/runs": "No runs yet",
        "/audit": "No app is audited",
        "/dataflows": "No app has a connector",
        "/nothing": "Not found",
    }.items():
        assert words in await (await client.get(path, headers=HTML)).text(), path


def test_every_action_is_described():
    document = json.loads(json.dumps(openapi.document(ENDPOINTS)))
    actions = {one["post"]["operationId"] for one in document["paths"].values() if "post" in one}
    assert actions >= {
        *("pause", "resume", "poll", "run", "retry", "cancel"),
        *("accept", "skip", "unskip", "deploy", "rollback"),
    }
    for path, operations in document["paths"].items():
        for one in operations.values():
            in_path = {given["name"] for given in one["parameters"] if given["in"] == "path"}
            assert in_path == set(re.findall(r"{(\w+)}", path))
            assert one["summary"]


def test_a_chart_of_ratios_has_ticks_between_whole_numbers():
    drawn = chart(["a", "b"], [[Decimal("0.12"), Decimal("0.38")]])
    assert [text for _, text in drawn.ticks] == ["0", "0.1", "0.2", "0.3", "0.4"]
    assert drawn.ys == [[70, 5]]


def test_a_chart_holds_zero_and_every_value_and_breaks_at_a_gap():
    drawn = chart(["a", "b", "c", "d"], [[-10, 30, None, 0]])
    assert [text for _, text in drawn.ticks] == ["-10", "0", "10", "20", "30"]
    assert drawn.ys == [[100, 0, None, 75]]
    assert drawn.segments(0) == [(12.5, 100, 37.5, 0)]


def test_a_difference_pairs_old_lines_with_new_ones():
    unified = ["--- a", "+++ b", "@@", " x", "-y", "+z", "+w", "@@", "-v"]
    expected = [(" x", " x"), ("-y", "+z"), (None, "+w"), (None, None), ("-v", None)]
    assert side_by_side(unified) == expected


async def test_a_daily_audit_is_charted_over_the_days_and_needs_attention(connect, site):
    site.settings["connections"]["adobe"] = {
        **{"type": "adobe_api", "client_id": "id", "client_secret": "secret"},
        **dict.fromkeys(("token_url", "api_url"), "http://127.0.0.1:1"),
    }
    site.app["audit"] = {"connection": "adobe"}
    cause = Cause(kind="unexplained", amount=-20, text="No cause was found.")
    days = [(100, 100, "passed", ()), (100, 80, "differs", (cause,)), (None, 90, "not_audited", ())]
    with site.workspace.state.writing() as session:
        for number, (adobe, feed, status, causes) in enumerate(days):
            one = Comparison(
                **{"hour": None, "metric": "orders", "threshold": "1%", "status": status},
                **{"adobe": adobe, "feed": feed, "causes": causes},
                difference=adobe and feed - adobe,
            )
            day = DAY + timedelta(days=number)
            report = DayAudit(day=day, is_whole=True, comparisons=[one]).model_dump(mode="json")
            session.add(AuditRow(app="web", day=day, status=status, is_whole=True, report=report))
    client, verdict = await connect(), f"{DAY + timedelta(days=1)} differs from Adobe (unexplained)"

    assert verdict in await (await client.get("/")).text()
    page = await (await client.get("/apps/web/audit")).text()
    assert verdict in page
    assert "No cause was found." in page
    assert (page.count("<circle"), page.count('class="band differs chosen"')) == (5, 1)
    assert len(await answer(client, "GET", "/api/apps/web/audits")) == 3
