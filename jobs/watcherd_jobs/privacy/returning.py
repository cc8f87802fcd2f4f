"""An erased person who comes under an id that the list lacks: the whole visitor is erased too.

A load lists her id and leaves out all her hits. Rows that were stored earlier need an erasure, so
each app keeps the names of the additions that its erasures have applied, and asks for a run while
the list has others.
"""

import json
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

from watcherd.contract.places import ERASURES, applied_path
from watcherd.contract.privacy import VISITOR_ID, Erasure
from watcherd.contract.spec import Spec
from watcherd_jobs.hits.erased import IN_REJECTS, Erased
from watcherd_jobs.hits.stored import REJECTS
from watcherd_jobs.lake import DataFile, Lake
from watcherd_jobs.loader.judging import Load
from watcherd_jobs.privacy.finding import Finding, Search
from watcherd_jobs.privacy.searching import Found
from watcherd_jobs.spark.tasks import run_tasks

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_ADDITION = "met-"  # starts the name of a list's file that no command wrote


def list_visitors_met(
    spark: "SparkSession", lake: Lake, erased: Erased, loads: Sequence[Load]
) -> list[Load]:
    """Lists the visitors of the hits that were left out. Returns the loads to read again."""
    counts = [part.counts for load in loads for part in load.parts]
    found = Found()
    found.put_on(erased, VISITOR_ID, {one for own in counts for one in own.erased_visitors})
    found.put_on(erased, IN_REJECTS, {one for own in counts for one in own.erased_ecids})
    if not found.additions:
        return []
    if not lake.production:  # development changes nothing outside its folder
        for erasure in found.additions:
            _add(lake, erasure)
    # Only the additions, since the files' hashed columns are no longer as they were delivered.
    added, files = Erased(found.additions), [file for load in loads for file in load.files]
    kinds = ["rejects" if file.table.endswith(REJECTS) else "raw" for file in files]
    findings = _search(spark, lake, added, files, kinds)
    hers = {file.path for file, one in zip(files, findings, strict=True) if len(one.rows)}
    again = [load for load in loads if any(file.path in hers for file in load.files)]
    lake.discard(file for load in again for file in load.files)
    return again


def is_erasure_due(step: str, spark: "SparkSession", lake: Lake, spec: Spec) -> bool:
    """Called after each step. Says whether the app may hold rows of a visitor that a load met."""
    if step not in ("loader", "event") or lake.production or "erase" in spec.steps:
        return False
    if step == "event" and spec.app.enrich[step].has_expressions:
        _list_mapped_visitors(spark, lake, spec)
    additions = {name for name in files_of_list(lake) if name.startswith(_ADDITION)}
    return bool(additions and additions - _applied(lake, spec.app.prefix))


def files_of_list(lake: Lake) -> set[str]:
    return {one.base_name for one in lake.listing(ERASURES) if one.extension == "json"}


def note_applied(lake: Lake, prefix: str, files: set[str]) -> None:
    lake.write_bytes(applied_path(prefix), json.dumps(sorted(files)).encode())


def _list_mapped_visitors(spark: "SparkSession", lake: Lake, spec: Spec) -> None:
    """A mapped column or id is not in the feed, so it shows only once the events are built."""
    erased = Erased.read(lake)
    table = lake.table(spec.app.enrich["event"].table) if erased else None
    files = [file for file in table.files() if file.run_id == lake.run_id] if table else []
    findings = _search(spark, lake, erased, files, ["event"] * len(files))
    if any(len(one.rows) for one in findings):
        visitors = {visitor for one in findings for visitor in one.visitors}
        _add(lake, erased.erasure_of(VISITOR_ID, visitors))


def _search(
    spark: "SparkSession",
    lake: Lake,
    erased: Erased,
    files: Sequence[DataFile],
    kinds: Sequence[str],
) -> list[Finding]:
    searches = [Search(lake, file, kind) for file, kind in zip(files, kinds, strict=True)]
    return run_tasks(spark, lambda one: one.run(erased), searches, size=lambda one: one.file.size)


def _add(lake: Lake, erasure: Erasure) -> None:
    content = erasure.model_copy(update={"spares": ()}).content
    lake.write_bytes(f"{ERASURES}/{_ADDITION}{secrets.token_hex(16)}.json", content)


def _applied(lake: Lake, prefix: str) -> set[str]:
    return set(json.loads(lake.read_bytes(applied_path(prefix)) or b"[]"))
