"""The digests by which a store remembers what it has sent to a target.

Stores hold them, so computing one in another way would publish everything again. The order of
the fields is therefore fixed here, and does not follow their classes.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from watcherd.contract.access import TargetAccess
from watcherd.contract.places import applied_path
from watcherd.contract.publish import Target
from watcherd_jobs.hits.stored import LAST_SCRUB, Stored, own_path
from watcherd_jobs.lake import DataFile, Lake, TableInfo
from watcherd_jobs.publish.tables import Rows

TARGET_FIELDS = (
    *("type", "uri", "place", "connection", "schema_name", "staging", "files", "layout"),
    *("format", "compression", "delimiter", "partition_scheme"),
)
_INFO_FIELDS = ("app", "report_suite", "process", "view", "display_name", "labels", "details")


def target_digest(target: Target, access: TargetAccess | None) -> str:
    """Returns a digest of where and how the target keeps its tables."""
    address = {name: getattr(access, name) for name in access.address_fields} if access else None
    return _digest(repr([_in_order(target.model_dump()), address]))


def shape_digest(rows: Rows, info: TableInfo | None) -> str:
    """Returns a digest of the table's columns, labels and view."""
    values = ", ".join(f"{name}={getattr(info, name)!r}" for name in _INFO_FIELDS) if info else ""
    return _digest(f"[{rows.types!r}, {f'TableInfo({values})' if info else None}]")


def files_digest(files: Sequence[DataFile]) -> str:
    return _digest(repr([file.path for file in files]))


def privacy_digest(lake: Lake, prefix: str) -> str:
    """Returns a digest of the erasures and scrubs applied to the app's tables, or "" if none.

    It also changes when the oldest delivery is loaded again under other privacy settings.
    """
    erasures = json.loads(lake.read_bytes(applied_path(prefix)) or b"[]")
    stored = Stored(lake, prefix)
    columns: list[object] = [(), ()]
    if (periods := stored.periods()) and (oldest := stored.record(min(periods))):
        done = oldest.reading
        on_products = (done.dropped_on_products, done.hashed_on_products)
        columns = [done.dropped_columns, done.hashed_columns, *filter(any, [on_products])]
    scrub = lake.read_bytes(own_path(prefix, LAST_SCRUB))
    parts = [erasures, *columns, *filter(None, [scrub])]
    return _digest(repr(parts)) if any(parts) else ""


def _in_order(value: Any) -> Any:
    """Orders a target's fields as `TARGET_FIELDS` does. Those of a new kind follow, by name."""
    if not isinstance(value, dict):
        return value
    names = [*TARGET_FIELDS, *sorted(value.keys() - TARGET_FIELDS)]
    return {name: _in_order(value[name]) for name in names if name in value}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
