"""Defines the `run` command."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from watcherd.cli.arguments import FirstDate, LastDate, period_argument, share_argument
from watcherd.cli.commands.deploy import DryRun
from watcherd.cli.commands.runs import Wait, follow
from watcherd.cli.context import Yes, confirm, console, workspace_of
from watcherd.cli.terminal import run_until_stopped
from watcherd.feeds.period import Period
from watcherd.text.wording import counted, listed

if TYPE_CHECKING:
    from watcherd.operations.runs.backfill import BackfillPlan

commands = typer.Typer()


@commands.command()
def run(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="APP_OR_JOB")],
    first: FirstDate = None,
    last: LastDate = None,
    period: Annotated[
        Period | None, typer.Option(parser=period_argument, metavar="PERIOD", help="One period.")
    ] = None,
    process: Annotated[
        list[str] | None, typer.Option(help="Only these. Repeat it, or use commas.")
    ] = None,
    mode: Literal["replace_range", "drop_and_replace"] | None = None,
    dev: Annotated[
        bool, typer.Option("--dev", help="The edited app, into its own tables.")
    ] = False,
    sample: Annotated[
        float | None, typer.Option(parser=share_argument, metavar="10%", help="Of the visitors.")
    ] = None,
    dry_run: DryRun = False,
    wait: Wait = True,
    yes: Yes = False,
) -> None:
    """Run these dates, both included, fired or not. Repeat the command to resume it."""
    from watcherd.operations.runs.backfill import Request, plan_runs, queue_plan

    workspace = workspace_of(context)
    processes = tuple(one.strip().lower() for given in process or () for one in given.split(","))
    request = Request(name, first, last, period, processes, mode, dev, sample)
    plan = run_until_stopped(plan_runs(workspace, request, dry=dry_run))
    _describe(plan)
    if dry_run:
        return
    if plan.order.mode == "drop_and_replace" and not dev:
        confirm("Replace these tables?", yes)
    with workspace.state.writing() as session:
        run_ids = queue_plan(session, plan)
    follow(workspace, run_ids, wait=wait)


def _describe(plan: "BackfillPlan") -> None:
    where = "development" if plan.order.dev else "production"
    size = f"{counted(len(plan.days), 'day')} in {counted(plan.batches, 'batch', 'batches')}"
    console.print(f"{plan.order.job} ({where}): {', '.join(plan.order.processes)}; {size}.")
    if "loader" in plan.order.processes:
        deliveries = counted(plan.deliveries, "delivery", "deliveries")
        console.print(f"{deliveries} known for those days, listing {counted(plan.records, 'row')}.")
    if plan.undelivered:
        console.print(
            f"There is no delivery to load for {listed(plan.undelivered)}.", style="yellow"
        )
    if plan.estimated_seconds and plan.batches > 1:
        console.print(f"At its recent pace: {timedelta(seconds=round(plan.estimated_seconds))}.")
    for table, dates in plan.dropped.items():
        console.print(f"{table} would drop {counted(dates, 'date')} outside that range.")
