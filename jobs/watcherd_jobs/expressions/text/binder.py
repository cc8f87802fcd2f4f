"""Turns a user's text into the SQL that Spark gets, and notes the columns that it names."""

from dataclasses import dataclass, field

from watcherd_jobs.expressions.accounting import Entry
from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.expressions.text.aggregates import aggregate_end, is_aggregate, write_aggregate
from watcherd_jobs.expressions.text.functions import FUNCTIONS, Call
from watcherd_jobs.expressions.text.lexer import (
    Tokens,
    arguments,
    at,
    called,
    everywhere,
    is_call,
    is_keyword,
    tokenize,
)
from watcherd_jobs.expressions.text.refusals import refuse_what_is_not_one_value
from watcherd_jobs.expressions.text.resolver import Names

_MAX_WRITTEN_OUT = 500_000
_NUMBER_TYPES = ("tinyint", "smallint", "int", "bigint", "float", "double")


@dataclass(frozen=True)
class Expression:
    entry: Entry
    column: str  # receives its value
    sql: str
    names: Names
    reads: frozenset[str] = frozenset()  # the mapped columns that it names
    functions: frozenset[str] = frozenset()


@dataclass
class Binder:
    """Binds the names in expressions to the columns of one kind of row.

    For session and visitor, `hits` binds what stands inside aggregates.
    """

    names: Names
    hits: "Binder | None" = None
    aggregates: list[Expression] = field(default_factory=list)

    def bind(self, entry: Entry, column: str, text: str) -> Expression:
        with entry.blamed():
            tokens = tokenize(text)
            refuse_what_is_not_one_value(tokens)
            writer = _Writer(self, entry)
            sql = writer.render(tokens)
        reads, functions = frozenset(writer.reads), frozenset(called(tokens))
        return Expression(entry, column, sql, self.names, reads, functions)

    def is_about_hits(self, entry: Entry, text: str) -> bool:
        """Says whether a session's or visitor's entry names a hit's column outside an aggregate."""
        if self.hits is None:
            return False
        with entry.blamed():
            tokens = tokenize(text)
            places = list(everywhere(tokens))
            if any(is_aggregate(level, index) for level, index in places):
                return False
            of_hits = [level[i].name for level, i in places if self.only_hits_have(level, i)]
            of_groups = [level[i].name for level, i in places if self._is_roll_up(level, i)]
            if of_hits and of_groups:
                raise ExpressionError(
                    f"'{of_groups[0]}' is the {self.names.scope.process}'s and '{of_hits[0]}' is a"
                    f" hit's. Put the part about hits inside any(...), every(...) or first(...)."
                )
            return bool(of_hits)

    def needs_whole_group(self, text: str) -> bool:
        """Says whether the text has an aggregate, or names a column that single hits lack."""
        assert self.hits
        return any(
            is_aggregate(level, index)
            or (self._is_roll_up(level, index) and not self.hits.names.knows(level[index].name))
            for level, index in everywhere(tokenize(text))
        )

    def only_hits_have(self, level: Tokens, index: int) -> bool:
        name = level[index].name
        if self.hits is None or at(level, index - 1).text == "." or is_keyword(level, index):
            return False
        if is_call(level, index):
            return name in FUNCTIONS and FUNCTIONS[name].reads_feed
        if at(level, index + 1).text == "." and self.hits.names.has_qualifier(name):
            return not self.names.has_qualifier(name)
        return self.hits.names.knows(name) and not self.names.knows(name)

    def _is_roll_up(self, level: Tokens, index: int) -> bool:
        name, beside = level[index].name, (at(level, index - 1).text, at(level, index + 1).text)
        is_alone = beside[0] != "." and beside[1] not in (".", "(")
        is_own = self.names.knows(name) and name not in self.names.scope.keys
        return is_alone and is_own and not is_keyword(level, index)


@dataclass
class _Writer:
    binder: Binder
    entry: Entry
    reads: set[str] = field(default_factory=set)

    def render(self, tokens: Tokens) -> str:
        parts, index = [], 0
        while index < len(tokens):
            sql, end = self._next(tokens, index)
            # What stands in for a token must not run into the word before it.
            parts.append((tokens[index].gap if end == index + 1 else " ") + sql)
            index = end
        if sum(map(len, parts)) > _MAX_WRITTEN_OUT:
            raise ExpressionError("it is too large with its functions written out. Split it.")
        return "".join(parts)

    def _next(self, tokens: Tokens, index: int) -> tuple[str, int]:
        """Returns the SQL for what starts at this token, and the index where that ends."""
        token, names = tokens[index], self.binder.names
        if token.kind == "brackets":
            return f"({self.render(token.inside)})", index + 1
        if not token.name or at(tokens, index - 1).text == ".":
            return token.text, index + 1
        if self.binder.only_hits_have(tokens, index):
            raise ExpressionError(_needs_aggregate(tokens, index, names.scope.process))
        if is_call(tokens, index):
            return self._call(tokens, index)
        column = at(tokens, index + 2).name
        if at(tokens, index + 1).text == "." and column and names.has_qualifier(token.name):
            return names.use_qualified(token.name, column), index + 3
        names.use(token.name)
        self.reads |= {token.name} & names.mapped
        return token.text, index + 1

    def _call(self, tokens: Tokens, index: int) -> tuple[str, int]:
        name = tokens[index].name
        if name in FUNCTIONS:
            call = Call(arguments(tokens[index + 1].inside), self.binder.names, self.render)
            return FUNCTIONS[name].expand(call), index + 2
        if name in _NUMBER_TYPES:  # Spark would take int(x) for a cast that it added itself
            return f"cast(({self.render(tokens[index + 1].inside)}) AS {name})", index + 2
        if is_aggregate(tokens, index):
            end = aggregate_end(tokens, index)
            return self._aggregate(tokens[index:end]), end
        return tokens[index].text, index + 1

    def _aggregate(self, call: Tokens) -> str:
        """Notes an aggregate for the step that groups the hits, and returns its result's column."""
        hits, aggregates = self.binder.hits, self.binder.aggregates
        if hits is None:
            raise ExpressionError(
                f"{call[0].name}() is an aggregate, but this is about one row. Aggregates go in"
                " the session and visitor processes, and not inside each other."
            )
        sql = write_aggregate(call, _Writer(hits, self.entry).render)
        aggregates.append(Expression(self.entry, f"_aggregate_{len(aggregates)}", sql, hits.names))
        return aggregates[-1].column


def _needs_aggregate(tokens: Tokens, index: int, process: str) -> str:
    named = tokens[index].text + ("(...)" if is_call(tokens, index) else "")
    if at(tokens, index + 1).text == ".":
        named += f".{at(tokens, index + 2).text}"
    return (
        f"{named} belongs to a hit, and a {process} has many. Put it in an aggregate, such as"
        f" first({named}) or max({named})."
    )
