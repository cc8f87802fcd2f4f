"""Reads and writes Thrift's compact protocol, as much of it as a Parquet footer uses.

pyarrow cannot change a footer. Thrift's own package needs classes that are generated from a
schema, and drops the fields that those lack. Here a struct keeps every field, by its number.
"""

from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST = range(1, 10)
STRUCT = 12

# By field number: its type and value. A list's value is its items' type and the items.
Struct = dict[int, tuple[int, Any]]

_WIDTHS = {TRUE: 1, FALSE: 1, BYTE: 1, DOUBLE: 8}  # in bytes; a flag has one only in a list
_LONG_LIST = 15


def loads(content: bytes) -> Struct:
    return _read_struct(content, 0)[0]


def dumps(struct: Struct) -> bytes:
    out = bytearray()
    _write(out, STRUCT, struct)
    return bytes(out)


def _read_struct(content: bytes, at: int) -> tuple[Struct, int]:
    struct: Struct = {}
    number = 0
    while header := content[at]:
        kind, step, at = header & 0xF, header >> 4, at + 1
        number, at = (number + step, at) if step else _read(content, at, I16)
        value, at = (None, at) if kind <= FALSE else _read(content, at, kind)
        struct[number] = kind, value
    return struct, at + 1


def _read(content: bytes, at: int, kind: int) -> tuple[Any, int]:
    """Returns the value at a position, and the position after it."""
    if I16 <= kind <= I64:
        zigzag, at = _read_varint(content, at)
        return zigzag >> 1 ^ -(zigzag & 1), at
    if kind == STRUCT:
        return _read_struct(content, at)
    if kind == LIST:
        kind, count, at = content[at] & 0xF, content[at] >> 4, at + 1
        if count == _LONG_LIST:
            count, at = _read_varint(content, at)
        items = []
        for _ in range(count):
            item, at = _read(content, at, kind)
            items.append(item)
        return (kind, items), at
    size, at = _read_varint(content, at) if kind == BINARY else (_WIDTHS[kind], at)
    return content[at : at + size], at + size


def _read_varint(content: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := content[at]) > 0x7F:
        value |= (byte & 0x7F) << shift
        shift, at = shift + 7, at + 1
    return value | byte << shift, at + 1


def _write(out: bytearray, kind: int, value: Any) -> None:
    if I16 <= kind <= I64:
        _write_varint(out, value << 1 ^ value >> 63)
    elif kind == STRUCT:
        last = 0
        for number, (kind, field) in sorted(value.items()):
            if number - last <= 0xF:
                out.append(number - last << 4 | kind)
            else:
                out.append(kind)
                _write(out, I16, number)
            if kind > FALSE:
                _write(out, kind, field)
            last = number
        out.append(0)
    elif kind == LIST:
        kind, items = value
        out.append(min(len(items), _LONG_LIST) << 4 | kind)
        if len(items) >= _LONG_LIST:
            _write_varint(out, len(items))
        for item in items:
            _write(out, kind, item)
    else:
        if kind == BINARY:
            _write_varint(out, len(value))
        out += value


def _write_varint(out: bytearray, value: int) -> None:
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
