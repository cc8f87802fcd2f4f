"""Confines a report to the dimensions that `http.read_dimensions` allows the role `read`.

It judges what a name resolves to, wherever it is used: in the rows, an item, a segment or a
formula. So neither another spelling nor a label can reach a column that is not allowed.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property

import sqlglot
from sqlglot import exp

from watcherd.contract.segments import Formula
from watcherd_jobs.errors import JobError, NotAllowedError
from watcherd_jobs.reports.columns import CUSTOM, DEFAULTS, DIMENSIONS, METRIC_OF
from watcherd_jobs.reports.dimensions import NAMED_DIMENSIONS, PRODUCTS, Dimension
from watcherd_jobs.reports.metrics import Metric
from watcherd_jobs.reports.names import Names, plain

_CONTEXT = tuple(one.name for one in NAMED_DIMENSIONS if one.is_context)
# The columns behind the dimensions that have no `column` of their own.
_COLUMNS = {"entry_page": "page_name", "exit_page": "page_name", "hour": "event_hour"}


class AllowedNames(Names):
    """Resolves only the calendar's and the app's dimensions, and the source's `allowed`."""

    def dimension(self, name: str) -> Dimension:
        self._refuse(name, found := super().dimension(name))
        return found

    def metric(self, name: str) -> Metric | Formula:
        self._refuse(name, found := super().metric(name))
        return found

    def either(self, name: str) -> Dimension | Metric:
        self._refuse(name, found := super().either(name))
        return found

    def offered(self) -> tuple[dict[str, str], dict[str, str]]:
        """Lists what is allowed. A mapping's text is left out, as it may quote values."""
        functions = {one.function for one in (*self._events.values(), *self._products.values())}
        dimensions = {name: one.about for name, one in self._allowed.items()}
        metrics = {}
        for name, about in super().offered()[1].items():
            with suppress(JobError):
                if self._is_allowed(self._quiet._metric(name)):
                    metrics[name] = about
        dimensions, metrics = (
            {name: "" if about in functions else about for name, about in own.items()}
            for own in (dimensions, metrics)
        )
        return dimensions, metrics

    def _refuse(self, name: str, found: Dimension | Metric | Formula) -> None:
        if self._is_allowed(found):
            return
        advice = "To allow it, add it to http.read_dimensions."
        if plain(name) in map(plain, (*_CONTEXT, *(self._source.allowed or ()))):
            advice = (
                "In this app, a label or a mapping gives that name other values. To allow those,"
                " give their column a label of its own, and add that to http.read_dimensions."
            )
        raise NotAllowedError(f"The role read may not report on '{name}'. {advice}")

    def _is_allowed(self, found: Dimension | Metric | Formula | None) -> bool:
        if isinstance(found, Dimension):
            return found in self._allowed.values()
        if isinstance(found, Metric) and found.column and found.column not in METRIC_OF:
            # A user's own number may be an id, and its sum over one hit is that id.
            own = (one for one in self._allowed.values() if not one.classification)
            return (found.column, found.by_line) in {(o.column, o.among == PRODUCTS) for o in own}
        return True

    @cached_property
    def _quiet(self) -> Names:
        """Gives a twin for trying names, whose notices are not the report's."""
        twin = copy(self)
        twin.probes, twin._found = copy(self.probes), {}
        twin.probes.notices = []
        return twin

    @cached_property
    def _allowed(self) -> dict[str, Dimension]:
        """Resolves the allowed names. The list is for all apps, so this one may lack some."""
        allowed = {}
        for entry in (*_CONTEXT, *(self._source.allowed or ())):
            name = plain(entry) if plain(entry) in DIMENSIONS else entry
            with suppress(JobError):
                if (found := self._quiet._dimension(name)) and self._is_meant(plain(name), found):
                    allowed[name] = found
        return allowed

    def _is_meant(self, name: str, found: Dimension) -> bool:
        """Says whether a name still stands for the values that its author had in mind.

        A user's own label or column means whatever it holds. A name of watcherd's does not.
        """
        is_column = name not in DIMENSIONS and (name in self._events or name in self._products)
        if is_column and found.column != name:
            return False
        is_ours = name in DIMENSIONS or (name in DEFAULTS and not CUSTOM.fullmatch(name))
        return not (is_ours and any(self._foreign_sources(found)))

    def _foreign_sources(self, found: Dimension) -> Iterator[str]:
        """Yields what a dimension's mappings read besides its own variable."""
        tables = (self._events, self._products) if found.among == PRODUCTS else (self._events,)
        names = {_COLUMNS.get(found.name, found.column), found.as_set and found.as_set.column}
        for columns in tables:
            mapped = {one.name: one.function for one in columns.values() if one.function}
            for name, function in mapped.items():
                if name in names:
                    reads = DEFAULTS[name].reads if name in DEFAULTS else ()
                    own = {*reads, *(one.removeprefix("post_") for one in reads)}
                    own |= {"event_date"} if found.is_calendar else set()
                    yield from _read_by(function) - (own - mapped.keys()) - {name}


def _read_by(function: str) -> set[str]:
    """Lists the columns that a mapping names. One that cannot be followed may read any."""
    try:
        tree = sqlglot.parse_one(function, "spark")
    except sqlglot.errors.SqlglotError:
        return {"*"}
    if tree.find(exp.Star, exp.Query):
        return {"*"}
    columns = tree.find_all(exp.Column)
    return {".".join(part.name for part in one.parts).lower() for one in columns}
