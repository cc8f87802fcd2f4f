import shutil
from datetime import date

import pytest

from watcherd.demo.packing import SHAPES, write_delivery
from watcherd.errors import UsageError
from watcherd.feeds.period import Period
from watcherd.watching.discovery.local_path import deliveries_at

DAY = date(2026, 3, 1)
HITS = [{"page": "a\tb\nc", "date_time": f"{day} 13:05:00"} for day in ("2026-02-28", DAY, DAY)]


def periods(found):
    return [(suite, d.period.key) for suite, _, deliveries in found.feeds for d in deliveries]


def unpack(tmp_path, folder):
    written = write_delivery(tmp_path / "packed", "shop", Period(DAY), HITS, shape="single-tar.gz")
    shutil.unpack_archive(written.data_files[0], tmp_path / folder)
    return tmp_path / folder


@pytest.mark.parametrize("marker", ["manifest", "fin", "none"])
@pytest.mark.parametrize("shape", SHAPES)
async def test_every_shape_is_found_by_its_folder_or_any_of_its_files(tmp_path, shape, marker):
    folder = tmp_path / "a b%20c"
    write_delivery(folder, "shop", Period(DAY, 12), HITS, shape=shape, marker=marker)
    written = write_delivery(
        folder, "shop", Period(DAY, 13), HITS, shape=shape, parts=2, marker=marker
    )
    found = await deliveries_at(folder)
    assert (periods(found), found.problems) == (
        [("shop", "2026-03-01T12"), ("shop", "2026-03-01T13")],
        [],
    )
    delivery = found.feeds[0].deliveries[1]
    assert [file.path for file in delivery.data_files] == [
        f"file://{p}" for p in written.data_files
    ]
    for path in (written.data_files[0], written.files[-1]):
        assert (await deliveries_at(path)).feeds == [("shop", "hourly", [delivery])]


async def test_suites_are_kept_apart_and_incomplete_deliveries_reported(tmp_path):
    write_delivery(tmp_path, "shop", Period(DAY), HITS)
    write_delivery(tmp_path / "eu", "shop_eu", Period(DAY, 0), HITS)
    write_delivery(tmp_path, "shop_eu", Period(DAY, 1), HITS).data_files[0].unlink()
    unmarked = write_delivery(tmp_path, "shop_eu", Period(DAY, 2), HITS, marker="none")
    found = await deliveries_at(tmp_path)
    assert periods(found) == [("shop", "2026-03-01"), ("shop_eu", "2026-03-01T00")]
    assert "01-shop_eu_20260301-010000.tsv.gz has not come" in found.problems[0].cause
    assert "it has no manifest" in found.problems[1].cause
    assert periods(await deliveries_at(unmarked.data_files[0])) == [("shop_eu", "2026-03-01T02")]


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("shop_20260305-070000", ("shop", "2026-03-05T07")),
        ("2026-03-05", ("feed", "2026-03-05")),
        ("downloads", ("feed", "2026-03-01")),
    ],
)
async def test_an_unpacked_delivery_is_dated_by_its_folder_or_its_hits(tmp_path, folder, expected):
    path = unpack(tmp_path, folder)
    for given in (path, path / "hit_data.tsv"):
        found = await deliveries_at(given)
        assert periods(found) == [expected]
        (lookup,) = found.feeds[0].deliveries[0].lookup_files
        assert lookup.path == f"file://{path}/column_headers.tsv"


async def test_an_archive_and_its_unpacked_copy_load_once(tmp_path):
    found = await deliveries_at(unpack(tmp_path, "packed"))
    assert periods(found) == [("shop", "2026-03-01")]
    assert "left out" in found.problems[0].cause


@pytest.mark.parametrize("shape", ["tar.gz", "zip"])
async def test_a_renamed_archive_is_dated_by_its_hits(tmp_path, shape):
    written = write_delivery(tmp_path, "shop", Period(DAY), HITS, shape=f"single-{shape}")
    renamed = written.data_files[0].rename(tmp_path / f"download.{shape}")
    assert periods(await deliveries_at(renamed)) == [("feed", "2026-03-01")]


async def test_hits_with_no_header_get_a_clear_problem(tmp_path):
    path = unpack(tmp_path, "downloads")
    (path / "column_headers.tsv").unlink()
    found = await deliveries_at(path)
    assert (found.feeds, "column_headers.tsv" in found.problems[0].cause) == ([], True)


@pytest.mark.parametrize("name", ["", "absent"])
async def test_a_path_with_no_delivery_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match="There is no"):
        await deliveries_at(tmp_path / name)
