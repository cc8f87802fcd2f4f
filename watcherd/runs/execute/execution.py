"""An application that could not be ended may still write, so nothing starts beside it."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import Config
from watcherd.config.rules.references import app_faults
from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.config.values import format_duration
from watcherd.connections.base import SourceError, Storage
from watcherd.connections.stores import open_store
from watcherd.contract.places import LANDING
from watcherd.contract.result import Result, StepResult
from watcherd.errors import ConfigError, WatcherdError, crash_text
from watcherd.runs.ending import Ending
from watcherd.runs.execute.preparation import prepare_spec
from watcherd.runs.execute.settling import note_progress
from watcherd.runs.lifecycle import days_of
from watcherd.runs.queue.claiming import Claim
from watcherd.runs.reconcile import reconciling
from watcherd.runs.reconcile.repairs import may_go_on
from watcherd.runs.spark.log_file import log_end
from watcherd.runs.spark.specs import app_credentials, work_folder
from watcherd.runs.spark.staging import clear_landing
from watcherd.runs.spark.submit import Submit
from watcherd.runs.spark.targets import target_credentials
from watcherd.runs.store.inventories import ask_inventory
from watcherd.runs.store.ownership import StoppedError, refuse_lost_erasures, take_tables
from watcherd.state.database import State, StateError
from watcherd.state.tables import RunRow


async def end_leftovers(state: State, run: RunRow) -> None:
    """Those of the lane's other runs. A run's own is ended by its next submit."""
    for other, token in await state.read(_leftovers, run):
        if cause := await Submit(state.run_folder(other), token).end():
            raise WatcherdError(f"Run {other} may still be writing. {cause}")
        await state.write(_mark_ended, other)


def _leftovers(session: Session, run: RunRow) -> list[tuple[int, str]]:
    others = select(RunRow).filter_by(left_running=True, lane=run.lane).where(RunRow.id != run.id)
    return [(other.id, other.submit_token or "") for other in session.scalars(others)]


def _mark_ended(session: Session, run_id: int) -> None:
    session.get_one(RunRow, run_id).left_running = False


log = structlog.get_logger(__name__)

_INVENTORY_LIMIT = timedelta(seconds=15)  # a daemon that is stopping waits for it


class Execution:
    def __init__(self, state: State, claim: Claim) -> None:
        self._state, self._claim, self._run = state, claim, claim.run
        self._submit = Submit(state.run_folder(claim.run.id), claim.run.submit_token or "")
        self._ending = Ending()
        self._work = asyncio.create_task(self._within_time_limit(), name=f"run {claim.run.id}")

    def interrupt(self) -> None:
        if not self._work.cancelling():
            self._work.cancel()

    async def ending(self) -> Ending:
        """Returns once none of the submit's processes is left."""
        await asyncio.wait([self._work])
        if not self._work.cancelled() and (error := self._work.exception()):
            self._ending.fault, self._ending.retryable = self._explain(error)
            self._ending.is_stopped = isinstance(error, StoppedError) and not self._run.dev
            with suppress(OSError):
                self._submit.note(self._ending.fault)
        return await wind_up(self._claim.config, self._submit, self._ending)

    async def _within_time_limit(self) -> None:
        run = self._run
        self._submit.note(f"run {run.id} of {run.job} starts: {', '.join(self._claim.steps)}")
        if self._claim.refusal:
            raise ConfigError(self._claim.refusal)
        self._refuse_unknown_names()
        await end_leftovers(self._state, run)
        runtime = self._claim.config.runtimes[run.runtime]
        async with asyncio.timeout(runtime.time_limit.total_seconds()):
            await (
                self._submit_steps(run.app, runtime) if run.app else self._submit_script(runtime)
            )

    async def _submit_steps(self, app: str, runtime: RuntimeConfig) -> None:
        config = self._claim.config
        async with open_store(config, config.apps[app].store) as store:
            if not await self._may_write(app, store):
                return
            spec = await prepare_spec(self._state, self._claim, store, self._submit, self._ending)
            if not spec.steps:
                return
            self._ending.spec = spec
            credentials = await app_credentials(config, spec.app, spec.source_connection)
            credentials |= await target_credentials(config, spec.publish.values())
            if spec.submit:
                await take_tables(self._state, config, app, store, spec.submit)
            code = await self._submit.run(spec, runtime, credentials, store, self._note_progress)
        self._ending.fault = f"spark-submit {_how(code)} and left no result for this step."

    async def _may_write(self, app: str, store: Storage) -> bool:
        """Raises if the store stops the run. False sends it back to the queue, or cancels it."""
        state, config, run = self._state, self._claim.config, self._run
        if not config.apps[app].watcher:
            return True
        if run.dev:
            await refuse_lost_erasures(state, config, app, store)
            return True
        await reconciling.reconcile(state, config, app, run)
        return await state.read(may_go_on, run.id, utc_now())

    async def _submit_script(self, runtime: RuntimeConfig) -> None:
        """A user's script leaves no result, so its exit code stands for one."""
        script, started_at = self._claim.config.jobs[self._run.job].script, utc_now()
        assert script
        arguments = [*script.arguments, *map(str, days_of(self._run))]
        name = f"watcherd {self._run.job} run {self._run.id}"
        code = await self._submit.run_script(name, script.path, arguments, runtime)
        error = f"{script.path.name} {_how(code)}. See the log." if code else None
        step = StepResult(
            name="script",
            status="failed" if code else "succeeded",
            started_at=started_at,
            ended_at=utc_now(),
            error=error,
            redacted_error=error,
        )
        self._ending.result = Result(run_id=self._run.id, finished=True, steps=(step,))

    async def _note_progress(self, result: Result) -> None:
        with suppress(StateError):
            await self._state.write(note_progress, self._run.id, result)

    def _refuse_unknown_names(self) -> None:
        """watcherctl may have queued the run from a newer config than the daemon has read."""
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


async def wind_up(config: Config, submit: Submit, ending: Ending) -> Ending:
    """Ends the submit's processes, then reads what they left."""
    ending.left_running = await submit.end() is not None
    if ending.spec and (app := config.apps.get(ending.spec.app.name)):
        try:
            async with open_store(config, app.store) as store:
                ending.result = await submit.result(store, ending.spec.app)
                await _tidy(store, ending)
        except WatcherdError as error:
            ending.fault = ending.fault and f"The run's result could not be read. {error}"
        await _add_inventory(config, ending)
    ending.log_end = log_end(submit.folder)
    return ending


async def _add_inventory(config: Config, ending: Ending) -> None:
    """Finds out what a submit has committed, if it ended before it could say."""
    spec, result = ending.spec, ending.result
    if spec and spec.submit and result and not result.inventory:
        with suppress(WatcherdError):  # the next poll asks again
            inventory = await ask_inventory(config, spec.app, spec.known_months, _INVENTORY_LIMIT)
            ending.result = result.model_copy(update={"inventory": inventory})


async def _tidy(store: Storage, ending: Ending) -> None:
    assert ending.spec
    steps = ending.result.steps if ending.result else ()
    with suppress(SourceError):
        if any(step.name == "loader" and step.status == "succeeded" for step in steps):
            await clear_landing(store, f"{work_folder(ending.spec.app)}/{LANDING}")


def _how(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
