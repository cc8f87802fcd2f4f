"""Finds the events that break their schema."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from watcherd.contract.connector import LeafSpec
from watcherd.contract.xdm import PRODUCTS, field_of, is_within
from watcherd.text.wording import listed
from watcherd_jobs.connector.fields.shapes import Fields, items_at
from watcherd_jobs.errors import JobError
from watcherd_jobs.hits.values import TEXT, Numbers, numbers

_STANDARD = {
    "timestamp": LeafSpec(type="date-time", required=True),
    f"{PRODUCTS}[].SKU": LeafSpec(type="string", required=f"{PRODUCTS}[]"),
}


def reasons_to_reject(fields: Fields, custom: Mapping[str, LeafSpec], count: int) -> pa.Array:
    """Returns the first rule that each event breaks, or null. No reason quotes a hit's value."""
    reasons: list[str] = []
    first = np.full(count, -1)
    for leaf, rules in (_STANDARD | dict(custom)).items():
        for reason, rows in _faults(fields, leaf, rules, count):
            first[rows[first[rows] < 0]] = len(reasons)
            reasons.append(f"{leaf.removesuffix('[]')} {reason}")
    return pa.array(reasons, TEXT).take(pa.array(first, mask=first < 0))


def refuse_unusable_limits(custom: Mapping[str, LeafSpec]) -> None:
    for leaf, rules in custom.items():
        try:
            list(
                _broken_limits(pa.array([""]) if rules.type == "string" else pa.array([0.0]), rules)
            )
        except pa.ArrowInvalid as error:
            raise JobError(
                f"connector schema '{leaf}': its limits cannot be used. {error}"
            ) from None


def _faults(
    fields: Fields, leaf: str, rules: LeafSpec, count: int
) -> Iterator[tuple[str, Numbers]]:
    field = field_of(leaf)
    if isinstance(rules.required, str) and "[]" in rules.required:
        if field in fields:  # each item of an array requires it
            holders, rows = items_at(fields[field], rules.required[len(field) :])
            values, _ = items_at(holders, field_of(leaf[len(rules.required) :]))
            is_item = rules.required.endswith("[]") or numbers(holders.is_valid())
            yield "is required", rows[is_item & numbers(values.is_null())]
    elif rules.required:
        is_due = rules.required is True or _has_value(fields, rules.required, count)
        yield "is required", np.flatnonzero(is_due & ~_has_value(fields, field, count))
    if field in fields:
        values, rows = items_at(fields[field], leaf[len(field) :])
        for reason, is_broken in _broken_limits(values, rules):
            yield reason, rows[numbers(is_broken.fill_null(False))]


def _has_value(fields: Fields, branch: str, count: int) -> Numbers:
    found = np.zeros(count, bool)
    for path, values in fields.items():
        if is_within(path, branch):
            found |= numbers(values.is_valid())
    return found


def _broken_limits(values: pa.Array, rules: LeafSpec) -> Iterator[tuple[str, pa.Array]]:
    if rules.enum:
        is_allowed = pc.is_in(values, pa.array(rules.enum).cast(values.type))
        yield f"is not one of {listed(rules.enum)}", pc.and_not(values.is_valid(), is_allowed)
    if rules.pattern is not None:
        matches = pc.match_substring_regex(values, rules.pattern)
        yield f"does not match {rules.pattern}", pc.invert(matches)
    if rules.min_length is not None:
        yield (
            f"is shorter than {rules.min_length}",
            pc.less(pc.utf8_length(values), rules.min_length),
        )
    if rules.max_length is not None:
        yield (
            f"is longer than {rules.max_length}",
            pc.greater(pc.utf8_length(values), rules.max_length),
        )
    if rules.minimum is not None:
        yield f"is below {rules.minimum:g}", pc.less(_real(values), rules.minimum)
    if rules.maximum is not None:
        yield f"is above {rules.maximum:g}", pc.greater(_real(values), rules.maximum)


def _real(values: pa.Array) -> pa.Array:
    return values.cast(pa.float64(), safe=False)
