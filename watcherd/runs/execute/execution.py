"""Takes a claimed run through one submit: it checks the store, prepares the spec, and waits."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from time import monotonic

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import Config
from watcherd.config.rules.references import app_faults
from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.config.values import format_duration
from watcherd.connections.base import Storage
from watcherd.connections.stores import open_store
from watcherd.contract.result import Result, StepResult, StepStatus
from watcherd.contract.spec import Spec
from watcherd.errors import ConfigError, WatcherdError, crash_text
from watcherd.runs.execute.ending import Ending, wind_up
from watcherd.runs.execute.preparation import prepare_steps, spec_for
from watcherd.runs.execute.settling import note_progress
from watcherd.runs.lifecycle import days_of
from watcherd.runs.queue.claiming import Claim
from watcherd.runs.reconcile import reconciling
from watcherd.runs.reconcile.repairs import may_go_on
from watcherd.runs.spark.specs import app_credentials, app_spec
from watcherd.runs.spark.submit import Submit
from watcherd.runs.spark.targets import target_credentials
from watcherd.runs.steps.hooks import Prepared, Preparing
from watcherd.runs.store.ownership import StoppedError, refuse_lost_erasures, take_tables
from watcherd.state.database import State, StateError
from watcherd.state.tables import RunRow

log = structlog.get_logger(__name__)


class Execution:
    """One submit of a run. Its work starts in the background as soon as it is made."""

    def __init__(self, state: State, claim: Claim) -> None:
        self._state, self._claim, self._run = state, claim, claim.run
        folder, token = state.run_folder(claim.run.id), claim.run.submit_token or ""
        self._submit = Submit(claim.config, folder, token)
        # These are kept as they come, since the work can be cancelled or fail at any point.
        self._prepared = Prepared()
        self._spec: Spec | None = None
        self._began = monotonic()
        self._work = asyncio.create_task(self._within_time_limit(), name=f"run {claim.run.id}")

    def interrupt(self) -> None:
        if not self._work.cancelling():
            self._work.cancel()

    async def ending(self) -> Ending:
        """Waits until none of the submit's processes is left, and returns how it ended."""
        await asyncio.wait([self._work])
        if self._work.cancelled():
            ending = Ending()
        elif error := self._work.exception():
            fault, retryable = self._explain(error)
            is_stopped = isinstance(error, StoppedError) and not self._run.dev
            ending = Ending(fault=fault, retryable=retryable, is_stopped=is_stopped)
            with suppress(OSError):
                self._submit.note(fault)
        else:
            ending = self._work.result()
        seconds = monotonic() - self._began
        ending = replace(ending, prepared=self._prepared, spec=self._spec, seconds=seconds)
        return await wind_up(self._claim.config, self._submit, ending)

    async def _within_time_limit(self) -> Ending:
        run = self._run
        self._submit.note(f"run {run.id} of {run.job} starts: {', '.join(self._claim.steps)}")
        if self._claim.refusal:
            raise ConfigError(self._claim.refusal)
        self._refuse_unknown_names()
        await _end_leftovers(self._state, self._claim.config, run)
        runtime = self._claim.config.runtimes[run.runtime]
        async with asyncio.timeout(runtime.time_limit.total_seconds()):
            if run.app:
                return await self._submit_steps(run.app, runtime)
            return await self._submit_script(runtime)

    async def _submit_steps(self, app: str, runtime: RuntimeConfig) -> Ending:
        config, run = self._claim.config, self._run
        async with open_store(config, config.apps[app].store) as store:
            if not await self._may_write(app, store):
                return Ending()
            resolved = app_spec(config, app, dev=run.dev, sample=run.sample)
            preparing = Preparing(self._state, self._claim, resolved, store)
            async for prepared in prepare_steps(preparing):
                self._prepared |= prepared
            spec = await spec_for(preparing, self._prepared, self._submit)
            if not spec.steps:
                return Ending()
            self._spec = spec
            credentials = await app_credentials(config, spec.app, spec.source_connection)
            credentials |= await target_credentials(config, spec.publish.values())
            if spec.submit:
                await take_tables(self._state, config, app, store, spec.submit)
            code = await self._submit.run(spec, runtime, credentials, store, self._note_progress)
        ended = "The job ended" if runtime.service else f"spark-submit {_how(code)}"
        return Ending(fault=f"{ended} and left no result for this step.")

    async def _may_write(self, app: str, store: Storage) -> bool:
        """Says whether the run may start. If not, it goes back to the queue, or is cancelled.

        It raises if the store stops the run.
        """
        state, config, run = self._state, self._claim.config, self._run
        if not config.apps[app].watcher:
            return True
        if run.dev:
            await refuse_lost_erasures(state, config, app, store)
            return True
        await reconciling.reconcile(state, config, app, run)
        return await state.read(may_go_on, run.id, utc_now())

    async def _submit_script(self, runtime: RuntimeConfig) -> Ending:
        """Runs a user's script. That leaves no result, so its exit code stands for one."""
        script, started_at = self._claim.config.jobs[self._run.job].script, utc_now()
        assert script
        arguments = [*script.arguments, *map(str, days_of(self._run))]
        name = f"watcherd {self._run.job} run {self._run.id}"
        code = await self._submit.run_script(name, script.path, arguments, runtime)
        error = f"{script.path.name} {_how(code)}. See the log." if code else None
        step = StepResult(
            name="script",
            status=StepStatus.FAILED if code else StepStatus.SUCCEEDED,
            started_at=started_at,
            ended_at=utc_now(),
            error=error,
            redacted_error=error,
        )
        return Ending(result=Result(run_id=self._run.id, finished=True, steps=(step,)))

    async def _note_progress(self, result: Result) -> None:
        with suppress(StateError):
            await self._state.write(note_progress, self._run.id, result)

    def _refuse_unknown_names(self) -> None:
        """Refuses a run that watcherctl has queued from a newer config than the daemon's."""
        config, run = self._claim.config, self._run
        job = config.jobs.get(run.job)
        is_known = run.app in config.apps if run.app else job and job.script
        is_broken = any(where[1] == run.app for where, _ in app_faults(config))
        if not is_known or is_broken or run.runtime not in config.runtimes:
            raise ConfigError(
                f"The config in use lacks something that '{run.job}' needs."
                " If it was just added, reload the daemon (SIGHUP) and retry."
            )

    def _explain(self, error: BaseException) -> tuple[str, bool]:
        if isinstance(error, TimeoutError):
            limit = format_duration(self._claim.config.runtimes[self._run.runtime].time_limit)
            return f"The run passed its time limit of {limit}. Raise time_limit.", False
        if isinstance(error, WatcherdError | OSError):
            return str(error), not isinstance(error, ConfigError)
        log.error("run crashed", run=self._run.id, exc_info=error)
        return crash_text(error), True


def _how(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


async def _end_leftovers(state: State, config: Config, run: RunRow) -> None:
    """Ends the applications that the lane's other runs left on a cluster, or raises.

    One that cannot be ended may still write, so nothing starts beside it. A run's own leftover is
    ended by its next submit.
    """
    for other, token in await state.read(_leftovers, run):
        if cause := await Submit(config, state.run_folder(other), token).end():
            raise WatcherdError(f"Run {other} may still be writing. {cause}")
        await state.write(_mark_ended, other)


def _leftovers(session: Session, run: RunRow) -> list[tuple[int, str]]:
    others = select(RunRow).filter_by(left_running=True, lane=run.lane).where(RunRow.id != run.id)
    return [(other.id, other.submit_token or "") for other in session.scalars(others)]


def _mark_ended(session: Session, run_id: int) -> None:
    session.get_one(RunRow, run_id).left_running = False
