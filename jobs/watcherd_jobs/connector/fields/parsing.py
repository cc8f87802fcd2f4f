"""Turns text into XDM's types, a column at a time. What cannot be read becomes null."""

from binascii import hexlify
from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.connector.fields.shapes import NUMBER
from watcherd_jobs.hits.values import COUNT, TEXT, numbers, text, without

Parse = Callable[[pa.Array], pa.Array]

_LARGEST_HALF = str(2**64 - 1)
_FLAGS = dict.fromkeys(("1", "y", "yes", "true"), True)
_FLAGS |= dict.fromkeys(("0", "n", "no", "false"), False)


def matching(values: pa.Array, pattern: str) -> pa.Array:
    return without(values, pc.invert(pc.match_substring_regex(values, f"^(?:{pattern})$")))


def part(values: pa.Array, pattern: str) -> pa.Array:
    """Extracts the pattern's group named `part` from each value."""
    return text(pc.struct_field(pc.extract_regex(values, pattern), "part"))


def translated(values: pa.Array, meanings: Mapping[str, object]) -> pa.Array:
    positions = pc.index_in(pc.ascii_lower(values), pa.array(list(meanings)))
    return pa.array(list(meanings.values())).take(positions)


def integer(values: pa.Array) -> pa.Array:
    return part(values, r"^\s*\+?(?P<part>-?[0-9]{1,18})(?:\.0*)?\s*$").cast(COUNT)


def number(values: pa.Array) -> pa.Array:
    digits = r"-?(?:[0-9]{1,100}\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
    return part(values, rf"^\s*\+?(?P<part>{digits})\s*$").cast(NUMBER)


def boolean(values: pa.Array) -> pa.Array:
    return translated(pc.ascii_trim_whitespace(values), _FLAGS)


def nearest_number(amounts: pa.Array) -> pa.Array:
    """Converts decimals to the nearest floats, by way of text.

    Arrow's direct cast may miss by one bit, which would print 19.99 with 15 decimals.
    """
    return amounts.cast(TEXT).cast(NUMBER)


def hex_pair(high: pa.Array, low: pa.Array) -> pa.Array:
    """Writes an id's two unsigned 64-bit halves in hexadecimal, as Adobe does outside its feeds."""
    pair = pc.binary_join_element_wise(_hexadecimal(high), _hexadecimal(low), "-")
    return without(pair, pc.equal(pair, f"{0:016}-{0:016}"))


def unsigned(halves: pa.Array) -> pa.Array:
    """Reads halves of ids as unsigned 64-bit numbers."""
    is_too_large = pc.or_(
        pc.greater(pc.binary_length(halves), 20),
        pc.greater(pc.ascii_lpad(halves, 20, "0"), _LARGEST_HALF),
    )
    is_odd = pc.or_(is_too_large, pc.invert(pc.ascii_is_decimal(halves)))
    return without(halves, is_odd).cast(pa.uint64())


def _hexadecimal(halves: pa.Array) -> pa.Array:
    values = unsigned(halves)
    digits = hexlify(numbers(values.fill_null(0)).astype(">u8").tobytes()).upper()
    fixed = pa.Array.from_buffers(pa.binary(16), len(values), [None, pa.py_buffer(digits)])
    return without(fixed.cast(TEXT), values.is_null())
