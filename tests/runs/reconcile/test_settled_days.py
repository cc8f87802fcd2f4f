"""Settled days lie in one file a table, through late hits, resends and erasures."""

import json
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import polars as pl
from deltalake import DeltaTable

from tests.support.privacy import MARKS, VISITOR, cut_short, files_holding, her_hit, hit
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period

DAYS = [date(2026, 3, 2), date(2026, 3, 3)]
HOURS = [Period(day, hour) for day in DAYS for hour in (9, 10, 11)]
NO_SKU = {"post_product_list": ";;1;5"}  # which the connector rejects


def send(shop, period, rows, resent=0):
    sent_at = datetime(2026, 4, 1, tzinfo=UTC) + timedelta(minutes=resent)
    write_delivery(shop.feed, "shop", period, rows, columns=list(hit(period, 0)), sent_at=sent_at)


def files_a_date(shop):
    """Gives the different numbers of files that each table but tb_raw has on a date."""
    counts = {}
    for folder in shop.lake.glob("aa_tb_*"):
        folders = Counter(uri.rpartition("/")[0] for uri in DeltaTable(folder).file_uris())
        by_date = Counter()
        for name, count in folders.items():
            by_date[name.partition("=")[2][:10]] += count
        counts[folder.name.removeprefix("aa_tb_")] = set(by_date.values())
    del counts["raw"]
    return counts


def count(shop, table, *columns):
    return Counter(pl.scan_delta(shop.lake / f"aa_{table}").select(columns).collect().rows())


def test_settled_days_stay_in_one_file_a_table(shop, monkeypatch):
    # So these few rows take several row groups, of which some are copied and some encoded again.
    monkeypatch.setattr("watcherd_jobs.lake.merged_file.COPIED_ROWS", 3)
    monkeypatch.setattr("watcherd_jobs.lake.table.SLICE_ROWS", 3)
    shop.watcher |= {"frequency": "hourly", "complete_day": False}
    shop.app["connector"] = {"profile": {}}
    for number, period in enumerate(HOURS):
        late = hit(Period(DAYS[0], 1), 20 + number, **NO_SKU)
        own = [hit(period, 0), her_hit(period, 1), hit(period, 2, **NO_SKU)]
        send(shop, period, [*own, late, cut_short(hit(period, 3))])
    assert shop.once(), shop.do("runs")

    tables = ("rejects", "event", "product", "session", "visitor", "xdm", "profile", "loads")
    one_each = {table: {1} for table in tables}
    events = Counter(pair for p in HOURS for pair in [(p.day, p.key)] * 3 + [(DAYS[0], p.key)])
    rejects = Counter((day, p.key) for p in HOURS for day in (None, p.day, DAYS[0]))

    def check():
        assert files_a_date(shop) == one_each
        assert count(shop, "tb_event", "event_date", "period") == events
        assert count(shop, "tb_rejects", "event_date", "period") == rejects
        assert count(shop, "tb_xdm", "event_date", "period") == events - rejects
        assert count(shop, "tb_product", "event_date", "hit_period") == events

    check()
    # The backfill's first commit had them so, and it left no other file behind.
    assert DeltaTable(shop.lake / "aa_tb_event").version() == 0
    assert len(list(shop.lake.glob("aa_tb_event/*=*/*"))) == len(DAYS)

    # Development sees the loader's rejects in production's files, and not the connector's.
    sql = "select period, event_date from aa_tb_rejects where row_number > 0 order by 1"
    seen = json.loads(shop.do("query", "--dev", "--json", sql))
    assert seen == [{"period": period.key, "event_date": None} for period in HOURS]

    resent = HOURS[-2]
    own = [hit(resent, 0), her_hit(resent, 1), hit(resent, 2), hit(resent, 3)]
    send(shop, resent, [*own, hit(Period(DAYS[0], 1), 24)], resent=1)
    assert shop.once(), shop.do("runs")
    events[resent.day, resent.key] += 1
    rejects = Counter({key: rows for key, rows in rejects.items() if key[1] != resent.key})
    check()

    state = shop.json("tables", "aa_tb_event")["state"]
    assert [one["runs"] for one in state] == [[1, 2], [1, 2]]

    shop.do("erase", VISITOR, "--yes")
    events -= Counter((period.day, period.key) for period in HOURS)
    check()
    assert not files_holding(shop.lake, MARKS)


def test_a_lost_file_of_rejects_stops_no_load_and_is_made_again(shop):
    shop.watcher |= {"frequency": "hourly", "complete_day": False}
    for period in HOURS[:3]:
        if period == HOURS[2]:
            assert shop.once(), shop.do("runs")
            (merged,) = shop.lake.glob("aa_tb_rejects/*=*/*")
            merged.unlink()
        send(shop, period, [hit(period, 0), cut_short(hit(period, 1))])
    assert (shop.once(), shop.once()) == (True, True), shop.do("runs")
    assert count(shop, "tb_rejects", "period") == {(period.key,): 1 for period in HOURS[:3]}
