"""Spark's daemon for Python workers, without the work that watcherd's tasks have no use for."""

import sys

from watcherd_jobs.spark.compat import serve_workers
from watcherd_jobs.spark.search_path import prefer_installed_pyspark
from watcherd_jobs.spark.without_pandas import WithoutPandas

_IN_EVERY_TASK = ("pyarrow.compute", "pyarrow.parquet", "watcherd.contract.result")


def serve() -> None:
    prefer_installed_pyspark()
    sys.meta_path.insert(0, WithoutPandas())
    serve_workers(_IN_EVERY_TASK)


if __name__ == "__main__":
    serve()
