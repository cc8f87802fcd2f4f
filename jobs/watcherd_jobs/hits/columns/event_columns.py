"""Declares the default columns of tb_event."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.dictionaries import by_pair, by_value, coalesced, recoded, repeated
from watcherd_jobs.hits.columns.declaring import CUSTOM_COLUMNS, DATE, Column, calendar_columns
from watcherd_jobs.hits.event_ids import CLICKTHROUGH, EVARS, EVENTS, PROPS, SHOPPING_EVENTS
from watcherd_jobs.hits.hits import (
    CONVERSION_COLUMNS,
    HIT_ID_COLUMNS,
    TIME_COLUMNS,
    UPLOADED_FOR,
    VISIT_COLUMNS,
    VISITOR_COLUMNS,
    Hits,
    as_time,
)
from watcherd_jobs.hits.lists import also_in, list_items
from watcherd_jobs.hits.values import (
    AMOUNT,
    COUNT,
    TEXT,
    TIME,
    Numbers,
    is_among,
    without,
)

NO_CHANNEL = "0"
_TEXTS = pa.list_(TEXT)
LINK_TYPES = {"100": "custom", "101": "download", "102": "exit"}  # by post_page_event
DUPLICATE_EVENTS = "duplicate_events"
_PAGE_COLUMNS = ("post_pagename", "post_page_url")
_CHANNEL_SET = "va_instance_event"
_VISIT_START = "visit_start_time_gmt"
_PURCHASE_COLUMNS = ("post_event_list", "post_product_list")


def _copy(name: str, source: str, label: str | None = None) -> Column[Hits]:
    return Column(name, TEXT, source, lambda hits: hits.encoded(source), (source,), label)


def _conversion_copy(name: str, source: str, label: str | None = None) -> Column[Hits]:
    reads = (source, "duplicate_purchase")
    return Column(name, TEXT, source, lambda hits: hits.conversion_values(source), reads, label)


def _channel(name: str, source: str) -> Column[Hits]:
    def fill(hits: Hits) -> pa.Array:
        return without(hits.encoded(source), is_among(hits.encoded(source), NO_CHANNEL))

    return Column(name, TEXT, f"{source}; null for 0, which is no channel", fill, (source,))


def _number(name: str, source: str) -> Column[Hits]:
    return Column(name, COUNT, source, lambda hits: hits.integers(source), (source,))


def _looked_up(name: str, table: str, key: str, field: int = 1) -> Column[Hits]:
    def fill(hits: Hits) -> pa.Array:
        return hits.look_up(table, hits.encoded(key), field)

    return Column(name, TEXT, f"{key}, named by {table}.tsv", fill, (key,))


def _list_variable(number: int) -> Column[Hits]:
    source = f"post_mvvar{number}"

    def fill(hits: Hits) -> pa.Array:
        return list_items(hits.conversion_values(source))

    reads = (source, "duplicate_purchase")
    return Column(f"list_var{number}", _TEXTS, f"the distinct items of {source}", fill, reads)


def _list_instances(number: int) -> Column[Hits]:
    # Adobe says that the post_ column is usually empty.
    sources = (f"post_mvvar{number}_instances", f"mvvar{number}_instances")

    variable = f"post_mvvar{number}"

    def still_listed(instances: pa.Array, values: pa.Array) -> pa.Array:
        # An older tb_raw can hold the plain instances of a variable that is dropped or hashed.
        return also_in(list_items(instances), list_items(values))

    def fill(hits: Hits) -> pa.Array | None:
        instances = coalesced(*map(hits.conversion_values, sources))
        if instances.null_count == hits.count:
            return None
        return by_pair(instances, hits.conversion_values(variable), still_listed)

    description = f"the items that this hit set: {sources[0]}, or else {sources[1]}"
    reads = (*sources, variable, "duplicate_purchase")
    return Column(f"list_var{number}_instances", _TEXTS, description, fill, reads)


def _channel_instances(hits: Hits) -> pa.Array | None:
    return is_among(hits.encoded(_CHANNEL_SET), "1") if hits.has(_CHANNEL_SET) else None


def _flag(name: str, description: str, of: Callable[[Hits], Numbers], *reads: str) -> Column[Hits]:
    def fill(hits: Hits) -> pa.Array | None:
        return pa.array(of(hits)) if hits.has("post_event_list") else None

    return Column(name, COUNT, description, fill, (*CONVERSION_COLUMNS, *reads))


def _standard_event(name: str, event_id: int) -> Column[Hits]:
    description = f"1 if post_event_list has event {event_id}, else 0"
    return _flag(name, description, lambda hits: hits.conversions.has_event(event_id))


def _sales_column(name: str, field: str, of: Callable[[Hits], pa.Array]) -> Column[Hits]:
    def fill(hits: Hits) -> pa.Array | None:
        return hits.conversions.sum_of_entries(of(hits)) if hits.has(*_PURCHASE_COLUMNS) else None

    description = f"on an order, the sum of the {field} in post_product_list; else 0"
    return Column(name, AMOUNT, description, fill, CONVERSION_COLUMNS)


def _custom_field(number: int) -> Column[Hits]:
    name, prop = f"cust_field{number}", number - EVARS
    if number <= EVARS:
        return _conversion_copy(name, f"post_evar{number}", f"evar{number}")
    if prop <= PROPS:
        return _copy(name, f"post_prop{prop}", f"prop{prop}")
    return Column(name, TEXT, "free for a mapping", lambda _: None)


def _custom_metric(number: int) -> Column[Hits]:
    return Column(
        f"cust_metric{number}",
        AMOUNT,
        f"event{number}: the hit's value, else the sum of its products' values, else 1",
        lambda hits: hits.conversions.metrics.get(number),
        CONVERSION_COLUMNS,
        f"event{number}",
        is_optional=number > CUSTOM_COLUMNS,
    )


def is_product_view(hits: Hits) -> Numbers:
    return hits.conversions.is_product_view(hits.encoded(DUPLICATE_EVENTS))


def is_page_view(hits: Hits, page: pa.Array, is_link: pa.Array) -> pa.Array:
    """Marks the hits that have a page and are neither a link nor an upload.

    `page` is each hit's page name, or else its URL.
    """
    return pc.and_not(page.is_valid(), pc.or_(is_link, hits.is_upload))


def _page_views(hits: Hits) -> pa.Array | None:
    if not any(map(hits.has, _PAGE_COLUMNS)):
        return None
    is_link = is_among(hits.encoded("post_page_event"), *LINK_TYPES)
    return is_page_view(hits, coalesced(*map(hits.encoded, _PAGE_COLUMNS)), is_link)


def _link_type(hits: Hits) -> pa.Array:
    codes, names = pa.array(list(LINK_TYPES)), pa.array(list(LINK_TYPES.values()))
    return recoded(hits.encoded("post_page_event"), lambda own: names.take(pc.index_in(own, codes)))


def _plugins(hits: Hits) -> pa.Array:
    def named(lists: pa.Array) -> pa.Array:
        ids = pc.split_pattern(lists, ",")
        names = hits.look_up("plugins", pc.utf8_lpad(ids.values, 5, "0"))
        return pa.ListArray.from_arrays(ids.offsets, names, mask=ids.is_null())

    return by_value(hits.encoded("plugins"), named)


_IDS_AND_TIMES: list[Column[Hits]] = [
    Column(
        "report_suite",
        TEXT,
        "the watcher's report suite",
        lambda hits: repeated(hits.origin.report_suite, hits.count),
    ),
    Column(
        "currency",
        TEXT,
        "the watcher's currency, to which Adobe has converted all amounts",
        lambda hits: repeated(hits.origin.currency, hits.count) if hits.origin.currency else None,
    ),
    _copy("transaction_currency", "post_currency"),
    *calendar_columns(lambda hits: (hits.event_date, hits.origin.week_start), TIME_COLUMNS),
    Column(
        "event_hour",
        pa.int32(),
        "the hour of date_time, 0 to 23",
        lambda hits: pc.hour(hits.wall_clock),
        TIME_COLUMNS,
    ),
    Column("hit_time", TIME, "the hit's time in UTC", lambda h: as_time(h.seconds), TIME_COLUMNS),
    Column(
        "hit_id",
        TEXT,
        "hitid_high-hitid_low; without them, the visit and visit_page_num",
        lambda hits: hits.hit_id,
        HIT_ID_COLUMNS,
    ),
    Column(
        "visitor_id", TEXT, "post_visid_high-post_visid_low", lambda h: h.visitor_id, VISIT_COLUMNS
    ),
    Column(
        "session_id",
        TEXT,
        "the visitor, visit_num and visit_start_time_gmt",
        lambda hits: hits.session_id,
        VISIT_COLUMNS,
    ),
    Column(
        UPLOADED_FOR,
        TEXT,
        "on an uploaded row, post_visid_high-post_visid_low; no metric counts it",
        lambda hits: hits.uploaded_for,
        (*VISITOR_COLUMNS, "hit_source"),
    ),
    _number("visit_number", "visit_num"),
    _number("visit_page_number", "visit_page_num"),
    Column(
        "visit_start_time",
        TIME,
        _VISIT_START,
        lambda hits: as_time(hits.epoch(_VISIT_START)),
        (_VISIT_START,),
    ),
    Column(
        "visit_start_date",
        DATE,
        "the wall-clock date of visit_start_time_gmt",
        lambda hits: hits.visit_start_date,
        (_VISIT_START, *TIME_COLUMNS),
    ),
]

_DIMENSIONS: list[Column[Hits]] = [
    _copy("page_name", "post_pagename"),
    _copy("page_url", "post_page_url"),
    _copy("site_section", "post_channel"),
    Column("link_type", TEXT, "custom, download or exit", _link_type, ("post_page_event",)),
    _copy("link_url", "post_page_event_var1"),
    _copy("link_name", "post_page_event_var2"),
    _copy("referrer", "post_referrer"),
    _copy("visit_referrer", "visit_referrer"),
    _conversion_copy("campaign", "post_campaign"),
    _channel("marketing_channel_id", "va_closer_id"),
    _copy("marketing_channel_detail", "va_closer_detail"),
    _channel("first_touch_channel_id", "va_finder_id"),
    _copy("first_touch_channel_detail", "va_finder_detail"),
    _copy("purchase_id", "post_purchaseid"),
    *(_copy(name, name) for name in ("geo_country", "geo_region", "geo_city")),
    *map(_list_variable, (1, 2, 3)),
    _looked_up("browser", "browser", "browser"),
    _looked_up("browser_type", "browser_type", "browser"),
    _looked_up("operating_system", "operating_systems", "os"),
    _looked_up("operating_system_type", "operating_system_type", "os"),
    _looked_up("color_depth", "color_depth", "color"),
    _looked_up("connection_type", "connection_type", "connection_type"),
    _looked_up("country", "country", "country"),
    _looked_up("javascript_version", "javascript_version", "javascript"),
    _looked_up("language", "languages", "language"),
    _looked_up("resolution", "resolution", "resolution"),
    _looked_up("referrer_type", "referrer_type", "ref_type"),
    _looked_up("visit_referrer_type", "referrer_type", "visit_ref_type"),
    _looked_up("search_engine", "search_engines", "post_search_engine"),
    _looked_up("visit_search_engine", "search_engines", "visit_search_engine"),
    _looked_up("carrier", "carrier", "carrier"),
    _looked_up("device_manufacturer", "mobile_attributes", "mobile_id", 1),
    _looked_up("device_name", "mobile_attributes", "mobile_id", 2),
    _looked_up("device_type", "mobile_attributes", "mobile_id", 3),
    Column("plugins", _TEXTS, "plugins, named by plugins.tsv", _plugins, ("plugins",)),
]

_METRICS: list[Column[Hits]] = [
    Column(
        "page_views",
        COUNT,
        "1 if the hit has a page name or URL and is no link, else 0",
        _page_views,
        (*_PAGE_COLUMNS, "post_page_event", "hit_source"),
    ),
    _flag("orders", "1 for a purchase that is no duplicate", lambda h: h.conversions.is_order),
    _sales_column("units", "quantities", lambda hits: hits.conversions.entry_units),
    _sales_column("revenue", "prices", lambda hits: hits.conversions.entry_revenue),
    _flag(
        "product_views",
        "1 for event 2, or for products with no event; else 0",
        is_product_view,
        DUPLICATE_EVENTS,
    ),
    *(_standard_event(name, event_id) for name, event_id in SHOPPING_EVENTS.items()),
    Column(
        "evar_instances",
        pa.list_(pa.int32()),
        "the numbers of the eVars that this hit set",
        lambda hits: hits.conversions.evar_instances,
        CONVERSION_COLUMNS,
    ),
    _standard_event("clickthroughs", CLICKTHROUGH),
    Column(
        "marketing_channel_instances",
        COUNT,
        f"1 if {_CHANNEL_SET} says that this hit set the channel, else 0",
        _channel_instances,
        (_CHANNEL_SET,),
    ),
    *map(_list_instances, (1, 2, 3)),
    Column(
        "is_duplicate_purchase",
        pa.bool_(),
        "duplicate_purchase is 1",
        lambda hits: hits.is_duplicate_purchase,
        ("duplicate_purchase",),
    ),
    _conversion_copy("event_list", "post_event_list"),
    _copy("product_list", "post_product_list"),
]

EVENT_COLUMNS: tuple[Column[Hits], ...] = (
    *_IDS_AND_TIMES,
    *_DIMENSIONS,
    *_METRICS,
    Column("period", TEXT, "the hit's delivery", lambda hits: hits.period),
    Column("raw_row", COUNT, "its position there, from 0", lambda hits: pa.array(hits.raw_rows)),
    *map(_custom_field, range(1, CUSTOM_COLUMNS + 1)),
    *map(_custom_metric, range(1, EVENTS + 1)),
)
