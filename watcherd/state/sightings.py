"""Stores and reads sightings: what the ledger remembers of each period's files."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from functools import cache

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from watcherd.feeds.delivery import ListedFile
from watcherd.feeds.period import Frequency, Period
from watcherd.feeds.sighting import Sighting
from watcherd.state.tables import DeliveryRow


@cache
def _codec() -> TypeAdapter[Sighting]:
    return TypeAdapter(Sighting)


def encode(sighting: Sighting) -> str:
    return _codec().dump_json(sighting).decode()


def decode(text: str) -> Sighting:
    return _codec().validate_json(text)


def former_files(session: Session, watcher: str, frequency: Frequency) -> set[ListedFile]:
    """Returns the files that the ledger has from before the watcher had this frequency."""
    query = select(DeliveryRow.period, DeliveryRow.sighting).filter_by(watcher=watcher)
    return {
        file
        for period, text in session.execute(query)
        if text and Period.from_key(period).frequency != frequency
        for file in decode(text).files
    }


class KnownSightings(Mapping[str, Sighting]):
    """Maps a watcher's periods to their sightings, reading old ones only on demand.

    Years of hours are large, so iterating gives only the recent periods. An older one can still be
    looked up, since a poll of a server lists its whole folder. Those are read a month at a time,
    and each is parsed only when it is asked for. It has those of the watcher's own folder or, with
    `in_history`, those of its history.
    """

    def __init__(
        self,
        session: Session,
        watcher: str,
        days: tuple[date, date] | None = None,
        *,
        in_history: bool = False,
    ) -> None:
        self._engine = session.get_bind()
        self._own = (DeliveryRow.watcher == watcher) & (DeliveryRow.in_history == in_history)
        self._since = _recent_since(session, self._own, days)
        self._recent = _texts(session, self._own & (DeliveryRow.period >= self._since))
        self._month: tuple[str, dict[str, str]] = ("", {})

    def __getitem__(self, period: str) -> Sighting:
        texts = self._recent if period >= self._since else self._of_month(period[:7])
        return decode(texts[period])

    def __iter__(self) -> Iterator[str]:
        return iter(self._recent)

    def __len__(self) -> int:
        return len(self._recent)

    def _of_month(self, month: str) -> dict[str, str]:
        if self._month[0] != month:
            with Session(self._engine) as session:
                within = DeliveryRow.period.between(month, f"{month}-32")
                self._month = month, _texts(session, self._own & within)
        return self._month[1]


def _recent_since(
    session: Session, own: ColumnElement[bool], days: tuple[date, date] | None
) -> str:
    """Returns the first date whose sightings count as recent.

    They cover `days`, the two newest periods up to the end of those days, and the week before those
    periods.
    """
    until = days[1] + timedelta(days=1) if days else date.max
    newest = select(DeliveryRow.day).where(
        own,
        DeliveryRow.period < until.isoformat(),
        DeliveryRow.sighting.is_not(None),
    )
    found = session.scalars(newest.order_by(DeliveryRow.period.desc()).limit(2)).all()
    if len(found) < 2:
        return ""
    return min(found[1] - timedelta(days=7), *(days or found)).isoformat()


def _texts(session: Session, which: ColumnElement[bool]) -> dict[str, str]:
    query = select(DeliveryRow.period, DeliveryRow.sighting).where(which)
    return {period: text for period, text in session.execute(query) if text}
