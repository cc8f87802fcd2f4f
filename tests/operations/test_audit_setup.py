"""The config, `check` and `mapping autofill`."""

import json
from datetime import date

import pytest

from watcherd.config.file.loading import load_config
from watcherd.demo.shop import Shop

SHOP = Shop(date(2025, 6, 2), timezone="US/Eastern", hits_per_day=10)
OWN_ENTRIES = """\
    marketing_channels: {3: Letters}  # as we call it
    merchandising_evars: [3, 200]
    event:
      mapping:
        - {name: cust_field1, label: Member}  # as marketing says it
        - {name: cust_field2, function: lower(post_evar2)}
        - {name: cust_field3, function: post_evar9}
"""


@pytest.fixture
def adobe(site, serve_adobe):
    adobe = serve_adobe(SHOP)
    site.settings["connections"]["adobe"] = adobe.connection
    site.app["audit"] = {"connection": "adobe"}
    return adobe


@pytest.mark.parametrize(
    ("audit", "text"),
    [
        ({"connection": "drop"}, "no adobe_api connection 'drop'"),
        ({"thresholds": {"revenu": "1%"}}, "Did you mean 'revenue'?"),
        ({"thresholds": {"revenue": "-1"}}, "not a threshold"),
        ({"source": {"app": "web"}}, "only audits"),
        ({"source": {"path": "hits"}}, "timezone"),
        ({"table": "tb_event"}, "already writes"),
    ],
)
def test_a_wrong_audit_is_refused(site, adobe, audit, text):
    site.app["audit"] |= audit
    reply = site.ctl("list")
    assert (reply.code, text in reply.err) == (2, True), reply


def test_check_compares_the_clocks_and_not_their_names(site, adobe):
    assert "shop in US/Eastern and USD" in site.do("check")
    site.watcher["timezone"] = "America/Chicago"
    reply = site.ctl("check")
    assert reply.code == 1
    assert "Set it to US/Eastern" in reply.out


def test_autofill_labels_each_variables_own_column_and_keeps_the_users(site, adobe, monkeypatch):
    monkeypatch.setattr(site, "save", lambda: None)
    site.config_file.write_text(
        f"connections: {site.settings['connections']}\nstores: {site.settings['stores']}\n"
        f"watchers: {json.dumps(site.settings['watchers'])}\n"
        f"apps:\n  web:\n    watcher: shop\n    store: lake\n{OWN_ENTRIES}"
    )
    before = site.config_file.read_text()
    shown = site.ctl("mapping", "autofill", "web")
    assert (shown.code, "Colour" in shown.out, "post_evar7" in shown.out) == (2, True, True)
    assert site.config_file.read_text() == before

    site.do("mapping", "autofill", "web", "--week-start", "Monday", "--yes")
    app = load_config(site.config_file).apps["web"]
    assert {one.name: (one.label, one.function) for one in app.event.mapping} == {
        "cust_field1": ("Member", None),
        "cust_field2": ("Campaign Code", "lower(post_evar2)"),
        "cust_field3": (None, "post_evar9"),
        "cust_field7": ("Colour", None),
        "cust_field251": ("Path", None),
        "cust_field252": ("Search Term", None),
        "cust_metric1": ("Sign-ups", None),
        "cust_metric3": ("Shipping", None),
        "cust_metric5": ("Discount", None),
        "cust_metric450": ("Reviews", None),
        "list_var1": ("Interests", None),
    }
    assert app.week_start == "monday"
    assert app.marketing_channels == adobe.suites.channels | {3: "Letters"}
    assert [app.metric_types[f"event{n}"] for n in (1, 3)] == ["counter", "currency"]
    assert app.merchandising_evars == (7, 200)  # Adobe lists eVar3 as plain, and eVar200 not at all
    holds = {one["name"]: one["default"] for one in site.json("mapping", "show", "web")}
    assert (holds["cust_field7"], holds["cust_field251"]) == ("post_evar7", "post_prop1")
    assert holds["cust_metric450"].startswith(holds["cust_metric5"].replace("event5", "event450"))
    assert 'cust_metric450,Reviews,,"event450: ' in site.do("mapping", "export", "web")
    assert "# as marketing says it" in site.config_file.read_text()
    assert "# as we call it" in site.config_file.read_text()
    adobe.suites.channels = None
    again = site.do("mapping", "autofill", "web")
    assert ("Nothing changes" in again, "names were not fetched" in again) == (True, True)

    site.config_file.write_text(f"{before}    extends: retail\ntemplates:\n  retail:\n")
    said = site.do("mapping", "autofill", "web", "--template", "retail", "--yes")
    config = load_config(site.config_file)
    assert {"name": "cust_field7", "label": "Colour"} in config.templates["retail"]["event"][
        "mapping"
    ]
    assert "web keeps its own setting of cust_field1" in said
    assert (list(config.templates["retail"]), config.apps["web"].merchandising_evars) == (
        ["event"],
        (7, 200),
    )
