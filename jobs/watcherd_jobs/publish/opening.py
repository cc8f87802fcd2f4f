"""Opens a target of any kind. A kind's libraries are imported on its first use."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from watcherd.contract.publish import PublishSpec
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.tables import Publisher

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@contextmanager
def open_publisher(spark: "SparkSession", lake: Lake, publish: PublishSpec) -> Iterator[Publisher]:
    kind = publish.target.type
    try:
        module = import_module(f"watcherd_jobs.publish.targets.{kind}")
    except ImportError as error:
        raise JobError(
            f"Publishing to {kind} needs a package that Spark's Python lacks ({error})."
            f" Run: pip install {shlex.quote(publish.target.package)}"
        ) from None
    with module.opened(spark, lake, publish.target) as publisher:
        yield publisher
