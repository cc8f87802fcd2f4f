"""A connector on literal hits, and its tables as nested values."""

import re
from pathlib import Path

from deltalake import DeltaTable

from tests.support.enriching import Feed
from watcherd.config.sections.connector import ConnectorConfig
from watcherd_jobs.connector.lookup import events_in

DOCS = (Path(__file__).parents[2] / "docs" / "connector.md").read_text(encoding="utf-8")


def blocks_under(heading: str) -> list[str]:
    section = DOCS.split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


def at(event, path):
    for name in path.split("."):
        event = (event or {}).get(name)
    return event


class Connected(Feed):
    def __init__(self, spark, folder, **settings):
        super().__init__(spark, folder, ("event", "connector"))
        self.connect(**settings)

    def connect(self, **settings):
        connector = ConnectorConfig.model_validate(settings).to_spec()
        self.app.app = self.app.app.model_copy(update={"connector": connector})

    def delta(self, name="xdm"):
        return DeltaTable(self.app.store / f"aa_tb_{name}")

    def events(self, name="xdm"):
        """As deltalake reads them, by page name."""
        events = events_in(self.delta(name).to_pyarrow_table(engine="datafusion"))
        return sorted(events, key=lambda event: at(event, "web.webPageDetails.name") or "")

    def values(self, path, name="xdm"):
        return [at(event, path) for event in self.events(name)]
