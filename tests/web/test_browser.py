"""The console in Chromium, on the demo's feed and the daemon that the demo leaves running."""

import asyncio
import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect
from ruamel.yaml import YAML

from tests.support.browser import chromium
from tests.support.site import eventually, free_port, page_views
from watcherd.demo import keeper
from watcherd.demo.packing import write_delivery
from watcherd.demo.tour import Tour
from watcherd.feeds.period import Period
from watcherd.operations.apps.audit import list_audits
from watcherd.operations.overview.console import sign_in_link
from watcherd.operations.runs.control import list_runs

SCRIPT = "<script>window.ran = true</script><img src=x onerror='window.ran = true'>"
SLOW = 90_000


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tour(browser, tmp_path_factory, warm_spark_submit):
    """With a second watcher, whose app is quick to run."""
    tour = Tour(tmp_path_factory.mktemp("demo"))
    tour.deliver_on_time()
    tour.deliver_late_hour()
    day = Period(tour.missing.day)
    write_delivery(tour.folder / "feeds/blog", "blog", day, page_views(day, post_pagename=SCRIPT))
    settings = YAML().load(tour.workspace.config.path)
    settings["runtimes"] = {"default": {"spark_submit": str(warm_spark_submit)}}
    settings["watchers"]["blog"] = {
        **{"connection": "drop", "path": "blog", "report_suite": "blog", "frequency": "daily"},
        **{"timezone": "UTC", "tags": ["editorial"], "late_after": None, "timeout": "30d"},
    }
    settings["apps"]["posts"] = {
        **{"watcher": "blog", "store": "lake", "prefix": "blog", "connector": {}},
        **{"product": False, "session": False, "visitor": False},
        "event": {"mapping": [{"name": "cust_field2", "label": SCRIPT}]},
    }
    adobe = f"http://127.0.0.1:{free_port()}"  # the tour still holds its own stand-in's port
    settings["connections"]["adobe"].update(api_url=adobe, token_url=f"{adobe}/ims/token/v3")
    YAML().dump(settings, tour.workspace.config.path)
    with ThreadPoolExecutor() as thread:  # Playwright has this thread's event loop
        thread.submit(
            asyncio.run, keeper.leave_running(tour.workspace, tour.shop.first_day)
        ).result()
    try:
        eventually(lambda: sum(run.ended_at is not None for run in list_runs(tour.workspace)) > 1)
        yield tour
    finally:
        assert keeper.stop(tour.folder)
    assert not tour.workspace.daemon_is_up
    assert not keeper.stop(tour.folder)


@pytest.fixture
def page(browser, tour):
    """Signed in. Any error in a script, or breach of the page's policy, fails the test."""
    context, errors = browser.new_context(base_url=tour.workspace.config.http.url), []
    page = context.new_page()
    page.on("pageerror", errors.append)
    page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
    expect.set_options(timeout=20_000)
    page.goto(sign_in_link(tour.workspace), wait_until="commit")
    page.wait_for_url("/")
    yield page
    context.close()
    assert errors == []


def test_signing_in_hides_the_token_and_returns_to_the_page_asked_for(page, tour):
    assert page.url == f"{tour.workspace.config.http.url}/"
    assert page.evaluate("[document.cookie, document.referrer]") == ["", f"{page.url}sign-in"]
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Link or token")).to_be_visible()
    page.goto("/runs")
    page.get_by_label("Link or token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not the token")
    page.get_by_label("Link or token").fill(sign_in_link(tour.workspace))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()


def test_the_links_token_is_in_no_address_that_is_asked_for(page, tour):
    link, asked = sign_in_link(tour.workspace), []
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Link or token")).to_be_visible()
    page.on("request", lambda request: asked.append(request.url))
    page.goto(link, wait_until="commit")  # over the sign-in page, so that only the fragment changes
    page.wait_for_url("/")
    assert asked
    assert not any(link.partition("token=")[2] in url for url in asked)


def test_the_missing_hour_leads_to_its_day_and_the_audits_cause(page, tour):
    day = tour.missing.day
    row = page.get_by_role("region", name="shop").locator(f"a[href$='{day}']")
    expect(row.locator(".missing")).to_have_attribute("title", "14:00 missing")
    expect(row.locator(".missing")).to_have_text("×")
    page.get_by_role("link", name=f"shop: {day} lacks 14:00").click()

    expect(page.get_by_role("row", name="14:00 missing")).to_contain_text("Delivery Error")
    periods = [period for period in tour.delivered if period.day == day]
    delivered = sum(len(tour.shop.hits_in(period)) for period in periods)
    expect(page.get_by_role("row", name="Delivered")).to_contain_text(f"{delivered:,}")
    page.get_by_role("link", name="Audit: differs").click()
    visits = page.get_by_role("region", name="Visits")
    expect(visits.locator("svg .flag")).to_have_count(1)
    expect(visits.locator(".findings")).to_contain_text("14:00")
    expect(visits.locator(".findings")).to_contain_text("delivered")


def test_searching_pausing_and_resuming_by_keyboard(page):
    page.keyboard.press("/")
    page.keyboard.type("EDITORIAL")
    expect(page.get_by_role("region", name="shop")).to_have_count(0)
    blog = page.get_by_role("region", name="blog")
    blog.get_by_role("button", name="Pause").focus()
    page.keyboard.press("Enter")
    expect(blog.get_by_role("heading")).to_contain_text("paused")
    expect(blog.get_by_role("button", name="Resume")).to_be_focused()
    assert page.request.get("/status").json()["watchers"][1]["state"] == "paused"
    page.keyboard.press("Enter")
    expect(blog.get_by_role("heading")).to_contain_text("active")


def test_a_run_is_started_and_watched_until_it_has_finished(page, tour):
    page.goto(f"/watchers/blog/days/{tour.missing.day}")
    page.get_by_role("button", name="Run this day").click()
    page.get_by_role("button", name="Start run").click()
    page.wait_for_url("**/runs/*")
    page.evaluate("window.isSamePage = true")
    expect(page.get_by_role("heading", level=1)).to_contain_text("succeeded", timeout=SLOW)
    expect(page.get_by_role("row", name="event")).to_contain_text("100%")

    run = page.url.rpartition("/")[2]
    with (tour.workspace.state.run_folder(int(run)) / "log.txt").open("a") as log:
        print(SCRIPT, file=log)
    expect(page.get_by_role("region", name="Log")).to_contain_text(SCRIPT)
    assert page.evaluate("[window.isSamePage, window.ran]") == [True, None]
    page.goto("/dataflows")
    expect(page.get_by_role("row", name=f"#{run}")).to_contain_text("ingested")
    page.get_by_role("link", name="Preview the last batch").click()
    expect(page.get_by_role("region", name="Event 1")).to_contain_text(SCRIPT)


def test_a_script_in_a_value_or_a_label_stays_text(page):
    page.goto("/apps/posts")
    page.get_by_role("link", name="blog_tb_event").click()
    page.get_by_role("link", name="Preview").click()
    expect(page.get_by_role("cell", name=SCRIPT)).to_have_count(3)
    page.get_by_label("Show empty columns").check()
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("page 1 of 1")
    page.get_by_role("searchbox").fill("page_name, cust_metric400")
    expect(page.get_by_role("columnheader")).to_have_count(3)
    page.get_by_role("link", name="2", exact=True).click()
    expect(page.get_by_role("row", name="page_name")).to_contain_text(SCRIPT)
    page.get_by_role("link", name="Schema").click()
    expect(page.get_by_text(SCRIPT)).to_have_count(1)
    assert page.evaluate("window.ran") is None


def test_the_mapping_is_searched_and_exported_and_an_expression_is_tried(page):
    page.goto("/apps/posts/mapping")
    page.get_by_role("searchbox").fill("onerror")
    expect(page.get_by_role("rowheader")).to_have_text(["cust_field2 in config"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    rows = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
    assert next(rows)["label"] == SCRIPT

    box = page.get_by_label("Try an expression")
    for typed, offered in (("uppe", "upper()"), ("post_pagenam", "post_pagename")):
        box.press_sequentially(typed)
        expect(page.locator(".ace_autocomplete .ace_line").first).to_contain_text(offered)
        box.press("ArrowDown")
        box.press("Enter")
    box.press(")")
    box.press("Control+Enter")
    values = page.get_by_role("region", name="Values")
    expect(values.get_by_role("cell", name=SCRIPT.upper(), exact=True)).to_have_count(
        3, timeout=SLOW
    )
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("action", "expression", "words"),
    [
        ("try", "java_method('java.lang.System', 'getProperty', 'java.version')", "calls Java"),
        ("try", "(select first(value) from text.`FILE`)", "cannot hold a query"),
        ("check", "reflect('java.lang.Math', 'random')", "calls Java"),
    ],
)
def test_the_box_cannot_read_files_or_call_java(page, tour, action, expression, words):
    file = tour.folder / "private.txt"
    file.write_text("for no one's eyes")
    reply = page.request.post(
        f"/api/apps/posts/expressions/event/{action}",
        data={"expression": expression.replace("FILE", str(file))},
        timeout=SLOW,
    )
    assert reply.status == 409
    assert words in reply.json()["error"]
    assert "no one's eyes" not in reply.text()


def test_no_page_is_wider_than_a_phone_or_loads_from_elsewhere(page, tour):
    page.set_viewport_size({"width": 360, "height": 740})
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    for path in (
        *("/", "/watchers/shop", f"/watchers/shop/days/{tour.missing.day}", "/apps", "/apps/web"),
        *("/apps/web/audit", "/apps/posts/mapping", "/runs", "/runs/1", "/audit", "/dataflows"),
    ):
        assert page.goto(path).status == 200
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    assert all(url.startswith(tour.workspace.config.http.url) for url in requested)


def test_one_click_has_the_missing_hour_resent_loaded_and_audited_clean(page, tour):
    """It comes last, since the others look at that hour."""
    page.goto(f"/watchers/shop/days/{tour.missing.day}")
    page.get_by_role("button", name=f"Resend {tour.missing.key}").click()
    expect(page.locator("#toast")).to_contain_text(f"Asked Adobe to resend {tour.missing}")
    eventually(lambda: [one.status for one in list_audits(tour.workspace, "web")] == ["passed"] * 3)
    page.reload()
    expect(page.get_by_role("link", name="Audit: passed")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("Delivery Error")
