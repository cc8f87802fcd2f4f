"""Makes, follows and withdraws one sender's batches in one dataset, and keeps their ledger."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Literal
from uuid import uuid4

from watcherd.clients.platform import Json, Platform, PlatformError, tag
from watcherd.contract.platform import GONE, BatchError, BatchStatus, PlatformBatch, PlatformDataset
from watcherd_jobs.errors import JobError
from watcherd_jobs.publish.targets.adobe_platform.events import Measure, total
from watcherd_jobs.publish.targets.adobe_platform.ledger import Ledger

log = logging.getLogger(__name__)

OVERDUE = timedelta(hours=6)  # for a batch whose status has not changed
LOADING, STALLED = "loading", "stalled"
_SHELVED = ("retained", "archived")  # out of the dataset, after a revert or with age
# The statuses that end a batch's way. Under any other it may yet be ingested, even if stalled.
_OUTCOMES = {
    **dict.fromkeys(("success", "active"), BatchStatus.INGESTED),
    **dict.fromkeys(("failed", "failure"), BatchStatus.FAILED),
    **dict.fromkeys(("aborted", "abandoned"), BatchStatus.ABORTED),
    **dict.fromkeys(("inactive", "deleted", *_SHELVED), BatchStatus.WITHDRAWN),
}
_SENDER, _SUITE, _DATE = "watcherd_sender", "watcherd_suite", "watcherd_date"
_PIECES, _EVENTS, _PROFILE = "watcherd_pieces", "watcherd_events", "watcherd_profile"
_LONGEST_DESCRIPTION = 1000
_MOST_SAMPLED = 10  # of the different reasons that a batch's rejected rows give


@dataclass(frozen=True)
class Batches:
    platform: Platform
    ledger: Ledger
    dataset: PlatformDataset
    sender: str
    suite: str
    run_id: int
    privacy: str
    require_owner: Callable[[], None]  # raises once another run has taken the store
    refusals: dict[str, PlatformError] = field(default_factory=dict)  # by batch

    def standing(self, day: date) -> list[PlatformBatch]:
        """Lists the date's batches whose events are in the dataset, or may come to be."""
        return [one for one in self.ledger.of(day).batches.values() if one.status not in GONE]

    def send(
        self, day: date, pieces: Mapping[str, Measure], upload: Callable[[str], int]
    ) -> PlatformBatch:
        """Sends pieces as one batch. `upload` takes its id, and counts the events uploaded."""
        summed, now = total(pieces.values()), datetime.now(UTC)
        keys = {period: one.key for period, one in sorted(pieces.items())}
        tags = {
            _SENDER: [self.sender],
            _SUITE: [self.suite],
            _DATE: [str(day)],
            _PIECES: [f"{period}_{key}" for period, key in keys.items()],
            _EVENTS: [str(summed.events)],
            _PROFILE: [str(self.dataset.is_profile).lower()],
        }
        self.require_owner()
        batch = PlatformBatch(
            id=self.platform.create_batch(self.dataset.id, tags) if summed.events else uuid4().hex,
            dataset=self.dataset.id,
            is_profile=self.dataset.is_profile,
            day=day,
            pieces=keys,
            status=BatchStatus.UPLOADING if summed.events else BatchStatus.LEFT_OUT,
            run_id=self.run_id,
            privacy=self.privacy,
            created_at=now,
            updated_at=now,
            sent=summed.events,
            too_large=summed.too_large,
            size=summed.size,
        )
        batch = self.ledger.put(batch)
        if not summed.events:
            return batch
        if (count := upload(batch.id)) != batch.sent:
            raise JobError(f"Batch {batch.id} got {count:,} events for {batch.sent:,}.")
        self.require_owner()
        batch = self._set(batch, BatchStatus.INGESTING)
        log.info("platform: batch %s of %s: events sent: %s", batch.id, day, count)
        return self.complete(batch)

    def complete(self, batch: PlatformBatch) -> PlatformBatch:
        return self._signal(batch, "COMPLETE")

    def withdraw(self, batch: PlatformBatch) -> PlatformBatch:
        """Asks Platform to take a batch back. One that it is processing has to end first."""
        if batch.status == BatchStatus.LEFT_OUT:
            return self._set(batch, BatchStatus.ABORTED)
        if _OUTCOMES.get(batch.platform_status) == BatchStatus.INGESTED:
            log.info("platform: batch %s of %s is withdrawn", batch.id, batch.day)
            return self._signal(self._set(batch, BatchStatus.WITHDRAWING), "REVERT")
        if batch.platform_status == LOADING:
            return self._signal(self._set(batch, BatchStatus.WITHDRAWING), "ABORT")
        return batch

    def give_up(self, batch: PlatformBatch) -> PlatformBatch:
        """Tries to abort a stalled batch, which then counts as failed."""
        batch = self._signal(batch, "ABORT")
        return self._set(batch, BatchStatus.FAILED) if batch.status in GONE else batch

    def follow(self, batch: PlatformBatch) -> PlatformBatch:
        """Asks Platform how a batch stands, and records its answer.

        The catalog may be slow to show a batch. So one that it lacks, and that may have been
        completed, stays pending until a person has it written off.
        """
        if batch.status == BatchStatus.LEFT_OUT:
            return batch
        if record := self.platform.batch(batch.id):
            return self.ledger.put(self._with_reasons(batch, _as_recorded(batch, record)))
        if _OUTCOMES.get(batch.platform_status) == BatchStatus.INGESTED:
            return self._set(batch, BatchStatus.WITHDRAWN)
        if batch.status == BatchStatus.UPLOADING:
            return self._set(batch, BatchStatus.ABORTED)
        return self.ledger.put(batch.model_copy(update={"platform_status": ""}))

    def write_off(self, batch: PlatformBatch) -> None:
        """Takes a pending batch for gone, if the catalog lacks it."""
        if not batch.platform_status:
            self._set(batch, BatchStatus.ABORTED)

    def take_over(self) -> None:
        """Enters in the ledger each batch that this sender has in the dataset, of any date."""
        tags = {_SENDER: self.sender, _SUITE: self.suite}
        for key, record in self.platform.batches(tags, dataset=self.dataset.id).items():
            day = date.fromisoformat(tag(record, _DATE)[0])
            is_gone = _OUTCOMES.get(_status_of(record)) in GONE
            if not is_gone and key not in self.ledger.of(day).batches:
                self.ledger.put(self._found(key, day, record))

    def catch_up(self, day: date) -> dict[str, str]:
        """Brings the date's ledger in line with the catalog.

        It returns the batches in which other senders have the same suite and date, each with its
        sender. Those never enter the ledger, so nothing here can withdraw them.
        """
        listed = self.platform.batches(
            {_SUITE: self.suite, _DATE: str(day)}, dataset=self.dataset.id
        )
        others = {}
        for key, record in listed.items():
            status, known = _status_of(record), self.ledger.of(day).batches.get(key)
            if _OUTCOMES.get(status) in GONE:
                continue
            if known is None and tag(record, _SENDER) != [self.sender]:
                if status != LOADING:
                    others[key] = "".join(tag(record, _SENDER))
            elif known is None:
                self.ledger.put(self._found(key, day, record))
            elif known.status in GONE:  # the list may lag, so the batch's own record decides
                self.follow(known)
        for batch in self.standing(day):
            if batch.id not in listed or _status_of(listed[batch.id]) != batch.platform_status:
                self.follow(batch)
        return others

    def sent_to_profile(self, after: datetime) -> list[datetime]:
        """Lists when each batch was made that any sender has sent to this sandbox's profile."""
        listed = self.platform.batches({_PROFILE: "true"}, after=after)
        times = {key: _created_at(record) for key, record in listed.items()}
        times |= {one.id: one.created_at for one in self.ledger.batches() if one.sent}
        return sorted(time for time in times.values() if time > after)

    def _signal(
        self, batch: PlatformBatch, action: Literal["COMPLETE", "ABORT", "REVERT"]
    ) -> PlatformBatch:
        """Asks for a change. Platform may refuse it because the batch has moved on meanwhile.

        A batch that cannot be taken back holds up only its own date, so that is noted, not raised.
        """
        self.require_owner()
        try:
            self.platform.signal(batch.id, action)
        except PlatformError as error:
            is_of_this_batch = action != "COMPLETE" and error.status not in (None, 401, 429)
            if not (is_of_this_batch or error.status in (400, 404, 409)):
                raise
            self.refusals[batch.id] = PlatformError(f"It refused {action}: {error}", error.status)
        return self.follow(batch)

    def _with_reasons(self, before: PlatformBatch, batch: PlatformBatch) -> PlatformBatch:
        """Adds to a batch that has just ended the reasons that its first rejected rows give.

        The catalog says only what kind of error each was. The rows say more.
        """
        if batch.privacy != self.privacy:  # a reason may quote a hit that has been erased since
            return batch.without_hits()
        if before.status != BatchStatus.INGESTING or not (
            batch.rejected or batch.status == BatchStatus.FAILED
        ):
            return batch
        sampled: dict[BatchError, None] = {}
        for error in self.platform.row_errors(batch.id):
            number = str(error.get("code", ""))  # 1401, where the catalog has INGEST-1401-400
            code = next((one.code for one in batch.errors if f"-{number}-" in one.code), number)
            text = str(error.get("message", ""))[:_LONGEST_DESCRIPTION]
            sampled[BatchError(code=code, description=text)] = None
        errors = (*batch.errors, *list(sampled)[:_MOST_SAMPLED])
        return batch.model_copy(update={"errors": errors})

    def _set(self, batch: PlatformBatch, status: BatchStatus) -> PlatformBatch:
        return self.ledger.put(batch.model_copy(update={"status": status}))

    def _found(self, key: str, day: date, record: Json) -> PlatformBatch:
        """Makes the ledger's entry for a batch of ours that only Platform remembers."""
        is_open = _status_of(record) == LOADING
        batch = PlatformBatch(
            id=key,
            dataset=self.dataset.id,
            is_profile=self.dataset.is_profile,
            day=day,
            pieces={one.partition("_")[0]: one.partition("_")[2] for one in tag(record, _PIECES)},
            status=BatchStatus.UPLOADING if is_open else BatchStatus.INGESTING,
            created_at=_created_at(record),
            updated_at=_created_at(record),
            sent=sum(map(int, tag(record, _EVENTS))),
        )
        return _as_recorded(batch, record)


def _as_recorded(batch: PlatformBatch, record: Json) -> PlatformBatch:
    """Returns a batch with the status, counts and errors that the catalog's record gives it."""
    said = _status_of(record)
    outcome = _OUTCOMES.get(said)
    if batch.status == BatchStatus.INGESTED and (outcome is None or said in _SHELVED):
        return batch  # Platform's own ageing is no reason to send it again
    changes: dict[str, object] = {"platform_status": said}
    if outcome and (outcome, batch.status) != (BatchStatus.INGESTED, BatchStatus.WITHDRAWING):
        changes["status"] = outcome
    if said == "abandoned" and batch.status == BatchStatus.INGESTING:
        changes["status"] = BatchStatus.FAILED
    if outcome in (BatchStatus.INGESTED, BatchStatus.FAILED) and said != batch.platform_status:
        metrics = record.get("metrics") or {}
        received, ingested = (  # Adobe's guides give each count two names
            metrics.get(f"{side}RecordCount", metrics.get(f"{side}RecordSize"))
            for side in ("input", "output")
        )
        rejected = metrics.get("failedRecordCount", record.get("failedRecordCount"))
        if rejected is None and received is not None and ingested is not None:
            rejected = received - ingested
        errors = tuple(
            BatchError(
                code=str(one.get("code", "")),
                description=str(one.get("description", ""))[:_LONGEST_DESCRIPTION],
                records=one.get("recordCount"),
            )
            for one in record.get("errors") or ()
        )
        changes |= {"ingested": ingested, "rejected": rejected, "errors": errors}
    return batch.model_copy(update=changes)


def _status_of(record: Json) -> str:
    return str(record.get("status", "")).lower()


def _created_at(record: Json) -> datetime:
    return datetime.fromtimestamp(record.get("created", 0) / 1000, UTC)
