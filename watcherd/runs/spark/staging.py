"""Makes a run's inputs readable by Spark, by copying those that it cannot read in place.

Deliveries are copied ("landed") into the store. A remote driver gets its spec, credentials and
joined files in one encrypted file, the parcel.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Coroutine, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from posixpath import basename, dirname

from watcherd.config.model import Config
from watcherd.config.sections.connections import LocalConfig, StorageConfig
from watcherd.config.sections.runtimes import RuntimeConfig
from watcherd.connections.base import Connection, NotFoundError, SourceError, Storage
from watcherd.connections.opening import open_connection
from watcherd.contract.access import Credentials
from watcherd.contract.places import LANDING
from watcherd.contract.spec import AppSpec, Spec
from watcherd.errors import ConfigError
from watcherd.feeds.delivery import DeliveredFile, Delivery
from watcherd.runs.spark.specs import work_folder


def require_visible_stores(runtime: RuntimeConfig, app: AppSpec) -> None:
    """Refuses an app that needs a local folder which the runtime cannot see.

    Every task reads and writes the app's store, but only the driver reads a joined table.
    """
    if runtime.shares_disk:
        return
    joins = [join for process in app.enrich.values() for join in process.joins]
    tables = [j.dataset for j in joins if j.format == "table" and runtime.has_remote_driver]
    for place in (app.store, *tables):
        if place.is_local:
            mounted = (
                " If every machine mounts the folder at that path, give the runtime"
                " `shared_disk: true`."
            )
            raise ConfigError(
                f"App '{app.name}' needs the folder {place.path}, which Spark on {runtime.address}"
                f" cannot see. Keep that store in a bucket.{'' if runtime.service else mounted}"
            )


def write_parcel(spec: Spec, credentials: Credentials, folder: Path) -> tuple[Path, dict[str, str]]:
    """Writes a remote driver's parcel, and returns it with the Spark property that has its key."""
    from watcherd.contract import parcel  # its cipher would weigh on every idle daemon

    content, key = parcel.seal(parcel_members(spec, credentials))
    (folder / parcel.FILE).write_bytes(content)
    return folder / parcel.FILE, {parcel.KEY_PROPERTY: key}


def parcel_members(spec: Spec, credentials: Credentials) -> dict[str, bytes]:
    from watcherd.contract import parcel

    members = {
        parcel.SPEC: spec.model_dump_json().encode(),
        parcel.CREDENTIALS: credentials.model_dump_json().encode(),
    }
    for join in (join for process in spec.app.enrich.values() for join in process.joins):
        if member := parcel.member_for(join):
            path = Path(join.dataset.path)
            try:
                members[member] = path.read_bytes()
            except OSError as error:
                raise ConfigError(f"Cannot read {path}, to join it: {error.strerror}.") from None
    return members


PARALLEL_FILES = 4


class ChangedError(SourceError):
    """A file is no longer the one that was listed, so its delivery is being replaced."""


async def land(
    source: Connection, store: Storage, folder: str, delivery: Delivery, *, in_place: bool = True
) -> Delivery:
    """Copies a delivery into the store, and returns it with URIs in place of paths.

    With `in_place`, files that Spark can read at the source are not copied. Nor are files that an
    earlier try copied.
    """
    home = f"{folder.rstrip('/')}/{delivery.period.key}-{_digest(delivery.fingerprint)}"
    marker = (delivery.marker,) if delivery.marker else ()
    files = {file.path: file for file in (*delivery.data_files, *delivery.lookup_files, *marker)}
    # Names tell the loader what a file is, so they stay; files of two folders may share one.
    copies = {
        path: f"{home}/{_digest(dirname(path))}/{basename(path)}"
        for path in files
        if not (in_place and source.uri(path))
    }
    if copies:
        landed = await _sizes(store, home)
        await _in_parallel(
            store.write(copy, _read_checking_size(source, files[path]))
            for path, copy in copies.items()
            if landed.get(copy) != files[path].size
        )

    def located(file: DeliveredFile) -> DeliveredFile:
        uri = store.uri(copies[file.path]) if file.path in copies else source.uri(file.path)
        assert uri is not None, "Spark tasks can read every store"
        return replace(file, path=uri)

    return replace(
        delivery,
        data_files=tuple(map(located, delivery.data_files)),
        lookup_files=tuple(map(located, delivery.lookup_files)),
        marker=located(delivery.marker) if delivery.marker else None,
    )


async def clear_landing(store: Storage, folder: str) -> None:
    await _in_parallel(store.remove(path) for path in await _sizes(store, folder))


async def _sizes(store: Storage, folder: str) -> dict[str, int]:
    with suppress(NotFoundError):
        return {file.path: file.size async for file in store.list(folder)}
    return {}


async def _read_checking_size(source: Connection, file: DeliveredFile) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in source.read(file.path):
        size += len(chunk)
        if size > file.size:
            break
        yield chunk
    if size != file.size:
        raise ChangedError(f"{file.path} no longer has the {file.size} bytes that were listed.")


async def _in_parallel(calls: Iterable[Coroutine[None, None, None]]) -> None:
    """Runs the calls a few at a time, and raises the first failure.

    After a failure no more calls start, but those under way finish, so that the next try need not
    repeat them.
    """
    waiting = iter(calls)
    failures: list[SourceError] = []

    async def work() -> None:
        while not failures and (call := next(waiting, None)):
            try:
                await call
            except SourceError as error:
                failures.append(error)

    async with asyncio.TaskGroup() as group:
        for _ in range(PARALLEL_FILES):
            group.create_task(work())
    if failures:
        raise failures[0]


def _digest(text: str) -> str:
    return sha256(ascii(text).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Staged:
    """A run's deliveries, with URIs that Spark can read."""

    connection: str | None  # opens the deliveries' URIs
    deliveries: tuple[Delivery, ...]
    not_landed: set[str]  # periods that were not copied, because the store should have them


async def stage_deliveries(
    config: Config,
    app: AppSpec,
    store: Storage,
    deliveries: Sequence[Delivery],
    in_store: Collection[str],
    runtime: RuntimeConfig,
    in_history: Collection[str] = (),
) -> Staged:
    """Gives each delivery URIs that Spark can read, and lands those that need it.

    The periods `in_store` are not landed, since the store should already hold their rows. Those
    `in_history` are read through the connection of the watcher's history.
    """
    require_visible_stores(runtime, app)  # before anything is copied
    if not deliveries:
        return Staged(None, (), set())
    watcher, by_source = config.watchers[config.apps[app.name].watcher], defaultdict(list)
    for delivery in deliveries:
        is_history = delivery.period.key in in_history
        by_source[watcher.history_connection if is_history else watcher.connection].append(delivery)
    name, *others = by_source
    settings = config.source(name)
    is_hidden = isinstance(settings, LocalConfig) and not runtime.shares_disk
    # A spec names one connection, so the deliveries of two are all landed.
    is_read_in_place = isinstance(settings, StorageConfig) and not is_hidden and not others
    not_landed = set() if is_read_in_place else set(in_store)
    folder, staged = f"{work_folder(app)}/{LANDING}", []
    for connection, own in by_source.items():
        async with open_connection(config.source(connection)) as source:
            for delivery in own:
                if delivery.period.key in not_landed:
                    staged.append(_absent(store, folder, delivery))
                else:
                    staged.append(await _landed(source, store, folder, delivery, is_read_in_place))
    staged.sort(key=lambda delivery: delivery.period)
    return Staged(name if is_read_in_place else app.store.connection, tuple(staged), not_landed)


async def _landed(
    source: Connection, store: Storage, folder: str, delivery: Delivery, in_place: bool
) -> Delivery:
    try:
        return await land(source, store, folder, delivery, in_place=in_place)
    except (NotFoundError, ChangedError):
        # The loader sets it aside for its missing file, and the others go on.
        return _absent(store, folder, delivery)


def _absent(store: Storage, folder: str, delivery: Delivery) -> Delivery:
    """Returns the delivery with URIs in the landing folder at which there are no files."""

    def located(file: DeliveredFile) -> DeliveredFile:
        return replace(file, path=store.uri(f"{folder}/{file.path}") or "")

    return replace(
        delivery,
        data_files=tuple(map(located, delivery.data_files)),
        lookup_files=tuple(map(located, delivery.lookup_files)),
        marker=None,
    )
