"""Parses blocks of Adobe's tab-separated rows into Arrow columns.

Nine values in ten are empty, and a CSV reader pays for each. This finds only the runs of bytes
between delimiters, with NumPy, and works out each one's column from the bytes before it.

Turning rows into columns jumps about in memory, which is faster within the CPU's cache. So a
block is parsed in tiles of a few hundred rows, whose columns are then joined.
"""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from watcherd_jobs.loader.files import blocks

Positions = NDArray[np.int64]
Indices = NDArray[np.int32]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

_TAB, _LINE_FEED, _RETURN, _BACKSLASH = b"\t\n\r\\"
_TILE_SIZE = 768 << 10


@dataclass(frozen=True)
class Reject:
    row: int  # in its file, from 1
    reason: str
    text: str  # as it was sent


@dataclass(frozen=True)
class Rows:
    """Holds the parsed rows of one block."""

    columns: dict[int, pa.Array]  # by position in the header, less those with no value
    undecodable_values: int
    sound: Positions  # the lines that the columns hold
    misshapen: Positions  # the lines with another number of values
    widths: Positions  # these three are by line, and lines include blank ones
    numbers: Positions
    ends: Positions
    block: bytes
    encoding: str

    def reject(self, line: int, reason: str) -> Reject:
        text = self.block[self.ends[line - 1] + 1 if line else 0 : self.ends[line]]
        return Reject(int(self.numbers[line]), reason, _decode(text, self.encoding))


@dataclass(frozen=True)
class _Tile:
    """Holds a few consecutive lines of a block, with the sound ones turned into columns."""

    widths: Positions  # these three are by line
    is_blank: Flags
    is_sound: Flags
    rows: int  # the sound lines
    filled: Positions  # the columns that have a value
    offsets: Indices  # where each cell starts in `content`, column by column, and then its end
    content: pa.Buffer
    undecodable_values: int

    def stretches(self, columns: Positions) -> pa.Array:
        """Returns each column's stretch, which is the text of all its cells in this tile.

        `columns` are in order, and include all that the tile has filled.
        """
        starts = self.offsets[:: self.rows][self.filled.searchsorted(columns)]
        return _pieces(np.append(starts, self.offsets[-1]), self.content)

    def move_offsets(self, columns: Positions, starts: Indices, out: Indices) -> None:
        """Fills `out` with the cells' offsets in a text where the stretches begin at `starts`."""
        places = columns.searchsorted(self.filled)
        offsets = self.offsets[:-1].reshape(-1, self.rows)
        out[places] = offsets + (starts[places] - offsets[:, :1])
        is_empty = np.ones(columns.size, np.bool_)
        is_empty[places] = False
        out[is_empty] = starts[is_empty]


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
        escapes = _escapes(block)
        # BytesIO finds the line feeds in half the time that NumPy takes.
        ends = np.fromiter(map(len, BytesIO(block)), np.int64).cumsum() - 1
        ends = np.delete(ends, np.searchsorted(ends, escapes[sent[escapes + 1] == _LINE_FEED]))
        if np.diff(ends, prepend=-1).max() - 1 > blocks.MAX_ROW:
            raise blocks.too_long()

        dropped = np.sort(np.concatenate([escapes, self._closing_returns(sent, ends)]))
        tiles = list(map(self._tile, _in_tiles(sent, ends, escapes + 1, dropped)))

        is_blank = np.concatenate([tile.is_blank for tile in tiles])
        is_sound = np.concatenate([tile.is_sound for tile in tiles])
        numbers = self.rows_seen + np.cumsum(~is_blank)
        self.rows_seen = int(numbers[-1])
        return Rows(
            columns=_columns(tiles),
            undecodable_values=sum(tile.undecodable_values for tile in tiles),
            sound=np.flatnonzero(is_sound),
            misshapen=np.flatnonzero(~is_sound & ~is_blank),
            widths=np.concatenate([tile.widths for tile in tiles]),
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

    def _tile(self, values: "_Values") -> _Tile:
        is_bare = (values.widths == 1) & (self._width > 1)
        is_blank = (values.per_line == 0) & (is_bare | self._blank_tabs)
        is_sound = values.widths == self._width
        if self._spare_tab:
            is_sound |= (values.widths == self._width + 1) & values.last_is_empty()
        is_sound &= ~is_blank

        filled, cells = values.by_column(is_sound, self._width)
        pieces, undecodable = values.pieces, 0
        if not _is_utf8_already(values.text, self._encoding):
            pieces, undecodable = _decoded(values, cells.ravel(), self._encoding)
        _, bounds, content = pc.take(pieces, cells.ravel(), boundscheck=False).buffers()
        offsets = np.frombuffer(bounds, np.int32, cells.size + 1)
        rows = cells.shape[1]
        return _Tile(values.widths, is_blank, is_sound, rows, filled, offsets, content, undecodable)


def _backslashes(block: bytes) -> Iterator[int]:
    """Finds each backslash. They are rare, and `find` skips bytes faster than NumPy tests them."""
    at = -1
    while (at := block.find(b"\\", at + 1, -2)) >= 0:  # the last byte always ends a row
        yield at


def _escapes(block: bytes) -> Positions:
    """Finds the backslashes that escape a tab, a line feed or a backslash. Any other is text."""
    at = np.fromiter(_backslashes(block), np.int64)
    index = np.arange(at.size)
    run_start = np.maximum.accumulate(np.where(np.diff(at, prepend=-2) != 1, index, 0))
    opening = at[(index - run_start) % 2 == 0]
    following = np.frombuffer(block, np.uint8)[opening + 1]
    is_escaped = (following == _TAB) | (following == _LINE_FEED) | (following == _BACKSLASH)
    return np.extract(is_escaped, opening)


def _in_tiles(
    sent: Bytes, ends: Positions, escaped: Positions, dropped: Positions
) -> Iterator["_Values"]:
    """Cuts a block at the ends of lines, and locates the values of each tile."""
    is_last = np.diff(ends // _TILE_SIZE, append=-1) != 0
    bounds = np.concatenate([[0], ends[is_last] + 1])
    shares = (np.split(own, own.searchsorted(bounds[1:-1])) for own in (ends, escaped, dropped))
    for (start, stop), *own in zip(pairwise(bounds.tolist()), *shares, strict=True):
        yield _Values(sent[start:stop], *(positions - start for positions in own))


def _without(sent: Bytes, dropped: Positions) -> Bytes:
    """Removes the bytes at those positions.

    Escapes are rare, and copying the stretches between a few beats testing every byte.
    """
    if dropped.size > sent.size // 500:
        return np.delete(sent, dropped)
    bounds = pairwise([-1, *dropped.tolist(), sent.size])
    return np.concatenate([sent[after + 1 : before] for after, before in bounds])


class _Values:
    """Locates the values that are not empty in some whole lines, with the column of each."""

    def __init__(
        self, sent: Bytes, ends: Positions, escaped: Positions, dropped: Positions
    ) -> None:
        self.text = text = _without(sent, dropped) if dropped.size else sent
        self._ends = ends = ends - dropped.searchsorted(ends)
        self._is_value = np.empty(text.size + 1, np.bool_)  # from the byte before the text
        self._is_value[0] = False
        is_value = np.not_equal(text, _TAB, out=self._is_value[1:])
        is_value[ends] = False
        is_value[escaped - dropped.searchsorted(escaped)] = True
        edges = (is_value != self._is_value[:-1]).nonzero()[0]

        # Runs of delimiters and values alternate, so the values are the odd pieces of an array
        # that needs no copy. Its last piece is empty.
        self.bounds = bounds = np.empty(edges.size + 3, np.int32)
        bounds[0], bounds[1:-2], bounds[-2:] = 0, edges, text.size
        self.pieces = _pieces(bounds, pa.py_buffer(text))

        # A value's column is the number of delimiters between its line's start and itself.
        run_ends = bounds[1:-1:2]
        delimiters = (run_ends - bounds[0:-2:2]).cumsum(dtype=np.int64)
        values_by_end = edges.searchsorted(ends, "right") // 2
        delimiters_by_end = delimiters[values_by_end] - (run_ends[values_by_end] - ends - 1)
        self.widths = _steps(delimiters_by_end)
        self.per_line = _steps(values_by_end)
        self._column = delimiters[:-1]
        self._column -= (delimiters_by_end - self.widths).repeat(self.per_line)

    def last_is_empty(self) -> Flags:
        return ~self._is_value.take(self._ends)

    def by_column(self, is_wanted: Flags, width: int) -> tuple[Positions, Indices]:
        """Returns the columns that have a value in the wanted lines, and the cells of each.

        A cell is the number of its value's piece, or of the empty one.
        """
        column, per_row = self._column, self.per_line
        piece = np.arange(1, 2 * column.size, 2, dtype=np.int32)
        if not is_wanted.all():
            is_kept = is_wanted.repeat(per_row)
            column, piece, per_row = column[is_kept], piece[is_kept], per_row[is_wanted]
        is_filled = np.zeros(width, np.bool_)
        is_filled[column] = True
        filled, rows = is_filled.nonzero()[0], per_row.size
        first_cell = np.zeros(width, np.int64)
        first_cell[filled] = np.arange(filled.size) * rows
        place = first_cell.take(column, mode="clip")  # faster than checking the bounds
        place += np.arange(rows).repeat(per_row)
        cells = np.full((filled.size, rows), len(self.pieces) - 1, np.int32)
        cells.ravel()[place] = piece
        return filled, cells


def _steps(totals: Positions) -> Positions:
    """Undoes a running sum, faster on short arrays than `np.diff(totals, prepend=0)`."""
    steps = totals.copy()
    steps[1:] -= totals[:-1]
    return steps


def _pieces(bounds: Indices, text: pa.Buffer) -> pa.Array:
    """Returns the text between each bound and the next, without copying it."""
    return pa.Array.from_buffers(pa.binary(), bounds.size - 1, [None, pa.py_buffer(bounds), text])


def _columns(tiles: Sequence[_Tile]) -> dict[int, pa.Array]:
    """Joins the tiles' columns. All share one array, end to end, in which an empty text is null."""
    filled = np.unique(np.concatenate([tile.filled for tile in tiles]))
    if not filled.size:
        return {}
    rows = sum(tile.rows for tile in tiles)
    tiles = [tile for tile in tiles if tile.rows]

    # The text is copied a stretch at a time, and the offsets then follow their stretches.
    stretches = pa.concat_arrays([tile.stretches(filled) for tile in tiles])
    order = np.arange(len(stretches)).reshape(len(tiles), filled.size).T.ravel()
    _, bounds, content = stretches.take(order).buffers()
    starts = np.frombuffer(bounds, np.int32, order.size + 1)

    offsets = np.empty(filled.size * rows + 1, np.int32)
    offsets[-1], top = starts[-1], 0
    for number, tile in enumerate(tiles):
        own = offsets[:-1].reshape(filled.size, rows)[:, top : top + tile.rows]
        tile.move_offsets(filled, starts[number : -1 : len(tiles), None], out=own)
        top += tile.rows
    is_valid = np.packbits(offsets[1:] != offsets[:-1], bitorder="little")
    buffers = [pa.py_buffer(is_valid), pa.py_buffer(offsets), content]
    whole = pa.Array.from_buffers(pa.string(), offsets.size - 1, buffers)
    return {c: whole.slice(n * rows, rows) for n, c in enumerate(filled.tolist())}


def _decoded(values: _Values, cells: Indices, encoding: str) -> tuple[pa.Array, int]:
    """Converts to UTF-8 the cells that are not ASCII, and points them at their new pieces.

    It returns all pieces, old and new, and how many cells held bytes that the encoding lacks.
    """
    beyond_ascii = np.flatnonzero(values.text >= 0x80).astype(np.int32)
    is_foreign = np.zeros(len(values.pieces), np.bool_)
    is_foreign[values.bounds.searchsorted(beyond_ascii, "right") - 1] = True
    foreign = np.flatnonzero(is_foreign.take(cells))
    sent = values.pieces.take(cells[foreign]).to_pylist()
    decoded = [_decode(value, encoding) for value in sent]
    undecodable = sum(
        "\\x" in text and text != value.decode(encoding, "ignore")
        for value, text in zip(sent, decoded, strict=True)
    )
    cells[foreign] = len(values.pieces) + np.arange(foreign.size)
    return pa.concat_arrays([values.pieces, pa.array(decoded, pa.binary())]), undecodable


def _is_utf8_already(text: Bytes, encoding: str) -> bool:
    if codecs.lookup(encoding).name != "utf-8":
        return bool(text.max() < 0x80)
    buffers = [None, pa.py_buffer(np.array([0, text.size])), pa.py_buffer(text)]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _decode(value: bytes, encoding: str) -> str:
    return value.decode(encoding, "backslashreplace")
