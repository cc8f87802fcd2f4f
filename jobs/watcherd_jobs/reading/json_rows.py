"""Writes rows as JSON.

Numbers are written by this module, because `json` would round a decimal to a float.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

from pydantic_core import to_json


def json_array(names: Sequence[str], batches: Iterable[Sequence[Sequence[Any]]]) -> Iterator[str]:
    """Yields a JSON array with an object on each line, a batch at a time."""
    keys = [f"{encode_basestring(name)}: " for name in kept_apart(names)]
    opening = "[\n"
    for batch in batches:
        yield opening + ",\n".join(_object(keys, row) for row in batch)
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def kept_apart(names: Sequence[str]) -> list[str]:
    """Makes names unique. A repeated one takes the first free suffix: `id`, `id_1`."""
    taken = set(names)
    result: dict[str, None] = {}
    for name in names:
        free, number = name, 0
        while free in result or (number and free in taken):
            number += 1
            free = f"{name}_{number}"
        result[free] = None
    return list(result)


def json_value(value: Any) -> str:
    return _WRITERS.get(type(value), _other)(value)


def _object(keys: Iterable[str], values: Iterable[Any]) -> str:
    return "{" + ", ".join([k + json_value(v) for k, v in zip(keys, values, strict=True)]) + "}"


def _key(key: Any) -> str:
    text = json_value(key)
    return (text if text.startswith('"') else encode_basestring(text)) + ": "


def _array(values: Iterable[Any]) -> str:
    return "[" + ", ".join(map(json_value, values)) + "]"


def _other(value: Any) -> str:
    """Writes times, intervals and UUIDs in their ISO forms, and infinities as text."""
    return to_json(value, inf_nan_mode="strings").decode()


_WRITERS: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "null",
    str: encode_basestring,
    int: str,
    Decimal: lambda number: f"{number:f}",
    float: lambda number: repr(number) if math.isfinite(number) else _other(number),
    date: lambda day: f'"{day}"',
    bytes: lambda content: encode_basestring(content.decode("utf-8", "backslashreplace")),
    list: _array,
    tuple: _array,
    dict: lambda fields: _object(map(_key, fields), fields.values()),
}
