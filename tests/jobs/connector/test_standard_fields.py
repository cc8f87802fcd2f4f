"""Expected values are written out by hand from the feed's and XDM's rules."""

import csv
import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.support.connecting import Connected, at
from tests.support.enriching import as_hits, hit
from tests.support.shared import FEEDS, REAL_DELIVERY, needs_real_feeds
from tests.support.steps import App
from watcherd.contract.connector import ConnectorSpec
from watcherd.contract.xdm import standard_leaves
from watcherd_jobs.connector.fields.layout import Layout
from watcherd_jobs.connector.fields.shapes import leaves_of
from watcherd_jobs.connector.fields.standard import standard_groups
from watcherd_jobs.connector.fields.variables import Variables
from watcherd_jobs.errors import JobError

DIMENSIONS = "_experience.analytics.customDimensions"
ECID = "04417730912845560213380027719465501882"

# Feed columns, and the fields that they give.
CASES = [
    (
        {"mcvisid": ECID, "post_visid_high": 2**64 - 1, "post_visid_low": 255}
        | {"post_cust_visid": "c7"},
        {
            "identityMap": {
                "ECID": [{"id": ECID, "primary": True}],
                "AAID": [{"id": "FFFFFFFFFFFFFFFF-00000000000000FF", "primary": False}],
                "AACUSTOMID": [{"id": "c7", "primary": False}],
            },
            "endUserIDs._experience.mcid": {
                "id": ECID,
                "namespace": {"code": "ECID"},
                "primary": True,
            },
        },
    ),
    (
        {"mcvisid": "0" * 38, "post_visid_high": 16, "post_visid_low": 1},
        {"identityMap": {"AAID": [{"id": "0000000000000010-0000000000000001", "primary": True}]}},
    ),
    ({"post_visid_high": 2**64}, {"identityMap": None}),
    (
        {"post_cust_hit_time_gmt": 1772463600, "hit_time_gmt": 1772463605},
        {
            "timestamp": datetime(2026, 3, 2, 15, tzinfo=UTC),
            "receivedTimestamp": datetime(2026, 3, 2, 15, 0, 5, tzinfo=UTC),
            "web.webPageDetails.pageViews.value": 1,
            "commerce": None,
        },
    ),
    (
        {
            "post_event_list": "1,202,20100=2.5",
            "post_product_list": "Home;mug^, big;2;19.99;202=0.1;103=red,;tea;1;3",
            "post_currency": "jpy",
            "post_purchaseid": "p1",
            "post_transactionid": "t1",
        },
        {
            "commerce": {
                "purchases": {"value": 1},
                "order": {
                    "purchaseID": "p1",
                    "payments": [{"transactionID": "t1"}],
                },
            },
            "_experience.analytics.event1to100": {"event3": {"value": 0.1}},
            "_experience.analytics.event101to200": {"event101": {"value": 2.5}},
            "productListItems": [
                {
                    "SKU": "mug, big",
                    "quantity": 2,
                    "priceTotal": 19.99,
                    "productCategories": [{"categoryName": "Home"}],
                    "_experience": {
                        "analytics": {
                            "customDimensions": {"eVars": {"eVar3": "red"}},
                            "event1to100": {"event3": {"value": 0.1}},
                        }
                    },
                },
                {"SKU": "tea", "quantity": 1, "priceTotal": 3},
            ],
        },
    ),
    (
        {"post_event_list": "1", "post_product_list": ";mug;2;18", "duplicate_purchase": 1},
        {"commerce": None, "productListItems": [{"SKU": "mug"}]},
    ),
    (
        {"post_product_list": ";mug", "duplicate_events": "12"},
        {"commerce": None, "productListItems": [{"SKU": "mug"}]},
    ),
    (
        {"hit_source": 7, "mcvisid": ECID, "post_event_list": "1", "post_product_list": ";a;1;500"},
        {
            "commerce": {"purchases": {"value": 1}},
            "productListItems": [{"SKU": "a", "quantity": 1, "priceTotal": 500}],
            "web.webPageDetails.pageViews": None,
            "_experience.analytics.session": None,
            "identityMap": None,
            "endUserIDs": None,
        },
    ),
    (
        {"post_event_list": "12", "post_product_list": ";mug;2;18"},
        {
            "commerce": {"productListAdds": {"value": 1}},
            "productListItems": [{"SKU": "mug", "quantity": 2, "priceTotal": 18}],
        },
    ),
    (
        {"evar5": "sent", "post_evar5": "kept", "post_prop1": "a|b", "post_hier1": "x/y"}
        | {"post_mvvar1": "a^,1--**--b--**--b--**--::hash::0", "post_zip": "::hash::0"},
        {
            DIMENSIONS: {
                "eVars": {"eVar5": "kept"},
                "props": {"prop1": "a|b"},
                "listProps": {"prop1": {"values": ["a", "b"], "delimiter": "|"}},
                "hierarchies": {"hier1": {"values": ["x/y"]}},
                "lists": {"list1": {"list": [{"value": "a,1"}, {"value": "b"}]}},
            }
        },
    ),
    (
        {"post_page_event": 101, "post_page_event_var2": "guide", "ref_type": 6},
        {
            "web.webInteraction": {"type": "download", "name": "guide", "linkClicks": {"value": 1}},
            "web.webPageDetails.pageViews": None,
            "web.webReferrer.type": "typed_bookmarked",
        },
    ),
    (
        {"geo_country": "deu", "geo_dma": 0, "ip": "192.0.2.1", "ipv6": "2001:db8::1"}
        | {"post_cookies": "Y", "post_java_enabled": "U", "j_jscript": "1.6"}
        | {"s_resolution": "1920x1080", "post_page_type": "errorPage", "paid_search": 0},
        {
            "placeContext.geo": {"countryCode": "DE"},
            "environment": {
                "ipV4": "192.0.2.1",
                "ipV6": "2001:db8::1",
                "browserDetails": {
                    "cookiesEnabled": True,
                    "javaScriptEnabled": True,
                    "javaScriptVersion": "1.6",
                },
            },
            "device": {"screenWidth": 1920, "screenHeight": 1080},
            "web.webPageDetails.isErrorPage": True,
            "search": {"isPaid": False},
        },
    ),
    (
        {"geo_country": "***", "ip": "1f3870be274f6c49", "browser_width": "wide"},
        {"placeContext": None, "environment": None},
    ),
    (
        {"mobileosversion": "iOS 17.1", "mobilelaunches": 1, "mobilecrashes": 0}
        | {"mobilebeaconproximity": 2, "videolength": 90, "videoadpod": "pod"},
        {
            "environment": {"operatingSystem": "iOS", "operatingSystemVersion": "17.1"},
            "application": {"launches": {"value": 1}},
            "placeContext.POIinteraction.poiDetail.beaconInteractionDetails.proximity": "near",
            "mediaReporting": {
                "sessionDetails": {"length": 90},
                "advertisingPodDetails": {"ID": "pod"},
            },
        },
    ),
]


@pytest.fixture(scope="module")
def converted(spark, tmp_path_factory):
    feed = Connected(spark, tmp_path_factory.mktemp("standard"), delimiters={"prop1": "|"})
    hits = [hit(post_pagename=f"{n:02}", **columns) for n, (columns, _) in enumerate(CASES)]
    return feed.deliver({"2026-03-02": hits})["connector"], feed.events()


@pytest.mark.parametrize("number", range(len(CASES)))
def test_conversions(converted, number):
    event, (_, expected) = converted[1][number], CASES[number]
    assert {path: at(event, path) for path in expected} == expected


def test_only_a_value_that_does_not_parse_is_counted(converted):
    assert converted[0].failed_casts == {"environment.browserDetails.viewportWidth": 1}


URL = "https://shop.example.com/" + "a" * 100
NAME = "web.webPageDetails.name"
CURRENCY = "commerce.order.currencyCode"


def standard(path, row, currency=None):
    """One standard field of a hit, in a feed that has only that hit's columns."""
    spec = ConnectorSpec()
    (group,) = (group for group in standard_groups(spec) if path in group.leaves)
    read = {*group.columns(row, spec), "duplicate_purchase", "hit_source"}
    hits = as_hits([{name: row[name] for name in read & row.keys()}])
    hits.origin = replace(hits.origin, currency=currency)
    return group.fields(Variables(hits, spec))[path][0].as_py()


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ({"post_pagename": URL[:100], "post_pagename_no_url": ""}, None),
        ({"post_pagename": URL[:100], "pagename": ""}, None),
        ({"post_pagename": URL[:100]}, None),
        ({"post_pagename": "/a", "post_page_url": "/a"}, None),
        ({"post_pagename": "cart", "post_pagename_no_url": "cart", "pagename": "sent"}, "cart"),
        ({"post_pagename": "set by a rule", "pagename": ""}, "set by a rule"),
        ({"post_pagename": "app://cart", "pagename": "app://cart"}, "app://cart"),
        ({"post_pagename": None, "pagename": "cart"}, "cart"),
    ],
)
def test_a_pages_name_is_not_its_url(columns, name):
    assert standard(NAME, hit(**{"post_page_url": URL} | columns)) == name


def test_prices_have_the_suites_currency_and_not_the_shoppers():
    row = hit(post_currency="JPY", post_product_list=";tea;1;3")
    assert standard(CURRENCY, row, currency="EUR") == "EUR"
    assert standard(CURRENCY, row) is None


def test_what_was_sent_does_not_stand_in_where_it_would_be_wrong():
    row = hit(post_visid_high=None, post_visid_low=None, visid_high=0, visid_low=0)
    assert standard("endUserIDs._experience.aaid.id", row) is None
    assert standard("marketing.trackingCode", hit(campaign="c", duplicate_purchase=1)) is None
    upload = hit(post_pagename=None, pagename="a", hit_source=5)
    assert standard("web.webPageDetails.pageViews.value", upload) is None


def test_equal_uploads_with_no_ids_are_events_of_their_own(spark, tmp_path):
    zeros = dict.fromkeys(("hitid_high", "hitid_low", "post_visid_high", "post_visid_low"), 0)
    upload = hit(hit_source=5, post_event_list=200, **zeros)
    feed = Connected(spark, tmp_path)
    feed.deliver({"2026-03-02T10": [upload, upload], "2026-03-02T11": [upload]})
    assert len(set(feed.values("_id"))) == 3
    assert feed.values("identityMap.AAID") == [None] * 3


def test_evars_as_sent(spark, tmp_path):
    mapping = [
        {"target": "_acme.a", "source": "eVar5"},
        {"target": "_acme.b", "source": "post_evar5"},
    ]
    feed = Connected(spark, tmp_path, evars="as_sent", mapping=mapping)
    feed.deliver({"2026-03-02": [hit(evar5="sent", post_evar5="kept", post_evar6="kept")]})
    assert feed.values(f"{DIMENSIONS}.eVars") == [{"eVar5": "sent"}]
    assert feed.values("_acme") == [{"a": "sent", "b": "kept"}]


def test_evars_as_sent_need_their_columns():
    with pytest.raises(JobError, match="only their post_ forms"):
        Layout(ConnectorSpec(evars="as_sent"), ["post_evar1"])


def test_every_standard_field_has_something_that_fills_it():
    spec = ConnectorSpec(delimiters={f"prop{number}": "," for number in range(1, 76)})
    filled = [leaf for group in standard_groups(spec) for leaf in (*group.leaves, *group.once_used)]
    assert sorted(["_id", *filled]) == sorted(standard_leaves())


@pytest.fixture(scope="module")
def reference():
    """By leaf: its XDM type and its feed column, from a table that was compiled separately."""
    leaves = {}
    with (FEEDS.parent / "facts" / "xdm-mapping.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            kind, span = row["xdm_type"], re.search(r"\{(\d+)\.\.(\d+)\}", row["xdm_path"])
            parts = {"": re.sub(r"enum.*", "string", kind.split()[0]).replace("long", "integer")}
            if kind == "measure":
                parts = {".value": "number"}
            elif kind.startswith("{"):
                parts = {f".{n}{a}": t for n, t, a in re.findall(r"(\w+):(\w+)(\[\])?", kind)}
            for n in range(int(span[1]), int(span[2]) + 1) if span else [0]:
                path, column = (
                    re.sub(r"\{.*?\}", str(n), row[key]) for key in ("xdm_path", "feed_column")
                )
                leaves |= {path + part: (own, column) for part, own in parts.items()}
    return leaves


@needs_real_feeds
def test_paths_types_and_columns_agree_with_the_reference(reference):
    ours = standard_leaves()
    assert {leaf: ours.get(leaf) for leaf in reference} == {k: v[0] for k, v in reference.items()}
    spec = ConnectorSpec(delimiters={f"prop{number}": "," for number in range(1, 76)})
    for group in standard_groups(spec):
        read = {re.sub(r"^(raw\.|post_)", "", variable) for variable in group.variables}
        # Adobe's connector labels the prices with the shopper's currency, and ours does not.
        for leaf in reference.keys() & {*group.leaves, *group.once_used} - {CURRENCY}:
            columns = reference[leaf][1].partition(":")[0].replace("post_", "").split("+")
            assert read.issuperset(columns), leaf


@needs_real_feeds
def test_the_real_delivery(spark, tmp_path, reference):
    feed = Connected(spark, tmp_path)
    feed.app = App(spark, tmp_path / "lake", report_suite="zwitchdev", frequency="daily")
    feed.connect()
    figures = feed.app.run(REAL_DELIVERY, ("loader", "event", "connector"))["connector"]
    assert (figures.counts.rows_out, figures.rejects, figures.failed_casts) == (592, 0, {})

    types = {"integer": "int64", "number": "double", "boolean": "bool"}
    types |= {"string": "string", "date-time": "timestamp[us, tz=UTC]"}
    schema = feed.delta().to_pyarrow_dataset().schema
    for leaf, kind in leaves_of((column.name, column.type) for column in schema).items():
        if not re.fullmatch(r".*\.(primary|namespace\.code)|report_suite|event_date|period", leaf):
            assert str(kind) == types[reference[leaf][0]], leaf
    assert len(set(feed.values("_id"))) == 592
    assert feed.values("placeContext.geo.countryCode").count("US") == 307
    assert feed.values("web.webPageDetails.pageViews.value").count(1) == 555
    assert feed.values(NAME) == [None] * 592
    assert feed.values("web.webInteraction.type").count("exit") == 27
    assert feed.values("web.webReferrer.type").count("search_engine") == 279
    assert len({ids[0]["id"] for ids in feed.values("identityMap.AAID")}) == 338
