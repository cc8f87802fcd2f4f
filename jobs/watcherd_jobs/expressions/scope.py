"""The columns that a process offers to expressions, and the ones that they take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from watcherd.contract.spec import Weekday
from watcherd_jobs.hits.event_ids import ids_in_delivery
from watcherd_jobs.hits.values import AMOUNT, TEXT

GROUPED_PROCESSES = ("session", "visitor")
# A row with a value in this column is no row of the table. It takes that value through Spark, and
# matches nothing in a join, which might repeat it. See building/bundles.py.
PASSENGER = "_passenger"
_MATCHES_NOTHING = "(?!)"


@dataclass(frozen=True)
class Scope:
    process: str
    columns: pa.Schema  # the table's default columns
    feed: Sequence[str]
    hit_columns: pa.Schema = field(default_factory=lambda: pa.schema([]))  # tb_event's, as mapped
    lookups: Mapping[str, int] = field(default_factory=dict)  # name: its fields after the id
    week_start: Weekday = "sunday"
    keys: frozenset[str] = frozenset()  # default columns that a mapping may not replace
    typed: frozenset[str] = frozenset()  # default columns that keep their type when replaced
    survives_errors: bool = False  # a function that raises gives null, and counts as failed
    event_decimals: int = AMOUNT.scale  # of event_value()

    @property
    def is_grouped(self) -> bool:
        return self.process in GROUPED_PROCESSES


@dataclass(frozen=True)
class Lookup:
    """A field of a lookup in the hit's own delivery, by the id in a feed column."""

    table: str
    column: str
    field: int = 1

    @property
    def name(self) -> str:
        return f"lookup.{self.table}.{self.column}.{self.field}"


@dataclass(frozen=True)
class Inputs:
    """Lists the columns that expressions name. Only these values enter the JVM."""

    column_schema: pa.Schema  # default columns
    event_schema: pa.Schema  # tb_event's columns, by their own names
    feed: tuple[str, ...]
    lookups: tuple[Lookup, ...]
    events: tuple[int, ...] = ()  # by usual id

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.column_schema.names)

    @property
    def hit_columns(self) -> tuple[str, ...]:
        return tuple(self.event_schema.names)

    @property
    def hit_schema(self) -> pa.Schema:
        texts = [*map(feed_name, self.feed), *(lookup.name for lookup in self.lookups)]
        texts += map(ids_name, self.events)
        typed = [(hit_name(column.name), column.type) for column in self.event_schema]
        return pa.schema([*typed, *((name, pa.string()) for name in texts)])

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*self.column_schema, *self.hit_schema])

    def event_ids(
        self, lookup: Callable[[str], pa.Table | None], count: int
    ) -> dict[str, pa.Array]:
        """Builds a column for each named event: a pattern of its ids in one delivery's lookup.

        The value is null where the event has its usual id.
        """
        columns = {}
        for event in self.events:
            ids = ids_in_delivery(event, lookup("event"))
            pattern = None if ids == [event] else "|".join(map(str, ids)) or _MATCHES_NOTHING
            columns[ids_name(event)] = pa.repeat(pa.scalar(pattern, TEXT), count)
        return columns


@dataclass(frozen=True)
class Strand:
    """Holds entries of a process that share no column with its other entries.

    Their results depend on only these inputs, so Spark needs to see each distinct row of them once.
    """

    inputs: tuple[str, ...]
    outputs: frozenset[str]  # mapped columns
    notes: tuple[str, ...]  # how the names of their bookkeeping columns start
    is_random: bool = False  # equal inputs may give different results, as with rand()

    def gives(self, column: str) -> bool:
        return column in self.outputs or column.startswith(self.notes)


def feed_name(column: str) -> str:
    return f"raw.{column}"


def ids_name(event: int) -> str:
    return f"_ids_of_{event}"


def hit_name(column: str) -> str:
    return f"event.{column}"
