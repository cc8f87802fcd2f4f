"""Splits Spark SQL into words, strings and brackets: enough to find names and calls.

The grammar is left to Spark, which gets the same tokens back.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from watcherd.contract.enrich import MAX_EXPRESSION_LENGTH
from watcherd_jobs.expressions.errors import ExpressionError

MAX_DEPTH = 50

_TIME_UNITS = {
    unit + plural
    for unit in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
    for plural in ("", "s")
}
_TOKEN = re.compile(
    r"""(?P<gap>\s+|--[^\r\n]*|/\*.*?\*/)
    |(?P<string>[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
    |(?P<quoted>`(?:[^`]|``)*+`)
    |(?P<word>\w+)
    |(?P<unclosed>['"`]|/\*)
    |(?P<sign>.)""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Token:
    kind: str  # string, quoted, word, sign or brackets
    text: str
    gap: str = ""  # a space, if anything parts it from the token before
    inside: tuple["Token", ...] = ()  # of brackets

    @property
    def name(self) -> str:
        """Gives the identifier in lower case, or "" if the token is no identifier."""
        if self.kind == "quoted":
            return self.text[1:-1].replace("``", "`").lower()
        return self.text.lower() if self.kind == "word" else ""


Tokens = Sequence[Token]

NOTHING = Token("sign", "")


def tokenize(sql: str) -> Tokens:
    if len(sql) > MAX_EXPRESSION_LENGTH:
        raise ExpressionError(f"it is longer than {MAX_EXPRESSION_LENGTH:,} characters.")
    levels: list[tuple[str, list[Token]]] = [("", [])]
    for token in _flat_tokens(sql):
        if token.text == "(":
            levels.append((token.gap, []))
            if len(levels) > MAX_DEPTH + 1:
                raise ExpressionError(f"its brackets are nested more than {MAX_DEPTH} deep.")
        elif token.text != ")":
            levels[-1][1].append(token)
        elif len(levels) == 1:
            raise ExpressionError("it has a ) that closes nothing.")
        else:
            gap, inside = levels.pop()
            levels[-1][1].append(Token("brackets", "(", gap, tuple(inside)))
    if len(levels) > 1:
        raise ExpressionError("it has a ( that is never closed.")
    if not levels[0][1]:
        raise ExpressionError("it is empty.")
    return levels[0][1]


def _flat_tokens(sql: str) -> Iterator[Token]:
    gap = ""
    for match in _TOKEN.finditer(sql):
        if match.lastgroup == "gap":
            gap = " "
        elif match.lastgroup == "unclosed":
            raise ExpressionError(f"the {match[0]} at character {match.end()} is never closed.")
        elif match[0] in "‘’“”":
            raise ExpressionError(f"{match[0]} is a curly quote. Put text in straight ones: 'usa'.")
        else:
            yield Token(str(match.lastgroup), match[0], gap)
            gap = ""


def at(tokens: Tokens, index: int) -> Token:
    return tokens[index] if 0 <= index < len(tokens) else NOTHING


def is_call(tokens: Tokens, index: int) -> bool:
    return bool(at(tokens, index).name) and at(tokens, index + 1).kind == "brackets"


def is_keyword(tokens: Tokens, index: int) -> bool:
    """Says whether a word that may also name a column, such as DATE or DAY, is a keyword here."""
    name, before, after = tokens[index].name, at(tokens, index - 1), at(tokens, index + 1)
    if before.name == "as" or before.text == at(tokens, index - 2).text == ":":
        return True
    if name in _TIME_UNITS:  # as in INTERVAL 1 DAY, extract(DAY FROM x), timestampdiff(DAY, x, y)
        follows_amount = before.kind == "string" or before.text.isdecimal()
        return follows_amount or after.name == "from" or (index == 0 and after.text == ",")
    if name == "end":
        return any(token.name == "case" for token in tokens[:index])
    return name in ("date", "timestamp") and after.kind == "string"


def arguments(tokens: Tokens) -> list[Tokens]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.text == ",":
            parts.append([])
        else:
            parts[-1].append(token)
    return [*parts] if tokens else []


def everywhere(tokens: Tokens) -> Iterator[tuple[Tokens, int]]:
    """Yields each token at any depth, as the list that holds it and its index there."""
    for index, token in enumerate(tokens):
        yield tokens, index
        yield from everywhere(token.inside)


def called(tokens: Tokens) -> set[str]:
    return {level[index].name for level, index in everywhere(tokens) if is_call(level, index)}


def names_in(sql: str) -> set[str]:
    """Returns every identifier in the text, in lower case."""
    return {token.name for token in _flat_tokens(sql)}


def literal_text(tokens: Tokens) -> str | None:
    """Returns the text inside a lone, plain string literal, or None for anything else."""
    is_literal = len(tokens) == 1 and tokens[0].kind == "string" and tokens[0].text[0] in "'\""
    return tokens[0].text[1:-1] if is_literal else None


def quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quote_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
