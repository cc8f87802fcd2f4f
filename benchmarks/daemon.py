"""Measures the daemon with 200 watchers and two years of history: memory, idle CPU and polls."""

import asyncio
import logging
import shutil
import time
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from statistics import median

import psutil
from sqlalchemy import func, select, update

from benchmarks.history import build_history
from benchmarks.measuring import MB, PROGRAMS, FailedError, free_port
from watcherd.clock import utc_now
from watcherd.connections.opening import open_connection
from watcherd.demo.shop import Shop
from watcherd.feeds.sighting import Sighting
from watcherd.logs import configure_logging
from watcherd.operations.workspace import Workspace
from watcherd.state import sightings
from watcherd.state.tables import DeliveryRow, WatcherRow
from watcherd.watching import polling
from watcherd.watching.survey import survey

WATCHERS = 200
TIMED = "suite000"
POLLS = 25
IDLE_SECONDS = 30
_START_SECONDS = 300


def figures(folder: Path) -> dict[str, float]:
    configure_logging(logging.WARNING, "auto")
    old, young = _installation(folder / "old", 730), _installation(folder / "young", 7)
    polls = asyncio.run(_poll_seconds(old, young))
    measured = {"poll": polls[0], "young_poll": polls[1], **_at_rest(old)}
    shutil.rmtree(folder)  # gigabytes
    return measured


def _installation(folder: Path, days: int) -> Workspace:
    """Builds an installation in which only the timed watcher is due for its daily sweep."""
    workspace = build_history(folder, WATCHERS, days, free_port())
    model = asyncio.run(_real_sighting(workspace))
    with workspace.state.writing() as session:
        for row in session.scalars(select(DeliveryRow).filter_by(watcher=TIMED)):
            row.sighting = _like(model, row.period)
        for name in workspace.config.watchers.keys() - {TIMED}:
            digest = polling._settings_digest(workspace.config, name)
            swept = {"swept_at": utc_now(), "swept_settings": digest}
            session.execute(update(WatcherRow).filter_by(name=name).values(swept))
    return workspace


async def _real_sighting(workspace: Workspace) -> Sighting:
    config, shop = workspace.config, Shop(date(2020, 1, 1), suite=TIMED, timezone="UTC")
    written = shop.write(config.path.parent / "feeds", shop.periods[:1])
    async with open_connection(config.source("drop")) as connection:
        seen = await survey(connection, config.watchers[TIMED], {}, None, utc_now())
    for path in written[shop.periods[0]].files:
        path.unlink()
    return seen.sightings[0]


def _like(model: Sighting, key: str) -> str:
    """The history's deliveries have their period for a fingerprint."""
    assert model.delivery
    period = model.period.from_key(key)
    delivery = replace(model.delivery, period=period, fingerprint=key)
    text = sightings.encode(replace(model, period=period, delivery=delivery))
    return text.replace("20200101-00", f"{period.day:%Y%m%d}-{period.hour:02}")


async def _poll_seconds(*workspaces: Workspace) -> list[float]:
    async def timed(workspace: Workspace) -> float:
        began = time.perf_counter()
        if error := await polling.poll(workspace.state, workspace.config, TIMED):
            raise FailedError(error)
        return time.perf_counter() - began

    rounds = [[await timed(one) for one in workspaces] for _ in range(POLLS)]
    return [median(own) for own in zip(*rounds, strict=True)]


def _at_rest(workspace: Workspace) -> dict[str, float]:
    began, config = utc_now(), workspace.config.path
    with workspace.state.writing() as session:
        session.execute(update(WatcherRow).filter_by(name=TIMED).values(swept_at=None))
    with config.with_name("daemon.log").open("wb") as log:
        daemon = psutil.Popen([PROGRAMS / "watcherd", "--config", config], stdout=log, stderr=log)
    try:
        # Until every watcher has been polled, and old runs have been tidied away.
        while daemon.cpu_percent(2) > 10 or _unpolled(workspace, began):
            if daemon.poll() is not None or (utc_now() - began).seconds > _START_SECONDS:
                raise FailedError(f"The daemon did not come to rest. See {log.name}.")
        idle = daemon.cpu_times()
        time.sleep(IDLE_SECONDS)
        busy = sum(daemon.cpu_times()[:2]) - sum(idle[:2])
        return {"memory": daemon.memory_info().rss / MB, "idle_percent": 100 * busy / IDLE_SECONDS}
    finally:
        if daemon.poll() is None:
            daemon.terminate()
        daemon.wait()


def _unpolled(workspace: Workspace, since: datetime) -> int:
    with workspace.state.reading() as session:
        return session.scalar(select(func.count()).where(WatcherRow.polled_at < since)) or 0
