"""Defines a sighting: what is known of one period after a listing."""

from dataclasses import dataclass
from datetime import datetime

from watcherd.feeds.delivery import Delivery, ListedFile
from watcherd.feeds.fingerprints import files_fingerprint
from watcherd.feeds.manifests import Manifest
from watcherd.feeds.period import Period


@dataclass(frozen=True)
class Problem:
    path: str
    cause: str  # whole sentences, which stay the same from poll to poll
    period: Period | None = None


@dataclass(frozen=True)
class Reading:
    """Holds the result of reading one version of a manifest, so that it is never read twice."""

    path: str
    version: str | None  # None if it could not be fetched, so that the next poll tries again
    written: datetime  # when a manifest with this content was first written
    manifest: Manifest | None = None
    md5: str | None = None  # of its bytes
    fault: str | None = None


@dataclass(frozen=True)
class Sighting:
    """Holds what is known of one period: its delivery, if any, and what it waits for."""

    period: Period
    delivery: Delivery | None = None  # once set, only another arrived delivery replaces it
    waiting_for: tuple[str, ...] = ()  # if `delivery` is set too, this is what a resend lacks
    files_version: str = ""  # changes when one of the delivery's files is uploaded again

    problems: tuple[Problem, ...] = ()
    readings: tuple[Reading, ...] = ()
    files: tuple[ListedFile, ...] = ()  # all that bear on the period, as last listed
    unchanged_since: datetime | None = None  # when `files` were first listed as they are now
    settled: tuple[ListedFile, ...] = ()  # the data files of a delivery with no manifest
    awaits_marker: bool = False
    resend_skip_reason: str | None = None  # why `waiting_for` was given up, until a file changes

    @property
    def is_intact(self) -> bool:
        """Says whether all the delivery's files are still there, as they were when it arrived."""
        if self.delivery is None:
            return False
        paths = {file.path for file in (*self.delivery.data_files, *self.delivery.lookup_files)}
        return files_fingerprint(f for f in self.files if f.path in paths) == self.files_version
