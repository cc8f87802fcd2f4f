"""Defines a file as a connection lists it, and a delivery: the files of one period."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from watcherd.feeds.period import Period

Packing = Literal["plain", "gzip", "zip", "tar.gz"]


@dataclass(frozen=True, slots=True)
class ListedFile:
    path: str  # from the connection's root, with forward slashes
    size: int
    version: str  # opaque; changes when the content does
    modified: datetime
    archived: bool = False  # in cold storage, so it cannot be read


@dataclass(frozen=True)
class DeliveredFile:
    path: str  # from the connection's root; in a spec, a URI
    size: int
    packing: Packing
    md5: str | None = None
    records: int | None = None


@dataclass(frozen=True)
class Delivery:
    """Describes a delivery that has arrived.

    A data file that is an archive may hold lookups too.
    """

    period: Period
    fingerprint: str
    sent_at: datetime  # when its manifest, or else its newest file, was written
    data_files: tuple[DeliveredFile, ...]
    lookup_files: tuple[DeliveredFile, ...]  # may be another hour's, or from another folder
    records: int | None  # the manifest's total
    marker: DeliveredFile | None = None  # the manifest or finish file
