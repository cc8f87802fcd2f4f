"""Once per cause, one incident, and one email to each reader."""

import pytest

from tests.support.alerts import news_of, send
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import Chart, Notice, Series, Table

FAILED = Notice(event="step", tone="bad", title="failed")


def digest(cause):
    return Fault("step/web/event", cause, "").digest


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("The server answered {}.", 403, 503),
        ("spark-submit exited with code {}.", 1, 137),
        ("No delivery has had the column {}.", "post_evar1", "post_prop12"),
        ("No delivery has had the column {}.", "cust_metric1000", "cust_metric999"),
        ("Cannot reach the store {}.", "s3://lake1", "s3://lake2"),
        ("[Errno {}]", 13, 28),
    ],
)
def test_different_causes_are_told_apart(template, one, other):
    assert digest(template.format(one)) != digest(template.format(other))


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("Cannot connect to ('{}', {})", ("10.0.0.7", 40112), ("10.0.1.23", 51877)),
        ("Lost task {} in stage {} (TID {})", ("0.0", 3, 7), ("1.3", 12, 40)),
        ("See state/runs/{}/log at {}", (9, "2026-03-01T09:15:02"), (10, "2026-03-02T11:00:59")),
        ("RequestId: {}", ("4442587FB7D0A2F9",), ("K2H6N7ZGQT6WHCEG",)),
        ("Cannot write _check-{}", ("9f86d081884c7d65",), ("60303ae22b998861",)),
        (
            "part-{}",
            ("123e4567-e89b-12d3-a456-426614174000",),
            ("f81d4fae-7dec-11d0-a765-00a0c91e6bf6",),
        ),
        ("Gave up after {}s", (30,), (31,)),
    ],
)
def test_two_tries_with_one_cause_are_not(template, one, other):
    assert digest(template.format(*one)) == digest(template.format(*other))


def test_causes_that_take_turns_are_told_once_each_under_one_key(site, channel):
    hook = channel("webhook")
    for cause in ("refused", "timed out", "refused", "timed out"):
        with news_of(site) as news:
            news.alarm(FAILED, Fault("step/web/event", cause, "failed"))
    send(site)
    assert hook.events == [("step.trigger", "step/web/event")] * 2


def test_an_app_that_leaves_the_config_resolves_its_incidents(site, channel):
    hook = channel("webhook")
    with news_of(site) as news:
        news.alarm(FAILED, Fault("step/web/event", "refused", "failed"))
    site.settings["apps"] = {}
    site.once()
    assert hook.events == [("step.trigger", "step/web/event"), ("step.resolve", "step/web/event")]


def test_a_notice_s_recipients_replace_the_default_and_nobody_gets_two_emails(site, mailbox):
    site.settings["email"]["to"] = ["data@example.com", "both@example.com"]
    audited = ("both@example.com", "finance@example.com")
    with news_of(site) as news:
        news.tell(FAILED)
        news.tell(Notice(event="audit", tone="good", title="audited", recipients=audited))
    send(site)
    assert sorted((message["To"], message["Subject"]) for message in mailbox.messages) == [
        ("both@example.com", "[watcherd] failed (and 1 more)"),
        ("data@example.com", "[watcherd] failed"),
        ("finance@example.com", "[watcherd] audited"),
    ]


def test_a_deferred_recipient_holds_up_nobody_else_and_reads_in_order(site, mailbox):
    site.settings["email"]["to"] = ["a@example.com", "b@example.com"]
    mailbox.refusals["b@example.com"] = "450 greylisted"
    for title in ("1", "2"):
        with news_of(site) as news:
            news.tell(Notice(event="built", tone="good", title=title))
    send(site)
    mailbox.refusals.clear()
    send(site)
    read = [message["To"][0] + message["Subject"][-1] for message in mailbox.messages]
    assert read == ["a1", "a2", "b1", "b2"]


def test_a_message_that_cannot_be_rendered_stops_no_other(site, mailbox):
    with news_of(site) as news:
        news.tell(FAILED.model_copy(update={"blocks": (Table(rows=(("a", "b"), ("c",))),)}))
    with news_of(site) as news:
        news.tell(FAILED)
    send(site)
    assert len(mailbox.messages) == 1
    assert "failed unexpectedly" in site.json("status")["send_error"]


def test_a_chart_is_bars_in_html_and_a_table_in_text(site, mailbox):
    series = (
        Series(name="Adobe", values=(1000, 500, None)),
        Series(name="<i>", values=(1000, 250, 0)),
    )
    chart = Chart(labels=("00", "01", "02"), series=series, marked=(1,))
    with news_of(site) as news:
        news.tell(Notice(event="audit", tone="bad", title="differs", blocks=(chart,)))
    send(site)
    assert [line.split() for line in mailbox.texts[0].splitlines()[-3:]] == [
        ["00", "1,000", "1,000"],
        ["01", "500", "250", "*"],
        ["02", "n/a", "0"],
    ]
    html = mailbox.messages[0].get_body(["html"]).get_content()
    assert "border-top:23px solid #cf222e" in html  # a quarter of 90, rounded up
    assert "<i>" not in html
