"""Fits a table into PostgreSQL's 1,600 columns and 8 KB row.

A long value leaves the row, but a pointer to it stays, so a row holds about 280 texts. A wider
table gets a column when that first has a value and, once no more fit, keeps the rest in
`_overflow`. No row can then be too large, and the labelled view shows both kinds alike.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa
from sqlglot import exp, parse_one

from watcherd_jobs.publish.sql import POSTGRES, type_nulls
from watcherd_jobs.publish.tables import Rows
from watcherd_jobs.publish.values import converted, fitted, without_nul
from watcherd_jobs.reading.views import View, union

OVERFLOW = "_overflow"
MOST_COLUMNS = 1600
_ROW_BYTES = 7_800  # of 8,160, less the header, the null bitmap and the overflow's pointer
_TYPES = {
    "string": "text",
    "binary": "bytea",
    "bool": "boolean",
    "int8": "smallint",
    "int16": "smallint",
    "int32": "integer",
    "int64": "bigint",
    "float": "real",
    "double": "double precision",
    "date32[day]": "date",
}
# The most that a value takes, with its padding. One of variable length stays inline up to 24.
_WIDTHS = dict.fromkeys(("boolean", "smallint", "integer", "real", "date"), 8)
_WIDTHS |= dict.fromkeys(("bigint", "double precision", "timestamp with time zone"), 16)
_WIDEST = 28


def type_name(kind: pa.DataType) -> str:
    """Returns the PostgreSQL type for an Arrow type, spelled as `format_type` spells it."""
    if pa.types.is_nested(kind):
        return "jsonb"
    if pa.types.is_decimal(kind):
        return f"numeric({kind.precision},{kind.scale})"
    if pa.types.is_timestamp(kind):
        return f"timestamp {'with' if kind.tz else 'without'} time zone"
    return _TYPES[str(kind)]


def column_names(rows: Rows) -> dict[str, str]:
    return fitted(rows.types, POSTGRES.longest_name)


def column_types(rows: Rows) -> dict[str, str]:
    return {there: type_name(rows.types[here]) for here, there in column_names(rows).items()}


def _width(types: Iterable[str]) -> int:
    return sum(_WIDTHS.get(kind, _WIDEST) for kind in types)


@dataclass(frozen=True)
class TableLayout:
    """Says where each of a table's columns is kept in PostgreSQL."""

    rows: Rows
    columns: Mapping[str, str]  # the table's in PostgreSQL, with their types

    @classmethod
    def planned(cls, rows: Rows, there: Mapping[str, str], filled: Collection[str]) -> Self:
        """Chooses which columns are real ones, and which are kept in `_overflow`.

        `there` has the columns that PostgreSQL has already, and `filled` those with a value in the
        rows to send. Room only shrinks, so a column that has once overflowed always will.
        """
        types, names = column_types(rows), column_names(rows)
        if not rows.date_column or _width({**types, **there}.values()) <= _ROW_BYTES:
            return cls(rows, {**there, **types})
        columns = {**there, rows.date_column: "date"}
        named = {name: kind for name, kind in types.items() if not name.startswith("cust_")}
        if not there and _width(named.values()) <= _ROW_BYTES // 2:
            columns = named
        room = _ROW_BYTES - _width(kind for name, kind in columns.items() if name != OVERFLOW)
        for name in (names[one] for one in rows.types if one in filled):
            if name not in columns and _width([types[name]]) <= room:
                columns[name] = types[name]
                room -= _width([types[name]])
        return cls(rows, {**columns, OVERFLOW: "jsonb"})

    @cached_property
    def names(self) -> dict[str, str]:
        return column_names(self.rows)

    def arrange(self, rows: pa.Table) -> pa.Table:
        """Returns the rows as COPY takes them: flat, renamed, and with the overflow as JSON."""
        flat = converted(rows, without_nul)
        spilled = [name for name in flat.column_names if self.names[name] not in self.columns]
        kept = flat.select([name for name in flat.column_names if self.names[name] in self.columns])
        kept = kept.rename_columns([self.names[name] for name in kept.column_names])
        if not spilled:
            return kept
        texts = converted(flat.select(spilled), lambda column: column.cast(pa.string()))
        objects = ({k: v for k, v in row.items() if v is not None} for row in texts.to_pylist())
        values = [json.dumps(one, ensure_ascii=False) if one else None for one in objects]
        return kept.append_column(OVERFLOW, pa.array(values, pa.string()))

    def held(self) -> set[str]:
        """Names the columns that can be read there, with the type that the store has for them."""
        spilled = OVERFLOW in self.columns
        return {
            name
            for name, kind in self.rows.types.items()
            if self.columns.get(self.names[name], spilled and type_name(kind)) == type_name(kind)
        }

    def value(self, name: str) -> str:
        """Returns the SQL that reads a column, whether it is a real one or in the overflow."""
        if self.names[name] in self.columns:
            return POSTGRES.quoted(self.names[name])
        kind = type_name(self.rows.types[name])
        return f"CAST({POSTGRES.quoted(OVERFLOW)} ->> {POSTGRES.text(name)} AS {kind})"


def view_sql(view: View, schema: str, layouts: Sequence[TableLayout]) -> str:
    """Writes a view's query. `layouts` are those of its tables, in their order."""
    selects = POSTGRES.selects(view, schema)
    for select, layout in zip(selects, layouts, strict=True):
        type_nulls(view, select, type_name)
        _adapt(select, layout, may_cut=not view.of_all_apps)
    return POSTGRES.sql(union(selects))


def _adapt(select: exp.Select, layout: TableLayout, *, may_cut: bool) -> None:
    """Has a SELECT read one table as PostgreSQL holds it."""
    for table in select.find_all(exp.Table):
        table.this.set("this", POSTGRES.fit(table.name))
    if may_cut and len(select.selects) > MOST_COLUMNS:
        # The last of those without a column of their own go.
        stored = (one for one in select.selects if isinstance(one.this, exp.Column))
        spare = [one for one in stored if layout.names[one.this.name] not in layout.columns]
        for one in spare[MOST_COLUMNS - len(select.selects) :]:
            one.pop()
    reader = select
    if visits := select.args["from_"].find(exp.Select):
        reader = visits
        _spell_aggregates(visits, layout)
        outer = (column.this for one in select.selects for column in one.find_all(exp.Column))
        for name in (*(one.args["alias"] for one in visits.selects), *outer):
            name.set("this", layout.names[name.this])
    for column in list(reader.find_all(exp.Column)):
        column.replace(exp.var(layout.value(column.name)))


def _spell_aggregates(visits: exp.Select, layout: TableLayout) -> None:
    """Rewrites the aggregates of a view of visits that PostgreSQL lacks.

    It has no min_by, no difference in seconds, and no least or greatest boolean.
    """
    for node in list(visits.find_all(exp.ArgMin, exp.ArgMax, exp.TimestampDiff)):
        this, other = (POSTGRES.sql(node.args[key].copy()) for key in ("this", "expression"))
        if isinstance(node, exp.TimestampDiff):
            text = f"CAST(EXTRACT(EPOCH FROM {this} - {other}) AS BIGINT)"
        else:
            order = "ASC" if isinstance(node, exp.ArgMin) else "DESC"
            text = f"(ARRAY_AGG({this} ORDER BY {other} {order} NULLS LAST))[1]"
        node.replace(parse_one(text, read="postgres"))
    for node in list(visits.find_all(exp.Min, exp.Max)):
        if pa.types.is_boolean(layout.rows.types[node.this.name]):
            logical = exp.LogicalAnd if isinstance(node, exp.Min) else exp.LogicalOr
            node.replace(logical(this=node.this))
