"""The steps that erase and scrub, and the screen in front of tb_raw."""

import hmac
from unittest import mock

import pyarrow as pa
import pytest

from tests.support.privacy import (
    ADDRESS,
    DAY,
    ECID,
    EMAIL,
    HIGH,
    LOW,
    VISITOR,
    PrivateApp,
    cut_short,
    files_holding,
    her_hit,
    hit,
)
from tests.support.steps import ENRICH
from watcherd.contract.access import Credentials
from watcherd.contract.privacy import Erasure, keyed_hash
from watcherd.feeds.period import Period
from watcherd_jobs.hits.erased import Erased
from watcherd_jobs.lake import commit
from watcherd_jobs.privacy.holdings import Holding
from watcherd_jobs.privacy.rewriting import rewrite_files

NINE, TEN = Period(DAY, 9), Period(DAY, 10)


def test_an_erasure_that_dies_after_each_commit_ends_like_an_undisturbed_one(app):
    nine = [her_hit(NINE, 0, post_evar5=EMAIL), hit(NINE, 1), cut_short(her_hit(NINE, 2))]
    deliveries = app.send(NINE, [*nine, hit(NINE, 3)], parts=2) + app.send(TEN, [her_hit(TEN, 4)])
    app.run(deliveries, ("loader", "event", "session"))
    app.list_as_erased("evar5", EMAIL)
    replace, deaths = commit.replace, 0

    def commit_and_die(lake, change):
        replace(lake, change)
        raise MemoryError

    with mock.patch.object(commit, "replace", commit_and_die):
        while (step := app.attempt(steps=("erase",))["erase"]).error:
            deaths += 1
            assert deaths <= 4, step.error

    assert deaths == 4  # session, event, rejects, raw
    assert files_holding(app.store) == set()
    counts = {key: tuple(dict(one).values()) for key, one in step.figures.periods.items()}
    assert counts == {NINE.key: (2, 0, 2, 0), TEN.key: (0, 0, 1, 0)}
    outcomes = app.run(deliveries, ("loader", "event"))["loader"].deliveries
    assert [one.status for one in outcomes] == ["unchanged", "unchanged"]
    events = app.table("tb_event", ["page_name", "raw_row"]).sort_by("raw_row").to_pylist()
    assert events == [{"page_name": "page1", "raw_row": 0}, {"page_name": "page3", "raw_row": 1}]


def map_visitors(app, process, new_id):
    """As a mapping of `visitor_id` would have built the table."""

    def mapped(rows):
        ids = pa.array(map(new_id, rows["visitor_id"].to_pylist()))
        return rows.drop_columns("visitor_id").append_column("visitor_id", ids)

    holding = Holding(app.lake, app.lake.table(f"aa_tb_{process}"), False)
    rewrite_files(app.spark, app.app, holding, {one.address: mapped for one in holding.slices})


def test_a_mapped_visitor_id_leads_back_to_the_raw_rows(app):
    app.run(app.send(NINE, [hit(NINE, 0), her_hit(NINE, 1)], parts=2), ("loader", "event"))
    map_visitors(app, "event", {VISITOR: "customer-1", "1000-1": "customer-0"}.get)
    app.list_as_erased("visitor_id", "customer-1")
    app.run(steps=("erase",))
    assert files_holding(app.store) == set()
    assert app.values("tb_raw", "post_pagename") == ["page0"]
    assert Erased.read(app.lake).has("visitor_id", VISITOR)


@pytest.mark.parametrize("has_hit_ids", [True, False])
def test_adobes_id_reaches_tables_that_map_the_visitor_and_are_not_built_again(app, has_hit_ids):
    ids = {} if has_hit_ids else {"hitid_high": "", "hitid_low": ""}
    hits = [hit(NINE, 0, post_evar5="bo@example.org"), her_hit(NINE, 1, post_evar5=EMAIL, **ids)]
    app.run(app.send(NINE, hits))
    for name in ENRICH:
        map_visitors(app, name, {VISITOR: EMAIL, "1000-1": "bo@example.org"}.get)

    app.list_as_erased("visitor_id", VISITOR)
    app.run(steps=("erase",))
    assert files_holding(app.store) == set()
    for name in ENRICH:
        assert app.values(f"tb_{name}", "visitor_id") == ["bo@example.org"]


def test_a_hit_without_a_visitor_goes_alone(app):
    nobody = dict.fromkeys(("post_visid_high", "post_visid_low"), "0")
    hits = [hit(NINE, 0, post_evar5=EMAIL, **nobody), hit(NINE, 1, **nobody)]
    app.run(app.send(NINE, hits), ("loader", "event", "product"))
    app.list_as_erased("evar5", EMAIL)
    app.run(steps=("erase",))
    assert app.values("tb_product", "product") == ["kite1"]


def test_her_ecid_takes_a_fragment_but_not_another_user_of_her_browser(app):
    hits = [her_hit(NINE, 0), f"{ADDRESS}\t{ECID}\n".encode(), hit(NINE, 1, mcvisid=ECID)]
    app.run(app.send(NINE, hits), ("loader",))
    app.list_as_erased("visitor_id", VISITOR)
    app.run(steps=("erase",))
    app.run(app.send(NINE, [*hits, hit(NINE, 2)]), ("loader",))
    assert app.values("tb_rejects", "row_text") == []
    assert app.values("tb_raw", "post_pagename") == ["page1", "page2"]


def test_another_apps_tables_are_left_to_it(app, spark):
    neighbour = PrivateApp(spark, app.store, prefix="bb")
    neighbour.change(name="neighbour")
    neighbour.run(app.send(NINE, [her_hit(NINE, 0)]), ("loader",))
    app.list_as_erased("visitor_id", VISITOR)
    app.run(steps=("erase",))
    assert neighbour.values("tb_raw", "ip") == [ADDRESS]


def erased(column, value):
    return Erased([Erasure(key="k", hashes={column: (keyed_hash("k", value),)})])


@pytest.mark.parametrize(
    "columns",
    [
        {"post_visid_high": ["12", "1"], "post_visid_low": ["3", "23"]},
        {"visid_high": ["12", None], "visid_low": ["3", "3"]},
        {"mcvisid": [f"{12:019}{3:019}", f"{1:019}{23:019}"]},
    ],
)
def test_a_visitor_is_known_in_each_column_that_spells_her(columns):
    feed = {name: pa.array(values) for name, values in columns.items()}
    assert erased("visitor_id", "12-3").hits(feed, 2).tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "is_hers"),
    [
        (f"a\t{HIGH}\t{LOW}\tb", True),
        (f"{LOW}\t17\tx\t{HIGH}", True),
        (f"cut{HIGH}{LOW}", True),  # the ECID of that id
        (f"{HIGH}\t{LOW}1", False),
        (f"a\t{ECID}", False),
    ],
)
def test_a_reject_is_matched_wherever_its_values_have_slipped_to(text, is_hers):
    assert erased("visitor_id", VISITOR).is_in_reject(text) is is_hers


def test_columns_are_dropped_and_hashed_at_load_and_later_without_the_source(app):
    def hits(period):
        return [her_hit(period, 0, post_evar5=EMAIL), cut_short(her_hit(period, 1)), hit(period, 2)]

    earlier = app.send(NINE, hits(NINE))
    app.run(earlier, ("loader", "event"))
    app.change({"dropped_columns": ("post_evar5",), "hashed_columns": ("ip",)})
    app.credentials = Credentials(hash_key="pepper")
    app.run(app.send(TEN, hits(TEN)), ("loader", "event"))
    holding = files_holding(app.store, [ADDRESS, EMAIL])
    assert {path.split("/")[0] for path in holding} == {"aa_tb_raw", "aa_tb_rejects", "aa_tb_event"}
    assert all(NINE.key in path for path in holding if path.startswith("aa_tb_raw"))
    for table in map(app.lake.table, ("aa_tb_rejects", "aa_tb_event")):
        (later,) = table.slices_of([TEN.key])
        text = str(app.lake.read(later).to_pylist())
        assert (ADDRESS in text, EMAIL in text) == (False, False)

    for file in (app.store.parent / "feed").iterdir():
        file.unlink()
    app.run(steps=("scrub", "event", "purge"))

    assert files_holding(app.store, [ADDRESS, EMAIL, "pepper"]) == set()
    hashes = [
        hmac.new(b"pepper", ip.encode(), "sha256").hexdigest()[:32]
        for ip in (ADDRESS, "198.51.100.2")
    ]
    assert app.values("tb_raw", "ip") == sorted(hashes * 2)
    assert app.values("tb_rejects", "row_text") == [f"{DAY} 09:10:01", f"{DAY} 10:10:01"]
    [outcome] = app.run(earlier, ("loader",))["loader"].deliveries
    assert (outcome.status, outcome.cause) == ("unchanged", None)

    app.credentials = Credentials(hash_key="another")
    assert "not the key" in app.attempt(earlier)["loader"].error


def test_a_damaged_list_stops_the_load(app):
    app.lake.write_bytes("_watcherd/_erased/cut.json", b'{"key": "k", "has')
    assert "could come back" in app.attempt(app.send(NINE, [hit(NINE, 0)]))["loader"].error
