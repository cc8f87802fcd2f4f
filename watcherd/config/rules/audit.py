"""Checks that the connections and apps named by each audit exist, and are of the right kind."""

from collections.abc import Iterator

from watcherd.config.model import Config
from watcherd.config.problems import Fault, missing_name
from watcherd.config.sections.connections import AdobeConfig, StorageConfig


def audit_faults(config: Config) -> Iterator[Fault]:
    connections = config.connections.items()
    adobe = {name: one for name, one in connections if isinstance(one, AdobeConfig)}
    storage = {name: one for name, one in connections if isinstance(one, StorageConfig)}
    with_events = {name: app for name, app in config.apps.items() if "event" in app.enrich}
    for name, app in config.apps.items():
        if app.audit is None:
            continue
        where = ("apps", name, "audit")
        key = (*where, "connection")
        yield from missing_name(key, app.audit.connection, adobe, kind="adobe_api connection")
        if source := app.audit.source:
            key = (*where, "source")
            yield from missing_name((*key, "app"), source.app, with_events, kind="app with events")
            kind = "folder or bucket connection"
            yield from missing_name((*key, "connection"), source.connection, storage, kind=kind)
