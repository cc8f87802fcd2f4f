"""A trial on a table that the user already has: no feed, and no watcher."""

from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from tests.support.auditing import add_auditor, audit_again, causes, verdicts
from watcherd.demo.shop import Shop

SHOP = Shop(date(2025, 11, 1), days=3, hits_per_day=500)
DAY = SHOP.dates[1]  # it has 25 hours
COLUMNS = {
    "time": "When",
    "visitor_id": ["high", "low"],
    "session_id": "visit no",
    "orders": "is_order",
    "revenue": "amount",
}


def hits(time_of):
    return pa.Table.from_pylist(
        [
            {
                "When": time_of(hit),
                "high": str(hit.visit.visitor.id_high) if hit.is_traffic else None,
                "low": str(hit.visit.visitor.id_low) if hit.is_traffic else None,
                "visit no": int(hit.visit.start.timestamp()) if hit.is_traffic else None,
                "is_order": hit.is_order,
                "Units": hit.units,
                "amount": float(hit.revenue),
                "day": hit.day,
            }
            for hit in SHOP.hits
            if hit.is_counted
        ]
    )


@pytest.fixture
def trial(warm_site, serve_adobe):
    site = warm_site
    site.settings["connections"] = {"adobe": serve_adobe(SHOP).connection}
    site.settings |= {"watchers": {}, "apps": {}}
    source = {"path": "hits", "timezone": SHOP.timezone, "columns": dict(COLUMNS)}
    add_auditor(site, "trial", source, report_suite="shop", granularity="hourly")
    site.source, site.hits = source, site.folder / "hits"
    return site


@pytest.mark.parametrize(
    "time_of",
    [
        lambda hit: hit.wall_clock,
        lambda hit: hit.time,
        lambda hit: int(hit.time.timestamp()),
        lambda hit: str(int(hit.time.timestamp()) * 1000),
        lambda hit: hit.wall_clock.isoformat(" "),
        lambda hit: hit.time.isoformat(),
    ],
    ids=["wall clock", "zoned", "unix", "unix text", "text", "zoned text"],
)
def test_parquet_with_any_kind_of_time(trial, time_of):
    pq.write_to_dataset(hits(time_of), trial.hits, partition_cols=["day"])
    audit_again(trial, "trial", DAY)
    assert verdicts(trial, "trial") == {str(DAY): "passed"}


def test_a_delta_table_in_utc_shows_a_shift_until_that_is_said(trial):
    write_deltalake(trial.hits, hits(lambda hit: hit.time.replace(tzinfo=None)))
    audit_again(trial, "trial", SHOP.dates[2])
    assert causes(trial, "trial", SHOP.dates[2]).keys() == {"time_zone_shift"}
    trial.source["utc"] = True
    trial.do("deploy", "trial", "--yes")
    audit_again(trial, "trial", SHOP.dates[2])
    assert causes(trial, "trial", SHOP.dates[2]) == {}
    for command in ("status", "tables", "runs"):
        trial.do(command)
    assert "America/New_York" in trial.do("check")


def test_a_misspelt_column_is_named(trial):
    pq.write_table(hits(lambda hit: hit.wall_clock), trial.hits)
    trial.source["columns"]["revenue"] = "amuont"
    reply = trial.ctl("run", "trial", "--from", DAY, "--to", DAY)
    assert reply.code == 1
    assert "no column 'amuont' for revenue. Did you mean 'amount'?" in reply.out + reply.err
    assert verdicts(trial, "trial") == {str(DAY): "not_audited"}
