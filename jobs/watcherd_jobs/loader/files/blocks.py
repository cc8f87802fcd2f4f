"""Cuts a stream of hits into blocks of whole rows."""

import csv
import io
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from watcherd.text.spreadsheet import WORKBOOK_STARTS
from watcherd_jobs.loader.files.archives import Member
from watcherd_jobs.loader.files.damage import DamageError

BLOCK_SIZE = 8 << 20  # each block costs a few calls for every column
MAX_ROW = 8 << 20  # Adobe's average row is 2 KB, and its longest column 64 KB

_BACKSLASH = ord("\\")
_SNIFFED = 256 << 10
_QUOTED = re.compile(rb'"[^"\t]*"')
_ALL_QUOTED = re.compile(rb'"[\w .()-]+"(\t"[\w .()-]+")+\r?')  # a header, as LibreOffice saves it
_SEPARATOR_LINE = re.compile(rb"sep=[,;\t](?=[\r\n])")  # for Excel


def too_long() -> DamageError:
    return DamageError(f"has a row of over {MAX_ROW >> 20} MiB, so it is not a data feed")


def blocks_of(member: Member, file_type: str) -> Iterator[bytes]:
    """Yields a file's rows in blocks, converted to Adobe's tab-separated format if they are CSV."""
    first = member.stream.read(BLOCK_SIZE).removeprefix(BOM_UTF8)
    if first.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise DamageError("is UTF-16 text, which no feed is. Save it as UTF-8")
    if first.startswith(WORKBOOK_STARTS):
        raise DamageError("is a workbook or an archive, where text is expected. Save it as CSV")
    if declared := _SEPARATOR_LINE.match(first):
        first = first[declared.end() :]
    pieces: Iterable[bytes] = chain([first], iter(lambda: member.stream.read(BLOCK_SIZE), b""))
    first_line = first.lstrip(b"\r\n").partition(b"\n")[0]
    if _ends_lines_with_returns(first):
        pieces = (piece.replace(b"\r", b"\n") for piece in pieces)
        first_line = first_line.partition(b"\r")[0]
    seems_csv = member.name.lower().endswith(".csv") and b"\t" not in first_line
    seems_csv |= bool(declared or _ALL_QUOTED.fullmatch(first_line))
    if file_type == "csv" or (file_type == "auto" and seems_csv):
        return _from_csv(pieces, max(",;\t", key=first_line.decode("latin-1").count))
    return whole_rows(pieces)


def _ends_lines_with_returns(start: bytes) -> bool:
    """Says whether lines end in CR alone, as Excel for Mac saves them.

    A line feed is then within quotes, or at the file's end. In Adobe's files a CR is text.
    """
    first, *others = _QUOTED.sub(b"", start[:_SNIFFED]).strip(b"\r\n").split(b"\n")
    rows = first.rstrip(b"\r").split(b"\r")
    if len(rows) == 1:
        return not others and start.endswith(b"\r")
    separator = b"\t" if b"\t" in first else max((b",", b";"), key=first.count)
    widths = Counter(row.count(separator) for row in rows if separator in row)
    # A hit with a CR in a value falls into pieces too, of which two may be alike by chance.
    alike, by_chance = max(widths.values(), default=0), 2 if b"\n" in start else 1
    return len(rows) > len(others) and alike > max(by_chance, widths.total() / 2)


def whole_rows(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Regroups pieces of bytes into blocks that each end with the line feed of a row."""
    rest = b""
    for piece in pieces:
        end = _after_last_row(piece, rest)
        block = b"".join((rest, memoryview(piece)[:end])) if end else b""
        rest = piece[end:] if end else rest + piece
        if len(rest) > MAX_ROW:
            raise too_long()
        if block:
            yield block
    if rest:
        yield rest + b"\n"


def _after_last_row(piece: bytes, before: bytes) -> int:
    """Returns the position after the piece's last line feed that is not escaped, or else 0."""
    end = len(piece)
    while (line_feed := piece.rfind(b"\n", 0, end)) >= 0:
        end = line_feed
        while end and piece[end - 1] == _BACKSLASH:
            end -= 1
        earlier = 0 if end else len(before) - len(before.rstrip(b"\\"))
        if (line_feed - end + earlier) % 2 == 0:
            return line_feed + 1
    return 0


def _from_csv(pieces: Iterable[bytes], separator: str) -> Iterator[bytes]:
    # Latin-1 carries each byte through the csv module unchanged; values are decoded later.
    csv.field_size_limit(MAX_ROW)
    block = io.StringIO()
    try:
        for values in csv.reader(_lines(pieces), delimiter=separator, strict=True):
            if any(values):
                block.write("\t".join(map(_escaped, values)) + "\n")
            if block.tell() >= BLOCK_SIZE:
                yield block.getvalue().encode("latin-1")
                block = io.StringIO()
    except csv.Error as error:
        raise DamageError(f"is not valid CSV ({error})") from error
    if block.tell():
        yield block.getvalue().encode("latin-1")


def _lines(pieces: Iterable[bytes]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        *lines, rest = (rest + piece.decode("latin-1")).split("\n")
        if len(rest) > MAX_ROW:
            raise too_long()
        yield from (f"{line}\n" for line in lines)
    yield rest


def _escaped(value: str) -> str:
    return value and value.replace("\\", "\\\\").replace("\t", "\\\t").replace("\n", "\\\n")
