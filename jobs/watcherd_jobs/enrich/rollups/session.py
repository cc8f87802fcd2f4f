"""The session process: one row for each visit on each day."""

from typing import TYPE_CHECKING

from watcherd.contract.result import EnrichFigures
from watcherd.contract.spec import Spec
from watcherd_jobs.enrich.rollups.process import roll_up
from watcherd_jobs.lake import Lake
from watcherd_jobs.spark.tasks import Progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def run(spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress) -> EnrichFigures:
    return roll_up(spark, lake, spec, "session", progress)
