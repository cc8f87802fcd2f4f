"""Spark puts a zipped pyspark first on the path, which every process has to compile anew."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


def prefer_installed_pyspark() -> None:
    """Only where the zips come from the installed package, so that the version is the same."""
    found = PathFinder.find_spec("pyspark", [p for p in sys.path if Path(p).is_dir()])
    if found and found.origin:
        package = Path(found.origin).resolve().parent
        if str(package / "python/lib/pyspark.zip") in map(_resolved, sys.path):
            sys.path[:] = [p for p in sys.path if not Path(_resolved(p)).is_relative_to(package)]


def _resolved(entry: str) -> str:
    return str(Path(entry).resolve())
