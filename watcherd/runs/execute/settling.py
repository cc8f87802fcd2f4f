"""Records how a submit ended, and what follows from it, in one transaction."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy.orm import Session

from watcherd.config.model import EditedConfig
from watcherd.contract.processes import upstream_of
from watcherd.contract.result import Result, StepResult, StepStatus
from watcherd.notify.bulletin import bulletin
from watcherd.notify.notices import run_notices
from watcherd.runs import lifecycle, loads
from watcherd.runs.deployments import usable_production
from watcherd.runs.execute.ending import Ending
from watcherd.runs.execute.trigger_hooks import hooks_of_trigger
from watcherd.runs.queue import stranded
from watcherd.runs.queue.triggers import after_success
from watcherd.runs.reconcile import repairs
from watcherd.runs.steps.hooks import Hooks, Settling, decided
from watcherd.runs.steps.table import ALL_HOOKS, hooks_of
from watcherd.state.tables import RunRow, StepRow


def note_progress(session: Session, run_id: int, result: Result) -> None:
    for reported in result.steps:
        step = session.get_one(StepRow, (run_id, reported.name))
        step.started_at, step.ended_at = reported.started_at, reported.ended_at
        step.progress = reported.progress


def settle(
    session: Session,
    edited: EditedConfig,
    run_id: int,
    ending: Ending,
    now: datetime,
    *,
    patient: bool,
) -> tuple[RunRow, list[str]]:
    """Records each step's outcome, and calls the hooks.

    Returns the run, and the cause of each failure in this submit. The causes quote no hit.
    """
    run = session.get_one(RunRow, run_id)
    run.left_running = ending.left_running
    submitted = [step for step in run.steps if step.status == StepStatus.RUNNING]
    config = usable_production(session, edited)
    results = ending.result.steps if ending.result else ()
    reported = {one.name: hooks_of(one.name).review(one) for one in results}
    reported |= {one.name: one for one in ending.prepared.decided}
    all_hooks, spec = (hooks_of_trigger(run), *ALL_HOOKS), ending.spec
    with bulletin(session, config, now) as news:
        notes = ending.prepared.notes
        settling = Settling(session, config, news, run, now, spec, submitted, reported, notes)
        failed = _record_outcomes(settling, ending, patient=patient)
        in_steps = sum(lifecycle.seconds_of(step) or 0 for step in submitted)
        run.seconds = (run.seconds or 0) + (ending.seconds or in_steps)
        for hooks in all_hooks:
            hooks.adjust_steps(settling)
        if run.cancel_requested:
            lifecycle.cancel(run, now)
            loads.give_back(session, run)
        lifecycle.refresh(run, now)
        for step in submitted:
            if step.status in lifecycle.DONE and not run.dev:
                _recover(settling, step)
        if spec and ending.result and (inventory := ending.result.inventory):
            repairs.after_run(session, config, news, run, spec, inventory, now)
        told = {step for hooks in all_hooks for step in hooks.report(settling)}
        for step, cause in () if ending.is_stopped or run.dev else failed:
            if step.status == StepStatus.FAILED and step.name not in told:
                run_notices.step_failed(news, run, step, cause)
        after_success(session, config, run, now)
        for hooks in all_hooks:
            hooks.finish(settling)
        if app := settling.production_app:
            repairs.tell_unbuilt(session, config, news, app)
    damage = [step.error or "" for step in submitted if step.status == StepStatus.PARTIAL]
    return run, [*damage, *(cause for _, cause in failed)]


def _record_outcomes(
    settling: Settling, ending: Ending, *, patient: bool
) -> list[tuple[StepRow, str]]:
    """Gives each submitted step its new status. Returns those that failed, with their causes."""
    run, now, failed = settling.run, settling.now, []
    retry = settling.config.runtimes.get(run.runtime) if run.app and not run.dev else None
    for step, outcome in _outcomes(settling, ending):
        if outcome is None:
            lifecycle.requeue(step, ending.prepared.postponed.get(step.name, now))
            continue
        step.started_at, step.ended_at = outcome.started_at, outcome.ended_at
        if outcome.status == StepStatus.SUCCEEDED:
            step.figures = outcome.figures.model_dump(mode="json") if outcome.figures else None
            lifecycle.succeed(step, hooks_of(step.name).set_aside(outcome))
            for hooks in () if run.dev else _own_hooks(run, step):
                hooks.record(settling, outcome)
        else:
            runtime = retry if outcome.retryable else None
            lifecycle.fail(step, outcome.error or "", runtime, now, patient=patient)
            failed.append((step, outcome.cause_to_tell))
    return failed


def _outcomes(settling: Settling, ending: Ending) -> Iterator[tuple[StepRow, StepResult | None]]:
    """Pairs each submitted step with its outcome, or with None if it goes back to the queue.

    The first step that could have ended, and did not, takes the submit's fault.
    """
    fault, failed = ending.fault, set[str]()
    for step in settling.submitted:
        outcome = settling.reported.get(step.name)
        if step.name in ending.prepared.postponed:
            outcome = None
        elif outcome is None or outcome.status == StepStatus.RUNNING:
            outcome = None
            if fault and failed.isdisjoint(upstream_of(step.name)):
                outcome, fault = decided(step.name, fault, retryable=ending.retryable), None
        if outcome and outcome.status == StepStatus.FAILED:
            failed.add(step.name)
        yield step, outcome


def _own_hooks(run: RunRow, step: StepRow) -> tuple[Hooks, Hooks]:
    """Gives a step's hooks. The trigger's come first, to see the state before the step's change."""
    return hooks_of_trigger(run), hooks_of(step.name)


def _recover(settling: Settling, step: StepRow) -> None:
    """Retries the app's runs that failed at this step, now that the step has succeeded.

    It also ends the step's incident, unless another run is still failing at that step.
    """
    session, run = settling.session, settling.run
    if not all(hooks.shows_recovery(settling) for hooks in _own_hooks(run, step)):
        return
    if run.app:
        stranded.retry_stranded(session, run.app, step.name, settling.now)
    # A run that fails each hour, among others that succeed, is one failure and no recovery.
    if not stranded.is_still_failing(session, run.lane, step.name):
        run_notices.step_succeeded(settling.news, run, step)
