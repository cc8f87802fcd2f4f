"""Shares a hit's amount among its products, so that their sum is exactly the hit's."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd_jobs.hits.values import AMOUNT, Numbers, numbers, without

_STEPS = 10**AMOUNT.scale
# A sale and a discount that cancel out but for this part would give huge opposite shares.
_LEAST_REMAINDER = Fraction(1, 1000)


def shares(totals: pa.Array, listed: pa.Array, hit_rows: Numbers) -> pa.Array:
    """Returns each product's share of its hit's total.

    Each argument has one value for each product: its hit's total, its own amount in the product
    list, and its hit's row.
    """
    # Most hits are no order, and have nothing to share.
    has_amount = pc.or_(pc.not_equal(totals, 0), pc.not_equal(listed, 0)).fill_null(False)
    is_due = np.isin(hit_rows, hit_rows[numbers(has_amount)])
    wholes, parts = totals.filter(is_due).to_pylist(), listed.filter(is_due).to_pylist()
    starts = np.flatnonzero(np.diff(hit_rows[is_due], prepend=-1))
    found = [
        share
        for start, end in pairwise([*starts, len(parts)])
        for share in _split(Fraction(wholes[start]), list(map(Fraction, parts[start:end])))
    ]
    shared = pc.replace_with_mask(listed, pa.array(is_due), pa.array(found, AMOUNT))
    return without(shared, totals.is_null())


def _split(total: Fraction, parts: Sequence[Fraction]) -> list[Decimal]:
    """Splits the total in proportion to the parts.

    If the parts add up to nearly zero, each keeps its own amount and takes an equal share of the
    rest.
    """
    listed = sum(parts, Fraction())
    if abs(listed) > sum(abs(part) for part in parts) * _LEAST_REMAINDER:
        exact = [part * total / listed for part in parts]
    else:
        exact = [part + (total - listed) / len(parts) for part in parts]
    # Rounding the running sum, and not each share, loses nothing.
    running = [0, *(round(so_far * _STEPS) for so_far in accumulate(exact))]
    return [Decimal(end - start).scaleb(-AMOUNT.scale) for start, end in pairwise(running)]
