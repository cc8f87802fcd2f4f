import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from sqlglot import exp, parse_one

from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.privacy.rewriting import replace_partitions
from watcherd_jobs.reading.catalog import Catalog
from watcherd_jobs.reading.database import run_query
from watcherd_jobs.reading.json_rows import json_array
from watcherd_jobs.reading.text_rows import text_table

FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)
EVENTS = [
    {"event_date": FIRST, "shop.item-name": "mug", "revenue": Decimal("14.50"), "late": None},
    {"event_date": SECOND, "shop.item-name": "pen", "revenue": Decimal("0.10"), "late": "x"},
]


def catalog(**stores):
    return Catalog({name: Place(uri=f"file://{at}") for name, at in stores.items()}, Credentials())


def text_of(sql, **stores):
    with run_query(catalog(**stores), sql) as rows:
        return "".join(json_array(rows.names, rows.batches))


def ask(sql, **stores):
    return json.loads(text_of(sql, **stores), parse_float=Decimal)


@pytest.fixture
def lake(tmp_path, put_table):
    put_table(tmp_path / "my lake é", "aa_tb_event", EVENTS, labels={"late": "Late"})
    return tmp_path / "my lake é"


def test_odd_names_and_columns_that_a_file_lacks(lake):
    sql = """select "shop.item-name", late from AA_TB_EVENT where "shop.item-name" < 'n'"""
    assert ask(sql, lake=lake) == [{"shop.item-name": "mug", "late": None}]
    assert ask("select count(*) n from aa_vw_event where late is null", lake=lake) == [{"n": 1}]


@pytest.mark.parametrize("name", ["aa_tb_event", "aa_vw_event", "vw_event", "lake.aa_tb_event"])
def test_a_filter_on_the_date_opens_no_other_file(lake, name):
    next(lake.glob("aa_tb_event/event_date=2026-03-02/*")).write_text("not Parquet")
    sql = f"select sum(revenue) r from {name}"
    assert ask(f"{sql} where event_date < '2026-03-02'", lake=lake) == [{"r": Decimal("14.5")}]
    with pytest.raises(JobError, match="event_date=2026-03-02"):
        ask(sql, lake=lake)


@pytest.mark.parametrize(
    "keys", [["United States", None, "é%"], [1, None, 2], [datetime(2026, 3, 1, 9, tzinfo=UTC)] * 3]
)
def test_another_programs_table_with_any_partition_values(tmp_path, keys):
    write_deltalake(tmp_path / "crm", pa.table({"key": keys, "n": [0, 1, 2]}), partition_by=["key"])
    with run_query(catalog(lake=tmp_path), "select key from crm order by n") as rows:
        assert [key for batch in rows.batches for (key,) in batch] == keys
    nulls = ask("select count(*) n from crm where key is null", lake=tmp_path)
    assert nulls == [{"n": keys.count(None)}]


def test_a_table_that_is_not_named_is_not_opened(lake):
    (lake / "broken/_delta_log").mkdir(parents=True)
    (lake / f"broken/_delta_log/{0:020}.json").write_text("{")
    assert ask("select count(*) n from aa_tb_event", lake=lake) == [{"n": 2}]
    with pytest.raises(JobError, match=r"Cannot read .*broken"):
        ask("from broken", lake=lake)


def test_the_catalog_shows_tables_and_views_but_no_folder_of_our_own(lake, put_table):
    put_table(lake, "_x_tb_event", EVENTS)
    names = {row["name"] for row in ask("SHOW TABLES", lake=lake)}
    assert names == {"aa_tb_event", "aa_vw_event", "vw_event"}
    assert ask("describe aa_vw_event", lake=lake)[-1]["column_name"] == "Late"
    assert len(ask("pivot aa_tb_event on event_date using sum(revenue)", lake=lake)) == 2


def test_json_keeps_every_value_exactly(lake):
    sql = """select 12345678901234567890.123456789 a, 2 a, 3 a_1, date '2026-03-01' d,
        timestamptz '2026-03-01 00:30:00+01' t, {'x': [0.10, null]} s, map{1: true} m,
        'nan'::double n, 'é"' || chr(10) e, 0.0000001 tiny"""
    assert text_of(sql, lake=lake) == (
        '[\n{"a": 12345678901234567890.123456789, "a_2": 2, "a_1": 3, "d": "2026-03-01", '
        '"t": "2026-02-28T23:30:00Z", "s": {"x": [0.10, null]}, "m": {"1": true}, '
        '"n": "NaN", "e": "é\\"\\n", "tiny": 0.0000001}\n]\n'
    )
    assert ask("select 1 where false", lake=lake) == []
    assert len(ask("from range(2500)", lake=lake)) == 2500


def test_rows_come_before_the_query_ends(lake):
    with run_query(catalog(lake=lake), "from range(1000000000000)") as rows:
        assert next(rows.batches)[0] == (0,)


def test_text_is_a_grid_or_blocks_and_cannot_drive_the_terminal():
    names, rows = ["page", "n", "z"], [("日本\x1b[2J", Decimal("1.500000"), None)]
    assert "".join(text_table(names, [rows], None)).splitlines() == [
        "page            n  z",
        "-----------  ----  ----",
        "日本\\x1b[2J  1.50  NULL",
        "(1 row)",
    ]
    blocks = "".join(text_table(names, [rows], 20))
    assert blocks.startswith("-- row 1\npage  日本\\x1b[2J\nn     1.50\n(1 row; null")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("selec 1", 'syntax error at or near "selec"'),
        ("select revenu from aa_tb_event", r'(?s)"revenu" not found.*"revenue"'),
        ("from aa_tb_evnt", "no table or view aa_tb_evnt. Did you mean 'aa_tb_event'"),
        ("select 1; select 2", "one SQL statement"),
        ("", "one SQL statement"),
        ("delete from aa_tb_event", "only reads"),
        ("drop view aa_vw_event", "only reads"),
        ("copy (select 1) to '{lake}/x.csv'", "only reads"),
        ("explain analyze copy (select 1) to '{lake}/x.csv'", "cannot open files"),
        ("from read_parquet('{lake}/**/*.parquet')", "cannot open files"),
    ],
)
def test_a_fault_is_explained_and_the_store_stays_as_it_is(lake, sql, message):
    before = sorted(lake.rglob("*"))
    with pytest.raises(JobError, match=message):
        ask(sql.format(lake=lake), lake=lake)
    assert sorted(lake.rglob("*")) == before


def test_a_name_that_two_stores_have_needs_its_store(lake, tmp_path, put_table):
    put_table(tmp_path / "eu", "aa_tb_event", EVENTS[:1])
    stores = {"lake": lake, "eu": tmp_path / "eu"}
    sql = "select (select count(*) from lake.aa_tb_event) a, (select count(*) from eu.vw_event) b"
    assert ask(sql, **stores) == [{"a": 2, "b": 1}]
    with pytest.raises(JobError, match=r"Write one of: lake\.aa_vw_event, eu\.aa_vw_event"):
        ask("from aa_vw_event", **stores)


def test_any_label_names_its_own_column(tmp_path, put_table):
    labels = {"a": "Revenue", "b": 'It\'s "x"; --', "c": "商品 名", "d": "Size", "e": "SIZE"}
    labels |= {"f": "SIZE (e)", "g": "a", "h": "Campaign"}
    row = {"event_date": FIRST, **{name: name for name in ["campaign", *labels, "revenue"]}}
    put_table(tmp_path, "aa_tb_event", [row], labels=labels)
    assert ask("from aa_vw_event", lake=tmp_path) == [
        {
            "event_date": "2026-03-01",
            "campaign (unlabelled)": "campaign",
            "Campaign": "h",
            "Revenue (a)": "a",
            'It\'s "x"; --': "b",
            "商品 名": "c",
            "Size": "d",
            "SIZE (e) (e)": "e",
            "SIZE (e)": "f",
            "a": "g",
            "revenue": "revenue",
        }
    ]
    assert ask("select campaign as c from vw_event", lake=tmp_path) == [{"c": "campaign"}]
    view = catalog(lake=tmp_path).views[0][1]
    for dialect in ("spark", "postgres", "snowflake", "trino"):
        sql = view.query({"aa_tb_event": exp.table_("t")}).sql(dialect)
        assert parse_one(sql, read=dialect).named_selects[3:5] == [labels["b"], labels["c"]]


def test_a_renamed_table_takes_its_view_along(lake, put_table):
    put_table(lake, "aa_hits", EVENTS[1:], run_id=2, process="event", view="aa_vw_event")
    assert ask("select count(*) n from vw_event", lake=lake) == [{"n": 1}]

    erasing = Lake(Place(uri=f"file://{lake}"), Credentials(), run_id=3)
    old = erasing.table("aa_tb_event")
    replace_partitions(erasing, old, [old.files()[-1].partition], [])
    assert ask("select sum(revenue) from vw_event", lake=lake) == ask(
        "select sum(revenue) from aa_hits", lake=lake
    )


def test_apps_meet_by_label_in_custom_columns_and_by_name_in_others(tmp_path, put_table):
    us = {"event_date": FIRST, "currency": "CAD", "cust_field1": "spring", "cust_field2": "red"}
    eu = {"event_date": FIRST, "currency": "GBP", "cust_field1": "7", "cust_field2": "herbst"}
    labels = {"cust_field1": "Campaign", "cust_field2": "Colour", "currency": "Money"}
    usd, eur = {"currency": "USD"}, {"currency": "EUR"}  # these correct what the rows hold
    put_table(tmp_path, "us_tb_event", [us | {"x": 1}], app="us", labels=labels, details=usd)
    labels = {"cust_field1": "Size", "cust_field2": "campaign"}
    put_table(tmp_path, "eu_tb_event", [eu | {"x": "a"}], app="eu", labels=labels, details=eur)
    rows = ask("select * exclude event_date from vw_event order by app", lake=tmp_path)
    assert list(rows[0]) == ["app", "currency", "Size", "campaign", "x", "Colour"]
    assert [list(row.values()) for row in rows] == [
        ["eu", "EUR", "7", "herbst", "a", None],
        ["us", "USD", None, "spring", "1", "red"],
    ]


def test_the_view_of_all_apps_has_each_suite_once(tmp_path, put_table):
    def put(app, day, suite="shop", **details):
        rows = [{"event_date": day, "currency": "JPY"}]
        put_table(tmp_path, f"{app}_tb_event", rows, app=app, report_suite=suite, details=details)
        return [row["app"] for row in ask("select app from vw_event order by 1", lake=tmp_path)]

    assert put("gone", FIRST) == ["gone"]
    assert put("web", SECOND) == ["web"]
    assert put("a_trial", SECOND, in_totals="no") == ["web"]
    assert put("other", FIRST, "blog") == ["other", "web"]
    assert put("outlet", FIRST, in_totals="yes") == ["other", "outlet", "web"]
    assert ask("select currency from a_trial_vw_event", lake=tmp_path) == [{"currency": None}]


def test_a_visit_cut_by_midnight_is_shown_whole(tmp_path, put_table):
    def at(day, hour, minute):
        return datetime(2026, 3, day, hour, minute, tzinfo=UTC)

    columns = {
        "event_date": (FIRST, SECOND, SECOND),
        "session_id": ("cut", "cut", "one"),
        "start_time": (at(1, 23, 50), at(2, 0, 5), at(2, 9, 0)),
        "end_time": (at(1, 23, 50), at(2, 0, 10), at(2, 9, 0)),
        "duration_seconds": (0, 300, 0),
        "hits": (1, 2, 1),
        "bounce": (0, 0, 1),
        "entry_page": ("home", "cart", "blog"),
        "exit_page": ("home", "thanks", "blog"),
        "campaign": (None, "spring", None),
        "began_day_before": (False, True, False),
        "continues_day_after": (True, False, False),
        "searches": (2, 2, 0),
        "last_term": ("mug", None, None),
        "pages": (1, 2, 1),
        "mean": (1, 2, 1),
    }
    functions = {"searches": "SUM(event_value(5))", "last_term": "last(cust_field3)"}
    functions |= {"pages": "count(distinct page_name)", "mean": "sum(a) / count(*)"}
    put_table(
        tmp_path,
        "aa_tb_session",
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
        labels={"searches": "Site searches"},
        details={f"function.{name}": text for name, text in functions.items()},
    )
    cut, one = ask("from aa_vw_visit order by session_id", lake=tmp_path)
    assert cut == {
        "event_date": "2026-03-01",
        "session_id": "cut",
        "start_time": "2026-03-01T23:50:00Z",
        "end_time": "2026-03-02T00:10:00Z",
        "duration_seconds": 1200,
        "hits": 3,
        "bounce": 0,
        "entry_page": "home",
        "exit_page": "thanks",
        "campaign": "spring",
        "began_day_before": False,
        "continues_day_after": False,
        "Site searches": 4,
        "last_term": "mug",
    }
    assert (one["hits"], one["bounce"], one["duration_seconds"]) == (1, 1, 0)
    sql = "select app, hits from vw_visit where event_date = '2026-03-02'"
    assert ask(sql, lake=tmp_path) == [{"app": "web", "hits": 1}]


def test_files_are_read_only_as_their_rows_are_wanted(lake, monkeypatch):
    monkeypatch.setattr("watcherd_jobs.lake.scanning._PORTION_VALUES", 0)
    assert ask("select count(*) n, count(late) late from aa_tb_event", lake=lake) == [
        {"n": 2, "late": 1}
    ]
    (table, snapshot), *_ = catalog(lake=lake).opened()
    reader = table.dataset(snapshot).scanner(["revenue"]).to_reader()
    assert reader.read_next_batch().to_pydict() == {"revenue": [Decimal("14.50")]}
    next(lake.glob("aa_tb_event/event_date=2026-03-02/*")).unlink()
    with pytest.raises(FileNotFoundError):
        reader.read_next_batch()


def test_a_filter_may_name_columns_that_are_not_selected(tmp_path, put_table):
    odd = "größe \"a.b\" 'c'"
    rows = [
        {"event_date": date(2026, 3, 1), "n": n, odd: n % 2, "web": {"page": f"p{n // 2}"}}
        for n in range(4)
    ]
    put_table(tmp_path, "aa_tb_event", rows)
    where = f""""{odd.replace('"', '""')}" = 1 and web.page = 'p1' and event_date < '2027-01-01'"""
    assert ask(f"select n from aa_tb_event where {where}", lake=tmp_path) == [{"n": 3}]
