"""Assembles a query from named steps, each of which reads one table or an earlier step."""

import re
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from datetime import date, timedelta

from watcherd.contract.reports import ReportSource
from watcherd.contract.segments import Scope
from watcherd_jobs.reports.engines import identifier

ID_COLUMNS: dict[Scope, str] = {"visits": "hit.session_id", "visitors": "hit.visitor_id"}
ADDRESS = ("hit.period", "hit.raw_row")  # finds a hit, as `hit_id` does not always
# The columns by which a step names a hit: taken from tb_event, or kept from a table that has them.
HIT_KEY = dict(zip(("hit_period", "hit_row"), ADDRESS, strict=True))
KEPT_HIT_KEY = {name: f"hit.{name}" for name in HIT_KEY}
SECONDS = "epoch_seconds(hit.hit_time)"

_ORDER = ", ".join(
    f"hit.{column} NULLS FIRST"
    for column in (
        *("visit_start_time", "visit_number", "visit_page_number"),
        *("hit_time", "period", "raw_row"),
    )
)
SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
BEFORE = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
WHOLE = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"


def over(scope: Scope, frame: str = "") -> str:
    """Writes a window over the hits of a visit or a visitor, in their order."""
    return f"OVER (PARTITION BY {ID_COLUMNS[scope]} ORDER BY {_ORDER} {frame})"


def all_of(*conditions: str) -> str:
    return " AND ".join(f"({one})" for one in conditions if one != "TRUE") or "TRUE"


def any_of(conditions: Iterable[str]) -> str:
    return " OR ".join(f"({one})" for one in conditions) or "FALSE"


def flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"


def only_if(condition: str, value: str) -> str:
    return value if condition == "TRUE" else f"CASE WHEN {condition} THEN {value} END"


@dataclass(frozen=True)
class Dates:
    first: date
    last: date

    @property
    def condition(self) -> str:
        return f"hit.event_date BETWEEN DATE '{self.first}' AND DATE '{self.last}'"

    def widened(self, before: int, after: int = 0) -> "Dates":
        return Dates(self.first - timedelta(before), self.last + timedelta(after))

    @property
    def with_whole_visits(self) -> "Dates":
        """Adds a day at each end, which is enough because a visit ends within 12 hours."""
        return self.widened(1, 1)

    @property
    def with_visit_starts(self) -> "Dates":
        """Adds the day before, unless that is in another month, where Adobe does not look."""
        return self.widened(int(self.first.day > 1))


class Query:
    """Collects the steps of one query, which become its WITH clause."""

    def __init__(self, source: ReportSource, dates: Dates, schema: str | None = None) -> None:
        self.source, self.dates = source, dates
        self._schema = (
            "".join(f"{identifier(part)}." for part in schema.split(".")) if schema else ""
        )
        self._steps: dict[str, str] = {}

    def of_app(self, source: ReportSource) -> "Query":
        """Gives the same query, whose further steps read another app's tables."""
        query = copy(self)
        query.source = source
        return query

    def table(self, name: str | None) -> str:
        assert name
        return self._schema + identifier(name)

    def hits(self, dates: Dates | None = None) -> "Scan":
        """Starts a step that reads tb_event, by default on the report's dates."""
        return Scan(self, self.table(self.source.event), dates or self.dates)

    def step(self, name: str, select: str) -> str:
        """Adds a step, unless the query has the same one, and returns its name."""
        return _named(self._steps, name, select)

    def text(self, select: str) -> str:
        steps = ", ".join(f"{name} AS ({step})" for step, name in self._steps.items())
        return f"WITH {steps} {select}" if steps else select


class Scan:
    """Builds one SELECT. Its table is called `hit`, and gains joins as expressions need them."""

    def __init__(self, query: Query, table: str, dates: Dates | None = None) -> None:
        self.query, self._table, self._dates = query, table, dates
        self._joins: dict[str, str] = {}
        self._columns: dict[str, str] = {}

    @property
    def dates(self) -> Dates:
        assert self._dates
        return self._dates

    def join(self, table: str, on: Mapping[str, str]) -> str:
        """Joins a table on its columns' being equal to some values, and returns its alias.

        Every row stays, with nulls if it finds no match.
        """
        equal = " AND ".join(f"\0.{column} = {value}" for column, value in on.items())
        return _named(self._joins, table.rpartition(".")[2], f"LEFT JOIN {table} AS \0 ON {equal}")

    def join_as(self, alias: str, table: str, on: str) -> None:
        self._joins[f"LEFT JOIN {table} AS \0 ON {on}"] = alias

    def join_hits(self, step: str, address: Collection[str] = ADDRESS) -> str:
        """Joins a step that has `hit_period` and `hit_row`, and returns its alias."""
        return self.join(step, dict(zip(HIT_KEY, address, strict=True)))

    def column(self, name: str, value: str) -> str:
        """Selects a value, and returns how the next step refers to it."""
        return f"hit.{_named(self._columns, name, value)}"

    def step(self, name: str, *where: str) -> str:
        """Ends the scan as a step with the columns that were selected, and returns its name."""
        columns = {name: value for value, name in self._columns.items()}
        return self.query.step(name, self.select(columns, *where))

    def select(self, columns: Mapping[str, str], *where: str, keys: int = 0) -> str:
        """Writes the SELECT, grouped by its first `keys` columns."""
        values = ", ".join(f"{value} AS {name}" for name, value in columns.items())
        joins = " ".join(join.replace("\0", alias) for join, alias in self._joins.items())
        condition = all_of(self._dates.condition if self._dates else "TRUE", *where)
        return (
            f"SELECT {values} FROM {self._table} AS hit {joins}"
            + (f" WHERE {condition}" if condition != "TRUE" else "")
            + (f" GROUP BY {', '.join(map(str, range(1, keys + 1)))}" if keys else "")
        )


def _named(names: dict[str, str], wish: str, text: str) -> str:
    """Gives a piece of SQL a name of its own. The number also keeps it from being a keyword."""
    stem = re.sub(r"[^a-z0-9]+", "_", re.sub(r"_\d+$", "", wish.lower())).strip("_")[:40]
    return names.setdefault(text, f"{stem if stem[:1].isalpha() else 'of' + stem}_{len(names) + 1}")
