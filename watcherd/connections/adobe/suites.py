"""Fetches a report suite's settings, and the names of its variables."""

import re
from urllib.parse import quote

from watcherd.connections.adobe.client import Adobe
from watcherd.connections.adobe.replies import Suite, Variable

# In full: `variables/evar7.2` is a classification of eVar7.
_NUMBERED = re.compile(r"variables/((?:evar|prop)[1-9]\d*)|metrics/(event[1-9]\d*)")


async def fetch_suite(adobe: Adobe, report_suite: str) -> Suite:
    path = f"/reportsuites/collections/suites/{quote(report_suite, safe='')}"
    params = {"expansion": "name,currency,timezoneZoneinfo"}
    return await adobe.ask("GET", path, Suite, params=params)


async def fetch_names(adobe: Adobe, report_suite: str) -> dict[str, str]:
    """Returns the names that the suite gives its variables, keyed as `evar7` or `event12`."""
    names = {}
    for path in ("/dimensions", "/metrics"):
        for one in await adobe.ask("GET", path, list[Variable], params={"rsid": report_suite}):
            if match := _NUMBERED.fullmatch(one.id):
                names[match[1] or match[2]] = one.name or one.title or ""
    return names
