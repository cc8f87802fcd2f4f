"""The views across apps, as `ddl` prints them and as targets keep them."""

import base64
import json
import shutil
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
from tests.jobs.publish.test_bigquery import reference, service  # noqa: F401
from tests.jobs.publish.test_trino import on_s3
from tests.support.in_process import in_process
from tests.support.publishing import FIRST, SECOND
from tests.support.servers.running import serving
from tests.support.servers.s3 import client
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
    postgres("DROP VIEW aa_vw_event; CREATE VIEW aa_vw_event AS SELECT 2 AS mine")
    commit(shelf, "web", coupon="d")
    shelf.publish()
    assert postgres("SELECT * FROM vw_event, aa_vw_event, (SELECT coupon FROM aa_tb_event) c") == [
        (1, 2, "d")
    ]


def another_installation(shelf, *apps):
    """Gives the site another store, and apps that know nothing of the earlier ones."""
    for app in apps:
        shelf.add_app(app, prefix="aa" if app == "web" else app)
    shelf.site.settings["apps"] = {app: shelf.site.settings["apps"][app] for app in apps}
    shutil.rmtree(shelf.site.folder / "lake")
    for app in apps:
        commit(shelf, app, coupon="theirs")


def test_two_installations_in_one_schema_leave_each_other_alone(shelf, postgres, caplog):
    shelf.target(postgres.entry, schema=postgres.schema)
    shelf.add_app("eu")
    for app in ("web", "eu"):
        commit(shelf, app, coupon="ours")
        shelf.publish(app=app)
    another_installation(shelf, "web", "ie", "web_trial")
    for _ in range(2):
        with pytest.raises(JobError, match=r"aa_tb_event that .* no record of sending"):
            shelf.publish()
        shelf.publish(app="ie")
    assert postgres("SELECT app, coupon FROM vw_event ORDER BY 1") == [
        ("eu", "ours"),
        ("web", "ours"),
    ]
    assert postgres("SELECT coupon FROM ie_vw_event") == [("theirs",)]
    assert "vw_event is left as it is, since another config's apps made it" in caplog.text


def test_a_schema_has_no_view_of_an_app_that_publishes_elsewhere(shelf, service):  # noqa: F811
    shelf.add_app("eu", publish={"out": {"connection": "there", "schema": "other"}})
    for app in ("eu", "web"):
        commit(shelf, app)
        shelf.publish(app=app)
    assert not [name for name in service.tables if name.startswith("vw_")]


def test_glue_unites_apps_whose_files_are_in_different_folders(shelf, aws, remote_path):  # noqa: F811
    database = remote_path.replace("-", "_")
    shelf.target(aws | {"type": "glue"}, schema=database, store="s3", tables=["event"])
    shelf.add_app("eu", publish={"out": shelf.site.app["publish"]["out"] | {"path": "europe"}})
    for app in ("eu", "web"):
        commit(shelf, app)
        shelf.publish(app=app)
    view = client(aws, "glue").get_table(DatabaseName=database, Name="vw_event")["Table"]
    sql = json.loads(base64.b64decode(view["ViewOriginalText"].split()[3]))["originalSql"]
    assert tables_of(sql, "trino") == {"aa_tb_event", "eu_tb_event"}

    shelf.site.app["publish"]["out"]["path"] = "moved"
    assert shelf.publish() == {"aa_tb_event": [FIRST]}
    another_installation(shelf, "web")
    shelf.site.app["publish"]["out"]["path"] = "theirs"
    with pytest.raises(JobError, match="no record of sending"):
        shelf.publish()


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


def test_hdfs_renews_a_view_that_has_its_mark(shelf, servers, remote_path):
    shelf.target(servers("hdfs").entry | {"root": remote_path}, path="out", tables=["event"])
    shelf.add_app("eu")
    for app in ("web", "eu"):
        commit(shelf, app)
        shelf.publish(app=app)
    view = (servers("hdfs").folder / remote_path / "out/_views/vw_event.sql").read_bytes()
    assert view.startswith(b"-- watcherd aa eu\n") and b"`eu_tb_event`" in view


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

    (folder / "_views/vw_event.sql").write_text("SELECT 1")
    shelf.publish()
    assert (folder / "_views/vw_event.sql").read_text() == "SELECT 1"


def test_bigquery_gets_the_views_whose_names_are_free(shelf, service):  # noqa: F811
    names = ("vw_visit", "aa_vw_session")
    theirs = {n: {"tableReference": reference(n), "view": {"query": "SELECT 1"}} for n in names}
    service.tables |= theirs
    build(shelf)
    assert {name: service.tables[name] for name in names} == theirs
    query = service.tables["vw_event"]["view"]["query"]
    assert tables_of(query, "bigquery") == {"aa_tb_event", "eu_tb_event", "ie_tb_event"}
    assert "`cust_field7` AS `Colour`" in query

    # As the first release left it: a record of what was sent, but no note and no mark.
    own = shelf.site.folder / "lake/_watcherd/aa"
    shutil.rmtree(own / "copies")
    record = json.loads((own / "published/out/aa_tb_event.json").read_text())
    del record["has_marks"], service.tables["aa_vw_event"]["description"]
    (own / "published/out/aa_tb_event.json").write_text(json.dumps(record))
    commit(shelf, "web", coupon="c")
    shelf.publish()
    assert "`coupon`" in service.tables["aa_vw_event"]["view"]["query"]


def test_redshift_gets_the_columns_that_it_has(shelf, aws):  # noqa: F811
    api = DataApi(aws)
    with serving(api.answer) as port:
        entry = {"type": "redshift", "endpoint": f"http://127.0.0.1:{port}", "database": "dev"}
        entry |= {"cluster": "dwh", "username": "me"}
        shelf.target(aws | entry, schema="web", store="s3", tables=["event"])
        shelf.add_app("eu")
        commit(shelf, "web")
        commit(shelf, "eu")
        api.comments["vw_event"] = ""  # the user's own
        shelf.publish(app="eu")
        shelf.publish()
        api.columns = [{"name": n, "typeName": "varchar"} for n in ("currency", "cust_field7")]
        shelf.publish()
        assert not any('"vw_event"' in sql for batch in api.batches for sql in batch["Sqls"])
        del api.comments["vw_event"]
        shelf.publish()
    assert api.comments["vw_event"] == "watcherd aa eu"
    assert api.view == (
        'CREATE OR REPLACE VIEW "web"."vw_event" AS'
        """ SELECT CAST('web' AS VARCHAR(MAX)) AS "app","""
        """ CAST('USD' AS VARCHAR(MAX)) AS "currency","""
        ' CAST(NULL AS varchar) AS "Colour" FROM "web"."aa_tb_event" UNION ALL'
        """ SELECT CAST('eu' AS VARCHAR(MAX)) AS "app","""
        """ CAST('EUR' AS VARCHAR(MAX)) AS "currency","""
        ' "cust_field7" AS "Colour" FROM "web"."eu_tb_event" WITH NO SCHEMA BINDING'
    )
