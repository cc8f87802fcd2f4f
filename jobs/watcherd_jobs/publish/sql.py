"""Writes names, types and labelled views in each engine's SQL."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from sqlglot import exp

from watcherd_jobs.lake import Table
from watcherd_jobs.publish.values import fitted
from watcherd_jobs.reading.views import View, union, views_of

ColumnNames = Callable[[Sequence[str]], Mapping[str, str]]

_SIMPLE_TYPES = {
    "string": "TEXT",
    "binary": "VARBINARY",
    "bool": "BOOLEAN",
    "int8": "TINYINT",
    "int16": "SMALLINT",
    "int32": "INT",
    "int64": "BIGINT",
    "float": "FLOAT",
    "double": "DOUBLE",
    "date32[day]": "DATE",
}


@dataclass(frozen=True)
class Dialect:
    """One engine's way to quote SQL, and its limits on names."""

    name: str  # sqlglot's
    longest_name: int = 255
    unfit: str | None = None  # matches the characters that a view's column cannot have

    def sql(self, expression: exp.Expression | exp.Query) -> str:
        return expression.sql(self.name, copy=False)

    def quoted(self, *parts: str | None) -> str:
        return ".".join(self.sql(exp.to_identifier(part, quoted=True)) for part in parts if part)

    def text(self, value: str) -> str:
        return self.sql(exp.Literal.string(value))

    def type_name(self, kind: pa.DataType) -> str:
        """Spells a type. Fields are quoted, since SQL reserves some of XDM's, such as `order`."""
        return sql_type(kind).sql(self.name, identify=True)

    def fit(self, name: str) -> str:
        return fitted([name], self.longest_name)[name]

    def selects(
        self, view: View, *schema: str | None, names: ColumnNames | None = None
    ) -> list[exp.Select]:
        """Returns a SELECT for each of the view's tables, with labels that this engine takes.

        The tables are in `schema`, which may start with a catalog. `names` gives the names that a
        table's columns have there.
        """
        labels = fitted((field.name for field in view.fields), self.longest_name, self._respell)
        selects = view.selects(lambda table: relation(*schema, table))
        for select, source in zip(selects, view.sources, strict=True):
            for selected in select.selects:
                selected.set("alias", exp.to_identifier(labels[selected.alias], quoted=True))
            if names:
                there = names(source.schema.names)
                inner = [one.args["alias"] for one in select.args["from_"].find_all(exp.Alias)]
                for name in [*inner, *(column.this for column in select.find_all(exp.Column))]:
                    name.set("this", there[name.this])
        return selects

    def query(self, view: View, *schema: str | None, names: ColumnNames | None = None) -> exp.Query:
        return union(self.selects(view, *schema, names=names))

    def _respell(self, label: str) -> str:
        return re.sub(self.unfit, "_", label) if self.unfit else label


def own_views(table: Table) -> list[View]:
    """Returns the table's labelled views, except those that span all apps."""
    return [view for view in views_of([table]) if not view.of_all_apps]


def without_unlike_nests(view: View) -> View:
    """Leaves out the nested columns whose types differ among the apps, which no UNION can join."""
    unlike = {
        (view.sources[index].table, column)
        for field in view.fields
        if len(field.types) > 1 and any(map(pa.types.is_nested, field.types))
        for index, column in field.members.items()
    }
    return view.within(lambda one: {c for c in one.schema.names if (one.table, c) not in unlike})


def type_nulls(view: View, select: exp.Select, type_name: Callable[[pa.DataType], str]) -> None:
    """Casts the columns that a SELECT's app lacks. PostgreSQL takes two bare NULLs for text."""
    for field, selected in zip(view.fields, select.selects, strict=True):
        if isinstance(selected.this, exp.Null):
            selected.set("this", exp.Cast(this=exp.null(), to=exp.var(type_name(field.type))))


def athena_view(view: View, *schema: str | None) -> tuple[exp.Query, list[pa.DataType]]:
    """Returns a view's query for Athena, and the type that it gives each column.

    Athena refuses a view that has a time with a zone, so those become UTC's wall clock. In Glue it
    also refuses one whose types are not as declared, so a visit's sums keep their columns' types.
    """
    selects, types = ATHENA.selects(view, *schema), [_without_zone(one.type) for one in view.fields]
    for select, source in zip(selects, view.sources, strict=True):
        for selected, field, kind in zip(select.selects, view.fields, types, strict=True):
            if source.as_visits or field.types != {kind} or isinstance(selected.this, exp.Null):
                cast = exp.Cast(this=selected.this, to=exp.var(ATHENA.type_name(kind)))
                selected.set("this", cast)
    return union(selects), types


def _without_zone(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([one.with_type(_without_zone(one.type)) for one in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _without_zone(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_without_zone(kind.value_type)))
    return pa.timestamp(kind.unit) if pa.types.is_timestamp(kind) else kind


def relation(*parts: str | None) -> exp.Table:
    """Builds a quoted table name from its catalog, schema and table. Empty parts are skipped."""
    names = zip(("table", "db", "catalog"), filter(None, reversed(parts)), strict=False)
    named: dict[str, Any] = dict(names)
    return exp.table_(**named, quoted=True)


def sql_type(kind: pa.DataType) -> exp.DataType:
    def nested(name: str, *members: exp.Expression) -> exp.DataType:
        return exp.DataType(this=exp.DataType.Type[name], expressions=list(members), nested=True)

    if pa.types.is_struct(kind):
        members = [
            exp.ColumnDef(this=exp.to_identifier(member.name), kind=sql_type(member.type))
            for member in kind
        ]
        return nested("STRUCT", *members)
    if pa.types.is_map(kind):
        return nested("MAP", sql_type(kind.key_type), sql_type(kind.item_type))
    if pa.types.is_list(kind):
        return nested("ARRAY", sql_type(kind.value_type))
    if pa.types.is_decimal(kind):
        return exp.DataType.build(f"DECIMAL({kind.precision}, {kind.scale})")
    if pa.types.is_timestamp(kind):
        return exp.DataType.build("TIMESTAMPTZ" if kind.tz else "TIMESTAMP")
    return exp.DataType.build(_SIMPLE_TYPES[str(kind)])


ATHENA = Dialect("trino", unfit=r"[\x00-\x1f]")
BIGQUERY = Dialect("bigquery", 300, r"[^\w &%=+:'<>#|-]")
POSTGRES = Dialect("postgres", 63)
REDSHIFT = Dialect("redshift", 127)
# Spark fills in `${env:NAME}` and its like before it parses, even inside quotes.
SPARK = Dialect("spark", unfit=r"\$(?=\{)")
