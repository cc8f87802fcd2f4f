import random
from decimal import Decimal

import pytest

from tests.support.connecting import Connected
from tests.support.enriching import Built, Feed, hit, rows_of
from tests.support.expressions import map_events, mapping
from watcherd_jobs.expressions import Scope

N = None
# Each row: a URL, its host, its path, and its parameter `c.id`.
URLS = [
    ("http://u:p@A.com:80/x/y.html?c.id=1&c.id=2", "a.com", "/x/y.html", "1"),
    ("https://a.com?cXid=no&C.ID=a+b%2Fc%C3%A9#c.id=no", "a.com", N, "a b/cé"),
    ("https://a.com/p|q?c.id=50%&x=y", "a.com", "/p|q", "50%"),
    ("https://a.com/#/route?c.id=no", "a.com", "/", N),
    ("//[::1]:8080/?next=http://b.com/?c.id=no", "[::1]", "/", N),
    ("/only/path?mail=x@y.com&c.id=", N, "/only/path", N),
    (N, N, N, N),
]
# Each row: an event list, whether it has a purchase, and the value of event1, whose id is 200.
EVENTS = [
    ("100,11,201", False, N),
    ("200,21", False, 1),
    ("20200,1", True, N),
    ("1:abc,200=-2.5:def", True, Decimal("-2.5")),
    ("200=2,200,200:a=0.25", False, Decimal("3.25")),
    ("201:a^,1,202=200", False, N),
    (N, False, N),
]
LISTS = [
    ("x--**--y", ["x", "y"]),
    ("a^,b^^--**--c^d", ["a,b^", "c^d"]),
    ("a^,b--**--c^^d--**--Brick--**--Brick--**--::hash::0", ["a,b", "c^d", "Brick"]),
    ("a--**----**--b", ["a", "b"]),
    ("a,b", ["a,b"]),
    ("", N),
    (N, N),
]


def column(rows, position):
    return [row[position] for row in rows]


@pytest.fixture(scope="module")
def outcome(spark):
    entries = mapping(
        host="url_host(url)",
        path="url_path(url)",
        parameter="url_param(url, 'c.id')",
        bought="has_event('Purchase')",
        value="event_value('event1')",
        by_id="event_value('id:200', event_list)",
        instance="has_event('eVar101', '10000') AND has_event('evar1', '100')",
        items="list_items(list)",
        week="cast(week_start(day) AS string)",
    )
    days = [f"2026-03-0{day} 23:59:59" for day in range(1, 7)] + ["soon"]
    feed = {"url": column(URLS, 0), "list": column(LISTS, 0), "day": days}
    columns = {"event_list": column(EVENTS, 0)}
    return map_events(spark, {"mapping": entries}, feed, columns, week_start="tuesday")


def test_urls(outcome):
    found = [outcome[name] for name in ("host", "path", "parameter")]
    assert found == [column(URLS, position) for position in (1, 2, 3)]


def test_event_ids_match_whole(outcome):
    assert outcome["bought"] == column(EVENTS, 1)
    assert outcome["value"] == outcome["by_id"] == column(EVENTS, 2)
    assert set(outcome["instance"]) == {True}


def test_list_variables(outcome):
    assert outcome["items"] == column(LISTS, 1)


def test_weeks_start_on_the_apps_day(outcome):
    assert outcome["week"] == ["2026-02-24"] * 2 + ["2026-03-03"] * 4 + [N]
    assert outcome.tally.failed_casts == {"week": 1}


RENUMBERED = {"700": "Custom Event 5", "204": "Custom Event 9", "701": "Cart Add", "1": "Purchase"}
RENUMBERED |= {"702": "Instance of eVar1", "200": "Custom Event 2"}
IDS = ("1", "12", "100", "200", "204", "208", "700", "701", "702", "0204", " 700 ", "2040", "x")
ENDINGS = (
    *("", "", "=", "=2", "=-0.12345678", "=0.123456785", "=1e2", "= 3 ", ":id", "=2:id", ":a=4"),
    *("=$5", "=1e15", "=1e-100", "=٣", "=::hash::0", "=::empty::", ":a^,204", ":a^^", "^", "=1^=2"),
)
ITEMS = ("a", "A", "é", " ", "^", "^^", "^,", "^;", "^=", ",", "-", "::hash::0", *["--**--"] * 5)


@pytest.mark.parametrize("lookups", [{}, {"event": RENUMBERED}], ids=["usual", "renumbered"])
def test_functions_agree_with_the_columns_on_random_lists(spark, lookups):
    draw = random.Random(7)
    rows = [
        hit(
            post_event_list=",".join(
                draw.choice(IDS) + draw.choice(ENDINGS) for _ in range(draw.randrange(6))
            ),
            post_mvvar1="".join(draw.choices(ITEMS, k=draw.randrange(9))),
        )
        for _ in range(2000)
    ]
    built = Built(*rows, lookups=lookups)
    functions = {f"cust_metric{n}": f"event_value('event{n}')" for n in (1, 2, 5, 9)} | {
        "orders": "int(has_event('purchase'))",
        "cart_adds": "int(has_event('scAdd'))",
        "list_var1": "list_items(post_mvvar1)",
    }
    outcome = map_events(
        spark,
        {"mapping": mapping(**functions, instance="has_event('evar1')")},
        {"post_mvvar1": [row["post_mvvar1"] for row in rows]},
        {"event_list": built.events["event_list"]},
        events=built.hits.origin.lookup("event"),
    )
    assert rows_of(outcome.rows, *functions) == rows_of(built.events, *functions)
    assert outcome["instance"] == [1 in (evars or ()) for evars in built["evar_instances"]]
    assert len(set(built["cust_metric5"])) > 10


def test_each_process_follows_the_event_lookup_of_the_hits_own_delivery(spark, tmp_path):
    value = "event_value('event5')"
    feed = Feed(
        spark,
        tmp_path,
        steps=("event", "product", "session"),
        event={"mapping": mapping(has="has_event('event5')", by_id="has_event('id:204')")},
        product={"mapping": mapping(value=value)},
        session={"mapping": mapping(value=f"sum({value})")},
    )
    rows = [hit(post_event_list=events, post_product_list=";a") for events in ("700=2", "204=30")]
    feed.deliver({"2026-03-02T10": rows}, lookups={"event.tsv": RENUMBERED})
    feed.deliver({"2026-03-02T11": [hit("2026-03-02 11:00:00", post_event_list="204=400")]})
    assert feed.rows("event", "cust_metric5", "has", "by_id") == [
        (2, True, False),
        (400, True, True),
        (None, False, True),
    ]
    assert feed.rows("product", "value") == [(2,), (None,)]
    assert feed.rows("session", "value") == [(402,)]


def test_a_column_stored_with_six_decimals_keeps_its_type(spark, tmp_path, monkeypatch):
    value = "event_value('event5')"
    feed = Connected(spark, tmp_path)
    feed.configure(event={"mapping": mapping(value=value)})
    feed.connect(mapping=[{"target": "_acme.value", "function": f"{value} * 1.5"}])
    with monkeypatch.context() as former:
        former.setattr(Scope, "event_decimals", property(lambda _: 6, lambda *_: None))
        feed.deliver({"2026-03-02": [hit(post_event_list="204=2")]})
    feed.deliver({"2026-03-03": [hit("2026-03-03 10:00:00", post_event_list="204=0.12345678")]})
    assert feed.rows("event", "value") == [(Decimal("0.123457"),), (2,)]
    assert sorted(map(float, feed.values("_acme.value"))) == [0.1851855, 3]
