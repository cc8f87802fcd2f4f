"""Defines the statuses that only the state has.

Those that are produced elsewhere are defined there: a step's in `contract.result`, an audit's in
`contract.audit` and a day's in `feeds.completeness`.
"""

from watcherd.text.enums import TextEnum


class RunStatus(TextEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class LoadStatus(TextEnum):
    """Says where an app stands with a period's delivery. `state.loads` has the transitions."""

    QUEUED = "queued"
    LOADED = "loaded"
    DAMAGED = "damaged"
    HELD_BACK = "held_back"  # sound, but its day would be short
    SHRUNK = "shrunk"  # a resend that is held until a person accepts it
    ACCEPTED = "accepted"  # such a resend, on its way to being queued again
    REPLACED = "replaced"  # to be queued again: its files changed, or its run or rows are gone
