"""The connector over several runs: ids, rejects, increments, and a schema that grows."""

from datetime import date

import polars as pl
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from ruamel.yaml import YAML

from tests.support.connecting import Connected, blocks_under
from tests.support.enriching import hit
from watcherd.contract.expressions import Trial
from watcherd.contract.impact import ImpactRequest
from watcherd.contract.places import Place
from watcherd.contract.spec import Development
from watcherd_jobs.building import sources
from watcherd_jobs.building.checking import AppCheck
from watcherd_jobs.connector.checking import ConnectorCheck
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.development import readable_table
from watcherd_jobs.reading.catalog import Catalog
from watcherd_jobs.reading.database import run_query
from watcherd_jobs.tools import impact

DAY = date(2026, 3, 2)
TEN, ELEVEN = "2026-03-02T10", "2026-03-02T11"
NAME = "web.webPageDetails.name"
LATER = "2026-03-02 11:00:00"


def query(feed, sql):
    with run_query(Catalog({"lake": feed.app.lake.place}, feed.app.credentials), sql) as rows:
        return [row for batch in rows.batches for row in batch]


def test_ids_are_unique_and_stay_whatever_the_order_of_files(spark, tmp_path):
    same = {"hitid_high": 255, "hitid_low": 16}
    hits = [hit(post_pagename=name, **same) for name in "abcc"] + [
        hit(post_pagename="d", visitor=2, **same),
        hit(post_pagename="e", hitid_high=None, hitid_low=None),
    ]
    later = [hit(LATER, post_pagename="f", **same)]
    feed = Connected(spark, tmp_path)
    feed.deliver({TEN: hits, ELEVEN: later})
    before = sorted(zip(feed.values(NAME), feed.values("_id"), strict=True))
    assert len({id_ for _, id_ in before}) == 7
    assert before[0][1].startswith("00000000000000FF-0000000000000010-")

    assert feed.deliver({TEN: hits[::-1]}, parts=3)["connector"].counts.rows_out == 6
    assert sorted(zip(feed.values(NAME), feed.values("_id"), strict=True)) == before


def test_small_deliveries_share_a_file_and_keep_their_own_ids_and_rejects(spark, tmp_path):
    same = {"hitid_high": 255, "hitid_low": 16}
    no_sku = {"post_event_list": "1", "post_product_list": ";;1;5"}
    deliveries = {
        TEN: [hit(post_pagename="a"), hit(**no_sku), hit(post_pagename="b")],
        ELEVEN: [hit(LATER, **no_sku), *(hit(LATER, post_pagename=n, **same) for n in "cd")],
    }
    (tmp_path / "apart").mkdir()
    feed, apart = Connected(spark, tmp_path), Connected(spark, tmp_path / "apart")
    feed.deliver(deliveries)
    for period, hits in deliveries.items():
        apart.deliver({period: hits})
    assert feed.events() == apart.events()
    assert feed.values("period") == [TEN, TEN, ELEVEN, ELEVEN]
    assert sorted(id_.count("-") for id_ in feed.values("_id")[2:]) == [2, 3]
    assert feed.rows("rejects", "period", "row_number") == [(TEN, 2), (ELEVEN, 1)]

    feed.deliver({TEN: [hit(post_pagename="e")]})
    assert feed.values(NAME) == ["c", "d", "e"]
    assert feed.rows("rejects", "period", "row_number") == [(ELEVEN, 1)]


def test_a_file_holds_no_text_of_hits_that_were_left_out(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "FEW_ROWS", 0)  # so that text is read with its dictionary
    feed = Connected(spark, tmp_path)
    no_sku = {"post_event_list": "1", "post_product_list": ";;1;5"}
    hits = [hit(post_evar1="kept"), hit(post_evar1="excluded", exclude_hit=1)]
    feed.deliver({TEN: [*hits, hit(post_evar1="rejected", **no_sku)]})
    leaf = "_experience.analytics.customDimensions.eVars.eVar1"
    (path,) = feed.delta().file_uris()
    held = pq.ParquetFile(path, read_dictionary=[leaf]).read([leaf])
    assert pc.struct_field(held[0].chunk(0), leaf.split(".")[1:]).dictionary.to_pylist() == ["kept"]


def test_an_hour_costs_an_hour_and_new_fields_are_read_everywhere(spark, tmp_path):
    feed = Connected(spark, tmp_path, profile={"exclude_columns": ["productListItems.priceTotal"]})
    feed.deliver({TEN: [hit(post_pagename="a", post_event_list="200", post_product_list=";x;1;2")]})
    new = hit(LATER, post_pagename="b", post_evar9="nine", post_event_list="201")
    figures = feed.deliver({ELEVEN: [new | {"post_product_list": ";y;;;;101=red"}]})["connector"]

    assert (figures.counts.rows_in, figures.days[DAY].rows) == (1, 2)
    assert len(feed.delta().file_uris()) == 1
    assert feed.delta().version() == feed.delta("profile").version() == 1
    events = [{"event1": {"value": 1}}, {"event2": {"value": 1}}]
    assert feed.values("_experience.analytics.event1to100") == events
    assert feed.values("productListItems", "profile")[0] == [{"SKU": "x", "quantity": 1}]
    expected = [("x", 1, None, None), ("y", None, "nine", "red")]
    assert expected == query(
        feed,
        """select productListItems[1].SKU, _experience.analytics.event1to100.event1.value,
            _experience.analytics.customDimensions.eVars.eVar9,
            productListItems[1]._experience.analytics.customDimensions.eVars.eVar1
        from aa_tb_xdm order by 1""",
    )
    analytics = pl.read_delta(str(feed.app.store / "aa_tb_xdm")).sort("period")["_experience"]
    assert [row["analytics"]["event1to100"]["event2"] for row in analytics] == [None, {"value": 1}]

    # A resend that moves its hit to another date leaves nothing on the old one.
    feed.deliver({ELEVEN: [hit("2026-03-01 11:00:00", post_pagename="c")]})
    assert feed.values(NAME) == feed.values(NAME, "profile") == ["a", "c"]


def test_a_profile_that_was_off_catches_up(spark, tmp_path):
    feed = Connected(spark, tmp_path, profile={})
    feed.deliver({TEN: [hit(post_pagename="a")]})
    feed.connect()
    feed.deliver({ELEVEN: [hit(LATER, post_pagename="b")]})
    feed.connect(profile={})
    feed.app.run((), ("connector",))
    assert feed.values(NAME, "profile") == ["a", "b"]


def test_rejects_add_up_and_are_never_doubled_or_stale(spark, tmp_path):
    fields = {
        "_acme.cabin": {"enum": ["first", "coach"]},
        "_acme.trip.code": {"pattern": "^C-", "required": "_acme.trip"},
        "_acme.trip.nights": {"type": "integer", "minimum": 1},
    }
    mapping = [{"target": path, "source": f"eVar{n}"} for n, path in enumerate(fields, 1)]
    feed = Connected(spark, tmp_path, schema={"fields": fields}, mapping=mapping)
    sound = [hit(post_evar1="first", post_evar2="C-1", post_evar3="many"), hit()]
    broken = {
        "_acme.cabin is not one of first, coach": hit(post_evar1="roof", post_evar2="X"),
        "_acme.trip.code does not match ^C-": hit(post_evar2="X"),
        "_acme.trip.code is required": hit(post_evar3="2"),
        "_acme.trip.nights is below 1": hit(post_evar2="C-2", post_evar3="0"),
        "productListItems[].SKU is required": hit(post_event_list="1", post_product_list=";;1;5"),
    }
    figures = feed.deliver({TEN: [*sound, *broken.values()]})["connector"]
    assert (figures.counts.rows_in, figures.counts.rows_out, figures.rejects) == (7, 2, 5)
    assert figures.counts.filtered == dict.fromkeys(broken, 1)
    assert figures.failed_casts == {"_acme.trip.nights": 1}
    rejects = sorted(((reason, "aa_tb_xdm", n) for n, reason in enumerate(broken, 3)), key=repr)
    assert feed.rows("rejects", "reason", "file", "row_number") == rejects

    feed.app.run((), ("maintain", "connector"), dates=(DAY,))
    assert feed.rows("rejects", "reason", "file", "row_number") == rejects
    feed.deliver({TEN: [*sound, hit(post_evar2="X")]})
    assert feed.rows("rejects", "reason") == [("_acme.trip.code does not match ^C-",)]

    production, developed = feed.app.app, Place(uri=f"file://{feed.app.store}/_dev")
    feed.connect()
    update = {"store": developed, "development": Development(production=production.store)}
    feed.app.app = feed.app.app.model_copy(update=update)
    figures = feed.app.run((), ("event", "connector"), dates=(DAY,))["connector"]
    lake = Lake(developed, feed.app.credentials, production=feed.app.lake)
    assert (figures.counts.rows_out, readable_table(lake, "aa_tb_rejects").files()) == (3, [])
    assert len(feed.events()) == 2

    feed.app.app = production.model_copy(update={"connector": feed.app.app.connector})
    feed.app.run((), ("connector",), dates=(DAY,))
    assert (len(feed.events()), feed.rows("rejects", "reason")) == (3, [])


def test_failed_calculations_are_null_and_counted_and_rules_see_the_results(spark, tmp_path):
    fields = {"_acme.nights": "integer", "_acme.day": "date", "_acme.legs[].to": "string"}
    mapping = {
        "_acme.nights": "trim(post_evar1)",
        "_acme.nth": "element_at(array('x', 'y'), cast(post_evar2 as int))",
        "_acme.legs": "transform(split(post_evar3, ','), x -> named_struct('to', x))",
    }
    rules = YAML(typ="safe").load(blocks_under("Profile")[0])["include_rows"]
    rules.append(
        {"name": "short", "left": "_acme.nights", "operator": "does not equal", "right": 1}
    )
    feed = Connected(
        spark,
        tmp_path,
        schema={"fields": fields},
        mapping=[{"target": target, "function": sql} for target, sql in mapping.items()]
        + [{"target": "_acme.day", "source": "eVar4"}],
        profile={"include_rows": rules},
    )
    usa = {"geo_country": "usa"}
    hits = [
        hit(post_pagename="book", post_evar1=" 2", post_evar2=2, post_evar4="2026-03-09", **usa),
        hit(post_pagename="cart", post_evar1="1.5", post_evar2=0, post_event_list="1", **usa),
        hit(post_pagename="home", post_evar3="BOS,SFO", post_evar4="soon", **usa),
        hit(post_pagename="pay", post_evar1="1", **usa),
        hit(post_pagename="pay later", geo_country="fra"),
    ]
    # With the same columns, the two deliveries are converted together.
    hits = [{name: one.get(name, "") for other in hits for name in other} for one in hits]
    figures = feed.deliver({TEN: hits[:2], ELEVEN: hits[2:]})["connector"]
    assert feed.values("_acme") == [
        {"nights": 2, "nth": "y", "day": date(2026, 3, 9)},
        None,
        {"legs": [{"to": "BOS"}, {"to": "SFO"}]},
        {"nights": 1},
        None,
    ]
    assert figures.failed_casts == {"_acme.nights": 1, "_acme.nth": 1, "_acme.day": 1}
    assert feed.values(NAME, "profile") == ["book", "cart"]
    assert list(figures.profile.filtered.values()) == [1, 1, 1]


def test_a_changed_type_needs_every_date(spark, tmp_path):
    mapping = [{"target": "_acme.nights", "source": "eVar1"}]
    feed = Connected(spark, tmp_path, mapping=mapping)
    feed.deliver(
        {TEN: [hit(post_evar1=1)], "2026-03-03T10": [hit("2026-03-03 10:00:00", post_evar1=2)]}
    )
    feed.connect(mapping=mapping, schema={"fields": {"_acme.nights": "integer"}})

    request = ImpactRequest(app=feed.app.app, types={"connector": {"_acme.nights": "bigint"}})
    table = impact.answer(request, feed.app.credentials).tables[-1]
    assert (table.table, table.retyped) == ("aa_tb_xdm", {"_acme.nights": ("string", "bigint")})
    error = feed.app.attempt((), ("connector",), dates=(DAY,))["connector"].error
    assert "_acme.nights would change" in error
    feed.app.run((), ("connector",), dates=(DAY,), mode="drop_and_replace")
    assert feed.values("_acme.nights") == [1]


def test_two_suites_meet_in_one_field(spark, tmp_path):
    for suite, evar, more in (("air", 5, {"post_event_list": "200"}), ("rail", 12, {"ip": "::1"})):
        feed = Connected(
            spark, tmp_path, mapping=[{"target": "_acme.code", "source": f"eVar{evar}"}]
        )
        app = feed.app.app
        events = app.enrich["event"].model_copy(update={"table": f"{suite}_tb_event", "view": ""})
        feed.app.app = app.model_copy(
            update={"name": suite, "prefix": suite, "enrich": {"event": events}}
            | {"feed": app.feed.model_copy(update={"report_suite": suite})}
        )
        folder = feed.write({TEN: [hit(**{f"post_evar{evar}": f"{suite}-1"}, **more)]})
        feed.app.run(folder.rename(tmp_path / suite), ("loader", "event", "connector"))
    sql = "select report_suite, _acme.code, _experience.analytics.event1to100.event1.value"
    assert query(feed, f"{sql} from vw_xdm order by 1") == [
        ("air", "air-1", 1),
        ("rail", "rail-1", None),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"function": "split(post_evar1, ',')"}, "type conflict. The schema declares bigint"),
        ({"function": "1.5"}, "type conflict"),
        ({"function": "lower(post_evr1)"}, "no column 'post_evr1'. Did you mean 'post_evar1'?"),
        ({"function": "web.webPageDetails.nam"}, "Did you mean 'web.webPageDetails.name'?"),
        ({"function": "_acme.nights + 1"}, "is not calculated yet"),
        ({"source": "eVar77"}, "the feed has no column 'evar77'"),
    ],
)
def test_a_wrong_entry_is_named(spark, loaded, entry, message):
    schema = {"fields": {"_acme.nights": "integer"}}
    loaded.connect(schema=schema, mapping=[{"target": "_acme.nights", **entry}])
    error = loaded.app.attempt((), ("connector",))["connector"].error
    assert error.startswith("connector mapping '_acme.nights': ")
    assert message in error
    assert "calculated_" not in error


@pytest.mark.parametrize("expression", ["lower(post_evr1)", "web.webPageDetails.nam"])
def test_a_fault_in_a_tried_expression_names_no_entry(spark, loaded, expression):
    loaded.connect()
    check = ConnectorCheck(AppCheck(lambda: spark, loaded.app.lake, loaded.app.app))
    with pytest.raises(JobError, match=r"^The expression: there is no "):
        check.try_on_rows(Trial(process="connector", expression=expression, limit=1))


@pytest.fixture(scope="module")
def loaded(spark, tmp_path_factory):
    feed = Connected(spark, tmp_path_factory.mktemp("loaded"))
    feed.app.run(feed.write({TEN: [hit(post_evar1="1")]}), ("loader", "event"))
    return feed
