"""Parses blocks of Adobe's tab-separated rows into Arrow columns.

Nine values in ten are empty, and a CSV reader pays for each. This finds only the runs of bytes
between delimiters, with NumPy, and works out each one's column from the bytes before it.
"""

import codecs
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from watcherd_jobs.loader.files import blocks

Positions = NDArray[np.int64]
Bytes = NDArray[np.uint8]

_TAB, _LINE_FEED, _RETURN, _BACKSLASH = b"\t\n\r\\"


@dataclass(frozen=True)
class Reject:
    row: int  # in its file, from 1
    reason: str
    text: str  # as it was sent


@dataclass(frozen=True)
class Rows:
    """Holds the parsed rows of one block."""

    gather: Callable[[], tuple[dict[int, pa.Array], int]]  # half the work, for another thread
    sound: Positions  # the lines that the columns hold
    misshapen: Positions  # the lines with another number of values
    widths: Positions  # these three are by line, and lines include blank ones
    numbers: Positions
    ends: Positions
    block: bytes
    encoding: str

    @cached_property
    def _gathered(self) -> tuple[dict[int, pa.Array], int]:
        return self.gather()

    @property
    def columns(self) -> dict[int, pa.Array]:
        """Returns the columns by their position in the header, less those with no value."""
        return self._gathered[0]

    @property
    def undecodable_values(self) -> int:
        return self._gathered[1]

    def reject(self, line: int, reason: str) -> Reject:
        text = self.block[self.ends[line - 1] + 1 if line else 0 : self.ends[line]]
        return Reject(int(self.numbers[line]), reason, _decode(text, self.encoding))


class RowParser:
    """Parses one file's blocks, which must come in order. An empty value becomes null."""

    def __init__(
        self, width: int, encoding: str, *, spare_tab: bool = False, blank_tabs: bool = False
    ) -> None:
        """Sets up a parser for rows of `width` values.

        With `spare_tab`, a row may end in a tab, as its header does. With `blank_tabs`, a line of
        nothing but tabs is blank, as a spreadsheet's empty row is.
        """
        self.rows_seen = 0
        self._width = width
        self._encoding = encoding
        self._spare_tab = spare_tab
        self._blank_tabs = blank_tabs
        self._ends_in_return: bool | None = None

    def parse(self, block: bytes) -> Rows:
        sent = np.frombuffer(block, np.uint8)
        escapes = _escapes(sent) if b"\\" in block else np.empty(0, np.int64)
        ends = np.flatnonzero(sent == _LINE_FEED)
        ends = ends[~np.isin(ends, escapes + 1)]
        if np.diff(ends, prepend=-1).max() - 1 > blocks.MAX_ROW:
            raise blocks.too_long()

        dropped = np.union1d(escapes, self._closing_returns(sent, ends))
        text = _without(sent, dropped)
        values = _Values(text, _moved(escapes + 1, dropped), _moved(ends, dropped))

        is_bare = (values.widths == 1) & (self._width > 1)
        is_blank = (values.per_line == 0) & (is_bare | self._blank_tabs)
        is_sound = values.widths == self._width
        if self._spare_tab:
            is_sound |= (values.widths == self._width + 1) & values.last_is_empty()
        is_sound &= ~is_blank
        numbers = self.rows_seen + np.cumsum(~is_blank)
        self.rows_seen = int(numbers[-1])
        return Rows(
            gather=partial(_columns, values, is_sound, self._width, self._encoding),
            sound=np.flatnonzero(is_sound),
            misshapen=np.flatnonzero(~is_sound & ~is_blank),
            widths=values.widths,
            numbers=numbers,
            ends=ends,
            block=block,
            encoding=self._encoding,
        )

    def _closing_returns(self, sent: Bytes, ends: Positions) -> Positions:
        """Finds the carriage returns that are part of a line's ending.

        The first line tells whether lines end in CRLF. Any other carriage return is text.
        """
        is_return = sent[ends - 1] == _RETURN
        if self._ends_in_return is None:
            self._ends_in_return = bool(is_return[0])
        return np.extract(is_return & self._ends_in_return, ends - 1)


def _escapes(sent: Bytes) -> Positions:
    """Finds the backslashes that escape a tab, a line feed or a backslash. Any other is text."""
    at = np.flatnonzero(sent[:-2] == _BACKSLASH)  # the last byte always ends a row
    index = np.arange(at.size)
    run_start = np.maximum.accumulate(np.where(np.diff(at, prepend=-2) != 1, index, 0))
    opening = at[(index - run_start) % 2 == 0]
    return np.extract(np.isin(sent[opening + 1], (_TAB, _LINE_FEED, _BACKSLASH)), opening)


def _without(sent: Bytes, dropped: Positions) -> Bytes:
    """Removes the bytes at those positions.

    Escapes are rare, and copying the stretches between a few beats testing every byte.
    """
    if dropped.size > sent.size // 2000:
        return np.delete(sent, dropped)
    bounds = pairwise([-1, *dropped.tolist(), sent.size])
    return np.concatenate([sent[after + 1 : before] for after, before in bounds])


def _moved(positions: Positions, dropped: Positions) -> Positions:
    return positions - np.searchsorted(dropped, positions)


class _Values:
    """Locates the values that are not empty in unescaped text, with the column of each."""

    def __init__(self, text: Bytes, escaped: Positions, ends: Positions) -> None:
        self.text = text
        self._ends = ends
        self._is_value = np.zeros(text.size + 1, np.bool_)  # from the byte before the text
        np.greater(text - np.uint8(_TAB), _LINE_FEED - _TAB, out=self._is_value[1:])
        self._is_value[escaped + 1] = True
        self.edges = np.flatnonzero(self._is_value[1:] != self._is_value[:-1]).astype(np.int32)
        self.starts = self.edges[0::2]

        # A byte is a delimiter or part of a value, so counting one kind counts the other.
        value_bytes = np.zeros(self.starts.size + 1, np.int32)
        np.cumsum(self.edges[1::2] - self.starts, out=value_bytes[1:])
        values_by_end = np.searchsorted(self.starts, ends.astype(np.int32))
        delimiters_by_end = ends + 1 - value_bytes[values_by_end]
        self.widths = np.diff(delimiters_by_end, prepend=0)
        self.per_line = np.diff(values_by_end, prepend=0)
        before_line = np.repeat((delimiters_by_end - self.widths).astype(np.int32), self.per_line)
        self.column = self.starts - value_bytes[:-1] - before_line

    def last_is_empty(self) -> NDArray[np.bool_]:
        return ~self._is_value[self._ends]


def _columns(
    values: _Values, is_sound: NDArray[np.bool_], width: int, encoding: str
) -> tuple[dict[int, pa.Array], int]:
    column = values.column.astype(np.uint16)  # NumPy sorts these by radix
    is_kept = np.repeat(is_sound, values.per_line)
    column[~is_kept] = width
    order = np.argsort(column, kind="stable")[: np.count_nonzero(is_kept)]
    if not order.size:
        return {}, 0
    strings, undecodable = _strings(values, order, is_kept, encoding)

    # All filled columns share one array, end to end, with a null wherever a row has no value.
    rows = int(np.count_nonzero(is_sound))
    per_column = np.bincount(column, minlength=width)[:width]
    filled = np.flatnonzero(per_column)
    row = np.repeat(np.cumsum(is_sound, dtype=np.int32) - 1, values.per_line)
    slots = np.repeat(np.arange(filled.size) * rows, per_column[filled]) + row[order]
    size = filled.size * rows
    is_valid = np.zeros(size, np.bool_)
    is_valid[slots] = True
    _, bounds, content = strings.buffers()
    value_offsets = np.frombuffer(bounds, np.int32, order.size + 1)
    offsets = np.repeat(value_offsets, np.diff(slots, prepend=-1, append=size))
    buffers = [pa.py_buffer(np.packbits(is_valid, bitorder="little")), pa.py_buffer(offsets)]
    whole = pa.Array.from_buffers(pa.string(), size, [*buffers, content])
    columns = {c: whole.slice(n * rows, rows) for n, c in enumerate(filled.tolist())}
    return columns, undecodable


def _strings(
    values: _Values, order: Positions, is_kept: NDArray[np.bool_], encoding: str
) -> tuple[pa.Array, int]:
    """Returns the values in `order` as UTF-8, and how many held bytes that the encoding lacks."""
    # Values and the delimiters between them alternate, so this is an array without a copy.
    buffers = [None, pa.py_buffer(values.edges), pa.py_buffer(values.text)]
    pieces = pa.Array.from_buffers(pa.binary(), values.edges.size - 1, buffers)
    if _is_utf8_already(values.text, encoding):
        return pieces.take(order * 2), 0

    beyond_ascii = np.flatnonzero(values.text >= 0x80)
    foreign = np.unique(np.searchsorted(values.starts, beyond_ascii, side="right") - 1)
    foreign = foreign[is_kept[foreign]]
    sent = pieces.take(foreign * 2).to_pylist()
    decoded = [_decode(value, encoding) for value in sent]
    undecodable = sum(
        "\\x" in text and text != value.decode(encoding, "ignore")
        for value, text in zip(sent, decoded, strict=True)
    )
    piece_of_value = np.arange(values.starts.size) * 2
    piece_of_value[foreign] = len(pieces) + np.arange(foreign.size)
    pieces = pa.concat_arrays([pieces, pa.array(decoded, pa.binary())])
    return pieces.take(piece_of_value[order]), undecodable


def _is_utf8_already(text: Bytes, encoding: str) -> bool:
    if text.max() < 0x80:
        return True
    if codecs.lookup(encoding).name != "utf-8":
        return False
    buffers = [None, pa.py_buffer(np.array([0, text.size])), pa.py_buffer(text)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _decode(value: bytes, encoding: str) -> str:
    return value.decode(encoding, "backslashreplace")
