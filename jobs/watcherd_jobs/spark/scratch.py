"""Gives a task a temporary folder for hit data."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory


def task_folder() -> TemporaryDirectory[str]:
    """Makes a temporary folder inside Spark's own, which is cleared even if the task is killed."""
    sparks = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0]
    is_there = sparks and Path(sparks).is_dir()
    return TemporaryDirectory(prefix="watcherd-", dir=sparks if is_there else None)
