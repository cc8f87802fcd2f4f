"""Digests that stores and states hold. Other values would publish or load everything again.

The known values are those that release 0.1.0 gives.
"""

import json
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import pyarrow as pa
import pytest

from watcherd.contract import access, publish
from watcherd.contract.places import Place
from watcherd.contract.spec import AppSpec, FeedSpec
from watcherd.runs.loads import stored_as
from watcherd_jobs.lake import Lake, TableInfo
from watcherd_jobs.publish import digests, process
from watcherd_jobs.publish.tables import Publisher

BUCKET = Place(uri="s3://exports/adobe", connection="aws")
AWS = access.S3Access(region="us-east-1")
WAREHOUSE = {"connection": "there", "schema_name": "web"}
TEXT = publish.Layout(format="text", compression="gzip", delimiter="\t", partition_scheme="none")
TARGETS = {
    "folder": (publish.FilesTarget(place=Place(uri="file:///lake/published/out")), None),
    "bucket": (publish.FilesTarget(place=BUCKET, layout=TEXT), None),
    "hdfs": (
        publish.FilesTarget(place=Place(uri="hdfs:///web", connection="there")),
        access.HdfsAccess(name_nodes=("http://127.0.0.1:9870",)),
    ),
    "postgres": (
        publish.PostgresTarget(**WAREHOUSE),
        access.PostgresAccess(host="127.0.0.1", port=5432, database="shop", username="ada"),
    ),
    "redshift": (
        publish.RedshiftTarget(**WAREHOUSE, staging=BUCKET),
        access.RedshiftAccess(aws=AWS, database="dev", workgroup="analytics"),
    ),
    "bigquery": (publish.BigQueryTarget(**WAREHOUSE), access.BigQueryAccess(project="acme")),
    "glue": (
        publish.GlueTarget(**WAREHOUSE, files=publish.FilesTarget(place=BUCKET)),
        access.GlueAccess(aws=AWS),
    ),
}


def record_of(folder, kind):
    """Publishes one fixed table to a target that takes anything."""
    target, sign_in = TARGETS[kind]
    credentials = access.Credentials(targets={"there": sign_in} if sign_in else {})
    lake = Lake(Place(uri=f"file://{folder}"), credentials)
    rows = pa.table({"hit_id": ["1-2"], "revenue": pa.array([3], pa.decimal128(28, 8))})
    day = {"event_date": "2026-03-01"}
    with mock.patch("secrets.token_hex", return_value="00ff"):
        files = [lake.write("aa_tb_event", day, rows, tag=tag) for tag in "ab"]
    lake.replace(
        "aa_tb_event",
        schema=rows.schema.insert(0, pa.field("event_date", pa.date32())),
        info=TableInfo("web", "shop", "event", "aa_vw_event", None, {"revenue": "€"}, {"a": "b"}),
        partition_by=["event_date"],
        partitions=[day],
        files=files,
    )
    wanted = publish.PublishSpec(name="out", target=target, tables=("aa_tb_event",))
    spec = SimpleNamespace(app=app_with({}), publish={"out": wanted}, steps=())
    empty = mock.Mock(spec=Publisher, **{"holds.return_value": False})
    with mock.patch.object(process, "open_publisher", return_value=nullcontext(empty)):
        process.run(None, lake, spec, lambda _: None, "out")
    return json.loads((folder / "_watcherd/aa/published/out/aa_tb_event.json").read_text())


@pytest.mark.parametrize(
    ("kind", "known"),
    [
        ("folder", "a799b533888c633c"),
        ("bucket", "5293150895a4c82d"),
        ("hdfs", "d0b305505ac5c3bb"),
        ("postgres", "fcaf24d01f4be8e6"),
        ("redshift", "e1c9735f9ca0b35b"),
        ("bigquery", "85e6f0a42c5951c2"),
        ("glue", "cf440e7edf975709"),
    ],
)
def test_a_targets_record_has_the_released_digests(tmp_path, kind, known):
    record = record_of(tmp_path, kind)
    assert {key: record[key] for key in ("target", "shape", "dates")} == {
        "target": known,
        "shape": "6ae290a85e8dddeb",
        "dates": {"2026-03-01": "2400624b94a8bf5e"},
    }


def names_in(fields):
    inner = (names_in(value) for value in fields.values() if isinstance(value, dict))
    return set(fields).union(*inner)


def test_every_field_of_a_target_counts_in_its_digest():
    names = set().union(*(names_in(target.model_dump()) for target, _ in TARGETS.values()))
    assert names == set(digests.TARGET_FIELDS)


OTHER_SETTINGS = {
    "currency": "EUR",  # which changes no raw row
    "encoding": "latin-1",
    "event_file": "hits*.csv",
    "file_type": "csv",
    "lookup_files": ("browser", "événement"),
    "dropped_columns": ("ip", "post_ip"),
    "hashed_columns": ("evar5", "post_evar5"),
}


def app_with(settings):
    feed = FeedSpec(report_suite="shop", frequency="hourly", timezone="UTC", **settings)
    return AppSpec(name="web", prefix="aa", store=BUCKET, feed=feed, enrich={})


@pytest.mark.parametrize(
    ("settings", "known"), [({}, "89478a2fdcac"), (OTHER_SETTINGS, "091bd1053f2d")]
)
def test_a_stored_delivery_has_the_released_name(settings, known):
    assert stored_as("print", app_with(settings)) == f"print {known}"
