"""Writes rows as text for people to read in a terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Any

from rich.cells import cell_len

from watcherd.text.wording import counted
from watcherd_jobs.reading.json_rows import json_value

Batch = Sequence[Sequence[Any]]

_GAP = "  "
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def text_table(names: Sequence[str], batches: Iterable[Batch], width: int | None) -> Iterator[str]:
    """Yields a grid sized by the first batch, or a block for each row if that exceeds `width`."""
    rest = iter(batches)
    first = next(rest, [])
    headings = list(map(text_value, names))
    columns = [[row[index] for row in first] for index in range(len(names))]
    sizes = [
        max(map(cell_len, [heading, *map(text_value, column)]))
        for heading, column in zip(headings, columns, strict=True)
    ]
    numeric = [any(type(v) in (int, float, Decimal) for v in column) for column in columns]
    fits = width is None or sum(sizes) + len(_GAP) * (len(sizes) - 1) <= width
    if fits:
        yield _line(names, sizes, numeric) + _line(["-" * n for n in sizes], sizes, numeric)
    count = 0
    for batch in chain([first], rest):
        yield "".join(
            _line(row, sizes, numeric) if fits else _block(number, headings, row)
            for number, row in enumerate(batch, count + 1)
        )
        count += len(batch)
    yield f"({counted(count, 'row')}{'' if fits else '; null values are not shown'})\n"


def text_value(value: Any) -> str:
    """Shows a value on one line, without characters that could control the terminal."""
    if value is None:
        return "NULL"
    if isinstance(value, Decimal):
        return re.sub(r"(\.\d\d+?)0+$", r"\1", f"{value:f}")
    if isinstance(value, datetime):
        return json_value(value).strip('"').replace("T", " ")
    text = json_value(value) if isinstance(value, bool | list | tuple | dict) else str(value)
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def _line(row: Sequence[Any], sizes: Sequence[int], numeric: Sequence[bool]) -> str:
    cells = []
    for text, size, right in zip(map(text_value, row), sizes, numeric, strict=True):
        padding = " " * (size - cell_len(text))
        cells.append(padding + text if right else text + padding)
    return _GAP.join(cells).rstrip() + "\n"


def _block(number: int, headings: Sequence[str], row: Sequence[Any]) -> str:
    filled = [(h, value) for h, value in zip(headings, row, strict=True) if value is not None]
    size = max((cell_len(heading) for heading, _ in filled), default=0)
    lines = [_line(pair, (size, 0), (False, False)) for pair in filled]
    return f"-- row {number}\n" + "".join(lines)
