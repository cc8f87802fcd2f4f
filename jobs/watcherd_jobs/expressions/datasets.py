"""Reads a join's dataset through the lake: a CSV file, a Parquet file or a table."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from watcherd.contract.enrich import JoinSpec
from watcherd.text.spreadsheet import WORKBOOK_STARTS, Sheet, SpreadsheetError
from watcherd.text.wording import did_you_mean
from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.lake import Lake

MAX_FILE_BYTES = 500_000_000
MAX_ROWS = 10_000_000
MAX_BYTES_READ = 1_000_000_000  # a small Parquet file can hold far more

_BATCH_ROWS = 10_000
# In an expression: a text to pass over, a name in backticks, or a word that calls no function.
_NAMES = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`|\b([^\W\d]\w*)\b(?!\s*[(.])""")


@dataclass(frozen=True)
class Dataset:
    columns: Sequence[str]
    read: Callable[[Sequence[str]], pa.Table]  # takes the columns to read


def open_dataset(join: JoinSpec, lake: Lake) -> Dataset:
    folder, name = join.dataset.split()
    holder = Lake(folder, lake.credentials)
    with _naming(name):
        if join.format == "table":
            dataset = _table(holder, name)
        elif join.format == "parquet":
            dataset = _parquet(_content(holder, name))
        else:
            dataset = _csv(_content(holder, name), join)

    def read(columns: Sequence[str]) -> pa.Table:
        with _naming(name):
            rows = dataset.read(columns)
            return rows.cast(
                pa.schema((c.name, _as_spark_takes_it(c.type)) for c in rows.schema), safe=False
            )

    return Dataset(dataset.columns, read)


def as_heading(text: str, alias: str) -> str:
    """Reads a join's `right` as a heading that the file may have, such as Customer ID."""
    return re.sub(rf"^{alias}\.", "", text.strip(), flags=re.IGNORECASE).strip("`")


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ExpressionError, SpreadsheetError, pa.ArrowInvalid) as error:
        raise ExpressionError(f"{name}: {error}") from None
    except MemoryError:
        raise ExpressionError(f"{name}: it does not fit in memory. Make it smaller.") from None


def _content(holder: Lake, name: str) -> bytes:
    size = holder.file_size(name)
    if size is None:
        hint = did_you_mean(name, (entry.base_name for entry in holder.listing("")))
        raise ExpressionError(f"there is no such file in {holder.place.uri}.{hint}")
    if size > MAX_FILE_BYTES:
        raise ExpressionError(f"it is larger than {MAX_FILE_BYTES:,} bytes. Keep fewer columns.")
    return holder.read_bytes(name) or b""


def _sheet(content: bytes, join: JoinSpec) -> Sheet:
    """Opens a CSV dataset, and finds its header row by the join's `right`.

    `right` may be a heading itself, or an expression that names one.
    """
    heading = as_heading(join.right, join.alias)
    if re.fullmatch(r"[\w ]+", heading):
        return Sheet(content, [heading], join.encoding)
    named = (quoted or word for quoted, word in _NAMES.findall(join.right))
    for name in filter(None, dict.fromkeys([heading, *named])):
        with suppress(SpreadsheetError):
            return Sheet(content, [name], join.encoding)
    return Sheet(content, [], join.encoding)


def _csv(content: bytes, join: JoinSpec) -> Dataset:
    if content.startswith(WORKBOOK_STARTS):
        raise ExpressionError("it is a workbook or an archive. Save it as CSV UTF-8.")
    sheet = _sheet(content, join)

    def batches(schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        rows, positions = sheet.rows(), list(map(sheet.headings.index, schema.names))
        while True:
            values: dict[int, list[str | None]] = {position: [] for position in positions}
            for _, cells in islice(rows, _BATCH_ROWS):
                for position, column in values.items():
                    column.append(cells[position] or None)
            if not any(values.values()):
                return
            yield pa.record_batch(list(values.values()), schema=schema)

    def read(columns: Sequence[str]) -> pa.Table:
        schema = pa.schema((name, pa.string()) for name in columns)
        return _gathered(batches(schema), schema)

    return Dataset(sheet.headings, read)


def _parquet(content: bytes) -> Dataset:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
    except (pa.ArrowInvalid, OSError):
        raise ExpressionError("it is not a whole Parquet file. Export it again.") from None
    _limit_rows(file.metadata.num_rows)
    names = file.schema_arrow.names
    if len({name.lower() for name in names}) < len(names):
        raise ExpressionError("two of its columns have the same name. Rename one.")

    def read(columns: Sequence[str]) -> pa.Table:
        schema = pa.schema(map(file.schema_arrow.field, columns))
        batches = file.iter_batches(_BATCH_ROWS, columns=list(columns))
        return _gathered((batch.select(columns) for batch in batches), schema)

    return Dataset(names, read)


def _table(store: Lake, name: str) -> Dataset:
    table = store.table(name)
    if table is None:
        hint = did_you_mean(name, store.table_names()) or " A file's name ends in .csv or .parquet."
        raise ExpressionError(f"there is no such table in {store.place.uri}.{hint}")
    _limit_rows(sum(file.rows or 0 for file in table.files()))

    def read(columns: Sequence[str]) -> pa.Table:
        schema = pa.schema(map(table.schema.field, columns))
        if table.info is None:  # another program's, which may use more of Delta than ours do
            return table.scan(columns).cast(schema)
        parts = (store.read(file, schema) for file in table.slices(table.files()))
        return _gathered((batch for part in parts for batch in part.to_batches()), schema)

    return Dataset(table.schema.names, read)


def _gathered(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> pa.Table:
    """Collects batches into a table. It raises at a limit, before the rest is read."""
    kept, rows, size = [], 0, 0
    for batch in batches:
        _limit_rows(rows := rows + batch.num_rows)
        if (size := size + batch.nbytes) > MAX_BYTES_READ:
            raise ExpressionError(
                f"the columns in use hold more than {MAX_BYTES_READ:,} bytes. Use fewer of them."
            )
        kept.append(batch)
    return pa.Table.from_batches(kept) if kept else schema.empty_table()


def _limit_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise ExpressionError(f"it has more than {MAX_ROWS:,} rows. Join it in a query instead.")


def _as_spark_takes_it(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _as_spark_takes_it(kind.value_type)
    if pa.types.is_unsigned_integer(kind):
        return pa.decimal128(20) if kind == pa.uint64() else pa.int64()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC")
    is_text = kind in (pa.null(), pa.large_string(), pa.string_view()) or pa.types.is_time(kind)
    return pa.string() if is_text else kind
