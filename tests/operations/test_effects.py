"""What a deploy says of each table, for each setting that a version holds."""

import pytest

from watcherd.config.model import Config
from watcherd.config.sections.apps import AppConfig
from watcherd.contract.impact import Impact
from watcherd.operations.apps.effects import effects

OTHERS = {
    "connections": {
        "drop": {"type": "local", "root": "feeds"},
        "adobe": {
            **{"type": "adobe_api", "client_id": "a", "client_secret": "b", "company_id": "c"},
            **{"api_url": "http://127.0.0.1:9", "token_url": "http://127.0.0.1:9"},
        },
    },
    "stores": {"lake": {"location": "lake"}, "pond": {"location": "pond"}},
    "watchers": {
        name: {"connection": "drop", "frequency": "daily", "timezone": "UTC", "report_suite": name}
        for name in ("shop", "blog")
    },
}
JOIN = {"dataset": "crm.csv", "alias": "crm", "left": "cust_field1", "right": "id"}
BEFORE = {
    **{"watcher": "shop", "store": "lake", "connector": {}, "audit": {"connection": "adobe"}},
    "session": {"mapping": [{"name": "tier", "function": "1", "label": "Tier"}], "joins": [JOIN]},
    "visitor": {"filters": [{"name": "big", "left": "revenue", "operator": ">", "right": 1}]},
}
GONE = "is no longer built, and keeps its rows"
MOVED = "which is no longer built and keeps its rows"
# By setting: its new value, a table, and all that is said of that table.
EDITS = [
    ("watcher", "blog", "aa_tb_raw", "loads the deliveries of blog"),
    ("watcher", "blog", "aa_tb_visitor", "follows the changes in aa_tb_event"),
    ("store", "pond", "aa_tb_event", f"replaces aa_tb_event in store lake, {MOVED}"),
    ("prefix", "bb", "bb_tb_raw", f"replaces aa_tb_raw, {MOVED}"),
    ("week_start", "monday", "aa_tb_event", "starts its weeks on Monday"),
    ("keep_versions", "1d", "aa_tb_raw", "keeps replaced files for a shorter time"),
    ("privacy", {"drop": ["ip"]}, "aa_tb_raw", "drops ip"),
    ("retention", {"raw": "90d"}, "aa_tb_raw", "keeps 90 days, and deletes older dates"),
    ("product", False, "aa_tb_product", GONE),
    (
        "product",
        {"output": {"table": "tb_lines"}},
        "aa_tb_lines",
        f"replaces aa_tb_product, {MOVED}",
    ),
    ("product", {"output": {"compression": "gzip"}}, "aa_tb_product", "changes its compression"),
    (
        "event",
        {"default_filters_off": "excluded_hits"},
        "aa_tb_event",
        'removes the filter "excluded_hits"',
    ),
    (
        "event",
        {"mapping": [{"name": "cust_field2", "label": "Tier"}]},
        "aa_tb_event",
        'labels cust_field2 as "Tier"',
    ),
    ("event", {"mapping": [{"name": "cust_field2", "label": "Tier"}]}, "aa_tb_session", ""),
    (
        "event",
        {"mapping": [{"name": "revenue", "function": "0"}]},
        "aa_tb_xdm",
        "follows the changes in aa_tb_event",
    ),
    (
        *("session", {"mapping": [{"name": "tier", "function": "2"}]}, "aa_tb_session"),
        "removes the join crm; changes the function of tier; removes the label of tier",
    ),
    (
        *(
            "visitor",
            {"filters": [{"name": "big", "left": "revenue", "operator": ">", "right": 2}]},
        ),
        *("aa_tb_visitor", 'changes the filter "big"'),
    ),
    ("connector", {"evars": "as_sent"}, "aa_tb_xdm", "changes its evars"),
    ("audit", None, "aa_tb_audit_detail", GONE),
    (
        "audit",
        {"connection": "adobe", "extra_metrics": ["units"]},
        "aa_tb_audit",
        "changes the audit's extra_metrics",
    ),
    ("publish", {"out": {"connection": "drop"}}, "aa_tb_event", "is published to out"),
    ("publish", {"out": {"connection": "drop"}}, "aa_tb_raw", ""),
]


def said(before, after, folder):
    old, new = (
        Config.model_validate({**OTHERS, "apps": {"web": app}}, context={"folder": folder})
        for app in (before, after)
    )
    return {one.table: "; ".join(one.changes) for one in effects(old, new, "web", Impact())}


@pytest.mark.parametrize(("setting", "value", "table", "words"), EDITS)
def test_a_changed_setting_is_told_of_its_table(tmp_path, setting, value, table, words):
    assert said(BEFORE, BEFORE | {setting: value}, tmp_path).get(table, "") == words


def test_no_setting_of_a_version_goes_untold(tmp_path):
    published = BEFORE | {"publish": {"out": {"connection": "drop"}}}
    hourly = said(published, published | {"partition_scheme": "hourly"}, tmp_path)
    assert hourly["aa_tb_event"] == "is published differently to out"
    tried = {"partition_scheme", *(setting for setting, *_ in EDITS)}
    assert tried == AppConfig.model_fields.keys() - AppConfig.UNVERSIONED
