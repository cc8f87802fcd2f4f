"""What the result says of each delivery."""

from bisect import bisect_left
from collections.abc import Sequence

from watcherd.contract.result import DeliveryOutcome
from watcherd_jobs.loader.judging import Load
from watcherd_jobs.loader.stored import Stored


def outcomes(loads: Sequence[Load], stored: Stored) -> list[DeliveryOutcome]:
    """`stored` is the store before the commit."""
    loaded = {load.period: load.columns for load in loads if load.status == "loaded"}
    periods = sorted({*stored.periods(), *loaded})

    def stored_columns(period: str) -> tuple[str, ...]:
        record = stored.record(period)
        return stored.columns(record) if record else ()

    def columns_before(period: str) -> tuple[str, ...]:
        """Of the version that it replaces, or else of the last period that had a header."""
        earlier = reversed(periods[: bisect_left(periods, period)])
        headers = (loaded[key] if key in loaded else stored_columns(key) for key in earlier)
        return stored_columns(period) or next(filter(None, headers), ())

    return [
        _outcome(load, columns_before(load.period) if loaded.get(load.period) else ())
        for load in loads
    ]


def _outcome(load: Load, columns_before: tuple[str, ...]) -> DeliveryOutcome:
    counted = load.previous if load.previous and load.status == "unchanged" else load
    in_store = load.previous if load.previous and load.status != "loaded" else load
    before, now = set(columns_before), set(load.columns)
    return DeliveryOutcome(
        period=load.period,
        fingerprint=load.delivery.fingerprint,
        status=load.status,
        cause=load.cause,
        raw_rows=load.rows if counted is load else counted.rows - counted.kept,
        rejects=counted.rejects,
        erased=counted.erased,
        kept=in_store.kept,
        late_hits=load.late_hits if load.status == "shrunk" else {},
        previous_rows=load.previous_rows,
        undecodable_values=counted.undecodable_values,
        added_columns=tuple(name for name in load.columns if before and name not in before),
        removed_columns=tuple(name for name in columns_before if name not in now),
        dates=tuple(counted.hours),
    )
