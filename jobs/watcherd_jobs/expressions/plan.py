"""Applies a process's joins, mapping and filters to narrow rows, in one Spark plan."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from watcherd.contract.enrich import EnrichSpec
from watcherd.text.wording import listed
from watcherd_jobs.errors import QuotingJobError, describe
from watcherd_jobs.expressions.accounting import BOOKKEEPING, Entry, RowFilter
from watcherd_jobs.expressions.compiling import compile_process
from watcherd_jobs.expressions.errors import ExpressionError, shortened
from watcherd_jobs.expressions.jvm.analysis import Analyser, Evaluated
from watcherd_jobs.expressions.jvm.frames import aggregated, columns_of, in_layers, with_short_names
from watcherd_jobs.expressions.scope import Inputs, Scope, Strand
from watcherd_jobs.expressions.strands import reading_joins, strands_of
from watcherd_jobs.expressions.text.aggregates import HIT_ORDER
from watcherd_jobs.expressions.text.binder import Expression
from watcherd_jobs.lake import Lake
from watcherd_jobs.spark.arrow import arrow_type
from watcherd_jobs.spark.compat import error_about_a_value

_UNSTORABLE = re.compile(
    r"(?:^|[<:,])(interval|variant|time\(|timestamp_ntz|void|geo(?:metry|graphy))(?![\w ]*:)"
)
_FORMER_EVENT_DECIMALS = 6


class ExpressionPlan:
    """Holds a process's compiled expressions, and applies them to frames.

    Building it reads the datasets' headings and binds names. Only `map_*` use the JVM.
    """

    def __init__(
        self, spec: EnrichSpec, scope: Scope, lake: Lake, shown_as: Mapping[str, str] | None = None
    ) -> None:
        """Compiles the spec's expressions, and notes in `inputs` the columns that they name.

        `shown_as` says what messages call the mapped columns that the user did not name.
        """
        self._spec, self._scope, self._lake = spec, scope, lake
        self._compiled = compiled = compile_process(spec, scope, lake, shown_as or {})
        self.row_filter = RowFilter(tuple(compiled.entries))
        own, hits = compiled.rows.names, compiled.hits.names
        of_events = hits.used["event"] if scope.process != "event" else {}
        self.inputs = Inputs(
            pa.schema(map(scope.columns.field, own.used[scope.process])),
            pa.schema(map(scope.hit_columns.field, of_events)),
            tuple(hits.used["raw"]),
            tuple(hits.lookups),
            tuple(hits.events),
        )
        self._random: set[Entry] = set()

    def strands(self) -> list[Strand]:
        """Splits the entries into strands. Which are random is known only after `map_rows`."""
        return strands_of(self._compiled, self.inputs, self._random)

    def map_rows(self, rows: DataFrame, ids: Sequence[str]) -> DataFrame:
        """Returns every row as its ids, its mapped columns and what `row_filter` reads."""
        analyser = Analyser(rows.sparkSession, self._scope.survives_errors)
        self._random = analyser.random
        # A passenger joins nothing, so these could raise an error on it that no real row does.
        analyser.skip_passengers = reading_joins(self._compiled)
        return self._in_stored_types(lambda: self._finish(analyser, rows, ids))

    def map_groups(
        self, groups: DataFrame | None, hits: DataFrame, ids: Sequence[str], order: Sequence[str]
    ) -> DataFrame:
        """Like `map_rows`, with a row for each group. `groups` holds its default columns."""
        return self._in_stored_types(lambda: self._map_groups(groups, hits, ids, order))

    def _map_groups(
        self, groups: DataFrame | None, hits: DataFrame, ids: Sequence[str], order: Sequence[str]
    ) -> DataFrame:
        analyser, compiled = Analyser(hits.sparkSession), self._compiled
        if groups is not None and not (compiled.rows.aggregates or compiled.hit_joins):
            return self._finish(analyser, groups, ids)
        hits = with_short_names(hits, compiled.hits.names)
        for join in compiled.hit_joins:
            hits = join.apply(analyser, hits)
        ties = [j.dataset.position for j in compiled.hit_joins if j.dataset.spec.may_multiply]
        hits = hits.selectExpr("*", f"struct({', '.join([*order, *ties])}) AS {HIT_ORDER}")
        rows = aggregated(analyser, hits, ids, compiled.rows.aggregates)
        return self._finish(analyser, rows if groups is None else groups.join(rows, [*ids]), ids)

    def output_schema(self, results: DataFrame) -> pa.Schema:
        types = {column.name: column.dataType for column in results.schema}
        names = [expression.column for expression in self._compiled.mapping]
        return pa.schema((name, arrow_type(types[name])) for name in names)

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Turns an error that a function raises on meeting a value into a JobError."""
        try:
            yield
        except (PySparkException, Py4JJavaError) as error:
            is_of_sql = not (isinstance(error, PythonException) or describe(error).retryable)
            if not (cause := is_of_sql and error_about_a_value(error)):
                raise
            condition, words = cause
            where = self._suspects(f"{condition} {words}")
            raise QuotingJobError(
                f"{where}: {shortened(words, 500)}",
                f"{where}: it failed on a value, with Spark's error {condition}.",
            ) from error

    def stored_schema(self, results: DataFrame) -> pa.Schema:
        """Returns the mapped columns as the table names them."""
        return self.output_schema(results)

    def _in_stored_types(self, apply: Callable[[], DataFrame]) -> DataFrame:
        """Returns `apply()`, with event_value() at its former decimals if the table needs those.

        A stored column cannot change its type, so the run would fail otherwise.
        """
        results, current = apply(), self._compiled
        is_used = any("event_value" in expression.functions for expression in current.mapping)
        table = self._lake.table(self._spec.table) if is_used else None
        if table is None or not table.changed_types(self.stored_schema(results)):
            return results
        scope = replace(self._scope, event_decimals=_FORMER_EVENT_DECIMALS)
        self._compiled = compile_process(self._spec, scope, self._lake, current.shown_as)
        if not table.changed_types(self.stored_schema(former := apply())):
            return former
        self._compiled = current
        return results

    def _finish(self, analyser: Analyser, rows: DataFrame, ids: Sequence[str]) -> DataFrame:
        compiled = self._compiled
        rows = with_short_names(rows, compiled.rows.names, self._scope.process)
        for join in compiled.joins:
            rows = join.apply(analyser, rows)
        for layer in in_layers([*compiled.mapping, *compiled.filters]):
            columns: dict[str, Column] = {}
            for expression, result in zip(layer, analyser.evaluate(rows, layer), strict=True):
                if result.type == "void" and expression.column != expression.entry.keeps:
                    (result,) = analyser.evaluate(rows, [compiled.as_default_type(expression)])
                _check_type(expression, result, rows)
                columns |= columns_of(expression, result)
            rows = rows.withColumns(columns)
        notes = [name for name in rows.columns if name.startswith(BOOKKEEPING)]
        return rows.select(*ids, *(expression.column for expression in compiled.mapping), *notes)

    def _suspects(self, message: str) -> str:
        """Lists the entries that may have raised an error. Spark names the function at best."""
        compiled, words = self._compiled, set(re.findall(r"\w+", message.lower()))
        if "user_raised_exception" in words:
            words = {"raise_error", "assert_true"}
        lefts = [join.left for join in (*compiled.hit_joins, *compiled.joins)]
        every = [*lefts, *compiled.mapping, *compiled.filters]
        named = [one.entry.where for one in every if one.functions & words]
        return listed(named or [one.entry.where for one in every])


def _check_type(expression: Expression, result: Evaluated, rows: DataFrame) -> None:
    with expression.entry.blamed():
        if expression.column == expression.entry.keeps and result.type != "boolean":
            raise ExpressionError(
                f"a filter is true or false, but this gives {result.type}. Compare it with a value."
            )
        if _UNSTORABLE.search(result.type):
            raise ExpressionError(
                f"a table cannot hold its type, {result.type}. Cast it, as to string, bigint or"
                " timestamp."
            )
        if "struct<" in result.type:
            _check_fields(rows.select(result.value).schema[0].dataType)


def _check_fields(kind: DataType) -> None:
    """Refuses the structs that Spark takes but Parquet and Delta do not."""
    if isinstance(kind, ArrayType):
        _check_fields(kind.elementType)
    elif isinstance(kind, MapType):
        _check_fields(kind.keyType)
        _check_fields(kind.valueType)
    elif isinstance(kind, StructType):
        if not kind.fields:
            raise ExpressionError("a table cannot hold a struct with no fields. Give it one.")
        seen = set()
        for field in kind.fields:
            if field.name.lower() in seen:
                raise ExpressionError(
                    f"its struct has two fields named '{field.name}', as a table ignores case."
                    " Rename one."
                )
            seen.add(field.name.lower())
            _check_fields(field.dataType)
