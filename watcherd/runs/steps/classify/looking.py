"""Looks for changes to an app's classifications, and queues the run that loads them."""

import asyncio
from contextlib import suppress
from datetime import datetime

import structlog
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig, EditedConfig
from watcherd.connections.base import read_file
from watcherd.connections.stores import open_store
from watcherd.contract.inventory import MARKED_BYTES, Mark, short_digest
from watcherd.contract.places import commit_path
from watcherd.contract.processes import CLASSIFY
from watcherd.errors import WatcherdError
from watcherd.notify.bulletin import bulletin
from watcherd.notify.notices.classification_notices import classification_failed
from watcherd.runs.deployments import usable_production
from watcherd.runs.queue.batches import order_for_app
from watcherd.runs.steps.classify.standings import (
    Standings,
    Wanted,
    pending_run,
    seconds_to_settle,
)
from watcherd.state.database import State

EXPORT_PATIENCE_SECONDS = 120
_STORE_PATIENCE_SECONDS = 30

log = structlog.get_logger(__name__)


async def look(state: State, edited: EditedConfig, app: str, *, in_store: bool) -> Standings:
    """Takes the app's exports a step further, and queues a run if there is anything to load.

    With `in_store`, it first makes sure that the store still has what was last written.
    """
    wanted, known, is_pending = await state.read(_read, edited, app)
    config, standings, now, failed = wanted.config, known.model_copy(deep=True), utc_now(), []
    if in_store and not is_pending and await _is_lost(config, app, known):
        standings.forget_loads()
        standings.marks = {}
    for dimension, source in wanted.sources.items():
        if source.file:
            continue
        standing = standings.of(dimension)
        if standing.signature != (signature := wanted.signature_of(dimension)):
            standing.signature, standing.jobs, standing.due_at = signature, [], now
        # A clock that was set back must not put the next export off.
        is_time = not (standing.due_at and now < standing.due_at <= now + source.refresh)
        if is_time and (standing.is_exporting or not standing.jobs):
            from watcherd.runs.steps.classify import exports  # aiohttp is slow to import

            try:
                await exports.advance(config, app, dimension, standing, now)
            except WatcherdError as error:
                standing.end_try(source, str(error), now)
                failed.append(dimension)
    due = await asyncio.to_thread(wanted.due, standings)
    # With the date, a run that was cancelled or has failed for good is made again once a day.
    work = short_digest(ascii([due, wanted.signature, now.date()]).encode())
    has_work = bool(due) or wanted.signature != standings.signature
    if is_new := has_work and not is_pending and work != standings.queued:
        standings.queued = work
    if standings != known:
        await state.write(_record, config, app, known, standings, failed, is_new, now)
    return standings


async def look_patiently(state: State, edited: EditedConfig, app: str) -> bool:
    """Looks for changes once, for a command: it waits for files to settle and exports to end.

    An export that takes longer is left for the next time. It returns False if one has failed.
    """
    files = [one.file for one in edited.apps[app].classifications.values() if one.file]
    await asyncio.sleep(max(map(seconds_to_settle, files), default=0))
    await state.write(end_back_offs, edited, app)
    give_up_at = asyncio.get_running_loop().time() + EXPORT_PATIENCE_SECONDS
    standings = await look(state, edited, app, in_store=True)
    while _is_exporting(standings) and asyncio.get_running_loop().time() < give_up_at:
        await asyncio.sleep(1)
        standings = await look(state, edited, app, in_store=False)
    exported = (one for one in standings.dimensions.values() if one.due_at and not one.jobs)
    return not any(one.fault for one in exported)


def _is_exporting(standings: Standings) -> bool:
    return any(one.is_exporting for one in standings.dimensions.values())


def end_back_offs(session: Session, edited: EditedConfig, app: str) -> None:
    """Has the next look repeat the exports and the run that failed, whose cause may be mended."""
    standings = Standings.read(session, app)
    failed = [one for one in standings.dimensions.values() if one.fault and one.due_at]
    if failed or standings.queued:
        standings.queued = ""
        for standing in failed:
            standing.due_at = None
        standings.save(session, usable_production(session, edited), app, utc_now())


def _read(session: Session, edited: EditedConfig, app: str) -> tuple[Wanted, Standings, bool]:
    wanted = Wanted.read(session, usable_production(session, edited), app)
    return wanted, Standings.read(session, app), pending_run(session, app) is not None


async def _is_lost(config: DeployedConfig, app: str, standings: Standings) -> bool:
    """Says whether a table was deleted, or put back to before it was last written."""
    if standings.marks:
        with suppress(WatcherdError, TimeoutError):  # the watcher's poll tells of that
            patience = asyncio.timeout(_STORE_PATIENCE_SECONDS)
            async with patience, open_store(config, config.apps[app].store) as store:
                for table, mark in standings.marks.items():
                    commit = await read_file(store, commit_path(table, mark.version), MARKED_BYTES)
                    if commit is None or Mark.of(mark.version, commit) != mark:
                        return True
    return False


def _record(
    session: Session,
    config: DeployedConfig,
    app: str,
    known: Standings,
    standings: Standings,
    failed: list[str],
    is_run_due: bool,
    now: datetime,
) -> None:
    if Standings.read(session, app) != known:
        return  # a run or another look came between, and knows better
    standings.save(session, config, app, now)
    with bulletin(session, config, now) as news:
        for dimension in failed:
            standing = standings.of(dimension)
            classification_failed(news, app, dimension, standing.fault or "", standing.contents)
    if is_run_due:
        session.add(run := order_for_app(config, app, "classify", [CLASSIFY]).new_run(now))
        session.flush()
        log.info("run queued", run=run.id, app=app, trigger=run.trigger)
