"""The views across apps, as `ddl` prints them and as targets keep them."""

from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from deltalake import DeltaTable
from ruamel.yaml import YAML
from sqlglot import exp

from tests.jobs.publish.test_aws import DataApi, aws  # noqa: F401
from tests.jobs.publish.test_bigquery import service  # noqa: F401
from tests.jobs.publish.test_trino import on_s3
from tests.support.in_process import in_process
from tests.support.publishing import FIRST, SECOND
from tests.support.servers.running import serving
from tests.support.servers.trino import ATHENA
from watcherd_jobs.errors import JobError

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
COMMON = {
    "event_date": pa.date32(),
    "currency": pa.string(),
    "revenue": pa.decimal128(28, 8),
    **dict.fromkeys(("cust_field2", "cust_field7", "cust_field9"), pa.string()),
}
# By app: its currency, revenue, the column that is its Colour, and columns of its own.
APPS = {
    "web": ("USD", "10.25", "cust_field2", {"size": 3, "tag": {"a": "x"}}),
    "eu": ("EUR", "7.50", "cust_field7", {"size": "XL", "tag": {"b": 1}}),
    "ie": ("EUR", "0.01", "cust_field2", {"seen": NOON, "kilos": 2}),
    "web_trial": ("USD", "10.25", "cust_field2", {}),  # on web's suite
}
QUERY = 'SELECT app, currency, revenue, "Colour", size, kilos FROM vw_event ORDER BY app'
ROWS = [
    ("eu", "EUR", Decimal("7.50"), "eu cust_field7", "XL", None),
    ("ie", "EUR", Decimal("0.01"), "ie cust_field2", None, 2),
    ("web", "USD", Decimal("10.25"), "web cust_field2", "3", None),
]
VISITS = "SELECT app, currency, revenue FROM vw_visit ORDER BY app"
VISIT_ROWS = [(app, currency, 2 * revenue) for app, currency, revenue, *_ in ROWS]


def commit(shelf, app, **more):
    """Gives an app one hit, and one visit across midnight with twice its revenue."""
    currency, revenue, colour, own = APPS[app]
    row = {name: f"{app} {name}" for name in COMMON} | {"revenue": Decimal(revenue)}
    own = own | more
    schema = pa.schema(COMMON | {name: pa.scalar(value).type for name, value in own.items()})
    options = {"app": app, "currency": currency, "labels": {colour: "Colour"}}
    shelf.commit({FIRST: [row | own | {"event_date": FIRST}]}, schema, **options)
    days = {day: [row | {"event_date": day, "session_id": "v"}] for day in (FIRST, SECOND)}
    shelf.commit(days, pa.schema(COMMON | {"session_id": pa.string()}), "session", **options)


def build(shelf, *, publishes=True):
    for app in APPS:
        if app != "web":
            shelf.add_app(app, "shop" if app == "web_trial" else None)
        commit(shelf, app)
    for app in APPS if publishes else ():
        shelf.publish(app=app)


def ddl(shelf, *options):
    with in_process(None):
        return shelf.site.ctl("ddl", *options)


def tables_of(sql, dialect):
    return {table.name for table in sqlglot.parse_one(sql, dialect).find_all(exp.Table)}


def test_ddl(shelf):
    build(shelf, publishes=False)
    shelf.add_app("new")
    printed = ddl(shelf, "--all", "--for", "duckdb")
    assert "new has built no table" in printed.err and "leave out web_trial" in printed.err
    assert printed.out.startswith("-- vw_event leaves out 'tag'")
    database, sql = duckdb.connect(), printed.out
    for folder in (shelf.site.folder / "lake").glob("*_tb_*"):  # in the extension's place
        database.register(f"delta_{folder.name}", DeltaTable(folder).to_pyarrow_dataset())
        sql = sql.replace(f"delta_scan('{folder}')", f"delta_{folder.name}")
    database.execute(sql)
    assert database.sql(QUERY).fetchall() == ROWS
    assert database.sql(VISITS).fetchall() == VISIT_ROWS
    assert database.sql("SELECT count(*) FROM web_trial_vw_event").fetchall() == [(1,)]
    assert "cust_field9" not in database.sql("FROM vw_event").columns

    assert '"vw_event"' not in ddl(shelf, "web", "--for", "duckdb").out
    for engine in ("bigquery", "snowflake", "databricks"):
        statements = ddl(shelf, "web", "eu", "--for", engine, "--schema", "s").out.split("\n\n")
        assert len(statements) == len(set(statements))
        assert {name.lower() for name in tables_of(statements[-3], engine)} == {
            *("vw_event", "aa_tb_event", "eu_tb_event")
        }
    sources = YAML(typ="safe").load(ddl(shelf, "web,eu", "--for", "dbt").out)["sources"]
    assert [one["name"] for one in sources] == ["web", "eu"]

    shelf.site.settings["stores"]["far"] = {"location": "far"}
    shelf.add_app("far", store="far", prefix="eu")
    assert "eu and far both have a table" in ddl(shelf, "eu", "far", "--for", "trino").err
    assert "a volume for each" in ddl(shelf, "web", "far", "--for", "snowflake").err


def test_postgres(shelf, postgres):
    shelf.target(postgres.entry, schema=postgres.schema)
    build(shelf)
    assert postgres(QUERY) == ROWS
    assert postgres(VISITS) == VISIT_ROWS
    assert postgres("SELECT tag FROM vw_event ORDER BY app") == [
        ({"b": 1},),
        (None,),
        ({"a": "x"},),
    ]

    commit(shelf, "eu", coupon="c")
    shelf.publish()  # before eu has sent its new column
    assert postgres(QUERY) == ROWS
    shelf.publish(app="eu")
    assert postgres("SELECT coupon FROM vw_event ORDER BY app") == [("c",), (None,), (None,)]

    shelf.site.settings["apps"]["web_trial"]["in_totals"] = True
    shelf.publish()
    assert postgres("SELECT sum(revenue) FROM vw_event WHERE currency = 'USD'") == [(20.5,)]
    shelf.site.settings["apps"] = {"web": shelf.site.app}
    shelf.publish()
    assert postgres("SELECT app FROM vw_event") == [("web",)]

    postgres("DROP VIEW vw_event; CREATE VIEW vw_event AS SELECT 1 AS mine")
    with pytest.raises(JobError, match="that watcherd did not make"):
        shelf.publish()
    assert postgres("SELECT mine FROM vw_event") == [(1,)]


def test_the_drop_that_a_changed_type_needs_works_under_the_view(shelf, postgres):
    shelf.target(postgres.entry, schema=postgres.schema)
    build(shelf)
    shelf.commit({FIRST: []}, pa.schema(COMMON), app="ie")
    commit(shelf, "ie", kilos="two")
    with pytest.raises(JobError, match="kilos from bigint to text") as refusal:
        shelf.publish(app="ie")
    postgres(str(refusal.value).split("`")[1])
    shelf.publish(app="ie")
    assert postgres("SELECT kilos FROM vw_event ORDER BY app") == [(None,), ("two",), (None,)]


def test_trino_reads_the_ddl_and_glues_views(shelf, trino):
    published, entry = on_s3(shelf.site, trino)
    shelf.target(entry, schema=published, store="s3")
    build(shelf)
    registered = trino.register(shelf.site.folder / "lake")
    printed = ddl(shelf, "--all", "--for", "trino", "--schema", registered).out
    for statement in printed.split("\n\n")[-3:]:
        trino.rows(statement)
    for where in ((registered, "delta"), (published, ATHENA)):
        assert [tuple(row.values()) for row in trino.rows(QUERY, *where)] == ROWS
        assert [tuple(row.values()) for row in trino.rows(VISITS, *where)] == VISIT_ROWS


def test_files(shelf):
    shelf.target()
    build(shelf)
    folder, database = shelf.site.folder / "lake/published/out", duckdb.connect()
    for table in folder.glob("*_tb_*"):
        database.execute(f"CREATE VIEW {table.name} AS FROM '{table}/*/*.parquet'")
    for file in (folder / "_views").iterdir():
        database.execute(sqlglot.transpile(file.read_text(), "spark", "duckdb")[0])
    assert database.sql(QUERY).fetchall() == ROWS
    assert database.sql(VISITS).fetchall() == VISIT_ROWS


def test_bigquery_gets_the_view(shelf, service):  # noqa: F811
    build(shelf)
    query = service.tables["vw_event"]["view"]["query"]
    assert tables_of(query, "bigquery") == {"aa_tb_event", "eu_tb_event", "ie_tb_event"}
    assert "`cust_field7` AS `Colour`" in query


def test_redshift_gets_the_columns_that_it_has(shelf, aws):  # noqa: F811
    api = DataApi(aws)
    api.columns = [{"name": name, "typeName": "varchar"} for name in ("currency", "cust_field7")]
    with serving(api.answer) as port:
        entry = {"type": "redshift", "endpoint": f"http://127.0.0.1:{port}", "database": "dev"}
        entry |= {"cluster": "dwh", "username": "me"}
        shelf.target(aws | entry, schema="web", store="s3", tables=["event"])
        shelf.add_app("eu")
        commit(shelf, "web")
        commit(shelf, "eu")
        shelf.publish()
    assert api.view == (
        'CREATE OR REPLACE VIEW "web"."vw_event" AS'
        """ SELECT CAST('web' AS VARCHAR(MAX)) AS "app","""
        """ CAST('USD' AS VARCHAR(MAX)) AS "currency","""
        ' CAST(NULL AS varchar) AS "Colour" FROM "web"."aa_tb_event" UNION ALL'
        """ SELECT CAST('eu' AS VARCHAR(MAX)) AS "app","""
        """ CAST('EUR' AS VARCHAR(MAX)) AS "currency","""
        ' "cust_field7" AS "Colour" FROM "web"."eu_tb_event" WITH NO SCHEMA BINDING'
    )
