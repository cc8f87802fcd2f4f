"""`check` and `init`, against the feed's settings in Adobe."""

import asyncio
from copy import deepcopy
from datetime import date

import pytest

from watcherd.config.file.loading import load_config
from watcherd.demo.adobe import CLIENT_ID, CLIENT_SECRET
from watcherd.demo.shop import Shop
from watcherd.operations.check.adobe_feed import check_feed

SHOP = Shop(date(2026, 3, 2), timezone="US/Eastern", frequency="daily", hits_per_day=10)


@pytest.fixture
def adobe(link_adobe):
    return link_adobe(SHOP)


def add_feed(adobe, number, rsid="shop", state="active", interval="daily"):
    feed = deepcopy(adobe.feeds.feed) | {"rsid": rsid, "schedule": {"interval": interval}}
    feed["metadata"] |= {"feedId": number, "feedState": state}
    adobe.feeds.feeds.append(feed)


def checked(site):
    verdict = asyncio.run(check_feed(site.workspace.config, "shop"))
    return verdict.status, " ".join(verdict.details)


@pytest.mark.parametrize(
    ("section", "theirs", "ours", "status", "words"),
    [
        ("metadata", {}, {"timezone": "America/New_York"}, "ok", ""),
        ("schedule", {"interval": "hourly"}, {}, "failed", "is hourly, but the watcher's is daily"),
        ("metadata", {"timeZone": "America/Bogota"}, {}, "failed", "is in America/Bogota"),
        ("metadata", {"timeZone": None}, {}, "warning", "does not give them: time zone"),
        ("metadata", {"feedState": "hold"}, {}, "warning", "'hold'"),
        ("packaging", {"noDataManifest": False}, {}, "warning", "Send manifest even when no data"),
        ("packaging", {"noDataManifest": False}, {"empty_periods": "silent"}, "ok", ""),
        ("packaging", {}, {"empty_periods": "silent"}, "warning", "remove `empty_periods"),
        ("packaging", {"manifest": "no-file"}, {"marker": "required"}, "failed", "no manifest"),
        ("lateHits", {"enabled": False}, {}, "warning", "leaves out late hits"),
        ("schedule", {"delay": 360}, {"late_after": "6h"}, "warning", "every period will be late"),
    ],
)
def test_check_compares_each_setting(site, adobe, section, theirs, ours, status, words):
    adobe.feeds.feed[section] |= theirs
    site.watcher |= ours
    found, details = checked(site)
    assert (found, words in details) == (status, True), details


def test_check_names_the_columns_that_the_feed_lacks_before_any_delivery(site, adobe):
    adobe.feeds.columns.remove("exclude_hit")
    status, details = checked(site)
    assert (status, "Add exclude_hit to the feed" in details) == ("warning", True)


def test_of_several_feeds_the_watcher_must_name_its_own(site, adobe):
    site.settings["apps"] = {}
    add_feed(adobe, 1, state="canceled")
    add_feed(adobe, 2, interval="hourly")
    assert "ok      feed shop: Feed 4711" in site.do("check")
    add_feed(adobe, 3, state="hold")
    assert "adobe.feed to one of: 4711 (Made-up shop to the lake), 3 (" in site.ctl("check").out
    site.watcher["adobe"]["feed"] = 4711
    assert checked(site)[0] == "ok"


@pytest.mark.parametrize(
    ("watcher", "words"),
    [
        ({"adobe": {"connection": "drop"}}, "no adobe_api connection 'drop'"),
        ({"adobe": {"connection": "adobe", "resend": "always"}}, "'ask' or 'auto'"),
        ({"report_suite": None, "naming": {"source_pattern": "*.tsv"}}, "Set report_suite"),
    ],
)
def test_a_wrong_adobe_section_is_refused(site, adobe, watcher, words):
    site.watcher |= watcher
    reply = site.ctl("list")
    assert (reply.code, words in reply.err) == (2, True), reply


def test_init_lists_suites_and_feeds_and_marks_those_in_use(site, adobe):
    adobe.suites.largest_page = 2
    adobe.suites.settings |= {"vrs_1": {"parentRsid": "shop"}, "blog": {}, "app": {"name": "App"}}
    add_feed(adobe, 2, interval="hourly")
    add_feed(adobe, 3, rsid="blog")
    _, *rows = (line.split() for line in site.do("init").split("\n\n")[0].splitlines())
    assert [(row[0], row[-1]) for row in rows] == [
        *(("app", "none"), ("blog", "active"), ("shop", "shop"), ("shop", "active"))
    ]


def test_init_links_the_chosen_feed_and_takes_its_zone(site, adobe, monkeypatch):
    SHOP.write(site.feed)
    Shop(SHOP.first_day, frequency="daily", hits_per_day=10, suite="blog").write(site.feed)
    add_feed(adobe, 2)
    output = site.folder / "new.yaml"
    init = ("init", site.feed, "--output", output)
    assert "Choose with --feed ID" in site.ctl(*init, "--adobe").err
    assert "--feed 9 is not" in site.ctl(*init, "--feed", "9").err
    assert not output.exists()
    site.do(*init, "--feed", "2")
    [watcher] = load_config(output).watchers.values()
    assert (watcher.adobe.feed, watcher.adobe.resend, watcher.timezone) == (2, "ask", "US/Eastern")
    assert CLIENT_SECRET not in output.read_text()
    assert watcher.currency == "USD"
    again = (*init, "--feed", "2", "--force", "--currency")
    assert "Adobe keeps shop in USD, not EUR" in site.ctl(*again, "eur").err
    assert "no suite 'shpo'" in site.ctl(*again, "shpo=USD").err
    assert "'$' is not a currency" in site.ctl(*again, "$").err


def test_check_compares_the_currency(site, adobe):
    site.settings["apps"] = {}
    site.watcher["currency"] = "usd"
    assert "ok      currency shop: Adobe keeps report suite shop in USD" in site.do("check")
    adobe.suites.settings["shop"]["currency"] = "EUR"
    reply = site.ctl("check")
    assert reply.code == 1 and "Set `currency: EUR`" in " ".join(reply.out.split())


def test_a_first_init_takes_the_credential_from_the_environment(site, adobe, monkeypatch):
    monkeypatch.setattr(site, "save", lambda: None)
    SHOP.write(site.feed)
    urls = (f"--adobe-set={key}={adobe.connection[key]}" for key in ("api_url", "token_url"))
    init = ("init", site.feed, *urls)
    monkeypatch.delenv("ADOBE_CLIENT_ID", raising=False)
    assert "ADOBE_CLIENT_ID" in site.ctl(*init).err
    monkeypatch.setenv("ADOBE_CLIENT_ID", CLIENT_ID)
    monkeypatch.setenv("ADOBE_CLIENT_SECRET", CLIENT_SECRET)
    assert "In Adobe it is feed 4711" in site.do(*init)
    assert asyncio.run(check_feed(load_config(site.config_file), "shop")).status == "ok"
