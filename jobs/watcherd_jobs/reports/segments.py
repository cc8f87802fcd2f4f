"""Turns a segment into a condition on a hit.

A condition on a visit or a visitor becomes a step that lists the ids that meet it. Each such step
reads only the hits that matter to it, which is far quicker than a window over all of them.
"""

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation

from watcherd.contract.segments import Comparison, Container, Group, Not, Rule, Scope, Sequence
from watcherd_jobs.errors import JobError
from watcherd_jobs.reports import sequences
from watcherd_jobs.reports.dimensions import Dimension
from watcherd_jobs.reports.engines import literal
from watcherd_jobs.reports.metrics import Counting, Metric
from watcherd_jobs.reports.names import HASH, Names
from watcherd_jobs.reports.scans import (
    HIT_KEY,
    ID_COLUMNS,
    KEPT_HIT_KEY,
    Scan,
    all_of,
    any_of,
)

Condition = Callable[[Scan], str]

_WIDTHS: dict[Scope, int] = {"hits": 0, "visits": 1, "visitors": 2}
_ORDERINGS = ("=", "<", "<=", ">", ">=", "between")
_NUMBER = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)$"


class Segments:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.compared: set[Metric] = set()  # the metrics that rules so far compare with more than 0

    def holds(self, rule: Rule, scan: Scan, scope: Scope = "hits") -> str:
        """Writes whether a rule holds for the scope that a hit is in. It is never null."""
        if isinstance(rule, Not):
            return f"NOT ({self.holds(rule.rule, scan, scope)})"
        if isinstance(rule, Group):
            return self._group(rule, scan, scope)
        if _WIDTHS[own := self._scope_of(rule, scope)] < _WIDTHS[scope]:
            return _some(scope, scan, lambda hits: self.holds(rule, hits, own))
        if isinstance(rule, Container):
            is_in_one = f"{ID_COLUMNS[own]} IS NOT NULL" if own != "hits" else "TRUE"
            return all_of(is_in_one, self.holds(rule.rule, scan, own))
        if isinstance(rule, Sequence):
            return sequences.holds(rule, scan, self.holds, self._is_instance)
        left = self._names.either(rule.left)
        if isinstance(left, Metric):
            return self._metric(rule, left, scan, scope)
        if rule.counts == "distinct":
            return _distinct(rule, left, scan, scope)
        return self._dimension(rule, left, scan)

    def _scope_of(self, rule: Comparison | Container | Sequence, around: Scope) -> Scope:
        """Says over what a rule is judged on its own."""
        if isinstance(rule, Comparison):
            is_total = (
                isinstance(self._names.either(rule.left), Metric) or rule.counts == "distinct"
            )
            return around if is_total else "hits"
        return "hits" if isinstance(rule, Sequence) and rule.keeps != "all" else rule.scope

    def _group(self, group: Group, scan: Scan, scope: Scope) -> str:
        if group.kind == "and":
            return all_of(*(self.holds(rule, scan, scope) for rule in group.rules))
        leaves = (rule for rule in group.rules if not isinstance(rule, Group | Not))
        on_hits = [rule for rule in leaves if self._scope_of(rule, scope) == "hits"]
        if scope == "hits" or len(on_hits) < 2:
            return any_of(self.holds(rule, scan, scope) for rule in group.rules)
        # One step serves them all, however many they are.
        merged = Container(scope="hits", rule=Group(kind="or", rules=tuple(on_hits)))
        others = (rule for rule in group.rules if rule not in on_hits)
        return any_of(self.holds(rule, scan, scope) for rule in (merged, *others))

    def _is_instance(self, name: str, scan: Scan) -> str:
        dimension = self._names.dimension(name)
        self._names.probes.refuse_unknown_instances(dimension, scan.dates)
        return dimension.is_instance(scan)

    def _dimension(self, rule: Comparison, dimension: Dimension, scan: Scan) -> str:
        is_by_hash = rule.operator == "=" and all(map(HASH.fullmatch, rule.right))
        if self._names.is_hashed(dimension) and not (rule.operator == "exists" or is_by_hash):
            raise JobError(
                f"{rule.left} is hashed, so a segment can only ask whether it exists or equals a"
                " hash. Or give it a classification, and compare that."
            )
        if rule.operator in _ORDERINGS:
            self._names.refuse_misspelt_dates(dimension, rule.right)
            if dimension.name == "day_of_week" and rule.operator != "=":
                raise JobError(
                    "day_of_week holds names, which would be compared by the alphabet. List the"
                    " days after the operator `in`."
                )
        is_counted = "TRUE"
        if rule.counts != "values":
            is_counted = self._is_instance(rule.left, scan)
            dimension = dimension.as_set or dimension
        if rule.counts == "changes":
            is_counted = f"coalesce({_within_visit(scan, rule.left, dimension.is_change)}, FALSE)"
        fits = dimension.finds(scan, lambda rows: _fits(rule, dimension, dimension.item(rows)))
        return f"{'NOT ' if rule.is_negated else ''}({all_of(is_counted, fits)})"

    def _metric(self, rule: Comparison, metric: Metric, scan: Scan, scope: Scope) -> str:
        if rule.counts != "values":
            raise JobError(f"{rule.left} is a metric, so a segment can only compare its sum.")
        if any(right.strip("0.") for right in rule.right):
            self.compared.add(metric)

        def value(hits: Scan) -> str:
            def own(rows: Scan) -> str:
                return metric.value(Counting(rows, self._names.probes.first_stored))

            return _within_visit(hits, metric.name, own) if metric.needs_visit else own(hits)

        def is_counted(hits: Scan) -> str:
            return f"{value(hits)} {'IS NOT NULL' if metric.is_distinct else '<> 0'}"

        if scope == "hits":
            total = f"coalesce({value(scan)}, 0)"
            if metric.is_distinct or rule.operator == "exists":
                total = f"CASE WHEN {is_counted(scan)} THEN 1 ELSE 0 END"
            return _compared(rule, total)
        hits = scan.query.hits()
        total = f"count(DISTINCT {value(hits)})" if metric.is_distinct else f"sum({value(hits)})"
        total = "count(*)" if rule.operator == "exists" else total
        columns = {"owner_id": ID_COLUMNS[scope], "total": total}
        totals = scan.query.step(metric.name, hits.select(columns, is_counted(hits), keys=1))
        return _compared(rule, f"coalesce({_of_owner(scan, totals, scope)}.total, 0)")


def _of_owner(scan: Scan, step: str, scope: Scope) -> str:
    return scan.join(step, {"owner_id": ID_COLUMNS[scope]})


def _some(scope: Scope, scan: Scan, condition: Condition) -> str:
    """Writes whether any hit of the visit or visitor meets a condition."""
    hits = scan.query.hits()
    owners = hits.select({"owner_id": ID_COLUMNS[scope]}, condition(hits), keys=1)
    return f"{_of_owner(scan, scan.query.step(scope, owners), scope)}.owner_id IS NOT NULL"


def _within_visit(scan: Scan, name: str, value: Condition) -> str:
    """Works out a value that depends on the visit's other hits in a step, and joins that."""
    hits = scan.query.hits(scan.dates.with_whole_visits)
    columns = HIT_KEY | {"found": value(hits)}
    step = scan.query.step(name, hits.select(columns))
    if scan.query.source.repeats_hits:  # or each copy of a hit would be joined with every other
        once = {one: f"hit.{one}" for one in columns} | {"found": "max(hit.found)"}
        step = scan.query.step(name, Scan(scan.query, step).select(once, keys=2))
    return f"{scan.join_hits(step)}.found"


def _distinct(rule: Comparison, dimension: Dimension, scan: Scan, scope: Scope) -> str:
    """Compares the number of a dimension's distinct items in the scope."""
    query = scan.query
    hits = query.hits(scan.dates if scope == "hits" else None)
    if dimension.among is None:
        item = dimension.item(hits)
    else:
        rows = dimension.rows(query, hits.dates)
        items = query.step(rule.left, rows.select(KEPT_HIT_KEY | {"item": dimension.item(rows)}))
        item = f"{hits.join_hits(items, dimension.address)}.item"
    owner = HIT_KEY if scope == "hits" else {"owner_id": ID_COLUMNS[scope]}
    counts = hits.select(
        owner | {"total": f"count(DISTINCT {dimension.key(item)})"}, keys=len(owner)
    )
    return _compared(rule, f"coalesce({scan.join(query.step(rule.left, counts), owner)}.total, 0)")


def _compared(rule: Comparison, total: str) -> str:
    fits = f"{total} <> 0" if rule.operator == "exists" else _fits_number(rule, total)
    return f"{'NOT ' if rule.is_negated else ''}({fits})"


def _fits_number(rule: Comparison, number: str) -> str:
    if rule.operator not in _ORDERINGS:
        raise JobError(f"'{rule.operator}' compares text, and here {rule.left} is a number.")
    try:
        values = [Decimal(text) for text in rule.right]
    except InvalidOperation:
        values = [Decimal("nan")]
    if not all(value.is_finite() and abs(value.adjusted()) < 28 for value in values):
        raise JobError(f"A segment compares {rule.left} with {rule.right[0]!r}, not with a number.")
    if rule.operator == "=":
        return f"{number} IN ({', '.join(f'{value:f}' for value in values)})"
    if rule.operator == "between":
        return f"{number} BETWEEN {values[0]:f} AND {values[1]:f}"
    return any_of(f"{number} {rule.operator} {value:f}" for value in values)


def _fits(rule: Comparison, dimension: Dimension, item: str) -> str:
    """Writes whether one item fits a comparison. It is null for no item."""
    if rule.operator == "exists":
        return f"{item} IS NOT NULL"
    if dimension.kind == "number" and rule.operator in _ORDERINGS:
        return _fits_number(rule, item)
    text = item if dimension.kind == "text" else f"CAST({item} AS TEXT)"
    if rule.as_numbers:
        # Engines disagree on what else, such as `1e3` or `NaN`, is a number.
        number = f"CASE WHEN regexp_matches({text}, '{_NUMBER}') THEN CAST({text} AS DOUBLE) END"
        return _fits_number(rule, number)
    if rule.operator == "matches":
        return any_of(f"regexp_matches({text}, {literal(_pattern(one))})" for one in rule.right)
    folded, values = f"lower({text})", [f"lower({literal(one)})" for one in rule.right]
    if rule.operator == "=":
        return f"{folded} IN ({', '.join(values)})"
    if rule.operator == "between":
        return f"{folded} BETWEEN {values[0]} AND {values[1]}"
    if rule.operator == "contains all":
        return all_of(*(f"strpos({folded}, {value}) > 0" for value in values))
    form = {
        "contains": "strpos({0}, {1}) > 0",
        "starts with": "starts_with({0}, {1})",
        "ends with": "substr({0}, greatest(length({0}) - length({1}) + 1, 1)) = {1}",
    }.get(rule.operator, f"{{0}} {rule.operator} {{1}}")
    return any_of(form.format(folded, value) for value in values)


def _pattern(glob: str) -> str:
    """Turns Adobe's glob into a regular expression that every engine reads alike."""
    pieces = (piece.replace(r"\*", "*") for piece in re.split(r"(?<!\\)\*+", glob))
    escaped = (re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", piece) for piece in pieces)
    return "^" + r"[\s\S]*".join(escaped) + "$"
