"""Answers the stand-in's calls about the report suite: its settings, variables and channels."""

from aiohttp import web

from watcherd.demo.adobe_service import service_error
from watcherd.demo.breakdowns import CHANNELS
from watcherd.demo.shop import Shop

_NAMES = {
    "variables/evar1": "Customer ID",
    "variables/evar2": "Campaign Code",
    "variables/evar2.1": "Campaign Channel",
    "variables/evar3": "Search Term",
    "variables/evar4": "Custom Conversion 4",
    "variables/evar7": "Colour",
    "variables/prop1": "Path",
    "variables/prop2": "Search Term",
    "variables/listvariable1": "Interests",
    "variables/listvariable2": "List Var 2",
    "variables/page": "Page",
    "variables/campaign.owner": "Owner",
    "variables/product.brand": "Brand",
    "metrics/event1": "Sign-ups",
    "metrics/event3": "Shipping",
    "metrics/event5": "Discount",
    "metrics/event450": "Reviews",
    "metrics/revenue": "Revenue",
}
_AMOUNTS = ("metrics/event3", "metrics/event5", "metrics/revenue")


class Suites:
    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self.names = dict(_NAMES)
        self.merchandising = {"variables/evar7"}
        self.channels: dict[int, str] | None = dict(CHANNELS)  # None refuses the call
        own = {"name": "Made-up shop", "currency": "USD", "timezoneZoneinfo": shop.timezone}
        self.settings = {shop.suite: own}  # of each of the company's suites
        self.largest_page = 1000

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/{kind:dimensions|metrics}", self._variables),
            web.get("/reportsuites/collections/suites/{rsid}", self._suite),
            web.get("/reportsuites/collections/suites", self._suites),
            web.post("/marketingchannels", self._channels),
        ]

    async def _suite(self, request: web.Request) -> web.Response:
        if (rsid := request.match_info["rsid"]) not in self.settings:
            return service_error(404, "resource_not_found")
        return web.json_response(self._expanded(rsid, request))

    async def _suites(self, request: web.Request) -> web.Response:
        limit = min(int(request.query.get("limit", 10)), self.largest_page)
        number, every = int(request.query.get("page", 0)), list(self.settings)
        content = [self._expanded(rsid, request) for rsid in every[number * limit :][:limit]]
        pages = -(-len(every) // limit)
        return web.json_response({"content": content, "totalPages": pages, "number": number})

    def _expanded(self, rsid: str, request: web.Request) -> dict[str, str]:
        wanted = request.query.get("expansion", "").split(",")
        return {"rsid": rsid} | {
            k: value for k, value in self.settings[rsid].items() if k in wanted
        }

    async def _channels(self, request: web.Request) -> web.Response:
        if self.channels is None or (await request.json())["rsidList"] != [self._shop.suite]:
            return service_error(403, "insufficient_access")
        channels = [{"channelId": key, "name": name} for key, name in self.channels.items()]
        return web.json_response([{"rsid": self._shop.suite, "marketingChannels": channels}])

    async def _variables(self, request: web.Request) -> web.Response:
        if request.query.get("rsid") != self._shop.suite:
            return service_error(401, "insufficient_access")
        is_metric = request.match_info["kind"] == "metrics"
        is_expanded = "merchandisingSyntax" in request.query.get("expansion", "").split(",")
        syntax = {"merchandisingSyntax": "product"} if is_expanded else {}
        return web.json_response(
            [
                {"id": key, "name": name, "title": name, "type": "int" if is_metric else "string"}
                | ({"type": "currency"} if key in _AMOUNTS else {})
                | (syntax if key in self.merchandising else {})
                for key, name in self.names.items()
                if key.startswith("metrics/") == is_metric
            ]
        )
