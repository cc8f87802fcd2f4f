"""Merges the rows of a visit that spans midnight, by each column's own rule for merging."""

from collections.abc import Callable, Mapping, Sequence

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from watcherd_jobs.hits.columns.rollup_columns import SESSION_COLUMNS
from watcherd_jobs.hits.columns.summaries import Merge

_KEY = "session_id"
_DEFAULT_MERGES = {column.name: column.merge for column in SESSION_COLUMNS}


def whole_visits(
    table: exp.Table, columns: Sequence[str], functions: Mapping[str, str]
) -> exp.Select:
    """Selects one row for each visit. It omits the user's columns that cannot be merged."""
    merged: dict[str, exp.Expression] = {}
    for name in columns:
        # A column that is neither mapped nor a default is one whose mapping has been removed.
        default = _DEFAULT_MERGES.get(name, "first")
        merge = _merge_for(functions[name]) if name in functions else default
        if name == _KEY:
            merged[name] = _column(name)
        elif merge:
            merged[name] = _IN_SQL[merge](_column(name))
    selected = [value.as_(name, quoted=True) for name, value in merged.items()]
    return exp.Select(expressions=selected).from_(table).group_by(_column(_KEY))


def _column(name: str) -> exp.Column:
    return exp.column(name, quoted=True)


def _date_if_filled(value: exp.Expression) -> exp.Expression:
    return exp.case().when(value.is_(exp.null()).not_(), _column("event_date"))


def _first(value: exp.Expression) -> exp.Expression:
    return exp.ArgMin(this=value, expression=_date_if_filled(value))


def _last(value: exp.Expression) -> exp.Expression:
    return exp.ArgMax(this=value, expression=_date_if_filled(value))


def _sum(value: exp.Expression) -> exp.Expression:
    return exp.Sum(this=value)


def _min(value: exp.Expression) -> exp.Expression:
    return exp.Min(this=value)


def _max(value: exp.Expression) -> exp.Expression:
    return exp.Max(this=value)


def _duration(_: exp.Expression) -> exp.Expression:
    start, end = _min(_column("start_time")), _max(_column("end_time"))
    return exp.TimestampDiff(this=end, expression=start, unit=exp.var("SECOND"))


def _bounce(value: exp.Expression) -> exp.Expression:
    """Merges the bounce flag. A visit with hits on two dates, however far apart, is no bounce."""
    is_on_one_date = _min(_column("event_date")).eq(_max(_column("event_date")))
    return exp.case().when(is_on_one_date, _min(value)).else_(exp.Literal.number(0))


_IN_SQL: dict[str, Callable[[exp.Expression], exp.Expression]] = {
    "sum": _sum,
    "min": _min,
    "max": _max,
    "first": _first,
    "last": _last,
    "duration": _duration,
    "bounce": _bounce,
}
_BY_AGGREGATE: dict[str, Merge] = {
    **dict.fromkeys(("sum", "count", "count_if"), "sum"),
    **dict.fromkeys(("min", "logical_and", "every"), "min"),
    **dict.fromkeys(("max", "logical_or", "any", "some"), "max"),
    **dict.fromkeys(("first", "first_value", "any_value"), "first"),
    **dict.fromkeys(("last", "last_value"), "last"),
}


def _merge_for(function: str) -> Merge | None:
    try:
        outermost = sqlglot.parse_one(function, read="spark").unnest()
    except (SqlglotError, RecursionError):
        return None
    while isinstance(outermost, exp.Filter | exp.IgnoreNulls):
        outermost = outermost.this
    if isinstance(outermost.this, exp.Distinct):
        return None
    if isinstance(outermost, exp.Anonymous):
        return _BY_AGGREGATE.get(outermost.name.lower())
    name = outermost.sql_name() if isinstance(outermost, exp.Func) else outermost.key
    return _BY_AGGREGATE.get(name.lower())
