"""Groups a period's files into candidate deliveries, and works out what each still lacks."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from watcherd.feeds.catalogue import NamedFile, may_hold_lookups
from watcherd.feeds.delivery import DeliveredFile, Delivery, ListedFile, Packing
from watcherd.feeds.file_names import (
    HEADER_FILE,
    Role,
    base_name,
    beside,
    finished_name,
    folder_of,
    packing_of,
    without_temporary_mark,
)
from watcherd.feeds.fingerprints import files_fingerprint, manifest_fingerprint
from watcherd.feeds.manifests import Entry, Manifest
from watcherd.feeds.matching import Naming
from watcherd.feeds.period import PERIOD_NOUNS, Period
from watcherd.feeds.sighting import Reading
from watcherd.text.wording import listed


@dataclass(frozen=True)
class PeriodFiles:
    """Holds all the files that bear on one period, and what its manifests say."""

    period: Period
    naming: Naming
    # By path: its own, those that its manifests list, and borrowed lookups.
    files: dict[str, ListedFile]
    own: list[NamedFile]
    borrowed: list[ListedFile]
    readings: tuple[Reading, ...]
    first_of_day_has_come: bool
    folder: str  # the watcher's

    def finished(self, role: Role) -> list[NamedFile]:
        return [n for n in self.own if n.name.role == role and not n.name.is_uploading]

    @property
    def has_marker(self) -> bool:
        return any(named.name.is_marker for named in self.own)


@dataclass
class Candidate:
    """Holds a set of files that could be a period's delivery, and what it still lacks."""

    delivery: Delivery  # as it will be once nothing is lacking
    files: list[ListedFile]  # those of its data files and lookups that are there
    lacks: list[str] = field(default_factory=list)
    # Filled only for a candidate with no manifest.
    data: list[NamedFile] = field(default_factory=list)


def anchor(delivery: Delivery) -> str:
    """Returns the path that locates a delivery: its marker's, or else its first data file's.

    A resend in the same folder and shape overwrites that path.
    """
    return (delivery.marker or delivery.data_files[0]).path


def from_manifest(view: PeriodFiles, reading: Reading, manifest: Manifest) -> Candidate:
    found: list[ListedFile] = []
    lacks: list[str] = []

    def find(entry: Entry, role: Role) -> DeliveredFile:
        path = _locate(view, reading, entry, role, found)
        if file := view.files.get(path):
            found.append(file)
        if lack := _lack(view, entry, path):
            lacks.append(lack)
        name = base_name(path)
        packing = view.naming.packing_of_source(name) if role == "data" else packing_of(name)
        return DeliveredFile(path, entry.size, packing, entry.md5, entry.records)

    data = tuple(find(entry, "data") for entry in manifest.data_files)
    lookups = tuple(find(entry, "lookup") for entry in manifest.lookup_files)
    if data and not lookups:
        others = _own_lookups(view, reading.path) or view.borrowed
        found += others
        lookups = tuple(map(_delivered, others))
        is_later = view.period.hour or view.period.minute
        if not others and is_later and not view.first_of_day_has_come and _needs_lookups(view):
            first = f"the day's first {PERIOD_NOUNS[view.period.frequency]}"
            lacks.append(f"the lookups of {first}, with {HEADER_FILE}, have not come")
    marker = DeliveredFile(reading.path, view.files[reading.path].size, "plain", reading.md5)
    fingerprint = manifest_fingerprint(manifest)
    delivery = Delivery(
        view.period, fingerprint, reading.written, data, lookups, manifest.records, marker
    )
    return Candidate(delivery, found, lacks)


def _locate(
    view: PeriodFiles, reading: Reading, entry: Entry, role: Role, taken: list[ListedFile]
) -> str:
    expected = beside(reading.path, entry.name)
    if expected in view.files:
        return expected
    # Files beside another manifest belong to that one.
    foreign = {folder_of(other.path) for other in view.readings} - {folder_of(reading.path)}
    free = [
        named.file
        for named in view.finished(role)
        if folder_of(named.file.path) not in foreign and named.file not in taken
    ]
    matches = [file for file in free if base_name(file.path).lower() == entry.name.lower()]
    if not matches and (view.naming.renames_sources or view.naming.lookup_pattern):
        # The files were renamed but the manifest has Adobe's names, so match by size. The loader
        # checks the MD5.
        matches = [file for file in free if file.size == entry.size]
    return min(matches, key=lambda file: file.size != entry.size).path if matches else expected


def _lack(view: PeriodFiles, entry: Entry, path: str) -> str | None:
    if (file := view.files.get(path)) is None:
        is_uploading = any(finished_name(other) == path for other in view.files)
        return f"{entry.name} {'is being uploaded' if is_uploading else 'has not come'}"
    if file.size < entry.size:
        return f"{entry.name} is {file.size:,} of {entry.size:,} bytes"
    if file.size > entry.size:
        return f"{entry.name} is {file.size:,} bytes, but its manifest says {entry.size:,}"
    return None


def without_manifest(view: PeriodFiles, claimed: set[str]) -> list[Candidate]:
    """Makes a candidate of the data files that no manifest lists, for each folder and shape.

    A folder with a manifest gets none: files there that the manifest omits are left over.
    """
    manifests = {folder_of(n.file.path) for n in view.own if n.name.role == "manifest"}
    groups: dict[tuple[str, str], list[NamedFile]] = defaultdict(list)
    for named in view.finished("data"):
        folder = folder_of(named.file.path)
        if folder not in manifests and named.file.path not in claimed:
            groups[folder, named.name.shape].append(named)
    return [_from_files(view, data) for data in groups.values()]


def _from_files(view: PeriodFiles, data: list[NamedFile]) -> Candidate:
    data.sort(key=lambda named: (named.name.part or 0, named.file.path))
    files = [named.file for named in data]
    own_lookups = _own_lookups(view, files[0].path)
    lookups = own_lookups or view.borrowed
    folder = folder_of(files[0].path)
    fins = [n.file for n in view.finished("fin") if folder_of(n.file.path) == folder]
    delivery = Delivery(
        period=view.period,
        fingerprint=files_fingerprint(files + own_lookups),
        sent_at=newest(files + own_lookups),
        data_files=tuple(_delivered(named.file, named.name.packing) for named in data),
        lookup_files=tuple(map(_delivered, lookups)),
        records=None,
        marker=_delivered(fins[0]) if fins else None,
    )
    lacks = uploads(view) + _gaps(data)
    if not lookups and _needs_lookups(view):
        lacks.append(f"the lookups, with {HEADER_FILE}, have not come")
    return Candidate(delivery, files + lookups, lacks, data)


def uploads(view: PeriodFiles) -> list[str]:
    """Returns a sentence for each upload under way, with the file's final and temporary names."""
    return [
        f"{base_name(finished_name(named.file.path))} is being uploaded,"
        f" as {base_name(named.file.path)}"
        for named in view.own
        if named.name.is_uploading and not _has_finished(view, named)
    ]


def _has_finished(view: PeriodFiles, upload: NamedFile) -> bool:
    """Says whether a file with a temporary name is only left over beside the finished one.

    One with an unknown ending, such as `.processed`, may be no upload at all. So it holds up only
    a delivery that it could add something to.
    """
    path, name = upload.file.path, upload.name
    others = view.finished(name.role)
    paths = {without_temporary_mark(path), finished_name(path)} - {path}
    finished = list(filter(None, map(view.files.get, paths)))
    finished += [one.file for one in others if name.part and one.name.part == name.part]
    if without_temporary_mark(path) != path:
        return any(whole.modified > upload.file.modified for whole in finished)
    is_other_shape = name.part is None and any(one.name.part for one in others)
    return bool(finished) or is_other_shape


def _gaps(data: list[NamedFile]) -> list[str]:
    lacks = [
        f"{base_name(named.file.path)} is empty"
        for named in data
        if not named.file.size and named.name.packing != "plain"
    ]
    parts = {named.name.part or 0 for named in data}
    if absent := [f"{part:02}" for part in range(1, max(parts)) if part not in parts]:
        lacks.append(f"part {listed(absent)} has not come")
    return lacks


def _own_lookups(view: PeriodFiles, path: str) -> list[ListedFile]:
    lookups = [named.file for named in view.finished("lookup")]
    near = [file for file in lookups if folder_of(file.path) == folder_of(path)]
    by_age = sorted(near or lookups, key=lambda file: file.modified)
    # The same lookups may be there as .zip and as .tar.gz. The newer is kept.
    return list({base_name(file.path).partition(".")[0]: file for file in by_age}.values())


def _needs_lookups(view: PeriodFiles) -> bool:
    """Says whether the period must wait for a separate lookup file.

    It need not if a data archive may hold the lookups, or if the hits were rewritten on their way
    and so may start with a header.
    """
    if any(may_hold_lookups(named.name) for named in view.own):
        return False
    is_as_adobe_sends_it = not view.naming.renames_sources and any(
        named.name.shape == "multi-part gzip" for named in view.finished("data")
    )
    return is_as_adobe_sends_it or view.naming.lookup_pattern is not None


def newest(files: list[ListedFile]) -> datetime:
    return max(file.modified for file in files)


def _delivered(file: ListedFile, packing: Packing | None = None) -> DeliveredFile:
    return DeliveredFile(file.path, file.size, packing or packing_of(file.path))
