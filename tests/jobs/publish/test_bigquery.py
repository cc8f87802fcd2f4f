"""Google's client, against a stand-in written from BigQuery's REST reference."""

import asyncio
import io
import sys

import polars as pl
import pyarrow as pa
import pytest
from aiohttp import web

from tests.support.publishing import AWKWARD, FIRST, SCHEMA, SECOND, hits
from tests.support.servers.running import serving
from watcherd_jobs.errors import JobError, RetryableError

TABLES = "/bigquery/v2/projects/acme/datasets/web/tables"
FIELDS = [
    {"name": name, "type": kind, "mode": "NULLABLE"}
    for name, kind in zip(
        SCHEMA.names, ["DATE", "INTEGER", "TIMESTAMP", "STRING", "NUMERIC", "STRING"], strict=True
    )
]


class Service:
    def __init__(self):
        self.tables, self.changes, self.uploads, self.error = {}, [], [], None
        self.delay = 0

    async def answer(self, request):
        name = request.path.rpartition("/")[2]
        if request.path == "/session":
            self.uploads.append(pl.read_parquet(io.BytesIO(await request.read())))
            await asyncio.sleep(self.delay)
            status = {"state": "DONE"} | ({"errorResult": self.error} if self.error else {})
            return web.json_response(self.job | {"status": status})
        if request.method == "GET":
            missing = {"error": {"code": 404, "message": "Not found"}}
            found = self.tables.get(name)
            return web.json_response(found or missing, status=200 if found else 404)
        body = await request.json() if request.can_read_body else None
        self.changes.append((request.method, request.path, body))
        if name == "jobs":
            self.job = body
            return web.Response(headers={"Location": f"http://{request.host}/session"})
        if request.method == "DELETE":
            return web.Response(status=204)
        name = body["tableReference"]["tableId"] if request.method == "POST" else name
        self.tables[name] = self.tables.get(name, {}) | body
        return web.json_response(self.tables[name])


@pytest.fixture
def service(shelf):
    service = Service()
    with serving(service.answer) as port:
        entry = {"type": "bigquery", "project": "acme", "location": "EU", "anonymous": True}
        shelf.target(entry | {"endpoint": f"http://127.0.0.1:{port}"}, schema="web")
        yield service


def reference(table):
    return {"projectId": "acme", "datasetId": "web", "tableId": table}


def test_bigquery_gets_exactly_these_requests(shelf, service):
    shelf.commit({FIRST: hits(FIRST, AWKWARD)}, labels={"cust_field2": "Sales (`€`) 100%"})
    shelf.publish()
    table, job, view = service.changes
    assert table == (
        "POST",
        TABLES,
        {
            "tableReference": reference("aa_tb_event"),
            "labels": {},
            "schema": {"fields": FIELDS},
            "timePartitioning": {"type": "DAY", "field": "event_date"},
        },
    )
    assert job[:2] == ("POST", "/upload/bigquery/v2/projects/acme/jobs")
    assert job[2]["jobReference"]["location"] == "EU"
    assert job[2]["configuration"] == {
        "load": {
            "destinationTable": reference("aa_tb_event$20260301"),
            "sourceFormat": "PARQUET",
            "writeDisposition": "WRITE_TRUNCATE",
            "createDisposition": "CREATE_NEVER",
            "decimalTargetTypes": ["NUMERIC", "BIGNUMERIC"],
            "schema": {"fields": FIELDS},
        }
    }
    assert service.uploads[0].to_dicts() == hits(FIRST, AWKWARD)
    assert view[2]["view"] == {
        "useLegacySql": False,
        "query": "SELECT `event_date` AS `event_date`, `event_hour` AS `event_hour`,"
        " `hit_time` AS `hit_time`, `hit_id` AS `hit_id`, `revenue` AS `revenue`,"
        " `cust_field2` AS `Sales _____ 100%` FROM `acme`.`web`.`aa_tb_event`",
    }

    service.changes.clear()
    wider = SCHEMA.append(pa.field("page.tags", pa.list_(pa.string())))
    shelf.commit({FIRST: [], SECOND: hits(SECOND, "a", **{"page.tags": ["x"]})}, wider)
    shelf.publish()
    added = {"name": "page_tags", "type": "STRING", "mode": "NULLABLE"}
    assert service.changes[:2] == [
        ("PATCH", f"{TABLES}/aa_tb_event", {"schema": {"fields": [*FIELDS, added]}}),
        ("DELETE", f"{TABLES}/aa_tb_event$20260301", None),
    ]
    assert service.uploads[1]["page_tags"].to_list() == ['["x"]']
    assert "`page_tags` AS `page_tags`" in service.tables["aa_vw_event"]["view"]["query"]


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("invalid", JobError),
        ("accessDenied", JobError),
        ("quotaExceeded", RetryableError),
        ("tableUnavailable", RetryableError),
    ],
)
def test_a_failed_job_fails_the_step_and_its_date_goes_again(shelf, service, reason, kind):
    shelf.commit({FIRST: hits(FIRST, "a")})
    service.error = {"reason": reason, "message": "The job's own words"}
    with pytest.raises(kind, match="The job's own words"):
        shelf.publish()
    service.error = None
    assert shelf.publish() == {"aa_tb_event": [FIRST]}


def test_a_retyped_table_loses_only_the_date_that_the_store_has_dropped(shelf, service):
    shelf.commit({FIRST: hits(FIRST, "a"), SECOND: hits(SECOND, "b")})
    shelf.publish()
    service.changes.clear()
    retyped = SCHEMA.set(5, pa.field("cust_field2", pa.int64()))
    shelf.commit({FIRST: [], SECOND: hits(SECOND, [7])}, retyped)
    for _ in range(2):
        with pytest.raises(JobError, match="cust_field2 from STRING to INTEGER"):
            shelf.publish()
    assert service.changes == [("DELETE", f"{TABLES}/aa_tb_event$20260301", None)]


def test_an_upload_that_gets_no_answer_ends(shelf, service, monkeypatch):
    monkeypatch.setattr("watcherd_jobs.publish.targets.bigquery._TIMEOUT", 0.5)
    monkeypatch.setattr("google.resumable_media.common.RetryStrategy.retry_allowed", lambda *_: 0)
    shelf.commit({FIRST: hits(FIRST, "a")})
    service.delay = 5
    with pytest.raises(RetryableError, match="timed out"):
        shelf.publish()


def test_a_missing_extra_is_named(shelf, service, monkeypatch):
    monkeypatch.delitem(sys.modules, "watcherd_jobs.publish.targets.bigquery")
    monkeypatch.setitem(sys.modules, "google.api_core", None)
    with pytest.raises(JobError, match=r"pip install 'watcherd\[bigquery\]'"):
        shelf.publish()
