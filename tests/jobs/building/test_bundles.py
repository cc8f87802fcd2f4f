"""Narrow rows go into bundles and come back, with each output a copy of its input."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from watcherd_jobs.building import bundles
from watcherd_jobs.building.bundles import PART, ROW, bundled, unbundled
from watcherd_jobs.expressions import Strand

VALUES = {
    "text": ["a", None, "", "a"],
    "flag": [True, None, False, True],
    "day": [date(2026, 3, 1), date(2026, 3, 2), None, None],
    "amount": [Decimal("1.50"), None, Decimal("1.50"), Decimal("-2.00")],
    "nothing": [None] * 4,
    "zero": [0.0, -0.0, None, float("nan")],
    "items": [["a"], [], None, ["a"]],
}
PARTS = {3: [0, 1, 2, 3, 0], 5: [], 7: [3, 3], 9: [2, 1, 0]}


def narrow(picks):
    return pa.table(VALUES).take(pa.array(picks, pa.int64()))


def strands_of(*inputs):
    return [Strand(own, frozenset(own), ()) for own in inputs]


@pytest.mark.parametrize(("limit", "first_parts"), [(1, [3, 7, 9]), (10**6, [3])])
def test_each_row_gets_its_own_values_back_whatever_their_type(monkeypatch, limit, first_parts):
    monkeypatch.setattr(bundles, "_BUNDLE_BYTES", limit)
    strands = strands_of(("text",), ("flag", "day"), ("amount", "nothing"), ("zero",), ("items",))
    sent = list(bundled(((number, narrow(picks)) for number, picks in PARTS.items()), strands))
    assert [bundle[PART][0].as_py() for bundle in sent] == first_parts

    back = dict(part for bundle in sent for part in unbundled(bundle[::-1], strands))
    assert back.keys() == {3, 7, 9}
    for number, rows in back.items():
        assert rows[ROW].to_pylist() == list(range(len(PARTS[number])))
        assert repr(rows.select(list(VALUES)).to_pylist()) == repr(
            narrow(PARTS[number]).to_pylist()
        )


def test_a_bundle_is_as_long_as_its_most_varied_strand():
    parts = [(number, narrow([0, 1, 2, 3] * 100)) for number in range(2)]
    (bundle,) = bundled(parts, strands_of(("text",), ("flag", "day")))
    assert bundle.num_rows == 4 + len(parts)
