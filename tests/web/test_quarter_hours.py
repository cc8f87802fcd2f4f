"""A 15-minute feed in the calendar, the heat map and `skip`."""

import re
from datetime import date

from watcherd.demo.shop import Shop
from watcherd.feeds.period import Period
from watcherd.watching import polling

DAY = date(2026, 3, 2)


async def test_missing_quarters_are_shown_and_skipped_one_by_one_or_by_the_hour(site, connect):
    site.settings["apps"], site.watcher["frequency"] = {}, "15m"
    gaps = [Period(DAY, 9, 0), *(Period(DAY, 14, minute) for minute in (15, 30, 45))]
    site.deliver(*(one for one in Shop(DAY, frequency="15m").periods if one not in gaps), count=0)
    workspace = site.workspace
    assert not await polling.poll(workspace.state, workspace.config, "shop")
    day = site.day(DAY)
    assert (day["received"], day["expected"], day["missing"]) == (92, 96, [9, 14])
    rows = site.do("days", "shop", "--from", DAY, "--to", DAY).splitlines()[1:5]
    odd = [[hour for hour in range(24) if row[16 + 2 * hour] != row[16]] for row in rows]
    assert odd == [[9], [14], [14], [14]]

    client = await connect()
    page = await (await client.get(f"/watchers/shop/days/{DAY}")).text()
    assert re.findall(r'title="(\d\d:\d\d) missing"', page) == ["09:00", "14:15", "14:30", "14:45"]
    assert len(re.findall(r'title="\d\d:\d\d empty"', page)) == 92

    body = {"hour": 14, "minute": 30, "reason": "lost"}
    assert (await client.post(f"/api/watchers/shop/days/{DAY}/skip", json=body)).ok
    site.do("skip", "shop", f"{DAY} 9:00", "--reason", "lost")
    assert sorted(site.day(DAY)["skipped"]) == [f"{DAY}T09-00", f"{DAY}T14-30"]
    assert site.ctl("skip", "shop", f"{DAY}T14:20", "--reason", "lost").code == 2
    site.do("skip", "shop", f"{DAY}T14", "--reason", "lost")
    assert sorted(site.day(DAY)["skipped"]) == [one.key for one in gaps]
    assert site.day(DAY)["status"] == "complete"
