"""Runs a spec's steps in order, and keeps its result up to date."""

import logging
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from watcherd.contract.access import Credentials
from watcherd.contract.inventory import Inventory
from watcherd.contract.result import Figures, Result, StepResult
from watcherd.contract.spec import UPKEEP, Spec, process_of, upstream_of
from watcherd_jobs.errors import JobError, describe
from watcherd_jobs.hits.stored import RAW
from watcherd_jobs.lake import Lake, disk
from watcherd_jobs.lake.guard import Guard
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.lineage.first_format import upgrade
from watcherd_jobs.lineage.inventory import take_inventory
from watcherd_jobs.privacy.returning import is_erasure_due
from watcherd_jobs.publish.loads import record_after
from watcherd_jobs.spark.tasks import Progress

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

log = logging.getLogger(__name__)

PROCESSES = {
    "loader": "watcherd_jobs.loader.process:run",
    "event": "watcherd_jobs.enrich.event.process:run",
    "product": "watcherd_jobs.enrich.product:run",
    "session": "watcherd_jobs.enrich.rollups.session:run",
    "visitor": "watcherd_jobs.enrich.rollups.visitor:run",
    "connector": "watcherd_jobs.connector.process:run",
    "audit": "watcherd_jobs.audit.process:run",
    "publish": "watcherd_jobs.publish.process:run",
    "maintain": "watcherd_jobs.maintain.process:run",
    "erase": "watcherd_jobs.privacy.erase:run",
    "scrub": "watcherd_jobs.privacy.scrub:run",
    "purge": "watcherd_jobs.privacy.purge:run",
}
# These build no Spark SQL, which needs a live session, so theirs can wait for its first use.
_TASKS_ONLY = {"loader", "audit", "publish", *UPKEEP}
_PROGRESS_INTERVAL = 1.0
_FILE_CLOCK_LAG = timedelta(seconds=1)  # files are dated by a coarser clock


def run_steps(spec: Spec, credentials: Credentials, spark: Callable[[], "SparkSession"]) -> Result:
    """`spark` starts the session, or gives the one that it has started."""
    development = spec.app.development
    production = Lake(development.production, credentials) if development else None
    store = Lake(spec.app.store, credentials, spec.run_id, production)
    report = _Report(spec, credentials)
    unbuilt: set[str] = set()
    is_upgraded = False
    for name in spec.steps:
        if cause := next((one for one in upstream_of(name) if one in unbuilt), None):
            log.warning("%s: skipped, because %s failed", name, cause)
            continue
        report.start(name)
        began = datetime.now(UTC) - _FILE_CLOCK_LAG
        try:
            if not is_upgraded:
                upgrade(Lineage(_guarded(store, spec), spec.app))
                is_upgraded = True
            figures = _run_process(name, spark, _guarded(store, spec), spec, report.progress)
            record_after(name, figures, _guarded(store, spec), spec)
            is_due = is_erasure_due(name, cast("SparkSession", _OnFirstUse(spark)), store, spec)
        except Exception as error:
            with suppress(Exception):  # the commits before it; else the next run finds them
                record_after(name, None, _guarded(store, spec), spec)
            if disk.is_full(error):
                store.discard_uncommitted(began)
            text, retryable, redacted = describe(error)
            texts = (text, redacted, traceback.format_exc())
            text, redacted, trace = map(credentials.blanked_in, texts)
            log.error("%s: failed. %s\n%s", name, text, trace)
            report.end(status="failed", error=text, redacted_error=redacted, retryable=retryable)
            unbuilt.add(name)
        else:
            report.end(status="succeeded", figures=figures, progress=1.0, erasure_due=is_due)
    return report.save(finished=True, inventory=_inventory(store, spec))


def _guarded(store: Lake, spec: Spec) -> Lake:
    """Gives a piece of work a lake that commits only while all that it has read still stands."""
    app = spec.app
    sources = frozenset([app.table(RAW), *Lineage(store, app).processes])
    return replace(store, guard=Guard(store, app.prefix, sources, spec.submit))


def _inventory(store: Lake, spec: Spec) -> Inventory | None:
    if spec.app.development or not spec.submit:
        return None
    lineage = Lineage(store, spec.app)
    try:
        inventory = take_inventory(lineage, spec.known_months)
        lineage.stored.save_index()
    except Exception as error:  # the steps stand, and the daemon asks again
        log.warning("The store could not be summed up: %s", describe(error)[0])
        return None
    return inventory


def _run_process(
    name: str, spark: Callable[[], "SparkSession"], lake: Lake, spec: Spec, progress: Progress
) -> Figures:
    extras: list[object] = [spec.publish[name]] if name in spec.publish else []
    if name == "loader":
        extras.append(partial(_check_first_deliveries, spark, lake, spec))
    name = process_of(name)
    if name not in PROCESSES:
        raise JobError(f"These jobs have no process '{name}'. Give Spark the daemon's version.")
    session = _OnFirstUse(spark) if name in _TASKS_ONLY else spark()
    return cast(Figures, resolve_name(PROCESSES[name])(session, lake, spec, progress, *extras))


def _check_first_deliveries(
    spark: Callable[[], "SparkSession"],
    lake: Lake,
    spec: Spec,
    columns: Sequence[str],
    lookups: set[str],
) -> None:
    """A first version deploys itself unchecked, before anyone knows the feed's columns."""
    if "event" in spec.steps and any(one.has_entries for one in spec.app.enrich.values()):
        from watcherd_jobs.building.checking import AppCheck
        from watcherd_jobs.building.scopes import Unloaded

        AppCheck(spark, lake, spec.app, Unloaded(columns, lookups)).raise_if_wrong()


class _OnFirstUse:
    def __init__(self, spark: Callable[[], "SparkSession"]) -> None:
        self._spark = spark

    def __getattr__(self, name: str) -> Any:
        return getattr(self._spark(), name)


class _Report:
    def __init__(self, spec: Spec, credentials: Credentials) -> None:
        folder, self._name = spec.result.split()
        self._folder = Lake(folder, credentials)
        self._run_id = spec.run_id
        self._steps: list[StepResult] = []
        self._saved_at = 0.0

    def start(self, name: str) -> None:
        log.info("%s: started", name)
        self._steps.append(StepResult(name=name, status="running", started_at=datetime.now(UTC)))
        self.save()

    def progress(self, share: float) -> None:
        self._update(progress=min(max(share, self._steps[-1].progress), 1.0))
        if time.monotonic() - self._saved_at >= _PROGRESS_INTERVAL:
            try:
                self.save()
            except OSError as error:  # not worth a step
                log.warning("Progress could not be saved: %s", error)

    def end(self, **outcome: object) -> None:
        now = datetime.now(UTC)
        step = self._update(ended_at=now, **outcome)
        if step.status == "succeeded":
            log.info("%s: done in %.1f s", step.name, (now - step.started_at).total_seconds())
        self.save()

    def save(self, finished: bool = False, inventory: Inventory | None = None) -> Result:
        steps = tuple(self._steps)
        result = Result(run_id=self._run_id, finished=finished, steps=steps, inventory=inventory)
        self._saved_at = time.monotonic()
        self._folder.write_bytes(self._name, result.model_dump_json().encode())
        return result

    def _update(self, **changes: object) -> StepResult:
        self._steps[-1] = self._steps[-1].model_copy(update=changes)
        return self._steps[-1]
