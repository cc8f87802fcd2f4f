"""Compares the tables that a contender wrote with the generator's true totals."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
from deltalake import DeltaTable

from benchmarks.feed import Metrics

SALES = {"orders": "sum(orders)", "units": "sum(units)", "revenue": "sum(revenue)"}
_IN_VISITS = {f"{metric} in visits": sql for metric, sql in SALES.items()}
_PAGES = {"page_views": "sum(page_views)"}
_VISITS = {"visits": "count(DISTINCT session_id)"}
_VISITORS = {"visitors": "count(DISTINCT visitor_id)"}
# By table: each metric that it must give, and how.
METRICS = {
    "raw": {"rows": "count(*)"},
    "event": {"hits": "count(*)", **_PAGES, **_VISITS, **_VISITORS, **SALES},
    "product": {"units": SALES["units"], "revenue": SALES["revenue"]},
    "session": {**_PAGES, **_VISITS, **_VISITORS, **_IN_VISITS},
    "visitor": {**_PAGES, **_VISITORS, **_IN_VISITS},
    "xdm": {"hits": "count(*)", "orders": "sum(commerce.purchases.value)"},
}


def table_faults(
    folder: Path, tables: Iterable[str], truth: Metrics, where: str = "true"
) -> Iterator[str]:
    """Yields each total that differs from the truth. `where` may name partition columns."""
    for table in tables:
        files = DeltaTable(folder / "lake" / f"aa_tb_{table}").file_uris()
        yield from differences(table, files, METRICS[table], truth, where)


def differences(
    table: str, files: list[str], metrics: dict[str, str], truth: Metrics, where: str = "true"
) -> Iterator[str]:
    rows = duckdb.read_parquet(files, union_by_name=True, hive_partitioning=True).filter(where)
    [values] = rows.aggregate(", ".join(metrics.values())).fetchall()
    for metric, value in zip(metrics, values, strict=True):
        if value != truth[metric]:
            yield f"{table} has {metric} {value}, not {truth[metric]}"
