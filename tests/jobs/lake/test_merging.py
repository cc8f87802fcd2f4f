"""Past dates lie in few files, which any engine reads, whatever is replaced in them."""

import errno
import math
import random
import shutil
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from operator import methodcaller
from unittest.mock import Mock

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, TableFeatures, WriterProperties, write_deltalake

from tests.crashes.stand_in import StandIn
from tests.support.unmerging import split_files
from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd.contract.spec import AppSpec, FeedSpec
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.rejects import replace_rejects, write_rejects
from watcherd_jobs.lake import Lake, TableInfo, merged_file, merging, thrift
from watcherd_jobs.lake.development import readable_table
from watcherd_jobs.lake.merging import Merger
from watcherd_jobs.lake.slices import by_period
from watcherd_jobs.lake.splicing import Splicer
from watcherd_jobs.privacy.holdings import Holding
from watcherd_jobs.privacy.rewriting import rewrite_files

NAME, DAY = "aa_tb_event", date(2026, 3, 2)
ITEM = pa.struct({"sku": pa.string(), "price": pa.decimal128(38, 18)})
SCHEMA = pa.schema(
    {
        "event_date": pa.date32(),
        "period": pa.string(),
        "n": pa.int64(),
        "a.b": pa.string(),
        "flag": pa.bool_(),
        "at": pa.timestamp("us", "UTC"),
        "tags": pa.list_(pa.string()),
        "order": pa.struct({"id": pa.string(), "items": pa.list_(ITEM)}),
    }
)


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.setattr(merged_file, "COPIED_ROWS", 40)
    return Lake(Place.local(tmp_path), Credentials(), run_id=1)


def deliver(lake, periods, pieces, schema=SCHEMA):
    """Replaces the periods' rows with `pieces`: a date, a period and columns for each file."""
    files = [
        lake.write(
            NAME,
            {"event_date": str(day)},
            rows.append_column("period", pa.repeat(period, len(rows))),
            period=period,
        )
        for day, period, columns in pieces
        for rows in [pa.table(columns)]
    ]
    table = lake.table(NAME)
    Merger(StandIn(), lake, None).replace(
        NAME,
        schema=schema,
        info=TableInfo("web", "shop", "event"),
        slices=table.slices_of(periods) if table else [],
        files=files,
    )


def unlike_files(lake):
    """Commits four deliveries that share few columns, and returns their rows as the table's."""
    moment = datetime(2026, 3, 2, 9, tzinfo=UTC)
    items = pa.struct({"items": pa.list_(pa.struct({"sku": pa.string()}))})
    whole = [{"id": "o", "items": [{"sku": "s", "price": Decimal("1.5")}]}, None] * 25
    pieces = {
        "a": {"n": range(50), "a.b": [f"é{n}" for n in range(50)], "tags": [["x", None], []] * 25},
        "b": {"n": range(50, 100), "order": pa.array([{"items": [{"sku": "t"}]}] * 50, items)},
        "c": {"n": [100, 101], "flag": [True, None], "at": [None, moment]},
        "d": {"order": pa.array(whole, SCHEMA.field("order").type), "n": range(102, 152)},
    }
    deliver(lake, pieces, [(DAY, period, own) for period, own in pieces.items()])
    rows = [
        {"event_date": DAY, "period": period} | row
        for period, own in pieces.items()
        for row in pa.table(own).to_pylist()
    ]
    return pa.Table.from_pylist(rows, SCHEMA).to_pylist()


def in_order(rows):
    return rows.select(SCHEMA.names).cast(SCHEMA).sort_by("n").to_pylist()


def test_every_reader_gets_the_rows_of_files_with_other_columns(lake, tmp_path):
    expected = unlike_files(lake)
    table = lake.table(NAME)
    (file,) = table.files()
    path = tmp_path / NAME / file.path

    assert list(tmp_path.rglob("run*.parquet")) == [path]
    assert [(one.periods, one.rows) for one in table.slices([file])] == [
        (("a",), 50),
        (("b",), 50),
        (("d",), 50),
        (("c",), 2),
    ]
    assert in_order(lake.read(file, SCHEMA)) == expected
    assert in_order(pa.table(DeltaTable(tmp_path / NAME).scan())) == expected
    assert in_order(pl.read_parquet(path, hive_partitioning=True).to_arrow()) == expected
    assert in_order(duckdb.connect().sql(f"from '{path}'").to_arrow_table()) == expected
    # Each group's statistics have come along, and let a reader skip the others.
    assert pq.read_table(path, filters=[("n", "=", 60)])["n"].to_pylist() == [60]
    assert pq.ParquetFile(path).metadata.row_group(1).column(0).statistics.min == 50


def test_spark_reads_a_merged_file(lake, tmp_path, spark):
    expected = unlike_files(lake)
    (path,) = tmp_path.rglob("run*.parquet")
    frame = spark.read.option("basePath", str(tmp_path / NAME)).parquet(str(path))
    assert in_order(frame.toArrow()) == expected


def test_a_footer_is_written_back_as_it_was_read():
    sink = pa.BufferOutputStream()
    columns = {f"c{n}": [-(2**62), None, n] for n in range(20)}
    tables = [SCHEMA.empty_table(), pa.table(columns)]
    pq.write_table(pa.concat_tables(tables, promote_options="default"), sink)
    content = sink.getvalue().to_pybytes()
    footer = content[-8 - int.from_bytes(content[-8:-4], "little") : -8]
    assert thrift.dumps(thrift.loads(footer)) == footer
    assert thrift.loads(footer)[3] == (thrift.I64, 3)


@pytest.mark.parametrize("seed", range(3))
def test_resends_and_late_hits_leave_the_right_rows_in_few_files(lake, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(merging, "FILE_BYTES", limit := 9000)
    chance, model, days = random.Random(seed), {}, [DAY, DAY + timedelta(days=30)]
    most = 0
    for run in range(1, 16):
        periods = chance.sample("abcdefgh", chance.randint(1, 3))
        pieces = [
            (chance.choice(days), period, {"n": [chance.getrandbits(60) for _ in range(count)]})
            for period in periods
            for count in chance.choices([1, 30, 60, 400], k=chance.randint(0, 4))
        ]
        model = {n: place for n, place in model.items() if place[1] not in periods}
        model |= {n: (day, period) for day, period, own in pieces for n in own["n"]}
        if run % 5 == 0:
            shutil.rmtree(tmp_path / NAME / "_slices")
        deliver(Lake(lake.place, Credentials(), run), periods, pieces)

        table = lake.table(NAME)
        found = [
            (n, (date.fromisoformat(one.partition["event_date"]), one.period))
            for one in by_period(table.slices(table.files()))
            for n in lake.read(one, ["n"])["n"].to_pylist()
        ]
        assert sorted(found) == sorted(model.items())
        for day in days:
            sizes = [file.size for file in table.files(event_date=[str(day)])]
            assert len(sizes) <= math.ceil(sum(sizes) / limit)
            most = max(most, len(sizes))
    assert most > 1
    rows = pl.read_delta(tmp_path / NAME).select("n", "event_date", "period").rows()
    assert sorted((n, (day, period)) for n, day, period in rows) == sorted(model.items())


def test_a_resend_leaves_the_full_files_of_other_deliveries(lake, monkeypatch):
    monkeypatch.setattr(merging, "FILE_BYTES", 12_000)
    chance = random.Random(0)

    def hour(period):
        return DAY, period, {"n": [chance.getrandbits(60) for _ in range(500)]}

    deliver(lake, "abcdefghi", list(map(hour, "abcdefghi")))
    before = lake.table(NAME).files()
    deliver(replace(lake, run_id=2), "e", [hour("e")])
    table = lake.table(NAME)
    assert (len(before), len([file for file in table.files() if file in before])) == (3, 2)
    assert [one.periods for one in table.slices_built_by(2)] == [("e",)]


def test_a_date_is_merged_once_the_day_after_it_has_ended(lake, monkeypatch):
    today = datetime.now(UTC).date()
    days = [today - timedelta(days=n) for n in (3, 1, 0)]
    deliver(lake, "ab", [(day, period, {"n": [1]}) for day in days for period in "ab"])

    def counts():
        return [len(lake.table(NAME).files(event_date=[str(day)])) for day in days]

    assert counts() == [1, 2, 2]
    assert Merger(StandIn(), lake, None).compact(lake.table(NAME)) == 0
    monkeypatch.setattr(merging, "MERGED_AFTER", timedelta(days=1))  # a day later
    assert Merger(StandIn(), lake, None).compact(lake.table(NAME)) == 2
    assert counts() == [1, 1, 2]
    assert lake.table(NAME).periods_on(days[1]) == {"a", "b"}


def test_a_delivery_is_found_in_a_file_that_another_program_has_sorted(lake, tmp_path):
    deliver(lake, "ab", [(DAY, "a", {"n": range(0, 99, 2)}), (DAY, "b", {"n": range(1, 99, 2)})])
    DeltaTable(tmp_path / NAME).optimize.z_order(["n"])
    assert [file.run_id for file in lake.table(NAME).files()] == [None]
    deliver(lake, "a", [(DAY, "a", {"n": [-1]})])
    assert sorted(pl.read_delta(tmp_path / NAME)["n"]) == [-1, *range(1, 99, 2)]


def test_a_type_cannot_change_while_a_merged_file_keeps_other_deliveries(lake, tmp_path):
    deliver(lake, "ab", [(DAY, "a", {"n": [1]}), (DAY, "b", {"n": [2], "flag": [True]})])
    retyped = pa.schema({"event_date": pa.date32(), "period": pa.string(), "n": pa.string()})
    with pytest.raises(JobError, match="the type or spelling of n would change"):
        deliver(lake, "a", [(DAY, "a", {"n": ["one"]})], retyped)

    deliver(lake, "a", [(DAY, "a", {"n": [3]})], SCHEMA.remove(SCHEMA.get_field_index("flag")))
    rows = pl.read_delta(tmp_path / NAME).select("n", "flag").rows()
    assert Counter(rows) == {(3, None): 1, (2, True): 1}


def test_a_row_group_of_over_a_million_rows_keeps_them_all(lake, tmp_path):
    count = 1_100_000
    deliver(lake, "ab", [(DAY, "a", {"n": [1]}), (DAY, "b", {"n": [2]})])
    rows = pa.table({"event_date": pa.repeat(DAY, count + 1), "period": ["a"] + ["b"] * count})
    write_deltalake(
        tmp_path / NAME,
        rows,
        mode="append",
        schema_mode="merge",
        writer_properties=WriterProperties(max_row_group_size=2 * count),
    )
    deliver(lake, "a", [(DAY, "a", {"n": [3]})])
    (file,) = lake.table(NAME).files()
    assert len(lake.read(file, ["period"])["period"].drop_null()) == count + 2


def test_long_rows_are_encoded_a_few_at_a_time(lake, monkeypatch):
    monkeypatch.setattr(merged_file, "_ENCODED_BYTES", 15_000)
    deliver(lake, "abcd", [(DAY, period, {"a.b": ["x" * 10_000]}) for period in "abcd"])
    table = lake.table(NAME)
    assert [one.periods for one in table.slices(table.files())] == [("a", "b"), ("c", "d")]


def test_no_file_is_merged_once_another_program_may_have_marked_rows_as_deleted(lake, tmp_path):
    deliver(lake, "ab", [(DAY, "a", {"n": [1]}), (DAY, "b", {"n": [2]})])
    split_files(lake, NAME)
    features = DeltaTable(tmp_path / NAME).alter
    features.add_feature(TableFeatures.DeletionVectors, allow_protocol_versions_increase=True)
    before = lake.table(NAME).files()
    with pytest.raises(JobError, match="deletion vectors"):
        deliver(lake, "a", [(DAY, "a", {"n": [3]})])
    with pytest.raises(JobError, match="deletion vectors"):
        Merger(StandIn(), lake, None).compact(lake.table(NAME))
    assert lake.table(NAME).files() == before


def test_a_full_disk_leaves_no_draft_of_an_earlier_runs_rows(lake, tmp_path, monkeypatch):
    deliver(lake, "ab", [(DAY, "a", {"n": [1]}), (DAY, "b", {"n": [2]})])
    split_files(lake, NAME)
    before, later = set(tmp_path.rglob("run*.parquet")), replace(lake, run_id=2)
    monkeypatch.setattr(Splicer, "close", Mock(side_effect=OSError(errno.ENOSPC, "full")))
    with pytest.raises(OSError, match="full"):
        Merger(StandIn(), later, None).compact(later.table(NAME))
    later.discard_uncommitted(datetime.now(UTC) - timedelta(minutes=1))
    assert set(tmp_path.rglob("run*.parquet")) == before


def test_an_erasure_leaves_each_delivery_the_run_that_built_it(lake):
    deliver(lake, "a", [(DAY, "a", {"n": [1, 2]})])
    deliver(replace(lake, run_id=2), "b", [(DAY, "b", {"n": [3]})])
    feed = FeedSpec(report_suite="shop", frequency="daily", timezone=None)
    app = AppSpec(name="web", prefix="aa", store=lake.place, feed=feed, enrich={})
    for gone, left in ((1, [[2], [3]]), (3, [[2], []])):
        holding = Holding(lake, lake.table(NAME), is_development=False)
        change = methodcaller("filter", pc.field("n") != gone)
        rewrite_files(StandIn(), app, holding, {holding.slices[0].address: change})
        built = (lake.table(NAME).slices_built_by(run) for run in (1, 2))
        assert [[lake.read(one)["n"][0].as_py() for one in own] for own in built] == left


def test_development_finds_each_of_its_own_deliveries_among_its_rejects(lake):
    feed = FeedSpec(report_suite="shop", frequency="hourly", timezone=None)
    app = AppSpec(name="web", prefix="aa", store=lake.place, feed=feed, enrich={})
    development = Lake(lake.place / "_dev", Credentials(), production=lake)
    periods = [f"{DAY}T0{hour}" for hour in range(3)]
    for home, own in ((lake, periods[:1]), (development, periods[1:])):
        files = [write_rejects(home, "aa", one, pa.table({"reason": [one]})) for one in own]
        replace_rejects(StandIn(), home, app, [], files)
    for period in periods:
        (one,) = readable_table(development, "aa_tb_rejects").slices_of([period])
        assert development.read(one)["reason"].to_pylist() == [period]
