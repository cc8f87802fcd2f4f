"""Dropping, hashing and erasing an eVar reach the values that products have for it."""

import hmac
import json
import shutil

import pyarrow as pa
import pytest

from tests.crashes.stand_in import StandIn
from tests.support.privacy import (
    DAY,
    EMAIL,
    MARKS,
    PrivateApp,
    cut_short,
    files_holding,
    her_hit,
    hit,
)
from watcherd.config.sections.privacy import PrivacyConfig
from watcherd.contract.access import Credentials
from watcherd.feeds.period import Period
from watcherd_jobs.hits.screen import Screen
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.digests import privacy_digest

NINE, TEN = Period(DAY, 9), Period(DAY, 10)
BUILD = ("event", "product")
ENGRAVED = {
    "post_product_list": f"toys;kite;2;10;201=3;107={EMAIL}|108=red,;ball;1;5",
    "product_list": f"toys;kite;2;10;event2=3;eVar7={EMAIL.upper()}|eVar8=red,;ball;1;5",
    "product_merchandising": f"eVar7={EMAIL}",
}


def hashed(value):
    return hmac.new(b"pepper", value.encode(), "sha256").hexdigest()[:32]


def columns_of(**settings):
    privacy = PrivacyConfig.model_validate(settings | {"key": "${PRIVACY_KEY}"})
    return {"dropped_columns": privacy.dropped_columns, "hashed_columns": privacy.hashed_columns}


@pytest.fixture
def app(tmp_path):
    app = PrivateApp(StandIn(), tmp_path / "lake")
    app.credentials = Credentials(hash_key="pepper")
    return app


def screened(app, columns, **settings):
    app.change(columns_of(**settings))
    arrays = {name: pa.array(values, pa.string()) for name, values in columns.items()}
    screen = Screen.of(Lake(app.lake.place, app.credentials), app.app)
    return pa.table(screen.scrubbed(arrays)).to_pydict()


@pytest.mark.parametrize(("setting", "stored"), [("hash", hashed(EMAIL)), ("drop", None)])
def test_no_stored_byte_has_the_plain_value(app, setting, stored):
    app.change(columns_of(**{setting: ["evar7"]}))
    app.run(app.send(NINE, [hit(NINE, 0, post_evar7=EMAIL, **ENGRAVED)]), ("loader", *BUILD))

    assert files_holding(app.store, [EMAIL]) == set()
    events = app.table("tb_event", ["cust_field7", "revenue", "units", "cust_metric2"])
    assert [tuple(row.values()) for row in events.to_pylist()] == [(stored, 15, 3, 3)]
    products = app.table("tb_product", ["cust_field7", "cust_field8"]).to_pydict()
    assert products == {"cust_field7": [stored, None], "cust_field8": ["red", None]}


# A list with {} for each private value, that value as the list spells it, and as it is hashed.
LISTS = [
    (";a;1;2;;107={}", " Straße ", "strasse"),
    (";a;;;;1107=x|107={0}|1070=y,,;b;;;;108=107=z|107={0},", "red", "red"),
    ("c^;d;a^,b^^;1;2;;108=^^|107={}|109=^=", "a^,b^;c^=d^^e^f=g^^", "a,b;c=d^e^f=g^"),
    (";a;1;2;107=5|275=6;275={0}|1200={0}|176=x", "red", "red"),  # the first two are events
    (";a;;;;0107={0}| EVAR76 ={0}|evar101={0}|eVar70=x", "two\nlines", "two\nlines"),
    (";a;1;2;eVar7={0},;b;;;;;107={0}", "red", "red"),  # a semicolon too few, and one too many
    (";a;;;;107=::hash::0|275=::empty::|1200=|107,;b;;;;107={}", "::x", "::x"),
    ("107=a;eVar7=b;1;2", "", ""),
    (";a^;;;;107=5", "", ""),
    (";;;;", "", ""),
]


@pytest.mark.parametrize("setting", ["hash", "drop"])
def test_only_the_values_change(app, setting):
    given = [None, *(text.format(value) for text, value, _ in LISTS)]
    wanted = [text.format(hashed(value) if setting == "hash" else "") for text, _, value in LISTS]
    names = ("product_list", "post_product_list")
    private = {setting: ["evar7", "post_evar76", "evar101", "evar999"]}
    found = screened(app, dict.fromkeys(names, given), **private)
    assert found == {name: [None, *wanted] for name in names}


def as_the_first_release_left_it(app):
    """It hashed eVar7's columns, and noted that in each record, but left the products plain."""
    for path in app.store.glob("_watcherd/aa/deliveries/*.json"):
        record = json.loads(path.read_text())
        record["reading"] = {k: v for k, v in record["reading"].items() if "products" not in k}
        record["reading"]["hashed_columns"] = ["evar7", "post_evar7"]
        path.write_text(json.dumps(record))


def test_a_scrub_reaches_what_an_earlier_one_left_and_hashes_nothing_twice(app):
    nine = app.send(NINE, [hit(NINE, 0, post_evar7=hashed(EMAIL), **ENGRAVED)])
    app.run(nine, ("loader",))
    as_the_first_release_left_it(app)
    app.change(columns_of(hash=["evar7"]))
    app.run(app.send(TEN, [hit(TEN, 0, post_evar7=EMAIL, **ENGRAVED)]), ("loader",))
    before = privacy_digest(app.lake, "aa")

    app.run(steps=("scrub", *BUILD, "purge"))

    assert files_holding(app.store, [EMAIL]) == set()
    assert app.values("tb_raw", "post_evar7") == [hashed(EMAIL)] * 2
    assert app.values("tb_product", "cust_field7").count(hashed(EMAIL)) == 2
    assert privacy_digest(app.lake, "aa") != before  # so targets delete their replaced files
    assert app.run(nine, ("loader",))["loader"].deliveries[0].status == "unchanged"

    for settings, evars in [
        ({"hash": ["evar7", "evar8"]}, f"107={hashed(EMAIL)}|108={hashed('red')}"),
        ({"hash": ["evar8"], "drop": ["evar7"]}, f"107=|108={hashed('red')}"),
    ]:
        app.change(columns_of(**settings))
        app.run(steps=("scrub",))
        wanted = f"toys;kite;2;10;201=3;{evars},;ball;1;5"
        assert app.values("tb_raw", "post_product_list") == [wanted] * 2


def test_targets_learn_of_a_scrub_though_the_oldest_delivery_needed_none(app):
    app.run(app.send(TEN, [hit(TEN, 0, post_evar7=EMAIL)]), ("loader",))
    app.change(columns_of(hash=["evar7"]))
    app.run(app.send(NINE, [hit(NINE, 0)]), ("loader",))  # as history is: older, and loaded later
    before = privacy_digest(app.lake, "aa")
    app.run(steps=("scrub",))
    assert privacy_digest(app.lake, "aa") != before


def test_kept_late_hits_are_hashed_once_and_lose_a_hash_that_is_given_up(app):
    app.change(columns_of(hash=["evar7", "evar9"]))
    late = hit(Period(DAY, 2), 0, post_product_list=";a;;;;107=x|108=y|109=z")
    app.run(app.send(NINE, [late, hit(NINE, 1)]), ("loader",))
    app.change(columns_of(hash=["evar7", "evar8"]))
    resend = app.send(NINE, [hit(NINE, 1), hit(NINE, 2)])
    app.run(resend, ("loader",), keeps_late_hits={NINE.key}, accepted={NINE.key})
    wanted = f";a;;;;107={hashed('x')}|108={hashed('y')}|109="
    assert wanted in app.values("tb_raw", "post_product_list")


@pytest.mark.parametrize("tables", ["raw", "raw event", "raw event product"])
def test_an_erasure_finds_a_value_that_only_a_product_has(app, tables):
    *gone, left = tables.split()
    other = hit(NINE, 2, post_product_list=f";kite;1;10;;108={EMAIL[1:]}|107=x")
    hits = [her_hit(NINE, 0, post_product_list=ENGRAVED["post_product_list"]), her_hit(NINE, 1)]
    reject = cut_short(hit(NINE, 3, post_product_list=ENGRAVED["post_product_list"]))
    app.run(app.send(NINE, [*hits, other, reject]), ("loader", *BUILD[: len(gone)]))
    for table in gone:
        shutil.rmtree(app.store / f"aa_tb_{table}")
    app.list_as_erased("evar7", EMAIL, EMAIL[1:])

    app.run(steps=("erase",))

    assert files_holding(app.store, MARKS) == set()
    assert app.table(f"tb_{left}").num_rows == 1


def test_a_load_leaves_out_a_visitor_whose_product_has_an_erased_value(app):
    app.list_as_erased("evar7", EMAIL)
    hits = [her_hit(NINE, 0, product_list=ENGRAVED["product_list"])]
    hits += [her_hit(NINE, 1, product_list=""), hit(NINE, 2, product_list="")]
    app.run(app.send(NINE, hits), ("loader",))
    assert files_holding(app.store, MARKS) == set()
    assert app.values("tb_raw", "post_pagename") == ["page2"]


@pytest.mark.parametrize(
    ("column", "copies"),
    [
        ("pagename", "post_pagename_no_url visit_start_pagename first_hit_pagename"),
        ("post_page_url", "visit_start_page_url first_hit_page_url"),
        ("referrer", "visit_referrer first_hit_referrer"),
        ("visit_keywords", "post_keywords"),
        ("post_keywords", "visit_keywords"),
    ],
)
def test_a_columns_exact_copies_are_covered_too(app, column, copies):
    names = [column, *copies.split()]
    found = screened(app, {name: ["x"] for name in [*names, "channel"]}, hash=[column])
    assert found == {name: [hashed("x")] for name in names} | {"channel": ["x"]}


def test_a_copy_that_is_named_keeps_its_own_setting(app):
    columns = {name: ["x"] for name in ("referrer", "visit_referrer", "first_hit_referrer")}
    found = screened(app, columns, drop=["referrer"], hash=["visit_referrer"])
    assert found == {"visit_referrer": [hashed("x")]}
