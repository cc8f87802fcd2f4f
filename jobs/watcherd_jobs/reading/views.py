"""Builds a store's labelled views from its tables' metadata, for any SQL dialect."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import pyarrow as pa
from sqlglot import exp

from watcherd.contract.spec import CURRENCY, IN_TOTALS, MAPPED
from watcherd_jobs.hits.columns.product_columns import PRODUCT_COLUMNS
from watcherd_jobs.lake import Table, TableInfo
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.reading.labels import CUSTOM, Labelled, headings, united
from watcherd_jobs.reading.visits import whole_visits

# How the engine at hand refers to each table of the store.
TableNames = Mapping[str, exp.Table]

_FUNCTION_KEY = "function."
_OWN_LABELS = {("product", column.name): column.label for column in PRODUCT_COLUMNS}


@dataclass(frozen=True)
class Source:
    """One app's rows in a view."""

    table: str
    schema: pa.Schema
    info: TableInfo
    as_visits: bool = False

    @cached_property
    def columns(self) -> list[str]:
        return self._visits(exp.table_("t")).named_selects if self.as_visits else self.schema.names

    def rows(self, table: exp.Table) -> exp.Expression:
        """Returns the table or subquery to select from."""
        return self._visits(table).subquery("visits", copy=False) if self.as_visits else table

    def value(self, column: str) -> exp.Expression:
        """Reads a column.

        Unless it is mapped, `currency` is the setting of the table's newest build, for all dates.
        """
        currency = self.info.details.get(CURRENCY)
        if column != CURRENCY or currency == MAPPED or CURRENCY in functions_of(self.info):
            return exp.column(column, quoted=True)
        return _text(currency)

    def _visits(self, table: exp.Table) -> exp.Select:
        return whole_visits(table, self.schema.names, functions_of(self.info))


@dataclass(frozen=True)
class Field:
    """One column of a view."""

    name: str
    members: Mapping[int, str]  # its column in each source that has one, by the source's position
    types: frozenset[pa.DataType]  # of those columns

    @property
    def is_text(self) -> bool:
        """Says whether its types disagree, so that only text can hold them all."""
        return len(set(map(_family, self.types))) != 1

    @property
    def type(self) -> pa.DataType:
        if self.is_text:
            return pa.string()
        if len(self.types) == 1 or any(map(pa.types.is_nested, self.types)):
            return min(self.types, key=str)
        scales = [one.scale for one in self.types if pa.types.is_decimal(one)]
        return pa.decimal128(38, max(scales)) if scales else pa.int64()


@dataclass(frozen=True)
class View:
    name: str
    sources: tuple[Source, ...]
    of_all_apps: bool = False

    @cached_property
    def fields(self) -> list[Field]:
        named: Iterable[tuple[str, Mapping[int, str]]]
        if self.of_all_apps:
            apps = [Labelled(one.info.app, one.columns, one.info.labels) for one in self.sources]
            named = ((column.name, column.members) for column in united(apps))
        else:
            (source,) = self.sources
            names = headings(source.schema.names, source.info.labels)
            named = ((names[column], {0: column}) for column in source.columns)
        types = [{one.name: one.type for one in source.schema} for source in self.sources]
        return [
            Field(name, own, frozenset(types[index][column] for index, column in own.items()))
            for name, own in named
        ]

    def query(self, tables: TableNames) -> exp.Query:
        return union(self.selects(lambda name: tables[name].copy()))

    def selects(self, table: Callable[[str], exp.Table]) -> list[exp.Select]:
        """Writes a SELECT of the fields for each source. `table` says where a table is."""
        selects = []
        for index, source in enumerate(self.sources):
            named = [
                exp.Alias(this=_value(one, source, index), alias=exp.to_identifier(one.name, True))
                for one in self.fields
            ]
            rows = source.rows(table(source.table))
            selects.append(exp.Select(expressions=named).from_(rows, copy=False))
        return selects

    def within(self, columns: Callable[[Source], Collection[str]]) -> "View":
        """Returns the view as it is if each of its tables has only some columns."""
        sources = []
        for source in self.sources:
            kept = columns(source)
            schema = pa.schema(one for one in source.schema if one.name in kept)
            sources.append(replace(source, schema=schema))
        return replace(self, sources=tuple(sources))


def views_of(tables: Iterable[Table]) -> list[View]:
    """Builds each app's own views, then for each kind of table a view of all apps."""
    own = _own_sources(tables)
    return [
        *(View(name, (source,)) for name, (_, source) in own.items()),
        *(
            View(name, counted, of_all_apps=True)
            for name, each in _by_kind(own).items()
            if (counted := _each_suite_once(each))
        ),
    ]


def views_across(tables: Iterable[Table]) -> list[View]:
    """Builds the views of all these tables' apps, whatever their suites, for another engine.

    Numbered columns with no label or mapping are left out. There are 800 of them, and a few apps'
    would pass the limits that warehouses set on a view's text.
    """
    return [
        View(name, tuple(source for _, source in each), of_all_apps=True).within(_named_columns)
        for name, each in _by_kind(_own_sources(tables)).items()
    ]


def name_across(view: str) -> str:
    """Names the view across apps that goes with an app's own: `vw_event` for `aa_vw_event`."""
    return f"vw_{view.rpartition('_vw_')[2]}"


def union(selects: Iterable[exp.Query]) -> exp.Query:
    return reduce(lambda left, right: left.union(right, distinct=False, copy=False), selects)


def functions_of(info: TableInfo) -> dict[str, str]:
    """Returns the user's mapping functions by column, from the table's metadata."""
    details = info.details.items()
    return {k.removeprefix(_FUNCTION_KEY): v for k, v in details if k.startswith(_FUNCTION_KEY)}


def _own_sources(tables: Iterable[Table]) -> dict[str, tuple[Table, Source]]:
    """Finds the table behind each of the apps' own views, in the order of the views' names."""
    claims = defaultdict(list)
    for table in tables:
        if table.info and table.info.view:
            claims[table.info.view].append(table)
    own = {}
    for name, rivals in claims.items():
        # A renamed table leaves the old one behind, with the same view's name.
        table = max(rivals, key=Table.built_at) if len(rivals) > 1 else rivals[0]
        assert table.info
        source = Source(table.name, table.schema, table.info)
        own[name] = table, source
        if table.info.process == "session":
            own[f"{name.removesuffix('session')}visit"] = table, replace(source, as_visits=True)
    return {name: own[name] for name in sorted(own)}


def _by_kind(own: Mapping[str, tuple[Table, Source]]) -> dict[str, list[tuple[Table, Source]]]:
    by_kind = defaultdict(list)
    for name, one in own.items():
        by_kind[name_across(name)].append(one)
    return by_kind


def _each_suite_once(apps: Sequence[tuple[Table, Source]]) -> tuple[Source, ...]:
    """Leaves out the apps whose hits another one has too, unless their config asked for them.

    Two tables of one suite may both claim to be its first, as when an app has left the config. The
    one with the newest date is then taken.
    """
    claims = defaultdict(list)
    for table, source in apps:
        if IN_TOTALS not in source.info.details:
            claims[source.info.report_suite.lower()].append(table)
    firsts = {
        max(own, key=_newest_date).name if own[1:] else own[0].name for own in claims.values()
    }
    return tuple(
        source
        for _, source in apps
        if source.table in firsts or source.info.details.get(IN_TOTALS) == "yes"
    )


def _named_columns(source: Source) -> set[str]:
    info = source.info
    labelled = {
        c for c, label in info.labels.items() if label != _OWN_LABELS.get((info.process, c))
    }
    fixed = {name for name in source.schema.names if not CUSTOM.fullmatch(name)}
    return fixed | labelled | functions_of(info).keys()


def _newest_date(table: Table) -> str:
    is_dated = EVENT_DATE in table.partition_by
    return max(table.partition_values(EVENT_DATE) if is_dated else (), default="")


def _value(field: Field, source: Source, index: int) -> exp.Expression:
    if not field.members:
        return _text(source.info.app)
    if index not in field.members:
        return exp.null()
    value = source.value(field.members[index])
    return exp.cast(value, exp.DataType.Type.TEXT) if field.is_text else value


def _text(text: str | None) -> exp.Expression:
    """Writes a constant with its type, without which some engines refuse it in a view."""
    return exp.cast(exp.Literal.string(text) if text else exp.null(), exp.DataType.Type.TEXT)


def _family(data_type: pa.DataType) -> str:
    """Names a type's family. Types of one family unite without loss; structs do so by field."""
    if pa.types.is_list(data_type) and pa.types.is_struct(data_type.value_type):
        return "list of structs"
    if pa.types.is_struct(data_type):
        return "struct"
    is_exact = pa.types.is_integer(data_type) or pa.types.is_decimal(data_type)
    return "exact number" if is_exact else str(data_type)
