"""Compares the tables that a contender wrote with the true totals, and counts their files."""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable

from benchmarks.feed import Metrics
from benchmarks.measuring import MB, FailedError

FILE_BYTES = 128 * MB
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


def check_tables(folder: Path, tables: Iterable[str], truth: Metrics, where: str = "true") -> None:
    """Raises if a total of watcherd's tables is not true. `where` may name partition columns."""
    for table in tables:
        files = DeltaTable(folder / "lake" / f"aa_tb_{table}").file_uris()
        check_files(table, files, METRICS[table], truth, where)


def check_files(
    table: str, files: list[str], metrics: dict[str, str], truth: Metrics, where: str = "true"
) -> None:
    rows = duckdb.read_parquet(files, union_by_name=True, hive_partitioning=True).filter(where)
    [values] = rows.aggregate(", ".join(metrics.values())).fetchall()
    for metric, value in zip(metrics, values, strict=True):
        if value != truth[metric]:
            raise FailedError(f"{table} has {metric} {value}, not {truth[metric]}.")


def files_per_allowance(folder: Path) -> float:
    """Divides a day's files by one for each 128 MB or part of it, where that is highest.

    It looks at every day of every table but tb_raw, as the Delta log has them.
    """
    sizes = defaultdict(list)
    for table in (folder / "lake").glob("aa_tb_*"):
        if table.name != "aa_tb_raw":
            for file in pa.table(DeltaTable(table).get_add_actions(flatten=True)).to_pylist():
                day = file.get("partition.event_date") or file["partition.period"]
                sizes[table, str(day)[:10]].append(file["size_bytes"])
    return max(len(own) / math.ceil(sum(own) / FILE_BYTES) for own in sizes.values())
