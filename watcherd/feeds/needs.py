"""Lists the feed columns that default filters and metrics need, and what each absence costs."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

UNPROCESSED_SETTING = "`use_unprocessed_columns: true` under the app's `event`"

# The columns whose unprocessed value can replace a missing `post_` one. `visid_high` and
# `visid_low` cannot: they are not the id that reports count.
_MAY_STAND_IN = re.compile(
    r"(evar|prop|mvvar)\d+|page_event(_var[12])?|campaign|channel|currency|event_list|page_url"
    r"|pagename|product_list|purchaseid|referrer|search_engine"
)
_NAME_OR_STRING = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|([\w.]+)""")
_FALLBACKS = {"coalesce", "ifnull", "nvl"}
# The metrics that are counted from a column of tb_event with another name.
_COUNTED_AS = {"visitor_id": "visitors", "session_id": "visits", "event_list": "events"}


@dataclass(frozen=True)
class Need:
    """Names feed columns that are needed together, and says what happens if one is absent."""

    columns: tuple[str, ...]
    effect: str = ""
    nulls: tuple[str, ...] = ()  # the columns of tb_event that are then null
    unless: tuple[tuple[str, ...], ...] = ()  # it is met by any one of these sets of columns too
    given: tuple[str, ...] = ()  # it applies only to a feed with these
    filters: tuple[str, ...] = ()  # it applies only while one of these is on
    replaced_by: tuple[str, ...] = ()  # it is void once all these are mapped. By default, `nulls`
    changes_figures: bool = True  # false if only a breakdown is lost


def _dimension(column: str, *nulls: str) -> Need:
    return Need((column,), nulls=nulls, changes_figures=False)


_HIT_ID = ("hitid_high", "hitid_low")
_IDS = ("visitor_id", "session_id")

# In order of harm, the worst first.
NEEDS = (
    Need(
        ("post_event_list",),
        "no product view, cart event or custom event is counted",
        nulls=("event_list", "orders", "units", "revenue"),
        replaced_by=("event_list",),
    ),
    Need(
        ("post_product_list",),
        "tb_product has no rows, and events that only products carry are not counted",
        nulls=("units", "revenue"),
        replaced_by=("product_list",),
    ),
    Need(("post_visid_high", "post_visid_low"), "roll-ups by these have no rows", nulls=_IDS),
    Need(("visit_num",), "tb_session has no rows", nulls=("session_id",)),
    Need(("post_pagename",), nulls=("page_views", "page_name"), unless=(("post_page_url",),)),
    Need(
        ("post_pagename",),
        "a page with no URL is no page view",
        nulls=("page_name",),
        given=("post_page_url",),
        replaced_by=("page_views", "page_name"),
    ),
    Need(
        ("date_time",),
        "every hit has the hour and date of its delivery",
        unless=(("post_cust_hit_time_gmt",), ("hit_time_gmt",)),
    ),
    Need(("exclude_hit",), "hits that Adobe excludes are counted", filters=("excluded_hits",)),
    Need(
        ("duplicate_purchase",),
        "a repeated order counts again",
        replaced_by=("is_duplicate_purchase",),
    ),
    Need(
        ("hit_source",),
        "uploaded rows count as page views, visits and visitors",
        replaced_by=("page_views", *_IDS),
    ),
    Need(
        ("hit_source",),
        "the filters for uploaded rows remove nothing",
        filters=("data_source_hits", "transaction_id_hits"),
    ),
    Need(
        ("post_customer_perspective",),
        "an app's background hits are counted",
        unless=(("customer_perspective",),),
        filters=("background_hits",),
    ),
    Need(
        ("post_page_event",),
        "video heartbeats are counted as hits",
        unless=(("page_event",),),
        filters=("video_heartbeats",),
    ),
    Need(
        ("visit_start_time_gmt",),
        "two visits to which Adobe gave one number count as one",
        replaced_by=("session_id",),
    ),
    Need(
        _HIT_ID,
        "an uploaded row that two deliveries carry counts twice",
        filters=("duplicate_hits",),
    ),
    Need(
        ("visit_page_num",),
        "any hit that two deliveries carry counts twice",
        unless=(_HIT_ID,),
        filters=("duplicate_hits",),
    ),
    Need(
        ("duplicate_events",),
        "a hit with products whose only event was a repeat counts as a product view",
        replaced_by=("product_views",),
    ),
    _dimension("visit_page_num", "visit_page_number"),
    _dimension("post_page_event", "link_type"),
    _dimension("post_page_url", "page_url"),
    _dimension("post_campaign", "campaign"),
    _dimension("post_purchaseid", "purchase_id"),
    _dimension("post_currency", "transaction_currency"),
    _dimension("post_referrer", "referrer"),
    _dimension("visit_referrer", "visit_referrer"),
    _dimension("ref_type", "referrer_type"),
    _dimension("visit_ref_type", "visit_referrer_type"),
    _dimension("va_closer_id", "marketing_channel_id"),
    _dimension("va_closer_detail", "marketing_channel_detail"),
    _dimension("va_instance_event", "marketing_channel_instances"),
    _dimension("va_finder_id", "first_touch_channel_id"),
    _dimension("va_finder_detail", "first_touch_channel_detail"),
)


@dataclass(frozen=True)
class Gap:
    """Names columns that an app needs and does not get, and says what that costs it."""

    columns: tuple[str, ...]
    cost: str
    # absent: the feed lacks them. unprocessed: it lacks them, and their unprocessed twins are read
    # instead. emptied: it has them, and the app's privacy settings drop them.
    cause: Literal["absent", "unprocessed", "emptied"] = "absent"
    nulls: tuple[str, ...] = ()
    changes_figures: bool = True
    # The unprocessed columns that the feed has, and the app does not read.
    twins: tuple[str, ...] = field(default=(), compare=False)
    periods: tuple[str, ...] = ()  # the deliveries with the gap; empty if all of a date's have it
    is_lost: bool = False  # the feed has had the columns, and stopped sending them lately

    @property
    def name(self) -> str:
        return _and(self.columns)


@dataclass(frozen=True)
class Usage:
    """Holds the settings of an app that decide which feed columns it needs."""

    filters_off: Collection[str] = ()
    functions: Mapping[str, str] = field(default_factory=dict)  # by mapped column of tb_event
    emptied: Collection[str] = ()  # by `privacy.drop`
    uses_unprocessed: bool = False

    def gaps(self, columns: Collection[str]) -> list[Gap]:
        """Says what the app goes without in a delivery that has these columns."""
        gaps: dict[tuple[str, ...], Gap] = {}
        for gap in self._gaps_by_need(set(columns)):
            first = gaps.setdefault(gap.columns, gap)
            if gap.cost != first.cost:
                cost, nulls = f"{first.cost}; {gap.cost}", first.nulls + gap.nulls
                gaps[gap.columns] = replace(first, cost=cost, nulls=nulls)
        return list(gaps.values())

    def _gaps_by_need(self, columns: set[str]) -> Iterator[Gap]:
        filled = columns.difference(self.emptied)
        twins = stand_ins(filled)
        held = filled | twins.keys() if self.uses_unprocessed else filled
        for need in NEEDS:
            absent = tuple(column for column in need.columns if column not in filled)
            mapped = self._mapped_without(need, held) if absent else set()
            if not absent or not self._applies(need, held, mapped):
                continue
            own_twins = tuple(twins[column] for column in absent if column in twins)
            gap = Gap(absent, "", changes_figures=need.changes_figures)
            if held.issuperset(absent):
                cost = f"{_and(own_twins)} stands in, as it was before Adobe's processing"
                yield replace(gap, cost=cost, cause="unprocessed")
                continue
            nulls = tuple(name for name in need.nulls if name not in mapped)
            are_null = f"{_and(nulls)} {'are' if nulls[1:] else 'is'} null" if nulls else ""
            yield replace(
                gap,
                cost="; ".join(filter(None, (are_null, need.effect))),
                cause="emptied" if set(absent).issubset(self.emptied) else "absent",
                nulls=nulls,
                twins=own_twins,
            )

    def _applies(self, need: Need, held: set[str], mapped: set[str]) -> bool:
        replaced_by = need.replaced_by or need.nulls
        return (
            held.issuperset(need.given)
            and not any(map(held.issuperset, need.unless))
            and not (need.filters and set(need.filters).issubset(self.filters_off))
            and not (replaced_by and mapped.issuperset(replaced_by))
        )

    def _mapped_without(self, need: Need, held: set[str]) -> set[str]:
        """Finds the need's columns that the app maps to an expression which works without them.

        `revenue * 1.1` does not count, as it still reads the missing value. An expression with a
        fallback such as `coalesce` does.
        """
        own = {*need.columns, *need.nulls, *need.replaced_by}
        mapped = set()
        for column in own.intersection(self.functions):
            found = _NAME_OR_STRING.findall(self.functions[column].lower().replace("`", ""))
            names = {name.removeprefix("event.") for name in found}
            of_feed = {name.removeprefix("raw.") for name in names if name.startswith("raw.")}
            if names & _FALLBACKS or (names.isdisjoint(own) and of_feed <= held):
                mapped.add(column)
        return mapped


def stand_ins(columns: Collection[str]) -> dict[str, str]:
    """Maps each absent `post_` column to its unprocessed twin, where the feed has that."""
    twins = {f"post_{column}": column for column in columns if _MAY_STAND_IN.fullmatch(column)}
    return {post: twin for post, twin in twins.items() if post not in columns}


def unknown_metrics(gaps: Iterable[Gap]) -> dict[str, str]:
    """Maps each metric that the gaps leave with no value to a feed column that it lacks."""
    metrics = {"page_views", "orders", "units", "revenue", *_COUNTED_AS}
    unknown: dict[str, str] = {}
    for gap in gaps:
        for name in gap.nulls:
            if name in metrics:
                unknown.setdefault(_COUNTED_AS.get(name, name), gap.columns[0])
    return unknown


def advice(gaps: Sequence[Gap], setting: str = UNPROCESSED_SETTING) -> str:
    """Says what to do about the gaps, or nothing where privacy settings cause them all."""
    absent = list(dict.fromkeys(c for gap in gaps if gap.cause != "emptied" for c in gap.columns))
    if not absent:
        return ""
    text = f"Add {_and(absent)} to the feed in Adobe (docs/ordering-a-feed.md)."
    if twins := list(dict.fromkeys(twin for gap in gaps for twin in gap.twins)):
        text += f" Meanwhile, {setting} reads the unprocessed {_and(twins)} instead."
    return text


def described(gap: Gap, where: str = "") -> str:
    """Puts a gap in one sentence. `where` says which deliveries have it, as in ` on DATE`."""
    if gap.cause == "emptied":
        return f"`privacy.drop` empties {gap.name}{where}: {gap.cost}."
    return f"The feed lacks {gap.name}{where}: {gap.cost}."


def _and(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
