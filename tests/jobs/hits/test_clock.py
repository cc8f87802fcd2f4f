from datetime import datetime

import pyarrow as pa
import pytest

from watcherd_jobs.hits.clock import read_date_time


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("2026-03-02T10:00:01", datetime(2026, 3, 2, 10, 0, 1)),
        ("2026-03-02 10:05", datetime(2026, 3, 2, 10, 5)),
        ("2199-12-31 23:59:59", datetime(2199, 12, 31, 23, 59, 59)),
        ("2200-01-01 00:00:00", None),
        ("1899-12-31 23:59:59", None),
        ("2026-02-30 10:00:00", None),
        ("2026-03-02 10:00+01", None),
        ("2026-03-02", None),
        (None, None),
    ],
)
def test_one_unusual_time_among_usual_ones_is_judged_by_itself(text, time):
    times = read_date_time(pa.array(["2026-03-02 09:00:00", text]))
    assert times.to_pylist() == [datetime(2026, 3, 2, 9), time]
