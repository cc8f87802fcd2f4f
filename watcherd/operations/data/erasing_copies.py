"""Names the copies that watcherd made and that an erasure's runs will not reach.

Stores note where their tables were published, and the state which stores were used. For what an
earlier release wrote, there are the deployed versions and the specs in the runs' folders.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from watcherd.config.model import Config
from watcherd.config.sections.target_kinds import kind_through
from watcherd.connections.base import NotFoundError
from watcherd.connections.stores import open_store, store_place
from watcherd.contract.access import TargetAccess
from watcherd.contract.connector import XDM
from watcherd.contract.copies import Copy, Destination
from watcherd.contract.places import own_folder, path_or_uri, split_uri
from watcherd.contract.processes import CHANNEL
from watcherd.contract.publish import LOADS, PublishSpec
from watcherd.errors import WatcherdError
from watcherd.runs.deployments import with_definition
from watcherd.runs.spark.targets import publish_spec, target_credentials
from watcherd.runs.steps.erasures import stores_used
from watcherd.runs.store.ownership import read_owners
from watcherd.state.database import State
from watcherd.state.tables import AppRow, DeploymentRow, LoadRow
from watcherd.text.wording import listed

_WITHOUT_HITS = (LOADS, CHANNEL, "tb_audit")


@dataclass
class _History:
    """The copies and stores that earlier configs used, as far as the state knows."""

    copies: set[Copy] = field(default_factory=set)
    stores: set[tuple[str, str]] = field(default_factory=set)  # a store's URI, and a prefix
    lost_stores: set[tuple[str, str]] = field(default_factory=set)  # likewise, by name


async def unreached_copies(
    state: State, config: Config, searched: Collection[str], noted: Sequence[Copy]
) -> list[str]:
    """Returns a sentence for each copy or former store that the erasure will not reach.

    `searched` has the URIs of the stores that the erasure covers, and `noted` the copies that those
    stores have notes of.
    """
    history = _history(state, config)
    for name in config.stores:  # a lost state has forgotten them, but they name their owners
        with suppress(WatcherdError):
            async with open_store(config, name) as store:
                uri = store_place(config, name).uri
                history.stores.update((uri, prefix) for prefix in await read_owners(store))
    live = [copy for app in config.apps for copy in await _published_by(config, app)]
    left = [copy for copy in noted if copy.destination]
    left += [copy for copy in history.copies if not _is_among(copy, left)]
    named = {(copy.prefix, copy.target, copy.table) for copy in (*left, *live)}
    left += [copy for copy in noted if (copy.prefix, copy.target, copy.table) not in named]

    tables = defaultdict(set)
    for copy in left:
        if copy.table.endswith(_WITHOUT_HITS) or _is_among(copy, live):
            continue
        where = str(copy.destination or f"the former target '{copy.target}'")
        if await _may_have_files(config, f"{where}/{copy.table}"):
            tables[where].add(copy.table)
    notes = list(_left_on_platform(config, searched))
    notes += [
        f"Not erased: the copy of {', '.join(sorted(own))} in {where}. This config does not publish"
        " it there. Unless that is a present target under another address, delete the copy."
        for where, own in sorted(tables.items())
    ]
    stores = [
        (uri, prefix)
        for uri, prefix in history.stores
        if uri not in searched and await _may_have_files(config, f"{uri}/{own_folder(prefix)}")
    ]
    notes += await state.read(_dates_only_in_targets, config, bool(stores))
    located = {prefix for uri, prefix in history.stores if uri not in searched}
    stores += [(f"the former store '{s}'", p) for s, p in history.lost_stores if p not in located]
    return notes + [
        f"Not erased: the {prefix}_ tables in {store}. No app of this erasure uses that store."
        " Erase with an app that does, or delete them and their folders under _watcherd and _dev."
        for store, prefix in sorted(stores)
    ]


def _left_on_platform(config: Config, searched: Collection[str]) -> Iterator[str]:
    """Yields, for each target on Platform, what withdrawing its batches leaves there."""
    for app in config.apps.values():
        for target in (one for one in app.publish.values() if one.dataset):
            if store_place(config, app.store).uri not in searched:
                continue
            profile = f"their profile and identity links from dataset {target.profile_dataset}, "
            yield (
                "Platform's batches that hold them are withdrawn, and sent again without them."
                f" Not erased there: {profile if target.profile_dataset else ''}their events in"
                f" dataset {target.dataset} on dates that {app.prefix}_{XDM} no longer has whole,"
                " and the files of withdrawn or failed batches until Platform removes them. Make a"
                " delete request for their ECID in Adobe's Privacy Service."
            )


def _dates_only_in_targets(session: Session, config: Config, has_moved: bool) -> list[str]:
    """Returns a sentence for each target that may have dates which its app's store lacks.

    Such dates were published from a former store, or before the store lost them.
    """
    days = defaultdict(set)
    is_missing = LoadRow.stored.is_(None) if has_moved else LoadRow.lost.is_not(None)
    lost = select(LoadRow.app, LoadRow.day).where(is_missing)
    for app, day in session.execute(lost):
        days[app].add(day)
    return [
        f"Not erased: what '{target}' has of {listed(sorted(days[name]))}, which {name}'s store"
        " lacks. Unless those deliveries load, delete the dates there."
        for name, app in config.apps.items()
        if name in days
        for target in app.publish
    ]


def _history(state: State, config: Config) -> _History:
    history = _History(stores=stores_used(state))
    for path in state.run_folder(0).parent.glob("*/spec.json"):
        with suppress(OSError, ValueError, KeyError):  # being written, or cut short
            _add_spec(history, json.loads(path.read_bytes()))
    with state.reading() as session:
        for binding in filter(None, session.scalars(select(AppRow.binding))):
            watcher, _, rest = binding.partition(" ")
            uri, _, prefix = rest.rpartition(" ")
            if watcher not in ("", "None"):
                history.stores.add((uri, prefix))
        versions = session.execute(select(DeploymentRow.app, DeploymentRow.definition)).all()
    for name, definition in set(map(tuple, versions)):
        with suppress(WatcherdError):  # a version that can no longer be read
            _add_version(history, with_definition(config, name, definition), name)
    return history


def _add_version(history: _History, config: Config, name: str) -> None:
    """Adds the store and the copies of one deployed version of an app.

    Its stores and connections are taken as they are today. One that has gone, or can no longer be
    published through, is given by name.
    """
    app = config.apps[name]
    if app.watcher:
        try:
            history.stores.add((store_place(config, app.store).uri, app.prefix))
        except (KeyError, WatcherdError):
            history.lost_stores.add((app.store, app.prefix))
    for key, target in app.publish.items():
        connection = config.connections.get(target.connection or "")
        if target.connection and not (connection and kind_through(connection)):
            place = f"schema {target.schema_name}" if target.schema_name else target.path
            place = f"dataset {target.dataset}" if target.dataset else place
            where = Destination(place=place or f"target '{key}'", connection=target.connection)
        elif (store := target.store or app.store) not in config.stores:
            where = Destination(place=f"{target.folder(key)} of the former store '{store}'")
        else:
            history.copies.update(_copies(app.prefix, publish_spec(config, name, key), {}))
            continue
        history.copies.update(
            Copy(prefix=app.prefix, target=key, table=table, destination=where)
            for table in target.chosen(app.table_names, app.prefix)
        )


def _add_spec(history: _History, spec: dict[str, Any]) -> None:
    """Adds the store and the copies that a past run's spec names.

    The spec is plain JSON, since one from an earlier release may no longer be valid as a whole.
    """
    app = spec["app"]
    if "loader" in spec["steps"]:
        store = app["development"]["production"] if app["development"] else app["store"]
        history.stores.add((store["uri"], app["prefix"]))
    for publish in map(PublishSpec.model_validate, spec["publish"].values()):
        history.copies.update(_copies(app["prefix"], publish, {}))


async def _published_by(config: Config, app: str) -> list[Copy]:
    copies: list[Copy] = []
    for name in config.apps[app].publish:
        with suppress(WatcherdError):  # its store's location cannot be looked up here
            publish, access = publish_spec(config, app, name), {}
            with suppress(WatcherdError):  # this shell may lack the daemon's secrets
                access = (await target_credentials(config, [publish])).targets
            copies += _copies(config.apps[app].prefix, publish, access)
    return copies


def _copies(prefix: str, publish: PublishSpec, access: dict[str, TargetAccess]) -> list[Copy]:
    places = {table: Destination.of(publish.target, access, table) for table in publish.tables}
    return [
        Copy(prefix=prefix, target=publish.name, table=table, destination=where)
        for table, where in places.items()
    ]


def _is_among(copy: Copy, others: Sequence[Copy]) -> bool:
    places = (one.destination for one in others if one.table == copy.table and one.destination)
    return copy.destination is not None and any(map(copy.destination.is_same_as, places))


async def _may_have_files(config: Config, uri: str) -> bool:
    """Says whether a folder may have files. One that cannot be listed is taken to have some."""
    if split_uri(uri)[0] == "file":
        try:
            return any(Path(path_or_uri(uri)).iterdir())
        except OSError as error:
            return not isinstance(error, FileNotFoundError)
    for name in config.stores:
        with suppress(WatcherdError):
            if uri.startswith(root := f"{store_place(config, name).uri.rstrip('/')}/"):
                async with open_store(config, name) as store:
                    with suppress(NotFoundError):
                        async for _ in store.list(uri.removeprefix(root)):
                            return True
                return False
    return True
