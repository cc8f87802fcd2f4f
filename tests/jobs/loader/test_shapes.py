"""Every way of packing hits gives the same rows."""

import csv
import gzip
import io
import tarfile
import zipfile
from datetime import date

import polars as pl
import pytest

from tests.support.loading import DAY, bare, hits, load, pages, send, statuses
from tests.support.shared import FULL_HEADER, REAL_DELIVERY, needs_real_feeds
from tests.support.steps import App
from watcherd.demo.packing import SHAPES, encode_rows, write_delivery
from watcherd.feeds.period import Period
from watcherd_jobs.hits.stored import Stored, read_lookup

COLUMNS = ["date_time", "page", "shop.item-name", "old (deprecated)", "undocumented"]
VALUES = ["red\nhat", "a\tb", "end\\", "C:\\dir", "a\rb", "NULL", "007", "café", '"a, b"', None]
HITS = [
    dict(zip(COLUMNS, [f"{DAY} 09:00:{n:02}", value, f"item{n}", None, "x"], strict=True))
    for n, value in enumerate(VALUES)
]
SENT = [{name: value for name, value in hit.items() if value} for hit in HITS]
ROWS = b"".join(encode_rows(SENT, COLUMNS, "utf-8"))
HEADER = "\t".join(COLUMNS).encode() + b"\n"
BROWSERS = {"browser.tsv": {"1": "Lynx"}}


def rows_by_period(app):
    table = pl.read_delta(str(app.store / "aa_tb_raw")).sort("date_time")
    return [
        rows.select(COLUMNS).to_dicts()
        for rows in table.sort("period", maintain_order=True).partition_by("period")
    ]


def browsers(app, period):
    record = Stored(app.lake, "aa").record(period)
    return read_lookup(app.lake, "aa", record, "browser")["name"].to_pylist()


def saved(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def tarred(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def test_adobes_shapes_give_identical_rows(app, feed):
    deliveries = [
        send(feed, hour, SENT, columns=COLUMNS, lookups=BROWSERS, shape=shape, parts=3)
        for hour, shape in enumerate(SHAPES)
    ]
    outcomes = load(app, *deliveries)

    assert [(o.status, o.raw_rows, o.dates) for o in outcomes] == [("loaded", 10, (DAY,))] * 7
    assert rows_by_period(app) == [HITS] * 7
    assert [browsers(app, outcome.period) for outcome in outcomes] == [["Lynx"]] * 7
    assert pages(app) == VALUES * 7
    assert len(list(app.store.glob("_watcherd/aa/lookups/*"))) == 1
    assert len(list(app.store.glob("_watcherd/aa/headers/*"))) == 1
    assert app.table("tb_rejects").num_rows == 0


def test_unpacked_and_exported_files_give_the_same_rows(app, feed):
    def as_csv(separator):
        text = io.StringIO()
        rows = [COLUMNS, *(hit.values() for hit in HITS), [""] * 5]
        csv.writer(text, delimiter=separator).writerows(rows)
        return text.getvalue().encode("utf-8-sig")

    header = saved(feed / "column_headers.tsv", HEADER)
    windows = b"".join(row[:-1] + b"\r\n" for row in encode_rows(SENT, COLUMNS, "utf-8"))
    in_folder = {
        "./a/hit_data.tsv": ROWS,
        "./a/._hit_data.tsv": b"?",
        "./a/column_headers.tsv": HEADER,
    }
    two_gzips = gzip.compress(ROWS[:50]) + gzip.compress(ROWS[50:])
    deliveries = [
        bare(0, [saved(feed / "hit_data.tsv", ROWS)], [header]),
        bare(1, [saved(feed / "headed.tsv", HEADER.upper() + ROWS)], [header]),
        bare(2, [saved(feed / "tabs.csv", HEADER + ROWS + b"\n\n")]),
        bare(3, [saved(feed / "commas.csv", as_csv(","))]),
        bare(4, [saved(feed / "semicolons.csv.gz", gzip.compress(as_csv(";")))]),
        bare(5, [saved(feed / "windows.tsv", b"\xef\xbb\xbf" + windows)], [header]),
        bare(6, [tarred(feed / "folder.tar.gz", in_folder)]),
        bare(7, [saved(feed / "two.tsv.gz", two_gzips)], [header]),
    ]
    assert [outcome.cause for outcome in load(app, *deliveries)] == [None] * 8
    assert rows_by_period(app) == [HITS] * 8


def test_a_deliverys_own_header_and_lookups_win_over_borrowed_ones(app, feed):
    def single(hour, **options):
        written = write_delivery(
            feed, "shop", Period(DAY, hour), hits(1, f"h{hour}-"), shape="single-tar.gz", **options
        )
        return written.data_files

    first = single(0, lookups=BROWSERS)
    borrower = single(1, send_lookups=False)
    own = single(2, columns=["page", "date_time"], lookups={"browser.tsv": {"1": "Links"}})
    load(app, bare(0, first), bare(1, borrower, first), bare(2, own, first))

    assert pages(app) == ["h0-0", "h1-0", "h2-0"]
    assert [browsers(app, f"{DAY}T0{hour}") for hour in range(3)] == [["Lynx"], ["Lynx"], ["Links"]]


def test_settings_name_the_event_file_and_the_lookups(spark, tmp_path, feed):
    members = {
        "column_headers.tsv": HEADER,
        "clicks.tsv": ROWS,
        "browser.tsv": b"1\tLynx",
        "os.tsv": b"",
    }
    delivery = bare(0, [tarred(feed / "renamed.tar.gz", members)])
    (outcome,) = load(App(spark, tmp_path / "lake"), delivery)
    assert "renamed.tar.gz has no member hit_data.tsv" in outcome.cause
    assert "clicks.tsv" in outcome.cause

    app = App(spark, tmp_path / "lake", event_file="click*.tsv", lookup_files=["browser.tsv"])
    assert statuses(load(app, delivery)) == ["loaded"]
    assert list(Stored(app.lake, "aa").record(outcome.period).lookups) == ["browser"]


def test_links_and_members_that_leave_their_folder_are_not_followed(app, feed):
    header = saved(feed / "column_headers.tsv", HEADER)
    outside = saved(feed / "outside.tsv", ROWS)
    with tarfile.open(feed / "link.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("hit_data.tsv")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
    with zipfile.ZipFile(feed / "link.zip", "w") as archive:
        link = zipfile.ZipInfo("hit_data.tsv")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(outside))
    tarred(feed / "up.tar.gz", {"../hit_data.tsv": ROWS, "/hit_data.tsv": ROWS})

    names = ("link.tar.gz", "link.zip", "up.tar.gz")
    outcomes = load(app, *(bare(n, [feed / name], [header]) for n, name in enumerate(names)))
    assert all("has no member hit_data.tsv" in outcome.cause for outcome in outcomes)
    assert app.table("tb_raw").num_rows == 0


def test_a_large_part_becomes_several_files_in_order(app, feed):
    rows = [
        hit | {"late": "x" if n == 119_999 else ""} for n, hit in enumerate(hits(120_000, "p" * 70))
    ]
    (outcome,) = load(app, send(feed, 9, rows, columns=["date_time", "page", "late"]))
    files = Stored(app.lake, "aa").files([outcome.period])

    assert len(files) > 1
    assert "late" not in app.lake.read(files[0]).column_names
    assert pages(app) == [row["page"] for row in rows]
    assert app.table("tb_raw")["late"].to_pylist() == [None] * 119_999 + ["x"]


@pytest.mark.parametrize(("zone", "day"), [("America/New_York", 1), (None, 2)])
def test_without_date_time_the_epoch_or_the_period_dates_a_hit(spark, tmp_path, feed, zone, day):
    app = App(spark, tmp_path / "lake", timezone=zone)
    hit = {"hit_time_gmt": "1772413200"}  # 2 March, 01:00 UTC
    (outcome,) = load(app, send(feed, 9, [hit], columns=list(hit)))
    assert outcome.dates == (date(2026, 3, day),)


@needs_real_feeds
def test_the_real_delivery(spark, tmp_path):
    app = App(spark, tmp_path / "lake", report_suite="zwitchdev", frequency="daily")
    (outcome,) = app.run(REAL_DELIVERY, ("loader",))["loader"].deliveries
    raw = pl.read_delta(str(app.store / "aa_tb_raw"))
    record = Stored(app.lake, "aa").record("2015-07-13")
    browser = pl.from_arrow(read_lookup(app.lake, "aa", record, "browser"))
    languages = read_lookup(app.lake, "aa", record, "languages")

    assert (outcome.raw_rows, outcome.rejects, outcome.dates) == (592, 0, (date(2015, 7, 13),))
    assert raw.shape == (592, 294 + 2)
    assert raw.select("post_visid_high", "post_visid_low").n_unique() == 338
    assert raw["date_time"].str.starts_with("2015-07-13 15").sum() == 56
    names = raw.join(browser, left_on="browser", right_on="id")["name"]
    assert (names == "Google Chrome 43.0").sum() == 326
    assert browser.height == 195_726
    assert any("Norwegian Bokmål" in name for name in languages["name"].to_pylist())


@needs_real_feeds
def test_every_column_of_a_full_header_is_read_by_its_own_name(app, feed):
    columns = FULL_HEADER.read_text().rstrip("\r\n\t").split("\t")
    hit = {name: f"value of {name}" for name in columns} | {"date_time": f"{DAY} 09:00:00"}
    lookups = {"column_headers.tsv": FULL_HEADER.read_bytes()}
    load(app, send(feed, 9, [hit], columns=columns, lookups=lookups))

    assert len(hit) == 1178
    assert app.table("tb_raw", columns).to_pylist() == [hit]
    assert pl.read_delta(str(app.store / "aa_tb_raw")).select(columns).to_dicts() == [hit]
