"""Lists the standard XDM fields that a data feed can fill, and defines how paths are written.

A *leaf* is a path to single values, with `[]` after each array: `productListItems[].SKU`. A *field*
is what a mapping can fill: a leaf up to its first array. A *branch* holds fields.
"""

from collections.abc import Iterable
from functools import cache
from typing import Literal

XdmType = Literal["string", "integer", "number", "boolean", "date", "date-time", "map"]

ANALYTICS = "_experience.analytics"
DIMENSIONS = f"{ANALYTICS}.customDimensions"
BROWSER = "environment.browserDetails"
PLACE = "placeContext.POIinteraction.poiDetail"
BEACON = f"{PLACE}.beaconInteractionDetails"
MEDIA = "mediaReporting.sessionDetails"
ADVERT = "mediaReporting.advertisingDetails"
PRODUCTS = "productListItems"
IDENTITY_MAP = "identityMap"

NAMESPACES = {"ECID": "mcid", "AAID": "aaid", "AACUSTOMID": "aacustomid"}
# Not XDM's: they say where a row is from, and where it is kept.
OWN_COLUMNS: dict[str, XdmType] = {
    "report_suite": "string",
    "event_date": "date",
    "period": "string",
}

# By branch and type.
_FIXED: dict[str, dict[XdmType, str]] = {
    "web.webPageDetails": {
        "string": "name URL siteSection server",
        "boolean": "isErrorPage isHomePage",
        "number": "pageViews.value",
    },
    "web.webInteraction": {"string": "type URL name", "number": "linkClicks.value"},
    "web.webReferrer": {"string": "URL type"},
    "commerce": {
        "number": """purchases.value productViews.value productListOpens.value checkouts.value
            productListAdds.value productListRemovals.value productListViews.value""",
        "string": "order.currencyCode order.purchaseID order.payments[].transactionID",
    },
    f"{PRODUCTS}[]": {
        "string": "SKU productCategories[].categoryName",
        "integer": "quantity",
        "number": "priceTotal",
    },
    "marketing": {"string": "trackingCode"},
    "search": {"string": "keywords searchEngine", "integer": "pageDepth", "boolean": "isPaid"},
    BROWSER: {
        "string": "acceptLanguage userAgent javaScriptVersion",
        "integer": "viewportHeight viewportWidth",
        "boolean": "cookiesEnabled javaEnabled javaScriptEnabled",
    },
    "environment": {"string": "domain ipV4 ipV6 operatingSystem operatingSystemVersion"},
    "device": {"string": "model", "integer": "colorDepth screenWidth screenHeight"},
    "placeContext.geo": {"string": "countryCode stateProvince city postalCode", "integer": "dmaID"},
    "placeContext.POIinteraction": {"number": "poiEntries.value poiExits.value"},
    PLACE: {"string": "name category poiID"},
    f"{PLACE}.geoInteractionDetails": {"number": "distanceToCenter deviceGeoAccuracy"},
    BEACON: {"string": "proximityUUID proximity", "number": "beaconMajor beaconMinor"},
    "application": {
        "string": "name",
        "number": "firstLaunches.value upgrades.value launches.value crashes.value",
    },
    "directMarketing": {"number": "clicks.value"},
    MEDIA: {
        "string": "name friendlyName playerName channel contentType segment show season episode"
        " network",
        "integer": "length timePlayed",
    },
    ADVERT: {"string": "name friendlyName", "integer": "length podPosition"},
    "mediaReporting": {"string": "advertisingPodDetails.ID chapterDetails.ID"},
    f"{ANALYTICS}.environment": {
        "integer": "browserID operatingSystemID",
        "string": "browserIDStr operatingSystemIDStr",
    },
    ANALYTICS: {"integer": "session.num session.depth session.timestamp endUser.firstTimestamp"},
    DIMENSIONS: {"string": "stateProvince postalCode"},
}


def evar_path(number: int) -> str:
    return f"{DIMENSIONS}.eVars.eVar{number}"


def event_path(number: int) -> str:
    first = (number - 1) // 100 * 100 + 1
    return f"{ANALYTICS}.event{first}to{first + 99}.event{number}.value"


def delimited_path(variable: str) -> str:
    """Returns the XDM path of a list prop such as `prop5`, or of a hierarchy such as `hier1`."""
    return (
        f"{DIMENSIONS}.{'listProps' if variable.startswith('prop') else 'hierarchies'}.{variable}"
    )


def identity_leaves(namespace: str) -> dict[str, XdmType]:
    item = f"{IDENTITY_MAP}.{namespace}[]"
    return {f"{item}.id": "string", f"{item}.primary": "boolean"}


@cache
def standard_leaves() -> dict[str, XdmType]:
    leaves: dict[str, XdmType] = {"_id": "string"}
    leaves |= {"timestamp": "date-time", "receivedTimestamp": "date-time"}
    for namespace, key in NAMESPACES.items():
        copy = f"endUserIDs._experience.{key}"
        leaves |= identity_leaves(namespace)
        leaves |= {f"{copy}.id": "string", f"{copy}.namespace.code": "string"}
        leaves[f"{copy}.primary"] = "boolean"
    for branch, by_type in _FIXED.items():
        leaves |= {f"{branch}.{n}": kind for kind, names in by_type.items() for n in names.split()}
    props = [f"prop{number}" for number in range(1, 76)]
    texts = [f"{DIMENSIONS}.props.{prop}" for prop in props]
    for variable in (*props, *(f"hier{number}" for number in range(1, 6))):
        texts += [f"{delimited_path(variable)}.{part}" for part in ("values[]", "delimiter")]
    texts += [f"{DIMENSIONS}.lists.list{n}.list[].{k}" for n in (1, 2, 3) for k in ("key", "value")]
    leaves |= dict.fromkeys(texts, "string")
    for holder in ("", f"{PRODUCTS}[]."):
        leaves |= {holder + evar_path(number): "string" for number in range(1, 251)}
        leaves |= {holder + event_path(number): "number" for number in range(1, 1001)}
    return leaves


def field_of(leaf: str) -> str:
    return leaf.partition("[]")[0]


def is_within(path: str, branch: str) -> bool:
    """Says whether the path is the branch itself or lies beneath it."""
    return path.startswith(branch) and path[len(branch) : len(branch) + 1] in ("", ".", "[")


def with_branches(paths: Iterable[str]) -> dict[str, str]:
    """Returns the paths and every branch above them, without `[]`, keyed by their lower case."""
    found: dict[str, str] = {}
    for path in paths:
        path = path.replace("[]", "")
        while path and path.lower() not in found:
            found[path.lower()] = path
            path = path.rpartition(".")[0]
    return found
