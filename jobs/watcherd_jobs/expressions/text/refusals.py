"""Refuses what an expression may not do, by its text, so that the message can be plain.

`jvm/analysis.py` refuses the same things again in Spark's own trees.
"""

from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.expressions.text.lexer import Tokens, arguments, at, everywhere, is_call

SUBQUERY = "an expression cannot hold a query. To use another table or a file, add a join."

_FILE_READERS = (
    *("from_xml", "schema_of_xml", "from_protobuf", "to_protobuf"),
    *("input_file_name", "input_file_block_start", "input_file_block_length"),
)
_GENERATORS = (
    *("explode", "explode_outer", "posexplode", "posexplode_outer"),
    *("inline", "inline_outer", "stack", "json_tuple"),
)
_REFUSED_CALLS = {
    "identifier": "builds a name from text, which is not allowed. Write the name itself.",
    **dict.fromkeys(("reflect", "try_reflect", "java_method"), "calls Java, which is not allowed."),
    **dict.fromkeys(_FILE_READERS, "can reach files, which is not allowed."),
    **dict.fromkeys(
        _GENERATORS,
        "makes several rows or columns, but an entry is one value. Keep the array, or pick from"
        " it with element_at() or get_json_object().",
    ),
}


def refuse_what_is_not_one_value(tokens: Tokens) -> None:
    for level, index in everywhere(tokens):
        _refuse_token(level, index)
    if len(arguments(tokens)) > 1:
        raise ExpressionError("write one expression, with no comma outside brackets.")


def _refuse_token(level: Tokens, index: int) -> None:
    token, before, after = level[index], at(level, index - 1), at(level, index + 1)
    keyword = token.name if token.kind == "word" and before.text != "." else ""
    if is_call(level, index) and token.name in _REFUSED_CALLS:
        raise ExpressionError(f"{token.name}() {_REFUSED_CALLS[token.name]}")
    if keyword == "select" or (keyword in ("table", "from") and index == 0 and _is_path(level)):
        raise ExpressionError(SUBQUERY)
    if keyword == "over" and (before.kind == "brackets" or before.name == "nulls"):
        raise ExpressionError(
            "a window function would see only the hits of one run. Use an aggregate in the"
            " session or visitor process, or a window in a query on the finished table."
        )
    if token.text == ";":
        raise ExpressionError("write one expression, with no semicolon.")
    inside = after.inside if token.name != "count" else ()
    if (token.text == "*" and before.text == ".") or any(
        at(argument, 0).text == "*" for argument in arguments(inside)
    ):
        raise ExpressionError("* cannot stand for all columns here. Name the ones that you need.")


def _is_path(level: Tokens) -> bool:
    """Tells `FROM csv.x` from the FROM in `trim(FROM x)`."""
    return at(level, 2).text == "." and at(level, 3).kind == "quoted"
