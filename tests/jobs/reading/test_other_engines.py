"""The manual's examples, as they are printed."""

import re
from datetime import date
from decimal import Decimal

import pytest

from tests.support.manual import ROOT

PAGE = ROOT / "docs/querying.md"
DAYS = [date(2026, 3, day) for day in (1, 2, 3)]


@pytest.fixture
def example(tmp_path, put_table, monkeypatch):
    """The first day was replaced, and the last day's file lacks the column."""
    store = tmp_path / "watcherd-demo/lake"
    for revenues in (["99.00"], ["14.50", "0.10", None]):
        rows = [
            {"event_date": day, "hit_id": "1", "revenue": revenue and Decimal(revenue)}
            for day, revenue in zip(DAYS, revenues, strict=False)
        ]
        put_table(store, "aa_tb_event", rows, labels={"hit_id": "Hit"})
    monkeypatch.chdir(tmp_path)

    def run(heading):
        names = {}
        exec(re.search(rf"(?s)### {heading}\n.*?```python\n(.*?)```", PAGE.read_text())[1], names)
        return names

    return run


@pytest.mark.parametrize("engine", ["Polars", "DuckDB", "Spark"])
def test_an_engine_reads_the_current_rows(example, engine, request):
    if engine == "Spark":
        request.getfixturevalue("spark")
    revenue = {day: total or 0 for day, total in example(engine)["result"]}
    assert revenue == dict(zip(DAYS, [Decimal("14.5"), Decimal("0.1"), 0], strict=True))


def test_labels_can_be_read_from_the_schema(example):
    assert example("Labels in other engines")["labels"]["hit_id"] == "Hit"
