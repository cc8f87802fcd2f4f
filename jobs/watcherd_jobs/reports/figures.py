"""Sums rows by their items, where a hit counts once under each of its distinct items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from watcherd.contract.segments import Rule
from watcherd_jobs.reports.dimensions import PRODUCTS, Dimension
from watcherd_jobs.reports.engines import identifier, literal
from watcherd_jobs.reports.metrics import Items, Metric
from watcherd_jobs.reports.scans import KEPT_HIT_KEY, Dates, Query, Scan, any_of, only_if


@dataclass(frozen=True)
class Measure:
    """Is one metric as a report needs it. A calculated metric is worked out from several."""

    metric: Metric
    segments: tuple[Rule, ...] = ()  # besides the report's
    is_attributed: bool = False
    is_converted: bool = False  # from the suite's currency to the report's


@dataclass(frozen=True)
class Layout:
    """Says which columns every step of figures has, so that those steps can be united."""

    shown: range  # the dimensions that are grouped by; the others only filter
    wanted: Mapping[int, tuple[str | None, ...]]  # the only items to keep, by dimension
    measures: Mapping[Measure, str]  # each with its column


@dataclass
class Rows:
    """Describes a step whose rows are ready to be summed. All its SQL reads that step."""

    dates: Dates  # of the hits that its carriers point to
    items: Items
    is_counted: str
    values: dict[Measure, tuple[str, str]] = field(default_factory=dict)  # if it counts, and what
    rate: str | None = None  # of the day, for the converted measures
    weight: str | None = None
    once_for: tuple[str, ...] = ()  # rows that agree in these and in their items count once
    has_own_products: bool = True  # rather than those of another hit

    def moved(self, move: Callable[[str, str], str]) -> "Rows":
        """Passes each piece of SQL, with a name for it, through `move`."""
        carriers = tuple(
            tuple(move(dimension.name, value) for value in carrier)
            for dimension, carrier in zip(self.items.dimensions, self.items.carriers, strict=True)
        )
        values = {
            measure: (
                applies if applies == "TRUE" else move("in_segment", f"({applies})"),
                move(measure.metric.name, value),
            )
            for measure, (applies, value) in self.values.items()
        }
        is_counted = self.is_counted
        is_counted = is_counted if is_counted == "TRUE" else move("is_counted", f"({is_counted})")
        items, rate = Items(self.items.dimensions, carriers), self.rate and move("rate", self.rate)
        return Rows(self.dates, items, is_counted, values, rate)


def summed(query: Query, step: str, rows: Rows, layout: Layout) -> str:
    """Writes a SELECT with a row for each set of items: their keys, spellings and measures."""
    scan = Scan(query, step)
    items, lines = _expanded(scan, rows)
    dimensions = rows.items.dimensions
    keys = {f"key_{n}": dimensions[n].key(items[n]) for n in layout.shown}
    spellings = {f"item_{n}": items[n] for n in layout.shown}
    values = {}
    for measure, (applies, of_hit) in rows.values.items():
        own = _by_line(measure.metric, of_hit, lines)
        # Engines round a product that could pass 38 digits, and an amount has at most these.
        own = f"exact({own}, 23, 8) * {rows.rate}" if measure.is_converted else own
        values[layout.measures[measure]] = only_if(applies, own)
    where = [rows.is_counted]
    where += [_is_among(dimensions[n], items[n], own) for n, own in layout.wanted.items()]
    if rows.once_for:
        owners = {f"owner_{n}": value for n, value in enumerate(rows.once_for)}
        least = {name: f"min({value})" for name, value in (spellings | values).items()}
        once = scan.select(owners | keys | least, *where, keys=len(owners) + len(keys))
        scan, where = Scan(query, query.step("once", once)), []
        keys, spellings, values = (
            {n: f"hit.{n}" for n in own} for own in (keys, spellings, values)
        )
    sums = {}
    for measure, name in layout.measures.items():
        value = values.get(name)
        if value is None:
            sums[name] = "0"
        elif rows.weight:
            sums[name] = f"round(sum(CAST({value} AS DOUBLE) * {rows.weight}), 6)"
        elif measure.is_converted:
            sums[name] = f"exact(round(sum({value}), 8), 38, 8)"
        else:
            sums[name] = (
                f"count(DISTINCT {value})" if measure.metric.is_distinct else f"sum({value})"
            )
    first = {name: f"min({value})" for name, value in spellings.items()}
    return scan.select(keys | first | sums, *where, keys=len(keys))


def _expanded(scan: Scan, rows: Rows) -> tuple[list[str], str | None]:
    """Joins each hit to its lists' and products' items. Returns the items, and the lines' alias."""
    dimensions, carriers = rows.items.dimensions, rows.items.carriers
    items, lines = [carrier[0] for carrier in carriers], None
    groups: dict[tuple[str, tuple[str, ...]], list[int]] = {}
    for number, dimension in enumerate(dimensions):
        if dimension.among is not None:
            groups.setdefault((dimension.among, carriers[number]), []).append(number)
    for (among, address), numbers in groups.items():
        has_amounts = among == PRODUCTS and rows.has_own_products
        by_line = [one.metric for one in rows.values if has_amounts and one.metric.by_line]
        step = _distinct_items(scan.query, rows.dates, [dimensions[n] for n in numbers], by_line)
        alias = scan.join_hits(step, address)
        lines = alias if has_amounts else lines
        for place, number in enumerate(numbers):
            items[number] = f"{alias}.item_{place}"
    return items, lines


def _distinct_items(
    query: Query, dates: Dates, dimensions: Sequence[Dimension], by_line: Sequence[Metric]
) -> str:
    """Adds a step with a row for each hit and distinct set of items, and those lines' amounts."""
    scan = dimensions[0].rows(query, dates)
    columns = KEPT_HIT_KEY | {
        f"key_{n}": one.key(one.item(scan)) for n, one in enumerate(dimensions)
    }
    keys = len(columns)
    columns |= {f"item_{n}": f"min({one.item(scan)})" for n, one in enumerate(dimensions)}
    for metric in by_line:
        assert metric.column
        columns[identifier(f"sum_{metric.column}")] = f"sum(hit.{identifier(metric.column)})"
        if metric.event:
            is_the_hits = f"list_contains(hit.hit_events, {metric.event})"
            columns[f"hits_event{metric.event}"] = f"bool_or({is_the_hits})"
    has_values = [f"{one.value(scan)} IS NOT NULL" for one in dimensions if one.needs_value]
    return query.step(f"{dimensions[0].name}_items", scan.select(columns, *has_values, keys=keys))


def _by_line(metric: Metric, of_hit: str, lines: str | None) -> str:
    """Writes a metric's value for one item: its lines' sum, unless the value is the hit's own."""
    if not (lines and metric.by_line):
        return of_hit
    is_the_hits = [f"{lines}.hit_row IS NULL"]
    is_the_hits += [f"{lines}.hits_event{metric.event}"] if metric.event else []
    own = f"{lines}.{identifier(f'sum_{metric.column}')}"
    return f"CASE WHEN {any_of(is_the_hits)} THEN {of_hit} ELSE {own} END"


def _is_among(dimension: Dimension, item: str, wanted: Sequence[str | None]) -> str:
    text = item if dimension.kind == "text" else f"CAST({item} AS TEXT)"
    return any_of(
        f"{item} IS NULL" if one is None else f"lower({text}) = lower({literal(one)})"
        for one in wanted
    )
