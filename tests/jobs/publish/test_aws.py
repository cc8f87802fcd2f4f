"""Glue on moto. Redshift's requests go to a stand-in, written from its Data API's reference."""

import base64
import io
import json
import re

import polars as pl
import pyarrow as pa
import pytest
import sqlglot
from aiohttp import web

from tests.support.publishing import AWKWARD, FIRST, LABEL, SCHEMA, SECOND, hits
from tests.support.servers.running import serving
from tests.support.servers.s3 import client
from watcherd_jobs.errors import JobError, RetryableError

WIDER = SCHEMA.insert(2, pa.field("items", pa.list_(pa.struct({"sku": pa.string()}))))


@pytest.fixture
def aws(shelf, servers, remote_path):
    """What any AWS connection needs. The site gets a store `s3`."""
    entry = servers("s3").entry
    shelf.site.settings["connections"]["s3"] = entry
    shelf.site.settings["stores"]["s3"] = {"location": remote_path, "connection": "s3"}
    return {key: value for key, value in entry.items() if key != "bucket"}


def files_under(aws, uri):
    s3 = client(aws)
    listing = s3.list_objects_v2(Bucket="feeds", Prefix=uri.removeprefix("s3://feeds/"))
    keys = [one["Key"] for one in listing.get("Contents", []) if one["Key"].endswith(".parquet")]
    bodies = (s3.get_object(Bucket="feeds", Key=key)["Body"].read() for key in keys)
    return [pl.read_parquet(io.BytesIO(body)) for body in bodies]


def test_glue_follows_resends_new_columns_and_emptied_dates(shelf, aws, remote_path):
    glue, database = client(aws, "glue"), remote_path.replace("-", "_")

    def texts():
        """By partition, as Athena would find them."""
        partitions = glue.get_partitions(DatabaseName=database, TableName="aa_tb_event")
        return {
            one["Values"][0]: [
                text
                for rows in files_under(aws, one["StorageDescriptor"]["Location"])
                for text in rows["cust_field2"]
            ]
            for one in partitions["Partitions"]
        }

    shelf.target(aws | {"type": "glue"}, schema=database, store="s3")
    shelf.commit({FIRST: hits(FIRST, "ab"), SECOND: hits(SECOND, "c")})
    shelf.publish()
    assert texts() == {str(FIRST): ["a", "b"], str(SECOND): ["c"]}

    shelf.commit({FIRST: hits(FIRST, AWKWARD), SECOND: []}, WIDER)
    shelf.publish()
    assert texts() == {str(FIRST): AWKWARD}
    table = glue.get_table(DatabaseName=database, Name="aa_tb_event")["Table"]
    assert table["PartitionKeys"] == [{"Name": "event_date", "Type": "date"}]
    assert [tuple(one.values()) for one in table["StorageDescriptor"]["Columns"]] == [
        ("event_hour", "int"),
        ("hit_time", "timestamp"),
        ("hit_id", "string"),
        ("revenue", "decimal(28,8)"),
        ("cust_field2", "string"),
        ("items", "array<struct<sku:string>>"),
    ]
    stored = glue.get_table(DatabaseName=database, Name="aa_vw_event")["Table"]["ViewOriginalText"]
    view = json.loads(base64.b64decode(re.fullmatch(r"/\* Presto View: (.*) \*/", stored)[1]))
    assert sqlglot.parse_one(view["originalSql"], "trino").named_selects[-1] == LABEL
    assert view["columns"][-1] == {"name": LABEL.lower(), "type": "varchar"}


def test_a_struct_that_gains_a_field_does_so_in_every_partition(shelf, aws, remote_path):
    """Athena fails a query over partitions whose structs differ, or on a bare reserved word."""
    glue, where = client(aws, "glue"), {"DatabaseName": remote_path.replace("-", "_")}
    shelf.target(aws | {"type": "glue"}, schema=where["DatabaseName"], store="s3")
    for day, fields in ((FIRST, ["values"]), (SECOND, ["order", "values"])):
        commerce = pa.field("commerce", pa.struct(dict.fromkeys(fields, pa.string())))
        shelf.commit({day: hits(day, "a")}, SCHEMA.append(commerce))
        shelf.publish()
    partitions = glue.get_partitions(**where, TableName="aa_tb_event")["Partitions"]
    table = glue.get_table(**where, Name="aa_tb_event")["Table"]
    [kind] = {one["StorageDescriptor"]["Columns"][-1]["Type"] for one in (*partitions, table)}
    assert kind == "struct<order:string,values:string>"
    assert [len(files_under(aws, p["StorageDescriptor"]["Location"])) for p in partitions] == [1, 1]
    stored = glue.get_table(**where, Name="aa_vw_event")["Table"]["ViewOriginalText"]
    view = json.loads(base64.b64decode(stored.split()[3]))
    assert view["columns"][-1]["type"] == 'row("order" varchar, "values" varchar)'


def test_glue_leaves_a_table_that_is_not_ours(shelf, aws, remote_path):
    glue, database = client(aws, "glue"), remote_path.replace("-", "_")
    glue.create_database(DatabaseInput={"Name": database})
    glue.create_table(DatabaseName=database, TableInput={"Name": "aa_tb_event"})
    shelf.target(aws | {"type": "glue"}, schema=database, store="s3")
    shelf.commit({FIRST: hits(FIRST, "a")})
    with pytest.raises(JobError, match="did not publish"):
        shelf.publish()


class DataApi:
    def __init__(self, aws):
        self.aws, self.batches, self.staged, self.columns, self.error = aws, [], [], [], None
        self.view, self.comments = None, {}

    def fault_of(self, sql):
        """CREATE VIEW's reference lets OR REPLACE keep only the same columns."""
        if sql.startswith("DROP VIEW"):
            self.view = None
        if comment := re.fullmatch(r"""COMMENT ON VIEW "\w+"\."(\w+)" IS '(.*)'""", sql):
            self.comments[comment[1]] = comment[2]
        if sql.startswith("CREATE OR REPLACE VIEW"):
            if self.view not in (None, sql):
                return "ERROR: cannot change number of columns in view"
            self.view = sql
        return self.error

    async def answer(self, request):
        body = json.loads(await request.read())
        match request.headers["X-Amz-Target"].removeprefix("RedshiftData."):
            case "DescribeTable" if "NextToken" in body:
                return web.json_response({"ColumnList": self.columns[2:]})
            case "DescribeTable":
                return web.json_response({"ColumnList": self.columns[:2], "NextToken": "more"})
            case "ExecuteStatement" if asked := re.search(r"relname = '(\w+)'", body["Sql"]):
                self.asked, self.fault, self.statuses = asked[1], None, ["FINISHED"]
                return web.json_response({"Id": "d9b6c0c9-0747-4bf4-b142-e8883122f766"})
            case "GetStatementResult":
                found = [text for name, text in self.comments.items() if name == self.asked]
                return web.json_response({"Records": [[{"stringValue": one}] for one in found]})
            case "BatchExecuteStatement" | "ExecuteStatement":
                del body["ClientToken"]
                self.batches.append(body)
                statements = body.get("Sqls") or [body["Sql"]]
                for uri in re.findall(r"FROM '(s3://.*?)'", " ".join(statements)):
                    self.staged = files_under(self.aws, uri)
                self.fault = next(filter(None, map(self.fault_of, statements)), None)
                self.statuses = ["FAILED" if self.fault else "FINISHED", "STARTED"]
                return web.json_response({"Id": "d9b6c0c9-0747-4bf4-b142-e8883122f766"})
            case "DescribeStatement":
                state = {"Id": body["Id"], "Status": self.statuses.pop(), "Error": self.fault}
                return web.json_response(state)


def test_a_retyped_redshift_table_loses_the_date_that_the_store_has_dropped(
    shelf, aws, remote_path
):
    api = DataApi(aws)
    with serving(api.answer) as port:
        entry = {"type": "redshift", "endpoint": f"http://127.0.0.1:{port}", "database": "dev"}
        shelf.target(aws | entry | {"cluster": "dwh", "username": "me"}, schema="web", store="s3")
        shelf.commit({FIRST: hits(FIRST, "a"), SECOND: hits(SECOND, "b")})
        shelf.publish()
        api.batches.clear()
        api.columns = [{"name": "cust_field2", "typeName": "int8"}]
        shelf.commit({FIRST: []})
        with pytest.raises(JobError, match="cust_field2 from int8 to varchar"):
            shelf.publish()
    _, batch = api.batches
    assert batch["Sqls"] == [
        'LOCK "web"."_lock_aa_tb_event"',
        """DELETE FROM "web"."aa_tb_event" WHERE event_date IN ('2026-03-01')""",
    ]


def test_redshift_gets_exactly_these_requests(shelf, aws, remote_path):
    api, role = DataApi(aws), "arn:aws:iam::123456789012:role/copy"
    with serving(api.answer) as port:
        entry = {"type": "redshift", "endpoint": f"http://127.0.0.1:{port}", "database": "dev"}
        entry |= {"cluster": "dwh", "username": "loader", "copy_role": role}
        shelf.target(aws | entry, schema="web", store="s3")
        shelf.commit(
            {FIRST: hits(FIRST, ["a\0", "é" * 32_767 + "e"])}, labels={"cust_field2": 'A "B"'}
        )
        shelf.publish()

        create, lock, load, view = api.batches
        assert lock["Sqls"] == [
            'CREATE TABLE IF NOT EXISTS "web"."_lock_aa_tb_event" (unused bool)'
        ]
        assert create == {
            "ClusterIdentifier": "dwh",
            "Database": "dev",
            "DbUser": "loader",
            "Sqls": [
                'CREATE TABLE "web"."aa_tb_event" ("event_date" date, "event_hour" int4,'
                ' "hit_time" timestamptz, "hit_id" varchar(65535), "revenue" numeric(28,8),'
                ' "cust_field2" varchar(65535)) SORTKEY (event_date)'
            ],
        }
        staging = f"s3://feeds/{remote_path}/_watcherd/aa/staging/out/"
        assert [re.sub(r"out/\w{16}/", "out/X/", sql) for sql in load["Sqls"]] == [
            'LOCK "web"."_lock_aa_tb_event"',
            """DELETE FROM "web"."aa_tb_event" WHERE event_date IN ('2026-03-01')""",
            f"""COPY "web"."aa_tb_event" FROM '{staging}X/' IAM_ROLE '{role}' FORMAT AS PARQUET""",
        ]
        assert view["Sqls"] == [
            'CREATE OR REPLACE VIEW "web"."aa_vw_event" AS SELECT "event_date" AS "event_date",'
            ' "event_hour" AS "event_hour", "hit_time" AS "hit_time", "hit_id" AS "hit_id",'
            ' "revenue" AS "revenue", "cust_field2" AS "A ""B""" FROM "web"."aa_tb_event"'
            " WITH NO SCHEMA BINDING",
            """COMMENT ON VIEW "web"."aa_vw_event" IS 'watcherd'""",
        ]
        assert api.staged[0]["cust_field2"].to_list() == ["a\\x00", "é" * 32_767 + "e"]
        assert files_under(aws, staging) == []

        kinds = ["date", "int4", "timestamptz", "varchar", "numeric", "varchar", "int8"]
        api.columns = [
            {"name": name, "typeName": kind, "precision": 28, "scale": 8}
            for name, kind in zip([*SCHEMA.names, "theirs"], kinds, strict=True)
        ]
        shelf.commit({SECOND: hits(SECOND, "b", items=[{"sku": "s"}])}, WIDER)
        shelf.publish()
        alter, _, (_, delete, copy), create, anew = (batch["Sqls"] for batch in api.batches[4:])
        assert anew == ['DROP VIEW "web"."aa_vw_event"', *create]
        assert alter == ['ALTER TABLE "web"."aa_tb_event" ADD COLUMN "items" super']
        assert delete.endswith("IN ('2026-03-02')")
        assert copy.endswith("FORMAT AS PARQUET SERIALIZETOJSON")
        assert api.staged[0].columns == [*SCHEMA.names, "theirs", "items"]  # COPY goes by position

        long = "é" * 70_000 + "end"
        api.columns.append({"name": "items", "typeName": "super"})
        shelf.commit({SECOND: hits(SECOND, ["short", long])}, WIDER)
        shelf.publish()
        assert api.batches[9]["Sqls"] == [
            'ALTER TABLE "web"."aa_tb_event" ADD COLUMN "_overflow" super'
        ]
        [staged] = api.staged
        assert staged.columns[-2:] == ["items", "_overflow"]
        assert staged["cust_field2"].to_list() == ["short", long[:32_767]]
        assert staged["_overflow"].to_list() == [
            None,
            [
                {"name": "cust_field2", "part": 1, "rest": long[32_767:65_534]},
                {"name": "cust_field2", "part": 2, "rest": long[65_534:]},
            ],
        ]

        api.error = "ERROR: S3ServiceException: Access Denied"
        with pytest.raises(RetryableError, match="Access Denied"):
            shelf.publish(again=(SECOND,))
