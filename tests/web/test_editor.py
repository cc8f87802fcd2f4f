"""Editing an app in Chromium. The server, the steps and the tools run in this process."""

import csv
import json
import re
import subprocess
from datetime import date
from pathlib import Path

import pytest
from playwright.sync_api import expect
from ruamel.yaml import YAML

from tests.support.browser import console_of, signed_in, watched
from tests.support.in_process import in_process
from tests.support.site import Site, page_views
from watcherd.demo.adobe import StandIn
from watcherd.demo.adobe_reports import Books
from watcherd.demo.packing import write_delivery
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period

DAY = date(2026, 3, 2)
SCRIPT = "<img src=x onerror='window.ran = true'>"
SIZES = ["7", "7", "n/a", "n/a", "n/a", "12,5"]
# Ace narrows its list a moment after each key, and that clears the selection.
LIST_HAS_CAUGHT_UP = """async (box) => {
  const editor = ace.edit(box), list = editor.completer, word = editor.getValue().match(/\\w*$/)[0];
  for (let tries = 0; tries < 1500; tries++) {
    const isSettled = list.completions?.filterText === word && !list.changeTimer.isPending();
    if (isSettled && list.popup?.isOpen) return;
    await new Promise((wake) => setTimeout(wake, 20));
  }
  throw new Error(`No list opened for ${word}.`);
}"""
CONFIG = """\
# The shop's tables. Ask the data team before you change a store.
http: {listen: "127.0.0.1:PORT", join_folder: joins}
connections:
  drop: {type: local, root: feeds}
  adobe: ADOBE
stores:
  lake: {location: lake}
watchers:
  shop: {connection: drop, report_suite: shop, frequency: daily, timezone: UTC, late_after: null}
templates:
  retail:
    event:
      mapping:
        - {name: cust_field4, label: Coupon}
        - {name: cust_field5, label: Shelf}
      filters:
        - {name: no_tests, left: page_name, operator: "!=", right: test}
apps:
  web:
    extends: retail
    watcher: shop
    store: lake
    marketing_channels: {9: Letters, 2: Search}   # in the order of their budgets
    event:
      mapping:
        - {name: cust_field1, label: Member}      # as marketing says it
        - name: cust_field2
          function: lower(post_evar2)             # people type it in any case
      filters:
        # Odd spellings, which no form may tidy.
        - AND:
            - {left: visit_num, operator: "<>", right: 1.0e+3}
            - {left: post_evar3, operator: NOT IN, right: [007, 12345678901234567890]}
    product: false
    session: false
    visitor: false
    connector:
      mapping:
        - {target: _acme.member, source: eVar1}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, spark):
    site = Site(tmp_path_factory.mktemp("editor") / "site")
    site.save = lambda: None  # its file is written by hand
    (site.folder / "joins").mkdir()
    (site.folder / "joins/crm.csv").write_text("id,tier\nm0,gold\n")
    (site.folder / "private.csv").write_text("id,tier\nm0,for no one's eyes\n")
    columns = {"post_evar2": "SALE", "post_event_list": "20449"}  # which is event450
    hits = [
        hit | {"post_evar1": f"m{n}", "post_evar3": SIZES[n]}
        for n, hit in enumerate(page_views(Period(DAY), len(SIZES), **columns))
    ]
    write_delivery(site.feed, "shop", Period(DAY), hits)
    with in_process(spark), StandIn(Books(Shop(DAY, hits_per_day=10))).serving() as adobe:
        site.text = CONFIG.replace("PORT", str(site.port))
        site.text = site.text.replace("ADOBE", json.dumps(adobe.connection))
        site.config_file.write_text(site.text)
        site.do("run", "web", "--from", DAY, "--to", DAY)
        with console_of(site.workspace):
            yield site


@pytest.fixture(scope="module")
def window(site):
    with signed_in(site.workspace) as page:
        yield page


@pytest.fixture
def page(window, site):
    with watched(window):
        yield window
        site.config_file.chmod(0o644)
        site.config_file.write_text(site.text)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def type_in_turn(page, *texts):
    """Types each text in the field that has the focus, with a Tab after it."""
    for text in texts:
        page.keyboard.type(text)
        page.keyboard.press("Tab")


def go(page, *names):
    for name in names:
        page.locator("#editor").get_by_role("link", name=name, exact=True).click()


def save(page):
    press(page, "Save")
    expect(page.get_by_role("region", name="Saving")).to_contain_text("saved, and not deployed")


def saved_app(site):
    return YAML(typ="safe").load(site.config_file)["apps"]["web"]


def unsaved_app(page):
    """Returns what a save would send, and spares Spark its check."""
    page.route("**/definition/check", lambda route: route.abort(), times=1)
    with page.expect_request("**/definition/check") as sent:
        press(page, "Show as a diff")
    expect(page.get_by_role("region", name="Saving")).to_contain_text("does not answer")
    return sent.value.post_data_json["definition"]


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return Path(download.value.path())


def test_a_label_changes_one_line_and_reaches_production_only_by_a_deploy(page, site):
    page.goto("/apps/web")
    page.get_by_role("link", name="Edit event").first.click()
    page.get_by_label("Label of cust_field1", exact=True).fill("Another")
    page.get_by_label("Label of cust_field1", exact=True).fill("Member")
    expect(page.get_by_role("status").get_by_text("No unsaved edits")).to_be_visible()
    page.get_by_role("searchbox").fill("post_evar27")
    page.get_by_label("Label of cust_field27", exact=True).fill(SCRIPT)
    go(page, "filters", "connector", "audit", "product", "output")  # looking changes nothing
    press(page, "Run in development…")
    expect(page.get_by_role("alert").last).to_contain_text("Save first")
    with page.expect_request(lambda request: request.method == "PUT") as put:
        loaded = page.request.get("/api/apps/web/definition").json()["definition"]
        save(page)
    loaded["event"]["mapping"].append({"name": "cust_field27", "label": SCRIPT})
    assert put.value.post_data_json["definition"] == loaded
    lines = site.config_file.read_text().splitlines(keepends=True)
    assert "".join(line for line in lines if "cust_field27" not in line) == site.text
    assert len(lines) == site.text.count("\n") + 1
    assert len(page.request.get("/api/apps/web/versions").json()) == 1

    press(page, "Run in development…")
    page.get_by_label("From").fill(str(DAY))
    page.get_by_label("To", exact=True).fill(str(DAY))
    press(page, "Start run")
    page.wait_for_url("**/runs/*")
    assert page.request.get(page.url.replace("/runs", "/api/runs")).json()["dev"] is True
    page.go_back()
    page.get_by_role("link", name="Compare and deploy…").click()
    expect(page.locator(".difference .added").last).to_contain_text("onerror")
    press(page, "Deploy")
    expect(page.get_by_role("heading", name="Production")).to_contain_text("version 2")
    page.get_by_role("link", name="Roll back…").click()
    press(page, "Roll back")
    expect(page.get_by_role("heading", name="Production")).to_contain_text("version 1")
    assert page.questions == []


def test_a_join_a_column_and_filters_are_built_and_previewed_before_they_are_saved(page, site):
    page.goto("/apps/web/edit#event/joins")
    press(page, "Add a join")
    type_in_turn(page, "private.csv", "crm", "", "post_evar1", "", "id")
    go(page, "mapping")
    page.get_by_label("New column").fill("tier")
    page.keyboard.press("Enter")
    page.keyboard.type("concat(crm.tier, cust_field2)")
    page.keyboard.press("Control+Enter")
    row = page.get_by_role("group", name="tier", exact=True)
    expect(row.get_by_role("alert")).to_contain_text("name a data file in")
    go(page, "joins")
    page.get_by_label("Dataset").fill("joins/crm.csv")
    go(page, "mapping")
    press(page, "Edit the function of tier")
    press(page, "Preview")
    expect(row.get_by_role("cell", name="goldsale")).to_have_count(1)
    press(page, "Move tier up")
    page.keyboard.press("Enter")  # the focus has followed it

    go(page, "filters")
    press(page, "Add a group")
    page.get_by_role("region", name="Filter 2.1").get_by_label("Left").focus()
    type_in_turn(page, "crm.tier", "", "", "gold")
    press(page, "Add a comparison to filter 2")
    page.keyboard.type("upper(post_evar3)")
    second = page.get_by_role("region", name="Filter 2.2")
    second.get_by_label("Operator").select_option("!=")
    press(second, "Use a function")
    page.keyboard.type("lower(post_evar3)")
    page.get_by_label("background_hits").uncheck()
    go(page, "output")
    page.get_by_label("Display name").fill("Hits")
    go(page, "audit")
    page.get_by_label("Compare with Adobe's reports").check()
    page.get_by_label("Connection to Adobe").select_option("adobe")
    page.get_by_label("New metric").fill("revenue")
    page.keyboard.press("Enter")
    page.keyboard.type("0.5%")
    go(page, "connector")
    page.get_by_label("eVars").select_option("persisted")
    go(page, "mapping")
    page.get_by_label("Source of _acme.member").fill("eVar2")
    page.get_by_label("Source of _acme.member").press("Control+s")
    expect(page.get_by_role("region", name="Saving")).to_contain_text("saved, and not deployed")

    wanted = YAML(typ="safe").load(site.text)["apps"]["web"]
    event, tier = wanted["event"], {"name": "tier", "function": "concat(crm.tier, cust_field2)"}
    event["joins"] = [{"dataset": "joins/crm.csv", "alias": "crm", "left": "post_evar1"}]
    event["joins"][0]["right"] = "id"
    event["mapping"].insert(0, tier)
    differ = {"left": "upper(post_evar3)", "operator": "!="}
    differ["right"] = {"function": "lower(post_evar3)"}
    event["filters"].append(
        {"or": [{"left": "crm.tier", "operator": "=", "right": "gold"}, differ]}
    )
    event |= {"default_filters_off": ["background_hits"], "output": {"display_name": "Hits"}}
    wanted["audit"] = {"connection": "adobe", "thresholds": {"revenue": "0.5%"}}
    wanted["connector"]["mapping"][0]["source"] = "eVar2"
    assert saved_app(site) == wanted
    kept = (line for line in site.text.splitlines() if re.search("#|AND|<>|007", line))
    assert set(kept) <= set(site.config_file.read_text().splitlines())


def test_inherited_items_are_marked_overridden_and_left_out(page, site):
    page.goto("/apps/web/edit")
    coupon = page.get_by_role("group", name="cust_field4", exact=True)
    expect(coupon).to_contain_text("inherited")
    coupon.get_by_role("textbox").fill("Voucher")
    expect(coupon).to_contain_text("overridden")
    press(page, "Leave out cust_field5")
    go(page, "filters")
    press(page, "Override no_tests")
    page.get_by_role("region", name="Filter 2").get_by_label("Value", exact=True).fill("trial")
    save(page)
    app = site.workspace.config.apps["web"]
    labels = {entry.name: entry.label for entry in app.event.mapping}
    assert labels == {"cust_field4": "Voucher", "cust_field1": "Member", "cust_field2": None}
    assert [one.right for one in app.event.filters if one.name == "no_tests"] == ["trial"]

    press(page, "Remove filter 2")
    go(page, "mapping")
    press(page, "Inherit cust_field4")
    press(page, "Put back event.mapping.cust_field5")
    save(page)
    assert site.config_file.read_text() == site.text


def test_a_filter_in_capitals_is_edited_and_a_passing_operator_loses_no_value(page, site):
    before = site.text.replace("NOT IN, right", "NOT IN, Right")
    site.config_file.write_text(before)
    page.goto("/apps/web/edit#event/filters")
    second = page.get_by_role("region", name="Filter 1.2")
    second.get_by_label("Value", exact=True).fill("8")
    for operator in ("is empty", "<", "in"):
        second.get_by_label("Operator").select_option(operator)
    save(page)
    after = before.replace("NOT IN, Right: [007,", 'in, Right: ["8",')
    assert site.config_file.read_text().replace("'8'", '"8"') == after


def test_entries_move_only_by_their_arrows_and_in_plain_sight(page):
    def order():
        return [entry["name"][-1] for entry in unsaved_app(page)["event"]["mapping"]]

    page.goto("/apps/web/edit")
    page.get_by_role("searchbox").fill("post_evar3")
    label = page.get_by_label("Label of cust_field3", exact=True)
    label.fill("Size")
    press(page, "Move cust_field3 up")
    expect(page.get_by_role("group", name="cust_field2", exact=True)).to_be_visible()
    label.fill("")
    label.fill("Width")
    assert order() == ["1", "3", "2"]
    page.get_by_label("Label of cust_field1", exact=True).fill("")  # which removes its entry
    press(page, "Move cust_field3 down")
    assert order() == ["2", "3"]


def test_an_import_takes_away_what_a_template_gives(page, site):
    page.goto("/apps/web/edit")
    page.get_by_label("Label of cust_field1", exact=True).fill("Unsaved")
    press(page, "Import…")
    content = b"name,label,function\ncust_field4,,\ncust_field5,,upper(post_evar5)\n"
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "m.csv", "mimeType": "text/csv", "buffer": content}
    )
    press(page, "Read the file")
    press(page, "Apply 3 changes")
    body = {"definition": unsaved_app(page)}
    text = page.request.post("/api/apps/web/draft/event/export", data=body).json()["text"]
    rows = {row["name"]: row for row in csv.DictReader(text.lstrip("\ufeff").splitlines())}
    found = [(rows[f"cust_field{n}"]["label"], rows[f"cust_field{n}"]["function"]) for n in "145"]
    assert found == [("Unsaved", ""), ("evar4", ""), ("evar5", "upper(post_evar5)")]


def test_import_export_and_autofill_work_on_the_unsaved_mapping(page, site):
    page.goto("/apps/web/edit")
    page.get_by_label("Label of cust_field2", exact=True).fill("Größe")
    press(page, "Autofill…")
    press(page, "Ask Adobe")
    expect(page.get_by_role("dialog")).to_contain_text("cust_field2 keeps your entry")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_label("Label of cust_field7", exact=True)).to_have_value("Colour")

    exported = downloaded(page, "Export").read_text("utf-8-sig")
    labels = {row["name"]: row["label"] for row in csv.DictReader(exported.splitlines())}
    assert (labels["cust_field2"], labels["cust_field7"]) == ("Größe", "Colour")
    press(page, "Import…")
    content = exported.replace("Colour", "Färbung").encode("cp1252")
    page.get_by_label("File", exact=True).set_input_files(
        {"name": "m.csv", "mimeType": "text/csv", "buffer": content}
    )
    press(page, "Read the file")
    expect(page.get_by_role("dialog")).to_contain_text("is not utf-8 text")
    page.get_by_label("Encoding").select_option("cp1252")
    press(page, "Read the file")
    press(page, "Apply 1 change")
    expect(page.get_by_label("Label of cust_field7", exact=True)).to_have_value("Färbung")
    assert site.config_file.read_text() == site.text
    page.get_by_role("link", name="Overview").click()
    page.wait_for_url("/")
    assert page.questions == ["beforeunload"]


def test_a_save_over_another_change_is_refused_and_the_two_can_be_combined(page, site):
    page.goto("/apps/web/edit")
    page.get_by_label("Label of cust_field1", exact=True).fill("Mine")
    page.get_by_label("Label of cust_field2", exact=True).fill("Campaign")
    theirs = site.text.replace("label: Member", "label: Theirs").replace("lower(", "upper(")
    site.config_file.write_text(theirs)
    cookies = page.context.cookies()
    page.context.clear_cookies()
    press(page, "Save")
    expect(page.get_by_role("alert").last).to_contain_text("You are signed out")
    page.context.add_cookies(cookies)
    press(page, "Save")
    both = page.get_by_role("region", name="Changed by both")
    expect(both.get_by_role("cell")).to_have_text(
        ["event › mapping › cust_field1 › label", "Theirs", "Mine"]
    )
    assert site.config_file.read_text() == theirs
    page.keyboard.press("Escape")
    expect(page.get_by_label("Label of cust_field1", exact=True)).to_have_value("Mine")
    press(page, "Save")
    press(page, "Combine both")
    save(page)
    assert saved_app(site)["event"]["mapping"] == [
        {"name": "cust_field1", "label": "Mine"},
        {"name": "cust_field2", "function": "upper(post_evar2)", "label": "Campaign"},
    ]


def test_two_changes_of_order_are_shown_to_clash(page):
    page.goto("/apps/web/edit")
    lists = [[{"name": name} for name in names] for names in ("abc", "bac", "acb")]
    merge = "async (lists) => (await import('/static/forms/merge.js')).merge(...lists).clashes"
    [clash] = page.evaluate(merge, lists)
    assert (clash["mine"], clash["theirs"]) == ("b, a, c", "a, c, b")


def test_a_wrong_expression_is_not_saved_and_is_shown_where_it_is(page, site):
    page.goto("/apps/web/edit")
    press(page, "Edit the function of cust_field2")
    page.keyboard.press("Control+a")
    page.keyboard.type("lower(post_evra2)")
    go(page, "audit")
    press(page, "Save")
    expect(page.get_by_role("alert").last).to_contain_text("post_evra2")
    assert site.config_file.read_text() == site.text
    press(page, "Show")
    page.get_by_role("textbox", name="Function of cust_field2").press("Control+a")
    page.keyboard.type("concat(cust_field2, '!')")
    press(page, "Preview")  # it reads the default column, and not itself
    expect(page.get_by_role("cell", name="SALE!", exact=True)).to_have_count(len(SIZES))


@pytest.mark.parametrize("cause", ["ReadWritePaths", "lives in git"])
def test_a_locked_app_says_why_and_offers_a_diff_that_applies(page, site, cause):
    if cause == "lives in git":
        site.config_file.write_text(site.text + "    deploy: auto\n")
    else:
        site.config_file.chmod(0o444)
    before = site.config_file.read_text()
    page.goto("/apps/web/edit")
    expect(page.get_by_role("alert").last).to_contain_text(cause)
    page.get_by_label("Label of cust_field1", exact=True).fill("Patron")
    expect(page.get_by_role("button", name="Save", exact=True)).to_have_count(0)
    press(page, "Show as a diff")
    expect(page.get_by_role("region", name="Diff")).to_contain_text("label: Patron")
    command = ["patch", "-s", "-o", "-", site.config_file, downloaded(page, "Download")]
    patched = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert patched == before.replace("label: Member", "label: Patron")
    assert site.config_file.read_text() == before


def test_typing_is_never_changed_unasked_and_failed_casts_are_a_warning(page):
    page.goto("/apps/web/mapping")
    box = page.get_by_label("Try an expression")

    def previewed(*steps):
        """Types, pressing each key that is in angle brackets, and returns what Preview sends."""
        box.press("Control+a")
        for step in steps:
            if step == "<list>":
                page.locator(".sql").evaluate(LIST_HAS_CAUGHT_UP)
            else:
                box.press(step[1:-1]) if step[0] == "<" else page.keyboard.type(step)
        with page.expect_request("**/try") as sent:
            press(page, "Preview")
        expect(page.locator("output")).not_to_have_attribute("aria-busy", "true")
        return sent.value.post_data_json["expression"]

    assert previewed("campaign is not nul", "<list>", "l") == "campaign is not null"
    expect(page.locator("output .good")).to_contain_text("6 rows tried")  # the feed lacks it
    typed = previewed("cas", "<list>", "e", "<Enter>", "when post_ev", "<list>", "<Enter>", "'(")
    assert typed == "case\nwhen post_ev\n'("
    chosen = previewed("cast(post_ev", "<list>", *["<ArrowDown>"] * 3, "<Enter>", " as int)")
    assert chosen == "cast(post_evar3 as int)"
    warning = page.locator("output .warning")
    expect(warning).to_contain_text("4 failed casts")
    examples = ["post_evar3 = 'n/a' (3 rows)", "post_evar3 = '12,5' (1 row)"]
    expect(warning.locator("code")).to_have_text(examples)


def test_the_mapping_has_every_column_and_the_editor_fits_a_phone(page, site):
    table = page.request.get("/api/apps/web/tables/aa_tb_event").json()
    assert "cust_metric450" in table["preview"][0]
    page.goto("/apps/web/mapping")
    expect(page.locator("th", has_text="cust_metric450")).to_have_count(1)
    page.goto("/apps/web/mapping?process=connector")
    expect(page.locator("tr", has_text="_acme.member")).to_contain_text("eVar1")
    expect(page.locator("th", has_text="web.webPageDetails.name")).to_have_count(1)

    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/apps/web/edit")
    page.get_by_role("searchbox").fill("event450")
    press(page, "Edit the function of cust_metric450")
    for name in ("event", "filters", "joins", "output", "connector", "profile", "audit"):
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name
        go(page, name)


def test_a_preview_obeys_the_guards_of_a_save(page, site):
    definition = page.request.get("/api/apps/web/definition").json()["definition"]
    join = {"dataset": "private.csv", "alias": "crm", "left": "post_evar1", "right": "id"}
    edits = [{"event": {"joins": [join]}}, {"description": "${file:private.csv}"}, {"prefix": "b"}]
    bodies = {"try": {"expression": "crm.tier"}, "import": {"file_name": "m.csv"}}
    for action in ("try", "import", "export", "autofill"):
        for edit in edits:
            body = {"definition": definition | edit, **bodies.get(action, {})}
            reply = page.request.post(f"/api/apps/web/draft/event/{action}", data=body)
            assert (reply.status, "eyes" in reply.text()) == (403, False), (action, edit)
