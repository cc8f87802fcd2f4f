"""A visit that midnight cuts is still one visit, to vw_visit and to session filters."""

import random
import shutil
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from sqlglot import exp

from tests.crashes.stand_in import StandIn
from tests.jobs.building.test_user_columns import joining, mapping
from tests.jobs.reading.test_query import ask, catalog
from tests.support.enriching import ZONE, Feed, hit
from watcherd_jobs.enrich.rollups import planning
from watcherd_jobs.hits.columns.rollup_columns import SESSION_COLUMNS

MIDNIGHT, NOON = datetime(2026, 3, 3), datetime(2026, 3, 2, 12)
EVE, MORROW = date(2026, 3, 2), date(2026, 3, 3)
STEPS = ("event", "session")
NAMES = {str(number): f"name {number}" for number in range(1, 7)}
LOOKUPS = dict.fromkeys(("referrer_type.tsv", "browser.tsv", "operating_systems.tsv"), NAMES) | {
    "mobile_attributes.tsv": {key: ("maker", "model", name) for key, name in NAMES.items()}
}
VARYING = (
    *("post_pagename", "post_page_url", "post_referrer", "ref_type", "post_campaign", "browser"),
    *("os", "mobile_id", "geo_country", "post_currency", "va_closer_id", "post_evar1"),
)


def visits_around(middle, seed, lacking=()):
    """Gives hits by period. A seed gives the same visits, whatever time they are around."""
    chance, periods = random.Random(seed), {}
    for visitor in range(1, 121):
        offsets = sorted(chance.sample(range(-900, 900), chance.randint(1, 6)))
        times = [middle + timedelta(seconds=offset) for offset in offsets]
        visit = {
            "visit_start_time_gmt": int(times[0].replace(tzinfo=ZoneInfo(ZONE)).timestamp()),
            "visit_referrer": chance.choice(["", "search"]),
            "visit_ref_type": chance.randint(1, 6),
        }
        for position, when in enumerate(times, 1):
            values = {name: chance.choice(["", "", *"0123456"]) for name in VARYING}
            values["exclude_hit"] = int(chance.random() < 0.1)
            values["post_event_list"] = chance.choice(["", "1"])
            values["post_product_list"] = f";hat;{chance.randint(1, 3)};{chance.randint(1, 99)}.25"
            values |= visit | dict.fromkeys(lacking)
            one = hit(str(when), visitor, 1 + visitor % 3, position, **values)
            periods.setdefault(f"{when:%Y-%m-%dT%H}", []).append(one)
    return periods


def built(spark, folder, middle, seed, lacking=(), **session):
    """Builds the seed's visits. Around midnight the deliveries come singly, in either order."""
    folder.mkdir()
    feed = Feed(spark, folder, steps=STEPS, session=session)
    periods = sorted(visits_around(middle, seed, lacking).items(), reverse=seed % 2)
    for deliveries in [periods] if middle == NOON else [[period] for period in periods]:
        feed.deliver(dict(deliveries), lookups=LOOKUPS)
    return feed


def comparable(rows, middle):
    """Without what depends on the time of day alone. Times become seconds from the middle."""
    origin, visits = middle.replace(tzinfo=ZoneInfo(ZONE)), {}
    for row in rows:
        times = {
            name: datetime.fromisoformat(row[name]) - origin for name in ("start_time", "end_time")
        }
        assert row["event_date"] == str((middle + times["start_time"]).date())
        assert row["day_of_week"] == f"{date.fromisoformat(row['event_date']):%A}"
        visits[row["visitor_id"]] = (
            row | times | dict.fromkeys(("session_id", "event_date", "day_of_week"))
        )
    assert len(visits) == len(rows)
    return visits


@pytest.mark.parametrize(
    ("seed", "lacking"),
    [
        (0, ()),
        (1, ("visit_referrer", "visit_ref_type")),
        (2, ("visit_referrer", "visit_ref_type", "visit_page_num")),
        (3, ("visit_ref_type", "visit_page_num", "visit_start_time_gmt")),
    ],
)
def test_vw_visit_gives_across_midnight_what_the_same_hits_give_in_one_day(tmp_path, seed, lacking):
    built(StandIn(), tmp_path / "noon", NOON, seed, lacking)
    built(StandIn(), tmp_path / "midnight", MIDNIGHT, seed, lacking)
    in_one_day = ask("from aa_tb_session", lake=tmp_path / "noon/lake")
    lake = tmp_path / "midnight/lake"

    assert ask("select count_if(began_day_before) n from aa_tb_session", lake=lake)[0]["n"] > 50
    for column in (one for one in SESSION_COLUMNS if one.name != "currency"):  # it is a setting
        assert any(row[column.name] is not None for row in in_one_day), column.name
    whole = ask("from aa_vw_visit", lake=lake)
    assert comparable(whole, MIDNIGHT) == comparable(in_one_day, NOON)


def test_an_id_on_dates_that_are_no_neighbours_is_no_bounce(tmp_path):
    feed = Feed(StandIn(), tmp_path, steps=STEPS)
    feed.deliver({f"2026-03-0{day}T10": [hit(f"2026-03-0{day} 10:00:00")] for day in (2, 4)})
    found = ask("select hits, bounce from aa_vw_visit", lake=tmp_path / "lake")
    assert found == [{"hits": 2, "bounce": 0}]


def filters(*conditions):
    return [{"name": condition, "condition": condition} for condition in conditions]


def test_filters_and_aggregates_give_across_midnight_what_they_give_in_one_day(
    spark, tmp_path, monkeypatch
):
    columns = mapping(
        named="count(page_name)",
        latest="last(post_evar1)",
        earliest="any_value(post_evar1)",
        largest="max(revenue)",
        bought="any(orders = 1)",
        all_named="every(page_name IS NOT NULL)",
    )
    session = {
        "joins": joining(tmp_path / "crm.csv", "id\n1\n2\n3\n4\n5\n", type="inner"),
        "mapping": columns,
        "filters": filters(
            "page_name > '2'",
            "hits > 1",
            "duration_seconds > 300",
            "exit_page != '1'",
            "count(DISTINCT post_evar1) < 4",
            "named < 5",
        ),
    }
    noon = built(spark, tmp_path / "noon", NOON, 1, **session)
    monkeypatch.setattr(planning, "HITS_PER_BUCKET", 150)
    built(spark, tmp_path / "midnight", MIDNIGHT, 1, **session)
    in_one_day = ask("from aa_tb_session", lake=tmp_path / "noon/lake")
    lake = tmp_path / "midnight/lake"

    assert 10 < len(in_one_day) < len(set(noon.rows("event", "session_id"))) / 2
    whole = ask("from aa_vw_visit", lake=lake)
    assert comparable(whole, MIDNIGHT) == comparable(in_one_day, NOON)

    # Other engines get the same view as SQL of their own.
    view = next(view for _, view in catalog(lake=lake).views if view.name == "aa_vw_visit")
    table = Feed(spark, lake.parent).app.table("tb_session")
    spark.createDataFrame(table).createOrReplaceTempView("days")
    in_spark = spark.sql(view.query({"aa_tb_session": exp.table_("days")}).sql("spark")).toArrow()
    exact = [name for name in whole[0] if not name.endswith(("_date", "_time"))]
    assert {row["session_id"]: row for row in in_spark.select(exact).to_pylist()} == {
        row["session_id"]: {name: row[name] for name in exact} for row in whole
    }


EVENING = {"2026-03-02T23": [hit("2026-03-02 23:58:00", visitor) for visitor in (1, 2)]}


def morning(*pages):
    hits = [
        hit("2026-03-03 00:02:00", visitor, position=2, post_pagename=page)
        for visitor, page in enumerate(pages, 1)
    ]
    return {"2026-03-03T00": hits}


def test_a_visit_that_reaches_the_cart_after_midnight_stays_whole(spark, tmp_path):
    feed = Feed(spark, tmp_path, steps=STEPS, session={"filters": filters("page_name = 'cart'")})
    feed.deliver(EVENING)
    assert feed.rows("session", "visitor_id") == []

    counts = feed.deliver(morning("cart", "blog"))["session"].counts
    found = feed.rows("session", "visitor_id", "event_date", "entry_page")
    assert found == [("9-1", EVE, "home"), ("9-1", MORROW, "cart")]
    assert (counts.rows_in, counts.filtered) == (4, {"page_name = 'cart'": 2})

    feed.deliver(morning("blog", "cart"))
    assert feed.rows("session", "visitor_id", "event_date") == [("9-2", EVE), ("9-2", MORROW)]


def test_a_filter_can_still_choose_among_a_visit_s_dates_and_matches(spark, tmp_path):
    crm = "id,segment\n9-1,gold\n9-1,silver\n"
    session = {
        "joins": joining(tmp_path / "crm.csv", crm, left="visitor_id", may_multiply=True),
        "mapping": mapping(segment="crm.segment"),
        "filters": filters("page_name = 'cart'", "segment = 'gold'", "NOT began_day_before"),
    }
    feed = Feed(spark, tmp_path, steps=STEPS, session=session)
    feed.deliver(EVENING | morning("cart", "cart"))
    assert feed.rows("session", "visitor_id", "event_date", "segment") == [("9-1", EVE, "gold")]


def test_a_neighbour_whose_raw_rows_have_gone_does_not_stop_a_date(spark, tmp_path):
    session = {"filters": filters("page_name = 'home'", "post_pagename = 'cart'")}
    feed = Feed(spark, tmp_path, steps=STEPS, session=session)
    feed.deliver(EVENING)
    shutil.rmtree(tmp_path / "lake/aa_tb_raw")
    feed.deliver(morning("cart", "blog"))
    assert feed.rows("session", "visitor_id", "event_date") == [("9-1", MORROW)]
