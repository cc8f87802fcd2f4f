"""The console in Chromium, on a site where things have gone wrong: each page says what is so.

The steps and the server run in this process, with no JVM.
"""

import re
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from tests.crashes.stand_in import StandIn
from tests.support.auditing import EXACT, add_auditor, audit_again, events_only
from tests.support.browser import console_of, signed_in, watched
from tests.support.in_process import cancelling_before, in_process
from tests.support.site import Site, page_views
from watcherd.clock import utc_now
from watcherd.demo import adobe
from watcherd.demo.adobe_reports import Books
from watcherd.demo.packing import write_delivery
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period
from watcherd.operations.runs import control
from watcherd.state.tables import DeploymentRow, RunRow

FIRST = utc_now().date() - timedelta(days=4)
SECOND = FIRST + timedelta(days=1)
SHOP = Shop(FIRST, 2, hits_per_day=200)
MISSING = Period(SECOND, 14)
VIEWS = {"extra_metrics": "page_views"}
PHONE = {"width": 360, "height": 740}


def deliver_blog(site, day, hits, minutes):
    sent_at = utc_now() - timedelta(minutes=minutes)
    write_delivery(site.feed / "blog", "blog", Period(day), hits, sent_at=sent_at)


def stage(site, connection):
    """`web` lacks an hour. `posts` has a late hit, a held resend and a cancelled, retried run."""
    events_only(site)
    site.settings["connections"]["adobe"] = connection
    site.watcher |= {"path": "shop", "timeout": "1h", "on_timeout": "process_partial"}
    site.app["audit"] = {"connection": "adobe", "thresholds": EXACT, "breakdowns": {}} | VIEWS
    add_auditor(site, "hours", granularity="hourly", **VIEWS)
    site.settings["watchers"]["blog"] = site.watcher | {
        **{"path": "blog", "report_suite": "blog", "frequency": "daily", "timezone": "UTC"}
    }
    site.settings["apps"]["posts"] = {
        **{"watcher": "blog", "store": "lake", "prefix": "blog", "connector": {}},
        **{"session": False, "visitor": False},
    }
    SHOP.write(site.feed / "shop", [one for one in SHOP.periods if one != MISSING])
    bought = {"post_event_list": "1", "post_product_list": ";HAT;1;10,;BOOT;2;30"}
    deliver_blog(site, FIRST, page_views(Period(FIRST), 10, **bought), 30)
    late = page_views(Period(FIRST), 1, post_visid_low="99", **bought)
    deliver_blog(site, SECOND, page_views(Period(SECOND), 10, **bought) + late, 30)
    with cancelling_before("connector", lambda run: control.cancel(site.workspace, run)) as ended:
        site.once()
    [site.cancelled] = ended
    with site.workspace.state.writing() as session:  # nobody looks for an hour
        session.get(RunRow, site.cancelled).started_at -= timedelta(hours=1)
    site.do("retry", site.cancelled)
    deliver_blog(site, SECOND, page_views(Period(SECOND), 2), 20)
    site.once()
    audit_again(site, "hours", SECOND)
    site.do("run", "posts", "--dev", "--from", FIRST, "--to", FIRST)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("console") / "site")
    with in_process(StandIn()):
        with adobe.StandIn(Books(SHOP)).serving() as stand_in:
            stage(site, stand_in.connection)
        with console_of(site.workspace):
            yield site


@pytest.fixture(scope="module")
def window(site):
    with signed_in(site.workspace) as page:
        yield page


@pytest.fixture
def page(window):
    window.set_viewport_size({"width": 1280, "height": 800})
    with watched(window):
        yield window


@contextmanager
def edited(site, **settings):
    """Saves other settings of `posts` for a while."""
    with mock.patch.dict(site.settings["apps"]["posts"], settings):
        site.save()
        yield
    site.save()


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=name, exact=True))


def test_a_deploy_tells_each_tables_real_change(page, site):
    label = {"name": "cust_field2", "label": "Tier"}
    with edited(
        site, product=False, event={"mapping": [label], "default_filters_off": "excluded_hits"}
    ):
        page.goto("/apps/posts/deploy")
    expect(row(page, "blog_tb_product")).to_contain_text("Is no longer built")
    expect(row(page, "blog_tb_event")).to_contain_text('Labels cust_field2 as "Tier"')
    expect(row(page, "blog_tb_event")).to_contain_text('Removes the filter "excluded_hits"')
    expect(row(page, "blog_tb_xdm")).to_contain_text("Follows the changes in blog_tb_event")
    with edited(site, prefix="news"):
        page.goto("/apps/posts/deploy")
    for table in ("raw", "event", "product", "xdm"):
        expect(row(page, f"news_tb_{table}")).to_contain_text(f"Replaces blog_tb_{table}")


def test_a_rollback_is_confirmed_dated_and_listed(page, site):
    with edited(site, week_start="monday"):
        page.goto("/apps/posts/deploy")
        page.get_by_role("button", name="Deploy").press("Enter")
        expect(page.locator("#toast")).to_contain_text("Deployed. Production runs version 2")
    expect(page.get_by_text("last ran as version 1").first).to_be_visible()
    with site.workspace.state.writing() as session:
        earlier = utc_now() - timedelta(minutes=13, seconds=5)
        session.execute(update(DeploymentRow).filter_by(version=1).values(created_at=earlier))
    page.get_by_role("link", name="Roll back").press("Enter")
    page.get_by_role("button", name="Roll back").press("Enter")
    expect(page.locator("#toast")).to_contain_text("Rolled back. Production runs version 1")
    expect(page.get_by_role("heading", name="Production")).to_contain_text("a rollback just now")
    expect(page.get_by_role("region", name="Versions").locator("tbody tr")).to_have_text(
        [re.compile(r"2\s*just now–"), re.compile(r"1\s*production1\d min agojust now")]
    )
    page.reload()
    expect(page.locator("#toast")).to_be_empty()


def test_a_development_run_of_an_earlier_edit_is_not_green(page, site):
    green = page.locator(".graph").last.locator(".good")
    with edited(site, description="This changes no table."):
        page.goto("/apps/posts")
    expect(green.first).to_be_visible()
    with edited(site, week_start="monday"):
        page.goto("/apps/posts")
        expect(page.get_by_text("last run in development was of an earlier edit")).to_be_visible()
        expect(green).to_have_count(0)


def test_development_says_where_its_raw_rows_are_and_that_it_has_no_audit(page, site):
    page.goto("/apps/posts/tables/blog_tb_raw?dev=1")
    expect(page.locator("dd").first).to_have_text(str(site.folder / "lake/blog_tb_raw"))
    expect(page.get_by_text("Development reads production's rows in place")).to_be_visible()
    page.goto("/apps/web/tables/aa_tb_audit?dev=1")
    expect(page.get_by_text("The audit process does not run in development")).to_be_visible()


def test_a_missing_hours_cell_leads_to_its_expected_name_folder_and_time(page):
    page.goto("/watchers/shop")
    expect(page.get_by_text("Then it builds what has come")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("process_partial")
    page.locator(f"a[href$='{SECOND}'] .missing").click()
    hour = page.locator("tr:target")
    expect(hour).to_contain_text(f"*shop_{SECOND:%Y%m%d}-140000*")
    expect(hour).to_contain_text("in the folder shop of connection drop")
    expect(hour).to_contain_text(f"Due from {SECOND:%b %-d}, 15:00 E")
    expect(hour).to_be_in_viewport()
    page.get_by_title("03:00").click()
    expect(hour.get_by_role("rowheader")).to_have_text("03:00")
    page.get_by_role("link", name="It lacks 14:00.").press("Enter")
    expect(hour.get_by_role("rowheader")).to_have_text("14:00")


def test_a_phone_shows_the_causes_and_a_held_resend_can_be_skipped_with_a_reason(page):
    page.set_viewport_size(PHONE)
    for watcher, key, cause in (("shop", MISSING.key, "Expected:"), ("blog", SECOND, "2 rows")):
        page.goto(f"/watchers/{watcher}/days/{SECOND}#{key}")
        delivery = page.locator("tr:target")
        expect(delivery.locator(".grow > p", has_text=cause)).to_be_in_viewport(ratio=1)
        expect(delivery.get_by_role("button", name="Skip")).to_be_in_viewport(ratio=1)
    expect(delivery.get_by_role("button", name="Accept")).to_be_in_viewport(ratio=1)
    delivery.get_by_role("button", name="Skip").press("Enter")
    page.keyboard.type("  \n")
    expect(page.get_by_role("alert")).to_contain_text("Give a reason for the skip")
    page.keyboard.type("cut short\n")
    expect(page.get_by_text("Skipped: cut short")).to_be_visible()


def test_a_day_explains_why_its_events_and_hits_differ(page):
    page.goto(f"/watchers/blog/days/{FIRST}")
    expect(row(page, "Events").get_by_role("cell").first).to_have_text("10")
    expect(row(page, "Hits").get_by_role("cell")).to_have_text("11")
    expect(page.get_by_text("Hits is 1 more than Events")).to_contain_text("A late hit")


def test_the_audits_words_subtract_as_its_sign_does(page):
    page.goto(f"/apps/hours/audit?date={SECOND}")
    finding = (
        page.get_by_role("region", name="Page views")
        .locator(".findings > div", has_text="Hour not delivered")
        .last
    )
    whole = SHOP.totals_by_hour()[MISSING].page_views
    kept = SHOP.totals_by_hour(set(SHOP.periods) - {MISSING}).get(MISSING)
    lost = whole - (kept.page_views if kept else 0)
    assert lost > 0
    expect(finding.get_by_role("listitem")).to_contain_text(f"−{lost} Hour not delivered")
    expect(finding).to_contain_text("the table's figure for it, less Adobe's")


def test_a_daily_audit_shows_the_chosen_days_differences(page):
    findings = page.get_by_role("region", name="Page views").locator(".findings > :not(details)")
    page.goto("/apps/web/audit")
    expect(findings).to_contain_text("Hour not delivered")
    page.get_by_role("link", name=f"{FIRST:%b %-d} passed").press("Enter")
    expect(page.get_by_role("heading", level=2)).to_contain_text(f"{FIRST} matches Adobe")
    views = SHOP.totals_by_day()[FIRST].page_views
    expect(findings).to_have_text(
        f"{FIRST:%b %-d} is within the threshold Adobe {views}, feed {views}"
    )


def test_nested_fields_are_read_and_searched_and_a_search_survives_back(page):
    page.goto("/apps/posts/tables/blog_tb_xdm?tab=schema")
    page.keyboard.type("/productlistitems sku")
    found = page.locator("#schema tbody tr:visible")
    expect(found).to_have_text(["productListItems[].SKUstring"])
    page.get_by_role("link", name="Preview").click()
    page.wait_for_url("**tab=preview")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("productlistitems sku")
    expect(found).to_have_count(1)
    page.go_forward()
    page.get_by_role("searchbox").fill("SKU webPageDetails.name")
    cells = page.locator("#preview tbody tr").first.locator("td")
    expect(cells).to_have_text(["home", re.compile(r'^\["HAT", ?"BOOT"\]$')])


def test_a_search_of_a_row_finds_a_null_column(page):
    page.goto("/apps/posts/tables/blog_tb_product?tab=preview&row=1")
    found = page.locator("#row tr:visible")
    expect(found.filter(has_text="null")).to_have_count(0)
    page.keyboard.type("/category")
    expect(found).to_have_text([re.compile(r"category\s*null")])


def test_a_date_typed_slowly_raises_no_alarm(page):
    page.goto("/runs")
    page.get_by_label("Covers").focus()
    page.keyboard.type(f"{FIRST:%m%d}")
    for digit in str(FIRST.year):
        with page.expect_response("**/runs*") as reply:
            page.keyboard.type(digit)
        assert reply.value.ok
    page.wait_for_url(f"**/runs?day={FIRST}")
    expect(page.locator("#offline")).to_be_hidden()


def test_a_cancelled_and_retried_run_tells_its_working_time_and_logs_the_cancel(page, site):
    page.goto(f"/runs/{site.cancelled}")
    run = control.get_run(site.workspace, site.cancelled)
    assert run.ended_at - run.started_at > timedelta(hours=1)
    assert sum(step.seconds for step in run.steps) <= run.seconds < 600
    expect(page.locator(".head")).to_contain_text(re.compile(r"took [\d.]+ (s|min)"))
    expect(page.get_by_role("region", name="Log")).to_contain_text(
        re.compile(rf"starts: loader.*run {run.id} was cancelled.*starts: connector", re.DOTALL)
    )
