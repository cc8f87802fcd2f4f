"""Has Spark analyse expressions, and finds the faults that it would raise only on meeting a row."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Self

from py4j.protocol import Py4JJavaError
from pyspark.errors import ParseException, PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from watcherd.contract.expressions import Analysis
from watcherd.text.wording import did_you_mean
from watcherd_jobs.expressions.accounting import Entry
from watcherd_jobs.expressions.errors import ExpressionError, shortened
from watcherd_jobs.expressions.jvm.casts import CastGuard
from watcherd_jobs.expressions.scope import PASSENGER
from watcherd_jobs.expressions.text.aggregates import REWRITTEN
from watcherd_jobs.expressions.text.binder import Expression
from watcherd_jobs.expressions.text.functions import FUNCTIONS
from watcherd_jobs.expressions.text.refusals import SUBQUERY
from watcherd_jobs.expressions.text.resolver import Names
from watcherd_jobs.spark import compat
from watcherd_jobs.spark.compat import Catalyst, Node

_FORBIDDEN = {"CallMethodViaReflection", "XmlToStructs", "SchemaOfXml"}
_WITH_GROUP = {"RegExpExtract", "RegExpExtractAll"}
_WITH_PATTERN = {
    *_WITH_GROUP,
    *("RLike", "RegExpReplace", "RegExpCount", "RegExpSubStr", "RegExpInStr", "StringSplit"),
}
_WITH_TIME_FORMAT = {
    *("ParseToDate", "ParseToTimestamp", "UnixTimestamp", "ToUnixTimestamp"),
    *("FromUnixTime", "DateFormatClass"),
}
_WITH_ZONE = {"FromUTCTimestamp", "ToUTCTimestamp"}
_WITH_CHARSET = {"Encode", "StringDecode"}
_SALTED = {"aes_encrypt"}  # it draws a random vector, though Spark calls it deterministic
# Spark 3.5 also takes Java's other names, for which Spark 4 would give null in every row.
_CHARSETS = ("utf-8", "us-ascii", "iso-8859-1", "utf-16", "utf-16be", "utf-16le", "utf-32")


def check_tree(trees: Catalyst, node: Node) -> None:
    if node.kind in _FORBIDDEN:
        raise ExpressionError("it calls Java or can reach files, which is not allowed.")
    for child in node.children:
        check_tree(trees, child)
    if len(node.children) > 1 and node.children[1].kind == "Literal":
        _check_second_argument(trees, node)


def _check_second_argument(trees: Catalyst, node: Node) -> None:
    if node.kind not in _WITH_PATTERN | _WITH_TIME_FORMAT | _WITH_ZONE | _WITH_CHARSET:
        return
    argument = node.children[1]
    text = argument.text
    try:
        if node.kind in _WITH_PATTERN:
            _check_pattern(trees, node, text)
        elif node.kind in _WITH_ZONE:
            trees.try_time_zone(argument)
        elif node.kind in _WITH_CHARSET:
            _check_charset(text)
        else:
            trees.try_time_format(argument)
    except (Py4JJavaError, PySparkException):
        what = "a time format, such as 'yyyy-MM-dd HH:mm:ss'"
        if node.kind not in _WITH_TIME_FORMAT:
            what = "a time zone" if node.kind in _WITH_ZONE else "a valid regular expression"
        raise ExpressionError(f"'{shortened(text)}' is not {what}.") from None


def _check_charset(name: str) -> None:
    if name.lower() not in _CHARSETS:
        raise ExpressionError(
            f"'{shortened(name)}' is not a character set that every Spark has. Write one of:"
            f" {', '.join(_CHARSETS)}."
        )


def _check_pattern(trees: Catalyst, node: Node, pattern: str) -> None:
    groups = trees.count_groups(pattern)
    is_limited = node.kind == "StringSplit" and node.children[2].text != "-1"
    if is_limited and not pattern and compat.cuts_text_split_on_nothing():
        raise ExpressionError(
            "before Spark 4.1, split() on '' with a limit drops the rest of the text. Leave the"
            " limit out, and use slice() or substr()."
        )
    if node.kind in _WITH_GROUP and node.children[2].kind == "Literal":
        group = node.children[2].value
        if group is not None and not 0 <= group <= groups:
            raise ExpressionError(
                f"the pattern '{shortened(pattern)}' has no group {group}. Put brackets around"
                " the part to extract, or ask for group 0, the whole match."
            )


# Results and safety depend on these, so they override a runtime's own settings.
SETTINGS = {
    "spark.sql.ansi.enabled": "false",  # a bad value is null, not the end of the day
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.caseSensitive": "false",
    "spark.sql.icu.caseMappings.enabled": "false",  # as in Hive; ICU takes a second to start
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.mapKeyDedupPolicy": "LAST_WIN",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.variable.substitute": "false",  # '${env:SECRET}' stays text
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.alwaysInlineCommonExpr": "true",  # so that any part of a tree can stand alone
}
# Spark would work out a part that two expressions share beforehand, where no error is caught.
_WHERE_ERRORS_ARE_CAUGHT = {"spark.sql.subexpressionElimination.enabled": "false"}
_SPARK_ERRORS = (PySparkException, Py4JJavaError)

compat.silence_analysis_errors()  # the search for a wrong entry makes many


_analyses: ContextVar[list[Analysis] | None] = ContextVar("analyses", default=None)


@contextmanager
def noting_analyses() -> Iterator[list[Analysis]]:
    """Yields a list, which gains each expression that Spark takes within the block."""
    noted: list[Analysis] = []
    token = _analyses.set(noted)
    try:
        yield noted
    finally:
        _analyses.reset(token)


@dataclass(frozen=True)
class Evaluated:
    value: Column
    type: str  # as Spark SQL spells it
    failed: Column | None  # true where a cast lost a value
    failed_in_aggregates: Sequence[Column]  # likewise, about each hit

    def only_where(self, condition: Column) -> Self:
        """Returns an expression that is not worked out on other rows, and is null in them."""
        failed = None if self.failed is None else F.when(condition, self.failed)
        return replace(self, value=F.when(condition, self.value), failed=failed)


class Analyser:
    def __init__(self, spark: SparkSession, survives_errors: bool = False) -> None:
        self.spark, self._survives_errors = spark, survives_errors
        settings = SETTINGS | (_WHERE_ERRORS_ARE_CAUGHT if survives_errors else {})
        compat.apply_settings(spark, settings)
        self.trees = Catalyst(spark)
        self.random: set[Entry] = set()  # those whose result may differ between equal rows
        self.skip_passengers: set[Entry] = set()  # those that are not worked out on a passenger

    def evaluate(self, frame: DataFrame, expressions: Sequence[Expression]) -> list[Evaluated]:
        evaluated = []
        for expression, tree in zip(expressions, self._resolve(frame, expressions), strict=True):
            with expression.entry.blamed():
                result = self._guard(tree)
            if expression.entry in self.skip_passengers and PASSENGER in frame.columns:
                result = result.only_where(F.col(PASSENGER).isNull())
            evaluated.append(result)
            if not tree.is_deterministic or expression.functions & _SALTED:
                self.random.add(expression.entry)
        if (noted := _analyses.get()) is not None:
            columns = frame.schema.json()
            noted += (
                Analysis(where=e.entry.where, columns=columns, sql=e.sql) for e in expressions
            )
        return evaluated

    def repeat(self, analysis: Analysis) -> None:
        """Analyses what another Spark has taken. Raises ExpressionError if this one refuses it."""
        try:
            columns = StructType.fromJson(json.loads(analysis.columns))
            frame = self.spark.createDataFrame([], columns)
            self._guard(*self.trees.analyse(frame, [analysis.sql]))
        except (*_SPARK_ERRORS, ValueError) as error:  # the last is for a type that it lacks
            raise ExpressionError(self._explain(error)) from None

    def _resolve(self, frame: DataFrame, expressions: Sequence[Expression]) -> list[Node]:
        """Returns the analysed trees. After an error, it bisects to find the entry at fault."""
        try:
            for expression in expressions:
                with expression.entry.blamed():
                    self._refuse_queries(expression.sql)
            return self.trees.analyse(frame, [one.sql for one in expressions])
        except (*_SPARK_ERRORS, RecursionError) as error:
            if half := len(expressions) // 2:
                halves = expressions[:half], expressions[half:]
                return [tree for part in halves for tree in self._resolve(frame, part)]
            with expressions[0].entry.blamed():
                raise ExpressionError(self._explain(error, expressions[0].names)) from None

    def _refuse_queries(self, sql: str) -> None:
        """Refuses subqueries before analysis, which would already open the files that they name."""
        if self.trees.has_query(sql):
            raise ExpressionError(SUBQUERY)
        if self.trees.builds_a_name(sql):
            raise ExpressionError("a name cannot be built from text. Write the name itself.")

    def _guard(self, tree: Node) -> Evaluated:
        check_tree(self.trees, tree)
        casts = CastGuard(self.trees)
        guarded, column = casts.guard(tree), self.trees.column
        if self._survives_errors:
            guarded = casts.catching_errors(guarded)
        failed = column(guarded.failed) if guarded.failed else None
        in_aggregates = [column(test) for test in casts.failed_in_aggregates]
        return Evaluated(column(guarded.value), tree.type, failed, in_aggregates)

    def _explain(self, error: Exception, names: Names | None = None) -> str:
        if not isinstance(error, PySparkException):
            too_deep = isinstance(error, RecursionError) or "StackOverflowError" in str(error)
            return "it is nested too deeply. Split it." if too_deep else first_sentence(error)
        condition, details = compat.error_condition(error), error.getMessageParameters() or {}
        if condition.startswith("UNRESOLVED_COLUMN"):
            name = details["objectName"].replace("`", "")
            hint = (names and names.nearest(name)) or " If it is meant as text, put it in quotes."
            return f"there is no column '{name}'.{hint}"
        if condition == "UNRESOLVED_ROUTINE":
            name = details["routineName"].replace("`", "")
            return no_such_function(name, function_names(self.trees))
        if isinstance(error, ParseException) and condition == "PARSE_SYNTAX_ERROR":
            near = details["error"].replace("')'", "a closing bracket or its end")
            return f"it is not valid Spark SQL near {near}."
        return first_sentence(error)


def function_names(trees: Catalyst) -> list[str]:
    return list(dict.fromkeys([*FUNCTIONS, *REWRITTEN, *trees.function_names()]))


def no_such_function(name: str, known: Iterable[str]) -> str:
    return f"there is no function {name}().{did_you_mean(name, known)}"


def first_sentence(error: Exception) -> str:
    """Returns Spark's own words for an error, without its codes, positions and plan."""
    text = error.java_exception.toString() if isinstance(error, Py4JJavaError) else str(error)
    text = re.sub(r"^.*?\[[A-Z_.0-9]+\] ", "", text.strip().partition("\n")[0], count=1)
    text = re.split(r" SQLSTATE:|; line \d+ pos", text)[0]
    return shortened(re.sub(r'^Cannot resolve ".*?" due to data type mismatch: ', "", text), 500)
