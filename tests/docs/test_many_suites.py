"""The manual's three suites, from its own text, and reports across them against their books."""

import asyncio
import contextlib
import copy
import json
import re
import shutil
from collections import Counter
from datetime import date
from decimal import Decimal
from fractions import Fraction

import duckdb
import pytest
from deltalake import DeltaTable
from ruamel.yaml import YAML

from tests.crashes.stand_in import StandIn
from tests.support.in_process import in_process
from tests.support.manual import ROOT, pieces, shell_lines
from tests.support.site import Site
from watcherd.demo.shop import Shop
from watcherd.operations.check.currencies import check_currencies
from watcherd.web.api.reports import PanelAcross, report_across_apps

PAGE = [ROOT / "docs/many-suites.md"]
FIRST, SECOND = date(2026, 3, 2), date(2026, 3, 3)
RATES = {FIRST: Fraction("1.0843"), SECOND: Fraction("1.0871")}
ZONES = {"shop_de": "Europe/Paris", "shop_fr": "Europe/Paris", "shop_us": "America/New_York"}
SHOPS = {
    suite: Shop(FIRST, 2, zone, "daily", 400, late_share=0, seed=seed, suite=suite)
    for seed, (suite, zone) in enumerate(ZONES.items(), 1)
}
HITS = [(suite, hit) for suite, shop in SHOPS.items() for hit in shop.hits if hit.is_counted]


class Estate(Site):
    """A site whose config is the one that `init` wrote, until a test changes `settings`."""

    settings_are_edited = False

    def save(self):
        if self.settings_are_edited:
            super().save()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    site = Estate(tmp_path_factory.mktemp("suites"))
    for suite, shop in SHOPS.items():
        shop.write(site.feed / suite)
    files, config = iter(("mapping.csv", "rates.csv")), None
    with in_process(StandIn()), contextlib.chdir(site.folder):
        for block in pieces("sh", "csv", "yaml", "text", pages=PAGE):
            if block.kind == "text":
                site.shown = block.text
                break
            if block.kind == "csv":
                (site.folder / next(files)).write_text(block.text)
            elif block.kind == "yaml":
                site.config_file.write_text(site.config_file.read_text() + block.text)
            for (program, *words), _ in shell_lines(block.text) if block.kind == "sh" else ():
                if program == "export":
                    config = site.folder / words[0].removeprefix("WATCHERD_CONFIG=")
                    continue
                assert config == site.config_file or words[0] == "init"
                if program == "watcherd":
                    assert words == ["--once"] and site.once(), site.do("runs")
                else:
                    site.printed = site.do(*(re.sub("^s3://.*", "feeds", one) for one in words))
    site.written = site.config_file.read_text()
    return site


@pytest.fixture
def site(built):
    built.settings, built.settings_are_edited = YAML(typ="safe").load(built.written), True
    built.shared = built.settings["templates"]["shared"]
    with in_process(StandIn()):
        yield built


def in_dollars(suite, hit, amount):
    return Fraction(amount) * (1 if suite == "shop_us" else RATES[hit.day])


def dollars(amount=lambda hit: hit.revenue, hits=HITS):
    return sum(in_dollars(suite, hit, amount(hit)) for suite, hit in hits)


def by_colour(amount):
    sums = Counter()
    for suite, hit in HITS:
        for line in hit.action.lines if hit.is_order else ():
            sums[line.colour] += in_dollars(suite, hit, amount(line))
    return sums


def report(site, metrics, *options):
    rows = site.json("report", "--all", "--metrics", metrics, *options)
    return [tuple(row.values()) for row in rows]


def refusal(site, *options):
    reply = site.ctl("report", *options)
    assert reply.code and not reply.out.strip("[\n"), reply
    return " ".join(reply.err.split())


def test_the_page_prints_what_it_shows_and_what_the_books_say(built):
    assert built.printed.split() == built.shown.split()
    assert built.written.count("Colour") == 1
    _, *rows, total, footer = map(str.split, built.printed.splitlines())
    books = by_colour(lambda line: line.total) | {"Total": dollars()}
    printed = {" ".join(row[:-2]): Fraction(row[-2].replace(",", "")) for row in (*rows, total)}
    assert printed.pop("(none)", 0) == 0
    assert printed == {name: round(amount, 2) for name, amount in books.items()}
    assert footer[-1] == "USD."


def test_converted_figures_are_exact(site):
    site.shared["metric_types"] = {"Shipping": "currency", "event5": "Currency"}
    site.shared["metrics"] = {"net": "revenue - event5", "aov": "revenue / orders"}
    site.shared["segments"] = {"big": {"hits": {"left": "revenue", "operator": ">", "right": 100}}}
    usd = ("--currency", "usd")

    def event(number):
        return lambda hit: hit.custom_events.get(number, 0)

    orders, sign_ups = (sum(of(hit) for _, hit in HITS) for of in (lambda h: h.is_order, event(1)))
    assert dollars(event(3)) and dollars(event(5)) and sign_ups
    assert report(site, "revenue,Shipping,net,aov,event1", *usd) == [
        (
            *(dollars(), dollars(event(3)), dollars() - dollars(event(5))),
            *(round(dollars() / orders, 8), sign_ups),
        )
    ]
    discounts = dict(report(site, "event5", "--by", "Colour", *usd))
    assert +Counter(discounts) == +by_colour(lambda line: line.custom_events.get(5, 0))

    # The limit is in each suite's own currency, and some order is over it only in dollars.
    big = [(suite, hit) for suite, hit in HITS if hit.revenue > 100]
    assert len(big) < sum(in_dollars(suite, hit, hit.revenue) > 100 for suite, hit in HITS)
    reply = site.ctl("report", "--all", "--metrics", "revenue", "--segment", "big", *usd, "--json")
    assert json.loads(reply.out, parse_float=Fraction) == [{"revenue": dollars(hits=big)}]
    assert "compare revenue in the suite's own currency" in reply.err

    reply = site.ctl("report", "--all", "--metrics", "revenue", "--currency", "EUR", "--json")
    euros = sum(in_dollars(suite, hit, hit.revenue) / RATES[hit.day] for suite, hit in HITS)
    assert abs(json.loads(reply.out, parse_float=Fraction)[0]["revenue"] - euros) < 1e-7
    assert "USD to EUR is 1 over the rate from EUR to USD" in reply.err


def test_attribution_stays_in_each_suite_and_has_the_conversions_rate(site):
    first_pages, books = {}, Counter()
    for suite, hit in sorted(HITS, key=lambda one: (one[1].time, one[1].position)):
        visitor = (suite, hit.visit.visitor)
        if hit.is_page_view:
            first_pages.setdefault(visitor, hit.page_name)
        page = None if hit.action.is_upload else first_pages.get(visitor)
        books[suite, page] += in_dollars(suite, hit, hit.revenue)
    options = ("--by", "app", "--by", "page", "--currency", "USD", "--attribution")
    rows = report(site, "revenue", *options, "first_touch")
    assert +Counter({(app, page): revenue for app, page, revenue in rows}) == +books
    shared = sum(revenue for *_, revenue in report(site, "revenue", *options, "linear"))
    assert abs(Fraction(shared) - dollars()) < 1e-3


def test_printed_sql_gives_the_same(site):
    options = ("--all", "--metrics", "revenue,visitors", "--by", "day", "--currency", "USD")
    database = duckdb.connect()
    for suite in SHOPS:
        table = DeltaTable(site.folder / f"lake/{suite}_tb_event")
        database.register(f"{suite}_tb_event", table.to_pyarrow_dataset())
    assert database.sql(site.do("report", *options, "--sql", "duckdb")).fetchall() == [
        (
            day,
            dollars(hits=[one for one in HITS if one[1].day == day]),
            sum(shop.totals(day, day).visitors for shop in SHOPS.values()),
        )
        for day in RATES
    ]
    later = (*options, "--from", FIRST, "--to", "2026-03-05")
    assert "a person can count in several" in site.ctl("report", *later).err
    assert "EUR to USD on 2026-03-04, nor on 1 later" in refusal(site, *later, "--sql", "trino")


def test_what_cannot_be_right_is_refused(site):
    revenue, usd = ("--all", "--metrics", "revenue"), ("--currency", "USD")
    assert "across currencies: shop_de in EUR, shop_fr in EUR, shop_us" in refusal(site, *revenue)
    euros = SHOPS["shop_de"].totals().revenue + SHOPS["shop_fr"].totals().revenue
    lines = site.do("report", *revenue, "--by", "currency").splitlines()
    assert ["EUR", f"{euros:,}"] in map(str.split, lines) and not re.search(r"\d", lines[-2])
    assert site.json("report", "shop_de,shop_fr", "--metrics", "revenue") == [{"revenue": euros}]
    assert "whether Shipping is an amount" in refusal(site, "--all", "--metrics", "Shipping")

    site.shared["metrics"] = {"margin": "revenue - 5 * orders"}
    assert "margin cannot be converted" in refusal(site, "--all", "--metrics", "margin", *usd)
    site.settings["apps"]["shop_fr"]["metrics"] = {"margin": "orders"}
    assert "not calculated alike" in refusal(site, "shop_de,shop_fr", "--metrics", "margin")
    site.settings["apps"]["shop_fr"]["metrics"] = {"margin": "revenue - 5 * units"}
    assert "not calculated alike" in refusal(site, "shop_de,shop_fr", "--metrics", "margin")
    site.shared["metrics"] = {"margin": "revenue - Shipping"}
    site.settings["apps"]["shop_fr"]["metrics"] = {"margin": "revenue - event5"}
    unlike = site.ctl("report", "shop_de,shop_fr", "--metrics", "margin").err
    assert "margin may not mean the same in each app: 'Shipping' in shop_de" in unlike
    assert "shop_de: There is no dimension 'Size'" in refusal(site, *revenue, "--by", "Size")

    (site.folder / "short.csv").write_text("date,from,to,rate\n2026-03-02,EUR,USD,2\n")
    site.settings["rates"] = "short.csv"
    assert "no rate from EUR to USD on 2026-03-03." in refusal(site, *revenue, *usd)
    site.settings["carry_rates"] = 1
    reply = site.ctl("report", *revenue, *usd)
    assert f"{2 * euros + SHOPS['shop_us'].totals().revenue:,}" in reply.out
    assert "an earlier day's rate on 2026-03-03" in reply.err

    del site.settings["watchers"]["shop_fr"]["currency"]
    assert "currency of shop_fr is not known" in refusal(site, *revenue, *usd)
    assert "shop_fr is not known" in refusal(site, "shop_de,shop_fr", "--metrics", "revenue")
    verdict = asyncio.run(check_currencies(site.workspace.config))
    assert verdict.status == "warning" and "shop_fr" in verdict.details[0]
    del site.settings["rates"]
    assert "needs a table of daily rates" in refusal(site, *revenue, *usd)


def test_apps_in_two_stores_with_one_prefix(site):
    shutil.copytree(site.folder / "lake", site.folder / "far")
    for table in ("event", "product"):
        (site.folder / f"far/shop_de_tb_{table}").rename(site.folder / f"far/unused_{table}")
        (site.folder / f"far/shop_us_tb_{table}").rename(site.folder / f"far/shop_de_tb_{table}")
    site.settings["stores"]["far"] = {"location": "far"}
    site.settings["apps"]["far"] = {"watcher": "shop_us", "store": "far", "prefix": "shop_de"}
    options = ("shop_de,far", "--metrics", "revenue", "--by", "Colour", "--currency", "USD")
    total = sum(row["revenue"] for row in site.json("report", *options))
    assert total == dollars(hits=[one for one in HITS if one[0] != "shop_fr"])
    assert "own `prefix`" in refusal(site, *options, "--sql", "duckdb")


def test_the_api_gives_rows_total_and_trend(site):
    given = PanelAcross(all=True, metric=("revenue",), by=("app",), currency="USD", interval="day")
    panel = asyncio.run(report_across_apps(site.workspace, given))
    assert (panel.apps, panel.currency, panel.total) == (tuple(SHOPS), "USD", (dollars(),))
    assert {series.items[0]: series.figures[0] for series in panel.trend.top} == {
        suite: tuple(
            dollars(hits=[(s, hit) for s, hit in HITS if (s, hit.day) == (suite, day)])
            for day in RATES
        )
        for suite in SHOPS
    }


def test_a_second_app_doubles_nothing_and_a_corrected_currency_reaches_every_date(site):
    site.settings["apps"]["shop_us2"] = copy.copy(site.settings["apps"]["shop_us"]) | {
        "prefix": "a"
    }
    site.settings["watchers"]["shop_fr"]["currency"] = "CHF"
    assert site.once()
    orders = {suite: shop.totals().orders for suite, shop in SHOPS.items()}
    reply = site.ctl("report", "--all", "--metrics", "orders", "--json")
    assert json.loads(reply.out) == [{"orders": sum(orders.values())}]
    assert "shop_us2 is left out, since shop_us has the same report suite" in reply.err
    assert site.value("select sum(orders) from vw_event") == sum(orders.values())
    both = ("shop_us2", "shop_us", "--metrics", "orders")
    assert "would count hits twice" in refusal(site, *both)
    _, *rows, _ = map(str.split, site.do("report", *both, "--by", "app").splitlines())
    assert rows == [[name, str(orders["shop_us"])] for name in ("shop_us", "shop_us2", "Total")]

    def labels(table):
        sql = f"select distinct currency, transaction_currency from {table} order by 1"
        return [tuple(row.values()) for row in site.json("query", sql)]

    assert site.json("report", "shop_fr", "--metrics", "revenue", "--by", "currency") == [
        {"currency": "CHF", "revenue": Decimal(SHOPS["shop_fr"].totals().revenue)}
    ]
    site.do("run", "shop_fr", "--from", SECOND, "--to", SECOND, "--yes")
    assert labels("shop_fr_tb_event") == [("CHF", "USD"), ("EUR", "USD")]
    assert labels("shop_fr_vw_event") == [("CHF", "USD")]
    assert site.value("select min(currency) from vw_visit where app = 'shop_fr'") == "CHF"
