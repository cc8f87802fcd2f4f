"""Looks into an app's tables for what a report on some dates must know before it is compiled."""

from collections.abc import Callable
from datetime import date
from functools import cached_property
from typing import Any

from watcherd.contract.reports import ReportSource
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Table
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.reports.columns import DEFAULTS, columns_of
from watcherd_jobs.reports.dimensions import Dimension
from watcherd_jobs.reports.engines import identifier
from watcherd_jobs.reports.scans import Dates, Query, Scan

Ask = Callable[[str], list[tuple[Any, ...]]]  # runs a query, and returns its rows

# A quiet day may show no sign of how a variable is set up, so the month around it is searched too.
_NEARBY_DAYS = 31
_NEW_IN_FORMAT_2 = {
    *("first_touch_channel_id", "first_touch_channel_detail", "marketing_channel_detail"),
    *("clickthroughs", "marketing_channel_instances", "uploaded_for"),
    *(f"list_var{number}_instances" for number in (1, 2, 3)),
}
_REBUILD = "See how far their rebuild is with: watcherctl rebuild APP"


class Probes:
    """Runs small queries on the tables. It raises, or adds a notice, for what they lack."""

    def __init__(
        self, source: ReportSource, event: Table, product: Table | None, dates: Dates, ask: Ask
    ) -> None:
        self.source, self._event, self._dates, self._ask = source, event, dates, ask
        self.events = columns_of(event, is_products=False)
        self.products = columns_of(product, is_products=True)
        self.notices: list[str] = []

    @cached_property
    def stored_dates(self) -> list[date]:
        return sorted(map(date.fromisoformat, self._event.partition_values(EVENT_DATE)))

    @property
    def first_stored(self) -> date:
        return next(iter(self.stored_dates), date(1970, 1, 1))

    @cached_property
    def classifications(self) -> list[tuple[str, str]]:
        """Lists each classified dimension with each of its classification's columns."""
        if not self.source.classification:
            return []
        table = identifier(self.source.classification)
        return self._ask(
            f"SELECT DISTINCT hit.dimension, hit.name FROM {table} AS hit ORDER BY 1, 2"
        )

    def is_on_products(self, column: str) -> bool:
        nearby = self._dates.widened(_NEARBY_DAYS, _NEARBY_DAYS)
        return self._any(self.source.product, nearby, f"hit.{column} IS NOT NULL")

    def only_counts(self, column: str) -> bool:
        """Says whether a column is only ever 0 or 1 on the report's dates, as a counter is."""
        tables: list[str | None] = [self.source.event] if column in self.events else []
        if (own := self.products.get(column)) and own.is_users:  # or else the hit has its sum
            tables.append(self.source.product)
        is_other = f"hit.{identifier(column)} NOT IN (0, 1)"
        return not any(self._any(table, self._dates, is_other) for table in tables)

    def check_built(self, name: str, column: str, dates: Dates | None = None) -> None:
        """Raises if an older release left a column out, and warns if only some dates lack it."""
        dates = dates or self._dates
        if column not in self.events:
            raise JobError(
                f"'{name}' needs {column}, which {self.source.event} lacks because an older"
                f" release built its dates. {_REBUILD}"
            )
        # The same list of events fills both columns, so only a row of format 1 has just one.
        is_old = ("hit.clickthroughs IS NULL", "hit.orders IS NOT NULL")
        if column in _NEW_IN_FORMAT_2 and self._any(self.source.event, dates, *is_old):
            self.notices.append(
                f"{column} is empty on some dates from {dates.first} to {dates.last}, which an"
                f" older release built. {_REBUILD}"
            )

    def refuse_unknown_instances(self, dimension: Dimension, dates: Dates) -> None:
        """Raises if the feed did not say which hits set a dimension, as then none would seem to."""
        column, own = dimension.set_column, self.events.get(dimension.column or "")
        if own and own.is_users and dimension.is_set == "TRUE" and not dimension.as_set:
            self.notices.append(
                f"{dimension.name} is mapped, so each hit with a value counts as setting it."
            )
        if not column:
            return
        table, has_value = self.source.event, f"hit.{dimension.column} IS NOT NULL"
        self.check_built(dimension.name, column, dates)
        if dimension.as_set:
            nearby = dates.widened(_NEARBY_DAYS, _NEARBY_DAYS)
            lacks = not self._any(table, nearby, f"hit.{column} IS NOT NULL")
        else:
            lacks = self._any(table, dates, f"hit.{column} IS NULL", has_value)
        if lacks and self._any(table, dates, has_value):
            raise JobError(
                f"Some hits from {dates.first} to {dates.last} do not say whether they set"
                f" {dimension.name}: {column} is empty in {table}. That column is"
                f" {DEFAULTS[column].description}. Add it to the feed, or report on later dates."
            )

    def refuse_unlinked_products(self, name: str) -> None:
        """Raises unless each line of tb_product names one hit. Those of format 1 name none."""
        table = self.source.product
        if not self.products:
            raise JobError(f"'{name}' needs tb_product, which this app does not have.")
        if self.source.repeats_hits:
            raise JobError(
                f"'{name}' cannot be reported: an event join has may_multiply, so a product cannot"
                " be matched with one hit. Query tb_product instead."
            )
        if "hit_row" not in self.products or self._any(table, self._dates, "hit.hit_row IS NULL"):
            raise JobError(
                f"'{name}' needs hit_row, which {table} lacks on dates that an older release built."
                f" {_REBUILD}"
            )

    def _any(self, table: str | None, dates: Dates, *conditions: str) -> bool:
        query = Query(self.source, dates)
        select = Scan(query, query.table(table), dates).select({"found": "1"}, *conditions)
        return bool(self._ask(f"{select} LIMIT 1"))
