"""Finds the columns that an app needs and its feed's newest delivery lacks, without Spark."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.connections.base import SourceError
from watcherd.connections.opening import open_connection
from watcherd.contract.result import EnrichFigures
from watcherd.feeds.needs import NEEDS, Gap
from watcherd.operations.apps.expressions import newest_delivery
from watcherd.runs.spark.specs import app_spec
from watcherd.state.database import State
from watcherd.state.tables import RunRow, StepRow
from watcherd.watching.discovery.sample import first_hits

Found = tuple[str, Sequence[Gap]]  # which delivery was looked at, and its gaps


async def newest_gaps(config: Config, app: str) -> Found | None:
    """Returns the needed columns that the newest delivery lacks, or None if it cannot tell.

    It reads a header in the watcher's folder, or else goes by the app's last run.
    """
    with suppress(SourceError):  # the watcher's own check reports it
        if found := await _in_folder(config, app):
            return found
    if not config.state_dir.exists():
        return None
    return await State(config.state_dir).read(_in_last_run, app)


async def _in_folder(config: Config, name: str) -> Found | None:
    app, watcher = app_spec(config, name), config.watchers[config.apps[name].watcher]
    async with open_connection(config.source(watcher.connection)) as connection:
        delivery = await newest_delivery(connection, watcher)
        hits = await first_hits(connection, delivery) if delivery else []
    # Where the header file is missing, the sample has taken a hit for the header.
    columns = set().union(*hits)
    if not delivery or not any(columns.intersection(need.columns) for need in NEEDS):
        return None
    gaps = app.enrich["event"].usage(app.feed.dropped_columns).gaps(columns)
    return f"The delivery for {delivery.period}", gaps


def _in_last_run(session: Session, app: str) -> Found | None:
    figures = session.scalar(
        select(StepRow.figures)
        .join(RunRow)
        .where(RunRow.app == app, ~RunRow.dev, StepRow.name == "event")
        .where(StepRow.status == "succeeded")
        .order_by(StepRow.ended_at.desc())
        .limit(1)
    )
    gaps = EnrichFigures.model_validate(figures).newest_gaps if figures else None
    return None if gaps is None else ("The newest loaded delivery", gaps)
