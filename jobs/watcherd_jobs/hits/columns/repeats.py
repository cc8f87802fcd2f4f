"""Counts a hit once for a product that is on several of its lines, as Adobe's reports do."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.hits.columns.product_columns import HIT_METRICS
from watcherd_jobs.hits.values import Numbers, numbers, whole


def once_a_product(
    rows: pa.Table, hits: Numbers, hit_events: pa.Array, except_for: Collection[str] = ()
) -> pa.Table:
    """Leaves each of a hit's own metrics only on the first line of each product that has it.

    `hits` has a number for each row's hit, and `hit_events` the custom events that the row takes
    from its hit. The rows are final: a mapping may have merged products, or a filter removed lines.
    """
    if "product" in rows.column_names:
        products = whole(rows["product"]).dictionary_encode(null_encoding="encode")
        groups = hits * len(products.dictionary) + numbers(products.indices)
    else:
        groups = hits
    _, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    lines = np.flatnonzero(sizes[places] > 1)
    if not len(lines):
        return rows

    taken = hit_events.take(lines)
    events, holders = numbers(pc.list_flatten(taken)), numbers(pc.list_parent_indices(taken))
    suspects = dict.fromkeys(HIT_METRICS, lines)
    suspects |= {f"cust_metric{n}": lines[holders[events == n]] for n in np.unique(events)}
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for name in (suspects.keys() & columns.keys()) - set(except_for):
        values, own = columns[name], suspects[name]
        counted = own[numbers(pc.not_equal(values.take(own), 0).fill_null(False))]
        is_repeat = np.zeros(rows.num_rows, bool)
        is_repeat[np.delete(counted, np.unique(groups[counted], return_index=True)[1])] = True
        nothing = pa.scalar(0 if name in HIT_METRICS else None, values.type)
        columns[name] = pc.if_else(is_repeat, nothing, values)
    return pa.table(columns)
