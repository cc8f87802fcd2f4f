"""Each cause, planted alone, is found with its amount, and no other is."""

from collections import Counter
from datetime import date, timedelta
from decimal import Decimal

import pytest

from tests.support.auditing import add_auditor, audit_again, causes, events_only
from tests.support.site import Site
from watcherd.demo.adobe import StandIn
from watcherd.demo.adobe_reports import Books
from watcherd.demo.packing import encode_rows, write_delivery
from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period

SHOP = Shop(date(2025, 6, 2), days=5, hits_per_day=1200, late_share=0.05)
MISSING, REJECTED, NARROW, REPEATED, SOUND = SHOP.dates
GAP = Period(MISSING, 14)
METRICS = ("visitors", "visits", "orders", "units", "revenue")
both = pytest.mark.parametrize("app", ["hourly", "daily"])


def an_order(day):
    return next(
        h for h in SHOP.hits if h.day == day and h.is_order and h.is_traffic and not h.is_late
    )


def deliver(folder, period, hits_and_rows):
    columns, rows = list(SHOP.columns), []
    if period.day == NARROW:
        columns.remove("post_product_list")
    for hit, row in hits_and_rows:
        if hit is ORDERS[REJECTED]:
            row = b"stray\t" + encode_rows([row], columns, "utf-8")[0]
        rows.append(row)
        if hit is ORDERS[REPEATED]:
            rows.append(row | {"hitid_low": "1"})
    write_delivery(folder, "shop", period, rows, columns=columns, lookups=SHOP.lookups)


ORDERS = {day: an_order(day) for day in SHOP.dates}


def carried_by(period):
    return list(zip(SHOP.hits_in(period), SHOP.rows(period), strict=True))


def audited_site(folder, spark_submit, deliveries, **watcher):
    site = Site(folder)
    site.runtime["spark_submit"] = str(spark_submit)
    site.watcher |= watcher
    events_only(site)
    for period, hits_and_rows in deliveries.items():
        deliver(site.feed, period, hits_and_rows)
    with StandIn(Books(SHOP)).serving() as adobe:
        site.settings["connections"]["adobe"] = adobe.connection
        for granularity in ("hourly", "daily"):
            add_auditor(site, granularity, granularity=granularity)
        assert site.once()
    return site


@pytest.fixture(scope="module")
def built(tmp_path_factory, warm_spark_submit):
    """The days whose causes need a delivery for each hour."""
    days = {MISSING, SOUND}
    deliveries = {
        period: carried_by(period)
        for period in SHOP.periods
        if period != GAP and days & {period.day, *(hit.day for hit in SHOP.hits_in(period))}
    }
    folder = tmp_path_factory.mktemp("hours")
    return audited_site(folder, warm_spark_submit, deliveries, on_timeout="process_partial")


@pytest.fixture(scope="module")
def flawed(tmp_path_factory, warm_spark_submit):
    """The other days, each in one delivery, which is much cheaper to load."""
    every = [pair for period in SHOP.periods for pair in carried_by(period)]
    deliveries = {
        Period(day): [(hit, row) for hit, row in every if hit.day == day]
        for day in (REJECTED, NARROW, REPEATED)
    }
    folder = tmp_path_factory.mktemp("days")
    return audited_site(folder, warm_spark_submit, deliveries, frequency="daily")


@pytest.fixture
def with_adobe(built, serve_adobe):
    def audit(app, day, **books):
        built.settings["connections"]["adobe"] = serve_adobe(SHOP, **books).connection
        audit_again(built, app, day)
        return causes(built, app, day)

    return audit


def lost(app, day, is_in_feed):
    """The feed's figures less the shop's, summed over the hours of an hourly audit."""

    def totals(counts):
        def key(hit):
            if hit.day == day and counts(hit):
                return hit.wall_clock.hour if app == "hourly" else "day"
            return None

        own = [one for hour, one in SHOP.totals_by(key).items() if hour is not None]
        return {metric: sum(getattr(one, metric) for one in own) for metric in METRICS}

    feed, shop = totals(is_in_feed), totals(lambda _: True)
    return {
        metric: feed[metric] - shop[metric] for metric in METRICS if feed[metric] != shop[metric]
    }


def sale_of(hit):
    lines = hit.action.lines
    units, revenue = sum(line.quantity or 0 for line in lines), sum(line.total for line in lines)
    return {"orders": 1, "units": units, "revenue": revenue}


def plus(app, sales):
    """Adobe counts these (hit, amounts) too."""

    def restate(period, metric, value):
        own = (
            s for h, s in sales if h.day == period.day and period.hour in (None, h.wall_clock.hour)
        )
        return value + sum(sale.get(metric, 0) for sale in own)

    total = sum((Counter(sale) for _, sale in sales), Counter())
    return restate, {metric: -amount for metric, amount in total.items()}


@both
def test_a_sound_day_has_no_cause(with_adobe, app):
    assert with_adobe(app, SOUND) == {}


@both
def test_an_hour_not_delivered(built, app):
    undelivered = set(SHOP.hits_in(GAP))
    expected = lost(app, MISSING, lambda hit: hit not in undelivered)
    assert causes(built, app, MISSING) == {"missing_hour": expected}


@both
def test_rejected_rows(flawed, app):
    expected = lost(app, REJECTED, lambda hit: hit is not ORDERS[REJECTED])
    assert causes(flawed, app, REJECTED) == {"rejected_rows": expected}


@both
def test_a_column_that_the_feed_lacks(flawed, app):
    [(kind, amounts)] = causes(flawed, app, NARROW).items()
    day = SHOP.totals_by_day()[NARROW]
    assert (kind, amounts) == ("missing_column", {"units": -day.units, "revenue": -day.revenue})
    rows = flawed.json("query", f"from {app}_tb_audit where event_date = '{NARROW}'")
    assert all("post_product_list" in row["explanation"] for row in rows)
    assert not any(row["feed_value"] for row in rows)


@both
def test_a_purchase_that_the_table_counts_twice(flawed, app):
    assert causes(flawed, app, REPEATED) == {"duplicate_purchases": sale_of(ORDERS[REPEATED])}


@both
def test_duplicate_purchases_that_adobe_counts(with_adobe, app):
    flagged = [h for h in SHOP.hits if h.day == SOUND and h.action.is_duplicate_purchase]
    restate, expected = plus(app, [(hit, sale_of(hit)) for hit in flagged if hit.is_counted])
    assert with_adobe(app, SOUND, restate=restate) == {"duplicate_purchases": expected}


@both
def test_uploads_that_adobe_leaves_out(with_adobe, app):
    def is_sent(hit):
        return not hit.action.is_upload

    expected = {metric: -amount for metric, amount in lost(app, SOUND, is_sent).items()}
    assert with_adobe(app, SOUND, counts=is_sent) == {"data_source_hits": expected}


@both
def test_late_hits(with_adobe, app):
    late = {h for p in SHOP.periods for h in SHOP.hits_in(p) if h.wall_clock.hour != p.hour}
    expected = {m: -n for m, n in lost(app, SOUND, lambda hit: hit not in late).items()}
    assert expected
    assert with_adobe(app, SOUND, counts=lambda hit: hit not in late) == {"late_hits": expected}


@both
def test_a_time_zone_shift(built, with_adobe, app):
    found = with_adobe(app, SOUND, clock=lambda hit: hit.wall_clock + timedelta(hours=5))
    assert found.keys() == {"time_zone_shift"}
    assert "5 hours later" in built.do("audit", app, "--date", SOUND)


@both
def test_a_currency_factor(built, with_adobe, app):
    def in_euros(_, metric, value):
        return round(value * Decimal("0.92"), 2) if metric == "revenue" else value

    [(kind, amounts)] = with_adobe(app, SOUND, restate=in_euros).items()
    assert (kind, amounts.keys()) == ("currency_factor", {"revenue"})
    expected = SHOP.totals_by_day()[SOUND].revenue * Decimal("0.08")
    assert amounts["revenue"] == pytest.approx(expected, abs=Decimal("0.12"))
    assert "is 0.92 times" in built.do("audit", app, "--date", SOUND)


@both
def test_the_rest_is_unexplained(with_adobe, app):
    restate, expected = plus(app, [(ORDERS[SOUND], {"revenue": Decimal("77.77"), "visits": 40})])
    assert with_adobe(app, SOUND, restate=restate) == {"unexplained": expected}


@both
def test_a_missing_hour_does_not_excuse_another_difference(with_adobe, app):
    hit = next(h for h in SHOP.hits if h.day == MISSING and h.wall_clock.hour == 20)
    restate, expected = plus(app, [(hit, {"revenue": Decimal("77.77")})])
    found = with_adobe(app, MISSING, restate=restate)
    assert found.keys() == {"missing_hour", "unexplained"}
    assert found["unexplained"] == expected


def test_a_filter_and_an_inner_join_and_the_segment_that_matches_them(warm_site, serve_adobe):
    def is_kept(hit):
        visitor = hit.visit.visitor
        return visitor.customer_id in SHOP.segments and visitor.town.country_code == "usa"

    site, adobe = warm_site, serve_adobe(SHOP, segments={"s1": is_kept})
    SHOP.write(site.feed, [period for period in SHOP.periods if period.day == SOUND])
    SHOP.write_crm(site.folder / "crm.csv")
    join = {"type": "inner", "dataset": "crm.csv", "alias": "crm", "left": "post_evar1"}
    site.app["event"] = {"filters": "geo_country = 'usa'", "joins": [join | {"right": "id"}]}
    site.settings["connections"]["adobe"] = adobe.connection
    events_only(site)
    add_auditor(site, "hourly", granularity="hourly")
    add_auditor(site, "segmented", granularity="hourly", segment="s1")
    assert site.once()
    assert causes(site, "hourly", SOUND) == {"user_filter": lost("hourly", SOUND, is_kept)}
    assert "geo_country = 'usa', the inner join crm" in site.do("audit", "hourly")
    assert causes(site, "segmented", SOUND) == {}
