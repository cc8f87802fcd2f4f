"""The names that a watcher's form shows, once the watcher has a past."""

from datetime import date

from watcherd.feeds.period import Period
from watcherd.watching import polling


async def test_files_of_a_former_frequency_are_not_called_refused(site, connect):
    async def refused(client, frequency):
        body = {"name": "shop", "definition": site.watcher | {"frequency": frequency}}
        reply = await (await client.post("/api/names/preview", json=body)).json()
        return {one["path"][-10:] for one in reply["names"]["refused"] if one["path"][-3:] == "txt"}

    site.settings["apps"] = {}
    site.deliver(Period(date(2026, 3, 2), 9))
    workspace = site.workspace
    assert not await polling.poll(workspace.state, workspace.config, "shop")
    site.deliver(Period(date(2026, 3, 2), 10))  # which no poll saw
    assert await refused(await connect(), "daily") == {"090000.txt", "100000.txt"}
    site.watcher["frequency"] = "daily"
    assert await refused(await connect(), "daily") == {"100000.txt"}
