"""Makes every change to a load, which records what an app has made of a period's delivery.

    transition      from                         to                 also sets
    queue           any but this version loaded  queued             fingerprint, files_version
    release         queued                       replaced
    record_role     loaded, if only as a spare   replaced           is_spare
    hold_back       any but damaged              held_back
    accept_resend   shrunk                       accepted           accepted, keeps_late_hits
    record_outcome  any but a newer one queued   the loader's word  stored, reported, lost, outcome
    mark_lost       any but queued               replaced           stored, reported, lost
    mark_found      any, if of the same version  what it had been   stored, reported, lost, outcome

`withdraw_acceptance`, `mark_reported`, `record_event_counts` and `correct_counts` leave the status
as it is. Each poll queues the loads that are held back, replaced or accepted.
"""

from collections.abc import Mapping
from typing import Any

from watcherd.contract.result import DeliveryOutcome, DeliveryStatus
from watcherd.state.statuses import LoadStatus
from watcherd.state.tables import DeliveryRow, LoadRow

_AS_IT_WAS = ("fingerprint", "status", "stored", "outcome", "run_id", "reported")


def queue(load: LoadRow, delivery: DeliveryRow) -> None:
    """Notes that a run is queued for the delivery, unless that version is loaded already."""
    is_short = load.is_spare and not delivery.is_spare
    if (
        load.status == LoadStatus.LOADED
        and load.fingerprint == delivery.fingerprint
        and not is_short
    ):
        return
    assert delivery.fingerprint
    load.fingerprint, load.files_version = delivery.fingerprint, delivery.files_version
    load.status = LoadStatus.QUEUED


def release(load: LoadRow) -> None:
    """Leaves a queued load to the next poll, because its run will not load it."""
    if load.status == LoadStatus.QUEUED:
        load.status = LoadStatus.REPLACED


def record_role(load: LoadRow, *, is_spare: bool, is_wanted: bool) -> None:
    """Notes whether the store has a delivery only as a spare one.

    If so, and its day `is_wanted` from it, the next poll queues it again.
    """
    load.is_spare = is_spare
    if is_spare and is_wanted and load.status == LoadStatus.LOADED:
        load.status = LoadStatus.REPLACED


def hold_back(load: LoadRow) -> None:
    """Makes a sound delivery wait for a damaged one of its day."""
    if load.status != LoadStatus.DAMAGED:
        load.status = LoadStatus.HELD_BACK


def accept_resend(load: LoadRow, *, keep_late_hits: bool) -> None:
    """Marks a held resend as accepted, so that the next poll queues it."""
    load.status, load.accepted = LoadStatus.ACCEPTED, load.fingerprint
    load.keeps_late_hits = keep_late_hits


def withdraw_acceptance(load: LoadRow) -> None:
    load.accepted = None


def record_outcome(
    load: LoadRow, outcome: DeliveryOutcome, run_id: int, stored_as: str, *, is_landed: bool
) -> DeliveryOutcome | None:
    """Records how the loader left a delivery, and returns the outcome if it is news.

    `stored_as` names its rows, should they be in the store. `is_landed` is false if its files
    were not fetched, because the store was thought to hold it.
    """
    is_unchanged = outcome.status == DeliveryStatus.UNCHANGED
    if is_unchanged and load.status == LoadStatus.LOADED:
        return None
    if is_unchanged and load.stored and outcome.fingerprint not in load.stored:
        # A submit that died has loaded this resend, and only it saw the rows before.
        before = DeliveryOutcome.model_validate(load.outcome)
        rows = before.raw_rows if before.status != DeliveryStatus.SHRUNK else before.previous_rows
        outcome = outcome.model_copy(update={"previous_rows": rows})
    status = LoadStatus.LOADED if is_unchanged else LoadStatus(outcome.status)
    if status == LoadStatus.LOADED:
        if not is_unchanged or not (load.stored or "").startswith(outcome.fingerprint):
            load.event_counts = None  # until the event process has read these rows
        load.stored, load.reported, load.lost = stored_as, False, None
        load.is_spare = outcome.is_spare
    elif status == LoadStatus.DAMAGED and not is_landed:
        # The store has lost these rows, so their files are needed after all.
        status, load.stored = LoadStatus.REPLACED, None
    if load.fingerprint == outcome.fingerprint or load.status != LoadStatus.QUEUED:
        load.fingerprint, load.status = outcome.fingerprint, status
    load.run_id, load.outcome = run_id, outcome.model_dump(mode="json")
    return None if status == LoadStatus.REPLACED else outcome


def record_event_counts(load: LoadRow, counts: dict[str, Any]) -> None:
    load.event_counts = counts


def correct_counts(load: LoadRow, counts: Mapping[str, Any]) -> None:
    """Corrects a loaded delivery's counts of rows after an erasure."""
    if load.outcome and load.status == LoadStatus.LOADED:
        load.outcome = {**load.outcome, **counts}


def mark_reported(load: LoadRow) -> None:
    load.reported = True


def mark_lost(load: LoadRow, load_id: str | None, skip_reason: str | None) -> None:
    """Marks a load whose rows the store has lost, so that its period is loaded again.

    It keeps what `mark_found` needs to undo this if the rows come back.
    """
    load.lost = {name: getattr(load, name) for name in _AS_IT_WAS}
    load.lost |= {"load_id": load_id, "skip_reason": skip_reason}
    load.stored, load.reported = None, True
    if load.status != LoadStatus.QUEUED:
        load.status = LoadStatus.REPLACED


def mark_found(load: LoadRow) -> str | None:
    """Undoes `mark_lost`, and returns the skip reason that its delivery is to have again, if any.

    A resend that has come meanwhile stays on its way.
    """
    was, load.lost = load.lost or {}, None
    load.stored = was["stored"]
    if load.fingerprint != was["fingerprint"] or was["status"] == LoadStatus.QUEUED:
        return None
    for name in _AS_IT_WAS:
        setattr(load, name, LoadStatus(was[name]) if name == "status" else was[name])
    skip_reason: str | None = was["skip_reason"]
    return skip_reason
