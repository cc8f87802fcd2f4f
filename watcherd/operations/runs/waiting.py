"""Waiting for runs, and running the queue meanwhile if no daemon does."""

from collections.abc import Callable, Sequence

from watcherd.notify.outbox import send_outbox
from watcherd.operations.runs.control import RunInfo, get_run, is_under_way
from watcherd.operations.workspace import Workspace
from watcherd.runs.execute.runner import Runner
from watcherd.runs.lifecycle import ACTIVE

CHECK_SECONDS = 0.5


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
        while any(map(is_under_way, runs)):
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
