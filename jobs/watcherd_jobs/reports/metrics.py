"""Defines the metrics of reports: what each hit adds, and under which items it is counted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from watcherd.contract.segments import Arithmetic, Formula, Named
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.event_ids import EVARS, EVENTS
from watcherd_jobs.reports.dimensions import PAGE_BEFORE, PAGE_VIEWED, Dimension
from watcherd_jobs.reports.engines import identifier
from watcherd_jobs.reports.scans import (
    BEFORE,
    KEPT_HIT_KEY,
    SECONDS,
    SO_FAR,
    WHOLE,
    Scan,
    all_of,
    any_of,
    flag,
    only_if,
    over,
)

_IN_A_VISIT = "hit.session_id IS NOT NULL"  # an upload is not
_GAP = f"lead({SECONDS}) {over('visits')} - {SECONDS}"


@dataclass(frozen=True)
class Counting:
    """Holds what a metric may depend on, besides the hit."""

    scan: Scan
    first_stored: date
    dimensions: Sequence[Dimension] = ()
    lead: Dimension | None = None  # the report's first dimension that is no date, time or app
    counts_repeats: bool = True

    @property
    def has_lead(self) -> str:
        return self.lead.is_on(self.scan) if self.lead else "TRUE"


@dataclass(frozen=True)
class Items:
    """Says under which items a row counts: its dimensions, and each one's `carrier`."""

    dimensions: tuple[Dimension, ...]
    carriers: tuple[tuple[str, ...], ...]


def own_items(counting: Counting) -> Items:
    dimensions = tuple(counting.dimensions)
    return Items(dimensions, tuple(one.carrier(counting.scan) for one in dimensions))


def _in_range(counting: Counting) -> str:
    return counting.scan.query.dates.condition


@dataclass(frozen=True)
class Metric:
    name: str
    about: str
    value: Callable[[Counting], str] = field(compare=False)  # what a hit adds
    is_distinct: bool = False  # the values are ids, which are counted rather than summed
    needs_visit: bool = False  # it looks at the visit's other hits
    items: Callable[[Counting], Items] = own_items
    dated: Callable[[Counting], str] = _in_range  # the hits that belong to the report's dates
    column: str | None = None  # that it sums
    by_line: bool = False  # each product has its own value, in tb_product's column of that name
    event: int | None = None  # its number in `hit_events`
    is_conversion: bool = False  # attribution applies to it


def of_column(name: str, about: str, column: str) -> Metric:
    value = f"hit.{identifier(column)}"
    return Metric(name, about, lambda _: value, column=column, is_conversion=True)


def of_lines(name: str, about: str, column: str) -> Metric:
    """Defines a metric that only tb_product has."""

    def value(counting: Counting) -> str:
        scan, query = counting.scan, counting.scan.query
        lines = Scan(query, query.table(query.source.product), scan.dates)
        sums = lines.select(KEPT_HIT_KEY | {"amount": f"sum(hit.{identifier(column)})"}, keys=2)
        return f"{scan.join_hits(query.step(name, sums))}.amount"

    return replace(of_column(name, about, column), value=value, by_line=True)


def _constant(name: str, about: str, value: str, is_distinct: bool = False) -> Metric:
    return Metric(name, about, lambda _: value, is_distinct)


def _of_visit(name: str, about: str, condition: Callable[[Counting], str]) -> Metric:
    return Metric(name, about, lambda c: flag(all_of(_IN_A_VISIT, condition(c))), needs_visit=True)


def _count(condition: str, frame: str) -> str:
    return f"sum({flag(condition)}) {over('visits', frame)}"


def _is_bounce(counting: Counting) -> str:
    # The tables' first day can hold the last hit of a visit whose others were never loaded.
    began_unseen = (
        f"hit.visit_start_date < DATE '{counting.first_stored}'"
        " AND hit.visit_start_date < hit.event_date AND hit.visit_page_number > 1"
    )
    is_alone = f"count(*) {over('visits', WHOLE)} = 1"
    if counting.scan.query.dates.first > counting.first_stored:
        return is_alone
    return all_of(is_alone, f"NOT coalesce({began_unseen}, FALSE)")


def _is_only(has: str, key: str, counts_repeats: bool) -> str:
    """Writes whether a hit is the first to have a value, in a visit that has no other."""
    if counts_repeats:
        return all_of(has, f"{_count(has, WHOLE)} = 1")
    is_one = f"min({key}) {over('visits', WHOLE)} = max({key}) {over('visits', WHOLE)}"
    return all_of(has, f"{_count(has, SO_FAR)} = 1", is_one)


def _is_single_page(counting: Counting) -> str:
    return _is_only("hit.page_views > 0", PAGE_VIEWED, counting.counts_repeats)


def _is_single_access(counting: Counting) -> str:
    lead = counting.lead
    if lead is None or lead.among is not None:
        raise JobError(
            "single_access needs a first dimension of which a hit has one item, such as page."
        )
    return _is_only(counting.has_lead, lead.key(lead.value(counting.scan)), counting.counts_repeats)


def _is_entry(counting: Counting) -> str:
    has = counting.has_lead
    is_first = f"count(*) {over('visits', SO_FAR)} = 1"
    if has == "TRUE":
        return is_first
    has_none = f"{_count(has, WHOLE)} = 0"
    return any_of([all_of(has, f"{_count(has, SO_FAR)} = 1"), all_of(has_none, is_first)])


def _is_exit(counting: Counting) -> str:
    has = counting.has_lead
    is_last = f"count(*) {over('visits', SO_FAR)} = count(*) {over('visits', WHOLE)}"
    if has == "TRUE":
        return is_last
    so_far, whole = _count(has, SO_FAR), _count(has, WHOLE)
    return any_of([all_of(has, f"{so_far} = {whole}"), all_of(f"{whole} = 0", is_last)])


def _entry_dates(counting: Counting) -> str:
    """Adobe also reports the entry of a visit that began the evening before the range."""
    dates = counting.scan.query.dates
    reaches_range = f"{_count(dates.condition, WHOLE)} > 0"
    is_entry = all_of(_IN_A_VISIT, _is_entry(counting))
    return all_of(dates.with_visit_starts.condition, reaches_range, is_entry)


def _end_items(function: str) -> Callable[[Counting], Items]:
    """Gives each dimension its own first or last value. The lead's is on the counted hit."""

    def items(counting: Counting) -> Items:
        scan, dimensions = counting.scan, tuple(counting.dimensions)

        def carrier(dimension: Dimension) -> tuple[str, ...]:
            # A product and its category must come from one line.
            kin = (one for one in dimensions if one.among == dimension.among)
            chooser = dimension if dimension.among is None else next(kin)
            if dimension.is_context or chooser == counting.lead:
                return dimension.carrier(scan)
            has = chooser.is_on(scan)
            is_text = bool(dimension.classification and dimension.among is None)
            return tuple(
                _from_hit(function, has, value, WHOLE, is_text=is_text)
                for value in dimension.carrier(scan)
            )

        return Items(dimensions, tuple(map(carrier, dimensions)))

    return items


def _from_hit(function: str, is_chosen: str, value: str, frame: str, *, is_text: bool) -> str:
    """Writes a value of the first or last chosen hit. Only text may be null on that hit."""
    kept = f"coalesce({value}, '')" if is_text else value
    found = f"{function}({only_if(is_chosen, kept)} IGNORE NULLS) {over('visits', frame)}"
    return f"nullif({found}, '')" if is_text else found


def _timed_item(dimension: Dimension, scan: Scan, frame: str) -> str:
    """Writes the item that gets a hit's seconds. A link without one keeps that of its page."""
    is_chosen = f"hit.link_type IS NULL OR {dimension.is_on(scan)}"
    return _from_hit("last_value", is_chosen, dimension.item(scan), frame, is_text=True)


def _timed_items(counting: Counting) -> Items:
    scan, dimensions = counting.scan, tuple(counting.dimensions)
    carriers = (
        (_timed_item(one, scan, SO_FAR),) if one.reaches_links else one.carrier(scan)
        for one in dimensions
    )
    return Items(dimensions, tuple(carriers))


def _starts_sequence(counting: Counting) -> str:
    """Writes whether a hit starts a run of equal items. A visit's last hit starts none."""
    scan, changes = counting.scan, [f"count(*) {over('visits', SO_FAR)} = 1"]
    for one in counting.dimensions:
        if one.among is not None:
            raise JobError(
                f"average_time_on_site cannot be counted by {one.name}, of which a hit has several"
                " items. Use seconds_spent."
            )
        if one.reaches_links:
            item, before = _timed_item(one, scan, SO_FAR), _timed_item(one, scan, BEFORE)
        else:
            item, before = one.item(scan), f"lag({one.item(scan)}) {over('visits')}"
        changes.append(f"{one.key(item)} IS DISTINCT FROM {one.key(before)}")
    return all_of(f"{_GAP} IS NOT NULL", any_of(changes))


def _instances(counting: Counting) -> str:
    lead, scan = counting.lead, counting.scan
    if lead is None:
        return "1"
    return flag(lead.is_instance(scan) if counting.counts_repeats else lead.is_change(scan))


def items_as_set(counting: Counting) -> Items:
    """Gives the lead dimension, and its classifications, only the values that the hit set."""
    lead = counting.lead

    def as_set(one: Dimension) -> Dimension:
        if not (lead and one.among is not None and one.column == lead.column):
            return one
        return one.as_set or replace(one, needs_value=True)

    return own_items(replace(counting, dimensions=list(map(as_set, counting.dimensions))))


def _sales(name: str, about: str) -> Metric:
    return replace(of_column(name, about, name), by_line=True)


def _event(number: int) -> Metric:
    metric = of_column(f"event{number}", f"custom event {number}", f"cust_metric{number}")
    return replace(metric, by_line=True, event=number)


OCCURRENCES = _constant("occurrences", "hits", "1")
INSTANCES = Metric("instances", "hits that set the item", _instances, items=items_as_set)
NAMED_METRICS = (
    replace(of_column("page_views", "page views", "page_views"), is_conversion=False),
    _constant("visits", "distinct visits", "hit.session_id", is_distinct=True),
    _constant("visitors", "distinct visitors", "hit.visitor_id", is_distinct=True),
    OCCURRENCES,
    INSTANCES,
    _constant("page_events", "link hits", flag("hit.link_type IS NOT NULL")),
    replace(
        _of_visit("entries", "visits whose first value is the item", _is_entry),
        items=_end_items("first_value"),
        dated=_entry_dates,
    ),
    replace(
        _of_visit("exits", "visits whose last value is the item", _is_exit),
        items=_end_items("last_value"),
    ),
    _of_visit("bounces", "visits of one hit", _is_bounce),
    _of_visit("single_page_visits", "visits of one page view", _is_single_page),
    _of_visit("single_access", "visits with one value of the dimension", _is_single_access),
    _of_visit(
        "reloads", "page views that repeat the page", lambda _: f"{PAGE_VIEWED} = {PAGE_BEFORE}"
    ),
    Metric(
        "seconds_spent",
        "seconds until the visit's next hit",
        lambda _: only_if(all_of(_IN_A_VISIT, f"{_GAP} > 0"), _GAP),
        needs_visit=True,
        items=_timed_items,
    ),
    replace(
        _of_visit("sequences", "runs of hits with the same item", _starts_sequence),
        items=_timed_items,
    ),
    of_column("orders", "purchases, without duplicates", "orders"),
    _sales("units", "the quantity bought"),
    _sales("revenue", "the amount spent"),
    of_column("product_views", "hits that show a product", "product_views"),
    of_column("cart_opens", "hits that open a cart", "cart_opens"),
    of_column("cart_adds", "hits that add to a cart", "cart_adds"),
    of_column("cart_removes", "hits that remove from a cart", "cart_removes"),
    of_column("cart_views", "hits that show a cart", "cart_views"),
    of_column("checkouts", "hits that start a checkout", "checkouts"),
    of_column("clickthroughs", "hits that set a campaign", "clickthroughs"),
)
NUMBERED_METRICS = (
    *map(_event, range(1, EVENTS + 1)),
    *(
        _constant(
            f"evar{n}_instances",
            f"hits that set eVar{n}",
            flag(f"list_contains(hit.evar_instances, {n})"),
        )
        for n in range(1, EVARS + 1)
    ),
)


def _ratio(top: str, bottom: str) -> Formula:
    return Arithmetic(kind="/", left=Named(name=top), right=Named(name=bottom))


# Each with what it is about.
RATIOS = {
    "bounce_rate": (_ratio("bounces", "entries"), "bounces over entries, from 0 to 1"),
    "average_time_on_site": (_ratio("seconds_spent", "sequences"), "seconds spent over sequences"),
}
