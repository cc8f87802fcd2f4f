"""Slack, PagerDuty and webhooks, against servers on loopback."""

import asyncio
import base64
import hashlib
import hmac
import json
import time

import pytest

from tests.support.alerts import news_of, send
from tests.support.site import free_port
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import Notice, Paragraph, Verbatim
from watcherd.notify.outbox import Courier

BUILT = Notice(event="built", tone="good", title="web: built", path="/apps/web")
DOWN = Notice(event="connection", tone="bad", title="down", path="/")
BACK = Notice(event="connection", tone="good", title="back")
FAULT = Fault("connection/shop", "refused", "down")


def trigger(site):
    with news_of(site) as news:
        news.alarm(DOWN, FAULT)


def resolve(site):
    with news_of(site) as news:
        news.all_clear(BACK, FAULT.key)


@pytest.mark.parametrize(
    ("secret", "key"), [("é key", "é key".encode()), ("whsec_AAEC", b"\0\1\2")]
)
def test_a_webhook_is_signed_and_a_repeat_keeps_its_id(site, channel, secret, key):
    hook = channel("webhook", secret=secret)
    with news_of(site) as news:
        news.tell(BUILT)
    for hook.status in (500, 204):
        send(site)
    first, second = hook.requests
    message_id, stamp = second.headers["webhook-id"], second.headers["webhook-timestamp"]
    signed = hmac.new(key, f"{message_id}.{stamp}.".encode() + second.body, hashlib.sha256)
    assert second.headers["webhook-signature"] == "v1," + base64.b64encode(signed.digest()).decode()
    assert first.headers["webhook-id"] == message_id
    assert abs(int(stamp) - time.time()) < 300
    assert second.json["type"] == "built.inform"
    assert second.json["data"]["url"] == f"http://127.0.0.1:{site.port}/apps/web"


def test_pagerduty_gets_only_incidents_and_within_its_limits(site, channel):
    pager, key = channel("pagerduty"), "file/shop/" + "é" * 300
    long = Notice(event="file", tone="bad", title="x" * 2000, blocks=(Verbatim(text="😀" * 10**6),))
    with news_of(site) as news:
        news.tell(BUILT)
        news.alarm(long, Fault(key + "a", "bad", "a"))
        news.alarm(long, Fault(key + "b", "bad", "b"))
        news.all_clear(Notice(event="file", tone="good", title="mended"), key + "a")
    send(site)
    opened, other, resolved = pager.accepted
    assert resolved == {
        "routing_key": "k" * 32,
        "dedup_key": opened["dedup_key"],
        "event_action": "resolve",
    }
    assert opened["dedup_key"] != other["dedup_key"]
    assert len(opened["dedup_key"].encode()) <= 255
    assert (opened["event_action"], opened["payload"]["severity"]) == ("trigger", "error")
    assert len(opened["payload"]["summary"]) == 1024
    assert len(pager.requests[0].body) < 512_000


def test_slack_gets_one_message_in_which_text_stays_text(site, channel):
    slack, awkward = channel("slack"), "<!channel> & *a*_b_`.txt"
    blocks = (Paragraph(text=awkward), Verbatim(text="log\n" * 9000))
    with news_of(site) as news:
        for _ in range(60):
            news.tell(
                Notice(event="file", tone="bad", title=awkward, blocks=blocks, path="/runs/1")
            )
    send(site)
    [message] = slack.accepted
    assert message["text"] == "&lt;!channel&gt; &amp; *a*_b_`.txt (and 59 more)"
    assert [block["type"] for block in message["blocks"]] == ["rich_text"] * 50
    parts = [part for block in message["blocks"] for part in block["elements"]]
    texts = [one.get("text", "") for part in parts for one in part["elements"]]
    assert awkward in texts
    assert sum(map(len, texts)) < 12_000
    assert f"http://127.0.0.1:{site.port}/runs/1" in json.dumps(message)


def test_each_channel_gets_the_events_that_it_chose(site, channel, mailbox):
    site.settings["email"]["events"] = "Built"
    slack, hook = channel("slack", events=["connection"]), channel("webhook")
    with news_of(site) as news:
        news.tell(BUILT)
        news.alarm(DOWN, FAULT)
    send(site)
    assert [message["Subject"] for message in mailbox.messages] == ["[watcherd] web: built"]
    assert [message["text"] for message in slack.accepted] == ["down"]
    assert hook.events == [("built.inform", None), ("connection.trigger", "connection/shop")]
    site.settings["alerts"]["slack"]["events"] = ["lte"]
    assert "Did you mean 'late'?" in site.ctl("check", "--offline").err


def test_a_resolve_waits_behind_its_trigger_for_as_long_as_the_server_asks(site, channel):
    hook = channel("webhook")
    hook.status, hook.reply_headers = 429, {"Retry-After": "900"}
    trigger(site)
    send(site)
    hook.status = 200
    resolve(site)
    send(site, early=False)
    assert len(hook.requests) == 1
    with site.workspace.state.engine.connect() as database:
        wait = "select max(julianday(due_at) - julianday(created_at)) * 86400 from outbox"
        assert database.exec_driver_sql(wait).scalar() > 899
    send(site)
    assert [kind for kind, _ in hook.events] == ["connection.trigger", "connection.resolve"]


def test_a_message_refused_for_good_holds_up_no_other(site, channel):
    slack = channel("slack")
    slack.status, slack.reply_body = 400, b"invalid_payload"
    trigger(site)
    send(site)
    slack.status = 200
    resolve(site)
    send(site)
    assert [message["text"] for message in slack.accepted] == ["back"]
    assert site.json("status")["send_error"] == "slack: Its server answered 400 (invalid_payload)."


async def test_a_channel_that_hangs_delays_no_other(site, channel):
    stuck, sound = channel("webhook", "a"), channel("webhook", "b")
    stuck.answering.clear()
    workspace = site.workspace
    courier = Courier(workspace.state)
    for count, tell in enumerate((trigger, resolve), 1):
        tell(site)
        async with asyncio.timeout(10):
            while len(sound.requests) < count or not stuck.requests:
                await courier.tick(workspace.config)
                await asyncio.sleep(0.02)
    assert len(stuck.requests) == 1
    stuck.answering.set()
    await courier.finish()


def test_no_redirect_is_followed_and_no_secret_is_kept_or_shown(site, channel):
    elsewhere, echo = channel("slack", events=[]), channel("pagerduty", routing_key="HUSH" * 8)
    site.settings["alerts"]["pagerduty"]["url"] += "/HUSH"
    echo.status, echo.reply_body = 307, b"no route to /hook/HUSH"
    echo.reply_headers = {"Location": elsewhere.url + "/HUSH"}
    channel("webhook", "closed", url=f"http://127.0.0.1:{free_port()}/HUSH", secret="HUSH")
    channel("slack", "mistyped", url="htp:/HUSH")
    channel("slack", "plain", url=elsewhere.url.replace("http", "https") + "/HUSH")
    trigger(site)
    site.settings["watchers"], site.settings["apps"] = {}, {}
    log = site.program("watcherd", "--once").stderr
    assert (log.count("not sent"), len(echo.requests), elsewhere.requests) == (4, 1, [])
    assert "Redirects are not followed" in log
    shown = log + site.do("status", "--json") + site.ctl("check").out
    assert "HUSH" not in shown + site.workspace.state.path.read_bytes().decode("latin-1")


def test_notify_tries_every_channel_and_check_sends_nothing(site, channel, mailbox):
    slack, pager, hook = channel("slack", events=[]), channel("pagerduty"), channel("webhook")
    site.settings["apps"] = {}
    findings = {one["subject"]: one["status"] for one in site.json("check")}
    assert [findings[f"channel {name}"] for name in ("slack", "pagerduty", "webhook")] == ["ok"] * 3
    assert slack.requests + pager.requests + hook.requests + mailbox.messages == []
    site.do("notify", "--test")
    assert [one["event_action"] for one in pager.accepted] == ["trigger", "resolve"]
    assert (len(slack.accepted), len(mailbox.messages), hook.events) == (
        1,
        1,
        [("test.inform", None)],
    )
    slack.status = 404
    site.settings["alerts"]["pagerduty"]["routing_key"] = "${UNSET_ROUTING_KEY}"
    reply = site.ctl("notify", "--test", "--json")
    failed = {one["channel"] for one in json.loads(reply.out) if one["status"] == "failed"}
    assert (reply.code, failed) == (1, {"slack", "pagerduty"})
    assert "UNSET_ROUTING_KEY" in site.ctl("check").out
