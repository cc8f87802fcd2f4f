"""Defines the spec of the event, product, session and visitor processes, and default filters."""

from collections.abc import Collection
from typing import Literal

from watcherd.contract.base import Message
from watcherd.contract.places import Place
from watcherd.feeds.needs import Usage

# In the order in which they apply.
DEFAULT_FILTERS = (
    "excluded_hits",
    "background_hits",
    "data_source_hits",
    "transaction_id_hits",
    "video_heartbeats",
    "duplicate_hits",
)
# Each with the `hit_source` codes that it removes. They are off by default, as Workspace counts
# uploaded rows.
UPLOAD_FILTERS = {"data_source_hits": ("5", "8", "9"), "transaction_id_hits": ("7",)}
UPLOAD_SOURCES = tuple(code for codes in UPLOAD_FILTERS.values() for code in codes)


Compression = Literal["zstd", "snappy", "gzip", "none"]

MAX_EXPRESSION_LENGTH = 50_000
RESERVED_ALIASES = ("raw", "lookup", "event", "product", "session", "visitor")

# Each operator as Spark SQL over its left and right value.
COMPARISONS = {
    "=": "{} = {}",
    "<": "{} < {}",
    "<=": "{} <= {}",
    ">": "{} > {}",
    ">=": "{} >= {}",
    "like": "{} LIKE {}",
    "ilike": "{} ILIKE {}",
    "rlike": "{} RLIKE {}",
    "contains": "contains({}, {})",
    "starts with": "startswith({}, {})",
    "ends with": "endswith({}, {})",
}
NEGATIONS = {"!=": "="} | {f"not {name}": name for name in ("like", "ilike", "rlike", "contains")}


class JoinSpec(Message):
    type: Literal["left", "inner"] = "left"
    dataset: Place
    format: Literal["table", "csv", "parquet"]
    encoding: str = "utf-8"
    alias: str
    left: str  # Spark SQL over the process's rows
    operator: str = "="
    right: str  # Spark SQL over the dataset
    may_multiply: bool = False


class MappingSpec(Message):
    """Replaces the default column of that name, or adds one. With no function it only labels."""

    name: str
    label: str | None = None
    function: str | None = None


class FilterSpec(Message):
    """Keeps the rows for which the condition is true."""

    name: str  # the reason under which removed rows are counted
    condition: str


class EnrichSpec(Message):
    table: str  # in full, such as `aa_tb_event`
    view: str  # in full, such as `aa_vw_event`
    alias: str | None = None
    display_name: str | None = None
    compression: Compression = "zstd"
    joins: tuple[JoinSpec, ...] = ()
    mapping: tuple[MappingSpec, ...] = ()
    filters: tuple[FilterSpec, ...] = ()
    default_filters_off: frozenset[str] = frozenset(UPLOAD_FILTERS)  # by default or by choice
    use_unprocessed_columns: bool = False  # in place of `post_` twins that a delivery lacks

    def usage(self, emptied: Collection[str] = ()) -> Usage:
        """Gives the event process's settings that decide which of the feed's columns it needs."""
        functions = {entry.name: entry.function for entry in self.mapping if entry.function}
        return Usage(self.default_filters_off, functions, emptied, self.use_unprocessed_columns)

    @property
    def computed(self) -> set[str]:
        """Names the columns to which the mapping gives a function."""
        return {entry.name for entry in self.mapping if entry.function}

    @property
    def has_expressions(self) -> bool:
        return bool(self.joins or self.filters or self.computed)

    @property
    def has_entries(self) -> bool:
        return bool(self.joins or self.filters or self.mapping)
