"""Answers the stand-in's Data Feed calls: the shop's feed, its jobs, and resends."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from aiohttp import web

from watcherd.demo.adobe_service import service_error
from watcherd.demo.shop import Shop
from watcherd.demo.traffic import SLOT, slots_of_day
from watcherd.feeds.period import Period

FEED_ID, _PRESET = 4711, 15
DELIVERY_ERROR = {"requestState": "error", "errorCode": 300, "errorMsg": "Delivery Error"}

Record = dict[str, Any]


class Feeds:
    """Gives the shop one feed, with a completed job for each of its periods."""

    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self.feed: Record = {
            "feedName": "Made-up shop to the lake",
            "rsid": shop.suite,
            "columnPreset": _PRESET,
            "metadata": {
                "feedId": FEED_ID,
                "feedState": "active",
                "timeZone": shop.timezone,
                "modificationDate": "2020-01-01T00:00:00Z",
            },
            "schedule": {"interval": shop.frequency, "delay": 0},
            "packaging": {"manifest": "manifest-file", "noDataManifest": True},
            "lateHits": {"enabled": True, "lookback": 24},
        }
        self.feeds = [self.feed]
        self.columns = list(shop.columns)
        self.jobs = _jobs(shop)
        self.folder: Path | None = None  # where a resend goes. With none, it changes nothing
        self.can_resend = True  # if not, only a reprocess is taken
        self.largest_page = 5000

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/data_feed/datafeeds", self._list),
            web.post("/data_feed/datafeeds/search", self._list),
            web.get(f"/data_feed/columnPreset/{_PRESET}", self._preset),
            web.post("/data_feed/datafeed/requests/search", self._search),
            web.put(f"/data_feed/datafeed/{FEED_ID}/{{job}}/{{how:resend|reprocess}}", self._again),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        suites = (await request.json())["rsids"] if request.body_exists else [request.query["rsid"]]
        return web.json_response({"data": [one for one in self.feeds if one["rsid"] in suites]})

    async def _preset(self, _: web.Request) -> web.Response:
        names = [{"name": name} for name in self.columns]
        return web.json_response({"columnPresetId": _PRESET, "name": "Shop", "columnNames": names})

    async def _search(self, request: web.Request) -> web.Response:
        asked = await request.json()
        first, last = asked["minRequestPeriodStartDate"], asked["maxRequestPeriodStartDate"]
        found = [
            job
            for own in self.jobs.values()
            for job in own
            if job["feedId"] in asked["feedIds"] and first <= job["requestPeriodBegin"] <= last
        ]
        limit, offset = min(asked.get("limit", 100), self.largest_page), asked.get("offset", 0)
        return web.json_response({"limit": limit, "offset": offset, "data": found[offset:][:limit]})

    async def _again(self, request: web.Request) -> web.Response:
        by_id = {str(job["requestId"]): (p, job) for p, own in self.jobs.items() for job in own}
        if request.match_info["job"] not in by_id:
            return service_error(404, "resource_not_found")
        if request.match_info["how"] == "resend" and not self.can_resend:
            return service_error(400, "files_no_longer_held")
        period, job = by_id[request.match_info["job"]]
        if self.folder:
            self._shop.write(self.folder, [period])
            for key in DELIVERY_ERROR:
                job.pop(key, None)
            job.update(requestState="completed", completeDate=_text(datetime.now(UTC)))
        return web.json_response(self.feed)


def _jobs(shop: Shop) -> dict[Period, list[Record]]:
    """Makes one job for each period. One that the clocks repeat spans both its times."""
    zone, slots = ZoneInfo(shop.timezone), defaultdict(list)
    for day in shop.dates:
        for slot in slots_of_day(day, zone):
            slots[Period.containing(slot.astimezone(zone), shop.frequency)].append(slot)
    return {
        period: [
            {
                "rsid": shop.suite,
                "feedId": FEED_ID,
                "requestId": number,
                "requestPeriodBegin": _text(own[0]),
                "requestPeriodEnd": _text(own[-1] + SLOT),
                "requestState": "completed",
                "completeDate": _text(own[-1] + SLOT + timedelta(minutes=20)),
                "timezone": shop.timezone,
            }
        ]
        for number, (period, own) in enumerate(slots.items(), start=20_000_001)
    }


def _text(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
