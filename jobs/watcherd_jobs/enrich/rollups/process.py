"""The session and visitor processes, which build one row for each visit or visitor on each day."""

from collections.abc import Callable, Collection
from datetime import date
from itertools import chain, starmap
from math import ceil
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from watcherd.contract.result import EnrichFigures
from watcherd.contract.spec import Spec
from watcherd_jobs.building import user_columns
from watcherd_jobs.building.extent import drops_other_dates
from watcherd_jobs.building.output import (
    NO_COLUMNS,
    Output,
    Written,
    unbalanced,
)
from watcherd_jobs.building.scopes import plan_of
from watcherd_jobs.building.sources import Reader, dates_to_rebuild, event_table
from watcherd_jobs.enrich.rollups.groups import OWN, Batch, Day, Grouped, Grouper
from watcherd_jobs.enrich.rollups.planning import Planner
from watcherd_jobs.enrich.rollups.writing import pickled_bucket, write_grouped, write_mapped
from watcherd_jobs.lake import Lake
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.spark.shuffle import shuffled, spans_of
from watcherd_jobs.spark.tasks import Progress

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import SparkSession

    from watcherd_jobs.expressions import ExpressionPlan

Outcome = TypeVar("Outcome")

# A task that reads a whole date groups this many of its buckets.
_BUCKETS_PER_TASK = 4
# If more tasks than this would each read a whole date, a shuffle costs no more.
MOST_READS = 3


def run(
    spark: "SparkSession", lake: Lake, spec: Spec, progress: Progress, step: str
) -> EnrichFigures:
    lineage, output = Lineage(lake, spec.app), Output(lake, spec.app, step)
    event_table(lineage)  # refuses an app that has none
    name, plan = output.spec.table, plan_of(lake, spec.app, step)
    planner = Planner(Grouper(Reader(lake, spec.app), step), lineage, plan.inputs if plan else None)
    dates = dates_to_rebuild(lineage, spec, name)
    keeps_others = not drops_other_dates(spec)
    if plan and keeps_others:
        # Filters judge whole visits, and the user's columns may hide the flags of cut ones.
        dates |= _allowed(planner.neighbours(dates), lineage, spec, name)
    dates = lineage.without_frozen(name, dates, replaces=not keeps_others)
    written, mapped = _build(
        spark, planner, dates, plan, checks_neighbours=keeps_others and not plan
    )
    progress(0.8)
    outdated = _allowed({day for part in written for day in part.outdated}, lineage, spec, name)
    if outdated := lineage.without_frozen(name, outdated, replaces=False):
        written += _build(spark, planner, outdated, plan, checks_neighbours=False)[0]
        dates |= outdated
    output.check(written)
    output.commit_dates(spark, spec, lineage, written, mapped, dates)
    return output.figures(written, dates)


def _allowed(neighbours: set[date], lineage: Lineage, spec: Spec, name: str) -> set[date]:
    """Returns the neighbouring dates that this run may rebuild too.

    An upgrade may rebuild only those built with today's settings, or it would apply a config edit
    to dates that nobody asked for.
    """
    return lineage.unedited(name, neighbours) if spec.is_upgrade else neighbours


def _build(
    spark: "SparkSession",
    planner: Planner,
    dates: Collection[date],
    plan: "ExpressionPlan | None",
    checks_neighbours: bool,
) -> tuple[list[Written], pa.Schema]:
    grouper, batches = planner.grouper, planner.batches(dates, checks_neighbours)
    hits = sum(map(planner.hits_on, dates))
    if plan:
        buckets = _grouped(spark, grouper, batches, hits, pickled_bucket)
        every = list(chain(*batches.values()))
        count = sum(len(day.buckets) for day in batches)
        outcomes, mapped = write_mapped(spark, grouper, plan, buckets, every, count, hits)
    else:
        writing = _grouped(
            spark, grouper, batches, hits, lambda _, one: (one.hits, write_grouped(grouper, one))
        )
        outcomes, mapped = writing.collect() if batches else [], NO_COLUMNS
    if (grouped_hits := sum(count for count, _ in outcomes)) != hits:
        table = grouper.reader.app.enrich[grouper.process].table
        raise unbalanced(table, f"{grouped_hits} hits grouped of {hits}")
    return [written for _, written in outcomes], mapped


def _grouped(
    spark: "SparkSession",
    grouper: Grouper,
    batches: dict[Day, list[Batch]],
    hits: int,
    work: Callable[[int, Grouped], Outcome],
) -> "RDD[Outcome]":
    """Groups the hits into buckets, and calls `work(number, rows)` on each.

    Up to a few million hits, it is cheaper for each task to read the whole date and keep its own
    buckets. Only larger dates are shuffled. `work` comes before the union of the two, since after
    it Spark would start a second Python process.
    """
    reads = {day: _reads(grouper, day, own) for day, own in batches.items()}
    large = {day: own for day, own in batches.items() if reads[day] > MOST_READS}
    small = [
        (day, own, span)
        for day, own in batches.items()
        if day not in large
        for span in spans_of(day.buckets, reads[day])
    ]
    tasks = user_columns.task_count(spark, len(small), hits)
    reading = spark.sparkContext.parallelize(small, tasks)
    outcomes = reading.flatMap(lambda item: starmap(work, grouper.group(*item)))
    if not large:
        return outcomes
    days = {bucket: day for day in large for bucket in day.buckets}
    sorted_out = shuffled(spark, {day.buckets: own for day, own in large.items()}, grouper.parcel)
    return outcomes + sorted_out.map(lambda b: work(b[0], grouper.finish(days[b[0]], b[1])))


def _reads(grouper: Grouper, day: Day, batches: list[Batch]) -> int:
    """Returns how many tasks would share a date's buckets, if it were not shuffled.

    Where a task must hold the neighbouring dates' hits too, it takes fewer buckets.
    """
    dates = {OWN, *(batch.purpose for batch in batches if grouper.needs_hits(batch))}
    return ceil(len(day.buckets) / (_BUCKETS_PER_TASK // len(dates)))
