import json
from pathlib import Path

import pytest

from watcherd.config.file.loading import parse_config
from watcherd.errors import ConfigError
from watcherd.runs.deployments import with_definition

CONFIG = """\
connections: {drop: {type: local}, adobe: {type: adobe_api, client_id: i, client_secret: s}}
stores: {lake: {location: lake}}
watchers: {shop: {connection: drop, report_suite: shop, timezone: UTC}}
templates:
  base:
    store: lake
    watcher: shop
    tags: retail
    privacy: {drop: ip, hash: [evar9, evar10], key: "${KEY}"}
    event:
      mapping:
        - {name: cust_field1, label: Campaign, function: upper(post_evar1)}
        - {name: cust_field2, label: Coupon}
      joins: [{dataset: us.csv, alias: crm, left: post_evar3, right: id}]
      filters: [a = 1, {name: staff, left: b, right: 2}]
    segments: {Buyers: {visits: {left: orders, operator: ">", right: 0}}}
    marketing_channels: {4: Email}
  europe: {extends: base, week_start: monday, event: {mapping: [{name: cust_field2, label: Bon}]}}
  audited: {extends: base, audit: {connection: adobe, thresholds: {orders: 1%}}}
apps:
  us: {extends: base}
  de:
    extends: [europe, audited]
    without: [event.filters.a = 1]
    prefix: de
    tags: [eu]
    privacy: {drop: [evar10]}
    product: false
    event:
      mapping: [{name: own, function: "1"}, {name: CUST_FIELD1, label: Kampagne}]
      joins: [{alias: crm, dataset: de.csv}]
      filters: [{name: staff, sql: c = 3}, d = 4]
    segments: {buyers: {hits: {left: units, operator: ">", right: 0}}}
    marketing_channels: {"4": Post, 5: Suche}
    audit: {thresholds: {revenue: 2%}}
"""


def load(text=CONFIG):
    return parse_config(text, Path("w.yaml"))


def test_an_app_is_its_templates_with_its_own_settings_on_top():
    config = load()
    app = config.apps["de"]
    assert [(one.name, one.label, one.function) for one in app.event.mapping] == [
        ("cust_field1", "Kampagne", "upper(post_evar1)"),
        ("cust_field2", "Bon", None),  # `audited` does not bring base's label back
        ("own", None, "1"),
    ]
    assert [(one.dataset, one.left) for one in app.event.joins] == [("de.csv", "post_evar3")]
    assert [one.condition for one in app.event.filters] == ["c = 3", "d = 4"]
    assert (app.privacy.drop, app.privacy.hash) == (("ip", "evar10"), ("evar9",))
    assert (app.tags, app.week_start, app.product.enabled) == (("retail", "eu"), "monday", False)
    assert [(name, rule.container[0]) for name, rule in app.segments.items()] == [
        ("buyers", "hits")
    ]
    assert app.marketing_channels == {4: "Post", 5: "Suche"}
    assert set(app.audit.thresholds) == {"orders", "revenue"}
    assert [one.label for one in config.apps["us"].event.mapping] == ["Campaign", "Coupon"]


def test_a_version_holds_the_resolved_app_and_outlives_its_template():
    deployed = load().apps["us"].definition
    assert "extends" not in json.loads(deployed)
    edited = load(CONFIG.replace("label: Coupon", "label: Voucher"))
    assert edited.apps["us"].definition != deployed
    assert with_definition(edited, "us", deployed).apps["us"].event.mapping[1].label == "Coupon"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("right: id", "rihgt: id", "14: templates.base.event.joins.0.rihgt: unknown key"),
        ("store: lake\n", "store: pond\n", "6: templates.base.store: There is no store 'pond'."),
        ("Kampagne", "''", "30: apps.de.event.mapping.1.label: a label cannot be empty"),
        ("{name: own,", "{name: cust_field1,", "30: apps.de.event.mapping: entries 1 and 3 both"),
        (
            "apps:",
            "  spare: {privacy: {key: abc}}\napps:",
            "20: templates.spare.privacy.key: write",
        ),
        ("week_start", "weekstart", "18: templates.europe.weekstart: unknown key"),
        ("us: {extends: base", "us: {extends: bsae", "21: apps.us.extends: There is no template"),
        ("tags: retail", "extends: europe", "8: templates.base.extends: a cycle: base -> europe"),
        ("event.filters.a = 1", "event.joins.cmr", "24: apps.de.without.0: event.joins.cmr: no"),
        ("event.filters.a = 1", "Privacy.drop.ip", "24: apps.de.without.0: Privacy.drop.ip: priv"),
        ("{drop: [evar10]}", "{hash: ip}", "27: apps.de.privacy.hash: a template drops ip, and"),
    ],
)
def test_a_fault_is_told_once_at_the_line_where_it_is_written(old, new, expected):
    with pytest.raises(ConfigError) as raised:
        load(CONFIG.replace(old, new))
    [line] = str(raised.value).splitlines()
    assert line.startswith(f"w.yaml:{expected}")


def test_an_app_cannot_take_back_a_templates_privacy():
    for emptied in ("{drop: [], hash: [], key: null}", ""):
        privacy = load(CONFIG.replace("{drop: [evar10]}", emptied)).apps["de"].privacy
        assert (privacy.drop, privacy.hash) == (("ip",), ("evar9", "evar10"))
    # The visit's first URL is a copy of page_url, and is dropped with it unless it is hashed.
    text = CONFIG.replace("drop: ip", "drop: page_url")
    with pytest.raises(ConfigError, match="a template drops"):
        load(text.replace("{drop: [evar10]}", "{hash: visit_start_page_url}"))


def test_a_drop_replaces_the_inherited_hashes_of_a_columns_twin_and_copies():
    text = CONFIG.replace("hash: [", "hash: [visit_referrer, ")
    privacy = load(text.replace("[evar10]}", "[post_evar10, referrer]}")).apps["de"].privacy
    assert {"evar10", "post_evar10", "visit_referrer"} < set(privacy.dropped_columns)
    assert privacy.hashed_columns == ("evar9", "post_evar9")


@pytest.mark.parametrize("order", ["consenting, unfiltered", "unfiltered, consenting"])
def test_a_template_leaves_out_only_what_it_inherits_itself(order):
    templates = (
        "  consenting: {tags: [retail, EU], event: {filters: consent = 1}}\n"
        "  unfiltered: {extends: base, without: [event.filters, tags.retail]}\n"
    )
    app = f"apps:\n  uk: {{extends: [{order}, europe], prefix: uk, tags: eu}}"
    app = load(CONFIG.replace("apps:", templates + app)).apps["uk"]
    assert [one.condition for one in app.event.filters] == ["consent = 1"]
    assert app.tags == ("retail", "EU", "eu")  # `--tag` tells letter case apart


def test_a_filter_with_no_name_goes_by_its_sql_in_any_form():
    config = load(CONFIG.replace("[a = 1, ", "[{left: a, right: 1}, {right: 4, left: d}, "))
    assert [one.reason for one in config.apps["de"].event.filters] == ["d = 4", "staff"]
