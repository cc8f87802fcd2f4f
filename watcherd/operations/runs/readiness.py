"""Whether a scheduler may start on an app's day, and if not, why."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.connections.stores import open_store
from watcherd.contract.audit import AuditStatus
from watcherd.contract.inventory import StoredDay
from watcherd.contract.processes import PUBLISH
from watcherd.contract.result import StepStatus
from watcherd.errors import WatcherdError
from watcherd.operations.runs import platform
from watcherd.operations.workspace import Workspace
from watcherd.runs import lifecycle
from watcherd.runs.deployments import production
from watcherd.runs.loads import old_history_days
from watcherd.runs.reconcile import reconciling
from watcherd.runs.reconcile.reconciling import (
    Inspection,
    Remembered,
    add_inventory,
    cannot_ask,
    inspect_store,
    is_restored,
)
from watcherd.runs.store.inventories import Drift, is_touched, stored_day, without_files
from watcherd.runs.store.readiness import UNASKED, Key, judge_days, owed_rewrites
from watcherd.state.queries import IS_GIVEN_UP
from watcherd.state.tables import AuditRow, DeliveryRow, LoadRow, RunRow
from watcherd.text.wording import listed

Stage = Literal["built", "audited", "published"]
CHECK_SECONDS = 0.5
PATIENCE_SECONDS = 5  # with a store, or with the daemon


@dataclass(frozen=True)
class Readiness:
    """The answer to whether a day is ready. It holds no hit data, so anyone may see it."""

    app: str
    date: date
    until: Stage
    ready: bool
    reasons: tuple[str, ...]
    audit: str | None  # the verdict so far
    skipped: tuple[str, ...] = ()  # the periods that it is ready without
    left_out: tuple[str, ...] = ()  # sentences on the events that it is published without


@dataclass
class _StoreSays:
    """What asking the store has added to what the state knows of a day."""

    doubts: list[str] = field(default_factory=list)  # with any of these, the day is not ready
    # Days that replace the state's copy. With None, the state has just been reconciled.
    held: dict[Key, StoredDay] | None = field(default_factory=dict)
    gone: tuple[str, ...] = ()  # tables


def readiness(workspace: Workspace, app: str, day: date, until: Stage = "built") -> Readiness:
    """Says whether an app's day is ready, for `watcherctl wait`.

    It records nothing, since it may see less of the store than the daemon does.
    """
    return asyncio.run(_answer(workspace, app, day, until, is_daemon=False))[0]


async def daemons_readiness(workspace: Workspace, app: str, day: date, until: Stage) -> Readiness:
    """Says whether an app's day is ready, for `/ready`. A changed store is reconciled at once."""
    return (await _answer(workspace, app, day, until, is_daemon=True))[0]


async def refresh_stores(workspace: Workspace, watcher: str) -> None:
    """Has the daemon compare the watcher's apps with their stores now, and waits a little."""
    config = await workspace.state.read(production, workspace.config)
    looks = [reconciling.in_background(workspace.state, config, a) for a in config.apps_of(watcher)]
    if looks:
        await asyncio.wait(looks, timeout=PATIENCE_SECONDS)


async def wait_until(
    workspace: Workspace, app: str, day: date, until: Stage, seconds: float, *, is_daemon: bool
) -> Readiness:
    """Asks until the day is ready or `seconds` have passed, and returns the last answer."""
    give_up_at = time.monotonic() + seconds
    while True:
        answer, was_asked = await _answer(workspace, app, day, until, is_daemon=is_daemon)
        left = give_up_at - time.monotonic()
        if answer.ready or left <= 0:
            return answer
        await asyncio.sleep(min(left, CHECK_SECONDS * (10 if was_asked else 1)))


async def _answer(
    workspace: Workspace, app: str, day: date, until: Stage, *, is_daemon: bool
) -> tuple[Readiness, bool]:
    """Returns whether a day is ready, and whether the store was asked.

    The store is not asked if the state already shows that the day cannot be ready.
    """
    state = workspace.state
    config = await state.read(production, workspace.config)
    config.app(app)
    if until == "audited":
        config.audit_of(app)
    answer = await state.read(_judged, config, app, day, until)
    builder = config.audited_app(app)
    if not (builder and (answer.ready or await state.read(_may_be_ready, config, builder, day))):
        return answer, False
    try:
        store = await _ask_store(workspace, config, builder, day, is_daemon=is_daemon)
    except (WatcherdError, TimeoutError) as error:
        store = _StoreSays([cannot_ask(config, builder, error)])
    # The daemon may hold keys, or see a volume, that this process does not.
    asks_daemon = store.doubts and not is_daemon and workspace.daemon_is_up
    if asks_daemon and (theirs := await _ask_daemon(config, app, day, until)):
        return theirs, True
    if store.doubts:
        answer = Readiness(app, day, until, False, tuple(store.doubts), None)
    else:
        answer = await state.read(_judged, config, app, day, until, store.held)
    if store.gone and not answer.ready:
        gone = f"Gone from store '{config.apps[builder].store}': {listed(store.gone)}."
        answer = replace(answer, reasons=(gone, *answer.reasons))
    return answer, True


def _may_be_ready(session: Session, config: DeployedConfig, app: str, day: date) -> bool:
    judged = judge_days(session, config, [app], [day])[app, day]
    return not judged.short and (judged.is_built or bool(judged.store))


async def _ask_store(
    workspace: Workspace, config: DeployedConfig, app: str, day: date, *, is_daemon: bool
) -> _StoreSays:
    """Checks the store's owner, erasures and marks, and that the day's data files are there."""
    state, name = workspace.state, config.apps[app].store
    remembered = await state.read(Remembered.read, config, app)
    async with asyncio.timeout(PATIENCE_SECONDS), open_store(config, name) as store:
        found = await inspect_store(store, config, app, remembered)
        if remembered.running and not (found.drift.replaced or found.drift.unmarked):
            ahead = () if remembered.is_upgrading else found.drift.ahead
            if await is_touched(store, ahead, remembered.marks or {}, day):
                return _StoreSays([f"Run {remembered.running} is changing this day."])
            found.drift = Drift()
    is_followed = not (found.drift or found.stop)
    if is_daemon and (remembered.fault or not is_followed):
        await asyncio.wait(
            [reconciling.in_background(state, config, app)], timeout=PATIENCE_SECONDS
        )
        if (
            not is_followed
            and (await state.read(Remembered.read, config, app)).marks == remembered.marks
        ):
            return _StoreSays([found.stop or UNASKED])
        held, doubts = None, list[str]()
    else:
        held, doubts = await _unrecorded_inventory(workspace, config, app, day, remembered, found)
    stored = (held or {}).get((app, day)) or await state.read(stored_day, app, day)
    async with asyncio.timeout(PATIENCE_SECONDS), open_store(config, name) as store:
        if not doubts and (tables := await without_files(store, stored)):
            doubts = [f"Its data files have gone from {listed(tables)}. Restore them, or `run` it."]
    return _StoreSays(doubts, held, found.drift.gone)


async def _unrecorded_inventory(
    workspace: Workspace,
    config: DeployedConfig,
    app: str,
    day: date,
    remembered: Remembered,
    found: Inspection,
) -> tuple[dict[Key, StoredDay], list[str]]:
    """Returns what a changed store holds of `day`, and the reasons to doubt the store.

    It records nothing in the state. While a daemon is up it takes no inventory, and gives the
    change as a doubt.
    """
    is_undone = (
        bool(found.drift) and remembered.is_rewritten and is_restored(remembered, found.drift)
    )
    owed = remembered.rewrites or (["erase or scrub"] if found.owes_erasure or is_undone else [])
    doubts = [*filter(None, [found.stop]), *owed_rewrites(owed)]
    if doubts or not found.drift:
        return {}, doubts
    if workspace.daemon_is_up:
        return {}, [f"Store '{config.apps[app].store}' has changed since the daemon last looked."]
    await add_inventory(config, app, replace(remembered, months={}), found)
    assert found.inventory
    return {(app, day): found.inventory.days.get(day, StoredDay())}, found.objections


async def _ask_daemon(
    config: DeployedConfig, app: str, day: date, until: Stage
) -> Readiness | None:
    import aiohttp  # it would slow the start of every `wait`

    url = f"{config.http.local_url}/ready/{app}/{day}?until={until}"
    timeout = aiohttp.ClientTimeout(total=3 * PATIENCE_SECONDS)
    try:
        async with aiohttp.request("GET", url, timeout=timeout) as reply:
            return TypeAdapter(Readiness).validate_json(await reply.read())
    except (aiohttp.ClientError, TimeoutError, ValidationError):
        return None


def _judged(
    session: Session,
    config: DeployedConfig,
    app: str,
    day: date,
    until: Stage,
    found: dict[Key, StoredDay] | None = None,
) -> Readiness:
    audit, builder = session.get(AuditRow, (app, day)), config.audited_app(app)
    judged = judge_days(session, config, [builder], [day], found)[builder, day] if builder else None
    reasons = list(judged.reasons) if judged else []
    if until == "audited" or not builder:
        reasons = reasons or list(_unaudited(session, config, app, day, audit))
    left_out: list[str] = []
    if until == "published" and not reasons:
        reasons, left_out = _unpublished(session, config, app, day)
    verdict = audit.status if audit else None
    if verdict and judged and not judged.is_built:  # it was of other rows
        verdict = AuditStatus.WAITING
    of_day = select(DeliveryRow.period).filter_by(watcher=config.audited_watcher(app), day=day)
    skipped = sorted(session.scalars(of_day.where(IS_GIVEN_UP)))
    return Readiness(
        app, day, until, not reasons, tuple(reasons), verdict, tuple(skipped), tuple(left_out)
    )


def _unaudited(
    session: Session, config: DeployedConfig, app: str, day: date, audit: AuditRow | None
) -> Iterator[str]:
    name = config.audited_watcher(app) if audit is None else None
    if name and old_history_days(session, name, config.watchers[name], [day], utc_now()):
        yield (
            "Old days of history are audited only on request, by"
            f" `watcherctl run {app} --process audit --from {day} --to {day}`."
        )
    elif (
        audit is None
        or not audit.is_whole
        or audit.status not in (AuditStatus.PASSED, AuditStatus.DIFFERS)
    ):
        yield "The whole day has not been audited yet."
    elif audit.due_at and audit.due_at != audit.second_look_at:
        yield "The day has changed since its audit."
    else:
        yield from _pending_steps(session, app, day, {"audit"})


def _unpublished(
    session: Session, config: DeployedConfig, app: str, day: date
) -> tuple[list[str], list[str]]:
    """Lists a reason for each target that lacks the day, and what Platform has it without.

    A step sends all that its target lacks, so any that began after the day's build will do. For
    Platform, the newest look since then says how each date stands.
    """
    built_by = set(session.scalars(select(LoadRow.run_id).filter_by(app=app, day=day)))
    first = max((one for one in built_by if one), default=0)
    runs = session.scalars(select(RunRow).where(RunRow.lane == app, RunRow.id >= first)).all()
    building = config.building_processes(app)
    ends = [
        step.ended_at
        for run in runs
        if run.id in built_by or (day in lifecycle.days_of(run) and run.trigger != "upgrade")
        for step in run.steps
        if step.name in building and step.ended_at
    ]
    sent = {
        step.name
        for run in runs
        for step in run.steps
        if step.status == StepStatus.SUCCEEDED and step.started_at
        if all(step.started_at >= end for end in ends)
    }
    reasons, left_out = list[str](), list[str]()
    for name, target in config.apps[app].publish.items():
        step = f"{PUBLISH}:{name}"
        look = platform.newest_look(session, app, name, first) if target.dataset else None
        is_fresh = look and all(look.looked_at >= end for end in ends)
        if look and is_fresh and platform.covers(look, target, config.apps[app].prefix, day):
            if day in look.lacks:
                reasons.append(f"Not ingested yet through {step}. {look.lacks[day]}")
            left_out += platform.left_out(session, app, day, look)
        elif target.dataset or step not in sent:
            reasons.append(f"Not sent yet by {step}.")
    return reasons, left_out


def _pending_steps(session: Session, app: str, day: date, names: set[str]) -> Iterator[str]:
    active = select(RunRow).where(RunRow.status.in_(lifecycle.ACTIVE), RunRow.lane == app)
    for run in session.scalars(active):
        steps = [s.name for s in run.steps if s.name in names and s.status not in lifecycle.DONE]
        if steps and day in lifecycle.days_of(run):
            yield f"Run {run.id} has yet to finish {listed(steps)}."
