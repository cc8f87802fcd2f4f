"""The connector's own tb_xdm, with its structs and lists, through each target."""

import csv
import gzip
import json
import shutil

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from avro.datafile import DataFileReader
from avro.io import DatumReader
from deltalake import DeltaTable
from pyarrow import orc

from tests.crashes.stand_in import StandIn
from tests.support.connecting import Connected, at
from tests.support.enriching import hit
from watcherd.contract.publish import DdlRequest
from watcherd_jobs.publish.registering import Registered, registration
from watcherd_jobs.publish.values import flattened

TEXT = 'say "hi",\ttwice\n\\N 🛒'
EXPECTED = [
    ("0000000000000009-0000000000000001", "US", TEXT, None, []),
    ("0000000000000009-0000000000000002", None, None, 2.5, [("mug", 19.99), ("tea", 3)]),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The second run adds fields that the first one's file lacks."""
    mapping = [{"target": "_acme.code", "source": "eVar2"}]
    feed = Connected(StandIn(), tmp_path_factory.mktemp("xdm"), mapping=mapping)
    feed.deliver({"2026-03-02T10": [hit(geo_country="usa", post_evar2=TEXT)]})
    bought = {"post_event_list": "1,202=2.5", "post_product_list": ";mug;2;19.99,;tea;1;3"}
    feed.deliver({"2026-03-02T11": [hit("2026-03-02 11:00:00", visitor=2, **bought)]})
    return feed.app.store / "aa_tb_xdm"


@pytest.fixture
def shelf(shelf, built):
    shutil.copytree(built, shelf.site.folder / "lake/aa_tb_xdm")
    shelf.site.app["connector"] = {}
    return shelf


def essentials(events):
    return sorted(
        (
            at(event, "identityMap.AAID")[0]["id"],
            at(event, "placeContext.geo.countryCode"),
            at(event, "_acme.code"),
            at(event, "_experience.analytics.event1to100.event3.value"),
            [(item["SKU"], item["priceTotal"]) for item in event["productListItems"] or ()],
        )
        for event in events
    )


def read_avro(path):
    with DataFileReader(path.open("rb"), DatumReader()) as rows:
        return list(rows)


def read_text(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as text:
        return [
            {name: json.loads(v) if v.startswith(("{", "[")) else v for name, v in row.items()}
            for row in csv.DictReader(text)
        ]


READERS = {
    "parquet": lambda path: pl.read_parquet(path).to_dicts(),
    "orc": lambda path: orc.read_table(path).to_pylist(),
    "avro": read_avro,
    "text": read_text,
}


@pytest.mark.parametrize("kind", READERS)
def test_files(shelf, kind):
    shelf.target(format=kind, partition_scheme="hourly")
    shelf.publish()
    [path] = (shelf.site.folder / "lake/published/out/aa_tb_xdm").rglob("part-*")
    assert essentials(READERS[kind](path)) == EXPECTED


def test_postgres(shelf, postgres):
    shelf.target(postgres.entry, schema=postgres.schema)
    shelf.publish()
    assert essentials(row for (row,) in postgres("select to_jsonb(v) from aa_vw_xdm v")) == EXPECTED


def test_ddl(shelf, built):
    request = DdlRequest(app="web", store=shelf.lake.place, tables=(), engine="duckdb")
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.register("delta", DeltaTable(built).to_pyarrow_table(engine="datafusion"))
    database.execute("create macro delta_scan(path) as table from delta")
    database.execute(registration([Registered(request, [shelf.lake.table("aa_tb_xdm")])]))
    assert essentials(database.sql("from aa_vw_xdm").pl().to_dicts()) == EXPECTED


def test_json_leaves_out_null_fields_and_nothing_else():
    kind = pa.struct(
        {
            "items": pa.list_(pa.struct({"n": pa.int64(), "never": pa.string()})),
            "map": pa.map_(pa.string(), pa.string()),
        }
    )
    rows = [{"items": [{"n": 0}, None, {}]}, None, {}, {"items": [], "map": {"k": None}}]
    column = pa.array([{"items": [{"n": 9}]}, *rows], kind).slice(1)
    for form in (column, pa.chunked_array([column[:1], column[1:]])):
        assert [text and json.loads(text) for text in flattened(form).to_pylist()] == rows
