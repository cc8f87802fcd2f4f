"""Runs a spec's steps in order, and keeps its result up to date."""

import logging
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from watcherd.contract.access import Credentials
from watcherd.contract.inventory import Inventory
from watcherd.contract.processes import process_of, traits_of, upstream_of
from watcherd.contract.result import Figures, Result, StepResult, StepStatus
from watcherd.contract.spec import Spec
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

_PROGRESS_INTERVAL = 1.0
_FILE_CLOCK_LAG = timedelta(seconds=1)  # files are dated by a coarser clock


def run_steps(spec: Spec, credentials: Credentials, spark: Callable[[], "SparkSession"]) -> Result:
    """Runs each step whose upstream has not failed. `spark` gives the session, starting it once."""
    development = spec.app.development
    production = Lake(development.production, credentials) if development else None
    store = Lake(spec.app.store, credentials, spec.run_id, production)
    report = _Report(spec, credentials)
    unbuilt: set[str] = set()
    lazy = cast("SparkSession", _OnFirstUse(spark))
    is_upgraded = False
    for name in spec.steps:
        if cause := next((one for one in upstream_of(name) if one in unbuilt), None):
            log.warning("%s: skipped, because %s failed", name, cause)
            continue
        report.start(name)
        began = datetime.now(UTC) - _FILE_CLOCK_LAG
        try:
            if not is_upgraded:
                upgrade(lazy, Lineage(_guarded(store, spec), spec.app))
                is_upgraded = True
            figures = _run_process(name, spark, _guarded(store, spec), spec, report.progress)
            record_after(name, figures, _guarded(store, spec), spec)
            is_due = is_erasure_due(name, lazy, store, spec)
        except Exception as error:
            with suppress(Exception):  # the commits before it; else the next run finds them
                record_after(name, None, _guarded(store, spec), spec)
            if disk.is_full(error):
                store.discard_uncommitted(began)
            text, retryable, redacted = describe(error)
            texts = (text, redacted, traceback.format_exc())
            text, redacted, trace = map(credentials.blanked_in, texts)
            log.error("%s: failed. %s\n%s", name, text, trace)
            report.end(
                status=StepStatus.FAILED, error=text, redacted_error=redacted, retryable=retryable
            )
            unbuilt.add(name)
        else:
            report.end(
                status=StepStatus.SUCCEEDED, figures=figures, progress=1.0, erasure_due=is_due
            )
    return report.save(finished=True, inventory=_inventory(store, spec))


def _guarded(store: Lake, spec: Spec) -> Lake:
    """Returns a lake that refuses to commit if another writer changes a table that it has read."""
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
    process = traits_of(name)
    if not process.entry:
        raise JobError(
            f"These jobs have no process '{process_of(name)}'. Give Spark the daemon's version."
        )
    session = spark() if process.needs_sql else _OnFirstUse(spark)
    return cast(Figures, resolve_name(process.entry)(session, lake, spec, progress, name))


class _OnFirstUse:
    """Stands in for the session, and starts it only when it is first used."""

    def __init__(self, spark: Callable[[], "SparkSession"]) -> None:
        self._spark = spark

    def __getattr__(self, name: str) -> Any:
        return getattr(self._spark(), name)


class _Report:
    """The result file, which is saved again as each step starts, advances and ends."""

    def __init__(self, spec: Spec, credentials: Credentials) -> None:
        folder, self._name = spec.result.split()
        self._folder = Lake(folder, credentials)
        self._run_id = spec.run_id
        self._steps: list[StepResult] = []
        self._saved_at = 0.0

    def start(self, name: str) -> None:
        log.info("%s: started", name)
        self._steps.append(
            StepResult(name=name, status=StepStatus.RUNNING, started_at=datetime.now(UTC))
        )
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
        if step.status == StepStatus.SUCCEEDED:
            log.info("%s: done in %.1f s", step.name, (now - step.started_at).total_seconds())
        if not self._folder.is_paced:  # else the next save, which follows at once, would wait
            self.save()

    def save(self, finished: bool = False, inventory: Inventory | None = None) -> Result:
        steps = tuple(self._steps)
        result = Result(run_id=self._run_id, finished=finished, steps=steps, inventory=inventory)
        try:
            self._folder.write_bytes(self._name, result.model_dump_json().encode())
        finally:
            self._saved_at = time.monotonic()
        return result

    def _update(self, **changes: object) -> StepResult:
        self._steps[-1] = self._steps[-1].model_copy(update=changes)
        return self._steps[-1]
