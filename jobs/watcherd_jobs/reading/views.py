"""Builds a store's labelled views from its tables' metadata, for any SQL dialect."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa
from sqlglot import exp

from watcherd_jobs.lake import Table, TableInfo
from watcherd_jobs.reading.labels import APP, Labelled, headings, united
from watcherd_jobs.reading.visits import whole_visits

# How the engine at hand refers to each table of the store.
TableNames = Mapping[str, exp.Table]

_FUNCTION_KEY = "function."


@dataclass(frozen=True)
class Source:
    """One app's rows in a view."""

    table: str
    schema: pa.Schema
    info: TableInfo
    as_visits: bool = False

    def rows(self, tables: TableNames) -> tuple[exp.Expression, list[str]]:
        """Returns the table or subquery to select from, and its columns."""
        if not self.as_visits:
            return tables[self.table].copy(), self.schema.names
        visits = whole_visits(tables[self.table].copy(), self.schema.names, functions_of(self.info))
        return visits.subquery("visits", copy=False), visits.named_selects


@dataclass(frozen=True)
class View:
    name: str
    sources: tuple[Source, ...]
    of_all_apps: bool = False

    def query(self, tables: TableNames) -> exp.Query:
        if self.of_all_apps:
            return _united(self.sources, tables)
        (source,) = self.sources
        rows, columns = source.rows(tables)
        names = headings(source.schema.names, source.info.labels)
        return _select(((exp.column(c, quoted=True), names[c]) for c in columns), rows)


def views_of(tables: Iterable[Table]) -> list[View]:
    """Builds each app's own views, then for each kind of table a view of all apps."""
    claims = defaultdict(list)
    for table in tables:
        if table.info and table.info.view:
            claims[table.info.view].append(table)
    own: dict[str, Source] = {}
    for name, rivals in claims.items():
        # A renamed table leaves the old one behind, with the same view's name.
        table = max(rivals, key=Table.built_at) if len(rivals) > 1 else rivals[0]
        assert table.info
        own[name] = Source(table.name, table.schema, table.info)
        if table.info.process == "session":
            own[f"{name.removesuffix('session')}visit"] = replace(own[name], as_visits=True)
    by_kind = defaultdict(list)
    for name in sorted(own):
        by_kind[name.rpartition("_vw_")[2]].append(own[name])
    return [
        *(View(name, (own[name],)) for name in sorted(own)),
        *(View(f"vw_{kind}", tuple(each), of_all_apps=True) for kind, each in by_kind.items()),
    ]


def functions_of(info: TableInfo) -> dict[str, str]:
    """Returns the user's mapping functions by column, from the table's metadata."""
    details = info.details.items()
    return {k.removeprefix(_FUNCTION_KEY): v for k, v in details if k.startswith(_FUNCTION_KEY)}


def _select(columns: Iterable[tuple[exp.Expression, str]], rows: exp.Expression) -> exp.Select:
    named = [exp.Alias(this=v, alias=exp.to_identifier(name, quoted=True)) for v, name in columns]
    return exp.Select(expressions=named).from_(rows, copy=False)


def _united(sources: Sequence[Source], tables: TableNames) -> exp.Query:
    rows = [source.rows(tables) for source in sources]
    apps = [
        Labelled(source.info.app, columns, source.info.labels)
        for source, (_, columns) in zip(sources, rows, strict=True)
    ]
    _, *columns = united(apps)

    def branch(index: int) -> exp.Query:
        app = exp.Literal.string(sources[index].info.app)
        values = [(_value(column.members, sources, index), column.name) for column in columns]
        return _select([(app, APP), *values], rows[index][0])

    branches = map(branch, range(len(sources)))
    return reduce(lambda left, right: left.union(right, distinct=False, copy=False), branches)


def _value(members: Mapping[int, str], sources: Sequence[Source], index: int) -> exp.Expression:
    if index not in members:
        return exp.null()
    column = exp.column(members[index], quoted=True)
    kinds = {_kind(sources[app].schema.field(name).type) for app, name in members.items()}
    return column if len(kinds) == 1 else exp.cast(column, exp.DataType.Type.TEXT)


def _kind(data_type: pa.DataType) -> str:
    """Names a type's family. Types of one family unite without loss; structs do so by field."""
    if pa.types.is_list(data_type) and pa.types.is_struct(data_type.value_type):
        return "list of structs"
    if pa.types.is_struct(data_type):
        return "struct"
    is_exact = pa.types.is_integer(data_type) or pa.types.is_decimal(data_type)
    return "exact number" if is_exact else str(data_type)
