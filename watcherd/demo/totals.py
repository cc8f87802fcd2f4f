"""Counts Adobe's metrics from what happened in the shop, rather than from the feed's text."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal

from watcherd.demo.hits import Hit, Omission, Visit


@dataclass(frozen=True)
class Totals:
    rows: int  # every hit, counted or not
    hits: int
    page_views: int
    visits: int
    visitors: int
    bounces: int
    orders: int
    units: int
    revenue: Decimal
    custom_events: dict[int, Decimal]  # by event number; absent when it never fired


def bounced_visits(hits: Iterable[Hit]) -> set[Visit]:
    sizes = Counter(hit.visit for hit in hits if hit.is_traffic)
    return {visit for visit, size in sizes.items() if size == 1}


def count_totals(
    hits: Collection[Hit], bounced: set[Visit], counted_too: Collection[Omission] = ()
) -> Totals:
    """Counts the metrics of some hits.

    `bounced` must come from the whole feed: a visit with only one hit inside a date range is not a
    bounce for that reason.
    """
    counted = [hit for hit in hits if hit.is_counted or hit.action.omission in counted_too]
    visits = {hit.visit for hit in counted if not hit.action.is_upload}
    custom_events: dict[int, Decimal] = {}
    for hit in counted:
        for number, value in hit.custom_events.items():
            custom_events[number] = custom_events.get(number, 0) + value
    return Totals(
        rows=len(hits),
        hits=len(counted),
        page_views=sum(hit.is_page_view for hit in counted),
        visits=len(visits),
        visitors=len({visit.visitor for visit in visits}),
        bounces=len(visits & bounced),
        orders=sum(hit.is_order for hit in counted),
        units=sum(hit.units for hit in counted),
        revenue=sum((hit.revenue for hit in counted), Decimal(0)),
        custom_events=custom_events,
    )
