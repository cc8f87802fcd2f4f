"""Users' expressions, joined back onto the default columns."""

from datetime import date
from decimal import Decimal

import pytest

from tests.support.enriching import Feed, hit
from tests.support.steps import ENRICH
from watcherd_jobs.building.scopes import plan_of
from watcherd_jobs.building.user_columns import WIDE_ROWS
from watcherd_jobs.enrich.rollups import planning
from watcherd_jobs.enrich.samples import sample

FIRST, SECOND = date(2026, 3, 1), date(2026, 3, 2)


def mapping(**functions):
    return [{"name": name, "function": function} for name, function in functions.items()]


def keeping(condition):
    return [{"name": "mine", "condition": condition}]


def joining(path, text, **settings):
    path.write_text(text)
    join = {"dataset": {"uri": f"file://{path}"}, "format": "csv", "alias": "crm"}
    return [join | {"left": "post_evar1", "right": "id", **settings}]


@pytest.fixture
def events(spark, tmp_path):
    return Feed(spark, tmp_path, steps=("event",))


def test_a_mapping_that_is_named_like_a_newer_default_keeps_its_own_type(events):
    events.configure(event={"mapping": mapping(first_touch_channel_id="cast(va_finder_id as int)")})
    events.deliver({"2026-03-02T10": [hit(va_finder_id=4)]})
    assert events.rows("event", "first_touch_channel_id") == [(4,)]


def test_expressions_in_all_four_processes(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "HITS_PER_BUCKET", 3)
    feed = Feed(
        spark,
        tmp_path,
        event={
            "mapping": mapping(revenue="revenue * 2", session_id="visitor_id", shout="upper(ip)"),
            "filters": keeping("ip != 'bot'"),
        },
        product={
            "mapping": mapping(tag="concat(product, ip, shout)"),
            "filters": keeping("units > 1"),
        },
        session={"mapping": mapping(path="concat(first(ip), last(shout))", rate="revenue / hits")},
        visitor={"mapping": mapping(ips="count(distinct ip)"), "filters": keeping("hits > 1")},
    )
    basket = {"post_event_list": 1, "post_product_list": ";pen;1;1.50,;mug;2;3"}
    hits = [
        hit("2026-03-02 10:30:00", visit=2, ip="c"),
        hit(ip="bot", exclude_hit=1),
        hit(ip="bot"),
        hit("2026-03-02 10:01:00", position=2, ip="b", **basket),
        hit("2026-03-01 09:00:00", visitor=3, ip="late"),
        hit(visitor=2, ip="z"),
        hit(ip="a"),
    ]
    excluded = [hit("2026-03-02 11:00:00", exclude_hit=1)]
    figures = feed.deliver({"2026-03-02T10": hits, "2026-03-02T11": excluded}, parts=2)

    assert figures["event"].counts.filtered == {"excluded_hits": 2, "mine": 1}
    assert feed.rows("event", "shout", "revenue")[:2] == [("A", 0), ("B", 9)]
    assert feed.rows("product", "tag", "revenue", "session_id") == [("mugbB", 6, "9-1")]
    assert feed.rows("session", "session_id", "hits", "revenue", "path", "rate") == [
        ("9-1", 3, 9, "aC", 3),
        ("9-2", 1, 0, "zZ", 0),
        ("9-3", 1, 0, "lateLATE", 0),
    ]
    assert feed.rows("visitor", "visitor_id", "sessions", "ips", "revenue") == [("9-1", 1, 3, 9)]
    assert figures["visitor"].counts.filtered == {"mine": 2}
    assert feed.table("event").schema.field("revenue") == feed.table("session").schema.field(
        "revenue"
    )


def test_repeated_values_give_each_hit_its_own_results_and_counts(events, tmp_path):
    """Spark sees each distinct input once, over several deliveries and strands of entries."""
    functions = mapping(
        number="int(post_evar2)",
        twice="number * 2",
        pair="concat_ws('/', post_evar3, raw.post_evar4)",
        segment="upper(crm.segment)",
        known="if(ip IS NULL, raise_error('no real row'), 'yes')",
        constant="7",
    )
    joins = joining(tmp_path / "crm.csv", "id,segment\n0,gold\n1,new\n", type="inner")
    events.configure(event={"mapping": functions, "joins": joins, "filters": keeping("ip != '0'")})

    def values(n):
        evars = (n % 3, ("x", "4", "", "5")[n % 4], "ab"[n % 2], n % 5)
        return {f"post_evar{i}": value for i, value in enumerate(evars, 1)} | {"ip": str(n % 7)}

    hours = {
        f"2026-03-02T1{h}": [
            hit(f"2026-03-02 1{h}:00:00", position=n + 1, **values(n)) for n in range(h, 60, 4)
        ]
        for h in range(4)
    }
    figures = events.deliver(hours)["event"]

    names = ("visit_page_number", "number", "twice", "pair", "segment", "known", "constant")
    kept = [n for n in range(60) if n % 3 < 2 and n % 7]
    assert set(events.rows("event", *names)) == {
        (n + 1, v, v and v * 2, f"{'ab'[n % 2]}/{n % 5}", ("GOLD", "NEW")[n % 3], "yes", 7)
        for n in kept
        for v in [(None, 4, None, 5)[n % 4]]
    }
    assert figures.counts.filtered == {"join crm": 20, "mine": 40 - len(kept)}
    assert figures.failed_casts == {"number": 15}


def test_entries_that_would_raise_without_a_match_pass_if_every_hit_has_one(events, tmp_path):
    joins = joining(tmp_path / "crm.csv", "id,tier\n1,7\n2,x\n")
    left = "coalesce(crm.tier, raise_error('left'))"
    joins += joining(tmp_path / "tiers.csv", "id,name\n7,gold\nx,new\n", alias="tiers", left=left)
    functions = mapping(
        tier="crm.tier",
        number="int(coalesce(tier, raise_error('mapped')))",
        name="map_keys(map(tiers.name, 1))[0]",  # a map's key cannot be null
    )
    filters = keeping("assert_true(tier IS NOT NULL) IS NULL")
    events.configure(event={"joins": joins, "mapping": functions, "filters": filters})
    figures = events.deliver({"2026-03-02T10": [hit(post_evar1=n) for n in (1, 2, 2)]})["event"]
    assert events.rows("event", "name", "number") == [("gold", 7), ("new", None), ("new", None)]
    assert figures.failed_casts == {"number": 2}


def test_a_random_function_is_drawn_anew_for_equal_hits(events):
    functions = {"drawn": "uuid()", "salted": "hex(aes_encrypt(ip, '0123456789abcdef'))"}
    events.configure(event={"mapping": mapping(**functions, again="lower(drawn)")})
    events.deliver({"2026-03-02T10": [hit(ip="a") for _ in range(5)]})
    drawn, salted, again = zip(*events.rows("event", *functions, "again"), strict=True)
    assert (len(set(drawn)), len(set(salted)), again) == (5, 5, drawn)


def test_a_join_multiplies_hits_only_when_it_may(events, tmp_path):
    crm = "id,segment\n1,gold\n1,silver\n2,new\n"
    settings = {"mapping": mapping(segment="crm.segment")}
    events.configure(event=settings | {"joins": joining(tmp_path / "crm.csv", crm, type="inner")})
    folder = events.write({"2026-03-02T10": [hit(post_evar1=n) for n in (1, 2, 3)]})
    assert "would multiply" in events.app.attempt(folder, ("loader", "event"))["event"].error
    assert events.table("event") is None
    assert not list((tmp_path / "lake" / "aa_tb_event").rglob("*.parquet"))

    joins = joining(tmp_path / "crm.csv", crm, type="inner", may_multiply=True)
    events.configure(event=settings | {"joins": joins})
    counts = events.app.run(steps=("event",))["event"].counts
    found = events.rows("event", "cust_field1", "segment")
    assert found == [("1", "gold"), ("1", "silver"), ("2", "new")]
    assert (counts.rows_in, counts.multiplied, counts.filtered) == (3, 1, {"join crm": 1})


def test_a_wrong_session_expression_stops_the_run_before_the_event_commit(events):
    events.deliver({"2026-03-02T09": [hit()]})
    version = events.table("event").version
    events.configure(session={"mapping": mapping(x="first(post_pagenam)")})
    error = events.app.attempt(events.write({"2026-03-02T10": [hit()]}), ("loader", "event"))
    assert "post_pagename" in error["event"].error
    assert events.table("event").version == version
    assert events.table("raw").partition_values("period") == ["2026-03-02T09", "2026-03-02T10"]


def test_a_wrong_first_version_changes_no_table_and_its_correction_loads_all(events, tmp_path):
    folder = events.write({"2026-03-02T10": [hit(ip="7")]}, lookups={"shops.tsv": {"7": "Leeds"}})
    joins = joining(tmp_path / "crm.csv", "id,segment\n1,a,b\n", left="ip")
    shop = {"shop": "lookup('shops', ip)"}
    events.configure(
        event={"joins": joins, "mapping": mapping(**shop, a="lowr(ip)", b="ip +", c="post_ip")},
        visitor={"mapping": [{"name": "hitz", "label": "Hits"}]},
    )
    results = events.app.attempt(folder, ("loader", "event"))

    assert [line.partition(":")[0] for line in sorted(results["loader"].error.splitlines())] == [
        "event join 'crm'",
        *(f"event mapping '{name}'" for name in "abc"),
        "visitor mapping 'hitz'",
    ]
    assert (list(results), results["loader"].retryable) == (["loader"], False)
    assert not [path for path in (tmp_path / "lake").glob("aa_*/**/*") if path.is_file()]

    events.configure(event={"mapping": mapping(**shop)})
    events.app.run(folder, ("loader", "event"))
    assert events.rows("event", "shop") == [("Leeds",)]


def test_replaced_amounts_and_filters_of_the_event_process_reach_every_table(spark, tmp_path):
    revenue = "CASE ip WHEN 'test' THEN 0 WHEN 'fee' THEN 5 WHEN 'euro' THEN revenue * 1.1 END"
    event = {"mapping": mapping(revenue=revenue), "filters": keeping("ip != 'bot'")}
    feed = Feed(spark, tmp_path, event=event)
    basket = {"post_event_list": 1, "post_product_list": ";pen;1;10,;mug;2;30"}
    hits = [hit(ip="fee"), *(hit(ip=ip, **basket) for ip in ("euro", "test", "bot"))]
    figures = feed.deliver({"2026-03-02T10": hits})

    assert [figures[process].days[SECOND].revenue for process in ENRICH] == [49] * 4
    found = set(feed.rows("product", "product", "units", "revenue"))
    assert found == {(None, 0, 5), ("pen", 1, 11), ("mug", 2, 33), ("pen", 1, 0), ("mug", 2, 0)}

    feed.configure(event=event, product={"mapping": mapping(revenue="revenue * 2")})
    assert feed.app.run(steps=("product",), dates=[SECOND])["product"].days[SECOND].revenue == 160


BASKET = ";pen;1;10,;mug;2;30"


@pytest.mark.parametrize(
    ("functions", "sent", "orders", "units", "revenue"),
    [
        ({"product_list": "replace(product_list, ',;mug;2;30', '')"}, {}, 1, 1, 10),
        ({"event_list": "'12'"}, {}, 0, 0, 0),
        ({"event_list": "'1'"}, {"post_event_list": 12}, 1, 3, 40),
        ({"is_duplicate_purchase": "true"}, {}, 0, 0, 0),
        ({"is_duplicate_purchase": "false"}, {"duplicate_purchase": 1}, 1, 3, 40),
        ({"product_list": "raw.product_list"}, {"post_product_list": None}, 1, 3, 40),
        ({"product_list": "';pen;5;1'", "revenue": "7"}, {}, 1, 5, 7),
        ({"orders": "null"}, {}, None, 3, 40),
    ],
    ids=str,
)
def test_metrics_follow_replaced_lists_in_every_table(
    spark, tmp_path, functions, sent, orders, units, revenue
):
    feed = Feed(spark, tmp_path, event={"mapping": mapping(**functions)})
    order = {"post_event_list": 1, "post_product_list": BASKET, "product_list": BASKET}
    figures = feed.deliver({"2026-03-02T10": [hit(**order | sent)]})

    assert figures["event"].unavailable_metrics == {}
    for process in ENRICH:
        rows = feed.rows(process, "orders", "units", "revenue")
        assert {row[0] for row in rows} == {orders}, process
        assert [sum(row[n] for row in rows) for n in (1, 2)] == [units, revenue], process


def test_columns_come_change_type_and_go(events):
    hits = {"2026-03-01T10": [hit("2026-03-01 10:00:00")], "2026-03-02T10": [hit(visit=2)]}
    events.deliver(hits)

    def rebuild(dates, **functions):
        events.configure(event={"mapping": mapping(**functions)})
        return events.app.attempt(steps=("event",), dates=dates)["event"].error

    assert rebuild([SECOND], extra="visit_num") is None
    assert events.rows("event", "event_date", "extra") == [(FIRST, None), (SECOND, "2")]
    assert "extra" in rebuild([SECOND], extra="visit_number * 0.5")
    assert rebuild([FIRST, SECOND], extra="visit_number * 0.5") is None
    assert events.rows("event", "extra") == [(Decimal("0.5"),), (Decimal(1),)]
    assert rebuild([FIRST]) is None
    assert events.rows("event", "event_date", "extra") == [(FIRST, None), (SECOND, 1)]
    assert rebuild([FIRST, SECOND]) is None
    assert "extra" not in events.table("event").schema.names


def test_labels_and_names_are_in_the_metadata(events):
    labels = [
        {"name": "cust_field2", "label": "Campaign"},
        {"name": "cust_metric900", "label": "X"},
    ]
    events.configure(event={"mapping": labels, "display_name": "Hits"})
    events.deliver({"2026-03-02T10": [hit()]})
    info = events.table("event").info
    assert (info.view, info.display_name) == ("aa_vw_event", "Hits")
    names = ("cust_field1", "cust_field2", "cust_field263", "cust_metric5", "cust_metric900")
    assert [info.labels[name] for name in names] == ["evar1", "Campaign", "prop13", "event5", "X"]


def test_expressions_on_a_feed_with_no_counted_hits(spark, tmp_path):
    of_rows, of_hits = {"mapping": mapping(x="ip")}, {"mapping": mapping(y="first(ip)")}
    feed = Feed(spark, tmp_path, event=of_rows, product=of_rows, session=of_hits)
    feed.deliver({"2026-03-02T09": []})
    feed.deliver({"2026-03-02T10": [hit(exclude_hit=1, ip="a")]})
    assert [feed.rows(process, "event_date") for process in ENRICH] == [[]] * 4
    assert "y" in feed.table("session").schema.names


def test_a_join_that_multiplies_greatly_is_written_in_parts(events, tmp_path):
    crm = "id,n\n" + "".join(f"1,{n}\n" for n in range(400))
    joins = joining(tmp_path / "crm.csv", crm, may_multiply=True)
    events.configure(event={"joins": joins, "mapping": mapping(cust_metric1="crm.n")})
    hits = [hit(post_evar1=1) for _ in range(300)] + [hit(exclude_hit=1)]
    counts = events.deliver({"2026-03-02T10": hits})["event"].counts
    assert (counts.rows_in, counts.rows_out, counts.filtered) == (
        301,
        120_000,
        {"excluded_hits": 1},
    )
    assert max(one.rows for one in events.table("event").slices_on([date(2026, 3, 2)])) <= WIDE_ROWS
    found = set(events.rows("event", "raw_row", "cust_metric1"))
    assert found == {(row, n) for row in range(300) for n in range(400)}


def test_feed_columns_are_not_matched_to_events_of_a_replaced_delivery(events):
    events.deliver({"2026-03-02T10": [hit(ip="a")]})
    events.app.run(events.write({"2026-03-02T10": [hit(ip="b"), hit(ip="c")]}), ("loader",))
    events.configure(session={"mapping": mapping(x="first(ip)")})
    assert "event process first" in events.app.attempt(steps=("session",))["session"].error


def test_samples_of_real_rows(events):
    hits = [hit(ip="bot", exclude_hit=1), hit(ip="a", post_product_list=";pen,;mug")]
    events.deliver({"2026-03-02T10": [*hits, hit(ip="b", visitor=2)]})

    def sampled(process, function, limit=10):
        events.configure(**{process: {"mapping": mapping(x=function)}})
        lake, app = events.app.lake, events.app.app
        return sample(lake, app, process, plan_of(lake, app, process).inputs, limit)

    assert sampled("event", "ip")[0].to_pydict() == {"raw.ip": ["a", "b"]}
    assert sampled("event", "1")[0].num_rows == 2
    products, _ = sampled("product", "concat(product, ip)")
    assert products.to_pydict() == {"product": ["pen", "mug"], "raw.ip": ["a", "a"]}
    visitors, their_hits = sampled("visitor", "first(ip)", limit=1)
    found = visitors["_id"].to_pylist(), their_hits["raw.ip"].to_pylist()
    assert found in [(["9-1"], ["a"]), (["9-2"], ["b"])]


def test_a_sum_too_large_for_its_column_names_the_entry(events):
    events.configure(event={"mapping": mapping(revenue="9e19")})
    events.deliver({"2026-03-02T10": [hit(), hit(position=2)]})
    for step in events.app.attempt(steps=("session", "visitor")).values():
        assert "10^20 or more" in step.error and "event mapping 'revenue'" in step.error
