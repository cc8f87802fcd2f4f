"""Defines the `report` command."""

import csv
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from watcherd.cli.arguments import FirstDate, LastDate
from watcherd.cli.choosing import AppNames, Every, Tags, choice_of
from watcherd.cli.commands.report_comparison import print_comparison
from watcherd.cli.context import AsCsv, AsJson, console, print_bytes, print_json, print_table
from watcherd.cli.state import transport_of
from watcherd.cli.terminal import inert
from watcherd.contract.reports import SqlEngine
from watcherd.errors import UsageError
from watcherd.operations.workspace import Workspace
from watcherd.text.figures import NO_ITEM, column_of_figures

if TYPE_CHECKING:
    from watcherd.web.api.reports import ReportNames, ReportTable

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
    from watcherd.web.api import reports as api

    if as_json + as_csv + bool(sql) > 1:
        raise UsageError("Choose one of --json, --csv and --sql.")
    if schema and not sql:
        raise UsageError("--schema goes with --sql.")
    if compare and sql:
        raise UsageError("--sql runs nothing, so it has nothing to --compare.")
    choice = choice_of(apps, tags, every)
    if (names or compare) and not choice.is_one:
        raise UsageError(f"{'--names' if names else '--compare'} takes one app, by its name.")
    transport = transport_of(context, Workspace.find)
    if names:
        _print_names(transport.ask(api.list_report_names, app=choice.names[0]), as_json)
        return
    if not metrics:
        raise UsageError("Name some metrics, as in --metrics visits,revenue. --names lists them.")
    form: Literal["json", "csv"] | SqlEngine | None = (
        "json" if as_json else "csv" if as_csv else sql
    )
    most = _SHOWN_ROWS if limit is None and not form else limit
    question = {
        "metric": _split(metrics),
        "by": _split(by),
        "first": first,
        "last": last,
        "segment": _split(segments),
        "item": items,
        "attribution": attribution,
        "lookback": lookback,
        "repeats": repeats,
        "currency": currency,
        # One more row tells whether the table is all there is.
        "limit": most + (not form and not compare) if most else None,
    }
    chosen = {"app": choice.names, "tag": choice.tags, "every": choice.every}
    if compare:
        from watcherd.web.api.comparisons import compare_report

        comparison = transport.ask(compare_report, app=choice.names[0], **question)
        print_comparison(comparison, form)
        notices = comparison.notices
    elif form:
        # A local report has printed itself as it came, and leaves no text.
        reply = transport.ask(api.report_text, form=form, schema_name=schema, **chosen, **question)
        print_bytes(reply.text.encode())
        notices = reply.notices
    else:
        table = transport.ask(api.report_table, **chosen, **question)
        _print_table(table, most or None)
        notices = table.notices
    for notice in notices:
        print(inert(notice), file=sys.stderr)


def _split(options: Sequence[str] | None) -> list[str]:
    """Splits lists at their commas. A name that has one is written in double quotes."""
    if not all(one.strip() for one in options or ()):  # as from a shell variable that is not set
        raise UsageError(
            "An option's list of names is blank. Give a name, or leave the option out."
        )
    rows = csv.reader((" ".join(one.splitlines()) for one in options or ()), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _print_table(table: "ReportTable", most: int | None) -> None:
    labels = [[NO_ITEM if item is None else item for item in row] for row in table.items[:most]]
    more = f" These are the first {most} rows: --limit 0 has all." * (
        len(table.items) > len(labels)
    )
    labels.append(["Total", *[""] * (len(table.by) - 1)] if table.by else [])
    columns = map(column_of_figures, zip(*table.figures[:most], table.total, strict=True))
    lines = ([*own, *cells] for own, *cells in zip(labels, *columns, strict=True))
    print_table([*table.by, *table.metrics], lines, figures=len(table.metrics))
    apps = f", over {', '.join(table.apps)}" if table.apps[1:] else ""
    currency = f" Amounts are in {table.currency}." if table.currency else ""
    console.print(f"From {table.first} to {table.last}{apps}.{currency}{more}")


def _print_names(names: "ReportNames", as_json: bool) -> None:
    kinds = asdict(names)
    if as_json:
        print_json(kinds)
        return
    rows = ((kind[:-1], *named) for kind, own in kinds.items() for named in own.items())
    print_table(["kind", "name", "about"], rows)
    console.print("Also: evar1 to evar250, prop1 to prop75, event1 to event1000, evar1_instances.")
