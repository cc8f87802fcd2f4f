"""Reads Adobe's variables from feed columns, and defines a group of standard fields."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import pyarrow as pa

from watcherd.contract.connector import ConnectorSpec
from watcherd_jobs.connector.fields.shapes import Fields
from watcherd_jobs.dictionaries import decoded
from watcherd_jobs.hits.hits import Hits
from watcherd_jobs.hits.values import without

_EVAR = re.compile(r"evar\d+")
# As in tb_event, a duplicate purchase has none of these.
_CONVERSION_DATA = re.compile(r"(post_)?(evar\d+|mvvar\d|campaign)")


def column_for(variable: str, feed: Collection[str], spec: ConnectorSpec) -> str:
    """Names the feed column that a variable is read from: its `post_` form, if the feed has it.

    `raw.NAME` always means the column NAME, and `evars: as_sent` takes eVars unprocessed.
    """
    if variable.startswith("raw."):
        return variable.removeprefix("raw.")
    is_as_sent = spec.evars == "as_sent" and _EVAR.fullmatch(variable)
    return f"post_{variable}" if f"post_{variable}" in feed and not is_as_sent else variable


@dataclass
class Variables:
    """Reads variables from some hits of one delivery, and counts values that fail to convert."""

    hits: Hits
    spec: ConnectorSpec
    failed: Counter[str] = field(default_factory=Counter)  # by field

    def __getitem__(self, variable: str) -> pa.Array:
        return decoded(self.encoded(variable))

    def encoded(self, variable: str) -> pa.Array:
        """Reads a variable, and leaves it encoded if it was read so."""
        column = column_for(variable, self.hits.origin.columns, self.spec)
        is_conversion = _CONVERSION_DATA.fullmatch(column) and not variable.startswith("raw.")
        return self.hits.conversion_values(column) if is_conversion else self.hits.encoded(column)

    def count_lost(self, path: str, given: pa.Array, converted: pa.Array) -> pa.Array:
        self.failed[path] += converted.null_count - given.null_count
        return converted


@dataclass(frozen=True)
class Group:
    """Declares standard fields that are computed together."""

    leaves: tuple[str, ...]  # a table has them once the feed has any of `variables`
    variables: tuple[str, ...]
    fill: Callable[[Variables], Fields]
    also_reads: tuple[str, ...] = ()  # feed columns
    once_used: tuple[str, ...] = ()  # leaves that a table has only once a hit fills them
    is_of_visitors: bool = False  # then an uploaded row, which has no visitor or visit, lacks them

    def fields(self, variables: Variables) -> Fields:
        fields = self.fill(variables)
        if not self.is_of_visitors:
            return fields
        return {path: without(values, variables.hits.is_upload) for path, values in fields.items()}

    def is_in(self, feed: Collection[str], spec: ConnectorSpec) -> bool:
        return any(column_for(variable, feed, spec) in feed for variable in self.variables)

    def columns(self, feed: Collection[str], spec: ConnectorSpec) -> list[str]:
        return [*(column_for(one, feed, spec) for one in self.variables), *self.also_reads]
