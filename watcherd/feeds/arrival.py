"""Decides whether a period has arrived, and which delivery counts if it has several.

The delivery that currently counts for a period is called the *standing* one.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from watcherd.feeds.candidates import (
    Candidate,
    PeriodFiles,
    anchor,
    from_manifest,
    newest,
    uploads,
    without_manifest,
)
from watcherd.feeds.catalogue import path_below
from watcherd.feeds.delivery import Delivery, ListedFile
from watcherd.feeds.file_names import base_name
from watcherd.feeds.fingerprints import files_fingerprint, identity
from watcherd.feeds.sighting import Problem, Sighting
from watcherd.text.wording import listed

ARCHIVED = "It is archived (in Glacier or the like), so it cannot be read. Restore it."
SETTLING = "its files have no manifest, and must first stop changing"
NO_MARKER = "its manifest or .fin file has not come (if the feed sends none, set `marker: none`)"


@dataclass(frozen=True)
class Patience:
    """Says what data files with no manifest must wait for before they count as a delivery."""

    marked_shapes: frozenset[str] | None  # the shapes that wait for a marker; None means all
    settling: timedelta

    def awaits_marker(self, candidate: Candidate) -> bool:
        if candidate.delivery.marker is not None:
            return False
        return self.marked_shapes is None or candidate.data[0].name.shape in self.marked_shapes


def sight(view: PeriodFiles, old: Sighting, patience: Patience, now: datetime) -> Sighting:
    """Judges a period from its files, and returns its new sighting.

    Of the candidates that lack nothing, the newest becomes the delivery. If there is none, the
    delivery in `old` stays.
    """
    files = tuple(sorted(view.files.values(), key=lambda file: file.path))
    steady_since = old.unchanged_since if files == old.files else None
    candidates = [from_manifest(view, r, r.manifest) for r in view.readings if r.manifest]
    claimed = {file.path for candidate in candidates for file in candidate.files}
    unlisted = without_manifest(view, claimed)
    problems = [Problem(r.path, r.fault, view.period) for r in view.readings if r.fault]
    for candidate in unlisted:
        if not _is_standing(candidate, old):
            candidate.lacks += _lacks_to_count_as_whole(
                view, candidate, patience, steady_since, now
            )
            problems += _hold_for_old_parts(candidate, old)
    candidates += [c for c in unlisted if not _is_remnant(c, old)]
    candidates = [_with_corrected_time(c, old.delivery) for c in candidates]
    current = [c for c in candidates if not _is_superseded(view, c, old.delivery)]
    for candidate in current:
        problems += _hold_if_archived(candidate, old)

    winner = max((c for c in current if not c.lacks), key=lambda c: _rank(c, old), default=None)
    sighting = _with_winner(old, winner) if winner else old
    return replace(
        sighting,
        waiting_for=_waiting_for(view, current, sighting.delivery),
        problems=(*problems, *_duplicate_problems(candidates, winner)),
        readings=view.readings,
        files=files,
        unchanged_since=steady_since or now,
        awaits_marker=any(NO_MARKER in candidate.lacks for candidate in unlisted),
        resend_skip_reason=old.resend_skip_reason if files == old.files else None,
    )


def _with_winner(old: Sighting, winner: Candidate) -> Sighting:
    return replace(
        old,
        delivery=winner.delivery,
        files_version=files_fingerprint(winner.files),
        settled=tuple(_data_files(winner)),
    )


def _data_files(candidate: Candidate) -> list[ListedFile]:
    return [named.file for named in candidate.data]


def _is_superseded(view: PeriodFiles, candidate: Candidate, standing: Delivery | None) -> bool:
    """Says whether the standing delivery is newer than the candidate, and in the watched folder.

    Once the watcher's `path` has changed, the new folder's files count however old they are. The
    loader then holds those that are older than the rows that they would replace.
    """
    if standing is None or path_below(view.folder, anchor(standing)) is None:
        return False
    return candidate.delivery.sent_at < standing.sent_at


def _is_standing(candidate: Candidate, old: Sighting) -> bool:
    return old.delivery is not None and candidate.delivery.fingerprint == old.delivery.fingerprint


def _rank(candidate: Candidate, old: Sighting) -> tuple[object, ...]:
    """Gives the sort key by which the newest candidate wins. In a tie, the one in use stays."""
    delivery = candidate.delivery
    is_in_place = old.delivery is not None and anchor(delivery) == anchor(old.delivery)
    return delivery.sent_at, is_in_place, delivery.marker is not None, anchor(delivery)


def _with_corrected_time(candidate: Candidate, standing: Delivery | None) -> Candidate:
    """Corrects the time at which a candidate was sent, by the standing delivery.

    A copy keeps its original's time, and a delivery that overwrites another is never older than it.
    """
    if standing is None:
        return candidate
    delivery = candidate.delivery
    if delivery.fingerprint == standing.fingerprint:
        sent_at = standing.sent_at
    elif anchor(delivery) == anchor(standing) or _first_file(delivery) == _first_file(standing):
        sent_at = max(delivery.sent_at, standing.sent_at)
    else:
        return candidate
    return replace(candidate, delivery=replace(delivery, sent_at=sent_at))


def _first_file(delivery: Delivery) -> str:
    return delivery.data_files[0].path if delivery.data_files else anchor(delivery)


def _lacks_to_count_as_whole(
    view: PeriodFiles,
    candidate: Candidate,
    patience: Patience,
    steady_since: datetime | None,
    now: datetime,
) -> list[str]:
    """Says what files with no manifest still wait for: a marker, or time to stop changing."""
    if patience.awaits_marker(candidate):
        return [NO_MARKER]
    fin, written = candidate.delivery.marker, candidate.delivery.sent_at
    # A .fin file that is older than the data belongs to the delivery that this one replaces.
    if fin is not None and view.files[fin.path].modified >= newest(_data_files(candidate)):
        return []
    if steady_since is not None and now - min(steady_since, written) >= patience.settling:
        return []
    return [SETTLING]


def _is_remnant(candidate: Candidate, old: Sighting) -> bool:
    """Says whether a candidate is only what is left of the standing delivery after files vanished.

    That must not count as a resend, because removing a file never deletes rows.
    """
    if old.delivery is None or _is_standing(candidate, old):
        return False
    data = {identity(file) for file in _data_files(candidate)}
    before = set(map(identity, old.settled))
    if old.delivery.records is not None:  # its manifest vanished
        return data <= set(map(identity, old.files)) and not old.waiting_for
    has_new_lookups = any(file.modified > old.delivery.sent_at for file in candidate.files)
    return data < before or (data == before and not has_new_lookups)


def _hold_for_old_parts(candidate: Candidate, old: Sighting) -> list[Problem]:
    """Holds back a resend whose first parts are new but whose last part is still the old file.

    With no manifest, a resend in fewer parts looks the same as one that is half done. The old part
    is reported once the candidate lacks nothing else.
    """
    before = set(map(identity, old.settled))
    kept = [identity(named.file) in before for named in candidate.data]
    if kept[0] or not kept[-1] or candidate.data[0].name.part is None:
        return []
    stale = [named.file.path for named, same in zip(candidate.data, kept, strict=True) if same]
    is_still_coming = bool(candidate.lacks)
    candidate.lacks.append(f"{listed([*map(base_name, stale)])} has not been sent again")
    cause = (
        "The parts before it were sent again, but it was not, so it may repeat their hits. "
        "The earlier delivery stands. Remove this part if it is left over, or upload it again."
    )
    return [] if is_still_coming else [Problem(stale[0], cause, old.period)]


def _hold_if_archived(candidate: Candidate, old: Sighting) -> list[Problem]:
    """Holds back a candidate with files in cold storage, and returns a problem for each file.

    The standing delivery is exempt: archiving it after it has arrived is housekeeping.
    """
    cold = [file for file in candidate.files if file.archived]
    if _is_standing(candidate, old):
        return []
    candidate.lacks += [f"{base_name(file.path)} is archived" for file in cold]
    return [Problem(file.path, ARCHIVED, old.period) for file in cold]


def _duplicate_problems(candidates: list[Candidate], winner: Candidate | None) -> list[Problem]:
    if winner is None:
        return []
    delivery = winner.delivery
    cause = (
        f"{delivery.period} was delivered twice, with different files. The newer one, "
        f"{anchor(delivery)}, is used. If these are two feeds, give each its own watcher and path."
    )
    return [
        Problem(anchor(rival.delivery), cause, delivery.period)
        for rival in candidates
        if not rival.lacks
        and rival.delivery.fingerprint != delivery.fingerprint
        and anchor(rival.delivery) != anchor(delivery)
    ]


def _waiting_for(
    view: PeriodFiles, candidates: list[Candidate], standing: Delivery | None
) -> tuple[str, ...]:
    lacks = [f"{base_name(r.path)} cannot be read" for r in view.readings if r.fault]
    for candidate in candidates:
        if standing is None or _is_resend(view, candidate, standing):
            lacks += candidate.lacks
    if not lacks and standing is None:
        lacks = uploads(view) or ["its data files have not come"]
    return tuple(dict.fromkeys(lacks))


def _is_resend(view: PeriodFiles, candidate: Candidate, standing: Delivery) -> bool:
    if candidate.delivery.fingerprint != standing.fingerprint:
        return not _is_superseded(view, candidate, standing)
    sizes = {file.path: file.size for file in (*standing.data_files, *standing.lookup_files)}
    return any(sizes.get(file.path, file.size) != file.size for file in candidate.files)
