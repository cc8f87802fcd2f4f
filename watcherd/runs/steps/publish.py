"""The hooks of the publish steps, of which a run has one for each target."""

from collections.abc import Sequence
from datetime import date, datetime

from sqlalchemy import func, select, true
from sqlalchemy.orm import Session

from watcherd.contract.platform import PlatformFigures
from watcherd.contract.processes import PUBLISH, process_of
from watcherd.contract.publish import PlatformTarget
from watcherd.contract.result import StepResult, StepStatus
from watcherd.errors import ConfigError
from watcherd.runs import lifecycle
from watcherd.runs.queue.triggers import after_success
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd.runs.steps import platform
from watcherd.runs.steps.hooks import Hooks, Prepared, Preparing, Settling, decided
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import RunRow, StepRow


class Publish(Hooks):
    async def prepare(self, preparing: Preparing, steps: Sequence[str]) -> Prepared:
        """Describes each step's target. One whose secret cannot be had fails alone."""
        config, run, specs, ended = preparing.claim.config, preparing.claim.run, {}, []
        again = tuple(map(date.fromisoformat, run.dates)) if run.trigger == "user" else ()
        for step in steps:
            try:
                spec = publish_spec(config, preparing.app.name, step.partition(":")[2], again)
                await target_credentials(config, [spec])
            except ConfigError as error:
                ended.append(decided(step, str(error)))
                continue
            if isinstance(spec.target, PlatformTarget):
                spec = await preparing.state.read(platform.with_order, config, run, spec)
                if outcome := await platform.look(preparing, step, spec):
                    ended.append(outcome)
                    continue
            else:
                sent = await preparing.state.read(_sent_before, preparing.app.name, step)
                spec = spec.model_copy(update={"sent_before": sent})
            specs[step] = spec
        return Prepared({"publish": specs}, decided=ended)

    def review(self, outcome: StepResult) -> StepResult:
        return platform.with_faults(outcome)

    def adjust_steps(self, settling: Settling) -> None:
        """Settles other runs' failed publish steps by this run's step for the same target.

        A step sends all that its target lacks. So its success counts as theirs, and its retry
        replaces theirs.
        """
        session, run, now = settling.session, settling.run, settling.now
        _follow_audit(run, settling.submitted, now)
        for step in (step for step in settling.submitted if process_of(step.name) == PUBLISH):
            outcome = settling.reported.get(step.name)
            if outcome and isinstance(outcome.figures, PlatformFigures):
                platform.settle(settling, step, outcome.figures)
            for other, same in _failed_elsewhere(session, run, step):
                if step.status == StepStatus.SUCCEEDED:
                    lifecycle.succeed(same)
                    same.due_at = None
                elif step.status == StepStatus.FAILED and step.due_at:
                    same.due_at = None
                lifecycle.refresh(other, now)
                after_success(session, settling.config, other, now)


def _sent_before(session: Session, app: str, step: str) -> tuple[str, ...]:
    """Lists the tables that the app's runs have sent to a target, which a lost store forgets."""
    tables = func.json_each(StepRow.figures, "$.tables").table_valued("key")
    sent = select(tables.c.key).select_from(StepRow).join(RunRow).join(tables, true())
    return tuple(session.scalars(sent.where(RunRow.app == app, StepRow.name == step).distinct()))


def _follow_audit(run: RunRow, submitted: Sequence[StepRow], now: datetime) -> None:
    """Queues the targets again after an audit that came late, so that they get its tables."""
    if any(step.name == "audit" and step.status == StepStatus.SUCCEEDED for step in submitted):
        for step in run.steps:
            is_target = process_of(step.name) == PUBLISH
            if is_target and step.status == StepStatus.SUCCEEDED and step not in submitted:
                lifecycle.requeue(step, now)


def _failed_elsewhere(
    session: Session, run: RunRow, step: StepRow
) -> Sequence[tuple[RunRow, StepRow]]:
    """Finds the app's other runs that failed at the same publish step, each with that step.

    A user's run is left out, since it sends its dates whether or not the target lacks them.
    """
    failed = (
        select(RunRow, StepRow)
        .join(StepRow)
        .where(RunRow.status == RunStatus.FAILED, RunRow.app == run.app, RunRow.id != run.id)
        .where(
            RunRow.trigger != "user", StepRow.name == step.name, StepRow.status == StepStatus.FAILED
        )
    )
    return session.execute(failed).all()
