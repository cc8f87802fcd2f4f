"""Shares each conversion among the touches before it, by one of Adobe's models."""

from collections.abc import Sequence
from dataclasses import replace

from watcherd.contract.reports import Attribution, Model
from watcherd.contract.segments import Scope
from watcherd_jobs.errors import JobError
from watcherd_jobs.reports.dimensions import PRODUCTS, Dimension
from watcherd_jobs.reports.figures import Rows
from watcherd_jobs.reports.metrics import Items, Metric
from watcherd_jobs.reports.scans import (
    BEFORE,
    ID_COLUMNS,
    SECONDS,
    SO_FAR,
    Dates,
    Scan,
    all_of,
    any_of,
    flag,
    only_if,
    over,
)

_HALF_LIFE_SECONDS = 7 * 86_400
# The shares of the first touch, of all the middle ones together, and of the last.
_BY_POSITION: dict[Model, tuple[int, int, int]] = {
    "u_shaped": (40, 20, 40),
    "j_shaped": (20, 20, 60),
    "inverse_j": (60, 20, 20),
}


def applies(model: Model, metric: Metric) -> bool:
    return metric.is_conversion or (model == "participation" and metric.name == "page_views")


def attributed_dimension(dimensions: Sequence[Dimension]) -> Dimension | None:
    """Chooses the dimension whose values are touches: the first, but a product's only if alone."""
    others = [one for one in dimensions if not one.is_context]
    chosen = min(others, key=lambda one: one.among == PRODUCTS, default=None)
    if chosen and chosen.among == PRODUCTS and chosen.as_set:
        raise JobError(
            f"{chosen.name} is a merchandising eVar, which cannot be attributed: a feed does not"
            " say when a product's value was set. Without --attribution, it is as Adobe bound it."
        )
    return chosen


def lookback(attribution: Attribution, dates: Dates) -> Dates:
    """Gives the dates on which a touch may lie."""
    if isinstance(attribution.lookback, int):
        return dates.widened(attribution.lookback)
    return dates.with_visit_starts if attribution.lookback == "visit" else dates


def credited(
    attribution: Attribution, touched: Dimension, hits: Scan, conversions: Rows
) -> tuple[str, Rows]:
    """Adds a step with a row for each conversion and touch. Returns it, and how to sum it.

    `conversions` reads `hits`. A conversion without a touch has one row, with no items.
    """
    query, model = hits.query, attribution.model
    scope: Scope = "visits" if attribution.lookback == "visit" else "visitors"
    has_value = [f"{value} <> 0" for _, value in conversions.values.values()]
    dimensions = conversions.items.dimensions
    has_own_products = touched.among != PRODUCTS
    if has_own_products and any(one.among == PRODUCTS for one in dimensions):
        has_value.append("hit.product_list IS NOT NULL")  # its lines may add up to nothing
    converts = all_of(conversions.is_counted, any_of(has_value))
    is_touch = touched.is_instance(hits)

    rows = replace(conversions, is_counted=converts).moved(hits.column)
    owner = hits.column("owner", ID_COLUMNS[scope])
    place = hits.column("place", f"row_number() {over(scope)}")
    day = hits.column("day", "hit.event_date")
    seconds = hits.column("seconds", SECONDS) if model == "time_decay" else ""
    candidates = _candidates(model, hits, is_touch, scope)
    journey = hits.step("journey", any_of([converts, is_touch]))

    conditions = [
        *candidates,
        f"{_of_touch(owner)} = {owner}",
        f"{_of_touch(place)} {'=' if model == 'same_touch' else '<='} {place}",
    ]
    if isinstance(attribution.lookback, int):
        conditions.append(f"{_of_touch(day)} >= days_before({day}, {attribution.lookback})")
    pairs = Scan(query, journey)
    pairs.join_as("touch", journey, all_of(*conditions))

    def is_touchs(one: Dimension) -> bool:
        return not (one.is_context or (one.among == PRODUCTS and has_own_products))

    carriers = tuple(
        tuple(map(_of_touch, carrier)) if is_touchs(one) else carrier
        for one, carrier in zip(dimensions, rows.items.carriers, strict=True)
    )
    is_credited, weight = _credit(model, owner, place, seconds)
    credits = replace(rows, items=Items(dimensions, carriers), is_counted=is_credited)
    credits = credits.moved(pairs.column)
    credits.has_own_products = has_own_products
    credits.weight = weight and pairs.column("weight", weight)
    if model == "participation":
        credits.once_for = (pairs.column("owner", owner), pairs.column("place", place))
    return pairs.step("credits", rows.is_counted), credits


def _candidates(model: Model, hits: Scan, is_touch: str, scope: Scope) -> list[str]:
    """Writes which touches to pair with a conversion, leaving out those that can get no credit.

    A robot may have many thousands of both, and all their pairs would fill the disk.
    """
    if model == "first_touch":  # a lookback starts with a day, so only a day's first can win
        day = only_if(is_touch, "hit.event_date")
        day_before = f"last_value({day} IGNORE NULLS) {over(scope, BEFORE)}"
        is_touch = all_of(is_touch, f"hit.event_date IS DISTINCT FROM {day_before}")
    conditions = [_of_touch(hits.column("is_touch", f"({is_touch})"))]
    if model == "last_touch":
        so_far = hits.column("touches", f"sum({flag(is_touch)}) {over(scope, SO_FAR)}")
        conditions.append(f"{_of_touch(so_far)} = {so_far}")
    return conditions


def _of_touch(column: str) -> str:
    return f"touch.{column.removeprefix('hit.')}"


def _credit(model: Model, owner: str, place: str, seconds: str) -> tuple[str, str | None]:
    """Writes which touches of a conversion get credit, and their shares unless each gets it all."""
    conversion = f"PARTITION BY {owner}, {place}"
    rank = f"row_number() OVER ({conversion} ORDER BY {_of_touch(place)} NULLS FIRST)"
    count = f"count(*) OVER ({conversion})"
    if model == "first_touch":
        return f"{rank} = 1", None
    if model == "linear":
        return "TRUE", f"CAST(1 AS DOUBLE) / {count}"
    if model == "time_decay":
        age = f"CAST({seconds} - {_of_touch(seconds)} AS DOUBLE)"
        decayed = f"coalesce(power(0.5, {age} / {_HALF_LIFE_SECONDS}), 1)"
        return "TRUE", f"{decayed} / sum({decayed}) OVER ({conversion})"
    if model in _BY_POSITION:
        first, middle, last = (f"CAST({share} AS DOUBLE)" for share in _BY_POSITION[model])
        share = f"WHEN {rank} = 1 THEN {first} WHEN {rank} = {count} THEN {last}"
        shares = f"CASE {count} WHEN 1 THEN {first} WHEN 2 THEN {first} + {last} ELSE 100 END"
        return "TRUE", f"CASE {share} ELSE {middle} / ({count} - 2) END / {shares}"
    return "TRUE", None
