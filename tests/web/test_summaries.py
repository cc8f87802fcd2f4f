"""No summary gives better news than the ledger and the tables hold."""

import asyncio
import re
from datetime import timedelta

import pytest

from tests.crashes.stand_in import use_stand_in
from watcherd.clock import utc_now
from watcherd.feeds.period import Period

DAY = utc_now().date() - timedelta(days=1)
HOURS = [Period(DAY, hour) for hour in range(24)]
DAY_PAGE = f"/watchers/shop/days/{DAY}"


@pytest.fixture(autouse=True)
def quick(site):
    site.watcher |= {"timezone": "UTC", "timeout": "0"}
    site.app |= dict.fromkeys(("product", "session", "visitor"), False)
    use_stand_in(site)


async def words_of(client, path):
    reply = await client.get(path)
    assert reply.status == 200
    return " ".join(re.sub(r"<[^>]+>", " ", await reply.text()).split())


async def once(site):
    return await asyncio.to_thread(site.once)


async def test_a_day_with_skipped_hours_is_never_called_whole(site, connect, mailbox):
    site.deliver(*HOURS[3:])
    assert await once(site)
    site.do("skip", "shop", DAY, "--reason", "a private matter")
    assert await once(site)
    client = await connect()

    overview = await words_of(client, "/")
    assert "Delivered whole 0 of 1 watcher 1 short 3 hours given up" in overview
    day = await words_of(client, DAY_PAGE)
    assert "Given up: 00:00, 01:00, 02:00." in day
    for text in (overview, day, await words_of(client, "/watchers/shop"), site.do("days", "shop")):
        assert "3 given up" in text
        assert not re.search(r"\b(complete|all in)\b", text)
    assert f"{DAY} has 3 hours given up: 00:00, 01:00, 02:00." in site.do("status")
    assert "private" not in await (await client.get("/status")).text()
    assert (
        len(mailbox.saying(f"{DAY} is built, without 00:00, 01:00, 02:00 (3 hours given up)")) == 1
    )

    assert (await client.post(f"/api{DAY_PAGE}/unskip", json={"hour": 1})).status == 200
    assert "Given up: 00:00, 02:00. It lacks 01:00." in await words_of(client, DAY_PAGE)
    assert (await client.post(f"/api{DAY_PAGE}/unskip", json={"hour": 1})).status == 409


def test_the_last_arrival_does_not_make_a_day_with_a_skip_whole(site, mailbox):
    site.deliver(*HOURS[2:])
    assert site.once()
    site.do("skip", "shop", HOURS[0].key, "--reason", "lost")
    site.deliver(HOURS[1])
    assert site.once()
    assert mailbox.saying("whole at last") == []
    assert len(mailbox.saying(f"{DAY} is no longer waiting, with 1 hour given up")) == 1


async def test_a_paused_watcher_counts_with_its_real_result(site, connect):
    site.deliver(*HOURS[1:])
    assert await once(site)
    site.do("pause", "shop")
    overview = await words_of(await connect(), "/")
    assert "Delivered whole 0 of 1 watcher 1 timed out 1 paused" in overview
    assert "Tables built 0 of 1 app 1 not begun" in overview


@pytest.mark.parametrize("resend", ["smaller", "empty", "damaged", "skipped"])
async def test_the_days_figures_end_at_what_the_tables_hold(site, connect, resend):
    site.watcher["frequency"] = "daily"
    site.deliver(Period(DAY), count=10)
    assert await once(site)
    count = {"empty": 0, "damaged": 12}.get(resend, 2)
    [written] = site.deliver(Period(DAY), count=count)
    if resend == "damaged":
        written.data_files[0].write_bytes(written.data_files[0].read_bytes()[::-1])
    await once(site)
    if resend == "skipped":
        site.do("skip", "shop", DAY, "--reason", "too small")
    client = await connect()
    account = (await (await client.get(f"/api{DAY_PAGE}")).json())["accounts"]["web"]
    keys = ("delivered", "not_loaded", "kept", "raw", "not_built", "events")
    assert [account[key] for key in keys] == [count, count, 10, 10, 0, 10]
    assert re.search(r"earlier delivery 10 .* Events 10 ", await words_of(client, DAY_PAGE))


async def test_a_run_of_a_date_with_no_delivery_says_that_there_was_nothing(site, connect):
    site.watcher["frequency"] = "daily"
    site.app["connector"] = {}
    site.deliver(Period(DAY))
    assert await once(site)
    empty = DAY - timedelta(days=5)
    said = site.program("watcherctl", "run", "web", "--period", empty).stdout
    assert f"There is no delivery to load for {empty}." in said
    assert f"Run 2 found nothing to load or build for {empty}." in said
    assert "found nothing" in await words_of(await connect(), "/runs/2")
    [flow] = site.json("dataflows", "--preview", 0)
    assert (flow["batches_ingested"], flow["records_ingested"]) == (1, 3)

    # The ledger knows of no delivery here either, but the store has the rows.
    for file in site.feed.iterdir():
        file.unlink()
    site.do("reset", "shop", "--yes")
    site.program("watcherctl", "run", "web", "--period", DAY)
    assert [run["found_nothing"] for run in site.json("runs")] == [False, True, False]
