"""Defines the `dataflows` command."""

import json
from dataclasses import asdict
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from watcherd.cli.arguments import date_option, duration_argument
from watcherd.cli.context import AsJson, console, plain, print_json, print_table
from watcherd.cli.state import found_workspace, transport_of
from watcherd.clock import utc_now
from watcherd.errors import UsageError

if TYPE_CHECKING:
    from watcherd.operations.runs.dataflows import Dataflow
    from watcherd.operations.runs.platform import DatasetFlow, TargetFlow

commands = typer.Typer()

_MOST_BATCHES = 10


@commands.command()
def dataflows(
    context: typer.Context,
    app: Annotated[
        str | None, typer.Argument(help="By default, each app with a connector.")
    ] = None,
    since: Annotated[
        timedelta,
        typer.Option(parser=duration_argument, metavar="SPAN", help="How far back, as in 7d."),
    ] = "24h",  # type: ignore[assignment]
    first: Annotated[date | None, date_option("--from", "Or from this date, in UTC.")] = None,
    last: Annotated[date | None, date_option("--to", "The last date, included.")] = None,
    preview: Annotated[
        int, typer.Option(min=0, max=100, help="How many events of the last batch to show.")
    ] = 1,
    as_json: AsJson = False,
) -> None:
    """Show what the connectors ingested, and the last batch."""
    from watcherd.web.api.dataflows import list_dataflows, preview_batch

    if first and last and first > last:
        raise UsageError("--from is after --to.")
    transport = transport_of(context, found_workspace)
    until = datetime.combine(last, time.max, UTC) if last else None
    start = datetime.combine(first, time.min, UTC) if first else (until or utc_now()) - since
    flows = transport.ask(list_dataflows, since=start, until=until, app=app)
    previews: list[list[dict[str, Any]]] = [
        transport.ask(preview_batch, app=flow.app, limit=preview) if preview else []
        for flow in flows
    ]
    if as_json:
        print_json([asdict(f) | {"preview": p} for f, p in zip(flows, previews, strict=True)])
    elif not flows:
        console.print("No app has a `connector` section in production.")
    else:
        console.print(f"From {start:%Y-%m-%d %H:%M} to {until or utc_now():%Y-%m-%d %H:%M} UTC")
        for flow, events in zip(flows, previews, strict=True):
            _print_flow(flow, events)


def _print_flow(flow: "Dataflow", events: list[dict[str, Any]]) -> None:
    console.print(
        f"\n{flow.app} (report suite {flow.report_suite})\n"
        f"Batches: {flow.batches_ingested:,} ingested, {flow.batches_failed:,} failed\n"
        f"Records: {flow.records_ingested:,} ingested, {flow.records_failed:,} failed,"
        f" {flow.records_kept_from_profile:,} kept from the profile"
    )
    if flow.batches:
        console.print()
        print_table(
            ("run", "status", "ended", "received", "ingested", "failed", "kept from profile"),
            (
                (
                    *(one.run_id, one.status, f"{one.ended_at:%Y-%m-%d %H:%M}"),
                    *(f"{one.records_received:,}", f"{one.records_ingested:,}"),
                    *(f"{one.records_failed:,}", f"{one.records_kept_from_profile:,}"),
                )
                for one in flow.batches[:_MOST_BATCHES]
            ),
        )
    if len(flow.batches) > _MOST_BATCHES:
        console.print(f"--json has all {len(flow.batches):,} batches.")
    if flow.errors:
        console.print()
        print_table(("count", "error"), ((f"{n:,}", text) for text, n in flow.errors.items()))
    for target in flow.platform:
        _print_target(target)
    if events:
        console.print("\nFrom the last batch:")
    for event in events:
        console.print(plain(json.dumps(event, indent=2, ensure_ascii=False)))


def _print_target(target: "TargetFlow") -> None:
    for one in target.datasets:
        kind = "profile dataset" if one.is_profile else "dataset"
        console.print(f"\nExperience Platform: {kind} {one.dataset} (target {target.target})")
        _print_dataset(one)
    if target.lacks:
        console.print(f"\nNot on Platform as of {target.looked_at:%Y-%m-%d %H:%M} UTC:")
        for day, why in list(target.lacks.items())[:_MOST_BATCHES]:
            console.print(plain(f"{day}: {why}"))
    if len(target.lacks) > _MOST_BATCHES:
        console.print(f"--json has all {len(target.lacks):,} dates.")


def _print_dataset(flow: "DatasetFlow") -> None:
    too_large = f", {flow.events_too_large:,} too large to send" if flow.is_profile else ""
    console.print(
        f"Batches: {flow.batches_ingested:,} ingested, {flow.batches_pending:,} pending,"
        f" {flow.batches_failed:,} failed, {flow.batches_withdrawn:,} withdrawn\n"
        f"Events of those ingested: {flow.events_sent:,} sent{too_large}. By Platform's count,"
        f" {flow.events_ingested:,} ingested, {flow.events_rejected:,} rejected"
    )
    if flow.batches:
        console.print()
        print_table(
            ("date", "batch", "status", "sent", "ingested", "rejected"),
            (
                (one.day, one.id, one.status, *map(_count, (one.sent, one.ingested, one.rejected)))
                for one in flow.batches[:_MOST_BATCHES]
            ),
        )
    if len(flow.batches) > _MOST_BATCHES:
        console.print(f"--json has all {len(flow.batches):,} batches.")
    if flow.errors:
        console.print()
        rows = ((_count(one.records), one.code, one.description) for one in flow.errors)
        print_table(("events", "code", "Platform's reason"), list(rows)[:_MOST_BATCHES])
    if flow.left_in_profile:
        console.print(f"\n{flow.left_in_profile}")


def _count(number: int | None) -> str:
    return "" if number is None else f"{number:,}"
