"""Splits a process's entries into strands, by the columns that they read and write."""

from collections.abc import Collection
from dataclasses import dataclass

from watcherd_jobs.expressions.accounting import Entry
from watcherd_jobs.expressions.compiling import Compiled
from watcherd_jobs.expressions.jvm.joins import Join
from watcherd_jobs.expressions.scope import Inputs, Strand
from watcherd_jobs.expressions.text.binder import Expression
from watcherd_jobs.expressions.text.lexer import names_in


@dataclass
class _Linked:
    columns: set[str]  # as Spark knows them, in lower case
    expressions: list[Expression]


def strands_of(compiled: Compiled, inputs: Inputs, random: Collection[Entry]) -> list[Strand]:
    """Returns the strands of a process whose rows are not groups of hits.

    Any word that is spelt like a column counts as one. That can only join two strands needlessly.
    """
    names, process = compiled.rows.names, compiled.scope.process
    sent = {f"{process}.{name}".lower(): name for name in inputs.columns}
    sent |= {name.lower(): name for name in inputs.hit_schema.names}
    writes = [(one, {one.column.lower()}) for one in (*compiled.mapping, *compiled.filters)]
    writes += ((join.left, _joined_columns(join)) for join in compiled.joins)
    known = set(sent).union(*(columns for _, columns in writes))
    # Strands lie side by side in one frame, so a row that a join repeats must be of them all.
    specs = (join.dataset.spec for join in compiled.joins)
    is_one = any(spec.may_multiply or spec.operator != "=" for spec in specs)

    strands: list[_Linked] = []
    for expression, written in writes:
        words = names_in(expression.sql)
        words |= {names.short[word].lower() for word in words & names.short.keys()}
        linked = _Linked(written | (words & known), [expression])
        for other in [s for s in strands if is_one or not s.columns.isdisjoint(linked.columns)]:
            strands.remove(other)
            linked = _Linked(other.columns | linked.columns, other.expressions + linked.expressions)
        strands.append(linked)
    return [
        Strand(
            inputs=tuple(name for column, name in sent.items() if column in one.columns),
            outputs=frozenset(expression.column for expression in one.expressions),
            notes=tuple(expression.entry.notes for expression in one.expressions),
            is_random=any(expression.entry in random for expression in one.expressions),
        )
        for one in strands
    ]


def reading_joins(compiled: Compiled) -> set[Entry]:
    """Returns the entries that read a joined column, directly or through a mapped one."""
    columns = {column for join in compiled.joins for column in _joined_columns(join)}
    entries = set()
    lefts = (join.left for join in compiled.joins)
    for expression in (*lefts, *compiled.mapping, *compiled.filters):
        if names_in(expression.sql) & columns:
            entries.add(expression.entry)
            columns.add(expression.column.lower())
    return entries


def _joined_columns(join: Join) -> set[str]:
    alias = join.dataset.spec.alias
    return {f"{alias}.{name}".lower() for name in join.left.names.used[alias]}
