"""Holds one date's hits in DuckDB, in groups, so that any choice of groups can be counted.

A hit may be in several groups, such as a late heartbeat. It counts only if all of them are chosen.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from enum import IntFlag, auto
from itertools import compress
from pathlib import Path

import duckdb
import pyarrow as pa

from watcherd.contract.audit import DISTINCT_METRICS, Values
from watcherd.contract.enrich import DEFAULT_FILTERS
from watcherd_jobs.spark.scratch import task_folder

_MEMORY = "512MB"  # beyond it DuckDB spills to the task's disk
_ORDER_METRICS = ("orders", "units", "revenue")


class Group(IntFlag):
    ON_TIME = auto()
    LATE = auto()  # carried by the next delivery
    VERY_LATE = auto()  # by a later one
    FILTERED = auto()
    # The hits that the default filter of this name removes when it is on.
    EXCLUDED_HITS = auto()
    BACKGROUND_HITS = auto()
    DATA_SOURCE_HITS = auto()
    TRANSACTION_ID_HITS = auto()
    VIDEO_HEARTBEATS = auto()
    DUPLICATE_PURCHASES = auto()
    REPEATED_ORDERS = auto()  # negative: takes out orders whose purchase id came before


IN_TABLE = Group.ON_TIME | Group.LATE | Group.VERY_LATE  # each hit of the table is in one
FILTER_GROUPS = {
    name: Group[name.upper()] for name in DEFAULT_FILTERS if name.upper() in Group.__members__
}


@dataclass
class Counts:
    """Holds the figures of one hour, or of the whole date, split by group."""

    rows: dict[int, int] = field(default_factory=dict)  # by the groups that they are in
    # By metric, then by the groups of each hit that makes the share. An id can have many hits.
    shares: dict[str, dict[tuple[int, ...], Decimal]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def values(self, metrics: Sequence[str], groups: int = IN_TABLE) -> Values:
        chosen = {own for own in self.rows if own & int(groups) == own}
        return {
            metric: sum(
                (n for mix, n in self.shares[metric].items() if not chosen.isdisjoint(mix)),
                Decimal(0),
            )
            for metric in metrics
        }

    def has_values(self, metric: str) -> bool:
        return any(groups & IN_TABLE for mix in self.shares[metric] for groups in mix)

    @property
    def has_hits(self) -> bool:
        return any(group & IN_TABLE for group in self.rows)


class Tally:
    def __init__(self, database: duckdb.DuckDBPyConnection, metrics: Sequence[str]) -> None:
        self.database = database
        self.sums = [metric for metric in metrics if metric not in DISTINCT_METRICS]
        amounts = ", ".join(f"{metric} decimal(28, 8)" for metric in self.sums)
        database.execute(
            "create table hits (grp int, hour int, visitors text, visits text, purchase text,"
            f" period text, raw_row bigint, {amounts})"
        )

    def add(self, rows: pa.Table, columns: Mapping[str, str], where: str = "true") -> None:
        """Inserts the rows as hits.

        `columns` maps a column of the tally to SQL over the rows. The tally's other columns are
        null.
        """
        selected = ", ".join(f'{sql} as "{name}"' for name, sql in columns.items())
        self.run(f"insert into hits by name select {selected} from given where {where}", rows)

    def run(self, sql: str, given: pa.Table) -> None:
        self.database.register("given", given)
        self.database.execute(sql)
        self.database.unregister("given")

    def find_repeated_orders(self) -> None:
        negated = ", ".join(f"-{metric} as {metric}" for metric in _ORDER_METRICS)
        self.database.execute(
            f"insert into hits by name select grp | {Group.REPEATED_ORDERS:d} as grp, hour,"
            f" {negated} from hits where grp & {IN_TABLE:d} > 0 and orders > 0 and purchase <> ''"
            " qualify row_number() over (partition by purchase order by hour, rowid) > 1"
        )

    def counts(self, *, by_hour: bool) -> dict[int | None, Counts]:
        found: dict[int | None, Counts] = defaultdict(Counts)
        hour = "hour" if by_hour else "null::int"
        sums = ", ".join(f"sum({metric})" for metric in self.sums)
        summed = f"select {hour}, grp, count(*), {sums} from hits group by 1, 2"
        for key, group, rows, *values in self.database.execute(summed).fetchall():
            found[key].rows[group] = rows
            for metric, value in zip(self.sums, values, strict=True):
                if value is not None:
                    found[key].shares[metric][group,] = value
        groups = sorted({group for counts in found.values() for group in counts.rows})
        # A bit for each of those groups, which takes far less memory than a list of them.
        bits = f"bitstring_agg(list_position({groups}::int[], grp), 1, {max(len(groups), 1)})"
        for metric in DISTINCT_METRICS:
            ids = f"select {hour} as h, {bits} as mix from hits where {metric} is not null"
            mixes = f"select h, mix, count(*) from ({ids} group by h, {metric}) group by all"
            for key, mix, number in self.database.execute(mixes).fetchall():
                own = tuple(compress(groups, map(int, mix)))
                found[key].shares[metric][own] = Decimal(number)
        return found


@contextmanager
def open_tally(metrics: Sequence[str]) -> Iterator[Tally]:
    settings = {"threads": "1", "memory_limit": _MEMORY, "autoinstall_known_extensions": "false"}
    with (
        task_folder() as folder,
        duckdb.connect(Path(folder) / "tally.duckdb", config=dict(settings)) as database,
    ):
        database.execute("pragma disable_checkpoint_on_shutdown")
        yield Tally(database, metrics)
