"""Adds expressions' values to a frame, with the columns that count their failed casts."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from watcherd_jobs.expressions.accounting import BOOKKEEPING
from watcherd_jobs.expressions.jvm.analysis import Analyser, Evaluated
from watcherd_jobs.expressions.text.binder import Expression
from watcherd_jobs.expressions.text.lexer import quote_name
from watcherd_jobs.expressions.text.resolver import Names


def with_short_names(frame: DataFrame, names: Names, own: str | None = None) -> DataFrame:
    """Gives the frame each column under the names that expressions use for it.

    `own` is the source whose columns come in under their plain names.
    """
    given = {f"{own}.{name}": name for name in names.used[own]} if own else {}
    columns = {name: name for name in frame.columns if name not in given.values()} | given
    columns |= {short: columns[full] for short, full in names.short.items()}
    return frame.selectExpr(*(f"{quote_name(a)} AS {quote_name(b)}" for b, a in columns.items()))


def columns_of(expression: Expression, evaluated: Evaluated) -> dict[str, Column]:
    columns = {expression.column: evaluated.value}
    if evaluated.failed is not None:
        columns[expression.entry.failed(expression.column)] = evaluated.failed
    return columns


def aggregated(
    analyser: Analyser, hits: DataFrame, ids: Sequence[str], aggregates: Sequence[Expression]
) -> DataFrame:
    """Groups hits into one row for each id, with the aggregates and the hits' bookkeeping."""
    columns = {"_hits": F.expr("count(1)")}
    for name in (name for name in hits.columns if name.startswith(BOOKKEEPING)):
        columns[name] = F.expr(f"count_if({name})" if "_failed_" in name else f"max({name})")
    evaluated = analyser.evaluate(hits, aggregates) if aggregates else []
    for expression, result in zip(aggregates, evaluated, strict=True):
        columns |= columns_of(expression, result)
        for number, failed in enumerate(result.failed_in_aggregates):
            columns[expression.entry.failed(f"{expression.column}_{number}")] = F.count_if(failed)
    return hits.groupBy(*ids).agg(*(column.alias(name) for name, column in columns.items()))


def in_layers(expressions: Sequence[Expression]) -> list[list[Expression]]:
    """Splits expressions into layers that Spark evaluates in one step each.

    A new layer starts where an entry reads the result of one in the current layer.
    """
    layers: list[list[Expression]] = []
    written: set[str] = set()
    for expression in expressions:
        if not layers or expression.reads & written:
            layers.append([])
            written = set()
        layers[-1].append(expression)
        written.add(expression.column)
    return layers
