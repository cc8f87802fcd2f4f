"""Looks up the dimensions and metrics that users name, in one app's tables."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import pyarrow as pa

from watcherd.contract.reports import ReportSource
from watcherd.contract.segments import Formula
from watcherd.text.wording import listed
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.columns.declaring import Column
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.columns.product_columns import PRODUCT_COLUMNS
from watcherd_jobs.lake import Table
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.reading.views import functions_of
from watcherd_jobs.reports import dimensions, metrics
from watcherd_jobs.reports.dimensions import PRODUCTS, Dimension, Kind
from watcherd_jobs.reports.engines import identifier
from watcherd_jobs.reports.metrics import Metric
from watcherd_jobs.reports.scans import Dates, Query, Scan

Ask = Callable[[str], list[tuple[Any, ...]]]  # runs a query, and returns its rows

_ALL_DIMENSIONS = (*dimensions.NAMED_DIMENSIONS, *dimensions.NUMBERED_DIMENSIONS)
_ALL_METRICS = (*metrics.NAMED_METRICS, *metrics.NUMBERED_METRICS)
DIMENSIONS = {one.name: one for one in _ALL_DIMENSIONS}
_METRICS = {one.name: one for one in _ALL_METRICS}
_DIMENSION_OF = {one.column: one for one in _ALL_DIMENSIONS if one.among != PRODUCTS}
METRIC_OF = {one.column: one for one in _ALL_METRICS}
# These columns are dimensions under their own names too, with the values that they hold.
_SHOWN_AS_STORED = {"marketing_channel_id", "first_touch_channel_id"}
DEFAULTS: dict[str, Column[Any]] = {one.name: one for one in PRODUCT_COLUMNS}
DEFAULTS |= {one.name: one for one in EVENT_COLUMNS}
CUSTOM = re.compile(r"cust_(field|metric)\d+")
# A quiet day may show no sign of how a variable is set up, so the month around it is searched too.
_NEARBY_DAYS = 31
HASH = re.compile(r"[0-9a-f]{32}")
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_NEW_IN_FORMAT_2 = {
    *("first_touch_channel_id", "first_touch_channel_detail", "marketing_channel_detail"),
    *("clickthroughs", "marketing_channel_instances", "uploaded_for"),
    *(f"list_var{number}_instances" for number in (1, 2, 3)),
}
_REBUILD = "See how far their rebuild is with: watcherctl rebuild APP"


def plain(name: str) -> str:
    """Folds a name, so that `Page Views` finds `page_views`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class _Column:
    name: str
    type: pa.DataType
    label: str | None
    function: str | None  # the user's mapping
    is_products: bool  # only tb_product has it, or has this label for it

    @property
    def is_users(self) -> bool:
        return self.name not in DEFAULTS or bool(self.function and CUSTOM.fullmatch(self.name))

    @property
    def is_metric(self) -> bool:
        return _kind(self.type) == "number" and (self.name in METRIC_OF or self.is_users)

    @property
    def about(self) -> str:
        default = DEFAULTS.get(self.name)
        return self.function or (default.label or default.description if default else self.name)


class Names:
    """Resolves names for reports on some dates: built-in ones first, then labels, then columns.

    A label that is typed exactly as it is written, such as `Campaign`, beats the built-in name.
    """

    def __init__(
        self, source: ReportSource, event: Table, product: Table | None, dates: Dates, ask: Ask
    ) -> None:
        self._source, self._event, self._dates, self._ask = source, event, dates, ask
        self._events = {one.name: one for one in _columns(event, is_products=False)}
        self._products = {one.name: one for one in _columns(product, is_products=True)}
        self._found: dict[str, Dimension] = {}
        self.notices: list[str] = []

    @cached_property
    def first_stored(self) -> date:
        return date.fromisoformat(
            min(self._event.partition_values(EVENT_DATE), default="1970-01-01")
        )

    def dimension(self, name: str) -> Dimension:
        if found := self._dimension(name):
            return found
        if self._metric(name):
            raise JobError(f"'{name}' is a metric, not a dimension.")
        raise _no_such("dimension", name, self._suggested_dimensions())

    def metric(self, name: str) -> Metric | Formula:
        if found := self._metric(name):
            return found
        if self._dimension(name):
            raise JobError(f"'{name}' is a dimension, not a metric.")
        raise _no_such("metric", name, [*self._suggested_metrics(), *self._source.calculated])

    def either(self, name: str) -> Dimension | Metric:
        """Resolves what a segment compares. A numeric `cust_field` is a dimension there."""
        metric = self._metric(name)
        if metric == metrics.INSTANCES:
            raise JobError(
                "A segment cannot compare plain `instances`. Compare a dimension with"
                " `counts: instances`, or a metric such as evar1_instances."
            )
        if isinstance(metric, Metric) and not (metric.column or "").startswith("cust_field"):
            return metric
        if dimension := self._dimension(name):
            return dimension
        if metric or plain(name) in map(plain, self._source.calculated):
            raise JobError(f"A segment cannot compare '{name}', which is a calculated metric.")
        known = [*self._suggested_dimensions(), *self._suggested_metrics()]
        raise _no_such("dimension or metric", name, known)

    def is_hashed(self, dimension: Dimension) -> bool:
        is_end_page = dimension.name in ("entry_page", "exit_page")
        default = DEFAULTS.get("page_name" if is_end_page else dimension.column or "")
        # Of a product's dimensions, only a merchandising eVar is also set on the hit.
        is_variable = dimension.among != PRODUCTS or dimension.as_set
        is_raw = is_variable and not dimension.classification
        return bool(default and is_raw and self._source.hashed_columns & set(default.reads[:1]))

    def refuse_misspelt_dates(self, dimension: Dimension, items: Iterable[str]) -> None:
        """Raises for a date or an hour that is not spelt as items are, and so would find none."""
        name = dimension.name
        for item in items:
            if dimension.kind == "date" and not re.fullmatch(_DATE, item):
                raise JobError(f"'{item}' is no item of {name}. Write a date like 2026-03-01.")
            if name == "hour" and not re.fullmatch(f"{_DATE}T[0-9]{{2}}", item, re.I):
                raise JobError(
                    f"'{item}' is no item of hour. Write it like 2026-03-01T14, or use"
                    " hour_of_day, which is from 0 to 23."
                )

    def refuse_unknown_instances(self, dimension: Dimension, dates: Dates) -> None:
        """Raises if the feed did not say which hits set a dimension, as then none would seem to."""
        column, own = dimension.set_column, self._events.get(dimension.column or "")
        if own and own.is_users and dimension.is_set == "TRUE" and not dimension.as_set:
            self.notices.append(
                f"{dimension.name} is mapped, so each hit with a value counts as setting it."
            )
        if not column:
            return
        has_value = f"hit.{dimension.column} IS NOT NULL"
        self._check_built(dimension.name, column, dates)
        if dimension.as_set:
            nearby = dates.widened(_NEARBY_DAYS, _NEARBY_DAYS)
            lacks = not self._any(self._source.event, nearby, f"hit.{column} IS NOT NULL")
        else:
            lacks = self._any(self._source.event, dates, f"hit.{column} IS NULL", has_value)
        if lacks and self._any(self._source.event, dates, has_value):
            raise JobError(
                f"Some hits from {dates.first} to {dates.last} do not say whether they set"
                f" {dimension.name}: {column} is empty in {self._source.event}. That column is"
                f" {DEFAULTS[column].description}. Add it to the feed, or report on later dates."
            )

    def offered(self) -> tuple[dict[str, str], dict[str, str]]:
        """Lists the dimensions and the metrics that are worth offering, each with what it is.

        A numbered variable is among them only if it has a label or a mapping.
        """
        found = {one.name: one.about for one in dimensions.NAMED_DIMENSIONS}
        counted = {one.name: one.about for one in metrics.NAMED_METRICS}
        counted |= {name: about for name, (_, about) in metrics.RATIOS.items()}
        for column in (*self._events.values(), *self._products.values()):
            is_labelled = column.label and plain(column.label) not in (*DIMENSIONS, *_METRICS)
            is_built_in = column.name in _DIMENSION_OF or column.name in METRIC_OF
            is_plain = not (is_built_in or column.is_products or CUSTOM.fullmatch(column.name))
            if (is_labelled or column.is_users or is_plain) and _kind(column.type):
                name = column.label if column.label and is_labelled else column.name
                (counted if column.is_metric else found).setdefault(name, column.about)
        found |= {f"{of}.{name}": f"a classification of {of}" for of, name in self._classifications}
        return found, counted | dict.fromkeys(self._source.calculated, "a calculated metric")

    def _suggested_dimensions(self) -> list[str]:
        return [*self.offered()[0], *DIMENSIONS]

    def _suggested_metrics(self) -> list[str]:
        return [*self.offered()[1], *_METRICS]

    def _dimension(self, name: str) -> Dimension | None:
        if name not in self._found and (found := self._variable(name) or self._classified(name)):
            if found.among == PRODUCTS:
                self._refuse_unlinked_products(name)
            elif found.column:
                self._check_built(name, found.column, self._dates)
            self._found[name] = found
        return self._found.get(name)

    def _check_built(self, name: str, column: str, dates: Dates) -> None:
        """Raises if an older release left a column out, and warns if only some dates lack it."""
        if column not in self._events:
            raise JobError(
                f"'{name}' needs {column}, which {self._source.event} lacks because an older"
                f" release built its dates. {_REBUILD}"
            )
        # The same list of events fills both columns, so only a row of format 1 has just one.
        is_old = ("hit.clickthroughs IS NULL", "hit.orders IS NOT NULL")
        if column in _NEW_IN_FORMAT_2 and self._any(self._source.event, dates, *is_old):
            self.notices.append(
                f"{column} is empty on some dates from {dates.first} to {dates.last}, which an"
                f" older release built. {_REBUILD}"
            )

    def _refuse_unlinked_products(self, name: str) -> None:
        """Raises unless each line of tb_product names one hit. Those of format 1 name none."""
        table = self._source.product
        if not self._products:
            raise JobError(f"'{name}' needs tb_product, which this app does not have.")
        if self._source.repeats_hits:
            raise JobError(
                f"'{name}' cannot be reported: an event join has may_multiply, so a product cannot"
                " be matched with one hit. Query tb_product instead."
            )
        if "hit_row" not in self._products or self._any(table, self._dates, "hit.hit_row IS NULL"):
            raise JobError(
                f"'{name}' needs hit_row, which {table} lacks on dates that an older release built."
                f" {_REBUILD}"
            )

    def _variable(self, name: str) -> Dimension | None:
        column = self._column(name, DIMENSIONS, lambda one: one.name not in METRIC_OF)
        if column is None:
            found = DIMENSIONS.get(plain(name))
            column = self._events.get(found.column or "") if found else None
            if not (found and column):
                return found
            if not (column.name.startswith("cust_field") or _is_retyped(column, found)):
                return found
        return self._of_column(column)

    def _of_column(self, column: _Column) -> Dimension:
        built_in, kind = _DIMENSION_OF.get(column.name), _kind(column.type)
        if kind is None:
            raise JobError(f"{column.name} cannot be a dimension: its type is {column.type}.")
        if pa.types.is_list(column.type):
            found = dimensions.of_list(column.name, column.about, column.name)
        elif pa.types.is_boolean(column.type):
            text = f"lower(CAST(hit.{identifier(column.name)} AS TEXT))"
            found = Dimension(column.name, column.about, lambda _: text, column.name)
        else:
            found = dimensions.of_column(column.name, column.about, column.name, kind)
        is_evar = bool(built_in and built_in.name.startswith("evar"))
        if column.is_products and (column.function or not is_evar):
            if found.among:
                raise JobError(f"{column.name} cannot be a dimension: it is a list on a product.")
            return dimensions.of_products(found)
        if not built_in or _is_retyped(column, built_in):
            return found
        if column.is_users and not _keeps(column, built_in):
            return found
        if column.name in _SHOWN_AS_STORED:
            return replace(found, is_set=built_in.is_set, set_column=built_in.set_column)
        is_bound = is_evar and self._is_merchandising(built_in)
        return dimensions.merchandising(built_in) if is_bound else built_in

    def _is_merchandising(self, evar: Dimension) -> bool:
        own = self._products.get(evar.column or "")
        if int(evar.name.removeprefix("evar")) in self._source.merchandising_evars:
            return True
        nearby = self._dates.widened(_NEARBY_DAYS, _NEARBY_DAYS)
        is_filled = f"hit.{evar.column} IS NOT NULL"
        # A mapping may only tidy the product's value, as `lower(cust_field7)` does.
        itself = rf"(?<!event\.)\b{evar.column}\b"
        if not own or _is_retyped(own, evar):
            return False
        if own.function and not re.search(itself, own.function, re.I):
            return False
        return self._any(self._source.product, nearby, is_filled)

    @cached_property
    def _classifications(self) -> list[tuple[str, str]]:
        if not self._source.classification:
            return []
        table = identifier(self._source.classification)
        return self._ask(
            f"SELECT DISTINCT hit.dimension, hit.name FROM {table} AS hit ORDER BY 1, 2"
        )

    def _classified(self, name: str) -> Dimension | None:
        """Resolves `campaign.Owner`. Either half may have full stops of its own."""
        for stop in re.finditer(r"\.", name):
            base, wanted = self._variable(name[: stop.start()]), name[stop.end() :].strip()
            if base is None:
                continue
            own = [pair for pair in self._classifications if self._is_named(pair[0], base)]
            same = [pair for pair in own if plain(pair[1]) == plain(wanted)]
            if same:
                return base.classified(*min(same, key=lambda pair: pair[1] != wanted))
            if own:
                known = (f"{name[: stop.start()]}.{column}" for _, column in own)
                raise _no_such("classification", name, known)
            if any(self._is_named(one, base) for one in self._source.classified):
                raise JobError(
                    f"The classification of {base.name} has not been loaded yet. The daemon does"
                    " that, as does: watcherd --once"
                )
            raise JobError(f"{base.name} has no classification. Add one to `classifications`.")
        return None

    def _is_named(self, name: str, dimension: Dimension) -> bool:
        named = self._variable(name)
        return named is not None and named.name == dimension.name

    def _metric(self, name: str) -> Metric | Formula | None:
        column = self._column(name, _METRICS, lambda one: one.is_metric)
        if column is None and plain(name) in metrics.RATIOS:
            return metrics.RATIOS[plain(name)][0]
        found = METRIC_OF.get(column.name) if column else _METRICS.get(plain(name))
        if column and not found:
            define = metrics.of_lines if column.is_products else metrics.of_column
            return define(column.name, column.about, column.name)
        return found and self._as_stored(found)

    def _as_stored(self, metric: Metric) -> Metric:
        """Adapts a built-in metric to tables that lack its column, or have a mapping for it."""
        if metric.column is None:
            return metric
        own, of_lines = self._events.get(metric.column), self._products.get(metric.column)
        if metric.event is None:
            self._check_built(metric.name, metric.column, self._dates)
        if own is None:  # no hit has had this event
            return replace(metric, value=lambda _: "0", by_line=False)
        if of_lines and of_lines.function and metric.event and not own.function:
            return metrics.of_lines(metric.name, metric.about, metric.column)
        is_hits_alone = metric.event and own.function and not (of_lines and of_lines.function)
        return replace(metric, by_line=False) if is_hits_alone or not of_lines else metric

    def _column(
        self, name: str, built_in: Mapping[str, object], fits: Callable[[_Column], bool]
    ) -> _Column | None:
        """Finds a column by its label or name, unless the name is a built-in one."""
        folded = plain(name)
        tests: list[Callable[[_Column], bool]] = [lambda one: one.label == name != folded]
        if folded not in built_in:
            tests += [lambda one: plain(one.label or "") == folded, lambda one: one.name == folded]
        for is_it in tests:
            for columns in (self._events, self._products):
                found = [one for one in columns.values() if is_it(one) and fits(one)]
                if len(found) > 1:
                    names = listed([one.name for one in found])
                    raise JobError(f"'{name}' is the label of {names}. Name one of those.")
                if found:
                    return found[0]
        return None

    def _any(self, table: str | None, dates: Dates, *conditions: str) -> bool:
        query = Query(self._source, dates)
        select = Scan(query, query.table(table), dates).select({"found": "1"}, *conditions)
        return bool(self._ask(f"{select} LIMIT 1"))


def _columns(table: Table | None, *, is_products: bool) -> Iterator[_Column]:
    if table and table.info:
        labels, functions = table.info.labels, functions_of(table.info)
        for field in table.schema:
            name = field.name
            yield _Column(name, field.type, labels.get(name), functions.get(name), is_products)


def _kind(data_type: pa.DataType) -> Kind | None:
    if pa.types.is_list(data_type):
        return (
            "text"
            if _kind(data_type.value_type) and not pa.types.is_nested(data_type.value_type)
            else None
        )
    if pa.types.is_string(data_type) or pa.types.is_boolean(data_type):
        return "text"
    if pa.types.is_date(data_type):
        return "date"
    kinds = (pa.types.is_integer, pa.types.is_decimal, pa.types.is_floating)
    return "number" if any(is_kind(data_type) for is_kind in kinds) else None


def _is_retyped(column: _Column, dimension: Dimension) -> bool:
    """Says whether a mapping gave a built-in dimension's column another type of values."""
    shape = (_kind(column.type), pa.types.is_list(column.type))
    is_same = shape == (dimension.kind, bool(dimension.among))
    return bool(column.function) and (not is_same or pa.types.is_boolean(column.type))


def _keeps(column: _Column, variable: Dimension) -> bool:
    """Says whether a mapped column still holds its own variable, as `lower(post_evar5)` does."""
    names = rf"\b((post_)?{variable.name}|{column.name})\b"
    return bool(re.search(names, column.function or "", re.I))


def _no_such(kind: str, name: str, known: Iterable[str]) -> JobError:
    by_plain = {plain(one): one for one in reversed(list(known))}
    nearest = [by_plain[one] for one in get_close_matches(plain(name), by_plain, n=3)]
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return JobError(
        f"There is no {kind} '{name}'.{hint} To list them: watcherctl report APP --names"
    )
