"""The printed SQL gives the model's rows on DuckDB, Spark and Trino.

Spark and Trino are slow to plan, so they get the first random reports that between them use every
kind of SQL. ENGINE_SEEDS=200 gives them that many in full.
"""

import os
import re
from collections import Counter
from datetime import date
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest
import sqlglot
from deltalake import DeltaTable
from sqlglot import exp

from tests.support.reports.comparing import differences
from tests.support.reports.drawing import DAYS, random_report, random_suite
from tests.support.reports.facts import Facts
from tests.support.reports.hits import build_tables
from watcherd.contract.reports import Report
from watcherd.contract.segments import Comparison
from watcherd.feeds.calendar import days_between
from watcherd_jobs.reports.reporter import Reporter

SEEDS = int(os.environ.get("ENGINE_SEEDS", "0"))
SUITE = random_suite(1)
RATES = {
    day: Decimal("0.000723456789012345") * number
    for number, day in enumerate(days_between(DAYS[0], DAYS[-1]), 1)
}
# A quote, a backslash, a comment, and what Spark and dbt would replace.
AWKWARD = 'it\'s \\ -- ${spark.master} {{ ref }} {% x %} "é"\n'


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    lake, source = build_tables(SUITE, folder)
    with Reporter.open(
        lake, source.model_copy(update={"currency": "KRW", "rates": RATES})
    ) as reporter:
        yield reporter, folder / "lake"


@pytest.fixture(scope="module")
def reports(tables):
    reporter, _ = tables
    chosen, seen = [], set()
    for report in map(random_report, range(SEEDS or 40)):
        nodes = list(sqlglot.parse_one(reporter.sql(report, "duckdb"), read="duckdb").walk())
        kinds = {type(one) for one in nodes} | {one.name for one in nodes if type(one) is exp.Var}
        if SEEDS or not kinds <= seen:
            chosen.append(report)
        seen |= kinds
    return chosen


def read_by_deltalake(store):
    """Gives each table without the columns that no report here can name, which slow Spark down."""
    unused = re.compile(r"cust_(metric\d{2,}|field(?!25[12]$)\d{2,})")
    for log in store.glob("*/_delta_log"):
        if not log.parent.name.endswith(("raw", "rejects", "loads")):
            rows = DeltaTable(log.parent).to_pyarrow_dataset()
            names = [name for name in rows.schema.names if not unused.fullmatch(name)]
            yield log.parent.name, rows.to_table(names)


def check(tables, reports, engine, run):
    reporter, _ = tables
    facts = Facts(SUITE)
    for report in reports:
        rows = run(reporter.sql(report, engine))
        assert not differences(facts, report, rows), report.model_dump_json(exclude_defaults=True)

    ranked = Report(metrics=("revenue", "visits"), by=("page",), first=DAYS[0], last=DAYS[-1])
    assert run(reporter.sql(ranked, engine)) == reporter.rows(ranked)

    converted = ranked.model_copy(update={"by": ("product",), "currency": "USD"})
    daily = reporter.rows(converted.model_copy(update={"by": ("product", "day"), "currency": None}))
    books = Counter()
    for row in daily:
        books[row["product"]] += row["revenue"] * RATES[row["day"]]
    assert {row["product"]: row["revenue"] for row in run(reporter.sql(converted, engine))} == {
        product: round(amount, 8) for product, amount in books.items()
    }

    unlike = Comparison(left="page", operator="=", right=(AWKWARD,), is_negated=True)
    sql = reporter.sql(ranked.model_copy(update={"segments": (unlike,)}), engine)
    assert run(sql) == reporter.rows(ranked)
    assert not re.search(r"\$\{|\{[{%#]", sql)
    written = sqlglot.parse_one(sql, read=engine).find(exp.In).expressions[0].this
    assert run(f"SELECT {written.sql(engine)} AS text") == [{"text": AWKWARD}]


def test_duckdb(tables, reports):
    with duckdb.connect() as database:
        for name, rows in read_by_deltalake(tables[1]):
            database.register(name, rows)
        check(tables, reports, "duckdb", lambda sql: database.sql(sql).to_arrow_table().to_pylist())


def test_spark(tables, reports, spark, tmp_path):
    session = spark.newSession()
    # Neither the session's zone nor compiled code may matter, and compiling takes most of the time.
    session.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    session.conf.set("spark.sql.codegen.wholeStage", "false")
    session.conf.set("spark.sql.adaptive.enabled", "false")
    session.conf.set("spark.sql.shuffle.partitions", "1")
    for name, rows in read_by_deltalake(tables[1]):
        pq.write_table(rows, tmp_path / name)
        session.read.parquet(str(tmp_path / name)).createTempView(name)
    check(
        tables, reports, "spark", lambda sql: [row.asDict() for row in session.sql(sql).collect()]
    )


def test_trino(tables, reports, trino):
    names = [f"aa_tb_{name}" for name in ("event", "product", "classification", "channel")]
    schema = trino.register(tables[1], *names)
    check(tables, reports, "trino", lambda sql: trino.rows(sql, schema, timezone="Asia/Kolkata"))


@pytest.mark.parametrize("engine", ["snowflake", "bigquery"])
def test_the_engines_that_no_test_runs_get_sql_that_parses(tables, reports, engine):
    reporter, _ = tables
    converted = Report(metrics=("revenue",), first=DAYS[0], last=DAYS[-1], currency="USD")
    for report in (*reports, converted):
        tree = sqlglot.parse_one(reporter.sql(report, engine), read=engine)
        assert not [one.name for one in tree.find_all(exp.Anonymous)]
        assert len(tree.selects) == len(report.by) + len(report.metrics)


def test_a_schema_comes_before_each_table(tables):
    day = date(2026, 2, 1)
    report = Report(metrics=("revenue",), by=("product", "marketing_channel"), first=day, last=day)
    tree = sqlglot.parse_one(tables[0].sql(report, "trino", "lake.My Web"), read="trino")
    stored = [one for one in tree.find_all(exp.Table) if "_tb_" in one.name]
    assert {(one.catalog, one.db) for one in stored} == {("lake", "My Web")}
    assert len(stored) == 3
