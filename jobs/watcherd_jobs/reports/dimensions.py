"""Defines the dimensions of reports: where each finds its items, and which hits set them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from watcherd.contract.reports import ReportSource
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.event_ids import EVARS, PROPS
from watcherd_jobs.reports.engines import identifier, literal
from watcherd_jobs.reports.scans import (
    ADDRESS,
    BEFORE,
    KEPT_HIT_KEY,
    SECONDS,
    WHOLE,
    Dates,
    Query,
    Scan,
    all_of,
    flag,
    only_if,
    over,
)

Kind = Literal["text", "number", "date"]
PRODUCTS = ""  # the `among` of a product's dimensions

_DAY = 86_400
_RETURNS = (
    (1, "under 1 day"),
    (3, "1 to 3 days"),
    (7, "3 to 7 days"),
    (14, "7 to 14 days"),
    (31, "14 days to 1 month"),
)


@dataclass(frozen=True)
class Dimension:
    """Says how a hit gets its item, or its several items."""

    name: str
    about: str
    value: Callable[[Scan], str] = field(compare=False)  # on a row of `rows`
    column: str | None = None  # that holds the value
    kind: Kind = "text"
    # If a hit can have several items: the list column that has them, or PRODUCTS.
    among: str | None = None
    # The condition that a hit set its value rather than inherited it, or None if that is unknown.
    is_set: str | None = "TRUE"
    set_column: str | None = None  # the optional column that says so
    as_set: "Dimension | None" = None  # where the values that a hit set are kept apart
    needs_value: bool = False  # a product without one is left out, not counted under no value
    is_calendar: bool = False
    is_of_app: bool = False  # all of an app's hits have the same item
    reaches_links: bool = False  # its page's item also gets the time spent on link hits
    classification: tuple[str, str] | None = None  # its `dimension` and `name` in the table

    @property
    def is_context(self) -> bool:
        """Says whether it only tells when or where a hit was, and so is never a lead or a touch."""
        return self.is_calendar or self.is_of_app

    @property
    def address(self) -> tuple[str, str]:
        """Writes where a hit's several items are. Adobe hides a duplicate purchase's products."""
        period, row = ADDRESS
        is_shown = "NOT coalesce(hit.is_duplicate_purchase, FALSE)"
        return period, only_if(is_shown, row) if self.among == PRODUCTS else row

    def rows(self, query: Query, dates: Dates) -> Scan:
        """Starts a scan with a row for each of a hit's items, and `hit_period` and `hit_row`."""
        if self.among == PRODUCTS:
            return Scan(query, query.table(query.source.product), dates)
        assert self.among
        items = (
            "SELECT hit.period AS hit_period, hit.raw_row AS hit_row,"
            f" CAST(listed.item AS TEXT) AS item FROM {query.table(query.source.event)} AS hit"
            f" CROSS JOIN UNNEST(hit.{identifier(self.among)}) AS listed(item)"
            f" WHERE {dates.condition}"
        )
        return Scan(query, query.step(self.among, items))

    def item(self, scan: Scan) -> str:
        """Writes the item that reports show, which is the value or else its classification."""
        if not self.classification:
            return self.value(scan)
        dimension, name = map(literal, self.classification)
        classes = scan.query.step(
            self.name,
            "SELECT hit.key AS class_key, hit.value AS class_value"
            f" FROM {scan.query.table(scan.query.source.classification)} AS hit"
            f" WHERE hit.dimension = {dimension} AND hit.name = {name}",
        )
        key = f"lower(CAST({self.value(scan)} AS TEXT))"
        return f"{scan.join(classes, {'class_key': key})}.class_value"

    def key(self, item: str) -> str:
        """Writes what an item is grouped by. Adobe folds letter case."""
        return f"lower({item})" if self.kind == "text" else item

    def finds(self, scan: Scan, condition: Callable[[Scan], str]) -> str:
        """Writes whether a hit has an item that meets a condition. It is never null."""
        if self.among is None:
            return f"coalesce({condition(scan)}, FALSE)"
        rows = self.rows(scan.query, scan.dates)
        found = rows.select(KEPT_HIT_KEY, condition(rows), keys=2)
        step = scan.query.step(self.name, found)
        return f"{scan.join_hits(step, self.address)}.hit_row IS NOT NULL"

    def is_on(self, scan: Scan) -> str:
        """Writes whether a hit has any value, classified or not."""
        if self.among is None:
            return f"{self.value(scan)} IS NOT NULL"
        return self.finds(scan, lambda rows: f"{self.value(rows)} IS NOT NULL")

    def is_instance(self, scan: Scan) -> str:
        """Writes whether a hit set a value."""
        if self.as_set:
            return self.as_set.is_instance(scan)
        if self.is_set is None:
            raise JobError(f"A feed does not say which hits set {self.name}.")
        return f"coalesce({all_of(self.is_on(scan), self.is_set)}, FALSE)"

    def is_change(self, scan: Scan) -> str:
        """Writes whether a hit set a value other than the one that its visit set last."""
        own = self.as_set or self
        if own.among is not None:
            raise JobError(f"Repeats cannot be told apart in {self.name}: a hit has several items.")
        value = only_if(own.is_instance(scan), own.key(own.value(scan)))
        last = f"last_value({value} IGNORE NULLS) {over('visits', BEFORE)}"
        is_new = f"hit.session_id IS NULL OR {value} IS DISTINCT FROM {last}"
        return all_of(own.is_instance(scan), is_new)

    def carrier(self, scan: Scan) -> tuple[str, ...]:
        """Writes what a hit hands on so that its items are found: the item, or its address."""
        return (self.item(scan),) if self.among is None else self.address

    def classified(self, dimension: str, name: str) -> "Dimension":
        return replace(
            self,
            name=f"{self.name}.{name}",
            about=f"a classification of {self.name}",
            kind="text",
            classification=(dimension, name),
            as_set=self.as_set and self.as_set.classified(dimension, name),
        )


def of_column(name: str, about: str, column: str, kind: Kind = "text") -> Dimension:
    return Dimension(name, about, lambda _: f"hit.{identifier(column)}", column, kind)


def of_list(name: str, about: str, column: str) -> Dimension:
    return Dimension(name, about, lambda _: "hit.item", column, among=column)


def of_products(dimension: Dimension) -> Dimension:
    return replace(dimension, among=PRODUCTS, is_set="TRUE")


def merchandising(evar: Dimension) -> Dimension:
    """Reads an eVar from the products. Its instances stay the hit's: a product has none."""
    return replace(of_products(evar), as_set=evar)


def _calendar(name: str, about: str, column: str, kind: Kind) -> Dimension:
    return replace(of_column(name, about, column, kind), is_calendar=True)


def of_app(name: str, about: str, item: Callable[[ReportSource], str | None]) -> Dimension:
    def value(scan: Scan) -> str:
        text = item(scan.query.source)
        return f"CAST({literal(text) if text else 'NULL'} AS TEXT)"

    return Dimension(name, about, value, is_of_app=True)


def _of_page(name: str, about: str, column: str) -> Dimension:
    return replace(of_column(name, about, column), reaches_links=True)


def _evar(number: int) -> Dimension:
    evar = of_column(f"evar{number}", f"eVar{number}", f"cust_field{number}")
    return replace(evar, is_set=f"list_contains(hit.evar_instances, {number})")


def _list(number: int) -> Dimension:
    name, about, column = f"list{number}", f"list variable {number}", f"list_var{number}"
    instances = f"{column}_instances"
    return replace(
        of_list(name, about, column), set_column=instances, as_set=of_list(name, about, instances)
    )


def _set_by(dimension: Dimension, column: str) -> Dimension:
    return replace(dimension, is_set=f"hit.{column} = 1", set_column=column)


def _last_touch(dimension: Dimension) -> Dimension:
    return _set_by(dimension, "marketing_channel_instances")


def _first_touch(dimension: Dimension) -> Dimension:
    return replace(dimension, is_set=None)


def _channel(name: str, about: str, column: str) -> Dimension:
    def value(scan: Scan) -> str:
        if not scan.query.source.channel:
            return f"hit.{column}"
        names = scan.query.step(
            "channels",
            "SELECT CAST(hit.channel_id AS TEXT) AS channel_id, hit.name AS channel"
            f" FROM {scan.query.table(scan.query.source.channel)} AS hit",
        )
        channels = scan.join(names, {"channel_id": f"hit.{column}"})
        return f"coalesce({channels}.channel, hit.{column})"

    return Dimension(name, about, value, column)


def _outside(name: str, about: str) -> Dimension:
    value = only_if("lower(hit.referrer_type) IS DISTINCT FROM 'inside your site'", f"hit.{name}")
    return Dimension(name, about, lambda _: value, name)


def _of_visit(name: str, about: str, of_hit: str, merge: str, kind: Kind = "text") -> Dimension:
    """Defines a dimension that is the same on all of a visit's hits."""

    def value(scan: Scan) -> str:
        hits = scan.query.hits(scan.dates.with_whole_visits)
        visit, own = hits.column("visit", "hit.session_id"), hits.column(name, of_hit)
        visits = Scan(scan.query, hits.step(f"{name}_hits"))
        select = visits.select({"visit_id": visit, "item": f"{merge}({own})"}, keys=1)
        return f"{scan.join(scan.query.step(name, select), {'visit_id': 'hit.session_id'})}.item"

    return Dimension(name, about, value, kind=kind, is_set=None)


def _return_frequency(scan: Scan) -> str:
    """Writes the time since the visitor's previous visit ended, if the tables have that visit."""
    query = scan.query
    history = query.hits(Dates(date(1970, 1, 1), scan.dates.last))
    columns = {
        "visit_id": "hit.session_id",
        "visitor": "min(hit.visitor_id)",
        "visit_number": "min(hit.visit_number)",
        "began": f"min({SECONDS})",
        "ended": f"max({SECONDS})",
    }
    visits = Scan(query, query.step("visits", history.select(columns, keys=1)))
    window = "OVER (PARTITION BY hit.visitor ORDER BY hit.began NULLS FIRST, hit.visit_id)"
    # Adobe can reuse a visit's number.
    follows = f"hit.visit_number > 1 AND lag(hit.visit_number) {window} >= hit.visit_number - 1"
    gap = only_if(follows, f"hit.began - lag(hit.ended) {window}")
    gaps = query.step("returns", visits.select({"visit_id": "hit.visit_id", "gap": gap}))
    gap = f"{scan.join(gaps, {'visit_id': 'hit.session_id'})}.gap"
    classes = " ".join(f"WHEN {gap} < {days * _DAY} THEN '{item}'" for days, item in _RETURNS)
    return f"CASE {classes} WHEN {gap} IS NOT NULL THEN 'over 1 month' END"


_HOUR = "CAST(hit.event_date AS TEXT) || 'T' || lpad(CAST(hit.event_hour AS TEXT), 2, '0')"
PAGE_VIEWED = only_if("hit.page_views > 0", "lower(hit.page_name)")
PAGE_BEFORE = f"last_value({PAGE_VIEWED} IGNORE NULLS) {over('visits', BEFORE)}"
_IS_NEW_PAGE = f"{PAGE_VIEWED} IS NOT NULL AND {PAGE_VIEWED} IS DISTINCT FROM {PAGE_BEFORE}"


def _end_page(function: str) -> str:
    return f"{function}(hit.page_name IGNORE NULLS) {over('visits', WHOLE)}"


NAMED_DIMENSIONS = (
    _calendar("day", "the report suite's date", "event_date", "date"),
    Dimension("hour", "the date and hour", lambda _: f"({_HOUR})", is_calendar=True),
    _calendar("week", "the week's first day", "week_start_date", "date"),
    _calendar("month", "the month's first day", "month_start_date", "date"),
    _calendar("hour_of_day", "0 to 23", "event_hour", "number"),
    _calendar("day_of_week", "Monday to Sunday", "day_of_week", "text"),
    of_app("app", "the app's name", lambda source: source.app),
    of_app("report_suite", "the app's report suite", lambda source: source.report_suite),
    of_app("currency", "the currency of the row's amounts", lambda source: source.currency),
    _of_page("page", "the page's name, or else its URL", "page_name"),
    _of_page("page_url", "the page's URL", "page_url"),
    _of_page("site_section", "the site section", "site_section"),
    _of_visit("entry_page", "the visit's first page", _end_page("first_value"), "min"),
    _of_visit("exit_page", "the visit's last page", _end_page("last_value"), "min"),
    _set_by(of_column("campaign", "the tracking code", "campaign"), "clickthroughs"),
    _last_touch(_channel("marketing_channel", "the last-touch channel", "marketing_channel_id")),
    _last_touch(
        of_column("marketing_channel_detail", "its detail", "marketing_channel_detail"),
    ),
    _first_touch(
        _channel("first_touch_channel", "the first-touch channel", "first_touch_channel_id")
    ),
    _first_touch(
        of_column("first_touch_channel_detail", "its detail", "first_touch_channel_detail")
    ),
    _outside("referrer", "the referrer, unless it is the site's own page"),
    _outside("referrer_type", "the referrer's type, unless it is the site's own page"),
    of_products(of_column("product", "each product of the hit", "product")),
    of_products(of_column("category", "each product's category", "category")),
    of_column("visit_number", "the visit's number in the visitor's life", "visit_number", "number"),
    of_column("hit_depth", "the hit's place in its visit", "visit_page_number", "number"),
    _of_visit(
        "visit_depth", "the visit's page views, less reloads", flag(_IS_NEW_PAGE), "sum", "number"
    ),
    Dimension("return_frequency", "the time since the last visit", _return_frequency, is_set=None),
    *map(_list, (1, 2, 3)),
)
NUMBERED_DIMENSIONS = (
    *map(_evar, range(1, EVARS + 1)),
    *(_of_page(f"prop{n}", f"prop{n}", f"cust_field{EVARS + n}") for n in range(1, PROPS + 1)),
)
