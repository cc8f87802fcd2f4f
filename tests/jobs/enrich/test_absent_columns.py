"""What a feed's absent columns cost, in the table of needs and in the tables that are built."""

import re
from datetime import date

import pytest

from tests.crashes.stand_in import StandIn
from tests.support.connecting import Connected
from tests.support.enriching import Feed, hit
from tests.support.manual import ROOT
from tests.support.steps import ENRICH, App
from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.result import FIGURES
from watcherd.feeds.needs import NEEDS, Usage, advice, described
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.filters import FILTER_COLUMNS

DAY = date(2026, 3, 2)
ALL = frozenset(column for need in NEEDS for column in need.columns)
ORDER = {"post_event_list": 1, "post_product_list": ";pen;2;10"}
UNPROCESSED = {"event_list": "1,204", "product_list": ";mug;1;7"} | dict.fromkeys(ORDER)


def costs(absent, *, beside=(), **usage):
    gaps = Usage(**usage).gaps(ALL.difference(absent).union(beside))
    return {gap.name: gap.cost for gap in gaps}


def test_the_manual_lists_the_columns_that_the_code_reads():
    page = (ROOT / "docs/ordering-a-feed.md").read_text()
    _, figures, breakdowns = re.split(r"## Columns for \w+", page.partition("## A feed with")[0])
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", figures, re.MULTILINE))
    for_figures = set(re.findall(r"`(\w+)`", first_cells))
    assert for_figures == {c for need in NEEDS if need.changes_figures for c in need.columns}

    read = {*ALL, *FILTER_COLUMNS, *(name for column in EVENT_COLUMNS for name in column.reads)}
    fallbacks = {"customer_perspective", "page_event", "cust_hit_time_gmt", "hit_time_gmt"}
    wanted = {re.sub(r"(evar|prop|mvvar)\d+", r"\1N", name) for name in read - fallbacks}
    retired = {"plugins"}
    assert for_figures | set(re.findall(r"`(\w+)`", breakdowns)) == wanted - retired


@pytest.mark.parametrize("column", sorted(ALL))
def test_each_absent_column_has_its_cost(column):
    assert not costs([])
    assert list(costs([column])) == [column]


def test_a_filter_that_is_off_or_has_another_column_needs_nothing():
    assert not costs(["exclude_hit"], filters_off={"excluded_hits"})
    assert not costs(["post_customer_perspective"], beside=["customer_perspective"])
    default = EnrichSpec(table="t", view="v").default_filters_off
    assert "filters" not in costs(["hit_source"], filters_off=default)["hit_source"]
    assert "remove nothing" in costs(["hit_source"])["hit_source"]


@pytest.mark.parametrize(
    ("functions", "cost"),
    [
        ({"product_list": "raw.product_list"}, None),
        ({"product_list": "coalesce(product_list, raw.product_list)"}, None),
        ({"product_list": "raw.prop1"}, "units and revenue are null"),
        ({"product_list": "lower(`Product_List`)"}, "units and revenue are null"),
        ({"revenue": "event.revenue * 1.1"}, "units and revenue are null"),
        ({"revenue": "if(page_name = 'revenue', 1, 0)"}, "units is null"),
    ],
    ids=str,
)
def test_a_mapping_ends_a_need_only_if_it_does_without_the_column(functions, cost):
    found = costs(["post_product_list"], beside=["product_list"], functions=functions)
    assert (found["post_product_list"].partition(";")[0] if found else None) == cost


def test_a_column_that_privacy_drops_is_not_asked_for(tmp_path):
    dropped = ("page_url", "pagename", "post_page_url", "post_pagename")
    feed = Feed(StandIn(), tmp_path, steps=("event",))
    feed.app = App(StandIn(), tmp_path / "lake", dropped_columns=dropped)
    figures = feed.deliver({"2026-03-02T10": [hit()]})["event"]
    [gap] = [gap for gap in figures.newest_gaps if gap.cause == "emptied"]
    assert described(gap).startswith("`privacy.drop` empties post_pagename: page_views and")
    assert (advice([gap]), gap.is_lost) == ("", False)
    assert feed.rows("event", "page_views") == [(None,)]


def test_figures_that_an_earlier_release_stored_are_read():
    stored = {"kind": "enrich", "table": "t", "unavailable_metrics": {"visits": "visit_num"}}
    assert FIGURES.validate_python(stored).newest_gaps is None


def test_revenue_is_null_where_the_product_list_has_gone(tmp_path, caplog):
    feed = Feed(StandIn(), tmp_path)
    feed.deliver({"2026-03-02T11": [hit("2026-03-02 11:55:00"), hit(visitor=2, **ORDER)]})
    blind = hit("2026-03-02 12:05:00", position=2, post_event_list=1, post_product_list=None)
    figures = feed.deliver({"2026-03-02T12": [blind]})["event"]

    totals = figures.days[DAY]
    assert (totals.orders, totals.units, totals.revenue) == (2, None, None)
    for process in ("session", "visitor"):
        rows = feed.rows(process, "visitor_id", "orders", "revenue")
        assert rows == [("9-1", 1, None), ("9-2", 1, 10)]
    [lost] = [gap for gap in figures.newest_gaps if gap.is_lost]
    assert (lost.columns, lost.periods) == (("post_product_list",), ("2026-03-02T12",))
    assert "The feed lacks post_product_list: units and revenue are null" in caplog.text

    figures = feed.deliver({"2026-03-02T12": [blind | {"post_product_list": ";mug;1;5"}]})["event"]
    assert figures.days[DAY].revenue == 15
    assert not any(gap.is_lost for gap in figures.newest_gaps)


def test_a_column_is_lost_for_a_week_and_then_only_absent(tmp_path):
    feed = Feed(StandIn(), tmp_path, steps=("event",))

    def lost_on(day, **columns):
        figures = feed.deliver(
            {f"2026-04-{day:02}T10": [hit(f"2026-04-{day:02} 10:00:00", **columns)]}
        )
        return [gap.name for gap in figures["event"].newest_gaps if gap.is_lost]

    assert lost_on(1) == []
    assert [lost_on(day, exclude_hit=None) for day in (2, 8, 9)] == [["exclude_hit"]] * 2 + [[]]


def test_a_list_that_is_mapped_from_an_absent_one_gives_no_zero(spark, tmp_path):
    mapping = [{"name": "product_list", "function": "lower(product_list)"}]
    feed = Feed(spark, tmp_path, steps=("event",), event={"mapping": mapping})
    feed.deliver({"2026-03-02T10": [hit(post_event_list=1, post_product_list=None)]})
    assert feed.rows("event", "orders", "revenue") == [(1, None)]


def test_unprocessed_columns_stand_in_until_the_processed_ones_come(tmp_path):
    feed = Feed(StandIn(), tmp_path, event={"use_unprocessed_columns": True})
    page = {"post_pagename": None, "pagename": "cart", "evar1": "x"}
    figures = feed.deliver(
        {
            "2026-03-02T10": [hit(**UNPROCESSED | page, page_event=code) for code in (0, 10)],
            "2026-03-02T11": [hit("2026-03-02 11:00:00", 2, **UNPROCESSED | ORDER)],
        },
    )
    assert figures["event"].days[DAY].revenue == 24
    for process in ENRICH:
        assert sum(revenue for (revenue,) in feed.rows(process, "revenue")) == 24, process
    assert feed.rows("event", "page_name", "cust_field1", "link_type", "page_views") == [
        ("cart", "x", "custom", 0),
        ("cart", "x", None, 1),
        ("home", None, None, 1),
    ]
    causes = {gap.name: (gap.cause, gap.periods) for gap in figures["event"].gaps[DAY]}
    assert causes["post_product_list"] == ("unprocessed", ("2026-03-02T10",))


def test_unprocessed_columns_reach_expressions_and_the_connector(spark, tmp_path):
    feed = Connected(spark, tmp_path)
    functions = {"cust_field326": "has_event('event5')", "cust_field327": "raw.post_product_list"}
    mapping = [{"name": name, "function": function} for name, function in functions.items()]
    feed.configure(event={"use_unprocessed_columns": True, "mapping": mapping})
    feed.connect()
    feed.deliver({"2026-03-02T10": [hit(**UNPROCESSED)]})
    assert feed.rows("event", *functions) == [(True, ";mug;1;7")]
    assert feed.values("commerce.purchases.value") == [1]
    assert feed.values("productListItems") == [[{"SKU": "mug", "quantity": 1, "priceTotal": 7}]]
