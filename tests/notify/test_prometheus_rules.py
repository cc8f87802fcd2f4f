"""The shipped rules, against what /metrics serves."""

import re
from datetime import UTC, datetime
from pathlib import Path

from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from tests.support.alerts import news_of
from watcherd.config.sections.alerts import EVENTS
from watcherd.notify.incidents import Fault
from watcherd.notify.notice import Notice
from watcherd.watching.polling import poll
from watcherd.web.server import build_app

ROOT = Path(__file__).parents[2]
GROUPS = YAML(typ="safe").load(ROOT / "etc/prometheus-rules.yaml")["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]


async def test_each_rule_selects_a_series_that_is_served_with_the_labels_it_names(site, channel):
    channel("webhook")
    workspace = site.workspace
    await poll(workspace.state, workspace.config, "shop")
    with news_of(site) as news:
        for event in set(EVENTS) - {"built"}:
            news.alarm(Notice(event=event, tone="bad", title=""), Fault(f"{event}/shop/a", "", "a"))
    async with TestClient(TestServer(build_app(workspace, lambda: None), host="127.0.0.1")) as http:
        served = text_string_to_metric_families(await (await http.get("/metrics")).text())
    samples = [sample for family in served for sample in family.samples]
    for rule in RULES[1:]:  # the first is on Prometheus's own `up`
        [(name, selector)] = re.findall(r"(watcherd_\w+)(\{.*?\})?", rule["expr"])
        wanted = dict(re.findall(r'(\w+)="(\w+)"', selector))
        [sample] = [s for s in samples if s.name == name and wanted.items() <= s.labels.items()]
        assert set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) <= set(sample.labels)
        if "timestamp" in name:
            assert abs(sample.value - datetime.now(UTC).timestamp()) < 3600


def test_each_rule_and_event_has_its_runbook_entry():
    runbook = (ROOT / "docs/operating.md").read_text().partition("## Runbook")[2]
    headings = re.findall(r"^### (\w+)$", runbook, re.MULTILINE)
    anchors = {f"docs/operating.md#{heading.lower()}" for heading in headings}
    assert {rule["annotations"]["runbook"] for rule in RULES} == anchors
    assert set(EVENTS) - {"built"} <= set(headings)
