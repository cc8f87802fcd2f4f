"""Fetches the company's report suites, and a suite's settings, variables and channels."""

import re
from itertools import count
from urllib.parse import quote

from watcherd.connections.adobe.client import Adobe
from watcherd.connections.adobe.replies import (
    ListedSuite,
    Suite,
    SuiteChannels,
    SuitePage,
    Variable,
)

# In full: `variables/evar7.2` is a classification of eVar7.
_NUMBERED = re.compile(r"variables/((?:evar|prop|listvariable)[1-9]\d*)|metrics/(event[1-9]\d*)")
SUITES_PER_PAGE = 1000  # Adobe's default is 10


async def fetch_suite(adobe: Adobe, report_suite: str) -> Suite:
    path = f"/reportsuites/collections/suites/{quote(report_suite, safe='')}"
    params = {"expansion": "name,currency,timezoneZoneinfo"}
    return await adobe.ask("GET", path, Suite, params=params)


async def fetch_suites(adobe: Adobe) -> list[ListedSuite]:
    """Lists the suites that the credential may see, but not virtual ones, which have no feed."""
    suites = []
    params = {"expansion": "name,parentRsid,timezoneZoneinfo,currency", "limit": SUITES_PER_PAGE}
    for number in count():
        path = "/reportsuites/collections/suites"
        page = await adobe.ask("GET", path, SuitePage, params=params | {"page": number})
        suites += [suite for suite in page.content if not suite.parent_rsid]
        if number + 1 >= page.total_pages or not page.content:
            break
    return sorted(suites, key=lambda suite: suite.rsid)


async def fetch_variables(adobe: Adobe, report_suite: str) -> dict[str, Variable]:
    """Returns the suite's numbered variables, keyed as `evar7`, `prop2`, `mvvar1` or `event12`."""
    variables = {}
    for path, more in (("/dimensions", {"expansion": "merchandisingSyntax"}), ("/metrics", {})):
        params = {"rsid": report_suite} | more
        for one in await adobe.ask("GET", path, list[Variable], params=params):
            if match := _NUMBERED.fullmatch(one.id):
                variables[(match[1] or match[2]).replace("listvariable", "mvvar")] = one
    return variables


async def fetch_channels(adobe: Adobe, report_suite: str) -> dict[int, str]:
    """Returns the names of the suite's marketing channels by id, disabled ones included."""
    body = {"rsidList": [report_suite]}
    found = await adobe.ask("POST", "/marketingchannels", list[SuiteChannels], json=body)
    channels = (one for suite in found for one in suite.marketing_channels)
    return {one.channel_id: one.name for one in channels if one.name}
