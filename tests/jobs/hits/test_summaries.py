import random

import pyarrow as pa

from watcherd_jobs.hits.columns.summaries import (
    ORDER_COLUMNS,
    Measure,
    condense,
    merge,
    summarise,
)

MEASURES = [Measure("first", "page"), Measure("last", "page"), Measure("sum", "units")]


def hit(key, position, page, hit_id="", units=None):
    # Clocks run backwards here, as those of offline hits can.
    order = (5, 1, position, 9999 - position, hit_id)
    return dict(zip(ORDER_COLUMNS, order, strict=True), id=key, page=page, units=units)


def merged_from_shares(hits):
    """What the hits merge to, each time that they are shuffled and shared out anew."""
    chance, schema = random.Random(1), pa.Table.from_pylist(hits).schema
    for shares in (1, 2, 3, 7):
        chance.shuffle(hits)
        tables = (pa.Table.from_pylist(hits[start::shares], schema) for start in range(shares))
        parts = [condense(summarise(table, ["id"], MEASURES), "id", MEASURES) for table in tables]
        merged = merge(pa.concat_tables(parts), "id", MEASURES)
        names = ["hits", *(measure.name for measure in MEASURES)]
        yield {row["id"]: [row[name] for name in names] for row in merged.to_pylist()}


def test_first_and_last_follow_hit_order_however_the_hits_are_shared_out():
    pages = [None, "z", *(f"page {n}" for n in range(300)), "a", None]
    hits = [hit("v", position, page, units=2) for position, page in enumerate(pages, 1)]
    hits += [hit("blank", 1, None), hit(None, 1, "x", units=1)]
    expected = {"v": [304, "z", "a", 608], "blank": [1, None, None, None], None: [1, "x", "x", 1]}
    assert list(merged_from_shares(hits)) == [expected] * 4


def test_hits_that_tie_go_by_their_ids_and_then_by_their_values():
    hits = [hit("ids", 1, page, hit_id, 1) for page, hit_id in zip("cab", "123", strict=True)]
    hits += [hit("values", 1, page, None, 1) for page in "cab"]
    expected = {"ids": [3, "c", "b", 3], "values": [3, "a", "c", 3]}
    assert list(merged_from_shares(hits)) == [expected] * 4


def test_a_heavy_visitor_condenses_to_the_hits_at_its_ends():
    hits = pa.Table.from_pylist([hit("v", n, f"page {n}", units=1) for n in range(1000)])
    rows = condense(summarise(hits, ["id"], MEASURES), "id", MEASURES)
    assert rows["first page"].to_pylist() == ["page 0", "page 999"]
    assert rows["hits"].to_pylist() == [1000, None]


def test_merged_rows_come_in_the_order_of_their_keys_whatever_that_of_the_hits():
    hits = [hit(key, 1, "home", units=1) for key in ("b", None, "c", "a", "b")]
    assert [list(merged) for merged in merged_from_shares(hits)] == [["a", "b", "c", None]] * 4
