from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from watcherd_jobs.hits.columns.sharing import shares
from watcherd_jobs.hits.values import AMOUNT


def amounts(*values):
    return pa.array([None if value is None else Decimal(value) for value in values], AMOUNT)


@pytest.mark.parametrize(
    ("total", "listed", "expected"),
    [
        (44, (10, 30), (11, 33)),
        (0, (10, 30), (0, 0)),
        (None, (10, 30), (None, None)),
        (180, (100, -10, 0), (200, -20, 0)),
        (10, (1, 1, 1), ("3.33333333", "3.33333334", "3.33333333")),
        (6, (0, 0), (3, 3)),
        (0, (10, -10), (10, -10)),
        (5, (10**14, 1 - 10**14), (10**14 + 2, 3 - 10**14)),
    ],
)
def test_a_hits_amount_is_shared_among_its_products(total, listed, expected):
    rows = np.array([0, *[3] * len(listed), 4])
    found = shares(amounts(0, *[total] * len(listed), 7), amounts(0, *listed, 2), rows)
    assert found == amounts(0, *expected, 7)


def test_no_products_have_no_shares():
    assert shares(amounts(), amounts(), np.zeros(0, np.int64)) == amounts()
