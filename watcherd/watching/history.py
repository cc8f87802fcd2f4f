"""Surveys the folder of a watcher's `history`, whose faults never hold up the feed itself."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.connections.opening import open_connection
from watcherd.errors import WatcherdError
from watcherd.feeds.calendar import period_end
from watcherd.feeds.sighting import Problem
from watcherd.runs import lifecycle
from watcherd.state.loads import release
from watcherd.state.queries import IS_UNFINISHED
from watcherd.state.sightings import KnownSightings
from watcherd.state.tables import DeliveryRow, LoadRow, RunRow
from watcherd.watching.survey import Survey, survey

LISTING_INTERVAL = timedelta(hours=1)  # it is always listed whole, so not at every poll
_TOO_EARLY = (
    "It was written before its day had ended, so it cannot hold the whole day, and is not loaded."
    " Have it sent again."
)

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class HistorySurvey:
    seen: Survey
    list_calls: int
    error: str | None = None


async def survey_history(
    config: Config, name: str, known: KnownSightings, now: datetime, *, once: bool
) -> HistorySurvey:
    """Lists the whole folder. A delivery that was written during its own day becomes a problem."""
    watcher, connection = config.watchers[name].history_watcher, None
    assert watcher
    try:
        async with open_connection(config.source(watcher.connection)) as connection:
            seen = await survey(connection, watcher, known, None, now, once)
    except WatcherdError as error:
        log.error("history not listed", watcher=name, cause=str(error))
        return HistorySurvey(Survey((), ()), connection.list_calls if connection else 0, str(error))
    sightings, problems = [], list(seen.problems)
    for sighting in seen.sightings:
        one = sighting.delivery
        if one and one.sent_at < period_end(one.period, watcher.zone):
            problems.append(Problem((one.marker or one.data_files[0]).path, _TOO_EARLY))
        else:
            sightings.append(sighting)
    return HistorySurvey(Survey(tuple(sightings), tuple(problems)), connection.list_calls)


def abandon_history(session: Session, name: str, apps: Collection[str], now: datetime) -> None:
    """Stops loading the history of a watcher whose config no longer has it. Loaded days stay.

    It cancels the batches that have not started, and forgets the deliveries that no app has read.
    """
    of_history = select(DeliveryRow).filter_by(watcher=name, in_history=True)
    if not (rows := {row.period: row for row in session.scalars(of_history)}):
        return
    begun, cancelled = set[str](), set[str]()
    for run in session.scalars(select(RunRow).where(RunRow.lane.in_(apps), IS_UNFINISHED)).all():
        if run.trigger == "history" and run.started_at is None:
            lifecycle.cancel(run, now)
            cancelled.update(run.periods)
        else:
            begun.update(run.periods)
    idle = LoadRow.period.in_({*rows, *cancelled} - begun)
    for load in session.scalars(select(LoadRow).where(LoadRow.app.in_(apps), idle)).all():
        if load.outcome or load.period not in rows:
            release(load)
            begun.add(load.period)
        else:
            session.delete(load)
    for period in rows.keys() - begun:
        session.delete(rows[period])
