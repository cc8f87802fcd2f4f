"""Runs the queue, for whoever holds its lock."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from uuid import uuid4

import structlog
from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import EditedConfig
from watcherd.contract.spec import Spec
from watcherd.runs import lifecycle
from watcherd.runs.execute.ending import Ending, wind_up
from watcherd.runs.execute.execution import Execution
from watcherd.runs.execute.settling import settle
from watcherd.runs.queue.claiming import Claim, claim, config_for, next_run
from watcherd.runs.spark.local_processes import end_processes_under
from watcherd.runs.spark.log_file import note
from watcherd.runs.spark.submit import Submit
from watcherd.runs.steps.audit.queue import audits_are_due, queue_due_audits
from watcherd.state.database import State, StateError
from watcherd.state.locks import Lock
from watcherd.state.statuses import RunStatus
from watcherd.state.tables import RunRow

log = structlog.get_logger(__name__)


class Runner:
    """Starts the runs that are due, and settles those that end.

    A `patient` runner retries quietly before it reports a failure. Any other reports at once.
    """

    def __init__(
        self,
        state: State,
        config: EditedConfig,
        *,
        patient: bool,
        lanes: Collection[str] | None = None,
    ) -> None:
        self.config = config
        self.edited = config  # the file may have moved on since the daemon's last reload
        self.lock = Lock(state.folder, "queue")
        self.had_failure = False
        self._state, self._patient, self._lanes = state, patient, lanes
        self._active: dict[int, tuple[Execution, asyncio.Task[None]]] = {}
        self._unsettled: dict[int, Ending] = {}  # until the state takes them
        self._early: set[int] = set()
        self._failed: set[int] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._active)

    async def tick(self) -> None:
        """Tends the running runs, and starts those that are due. It is cheap when none is."""
        if not self.lock.held and not await self._take_over():
            return
        await self._tend_running()
        if self._lanes is None and await self._state.read(audits_are_due, utc_now()):
            await self._state.write(queue_due_audits, self.config, utc_now())
        while await self._state.read(self._next) and (one := await self._state.write(self._claim)):
            log.info("run started", run=one.run.id, job=one.run.job, steps=",".join(one.steps))
            execution = Execution(self._state, one)
            task = asyncio.create_task(self._finish(one.run.id, execution))
            self._active[one.run.id] = execution, task

    async def hand_over(self) -> None:
        """Tends the running runs, starts no more, and gives up the lock once all have ended."""
        if self.lock.held:
            await self._tend_running()
        if not self._active:
            self.lock.release()

    async def rest(self, seconds: float) -> None:
        """Sleeps for `seconds`, or until a run ends."""
        if self._active:
            tasks = [task for _, task in self._active.values()]
            await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(seconds)

    async def stop(self) -> None:
        """Interrupts its runs, which are queued again, and gives up the lock."""
        interrupted = [run_id for run_id, (_, task) in self._active.items() if not task.done()]
        for execution, _ in self._active.values():
            execution.interrupt()
        await asyncio.gather(*(task for _, task in self._active.values()), return_exceptions=True)
        for run_id in interrupted:
            self._note_stop(run_id, "was interrupted, because watcherd was stopped")
        self._active.clear()
        self.lock.release()

    def _note_stop(self, run_id: int, what: str) -> None:
        """Ends a run's log with why it stopped, since Spark's own last words are an error."""
        with suppress(OSError):
            text = f"run {run_id} {what}. Errors just above this line may come from stopping it."
            note(self._state.run_folder(run_id), text)

    async def _take_over(self) -> bool:
        if not self.lock.acquire():
            return False
        await asyncio.to_thread(end_processes_under, self._state.run_folder(0).parent)
        await self._end_forgotten_jobs()
        if not self._patient:
            self._early = await self._state.read(_backing_off)
        return True

    async def _end_forgotten_jobs(self) -> None:
        """Ends the jobs on clusters and services that a lost or restored state has no record of.

        If one cannot be ended, the store still refuses its commits once another run has begun.
        """
        known = await self._state.read(_with_jobs_to_end)
        for folder in self._state.run_folder(0).parent.glob("*/"):
            submit = Submit(self.config, folder, uuid4().hex)
            if folder.name not in known and submit.may_be_on_a_cluster:
                log.warning("ending a job that the state has no record of", folder=str(folder))
                await submit.end()

    async def _tend_running(self) -> None:
        for run_id, (_, task) in list(self._active.items()):
            if task.done():
                del self._active[run_id]
                task.result()
        for run_id, is_cancelled in await self._state.read(_running):
            if run_id in self._active:
                if is_cancelled:
                    self._active[run_id][0].interrupt()
            elif run_id in self._unsettled:
                await self._settle(run_id, self._unsettled[run_id])
            else:
                await self._recover(run_id)

    def _next(self, session: Session) -> RunRow | None:
        return next_run(session, self.config, utc_now(), self._lanes, self._early, self._failed)

    def _claim(self, session: Session) -> Claim | None:
        run = self._next(session)
        if run is None:
            return None
        is_early = run.id in self._early
        self._early.discard(run.id)
        return claim(session, self._config_of(run), run, utc_now(), early=is_early)

    def _config_of(self, run: RunRow) -> EditedConfig:
        """Picks the config that a run goes by, which is normally the runner's own.

        A run in development, or of an app or job that this config lacks, goes by the edited file.
        """
        is_known = run.app in self.config.apps if run.app else run.job in self.config.jobs
        return self.config if is_known and not run.dev else self.edited

    async def _finish(self, run_id: int, execution: Execution) -> None:
        ending = await execution.ending()
        # If the state cannot take it now, the run stays `running`, and a later tick settles it.
        with suppress(StateError):
            await self._settle(run_id, ending)

    async def _recover(self, run_id: int) -> None:
        """Kills what the last holder of the queue left running, and keeps the steps that ended."""
        run = await self._state.read(lambda session: session.get_one(RunRow, run_id))
        log.warning("recovering an interrupted run", run=run_id, job=run.job)
        config, _ = await self._state.read(config_for, self._config_of(run), run)
        submit, spec = Submit(config, self._state.run_folder(run_id), run.submit_token or ""), None
        with suppress(OSError, ValidationError):
            spec = Spec.model_validate_json(submit.spec_file.read_bytes())
        await self._settle(run_id, await wind_up(config, submit, Ending(spec=spec)))

    async def _settle(self, run_id: int, ending: Ending) -> None:
        self._unsettled[run_id] = ending
        run = await self._state.read(lambda session: session.get_one(RunRow, run_id))
        run, causes = await self._state.write(
            settle,
            self.config if run.dev else self._config_of(run),
            run_id,
            ending,
            utc_now(),
            patient=self._patient,
        )
        del self._unsettled[run_id]
        if run.status == RunStatus.CANCELLED:
            self._note_stop(run_id, "was cancelled")
        self.had_failure |= bool(causes)
        if causes and not self._patient:
            self._failed.add(run_id)
        if causes:
            retry = {"retry_at": f"{run.due_at:%FT%TZ}"} if run.due_at else {}
            log.error("run failed", run=run_id, job=run.job, cause="\n".join(causes), **retry)
        else:
            log.info(f"run {run.status}", run=run_id, job=run.job)


def _running(session: Session) -> list[tuple[int, bool]]:
    query = select(RunRow.id, RunRow.cancel_requested).where(RunRow.status == RunStatus.RUNNING)
    return [(run_id, is_cancelled) for run_id, is_cancelled in session.execute(query)]


def _with_jobs_to_end(session: Session) -> set[str]:
    query = select(RunRow.id).where((RunRow.status == RunStatus.RUNNING) | RunRow.left_running)
    return set(map(str, session.scalars(query)))


def _backing_off(session: Session) -> set[int]:
    waiting = session.scalars(select(RunRow).where(RunRow.due_at > utc_now()))
    return {run.id for run in waiting if lifecycle.ready_steps(run, utc_now(), early=True)}
