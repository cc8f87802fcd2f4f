"""Building tables from files on this machine, with no config and no state."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic import ValidationError

from watcherd.clock import utc_now
from watcherd.config.model import Config
from watcherd.connections.base import Storage
from watcherd.connections.stores import open_store
from watcherd.contract.builds import is_outdated
from watcherd.contract.inventory import Owner
from watcherd.contract.result import Result, StepStatus
from watcherd.contract.spec import AppSpec, Spec
from watcherd.errors import UsageError, WatcherdError
from watcherd.feeds.sighting import Problem
from watcherd.runs.execute.ending import Ending, wind_up
from watcherd.runs.spark.scratch import scratch_folder
from watcherd.runs.spark.specs import app_credentials, app_spec
from watcherd.runs.spark.submit import Submit
from watcherd.runs.store.inventories import ask_inventory, find_drift
from watcherd.runs.store.ownership import read_owner, write_owner
from watcherd.text.wording import listed
from watcherd.watching.discovery.local_path import FeedAtPath, FoundAtPath, deliveries_at


@dataclass(frozen=True)
class LoadOptions:
    store: str
    prefix: str = "aa"
    suite: str | None = None
    timezone: str | None = None
    encoding: str = "utf-8"
    accept: bool = False  # resends load, whatever they lose
    keep_late_hits: bool = False
    use_unprocessed_columns: bool = False


@dataclass(frozen=True)
class Loaded:
    result: Result
    problems: list[Problem]  # files that were left out


async def load(
    path: Path, options: LoadOptions, on_progress: Callable[[str, float], None]
) -> Loaded:
    found = await deliveries_at(path)
    feed = _choose_feed(found, options.suite)
    config = _implied_config(feed, options)
    app = app_spec(config, options.prefix)
    if options.timezone is None:
        app = app.model_copy(update={"feed": app.feed.model_copy(update={"timezone": None})})
    steps = config.apps[app.name].processes

    async def report(result: Result) -> None:
        if result.steps:
            done = len(result.steps) - 1 + result.steps[-1].progress
            on_progress(result.steps[-1].name, done / len(steps))

    periods = frozenset(one.period.key for one in feed.deliveries)
    days = sorted({one.period.day for one in feed.deliveries})
    result = await _submit(
        config,
        app,
        report,
        steps,
        deliveries=tuple(feed.deliveries),
        accepted=periods if options.accept else frozenset(),
        keeps_late_hits=periods if options.keep_late_hits else frozenset(),
        # So that the option also reaches the days that were loaded without it.
        dates=tuple(days) if options.use_unprocessed_columns else (),
    )
    if dates := _outdated(result, days):
        rebuilt = await _submit(config, app, report, app.builders, dates=dates, is_upgrade=True)
        failed = tuple(step for step in rebuilt.steps if step.status == StepStatus.FAILED)
        result = result.model_copy(update={"steps": (*result.steps, *failed)})
    return Loaded(result, found.problems)


def _outdated(result: Result, days: Collection[date]) -> tuple[date, ...]:
    """Picks the days that an earlier release has loaded, and built under older rules."""
    stored = result.inventory.days if result.inventory else {}
    return tuple(
        day
        for day in sorted(stored.keys() & days)
        if is_outdated(stored[day].recipes) and not stored[day].lacks_source
    )


async def _submit(
    config: Config,
    app: AppSpec,
    report: Callable[[Result], Awaitable[None]],
    steps: tuple[str, ...],
    **work: Any,
) -> Result:
    with scratch_folder() as folder:
        submit = Submit(config, folder, uuid4().hex)
        place = app.store / submit.result_path(app)
        spec = Spec(run_id=0, app=app, steps=steps, result=place, submit=submit.token, **work)
        try:
            async with open_store(config, "store") as store:
                await _take_tables(config, app, store, submit.token)
                credentials = await app_credentials(config, app)
                await submit.run(spec, config.runtimes["default"], credentials, store, report)
        finally:
            ending = await wind_up(config, submit, Ending(spec=spec))
    if not (ending.result and ending.result.finished):
        raise WatcherdError(f"Spark ended without a result. Its last words:\n{ending.log_end}")
    return ending.result


async def _take_tables(config: Config, app: AppSpec, store: Storage, submit: str) -> None:
    """Writes to the store that only `submit` may commit to the tables.

    It raises if they belong to an app, whose privacy, filters and mappings `load` would undo.
    """
    owner = await read_owner(store, app.prefix)
    if owner is None and not (await find_drift(store, config.apps[app.name], None)).is_empty:
        owner = (await ask_inventory(config, app, {})).writer
    if owner and owner.app:
        raise WatcherdError(
            f"The {app.prefix}_ tables of this store belong to app '{owner.app}', whose settings"
            " `load` would undo. Give another --prefix or --store, or put the files in its"
            " watcher's folder."
        )
    await write_owner(store, app.prefix, Owner(app=None, submit=submit, written_at=utc_now()))


def _choose_feed(found: FoundAtPath, suite: str | None) -> FeedAtPath:
    if not found.feeds:
        raise WatcherdError("\n".join(f"{one.path}: {one.cause}" for one in found.problems))
    suites = sorted({feed.suite for feed in found.feeds})
    feeds = [feed for feed in found.feeds if suite is None or feed.suite == suite.lower()]
    if not feeds or (suite is None and len(suites) > 1):
        raise UsageError(
            f"The files are of {listed(suites)}. Choose a report suite with --suite,"
            " and give each its own --prefix."
        )
    if len(feeds) > 1:
        raise UsageError(
            f"There are {' and '.join(feed.frequency for feed in feeds)} deliveries here, which"
            " could count hits twice. Load one kind."
        )
    return feeds[0]


def _implied_config(feed: FeedAtPath, options: LoadOptions) -> Config:
    watcher = {
        "connection": "disk",
        "report_suite": feed.suite,
        "frequency": feed.frequency,
        "timezone": options.timezone or "UTC",
        "encoding": options.encoding,
    }
    app = {"watcher": "feed", "store": "store", "prefix": options.prefix}
    event = {"use_unprocessed_columns": options.use_unprocessed_columns}
    try:
        return Config.model_validate(
            {
                "connections": {"disk": {"type": "local", "root": "/"}},
                "stores": {"store": {"location": options.store}},
                "watchers": {"feed": watcher},
                "apps": {options.prefix: {**app, "event": event}},
            }
        )
    except ValidationError as error:
        fault = error.errors()[-1]
        cause = fault.get("ctx", {}).get("error", fault["msg"])
        raise UsageError(f"{fault['loc'][-1]}: {cause}") from None
