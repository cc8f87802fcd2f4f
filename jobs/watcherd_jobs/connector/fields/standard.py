"""Lists the standard XDM fields, with the variable that fills each and its conversion."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc
from iso3166 import countries

from watcherd.contract import xdm
from watcherd.contract.connector import ConnectorSpec
from watcherd.contract.xdm import ADVERT, ANALYTICS, BEACON, BROWSER, DIMENSIONS, MEDIA, PLACE
from watcherd_jobs.connector.fields import parsing
from watcherd_jobs.connector.fields.commerce import COMMERCE
from watcherd_jobs.connector.fields.identities import IDENTITIES
from watcherd_jobs.connector.fields.parsing import Parse, matching, part, translated
from watcherd_jobs.connector.fields.shapes import Fields, as_struct, lists_of_one
from watcherd_jobs.connector.fields.variables import Group, Variables
from watcherd_jobs.dictionaries import by_value, decoded, recoded
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS, LINK_TYPES, is_page_view
from watcherd_jobs.hits.event_ids import EVARS, PROPS, SENT_LINK_CODES
from watcherd_jobs.hits.hits import TIME_COLUMNS, as_time
from watcherd_jobs.hits.lists import list_items
from watcherd_jobs.hits.values import TEXT, as_lists, is_among, numbers, without

_PARSERS = {"integer": parsing.integer, "number": parsing.number, "boolean": parsing.boolean}
_COUNTRIES = {code.lower(): one.alpha2 for one in countries for code in (one.alpha2, one.alpha3)}
_REFERRERS = """internal external search_engine hard_drive usenet typed_bookmarked email nojs social
    conversational_ai"""
_REFERRER_TYPES = {str(key): name for key, name in enumerate(_REFERRERS.split(), 1)}
_LINK_TYPES = {key: "other" if name == "custom" else name for key, name in LINK_TYPES.items()}
_LINK_TYPES |= {sent: _LINK_TYPES[key] for sent, key in SENT_LINK_CODES.items()}
_PROXIMITIES = ("unknown", "immediate", "near", "far")
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_PAGE_VIEWS = next(column for column in EVENT_COLUMNS if column.name == "page_views")
_OF_VISITORS = (f"{ANALYTICS}.session.", f"{ANALYTICS}.endUser.")
_PAGE_NAME = "web.webPageDetails.name"
_CURRENCY = "commerce.order.currencyCode"
_NAME_WITHOUT_URL = "post_pagename_no_url"

# By branch: each field, and the variable that it only has to parse.
_COPIES = {
    DIMENSIONS: {"stateProvince": "state", "postalCode": "zip"},
    "commerce.order": {"purchaseID": "purchaseid"},
    "marketing": {"trackingCode": "campaign"},
    "web.webPageDetails": {"URL": "page_url", "siteSection": "channel", "server": "user_server"},
    "web.webInteraction": {"URL": "page_event_var1", "name": "page_event_var2"},
    "web.webReferrer": {"URL": "referrer"},
    "search": {"keywords": "keywords", "isPaid": "paid_search"},
    f"{ANALYTICS}.environment": {"browserID": "browser", "browserIDStr": "browser"}
    | {"operatingSystemID": "os", "operatingSystemIDStr": "os"},
    BROWSER: {"acceptLanguage": "accept_language", "userAgent": "user_agent"}
    | {"javaScriptVersion": "j_jscript"},
    "environment": {"domain": "domain"},
    "placeContext.geo": {
        "stateProvince": "geo_region",
        "city": "geo_city",
        "postalCode": "geo_zip",
    },
    f"{ANALYTICS}.session": {"num": "visit_num", "depth": "visit_page_num"},
    "application": {"name": "mobileappid"},
    "device": {"model": "mobiledevice"},
    PLACE: {"name": "pointofinterest", "category": "mobileplacecategory", "poiID": "mobileplaceid"},
    f"{PLACE}.geoInteractionDetails": {
        "distanceToCenter": "pointofinterestdistance",
        "deviceGeoAccuracy": "mobileplaceaccuracy",
    },
    BEACON: {"proximityUUID": "mobilebeaconuuid", "beaconMajor": "mobilebeaconmajor"}
    | {"beaconMinor": "mobilebeaconminor"},
    MEDIA: {"name": "video", "friendlyName": "videoname", "timePlayed": "videotime"}
    | {name: f"video{name.lower()}" for name in ("length", "playerName", "channel", "contentType")}
    | {name: f"video{name}" for name in ("segment", "show", "season", "episode", "network")},
    ADVERT: {"name": "videoad", "friendlyName": "videoadname", "length": "videoadlength"}
    | {"podPosition": "videoadinpod"},
    "mediaReporting": {
        "advertisingPodDetails.ID": "videoadpod",
        "chapterDetails.ID": "videochapter",
    },
    f"{DIMENSIONS}.eVars": {f"eVar{n}": f"evar{n}" for n in range(1, EVARS + 1)},
    f"{DIMENSIONS}.props": {f"prop{n}": f"prop{n}" for n in range(1, PROPS + 1)},
}
# The feed writes 0 where these have no value.
_UNLESS_ZERO = {
    "search.pageDepth": "search_page_num",
    f"{BROWSER}.viewportHeight": "browser_height",
    f"{BROWSER}.viewportWidth": "browser_width",
    "placeContext.geo.dmaID": "geo_dma",
    f"{ANALYTICS}.session.timestamp": "visit_start_time_gmt",
    f"{ANALYTICS}.endUser.firstTimestamp": "first_hit_time_gmt",
    "application.firstLaunches.value": "mobileinstalls",
    "application.upgrades.value": "mobileupgrades",
    "application.launches.value": "mobilelaunches",
    "application.crashes.value": "mobilecrashes",
    "directMarketing.clicks.value": "mobilemessageclicks",
    "placeContext.POIinteraction.poiEntries.value": "mobileplaceentry",
    "placeContext.POIinteraction.poiExits.value": "mobileplaceexit",
}
# The feed writes U, for unknown, where these have no value.
_UNLESS_UNKNOWN = {
    "web.webPageDetails.isHomePage": "homepage",
    f"{BROWSER}.cookiesEnabled": "cookies",
    f"{BROWSER}.javaEnabled": "java_enabled",
}


def _parsed(path: str, variable: str, *blanks: str, parse: Parse | None = None) -> Group:
    """Declares a field that is parsed from one variable. Values that do not parse are counted."""
    parse = parse or _PARSERS.get(xdm.standard_leaves()[path])

    def fill(variables: Variables) -> Fields:
        given = variables.encoded(variable)
        given = without(given, is_among(given, *blanks)) if blanks else given
        values = _converted(path, given, parse) if parse else given
        return {path: variables.count_lost(path, given, values)}

    return Group((path,), (variable,), fill, is_of_visitors=path.startswith(_OF_VISITORS))


def _derived(path: str, variable: str, derive: Parse) -> Group:
    """Declares a field that is derived from one variable.

    The variable holds other things too, so a null result is not counted as malformed.
    """
    return Group(
        (path,), (variable,), lambda v: {path: _converted(path, v.encoded(variable), derive)}
    )


def _converted(path: str, given: pa.Array, convert: Parse) -> pa.Array:
    """Converts each distinct value once. Null must give null."""
    is_text = xdm.standard_leaves()[path] == "string"
    return recoded(given, convert) if is_text else by_value(given, convert)


def _one_where(flags: pa.Array) -> pa.Array:
    return pc.if_else(flags, 1.0, None)


def _currency(variables: Variables) -> Fields:
    """Gives the suite's currency, which the prices are in. `post_currency` is the shopper's."""
    hits = variables.hits
    return {_CURRENCY: pa.repeat(pa.scalar(hits.origin.currency, TEXT), hits.count)}


def _page_views(variables: Variables) -> Fields:
    views = _PAGE_VIEWS.fill(variables.hits)
    if views is None:
        is_link = is_among(variables["page_event"], *_LINK_TYPES)
        page = pc.coalesce(variables["pagename"], variables["page_url"])
        views = is_page_view(variables.hits, page, is_link)
    return {"web.webPageDetails.pageViews.value": _one_where(views)}


def _page_name(variables: Variables) -> Fields:
    """Fills the page name, which XDM leaves empty for a page that has none.

    Adobe writes the URL into post_pagename for such a page.
    """
    if variables.hits.has(_NAME_WITHOUT_URL):
        return {_PAGE_NAME: variables.encoded(_NAME_WITHOUT_URL)}
    encoded = variables.encoded("pagename")
    names = decoded(encoded)
    # The name is cut at 100 bytes, so it need not equal the URL.
    is_url = pc.or_kleene(
        by_value(encoded, lambda own: pc.match_substring_regex(own, "^[A-Za-z][A-Za-z0-9+.-]*://")),
        pc.equal(names, variables["page_url"]),
    )
    was_sent = pc.equal(names, variables["raw.pagename"]).fill_null(False)
    return {_PAGE_NAME: without(encoded, pc.and_not(is_url.fill_null(False), was_sent))}


def _search_engine(variables: Variables) -> Fields:
    def named(keys: pa.Array) -> pa.Array:
        keys = without(keys, is_among(keys, "0"))
        return pc.coalesce(variables.hits.look_up("search_engines", keys), keys)

    return {"search.searchEngine": recoded(variables.encoded("search_engine"), named)}


def _color_depth(variables: Variables) -> Fields:
    names = variables.hits.look_up("color_depth", variables.encoded("color"))
    return {"device.colorDepth": by_value(names, lambda v: _integer_in(v, r"(?P<part>\d+)-bit"))}


def _referrer_type(keys: pa.Array) -> pa.Array:
    known = translated(keys, _REFERRER_TYPES)
    return without(known.fill_null("unknown"), keys.is_null())


def _proximity(values: pa.Array) -> pa.Array:
    codes = {str(code): name for code, name in enumerate(_PROXIMITIES)}
    return translated(values, codes | {name: name for name in _PROXIMITIES})


def _payments(variables: Variables) -> Fields:
    payments = as_struct({"transactionID": variables["transactionid"]})
    return {"commerce.order.payments": lists_of_one(payments)}


def _list_variable(number: int) -> Group:
    path, variable = f"{DIMENSIONS}.lists.list{number}.list", f"mvvar{number}"

    def fill(variables: Variables) -> Fields:
        listed = list_items(variables.encoded(variable))
        rows = numbers(pc.list_parent_indices(listed))
        items = as_struct({"key": pa.nulls(len(rows), TEXT), "value": pc.list_flatten(listed)})
        return {path: as_lists(items, rows, variables.hits.count)}

    return Group((f"{path}[].key", f"{path}[].value"), (variable,), fill)


def _delimited(variable: str, delimiter: str | None) -> Group:
    """Declares the fields of a list prop or hierarchy, split at the configured delimiter.

    A feed does not say what the delimiter is. If none is configured, the text stays whole.
    """
    path = xdm.delimited_path(variable)

    def fill(variables: Variables) -> Fields:
        given = variables[variable]
        if delimiter is None:
            return {f"{path}.values": lists_of_one(given)}
        return {
            f"{path}.values": pc.split_pattern(given, delimiter),
            f"{path}.delimiter": pc.if_else(given.is_valid(), delimiter, None),
        }

    return Group((f"{path}.values[]", f"{path}.delimiter"), (variable,), fill)


def _integer_in(values: pa.Array, pattern: str) -> pa.Array:
    return parsing.integer(part(values, pattern))


_CONVERTED: Mapping[str, tuple[str, Parse]] = {
    "web.webPageDetails.isErrorPage": (
        "page_type",
        lambda types: pc.equal(pc.ascii_lower(types), "errorpage"),
    ),
    "web.webInteraction.type": ("page_event", lambda keys: translated(keys, _LINK_TYPES)),
    "web.webInteraction.linkClicks.value": (
        "page_event",
        lambda keys: _one_where(is_among(keys, *_LINK_TYPES)),
    ),
    f"{BROWSER}.javaScriptEnabled": ("j_jscript", lambda v: pc.if_else(v.is_valid(), True, None)),
    "environment.ipV4": ("ip", lambda ips: matching(ips, rf"(?:{_OCTET}\.){{3}}{_OCTET}")),
    "environment.ipV6": ("ipv6", lambda v: matching(v, "(?i)(?:[0-9a-f]{0,4}:){2,7}[0-9a-f.]*")),
    "environment.operatingSystem": (
        "mobileosversion",
        lambda names: part(names, r"^(?P<part>\D*?)\s*(?:\d.*)?$"),
    ),
    "environment.operatingSystemVersion": ("mobileosversion", lambda v: part(v, r"(?P<part>\d.*)")),
    "device.screenWidth": ("s_resolution", lambda v: _integer_in(v, r"^(?P<part>\d+) ?x ?\d+$")),
    "device.screenHeight": ("s_resolution", lambda v: _integer_in(v, r"^\d+ ?x ?(?P<part>\d+)$")),
    "placeContext.geo.countryCode": ("geo_country", lambda codes: translated(codes, _COUNTRIES)),
}

_ALWAYS = (
    Group(
        ("timestamp",), TIME_COLUMNS, lambda v: {"timestamp": as_time(v.hits.seconds)}, TIME_COLUMNS
    ),
    Group(
        ("receivedTimestamp",),
        ("raw.hit_time_gmt",),
        lambda v: {"receivedTimestamp": as_time(v.hits.epoch("hit_time_gmt"))},
    ),
    IDENTITIES,
    *COMMERCE,
    *(_parsed(f"{at}.{name}", v) for at, named in _COPIES.items() for name, v in named.items()),
    *(_parsed(path, variable, "0") for path, variable in _UNLESS_ZERO.items()),
    *(_parsed(path, variable, "U") for path, variable in _UNLESS_UNKNOWN.items()),
    *(_derived(path, variable, derive) for path, (variable, derive) in _CONVERTED.items()),
    _parsed("web.webReferrer.type", "ref_type", "0", parse=_referrer_type),
    _parsed(f"{BEACON}.proximity", "mobilebeaconproximity", parse=_proximity),
    Group((_CURRENCY,), ("post_product_list", "post_event_list"), _currency),
    Group(
        ("web.webPageDetails.pageViews.value",),
        ("pagename", "page_url"),
        _page_views,
        (*_PAGE_VIEWS.reads, "page_event"),
    ),
    Group(
        (_PAGE_NAME,),
        (_NAME_WITHOUT_URL, "pagename"),
        _page_name,
        ("pagename", "page_url", "post_page_url"),
    ),
    Group(("search.searchEngine",), ("search_engine",), _search_engine),
    Group(("device.colorDepth",), ("color",), _color_depth),
    Group(("commerce.order.payments[].transactionID",), ("transactionid",), _payments),
    *map(_list_variable, (1, 2, 3)),
)


def standard_groups(spec: ConnectorSpec) -> Iterator[Group]:
    yield from _ALWAYS
    for variable in {**{f"hier{number}": None for number in range(1, 6)}, **spec.delimiters}:
        yield _delimited(variable, spec.delimiters.get(variable))
