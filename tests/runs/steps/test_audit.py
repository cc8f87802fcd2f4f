"""The audit as a step: when it runs, what it leaves, and who is told."""

from datetime import date, timedelta
from decimal import Decimal

import pytest
from sqlalchemy import update

from tests.support.auditing import EXACT, add_auditor, audit_again, events_only, verdicts
from watcherd.clock import utc_now
from watcherd.contract.audit import DayAudit
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period
from watcherd.runs.deployments import add_version
from watcherd.state.tables import AppRow, AuditRow, DayRow, RunRow, StepRow

DAY = date(2025, 6, 2)
DAILY = Shop(DAY, days=2, frequency="daily", hits_per_day=400, late_share=0)


@pytest.fixture
def audited(warm_site, quick_adobe):
    def set_up(shop, **audit):
        adobe = quick_adobe(shop)
        warm_site.settings["connections"]["adobe"] = adobe.connection
        warm_site.watcher["frequency"] = shop.frequency
        warm_site.app["audit"] = {"connection": "adobe", "breakdowns": {}} | audit
        events_only(warm_site)
        return warm_site, adobe

    return set_up


def values(site, *queries):
    """In one query, since each starts a process."""
    [row] = site.json("query", "select " + ", ".join(f"({sql})" for sql in queries))
    return list(row.values())


def audit_subjects(mailbox):
    return [m["Subject"] for m in mailbox.messages if "audit of" in m["Subject"]]


def test_clean_weeks_have_no_difference_across_a_months_end_and_both_clock_changes(audited):
    firsts = (date(2024, 10, 29), date(2025, 3, 6))
    weeks = [Shop(first, 7, frequency="daily", hits_per_day=600) for first in firsts]
    extra = {"extra_metrics": ["page_views", "event1", "event5", "event450"], "thresholds": EXACT}
    site, adobe = audited(weeks[0], granularity="hourly", breakdowns={"page": "entries"}, **extra)
    add_auditor(site, "daily", **extra)
    for shop in weeks:
        adobe.books.shop = shop
        shop.write(site.feed)
        assert site.once()
    days = dict.fromkeys((str(day) for shop in weeks for day in shop.dates), "passed")
    assert verdicts(site) == verdicts(site, "daily") == days
    differences, comparisons, revenue = values(
        site,
        "select count(*) from (from aa_tb_audit union all from daily_tb_audit)",
        "select count(*) from aa_tb_audit_detail",
        "select sum(feed_value) from daily_tb_audit_detail where metric = 'revenue'",
    )
    assert (differences, comparisons) == (0, (14 * 24 - 1) * 9)
    assert revenue == sum(shop.totals().revenue for shop in weeks)


def test_a_difference_is_told_looked_at_once_more_and_replaced(audited, mailbox):
    limits = {"visits": 5, "visitors": 5, "revenue": "20%"}
    site, adobe = audited(DAILY, thresholds=limits, recipients="owner@example.com")
    site.watcher["currency"] = "CHF"
    changes = {
        "visits": lambda n: n + 5,
        "visitors": lambda n: n - 6,
        "revenue": lambda n: n / Decimal("0.8"),
    }
    adobe.books.restate = lambda _, metric, value: changes.get(metric, Decimal)(value)
    DAILY.write(site.feed, [Period(DAY)])
    assert site.once()
    visitors = DAILY.totals_by_day()[DAY].visitors
    columns = "event_date, event_hour, metric, adobe_value, feed_value"
    [row] = site.json("query", f"select {columns} from aa_tb_audit")
    assert list(row.values()) == [str(DAY), None, "visitors", visitors - 6, visitors]
    assert audit_subjects(mailbox) == [
        f"[watcherd] web: audit of {DAY}: differs from Adobe (unexplained)"
    ]
    [told] = [e for e in mailbox.envelopes if b"audit of" in e.content]
    assert told.rcpt_tos == ["owner@example.com"]
    assert mailbox.saying("Revenue is in CHF.")
    assert site.json("audit", "web")[0]["report"]["currency"] == "CHF"

    assert site.once()
    assert len(site.json("runs")) == 1
    with site.workspace.state.writing() as session:
        row = session.get(AuditRow, ("web", DAY))
        assert row.due_at - row.audited_at == timedelta(days=1)
        row.due_at = row.second_look_at = utc_now()
    assert site.once()
    assert site.run_statuses() == ["succeeded"] * 2
    assert site.json("audit", "web")[0]["due_at"] is None
    assert len(audit_subjects(mailbox)) == 1

    changes.clear()
    audit_again(site, "web", DAY)
    counts = (f"select count(*) from {table}" for table in ("aa_tb_audit", "aa_tb_audit_detail"))
    assert values(site, *counts) == [0, 5]
    assert audit_subjects(mailbox)[-1].endswith("matches Adobe")


def test_a_backlog_is_one_email_and_a_days_incident_ends_with_its_own_pass(audited, mailbox):
    shop = Shop(DAY, days=3, frequency="daily", hits_per_day=60, late_share=0)
    site, adobe = audited(shop)
    site.app["batch_days"] = 1
    adobe.books.restate = lambda period, _, value: value * (2 if period.day == DAY else 1)
    shop.write(site.feed)
    assert site.once()
    [subject] = audit_subjects(mailbox)
    assert f"audit of {DAY} to {shop.dates[-1]}: {DAY} differs" in subject

    def incidents():
        return [one["key"] for one in site.json("status")["incidents"] if "audit/" in one["key"]]

    audit_again(site, "web", shop.dates[-1])
    assert incidents() == [f"audit/web/day/{DAY}"]
    adobe.books.restate = lambda _, __, value: value
    audit_again(site, "web", DAY)
    assert incidents() == []

    site.do("run", "web", "--period", DAY, "--mode", "drop_and_replace", "--yes")
    assert site.once()
    assert verdicts(site) == {str(DAY): "passed"}  # a dropped date is no difference


def test_cancelling_the_rest_of_a_backfill_tells_what_it_has_done(site, mailbox):
    site.settings["connections"]["adobe"] = {
        "type": "adobe_api",
        **dict.fromkeys(("client_id", "client_secret"), "dummy"),
        **dict.fromkeys(("token_url", "api_url"), "http://127.0.0.1:1"),
    }
    site.app["audit"] = {"connection": "adobe"}
    site.do("run", "web", "--period", DAY, "--no-wait")
    with site.workspace.state.writing() as session:
        report = DayAudit(day=DAY - timedelta(days=1), is_whole=True)
        verdict = {"status": "passed", "is_whole": True, "report": report.model_dump(mode="json")}
        session.add(AuditRow(app="web", day=report.day, untold="user", **verdict))
    site.do("cancel", 1)
    site.once()
    assert audit_subjects(mailbox) == [f"[watcherd] web: audit of {report.day}: matches Adobe"]


def test_a_failure_or_a_failed_column_is_not_audited_and_is_retried(audited, mailbox):
    site, adobe = audited(DAILY)
    DAILY.write(site.feed, [Period(DAY)])
    adobe.mishaps.extend([503] * 4)
    assert not site.once()
    assert site.value("select count(*) from aa_tb_event") == DAILY.totals_by_day()[DAY].hits
    assert verdicts(site) == {str(DAY): "not_audited"}
    assert "not audited" in audit_subjects(mailbox)[0]
    assert mailbox.saying("Adobe answered 503")

    adobe.books.forbidden = {"revenue"}
    assert not site.once()
    rows = site.json("query", "from aa_tb_audit_detail where status <> 'passed'")
    assert [(r["metric"], r["status"], r["adobe_value"]) for r in rows] == [
        ("revenue", "not_audited", None)
    ]
    assert verdicts(site) == {str(DAY): "not_audited"}
    assert mailbox.saying("unauthorized_metric")

    adobe.books.forbidden = set()
    assert site.once()
    assert verdicts(site) == {str(DAY): "passed"}
    assert site.run_statuses() == ["succeeded"]


def test_an_early_audit_waits_in_the_queue_and_holds_up_nothing(audited, mailbox):
    site, adobe = audited(DAILY, lag="36500d")
    DAILY.write(site.feed, [Period(DAY)])
    assert site.once()
    assert site.run_statuses() == ["queued"]
    assert site.value("select count(*) from aa_tb_event") > 0
    assert mailbox.saying("built")
    assert "once Adobe has settled" in site.do("run", "web", "--from", DAY, "--to", DAY)
    assert not adobe.exchanges

    site.app["audit"]["lag"] = "2h"
    workspace = site.workspace
    with workspace.state.writing() as session:
        add_version(session, "web", workspace.config.apps["web"].definition, utc_now())
        for table in (RunRow, StepRow):
            session.execute(update(table).filter_by(status="queued").values(due_at=utc_now()))
    assert site.once()
    assert verdicts(site) == {str(DAY): "passed"}


def test_late_hits_in_the_next_delivery_have_their_day_audited_again(audited):
    shop = Shop(DAY, days=2, frequency="daily", hits_per_day=400, late_share=0.5)
    site, _ = audited(shop, thresholds=EXACT, extra_metrics="page_views")
    assert any(hit.day == DAY and hit.page_name for hit in shop.hits_in(shop.periods[1]))
    shop.write(site.feed, shop.periods[:1])
    assert site.once()
    assert verdicts(site) == {str(DAY): "differs"}
    assert "next day's first delivery is not loaded" in site.do("audit", "web")
    shop.write(site.feed, shop.periods[1:])
    assert site.once()
    assert verdicts(site) == dict.fromkeys(map(str, shop.dates), "passed")


def test_only_fired_hours_are_audited_and_one_that_differs_is_told_at_once(audited, mailbox):
    shop = Shop(DAY, hits_per_day=600, late_share=0)
    site, adobe = audited(shop, granularity="hourly", thresholds={"default": 1000})
    site.watcher.update(complete_day=False, timeout="30000d", on_timeout="process_partial")
    shop.write(site.feed, [Period(DAY, 10)])
    assert site.once()
    assert site.value("select list(distinct event_hour) from aa_tb_audit_detail") == [10]
    assert not audit_subjects(mailbox)

    adobe.books.counts = lambda hit: hit.wall_clock.hour != 11  # one-sided, so past any threshold
    shop.write(site.feed, [Period(DAY, 11)])
    assert site.once()
    assert "differs from Adobe at 11:00" in audit_subjects(mailbox)[0]

    site.watcher["timeout"] = "12h"
    with site.workspace.state.writing() as session:
        row = session.get(AuditRow, ("web", DAY))
        assert row.due_at == session.get(DayRow, ("shop", DAY)).deadline
        row.due_at = utc_now()
    assert site.once()
    assert site.value("select count(distinct event_hour) from aa_tb_audit_detail") == 24
    assert "an hour not delivered" in audit_subjects(mailbox)[1]


def test_a_day_that_has_not_fired_is_not_audited(audited):
    shop = Shop(DAY, hits_per_day=200)
    site, adobe = audited(shop, granularity="hourly")
    shop.write(site.feed, [Period(DAY, 12)])
    site.do("run", "web", "--from", DAY, "--to", DAY)
    assert verdicts(site) == {}
    assert not adobe.exchanges


def test_maintenance_reaches_the_audit_and_a_dropped_date_keeps_its_comparisons(audited):
    site, _ = audited(DAILY)
    site.app |= {"retention": {"tb_event": "1d"}, "keep_versions": "0s"}
    DAILY.write(site.feed)
    assert site.once()
    audit_again(site, "web", DAY)
    with site.workspace.state.writing() as session:
        session.execute(update(AppRow).values(maintained_at=utc_now() - timedelta(days=2)))
    assert site.once()
    assert len(list(site.folder.glob("lake/aa_tb_audit_detail/*/*.parquet"))) == len(DAILY.dates)

    audit_again(site, "web", DAY)
    [day] = site.json("audit", "web", "--date", DAY)
    assert day["report"]["failures"] == ["Rows of this day have been dropped or lost."]
    assert site.value("select list(distinct status) from aa_tb_audit_detail") == ["passed"]


def test_a_slow_adobe_lets_the_tables_go_first(audited, monkeypatch):
    monkeypatch.setattr("watcherd.runs.steps.audit.fetching.SECONDS_BESIDE_OTHERS", 0)
    site, _ = audited(DAILY)
    DAILY.write(site.feed, [Period(DAY)])
    assert site.once()
    starts = [line.partition("starts: ")[2] for line in site.do("logs", 1).splitlines()]
    assert list(filter(None, starts)) == ["loader, event, audit", "audit"]
    assert verdicts(site) == {str(DAY): "passed"}
