"""Works out the columns and lookups that each process offers to the user's expressions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from watcherd.contract.spec import AppSpec
from watcherd_jobs.building.sources import RAW_ROW, readable_columns
from watcherd_jobs.expressions import Scope
from watcherd_jobs.hits.columns.catalog import COLUMNS
from watcherd_jobs.hits.columns.declaring import schema_of
from watcherd_jobs.hits.stored import Stored, read_lookup
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD

if TYPE_CHECKING:
    from watcherd_jobs.expressions import ExpressionPlan

# They say where a row is kept, or what it stands for.
_KEYS = {
    "event": frozenset({EVENT_DATE, PERIOD, RAW_ROW}),
    "product": frozenset({EVENT_DATE}),
    "session": frozenset({EVENT_DATE, "session_id"}),
    "visitor": frozenset({EVENT_DATE, "visitor_id"}),
}
# Adobe's lookups, each with its number of fields after the id. One that the feed lacks gives null.
_LOOKUPS = {"referrer_type": 2, "mobile_attributes": 49} | dict.fromkeys(
    (
        *("browser", "browser_type", "carrier", "color_depth", "connection_type", "country"),
        *("event", "javascript_version", "languages", "operating_system_type"),
        *("operating_systems", "plugins", "resolution", "search_engines"),
    ),
    1,
)
# Columns that take the type of their mapping, by how their names start. All but the first became
# defaults after users could have mapped such a name, and stored it with a type of their own.
_ANY_TYPE = (
    *("cust_field", "first_touch_channel_", "marketing_channel_detail"),
    *("hit_events", "hit_period", "hit_row"),
)
_MOST_FIELDS = 99  # of a lookup that is known only by name


@dataclass(frozen=True)
class Unloaded:
    """Holds the columns and lookups of the first deliveries, before tb_raw has any."""

    columns: Sequence[str]
    lookups: Collection[str]


def scope_of(
    lake: Lake,
    app: AppSpec,
    process: str,
    unloaded: Unloaded | None = None,
    event_columns: pa.Schema | None = None,
) -> Scope:
    """Returns what a process's expressions may name.

    `unloaded` and `event_columns` stand in for what tb_raw and tb_event have now.
    """
    stored, columns = Stored(lake, app.prefix), schema_of(COLUMNS.get(process, ()))
    lookups = dict.fromkeys(unloaded.lookups, _MOST_FIELDS) if unloaded else _other_lookups(stored)
    feed = unloaded.columns if unloaded else stored.feed_columns
    return Scope(
        process=process,
        columns=columns,
        feed=[*feed, *sorted(readable_columns(app, feed).difference(feed))],
        hit_columns=pa.schema([]) if process == "event" else _hit_columns(lake, app, event_columns),
        lookups=lookups | _LOOKUPS,
        week_start=app.week_start,
        keys=_KEYS.get(process, frozenset()),
        typed=frozenset(name for name in columns.names if not name.startswith(_ANY_TYPE)),
    )


def plan_of(lake: Lake, app: AppSpec, process: str) -> "ExpressionPlan | None":
    """Compiles a process's expressions.

    Returns None if the process needs no Spark SQL, or no delivery has named the feed's columns.
    """
    if not app.enrich[process].has_expressions:
        return None
    from watcherd_jobs.expressions import ExpressionPlan

    scope = scope_of(lake, app, process)
    return ExpressionPlan(app.enrich[process], scope, lake) if scope.feed else None


def _hit_columns(lake: Lake, app: AppSpec, event_columns: pa.Schema | None) -> pa.Schema:
    if event_columns is None:
        table = lake.table(app.enrich["event"].table) if "event" in app.enrich else None
        event_columns = table.schema if table else pa.schema([])
    return pa.schema({c.name: c.type for c in (*COLUMNS["event"], *event_columns)})


def _other_lookups(stored: Stored) -> dict[str, int]:
    """Returns the lookups that the newest delivery has beside Adobe's standard ones."""
    record = next(filter(None, map(stored.record, stored.periods()[-1:])), None)
    if record is None:
        return {}
    names = record.lookups.keys() - _LOOKUPS.keys()
    tables = {name: read_lookup(stored.lake, stored.prefix, record, name) for name in names}
    return {name: table.num_columns - 1 for name, table in tables.items() if table is not None}
