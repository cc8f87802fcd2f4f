"""The row parser on blocks of several tiles, against the format's rules."""

import random

import pytest

from tests.jobs.loader.test_rows import parse, reference
from watcherd_jobs.loader.files import rows

VALUES = [b""] * 12 + [b"a", b"long value", b"\\\t", b"\\\n", b"\\\\", b"\\", b"\xc3\xa9", b"\xc3"]


@pytest.mark.parametrize("tile_size", [1, 16, 100])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_tiles_with_different_columns_filled_are_joined(monkeypatch, tile_size, encoding, ending):
    monkeypatch.setattr(rows, "_TILE_SIZE", tile_size)
    draw = random.Random(tile_size)
    widths = draw.choices([5, 5, 5, 5, 1, 4, 6], k=150)
    content = b"".join(b"\t".join(draw.choices(VALUES, k=width)) + ending for width in widths)
    assert parse(content, 5, buffer=500, encoding=encoding) == reference(content, 5, encoding)
