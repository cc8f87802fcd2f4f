"""Tracks what is wrong now: faults, each with a stable key, and the incidents that group them."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from watcherd.state.tables import FaultRow, IncidentRow

# A fault whose cause reads differently each time must not be reported for ever.
MOST_CAUSES_TOLD = 10

# What differs between two tries that fail for one reason. Statuses, exit codes and numbers in
# names stay: they are often all that tells two reasons apart.
_INCIDENTAL = re.compile(
    r"""
      \b\d{4}-\d\d-\d\d(?:T\d\d)?                           # dates and periods
    | \d*:\d\d(?::\d\d)?(?:[.,]\d+)?\b                      # times
    | \b\d+(?:[.,]\d+)+                                     # addresses and measures
    | (?<![a-z\d])\d{4,}(?![a-z\d])                         # ports, sizes and process ids
    | \b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b          # UUIDs
    | \b(?:0x)?(?=[a-f]*\d)[\da-f]{7,}\b                    # hashes
    | \b(?=[a-z]*\d+[a-z]+\d)[a-z\d]{12,}\b                 # request ids
    | (?:\b(?:runs?|task|tid|stage|attempt|executor|pid|port)[ /=]|\#)[\d.]+
    | \b\d+\ ?(?:ms|s|seconds?|[kmg]i?b|times)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Fault:
    """Describes one thing that is wrong. It is reported again only if its cause changes."""

    key: str  # `EVENT/OWNER/...`, where the owner is a watcher, an app or a job
    cause: str
    title: str  # holds no hit data, as `/status` shows it

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(_INCIDENTAL.sub("", self.cause)).encode()).hexdigest()[:16]


def open_keys(session: Session, first: str, last: str) -> set[str]:
    """Returns the keys of open faults, from the prefix `first` to the prefix `last`, inclusive."""
    in_span = FaultRow.key.between(first, last + "\U0010ffff")
    return set(session.scalars(select(FaultRow.key).where(in_span)))


def unreported(session: Session, faults: Sequence[Fault]) -> list[Fault]:
    told = {key: row.causes for key, row in _rows(session, {one.key for one in faults}).items()}
    return [
        one
        for one in faults
        if one.digest not in (causes := told.get(one.key, [])) and len(causes) < MOST_CAUSES_TOLD
    ]


def incident_of(session: Session, key: str) -> str | None:
    return session.scalar(select(FaultRow.incident).filter_by(key=key))


def record(session: Session, faults: Sequence[Fault], joining: str | None, now: datetime) -> str:
    """Saves the faults, and returns the key of their incident.

    New faults go into the incident `joining`, or else open one, which takes and keeps the key of
    the first of them.
    """
    rows = _rows(session, {one.key for one in faults})
    first_new = next((one.key for one in faults if one.key not in rows), None)
    incident = (joining or first_new) if first_new else None
    for fault in faults:
        row = rows.setdefault(fault.key, FaultRow(key=fault.key, incident=incident, causes=[]))
        row.causes, row.title = [*row.causes, fault.digest], fault.title
        session.add(row)
    incident = incident or rows[faults[0].key].incident
    if session.get(IncidentRow, incident) is None:
        session.add(IncidentRow(key=incident, title="", opened_at=now))
    _refresh(session, incident)
    return incident


def clear(session: Session, keys: Collection[str]) -> dict[str, bool]:
    """Deletes the faults, and maps each incident that they were in to whether it has ended."""
    rows = _rows(session, set(keys)).values()
    incidents = sorted({row.incident for row in rows})
    for row in rows:
        session.delete(row)
    return {incident: not _refresh(session, incident) for incident in incidents}


def _rows(session: Session, keys: set[str]) -> dict[str, FaultRow]:
    if not keys:
        return {}
    # Selects a range of keys, since there may be more of them than one statement can list.
    in_span = select(FaultRow).where(FaultRow.key.between(min(keys), max(keys)))
    return {row.key: row for row in session.scalars(in_span) if row.key in keys}


def _refresh(session: Session, incident: str) -> bool:
    """Retitles an incident after its remaining faults, or deletes it. Says whether any remain."""
    row = session.get_one(IncidentRow, incident)
    titles = select(FaultRow.title).filter_by(incident=incident)
    if title := session.scalar(titles.order_by(FaultRow.key).limit(1)):
        others = (
            session.execute(select(func.count()).select_from(titles.subquery())).scalar_one() - 1
        )
        row.title = title + (f" (and {others:,} more)" if others else "")
    else:
        session.delete(row)
    session.flush()
    return title is not None
