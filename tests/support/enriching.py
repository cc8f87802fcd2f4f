"""Literal hits for the enrich processes, and their tables as plain rows."""

from datetime import UTC, datetime
from itertools import count
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from tests.support.steps import ENRICH, App
from watcherd.contract.enrich import UPLOAD_FILTERS
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd_jobs.enrich.product import product_rows
from watcherd_jobs.hits.columns.declaring import filled
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.columns.product_columns import PRODUCT_COLUMNS, Products
from watcherd_jobs.hits.event_ids import usual_ids
from watcherd_jobs.hits.filters import counted_rows
from watcherd_jobs.hits.hits import Hits, Origin, raw_schema

ZONE = "America/New_York"
_hit_ids = count(1)


def hit(when="2026-03-02 10:00:00", visitor=1, visit=1, position=1, **columns) -> dict[str, str]:
    seconds = int(datetime.fromisoformat(when).replace(tzinfo=ZoneInfo(ZONE)).timestamp())
    row = {
        "date_time": when,
        "post_cust_hit_time_gmt": seconds,
        "hitid_high": 7,
        "hitid_low": next(_hit_ids),
        "post_visid_high": 9,
        "post_visid_low": visitor,
        "visit_num": visit,
        "visit_page_num": position,
        "exclude_hit": 0,
        "post_pagename": "home",
        "post_event_list": "",
        "post_product_list": "",
    }
    return {name: str(value) for name, value in (row | columns).items() if value is not None}


def as_hits(rows, lookups=None, timezone=ZONE, week_start="sunday") -> Hits:
    """`lookups` gives, by lookup and id, a name or a tuple of fields."""
    names = dict.fromkeys(name for row in rows for name in row)
    raw = pa.table({n: pa.array([row.get(n) or None for row in rows], pa.string()) for n in names})

    def lookup(name):
        if name not in (lookups or {}):
            return None
        entries = [(k, *([v] if isinstance(v, str) else v)) for k, v in lookups[name].items()]
        return pa.table(
            dict(zip(("id", "name", "f3", "f4"), zip(*entries, strict=True), strict=False))
        )

    origin = Origin("2026-03-02", frozenset(names), lookup, "shop", timezone, week_start)
    return Hits(raw.cast(raw_schema(names)), np.arange(len(rows)), origin)


class Built:
    """The default event and product columns of some rows, with no store and no Spark."""

    def __init__(self, *rows, turned_off=tuple(UPLOAD_FILTERS), **origin):
        hits = as_hits(rows, **origin)
        stays, self.filtered = counted_rows(hits, np.zeros(len(rows), bool), turned_off)
        self.hits = hits.take(stays)
        self.events = _complete(EVENT_COLUMNS, filled(EVENT_COLUMNS, self.hits), len(stays))

    def __getitem__(self, column):
        return self.events[column].to_pylist()

    def products(self, *columns):
        return rows_of(self.product_table(), *columns)

    def product_table(self, mapped=None) -> pa.Table:
        products = Products(self.events, usual_ids(self.hits.origin.lookup("event")))
        rows = product_rows([products], mapped)
        arrays = dict(zip(rows.column_names, rows.columns, strict=True))
        return _complete(PRODUCT_COLUMNS, arrays, rows.num_rows)


def _complete(columns, arrays, count) -> pa.Table:
    return pa.table({c.name: arrays.get(c.name, pa.nulls(count, c.type)) for c in columns})


def rows_of(table: pa.Table, *columns) -> list[tuple]:
    return list(zip(*(table[name].to_pylist() for name in columns), strict=True))


def contents(app, process):
    rows = app.table(f"tb_{process}")
    filled = [name for name in rows.column_names if rows[name].null_count < len(rows)]
    return rows.schema, filled, sorted(map(repr, rows_of(rows, *filled)))


class Feed:
    """Delivers to an app, a run at a time. Each delivery is sent later than the one before."""

    def __init__(self, spark, folder, steps=ENRICH, **settings):
        self._spark, self._folder, self._steps = spark, folder, steps
        self._sent = count(1_800_000_000)
        self.configure(**settings)

    def configure(self, **enrich):
        self.app = App(self._spark, self._folder / "lake", enrich=enrich)

    def write(self, deliveries: dict, sent=None, **options):
        number = next(self._sent)
        folder = self._folder / f"feed{number}"
        folder.mkdir()
        sent_at = datetime.fromtimestamp(sent or number, UTC)
        for key, hits in deliveries.items():
            write_delivery(folder, "shop", Period.from_key(key), hits, sent_at=sent_at, **options)
        return folder

    def deliver(self, deliveries: dict, **options):
        folder = self.write(deliveries, **options)
        return self.app.run(folder, ("loader", *self._steps), accepted=frozenset(deliveries))

    def rows(self, process, *columns) -> list[tuple]:
        return sorted(rows_of(self.app.table(f"tb_{process}", columns), *columns), key=repr)

    def table(self, process):
        return self.app.lake.table(f"aa_tb_{process}")
