"""The configs that watcherd is timed with. All else is default."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.feed import FILTERED_COUNTRY, SUITE, TIMEZONE
from benchmarks.measuring import PROGRAMS, Command

Settings = Mapping[str, Any]

EVENT_ONLY = {process: {"enabled": False} for process in ("product", "session", "visitor")}
LOAD_ONLY = {"event": {"enabled": False}, **EVENT_ONLY}
WITH_CONNECTOR: Settings = {"connector": {}, **EVENT_ONLY}
WITH_COLUMN = {
    "event": {"mapping": [{"name": "is_kept", "function": f"geo_country <> '{FILTERED_COUNTRY}'"}]}
}
HOURLY = {"frequency": "hourly"}
EACH_HOUR = {**HOURLY, "complete_day": False}
_EXPRESSIONS = {
    "cust_field2": "lower(trim(post_evar2))",
    "segment": "crm.segment",
    "site_section": "upper(split(post_pagename, ':')[0])",
    "page_host": "parse_url(post_page_url, 'HOST')",
    "product_code": "try_cast(regexp_extract(post_page_url, '/p/([0-9]+)', 1) AS int)",
    "customer_hash": "sha2(post_evar1, 256)",
    "market": "CASE WHEN geo_country IN ('usa', 'can') THEN 'americas' ELSE 'other' END",
    "search_length": "length(post_evar3)",
    "weekday_name": "date_format(date_time, 'EEEE')",
    "page_in_market": "concat_ws('/', geo_country, post_pagename)",
}


def with_expressions(crm: Path) -> Settings:
    event = {
        "joins": [{"dataset": str(crm), "alias": "crm", "left": "post_evar1", "right": "id"}],
        "mapping": [{"name": name, "function": sql} for name, sql in _EXPRESSIONS.items()],
        "filters": [f"geo_country <> '{FILTERED_COUNTRY}'"],
    }
    return {"event": event, **EVENT_ONLY}


def once(
    folder: Path,
    deliveries: Path,
    app: Settings | None = None,
    *,
    watcher: Settings | None = None,
    runtime: Settings | None = None,
) -> Command:
    """Writes a config into the folder, which also gets the state and the store."""
    feed = {"report_suite": SUITE, "frequency": "daily", "timezone": TIMEZONE, **(watcher or {})}
    config = {
        "state_dir": "state",
        "connections": {"drop": {"type": "local", "root": str(deliveries.parent)}},
        "stores": {"lake": {"location": "lake"}},
        "runtimes": {"default": runtime or {}},
        "watchers": {"shop": {"connection": "drop", "path": deliveries.name, **feed}},
        "apps": {"web": {"watcher": "shop", "store": "lake", "prefix": "aa", **(app or {})}},
    }
    (folder / "watcherd.yaml").write_text(json.dumps(config, indent=2))
    return [PROGRAMS / "watcherd", "--config", folder / "watcherd.yaml", "--once"]


def edit_app(folder: Path, settings: Settings) -> None:
    config = json.loads((folder / "watcherd.yaml").read_text())
    config["apps"]["web"] |= settings
    (folder / "watcherd.yaml").write_text(json.dumps(config, indent=2))


def watcherctl(folder: Path, *arguments: str) -> Command:
    return [PROGRAMS / "watcherctl", "--config", folder / "watcherd.yaml", *arguments]
