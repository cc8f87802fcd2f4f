"""Imports the installed pyspark, since every process would have to compile Spark's zip anew."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


def prefer_installed_pyspark() -> None:
    """Takes Spark's zips off `sys.path`, so that the installed pyspark is imported instead.

    It does so only if the zips belong to that package, since the versions are then sure to match.
    """
    found = PathFinder.find_spec("pyspark", [p for p in sys.path if Path(p).is_dir()])
    if found and found.origin:
        package = Path(found.origin).resolve().parent
        if str(package / "python/lib/pyspark.zip") in map(_resolved, sys.path):
            sys.path[:] = [p for p in sys.path if not Path(_resolved(p)).is_relative_to(package)]


def _resolved(entry: str) -> str:
    return str(Path(entry).resolve())
