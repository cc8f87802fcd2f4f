"""Bad rows and bad files."""

import gzip
import hashlib
import os
from dataclasses import replace
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.support.loading import DAY, bare, hits, load, pages, send, statuses, stray_files
from tests.support.steps import App
from watcherd.contract.access import Credentials, S3Access
from watcherd.contract.spec import RejectLimit
from watcherd_jobs.loader.files.damage import FaultError
from watcherd_jobs.loader.files.download import Downloader


def path_of(file):
    return Path(file.path.removeprefix("file://"))


def with_part(delivery, content=None, **changes):
    """The delivery with its last part changed. New content gets a matching size and MD5."""
    *others, part = delivery.data_files
    if content:
        content = content(path_of(part).read_bytes())
        path_of(part).write_bytes(content)
        changes = {"size": len(content), "md5": hashlib.md5(content).hexdigest()}
    return replace(delivery, data_files=(*others, replace(part, **changes)))


def flipped(content):
    return content[:-20] + bytes([content[-20] ^ 0xFF]) + content[-19:]


def of_a_later_zip_version(content):
    at = content.index(b"PK\x01\x02") + 6
    return content[:at] + b"\xff" + content[at + 1 :]


def test_a_spreadsheets_empty_rows_are_no_rejects(app, feed):
    saved = feed / "hit_data.tsv"
    saved.write_bytes(f"date_time\tpage\r\n\t\r\n{DAY} 09:00\thome\r\n".encode() + b"\t\r\n" * 20)
    (outcome,) = load(app, bare(9, [saved]))
    assert (outcome.status, outcome.raw_rows, outcome.rejects) == ("loaded", 1, 0)


def test_damaged_rows_go_to_rejects_with_their_place_and_text(app, feed):
    bad = [b"one value\n", b"2026-02-30 09:00:00\tx\n", b"\tundated\n", b"a\tb\\\nc\t\xff\n"]
    rows = [{"date_time": f"{DAY} 09:00:00", "page": b"two\nlines\xc3"}, *bad, *hits(1)]
    (outcome,) = load(app, send(feed, 9, rows))
    rejects = app.table("tb_rejects").to_pydict()

    assert (outcome.status, outcome.raw_rows, outcome.rejects) == ("loaded", 2, 4)
    assert outcome.undecodable_values == 1
    assert pages(app) == ["two\nlines\\xc3", "home0"]
    assert rejects["file"] == ["01-shop_20260302-090000.tsv.gz"] * 4
    assert rejects["row_number"] == [2, 3, 4, 5]
    assert rejects["row_text"] == [
        "one value",
        "2026-02-30 09:00:00\tx",
        "\tundated",
        "a\tb\\\nc\t\\xff",
    ]
    assert rejects["reason"][0] == "1 value, but the header has 2"
    assert rejects["reason"][1].startswith("date_time is not a time")

    load(app, send(feed, 9, hits(6)))
    assert app.table("tb_rejects").num_rows == 0


def test_a_delivery_is_damaged_when_its_rejects_pass_both_limits(spark, tmp_path, feed):
    app = App(spark, tmp_path / "lake", max_rejects=RejectLimit(rows=2, share=0.1))
    mixes = [(1, 2), (1, 3), (27, 3), (26, 3), (0, 1)]
    deliveries = [send(feed, n, hits(good) + [b"x\n"] * bad) for n, (good, bad) in enumerate(mixes)]
    uncounted = with_part(
        replace(send(feed, 9, hits(26) + [b"x\n"] * 3), records=None), records=None
    )
    outcomes = load(app, *deliveries, uncounted)

    assert statuses(outcomes) == ["loaded", "damaged", "loaded", "damaged", "damaged", "damaged"]
    assert all("row 27: 1 value, but the header has 2" in outcomes[n].cause for n in (3, 5))
    assert stray_files(app) == set()


def test_each_damage_is_named_while_old_rows_stay_and_the_others_load(app, feed):
    def part(hour, **options):
        return send(feed, hour, hits(50, "new"), parts=2, **options)

    def with_wrong_lookups(delivery):
        return replace(delivery, lookup_files=(replace(delivery.lookup_files[0], md5="0" * 32),))

    def without_last_part(delivery):
        path_of(delivery.data_files[-1]).unlink()
        return delivery

    load(app, send(feed, 0, hits(1, "old")))
    damaged = {
        "02-shop_20260302-000000.tsv.gz has MD5": with_part(part(0), md5="0" * 32),
        "02-shop_20260302-010000.tsv.gz is cut short": with_part(part(1), lambda c: c[:-9]),
        "020000.tsv.gz holds 25 rows, but its manifest says 26": with_part(part(2), records=26),
        "030000.txt gives a total of 49 records": replace(part(3), records=49),
        "040000.tsv.gz came with no column_headers.tsv": part(4, send_lookups=False),
        "050000.zip is cut short": with_part(part(5, shape="zip"), lambda c: c[:-9]),
        "060000.tar.gz is cut short": with_part(part(6, shape="tar.gz"), lambda c: c[:-4]),
        "070000.tsv.gz is cut short or is not valid gzip": with_part(part(7), flipped),
        "080000.tsv.gz is cut short or is not valid gzip": with_part(part(8), gzip.decompress),
        "090000-lookup_data.tar.gz has MD5": with_wrong_lookups(part(9)),
        "02-shop_20260302-100000.tsv.gz is no longer at": without_last_part(part(10)),
        "lookup_data.tar.gz has a column_headers.tsv of 0 rows": part(
            11, lookups={"column_headers.tsv": b""}
        ),
        "120000.zip has MD5": with_part(part(12, shape="zip"), md5="0" * 32),
        "130000.zip is cut short or is not valid zip": with_part(
            part(13, shape="zip"), of_a_later_zip_version
        ),
    }
    *outcomes, sound = load(app, *damaged.values(), send(feed, 23, hits(1, "sound")))

    for expected, outcome in zip(damaged, outcomes, strict=True):
        assert outcome.status == "damaged"
        assert expected in outcome.cause
    assert sound.status == "loaded"
    assert pages(app) == ["old0", "sound0"]
    assert stray_files(app) == set()


def test_files_past_the_limits_are_refused(app, feed):
    header = feed / "column_headers.tsv"
    header.write_text("page\n")
    (feed / "row.tsv.gz").write_bytes(gzip.compress(b"x" * (9 << 20)))
    (feed / "bomb.tsv.gz").write_bytes(gzip.compress(b"x" * (4 << 20) + b"\n") * 100)
    long_row, bomb = load(
        app, bare(0, [feed / "row.tsv.gz"], [header]), bare(1, [feed / "bomb.tsv.gz"], [header])
    )
    assert "row.tsv.gz has a row of over 8 MiB" in long_row.cause
    assert "bomb.tsv.gz expands to over 500 times its size" in bomb.cause
    assert stray_files(app) == set()


def test_a_whole_day_is_held_back_only_by_a_gap(app, feed):
    def spoilt(hour, day):
        return with_part(send(feed, hour, hits(2, "bad"), day), md5="0" * 32)

    other_day = date(2026, 3, 3)
    load(app, send(feed, 0, hits(1, "old"), other_day))
    deliveries = [
        spoilt(0, DAY),
        send(feed, 1, hits(1, "waits")),
        spoilt(0, other_day),
        send(feed, 1, hits(1, "new"), other_day),
    ]
    outcomes = load(app, *deliveries, whole_days=True)

    assert statuses(outcomes) == ["damaged", "held_back", "damaged", "loaded"]
    assert "01-shop_20260302-000000.tsv.gz has MD5" in outcomes[1].cause
    assert pages(app) == ["old0", "new0"]
    assert stray_files(app) == set()


def test_a_delivery_that_was_sent_again_since_its_listing_is_not_damaged(app, feed):
    same_size = send(feed, 0, hits(1, "aaaa"), shape="plain")
    send(feed, 0, hits(1, "bbbb"), shape="plain")
    growing = send(feed, 1, hits(1))
    path_of(growing.data_files[0]).write_bytes(b"the first bytes")
    assert statuses(load(app, same_size, growing)) == ["replaced", "replaced"]


def test_a_file_with_no_md5_that_changes_under_the_reader_is_replaced(feed):
    (feed / "hit_data.tsv").write_bytes(b"a\n")
    (file,) = bare(0, [feed / "hit_data.tsv"]).data_files
    with pytest.raises(FaultError) as raised, Downloader(None, Credentials()).open(file) as source:
        source.read()
        os.utime(feed / "hit_data.tsv", (0, 0))
    assert raised.value.fault.kind == "replaced"


@pytest.fixture
def refusing_bucket():
    class Refuse(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(403)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuse) as server:
        Thread(target=server.serve_forever, args=(0.05,)).start()
        yield S3Access(
            endpoint=f"http://127.0.0.1:{server.server_port}",
            region="us-east-1",
            access_key_id="key",
            secret_access_key="secret",
        )
        server.shutdown()


def test_a_source_that_refuses_fails_the_step_and_can_pass(app, feed, refusing_bucket):
    sound = send(feed, 0, hits(1))
    refused = with_part(send(feed, 1, hits(1)), path="s3://feeds/01-part.tsv.gz")
    app.credentials = Credentials(connections={"aws": refusing_bucket})
    step = app.attempt([sound, refused], source_connection="aws")["loader"]

    assert (step.status, step.retryable) == ("failed", True)
    assert step.error.startswith("01-part.tsv.gz could not be read")
    assert stray_files(app) == set()
