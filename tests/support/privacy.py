"""A visitor to plant, and a search of every file for what would give her away."""

import gzip
import io
import zipfile
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.steps import App, deliveries_in
from watcherd.contract.privacy import Erasure, Share, keyed_hash
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period

DAY = date(2026, 3, 2)
HIGH, LOW = "7310984455123098871", "5120033448871209934"
VISITOR = f"{HIGH}-{LOW}"
ECID = "40991827364550192837465509182736455019"
EMAIL = "odile.varga@example.org"
ADDRESS = "203.0.113.77"
MARKS = (HIGH, LOW, ECID, EMAIL, ADDRESS, f"{int(HIGH):016X}", "odiles-wish-list")


def hit(period: Period, number: int, **columns):
    """By a visitor of its own, unless `columns` says whose."""
    hour = period.hour or 0
    return {
        "date_time": f"{period.day} {hour:02}:10:{number:02}",
        "hitid_high": f"{period.day:%Y%m%d}{hour:02}",
        "hitid_low": str(number + 1),
        "post_visid_high": "1000",
        "post_visid_low": str(number + 1),
        "visid_high": "1000",
        "visid_low": str(number + 1),
        "mcvisid": f"{number + 1:038}",
        "visit_num": "1",
        "visit_page_num": str(number + 1),
        "visit_start_time_gmt": "1",
        "post_pagename": f"page{number}",
        "post_page_url": f"https://shop.example/{number}",
        "post_event_list": "1",
        "post_product_list": f"toys;kite{number};1;10",
        "post_evar5": "",
        "ip": f"198.51.100.{number}",
    } | columns


def her_hit(period: Period, number: int, **columns):
    hers = {
        "post_visid_high": HIGH,
        "post_visid_low": LOW,
        "visid_high": HIGH,
        "visid_low": LOW,
        "mcvisid": ECID,
        "ip": ADDRESS,
        "post_page_url": "https://shop.example/odiles-wish-list",
    }
    return hit(period, number, **hers | columns)


def cut_short(row) -> bytes:
    """A reject: its second value is missing."""
    first, _, *rest = row.values()
    return "\t".join([first, *rest]).encode() + b"\n"


class PrivateApp(App):
    def send(self, period, hits, **options):
        folder = self.store.parent / "feed"
        folder.mkdir(exist_ok=True)
        write_delivery(folder, "shop", period, hits, **options)
        return [one for one in deliveries_in(folder) if one.period == period]

    def change(self, feed=None, **fields):
        feed = self.app.feed.model_copy(update=feed)
        self.app = self.app.model_copy(update={"feed": feed, **fields})

    def list_as_erased(self, column, *values):
        erasure = Erasure(key="k", hashes={column: tuple(keyed_hash("k", v) for v in values)})
        self.lake.write_bytes(erasure.path, erasure.content)

    def spec(self, deliveries=(), steps=("loader",), **fields):
        share = Share(
            app="web",
            prefix="aa",
            tables=tuple(f"aa_tb_{name}" for name in ("raw", "rejects", *self.app.enrich)),
            event_table="aa_tb_event",
            other_apps=frozenset({"neighbour"}),
            other_tables=frozenset(),
            adopts=True,
        )
        return super().spec(deliveries, steps, share=share, **fields)

    def values(self, table, column):
        return sorted(self.table(table, [column])[column].to_pylist(), key=str)


def files_holding(folder, marks=MARKS) -> set[str]:
    wanted = [mark.encode().lower() for mark in marks]
    return {
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if path.is_file()
        and any(mark in text.lower() for text in _readings(path.read_bytes()) for mark in wanted)
    }


def _readings(content: bytes):
    """The bytes themselves, and whatever they decode to. Names are not trusted."""
    yield content
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        file = pq.ParquetFile(pa.BufferReader(content))
        yield repr(
            (file.read().to_pydict(), file.metadata.to_dict(), file.metadata.metadata)
        ).encode()
    elif content.startswith(b"\x1f\x8b"):
        yield from _readings(gzip.decompress(content))
    elif content.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        for name in archive.namelist():
            yield from _readings(archive.read(name))
