"""Quotes users' text in SQL, and renders a query in DuckDB's dialect for each engine."""

import re
import sys

import sqlglot
from sqlglot import ErrorLevel, exp

from watcherd.contract.reports import SqlEngine
from watcherd_jobs.errors import JobError

# Functions of our own, for what sqlglot translates wrongly or not at all. Each is written in the
# engine's own dialect, and `{0}` is its first argument.
_FUNCTIONS: dict[str, dict[SqlEngine, str]] = {
    "epoch_seconds": {
        "duckdb": "(epoch_us({0}) // 1000000)",
        "spark": "unix_seconds({0})",
        "trino": "CAST(floor(to_unixtime({0})) AS BIGINT)",
        "snowflake": "date_part(epoch_second, {0})",
        "bigquery": "unix_seconds({0})",
    },
    # A decimal with `{1}` digits, of which `{2}` are places. BigQuery's NUMERIC has only nine.
    "exact": {
        **dict.fromkeys(
            ("duckdb", "spark", "trino", "snowflake"), "CAST({0} AS DECIMAL({1}, {2}))"
        ),
        "bigquery": "CAST({0} AS BIGNUMERIC)",
    },
    "days_before": {
        "duckdb": "({0} - {1})",
        "spark": "date_sub({0}, {1})",
        "trino": "date_add('day', -{1}, {0})",
        "snowflake": "dateadd(day, -{1}, {0})",
        "bigquery": "date_sub({0}, INTERVAL {1} DAY)",
    },
}
# sqlglot takes some 50 frames to parse each level of a formula, which may have 50 levels.
_FRAMES = 5000
_PLAIN_NAME = re.compile(r"[a-z][a-z0-9_]*")
# Spark replaces ${...}, and dbt replaces {{...}}, {%...%} and {#...#}, even inside a string.
_TEMPLATE_MARK = re.compile(r"(?<=\$)(?=\{)|(?<=\{)(?=[{%#])")


def literal(text: str) -> str:
    """Writes text as a SQL value that no engine or template will take for anything else."""
    if "\0" in text:
        raise JobError("A report cannot look for text that has a NUL character.")
    pieces = [exp.Literal.string(piece).sql("duckdb") for piece in _TEMPLATE_MARK.split(text)]
    return pieces[0] if len(pieces) == 1 else f"({' || '.join(pieces)})"


def identifier(name: str) -> str:
    """Writes a table's or column's name. A plain one is left bare, for Snowflake to fold."""
    return name if _PLAIN_NAME.fullmatch(name) else exp.to_identifier(name, True).sql("duckdb")


def heading(name: str, engine: SqlEngine) -> str:
    """Writes the name of a result's column, without the characters that the engine cannot take."""
    safe = re.sub(r"\W" if engine == "bigquery" else r"[{}\x00-\x1f]", "_", name)
    is_bare = engine == "snowflake" and _PLAIN_NAME.fullmatch(safe)
    return exp.to_identifier(safe.upper() if is_bare else safe, True).sql("duckdb")


def rendered(query: str, engine: SqlEngine) -> str:
    def own_function(node: exp.Expression) -> exp.Expression:
        if not (isinstance(node, exp.Anonymous) and node.name in _FUNCTIONS):
            return node
        arguments = (one.transform(own_function).sql(engine) for one in node.expressions)
        return exp.Var(this=_FUNCTIONS[node.name][engine].format(*arguments))

    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    tree = sqlglot.parse_one(query, read="duckdb").transform(own_function, copy=False)
    if engine == "snowflake":
        _adapt_to_snowflake(tree)
    for brackets in list(tree.find_all(exp.Paren)):
        if _is_needless(brackets):
            brackets.replace(brackets.this)
    return tree.sql(engine, copy=False, pretty=True, unsupported_level=ErrorLevel.RAISE)


def _adapt_to_snowflake(tree: exp.Expression) -> None:
    """Mends two things that sqlglot writes in a way that Snowflake's manual rules out."""
    for search in tree.find_all(exp.ArrayContains):
        # A Delta table's lists are typed arrays there, which cannot be searched for a VARIANT.
        search.set("ensure_variant", False)
    for column in tree.find_all(exp.Column):
        # A mapped column may be a reserved word, such as `order`, which needs quotes.
        if re.fullmatch("[a-z]+", column.name):
            column.set("this", exp.to_identifier(column.name.upper(), quoted=True))


def _is_needless(brackets: exp.Paren) -> bool:
    """Says whether brackets only make the SQL harder to read. Pieces are bracketed to be safe."""
    inside, around = brackets.this, brackets.parent
    if isinstance(around, exp.Connector):
        return not isinstance(inside.unnest(), exp.Connector) or type(inside) is type(around)
    return isinstance(around, exp.Paren | exp.Where | exp.Alias | exp.Join | exp.If)
