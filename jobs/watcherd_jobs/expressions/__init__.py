"""Users' joins, mappings and filters: all the Spark SQL of the enrich processes."""

from typing import TYPE_CHECKING, Any

from watcherd_jobs.expressions.accounting import Sieve, Tally
from watcherd_jobs.expressions.scope import Inputs, Lookup, Scope, feed_name, hit_name

if TYPE_CHECKING:
    from watcherd_jobs.expressions.plan import ExpressionPlan

__all__ = ["ExpressionPlan", "Inputs", "Lookup", "Scope", "Sieve", "Tally", "feed_name", "hit_name"]


def __getattr__(name: str) -> Any:
    """Tasks need only the sieve, so they are spared the import of the compiler."""
    if name != "ExpressionPlan":
        raise AttributeError(name)
    from watcherd_jobs.expressions.plan import ExpressionPlan

    return ExpressionPlan
