"""Large blocks: their tiles are joined by the format's rules, and their rows split into files."""

import random

import pytest

from tests.crashes.stand_in import StandIn
from tests.jobs.loader.test_rows import parse, reference
from tests.support.loading import hits, load, pages, send
from tests.support.steps import App
from watcherd_jobs.loader.files import chunks, rows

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


def test_a_block_with_the_rows_of_several_files_is_split_evenly(monkeypatch, tmp_path, feed):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 10)
    app = App(StandIn(), tmp_path / "lake")
    load(app, send(feed, 9, hits(32)))

    assert [file.rows for file in app.lake.table("aa_tb_raw").files()] == [11, 11, 10]
    assert pages(app) == [f"home{n}" for n in range(32)]
