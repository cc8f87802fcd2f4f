"""Moves Arrow's types and rows into and out of Spark SQL, alike on every version of Spark."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from watcherd_jobs.errors import JobError
from watcherd_jobs.spark.compat import takes_arrow_tables
from watcherd_jobs.spark.shuffle import packed, unpacked

_BATCH_ROWS = 20_000
_BYTES_PER_TASK = 16 << 20

# pyspark's own conversions are private, and differ by version in time zones and nullability.
_PLAIN_TYPES: dict[T.DataType, pa.DataType] = {
    T.NullType(): pa.null(),
    T.BooleanType(): pa.bool_(),
    T.ByteType(): pa.int8(),
    T.ShortType(): pa.int16(),
    T.IntegerType(): pa.int32(),
    T.LongType(): pa.int64(),
    T.FloatType(): pa.float32(),
    T.DoubleType(): pa.float64(),
    T.StringType(): pa.string(),
    T.BinaryType(): pa.binary(),
    T.DateType(): pa.date32(),
    T.TimestampType(): pa.timestamp("us", "UTC"),
    T.DayTimeIntervalType(): pa.duration("us"),
}
# By Arrow's id of a type, which is the same whatever its unit, zone or width.
_SPARK_TYPES = {arrow.id: spark for spark, arrow in _PLAIN_TYPES.items()} | {
    pa.large_string().id: T.StringType(),
    pa.large_binary().id: T.BinaryType(),
    pa.binary(1).id: T.BinaryType(),
}


def spark_type(kind: pa.DataType) -> T.DataType:
    """Returns Spark's type for Arrow's. Every part of it may be null."""
    if pa.types.is_decimal(kind):
        return T.DecimalType(kind.precision, kind.scale)
    if pa.types.is_struct(kind):
        return T.StructType([T.StructField(field.name, spark_type(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return T.MapType(spark_type(kind.key_type), spark_type(kind.item_type))
    if pa.types.is_dictionary(kind):
        return spark_type(kind.value_type)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return T.ArrayType(spark_type(kind.value_type))
    if kind.id not in _SPARK_TYPES:
        raise JobError(f"Spark has no type for {kind}. Save that column as text or a number.")
    return _SPARK_TYPES[kind.id]


def spark_name(kind: pa.DataType) -> str:
    """Spells an Arrow type as Spark SQL does."""
    return spark_type(kind).simpleString()


def arrow_type(kind: T.DataType) -> pa.DataType:
    """Returns Arrow's type for one of Spark's that a table can hold. Every part may be null."""
    if isinstance(kind, T.DecimalType):
        return pa.decimal128(kind.precision, kind.scale)
    if isinstance(kind, T.StructType):
        return pa.struct((field.name, arrow_type(field.dataType)) for field in kind)
    if isinstance(kind, T.MapType):
        return pa.map_(arrow_type(kind.keyType), arrow_type(kind.valueType))
    if isinstance(kind, T.ArrayType):
        return pa.list_(pa.field("element", arrow_type(kind.elementType)))
    return pa.string() if isinstance(kind, T.StringType) else _PLAIN_TYPES[kind]  # any collation


def expanded(seeds: DataFrame, read: Callable[[Any], pa.Table], schema: pa.Schema) -> DataFrame:
    """Makes a frame of the rows of `read(value)` for each value of a one-column frame."""
    return streamed(seeds, lambda seed: [read(seed)], schema)


def streamed(
    seeds: DataFrame, read: Callable[[Any], Iterable[pa.Table]], schema: pa.Schema
) -> DataFrame:
    """Like `expanded`, where `read` gives its rows in several tables."""
    columns = T.StructType([T.StructField(field.name, spark_type(field.type)) for field in schema])
    expected = pa.schema(arrow_type(columns))

    def rows(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for seed in batch.column(0):
                for table in read(seed.as_py()):
                    yield from table.select(schema.names).cast(expected).to_batches(_BATCH_ROWS)

    return seeds.mapInArrow(rows, columns)


def frame_of(spark: SparkSession, rows: pa.Table) -> DataFrame:
    """Makes a frame of rows that the driver holds."""
    if takes_arrow_tables():
        return spark.createDataFrame(rows)
    step = max(1, rows.num_rows * _BYTES_PER_TASK // max(rows.nbytes, 1))
    pieces = [(packed(rows.slice(start, step)),) for start in range(0, rows.num_rows, step)]
    tasks = spark.sparkContext.parallelize(pieces, max(len(pieces), 1))
    return expanded(spark.createDataFrame(tasks, "rows binary"), unpacked, rows.schema)


def rows_of(frame: DataFrame) -> pa.Table:
    """Brings a frame's rows to the driver."""
    schema = pa.schema(arrow_type(frame.schema))
    if takes_arrow_tables():
        return frame.toArrow().cast(schema)

    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch({"rows": [packed(pa.table(batch))]})

    pieces = frame.mapInArrow(pack, "rows binary").collect()
    tables = (unpacked(piece.rows).cast(schema) for piece in pieces)
    return pa.concat_tables([schema.empty_table(), *tables])
