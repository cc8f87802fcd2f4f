"""Writes dbt's sources file for apps' tables, with their labels, freshness and key tests."""

import io
from collections.abc import Sequence
from datetime import timedelta
from math import ceil
from typing import Any

from ruamel.yaml import YAML

from watcherd.contract.places import path_or_uri
from watcherd.contract.publish import DdlRequest
from watcherd_jobs.lake import Table
from watcherd_jobs.publish.registering import Registered
from watcherd_jobs.publish.sql import sql_type

# The columns that tell a table's rows apart, by the process that writes it. A process with several
# tables has a key for each. `hit_id` is in none, since Adobe's ids can collide.
_KEYS: dict[str, list[tuple[str, ...]]] = {
    "event": [("event_date", "period", "raw_row")],
    "product": [("event_date", "hit_period", "hit_row", "product_position")],
    "session": [("event_date", "session_id")],
    "visitor": [("event_date", "visitor_id")],
    "connector": [("_id",)],
    "classify": [("dimension", "key", "name"), ("channel_id",)],
    "loads": [("event_date", "table_name", "table_version", "committed_at")],
}
# The column whose latest value says how fresh a table is. The others can be quiet for days.
_CLOCKS = {
    "event": "hit_time",
    "session": "end_time",
    "visitor": "last_hit_time",
    "loads": "committed_at",
}
# No name for text is known to every engine, and of a test's parts dbt renders only a column's name.
_TEXT = "{{ 'string' if target.type == 'bigquery' else 'varchar(64)' }}"


def dbt_sources(apps: Sequence[Registered]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10_000
    yaml.dump({"version": 2, "sources": [_source(app.request, app.tables) for app in apps]}, text)
    return text.getvalue().rstrip()


def _source(request: DdlRequest, tables: Sequence[Table]) -> dict[str, object]:
    source: dict[str, object] = {"name": request.app}
    source |= {"schema": request.schema_name} if request.schema_name else {}
    source["tables"] = [_table(request, table) for table in tables]
    return source


def _table(request: DdlRequest, table: Table) -> dict[str, object]:
    """Describes one table. Only dbt-duckdb reads the `meta`; other adapters go by the name."""
    path = _not_jinja(path_or_uri((request.store / table.name).uri))
    config: dict[str, object] = {"meta": {"plugin": "delta", "delta_table_path": path}}
    clock = _CLOCKS.get(table.info.process if table.info else "")
    if request.freshness and clock in table.schema.names:
        limits = {name: _hours(age) for name, age in request.freshness}
        config |= {"loaded_at_field": clock, "freshness": limits}
    return {"name": table.name, "config": config, "columns": _columns(request.app, table)}


def _columns(app: str, table: Table) -> list[dict[str, Any]]:
    labels = table.info.labels if table.info else {}
    columns: dict[str, dict[str, Any]] = {
        column.name: {"name": column.name, "data_type": sql_type(column.type).sql().lower()}
        | ({"description": _not_jinja(labels[column.name])} if column.name in labels else {})
        for column in table.schema
    }
    keys = _KEYS.get(table.info.process if table.info else "", [])
    key = next((key for key in keys if columns.keys() >= set(key)), ())
    for name in key:
        columns[name]["data_tests"] = ["not_null", "unique"] if len(key) == 1 else ["not_null"]
    return [*columns.values(), *([_joined_key(app, table, key)] if len(key) > 1 else [])]


def _joined_key(app: str, table: Table, key: Sequence[str]) -> dict[str, Any]:
    """Describes a key of several columns as one expression, which is all that `unique` takes."""
    parts = (
        name if table.schema.field(name).type == "string" else f"cast({name} as {_TEXT})"
        for name in key
    )
    return {
        "name": " || '|' || ".join(parts),
        "description": "The table's key. It is not stored.",
        "data_tests": [{"unique": {"name": f"source_unique_{app}_{table.name}_key"}}],
    }


def _hours(age: timedelta) -> dict[str, object]:
    return {"count": ceil(age / timedelta(hours=1)), "period": "hour"}


def _not_jinja(text: str) -> str:
    """Escapes braces, because dbt renders every text of a sources file as a template."""
    return text.replace("{", "{{ '{' }}")
