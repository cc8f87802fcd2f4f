"""Samples the newest real rows, as a process would hand them to the user's expressions."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.spec import AppSpec
from watcherd_jobs.building.bundles import PART
from watcherd_jobs.building.sources import EventFile, Reader, event_files, in_batches, raw_files
from watcherd_jobs.building.user_columns import Part, narrow_rows
from watcherd_jobs.enrich.event.process import EventPart
from watcherd_jobs.enrich.product import ProductPart
from watcherd_jobs.enrich.rollups.groups import GROUP_IDS, HIT_ORDER, ID, OWN, Batch, Day, Grouper
from watcherd_jobs.enrich.rollups.writing import narrow_grouped
from watcherd_jobs.expressions import Inputs
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.files import date_of
from watcherd_jobs.lineage import Lineage

_PERIODS = 24
_HITS = 50_000


def sample(
    lake: Lake, app: AppSpec, process: str, inputs: Inputs, limit: int
) -> tuple[pa.Table, pa.Table | None]:
    """Returns up to `limit` narrow rows and, for sessions and visitors, their hits."""
    reader, lineage = Reader(lake, app), Lineage(lake, app)
    if process == "event":
        stored = lineage.stored
        files = reversed(raw_files(stored, stored.periods()[-_PERIODS:]))
        return first_rows((EventPart(reader, raw) for raw in files), inputs, limit), None
    sources = _newest_events(lineage, inputs)
    if process == "product":
        return first_rows((ProductPart(reader, (one,)) for one in sources), inputs, limit), None
    groups, hits = _groups(Grouper(reader, process), sources, inputs, limit)
    return groups.rename_columns({PART: "_bucket"}), hits.rename_columns({PART: "_bucket"})


def first_rows(parts: Iterable[Part], inputs: Inputs, limit: int) -> pa.Table:
    tables = [narrow_rows({}, inputs.schema, 0)]
    for part in parts:
        tables.append(part.narrow(inputs))
        if sum(map(len, tables)) >= limit:
            break
    # Columns go last, because Arrow miscounts the rows of a table that has none.
    return pa.concat_tables(tables).slice(0, limit).select(inputs.schema.names)


def _newest_events(lineage: Lineage, inputs: Inputs) -> tuple[EventFile, ...]:
    table = lineage.table(lineage.event_table)
    files = table.newest_slices() if table else []
    return next(in_batches(event_files(lineage, files, inputs), _HITS), ())


def _groups(
    grouper: Grouper, sources: tuple[EventFile, ...], inputs: Inputs, limit: int
) -> tuple[pa.Table, pa.Table]:
    if not sources:
        return (
            pa.schema([*GROUP_IDS, *inputs.column_schema]).empty_table(),
            pa.schema([*GROUP_IDS, *HIT_ORDER, *inputs.hit_schema]).empty_table(),
        )
    batch = Batch(Day(date_of(sources[0].file), range(1), False, ()), OWN, sources)
    ((bucket, grouped),) = grouper.group(batch.day, [batch], batch.day.buckets)
    groups = narrow_grouped(grouper, bucket, grouped, inputs)[:limit]
    hits = grouper.narrow_hits(batch, inputs)
    return groups, hits.filter(pc.is_in(hits[ID], groups[ID].combine_chunks()))
