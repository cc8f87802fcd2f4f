"""Tables written straight into a site's store, to publish without building them."""

import asyncio
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa

from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd.runs.spark.specs import app_spec
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd_jobs.lake import Lake, TableInfo
from watcherd_jobs.publish import process

FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)
AWKWARD = [
    'say "hi", twice',
    "tab\there|pipe;semi",
    "line\nbreak\r\nand\rreturn",
    "\n\\.\n",
    "\\N",
    "back\\slash\\",
    "",
    None,
    "NULL",
    " padded ",
    "=1+1",
    "naïve 日本語 🛒",
]
LABEL = "Campaign\"; drop table x; -- `'{{ 1 + 1 }}' 100% \\"
SCHEMA = pa.schema(
    {
        "event_date": pa.date32(),
        "event_hour": pa.int32(),
        "hit_time": pa.timestamp("us", "UTC"),
        "hit_id": pa.string(),
        "revenue": pa.decimal128(28, 8),
        "cust_field2": pa.string(),
    }
)


def hits(day, texts, **columns):
    """Alternately in hours 0 and 1. The first has no revenue to speak of."""
    return [
        {
            "event_date": day,
            "event_hour": n % 2,
            "hit_time": datetime(day.year, day.month, day.day, 5, n % 60, tzinfo=UTC),
            "hit_id": f"{day}-{n:03}",
            "revenue": Decimal("1234567890123456.78000001") * n,
            "cust_field2": text,
        }
        | columns
        for n, text in enumerate(texts)
    ]


class Shelf:
    def __init__(self, site):
        self.site = site
        self.lake = Lake(Place(uri=f"file://{site.folder}/lake"), Credentials())

    def commit(self, by_day, schema=SCHEMA, process="event", labels=None, app="web", **details):
        """Replaces those dates."""
        prefix = self.site.settings["apps"][app].get("prefix", "aa")
        name, files = f"{prefix}_tb_{process}", []
        for day, rows in by_day.items():
            if rows:
                table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema)
                files.append(self.lake.write(name, {"event_date": str(day)}, table))
        labels = {"cust_field2": LABEL} if labels is None else labels
        self.lake.replace(
            name,
            schema=schema,
            info=TableInfo(app, "shop", process, f"{prefix}_vw_{process}", None, labels, details),
            partition_by=["event_date"],
            partitions=[{"event_date": str(day)} for day in by_day],
            files=files,
        )

    def name_channels(self, names):
        """Replaces tb_channel, a table without dates."""
        self.site.app["marketing_channels"] = {1: "whichever"}
        rows = pa.table({"channel_id": list(names), "name": list(names.values())})
        rows = rows.cast(pa.schema({"channel_id": pa.int32(), "name": pa.string()}))
        self.lake.replace(
            "aa_tb_channel",
            schema=rows.schema,
            info=TableInfo("web", "shop", "classify"),
            partition_by=[],
            partitions=[{}],
            files=[self.lake.write("aa_tb_channel", {}, rows)] if names else [],
        )

    def target(self, entry=None, **settings):
        if entry:
            self.site.settings["connections"]["there"] = entry
            settings["connection"] = "there"
        self.site.app["publish"] = {"out": settings}

    def add_app(self, name, watcher=None, **settings):
        """Adds an app that is like `web`, on a suite of its own unless `watcher` is given."""
        if not watcher:
            self.site.settings["watchers"][name] = self.site.watcher | {"report_suite": name}
        own = {"watcher": watcher or name, "prefix": name}
        self.site.settings["apps"][name] = self.site.app | own | settings

    def publish(self, again=(), app="web"):
        """The dates that were sent, by table."""
        config = self.site.workspace.config
        publish = publish_spec(config, app, "out", again)
        lake = Lake(self.lake.place, asyncio.run(target_credentials(config, [publish])))
        spec = SimpleNamespace(app=app_spec(config, app), steps=(), publish={"out": publish})
        figures = process.run(None, lake, spec, lambda _: None, "out")
        return {name: list(table.dates) for name, table in figures.tables.items()}
