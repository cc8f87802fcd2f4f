"""One app's labels never change what a name means for the other apps."""

import pytest

from tests.crashes.stand_in import StandIn
from tests.jobs.reading.test_query import FIRST, ask
from tests.support.enriching import Feed, hit
from tests.support.in_process import in_process
from tests.support.steps import App
from watcherd.contract.access import Credentials
from watcherd.contract.impact import ImpactRequest
from watcherd.feeds.period import Period
from watcherd_jobs.tools import impact


def two_apps(store, put_table, process, us_labels, eu_labels=None, **of_eu):
    def row(app):
        names = ("session_id", "campaign", "page_name", "cust_field2")
        return {"event_date": FIRST, "cust_metric4": 4} | {n: f"{app} {n}" for n in names}

    put_table(store, f"us_tb_{process}", [row("us")], app="us", labels=us_labels)
    put_table(store, f"eu_tb_{process}", [row("eu") | of_eu], app="eu", labels=eu_labels or {})


def values(store, view, name):
    return [row["v"] for row in ask(f'select "{name}" v from {view} order by 1', lake=store)]


@pytest.mark.parametrize("label", ["Campaign", "campaign", "CAMPAIGN"])
@pytest.mark.parametrize(
    ("process", "view"),
    [("event", "vw_event"), ("product", "vw_product"), ("session", "vw_visit")],
)
def test_every_app_s_tracking_code_keeps_its_name(tmp_path, put_table, process, view, label):
    two_apps(tmp_path, put_table, process, {"cust_field2": label})
    assert values(tmp_path, view, "campaign") == ["eu campaign", "us campaign"]
    assert values(tmp_path, view, f"{label} (cust_field2)") == ["us cust_field2", None]
    assert values(tmp_path, f"us_{view}", label) == ["us cust_field2"]


def test_a_label_of_a_default_column_displaces_no_name_either(tmp_path, put_table):
    two_apps(tmp_path, put_table, "event", {"page_name": "Campaign"}, {"page_name": "Campaign"})
    assert values(tmp_path, "vw_event", "campaign") == ["eu campaign", "us campaign"]
    assert values(tmp_path, "vw_event", "Campaign (page_name)") == ["eu page_name", "us page_name"]


def test_a_column_that_another_app_adds_keeps_its_name(tmp_path, put_table):
    two_apps(tmp_path, put_table, "event", {"cust_field2": "Tier"}, tier="gold")
    assert values(tmp_path, "vw_event", "tier") == ["gold", None]


def test_app_is_always_the_app_s_name(tmp_path, put_table):
    two_apps(tmp_path, put_table, "event", {"cust_field2": "App"}, app="ios")
    assert values(tmp_path, "vw_event", "app") == ["eu", "us"]
    assert values(tmp_path, "vw_event", "app (unlabelled)") == ["ios", None]


def test_a_variable_does_not_turn_another_app_s_event_into_text(tmp_path, put_table):
    two_apps(tmp_path, put_table, "event", {"cust_field2": "search"}, {"cust_metric4": "Search"})
    assert values(tmp_path, "vw_event", "Search") == [4, None]
    assert values(tmp_path, "vw_event", "search (cust_field2)") == ["us cust_field2", None]


def clash(view, loser, winner, name, suffix):
    return (
        f'In {view}, {loser} clashes with {winner} over the name "{name}", so it is called'
        f' "{name} ({suffix})".'
    )


def labelling(**labels):
    return {"mapping": [{"name": name, "label": label} for name, label in labels.items()]}


def test_the_clashes_that_are_foretold_are_those_that_the_views_then_have(tmp_path, put_table):
    store = tmp_path / "lake"
    theirs = {"event_date": FIRST, "tier": "gold", "cust_field9": "x", "cust_field8": "y"}
    labels = {"cust_field9": "Colour", "cust_field8": "App"}
    put_table(store, "eu_tb_event", [theirs], app="eu", labels=labels)
    (store / "broken/_delta_log").mkdir(parents=True)
    (store / f"broken/_delta_log/{0:020}.json").write_text("{")

    def clashes(**labels):
        app = App(None, store, enrich={"event": labelling(**labels)}).app
        return impact.answer(ImpactRequest(app=app, types={}), Credentials()).clashes

    assert clashes() == clashes(cust_field1="colour") == ()
    labels = {"cust_field2": "Campaign", "cust_field3": "TIER", "cust_metric5": "Revenue"}
    assert clashes(**labels) == (
        clash("aa_vw_event", "campaign", "cust_field2", "campaign", "unlabelled"),
        clash("aa_vw_event", "cust_metric5", "revenue", "Revenue", "cust_metric5"),
        clash("vw_event", "cust_field2 of web", "campaign of web", "Campaign", "cust_field2"),
        clash("vw_event", "cust_field3 of web", "tier of eu", "TIER", "cust_field3"),
    )

    (store / "broken").rename(store / "_broken")
    feed = Feed(StandIn(), tmp_path, steps=("event",), event=labelling(**labels))
    feed.deliver({"2026-03-02T10": [hit(post_evar2="two", post_evar3="three", post_campaign="c")]})
    names = ("campaign", "Campaign (cust_field2)", "tier", "TIER (cust_field3)")
    assert [values(store, "vw_event", name)[0] for name in names] == ["c", "two", "gold", "three"]


def test_deploy_names_the_clash_and_goes_on(site, spark):
    with in_process(spark):
        site.deliver(Period(FIRST, 0))
        site.once()
        site.app["event"] = labelling(cust_field2="Campaign")
        said = " ".join(site.do("deploy", "web", "--yes").split())
    assert clash("vw_event", "cust_field2", "campaign", "Campaign", "cust_field2") in said
    assert "Production runs version 2" in said
