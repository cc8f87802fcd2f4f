"""Describes the columns of an app's tables, and which built-in dimension or metric each holds."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from watcherd_jobs.hits.columns.declaring import Column
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.columns.product_columns import PRODUCT_COLUMNS
from watcherd_jobs.lake import Table
from watcherd_jobs.reading.views import functions_of
from watcherd_jobs.reports import dimensions, metrics
from watcherd_jobs.reports.dimensions import PRODUCTS, Dimension, Kind

_ALL_DIMENSIONS = (*dimensions.NAMED_DIMENSIONS, *dimensions.NUMBERED_DIMENSIONS)
_ALL_METRICS = (*metrics.NAMED_METRICS, *metrics.NUMBERED_METRICS)
DIMENSIONS = {one.name: one for one in _ALL_DIMENSIONS}
METRICS = {one.name: one for one in _ALL_METRICS}
DIMENSION_OF = {one.column: one for one in _ALL_DIMENSIONS if one.among != PRODUCTS}
METRIC_OF = {one.column: one for one in _ALL_METRICS}
DEFAULTS: dict[str, Column[Any]] = {one.name: one for one in PRODUCT_COLUMNS}
DEFAULTS |= {one.name: one for one in EVENT_COLUMNS}
CUSTOM = re.compile(r"cust_(field|metric)\d+")


@dataclass(frozen=True)
class StoredColumn:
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
        return self.kind == "number" and (self.name in METRIC_OF or self.is_users)

    @property
    def about(self) -> str:
        default = DEFAULTS.get(self.name)
        return self.function or (default.label or default.description if default else self.name)

    @property
    def kind(self) -> Kind | None:
        return _kind(self.type)

    def is_retyped(self, dimension: Dimension) -> bool:
        """Says whether a mapping gave a built-in dimension's column another type of values."""
        is_same = (self.kind, pa.types.is_list(self.type)) == (
            dimension.kind,
            bool(dimension.among),
        )
        return bool(self.function) and (not is_same or pa.types.is_boolean(self.type))

    def keeps(self, variable: Dimension) -> bool:
        """Says whether a mapping keeps the column's own variable, as `lower(post_evar5)` does."""
        names = rf"\b((post_)?{variable.name}|{self.name})\b"
        return bool(re.search(names, self.function or "", re.I))


def columns_of(table: Table | None, *, is_products: bool) -> dict[str, StoredColumn]:
    if not (table and table.info):
        return {}
    labels, functions = table.info.labels, functions_of(table.info)
    return {
        name: StoredColumn(name, kind, labels.get(name), functions.get(name), is_products)
        for name, kind in zip(table.schema.names, table.schema.types, strict=True)
    }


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
