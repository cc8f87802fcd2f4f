"""Loads Spark SQL's classes while other work goes on, since that takes seconds on one core."""

import logging
from collections.abc import Callable
from importlib import import_module
from threading import Thread

import pyarrow as pa
from pyspark import SparkContext
from pyspark.sql import SparkSession

from watcherd_jobs.expressions.jvm.analysis import Analyser
from watcherd_jobs.spark.arrow import frame_of
from watcherd_jobs.spark.compat import load_catalyst, plan_without_running

log = logging.getLogger(__name__)

_TASKS = "watcherd_jobs.building.user_columns"


def in_background(work: Callable[[], None]) -> None:
    def attempt() -> None:
        try:
            work()
        except Exception as error:  # the run may have ended, and nothing depends on this
            log.debug("Spark was not warmed up: %s", error)

    Thread(target=attempt, name="warm-up", daemon=True).start()


def start_workers(context: SparkContext) -> None:
    """Has Python's workers start and import, while the driver waits for Spark SQL."""
    slots = context.defaultParallelism
    context.parallelize(range(slots), slots).map(lambda _: import_module(_TASKS)).count()


def warm_up(session: Callable[[], SparkSession]) -> None:
    load_catalyst()
    _plan_a_query(Analyser(session()).spark)


def _plan_a_query(spark: SparkSession) -> None:
    """Plans a query like those of expressions. It is never run, so it takes no task's slot."""
    keys = frame_of(spark, pa.table({"key": ["1"]})).selectExpr("trim(key) AS key")
    rows = spark.range(1).mapInArrow(lambda batches: batches, "text string")
    joined = rows.join(keys.hint("broadcast"), rows.text == keys.key, "left")
    mapped = joined.selectExpr("cast(text AS int) > 1 AS value").repartition(2)
    plan_without_running(mapped.mapInArrow(lambda batches: batches, "done string"))
