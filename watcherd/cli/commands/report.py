"""Defines the `report` command."""

import asyncio
import csv
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from watcherd.cli.arguments import FirstDate, LastDate
from watcherd.cli.choosing import AppNames, Every, Tags, choice_of
from watcherd.cli.commands.report_comparison import print_comparison
from watcherd.cli.context import (
    AsCsv,
    AsJson,
    config_of,
    console,
    print_bytes,
    print_json,
    print_table,
)
from watcherd.cli.terminal import inert
from watcherd.contract.reports import SqlEngine
from watcherd.errors import UsageError
from watcherd.operations.workspace import Workspace
from watcherd.text.figures import NO_ITEM, column_of_figures

if TYPE_CHECKING:
    from watcherd.operations.reports.asking import Ranking

commands = typer.Typer()

_SHOWN_ROWS = 50


def _names(option: str, metavar: str, text: str) -> Any:
    return typer.Option(option, metavar=metavar, help=text)


@commands.command()
def report(
    context: typer.Context,
    apps: AppNames = None,
    tags: Tags = None,
    every: Every = False,
    metrics: Annotated[
        list[str] | None, _names("--metrics", "A,B", "Metrics. The first ranks the rows.")
    ] = None,
    by: Annotated[list[str] | None, _names("--by", "DIMENSION", "Up to three.")] = None,
    first: FirstDate = None,
    last: LastDate = None,
    segments: Annotated[
        list[str] | None, _names("--segment", "NAME", "Only hits that are in each of these.")
    ] = None,
    items: Annotated[
        list[str] | None, _names("--item", "DIMENSION=ITEM", "Break down only this item.")
    ] = None,
    attribution: Annotated[
        str | None, _names("--attribution", "MODEL", "Such as first_touch or linear.")
    ] = None,
    lookback: Annotated[
        str | None, _names("--lookback", "SPAN", "visit, visitor, or days. By default, 30d.")
    ] = None,
    currency: Annotated[
        str | None, _names("--currency", "CODE", "Convert amounts by the config's rates.")
    ] = None,
    repeats: Annotated[bool, typer.Option(help="Count repeat instances.")] = True,
    limit: Annotated[
        int | None,
        typer.Option(
            min=0, max=10**9, help=f"The most rows; 0 for all. A table has {_SHOWN_ROWS}."
        ),
    ] = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    sql: Annotated[
        SqlEngine | None,
        typer.Option(
            case_sensitive=False, help="Print the query for this engine, and run nothing."
        ),
    ] = None,
    schema: Annotated[str | None, typer.Option(help="Where the tables are, for --sql.")] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Put Adobe's figure beside each of ours.")
    ] = False,
    names: Annotated[
        bool, typer.Option("--names", help="List the dimensions, metrics and segments.")
    ] = False,
) -> None:
    """Report metrics by dimensions, as Workspace does. By default, on the newest week."""
    from watcherd.operations.reports.asking import Question, ask, parse_items

    if as_json + as_csv + bool(sql) > 1:
        raise UsageError("Choose one of --json, --csv and --sql.")
    if schema and not sql:
        raise UsageError("--schema goes with --sql.")
    if compare and sql:
        raise UsageError("--sql runs nothing, so it has nothing to --compare.")
    choice = choice_of(apps, tags, every)
    if (names or compare) and not choice.is_one:
        raise UsageError(f"{'--names' if names else '--compare'} takes one app, by its name.")
    workspace = Workspace.find(config_of(context))
    if names:
        _print_names(workspace, choice.names[0], as_json)
        return
    if not metrics:
        raise UsageError("Name some metrics, as in --metrics visits,revenue. --names lists them.")
    form: Literal["json", "csv"] | SqlEngine | None = (
        "json" if as_json else "csv" if as_csv else sql
    )
    most = _SHOWN_ROWS if limit is None and not form else limit
    question = Question(
        metrics=_split(metrics),
        by=_split(by),
        first=first,
        last=last,
        segments=_split(segments),
        items=parse_items(items or ()),
        attribution=attribution,
        lookback=lookback,
        counts_repeats=repeats,
        currency=currency,
        # One more row tells whether the table is all there is.
        limit=most + (not form and not compare) if most else None,
    )

    async def run() -> Sequence[str]:
        if compare:
            from watcherd.operations.reports import comparing

            comparison = await comparing.compare(workspace, choice.names[0], question)
            print_comparison(comparison, form)
            return comparison.notices
        asked = await ask(workspace, choice, question)
        if form:
            return await asked.stream(print_bytes, form, schema)
        ranking = await asked.ranking()
        _print_ranking(ranking, most or None)
        return ranking.notices

    for notice in asyncio.run(run()):
        print(inert(notice), file=sys.stderr)


def _split(options: Iterable[str] | None) -> list[str]:
    """Splits lists at their commas. A name that has one is written in double quotes."""
    rows = csv.reader((" ".join(one.splitlines()) for one in options or ()), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _print_ranking(ranking: "Ranking", most: int | None) -> None:
    by, metrics = ranking.report.by, ranking.report.metrics
    rows = ranking.rows[:most] if by else []
    labels = [[NO_ITEM if row[name] is None else row[name] for name in by] for row in rows]
    labels.append(["Total", *[""] * (len(by) - 1)] if by else [])
    figures: list[dict[str, Decimal | None]] = [*rows, ranking.total]
    columns = [column_of_figures([row[name] for row in figures]) for name in metrics]
    lines = ([*own, *cells] for own, *cells in zip(labels, *columns, strict=True))
    print_table([*by, *metrics], lines, figures=len(metrics))
    more = (
        f" These are the first {most} rows: --limit 0 has all."
        if by and len(ranking.rows) > len(rows)
        else ""
    )
    apps = f", over {', '.join(ranking.apps)}" if ranking.apps[1:] else ""
    currency = f" Amounts are in {ranking.currency}." if ranking.currency else ""
    console.print(f"From {ranking.report.first} to {ranking.report.last}{apps}.{currency}{more}")


def _print_names(workspace: Workspace, app: str, as_json: bool) -> None:
    from watcherd.operations.reports.asking import report_names

    config = workspace.production()
    offered = asyncio.run(report_names(config, app))
    segments = dict.fromkeys(config.apps[app].segments, "")
    kinds = {"dimensions": offered.dimensions, "metrics": offered.metrics, "segments": segments}
    if as_json:
        print_json(kinds)
        return
    rows = ((kind[:-1], *named) for kind, own in kinds.items() for named in own.items())
    print_table(["kind", "name", "about"], rows)
    console.print("Also: evar1 to evar250, prop1 to prop75, event1 to event1000, evar1_instances.")
