"""Defines the `runs`, `logs`, `retry` and `cancel` commands, and shows runs' progress."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from watcherd.cli.context import AsJson, Yes, console, plain, print_json, print_table
from watcherd.cli.display import progress_bar
from watcherd.cli.state import found_workspace, transport_of
from watcherd.cli.transports.base import Transport
from watcherd.clock import show_time
from watcherd.contract.result import StepStatus
from watcherd.errors import UsageError, WatcherdError
from watcherd.operations.runs.control import RunInfo, StepInfo
from watcherd.state.statuses import RunStatus
from watcherd.web.api import runs as api

commands = typer.Typer()
RunId = Annotated[int, typer.Argument(metavar="RUN")]
Wait = Annotated[bool, typer.Option(help="Wait for the end. With no daemon, run it here.")]

RUNS_SHOWN = 20


@commands.command("runs")
def list_runs(
    context: typer.Context,
    app: Annotated[str | None, typer.Option(help="Only this app's.")] = None,
    job: Annotated[str | None, typer.Option(help="Only this job's.")] = None,
    tag: Annotated[str | None, typer.Option(help="Only those of jobs or apps so tagged.")] = None,
    status: Annotated[RunStatus | None, typer.Option(help="Only those in this state.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="20, or with --json all.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List runs and their steps, newest first."""
    limit = limit or (None if as_json else RUNS_SHOWN)
    filters = {"app": app, "job": job, "tag": tag, "status": status and status.value}
    found = transport_of(context, found_workspace).ask_pages(api.list_runs, limit, **filters)
    if as_json:
        print_json(found)
    elif found:
        print_runs(found)
    else:
        console.print("No runs.")


@commands.command()
def logs(
    context: typer.Context,
    run_id: Annotated[int | None, typer.Argument(metavar="[RUN]", help="The newest.")] = None,
    keep_on: Annotated[bool, typer.Option("--follow", "-f", help="Until the run ends.")] = False,
) -> None:
    """Print a run's log."""
    transport, offset = transport_of(context, found_workspace), 0
    run_id = run_id or next((one.id for one in transport.ask(api.list_runs, limit=1)), 1)
    _refuse_unknown(transport, run_id)
    with transport.patiently() if keep_on else nullcontext():
        while True:
            log = transport.ask(api.read_log, id=run_id, offset=offset)
            console.print(plain(log.text), end="")
            offset = log.offset
            if not log.text:
                if not (keep_on and log.status in (RunStatus.QUEUED, RunStatus.RUNNING)):
                    break
                time.sleep(0.5)
    if not offset:
        console.print(f"Run {run_id} has no log: it has not started.")


@commands.command()
def retry(context: typer.Context, run_id: RunId, wait: Wait = True, yes: Yes = False) -> None:
    """Try a failed or cancelled run again, from where it ended."""
    transport = transport_of(context, found_workspace)
    _refuse_unknown(transport, run_id)
    transport.ask(api.retry, id=run_id)
    follow(transport, [run_id], wait=wait)


@commands.command()
def cancel(context: typer.Context, run_id: RunId, yes: Yes = False) -> None:
    """End a run. Steps that have committed stay."""
    transport = transport_of(context, found_workspace)
    _refuse_unknown(transport, run_id)
    transport.ask(api.cancel, id=run_id)
    [ended] = transport.wait_for_runs([run_id], lambda _: None, start_runs=False)
    console.print(f"Run {run_id}: {ended.status}.")


def _refuse_unknown(transport: Transport, run_id: int) -> None:
    """Fails if there is no such run. That is no bad usage, as old runs are forgotten."""
    try:
        transport.ask(api.get_run, id=run_id)
    except UsageError:
        raise WatcherdError(f"There is no run {run_id}. See: watcherctl runs") from None


def follow(transport: Transport, run_ids: Sequence[int], *, wait: bool = True) -> None:
    """Waits for runs with a progress bar, prints them, and raises if one did not succeed."""
    if not wait:
        print_runs([transport.ask(api.get_run, id=run_id) for run_id in run_ids])
        return
    with progress_bar() as show:

        def on_progress(now: list[RunInfo]) -> None:
            steps = [(one, step) for one in now for step in one.steps]
            busy = [
                f"run {r.id}: {s.name}" for r, s in steps if _shown_status(s) == StepStatus.RUNNING
            ]
            show(busy[0] if busy else "waiting", sum(s.progress for _, s in steps) / len(steps))

        ended = transport.wait_for_runs(run_ids, on_progress)
    print_runs(ended)
    for one in ended:
        if one.found_nothing:
            console.print(f"Run {one.id} found nothing to load or build for {_span(one)}.")
        if one.status == RunStatus.QUEUED:
            console.print(
                f"Run {one.id} audits from {show_time(one.due_at)}, once Adobe has settled."
            )
    if bad := [
        one for one in ended if one.status in (RunStatus.FAILED, RunStatus.CANCELLED) or one.error
    ]:
        status = RunStatus.CANCELLED if bad[0].status == RunStatus.CANCELLED else RunStatus.FAILED
        raise WatcherdError(f"Run {bad[0].id}: {status}. See: watcherctl logs {bad[0].id}")


def print_runs(found: Sequence[RunInfo]) -> None:
    rows: list[Sequence[object]] = []
    for one in found:
        status = "no data" if one.found_nothing else one.status
        started, took = show_time(one.started_at), _seconds(one.seconds if one.ended_at else None)
        version = "dev" if one.dev else f"v{one.version}" if one.version else ""
        rows.append((one.id, f"{one.job} {version}", status, _span(one), started, took, None))
        rows += [
            (
                None,
                f"  {step.name}",
                _shown_status(step),
                None,
                None,
                _seconds(step.seconds),
                None if step.rows is None else f"{step.rows:,}",
            )
            for step in one.steps
        ]
    print_table(["Run", "Job, step", "Status", "Days", "Started", "Time", "Rows"], rows)
    for one in found:
        if one.error:
            again = f" (next try {show_time(one.due_at)})" if one.due_at else ""
            console.print(plain(f"\nRun {one.id}{again}: {one.error}"))


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:.1f}s"


def _span(run: RunInfo) -> str:
    return " to ".join(dict.fromkeys(map(str, run.days[:1] + run.days[-1:])))


def _shown_status(step: StepInfo) -> str:
    """Gives a step's status for display, with "done" for one that has ended but is not recorded.

    In the state, all the steps of a spark-submit are running until its result is recorded.
    """
    return "done" if step.status == StepStatus.RUNNING and step.seconds is not None else step.status
