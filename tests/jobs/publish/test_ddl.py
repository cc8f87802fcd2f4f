"""What `ddl` prints. DuckDB runs it here and Trino in test_trino; the others' SQL is parsed."""

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from deltalake import DeltaTable
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify

from tests.support.in_process import in_process
from tests.support.publishing import AWKWARD, FIRST, LABEL, SCHEMA, hits
from watcherd.contract.places import Place
from watcherd.contract.publish import DdlRequest
from watcherd_jobs.publish.registering import Registered, registration


def test_duckdb_runs_it(shelf):
    """Its delta extension is a download, so deltalake stands behind `delta_scan`."""
    assert "has built no table yet" in shelf.site.ctl("ddl", "web", "--for", "duckdb").err
    shelf.commit({FIRST: hits(FIRST, AWKWARD)})
    path = str(shelf.site.folder / "lake/aa_tb_event")
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register("delta", DeltaTable(path).to_pyarrow_dataset())
    database.execute(f"create macro delta_scan(path) as table from delta where path = '{path}'")
    database.execute(shelf.site.do("ddl", "web", "--for", "DuckDB"))
    rows = pa.table(database.sql("from aa_vw_event order by hit_id"))
    assert rows[LABEL].to_pylist() == AWKWARD


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        (
            "athena",
            "CREATE EXTERNAL TABLE IF NOT EXISTS `web`.`aa_tb_event`"
            " LOCATION 's3://b/lake/aa_tb_event/' TBLPROPERTIES ('table_type' = 'DELTA');",
        ),
        (
            "trino",
            "CALL system.register_table(schema_name => 'web', table_name => 'aa_tb_event',"
            " table_location => 's3://b/lake/aa_tb_event');",
        ),
        (
            "databricks",
            "CREATE TABLE IF NOT EXISTS `web`.`aa_tb_event`"
            " USING DELTA LOCATION 's3://b/lake/aa_tb_event';",
        ),
        (
            "snowflake",
            'CREATE ICEBERG TABLE IF NOT EXISTS "WEB"."AA_TB_EVENT"'
            " EXTERNAL_VOLUME = 'watcherd_volume' CATALOG = 'watcherd_delta'"
            " BASE_LOCATION = 'aa_tb_event/' AUTO_REFRESH = TRUE;",
        ),
    ],
)
def test_a_label_stays_one_name_in_every_dialect(shelf, engine, expected):
    shelf.commit({FIRST: hits(FIRST, "a")})
    store = Place(uri="s3://b/lake")
    request = DdlRequest(app="web", store=store, tables=(), engine=engine, schema_name="web")
    *_, table, view = registration([Registered(request, [shelf.lake.table("aa_tb_event")])]).split(
        "\n\n"
    )
    assert table.splitlines()[-1] == expected
    [statement] = sqlglot.parse(view, engine)
    assert statement.expression.named_selects[-1] == LABEL


def test_a_label_is_no_variable_to_spark(shelf):
    shelf.commit({FIRST: hits(FIRST, "a")}, labels={"cust_field2": "$ ${env:HOME}"})
    request = DdlRequest(app="web", store=shelf.lake.place, tables=(), engine="databricks")
    assert "AS `$ _{env:HOME}`" in registration(
        [Registered(request, [shelf.lake.table("aa_tb_event")])]
    )


def printed(shelf, engine, store="s3://b/lake", **options):
    request = DdlRequest(app="web", store=Place(uri=store), tables=(), engine=engine, **options)
    return registration([Registered(request, [shelf.lake.table("aa_tb_event")], "account")])


def test_snowflake_s_views_can_be_queried_without_quotes(shelf):
    """sqlglot resolves names as Snowflake does: unquoted ones in capitals, quoted ones exactly."""
    labels = {"cust_field2": "Colour", "odd-name": "Search term"}
    schema = SCHEMA.append(pa.field("odd-name", pa.string()))
    shelf.commit({FIRST: hits(FIRST, "a")}, schema, labels=labels)
    view = sqlglot.parse_one(printed(shelf, "snowflake").split("\n\n")[-1], "snowflake")
    table = {"aa_tb_event": dict.fromkeys([*SCHEMA.names, '"odd-name"'], "text")}
    query = f'SELECT revenue, colour, "Search term" FROM ({view.expression.sql("snowflake")})'
    resolved = qualify(sqlglot.parse_one(query, "snowflake"), "snowflake", schema=table)
    assert resolved.named_selects == ["REVENUE", "COLOUR", "Search term"]


@pytest.mark.parametrize(
    ("store", "read_as", "location"),
    [
        (
            "s3://b/lake",
            "arn:aws:iam::123456789012:role/read",
            "'S3' STORAGE_BASE_URL = 's3://b/lake/'"
            " STORAGE_AWS_ROLE_ARN = 'arn:aws:iam::123456789012:role/read'",
        ),
        ("gs://b", None, "'GCS' STORAGE_BASE_URL = 'gcs://b/'"),
        (
            "az://box/lake",
            None,
            "'AZURE' STORAGE_BASE_URL = 'azure://account.blob.core.windows.net/box/lake/'"
            " AZURE_TENANT_ID = '<the id of the Azure tenant>'",
        ),
    ],
)
def test_snowflake_s_volume_cannot_write(shelf, store, read_as, location):
    shelf.commit({FIRST: hits(FIRST, "a")})
    first, _, table, _ = printed(shelf, "snowflake", store, read_as=read_as, volume="v").split(
        "\n\n"
    )
    assert first.splitlines()[-1] == (
        "CREATE EXTERNAL VOLUME IF NOT EXISTS v STORAGE_LOCATIONS ="
        f" ((NAME = 'store' STORAGE_PROVIDER = {location})) ALLOW_WRITES = FALSE;"
    )
    assert "EXTERNAL_VOLUME = 'v'" in table


def test_bigquery_gets_a_biglake_table_and_a_view_with_names_that_it_takes(shelf):
    shelf.commit({FIRST: hits(FIRST, "a")}, labels={"cust_field2": "Price ($)"})
    text = printed(shelf, "bigquery", "gs://b/lake", schema_name="acme.web", read_as="acme.eu.lake")
    table, view = text.split("\n\n")
    assert table == (
        "CREATE EXTERNAL TABLE IF NOT EXISTS `acme`.`web`.`aa_tb_event` WITH CONNECTION"
        " `acme.eu.lake` OPTIONS (format = 'DELTA_LAKE', uris = ['gs://b/lake/aa_tb_event']);"
    )
    query = sqlglot.parse_one(view, "bigquery").expression
    assert [part.name for part in query.find(exp.Table).parts] == ["acme", "web", "aa_tb_event"]
    assert query.named_selects[-1] == "Price ___"

    shelf.commit({}, SCHEMA.append(pa.field("item.name", pa.string())))
    elsewhere, names, table, *_ = printed(shelf, "bigquery", schema_name="web").splitlines()
    assert elsewhere == "-- bigquery cannot read 's3://b/lake': the store must be at gs://."
    assert names.startswith("-- BigQuery may refuse aa_tb_event") and "'item.name'" in names
    assert "WITH CONNECTION DEFAULT" in table


def test_databricks_users_are_warned_first(shelf):
    shelf.commit({FIRST: hits(FIRST, "a")})
    comment = printed(shelf, "databricks").partition("CREATE")[0].replace("\n--", "")
    assert all(word in comment for word in ("OPTIMIZE", "Deletion vectors", "column mapping"))


def test_raw_tables_are_left_out_unless_asked_for(shelf):
    for process in ("raw", "rejects", "event"):
        shelf.commit({FIRST: hits(FIRST, "a")}, process=process)
    with in_process(None):
        usual = shelf.site.do("ddl", "web", "--for", "trino")
        asked = shelf.site.do("ddl", "web", "--for", "trino", "--raw")
    assert "aa_tb_event" in usual and "aa_tb_r" not in usual
    assert all(f"'aa_tb_{name}'" in asked for name in ("raw", "rejects", "event"))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["bigquery"], "--schema"),
        (["athena", "--read-as", "me"], "only for bigquery and snowflake"),
        (["snowflake", "--volume", "a b"], "letters, digits"),
    ],
)
def test_options_that_do_not_fit_are_refused(site, options, advice):
    reply = site.ctl("ddl", "web", "--for", *options)
    assert (reply.code, reply.out) == (2, "") and advice in reply.err
