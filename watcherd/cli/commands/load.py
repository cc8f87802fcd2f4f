"""Defines the `load` command."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from watcherd.cli.context import console, plain, print_table
from watcherd.cli.display import progress_bar
from watcherd.cli.terminal import run_until_stopped
from watcherd.contract.result import (
    DeliveryOutcome,
    DeliveryStatus,
    EnrichFigures,
    LoaderFigures,
    Result,
)
from watcherd.errors import WatcherdError
from watcherd.text.wording import counted

commands = typer.Typer()
_UNPROCESSED = "--use-unprocessed-columns"


@commands.command()
def load(
    path: Annotated[Path, typer.Argument(help="A folder, an archive, or a hit_data.tsv.")],
    store: Annotated[str, typer.Option(metavar="DIR", help="Where the tables go.")],
    prefix: Annotated[str, typer.Option(help="Starts each table's name.")] = "aa",
    suite: Annotated[str | None, typer.Option(help="Which, if the folder has several.")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The suite's. Needed only if the feed lacks epoch columns.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="Of the hits' values.")] = "utf-8",
    accept: Annotated[bool, typer.Option("--accept", help="Load a resend that is held.")] = False,
    keep_late_hits: Annotated[
        bool, typer.Option("--keep-late-hits", help="Keep the late hits that a resend lacks.")
    ] = False,
    unprocessed: Annotated[
        bool,
        typer.Option(
            _UNPROCESSED, help="Read product_list if there is no post_product_list, and so on."
        ),
    ] = False,
) -> None:
    """Build the tables from deliveries on this machine. It needs no config."""
    from watcherd.notify.notices.built_notice import remarks_on
    from watcherd.notify.notices.column_notices import gap_remarks
    from watcherd.operations.data import load as operation

    options = operation.LoadOptions(
        store, prefix, suite, timezone, encoding, accept, keep_late_hits, unprocessed
    )
    with progress_bar() as show:
        loaded = run_until_stopped(operation.load(path, options, show))
    figures = [step.figures for step in loaded.result.steps]
    outcomes = [o for one in figures if isinstance(one, LoaderFigures) for o in one.deliveries]
    tables = [one for one in figures if isinstance(one, EnrichFigures)]
    _print_summary(outcomes, tables, prefix.lower())
    fresh = [one for one in outcomes if one.status == DeliveryStatus.LOADED]
    gaps = {day: one.gaps.get(day, ()) for one in tables if one.gaps for day in one.days}
    for remark in [*remarks_on(fresh, tables, encoding), *gap_remarks(gaps, _UNPROCESSED)]:
        console.print(plain(remark))
    faults = [f"{one.path}: {one.cause}" for one in loaded.problems]
    if faults := faults + _faults(outcomes, loaded.result):
        raise WatcherdError("\n".join(faults))
    sql = (
        f"select event_date, count(*) as hits from {prefix.lower()}_tb_event group by 1 order by 1"
    )
    console.print(f'\nTry: watcherctl query --store {shlex.quote(store)} "{sql}"')


def _print_summary(
    outcomes: list[DeliveryOutcome], tables: list[EnrichFigures], prefix: str
) -> None:
    loaded = [one for one in outcomes if one.status == DeliveryStatus.LOADED and not one.is_spare]
    unchanged = sum(one.status == DeliveryStatus.UNCHANGED for one in outcomes)
    already = f"; {unchanged:,} already in the store" if unchanged else ""
    console.print(f"Loaded {counted(len(loaded), 'delivery', 'deliveries')}{already}.")
    erased = sum(one.erased for one in loaded)
    rows = [
        (
            f"{prefix}_tb_raw",
            sum(one.raw_rows for one in loaded),
            f"{erased:,} erased" if erased else "",
        ),
        (f"{prefix}_tb_rejects", sum(one.rejects for one in loaded), ""),
        *(
            (
                one.table,
                one.counts.rows_out,
                ", ".join(f"{n:,} {reason}" for reason, n in one.counts.filtered.items() if n),
            )
            for one in tables
        ),
    ]
    print_table(["Table", "Rows written", "Filtered"], [(a, f"{n:,}", b) for a, n, b in rows])


def _faults(outcomes: list[DeliveryOutcome], result: Result) -> list[str]:
    faults = [f"The {step.name} step failed: {step.error}" for step in result.steps if step.error]
    for one in outcomes:
        if one.status == DeliveryStatus.SHRUNK:
            keep = " To keep those hits, pass --keep-late-hits too." if one.late_hits else ""
            faults.append(
                f"{one.period} was held: {one.cause} If that is right, pass --accept.{keep}"
            )
        elif one.status not in (DeliveryStatus.LOADED, DeliveryStatus.UNCHANGED):
            faults.append(f"{one.period} was set aside: {one.cause}")
    return faults
