"""Creating and editing watchers, jobs and new apps in Chromium. Nothing here needs a JVM."""

import os
import re
import subprocess
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect
from ruamel.yaml import YAML

from tests.support.browser import console_of, signed_in, watched
from tests.support.site import Site
from watcherd.clock import utc_now
from watcherd.config.file.loading import load_config
from watcherd.config.sections.naming import NamingConfig
from watcherd.config.sections.watchers import WatcherConfig
from watcherd.connections.kinds.local import LocalConnection
from watcherd.operations.editing import names
from watcherd.operations.workspace import Workspace
from watcherd.runs.deployments import deploy_first_versions

SCRIPT = "<img src=x onerror='window.ran = true'>"
CONFIG = """\
http: {listen: "127.0.0.1:PORT"}
connections:
  drop: {type: local, root: feeds}
  spare: {type: local, root: spare}
stores: {lake: {location: lake}}
watchers:
  shop: {connection: drop, path: shop, report_suite: shop, timezone: UTC}
  blog:   # odd spellings, which no form may tidy
    connection: drop
    path: /blog/
    report_suite: 007
    frequency: Daily
    timezone: utc
    tags: ["news, views"]
    start_date: 2026/03/01
    volume_check: no
    late_after: null   # it is often late
templates:
  bare: {store: lake}
  retail: {extends: bare, privacy: {drop: ip}, retention: {tb_event: 90d}}
apps:
  web: {extends: retail, watcher: shop}
jobs:
  loading:
    app: web
    processes: [Event, loader]   # the rest can wait
    dates: trigger
    triggers: {watcher: shop}
  export: {script: export.py}
"""
FILES = [  # the oldest first
    "shop/01-shop_20260301-130000.tsv.gz",
    "eu/old/01-eu_2026-02-01.tsv.gz",
    f"eu/new/{SCRIPT}",
    "eu/new/clicks_01.03.2026_14.csv",
    "eu/new/01-eu_20260301-131500.tsv.gz",
    "../private/payroll.csv",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("forms") / "site")
    site.save = lambda: None  # its file is written by hand
    site.text = CONFIG.replace("PORT", str(site.port))
    site.config_file.write_text(site.text)
    for age, name in enumerate(FILES):
        file = site.folder / "feeds" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file, (age, age))
    (site.folder / "feeds/blog").mkdir()
    (site.folder / "feeds/out").symlink_to(site.folder / "private")
    (site.folder / "feeds/alias").symlink_to(site.folder / "feeds/shop")
    site.served = Workspace.open(load_config(site.config_file))
    with site.served.state.writing() as session:
        deploy_first_versions(session, site.served.config, utc_now())
    with console_of(site.served):
        yield site


@pytest.fixture(scope="module")
def window(site):
    with signed_in(site.served) as page:
        yield page


@pytest.fixture
def page(window, site):
    with watched(window):
        yield window
        site.config_file.chmod(0o644)
        site.config_file.write_text(site.text)
        site.served.config = load_config(site.config_file)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def box(page, label):
    return page.get_by_label(label, exact=True).first


def asked_and_saved(page, effect):
    page.keyboard.press("Control+s")
    expect(page.get_by_role("dialog")).to_contain_text(effect)
    press(page, "Save and go live")


def saved(site, section, name):
    return YAML(typ="safe").load(site.config_file)[section][name]


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size({"width": 1280, "height": 720})
    return width <= 360


def test_a_new_watcher_shows_its_names_as_it_is_typed_and_asks_first(page, site, monkeypatch):
    listed, real = [], LocalConnection.list
    monkeypatch.setattr(LocalConnection, "list", lambda s, at: listed.append(at) or real(s, at))
    page.goto("/")
    page.get_by_role("link", name="New watcher").click()
    panel = page.get_by_role("region", name="Newest names")
    box(page, "Name").fill("shop")
    box(page, "Connection").select_option("drop")
    expect(panel).to_contain_text("5 files")  # and not the one behind the link
    box(page, "Folder").press_sequentially("eu/new")
    page.keyboard.press("Tab")
    expect(panel.get_by_role("listitem").first).to_contain_text("It is of report suite 'eu'.")
    page.keyboard.type("eu")
    expect(panel).to_contain_text("needs `frequency: 15m`")
    box(page, "Frequency").select_option("15m")
    expect(panel.get_by_role("listitem").first).to_contain_text("hits for 2026-03-01 13:15")
    expect(panel).to_contain_text(SCRIPT)
    page.locator("summary", has_text="Renamed files").click()
    box(page, "Regex").fill("clicks_(")
    expect(box(page, "Regex")).to_have_accessible_error_message(re.compile("is not a regex"))
    box(page, "Regex").fill(r"clicks_([\d.]+)")
    expect(panel).to_contain_text("picks '01.03.2026', which is not like yyyy-MM-dd")
    box(page, "Regex").fill("")
    box(page, "Also load daily deliveries").check()
    box(page, "Folder of the history").fill("eu/old")
    page.keyboard.press("Enter")
    expect(panel).to_contain_text("hits for 2026-02-01")
    assert listed == ["", "eu/new", "eu/old"]
    press(page, "List again")
    assert fits_a_phone(page)

    box(page, "Currency").fill("€")
    press(page, "Save")
    expect(box(page, "Name")).to_have_accessible_error_message(re.compile("taken"))
    box(page, "Name").fill("eu")
    press(page, "Save")
    expect(box(page, "Time zone")).to_be_focused()
    expect(box(page, "Currency")).to_have_accessible_error_message(re.compile("three letters"))
    page.keyboard.type("Europe/Paris")
    box(page, "Currency").fill("EUR")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("The watcher eu goes live when it is saved")
    page.keyboard.press("Escape")
    assert site.config_file.read_text() == site.text
    asked_and_saved(page, "No app loads its deliveries yet.")
    page.wait_for_url("/watchers/eu")
    assert saved(site, "watchers", "eu") == {
        **{"connection": "drop", "path": "eu/new", "report_suite": "eu", "frequency": "15m"},
        **{"timezone": "Europe/Paris", "currency": "EUR", "history": {"path": "eu/old"}},
    }
    assert (sorted(listed[3:]), page.questions) == (["eu/new", "eu/old"], [])


def test_an_edit_leaves_the_rest_alone_and_survives_a_conflict(page, site):
    page.goto("/watchers/blog/edit")
    page.get_by_text("Timing").click()
    expect(box(page, "Report a period late after")).to_have_value("never")
    expect(box(page, "Report far fewer or more hits than usual")).not_to_be_checked()
    paths = page.locator("[data-path]").evaluate_all("all => all.map((one) => one.dataset.path)")
    settings = {
        *WatcherConfig.model_fields,
        *(f"naming.{key}" for key in NamingConfig.model_fields),
    }
    assert settings - set(paths) == {"adobe"}  # which needs a connection to Adobe
    box(page, "Timeout").fill("3h")
    theirs = site.text.replace("    path: /blog/\n", "    path: /blog/\n    currency: CHF\n")
    site.config_file.write_text(theirs)
    press(page, "Save")
    press(page, "Combine both")
    expect(box(page, "Timeout")).to_be_visible()
    asked_and_saved(page, "+    timeout: 3h")
    expect(page.get_by_role("region", name="Saving")).to_contain_text("saved, and live")
    assert site.config_file.read_text() == theirs.replace(
        "often late\n", "often late\n    timeout: 3h\n"
    )

    box(page, "Description").fill("Kept")
    site.config_file.write_text(site.text.replace("  blog: ", "  other: "))
    press(page, "Save")
    expect(page.get_by_role("alert").last).to_contain_text("has been removed")
    expect(box(page, "Description")).to_have_value("Kept")
    page.goto("/watchers/shop/edit")
    assert page.questions == ["beforeunload"]
    expect(box(page, "Folder")).to_be_disabled()  # its app drops a column


def test_an_app_starts_from_a_template_that_protects_its_feed(page, site):
    page.goto("/new/app?watcher=shop")
    box(page, "Name").fill("my app")
    box(page, "Template").select_option("bare")
    press(page, "Save")
    expect(box(page, "Name")).to_be_focused()
    box(page, "Name").fill("copy")
    press(page, "Save")
    expect(box(page, "Prefix")).to_be_focused()
    page.keyboard.type("copy")
    press(page, "Save")
    expect(box(page, "Watcher")).to_have_accessible_error_message(re.compile("not drop or hash ip"))
    box(page, "Template").select_option("retail")
    expect(page.get_by_role("region", name="From retail")).to_contain_text("tb_event for 90d")
    assert fits_a_phone(page)
    asked_and_saved(page, "The app copy is deployed when it is saved")
    expect(page.get_by_role("heading", name="Production")).to_contain_text("version 1")
    assert saved(site, "apps", "copy") == {"extends": "retail", "watcher": "shop", "prefix": "copy"}


def test_a_job_is_created_listed_and_edited(page, site):
    page.goto("/new/job")
    box(page, "Name").fill("weekly")
    box(page, "visitor").check()
    press(page, "Add a trigger: At a set time")
    page.keyboard.type("every monday")
    box(page, "Time zone").fill("Europe/Paris")
    press(page, "Add a trigger: After a job")
    box(page, "Earlier job").select_option("loading")
    box(page, "Dates to run").select_option("last_days")
    press(page, "Save")
    expect(box(page, "Time")).to_be_focused()
    box(page, "Time").fill("0 6 * * mon")
    assert fits_a_phone(page)
    asked_and_saved(page, "The job weekly goes live")
    expect(page.get_by_role("region", name="Jobs")).to_contain_text("cron 0 6 * * mon in Europe/P")
    triggers = [{"cron": "0 6 * * mon", "timezone": "Europe/Paris"}, {"job": "loading"}]
    wanted = {"app": "web", "processes": ["visitor"], "dates": {"last_days": 7}}
    assert saved(site, "jobs", "weekly") == wanted | {"triggers": triggers}

    before = site.config_file.read_text()
    page.get_by_role("link", name="Edit the job loading").click()
    box(page, "session").check()
    asked_and_saved(page, "The job loading goes live")
    expect(page.get_by_role("region", name="Saving")).to_contain_text("saved, and live")
    assert site.config_file.read_text() == before.replace("loader]", "loader, session]")


def test_a_read_only_file_says_how_to_allow_editing_and_gives_the_diff(page, site):
    site.config_file.chmod(0o444)
    page.goto("/new/job")
    expect(page.get_by_role("alert").last).to_contain_text("ReadWritePaths=")
    box(page, "Name").fill("by_hand")
    expect(page.get_by_role("button", name="Save", exact=True)).to_have_count(0)
    press(page, "Show as a diff")
    with page.expect_download() as download:
        press(page, "Download")
    command = ["patch", "-s", "-o", "-", site.config_file, Path(download.value.path())]
    patched = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert YAML(typ="safe").load(patched)["jobs"]["by_hand"] == {"app": "web"}
    assert site.config_file.read_text() == site.text


def test_a_preview_of_names_stays_in_the_root_and_obeys_the_guards_of_a_save(page, monkeypatch):
    monkeypatch.setattr(names, "REGEX_SECONDS", 0.3)

    def preview(**settings):
        body = {"definition": {"connection": "drop"} | settings}
        reply = page.request.post("/api/names/preview", data=body)
        assert "payroll" not in reply.text()
        return reply.status, reply.text()

    for settings, code, words in [
        ({"path": "../private"}, 400, "leaves the connection's root"),
        ({"history": {"path": "eu/../.."}}, 400, "leaves the connection's root"),
        ({"path": "out"}, 409, "behind a link"),
        ({"path": "alias"}, 200, "01-shop_20260301"),
        ({"path": "/etc"}, 409, "feeds/etc"),
        ({"report_suite": "${HOME}"}, 403, "only in the config file"),
        ({"naming": {"source_pattern": "${file:x}"}}, 403, "only in the config file"),
        ({"connection": {"type": "local", "root": "/"}}, 400, "expected one value"),
        ({"connection": "dorp"}, 400, "drop"),
        ({"naming": {"regex": "(.*)*!"}}, 400, "takes too long"),
    ]:
        status, text = preview(**settings)
        assert (status, words in text) == (code, True), (settings, text)
    monkeypatch.setattr(names, "MOST_FILES", 1)
    assert '"file_count":4,"read_count":1' in (text := preview(path="eu")[1])
    assert "01-eu_20260301-131500" in text


def test_only_the_role_full_sees_the_links(page, site):
    reader = {
        "Authorization": f"Bearer {site.do('token', 'create', 'analyst', '--role', 'read').strip()}"
    }
    for address, links in {
        "/": ["/new/watcher"],
        "/watchers/shop": ["/watchers/shop/edit", "/new/app?watcher=shop"],
        "/apps": ["/new/app", "/new/job", "/jobs/loading/edit"],
        "/apps/web": ["/new/job?app=web", "/jobs/loading/edit"],
    }.items():
        full = page.request.get(address).text()
        with urlopen(Request(site.served.config.http.url + address, headers=reader)) as reply:
            read = reply.read().decode()
        assert [link for link in links if f'"{link}"' in full] == links
        assert not re.search(r"/new/|/edit|/jobs/export", read)
        assert ("loading" in read) == address.startswith("/apps")
