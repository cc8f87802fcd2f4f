"""Records how a submit ended, and what follows from it, in one transaction."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import Config
from watcherd.contract.privacy import PrivacyFigures
from watcherd.contract.result import EnrichFigures, Figures, LoaderFigures, Result, StepResult
from watcherd.contract.spec import upstream_of
from watcherd.feeds.period import Period
from watcherd.notify.bulletin import Bulletin, bulletin
from watcherd.notify.notices import column_notices, run_notices
from watcherd.runs import lifecycle, loads
from watcherd.runs.deployments import usable_production
from watcherd.runs.ending import Ending, decided_result
from watcherd.runs.queue import retries
from watcherd.runs.queue.deliveries import queue_upkeep
from watcherd.runs.queue.triggers import after_success
from watcherd.runs.reconcile import rebuilding, repairs
from watcherd.runs.steps.audit.verdicts import record_audit, with_failed_columns
from watcherd.runs.steps.built_days import report_built_days
from watcherd.runs.steps.erasures import queue_due_erasures, record_erased
from watcherd.runs.steps.publish import follow_publishing
from watcherd.runs.store.inventories import days_behind
from watcherd.state.tables import RunRow, StepRow

MOST_CAUSES_KEPT = 30


def note_progress(session: Session, run_id: int, result: Result) -> None:
    for reported in result.steps:
        step = session.get_one(StepRow, (run_id, reported.name))
        step.started_at, step.ended_at = reported.started_at, reported.ended_at
        step.progress = reported.progress


def settle(
    session: Session, config: Config, run_id: int, ending: Ending, now: datetime, *, patient: bool
) -> tuple[RunRow, list[str]]:
    """Returns the run, and the cause of each failure in this submit. They quote no hit."""
    run = session.get_one(RunRow, run_id)
    run.left_running = ending.left_running
    submitted = [step for step in run.steps if step.status == "running"]
    config = usable_production(session, config)
    results = ending.result.steps if ending.result else ()
    reported = {step.name: with_failed_columns(step) for step in results} | ending.decided
    retry = config.runtimes.get(run.runtime) if run.app and not run.dev else None
    failed: list[tuple[StepRow, str]] = []
    with bulletin(session, config, now) as news:
        for step, outcome in _outcomes(submitted, reported, ending):
            if outcome is None:
                lifecycle.requeue(step, ending.postponed.get(step.name, now))
                continue
            step.started_at, step.ended_at = outcome.started_at, outcome.ended_at
            if outcome.status == "succeeded":
                _record_success(session, config, news, run, step, outcome, ending)
            else:
                runtime = retry if outcome.retryable else None
                lifecycle.fail(step, outcome.error or "", runtime, now, patient=patient)
                failed.append((step, outcome.cause_to_tell))
        follow_publishing(session, config, run, submitted, now)
        if run.cancel_requested:
            lifecycle.cancel(run, now)
            loads.give_back(session, run)
        lifecycle.refresh(run, now)
        for step in submitted:
            if step.status in lifecycle.DONE and _shows_recovery(session, run):
                _recover(session, news, run, step, now)
        if ending.spec and ending.result and (inventory := ending.result.inventory):
            repairs.after_run(session, config, news, run, ending.spec, inventory, now)
        is_told = record_audit(session, config, news, run, reported, ending.audited_days, now)
        for step, cause in () if ending.is_stopped else failed:
            if step.status == "failed" and not run.dev and not (is_told and step.name == "audit"):
                run_notices.step_failed(news, run, step, cause)
        after_success(session, config, run, now)
        rebuilding.after_batch(session, config, news, run, now)
        if run.app and run.app in config.apps and not run.dev:
            report_built_days(session, config, news, run.app)
            repairs.tell_unbuilt(session, config, news, run.app)
            if lifecycle.is_done(run) and not config.apps[run.app].watcher:  # no poll does it
                queue_upkeep(session, config, run.app, now)
    damage = [step.error or "" for step in submitted if step.status == "partial"]
    return run, [*damage, *(cause for _, cause in failed)]


def _outcomes(
    submitted: list[StepRow], reported: dict[str, StepResult], ending: Ending
) -> Iterator[tuple[StepRow, StepResult | None]]:
    """The first step that could have ended, and did not, takes the submit's fault.

    A step with no outcome goes back to the queue.
    """
    fault, failed = ending.fault, set[str]()
    for step in submitted:
        outcome = reported.get(step.name)
        if step.name in ending.postponed:
            outcome = None
        elif outcome is None or outcome.status == "running":
            outcome = None
            if fault and failed.isdisjoint(upstream_of(step.name)):
                outcome, fault = decided_result(step.name, fault, ending.retryable), None
        if outcome and outcome.status == "failed":
            failed.add(step.name)
        yield step, outcome


def _record_success(
    session: Session,
    config: Config,
    news: Bulletin,
    run: RunRow,
    step: StepRow,
    outcome: StepResult,
    ending: Ending,
) -> None:
    figures = outcome.figures
    step.figures = figures.model_dump(mode="json") if figures else None
    lifecycle.succeed(step, _damage(figures))
    if run.dev:
        return
    if outcome.erasure_due:
        queue_due_erasures(session, config, run, utc_now())
    if isinstance(figures, LoaderFigures) and ending.spec and run.app:
        outcomes = loads.record_deliveries(session, run, ending.spec, figures, ending.not_landed)
        watcher = config.apps[run.app].watcher if run.app in config.apps else "WATCHER"
        run_notices.deliveries_settled(news, run, watcher, outcomes)
    elif isinstance(figures, EnrichFigures):
        if run.trigger == "upgrade":
            rebuilding.withdraw_verdicts(session, config, run.lane, step.name, figures)
        loads.record_table(session, run, step.name, figures)
        if run.app and figures.newest_gaps is not None:
            column_notices.columns_seen(news, run.app, figures.newest_gaps)
    elif isinstance(figures, PrivacyFigures):
        record_erased(session, run, figures)
        if ending.spec:
            repairs.note_rewrite(session, step.name, ending.spec.app)


def _shows_recovery(session: Session, run: RunRow) -> bool:
    """Says whether the run's steps do all that a failed one left undone. An upgrade's do not."""
    return not (run.dev or (run.trigger == "upgrade" and days_behind(session, run.lane)))


def _recover(session: Session, news: Bulletin, run: RunRow, step: StepRow, now: datetime) -> None:
    """A run that fails each hour, among others that succeed, is one failure and no recovery."""
    if run.app:
        retries.retry_stranded(session, run.app, step.name, now)
    if not retries.is_still_failing(session, run.lane, step.name):
        run_notices.step_succeeded(news, run, step)


def _damage(figures: Figures | None) -> str | None:
    outcomes = figures.deliveries if isinstance(figures, LoaderFigures) else ()
    damaged = [one for one in outcomes if one.status == "damaged"][:MOST_CAUSES_KEPT]
    return "\n".join(f"{Period.from_key(one.period)}: {one.cause}" for one in damaged) or None
