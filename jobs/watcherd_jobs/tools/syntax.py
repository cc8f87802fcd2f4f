"""Parses expressions with Spark's parser. Columns and types need the feed, so they go unchecked."""

from collections.abc import Collection, Iterator

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from watcherd.contract.access import Credentials
from watcherd.contract.expressions import ClusterCheck, SyntaxReply, SyntaxRequest
from watcherd_jobs.errors import JobError
from watcherd_jobs.expressions.errors import ExpressionError, blaming
from watcherd_jobs.expressions.jvm.analysis import (
    Analyser,
    first_sentence,
    function_names,
    no_such_function,
)
from watcherd_jobs.expressions.text.lexer import called, tokenize
from watcherd_jobs.expressions.text.refusals import refuse_what_is_not_one_value
from watcherd_jobs.spark.compat import Catalyst
from watcherd_jobs.tools.local_spark import start_local_spark


def answer(request: SyntaxRequest, _: Credentials) -> SyntaxReply:
    return SyntaxReply(problems=tuple(problems_of(start_local_spark(), request)))


def problems_of(spark: SparkSession, request: SyntaxRequest) -> Iterator[str]:
    trees = Analyser(spark).trees
    functions = function_names(trees)
    for where, text in request.expressions:
        try:
            with blaming(where):
                _parse(trees, text, functions)
        except JobError as error:
            yield str(error)


def problems_on_cluster(spark: SparkSession, request: ClusterCheck) -> list[str]:
    """Lists what this Spark refuses of the expressions, which may be written for a newer one."""
    analyser, causes = Analyser(spark), dict[str, str]()
    for analysis in request.analyses:
        try:
            analyser.repeat(analysis)
        except ExpressionError as error:
            causes.setdefault(analysis.where, f"{analysis.where}: {error}")
    problems = [*problems_of(spark, request.syntax), *causes.values()]
    return [f"Spark {spark.version} refuses {problem}" for problem in problems]


def _parse(trees: Catalyst, text: str, functions: Collection[str]) -> None:
    tokens = tokenize(text)
    refuse_what_is_not_one_value(tokens)
    try:
        calls = trees.calls_in(f"({text}\n)")
    except (PySparkException, Py4JJavaError) as error:
        raise ExpressionError(f"it is not valid Spark SQL. {first_sentence(error)}") from None
    # Only the tree tells a call from a keyword before brackets, such as IN (...).
    for name in sorted(called(tokens).difference(functions) & calls):
        raise ExpressionError(no_such_function(name, functions))
