"""Writes values as YAML, in the style of the manual's samples."""

import re
from collections.abc import Iterator
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from watcherd.config.file.templates import Written

_LONGEST_FLOW_ITEM = 80


def with_origins(section: Written) -> Iterator[str]:
    """Writes resolved settings line by line. A comment names the templates that a line is from."""

    def line(text: str, value: Written) -> str:
        return f"{text}  # from {', '.join(names)}" if (names := value.sources()) else text

    for key, value in section.value.items():
        if is_inline(value.plain()):
            yield line(f"{in_flow(key)}: {in_flow(value.plain())}", value)
            continue
        yield f"{in_flow(key)}:"
        if isinstance(value.value, list):
            yield from (line(f"  {dashed(item.plain())}", item) for item in value.value)
        else:
            yield from (f"  {inner}" for inner in with_origins(value))


def is_inline(value: Any) -> bool:
    """Says whether a value is written on its key's line."""
    if isinstance(value, list):
        return not any(isinstance(item, dict) for item in value)
    return not (value and isinstance(value, dict))


def dashed(item: Any, is_one_line: bool = True) -> str:
    """Writes a list's item. A short one takes one line, even among items that take several."""
    line = in_flow(item)
    if is_one_line or len(line) <= _LONGEST_FLOW_ITEM or not isinstance(item, dict):
        return f"- {line}"
    return "- " + in_block(item).replace("\n", "\n  ")


def in_block(value: Any) -> str:
    """Writes a value in block style, with a line for each key or list item."""
    if isinstance(value, list):
        return "\n".join(map(dashed, value))
    return "\n".join(
        f"{in_flow(key)}: {in_flow(inner)}"
        if is_inline(inner)
        else f"{in_flow(key)}:\n  " + in_block(inner).replace("\n", "\n  ")
        for key, inner in value.items()
    )


def in_flow(value: Any) -> str:
    """Writes a value on one line."""
    if isinstance(value, dict):
        pairs = (f"{in_flow(key)}: {in_flow(inner)}" for key, inner in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(in_flow, value)) + "]"
    if value is None:
        return "null"
    # SQL is full of single quotes, so it reads best between double ones.
    if isinstance(value, str) and not re.fullmatch(r"\d+[dhms]|[^\W\d]\w*([ ./-]\w+)*", value):
        value = DoubleQuotedScalarString(value)
    yaml, text = YAML(), StringIO()
    yaml.default_flow_style, yaml.width = True, 1 << 30
    yaml.dump([value], text)
    return text.getvalue().strip()[1:-1]
