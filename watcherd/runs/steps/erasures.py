"""The queue's part in erasing: an app's share of its store, its runs, and the stores used."""

import hashlib
import json
from contextlib import suppress
from datetime import datetime
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.clock import utc_now
from watcherd.config.model import DeployedConfig
from watcherd.config.rules.locations import resolved_location
from watcherd.connections.base import Storage
from watcherd.contract.inventory import Protection
from watcherd.contract.privacy import PrivacyFigures, Share
from watcherd.contract.spec import AppSpec
from watcherd.runs.queue.batches import order_for_app, rebuilding_processes
from watcherd.runs.steps.forgetting import forget_quotes
from watcherd.runs.store.ownership import home_of, is_another_daemon, read_owners
from watcherd.state.database import State
from watcherd.state.loads import correct_counts
from watcherd.state.tables import AppRow, LoadRow, RunRow, StepRow

REDONE = "redone"  # the request of a scrub that only repeats an earlier one
_STORES = "stores"  # in the state's folder: a file for each store and prefix that was used


def share_of(config: DeployedConfig, name: str) -> Share:
    """Works out which of a store's tables an app erases, and which belong to its neighbours."""
    app = config.apps[name]
    neighbours = {
        other: one
        for other, one in config.apps.items()
        if resolved_location(config, one.store) == resolved_location(config, app.store)
    }
    others = {other: one for other, one in neighbours.items() if other != name}
    return Share(
        app=name,
        prefix=app.prefix,
        tables=app.table_names,
        event_table=app.event.table_name("event", app.prefix) if app.enrich else None,
        other_apps=frozenset(others),
        other_tables=frozenset(t for one in others.values() for t in one.table_names)
        - set(app.table_names),
        adopts=name == min((other for other, one in neighbours.items() if one.watcher), default=""),
    )


async def share_in(state: State, config: DeployedConfig, name: str, store: Storage) -> Share:
    """Returns the tables that the app erases from, less those that another daemon owns."""
    home, now = await state.read(home_of, config, config.apps[name].store), utc_now()
    owners = await read_owners(store)
    foreign = {prefix for prefix, one in owners.items() if is_another_daemon(one, home, now)}
    return share_of(config, name).model_copy(update={"foreign_prefixes": frozenset(foreign)})


def queue_rewrite(
    session: Session,
    config: DeployedConfig,
    app: str,
    step: str,
    now: datetime,
    *,
    is_loaded: bool = True,
) -> int:
    """Queues a step that rewrites tb_raw, then all that follows from it. Returns the run's id."""
    steps = [step, *rebuilding_processes(config, app), "purge"] if is_loaded else [step]
    run = order_for_app(config, app, "privacy", steps).new_run(now)
    session.add(run)
    session.flush()
    return run.id


def queue_due_erasures(session: Session, config: DeployedConfig, run: RunRow) -> None:
    """Queues an erasure for each app of the store, after a run has added a visitor to its list."""
    if run.app not in config.apps:
        return
    apps, now = {run.app, *share_of(config, run.app).other_apps}, utc_now()
    # One that waits, even after a failure, will read the whole list.
    is_to_come = (StepRow.name == "erase") & StepRow.due_at.is_not(None)
    waiting = session.scalars(select(RunRow.app).join(StepRow).where(is_to_come))
    for app in sorted(apps.difference(waiting)):
        if config.apps[app].watcher:
            stored = select(LoadRow.period).where(LoadRow.app == app, LoadRow.stored.is_not(None))
            is_loaded = app == run.app or session.scalar(stored.limit(1)) is not None
            queue_rewrite(session, config, app, "erase", now, is_loaded=is_loaded)


def note_store(state: State, app: AppSpec) -> None:
    """Notes where an app writes hits, so that an erasure can name the store once it has moved."""
    store = app.development.production if app.development else app.store
    content = json.dumps([store.uri, app.prefix]).encode()
    path = state.folder / _STORES / f"{hashlib.sha256(content).hexdigest()[:16]}.json"
    if not (path.exists() and path.read_bytes() == content):
        path.parent.mkdir(exist_ok=True)
        (draft := path.with_name(uuid4().hex)).write_bytes(content)
        draft.replace(path)


def stores_used(state: State) -> set[tuple[str, str]]:
    """Returns the URI and the prefix of each store that `note_store` has seen."""
    used = set()
    for path in (state.folder / _STORES).glob("*.json"):
        with suppress(ValueError):  # cut short by a power cut; the app's next run writes it again
            uri, prefix = json.loads(path.read_bytes())
            used.add((uri, prefix))
    return used


def record_erased(session: Session, run: RunRow, figures: PrivacyFigures) -> None:
    if not figures.is_purge:
        forget_quotes(session, run)
    for period, counts in figures.periods.items():
        if load := session.get(LoadRow, (run.app, period)):
            correct_counts(load, counts.model_dump())


def still_scrubbed(now: Protection, row: AppRow) -> Protection:
    """Picks, of the columns that are private now, those that the app's last scrub covered."""
    before = Protection.model_validate(row.scrubbed or {})
    columns = {*before.dropped, *before.hashed}
    return Protection(
        dropped=tuple(column for column in now.dropped if column in columns),
        hashed=tuple(column for column in now.hashed if column in columns),
    )
