"""Lists the columns and functions that an expression may name. It starts no JVM."""

import re
from contextlib import suppress

from pyspark.sql import functions

from watcherd.contract.access import Credentials
from watcherd.contract.connector import ConnectorSpec
from watcherd.contract.enrich import EnrichSpec
from watcherd.contract.expressions import Vocabulary, VocabularyRequest
from watcherd.contract.spec import AppSpec
from watcherd.contract.xdm import field_of, standard_leaves
from watcherd_jobs.building.scopes import scope_of
from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.expressions.text.functions import FUNCTIONS
from watcherd_jobs.expressions.text.lexer import tokenize
from watcherd_jobs.expressions.text.refusals import refuse_what_is_not_one_value
from watcherd_jobs.lake import Lake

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
    app, process = request.app, request.process
    scope = scope_of(Lake(app.store, credentials), app, process)
    return Vocabulary(
        columns=dict.fromkeys(scope.feed, "feed")
        | dict.fromkeys(scope.hit_columns.names, "event table")
        | dict.fromkeys(scope.columns.names, f"{process} table")
        | (_xdm_names(app) if process == "connector" else _own_names(app.enrich.get(process))),
        functions=dict.fromkeys(spark_functions(), "Spark SQL")
        | {name: function.signature for name, function in FUNCTIONS.items()},
    )


def _own_names(own: EnrichSpec | None) -> dict[str, str]:
    if own is None:  # an unsaved edit may have turned the process on
        return {}
    mapped = {entry.name: entry.label or "mapped" for entry in own.mapping}
    return mapped | {join.alias: "join" for join in own.joins}


def _xdm_names(app: AppSpec) -> dict[str, str]:
    own = app.connector or ConnectorSpec()
    custom = [*map(field_of, own.leaves), *(entry.target for entry in own.mapping)]
    standard = dict.fromkeys(map(field_of, standard_leaves()), "standard field")
    return standard | dict.fromkeys(custom, "custom field")
