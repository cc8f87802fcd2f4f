"""Surveys the folder of a watcher's `history`. Its faults never keep the feed from a poll."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from watcherd.config.model import Config
from watcherd.connections.opening import open_connection
from watcherd.errors import WatcherdError
from watcherd.feeds.calendar import period_end
from watcherd.feeds.sighting import Problem
from watcherd.state.sightings import KnownSightings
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
