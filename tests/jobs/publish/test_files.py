"""Each format is read back by a reader that shares no code with its writer."""

import csv
import gzip
import json
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from avro.datafile import DataFileReader
from avro.io import DatumReader

from tests.support.publishing import AWKWARD, FIRST, LABEL, SCHEMA, SECOND, hits
from tests.support.servers import WRONG_SECRET, hdfs
from watcherd_jobs.errors import JobError
from watcherd_jobs.publish.targets import files, formats

TEXTS = [*AWKWARD, "nul\0byte"]
NESTED = pa.struct({"id": pa.string(), "xdm:tags": pa.list_(pa.string())})


def published(shelf, table="aa_tb_event"):
    return shelf.site.folder / "lake/published/out" / table


def names(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("part-*"))


def read_avro(path):
    with DataFileReader(path.open("rb"), DatumReader()) as rows:
        return list(rows)


def read_parquet(path):
    return pl.read_parquet(path, hive_partitioning=False).to_dicts()


@pytest.mark.parametrize(("kind", "read"), [("parquet", read_parquet), ("avro", read_avro)])
def test_typed_formats_keep_every_value(shelf, kind, read):
    shelf.commit({FIRST: hits(FIRST, TEXTS)})
    shelf.target(format=kind, partition_scheme="none")
    shelf.publish()
    assert read(published(shelf) / f"part-{FIRST}.{kind}") == hits(FIRST, TEXTS)


def test_spark_reads_orc_and_its_folders(shelf, spark):
    shelf.commit({FIRST: hits(FIRST, TEXTS)})
    shelf.target(format="ORC", partition_scheme="hourly")
    shelf.publish()
    rows = spark.read.orc(str(published(shelf))).orderBy("hit_id")
    rows = rows.withColumn("hit_time", rows.hit_time.cast("long"))
    expected = [row | {"hit_time": row["hit_time"].timestamp()} for row in hits(FIRST, TEXTS)]
    assert [row.asDict() for row in rows.collect()] == expected


@pytest.mark.parametrize(("spelling", "delimiter"), [(",", ","), ("tab", "\t"), ("|", "|")])
def test_text_keeps_every_value(shelf, spelling, delimiter):
    shelf.commit({FIRST: hits(FIRST, TEXTS)})
    shelf.target(format="text", delimiter=spelling)
    shelf.publish()
    [path] = published(shelf).rglob("part-*.gz")
    with gzip.open(path, "rt", encoding="utf-8", newline="") as text:
        rows = list(csv.DictReader(text, delimiter=delimiter))
    assert [row["cust_field2"] for row in rows] == [text or "" for text in TEXTS]
    assert [row["revenue"] for row in rows] == [f"{r['revenue']:f}" for r in hits(FIRST, TEXTS)]
    assert datetime.fromisoformat(rows[1]["hit_time"]) == hits(FIRST, TEXTS)[1]["hit_time"]
    assert pl.read_csv(path, separator=delimiter)["cust_field2"].to_list() == TEXTS  # null, too


def test_nested_values_reach_avro_and_text(shelf):
    schema = SCHEMA.append(pa.field("web", NESTED))
    older = SCHEMA.append(pa.field("web", pa.struct({"id": pa.string()})))
    shelf.commit({FIRST: hits(FIRST, ["a"], web={"id": "x", "xdm:tags": ["t", None]})}, schema)
    lacking = pa.Table.from_pylist(hits(SECOND, ["b"], web={"id": "y"}), older)
    shelf.commit({SECOND: lacking}, schema)
    shelf.target(format="avro")
    shelf.publish()
    found = [read_avro(path)[0]["web"] for path in sorted(published(shelf).rglob("*.avro"))]
    assert found == [{"id": "x", "xdm_tags": ["t", None]}, {"id": "y", "xdm_tags": None}]
    shelf.target(format="text", compression="none")
    shelf.publish()
    [row] = pl.read_csv(published(shelf) / f"event_date={FIRST}/part-{FIRST}.csv").to_dicts()
    assert json.loads(row["web"]) == {"id": "x", "xdm:tags": ["t", None]}


def test_only_changed_dates_go_and_nothing_is_left_behind(shelf):
    shelf.site.app["partition_scheme"] = "hourly"
    shelf.commit({FIRST: hits(FIRST, "ab"), SECOND: hits(SECOND, "cd")})
    shelf.target()
    assert shelf.publish() == {"aa_tb_event": [FIRST, SECOND]}
    assert len(names(published(shelf))) == 4
    assert shelf.publish() == {}
    assert shelf.publish(again=(SECOND,)) == {"aa_tb_event": [SECOND]}

    shelf.commit({FIRST: hits(FIRST, "z"), SECOND: []})
    shelf.publish()
    assert names(published(shelf)) == [f"event_date={FIRST}/event_hour=0/part-{FIRST}.parquet"]

    shelf.target(partition_scheme="none")
    shelf.publish()
    assert names(published(shelf)) == [f"part-{FIRST}.parquet"]
    columns = json.loads((published(shelf) / "_columns.json").read_text())["columns"]
    assert columns[-1] == {"name": "cust_field2", "type": "STRING", "label": LABEL}


def test_hours_are_written_one_at_a_time(shelf, monkeypatch):
    """A writer of ORC holds buffers for every column, so a day's 24 would take gigabytes."""
    real, open_now, most = formats.writer, [], []

    @contextmanager
    def counted(*arguments):
        open_now.append(1)
        most.append(len(open_now))
        with real(*arguments) as write:
            yield write
        open_now.pop()

    monkeypatch.setattr(formats, "writer", counted)
    shelf.commit({FIRST: hits(FIRST, "abcd") + hits(FIRST, "e", event_hour=None)})
    shelf.target(partition_scheme="hourly")
    shelf.publish()
    assert most == [1, 1, 1]
    paths = sorted(published(shelf).rglob("*.parquet"))
    found = [[row["cust_field2"] for row in read_parquet(path)] for path in paths]
    assert found == [["a", "c"], ["b", "d"], ["e"]]


def test_a_date_sent_before_a_crash_is_emptied_once_the_table_loses_it(shelf, monkeypatch):
    shelf.commit({FIRST: hits(FIRST, "a")})
    shelf.target()
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(files.Files, "_describe", lambda *_: 1 / 0)
        shelf.publish()
    assert names(published(shelf))
    shelf.commit({FIRST: []})
    shelf.publish()
    assert names(published(shelf)) == []


def test_the_lakes_own_folders_are_refused(shelf):
    shelf.commit({FIRST: hits(FIRST, "a")})
    shelf.target(path="")
    with pytest.raises(JobError, match="is a Delta table"):
        shelf.publish()


@pytest.fixture(params=["name nodes", "HttpFS"])
def server(request):
    with hdfs.start(is_gateway=request.param == "HttpFS") as server:
        yield server


def test_hdfs(shelf, server, remote_path):
    shelf.commit({FIRST: hits(FIRST, "ab"), SECOND: hits(SECOND, "c")})
    shelf.target(server.entry | {"root": remote_path}, path="my tables")
    shelf.publish()
    shelf.commit({FIRST: hits(FIRST, AWKWARD), SECOND: []})
    shelf.publish()
    [path] = (server.folder / remote_path / "my tables").rglob("*.parquet")
    assert [row["cust_field2"] for row in read_parquet(path)] == AWKWARD
    assert read_parquet(path)[1]["revenue"] == Decimal("1234567890123456.78000001")

    shelf.target(server.entry | server.wrong_credentials)
    with pytest.raises(JobError, match="InvalidToken") as refused:
        shelf.publish()
    assert WRONG_SECRET not in str(refused.value)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"format": "orc", "compression": "gzip"}, "orc files take the compression"),
        ({"format": "text", "delimiter": "||"}, "one ASCII character"),
        ({"tables": ["evnt"]}, "no table 'evnt'"),
        ({"path": "../x"}, "inside the store"),
        ({"connection": "drop"}, "give `store`"),
        ({"connection": "glue", "schema": "web"}, "reads files from S3"),
        ({"connection": "glue", "format": "orc"}, "has no 'format'"),
        ({"path": "published/first"}, "already writes"),
    ],
)
def test_wrong_targets_are_explained(site, target, message):
    site.settings["connections"]["glue"] = {"type": "glue", "region": "us-east-1"}
    site.app["publish"] = {"first": {}, "second": target}
    reply = site.ctl("check", "--offline")
    assert reply.code == 2
    assert message in reply.err
