"""Holds every use of Spark's private parts, and every difference between its versions.

Vendors patch those parts. So whatever protects users here raises if its hook is gone, rather than
ceasing to apply. Tasks and tools without Spark import this module too, so it imports pyspark late.
"""

import logging
import platform
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any
from weakref import WeakSet

from watcherd.contract.imports import quick_imports
from watcherd.contract.versions import minor_of, version_fault
from watcherd_jobs.errors import JobError

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import Column, DataFrame, SparkSession

Java = Any  # an object in the JVM


# Versions


def require_supported(context: "SparkContext | None" = None) -> None:
    """Raises JobError, saying what to do, unless this Spark and Python are supported.

    Without a context it judges the pyspark that is imported, and needs no JVM.
    """
    spark = context.version if context else _pyspark_version()
    if fault := version_fault(spark, platform.python_version()):
        raise JobError(fault)
    if minor_of(spark) != minor_of(_pyspark_version()):
        raise JobError(
            f"The cluster has Spark {spark}, but {sys.executable} imports pyspark"
            f" {_pyspark_version()}. Install watcherd there without its `spark` extra, so that the"
            " cluster's own pyspark is used."
        )


def takes_arrow_tables() -> bool:
    """Says whether frames convert straight from and to Arrow tables, with no tasks."""
    return _is_spark_4()


def cuts_text_split_on_nothing() -> bool:
    """Says whether split('abc', '', 2) gives a and b, rather than a and bc."""
    return minor_of(_pyspark_version()) < (4, 1)


def _is_spark_4() -> bool:
    return minor_of(_pyspark_version()) >= (4, 0)


def _pyspark_version() -> str:
    from pyspark.version import __version__

    return __version__


def _hook_is_gone(hook: str, purpose: str) -> JobError:
    return JobError(
        f"This build of Spark {_pyspark_version()} lacks {hook}, which watcherd needs to {purpose}."
        " Use another release of it, or Apache's own build."
    )


# The driver and the workers


def connect_to_jvm() -> None:
    """Connects without starting a context. Until then, SparkConf lacks spark-submit's settings."""
    from pyspark import SparkContext

    SparkContext._ensure_initialized()


def serve_workers(modules: Iterable[str]) -> None:
    """Runs Spark's daemon, which forks a Python worker for each task slot.

    It imports `modules` first: once, rather than in each worker.
    """
    with quick_imports():  # Spark also collects a worker's garbage after each task
        for name in ("pyspark.worker", *modules):
            import_module(name)
        from pyspark.daemon import manager

    manager()


class TaskError(Exception):
    """Replaces what a task raised. Its text is the original's trace, without secrets."""


def blank_task_errors(blanked: Callable[[str], str]) -> None:
    """Applies `blanked` to each error that this Python worker hands to the JVM, and so to logs.

    Outside a task it does nothing. In one, it raises unless the code that is running the task
    calls a function that can be replaced for this.
    """
    pyspark = sys.modules.get("pyspark")
    if pyspark is None or pyspark.TaskContext.get() is None:
        return

    def hand_over(error: BaseException, jvm: IO[bytes]) -> None:
        from pyspark.util import handle_worker_exception

        trace = blanked("".join(traceback.format_exception(error)))
        handle_worker_exception(TaskError(trace), jvm, hide_traceback=True)

    def write_trace(trace: bytes, jvm: IO[bytes]) -> None:
        from pyspark.serializers import write_with_length

        write_with_length(blanked(trace.decode()).encode(), jvm)  # type: ignore[no-untyped-call]

    innermost = sys._current_frames()[threading.main_thread().ident or 0]
    for frame, _ in traceback.walk_stack(innermost):
        names = set(frame.f_code.co_names)
        if "handle_worker_exception" in names and "handle_worker_exception" in frame.f_globals:
            frame.f_globals["handle_worker_exception"] = hand_over
            return
        if names >= {"PYTHON_EXCEPTION_THROWN", "write_with_length"}:  # 3.5 writes it in place
            frame.f_globals["write_with_length"] = write_trace
            return
    raise _hook_is_gone("the usual handler of a task's errors", "keep secrets out of logs")


# Spark SQL's settings and errors

# 3.5 lacks these, and always behaves as watcherd sets them.
_SETTINGS_OF_SPARK_4 = ("spark.sql.icu.caseMappings.enabled", "spark.sql.alwaysInlineCommonExpr")
_CONDITION = re.compile(r"\[([A-Z_.0-9]+)\] ([^\n]*?)(?: SQLSTATE: \w+[^\n]*)?$", re.MULTILINE)
# On 3.5, raise_error() has no condition.
_RAISED_BY_USER = re.compile(
    r"java\.lang\.RuntimeException: ([^\n]*)\n"
    r"\tat [\w.]+\.expressions\.(?:GeneratedClass|RaiseError)"
)


def apply_settings(spark: "SparkSession", settings: Mapping[str, str]) -> None:
    """Sets these on the session. It raises for one that Spark would accept and then ignore."""
    for setting, value in settings.items():
        if setting in _SETTINGS_OF_SPARK_4 and not _is_spark_4():
            continue
        if not spark.conf.isModifiable(setting):
            raise _hook_is_gone(f"the setting {setting}", "evaluate expressions rightly and safely")
        if spark.conf.get(setting) != value:  # setting a deprecated one logs a warning
            spark.conf.set(setting, value)


def silence_analysis_errors() -> None:
    """Stops pyspark from logging each error that it raises, with a Java trace."""
    logging.getLogger("SQLQueryContextLogger").disabled = True


def error_condition(error: Exception) -> str:
    """Returns Spark's name for a kind of error, such as UNRESOLVED_ROUTINE, or ''."""
    found = _CONDITION.search(str(error))
    return found[1] if found else ""


def error_about_a_value(error: Exception) -> tuple[str, str] | None:
    """Returns the condition and the words of an error that a function raised on meeting a value."""
    helper = _jvm().org.apache.spark.SparkThrowableHelper  # 3.5's messages lack the SQLSTATE
    for condition, words in _CONDITION.findall(str(error)):
        if (helper.getSqlState(condition) or "").startswith(("22", "P0")):
            return condition, words
    raised = _RAISED_BY_USER.search(str(error))
    return ("USER_RAISED_EXCEPTION", raised[1]) if raised else None


def _jvm() -> Java:
    from pyspark import SparkContext

    connect_to_jvm()
    return SparkContext._jvm


# Catalyst, Spark SQL's compiler

_EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions"
# The guards know an expression by its class, so one that is renamed would pass them unnoticed.
# Each class is therefore listed with SQL that must yield it, on text `t` and a number `n`.
KINDS = {
    "Cast": "cast(t AS int)",
    "Literal": "1",
    "EqualTo": "n = n",
    "EqualNullSafe": "n <=> n",
    "In": "n IN (n, n)",
    "LessThan": "n < n",
    "LessThanOrEqual": "n <= n",
    "GreaterThan": "n > n",
    "GreaterThanOrEqual": "n >= n",
    "Add": "n + n",
    "Subtract": "n - n",
    "Multiply": "n * n",
    "And": "true AND true",
    "Or": "true OR true",
    "If": "if(true, t, t)",
    "CaseWhen": "CASE WHEN true THEN t END",
    "Coalesce": "coalesce(t, t)",
    "LambdaFunction": "transform(array(t), x -> x)",
    "AggregateExpression": "max(t)",
    "CallMethodViaReflection": "reflect('java.lang.Math', 'abs', n)",
    "XmlToStructs": "from_xml(t, 'a INT')",
    "SchemaOfXml": "schema_of_xml('<a/>')",
    "RegExpExtract": "regexp_extract(t, t, n)",
    "RegExpExtractAll": "regexp_extract_all(t, t, n)",
    "RLike": "t RLIKE t",
    "RegExpReplace": "regexp_replace(t, t, t)",
    "RegExpCount": "regexp_count(t, t)",
    "RegExpSubStr": "regexp_substr(t, t)",
    "RegExpInStr": "regexp_instr(t, t)",
    "StringSplit": "split(t, t)",
    "ParseToDate": "to_date(t)",
    "ParseToTimestamp": "to_timestamp(t)",
    "UnixTimestamp": "unix_timestamp(t)",
    "ToUnixTimestamp": "to_unix_timestamp(t)",
    "FromUnixTime": "from_unixtime(n)",
    "DateFormatClass": "date_format(t, t)",
    "FromUTCTimestamp": "from_utc_timestamp(t, t)",
    "ToUTCTimestamp": "to_utc_timestamp(t, t)",
    "MakeDate": "make_date(n, n, n)",
    "MakeTimestamp": "make_timestamp(n, n, n, n, n, n)",
    "ToTime": "to_time(t)",
    "Unhex": "unhex(t)",
    "UnBase64": "unbase64(t)",
    "ToBinary": "to_binary(t)",
    "ToNumber": "to_number(t, '9')",
    "TryToNumber": "try_to_number(t, '9')",
    "UrlDecode": "url_decode(t)",
    "StringDecode": "decode(binary(t), t)",
    "Encode": "encode(t, t)",
    "ParseJson": "parse_json(t)",
    "ArrayDistinct": "array_distinct(array(n))",
    "ArrayUnion": "array_union(array(n), array(n))",
    "ArrayIntersect": "array_intersect(array(n), array(n))",
    "ArrayExcept": "array_except(array(n), array(n))",
    "ArraysOverlap": "arrays_overlap(array(n), array(n))",
}
# Where Spark refuses one of these, there is nothing to guard.
_NOT_IN_EVERY_SPARK = ("XmlToStructs", "SchemaOfXml", "ToTime", "ParseJson")
_proven_sessions: "WeakSet[SparkSession]" = WeakSet()
_proving = threading.Lock()  # a step may come while the warm-up is at it


@dataclass(frozen=True, eq=False)
class Node:
    """An expression's tree, read into Python once, so that a walk costs no more JVM calls."""

    kind: str  # its class, such as Cast
    _java: Java
    children: Sequence["Node"] = ()

    @cached_property
    def type(self) -> str:
        return str(self._java.dataType().catalogString())

    @property
    def text(self) -> str:
        return str(self._java.toString())

    @property
    def value(self) -> Any:
        """The value of a Literal."""
        return self._java.value()

    @property
    def is_deterministic(self) -> bool:
        return bool(self._java.deterministic())

    def walk(self) -> list["Node"]:
        return [self, *(node for child in self.children for node in child.walk())]


class Catalyst:
    """Parses, analyses and builds expression trees."""

    def __init__(self, spark: "SparkSession") -> None:
        """Raises JobError if this Spark's trees are not those that the guards know."""
        self._jvm, self._session = _jvm(), spark._jsparkSession
        self._classes: dict[str, Java] = {}
        self._literals: dict[str, Node] = {}
        self._parser: Java = self._session.sessionState().sqlParser()
        # Trees follow the settings of their thread's session, and another thread may have made it.
        self._load("org.apache.spark.sql.SparkSession").setActiveSession(self._session)
        with _proving:
            if spark not in _proven_sessions:
                self._prove_kinds(spark)
                self._prove_parser()
                _proven_sessions.add(spark)

    def _prove_kinds(self, spark: "SparkSession") -> None:
        from pyspark.errors import PySparkException

        frame = spark.range(0).selectExpr("string(id) AS t", "int(id) AS n")
        apart = ("AggregateExpression", *_NOT_IN_EVERY_SPARK)
        together = [kind for kind in KINDS if kind not in apart]
        trees = dict(zip(together, self.analyse(frame, [KINDS[k] for k in together]), strict=True))
        for kind in apart:
            with suppress(*([PySparkException] if kind in _NOT_IN_EVERY_SPARK else [])):
                (trees[kind],) = self.analyse(frame, [KINDS[kind]])
        for kind, tree in trees.items():
            if not any(node.kind == kind for node in tree.walk()):
                raise _hook_is_gone(f"the class {kind} for {KINDS[kind]}", "guard expressions")
        if not self.is_written_cast(trees["Cast"]):
            raise _hook_is_gone("the mark on a written cast", "compare text with numbers")

    def _prove_parser(self) -> None:
        if not (
            self.has_query("(SELECT 1)")
            and self.builds_a_name("IDENTIFIER('a' || 'b')")
            and self.calls_in("f(1)") == {"f"}
        ):
            raise _hook_is_gone("the usual trees for queries, names and calls", "guard expressions")

    # Reading

    def function_names(self) -> list[str]:
        names = self._session.sessionState().functionRegistry().listFunction().mkString(" ")
        return [name.rpartition(".")[2] for name in names.split()]

    def calls_in(self, sql: str) -> set[str]:
        """Parses SQL, and returns the names of the functions that it calls."""
        nodes = self._read(self._parser.parseExpression(sql)).walk()
        calls = (node._java for node in nodes if node.kind == "UnresolvedFunction")
        return {call.nameParts().last().lower() for call in calls}

    def has_query(self, sql: str) -> bool:
        return self._has_pattern(sql, "PLAN_EXPRESSION")

    def builds_a_name(self, sql: str) -> bool:
        return self._has_pattern(sql, "UNRESOLVED_IDENTIFIER")

    def analyse(self, frame: "DataFrame", expressions: Sequence[str]) -> list[Node]:
        """Returns each expression's tree, with its names, functions and types resolved."""
        named = (f"({sql}) AS _{number}" for number, sql in enumerate(expressions))
        trees = frame.selectExpr(*named)._jdf.queryExecution().analyzed().expressions()
        return [self._read(trees.apply(number).child()) for number in range(len(expressions))]

    def is_written_cast(self, cast: Node) -> bool:
        return bool(cast._java.getTagValue(self._load("Cast").USER_SPECIFIED_CAST()).isDefined())

    def loses_nothing(self, cast: Node) -> bool:
        source = cast.children[0]._java.dataType()
        return bool(self._load("Cast").canUpCast(source, cast._java.dataType()))

    def count_groups(self, pattern: str) -> int:
        """Counts a regular expression's groups, as Java reads it. Raises if it is not valid."""
        return int(self._load("java.util.regex.Pattern").compile(pattern).matcher("").groupCount())

    def try_time_zone(self, zone: Node) -> None:
        """Raises unless the literal is a time zone."""
        self._load("FromUTCTimestamp")(self._epoch, zone._java).eval(None)

    def try_time_format(self, form: Node) -> None:
        """Raises unless the literal is a time format."""
        self._load("DateFormatClass")(self._epoch, form._java, self._utc).eval(None)

    # Building

    def new(self, kind: str, *children: Node) -> Node:
        return Node(kind, self._load(kind)(*(child._java for child in children)), children)

    def with_children(self, node: Node, children: Sequence[Node]) -> Node:
        if list(children) == list(node.children):
            return node
        return Node(node.kind, node._java.withNewChildren(self._sequence(children)), children)

    def literal(self, value: bool | int | str | None) -> Node:
        if (sql := "NULL" if value is None else repr(value)) not in self._literals:
            self._literals[sql] = Node("Literal", self._parser.parseExpression(sql))
        return self._literals[sql]

    def cast(self, child: Node, to: str, mode: str = "LEGACY") -> Node:
        evaluation = getattr(self._load("EvalMode"), mode)()
        kind = self._parser.parseDataType(to)
        return Node("Cast", self._load("Cast")(child._java, kind, self._utc, evaluation), [child])

    def array_of(self, item: Node) -> Node:
        return Node("CreateArray", self._load("CreateArray")(self._sequence([item])), [item])

    def without_negative_zeros(self, node: Node) -> Node:
        """Builds a node that gives the same value, with 0.0 for each -0.0 at any depth."""
        rule = self._load("org.apache.spark.sql.catalyst.optimizer.NormalizeFloatingNumbers$")
        return Node("Normalized", getattr(rule, "MODULE$").normalize(node._java))

    def error_in_place_of(self, node: Node) -> Node:
        """Builds a node of the same type that raises an error when it is evaluated."""
        error = self._load("RaiseError")(self.literal("a cast failed")._java)
        parts = (error.errorClass(), error.errorParms()) if _is_spark_4() else (error.child(),)
        return Node("RaiseError", error.copy(*parts, node._java.dataType()))

    def column(self, node: Node) -> "Column":
        from pyspark.sql import Column

        if _is_spark_4():
            utilities = self._load("org.apache.spark.sql.classic.ExpressionUtils")
            return Column(utilities.column(node._java))
        return Column(self._load("org.apache.spark.sql.Column")(node._java))

    def _load(self, name: str) -> Java:
        from py4j.java_gateway import JavaPackage

        if name not in self._classes:
            found = getattr(self._jvm, name if "." in name else f"{_EXPRESSIONS}.{name}")
            if isinstance(found, JavaPackage):  # as Py4J takes any name that it cannot find
                raise _hook_is_gone(f"the class {name}", "guard expressions")
            self._classes[name] = found
        return self._classes[name]

    def _read(self, java: Java) -> Node:
        children = java.children()
        nodes = [self._read(children.apply(index)) for index in range(children.size())]
        return Node(java.getClass().getSimpleName(), java, nodes)

    def _has_pattern(self, sql: str, name: str) -> bool:
        pattern = getattr(self._load("org.apache.spark.sql.catalyst.trees.TreePattern"), name)()
        return bool(self._parser.parseExpression(f"({sql})").containsPattern(pattern))

    def _sequence(self, nodes: Sequence[Node]) -> Java:
        utilities = self._load("org.apache.spark.api.python.PythonUtils")
        return utilities.toSeq([node._java for node in nodes])

    @cached_property
    def _utc(self) -> Java:
        return self._load("scala.Option").apply("UTC")

    @cached_property
    def _epoch(self) -> Java:
        return self.cast(self.literal(0), "timestamp")._java


def load_catalyst() -> None:
    """Loads the functions, parser and code generator, which need not wait for the context."""
    catalyst = _jvm().org.apache.spark.sql.catalyst
    catalyst.analysis.FunctionRegistry.functionSet()
    number = catalyst.parser.CatalystSqlParser().parseExpression("cast('1' AS int) + 1")
    catalyst.expressions.UnsafeProjection.create(number)


def plan_without_running(frame: "DataFrame") -> None:
    frame._jdf.queryExecution().executedPlan()
