"""Makes `_id` from Adobe's hit id, which is only nearly unique, and a digest of who and when.

Hits that agree even in that are *twins*. The event process leaves twins only within one delivery,
where they are numbered in the order of their content, so the order of files plays no part.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.building.sources import EventFile, Reader
from watcherd_jobs.connector.fields.parsing import hex_pair, unsigned
from watcherd_jobs.dictionaries import decoded
from watcherd_jobs.hits.filters import DUPLICATE_HITS
from watcherd_jobs.hits.hits import HIT_ID_COLUMNS, TIME_COLUMNS, Hits
from watcherd_jobs.hits.values import TEXT, Numbers, numbers, spread, whole, without

ID_COLUMNS = (*HIT_ID_COLUMNS, *TIME_COLUMNS)

Twins = tuple[Numbers, Numbers]  # rows of some hits, and the number of each, from 2

_HIT_ID = ("hitid_high", "hitid_low")
_WHO = (*_HIT_ID, "post_visid_high", "post_visid_low", "visit_num", "visit_page_num")
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # so that near halves seldom add up to the same number


def event_ids(reader: Reader, hits: Hits, twins: Twins | None) -> pa.Array:
    """Returns the `_id` of each hit. `twins` must name rows of these very hits."""
    digests = _in_sql("upper(left(md5(text), 16))", _keys(reader, hits))
    own = hex_pair(*map(hits.text, _HIT_ID))
    ids = pc.coalesce(pc.binary_join_element_wise(own, digests, "-"), digests)
    if twins is None:
        return ids
    suffixes = spread(pa.array(twins[1]).cast(TEXT), twins[0], hits.count)
    return pc.binary_join_element_wise(ids, suffixes, "-", null_handling="skip")


def find_twins(reader: Reader, sources: Sequence[EventFile]) -> dict[str, Twins]:
    """Finds and numbers the twins among the slices of one date and delivery, by address."""
    # Only hits that share a hit id can be twins, and those are few.
    suspects = _repeated([_hit_numbers(reader, source) for source in sources])
    keys = [_key_hashes(reader, *one) for one in zip(sources, suspects, strict=True)]
    found = []
    for index, among in enumerate(_repeated(keys)):
        if len(rows := suspects[index][among]):
            contents = _contents(reader, sources[index], rows)
            found.append((keys[index][among], contents, np.full(len(rows), index), rows))
    if not found:
        return {}
    key, content, file, row = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((content, key))
    key, file, row = key[order], file[order], row[order]
    number = np.arange(len(key)) - np.searchsorted(key, key) + 1
    return {
        source.file.address: (row[later], number[later])
        for index, source in enumerate(sources)
        if (later := (file == index) & (number > 1)).any()
    }


def twins_in(sources: Sequence[EventFile], twins: Mapping[str, Twins]) -> Twins | None:
    """Gives the twins among the rows of `sources`, which are taken one after another."""
    found, start = [], 0
    for source in sources:
        if own := twins.get(source.file.address):
            found.append(np.stack([own[0] + start, own[1]]))
        start += source.file.rows
    return tuple(np.hstack(found)) if found else None


def _repeated(parts: Sequence[Numbers]) -> list[Numbers]:
    """Returns the positions, in each part, of the numbers that occur twice or more in all."""
    every = np.sort(np.concatenate(parts))
    repeated = every[1:][every[1:] == every[:-1]]
    return [np.flatnonzero(np.isin(own, repeated)) for own in parts]


def _hit_numbers(reader: Reader, source: EventFile) -> Numbers:
    """Gives each hit a number, which is the same for hits with the same hit id."""
    hits = reader.event_hits(source, _HIT_ID)
    high, low = (numbers(unsigned(hits.text(half)).fill_null(0)) for half in _HIT_ID)
    return np.asarray(high * _SPREAD + low)


def _key_hashes(reader: Reader, source: EventFile, rows: Numbers) -> Numbers:
    if not len(rows):
        return np.zeros(0, np.uint64)
    return _hashes(_keys(reader, reader.event_hits(source, ID_COLUMNS).take(rows)))


def _keys(reader: Reader, hits: Hits) -> pa.Array:
    # The period joins the key where the event process cannot remove a hit sent in two deliveries.
    period = decoded(hits.period)
    if DUPLICATE_HITS not in reader.app.enrich["event"].default_filters_off:
        period = without(period, hits.identity.is_valid())
    times = (hits.seconds.cast(TEXT), hits.wall_clock.cast(pa.int64()).cast(TEXT))
    return _joined([*map(hits.text, _WHO), *times, period])


def _contents(reader: Reader, source: EventFile, rows: Numbers) -> Numbers:
    columns = sorted(source.raw_files[0].columns)
    hits = reader.event_hits(source, columns).take(rows)
    return _hashes(_joined([hits.text(column) for column in columns]))


def _joined(parts: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "\t", null_handling="replace")


def _hashes(texts: pa.Array) -> Numbers:
    return numbers(_in_sql("md5_number_lower(text)", texts))


def _in_sql(expression: str, texts: pa.Array) -> pa.Array:
    """Evaluates a DuckDB expression over `text`, because Arrow has no hash function."""
    with _database().cursor() as cursor:
        rows = cursor.from_arrow(pa.table({"text": texts}))
        return whole(rows.select(expression).to_arrow_table()[0])


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1})
