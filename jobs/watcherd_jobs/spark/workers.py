"""Spark's daemon for Python workers, without the work that watcherd's tasks have no use for."""

import sys
from importlib.abc import MetaPathFinder

from watcherd_jobs.spark.compat import serve_workers
from watcherd_jobs.spark.search_path import prefer_installed_pyspark

_IN_EVERY_TASK = ("pyarrow.compute", "pyarrow.parquet", "watcherd.contract.result")


class WithoutPandas(MetaPathFinder):
    """Hides pandas. pyarrow imports it if it can, which would cost each worker time and memory."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("watcherd's tasks do without pandas.", name=name)


def serve() -> None:
    prefer_installed_pyspark()
    sys.meta_path.insert(0, WithoutPandas())
    serve_workers(_IN_EVERY_TASK)


if __name__ == "__main__":
    serve()
