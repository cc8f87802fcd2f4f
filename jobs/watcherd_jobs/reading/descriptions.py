"""Describes stored tables for the user: their summaries, columns, dates and first rows."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from watcherd.contract.places import path_or_uri
from watcherd.contract.reading import DateState, TableColumn, TableReply, TableSummary
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import DataFile, Table
from watcherd_jobs.lake.files import EVENT_DATE, PERIOD, PERIOD_DATE
from watcherd_jobs.reading.catalog import Catalog, StoredTable, reading
from watcherd_jobs.reading.labels import headings
from watcherd_jobs.reading.text_rows import text_value
from watcherd_jobs.reading.views import functions_of

_TYPE_NAMES = {"int32": "int", "int64": "bigint", "bool": "boolean", "date32[day]": "date"}


def type_name(data_type: pa.DataType) -> str:
    if pa.types.is_decimal(data_type):
        return f"decimal({data_type.precision},{data_type.scale})"
    if pa.types.is_timestamp(data_type):
        return "timestamp" if data_type.tz else "timestamp_ntz"
    if pa.types.is_list(data_type):
        return f"array<{type_name(data_type.value_type)}>"
    if pa.types.is_map(data_type):
        return f"map<{type_name(data_type.key_type)}, {type_name(data_type.item_type)}>"
    if pa.types.is_struct(data_type):
        return f"struct<{', '.join(f'{one.name}: {type_name(one.type)}' for one in data_type)}>"
    return _TYPE_NAMES.get(str(data_type), str(data_type))


PREVIEW_ROWS = 100


def summaries(catalog: Catalog) -> list[TableSummary]:
    return [_summary(catalog, table, snapshot) for table, snapshot in catalog.opened()]


def description(catalog: Catalog, name: str) -> TableReply:
    table, snapshot = _find(catalog, name)
    labels = headings(snapshot.schema.names, snapshot.info.labels if snapshot.info else {})
    functions = functions_of(snapshot.info) if snapshot.info else {}
    return TableReply(
        details=_summary(catalog, table, snapshot),
        columns=tuple(
            TableColumn(
                name=path,
                type=type_name(data_type),
                label=None if labels[column.name] == column.name else labels[column.name],
                function=functions.get(path) or functions.get(column.name),
            )
            for column in snapshot.schema
            for path, data_type in _fields(column.name, column.type)
        ),
        state=_state(snapshot),
        preview=tuple(islice(_newest_rows(table, snapshot), PREVIEW_ROWS)),
    )


def _fields(path: str, data_type: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    """Yields a plain column itself, and a nested one's fields, as in `productListItems[].SKU`."""
    if _holds_records(data_type):
        yield from _fields(f"{path}[]", data_type.value_type)
    elif pa.types.is_struct(data_type):
        for field in data_type:
            yield from _fields(f"{path}.{field.name}", field.type)
    else:
        yield path, data_type


def _holds_records(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_list(data_type) and pa.types.is_struct(data_type.value_type))


def _values(path: str, values: pa.Array) -> Iterator[tuple[str, list[Any]]]:
    """Yields each row's value of every field that has one, under the names that `_fields` gives.

    A field inside an array has a list of values, one for each item.
    """
    if values.null_count == len(values):
        return
    if _holds_records(values.type):
        sizes = [size or 0 for size in values.value_lengths().to_pylist()]
        for inner, items in _values(f"{path}[]", values.flatten()):
            rest = iter(items)
            lists = (list(islice(rest, size)) for size in sizes)
            yield inner, [one if any(item is not None for item in one) else None for one in lists]
    elif pa.types.is_struct(values.type):
        for field, inner_values in zip(values.type, values.flatten(), strict=True):
            yield from _values(f"{path}.{field.name}", inner_values)
    else:
        yield path, values.to_pylist()


def _find(catalog: Catalog, name: str) -> tuple[StoredTable, Table]:
    behind = {(table.store, table.name): table.name for table in catalog.tables}
    for store, view in catalog.views:
        if len(view.sources) == 1:
            behind.setdefault((store, view.name), view.sources[0].table)
    opened = {(table.store, table.name): (table, snapshot) for table, snapshot in catalog.opened()}
    for (store, bare), sql_name in catalog.sql_names(catalog.views).items():
        if name.lower() in (sql_name.lower(), f"{store}.{bare}".lower()):
            if (store, bare) not in behind:
                raise JobError(f'{name} reads several tables. Try: query "DESCRIBE {name}"')
            if found := opened.get((store, behind[store, bare])):
                return found
    raise JobError(catalog.no_such_table(name))


def _summary(catalog: Catalog, table: StoredTable, snapshot: Table) -> TableSummary:
    names = catalog.sql_names(catalog.views)
    files = snapshot.files()
    dates = sorted(filter(None, map(_date, files)))
    keys = ("app", "process", "report_suite", "display_name")
    return TableSummary(
        name=names[table.store, table.name],
        store=table.store,
        # In development, the raw rows are production's.
        location=path_or_uri((snapshot.lake.place / table.name).uri),
        views=tuple(
            names[store, view.name]
            for store, view in catalog.views
            if store == table.store and any(source.table == table.name for source in view.sources)
        ),
        rows=sum(file.rows or 0 for file in files),
        columns=len(snapshot.schema),
        files=len(files),
        size=sum(file.size for file in files),
        first_date=dates[0] if dates else None,
        last_date=dates[-1] if dates else None,
        version=snapshot.version,
        updated_at=snapshot.committed_at(),
        **{key: getattr(snapshot.info, key, None) for key in keys},
    )


def _date(file: DataFile) -> str:
    """Returns the date of a file's hits or, in the loader's tables, that of its delivery."""
    dates = (file.partition.get(column, "") for column in (EVENT_DATE, PERIOD_DATE, PERIOD))
    return next(filter(None, dates), "")[:10]


def _runs(file: DataFile) -> set[int]:
    return {share.run_id for share in file.shares} or {file.run_id or 0}


def _state(snapshot: Table) -> tuple[DateState, ...]:
    files, by_date = snapshot.files(), defaultdict(list)
    for file in snapshot.with_shares(files) if snapshot.is_indexed else files:
        by_date[_date(file)].append(file)
    return tuple(
        DateState(
            date=day,
            rows=sum(file.rows or 0 for file in of_day),
            files=len(of_day),
            size=sum(file.size for file in of_day),
            runs=tuple(sorted({run for file in of_day for run in _runs(file) if run})),
        )
        for day, of_day in sorted(by_date.items())
    )


def _newest_rows(table: StoredTable, snapshot: Table) -> Iterator[dict[str, str]]:
    snapshot.refuse_unreadable()
    files = reversed(snapshot.files())
    for file in (one for own in files for one in reversed(snapshot.slices([own]))):
        with reading(f"{table.location}/{file.path}"):
            rows = table.lake.read(file, snapshot.schema).slice(0, PREVIEW_ROWS)
        filled = [
            pair
            for name in rows.column_names
            for pair in _values(name, rows[name].combine_chunks())
        ]
        for row in range(rows.num_rows):
            yield {path: text_value(own[row]) for path, own in filled if own[row] is not None}
