"""Only DuckDB is here to run what `ddl` prints. The other engines' SQL is parsed."""

import duckdb
import pyarrow as pa
import pytest
import sqlglot
from deltalake import DeltaTable

from tests.support.publishing import AWKWARD, FIRST, LABEL, hits
from watcherd.contract.places import Place
from watcherd.contract.publish import DdlRequest
from watcherd_jobs.publish.registering import Registration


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
    ("engine", "registration"),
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
def test_a_label_stays_one_name_in_every_dialect(shelf, engine, registration):
    shelf.commit({FIRST: hits(FIRST, "a")})
    store = Place(uri="s3://b/lake")
    request = DdlRequest(app="web", store=store, tables=(), engine=engine, schema_name="web")
    *_, table, view = Registration(request).text([shelf.lake.table("aa_tb_event")]).split("\n\n")
    assert table == registration
    [statement] = sqlglot.parse(view, engine)
    assert statement.expression.named_selects[-1] == LABEL


def test_a_label_is_no_variable_to_spark(shelf):
    shelf.commit({FIRST: hits(FIRST, "a")}, labels={"cust_field2": "$ ${env:HOME}"})
    request = DdlRequest(app="web", store=shelf.lake.place, tables=(), engine="databricks")
    assert "AS `$ _{env:HOME}`" in Registration(request).text([shelf.lake.table("aa_tb_event")])
