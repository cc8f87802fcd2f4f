"""Converts between XDM's paths and Arrow's nested types."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.xdm import XdmType
from watcherd_jobs.hits.values import COUNT, TEXT, TIME, Numbers, as_lists, numbers

T = TypeVar("T")

Fields = dict[str, pa.Array]  # by path
Types = dict[str, pa.DataType]  # by leaf

NUMBER = pa.float64()
ARROW_TYPES: dict[XdmType, pa.DataType] = {
    "string": TEXT,
    "integer": COUNT,
    "number": NUMBER,
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "date-time": TIME,
    "map": pa.map_(TEXT, TEXT),
}


def nested_schema(leaves: Mapping[str, pa.DataType]) -> pa.Schema:
    def kind(name: str, inner: Mapping[str, pa.DataType]) -> pa.DataType:
        item = inner[""] if "" in inner else pa.struct(nested_schema(inner))
        return reduce(lambda held, _: pa.list_(held), range(name.count("[]")), item)

    groups = _by_first_step(leaves).items()
    return pa.schema((name.replace("[]", ""), kind(name, inner)) for name, inner in groups)


def type_at(path: str, leaves: Mapping[str, pa.DataType]) -> pa.DataType:
    """Returns the type of the field or branch at `path`, which holds exactly these leaves."""
    return nested_schema({f"_{leaf[len(path) :]}": kind for leaf, kind in leaves.items()})[0].type


def leaves_of(columns: Iterable[tuple[str, pa.DataType]]) -> Types:
    def walk(path: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
        if pa.types.is_struct(kind):
            for child in kind:
                yield from walk(f"{path}.{child.name}", child.type)
        elif pa.types.is_list(kind):
            yield from walk(f"{path}[]", kind.value_type)
        else:
            yield path, kind

    return {leaf: held for path, kind in columns for leaf, held in walk(path, kind)}


def nested(fields: Mapping[str, pa.Array]) -> Fields:
    """Nests fields into top-level columns. A branch is null where nothing in it has a value."""
    groups = _by_first_step(fields).items()
    return {name: inner[""] if "" in inner else as_struct(inner) for name, inner in groups}


def as_struct(fields: Mapping[str, pa.Array]) -> pa.Array:
    children = nested(fields)
    is_empty = reduce(pc.and_, (child.is_null() for child in children.values()))
    return pa.StructArray.from_arrays(list(children.values()), list(children), mask=is_empty)


def lists_of_one(items: pa.Array) -> pa.Array:
    return as_lists(items.drop_null(), np.flatnonzero(numbers(items.is_valid())), len(items))


def items_at(values: pa.Array, steps: str) -> tuple[pa.Array, Numbers]:
    """Returns what a path such as `[].code` leads to in each value, and the row of each item."""
    rows: Numbers = np.arange(len(values))
    for step in filter(None, steps.replace("[]", ".[]").split(".")):
        if step == "[]":
            sizes = numbers(pc.list_value_length(values).fill_null(0))
            values, rows = pc.list_flatten(values), np.repeat(rows, sizes)
        else:
            values = pc.struct_field(values, step)
    return values, rows


def with_values(fields: Mapping[str, pa.Array]) -> Fields:
    return {path: values for path, values in fields.items() if values.null_count < len(values)}


def _by_first_step(by_path: Mapping[str, T]) -> dict[str, dict[str, T]]:
    groups: dict[str, dict[str, T]] = defaultdict(dict)
    for path, value in by_path.items():
        first, _, rest = path.partition(".")
        groups[first][rest] = value
    return groups
