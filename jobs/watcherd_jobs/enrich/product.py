"""The product process: from tb_event, one row for each product in a hit."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from watcherd.contract.result import EnrichFigures
from watcherd.contract.spec import AppSpec, Spec
from watcherd_jobs.building.extent import drops_other_dates
from watcherd_jobs.building.output import Output, Written, with_mapped
from watcherd_jobs.building.scopes import plan_of
from watcherd_jobs.building.sources import (
    EventFile,
    Reader,
    dates_to_rebuild,
    event_files,
    event_table,
    in_batches,
)
from watcherd_jobs.building.user_columns import Mapped, build, narrow_rows
from watcherd_jobs.dictionaries import encoded_schema
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.hits.columns.declaring import Column, encoded, filled, schema_of
from watcherd_jobs.hits.columns.event_columns import EVENT_COLUMNS
from watcherd_jobs.hits.columns.product_columns import (
    LIST_COLUMNS,
    PRODUCT_COLUMNS,
    Products,
    once_a_product,
)
from watcherd_jobs.hits.event_ids import usual_ids
from watcherd_jobs.hits.values import numbers
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.spark.tasks import Progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_HITS_PER_PART = 80_000
_IDS = ("hit_id", "visitor_id", "session_id")


@dataclass(frozen=True)
class ProductPart:
    reader: Reader
    sources: tuple[EventFile, ...]  # all of one date
    overwritten: frozenset[str] = frozenset()  # columns that are mapped without their defaults

    @property
    def rows(self) -> int:
        return sum(source.file.rows for source in self.sources)

    @property
    def size(self) -> int:
        return sum(source.file.size for source in self.sources)

    def narrow(self, inputs: Inputs) -> pa.Table:
        columns = [column for column in PRODUCT_COLUMNS if column.name in inputs.columns]
        tables = []
        for source in self.sources:
            products = self._products(source, columns)
            of_hits = self.reader.hit_inputs(source, inputs)
            arrays = {name: values.take(products.hit_rows) for name, values in of_hits.items()}
            arrays |= filled(columns, products)
            tables.append(narrow_rows(arrays, inputs.schema, products.count))
        return pa.concat_tables(tables)

    def write(self, mapped: Mapped | None) -> Written:
        products = [self._products(source, PRODUCT_COLUMNS) for source in self.sources]
        written = Written(rows_in=sum(each.count for each in products))
        rows = product_rows(products, mapped, self.overwritten)
        partition = {EVENT_DATE: self.sources[0].file.partition[EVENT_DATE]}
        Output(self.reader.lake, self.reader.app, "product").write(written, partition, rows)
        return written

    def _products(self, source: EventFile, columns: Sequence[Column[Products]]) -> Products:
        shared = _shared_amounts(self.reader.app)
        needed = {*LIST_COLUMNS, *shared, *(name for column in columns for name in column.reads)}
        schema = schema_of(column for column in EVENT_COLUMNS if column.name in needed)
        events = self.reader.lake.read(source.file, encoded_schema(schema, except_for=_IDS))
        return Products(events, usual_ids(self.reader.lookup(source.record, "event")), shared)


def product_rows(
    products: Sequence[Products], mapped: Mapped | None = None, overwritten: Collection[str] = ()
) -> pa.Table:
    """Makes the rows of tb_product as they are written, after the user's mapping and filters."""
    tables = [pa.table(encoded(PRODUCT_COLUMNS, each)) for each in products]
    rows = pa.concat_tables(tables, promote_options="default")
    if not rows.num_rows:
        return rows
    hits = np.cumsum(numbers(rows["product_position"]) == 1)
    hit_events = pa.concat_arrays([each.hit_events for each in products])
    if mapped is None:
        return once_a_product(rows, hits, hit_events)
    lines, columns = mapped.rows, mapped.columns
    if mapped.earlier and len(lines):
        # A hit may have begun in the piece before, whose lines then count first.
        start = np.searchsorted(hits[mapped.earlier.rows], hits[lines[0]])
        lines = np.concatenate([mapped.earlier.rows[start:], lines])
        columns = pa.concat_tables([mapped.earlier.columns.slice(start), columns])
    rows = rows.take(lines)
    rows = with_mapped({name: rows[name] for name in rows.column_names}, columns)
    rows = once_a_product(rows, hits[lines], hit_events.take(lines), overwritten)
    return rows.slice(len(lines) - len(mapped.rows))


def _shared_amounts(app: AppSpec) -> set[str]:
    """Picks the amounts that the event mapping replaces and the product mapping does not."""
    return {"units", "revenue"} & (app.enrich["event"].computed - app.enrich["product"].computed)


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> EnrichFigures:
    lineage, output = Lineage(lake, spec.app), Output(lake, spec.app, "product")
    name, plan = output.spec.table, plan_of(lake, spec.app, "product")
    dates = dates_to_rebuild(lineage, spec, name)
    dates = lineage.without_frozen(name, dates, replaces=drops_other_dates(spec))
    parts = product_parts(lineage, dates, plan.inputs if plan else None)
    written, mapped = build(spark, parts, plan, progress)
    output.check(written)
    output.commit_dates(spark, spec, lineage, written, mapped, dates)
    return output.figures(written, dates)


def product_parts(
    lineage: Lineage, dates: Collection[date], inputs: Inputs | None
) -> list[ProductPart]:
    reader, events = Reader(lineage.lake, lineage.app), event_table(lineage)
    days = (events.slices_on([day]) for day in sorted(dates))
    mapped = frozenset(lineage.app.enrich["product"].computed)
    overwritten = mapped.difference(inputs.columns if inputs else ())
    return [
        ProductPart(reader, batch, overwritten)
        for files in days
        for batch in in_batches(event_files(lineage, files, inputs), _HITS_PER_PART)
    ]
