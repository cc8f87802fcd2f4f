"""Makes a user's join. It is always a left join, which notes which rows matched and how often."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from watcherd.contract.enrich import COMPARISONS, NEGATIONS, JoinSpec
from watcherd_jobs.expressions.accounting import Entry
from watcherd_jobs.expressions.datasets import as_heading, open_dataset
from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.expressions.jvm.analysis import Analyser, Evaluated, first_sentence
from watcherd_jobs.expressions.jvm.casts import is_number, type_to_compare_text_with
from watcherd_jobs.expressions.jvm.frames import columns_of, with_short_names
from watcherd_jobs.expressions.scope import PASSENGER, Scope
from watcherd_jobs.expressions.text.binder import Binder, Expression
from watcherd_jobs.expressions.text.lexer import quote_name
from watcherd_jobs.expressions.text.resolver import Names
from watcherd_jobs.lake import Lake
from watcherd_jobs.spark.arrow import frame_of

_ORDERINGS = ("<", "<=", ">", ">=")
_BROADCAST_BYTES = 16_000_000  # as a hash table it is several times as large, in a 1 GB heap


class JoinedDataset:
    """A join's right side."""

    def __init__(self, spec: JoinSpec, entry: Entry, scope: Scope, lake: Lake) -> None:
        self.spec, self.entry = spec, entry
        self.position = f"_position_{spec.alias}"
        with entry.blamed():
            self._dataset = open_dataset(spec, lake)
        self.columns = self._dataset.columns
        self._names = Names(scope)
        self._names.offer(spec.alias, self.columns, alone=True)
        heading = as_heading(spec.right, spec.alias).lower()
        self._key_column = next((name for name in self.columns if name.lower() == heading), None)
        text = quote_name(self._key_column) if self._key_column else spec.right
        self.key = Binder(self._names).bind(entry, "_right", text)
        if not self._names.used[spec.alias]:
            with entry.blamed():
                self._names.spelling(spec.alias, heading)

    def read(self, wanted: list[str]) -> tuple[pa.Table, bool]:
        """Returns the dataset's rows, and whether their keys are sure to differ as text."""
        with self.entry.blamed():
            rows = self._dataset.read(
                list(dict.fromkeys(wanted) | self._names.used[self.spec.alias])
            )
        keys = rows[self._key_column].drop_null() if self._key_column else None
        is_unique = (
            keys is not None and keys.type == pa.string() and len(pc.unique(keys)) == len(keys)
        )
        rows = rows.rename_columns([f"{self.spec.alias}.{name}" for name in rows.column_names])
        return rows.append_column(self.position, pa.arange(0, rows.num_rows)), is_unique


@dataclass(frozen=True)
class Join:
    dataset: JoinedDataset
    left: Expression
    counts_rows: bool = True  # false where the same join is also made on whole groups

    def apply(self, analyser: Analyser, frame: DataFrame) -> DataFrame:
        spec, entry, key = self.dataset.spec, self.dataset.entry, self.dataset.key
        wanted = list(self.left.names.used[spec.alias])
        rows, is_unique = self.dataset.read(wanted)
        other = with_short_names(frame_of(analyser.spark, rows), key.names)
        (left,), (right,) = analyser.evaluate(frame, [self.left]), analyser.evaluate(other, [key])
        if cast := self._type_for(left, right):
            left = _cast(analyser, frame, self.left, cast)
        if cast := self._type_for(right, left):
            right, is_unique = _cast(analyser, other, key, cast), False
        carried = [self.dataset.position, *(quote_name(f"{spec.alias}.{c}") for c in wanted)]
        notes = self._notes(other, right)
        other = other.select(right.value.alias("_right"), *carried)
        other = other.where("cast(_right AS string) != ''")
        frame = frame.withColumns(
            columns_of(self.left, left) if self.counts_rows else {"_left": left.value}
        )
        must_match_once = self.counts_rows and not spec.may_multiply
        if must_match_once and spec.operator == "=" and not is_unique:
            other = other.selectExpr("*", "count(1) OVER (PARTITION BY _right) AS _matches")
            notes[entry.repeated_key] = "if(_matches > 1, cast(_left AS string), NULL)"
        elif must_match_once and spec.operator != "=":
            frame = frame.selectExpr("*", "monotonically_increasing_id() AS _joining")
            matches = "count(1) OVER (PARTITION BY _joining)"
            notes[entry.repeated_key] = f"if({matches} > 1, cast(_left AS string), NULL)"
        other = F.broadcast(other) if rows.nbytes <= _BROADCAST_BYTES else other
        joined = self._join(frame, other, both_text=left.type == right.type == "string")
        kept = set(joined.columns) - {"_left", "_right", "_matches", "_joining"}
        names = [quote_name(name) for name in joined.columns if name in kept]
        return joined.selectExpr(*names, *(f"{sql} AS {name}" for name, sql in notes.items()))

    def _notes(self, other: DataFrame, right: Evaluated) -> dict[str, str]:
        notes = {}
        if self.counts_rows and self.dataset.spec.type == "inner":
            notes[self.dataset.entry.keeps] = f"{self.dataset.position} IS NOT NULL"
        failed = right.failed if self.counts_rows else None
        if failed is not None and (count := other.where(failed).count()):
            notes[self.dataset.entry.failed_in_dataset] = str(count)
        return notes

    def _type_for(self, side: Evaluated, opposite: Evaluated) -> str | None:
        """Returns the type to cast one side's key to, or None if it needs no cast.

        Casts are made on the keys, not in the condition, so that they are counted and so that '7'
        and '07' are seen to repeat.
        """
        if self.dataset.spec.operator not in ("=", "!=", *_ORDERINGS):
            return None if side.type == "string" else "string"
        if side.type != "string" or opposite.type in ("string", "void"):
            return None
        is_numeric = is_number(opposite.type)
        return type_to_compare_text_with([opposite.type]) if is_numeric else opposite.type

    def _join(self, frame: DataFrame, other: DataFrame, both_text: bool) -> DataFrame:
        operator = self.dataset.spec.operator
        comparison = COMPARISONS[NEGATIONS.get(operator, operator)]
        condition = comparison.format("_left", "_right")
        if operator in _ORDERINGS and both_text:  # all of a CSV file is text, yet 10 > 9
            numbers = (f"cast({side} AS decimal(38,18))" for side in ("_left", "_right"))
            condition = f"coalesce({comparison.format(*numbers)}, {condition})"
        if operator != "=":
            negation = "NOT" if operator in NEGATIONS else ""
            condition = f"cast(_left AS string) != '' AND {negation} ({condition})"
        if PASSENGER in frame.columns:
            condition = f"({condition}) AND {PASSENGER} IS NULL"
        with self.dataset.entry.blamed():
            try:
                return frame.join(other, F.expr(condition), "left")
            except PySparkException as error:
                raise ExpressionError(first_sentence(error)) from None


def _cast(analyser: Analyser, frame: DataFrame, key: Expression, to: str) -> Evaluated:
    return analyser.evaluate(frame, [replace(key, sql=f"cast(({key.sql}) AS {to})")])[0]
