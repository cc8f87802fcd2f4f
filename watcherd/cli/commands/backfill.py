"""Defines the `run` command."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from watcherd.cli.arguments import FirstDate, LastDate, period_argument, share_argument
from watcherd.cli.choosing import Every, Tags, apps_of, choice_of
from watcherd.cli.commands.deploy import DryRun
from watcherd.cli.commands.runs import Wait, follow
from watcherd.cli.context import Yes, confirm, console
from watcherd.cli.state import transport_of
from watcherd.feeds.period import Period
from watcherd.operations.workspace import Workspace
from watcherd.text.wording import counted, listed

if TYPE_CHECKING:
    from watcherd.web.api.backfills import RunPlan

commands = typer.Typer()


@commands.command()
def run(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="APP_OR_JOB")] = None,
    tags: Tags = None,
    every: Every = False,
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
    from watcherd.web.api import backfills as api

    transport = transport_of(context, Workspace.open)
    order = {
        "name": apps_of(transport, choice_of(names, tags, every), "run"),
        "first": first,
        "last": last,
        "period": period and period.key,
        "processes": [one.strip().lower() for given in process or () for one in given.split(",")],
        "mode": mode,
        "dev": dev,
        "sample": sample,
    }
    plans = transport.ask(api.plan_run, dry=dry_run, **order)
    for plan in plans:
        _describe(plan)
    if dry_run:
        return
    if replaces := any(plan.replaces_tables for plan in plans):
        confirm("Replace these tables?", yes)
    done = transport.ask(api.run, planned=True, confirm=replaces, **order)
    follow(transport, done.runs, wait=wait)


def _describe(plan: "RunPlan") -> None:
    where = "development" if plan.dev else "production"
    size = f"{counted(plan.days, 'day')} in {counted(plan.batches, 'batch', 'batches')}"
    console.print(f"{plan.job} ({where}): {', '.join(plan.processes)}; {size}.")
    if "loader" in plan.processes:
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
