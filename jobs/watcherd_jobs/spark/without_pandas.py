"""Keeps pyarrow from importing pandas, which it does if it can, at a cost in time and memory."""

import sys

from watcherd_jobs.spark.workers import WithoutPandas


def keep_arrow_from_pandas() -> None:
    """Hides pandas while Arrow makes its first value, which is when it would import pandas."""
    import pyarrow as pa

    sys.meta_path.insert(0, hiding := WithoutPandas())
    pa.scalar(0)
    sys.meta_path.remove(hiding)
