"""Compares schemas field by field, so that a struct may gain fields as a table may columns."""

from collections.abc import Iterable, Iterator

import pyarrow as pa


def as_stored(schema: pa.Schema) -> pa.Schema:
    """Returns the schema with the types that Delta would give back for it."""
    from deltalake import Schema

    return pa.schema(Schema.from_arrow(schema).to_arrow())


def conflicts(old: Iterable[pa.Field], new: Iterable[pa.Field], above: str = "") -> Iterator[str]:
    """Yields the fields that both schemas have, but with another type or spelling."""
    before = {field.name.lower(): field for field in old}
    for field in new:
        if earlier := before.get(field.name.lower()):
            was, now = earlier.type, field.type
            while pa.types.is_list(was) and pa.types.is_list(now):
                was, now = was.value_type, now.value_type
            if earlier.name == field.name and pa.types.is_struct(was) and pa.types.is_struct(now):
                yield from conflicts(was, now, f"{above}{field.name}.")
            elif (earlier.name, was) != (field.name, now):
                yield above + earlier.name
