"""Reads the ids or values to erase, in the forms that people type and save them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from watcherd.contract.privacy import ECID, VISITOR_ID, as_visitor_id, from_hexadecimal, is_ecid
from watcherd.errors import UsageError
from watcherd.text.spreadsheet import Sheet, SpreadsheetError, decode

MOST_BYTES = 16 << 20

_ID_HEADINGS = (VISITOR_ID, "visitor id", "ecid", ECID)
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)
_PAIR = re.compile(r"[0-9]{1,20}-[0-9]{1,20}")
_HEX_PAIR = re.compile(r"[0-9a-f]{1,16}-[0-9a-f]{1,16}", re.IGNORECASE)
_PADDED_HEX_PAIR = re.compile(r"0[0-9]{15}-[0-9]{16}|[0-9]{16}-0[0-9]{15}")
_ONE_CELL = re.compile(r'\s*(?:"([^"]*)"|([^",;\t|]*))[\s,;|]*')

Given = tuple[str, str]  # where it stands, and its text


def read_values(file: Path, column: str | None, heading: str | None, encoding: str) -> list[Given]:
    """Reads the values from a file: a table with a heading for them, or else one on each line."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise UsageError(f"{file} is over {MOST_BYTES >> 20} MiB. Erase it in parts.")
        text = decode(content, encoding)
        wanted = [heading] if heading else [column] if column else _ID_HEADINGS
        if headings := [one for one in wanted if heading or _has_cell(text, one)]:
            cells = _cells(Sheet(content, headings, encoding), headings)
        else:
            cells = _lines(text, wanted[0])
        if not (given := [(f"{file}, line {line}", cell) for line, cell in cells if cell]):
            raise SpreadsheetError("it has no value to erase.")
        return given
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except SpreadsheetError as error:
        raise UsageError(f"{file}: {error}") from None


def _has_cell(text: str, heading: str) -> bool:
    cell = rf'(?:^|[,;\t|\r])[ "]*{re.escape(heading)}[ "]*(?:$|[,;\t|\r])'
    return bool(re.search(cell, text, re.IGNORECASE | re.MULTILINE))


def _cells(sheet: Sheet, headings: Sequence[str]) -> Iterator[tuple[int, str]]:
    positions = [at for at in map(sheet.position, headings) if at is not None]
    return ((line, cells[at]) for line, cells in sheet.rows() for at in positions)


def _lines(text: str, heading: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), 1):
        if not (cell := _ONE_CELL.fullmatch(line)):
            raise SpreadsheetError(
                f"line {number} has several cells, and no column is headed '{heading}'."
                " Name the column that holds the values with --heading."
            )
        yield number, (cell[1] or cell[2] or "").strip()


def checked_value(given: Given) -> str:
    where, text = given[0], given[1].strip()
    if not text:
        raise UsageError(f"{where} is empty.")
    if _ROUNDED.fullmatch(text):
        raise UsageError(
            f"{where}: '{text}' is a number that a spreadsheet has rounded. Import the column as"
            " text, and save it again."
        )
    return text


def visitor_id(given: Given, *, is_mapped: bool) -> str:
    """Checks a visitor id or ECID, and spells it as the list of erasures does.

    If an app maps `visitor_id`, text of any other shape is accepted as it is.
    """
    text = checked_value(given)
    if not text.strip("0-"):
        raise UsageError(f"{given[0]}: '{text}' is what Adobe sends for hits without an id.")
    if is_ecid(text) or (_PAIR.fullmatch(text) and not _PADDED_HEX_PAIR.fullmatch(text)):
        return as_visitor_id(text)
    if is_mapped:
        return text
    if _HEX_PAIR.fullmatch(text):
        return from_hexadecimal(text)
    raise UsageError(
        f"{given[0]}: '{text[:60]}' is neither a visitor id, like 4611686018427387904-123456789,"
        " nor an ECID of 38 digits. For other values, add --column; for a file with another"
        " heading, --heading."
    )
