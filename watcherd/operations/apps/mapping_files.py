"""Reads a mapping from a CSV or JSON file, and writes one as CSV."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from io import StringIO
from pathlib import Path
from typing import Any

from watcherd.errors import WatcherdError
from watcherd.text.spreadsheet import Sheet, SpreadsheetError, decode, guarded

FIELDS = ("label", "function")
MAX_BYTES = 5_000_000

_JSON_START = re.compile(r'\s*(\[\s*[{\]]|\{\s*["}])')


@dataclass(frozen=True)
class Row:
    where: str  # such as `line 3`
    name: str
    cells: dict[str, str]  # the fields that the file has; an empty one means the default


def write_csv(headings: Sequence[str], rows: Iterable[Sequence[str | None]]) -> bytes:
    text = StringIO()
    csv.writer(text).writerows([headings, *([guarded(c or "") for c in row] for row in rows)])
    # Excel reads a file as UTF-8 only if it is marked.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def read_rows(path: Path, encoding: str) -> list[Row]:
    try:
        with path.open("rb") as file:
            return parse_rows(str(path), file.read(MAX_BYTES + 1), encoding)
    except OSError as error:
        raise WatcherdError(f"Cannot read {path}: {error.strerror}.") from None


def parse_rows(file_name: str, content: bytes, encoding: str) -> list[Row]:
    try:
        if len(content) > MAX_BYTES:
            raise SpreadsheetError(f"it is larger than {MAX_BYTES:,} bytes. Is it a mapping?")
        text = decode(content, encoding)
        is_json = file_name.lower().endswith(".json") or _JSON_START.match(text)
        return _distinct(_json_rows(text) if is_json else _csv_rows(content, encoding))
    except SpreadsheetError as error:
        raise WatcherdError(f"{file_name}: {error}") from None


def _unguarded(field: str, cell: str) -> str:
    bare = cell.removeprefix("'")
    # Someone who types the SQL '-' || x means that apostrophe.
    opens_literal = field == "function" and _is_whole_sql(cell) and not _is_whole_sql(bare)
    return bare if guarded(bare) != bare and not opens_literal else cell


def _is_whole_sql(text: str) -> bool:
    """Says whether every quoted string in the SQL is closed."""
    return "'" not in re.sub(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*"|`[^`]*`""", "", text)


def _csv_rows(content: bytes, encoding: str) -> Iterator[Row]:
    sheet = Sheet(content, ["name"], encoding)
    headings = [heading.casefold() for heading in sheet.headings]
    _check_fields(headings, "the header")
    for line, cells in sheet.rows():
        record = dict(zip(headings, cells, strict=True))
        fields = {field: _unguarded(field, record[field]) for field in FIELDS if field in record}
        yield Row(f"line {line}", record["name"], fields)


def _json_rows(text: str) -> Iterator[Row]:
    for number, entry in enumerate(_json_entries(text), 1):
        where = f"entry {number}"
        if not isinstance(entry, dict):
            raise SpreadsheetError(f'{where} is not an object like {{"name": ..., "label": ...}}.')
        record = {key.strip().casefold(): value for key, value in entry.items()}
        if not any(record.values()):
            continue
        _check_fields(list(record), where)
        fields = {
            key: _json_text(record[key], f"{where}: {key}") for key in FIELDS if key in record
        }
        yield Row(where, _json_text(record.get("name"), f"{where}: name"), fields)


def _json_entries(text: str) -> list[Any]:
    try:
        data = json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        found = repr(text[error.pos : error.pos + 20]) if text[error.pos :] else "the file's end"
        raise SpreadsheetError(
            f"line {error.lineno} is not valid JSON: {error.msg}, at {found}. "
            "JSON has no comments, and no comma before ] or }."
        ) from None
    except RecursionError:
        raise SpreadsheetError("it is nested too deeply to be a mapping.") from None
    entries = data.get("mapping") if isinstance(data, dict) else data
    if not isinstance(entries, list):
        raise SpreadsheetError("expected an array of objects with name, label and function.")
    return entries


def _json_text(value: object, where: str) -> str:
    if not isinstance(value, str | None):
        raise SpreadsheetError(f"{where} must be text or null.")
    return (value or "").strip()


def _check_fields(keys: Sequence[str], where: str) -> None:
    """Refuses a misspelt `label` or `function`, and a record that has neither.

    Other columns, such as notes, are ignored, so a misspelling would otherwise go unseen.
    """
    for field in FIELDS:
        if field not in keys and (near := get_close_matches(field, keys, n=1, cutoff=0.75)):
            raise SpreadsheetError(f"{where} has '{near[0]}'. Did you mean '{field}'?")
    if not set(FIELDS) & set(keys):
        raise SpreadsheetError(f"{where} has neither 'label' nor 'function'. Add one of them.")


def _distinct(rows: Iterable[Row]) -> list[Row]:
    by_name: dict[str, Row] = {}
    for row in rows:
        if not row.name and any(row.cells.values()):
            raise SpreadsheetError(f"{row.where} has no name. Give it its column's name.")
        first = by_name.setdefault(row.name.lower(), row)
        if first.cells != row.cells:
            raise SpreadsheetError(f"{first.where} and {row.where} both set {row.name}. Keep one.")
    return [row for name, row in by_name.items() if name]
