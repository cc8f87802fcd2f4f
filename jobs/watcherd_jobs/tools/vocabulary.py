"""Lists the columns and functions that an expression may name. It starts no JVM."""

import re
from contextlib import suppress

from pyspark.sql import functions

from watcherd.contract.access import Credentials
from watcherd.contract.expressions import Vocabulary, VocabularyRequest
from watcherd_jobs.building.scopes import scope_of
from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.expressions.text.functions import FUNCTIONS
from watcherd_jobs.expressions.text.lexer import tokenize
from watcherd_jobs.expressions.text.refusals import refuse_what_is_not_one_value
from watcherd_jobs.lake import Lake
from watcherd_jobs.tools.serving import serve

# PySpark has a function for nearly each of Spark SQL's. These are the differences.
_ONLY_IN_PYTHON = re.compile(
    r".*[A-Z].*|.*ud[a-z]?f|(asc|desc)(_nulls_\w+)?|\w+_distinct(?<!array_distinct)|col|column|lit"
    r"|expr|broadcast|call_function|create_map|bitwise_not|negate|product|unwrap_udt|wrap_udt"
    r"|years|months|days|hours|bucket|timestamp_add|timestamp_diff"
)
_ONLY_IN_SQL = ("cast", "try_cast", "if", "map", "mod", "date", "timestamp", "int", "string")


def spark_functions() -> list[str]:
    names = [name for name in functions.__all__ if not _ONLY_IN_PYTHON.fullmatch(name)]
    allowed = []
    for name in sorted({*names, *_ONLY_IN_SQL}):
        with suppress(ExpressionError):
            refuse_what_is_not_one_value(tokenize(f"{name}()"))
            allowed.append(name)
    return allowed


def answer(request: VocabularyRequest, credentials: Credentials) -> Vocabulary:
    app, own = request.app, request.app.enrich[request.process]
    scope = scope_of(Lake(app.store, credentials), app, request.process)
    return Vocabulary(
        columns=dict.fromkeys(scope.feed, "feed")
        | dict.fromkeys(scope.hit_columns.names, "event table")
        | dict.fromkeys(scope.columns.names, f"{request.process} table")
        | {entry.name: entry.label or "mapped" for entry in own.mapping}
        | {join.alias: "join" for join in own.joins},
        functions=dict.fromkeys(spark_functions(), "Spark SQL")
        | {name: function.signature for name, function in FUNCTIONS.items()},
    )


if __name__ == "__main__":
    serve(VocabularyRequest, answer)
