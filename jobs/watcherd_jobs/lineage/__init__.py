"""Works out which dates of an app's tables need building, from what each was built from.

A *piece* is one delivery's rows on one date. It is *stale* if its source has changed, and
*outdated* if it was built under older rules. A date is *frozen* if the rows that it was built from
have gone, so that a rebuild would lose data.
"""

from watcherd_jobs.lineage.comparing import Lineage

__all__ = ["Lineage"]
