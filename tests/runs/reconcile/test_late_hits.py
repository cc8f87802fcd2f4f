"""A resend that lacks its late hits is held. Day 3 (4 March) carries an order of 10 of day 2."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.support.privacy import VISITOR, her_hit, hit
from watcherd.contract.privacy import keyed_hash
from watcherd.demo.packing import write_delivery
from watcherd.feeds.period import Period
from watcherd.operations.overview.console import read_token
from watcherd.operations.watchers.day_details import day_details
from watcherd.web.server import build_app

MARCH_3, MARCH_4 = Period.from_key("2026-03-03"), Period.from_key("2026-03-04")
ORDER = hit(MARCH_3, 50)
_minutes = count(10)


def send(shop, *late, own=3, without=(), period=MARCH_4, run=True):
    hits = [*(hit(period, n) for n in range(own)), *late]
    sent_at = datetime(2026, 4, 1, tzinfo=UTC) + timedelta(minutes=next(_minutes))
    columns = [name for name in hit(period, 0) if name not in without]
    hits = [{name: one[name] for name in columns} for one in hits]
    write_delivery(shop.feed, "shop", period, hits, columns=columns, sent_at=sent_at)
    if run:
        shop.once()


def revenue(shop):
    """Of 3 March, in which the four derived tables must agree."""
    found = set()
    for table in ("tb_event", "tb_product", "tb_session", "tb_visitor"):
        rows = zip(shop.column(table, "event_date"), shop.column(table, "revenue"), strict=True)
        found.add(sum(amount or 0 for day, amount in rows if day == MARCH_3.day))
    (amount,) = found
    return amount


def account_of_day(shop):
    return day_details(shop.workspace, "shop", MARCH_4.day).accounts["web"]


def account(shop):
    one = account_of_day(shop)
    assert one.raw == shop.column("tb_raw", "period").count(MARCH_4.key) == one.events
    assert (one.delivered + one.kept, one.not_built) == (one.not_loaded + one.erased + one.raw, 0)
    return one.delivered, one.erased, one.kept


def keep(shop, *late, **options):
    shop.load(2)
    send(shop, *late)
    send(shop, **options)
    shop.do("accept", "web", MARCH_4.key, "--keep-late-hits")


def test_the_resend_is_held_and_accept_withdraws_the_late_hits(shop, mailbox):
    shop.load(2)
    send(shop, ORDER, hit(MARCH_3, 51, post_event_list=""))
    send(shop, own=4)

    assert (revenue(shop), shop.counts(3)) == (40, {3})
    assert "Set aside" in shop.why_not(3)
    assert mailbox.saying("2026-03-03 would lose 2 hits (1 order, revenue 10.00)")
    assert mailbox.saying("watcherctl accept web 2026-03-04 --keep-late-hits")

    shop.do("accept", "web", MARCH_4.key)
    assert (revenue(shop), shop.counts(3), account(shop)) == (30, {4}, (4, 0, 0))


def test_a_resend_with_some_of_the_late_hits_loads(shop):
    shop.load(2)
    send(shop, ORDER, hit(MARCH_3, 51))
    send(shop, ORDER)
    assert (revenue(shop), shop.why_not(3)) == (40, "")


@pytest.mark.parametrize("without", [(), ("hitid_high", "hitid_low")])
@pytest.mark.parametrize("time", ["00:10:50", "23:10:50"])
def test_a_hit_of_the_hour_before_does_not_defeat_the_hold(shop, mailbox, time, without):
    last = hit(MARCH_3, 51, date_time="2026-03-03 23:59:59")
    shop.load(2)
    send(shop, last, ORDER | {"date_time": f"2026-03-03 {time}"}, without=without)
    send(shop, last, without=without)
    assert revenue(shop) == 50
    assert mailbox.saying("2026-03-03 would lose 1 hit (1 order, revenue 10.00)")

    shop.do("accept", "web", MARCH_4.key, "--keep-late-hits")
    assert (revenue(shop), account(shop)) == (50, (4, 0, 1))


def test_a_resend_that_still_has_its_hits_of_the_hour_before_loads(shop):
    last = hit(MARCH_3, 51, date_time="2026-03-03 23:59:59")
    shop.load(2)
    send(shop, last)
    send(shop, last, own=4)
    assert (revenue(shop), shop.why_not(3), shop.counts(3)) == (40, "", {4})


@pytest.mark.parametrize("apart", [True, False])
def test_a_late_hit_that_its_own_day_now_carries_holds_no_resend(shop, apart):
    shop.load(2)
    send(shop, ORDER)
    send(shop, ORDER, period=MARCH_3, run=apart)
    send(shop, own=4)
    assert (revenue(shop), shop.why_not(3), shop.counts(3)) == (40, "", {4})


def test_only_the_hits_that_nothing_else_carries_are_counted(shop, mailbox):
    send(shop, ORDER, period=MARCH_3)
    send(shop, ORDER, hit(MARCH_3, 51))
    send(shop, own=4)
    assert mailbox.saying("2026-03-03 would lose 1 hit (1 order, revenue 10.00)")


def test_a_delivery_that_is_being_replaced_carries_nothing(shop):
    send(shop, ORDER, period=MARCH_3)
    send(shop, ORDER)
    send(shop, period=MARCH_3, run=False)
    send(shop, own=4)
    assert (revenue(shop), shop.counts(3)) == (40, {3})


def test_a_resend_that_is_itself_held_carries_nothing(shop):
    send(shop, hit(Period.from_key("2026-03-02"), 50), period=MARCH_3)
    send(shop, ORDER)
    send(shop, ORDER, period=MARCH_3, run=False)
    send(shop, own=4)
    assert (revenue(shop), shop.counts(3)) == (40, {3})


def test_kept_hits_outlast_a_rebuild_and_further_resends(shop):
    keep(shop, ORDER, own=4)
    assert (revenue(shop), shop.counts(3), account(shop)) == (40, {4}, (4, 0, 1))

    assert shop.run(2).code == shop.run(3).code == 0
    shop.keep_up()
    send(shop, own=5)
    assert (revenue(shop), shop.counts(3), account(shop)) == (40, {5}, (5, 0, 1))
    assert (shop.why_not(2), shop.why_not(3), shop.incidents()) == ("", "", [])

    send(shop, own=1)
    assert account(shop) == (1, 0, 6)
    shop.do("accept", "web", MARCH_4.key)
    assert (revenue(shop), account(shop)) == (40, (1, 0, 1))


@pytest.mark.parametrize("without", [(), ("hitid_high", "hitid_low"), ("hitid_low", "visit_num")])
def test_a_kept_hit_that_is_sent_again_counts_once(shop, without):
    keep(shop, ORDER, hit(MARCH_3, 51))
    send(shop, ORDER, hit(MARCH_3, 52), without=without)
    assert (shop.column("tb_raw", "hit_date").count(MARCH_3.day), account(shop)) == (6, (5, 0, 1))


def test_an_erasure_takes_only_her_kept_hits(shop):
    keep(shop, ORDER, her_hit(MARCH_3, 51))
    assert revenue(shop) == 50
    shop.do("erase", VISITOR, "--yes")
    assert (revenue(shop), account(shop)) == (40, (3, 0, 1))
    send(shop, own=4)
    assert (revenue(shop), account(shop)) == (40, (4, 0, 1))


def test_a_late_hit_that_was_erased_holds_no_resend(shop):
    shop.load(2)
    send(shop, her_hit(MARCH_3, 51))
    shop.do("erase", VISITOR, "--yes")
    send(shop, own=4)
    assert (shop.why_not(3), account(shop)) == ("", (4, 0, 0))


def test_kept_hits_are_hashed_once(shop):
    keep(shop, ORDER)
    shop.hash_addresses()
    shop.do("deploy", "web", "--yes")
    for own in (4, 5):
        send(shop, own=own)
        addresses = shop.column("tb_raw", "ip")
        assert keyed_hash("a long and random key", ORDER["ip"]) in addresses
        assert ORDER["ip"] not in addresses


def test_an_hour_is_held_for_late_hits_of_its_own_day_or_of_earlier_ones(shop, mailbox):
    shop.watcher["frequency"] = "hourly"
    hours = [Period(MARCH_4.day, hour) for hour in range(24)]
    shop.deliver(*hours)
    send(shop, hit(hours[2], 50), period=hours[9])
    send(shop, hit(hours[9], 50), ORDER, period=hours[10])

    send(shop, period=hours[9])
    assert mailbox.saying("2026-03-04 would lose 1 hit (1 order, revenue 10.00)")
    send(shop, hit(hours[9], 50), period=hours[10])
    assert mailbox.saying("2026-03-03 would lose 1 hit (1 order, revenue 10.00)")

    rows = len(shop.column("tb_event", "revenue"))
    shop.do("accept", "shop", MARCH_4.key, "--keep-late-hits")
    assert (len(shop.column("tb_event", "revenue")), account_of_day(shop).kept) == (rows, 2)


def test_the_api_keeps_them_too(shop):
    shop.load(2)
    send(shop, ORDER)
    send(shop, own=4)

    async def accept():
        headers = {"Authorization": f"Bearer {read_token(shop.workspace)}"}
        server = TestServer(build_app(shop.workspace, lambda: None))
        async with TestClient(server, headers=headers) as client:
            path = "/api/watchers/shop/days/2026-03-04/accept"
            return (await client.post(path, json={"keep_late_hits": True})).status

    assert asyncio.run(accept()) < 300
    assert shop.once()
    assert (revenue(shop), account(shop)) == (40, (4, 0, 1))


@pytest.mark.parametrize("resend", [{"own": 0}, {"without": ("post_product_list",)}])
def test_kept_hits_keep_the_columns_that_the_resend_lacks(shop, mailbox, resend):
    keep(shop, ORDER, **resend)
    assert (revenue(shop), account(shop)[2]) == (40, 1)
    assert mailbox.saying("Kept late hits")
