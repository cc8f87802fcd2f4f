"""Resolves names to columns, and notes which columns have been named."""

from collections.abc import Iterable
from difflib import get_close_matches

from watcherd.text.wording import did_you_mean, listed
from watcherd_jobs.expressions.errors import ExpressionError
from watcherd_jobs.expressions.scope import Lookup, Scope
from watcherd_jobs.expressions.text.lexer import quote_name


class Names:
    """The columns of one kind of row. In Spark each is called `source.column`."""

    def __init__(self, scope: Scope, of_hits: "Names | None" = None) -> None:
        self.scope = scope
        self._of_hits = of_hits  # where a row is a group of hits
        self.used: dict[str, dict[str, None]] = {}  # source: its named columns, in order
        self.short: dict[str, str] = {}  # a name used alone: the column that it means
        self.lookups: dict[Lookup, None] = {}
        self.events: dict[int, None] = {}  # those that functions name, by usual id
        self.mapped: set[str] = set()
        self._sources: dict[str, str] = {}  # qualifier: source
        self._columns: dict[str, dict[str, str]] = {}  # source: lower case: own spelling
        self._unqualified: list[str] = []  # sources whose columns need no qualifier; first wins

    def offer(
        self, source: str, columns: Iterable[str], *, alone: bool, alias: str | None = None
    ) -> None:
        self._columns[source] = {column.lower(): column for column in columns}
        self._sources |= dict.fromkeys((source, alias or source), source)
        self.used[source] = {}
        if alone:
            self._unqualified.append(source)

    def has_qualifier(self, qualifier: str) -> bool:
        return qualifier in self._sources

    def knows(self, name: str) -> bool:
        return name in self.mapped or self._source_of(name) is not None

    def use(self, name: str) -> None:
        """Notes a word that may be a column. Spark decides whether it is one."""
        source = self._source_of(name)
        if source and name not in self.mapped:
            self.short[name] = f"{source}.{self._take(source, name)}"

    def use_qualified(self, qualifier: str, name: str) -> str:
        return quote_name(f"{self._sources[qualifier]}.{self._take(qualifier, name)}")

    def spelling(self, qualifier: str, name: str) -> str:
        columns = self._columns[self._sources[qualifier]]
        if name not in columns:
            owner = "the feed" if qualifier == "raw" else qualifier
            hint = did_you_mean(name, columns.values())
            hint = hint or f" It has: {listed(list(columns.values()))}."
            raise ExpressionError(f"{owner} has no column '{name}'.{hint}")
        return columns[name]

    def nearest(self, name: str) -> str:
        """Suggests a similar name, as a sentence with a leading space, or returns nothing."""
        known = (self._of_hits._spellings() if self._of_hits else {}) | self._spellings()
        qualifier, _, column = name.lower().rpartition(".")
        if qualifier and (hint := did_you_mean(qualifier, self._sources)):
            return hint
        best = get_close_matches(column, known, n=1)
        return f" Did you mean '{known[best[0]]}'?" if best else ""

    def _spellings(self) -> dict[str, str]:
        """Maps each column to the shortest way to name it."""
        return {
            column: column if source in self._unqualified else f"{source}.{column}"
            for source, columns in reversed(self._columns.items())
            for column in columns
        } | {column: column for column in self.mapped}

    def _take(self, qualifier: str, name: str) -> str:
        column = self.spelling(qualifier, name)
        self.used[self._sources[qualifier]][column] = None
        return column

    def _source_of(self, name: str) -> str | None:
        return next((one for one in self._unqualified if name in self._columns[one]), None)
