"""Describes what a store holds of an app, and who may write it. Both planes judge days by it."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime
from typing import Self

from pydantic import Field

from watcherd.contract.base import Message
from watcherd.feeds.period import Period
from watcherd.text.wording import listed

MARKED_BYTES = 4096  # a commit opens with its time, and can be megabytes long


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


class Protection(Message):
    """Names the feed's columns that are dropped or hashed before tb_raw."""

    dropped: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()

    def given_up_by(self, other: "Protection") -> list[str]:
        """Lists the columns that are dropped or hashed here, and less protected by `other`."""
        kept_out = set(other.dropped)
        return sorted({*self.dropped} - kept_out | {*self.hashed} - kept_out - {*other.hashed})


class Home(Message):
    """Tells one daemon from another."""

    state: str  # an id that its state database keeps
    host: str
    folder: str  # its state_dir, with links resolved
    store: str  # the store's location as it saw it, with links resolved


class Owner(Message):
    """Names who writes a prefix's tables. It is written before each submit."""

    app: str | None  # None for `watcherctl load`
    protection: Protection = Protection()
    # The rest is unknown for tables that were written before stores named their owners.
    home: Home | None = None
    version: int | None = None
    definition: str | None = None  # a digest of that version
    live_since: datetime | None = None
    submits: int = 0  # a state that has counted fewer is an old copy
    submit: str | None = None  # the token of the only submit that may commit
    written_at: datetime | None = None


class Mark(Message):
    """Identifies a table's newest commit. Two small reads show whether it is still the newest."""

    version: int
    digest: str

    @classmethod
    def of(cls, version: int, commit: bytes) -> Self:
        return cls(version=version, digest=short_digest(commit[:MARKED_BYTES]))


class StoredDay(Message):
    """Describes what an app's tables hold of one date."""

    fingerprints: dict[str, str] = Field(default_factory=dict)  # of its own periods in tb_raw
    loads: dict[str, str] = Field(default_factory=dict)  # their load ids
    spare: tuple[str, ...] = ()  # those of them that it has with only their hits of other dates
    expired: tuple[str, ...] = ()  # its periods that retention has dropped from tb_raw
    deliveries: str = ""  # a digest of all those with hits on it
    samples: tuple[str, ...] = ()  # the path of one of its data files in each table
    # The processes whose tables do not follow from tb_raw:
    behind: tuple[str, ...] = ()  # until they next run
    stuck: tuple[str, ...] = ()  # and cannot, since rows that they were built from have gone
    dropped: tuple[str, ...] = ()  # on purpose, by retention or drop_and_replace
    # By process, each `Recipe` that its rows were built with.
    recipes: dict[str, tuple[tuple[int, str], ...]] = Field(default_factory=dict)
    lacks_source: bool = False  # tb_raw or tb_event has lost rows that it was built from

    def holds(self, period: str, fingerprint: str) -> bool:
        return self.fingerprints.get(period) == fingerprint

    def holds_in_full(self, period: str, fingerprint: str) -> bool:
        return self.holds(period, fingerprint) and period not in self.spare

    @property
    def cover(self) -> list[Period]:
        """Lists the periods that its hits come from, those that have expired included."""
        return [Period.from_key(key) for key in {*self.fingerprints, *self.expired} - {*self.spare}]

    def lacks(self, delivered: Mapping[str, str], processes: Collection[str]) -> Iterator[str]:
        """Yields a sentence for each reason why `processes` have not built this day in full.

        `delivered` maps each period to the fingerprint that the tables should be built from.
        """
        if unloaded := sorted(p for p, one in delivered.items() if not self.holds_in_full(p, one)):
            yield f"Not loaded yet: {listed(unloaded)}."
        for names, text in (
            (self.dropped, "Dropped from the tables of {}, by retention or drop_and_replace."),
            (self.stuck, "Cannot be built by {}: the store has lost rows that it needs."),
            (self.behind, "Not built yet by {}."),
        ):
            if chosen := [name for name in names if name in processes]:
                yield text.format(listed(chosen))


class Inventory(Message):
    marks: dict[str, Mark | None]  # by table; None for one that the store lacks
    months: dict[str, str]  # a digest of each month's days, by `2026-03`
    days: dict[date, StoredDay]  # only in the months whose digests the asker did not have
    writer: Owner | None = None  # as tb_raw's newest delivery shows it
