"""Finds out, after a step, whether an erased person has returned and so an erasure is due."""

from typing import TYPE_CHECKING

from watcherd.contract.privacy import VISITOR_ID
from watcherd.contract.spec import Spec
from watcherd_jobs.hits.additions import has_unapplied_additions, save_addition
from watcherd_jobs.hits.erased import Erased
from watcherd_jobs.lake import Lake
from watcherd_jobs.privacy.finding import Search
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def is_erasure_due(step: str, spark: "SparkSession", lake: Lake, spec: Spec) -> bool:
    """Says whether the app may hold rows of a visitor whom a load has added to the list."""
    if step not in ("loader", "event") or lake.production or "erase" in spec.steps:
        return False
    if step == "event" and spec.app.enrich[step].has_expressions:
        _list_mapped_visitors(spark, lake, spec)
    return has_unapplied_additions(lake, spec.app.prefix)


def _list_mapped_visitors(spark: "SparkSession", lake: Lake, spec: Spec) -> None:
    """Adds to the erasure list the visitors whose new rows in tb_event match an erasure.

    A mapped column or id first appears in tb_event, so the loader could not have matched it.
    """
    erased = Erased.read(lake)
    table = lake.table(spec.app.enrich["event"].table) if erased else None
    files = table.slices_built_by(lake.run_id) if table else []
    findings = run_tasks(
        spark, lambda file: Search(lake, file, "event").run(erased), files, size=lambda f: f.size
    )
    if any(len(one.rows) for one in findings):
        visitors = {visitor for one in findings for visitor in one.visitors}
        save_addition(lake, erased.erasure_of(VISITOR_ID, visitors))
