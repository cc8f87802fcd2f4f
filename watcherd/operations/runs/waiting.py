"""Waiting for runs, and running the queue meanwhile if no daemon does."""

from collections.abc import Callable, Sequence

from watcherd.clock import utc_now
from watcherd.contract.result import StepStatus
from watcherd.notify.outbox import send_outbox
from watcherd.operations.runs.control import RunInfo, get_run
from watcherd.operations.workspace import Workspace
from watcherd.runs.execute.runner import Runner
from watcherd.runs.lifecycle import ACTIVE
from watcherd.state.statuses import RunStatus

CHECK_SECONDS = 0.5


def _awaits_adobe(run: RunInfo) -> bool:
    """Says whether a run is waiting only for Adobe, in which case commands stop waiting for it.

    That is so when its audit came too early, or is all that a failed run has left.
    """
    queued = [step for step in run.steps if step.status == StepStatus.QUEUED]
    if run.status != RunStatus.QUEUED or any(step.error for step in queued):
        return False
    is_later = run.due_at is not None and run.due_at > utc_now()
    return any(step.name == "audit" for step in queued) and (
        is_later or (bool(run.error) and len(queued) == 1)
    )


async def wait_for_runs(
    workspace: Workspace,
    run_ids: Sequence[int],
    on_progress: Callable[[list[RunInfo]], None] = lambda _: None,
    *,
    start_runs: bool = True,
) -> list[RunInfo]:
    runs = [get_run(workspace, run_id) for run_id in run_ids]
    lanes = {run.lane for run in runs if start_runs}
    runner = Runner(workspace.state, workspace.config, patient=False, lanes=lanes)
    try:
        while any(run.status in ACTIVE and not _awaits_adobe(run) for run in runs):
            # A daemon serves every app and sends the messages, so it has the better claim.
            await (runner.hand_over() if workspace.daemon_is_up else runner.tick())
            await runner.rest(CHECK_SECONDS)
            runs = [get_run(workspace, run.id) if run.status in ACTIVE else run for run in runs]
            on_progress(runs)
        if runner.lock.held:
            await send_outbox(workspace.state, workspace.config)
    finally:
        await runner.stop()
    return runs
