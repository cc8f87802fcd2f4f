import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa

from watcherd.contract.access import Credentials
from watcherd.contract.places import Place
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.targets.adobe_platform.events import Events, json_lines, total

TEXTS = ['say "hi"', "back\\slash", "line\nbreak\r\t\0\x1f", "", "naïve 日本語 🛒\u2028"]


def test_every_type_is_written_as_json_without_nulls_or_our_own_columns():
    item = pa.struct({"SKU": pa.string(), "priceTotal": pa.float64()})
    rows = pa.table(
        {
            "_id": ["skipped", "a", "b"],
            "uploaded_for": ["1-1"] * 3,
            "report_suite": ["shop"] * 3,
            "timestamp": [None, datetime(2026, 3, 2, 5, 0, 9, 120999, UTC), None],
            "day": [None, date(2026, 3, 2), None],
            "texts": [["x"], [*TEXTS, None], []],
            "items": pa.array(
                [[{"SKU": "x"}], [{"SKU": "mug", "priceTotal": 18.1}, {}], [{"priceTotal": 1e400}]],
                pa.list_(item),
            ),
            "tags": pa.array(
                [{"x": "y"}, {'k"': "v", "none": None}, {}], pa.map_(pa.string(), pa.string())
            ),
            "own": [None, {"n": 2**62, "is": False, "sum": Decimal("0.10"), "raw": b"\xff"}, {}],
        }
    )
    assert [json.loads(line, parse_float=Decimal) for line in json_lines(rows.slice(1))] == [
        {
            "_id": "a",
            "timestamp": "2026-03-02T05:00:09.120Z",
            "day": "2026-03-02",
            "texts": TEXTS,
            "items": [{"SKU": "mug", "priceTotal": Decimal("18.1")}],
            "tags": {'k"': "v"},
            "own": {"n": 2**62, "is": False, "sum": Decimal("0.10"), "raw": "\\xff"},
        },
        {"_id": "b"},
    ]


def test_the_lines_never_drift_since_stores_hold_their_digests():
    rows = pa.table({"b": [{"y": 1.0, "x": 1e21}], "a": [datetime(2026, 3, 2, tzinfo=UTC)]})
    assert json_lines(rows) == [b'{"a":"2026-03-02T00:00:00.000Z","b":{"x":1e+21,"y":1}}']


def test_a_piece_is_the_same_in_any_files_and_any_order(tmp_path):
    lake = Lake(Place.local(tmp_path), Credentials())
    events = Events(lake, "aep", "d1", is_profile=False)

    def measure(partition, **columns):
        return events.measure(lake.write("t", partition, pa.table(columns)))

    parts = [measure({"period": "p"}, _id=ids)["p"] for ids in (["a", "b"], ["c"])]
    merged = measure({}, new=[None, None, "x", None], _id=list("cbda"), period=list("ppqp"))
    assert merged["p"] == total(parts) and (merged["p"].events, merged["q"].events) == (3, 1)
    assert measure({"period": "p"}, _id=list("abd"))["p"].digest != merged["p"].digest
