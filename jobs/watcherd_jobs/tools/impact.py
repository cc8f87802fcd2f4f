"""Compares the tables in the store with those that a version of an app would write. No JVM."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date

from watcherd.contract.access import Credentials
from watcherd.contract.connector import PROFILE, ConnectorSpec
from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.impact import Impact, ImpactRequest, TableImpact
from watcherd.contract.spec import AppSpec
from watcherd_jobs.connector.fields.layout import without_excluded
from watcherd_jobs.connector.tables import custom_leaves_in, retyped
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.columns.catalog import COLUMNS, default_columns, labels_of
from watcherd_jobs.lake import Lake, Table
from watcherd_jobs.lake.development import LOADED
from watcherd_jobs.lake.files import EVENT_DATE
from watcherd_jobs.reading.catalog import reading
from watcherd_jobs.reading.labels import Labelled, clashes
from watcherd_jobs.reading.views import functions_of, views_of
from watcherd_jobs.spark.arrow import spark_name


def answer(request: ImpactRequest, credentials: Credentials) -> Impact:
    lake, tables = Lake(request.app.store, credentials), []
    columns: dict[str, list[str]] = {}  # by process, once this version has run
    for process, spec in request.app.enrich.items():
        with reading((lake.place / spec.table).uri):
            table = lake.table(spec.table)
        columns[process] = _columns_after(process, spec, table)
        if table is None:
            tables.append(TableImpact(process=process, table=spec.table))
        else:
            table.refuse_other_suite(request.app.feed.report_suite)
            tables.append(_compared(process, spec, table, request.types.get(process, {})))
    if connector := request.app.connector:
        for name in connector.tables:
            with reading((lake.place / request.app.table(name)).uri):
                table = lake.table(request.app.table(name))
            tables.append(_of_connector(request, connector, name, table))
    return Impact(tables=tuple(tables), clashes=tuple(_clashes(lake, request.app, columns)))


def _columns_after(process: str, spec: EnrichSpec, table: Table | None) -> list[str]:
    defaults = (column.name for column in default_columns(process))
    stored = table.schema.names if table else []
    return list(dict.fromkeys([*defaults, *stored, *(entry.name for entry in spec.mapping)]))


def _clashes(lake: Lake, app: AppSpec, columns: Mapping[str, list[str]]) -> Iterator[str]:
    """Names the clashes in the app's own views, and in those that it shares with other apps."""
    views = {view.name: view for view in views_of(_other_tables(lake, app))}
    for process, spec in app.enrich.items():
        own = Labelled(app.name, columns[process], labels_of(process, spec, set(columns[process])))
        yield from clashes(spec.view, [own], app.name, of_all_apps=False)
        shared = views.get(f"vw_{process}")
        apps = {
            source.info.view or "": Labelled(
                source.info.app, source.schema.names, source.info.labels
            )
            for source in (shared.sources if shared else ())
        } | {spec.view: own}
        in_order = [apps[view] for view in sorted(apps)]
        yield from clashes(f"vw_{process}", in_order, app.name, of_all_apps=True)


def _other_tables(lake: Lake, app: AppSpec) -> list[Table]:
    """Opens the store's tables that may have views. One that cannot be read stops no deploy."""

    def opened(name: str) -> Table | None:
        with suppress(JobError), reading((lake.place / name).uri):
            table = lake.table(name)
            return table if table and table.info else None
        return None

    own = {spec.table for spec in app.enrich.values()}
    with reading(lake.place.uri):
        names = [name for name in lake.table_names() if name not in own]
    wanted = [name for name in names if name[0] != "_" and not name.endswith(LOADED)]
    return [table for table in lake.each(opened, wanted) if table]


def _of_connector(
    request: ImpactRequest, spec: ConnectorSpec, name: str, table: Table | None
) -> TableImpact:
    """Compares a connector table's custom fields. Standard ones never change their type."""
    if table is None:
        return TableImpact(process="connector", table=request.app.table(name))
    table.refuse_other_suite(request.app.feed.report_suite)
    old = {leaf: spark_name(kind) for leaf, kind in custom_leaves_in(table).items()}
    new = request.types.get("connector", old)
    new = without_excluded(
        new, spec.profile.exclude_columns if spec.profile and name == PROFILE else ()
    )
    return TableImpact(
        process="connector",
        table=table.name,
        exists=True,
        dates=tuple(map(date.fromisoformat, table.partition_values(EVENT_DATE))),
        added=tuple(leaf for leaf in new if leaf not in old),
        removed=tuple(leaf for leaf in old if leaf not in new),
        retyped=retyped(old, new) if table.file_count else {},
    )


def _compared(
    process: str, spec: EnrichSpec, table: Table, mapped_types: Mapping[str, str]
) -> TableImpact:
    old = {column.name: spark_name(column.type) for column in table.schema}
    named = old.keys() | {entry.name for entry in spec.mapping}
    new: dict[str, str | None] = {
        c.name: spark_name(c.type) for c in COLUMNS[process] if not c.is_optional or c.name in named
    }
    # An expression that could not be compiled has no type.
    new |= {entry.name: mapped_types.get(entry.name) for entry in spec.mapping if entry.function}
    filled = functions_of(table.info) if table.info else {}
    return TableImpact(
        process=process,
        table=table.name,
        exists=True,
        dates=tuple(map(date.fromisoformat, table.partition_values(EVENT_DATE))),
        added=tuple(name for name in new if name not in old),
        removed=tuple(name for name in filled if name not in new),
        retyped={
            name: (old[name], kind)
            for name, kind in new.items()
            if kind and old.get(name, kind) != kind and table.file_count
        },
    )
