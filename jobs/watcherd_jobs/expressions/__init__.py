"""Users' joins, mappings and filters: all the Spark SQL of the enrich processes."""

from typing import TYPE_CHECKING, Any

from watcherd_jobs.expressions.accounting import RowFilter, Tally
from watcherd_jobs.expressions.scope import (
    PASSENGER,
    Inputs,
    Lookup,
    Scope,
    Strand,
    feed_name,
    hit_name,
)

if TYPE_CHECKING:
    from watcherd_jobs.expressions.plan import ExpressionPlan

__all__ = [
    "PASSENGER",
    "ExpressionPlan",
    "Inputs",
    "Lookup",
    "RowFilter",
    "Scope",
    "Strand",
    "Tally",
    "feed_name",
    "hit_name",
]


def __getattr__(name: str) -> Any:
    """Imports the plan on first use. Tasks need only the row filter, so they skip the compiler."""
    if name != "ExpressionPlan":
        raise AttributeError(name)
    from watcherd_jobs.expressions.plan import ExpressionPlan

    return ExpressionPlan
