"""The store's record of what one dataset was sent: a file for each month, and one for the sender.

It is kept by the dataset and not by the target's name, so a target may be renamed.
"""

import secrets
from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime

from pydantic import Field, TypeAdapter

from watcherd.contract.base import Message
from watcherd.contract.inventory import short_digest
from watcherd.contract.places import own_folder
from watcherd.contract.platform import PlatformBatch
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.targets.adobe_platform.events import Measure

_SENDER = "sender.json"


class Sender(Message):
    id: str  # on each of its batches, to tell them from those of any other store
    store: str  # so that a copy of the store does not take them for its own
    deployed: date
    is_taking_over: bool = False  # the ledger may still lack the batches that this id has sent


class Day(Message):
    batches: dict[str, PlatformBatch] = Field(default_factory=dict)  # by id
    # By file and period. It only spares reading a file twice.
    measures: dict[str, dict[str, Measure]] = Field(default_factory=dict)


_MONTH = TypeAdapter(dict[date, Day])


class Ledger:
    def __init__(self, lake: Lake, prefix: str, dataset: str) -> None:
        """Reads the record. `dataset` must also name the organisation and the sandbox."""
        self._lake = lake
        self._folder = f"{own_folder(prefix)}/platform/{short_digest(dataset.encode())}"
        paths = [path for path in lake.files_under(self._folder) if path.endswith(".json")]
        files = dict(zip(paths, lake.each(lake.read_bytes, paths), strict=True))
        sender = files.pop(f"{self._folder}/{_SENDER}", None)
        self._sender = Sender.model_validate_json(sender) if sender else None
        months = (_MONTH.validate_json(content or b"{}") for content in files.values())
        self.days = {day: one for month in months for day, one in month.items()}

    def sender(self, given: str | None, deployed: date, *, maybe_earlier: bool) -> Sender:
        """Returns who sends and since when, and saves that. `given` is an id from the config."""
        known, store = self._sender, self._lake.place.uri
        if known and known.store != store and given != known.id:
            raise JobError(
                f"Nothing was sent: this store's batches were sent from {known.store}. If it has"
                f" moved from there, give the target `sender: {known.id}`. If it is a copy, give it"
                " datasets of its own."
            )
        own = known.id if known else secrets.token_hex(8)
        since = min(deployed, known.deployed) if known and maybe_earlier else deployed
        is_taking_over = given not in (None, own) or bool(known and known.is_taking_over)
        return self.put_sender(
            Sender(id=given or own, store=store, deployed=since, is_taking_over=is_taking_over)
        )

    def put_sender(self, sender: Sender) -> Sender:
        if sender != self._sender:
            self._lake.write_bytes(f"{self._folder}/{_SENDER}", sender.model_dump_json().encode())
            self._sender = sender
        return sender

    def of(self, day: date) -> Day:
        return self.days.get(day) or Day()

    def batches(self) -> Iterator[PlatformBatch]:
        return (batch for one in self.days.values() for batch in one.batches.values())

    def put(self, batch: PlatformBatch) -> PlatformBatch:
        """Saves a batch if it is new or has changed, and returns it as it is saved."""
        before = self.of(batch.day)
        if before.batches.get(batch.id) != batch:
            batch = batch.model_copy(update={"updated_at": datetime.now(UTC)})
            batches = before.batches | {batch.id: batch}
            self._save({batch.day: before.model_copy(update={"batches": batches})})
        return batch

    def put_measures(self, measures: Mapping[date, dict[str, dict[str, Measure]]]) -> None:
        self._save({d: self.of(d).model_copy(update={"measures": m}) for d, m in measures.items()})

    def _save(self, changed: Mapping[date, Day]) -> None:
        self.days |= changed
        for month in sorted(set(map(_month, changed))):
            own = {day: one for day, one in self.days.items() if _month(day) == month}
            content = _MONTH.dump_json(own, exclude_defaults=True)
            self._lake.write_bytes(f"{self._folder}/{month}.json", content)


def _month(day: date) -> str:
    return day.isoformat()[:7]
