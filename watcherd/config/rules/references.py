"""Runs every check that spans sections: names must exist, and tables must not collide."""

from collections.abc import Iterator

from watcherd.config.model import Config
from watcherd.config.problems import Fault, missing_name
from watcherd.config.rules.audit import audit_faults
from watcherd.config.rules.connector import connector_faults
from watcherd.config.rules.jobs import job_faults
from watcherd.config.rules.locations import Location, resolved_location
from watcherd.config.rules.publish import publish_faults
from watcherd.config.sections.connections import AdobeConfig, SourceConfig
from watcherd.config.sections.services import StagedInStore
from watcherd.contract.publish import LOADS


def broken_references(config: Config) -> list[Fault]:
    faults = list(_place_faults(config)) or list(_service_faults(config))
    return faults or app_faults(config) or job_faults(config)


def app_faults(config: Config) -> list[Fault]:
    return [*_names_in_apps(config), *audit_faults(config)] or [
        *_colliding_tables(config),
        *connector_faults(config),
        *publish_faults(config),
    ]


def _place_faults(config: Config) -> Iterator[Fault]:
    adobe = {name: one for name, one in config.connections.items() if isinstance(one, AdobeConfig)}
    for name, watcher in config.watchers.items():
        if watcher.adobe:
            key = ("watchers", name, "adobe", "connection")
            yield from missing_name(key, watcher.adobe.connection, adobe, "adobe_api connection")
        yield from _source_faults(config, ("watchers", name, "connection"), watcher.connection)
        if watcher.history and (other := watcher.history.connection):
            yield from _source_faults(config, ("watchers", name, "history", "connection"), other)
    for name, store in config.stores.items():
        where = ("stores", name, "connection")
        if missing := list(missing_name(where, store.connection, config.connections)):
            yield from missing
        elif fault := store.fault(config.connections):
            yield where, fault


def _source_faults(config: Config, where: tuple[str, ...], name: str) -> Iterator[Fault]:
    yield from missing_name(where, name, config.connections)
    if (one := config.connections.get(name)) and not isinstance(one, SourceConfig):
        yield where, f"'{name}' is of type {one.type}, which holds no files."


def _service_faults(config: Config) -> Iterator[Fault]:
    for name, runtime in config.runtimes.items():
        if isinstance(service := runtime.service, StagedInStore):
            where, kind = ("runtimes", name, "service", "store"), service.BUCKET_KIND
            if missing := list(missing_name(where, service.store, config.stores)):
                yield from missing
            # A location whose ${NAME} is unset here may be a bucket where the daemon runs.
            elif (found := resolved_location(config, service.store)).kind != kind and (
                "${" not in str(found.path)
            ):
                yield where, f"{service.TITLE} fetches its scripts from {kind}. Name a store there."


def _names_in_apps(config: Config) -> Iterator[Fault]:
    adobe = {name: one for name, one in config.connections.items() if isinstance(one, AdobeConfig)}
    for name, app in config.apps.items():
        yield from missing_name(("apps", name, "watcher"), app.watcher or None, config.watchers)
        yield from missing_name(("apps", name, "store"), app.store, config.stores)
        yield from missing_name(("apps", name, "runtime"), app.runtime, config.runtimes)
        for dimension, source in app.classifications.items():
            setting_at = ("apps", name, "classifications", dimension, "connection")
            yield from missing_name(
                setting_at, source.connection, adobe, kind="adobe_api connection"
            )
        for process, settings in app.enrich.items():
            for index, join in enumerate(settings.joins):
                where = ("apps", name, process, "joins", index)
                yield from missing_name((*where, "store"), join.store, config.stores)
                yield from missing_name((*where, "connection"), join.connection, config.connections)
            for setting in ("default_filters_off", "default_filters_on"):
                if getattr(settings, setting) and process != "event":
                    key = ("apps", name, process, setting)
                    yield key, "Adobe's filters apply to hits. Move this under `event`."
            if settings.use_unprocessed_columns and process != "event":
                key = ("apps", name, process, "use_unprocessed_columns")
                yield key, "It holds for all the tables. Move this under `event`."


def _colliding_tables(config: Config) -> Iterator[Fault]:
    locations = {name: resolved_location(config, name) for name in config.stores}
    writers: dict[tuple[Location, str], tuple[str, str]] = {}
    for name, app in config.apps.items():
        for process, table in [*app.tables(), ("loader", f"{app.prefix}_{LOADS}")]:
            writer = f"the {process} process of app '{name}'"
            first, store = writers.setdefault((locations[app.store], table), (writer, app.store))
            if first != writer:
                alias = f": '{store}' and '{app.store}' are one place" if store != app.store else ""
                yield (
                    ("apps", name, "prefix" if process == "loader" else process),
                    f"{first} already writes the table {table} in this store{alias}."
                    " Choose another prefix or table name.",
                )
                break
